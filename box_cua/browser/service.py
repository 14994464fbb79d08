"""The browser as the rest of the box uses it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec.structs import astuple, replace

from box_common.config.settings import Settings
from box_common.config.time_scale import scaled
from box_common.files.jail import Jail
from box_common.process.tasks import both
from box_cua.browser import forms
from box_cua.browser.aim import aim
from box_cua.browser.auth import answering
from box_cua.browser.content import read_content
from box_cua.browser.devtools import Json, ProtocolError, open_socket, unavailable
from box_cua.browser.downloads import Downloads
from box_cua.browser.find import find
from box_cua.browser.geometry import Layout
from box_cua.browser.logs import Logs
from box_cua.browser.navigation import Navigator, full_url
from box_cua.browser.outline.writer import Outliner
from box_cua.browser.page import Node, Page, open_page
from box_cua.browser.prompts import blocking_prompt, print_preview
from box_cua.browser.refs import Refs
from box_cua.browser.scripting import evaluate
from box_cua.browser.tab import LiveTab
from box_cua.browser.tabs import TabTracker
from box_cua.browser.watching import MAX_WATCHES, PageWatch
from box_cua.screen import Screen
from box_cua.ui.changes import OutlineStore
from box_cua.ui.retry import retry_until
from box_wire import browser as wire
from box_wire.errors import ApiError, Code
from box_wire.screen import Rectangle

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

T = TypeVar("T")

_CLOSE_S = scaled(5.0)
_URL_S = scaled(2.0)
_SIGN_IN_S = scaled(15.0)


class Browser:
    def __init__(self, settings: Settings, jail: Jail, screen: Screen) -> None:
        self._screen = screen
        self._watches = 0
        self._settings = settings
        self._jail = jail
        self.logs = Logs(screen.blackout)
        self.downloads = Downloads(jail, screen.blackout)
        self.refs = Refs()
        self._outlines = OutlineStore()
        self._tracker = TabTracker(settings.cdp, self.logs, self.downloads)
        self._tracking: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        # Connect at once, since Chromium reports a dialog, a message or a download only once.
        if self._settings.chrome:
            self._tracking = asyncio.create_task(self._tracker.stay_connected())
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._tracking:
            self._tracking.cancel()
            await asyncio.wait([self._tracking])

    async def require(self) -> None:
        if not self._settings.chrome:
            cause = "BOX_CHROME or BOX_DESKTOP is off"
            if not self._settings.desktop_installed:
                cause = self._settings.why_no_desktop
            raise unavailable(f"this box runs none ({cause})")

    @property
    def is_enabled(self) -> bool:
        return self._settings.chrome

    @property
    def is_connected(self) -> bool:
        return self._tracker.connection is not None

    async def tab(self, tab_id: str | None = None) -> LiveTab:
        await self.require()
        return await self._tracker.tab(tab_id)

    async def active_url(self) -> str | None:
        """The URL of the tab in front, or None if that is unknown."""
        with suppress(ApiError, ProtocolError, TimeoutError):
            if self.is_connected:
                async with asyncio.timeout(_URL_S):
                    # It is empty for the moment in which one page replaces another.
                    return str((await self._tracker.tabs_and_front())[1]["url"]) or None
        return None

    async def url_and_title(self, tab: LiveTab) -> tuple[str, str]:
        """A tab's URL and title, from the browser process."""
        try:
            info = (await tab.connection.call("Target.getTargetInfo", tab.session))["targetInfo"]
        except ProtocolError:
            raise ApiError(Code.NOT_FOUND, f"tab {tab.id} was closed") from None
        return info["url"], info["title"]

    async def tabs(self) -> wire.TabList:
        await self.require()
        targets, front = await self._tracker.tabs_and_front()
        return wire.TabList([self._summary(target, target is front) for target in targets])

    def _summary(self, target: Json, active: bool) -> wire.Tab:
        summary = wire.Tab(target["targetId"], target["url"], target["title"], active)
        if tab := self._tracker.tabs.get(summary.tab_id):
            summary.loading, summary.crashed, summary.dialog = tab.loading, tab.crashed, tab.dialog
        return summary

    async def _summary_of(self, tab: LiveTab) -> wire.Tab:
        for each in (await self.tabs()).tabs:
            if each.tab_id == tab.id:
                return each
        raise ApiError(Code.NOT_FOUND, f"tab {tab.id} was closed")

    async def open_tab(self, request: wire.OpenTabRequest) -> wire.Tab:
        url = full_url(request.url)
        tab = await self._new_tab(request.background)
        if url != "about:blank":
            try:
                await Navigator(self._settings, tab, request.timeout_ms / 1000).to(url)
            except ApiError as error:
                message = f"{error.message} (in the new tab {tab.id})"
                raise ApiError(error.code, message, acted=True) from None
        return await self._summary_of(tab)

    async def _new_tab(self, background: bool) -> LiveTab:
        connection = (await self.tab()).connection
        try:
            made = await connection.call(
                "Target.createTarget", url="about:blank", background=background, forTab=True
            )
        except ProtocolError as error:
            raise unavailable(f"it would not open a tab: {error}") from None
        await self._tracker.changes.until(lambda: made["targetId"] in self._tracker.tabs, _CLOSE_S)
        return await self.tab(made["targetId"])

    async def activate_tab(self, tab_id: str) -> wire.Tab:
        tab = await self.tab(tab_id)
        with suppress(ProtocolError):
            await tab.connection.call("Target.activateTarget", targetId=tab.id)
        _focus_page(tab)
        return await self._summary_of(tab)

    async def close_tab(self, tab_id: str) -> wire.TabList:
        tab = await self.tab(tab_id)
        if len((await self.tabs()).tabs) == 1:
            # Chromium would exit with its last tab.
            await self._new_tab(background=False)
        with suppress(ProtocolError):
            await tab.connection.call("Target.closeTarget", targetId=tab.id)
        if not await tab.changes.until(lambda: tab.closed, _CLOSE_S):
            tab.check()
            raise ApiError(Code.PAGE_UNRESPONSIVE, f"tab {tab.id} has not closed yet")
        return await self.tabs()

    async def navigate(self, request: wire.NavigateRequest) -> wire.Navigation:
        url = full_url(request.url) if request.url else None
        tab = await self.tab(request.tab_id)
        if request.tab_id is None:
            _focus_page(tab)
        navigator = Navigator(self._settings, tab, request.timeout_ms / 1000)
        await (navigator.to(url) if url else navigator.through(request.history or "reload"))
        return wire.Navigation(
            tab.id,
            *await self.url_and_title(tab),
            navigator.loaded,
            tab.document_status,
            navigator.download,
        )

    async def _read(
        self, tab: LiveTab, read: Callable[[Page], Awaitable[T]], timeout_ms: int = 0
    ) -> T:
        """Run `read` on the page, and again if the page changes under it."""

        async def attempt() -> T:
            async with open_page(tab) as page:
                found = await read(page)
                if not await page.is_current(page.main):
                    raise ProtocolError("the tab loaded another page")
                return found

        try:
            return await retry_until(attempt, timeout_ms / 1000)
        except ApiError as error:
            if error.code is Code.PAGE_UNRESPONSIVE and (preview := await print_preview(tab)):
                raise ApiError(error.code, f"the page gives no answer, and {preview}") from None
            raise

    async def snapshot(self, query: wire.SnapshotQuery) -> wire.Snapshot:
        whole = await self._outline(await self.tab(query.tab_id), query)
        return replace(whole, **self._outlines.revise(whole.tree, query.since)._asdict())

    async def _outline(self, tab: LiveTab, query: wire.SnapshotQuery) -> wire.Snapshot:
        async def read(page: Page) -> tuple[str, bool, str | None]:
            writing = Outliner(page, self.refs, query).write()
            outline, prompt = await both(writing, blocking_prompt(page, self._screen))
            return *outline, prompt

        tree, cut, prompt = await self._read(tab, read)
        return wire.Snapshot(tab.id, *await self.url_and_title(tab), tree, cut, blocked_by=prompt)

    async def blocked_by(self) -> str | None:
        """The browser's own prompt that is in the way of the page in front, if that can be told."""
        with suppress(ApiError):
            if self.is_connected:
                tab = await self.tab()
                return await self._read(tab, lambda page: blocking_prompt(page, self._screen))
        return None

    async def watch(self, query: wire.PageWatchQuery) -> AsyncGenerator[wire.PageEvent, None]:
        phase = self._screen.blackout.refuse()
        tab = await self.tab(query.tab_id)
        if self._watches >= MAX_WATCHES:
            raise ApiError(Code.BUSY, f"cannot watch: {MAX_WATCHES} watches are open already")
        outlined = wire.SnapshotQuery(interactive=query.interactive, max_chars=query.max_chars)
        watch = PageWatch(tab, lambda: self._outline(tab, outlined))
        self._watches += 1
        has_begun = False
        try:
            async with aclosing(watch.events(query.timeout_ms)) as events:
                while event := await self._next_event(events, phase):
                    yield event
                    has_begun = True
        except ApiError as error:
            if error.code is not Code.HANDED_OVER or not has_begun:
                raise
            yield wire.PageEvent("end", reason=error.code.value)
        finally:
            self._watches -= 1

    async def _next_event(
        self, events: AsyncIterator[wire.PageEvent], phase: int
    ) -> wire.PageEvent | None:
        async with self._screen.blackout.during(phase):
            return await anext(events, None)

    async def text(self, query: wire.TextQuery) -> wire.PageText:
        async def read(page: Page) -> tuple[str, bool, str | None]:
            text = str(await read_content(page))
            cut = len(text) > query.max_chars or not page.is_complete
            return text[: query.max_chars], cut, await blocking_prompt(page, self._screen)

        tab = await self.tab(query.tab_id)
        text, cut, prompt = await self._read(tab, read)
        return wire.PageText(tab.id, *await self.url_and_title(tab), text, cut, prompt)

    async def evaluate(self, request: wire.EvalRequest) -> wire.Evaluated:
        tab = await self.tab(request.tab_id)
        return wire.Evaluated(await evaluate(tab, request.expression, request.timeout_ms / 1000))

    async def viewport(self, query: wire.TabQuery) -> Rectangle:
        tab = await self.tab(query.tab_id)
        box = await self._read(tab, lambda page: Layout(page).viewport(page.main))
        return box.rounded()

    async def locate(self, request: wire.LocateRequest) -> wire.Located:
        async def read(page: Page) -> wire.Located:
            found = await aim(page, await find(page, self.refs, request.on))
            return wire.Located(found.element, *astuple(found.point), *astuple(found.area))

        if request.tab_id:
            await self.activate_tab(request.tab_id)
        return await self._read(await self.tab(request.tab_id), read, request.timeout_ms)

    async def fill(self, request: wire.FillRequest) -> wire.Element:
        async with self._acting_on(request) as (page, node):
            return await forms.fill(page, node, request.value)

    async def upload(self, request: wire.UploadRequest) -> wire.Element:
        paths = await asyncio.to_thread(readable_files, self._jail, request.paths)
        async with self._acting_on(request) as (page, node):
            return await forms.upload(page, node, paths)

    @asynccontextmanager
    async def _acting_on(
        self, request: wire.FillRequest | wire.UploadRequest
    ) -> AsyncIterator[tuple[Page, Node]]:
        """Find the target, with retries. The action in the block is never repeated."""
        tab = await self.tab(request.tab_id)
        hidden = isinstance(request, wire.UploadRequest)
        node = await self._read(
            tab, lambda page: find(page, self.refs, request.on, hidden=hidden), request.timeout_ms
        )
        try:
            async with open_page(tab) as page:
                if not await page.is_attached(node):
                    raise ProtocolError("the element has gone")
                yield page, node
        except ProtocolError as error:
            message = f"the page changed during the call: {error}"
            raise ApiError(Code.CONFLICT, message, acted=True) from None

    async def answer_dialog(self, request: wire.DialogRequest) -> wire.Dialog:
        tab = await self.tab(request.tab_id)
        if (dialog := tab.dialog) and dialog.type == "auth":
            with answering(tab, request):
                await Navigator(self._settings, tab, _SIGN_IN_S).through("reload")
            return dialog
        if dialog := tab.dialog:
            text = dialog.default_text if request.text is None else request.text
            with suppress(ProtocolError):
                await tab.connection.call(
                    "Page.handleJavaScriptDialog",
                    tab.dialog_session,
                    accept=request.accept,
                    promptText=text,
                )
                await tab.changes.until(lambda: tab.dialog is not dialog, _CLOSE_S)
                return dialog
        raise ApiError(Code.NOT_FOUND, "the tab has no open dialog")

    @asynccontextmanager
    async def devtools(self) -> AsyncIterator["ClientConnection"]:
        """A DevTools connection of the caller's own."""
        await self.require()
        await self._tracker.ready()
        try:
            async with await open_socket(self._settings.cdp) as socket:
                yield socket
        finally:
            # Playwright redirects downloads, and does not restore the setting when it leaves.
            if self._tracker.connection:
                self.downloads.take_over(self._tracker.connection)


def readable_files(jail: Jail, paths: list[str]) -> list[Path]:
    """Raises for a file that an upload may not take. It blocks."""
    found = []
    for path in paths:
        resolved, file = jail.open(path)
        file.close()
        found.append(resolved)
    return found


def _focus_page(tab: LiveTab) -> None:
    """A new window's focus is in the address bar, and would stay there through a navigation."""
    if not tab.dialog:
        tab.connection.notify(tab.session, "Page.bringToFront")
