"""What an element belongs to: its record and its headings. A target's `within` and `under`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

from box_cua.ui.content import CONTROL_ROLES, FIELD_ROLES, Block, Content, Handle, Phrase
from box_cua.ui.patterns import is_among
from box_cua.ui.words import fold
from box_wire.browser import Target

ITEM_ROLES = frozenset({"row", "listitem", "article"})
DIALOG_ROLES = frozenset({"dialog", "alertdialog"})
_GROUP_ROLES = (
    ITEM_ROLES
    | DIALOG_ROLES
    | {"form", "group", "region", "tabpanel", "toolbar", "navigation", "menu"}
)
_CAPTION_ROLES = (CONTROL_ROLES - {"link", "option", "treeitem"}) | {"label"}
_CELL_ROLES = ("cell", "gridcell", "rowheader", "columnheader")
_NAMING_ATTRIBUTES = ("aria-label", "alt", "title")
_MAX_HEADER_PHRASES = 8
_MAX_TEXT_PIECES = 256


def within_of(target: Target) -> list[str]:
    return [target.within] if isinstance(target.within, str) else target.within or []


def belonging(content: Content, handles: Sequence[Handle], target: Target) -> list[Handle]:
    """Those of the elements that are in the target's record, and under its heading."""
    placed = [(each, content.by_handle[each]) for each in handles if each in content.by_handle]
    if (under := target.under) is not None:
        placed = [pair for pair in placed if is_among(under, _titles(content, pair[1]))]
    if not (wanted := within_of(target)):
        return [handle for handle, _ in placed]

    @cache
    def holds_all(block: Block) -> bool:
        texts = _texts(content, block)
        return all(is_among(each, texts) for each in wanted)

    placed = [
        (handle, block)
        for handle, block in placed
        if (record := record_of(content, block, target.levels))
        and holds_all(record)
        and _is_in_column(content, record, wanted[0], target.column)
    ]
    if target.levels is None:
        placed = [pair for pair in placed if not _is_on_other_card(content, pair[1], holds_all)]
    if len(placed) > 1:
        # Cards may share one form. The one that has the texts to itself is meant.
        scopes = [next(filter(holds_all, block.lineage())) for _, block in placed]
        around = {outer for scope in set(scopes) for outer in islice(scope.lineage(), 1, None)}
        placed = [pair for pair, scope in zip(placed, scopes, strict=True) if scope not in around]
    return [handle for handle, _ in placed]


def _is_in_column(content: Content, record: Block, text: str, column: str | int | None) -> bool:
    """A name in the column "Manager" does not make the row that person's."""
    if column is None:
        return True
    if isinstance(column, int):
        cells = record.children[column - 1 : column]
    else:
        headed = ((cell, column_header(cell)) for cell in record.children)
        cells = [cell for cell, each in headed if each and is_among(column, _texts(content, each))]
    return any(is_among(text, _texts(content, cell)) for cell in cells)


def _is_on_other_card(content: Content, block: Block, holds_all: Callable[[Block], bool]) -> bool:
    """Whether the texts are those of a card beside the element's own, in a form that has both."""

    def build(card: Block) -> list[tuple[str, str]]:
        return [shape_of(each) for each in (card, *card.children[:1])]

    own = None
    for scope in block.lineage():
        if holds_all(scope):
            is_card = own and own.children and shape_of(own)[1] and has_data(content, own, block)
            alike = (x for x in scope.children if own and is_card and build(x) == build(own))
            return scope.role not in ITEM_ROLES and any(map(holds_all, alike))
        own = scope
    return False


def record_of(content: Content, block: Block, levels: int | None = None) -> Block | None:
    """The nearest row, form or the like with data of its own; else the nearest block with any."""
    if levels is not None:
        return next(islice(block.lineage(), levels, None), None)
    is_item = block.role in ITEM_ROLES
    groups = [each for each in block.lineage() if each.role in _GROUP_ROLES]
    for each in groups or block.lineage():
        if (is_item and each is block) or has_data(content, each, besides=block):
            return each
    return next(iter(groups), None)


def has_data(content: Content, block: Block, besides: Block) -> bool:
    """Whether it holds any text but captions and that of `besides`."""
    for index in range(block.start, block.end):
        owner = content.owners.get(index)
        is_other = owner and not besides.start <= index < besides.end
        if owner and is_other and any(map(str.isalnum, content.pieces[index])):  # noqa: SIM102
            if not is_caption(owner, block):
                return True
    return False


