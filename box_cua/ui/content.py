"""The text that a reader could see, and the tree of elements that hold it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from box_cua.ui.words import fold, tidy

Handle: TypeAlias = Any
"""One element, as the surface that found it knows it. Others may only hash and compare it."""

FIELD_ROLES = frozenset(
    {
        "checkbox", "colorwell", "combobox", "date", "datetime", "inputtime", "listbox", "radio",
        "searchbox", "slider", "spinbutton", "switch", "textbox",
    }
)  # fmt: skip
CONTROL_ROLES = FIELD_ROLES | {
    "button", "disclosuretriangle", "link", "menuitem", "menuitemcheckbox", "menuitemradio",
    "option", "tab", "treeitem",
}  # fmt: skip

_SPELLINGS = {
    "rootwebarea": "document",
    "statictext": "text",
    "labeltext": "label",
    "iframepresentational": "iframe",
    "img": "image",
    "none": "generic",
}

KEPT_SPACE = "\0"
"""Marks a line whose indentation must not be taken for a gap between words."""

_MAX_LABEL_PIECES = 256
_MAX_MESSAGE_PIECES = 40
_LIVE_ROLES = ("status", "alert", "log")
_MESSAGE_CLASS = re.compile(
    r"(?<![a-z])(alert|flash|toast|notice|notification|message|msg|snackbar|banner|success)",
    re.IGNORECASE,
)
_ERROR_CLASS = re.compile(r"(?<!no-)(error|danger|invalid-feedback|failure)", re.IGNORECASE)


def plain_role(role: str) -> str:
    return _SPELLINGS.get(role.lower(), role.lower())


@dataclass(eq=False, slots=True)
class Block:
    """An element, and the range of the content's pieces that it holds."""

    handle: Handle
    parent: "Block | None"
    role: str
    """An ARIA role, or empty."""
    tag: str
    attributes: Mapping[str, str]
    start: int
    end: int = 0
    level: int = 0
    """A heading's."""
    value: str = ""
    """A field's. Never a password."""
    children: list["Block"] = field(default_factory=list)

    def lineage(self) -> Iterator["Block"]:
        """This block and those around it, nearest first."""
        block: Block | None = self
        while block:
            yield block
            block = block.parent

    def descendants(self) -> Iterator["Block"]:
        """This block and those inside it, in reading order."""
        # Iterators, so that finding a table's first row does not touch all the others.
        stack = [iter([self])]
        while stack:
            for block in stack[-1]:
                yield block
                if block.children:
                    stack.append(iter(block.children))
                    break
            else:
                stack.pop()

    def holds(self, other: "Block") -> bool:
        return any(each is self for each in other.lineage())

    @property
    def styles(self) -> str:
        """What its author called it."""
        return f"{self.attributes.get('class', '')} {self.attributes.get('data-testid', '')}"


class Phrase(NamedTuple):
    """Words that stand together, and the innermost block of the first of them."""

    text: str
    block: Block


class Message(NamedTuple):
    """A line in a place where programs say what has happened."""

    text: str
    is_error: bool


