"""The page as a tree of nodes that know whether they are drawn, clickable or scrollable."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from box_cua.browser.capture import ELEMENT, FAR_OFF_PX, TEXT, Capture, Document, capture_page
from box_cua.browser.devtools import ProtocolError
from box_cua.browser.geometry import Box
from box_cua.browser.page import Frame, Node, Page

STYLES = [
    *("display", "visibility", "opacity", "overflow-x", "overflow-y", "position", "cursor"),
    *("pointer-events", "content-visibility", "-webkit-text-security"),
]
_EVERYWHERE = Box(-1e9, -1e9, 1e9, 1e9)
_SKIPPED = frozenset({"head", "script", "style", "template", "noscript", "::marker"})
_ACCESSIBLE_WITHOUT_BOXES = frozenset({"select", "canvas", "map"})
_HAND_CURSORS = ("pointer", "grab", "move")
_SCROLLING = ("auto", "scroll")
_MIN_SCROLL_PX = 4
_MAX_SCROLLERS = 500
_ICON_GLYPHS = re.compile("[\ue000-\uf8ff\U000f0000-\U0010ffff]")


@dataclass(eq=False, slots=True)
class DomNode:
    frame: Frame
    id: int
    tag: str
    """`#text` for a text, and `#document` for a frame's root."""
    parent: "DomNode | None"
    attributes: Mapping[str, str] = field(default_factory=dict)
    children: list["DomNode"] = field(default_factory=list)
    text: str = ""
    value: str = ""
    is_secret: bool = False
    """It is a field for a password, so its value must not be shown."""
    pdf_text: str = ""
    is_checked: bool = False
    box: Box | None = None
    """None unless it is drawn. It is in its document's coordinates."""
    clip: Box = _EVERYWHERE
    """The area to which its ancestors cut it."""
    inner_clip: Box = _EVERYWHERE
    paint_order: int = 0
    position: str = ""
    is_block: bool = False
    takes_pointer: bool = True
    has_handler: bool = False
    has_hand_cursor: bool = False
    is_collapsed: bool = False
    """It is inside something of no size, or far off the page."""
    is_faded: bool = False
    is_inert: bool = False
    may_lack_box: bool = False
    """It can be part of the page without being laid out, as a list's option is."""
    scroll_axes: tuple[bool, bool] = (False, False)
    """Whether its style lets it scroll across, and down."""
    out_of_view: dict[str, int] | None = None
    """If it scrolls: the pixels that are hidden on each side."""

    @property
    def node(self) -> Node:
        return Node(self.frame, self.id)

    @property
    def is_seen(self) -> bool:
        return self.box is not None and not (self.is_collapsed or self.is_faded)

    def subtree(self) -> Iterator["DomNode"]:
        """This node and those inside it, in document order."""
        stack = [self]
        while stack:
            yield (each := stack.pop())
            stack += each.children[::-1]

    def ancestors(self) -> Iterator["DomNode"]:
        each = self.parent
        while each:
            yield each
            each = each.parent


def without_glyphs(text: str) -> str:
    """An icon font's characters mean nothing outside that font."""
    return text if text.isascii() else _ICON_GLYPHS.sub("", text)


async def read_dom(page: Page) -> DomNode:
    return await asyncio.to_thread(build_dom, await capture_dom(page))


async def capture_dom(page: Page) -> Capture:
    return await capture_page(page, STYLES, includePaintOrder=True)


def build_dom(capture: Capture) -> DomNode:
    """It blocks."""
    return _TreeBuilder(capture, capture.main).build(None)


async def measure_scrolling(page: Page, nodes: list[DomNode]) -> None:
    """Sets `out_of_view`. The capture could give every element's, but would take twice as long."""

    async def measure(node: DomNode) -> None:
        with suppress(ProtocolError):
            *scrolled, width, height = await page.run(node.node, "scrolling")
            node.out_of_view = _out_of_view(scrolled, width, height, *node.scroll_axes)

    scrollers = [each for each in nodes if any(each.scroll_axes) and not each.tag.startswith("::")]
    await asyncio.gather(*map(measure, scrollers[:_MAX_SCROLLERS]))


