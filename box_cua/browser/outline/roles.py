"""Chromium's roles and names for the nodes that an outline has room for."""

import time
from collections import defaultdict
from itertools import takewhile

from box_common.config.time_scale import scaled
from box_cua.browser.accessibility import AxNode, AxTree
from box_cua.browser.devtools import ProtocolError
from box_cua.browser.outline.dom import DomNode
from box_cua.browser.page import Frame, Page

_TIME_LIMIT_S = scaled(4.0)
_BATCH = 256
SMALL_PAGE, _HUGE_PAGE = 5000, 40_000
"""In nodes. A small page is fetched whole. One call for all of a huge one would take too long."""
_COST_OF_SINGLE_FETCH = 4
"""A node that is fetched by itself costs about as much as so many of a whole tree."""
_PLAIN_TAGS = frozenset(
    {
        "#document", "#text", "::before", "::after", "::first-letter", "html", "body", "div",
        "span", "p", "b", "i", "u", "em", "strong", "small", "code", "pre", "br", "label", "font",
        "tbody", "thead", "tfoot", "slot", "g", "path", "rect", "circle", "line", "polygon", "use",
    }
)  # fmt: skip
_TELLING_ATTRIBUTES = frozenset(
    {"role", "aria-label", "aria-labelledby", "title", "tabindex", "contenteditable"}
)


class Roles:
    """Grows from the start of `part`, since asking Chromium is most of an outline's cost."""

    def __init__(
        self, page: Page, part: list[DomNode], page_size: int, tree: AxTree | None
    ) -> None:
        """`tree` is the main frame's, if all of it will have been fetched before `extend_to`."""
        self.nodes: list[DomNode] = []
        """The nodes to outline, in document order."""
        self.accessible: dict[DomNode, AxNode] = {}
        self.built_in: dict[DomNode, list[AxNode]] = {}
        """The parts that the browser adds to a media player."""
        self.is_out_of_time = False
        self._page = page
        self._everything = part
        self._holders = _with_drawn_content(part)
        self._page_size = page_size
        self._whole_trees = {page.main: tree} if tree else {}
        self._deadline = time.monotonic() + _TIME_LIMIT_S

    @property
    def is_cut(self) -> bool:
        return len(self.nodes) < len(self._everything)

    async def extend_to(self, count: int) -> None:
        """Take in the first `count` nodes, as far as time allows; or all of a small page."""
        added = self._everything[len(self.nodes) : count if self._page_size > SMALL_PAGE else None]
        wanted: dict[Frame, list[DomNode]] = defaultdict(list)
        for each in added:
            if _needs_role(each, each in self._holders):
                wanted[each.frame].append(each)
        missed: set[DomNode] = set()
        for frame, asked in wanted.items():
            try:
                missed.update(await self._fetch(frame, asked))
            except ProtocolError:
                if frame == self._page.main:
                    raise
        self.nodes += takewhile(lambda each: each not in missed, added)
        self.is_out_of_time = bool(missed)

    async def _fetch(self, frame: Frame, asked: list[DomNode]) -> list[DomNode]:
        """Returns the nodes for which there was no time."""
        tree, missed = self._whole_trees.get(frame), []
        if tree is None:
            tree = AxTree(self._page, frame)
            worth_whole = min(max(SMALL_PAGE, len(asked) * _COST_OF_SINGLE_FETCH), _HUGE_PAGE)
            if self._page_size <= worth_whole:
                await tree.fetch_all()
                self._whole_trees[frame] = tree
            else:
                missed = await _fetch_in_batches(tree, asked, self._deadline)
        by_id = {each.dom_id: each for each in tree.nodes.values()}
        for each in asked:
            if (found := by_id.get(each.id)) and not found.ignored:
                self.accessible[each] = found
                if each.tag in ("video", "audio"):
                    self.built_in[each] = list(tree.visible_subtree(found))[1:]
        return missed


async def _fetch_in_batches(tree: AxTree, asked: list[DomNode], deadline: float) -> list[DomNode]:
    """Returns the nodes for which there was no time."""
    for start in range(0, len(asked), _BATCH):
        if start and time.monotonic() > deadline:
            return asked[start:]
        await tree.fetch_many([each.node for each in asked[start : start + _BATCH]])
    return []


def _with_drawn_content(nodes: list[DomNode]) -> set[DomNode | None]:
    """An element with `display: contents` has a role, though only its children have boxes."""
    found: set[DomNode | None] = set()
    for each in reversed(nodes):
        if each.box or each in found:
            found.add(each.parent)
    return found


def _needs_role(node: DomNode, has_drawn_content: bool) -> bool:
    if node.box is None and node.may_lack_box:
        return node.tag != "#text" or bool(node.text.strip())
    is_telling = node.tag not in _PLAIN_TAGS or not _TELLING_ATTRIBUTES.isdisjoint(node.attributes)
    return is_telling and (node.box is not None or has_drawn_content)