@dataclass(eq=False)
class Content:
    pieces: list[str] = field(default_factory=list)
    owners: dict[int, Block] = field(default_factory=dict)
    """The block of each piece that is text, and not a gap."""
    blocks: list[Block] = field(default_factory=list)
    """Inner ones come before those around them."""
    by_handle: dict[Handle, Block] = field(default_factory=dict)
    complete: bool = True
    """False if a part gave no answer, so that a text may be there and not be seen."""

    def __str__(self) -> str:
        lines = (line.rstrip().removeprefix(" ") for line in "".join(self.pieces).split("\n"))
        return "\n".join(line.replace(KEPT_SPACE, "") for line in lines if line)

    @cached_property
    def lines(self) -> list[str]:
        return [line for line in map(tidy, str(self).split("\n")) if line]

    @cached_property
    def folded(self) -> str:
        return fold(str(self))

    @cached_property
    def wholes(self) -> set[str]:
        """Each line, and each element's text, folded."""
        return {fold(text) for text in (*self.lines, *(text for _, text in self.labels()))}

    @cached_property
    def heading_holders(self) -> dict[Block, list[Block]]:
        """Of each block, the children that are or hold a heading, in reading order."""
        holders: dict[Block, dict[Block, None]] = {}
        for heading in (each for each in self.blocks if each.role == "heading"):
            for block in heading.lineage():
                if block.parent:
                    holders.setdefault(block.parent, {})[block] = None
        return {parent: list(children) for parent, children in holders.items()}

    def text_of(self, block: Block) -> str:
        return tidy(self._joined(block.start, block.end))

    def lines_of(self, block: Block) -> list[str]:
        lines = self._joined(block.start, block.end).split("\n")
        return [line for line in map(tidy, lines) if line]

    def _joined(self, start: int, end: int) -> str:
        return "".join(self.pieces[start:end]).replace(KEPT_SPACE, "")

    def labels(self) -> Iterator[tuple[Block, str]]:
        """Each short text with the innermost element that holds the whole of it."""
        last: tuple[Block, str] | None = None
        for block in self.blocks:
            is_short = block.end - block.start < _MAX_LABEL_PIECES
            if is_short and (text := self.text_of(block)) and self.is_whole(block.start, block.end):
                if not (last and last[1] == text and last[0].start >= block.start):
                    yield block, text
                last = block, text

    def is_whole(self, start: int, end: int) -> bool:
        """False for pieces that a highlight cuts out of a word, as in `<mark>INV-1</mark>2`."""
        return not (self._is_cut(start) or self._is_cut(end))

    def _is_cut(self, index: int) -> bool:
        left, right = self.owners.get(index - 1), self.owners.get(index)
        if left is None or right is None or not (left.parent is right or right.parent is left):
            return False
        inner = left if left.parent is right else right
        joint = self.pieces[index - 1][-1] + self.pieces[index][0]
        return inner.role not in CONTROL_ROLES and re.fullmatch(r"[\w-]{2}", joint) is not None

    def placed_lines(self) -> Iterator[Phrase]:
        """Each line, with the block in which it begins."""
        line, owner = "", None
        for index, piece in enumerate([*self.pieces, "\n"]):
            first, *others = piece.replace(KEPT_SPACE, "").split("\n")
            line, owner = line + first, owner or self.owners.get(index)
            for other in others:
                if owner and (text := tidy(line)):
                    yield Phrase(text, owner)
                line, owner = other, self.owners.get(index) if other.strip() else None

    def phrases(self, block: Block) -> list[Phrase]:
        """A block's texts. One that a script or a highlight has cut in mid-word is whole again."""
        found: list[Phrase] = []
        for index in range(block.start, block.end):
            if (owner := self.owners.get(index)) is None:
                continue
            text, before = self._joined(index, index + 1), self.owners.get(index - 1)
            if found and before and (before is owner or text[:1].isalnum()):
                found[-1] = Phrase(found[-1].text + text, found[-1].block)
            elif found and not before and self._continues(index, owner):
                found[-1] = Phrase(f"{found[-1].text} {text}", found[-1].block)
            else:
                found.append(Phrase(text, owner))
        return [Phrase(text, each.block) for each in found if (text := tidy(each.text))]

    def _continues(self, index: int, owner: Block) -> bool:
        return self.pieces[index - 1] == " " and self.owners.get(index - 2) is owner

    @cached_property
    def messages(self) -> list[Message]:
        """The lines of live regions, and of what is styled as a message or an error."""
        found: dict[str, bool] = {}
        for block in self.blocks:
            if 0 < block.end - block.start <= _MAX_MESSAGE_PIECES and _is_message(block):
                is_error = any(_ERROR_CLASS.search(each.styles) for each in block.descendants())
                for line in self.lines_of(block):
                    found.setdefault(line, is_error)
                    found[line] |= bool(_ERROR_CLASS.search(block.styles))
        return [Message(*each) for each in found.items()]

    @cached_property
    def headings(self) -> list[Block]:
        """In reading order."""
        found = (each for each in self.blocks if each.role == "heading" and self.text_of(each))
        return sorted(found, key=lambda block: block.start)


def _is_message(block: Block) -> bool:
    if block.role in CONTROL_ROLES:
        return False
    is_live = block.role in _LIVE_ROLES or block.attributes.get("aria-live", "off") != "off"
    if is_live:
        return True
    # A form's row that holds an error is styled as one, but its label is no message.
    is_styled = _MESSAGE_CLASS.search(block.styles) or _ERROR_CLASS.search(block.styles)
    return bool(is_styled) and not any(each.role in FIELD_ROLES for each in block.descendants())
