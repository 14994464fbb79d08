"""Native windows as a `Surface`: what recipes see of any program but a web page."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from box_cua.native import fields, layout
from box_cua.native.bus import answering
from box_cua.native.content import content_of
from box_cua.native.find import find_all
from box_cua.native.focus import editor_of, focused_in
from box_cua.native.nodes import NativeHandle, Node, State, is_empty
from box_cua.native.reach import Reach
from box_cua.native.service import Programs
from box_cua.native.tree import ANSWER_LIMIT_S, Tree
from box_cua.screen import name_of
from box_cua.ui.content import Content
from box_cua.ui.describing import in_words, label
from box_cua.ui.secrecy import asks_for_secret
from box_cua.ui.surface import Aim, Changed, MovePointer, Traits, Unmatched, View
from box_wire.browser import Element, Target
from box_wire.errors import ApiError, Code
from box_wire.screen import Point, Rectangle, Window

_LISTED = 5
_MAX_WINDOWS = 8


@dataclass
class _Memory:
    """What one view leaves for the next."""

    kept_text: str = ""
    first_seen: dict[NativeHandle, float] = field(default_factory=dict)
    search_id: int = 0


class NativeSurface:
    def __init__(self, programs: Programs, is_meant: Callable[[Window], bool], name: str) -> None:
        """It covers each window that `is_meant`. `name` says which, in messages."""
        self._programs, self._is_meant, self.name = programs, is_meant, name
        self._memory = _Memory()

    async def windows(self) -> list[Window]:
        windows = await self._programs.screen.managed_windows(panels=False)
        return [each for each in windows if self._is_meant(each) and not each.minimized]

    async def _read(self) -> list[Tree]:
        """A window without a tree does not hide those that have one."""
        trees, refusal = [], None
        if len(windows := await self.windows()) > _MAX_WINDOWS:
            raise ApiError(Code.AMBIGUOUS_MATCH, f"{len(windows)} windows fit {self.name}")
        for window in windows:
            try:
                trees.append(await self._programs.recent_tree(window))
            except ApiError as error:
                if error.code is not Code.NO_TREE:
                    raise
                refusal = error
        if refusal and not trees:
            if await self.windows() != windows:
                raise Changed("a window closed or moved")
            raise refusal
        return trees

    @asynccontextmanager
    async def view(self) -> AsyncIterator[View]:
        view = NativeView(self._programs, self.name, self._memory, self._read)
        await view.refresh()
        yield view

    async def receives(self, point: Point | None) -> bool:
        window = await self._programs.screen.owner(point)
        return window is not None and self._is_meant(window)


class NativeView:
    def __init__(
        self,
        programs: Programs,
        name: str,
        memory: _Memory,
        read: Callable[[], Awaitable[list[Tree]]],
    ) -> None:
        self._programs, self._screen, self._name = programs, programs.screen, name
        self._memory, self._read = memory, read
        self._trees: list[Tree] = []
        self._nodes: dict[NativeHandle, Node] = {}

    async def refresh(self) -> None:
        self._trees = await self._read()
        self._nodes = {x.handle: x for tree in self._trees for x in tree.root.descendants()}
        self.__dict__.pop("_content", None)

    @cached_property
    def _content(self) -> Content:
        return content_of((tree.root for tree in self._trees), complete=self.is_complete)

    def _node(self, handle: NativeHandle) -> Node:
        if (node := self._nodes.get(handle)) is None:
            raise Changed("the element has gone")
        return node

    def _tree(self, handle: NativeHandle) -> Tree:
        self._node(handle)
        return next(tree for tree in self._trees if tree.window.id == handle.window_id)

    def _focused(self) -> Node | None:
        return next(filter(None, map(focused_in, self._trees)), None)

    def _answering(self) -> AbstractAsyncContextManager[None]:
        return answering(f"the program of {self._name}", ANSWER_LIMIT_S)

    @property
    def is_complete(self) -> bool:
        return all(tree.reader.is_complete for tree in self._trees)

    async def drawn(self) -> None:
        """A program answers between two of its frames, so this view has seen the last one."""

    async def caught_up(self) -> None:
        """Real input already waits until the program has read it."""

    def _matches(self, target: Target) -> tuple[list[Node], list[Element]]:
        if target.ref:
            return [self._programs.refs.resolve(self._trees, target.ref)], []
        nodes = list(self._nodes.values())
        matches, nearest = find_all(nodes, target, self._focused(), lambda: self._content)
        usable = [each for each in matches if self._tree(each.handle).blocked_by is None]
        return usable or matches, nearest

    async def find(self, target: Target, *, hidden: bool = False) -> NativeHandle:
        matches, nearest = self._matches(target)
        if len(matches) == 1:
            return matches[0].handle
        if not self._trees:
            raise Unmatched(Code.NO_MATCH, f"no window that is showing fits {self._name}", [])
        if not matches:
            hint = f"; the nearest are {', '.join(map(label, nearest))}" if nearest else ""
            hint += "" if self.is_complete else "; the window is too large to be read whole"
            message = f"nothing in {self._name} matches {in_words(target)}{hint}"
            raise Unmatched(Code.NO_MATCH, message, nearest)
        listed = matches[:_LISTED]
        named = map(self._candidate, listed)
        message = f"{len(matches)} elements match {in_words(target)}: {', '.join(named)}"
        raise Unmatched(Code.AMBIGUOUS_MATCH, message, [each.element() for each in listed])

    def _candidate(self, node: Node) -> str:
        tree = self._tree(node.handle)
        place = f" in {name_of(tree.window)}" if len(self._trees) > 1 else ""
        return f"{label(node.element())} [ref={self._programs.refs.name(tree, node)}]{place}"

    async def find_all(self, target: Target, *, hidden: bool = False) -> list[NativeHandle]:
        return [each.handle for each in self._matches(target)[0]]

    def target_for(self, handle: NativeHandle) -> Target:
        return Target(ref=self._programs.refs.name(self._tree(handle), self._node(handle)))

    def _long_table(self) -> Node | None:
        tables = (x for x in self._nodes.values() if x.rows and not x.rows.is_whole)
        return max(tables, key=lambda x: (x.layer, x.area.width * x.area.height), default=None)

    async def has_virtual_list(self) -> bool:
        return self._long_table() is not None

    async def search_lists(self, search_id: int, text: str) -> bool:
        """A search starts at the top, and goes down by a page each time."""
        if (table := self._long_table()) is None or table.rows is None:
            return False
        in_view, is_new = table.rows.in_view, self._memory.search_id != search_id
        self._memory.search_id = search_id
        shown = (row for row in table.children if row.handle.place[0] in in_view)
        calls = self._tree(table.handle).reader.calls
        if is_new and in_view.start:
            scrolling = layout.scroll_to_top(calls, table)
        elif table.is_sheet and not any(cell.value for row in shown for cell in row.children):
            return False
        else:
            distance = len(in_view) if table.is_sheet else max(len(in_view) - 1, 1)
            scrolling = layout.scroll_rows(calls, table, distance)
        async with self._answering():
            moved = await scrolling
        await self.refresh()
        return moved

    async def element_at(self, point: Point) -> NativeHandle | None:
        window = await self._screen.owner(point)
        roots = [tree.root for tree in self._trees if window and tree.window.id == window.id]
        hit = layout.node_at(roots, point)
        return layout.control_around(hit).handle if hit and hit.parent else None

    async def drop_place_at(self, point: Point) -> NativeHandle | None:
        return await self.element_at(point)

    async def control_around(self, handle: NativeHandle) -> NativeHandle:
        return layout.control_around(self._node(handle)).handle

    async def actor_of(self, handle: NativeHandle) -> NativeHandle:
        return handle

    async def field_of(self, handle: NativeHandle) -> NativeHandle:
        node = self._node(handle)
        if node.role == "text":
            node = next((x for x in self._nodes.values() if x.label == node.address), node)
        if node.role == "combobox":
            node = fields.entry_of(node) or node
        return node.handle

    async def focused(self) -> NativeHandle | None:
        return node.handle if (node := self._focused()) else None

    async def has_focus(self, handle: NativeHandle) -> bool:
        node = self._focused()
        return node is not None and any(each.handle == handle for each in node.lineage())

    async def exists(self, handle: NativeHandle) -> bool:
        return handle in self._nodes

    async def describe(self, handle: NativeHandle) -> Element:
        return self._node(handle).element()

    async def traits(self, handle: NativeHandle) -> Traits:
        node = self._node(handle)
        is_list = node.role == "combobox" and not fields.entry_of(node)
        kind = node.role if is_list or node.role in ("slider", "cell") else ""
        is_text = node.role in ("textbox", "spinbutton")
        return Traits(
            kind=kind,
            is_open=node.is_open or editor_of(node) is not None,
            is_sensitive=node.is_password or (is_text and asks_for_secret(node.name)),
            is_editable=node.is_sheet_cell or (is_text and node.has(State.EDITABLE)),
            is_multiple=is_text and node.has(State.MULTI_LINE),
            choice=fields.choice_of(node) if is_list else None,
            is_named_by_place=node.is_sheet_cell,
        )

    async def content(self) -> Content:
        return self._content

    async def language(self) -> str:
        return ""

    async def area(self, handle: NativeHandle) -> Rectangle | None:
        area = layout.visible_part(self._node(handle))
        return None if is_empty(area) else area

    def _reach(self, handle: NativeHandle) -> Reach:
        return Reach(self._screen, self._tree(handle), self._node(handle))

    async def aim(self, handle: NativeHandle, *, scroll: bool = True) -> Aim:
        reach, seen = self._reach(handle), self._memory.first_seen
        async with self._answering():
            point, area = await reach.point(scroll=scroll)
        reach.require_prompt_ready(time.monotonic() - seen.setdefault(handle, time.monotonic()))
        return Aim(handle, await self.describe(handle), point, area, "self")

    async def hover(self, aim: Aim, move: MovePointer, limit_s: float) -> bool:
        """AT-SPI does not tell where the pointer is, so the window is read again."""
        await move(aim.point)
        await self.refresh()
        return aim.handle in self._nodes

    async def is_hit(self, aim: Aim) -> bool:
        node = self._node(aim.handle)
        return node.has(State.SENSITIVE) and not await self._reach(aim.handle).obstacle(aim.point)

    @asynccontextmanager
    async def guarding(self, aim: Aim, presses: int) -> AsyncIterator[None]:
        """A native program cannot be made to swallow a press, so the last look comes before it."""
        Reach.require_same(aim, self._nodes.get(aim.handle))
        await self._reach(aim.handle).require_clear(aim.point)
        yield

    async def fill(self, handle: NativeHandle, value: Any) -> None:
        """Only a slider is set this way. Other fields get real input."""
        async with self._answering():
            await self._tree(handle).reader.calls.set_value(self._node(handle).address, value)

    async def upload(self, handle: NativeHandle, paths: list[Path]) -> None:
        raise ApiError(Code.INVALID_REQUEST, "`upload` works only in a page")

    async def chosen_files(self) -> list[str]:
        return []

    async def differs(self, field: NativeHandle, value: Any) -> str | None:
        async with self._answering():
            return await fields.differs(self._tree(field).reader, self._node(field), value)

    async def remember(self, field: NativeHandle, text: str) -> bool:
        async with self._answering():
            reader = self._tree(field).reader
            self._memory.kept_text = await fields.unselected_text(reader, self._node(field))
        return False

    async def lacks(self, field: NativeHandle, typed: str, *, whole: bool) -> str | None:
        async with self._answering():
            reader, kept = self._tree(field).reader, self._memory.kept_text
            return await fields.lacks(reader, self._node(field), typed, kept)

    async def asks_for_password(self, beside: NativeHandle) -> bool:
        return any(each.is_password for each in self._nodes.values())
