"""Decides what gets a line: all that a person could click or read, and each thing once."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from box_cua.browser.accessibility import AxNode
from box_cua.browser.capture import role_of
from box_cua.browser.outline.covers import Covers
from box_cua.browser.outline.dom import DomNode, without_glyphs
from box_cua.browser.outline.names import name_of, text_in
from box_cua.browser.outline.roles import Roles
from box_cua.browser.page import Frame
from box_cua.ui.content import CONTROL_ROLES, FIELD_ROLES
from box_cua.ui.words import fold, tidy

MAX_TEXT = 1000
_WRAPPERS = frozenset(
    {
        "generic", "paragraph", "label", "strong", "emphasis", "code", "mark", "time", "rowgroup",
        "legend", "separator", "linebreak", "subscript", "superscript", "descriptionlist", "term",
        "definition", "caption", "figcaption", "sectionheader", "sectionfooter", "document", "abbr",
        "layouttable", "layouttablerow", "layouttablecell", "graphics-symbol", "svgroot",
    }
)  # fmt: skip
"""Without a name, these roles say nothing that their children do not."""
_CELLS = frozenset({"cell", "gridcell", "columnheader", "rowheader"})
_GROUPINGS = _CELLS | {"list", "listitem", "group", "row", "form"}
_SHOWN_EMPTY = _CELLS | {
    "canvas", "iframe", "video", "audio", "progressbar", "meter", "embeddedobject", "pluginobject",
}  # fmt: skip
_LEAVES = FIELD_ROLES - {"combobox", "listbox", "checkbox", "radio", "switch"}
_PRESS_ATTRIBUTES = frozenset({"ondblclick", "onpointerdown", "oncontextmenu"})
_SEPARATORS = frozenset("|/·•›»,")
_LARGE_AREA = 0.5
"""Of the viewport. A handler on so large an element is there for the controls inside it."""


@dataclass(eq=False, slots=True)
class Item:
    dom: DomNode
    role: str
    name: str = ""
    ax: AxNode | None = None
    """Set if Chromium gave the role and name. Otherwise they are derived from the markup."""
    value: str = ""
    states: dict[str, Any] = field(default_factory=dict)
    children: list["Item"] = field(default_factory=list)
    title: str = ""
    """A text's tooltip."""
    is_clickable: bool = False
    """It reacts to a press, though its role does not say so."""
    is_named_by_content: bool = False
    obstacle: str = ""
    """`covered`, `inert` or `hidden`. It holds for the controls inside it too."""
    has_controls: bool = False

    @property
    def is_control(self) -> bool:
        return self.is_clickable or self.role in CONTROL_ROLES

    def subtree(self) -> Iterator["Item"]:
        stack = [self]
        while stack:
            yield (each := stack.pop())
            stack += reversed(each.children)


_Part = Item | DomNode | None
"""A finished line, a piece of text that may join its neighbours, or a break between texts."""


