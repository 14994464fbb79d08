"""An answer that comes as one JSON event a line."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeVar

from box_client import _http
from box_client.errors import BadResponseError, BoxConnectionError

if TYPE_CHECKING:
    from box_wire.browser import PageEvent
    from box_wire.files import FileEvent

# The longest is a receipt with a picture for each step.
_MAX_LINE_BYTES = 500 * 1024 * 1024

_Event = TypeVar("_Event", "FileEvent", "PageEvent")


async def lines_of(
    pieces: AsyncIterable[bytes], max_bytes: int = _MAX_LINE_BYTES
) -> AsyncGenerator[bytes, None]:
    """Split at newlines only, unlike httpx, since JSON may hold U+2028. A keep-alive is `b""`."""
    begun = bytearray()
    async for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield (bytes(begun + end) if begun else end).strip()
            begun.clear()
        if not begun and rest.isspace():
            yield b""
        else:
            begun += rest
        if len(begun) > max_bytes:
            raise BadResponseError(f"the answer has a line of over {max_bytes} bytes")


async def watch_events(
    pieces: AsyncIterable[bytes], into: type[_Event], skipped: tuple[str, ...]
) -> AsyncIterator[_Event]:
    async with aclosing(lines_of(pieces)) as lines:
        async for line in lines:
            if not line:
                continue
            event: _Event = _http.decode(line, into)
            if event.type not in skipped:
                yield event
            if event.type == "end":
                return
    raise BoxConnectionError("the watch was cut off; changes may have been missed")
