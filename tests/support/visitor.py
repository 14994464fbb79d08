"""A person's browser, outside the box."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import Error, sync_playwright

from tests.support.waiting import wait_for

_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP *.test 127.0.0.1,"
    " MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def visitors_browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_ARGUMENTS
        ) as browser,
    ):
        context = browser.new_context()
        context.set_default_timeout(60_000)
        yield context


def visit(page, url, shown, forget=lambda: None):
    """Open `url` and wait for the locator. A container that starts meanwhile cuts Chromium's
    requests, since it changes this machine's addresses; for that alone the page is opened again.
    `forget` then drops the errors that the cut page threw."""
    cut = []
    page.on("requestfailed", lambda request: cut.append("NETWORK_CHANGED" in request.failure))

    def is_shown():
        if any(cut) or page.url == "about:blank":
            cut.clear()
            page.goto("about:blank")
            forget()
            page.goto(url)
        return shown.count()

    wait_for(is_shown, 90, ignoring=Error)
