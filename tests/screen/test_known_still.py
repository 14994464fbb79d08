"""A screen that is known to be still needs no wait, and nothing else is taken for one."""

import io
import threading

import pytest
from PIL import Image

from tests.support.pages import PageServer
from tests.support.waiting import wait_for

PAGE = """<input id=field><div id=panel style="height: 300px"></div>
<script>const paint = blue => { panel.style.background = `rgb(0, 0, ${blue})` }</script>"""


@pytest.fixture(scope="module")
def pages():
    with PageServer() as server:
        yield server


def is_known_still(box):
    """No wait for quiet fits in a millisecond."""
    return box.screen.screenshot(settle="quiet", settle_timeout_ms=1).settled


def calm_down(box):
    wait_for(lambda: box.screen.screenshot(settle="quiet").settled and is_known_still(box))


def blue_of(shot, page):
    return Image.open(io.BytesIO(shot.data)).convert("RGB").getpixel(page.centre("panel"))[2]


def test_reading_and_a_caret_keep_the_calm(desktop, pages):
    page = pages.show(desktop, PAGE)
    desktop.screen.click(*page.centre("field"))

    def stays_calm_through_a_blink():
        calm_down(desktop)
        first = desktop.screen.screenshot().frame_id
        wait_for(lambda: desktop.screen.screenshot().frame_id != first, what="the caret to blink")
        desktop.browser.snapshot()
        return is_known_still(desktop)

    # The field's ring and a tooltip may still be drawn after the first calm.
    wait_for(stays_calm_through_a_blink)


def test_an_action_ends_the_calm_before_it_is_drawn(desktop, pages):
    page = pages.show(desktop, PAGE)
    for blue in range(1, 6):
        calm_down(desktop)
        desktop.browser.eval(f"paint({blue})")
        assert blue_of(desktop.screen.screenshot(settle="quiet"), page) == blue
    calm_down(desktop)
    desktop.exec(["true"])
    assert not is_known_still(desktop)


def test_there_is_no_calm_while_a_streamed_call_may_act(desktop, pages):
    pages.show(desktop, PAGE)
    calm_down(desktop)
    with desktop.exec_stream(["sleep", "60"]) as events:
        next(iter(events))
        wait_for(lambda: desktop.screen.screenshot(settle="quiet").settled)
        assert not is_known_still(desktop)


@pytest.mark.parametrize("deed", ["paint(9)", "fetch('/held')"])
def test_what_a_page_does_by_itself_ends_the_calm(desktop, pages, deed):
    cue, release = threading.Event(), threading.Event()
    pages.routes["/cue"] = lambda _: cue.wait(60) and "0"
    pages.routes["/held"] = lambda _: release.wait(60) and "0"
    page = pages.show(desktop, PAGE)
    # No wait for quiet includes a worker's request, so its end is no activity of the page.
    desktop.browser.eval(f"""
        const code = `fetch('${{location.origin}}/cue').then(() => postMessage(0))`;
        new Worker(URL.createObjectURL(new Blob([code]))).onmessage = () => {{ {deed} }}; 0""")
    calm_down(desktop)
    cue.set()
    wait_for(lambda: not is_known_still(desktop))
    assert (blue_of(desktop.screen.screenshot(), page) == 9) == ("paint" in deed)
    release.set()
