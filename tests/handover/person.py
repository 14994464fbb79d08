"""A person at the handover page, in a browser outside the box."""

from playwright.sync_api import expect

from tests.support.visitor import visit
from tests.support.waiting import wait_for

_HAS_PICTURE = """() => { const canvas = document.querySelector('#screen canvas');
  return canvas?.checkVisibility() && canvas.width
    && canvas.getContext('2d').getImageData(0, 0, 1, 1).data[3] > 0 }"""
_FITS = """() => { const [room, canvas] = ['#screen', '#screen canvas']
    .map((selector) => document.querySelector(selector).getBoundingClientRect());
  return Math.abs(Math.min(room.width - canvas.width, room.height - canvas.height)) <= 1 }"""


class Person:
    """Points are the box's own pixels. With `shown`, it waits for that notice, not the screen."""

    def __init__(self, browser, url, shown=None):
        self.page = page = browser.new_page()
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error.message))
        heading = page.get_by_role("heading", name=shown or "An agent asks you")
        visit(page, url, heading, self.errors.clear)
        if shown is None:
            self.see_the_screen()

    def see_the_screen(self):
        wait_for(lambda: self.page.evaluate(_HAS_PICTURE), 60, what="the box's screen")

    def resize(self, width, height):
        """noVNC scales its canvas a frame later, and a click aimed before that would miss."""
        self.page.set_viewport_size({"width": width, "height": height})
        wait_for(lambda: self.page.evaluate(_FITS), what="the screen to fit the window")

    def see(self, notice):
        self.page.get_by_role("heading", name=notice).wait_for()

    def see_place(self, text):
        expect(self.page.locator("#place")).to_have_text(text, timeout=60_000)

    def place_of(self, x, y):
        canvas = self.page.locator("#screen canvas")
        shown = canvas.bounding_box()
        scale = shown["width"] / canvas.evaluate("canvas => canvas.width")
        return shown["x"] + (x + 0.5) * scale, shown["y"] + (y + 0.5) * scale

    def click(self, x, y, **options):
        self.page.mouse.click(*self.place_of(x, y), **options)

    def tap(self, x, y):
        self.page.touchscreen.tap(*self.place_of(x, y))

    def type(self, text, **options):
        # Playwright would insert a tab as a character.
        for index, part in enumerate(text.split("\t")):
            if index:
                self.key("Tab")
            self.page.keyboard.type(part, **options)

    def key(self, chord):
        self.page.keyboard.press(chord)

    def copy(self, text):
        """Put the text on the person's own clipboard."""
        self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)

    def press(self, button, note=None):
        if note is not None:
            self.page.get_by_label("Note for the agent").fill(note)
        self.page.get_by_role("button", name=button, exact=True).click()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.page.close()
        assert self.errors == [], self.errors
