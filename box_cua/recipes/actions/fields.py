"""Giving a field its value, reading it back, and reading an element."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from box_common.config.time_scale import scaled
from box_cua.browser import readable_files
from box_cua.native import NativeHandle
from box_cua.recipes.actions.action import Action, Typed, reach_and_click
from box_cua.recipes.actions.native_fields import set_field
from box_cua.recipes.desktop import BUSY_S, Desktop
from box_cua.recipes.failure import StepFailure
from box_cua.recipes.run import Run
from box_cua.recipes.secrets import credentials_in
from box_cua.recipes.targeting import Need, Targeter
from box_cua.ui.content import Handle
from box_cua.ui.describing import label
from box_cua.ui.patterns import literal
from box_cua.ui.retry import retry_until
from box_cua.ui.surface import Changed, Traits, View
from box_cua.ui.words import clip, quote
from box_wire import recipes as wire
from box_wire.browser import Element, Target
from box_wire.errors import ApiError, Code
from box_wire.screen import KeyRequest, TypeRequest

T = TypeVar("T")

_READ_BACK_S = scaled(1.5)
"""A framework may draw a field's new value a moment after it was given."""
_MENU_MS = scaled(1500)
_LONGEST_OPTION = 1000
_MAX_OUTPUT = 65_536


async def _once(action: Action, act: Callable[[View], Awaitable[T]]) -> T:
    """Unlike a look, an action is never repeated."""
    try:
        async with action.desktop.surface.view() as view:
            return await act(view)
    except Changed as error:
        raise ApiError(Code.CONFLICT, f"the page changed during the step: {error}") from None


async def require_holding(
    desktop: Desktop, field: Handle, held_instead: Callable[[View], Awaitable[str | None]]
) -> None:
    """Fail the step unless the field holds what it was given. One that has gone cannot say."""

    async def look(view: View) -> None:
        if await view.exists(field) and (held := await held_instead(view)):
            raise ApiError(Code.CONFLICT, f"{label(await view.describe(field))} holds {held}")

    try:
        await retry_until(lambda: desktop.read(look, BUSY_S), _READ_BACK_S)
    except ApiError as error:
        if error.code is Code.CONFLICT:
            message = f"the field did not keep its value: {error.message}"
            raise StepFailure("value_differs", message, seen=error.message) from None
        if error.code is not Code.DIALOG_OPEN:
            raise


async def require_kept(run: Run, besides: Handle | None, *, commits: bool) -> None:
    """Before a press or a key that may save the form: a script may have set a field back since."""
    filled, run.filled = run.filled, {}
    for field, value in filled.items():
        desktop = run.desktop.of_handle(field)
        if field != besides:
            await require_holding(desktop, field, partial(differs, field=field, value=value))
        if commits and desktop.is_native and await desktop.read(partial(_is_edited, field=field)):
            # A spreadsheet may still refuse or correct the text as it goes into the cell.
            run.filled[field] = value


async def _is_edited(view: View, field: Handle) -> bool:
    traits = await view.traits(field) if await view.exists(field) else Traits()
    return traits.kind == "cell" and traits.is_open


async def differs(view: View, field: Handle, value: Any) -> str | None:
    return await view.differs(field, value)


async def differs_once_committed(view: View, field: Handle, value: Any) -> str | None:
    if await _is_edited(view, field):
        return "a text that is still being edited"
    return await view.differs(field, value)


def _read_back_later(action: Action, field: Handle, value: Any) -> None:
    async def read_back() -> None:
        with suppress(ApiError):
            # Settling has let the page draw already, if the browser is the program in use.
            is_on_page = not isinstance(field, NativeHandle)
            if not (
                action.has_settled and is_on_page and await action.desktop.surface.receives(None)
            ):
                await action.desktop.read(lambda view: view.drawn())
        await require_holding(
            action.desktop, field, partial(differs_once_committed, field=field, value=value)
        )
        if isinstance(field, NativeHandle):
            windows = await action.desktop.screen.managed_windows()
            if all(window.id != field.window_id for window in windows):
                seen = "its window closed before the value could be read back"
                raise StepFailure("value_differs", f"the field is gone: {seen}", seen=seen)
        action.run.filled[field] = value

    action.read_back = read_back


