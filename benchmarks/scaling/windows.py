"""A native program's outline, and a record in its long table. The program is zenity (GTK)."""

from benchmarks.scaling.measure import Case, Meter, Stage, Work
from box_client import BoxError
from tests.support.waiting import wait_for

_NO_BROWSER = {"BOX_DESKTOP": 1, "BOX_CHROME": 0}


def _show(stage: Stage, title: str, *arguments: str) -> str:
    """Returns the window's id, once it has a tree."""
    box = stage.native.client
    box.exec(["zenity", f"--title={title}", *arguments], detach=True, timeout_ms=600_000)
    (window,) = wait_for(lambda: [x.id for x in box.screen.windows() if x.title == title])
    wait_for(lambda: box.screen.snapshot(window=window).tree, ignoring=BoxError)
    return window


def native_fields(stage: Stage, count: int) -> Work:
    screen, fields = stage.native.client.screen, (f"--add-entry=F{x}" for x in range(count))
    window = _show(stage, f"{count} fields", "--forms", *fields)

    def work(measured: Meter) -> None:
        with measured():
            tree = screen.snapshot(window=window, max_chars=2_000_000).tree
        assert tree.count("textbox") == count

    return work


def native_rows_to_find_in(stage: Stage, count: int) -> Work:
    """The last row and then the first are read, so each round scrolls through the table."""
    title, columns = f"{count} rows", ("--column=Invoice", "--column=Customer", "--column=Amount")
    cells = (x for row in range(count) for x in (f"INV-{row:05}", "Acme", str(row * 7)))
    window = _show(stage, title, "--list", "--height=600", "--width=500", *columns, *cells)
    cell = {"role": "cell", "under": "Amount", "in_window": {"title": title, "whole": True}}
    ends = {"last": count - 1, "first": 0}
    steps = [
        {"op": "read", "on": cell | {"within": f"INV-{row:05}"}, "name": name}
        for name, row in ends.items()
    ]

    def work(measured: Meter) -> None:
        stage.native.client.screen.window(window, "focus")
        with measured():
            receipt = stage.native.client.recipe(steps, screenshot="none")
        assert receipt.outputs == {name: str(row * 7) for name, row in ends.items()}, receipt

    return work


CASES = (
    Case(native_fields, 20, settings=_NO_BROWSER),
    Case(native_rows_to_find_in, 150, rounds=1, settings=_NO_BROWSER),
)
