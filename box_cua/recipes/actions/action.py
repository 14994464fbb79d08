"""What a step's action works with, and what it leaves for the rest of the step."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from box_common.config.time_scale import scaled
from box_cua.recipes.desktop import Desktop
from box_cua.recipes.run import Run
from box_cua.recipes.targeting import Targeter
from box_cua.ui.content import Handle
from box_cua.ui.surface import Aim
from box_wire.browser import Element
from box_wire.screen import ClickRequest, Point

if TYPE_CHECKING:
    from box_cua.x11.damage import Watch

_QUIET_LIMIT_MS = scaled(1000)


@dataclass
class Typed:
    """A run of text that went to one field, or the Tabs and Returns between two such."""

    text: str
    field: Element | None = None
    """None outside the page."""
    is_secret: bool = False
    was_read_back: bool = False


@dataclass
class Action:
    run: Run
    index: int
    targeter: Targeter | None = None
    handle: Handle | None = None
    aim: Aim | None = None
    point: Point | None = None
    watch: "Watch | None" = None
    has_settled: bool = False
    """The screen went quiet after the action."""
    read_back: Callable[[], Awaitable[None]] | None = None
    """Called once the step has settled. It raises unless the field kept its value."""
    typed: list[Typed] = field(default_factory=list)
    cells: dict[Handle, str] = field(default_factory=dict)
    """What was typed into a spreadsheet's cell, and has not yet been committed to it."""
    note: str | None = None
    """What a person wrote at the end of a handover."""

    @property
    def desktop(self) -> Desktop:
        """Where its target is."""
        return self.targeter.desktop if self.targeter else self.run.desktop

    async def await_quiet(self) -> None:
        """In the middle of an action, wait until the program has taken in the input so far."""
        async with self.run.desktop.screen.watch() as watch:
            await self.run.settler.quiet_after(watch, _QUIET_LIMIT_MS, time.monotonic())


async def click(run: Run, targeter: Targeter, aim: Aim) -> None:
    """For an element that the pointer has already reached."""
    async with targeter.guarding(aim):
        await run.send(ClickRequest(aim.point.x, aim.point.y))


async def reach_and_click(run: Run, targeter: Targeter) -> Aim:
    while not await targeter.approach(aim := await targeter.aim()):
        pass
    await click(run, targeter, aim)
    return aim
