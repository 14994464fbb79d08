"""The folder that holds every machine and snapshot.

    kernels/ disks/ ready/      made once, and shared by all keys
    OWNER/boxes/ snapshots/     one folder for each
    OWNER/work/                 what is being made or deleted

A folder is made in `work` and renamed into place, so it is there whole or not at all. It has a
hard link to each file that it needs, so removing one folder never harms another.
"""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from box_fleet._errors import EngineError
from box_fleet._locks import locked
from box_fleet._threads import Deadline
from box_fleet._vm import process
from box_fleet._vm.location import root_folder

T = TypeVar("T")

_IN_USE = "work.lock"


class Work:
    """A folder for work under way. `gc` leaves it alone while this process holds it."""

    def __init__(self, parent: Path) -> None:
        self.path = parent / secrets.token_hex(6)
        self.path.mkdir(mode=0o700)
        self._held = (self.path / _IN_USE).open("ab")
        fcntl.flock(self._held, fcntl.LOCK_EX)

    def close(self) -> None:
        """Delete it, unless it has been renamed into place."""
        with self._held:
            delete(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class Store:
    def __init__(self, owner: str) -> None:
        self.root = root_folder()
        self.kernels, self.disks, self.ready = (
            self.root / name for name in ("kernels", "disks", "ready")
        )
        self.boxes, self.snapshots, self._work = (
            self.root / owner / name for name in ("boxes", "snapshots", "work")
        )

    def work(self) -> Work:
        self._make()
        # Without the lock, `gc` could find the new folder before it is held.
        with self.locked():
            return Work(self._work)

    def locked(self) -> AbstractContextManager[None]:
        """Held briefly, to link out of a folder or to rename one."""
        return self.making("store", Deadline(0))

    def making(self, name: str, deadline: Deadline) -> AbstractContextManager[None]:
        """Held while a shared thing is made, so that others wait for it and do not make it too."""
        self._make()
        return locked(self.root / "locks" / name, deadline)

    def discard(self, folder: Path) -> None:
        with self.work() as trash, self.locked(), suppress(FileNotFoundError):
            folder.rename(trash.path / "discarded")

    def sweep(self, older_than_s: float, *, dry_run: bool) -> list[str]:
        if not self._work.exists():
            return []
        with self.locked():
            left = [path for path in self._work.iterdir() if not process.is_locked(path / _IN_USE)]
        left = [path for path in left if age_s(path) >= older_than_s]
        for path in [] if dry_run else left:
            delete(path)
        return [f"unfinished work {path}" for path in left]

    def _make(self) -> None:
        if self._work.exists() and (self.root / "locks").exists():
            return
        shared = (self.root, self.root / "locks", self.kernels, self.disks, self.ready)
        for folder in (*shared, self._work.parent, self.boxes, self.snapshots, self._work):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def link(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        (target / name).parent.mkdir(exist_ok=True)
        os.link(source / name, target / name)


def delete(folder: Path) -> None:
    process.kill(folder)
    shutil.rmtree(folder, ignore_errors=True)


def age_s(path: Path) -> float:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime
    return 0


def read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise EngineError(f"{path} is damaged: {error}") from None


def write(path: Path, value: object, *, durable: bool = True) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(value))
    if durable:
        sync(draft)
    draft.replace(path)


def sync(*paths: Path) -> None:
    """Have these files, and all in these folders, outlast a power cut."""
    for path in paths:
        if path.is_dir():
            sync(*path.iterdir())
        sync_names(path)


def sync_names(path: Path) -> None:
    """Of a folder, only its list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def reporting_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EngineError(
            f"cannot use {error.filename or root_folder()}: {error.strerror or error}; "
            "BOX_VM_DIR chooses another folder for virtual machines"
        ) from error
