"""`boxd`, noting in a shared file when each step ends. benchmarks/timeline.py runs it."""

import mmap
import struct
import sys
import time
from collections.abc import Callable
from typing import Any

COMMAND = (
    "The request arrives, and the daemon wakes",
    "h11 and hypercorn parse it, and it is routed",
    "Token, body, job and pipes",
    "Popen, the child's run, and its reaping",
    "Output and result",
)
START = (
    "Python starts, and checks the settings",
    "Xvfb",
    "openbox",
    "Chromium, until DevTools answers; Python loads the daemons beside it",
)
STEPS = (*COMMAND, *START)


def main() -> None:
    with open(sys.argv.pop(), "r+b") as file:
        shared = mmap.mmap(file.fileno(), 0)

    def stamp(step: str) -> None:
        struct.pack_into("d", shared, 8 * STEPS.index(step), time.monotonic())

    def ends_at(step: str, owner: object, name: str) -> None:
        """The step ends where that function begins."""
        function: Callable[..., Any] = getattr(owner, name)

        def stamped(*arguments: Any, **options: Any) -> Any:
            stamp(step)
            return function(*arguments, **options)

        setattr(owner, name, stamped)

    from box_host.boxd import main, start
    from box_host.boxd.desktop import Desktop

    ends_at(START[0], Desktop, "_run_xvfb")
    run = Desktop._exec

    def stamped_exec(desktop: Desktop, program: str, *arguments: str, **options: bool) -> None:
        for name, step in (("openbox", START[1]), ("chromium", START[2])):
            if any(word.endswith(name) for word in (program, *arguments)):
                stamp(step)
        run(desktop, program, *arguments, **options)

    Desktop._exec = stamped_exec
    announce = start._announce

    def once_the_daemons_are_loaded(settings: object) -> None:
        from hypercorn.protocol.h11 import H11Protocol

        from box_common.http import app
        from box_cua.browser.tabs import TabTracker
        from box_exec.jobs.command import Command
        from box_exec.jobs.spawn import Spawner
        from box_exec.routes import job_answers

        ends_at(COMMAND[0], H11Protocol, "handle")
        ends_at(COMMAND[1], app._Operation, "serve_http")
        ends_at(COMMAND[2], Spawner, "spawn")
        ends_at(COMMAND[3], Command, "_on_exit")
        ends_at(COMMAND[4], job_answers, "json_response")
        ends_at(START[3], TabTracker, "_serve")
        announce(settings)

    start._announce = once_the_daemons_are_loaded
    main.main()


if __name__ == "__main__":
    main()
