"""When memory runs out, the kernel should pick a command, and the result should say so."""

import os
import re
from contextlib import suppress
from pathlib import Path

from box_exec.jobs.processes import children_of

_SCORE_ABOVE_DAEMON = 500
_KILL_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class OomKiller:
    def __init__(self) -> None:
        own = 0
        with suppress(OSError, ValueError):
            own = int(Path("/proc/self/oom_score_adj").read_text())
        self._score = b"%d" % min(max(own, 0) + _SCORE_ABOVE_DAEMON, 1000)
        self._counter: int | None = None
        for path in _KILL_COUNTERS:
            with suppress(OSError):
                self._counter = os.open(path, os.O_RDONLY)
                break

    def prefer(self, pid: int) -> None:
        """Raise a new child's score, and that of whatever it forked before this could happen."""
        pids = [pid]
        while pids:
            pid = pids.pop()
            with suppress(OSError):
                file = os.open(f"/proc/{pid}/oom_score_adj", os.O_WRONLY)
                try:
                    os.write(file, self._score)
                finally:
                    os.close(file)
            pids += children_of(pid)

    def kills(self) -> int:
        """How many processes of the box have been killed for memory; 0 if that is unknown."""
        if self._counter is not None:
            with suppress(OSError):
                if match := re.search(rb"oom_kill (\d+)", os.pread(self._counter, 512, 0)):
                    return int(match[1])
        return 0

    def close(self) -> None:
        if self._counter is not None:
            os.close(self._counter)
            self._counter = None