async def fill(step: wire.FillStep, action: Action) -> None:
    run = action.run
    value = run.recipe.params[step.param] if step.param else step.value

    async def inspect(view: View) -> tuple[Element, Traits]:
        action.handle = field = await view.field_of(action.handle)
        element, traits = await view.describe(field), await view.traits(field)
        if isinstance(value, str):
            is_secret = traits.is_sensitive or bool(credentials_in(value))
            note_entry(action, Typed(value, element, is_secret), field)
        return element, traits

    async def give(view: View) -> bool:
        _, traits = await inspect(view)
        field = action.handle
        if traits.kind == "combobox" and not traits.is_free_text:
            return await view.differs(field, value) is None
        await view.fill(field, value)
        return True

    if action.desktop.is_native:
        element, traits = await _once(action, inspect)
        if element.checked is not None and value in ("true", "false"):
            value = value == "true"
        await set_field(action, step.on, element, traits, value)
        await note_if_hidden(action, action.handle)
    elif not await _once(action, give):
        await _pick_from_menu(action, step.on, str(value))
    _read_back_later(action, action.handle, value)


def note_entry(action: Action, typed: Typed, field: Handle | None) -> None:
    """Keep a secret out of the receipt and its pictures."""
    run = action.run
    action.typed.append(typed)
    if typed.is_secret:
        run.secrets.add(typed.text)
        for name in (name for name, each in run.recipe.inputs.items() if each == typed.text):
            message = f"the input {name!r} was entered as a secret; pass it in `params`"
            run.warn(action.index, "possible_secret", message)
    is_plain = field is not None and typed.field is not None and not typed.field.password
    if is_plain and (typed.is_secret or typed.text in run.recipe.params.values()):
        run.artifacts.secret_fields.add(field)


async def note_if_hidden(action: Action, field: Handle | None) -> None:
    """After an entry. Some native fields prove to be for a password only once they hold a text."""

    async def is_hidden(view: View) -> bool:
        return await view.exists(field) and (await view.describe(field)).password

    if not (isinstance(field, NativeHandle) and action.typed) or action.typed[-1].is_secret:
        return
    with suppress(ApiError):  # In doubt, a text is a secret.
        if not await action.run.desktop.of_handle(field).read(is_hidden, BUSY_S):
            return
    typed = action.typed.pop()
    typed.is_secret = True
    note_entry(action, typed, field)


async def _pick_from_menu(action: Action, on: wire.Locator, value: str) -> None:
    """A list that the page draws by itself is worked as a person would: open it, and click."""
    run, name = action.run, literal(value)
    if not 0 < len(value.strip()) <= _LONGEST_OPTION:
        raise StepFailure(Code.NO_MATCH, f"the list has no option {quote(value)}")
    elsewhere = await run.desktop.read(lambda view: view.find_all(Target(text=name)))
    await reach_and_click(run, Targeter(run, on, Need.PRESS))

    def option(timeout_ms: int) -> Targeter:
        wanted = wire.Locator(text=name, timeout_ms=timeout_ms)
        return Targeter(run, wanted, Need.PRESS, "value", besides=elsewhere)

    try:
        try:
            await option(min(on.timeout_ms, _MENU_MS)).find()
        except StepFailure:
            if (await run.desktop.read(lambda view: view.traits(action.handle))).is_editable:
                await run.send(TypeRequest(value))
        await reach_and_click(run, option(on.timeout_ms))
    except StepFailure as failure:
        if failure.code != Code.NO_MATCH:
            raise
        seen = f"the list has no option {quote(value)}"
        raise StepFailure(Code.NO_MATCH, seen, seen=seen, candidates=failure.candidates) from None


async def choose_option(action: Action, option: Handle) -> None:
    """A click on an option of the browser's own list."""
    run, field = action.run, action.handle
    if (await run.desktop.read(lambda view: view.traits(field))).is_open:
        await run.send(KeyRequest("Escape"))
        await action.await_quiet()
    name = (await run.desktop.read(lambda view: view.describe(option))).name
    await _once(action, lambda view: view.fill(option, None))
    _read_back_later(action, field, name)


async def upload(step: wire.UploadStep, action: Action) -> None:
    paths = await asyncio.to_thread(readable_files, action.run.jail, step.paths)
    await _once(action, lambda view: view.upload(action.handle, paths))


async def read(step: wire.ReadStep, action: Action) -> None:
    async def look(view: View) -> str:
        field = await view.field_of(action.handle)
        element, traits = await view.describe(field), await view.traits(field)
        if element.password:
            raise ApiError(Code.CONFLICT, f"{label(element)} is a password, which is never read")
        if traits.kind == "combobox":
            return traits.choice or ""
        if element.checked is not None:
            return str(element.checked).lower()
        if element.value is not None:
            return element.value
        content = await view.content()
        block = content.by_handle.get(action.handle)
        return "\n".join(content.lines_of(block) if block else ()) or element.name

    action.run.outputs[step.name] = clip(await action.desktop.read(look), _MAX_OUTPUT)
