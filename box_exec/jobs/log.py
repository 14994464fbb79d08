"""A job's output, held once: as a head and a tail for results, and as numbered events."""

import codecs
import sys
from array import array
from collections.abc import Callable
from enum import IntEnum

from box_wire.jobs import Cut

_MAX_EVENTS = 1 << 18
_GROWTH_STEP_BYTES = 256 * 1024
_SPARE_BYTES = 4096


class Stream(IntEnum):
    STDOUT = 0
    STDERR = 1


def whole_characters(data: bytes) -> int:
    """The length of `data` without a UTF-8 sequence that is unfinished at its end."""
    tail = data[-3:]
    _, consumed = codecs.utf_8_decode(tail, "replace", False)
    return len(data) - len(tail) + consumed


class _Capture:
    """One stream: all of it while it fits, then its first bytes and its latest."""

    def __init__(self, cap: int, window: int) -> None:
        self.cap = cap
        self.window = window
        self.head = b""
        self.tail = bytearray()
        self.tail_offset = 0

    @property
    def total(self) -> int:
        return self.tail_offset + len(self.tail)

    def trim(self, undelivered: int) -> None:
        excess = len(self.tail) - max(self.window, self.cap - self.cap // 2, undelivered)
        if self.total <= self.cap or excess <= 0:
            return
        self.head = self._head(self.cap)
        del self.tail[:excess]
        self.tail_offset += excess

    def compact(self) -> None:
        """A bytearray that lost its start keeps that memory, until less than half is in use."""
        if sys.getsizeof(self.tail) > len(self.tail) + _SPARE_BYTES:
            self.tail = bytearray(self.tail)

    def view(self, text: bool, cap: int | None) -> tuple[bytes, Cut | None]:
        cap = min(cap or self.cap, self.cap)
        if self.total <= cap:
            return bytes(self.tail), None
        head, start = self._head(cap), len(self.tail) - (cap - cap // 2)
        if text:
            head = head[: whole_characters(head)]
            limit = min(start + 3, len(self.tail))
            while start < limit and self.tail[start] & 0xC0 == 0x80:
                start += 1
        omitted = self.tail_offset + start - len(head)
        return head + memoryview(self.tail)[start:], Cut(len(head), omitted)

    def _head(self, cap: int) -> bytes:
        if self.tail_offset:
            return self.head[: cap // 2]
        return bytes(memoryview(self.tail)[: cap // 2])


class EventLog:
    """Each `append` is an event. The latest ones can be replayed, without holes.

    A result shows at most `cap` bytes of each stream; replay reaches at least `window` back.
    """

    def __init__(self, cap: int, window: int) -> None:
        self._captures = (_Capture(cap, window), _Capture(cap, window))
        self.first_seq = 1
        """The oldest event that can be replayed."""
        self.next_seq = 1
        self.delivered: int | None = None
        """If set, the events after this one are kept, whatever the bounds."""
        # Columns, not objects: a program that writes a byte at a time makes very many events.
        self._column_seq = 1
        self._places = array("Q")  # the offset in its stream, doubled, plus the stream
        self._positions = array("Q", [0])  # all bytes before it; one more entry closes the last
        self._replay_offsets = [0, 0]
        self._max_events = _MAX_EVENTS
        self.on_growth: Callable[[], None] | None = None
        """Called now and then as output comes, so that an owner can keep to a budget."""
        self._unreported_bytes = 0

    @property
    def held_bytes(self) -> int:
        out, err = self._captures
        held = len(out.head) + len(out.tail) + len(err.head) + len(err.tail)
        return 16 * len(self._places) + held

    @property
    def result_bytes(self) -> int:
        return sum(min(capture.total, capture.cap) for capture in self._captures)

    @property
    def longest_bytes(self) -> int:
        """How many bytes are held of the longer stream."""
        return max(len(capture.head) + len(capture.tail) for capture in self._captures)

    @property
    def window(self) -> int:
        return self._captures[0].window

    def reserve(self) -> None:
        """Leave a number for an event that comes before all output."""
        self.next_seq = self.first_seq = self._column_seq = self.next_seq + 1

    def append(self, stream: Stream, data: bytes) -> None:
        capture = self._captures[stream]
        self._places.append(capture.total << 1 | stream)
        self._positions.append(self._positions[-1] + len(data))
        self.next_seq += 1
        capture.tail += data
        capture.trim(self._undelivered_bytes())
        self._drop_old_events()
        self._unreported_bytes += 16 + len(data)
        if self.on_growth is not None and self._unreported_bytes >= _GROWTH_STEP_BYTES:
            self._unreported_bytes = 0
            self.on_growth()

    def read(self, seq: int) -> tuple[Stream, bytearray]:
        stream, offset, size = self._locate(seq)
        capture = self._captures[stream]
        start = offset - capture.tail_offset
        return Stream(stream), capture.tail[start : start + size]

    def bytes_after(self, seq: int) -> int:
        first = min(max(seq + 1, self.first_seq), self.next_seq)
        return self._positions[-1] - self._positions[first - self._column_seq]

    def view(
        self, stream: Stream, *, text: bool, cap: int | None = None
    ) -> tuple[bytes, Cut | None]:
        return self._captures[stream].view(text, cap)

    def shrink(self, cap: int) -> None:
        """Keep `cap` bytes of each stream, of what is held and of what is to come."""
        for capture in self._captures:
            capture.cap, capture.window = min(cap, capture.cap), min(cap // 2, capture.window)
            capture.trim(self._undelivered_bytes())
            capture.compact()
        self._max_events = min(cap // 64, self._max_events)
        self._drop_old_events()

    def compact(self) -> None:
        """Give back the room that was kept for more output."""
        for capture in self._captures:
            capture.compact()

    def _undelivered_bytes(self) -> int:
        return 0 if self.delivered is None else self.bytes_after(self.delivered)

    def _locate(self, seq: int) -> tuple[int, int, int]:
        row = seq - self._column_seq
        offset, stream = divmod(self._places[row], 2)
        return stream, offset, self._positions[row + 1] - self._positions[row]

    def _drop_old_events(self) -> None:
        undelivered = 0 if self.delivered is None else self.next_seq - 1 - self.delivered
        max_events = max(self._max_events, undelivered)
        offsets, (stdout, stderr) = self._replay_offsets, self._captures
        while (
            offsets[0] < stdout.tail_offset
            or offsets[1] < stderr.tail_offset
            or self.next_seq - self.first_seq > max_events
        ):
            stream, offset, size = self._locate(self.first_seq)
            offsets[stream] = offset + size
            self.first_seq += 1
        if (stale := self.first_seq - self._column_seq) > len(self._places) // 2:
            del self._places[:stale], self._positions[:stale]
            self._column_seq = self.first_seq
