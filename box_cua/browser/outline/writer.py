"""Prints the outline: a line for each item, indented, and bounded in size."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from box_common.process.tasks import both
from box_cua.browser.outline.items import MAX_TEXT, Item
from box_cua.browser.outline.names import fingerprint
from box_cua.browser.outline.reading import Reading
from box_cua.browser.page import Page
from box_cua.browser.refs import Refs
from box_cua.ui.content import CONTROL_ROLES
from box_cua.ui.words import quote
from box_wire.browser import SnapshotQuery

_CUT = "… cut here: ask for a ref's subtree, for interactive only, or for more max_chars"
_DENSE_CHARS_PER_NODE = 32
"""Few pages print more than this, so a first try of that many nodes is seldom too long."""
_MIN_GROWTH, _MAX_GROWTH = 1.1, 4
_SPARE_CHARS = 2000
"""The last lines of a part of the page may lack their children, so they are not shown."""
_FLAGS = ("disabled", "required", "readonly", "selected", "expanded", "focused", "modal")
_WITHOUT_REFS = frozenset({"row", "listitem", "cell", "gridcell"})
"""Unless they are named or clickable, these lines only show how others are arranged."""


class Outliner:
    def __init__(self, page: Page, refs: Refs, query: SnapshotQuery) -> None:
        self._page, self._refs, self._query = page, refs, query
        self._origin = ""
        self._is_partial = False

    async def write(self) -> tuple[str, bool]:
        """The outline, and whether anything was left out."""
        page, query = self._page, self._query
        top = await self._refs.resolve(page, query.ref, unchanged=False) if query.ref else None
        self._origin, reading = await both(page.run(page.main, "origin"), Reading.begin(page, top))
        lines = await self._enough_lines(reading)
        shown = _within(query.max_chars - len(_CUT), lines)
        is_cut = reading.roles.is_cut or len(shown) < len(lines)
        tree = "\n".join(shown + [_CUT] * is_cut)
        return tree, is_cut or self._is_partial or not page.is_complete

    async def _enough_lines(self, reading: Reading) -> list[str]:
        """Outline more of the page until the answer is full, judging by the lines so far."""
        wanted = self._query.max_chars + _SPARE_CHARS
        count = wanted // _DENSE_CHARS_PER_NODE
        while True:
            lines, size = [], 0
            for line in self._lines(await reading.items(count)):
                lines.append(line)
                if (size := size + len(line) + 1) >= wanted:
                    return lines
            if reading.roles.is_out_of_time or not reading.roles.is_cut:
                return lines
            count = round(count * min(_MAX_GROWTH, _MIN_GROWTH * wanted / max(size, 1)))

    def _lines(self, items: list[Item]) -> Iterator[str]:
        stack = [(item, 0, "") for item in reversed(items)]
        while stack:
            item, depth, marked = stack.pop()
            if item.is_control or item.dom.out_of_view or not self._query.interactive:
                if depth >= self._query.depth:
                    self._is_partial = True
                    continue
                mark = [item.obstacle] if item.obstacle not in ("", marked) else []
                yield "  " * depth + " ".join([*self._words(item), *mark])
                depth, marked = depth + 1, item.obstacle
            stack += [(each, depth, marked) for each in reversed(item.children)]

    def _words(self, item: Item) -> Iterator[str]:
        yield item.role
        is_repeated = item.is_named_by_content and item.children and not self._query.interactive
        is_named = item.name and not (is_repeated and item.role not in {*CONTROL_ROLES, "heading"})
        if is_named:
            yield quote(item.name, MAX_TEXT)
        is_element = item.dom.tag != "#document"
        if is_element and (is_named or item.is_control or item.role not in _WITHOUT_REFS):
            yield f"[ref={self._ref(item)}]"
        if item.value:
            value = "•" * len(item.value) if item.dom.is_secret else item.value
            yield f"value={quote(value, MAX_TEXT)}"
        if item.title:
            yield f"title={quote(item.title)}"
        states = item.states
        for toggle in ("checked", "pressed"):
            if (state := states.get(toggle)) in ("true", "mixed"):
                yield toggle if state == "true" else f"{toggle}=mixed"
        if states:
            yield from [flag for flag in _FLAGS if states.get(flag) is True]
        if states.get("invalid") not in (None, "false"):
            yield "invalid"
        if item.role == "heading":
            yield f"level={states.get('level')}"
        if item.role == "link" and (url := states.get("url")) and self._is_shown(url):
            yield f"url={quote(url)}"
        if item.is_clickable and item.role != "clickable":
            yield "clickable"
        if hidden := item.dom.out_of_view:
            yield "scrollable"
            yield from (f"{side}={size}" for side, size in hidden.items())

    def _ref(self, item: Item) -> str:
        if item.ax and item.ax.node:
            return self._refs.name(self._page, item.ax.node, item.ax.role, item.ax.name)
        # Chromium names nothing behind a modal dialog, but the element is still the same.
        if item.obstacle == "inert" and (
            ref := self._refs.known(self._page, item.dom.node, item.role, item.name)
        ):
            return ref
        return self._refs.name(self._page, item.dom.node, None, fingerprint(item.dom))

    def _is_shown(self, url: str) -> bool:
        """A link's name says enough while it stays on the site."""
        return self._query.urls or not url.startswith((f"{self._origin}/", "javascript:"))


def _within(room: int, lines: list[str]) -> list[str]:
    ends = list(accumulate(len(line) + 1 for line in lines))
    return lines[: bisect_right(ends, room)]