def is_caption(owner: Block, outer: Block) -> bool:
    """Whether the text of `owner` only says what a button or a field inside `outer` is for."""
    for each in owner.lineage():
        if each is outer:
            break
        if each.role in _CAPTION_ROLES:
            return True
    return False


def _texts(content: Content, record: Block) -> set[str]:
    texts = {phrase.text for phrase in content.phrases(record)}
    pieces = range(record.start, record.end)
    texts.update(content.pieces[index] for index in pieces if content.is_whole(index, index + 1))
    for block in record.descendants():
        if block.end - block.start < _MAX_TEXT_PIECES and content.is_whole(block.start, block.end):
            texts.add(content.text_of(block))
        texts.update([block.value, *(block.attributes.get(x, "") for x in _NAMING_ATTRIBUTES)])
    return {fold(text.lstrip("\0")) for text in texts} - {""}


def _titles(content: Content, block: Block) -> set[str]:
    texts = [content.text_of(each) for each in headings_over(content, block)]
    if header := column_header(block):
        texts.append(content.text_of(header))
    before = text_before(content, block)
    # The text before a table's first cell is the row of headers, and only one of those is its own.
    if (
        before
        and header
        and header.parent
        and (before.holds(header) or header.parent.holds(before))
    ):
        before = None
    if before:
        texts += [content.text_of(before), *(each.text for each in content.phrases(before))]
    return set(map(fold, texts))


def headings_over(content: Content, block: Block) -> Iterator[Block]:
    """The heading of its section, then that of the section around it, up to a dialog's edge."""
    level = 1 << 8
    for branch in block.lineage():
        if branch.parent is None or branch.role in DIALOG_ROLES:
            return
        holders = content.heading_holders.get(branch.parent, [])
        for sibling in reversed([each for each in holders if each.end <= branch.start]):
            for heading in _headings_of_header(content, sibling, branch):
                if heading.level < level:
                    level = heading.level
                    yield heading


def _headings_of_header(content: Content, block: Block, beside: Block) -> list[Block]:
    """A heading rules what follows it, unless it is inside a section of its own."""
    if block.role == "heading":
        return [block] if content.text_of(block) else []
    if block.end - block.start > 4 * _MAX_HEADER_PHRASES or block.role in _GROUP_ROLES:
        return []
    inside = list(block.descendants())
    headings = [each for each in inside if each.role == "heading" and content.text_of(each)]
    if not headings or any(each.role in FIELD_ROLES for each in inside):
        return []
    is_short = len(content.phrases(block)) <= _MAX_HEADER_PHRASES
    is_twin = shape_of(block) == shape_of(beside) and any(
        each.role == "heading" for each in beside.descendants()
    )
    return headings[::-1] if is_short and not is_twin else []


def shape_of(block: Block) -> tuple[str, str]:
    """What the records of one list have in common."""
    return block.tag, block.attributes.get("class", "").strip().partition(" ")[0]


def column_header(block: Block) -> Block | None:
    cell = next((each for each in block.lineage() if each.role in _CELL_ROLES), None)
    table = cell and next((each for each in cell.lineage() if each.role in ("table", "grid")), None)
    if cell is None or cell.parent is None or table is None:
        return None
    cells = cell.parent.children
    first = next((each for each in table.descendants() if each.role == "row"), None)
    if first is None or first is cell.parent or len(first.children) != len(cells):
        return None
    header = first.children[cells.index(cell)]
    return header if header.role == "columnheader" else None


def text_before(content: Content, block: Block) -> Block | None:
    """The block that holds the nearest text before this one, be it a label or a name."""
    for index in range(block.start - 1, -1, -1):
        if (owner := content.owners.get(index)) and any(map(str.isalnum, content.pieces[index])):
            around = set(block.lineage())
            if owner in around:
                return Block(None, owner, "", "", {}, index, index + 1)
            branch = [each for each in owner.lineage() if each not in around]
            if not any(each.role in CONTROL_ROLES - {"link"} for each in branch):
                return branch[-1] if len(content.lines_of(branch[-1])) == 1 else branch[0]
    return None


def data_of(content: Content, record: Block) -> list[Phrase]:
    """A record's texts, without the captions of its controls."""
    phrases = [each for each in content.phrases(record) if not is_caption(each.block, record)]
    return [each for each in phrases if any(map(str.isalnum, each.text))]
