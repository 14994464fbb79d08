"""Running plans, learning them, and running one for each row of a file."""

import csv
import json
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.scaling.measure import Case, Meter, Stage, Work, command
from benchmarks.scaling.pages import DESKTOP, invoices


def recipe_steps(stage: Stage, count: int) -> Work:
    box = stage.native.client
    # Within one patch of the blank page, so that no step costs more than another.
    steps = [{"op": "move", "x": 200 + number % 25, "y": 400} for number in range(count)]

    def work(measured: Meter) -> None:
        with measured():
            assert box.recipe(steps, screenshot="none").ran == count

    return work


def steps_with_inputs(stage: Stage, count: int) -> Work:
    """A plan of version 2, whose steps each read the record that an input names."""
    box, numbers = stage.native.client, [step % 10 for step in range(count)]
    stage.pages.show(box, invoices(10))
    inputs = {f"invoice{number}": f"INV-{number:05}" for number in numbers}
    amount = {"role": "cell", "under": "Amount"}
    steps = [
        {"op": "read", "on": amount | {"within": f"${{invoice{number}}}"}, "name": f"a{step}"}
        for step, number in enumerate(numbers)
    ]

    def work(measured: Meter) -> None:
        with measured():
            receipt = box.recipe(steps, version=2, inputs=inputs, screenshot="none")
        assert receipt.outputs == {f"a{step}": str(x * 7) for step, x in enumerate(numbers)}

    return work


def _learn_clicks(stage: Stage, rows: int, numbers: list[int]) -> Work:
    box = stage.native.client

    def work(measured: Meter) -> None:
        page = stage.pages.show(box, invoices(rows))
        points = (page.centre(f"pay{number}") for number in numbers)
        steps = [{"op": "click", "x": x, "y": y} for x, y in points]
        with measured():
            plan = box.recipe(steps, learn=True, screenshot="none").recipe
        assert page.wait_for(len(numbers)) == numbers
        for step, number in zip(plan["steps"], numbers, strict=True):
            assert rows == 1 or f"INV-{number:05}" in str(step["on"]), step

    return work


def steps_to_learn(stage: Stage, count: int) -> Work:
    return _learn_clicks(stage, 10, [step % 10 for step in range(count)])


def rows_to_learn_in(stage: Stage, count: int) -> Work:
    return _learn_clicks(stage, count, [min(count - 1, 5)])


def batch_rows(stage: Stage, count: int) -> Work:
    """A row's plan is one short step, so that the cost of keeping the results shows."""
    stage.pages.show(stage.native.client, "<p id=a>Ready</p>")
    plan, names = stage.folder / "plan.json", [f"INV-{number}" for number in range(count)]
    step = {"op": "read", "on": {"css": "#a, #${invoice}"}, "name": "state"}
    plan.write_text(json.dumps({"version": 2, "steps": [step]}))

    def work(measured: Meter) -> None:
        rows = Path(mkdtemp(dir=stage.folder), "rows.csv")
        rows.write_text("\n".join(["invoice", *names]))
        with measured():
            stage.cli("recipe", "run", plan, "--inputs", rows)
        with rows.with_suffix(".results.csv").open(encoding="utf-8-sig") as file:
            results = [(x["input:invoice"], x["output:state"]) for x in csv.DictReader(file)]
        assert results == [(name, "Ready") for name in names]

    return work


CASES = (
    Case(recipe_steps, 25, settings=DESKTOP),
    Case(steps_with_inputs, 10, rounds=3, settings=DESKTOP),
    Case(steps_to_learn, 2, rounds=1, settings=DESKTOP),
    Case(rows_to_learn_in, 200, rounds=1, settings=DESKTOP),
    Case(batch_rows, 100, rounds=1, workers=command, settings=DESKTOP),
)
