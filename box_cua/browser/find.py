"""Finds the elements that a target names."""

from operator import attrgetter, itemgetter

from box_cua.browser.accessibility import AxNode, AxTree
from box_cua.browser.content import read_content
from box_cua.browser.devtools import ProtocolError
from box_cua.browser.elements import describe
from box_cua.browser.outline.items import Item
from box_cua.browser.outline.reading import read_items
from box_cua.browser.page import Frame, Node, Page
from box_cua.browser.refs import Refs
from box_cua.ui.content import CONTROL_ROLES, plain_role
from box_cua.ui.describing import in_words, label, nearest_of
from box_cua.ui.patterns import matching
from box_cua.ui.records import belonging
from box_cua.ui.surface import Unmatched
from box_cua.ui.words import fold, quote
from box_wire.browser import Element, Target
from box_wire.errors import ApiError, Code

_LISTED = 5
_MAX_MATCHES = 50
_MAX_CANDIDATES = 5000
_DERIVED_ROLES = CONTROL_ROLES | {None, "clickable", "image", "listitem", "row"}


async def find(page: Page, refs: Refs, target: Target, *, hidden: bool = False) -> Node:
    """`hidden` lets a selector match what is not drawn, such as most file inputs."""
    if target.in_window:
        message = "`in_window` names a native program, which only a recipe's steps act on"
        raise ApiError(Code.INVALID_REQUEST, message)
    if target.ref:
        return await refs.resolve(page, target.ref)
    matches, nearest = await find_all(page, target, hidden=hidden)
    if len(matches) == 1:
        return matches[0]
    if not matches:
        hint = f"; the nearest are {', '.join(map(label, nearest))}" if nearest else ""
        message = f"nothing on the page matches {in_words(target)}{hint}"
        raise Unmatched(Code.NO_MATCH, message, nearest)
    listed = []
    for node in matches[:_LISTED]:
        ax = await AxTree(page, node.frame).fetch_one(node)
        ref = refs.name(page, node, ax.role, ax.name)
        nearest.append(await describe(page, node))
        listed.append(f"{label(nearest[-1])} [ref={ref}]")
    count = f"{_MAX_MATCHES} or more" if len(matches) >= _MAX_MATCHES else len(matches)
    message = f"{count} elements match {in_words(target)}: {', '.join(listed)}"
    raise Unmatched(Code.AMBIGUOUS_MATCH, message, nearest)


async def find_all(
    page: Page, target: Target, *, hidden: bool = False
) -> tuple[list[Node], list[Element]]:
    """Every match; or, if there is none, the elements that come nearest."""
    nearest: list[Element] = []
    if target.css:
        matches = await _by_css(page, target.css, hidden)
    elif target.text:
        matches, nearest = await _by_text(page, target.text)
    else:
        matches, nearest = await _by_role(page, target)
    if matches and (target.within or target.under):
        content = await read_content(page)
        if not (belongs := belonging(content, matches, target)):
            nearest = [await describe(page, matches[0])]
        matches = belongs
    if 1 < len(matches) < _MAX_MATCHES and not (target.css or target.text):
        matches = [node for node in matches if await page.run(node, "isRendered")] or matches
    return matches, nearest


async def _by_css(page: Page, css: str, hidden: bool) -> list[Node]:
    matches = []
    for frame in page.frames.values():
        try:
            matches += await page.run_for_nodes(frame, "select", css, not hidden, _MAX_CANDIDATES)
        except ProtocolError as error:
            if "not a valid selector" in str(error):
                message = f"{quote(css)} is not a valid CSS selector"
                raise ApiError(Code.INVALID_REQUEST, message) from None
            if frame == page.main:
                raise
    return matches


async def _by_text(page: Page, text: str) -> tuple[list[Node], list[Element]]:
    labels = list((await read_content(page)).labels())
    # An open list's menu lies over the page, so its options are what a reader sees.
    options = await page.run_for_nodes(page.main, "openOptions", text)
    matches = options or [block.handle for block, _ in matching(text, labels, itemgetter(1))]
    if matches:
        return matches, []
    return [], nearest_of(fold(text), (("text", shown, 0) for _, shown in labels))


async def _accessible(page: Page, frame: Frame) -> list[AxNode]:
    """Every node that assistive technology is shown, through iframes."""
    tree = AxTree(page, frame)
    found = []
    for each in tree.visible_subtree(await tree.fetch_all()):
        found.append(each)
        if each.role == "iframe" and each.node:
            try:
                if inner := await page.frame_in(each.node):
                    found += await _accessible(page, inner)
            except ProtocolError:
                continue
    return found


async def _by_role(page: Page, target: Target) -> tuple[list[Node], list[Element]]:
    role = plain_role(target.role.strip()) if target.role else None
    everything = [
        each
        for each in await _accessible(page, page.main)
        if each.role == role or each.role not in ("text", "document")
    ]
    found = [each for each in everything if role in (None, each.role)]
    if target.name is not None:
        found = matching(target.name, found, attrgetter("name"))
    if role is None:
        # A cell or heading takes its name from the control inside it, which is what is meant.
        found = [each for each in found if each.role in CONTROL_ROLES] or found
    if matches := [each.node for each in found[:_MAX_CANDIDATES] if each.node]:
        return matches, []
    derived = await _derived_controls(page) if role in _DERIVED_ROLES else []
    controls = [each for each in derived if role in (None, each.role)]
    if target.name is not None:
        controls = matching(target.name, controls, attrgetter("name"))
    if controls:
        return list(dict.fromkeys(each.dom.node for each in controls)), []
    known = [(each.role, each.name) for each in everything if each.role in {role, *CONTROL_ROLES}]
    known += [(each.role, each.name) for each in derived]
    candidates = ((its_role, name, 0.3 * (its_role == role)) for its_role, name in known)
    return [], nearest_of(fold(target.name or ""), candidates)


async def _derived_controls(page: Page) -> list[Item]:
    """The controls that only the outline names. What a dialog has shut off is not among them."""
    items = await read_items(page)
    everything = (each for item in items for each in item.subtree())
    return [each for each in everything if each.is_control and not (each.ax or each.obstacle)]
