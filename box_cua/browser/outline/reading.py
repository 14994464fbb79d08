"""One reading of a page: its copy, Chromium's roles for it, and the items that they make."""

import asyncio
import sys

from box_common.process.tasks import both
from box_cua.browser.accessibility import AxTree
from box_cua.browser.capture import Capture
from box_cua.browser.devtools import ProtocolError
from box_cua.browser.outline.dom import build_dom, capture_dom, measure_scrolling
from box_cua.browser.outline.items import Item, ItemBuilder
from box_cua.browser.outline.roles import SMALL_PAGE, Roles
from box_cua.browser.page import Node, Page


class Reading:
    def __init__(self, page: Page, capture: Capture, top: Node | None, tree: AxTree | None) -> None:
        """It blocks."""
        everything = part = list(build_dom(capture).subtree())
        if top:
            if not (start := next((each for each in everything if each.node == top), None)):
                raise ProtocolError("the element has gone")
            part = list(start.subtree())
        self.roles = Roles(page, part, len(everything), tree)
        self._page, self._part = page, part
        self._builder = ItemBuilder(everything, self.roles)
        self._measured = 0

    @classmethod
    async def begin(cls, page: Page, top: Node | None = None) -> "Reading":
        """Of the page, or of what is inside `top`."""
        capture = await capture_dom(page)
        if capture.size > SMALL_PAGE:
            return await asyncio.to_thread(cls, page, capture, top, None)
        tree = AxTree(page, page.main)

        async def prepare() -> Reading:
            # The call for the roles has to leave first, since a busy thread would hold it up.
            await asyncio.sleep(0)
            reading = await asyncio.to_thread(cls, page, capture, top, tree)
            await reading._measure(len(reading._part))
            return reading

        # Chromium computes the roles on one core while the copy becomes a tree on another.
        _, reading = await both(tree.fetch_all(), prepare())
        return reading

    async def items(self, count: int) -> list[Item]:
        """Those of the first `count` nodes, as far as time allows; or all of a small page."""
        await self.roles.extend_to(count)
        await self._measure(len(self.roles.nodes))
        return await asyncio.to_thread(self._builder.build)

    async def _measure(self, count: int) -> None:
        await measure_scrolling(self._page, self._part[self._measured : count])
        self._measured = max(self._measured, count)


async def read_items(page: Page) -> list[Item]:
    """The items of the whole page, as far as time allows."""
    return await (await Reading.begin(page)).items(sys.maxsize)