class ItemBuilder:
    def __init__(self, everything: list[DomNode], roles: Roles) -> None:
        """`everything` is the whole page in document order. `roles` may grow between builds."""
        self._roles = roles
        self._covers = Covers(everything)
        self._viewport = everything[0].box
        self._by_id = {
            (each.frame, each.attributes["id"]): each
            for each in reversed(everything)
            if "id" in each.attributes
        }
        labels = (each for each in reversed(everything) if each.tag == "label")
        self._labels = {self._control_of(each): each for each in labels}
        self._modals: dict[Frame, DomNode] = {}

    def build(self) -> list[Item]:
        """Children are finished before their parents, so that no depth needs recursion."""
        self._modals = {
            dom.frame: dom
            for dom, ax in self._roles.accessible.items()
            if dom.tag == "dialog" and ax.states.get("modal")
        }
        parts: dict[DomNode, list[_Part]] = {}
        for dom in reversed(self._roles.nodes):
            inside: list[_Part] = []
            for child in dom.children:
                inside += parts.pop(child, ())
            parts[dom] = self._parts_of(dom, inside)
        return _lines(parts[self._roles.nodes[0]]) if self._roles.nodes else []

    def _parts_of(self, dom: DomNode, inside: list[_Part]) -> list[_Part]:
        ax = self._roles.accessible.get(dom)
        if dom.text and (dom.is_seen or (ax and not dom.box)):
            inside.insert(0, dom)
        if dom.tag == "#text":
            return inside
        if dom.tag == "#document":
            lines = filter(None, map(tidy, dom.pdf_text.splitlines()))
            inside += [Item(dom, "text", line) for line in lines]
            return [Item(dom, "document"), *inside] if dom.out_of_view else inside
        item = self._from_ax(dom, ax) if ax else self._from_markup(dom)
        if item is None and (self._reacts(dom) or dom.out_of_view):
            item = Item(dom, "generic")
        if item is None:
            return [None, *inside, None] if dom.is_block else inside
        item.children = [] if item.role in _LEAVES else _lines(inside)
        for each in self._roles.built_in.get(dom, ()):
            if each.role in CONTROL_ROLES:
                item.children.append(Item(dom, each.role, each.name, each, each.value, each.states))
        item.has_controls = any(each.is_control or each.has_controls for each in item.children)
        item.is_clickable = item.role not in CONTROL_ROLES and self._is_clickable(item)
        if item.role in _WRAPPERS and dom.is_seen and not (item.is_control or item.has_controls):
            # Chromium names no plain element by its title, which is all that some icons have.
            item.name = item.name or tidy(dom.attributes.get("title", ""))
        if not (item.is_control or dom.out_of_view) and _says_nothing(item):
            return [None, *inside, None] if dom.is_block else inside
        is_plain = item.role in _WRAPPERS and not (item.is_control or dom.out_of_view)
        if is_plain and [each.role for each in item.children] == ["text"]:
            item.children[0].title = item.name
            return [item.children[0]]
        _settle_name(item)
        item.obstacle = self._obstacle(item, dom)
        return [item]

    def _from_ax(self, dom: DomNode, ax: AxNode) -> Item:
        name = "" if ax.role.startswith("layout") else tidy(without_glyphs(ax.name))
        item = Item(dom, ax.role, name, ax, ax.value, ax.states)
        item.is_named_by_content = ax.is_named_by_content
        return item

    def _from_markup(self, dom: DomNode) -> Item | None:
        """A control that is drawn but kept from assistive technology, or drawn by its label."""
        if not (dom.box and dom.is_seen and min(dom.box.width, dom.box.height) > 1):
            return None
        control = self._control_of(dom) if dom.tag == "label" else None
        if not (control and control.tag == "input" and control.box is None):
            control = dom
        role = role_of(control.tag, control.attributes)
        if role not in CONTROL_ROLES or (control.tag == "a" and "href" not in control.attributes):
            return None
        name = name_of(dom) if role not in _LEAVES else name_of(control)
        if (label := self._labels.get(control)) and "aria-label" not in control.attributes:
            name = text_in(label) or name
        item = Item(control, role, name)
        item.value = control.value if role in _LEAVES else ""
        is_checked = control.is_checked or control.attributes.get("aria-checked") == "true"
        item.states = {
            "checked": str(is_checked).lower(),
            "disabled": "disabled" in control.attributes,
        }
        return item

    def _control_of(self, label: DomNode) -> DomNode | None:
        if "for" in label.attributes:
            return self._by_id.get((label.frame, label.attributes["for"]))
        fields = (each for each in label.subtree() if each.tag in ("input", "select", "textarea"))
        return next((each for each in fields if each.attributes.get("type") != "hidden"), None)

    def _reacts(self, dom: DomNode) -> bool:
        """Whether it has a handler, or is the outermost element that shows a hand."""
        if not (dom.box and dom.parent and dom.takes_pointer) or dom.is_collapsed:
            return False
        if dom.tag in ("html", "body") or dom.tag.startswith("::"):
            return False
        if dom.tag == "label" and self._control_of(dom):
            return False
        return (
            dom.has_handler
            or (dom.has_hand_cursor and not dom.parent.has_hand_cursor)
            or dom.attributes.get("draggable") == "true"
            or not _PRESS_ATTRIBUTES.isdisjoint(dom.attributes)
        )

    def _is_clickable(self, item: Item) -> bool:
        dom, box, viewport = item.dom, item.dom.box, self._viewport
        if not (box and self._reacts(dom)):
            in_tab_order = dom.attributes.get("tabindex", "").isdigit() and dom.is_seen
            is_plain = item.role == "generic" and not (item.has_controls or dom.out_of_view)
            return in_tab_order and is_plain
        if not item.has_controls:
            return bool(item.children) or max(box.width, box.height) > 1
        if viewport and box.width * box.height > _LARGE_AREA * viewport.width * viewport.height:
            return False
        if dom.has_handler and [each.role for each in item.children] in (["clickable"], ["slider"]):
            # A slider's track holds only its thumb, and is much longer.
            thumb = item.children[0].dom.box
            return bool(thumb and max(box.width, box.height) > 3 * max(thumb.width, thumb.height))
        # With nothing but controls in it, a press on it is a press on one of them.
        return any(not (each.is_control or each.has_controls) for each in item.children)

    def _obstacle(self, item: Item, drawn: DomNode) -> str:
        if not (item.is_control or item.role == "iframe"):
            inner = {
                each.obstacle for each in item.children if each.is_control or each.has_controls
            }
            return inner.pop() if len(inner) == 1 else ""
        modal = self._modals.get(drawn.frame)
        if drawn.is_inert or (modal and modal not in drawn.ancestors()):
            return "inert"
        if self._covers.is_covered(drawn):
            return "covered"
        # A field of no size is usually drawn by its label or its widget.
        return "hidden" if drawn.is_collapsed and item.role not in FIELD_ROLES else ""


