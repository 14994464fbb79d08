"""Locks between the launchers of one machine."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from box_fleet._errors import EngineError
from box_fleet._threads import Deadline

_POLL_S = 0.01
_LIMIT_S = 1800
"""The slowest holder makes a virtual machine's disk. One that is suspended would never let go."""


@contextmanager
def locked(path: Path, caller: Deadline, limit_s: float = _LIMIT_S) -> Iterator[None]:
    """The system releases this lock when its holder dies."""
    limit = caller.with_limit(limit_s)
    with path.open("ab") as file:
        while True:
            try:
                if sys.platform == "win32":
                    import msvcrt

                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                else:
                    import fcntl

                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except (BlockingIOError, PermissionError):
                if not limit.left_s:
                    raise EngineError(
                        f"another launcher has held {path} for {limit_s:g} s: "
                        "let it go on, or end it"
                    ) from None
                limit.sleep(_POLL_S)
        yield
