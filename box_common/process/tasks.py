"""Work that runs side by side, and does not outlive its caller."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


async def both(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    """If one fails, the other has been stopped by the time that its error is raised.

    `gather` would leave the other running, and a `TaskGroup` would wrap the error in a group.
    """
    one, other = asyncio.ensure_future(first), asyncio.ensure_future(second)
    try:
        await asyncio.gather(one, other)
    except BaseException:
        one.cancel()
        other.cancel()
        await asyncio.wait((one, other))
        raise
    return one.result(), other.result()
