"""Read one version of a file or a tree that other programs may be writing. Everything blocks."""

import os
import stat
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from io import FileIO
from itertools import zip_longest

from xxhash import xxh3_64

from box_archive import CHUNK_BYTES, ArchiveError, ChangedError, TreeEntry
from box_wire.errors import Code

# Longer than a tick of the clock that stamps files, and than a busy writer's pauses.
_SETTLE_S = 0.05
# A write that is under way leaves the times as they are, and so does one through a memory map
# until the kernel next saves that page. A file that was stamped this recently is read twice.
_RECENT_S = 60
_PAGE_BYTES = 64 * 1024
_MAX_SCAN_BYTES = 64 * 1024 * 1024


def has_true_size(status: os.stat_result) -> bool:
    """A pipe has no size, and the files of /proc and /sys make theirs up."""
    is_stored = bool(getattr(status, "st_blocks", 1)) or status.st_size > _PAGE_BYTES
    return is_stored and stat.S_ISREG(status.st_mode)


def read_file(
    file: FileIO, status: os.stat_result, name: str, span: range | None, may_grow: bool
) -> Iterator[bytes]:
    """Like `read_version`, but also for a file whose size is not known."""
    if has_true_size(status):
        yield from read_version(file, status, name, span, may_grow)
        return
    left = len(span) if span else sys.maxsize
    if span:
        file.seek(span.start)
    while chunk := file.read(min(_PAGE_BYTES, left)):
        # One that really was empty is being written now, and what it had was nothing.
        if stat.S_ISREG(status.st_mode) and os.fstat(file.fileno()).st_size != status.st_size:
            if may_grow and not status.st_size:
                return
            raise ChangedError(name)
        left -= len(chunk)
        yield chunk


def read_version(
    file: FileIO, status: os.stat_result, name: str, span: range | None, may_grow: bool
) -> Iterator[bytes]:
    """The bytes that the file had at `status`, or ChangedError in place of the last chunk.

    With `may_grow`, what has been appended since is no change.
    """
    span = range(status.st_size) if span is None else span
    recent = time.time() - _changed_at(status) < _RECENT_S
    checksum, held = xxh3_64(), b""
    for chunk in _read_span(file, span, name):
        if held:
            yield held
        held = chunk
        if recent or may_grow:
            checksum.update(chunk)
    if not may_grow:
        _wait_for_writers(_changed_at(status))
    if recent or not _is_unchanged(status, os.fstat(file.fileno())):
        again = xxh3_64()
        for chunk in _read_span(file, span, name):
            again.update(chunk)
        now = os.fstat(file.fileno())
        grew = may_grow and now.st_size > status.st_size
        if again.digest() != checksum.digest() or not (grew or _is_unchanged(status, now)):
            raise ChangedError(name)
    if held:
        yield held


def _is_unchanged(before: os.stat_result, now: os.stat_result) -> bool:
    """An open file that loses its name to another gets a new change time, but keeps its bytes."""
    if before.st_nlink != now.st_nlink:
        return _version(before)[:-1] == _version(now)[:-1]
    return _version(before) == _version(now)


def _read_span(file: FileIO, span: range, name: str) -> Iterator[bytes]:
    file.seek(span.start)
    left = len(span)
    while left:
        if not (chunk := file.read(min(left, CHUNK_BYTES))):
            raise ChangedError(name)
        left -= len(chunk)
        yield chunk


def _version(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    # A program can set the modification time back, but not the change time. Windows has none.
    changed = 0 if os.name == "nt" else status.st_ctime_ns
    return status.st_ino, status.st_size, status.st_mtime_ns, changed


def _changed_at(status: os.stat_result) -> float:
    return status.st_mtime if os.name == "nt" else status.st_ctime


def _wait_for_writers(changed_at: float) -> None:
    """Give a program that was writing a moment ago the time to show that it has not finished."""
    if 0 <= (age := time.time() - changed_at) < _SETTLE_S:
        time.sleep(_SETTLE_S - age)


class TreeScan:
    """A tree at one moment, which is the one between two walks that found the same.

    `walk` must keep to one order. `size` is the sum of the files' sizes. `on_growth` gets the
    bytes of memory that it holds, and may wait for room or raise.
    """

    def __init__(
        self,
        walk: Callable[[], Generator[TreeEntry, None, None]],
        on_growth: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.size = 0
        self._walk = walk
        # One buffer takes a quarter of the memory of a dict.
        self._records = bytearray(b"\0")
        newest = 0.0
        with closing(walk()) as entries:
            for name, _, status in entries:
                self._records += _record(name, status) + b"\0"
                if len(self._records) > _MAX_SCAN_BYTES:
                    raise ArchiveError("over 64 MiB of names; exclude some", Code.PAYLOAD_TOO_LARGE)
                on_growth(len(self._records))
                self.size += status.st_size * stat.S_ISREG(status.st_mode)
                newest = max(newest, _changed_at(status))
        _wait_for_writers(newest)
        with closing(walk()) as entries:
            repeats = (_record(name, status) for name, _, status in entries)
            for record, again in zip_longest(self._recorded(), repeats, fillvalue=b""):
                if again != record:
                    raise ChangedError(
                        _name_in(record if b"\0" + again in self._records else again)
                    )

    def entries(self) -> Generator[TreeEntry, None, None]:
        """What was there at that moment. ChangedError names one that no longer is as it was."""
        with closing(self._walk()) as entries:
            for record in self._recorded():
                name = _name_in(record)
                entry = next((entry for entry in entries if entry[0] == name), None)
                if entry is None or _record(name, entry[2]) != record:
                    raise ChangedError(name)
                yield entry

    def _recorded(self) -> Iterator[bytes]:
        start = 1
        while (end := self._records.find(0, start)) >= 0:
            yield bytes(self._records[start:end])
            start = end + 1


def _record(name: str, status: os.stat_result) -> bytes:
    return b"%016x%b" % (hash(_version(status)) % 2**64, os.fsencode(name))


def _name_in(record: bytes) -> str:
    return os.fsdecode(record[16:])
