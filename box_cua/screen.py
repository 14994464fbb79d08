"""The desktop as a service: pictures, input, windows and the clipboard.

Xlib, mss and Pillow are loaded by the first call that needs them.
"""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Self

from box_common.config.settings import Settings
from box_common.config.time_scale import scaled
from box_common.process.blackout import Blackout
from box_common.process.budget import MemoryBudget
from box_cua.gestures import InputRequest, plan
from box_cua.imaging.shapes import parse_region
from box_cua.picture import Picture
from box_cua.x11.display import Display
from box_wire.errors import ApiError, Code
from box_wire.screen import (
    MAX_CLIPBOARD_BYTES,
    Point,
    Pointer,
    Rectangle,
    ScreenshotQuery,
    Window,
    WindowList,
    WindowRequest,
)

if TYPE_CHECKING:
    from box_cua.screenshots import Screenshots
    from box_cua.x11.damage import Watch
    from box_cua.x11.input import InputDevices

_TURN_LIMIT_S = scaled(10)
_WINDOW_MANAGER_LIMIT_S = scaled(5)
_RESET_LIMIT_S = scaled(8)
_RESET_POLL_S = 0.03
_WINDOW_FIELDS = {"move": ("x", "y"), "resize": ("width", "height")}


class Screen:
    def __init__(self, settings: Settings, budget: MemoryBudget, blackout: Blackout) -> None:
        self._settings = settings
        self._budget = budget
        self.blackout = blackout
        self.geometry = settings.geometry
        self._display = Display(settings.display)
        self._turn = asyncio.Lock()
        self._reading_clipboard = asyncio.Lock()
        self._screenshots: Screenshots | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._display.close()

    @property
    def display(self) -> Display:
        """For input that needs no turn, which is only the person's during a handover."""
        return self._display

    async def ready(self) -> bool:
        """Whether the X server answers now. Takes at most 2 s."""
        try:
            return self._settings.desktop and await self._display.call(lambda _: True)
        except ApiError:
            return False

    async def require_enabled(self) -> None:
        if not self._settings.cua:
            raise ApiError(Code.CUA_DISABLED, "computer use is turned off by BOX_CUA")

    async def require(self) -> None:
        """Raise `cua_disabled` or `display_unavailable`, in that order."""
        await self.require_enabled()
        if not self._settings.desktop:
            cause = self._settings.why_no_desktop
            raise ApiError(Code.DISPLAY_UNAVAILABLE, f"this box has no desktop: {cause}")
        await self._display.check()

    async def screenshots(self) -> "Screenshots":
        if self._screenshots is None:
            module = await asyncio.to_thread(importlib.import_module, "box_cua.screenshots")
            self._screenshots = self._screenshots or module.Screenshots(self._display, self._budget)
        return self._screenshots

    def region_of(self, query: ScreenshotQuery) -> Rectangle | None:
        """The part of the screen that a query asks for. Raises if its options are invalid."""
        if query.enlarge and query.max_width is None:
            raise ApiError(Code.INVALID_REQUEST, "`enlarge` needs `max_width`")
        return None if query.region is None else parse_region(query.region, self.geometry)

    async def screenshot(self, query: ScreenshotQuery | None = None) -> Picture:
        """The screen as it is now; waiting for quiet is up to the caller."""
        query = query or ScreenshotQuery()
        return await (await self.screenshots()).picture(query, self.region_of(query))

    def watch(self) -> "Watch":
        from box_cua.x11.damage import Watch

        return Watch(self._display)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator["InputDevices"]:
        """Lock the mouse and keyboard. After an error, whatever was pressed is released."""
        from box_cua.x11.input import InputDevices

        try:
            async with asyncio.timeout(_TURN_LIMIT_S):
                await self._turn.acquire()
        except TimeoutError:
            message = f"another gesture or recipe has had the input for {_TURN_LIMIT_S} s"
            raise ApiError(Code.DISPLAY_UNAVAILABLE, message) from None
        devices = InputDevices(self._display)
        try:
            yield devices
        except BaseException as error:
            devices.release_all()
            if isinstance(error, ApiError):
                error.acted |= devices.acted
            raise
        finally:
            self._turn.release()

    async def perform(self, request: InputRequest) -> None:
        gesture = plan(request, self.geometry)
        async with self.turn() as devices:
            await devices.perform(gesture)

    async def pointer(self) -> Pointer:
        from box_cua.x11.devices import pointer

        return await self._display.call(pointer)

    async def clipboard(self) -> str:
        from box_cua.x11 import clipboard

        async with self._reading_clipboard:
            return await clipboard.read(self._display)

    async def set_clipboard(self, text: str) -> None:
        from box_cua.x11 import clipboard

        if len(data := text.encode()) > MAX_CLIPBOARD_BYTES:
            message = f"text: the clipboard holds at most {MAX_CLIPBOARD_BYTES} bytes"
            raise ApiError(Code.PAYLOAD_TOO_LARGE, message)
        async with self.turn():
            await clipboard.write(self._display, data)

    async def windows(self) -> WindowList:
        """Never raises: while the display is down the list is empty."""
        with suppress(ApiError):
            if await self.ready():
                return WindowList(self._settings.display, True, await self.managed_windows())
        return WindowList(self._settings.display, False, [])

    async def managed_windows(self, *, panels: bool = True) -> list[Window]:
        from box_cua.x11.windows import list_windows

        return await self._display.call(lambda x: list_windows(x, panels=panels))

    async def window_at(self, point: Point) -> Window | None:
        """The top-level window that a click would reach, menus included; None over the root."""
        from box_cua.x11.windows import window_at

        return await self._display.call(lambda x: window_at(x, point.x, point.y))

    async def focus(self) -> tuple[str, Window | None]:
        """Where keys go: `none`, `pointer_root`, `root`, or `window` with that window."""
        from box_cua.x11.windows import focus

        return await self._display.call(focus)

    async def receiver(self, point: Point | None) -> Window | None:
        """The window that gets a press at this point, or else the keys."""
        return await self.window_at(point) if point else (await self.focus())[1]

    async def owner(self, point: Point | None) -> Window | None:
        """Like `receiver`, but for a menu it gives the window that the menu belongs to."""
        from box_cua.x11.windows import owner_at

        if point is None:
            return await self.receiver(None)
        return await self._display.call(lambda x: owner_at(x, point.x, point.y))

    async def pid_of(self, window: Window) -> int | None:
        from box_cua.x11.windows import pid_of

        return await self._display.call(lambda x: pid_of(x, window))

    async def modal_over(self, window: Window) -> Window | None:
        from box_cua.x11.windows import modal_over

        return await self._display.call(lambda x: modal_over(x, window))

    async def activate(self, window: Window) -> None:
        """Raise it and give it the focus. The caller has the turn."""
        await self._ask_window_manager(WindowRequest(window.id, "focus"))

    async def change_window(self, request: WindowRequest) -> None:
        for name in ("x", "y", "width", "height"):
            wanted = name in _WINDOW_FIELDS.get(request.action, ())
            if wanted != (getattr(request, name) is not None):
                fault = "needs" if wanted else "does not take"
                raise ApiError(Code.INVALID_REQUEST, f"action {request.action} {fault} `{name}`")
        async with self.turn():
            await self._ask_window_manager(request)

    async def close_applications(self) -> None:
        """Close every window but Chromium's and the desktop's. The caller has the turn.

        A program that is still open after half the time limit is disconnected from the X server.
        """
        from box_cua.x11.windows import disconnect_owner

        started = time.monotonic()
        asked: set[str] = set()
        while left := [w for w in await self.managed_windows(panels=False) if not is_browser(w)]:
            waited = time.monotonic() - started
            if waited > _RESET_LIMIT_S:
                raise ApiError(Code.CUA_BACKEND, f"window {left[0].id} would not close")
            if waited > _RESET_LIMIT_S / 2:
                await self._display.call(lambda x: disconnect_owner(x, left[0]))
            for window_id in {window.id for window in left} - asked:
                asked.add(window_id)
                with suppress(ApiError):  # It closed by itself, or the next poll finds it.
                    await self._ask_window_manager(WindowRequest(window_id, "close"))
            await asyncio.sleep(_RESET_POLL_S)

    async def _ask_window_manager(self, request: WindowRequest) -> None:
        from box_cua.x11.delivery import ping_window_manager
        from box_cua.x11.windows import change, place

        for ask in (change, place) if request.action in _WINDOW_FIELDS else (change,):
            await self._display.call(partial(ask, request=request))
            if not await self._display.ask(ping_window_manager, _WINDOW_MANAGER_LIMIT_S):
                raise ApiError(Code.CUA_BACKEND, "the window manager does not answer")


def is_browser(window: Window) -> bool:
    return window.class_.rpartition(".")[2].lower().startswith(("chromium", "google-chrome"))


def name_of(window: Window) -> str:
    return f'window "{window.title}" ({window.class_ or "no class"})'
