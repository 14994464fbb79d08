"""Outlines of a page, their changes, and a record in a long table."""

import itertools
from functools import partial

from benchmarks.scaling.measure import Case, Meter, Stage, Work

DESKTOP = {"BOX_DESKTOP": 1}
_UNCUT = 2_000_000


def invoices(count: int) -> str:
    """A table whose buttons report their row, and say so in the page."""
    rows = (
        f"<tr><td>INV-{number:05}<td>Customer {number % 97}<td>{number * 7}"
        f"<td><button id=pay{number} onclick=pay({number})>Pay</button>"
        for number in range(count)
    )
    return f"""<p role=status style="position: fixed; right: 9px"></p><script>
    const pay = number => {{
      report(number);
      document.querySelector("p").textContent = `Paid INV-${{String(number).padStart(5, 0)}}`;
    }}</script><table><tr><th>Invoice<th>Customer<th>Amount<th>Action{"".join(rows)}</table>"""


def _open_buttons(stage: Stage, count: int) -> str:
    page = stage.pages.add("".join(f"<button>b{number}</button>" for number in range(count)))
    return stage.native.client.browser.open_tab(page.url).tab_id


def page_elements(stage: Stage, count: int) -> Work:
    browser, tab_id = stage.native.client.browser, _open_buttons(stage, count)

    def work(measured: Meter) -> None:
        with measured():
            tree = browser.snapshot(tab_id=tab_id, max_chars=_UNCUT).tree
        assert tree.count('button "b') == count

    return work


def outline_changes(stage: Stage, count: int) -> Work:
    """Every tenth button gets another name."""
    browser, tab_id = stage.native.client.browser, _open_buttons(stage, count)
    snapshot, turns = partial(browser.snapshot, tab_id=tab_id, max_chars=_UNCUT), itertools.count()
    earlier = snapshot()

    def work(measured: Meter) -> None:
        nonlocal earlier
        name = f"turn{next(turns)}"
        rename = f"(x, at) => at % 10 || (x.textContent = `{name} ${{at}}`)"
        browser.eval(f"document.querySelectorAll('button').forEach({rename})", tab_id=tab_id)
        with measured():
            earlier = snapshot(since=earlier.snapshot_id)
        assert earlier.tree.count(name) == len(range(0, count, 10))
        assert earlier.since or count == 1

    return work


def rows_to_find_in(stage: Stage, count: int) -> Work:
    browser, page = stage.native.client.browser, stage.pages.add(invoices(count))
    tab_id = browser.open_tab(page.url).tab_id
    record = {"within": f"INV-{count - 1:05}", "column": "Invoice", "under": "Action"}
    last = {"role": "button", "name": "Pay", **record}

    def work(measured: Meter) -> None:
        browser.activate_tab(tab_id)
        clicks = len(page.reports)
        with measured():
            found = browser.locate(last, timeout_ms=60_000)
        stage.native.client.screen.click(found.x, found.y)
        assert page.wait_for(clicks + 1)[-1] == count - 1

    return work


CASES = (
    Case(page_elements, 500, settings=DESKTOP),
    Case(outline_changes, 500, settings=DESKTOP),
    Case(rows_to_find_in, 200, rounds=3, settings=DESKTOP),
)
