"""A copy of a page's DOM and layout, through iframes and shadow roots, open or closed."""

import asyncio
from collections.abc import Callable, Mapping
from typing import NamedTuple

from box_cua.browser.devtools import Json, ProtocolError
from box_cua.browser.page import Frame, Node, Page
from box_cua.browser.pdf import pdf_text

ELEMENT, TEXT = 1, 3
FAR_OFF_PX = -5000
BUTTON_TYPES = ("submit", "button", "reset")
_ROLE_OF_TAG = {
    "a": "link", "article": "article", "button": "button", "details": "group", "dialog": "dialog",
    "fieldset": "group", "form": "form", "label": "label", "legend": "heading", "li": "listitem",
    "main": "main", "nav": "navigation", "output": "status", "progress": "progressbar",
    "select": "combobox", "table": "table", "td": "cell", "textarea": "textbox",
    "th": "columnheader", "tr": "row", **{f"h{level}": "heading" for level in range(1, 7)},
}  # fmt: skip
_ROLE_OF_INPUT = {
    "checkbox": "checkbox", "radio": "radio", "range": "slider", "hidden": "",
    **dict.fromkeys((*BUTTON_TYPES, "image", "file"), "button"),
}  # fmt: skip


def role_of(tag: str, attributes: Mapping[str, str]) -> str:
    """The role by the markup alone, or empty."""
    if stated := attributes.get("role", "").split():
        return stated[0]
    if tag == "input":
        return _ROLE_OF_INPUT.get(attributes.get("type", "").lower(), "textbox")
    if tag == "section" and ("aria-label" in attributes or "aria-labelledby" in attributes):
        return "region"
    return _ROLE_OF_TAG.get(tag, "")


class Document:
    """One document of a DOMSnapshot, whose columns are turned back into a tree."""

    def __init__(self, frame: Frame, raw: Json, strings: list[str]) -> None:
        self.frame = frame
        self.strings = strings
        self.string: Callable[[int], str] = strings.__getitem__
        self.raw = raw
        self.nodes, self.layout = raw["nodes"], raw["layout"]
        self.children: list[list[int]] = [[] for _ in self.nodes["parentIndex"]]
        for index, parent in enumerate(self.nodes["parentIndex"]):
            if parent >= 0:
                self.children[parent].append(index)
        self.boxes = {node: box for box, node in enumerate(self.layout["nodeIndex"])}
        values = self.nodes.get("inputValue", {})
        self.values = dict(zip(values.get("index", ()), values.get("value", ()), strict=True))

    def attributes(self, index: int) -> dict[str, str]:
        flat = map(self.string, self.nodes["attributes"][index])
        return dict(zip(flat, flat, strict=False))


class Capture(NamedTuple):
    main: Document
    inner: dict[Node, Document]
    """The document that each iframe shows."""
    pdf_texts: dict[Frame, str]
    """The text that each of Chromium's PDF viewers shows."""

    @property
    def documents(self) -> list[Document]:
        return [self.main, *self.inner.values()]

    @property
    def size(self) -> int:
        """In nodes."""
        return sum(len(each.children) for each in self.documents)


async def capture_page(page: Page, styles: list[str], **options: bool) -> Capture:
    # Each PDF that is still loading is waited for, so the waits must not add up.
    texts = await asyncio.gather(*(pdf_text(page, viewer) for viewer in page.pdf_viewers))
    page.is_complete &= None not in texts
    pdf_texts = {viewer: text or "" for viewer, text in zip(page.pdf_viewers, texts, strict=True)}
    snapshots = []
    owners: dict[str, Node] = {}
    for frame in page.frames.values():
        try:
            if frame != page.main:
                owners[frame.id] = await page.owner(frame)
            if page.root(frame) == frame:
                method = "DOMSnapshot.captureSnapshot"
                snapshots.append(await page.call(frame, method, computedStyles=styles, **options))
        except ProtocolError:
            if frame == page.main:
                raise

    def index() -> Capture:
        for snapshot in snapshots:
            # Chromium gives -1 for the empty string, which is then the last one.
            snapshot["strings"].append("")
        documents = {
            frame.id: Document(frame, raw, snapshot["strings"])
            for snapshot in snapshots
            for raw in snapshot["documents"]
            if (frame := page.frames.get(snapshot["strings"][raw["frameId"]]))
        }
        if page.main.id not in documents:
            raise ProtocolError("the page was replaced while it was read")
        inner = {owner: documents[id] for id, owner in owners.items() if id in documents}
        return Capture(documents[page.main.id], inner, pdf_texts)

    return await asyncio.to_thread(index)
