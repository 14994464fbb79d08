"""Where elements are on the screen: what is in view, what lies on top, and how to scroll."""

import math
from collections.abc import Iterable

from box_cua.native.bus import Calls
from box_cua.native.nodes import Node, State, contains, is_empty, overlap
from box_cua.ui.content import CONTROL_ROLES
from box_wire.screen import Point, Rectangle

_SCROLL_MARGIN_PX = 8
_ROWS_BEFORE = 2
_CALC_BAR_ACTIONS = 4
_MAX_BAR_STEPS = 200


def scroll_bars(node: Node) -> list[Node]:
    """Qt wraps each of a view's bars in a container."""
    inner = (x for child in node.children if child.role == "generic" for x in child.children)
    own = [each for each in node.children if each.role == "scrollbar"]
    wrapped = (x for x in inner if x.role == "scrollbar" and x.parent and x.parent.area == x.area)
    return own or list(wrapped)


def visible_part(node: Node) -> Rectangle:
    area = node.area
    for outer in node.lineage():
        if outer.layer != node.layer:
            break
        if outer is not node and (outer.parent is None or outer.rows or scroll_bars(outer)):
            area = overlap(area, _below_headers(outer, node))
    return area


def _below_headers(outer: Node, node: Node) -> Rectangle:
    area, first = outer.area, next(iter(outer.children), None)
    if first and first.handle.place == (-1,) and node.handle.place[:1] != (-1,):
        height = first.area.height
        return Rectangle(area.x, area.y + height, area.width, area.height - height)
    return area


def node_at(roots: Iterable[Node], point: Point) -> Node | None:
    """The smallest element on the highest layer. Containers overlap freely, and do not count."""
    hits = [
        node
        for root in roots
        for node in root.descendants()
        if contains(node.area, point)
        and (node.role != "generic" or (node.parent and node.layer > node.parent.layer))
        and contains(visible_part(node), point)
    ]
    return min(reversed(hits), key=lambda x: (-x.layer, x.area.width * x.area.height), default=None)


def control_around(node: Node) -> Node:
    if node.role == "button" and not node.name and node.parent and node.parent.role == "combobox":
        return node.parent
    for each in node.lineage():
        # GTK puts a tab's whole page inside the tab.
        is_on_page = each.role == "tab" and is_empty(overlap(each.area, node.area))
        if each.layer != node.layer or is_on_page:
            break
        if each.role in CONTROL_ROLES or each.role == "cell":
            return each
    return node


def open_menu(root: Node) -> Node | None:
    """The innermost. While one is open, a press anywhere else only closes it."""
    is_list = {"menu", "menuitem", "list"}
    menus = [
        node
        for node in root.descendants()
        if node.role in is_list and any(x.layer > 0 for x in node.children)
        if node.role != "list" or (node.parent and node.parent.role == "combobox")
        if node.role != "menuitem" or node.is_open
    ]
    return menus[-1] if menus else None


def _bar(node: Node, *, across: bool) -> tuple[Node, Node] | None:
    """The nearest bar that scrolls the node in this direction, and the view that it scrolls."""
    is_in_sheet = any(each.is_sheet for each in node.lineage())
    for outer in node.lineage():
        # Newer versions of Calc wrap their bars in many containers.
        inside = (each for each in outer.descendants() if each.role == "scrollbar")
        for bar in inside if is_in_sheet else scroll_bars(outer):
            is_across = bar.has(State.HORIZONTAL) or bar.area.width > bar.area.height
            if is_across == across:
                return bar, outer
    return None


async def _move(calls: Calls, bar: Node, distance: float, page: int = 0) -> bool:
    if (before := await calls.get(bar.address, "Value.CurrentValue")) is None:
        return False
    lowest = await calls.get(bar.address, "Value.MinimumValue") or 0
    highest = await calls.get(bar.address, "Value.MaximumValue") or 0
    if await calls.get(bar.address, "Action.NActions") == _CALC_BAR_ACTIONS:
        # LibreOffice takes any value for 0. Its actions go back and on by a line, then by a page.
        pages, lines = divmod(int(abs(max(distance, lowest - before))), page or 1 << 30)
        for action in ([2] * pages + [0] * lines)[:_MAX_BAR_STEPS]:
            await calls.do_action(bar.address, action + (distance > 0))
    else:
        await calls.set_value(bar.address, min(max(before + distance, lowest), highest))
    return bool(await calls.get(bar.address, "Value.CurrentValue") != before)


async def scroll_rows(calls: Calls, table: Node, count: int) -> bool:
    """False if the table did not move. GTK's bars count pixels; Qt's and Calc's count rows."""
    if table.rows is None or not (found := _bar(table, across=False)):
        return False
    highest = await calls.get(found[0].address, "Value.MaximumValue") or 0
    row_px = max((each.area.height for each in table.children[-1:]), default=0)
    row_px = row_px or table.area.height // max(len(table.rows.in_view), 1)
    distance = count * (row_px if highest > table.rows.total else 1)
    return await _move(calls, found[0], distance, len(table.rows.in_view))


async def scroll_to_top(calls: Calls, table: Node) -> bool:
    """Scrolling back by all rows would fall short, since GTK leaves a gap between two."""
    if table.rows is None or not (found := _bar(table, across=False)):
        return False
    return await _move(calls, found[0], -math.inf, len(table.rows.in_view))


async def scroll_into_view(calls: Calls, node: Node) -> bool:
    """Move one scroll bar towards the node. False if there is none, or it did not move."""
    table = node.table
    if table and table.rows and node.handle.place[0] >= 0:
        row, in_view = node.handle.place[0], table.rows.in_view
        is_cut = visible_part(node).height < max(node.area.height // 2, 4)
        if row not in in_view or (is_cut and not table.is_sheet and node.area.width):
            return await scroll_rows(calls, table, row - in_view.start - _ROWS_BEFORE)
        if table.is_sheet and node.parent and len(node.handle.place) == 2:
            shown = [x.handle.place[1] for x in node.parent.children if not is_empty(x.area)]
            if shown and node.handle.place[1] != shown[0] and (found := _bar(table, across=True)):
                return await _move(calls, found[0], node.handle.place[1] - shown[0])
            return False
    for across in (False, True):
        if (found := _bar(node, across=across)) and not is_empty(node.area):
            (bar, view), area = found, node.area
            start, size = (area.x, area.width) if across else (area.y, area.height)
            edge, room = (
                (view.area.x, view.area.width) if across else (view.area.y, view.area.height)
            )
            is_outside = start < edge or start + size > edge + room
            if is_outside and await _move(calls, bar, start - edge - _SCROLL_MARGIN_PX):
                return True
    return False
