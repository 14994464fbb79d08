"""Which elements lie under others, by their boxes and the order in which they are painted."""

from collections import defaultdict
from heapq import nlargest

from box_cua.browser.geometry import Box
from box_cua.browser.outline.dom import DomNode
from box_cua.browser.page import Frame

_MAX_COVERS = 100
"""Only the largest are compared with each control."""
_SCROLLBAR_PX = 20
_WIDGET_MARGIN_PX = 24
_FIELD_TAGS = ("input", "select", "textarea")


class Covers:
    def __init__(self, nodes: list[DomNode]) -> None:
        found: dict[Frame, list[tuple[DomNode, Box]]] = defaultdict(list)
        self._viewports: dict[Frame, Box | None] = {}
        for each in nodes:
            if each.tag == "#document":
                self._viewports[each.frame] = each.box
            floats = each.position in ("absolute", "fixed") and each.tag not in _FIELD_TAGS
            if floats and each.takes_pointer and (area := _area(each)):
                found[each.frame].append((each, area))
        self._covers = {
            frame: nlargest(_MAX_COVERS, covers, key=lambda cover: cover[1].width * cover[1].height)
            for frame, covers in found.items()
        }

    def is_covered(self, node: DomNode) -> bool:
        covers = self._covers.get(node.frame, ())
        area = _area(node) if covers else None
        for cover, over in covers:
            if cover.paint_order <= node.paint_order or node.box is None:
                continue
            # Nothing can be scrolled out from under a backdrop.
            hides = self._is_backdrop(cover, over) or (area and _encloses(over, area, 1))
            # A scripted field lays its own parts over its real input.
            is_part = node.tag in _FIELD_TAGS and over.height < node.box.height + _WIDGET_MARGIN_PX
            if hides and not (is_part or cover in node.ancestors() or node in cover.ancestors()):
                return True
        return False

    def _is_backdrop(self, cover: DomNode, area: Box) -> bool:
        viewport = self._viewports[cover.frame]
        return bool(cover.position == "fixed" and viewport and _encloses(area, viewport))


def _area(node: DomNode) -> Box | None:
    area = node.box and node.box.intersection(node.clip)
    return area if area and min(area.width, area.height) > 1 else None


def _encloses(outer: Box, inner: Box, margin: float = _SCROLLBAR_PX) -> bool:
    shared = outer.intersection(inner)
    return shared.width >= inner.width - margin and shared.height >= inner.height - margin