class _TreeBuilder:
    def __init__(self, capture: Capture, document: Document) -> None:
        self._capture, self._document = capture, document
        self._clickable = set(document.nodes.get("isClickable", {}).get("index", ()))
        self._checked = set(document.nodes.get("inputChecked", {}).get("index", ()))
        self._style_sets: dict[tuple[int, ...], list[str]] = {}
        # A pseudo-element has a box of its own, and then one for each of its texts.
        self._boxes: dict[int, int] = {}
        self._texts: dict[int, str] = {}
        layout = document.layout
        for box, (index, text) in enumerate(zip(layout["nodeIndex"], layout["text"], strict=True)):
            self._boxes.setdefault(index, box)
            if text >= 0:
                self._texts[index] = self._texts.get(index, "") + document.strings[text]

    def build(self, owner: DomNode | None) -> DomNode:
        document, columns = self._document, self._document.nodes
        root, frames = self._root(owner), self._capture.inner
        names, kinds, ids = columns["nodeName"], columns["nodeType"], columns["backendNodeId"]
        tags = {name: document.string(name).lower() for name in set(names)}
        stack = [(index, root) for index in reversed(document.children[0])]
        while stack:
            index, parent = stack.pop()
            if (tag := tags[names[index]]) in _SKIPPED or kinds[index] not in (ELEMENT, TEXT):
                continue
            node = DomNode(document.frame, ids[index], tag, parent)
            parent.children.append(node)
            self._fill(node, parent, index)
            if frames and node.box and (inner := frames.get(node.node)):
                node.children.append(_TreeBuilder(self._capture, inner).build(node))
            elif children := document.children[index]:
                stack += [(child, node) for child in reversed(children)]
        root.pdf_text = self._capture.pdf_texts.get(document.frame, "")
        return root

    def _root(self, owner: DomNode | None) -> DomNode:
        document, raw = self._document, self._document.raw
        root = DomNode(document.frame, document.nodes["backendNodeId"][0], "#document", owner)
        root.is_block, root.is_inert = True, bool(owner and owner.is_inert)
        if (box := self._boxes.get(0)) is not None:
            *_, width, height = document.layout["bounds"][box]
            left, top = raw.get("scrollOffsetX", 0), raw.get("scrollOffsetY", 0)
            root.box = Box(left, top, left + width, top + height)
            whole = raw.get("contentWidth", 0), raw.get("contentHeight", 0)
            root.out_of_view = _out_of_view((left, top, *whole), width, height, True, True)
        return root

    def _fill(self, node: DomNode, parent: DomNode, index: int) -> None:
        document = self._document
        node.clip = node.inner_clip = parent.inner_clip
        node.is_collapsed, node.is_faded = parent.is_collapsed, parent.is_faded
        node.is_inert, node.may_lack_box = parent.is_inert, parent.may_lack_box
        node.has_hand_cursor = parent.has_hand_cursor
        node.text = without_glyphs(self._texts.get(index, ""))
        if node.tag != "#text":
            node.attributes = document.attributes(index)
            node.has_handler = index in self._clickable
            node.is_inert |= "inert" in node.attributes
            node.may_lack_box |= node.tag in _ACCESSIBLE_WITHOUT_BOXES
            node.is_checked = index in self._checked
            node.is_secret = node.tag == "input" and _is_for_password(node.attributes)
            node.value = document.string(document.values.get(index, -1))
        elif node.may_lack_box and index not in self._boxes:
            node.text = document.string(document.nodes["nodeValue"][index])
        if (box := self._boxes.get(index)) is not None and document.layout["styles"][box]:
            self._lay_out(node, box)

    def _lay_out(self, node: DomNode, box: int) -> None:
        layout = self._document.layout
        if (styles := self._style_sets.get(key := tuple(layout["styles"][box]))) is None:
            styles = self._style_sets[key] = list(map(self._document.string, key))
        display, visibility, opacity, across, down, position, cursor, *others = styles
        pointer, skipping, masking = others
        left, top, width, height = layout["bounds"][box]
        bounds = Box(left, top, left + width, top + height)
        node.box = bounds if visibility == "visible" else None
        if node.tag == "#text":
            node.is_collapsed |= bounds.right < FAR_OFF_PX
            return
        node.position, node.paint_order = position, layout["paintOrders"][box]
        node.is_block = display != "inline" or node.tag in ("br", "text")
        node.is_secret |= node.tag in ("input", "textarea") and masking not in ("none", "")
        node.takes_pointer = pointer != "none"
        node.has_hand_cursor = cursor.endswith(_HAND_CURSORS)
        node.is_faded |= opacity == "0"
        node.may_lack_box |= skipping == "auto"
        if position in ("absolute", "fixed"):
            node.is_collapsed = False
        if position == "fixed":
            node.clip = node.inner_clip = _EVERYWHERE
        node.is_collapsed |= bounds.right < FAR_OFF_PX
        # The overflow of these two is the viewport's, unless the body scrolls by itself.
        if across == "visible" or display == "inline" or node.tag == "html":
            return
        if node.tag != "body":
            node.is_collapsed |= min(width, height) <= 1
            node.inner_clip = node.clip.intersection(bounds)
        node.scroll_axes = across in _SCROLLING, down in _SCROLLING


def _is_for_password(attributes: Mapping[str, str]) -> bool:
    """Scripted lists claim to be for a new password, to keep the browser's suggestions away."""
    claims = "password" in attributes.get("autocomplete", "")
    is_list = attributes.get("role") == "combobox"
    return attributes.get("type", "").lower() == "password" or (claims and not is_list)


def _out_of_view(
    scrolled: Sequence[float], width: float, height: float, across: bool, down: bool
) -> dict[str, int] | None:
    left, top, whole_width, whole_height = scrolled
    sides: dict[str, float] = {}
    if down:
        sides |= {"above": top, "below": whole_height - height - top}
    if across:
        # Right-to-left content scrolls from 0 to negative offsets.
        rest = whole_width - width - abs(left)
        sides |= {"left": left, "right": rest} if left >= 0 else {"left": rest, "right": -left}
    return {side: round(size) for side, size in sides.items() if size >= _MIN_SCROLL_PX} or None
