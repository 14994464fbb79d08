"""One step from start to finish: aim, guard, act, settle, confirm."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress

from msgspec.structs import replace

from box_cua.picture import Picture
from box_cua.recipes.actions.action import Action
from box_cua.recipes.actions.fields import require_kept
from box_cua.recipes.desktop import Spot
from box_cua.recipes.failure import StepFailure
from box_cua.recipes.learning.learner import Learner
from box_cua.recipes.observe import Observation
from box_cua.recipes.ops import op_for
from box_cua.recipes.proof import Proof
from box_cua.recipes.run import Run
from box_cua.recipes.settle import Wait
from box_cua.recipes.steps import InputStep, PointerStep, locator_of, written_point
from box_cua.recipes.targeting import Need, Targeter
from box_cua.recipes.translation import in_page_language
from box_cua.recipes.verdict import evidence_of
from box_wire import recipes as wire
from box_wire.errors import ApiError
from box_wire.screen import Point

_SPOTLESS = {"element": None, "frame": None, "window": None, "command": None}
_MAY_SUBMIT = wire.ClickStep | wire.DoubleClickStep | wire.KeyStep | wire.TypeStep
_WHEEL_END_S = 0.6
"""Chromium ends a turn of the wheel 500 ms after its last notch, which closes an open list."""


class StepRun:
    def __init__(self, run: Run, index: int, learner: Learner | None, proof: Proof) -> None:
        self._run, self._recipe, self._learner, self._proof = run, run.recipe, learner, proof
        self._step = step = run.recipe.steps[index]
        self._op = op_for(step)
        self._action = Action(run, index)
        self._observation = Observation(run.desktop, run.recipe.observe, step)
        # What is learnt from a page that is still changing would not be seen again.
        self._awaits_quiet = run.recipe.settle == "quiet" or run.recipe.learn
        self._started = self._acted_at = time.monotonic()
        self._pause: Wait | None = None
        self._picture: Picture | None = None
        self._untimed_s = 0.0
        self.has_acted = False
        self.result = wire.StepResult(index=index, op=wire.op_of(step), ok=True, ms=0)

    async def play(self) -> None:
        with self._failing():
            async with AsyncExitStack() as stack:
                if self._awaits_quiet or self._recipe.observe == "element":
                    watch = self._run.desktop.screen.watch()
                    self._action.watch = await stack.enter_async_context(watch)
                self._step = await in_page_language(self._run, self._step)
                spot = await self._prepare()
                await self._act()
                await self._confirm(spot._replace(before_input=False))
        self._note_time()
        self.result.observed = self._observation.observed
        with self._failing():
            await self._illustrate()

    def stop(self, code: str, message: str) -> None:
        """The run has ended in the middle of this step."""
        self._fail(StepFailure(code, message))
        self._note_time()

    def _note_time(self) -> None:
        self.result.ms = round((time.monotonic() - self._started - self._untimed_s) * 1000)

    async def _find_spot(self) -> Spot:
        action = self._action
        action.point = written_point(self._step)
        if action.targeter and self._op.need in (Need.EXIST, Need.FIND):
            action.handle = await action.targeter.find()
        elif action.targeter:
            action.aim = await action.targeter.aim()
            action.handle, action.point = action.aim.handle, action.aim.point
        if action.point:
            self.result.point = wire.SeenPoint(action.point.x, action.point.y)
        return Spot(action.point, isinstance(self._step, InputStep), action.handle)

    async def _prepare(self) -> Spot:
        """Return once input may be sent. `expect` is the last thing that is looked at."""
        run, step, action = self._run, self._step, self._action
        expect, since = step.expect, time.monotonic()
        if on := locator_of(step):
            action.targeter = Targeter(run, on, self._op.need)
            if expect and (general := _without_spot(expect)):
                # On the wrong page, say so, and scroll nothing in search of the target.
                await run.guards.require("expect", general, Spot(None, False), since)
        if isinstance(step, wire.DragStep) and step.to:
            await Targeter(run, step.to, Need.FIND, "to").find()
        while True:
            looked_at = spot = await self._find_spot()
            run.guards.forget_page()
            if spot.point is None and isinstance(step, PointerStep):  # a release in place
                pointer = await run.desktop.screen.pointer()
                looked_at = spot._replace(point=Point(pointer.x, pointer.y))
            if expect is not None:
                await run.guards.require("expect", expect, looked_at, since)
            await self._note_before(spot)
            if action.targeter and action.aim and not await action.targeter.approach(action.aim):
                continue
            if isinstance(step, _MAY_SUBMIT):
                await require_kept(run, besides=spot.handle, commits=_commits(step))
            # The pointer is on the target by now, which may be drawn otherwise for it.
            rest = replace(expect, frame=None) if expect and on else expect
            if rest is None or await run.guards.still_holds(rest, looked_at):
                return spot
            if time.monotonic() > since + rest.timeout_ms / 1000:
                seen = "it held for a moment, but not when the input was due"
                raise StepFailure("expect_failed", f"`expect` did not hold: {seen}", seen=seen)

    async def _note_before(self, spot: Spot) -> None:
        run, step, index = self._run, self._step, self.result.index
        with self._untimed():
            if self._learner:
                await self._learner.before(index, step, spot)
        if self._op.has_outcome:
            run.guards.requests.clear()
            is_on_page = step.until and evidence_of(step.until) & {"page", "request"}
            if step.until and is_on_page and (index == self._proof.index or step.until.text):
                await run.guards.note_page()
        if index == self._proof.index:
            await self._proof.before(step, spot._replace(before_input=False))
        if self._recipe.settle in ("compressed", "raw"):
            self._pause = await run.settler.pause_for(step, spot.point, self._recipe.settle)
        with self._untimed():
            await self._observation.before(spot)
            is_passive = isinstance(step, wire.WaitStep | wire.ScreenshotStep)
            if self._recipe.screenshot == "trace" and not is_passive:
                self._picture = await run.artifacts.screenshot()

    async def _act(self) -> None:
        self._acted_at, self.has_acted = time.monotonic(), True
        await self._op.act(self._step, self._action)
        self.result.note = self._action.note
        if self._recipe.learn and isinstance(self._step, wire.ScrollStep):
            await asyncio.sleep(_WHEEL_END_S)

    async def _confirm(self, spot: Spot) -> None:
        run, index = self._run, self.result.index
        await self._settle()
        run.guards.forget_page()
        try:
            if self._action.read_back:
                await self._action.read_back()
            if isinstance(self._step, wire.NavigateStep):
                # Only now is the page's language known.
                self._step = await in_page_language(run, self._recipe.steps[index])
            if (until := self._step.until) is not None:
                waited = await run.guards.require("until", until, spot, time.monotonic())
                if waited and self.result.settled:
                    await self._settle()
                    # A page may take back what it has just claimed.
                    await run.guards.require("until", until, spot, self._acted_at)
        finally:
            with self._untimed():
                await self._observation.after(self._action.watch)
        if index == len(self._recipe.steps) - 1:
            await self._proof.after()
        if self._learner:
            with self._untimed():
                await self._learner.after(self._action, self._step)

    async def _settle(self) -> None:
        if self._pause is not None:
            await self._pause()
            self._pause = None
        if self._awaits_quiet and self._action.watch is not None:
            self.result.settled = await self._run.settler.quiet_after(
                self._action.watch, self._recipe.settle_timeout_ms, self._acted_at
            )
            self._action.has_settled = self.result.settled

    async def _illustrate(self) -> None:
        mode, step, artifacts = self._recipe.screenshot, self._step, self._run.artifacts
        wanted = isinstance(step, wire.ScreenshotStep) or mode == "trace"
        wanted |= mode == "each" and self.result.ok and not isinstance(step, wire.WaitStep)
        if wanted:
            picture = self._picture or await artifacts.screenshot()
            self.result.screenshot = await artifacts.keep(picture, self.result.index)

    def _fail(self, failure: StepFailure | ApiError) -> None:
        """The first failure is the step's."""
        result = self.result
        if result.ok:
            result.ok, result.code, result.error = False, str(failure.code), failure.message
            if isinstance(failure, StepFailure):
                result.seen, result.candidates = failure.seen, failure.candidates

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (StepFailure, ApiError) as failure:
            self._fail(failure)

    @contextmanager
    def _untimed(self) -> Iterator[None]:
        started = time.monotonic()
        with suppress(ApiError):  # Only looking, which never fails a step.
            yield
        self._untimed_s += time.monotonic() - started


def _commits(step: wire.Step) -> bool:
    """Whether it would end the editing of a cell, and keep the text."""
    if isinstance(step, wire.KeyStep):
        return step.key.lower().endswith(("return", "enter", "tab"))
    return not isinstance(step, wire.TypeStep) or (step.text or " ")[0] in "\t\r\n"


def _without_spot(condition: wire.Condition) -> wire.Condition | None:
    """The parts that can be looked at before the target has been found."""
    general = replace(condition, gone=None, all=None, **_SPOTLESS)
    if condition.gone and _without_spot(condition.gone) == condition.gone:
        general.gone = condition.gone
    general.all = list(filter(None, map(_without_spot, condition.all or ()))) or None
    blank = wire.Condition(timeout_ms=condition.timeout_ms, in_window=condition.in_window)
    return None if general == blank else general