def _says_nothing(item: Item) -> bool:
    if item.role in _WRAPPERS:
        return not item.name or fold(item.name) == fold(text_in(item.dom))
    if item.name and not item.is_named_by_content:
        return False
    if item.role == "image":
        return item.dom.tag != "img"
    if not item.children and not item.name and item.role not in _SHOWN_EMPTY:
        return not item.value
    if item.role not in _GROUPINGS or item.states.get("selected") or item.states.get("expanded"):
        return False
    if item.role in _CELLS:
        # Each cell keeps one line, so that a row's lines can be counted against its headers.
        return len(item.children) == 1 and item.children[0].role != "text"
    return len(item.children) <= 1


def _settle_name(item: Item) -> None:
    """Name what has no name, and drop the name or the children where they say the same."""
    if item.role in _WRAPPERS:
        item.role = "clickable" if item.is_clickable else "group" if item.children else "image"
        item.ax = None
    is_pressed = item.is_control and item.role not in FIELD_ROLES
    if not item.name and (is_pressed or item.role == "image"):
        item.name, item.ax = name_of(item.dom), None
        item.is_named_by_content = bool(item.children)
    is_plain = all(each.role in ("text", "image") and not each.is_control for each in item.children)
    is_caption = item.role in CONTROL_ROLES or item.role == "heading"
    if item.is_named_by_content and not is_caption and not (is_plain and len(item.children) <= 1):
        return
    if (is_caption or item.is_named_by_content) and len(item.name) <= MAX_TEXT:
        said = fold(f"{item.name} {item.value}")
        item.children = [each for each in item.children if not _is_said(each, said)]


def _is_said(item: Item, said: str) -> bool:
    is_plain = item.role in ("text", "image") and not (item.is_control or item.children)
    return is_plain and (fold(item.name) in said or (item.role == "image" and item.ax is None))


def _lines(parts: list[_Part]) -> list[Item]:
    """Joins the texts that run together."""
    lines: list[Item] = []
    run: list[DomNode] = []
    for part in [*parts, None]:
        if isinstance(part, DomNode):
            run.append(part)
            continue
        if run and (text := tidy("".join([each.text for each in run]))):
            first = run[0] if len(run) == 1 else next(each for each in run if tidy(each.text))
            lines.append(Item(first, "text", text))
        run.clear()
        if part:
            lines.append(part)
    if len(lines) < 2:
        return lines
    return [each for index, each in enumerate(lines) if not _is_filler(each, lines, index)]


def _is_filler(line: Item, lines: list[Item], index: int) -> bool:
    """A label that its field's name repeats, or a mark that only keeps two links apart."""
    if line.role != "text":
        return False
    beside = [each for each in lines[max(index - 1, 0) : index + 2] if each.is_control]
    if line.name in _SEPARATORS:
        return len(beside) == 2
    fields = (each for each in beside if each.role in FIELD_ROLES or each.dom.tag == "input")
    return any(each.name == line.name for each in fields)
