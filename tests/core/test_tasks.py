"""Work that runs side by side does not outlive its caller."""

import asyncio

import pytest

from box_common.process.tasks import both


async def fail():
    raise LookupError("gone")


def test_both_results_come_in_order():
    assert asyncio.run(both(asyncio.sleep(0, "a"), asyncio.sleep(0, "b"))) == ("a", "b")


@pytest.mark.parametrize("order", [1, -1])
def test_an_error_comes_as_it_is_and_leaves_nothing_running(order):
    async def main():
        with pytest.raises(LookupError, match="gone"):
            await both(*[fail(), asyncio.Event().wait()][::order])
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
