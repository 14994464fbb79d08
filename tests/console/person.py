"""A person at the console."""

from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Error, expect

from tests.support.accessibility import assert_accessible
from tests.support.visitor import visit
from tests.support.waiting import wait_for

HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)<\\script>&amp;"
"""It has no slash, so that it can name a file."""

_SIZES = {"phone": (390, 780, "dark"), "desk": (1280, 800, "light")}

expect.set_options(timeout=60_000)


class Person:
    """At the end it checks that nothing ran, broke, left the server or took its token to a box."""

    def __init__(self, browser, server, pictures):
        self.page = page = browser.new_page()
        self._server, self._pictures = server, Path(pictures)
        self._faults, self._requests = [], []
        page.on("pageerror", lambda error: self._faults.append(error.stack or error.message))
        page.on("dialog", lambda dialog: (self._faults.append(dialog.message), dialog.dismiss()))
        # Playwright sets an attribute on a handler, which a built-in method does not allow.
        page.on("request", lambda request: self._requests.append(request))  # noqa: PLW0108
        page.set_viewport_size({"width": 1280, "height": 800})
        visit(page, server.url, page.get_by_role("heading", name="Sign in"), self._faults.clear)

    def sign_in(self, place=""):
        self.go(place)
        self.page.get_by_label("Token").fill(self._server.token)
        self.press("Sign in")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()

    def go(self, place):
        self.page.evaluate("place => { location.hash = `#/${place}` }", place)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def submit(self, button, **fields):
        dialog = self.page.get_by_role("dialog")
        for label, value in fields.items():
            dialog.get_by_label(label).fill(value)
        dialog.get_by_role("button", name=button, exact=True).click()

    def answer(self, button, **fields):
        self.submit(button, **fields)
        expect(self.page.get_by_role("dialog")).to_have_count(0, timeout=180_000)

    def see(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def framed_screen(self, button=None):
        """Presses the button, or else reloads, and returns the canvas in the new frame.

        Another test's container may start meanwhile and cut the frame's requests: see `visit`.
        """
        canvas = self.page.frame_locator("iframe").locator("div > canvas")

        def is_shown():
            if any("NETWORK_CHANGED" in (each.failure or "") for each in self._requests[since:]):
                raise ConnectionAbortedError
            return canvas.count()

        for _ in range(10):
            since = len(self._requests)
            try:
                if button:
                    self.press(button)
                else:
                    self.page.reload()
                wait_for(is_shown, 60, ignoring=Error)
                return canvas
            except ConnectionAbortedError:
                self.page.reload()
        raise AssertionError("the frame's requests were cut ten times")

    def card(self, name):
        heading = self.page.get_by_role("heading", name=name, exact=True)
        return self.page.get_by_role("listitem").filter(has=heading)

    def inspect(self, name):
        """Checks the view at two sizes and in both colour schemes, and keeps pictures of it."""
        assert self.page.locator("main img, main script, dialog img").count() == 0
        for size, (width, height, scheme) in _SIZES.items():
            self.page.set_viewport_size({"width": width, "height": height})
            self.page.emulate_media(color_scheme=scheme)
            assert_accessible(self.page)
            self.page.screenshot(path=self._pictures / f"{name}-{size}.png")
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.page.close()
        assert self._faults == []
        for request in self._requests:
            url = request.url.removeprefix("blob:")
            assert url.startswith((self._server.url, "data:")) and self._server.token not in url
            if not urlsplit(url).path.startswith("/v1/"):
                assert self._server.token not in str(request.headers)
