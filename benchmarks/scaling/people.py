"""What a person uses: a recording at the handover page, and the console with its server."""

import os
from unittest.mock import patch

import psutil

from benchmarks.scaling.measure import Case, Meter, Stage, Work, command, visitors_pages
from benchmarks.scaling.pages import DESKTOP, invoices
from box_fleet import BoxSpec, Fleet
from box_fleet._plan import make_plan
from tests.console.person import Person
from tests.handover.teacher import Teacher
from tests.server.running import Server


def recorded_clicks(stage: Stage, count: int) -> Work:
    """From the first click to the end of the handover, when the plan is ready."""
    box, numbers = stage.native.client, [step % 10 for step in range(count)]

    def work(measured: Meter) -> None:
        page = stage.pages.show(box, invoices(10))

        def teach(handover) -> None:
            with Teacher(stage.visitor, handover.url) as person, measured():
                for done, number in enumerate(numbers, 1):
                    person.click(*page.centre(f"pay{number}"))
                    page.wait_for(done)
                person.finish()

        _, *clicks = box.record_recipe(teach).recipe["steps"]
        assert page.reports == numbers
        for step, number in zip(clicks, numbers, strict=True):
            assert f"INV-{number:05}" in str(step["on"]), step

    return work


def _server_with_boxes(stage: Stage, count: int) -> Server:
    """The boxes are created and not started, so that a small machine can hold them."""
    folder = stage.folder / str(count)
    server = stage.stack.enter_context(Server(folder, env={"TMPDIR": str(folder)}))
    with (
        patch.dict(os.environ, server.env),
        patch("tempfile.tempdir", str(folder)),
        Fleet("local") as fleet,
    ):
        for _ in range(count):
            fleet._launcher.backend.create(make_plan(BoxSpec(desktop=False), fleet._launcher.key))
    return server


def boxes_in_a_listing(stage: Stage, count: int) -> Work:
    server = _server_with_boxes(stage, count)
    stage.commands = [psutil.Process(server.process.pid)]

    def work(measured: Meter) -> None:
        with measured():
            assert len(server.http.get("/v1/boxes").json()["boxes"]) == count

    return work


def boxes_in_the_console(stage: Stage, count: int) -> Work:
    server = _server_with_boxes(stage, count)
    drawn = f"document.querySelectorAll('main li h2').length == {count}"

    def work(measured: Meter) -> None:
        with Person(stage.visitor, server, stage.folder) as person, measured():
            person.sign_in()
            person.page.wait_for_function(f"() => {drawn}")

    return work


CASES = (
    Case(recorded_clicks, 2, rounds=1, settings=DESKTOP),
    Case(boxes_in_a_listing, 30, workers=command),
    Case(boxes_in_the_console, 30, rounds=3, workers=visitors_pages),
)
