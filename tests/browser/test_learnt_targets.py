"""A learnt step acts on the record that it was learnt on, or on nothing."""

import pytest

from tests.support.waiting import wait_for

INVOICES = {
    "INV-1001": ("Acme", "Paid", "$12.00"),
    "INV-1002": ("Borealis", "Draft", "$40.00"),
    "INV-1003": ("Cobalt", "Draft", "$7.50"),
}
ICON = "<svg width=16 height=16 class=trash><rect width=16 height=16 /></svg>"
ROW = "<tr><td>{place}<td>{key}<td>{name}<td>{status}<td>{amount}<td>{control}"
CARD = "<div class=card><div><b>{key}</b> <i>{name}</i> {amount}</div><div>{control}</div></div>"
SECTION = "<h2>{key}</h2><p>{name} owes {amount}.</p>{control}"
SHAPES = {
    "an unnamed checkbox in a row": (ROW, "<input type=checkbox name=pick {press}>"),
    "an icon in a row": (ROW, f"<span style=cursor:pointer {{press}}>{ICON}</span>"),
    "a button on a card": (CARD, "<button {press}>Delete</button>"),
    "a button under a heading": (SECTION, "<button {press}>Delete</button>"),
    "a button that shows on hover": (ROW, "<button class=shy {press}>Delete</button>"),
    "a bare item": ("<li {control}>{key}</li>", "{press}"),
}
STYLE = "<style>tr:not(:hover) .shy {visibility: hidden}</style><h1>Invoices</h1>"


def listing(shape, records):
    layout, control = SHAPES[shape]
    items = "".join(
        layout.format(
            place=place,
            key=key,
            **dict(zip(("name", "status", "amount"), data, strict=True)),
            control=control.format(press=f"id={key} onclick=report(id)"),
        )
        for place, (key, data) in enumerate(records.items(), 1)
    )
    return STYLE + (f"<table>{items}</table>" if layout is ROW else f"<div>{items}</div>")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "others", ["among others", pytest.param("alone", marks=pytest.mark.extended)]
)
def test_a_control_is_known_by_its_record(browser, serve, site, play, replay, shape, others):
    own = {"INV-1002": INVOICES["INV-1002"]}
    serve(listing(shape, own if others == "alone" else INVOICES))
    box = browser.eval("document.getElementById('INV-1002').getBoundingClientRect().toJSON()")
    page = browser.viewport()
    x, y = page.x + int(box["x"]) + 6, page.y + int(box["y"] + box["height"] / 2)
    learnt = play({"op": "click", "x": x, "y": y}, learn=True)
    assert not [each for each in learnt.warnings if each.code == "weak_target"]

    alike = {"INV-10020": own["INV-1002"], "INV-0999": own["INV-1002"]}
    serve(listing(shape, alike | INVOICES | {"INV-1002": ("Borealis", "Paid", "$99.00")}))
    assert replay(learnt.recipe).ok
    serve(listing(shape, alike))
    assert replay(learnt.recipe, 500).steps[0].code == "no_match"
    assert site.reports == ["INV-1002"] * 2


def test_a_plan_learnt_with_an_input_acts_on_the_record_that_it_is_given(
    serve, site, play, replay, at
):
    odd = {'A "b" <n> ${c}': ("Dune", "Paid", "$1.00")}
    html = listing("a button on a card", INVOICES) + CARD.format(
        key=next(iter(odd)).replace("<", "&lt;"),
        name="Dune",
        amount="",
        control="<button onclick=report(4)>Delete</button>",
    )
    serve(html)
    plan = play(at("#INV-1002"), learn=True, inputs={"invoice": "INV-1002"}).recipe
    assert plan["steps"][0]["on"]["within"] == "${invoice}" and "inputs" not in plan
    for key in ("INV-1003", *odd):
        assert replay(plan, inputs={"invoice": key}).inputs == {"invoice": key}
    for pattern in ("INV-<n>", "•••"):
        assert replay(plan, 0, inputs={"invoice": pattern}).steps[0].code == "no_match"
    assert site.reports == ["INV-1002", "INV-1003", 4]


def test_twins_are_never_told_apart_in_silence(serve, play, at):
    serve("<ul><li>Acme <button>Pay</button><li>Acme <button>Pay</button></ul>")
    learnt = play(at("li + li button"), learn=True)
    assert "weak_target" in [each.code for each in learnt.warnings]
    replayed = play({"op": "wait", "ms": 0}, at("li + li button"), version=2)
    assert (1, "weak_target") in [(each.step, each.code) for each in replayed.warnings]


VIRTUAL = """<div id=list style="height:200px;overflow:auto;position:relative">
<div style="height:60000px"></div><div id=rows style="position:absolute"></div></div><script>
(list.onscroll = () => {
  const first = Math.floor(list.scrollTop / 30);
  rows.style.top = first * 30 + "px";
  rows.innerHTML = Array.from({length: 9}, (_, n) => `<div role=row style=height:30px>ORD-${
    1000 + first + n} <button onclick=report(${1000 + first + n})>Ship</button></div>`).join("");
})()</script>"""


def test_a_row_far_down_a_virtual_list_is_reached(show, site, play):
    show(VIRTUAL)
    play({"op": "click", "on": {"role": "button", "name": "Ship", "within": "ORD-1700"}})
    wait_for(lambda: site.reports == [1700])


def test_a_scroll_before_a_target_is_left_out(browser, serve, site, play, replay, at):
    items = "".join(
        f"<li>Song {chr(65 + n)} <span id=s{n} onclick=report(id)>{ICON}</span>" for n in range(26)
    )
    html = f"<ul style='height:150px;overflow:auto'>{items}</ul>"
    serve(html)
    scroll = at("ul", "scroll") | {"dx": 0, "dy": 2400}
    play(scroll)
    click = at("#s24")
    serve(html)
    plan = play(scroll, click, learn=True).recipe
    serve(html)
    assert len(plan["steps"]) == 1 and replay(plan).ok
    assert site.reports == ["s24", "s24"]


def test_the_second_press_of_a_double_click_is_swallowed_by_a_newcomer(show, site, fail):
    show("""<p id=row onmousedown="trap.hidden = false">Report</p>
        <button id=trap hidden onmousedown="report('trap')" onclick="report('trap')"
        style="position:fixed;inset:0;width:100%;height:100%">Delete</button>""")
    assert fail({"op": "double_click", "on": {"css": "#row"}}).code == "intercepted"
    assert site.reports == []


def board(*columns):
    lanes = "".join(
        f"<div class=column><h2>{name}</h2><div class=lane id={name}1 ondragover='return false' "
        f"ondrop=\"this.append(card); report('{name}')\">"
        + ("<div class=card id=card draggable=true>Fix the roof</div>" * (name == "Todo"))
        + "</div></div>"
        for name in columns
    )
    return f"<style>.column{{float:left;width:200px}}.lane{{height:200px}}</style>{lanes}"


@pytest.mark.parametrize("as_one_step", [True, pytest.param(False, marks=pytest.mark.extended)])
def test_a_card_is_dropped_in_its_column_or_nowhere(serve, site, play, replay, at, as_one_step):
    serve(board("Todo", "Doing", "Done"))
    start, end = at("#card", "press"), at("#Done1", "release")
    steps = [{"op": "drag", "x1": start["x"], "y1": start["y"], "x2": end["x"], "y2": end["y"]}]
    if not as_one_step:
        steps = [start, *({"op": "move", "x": end["x"] - gap, "y": end["y"]} for gap in (90, 9, 0))]
        steps.append(end)
    plan = play(*steps, learn=True).recipe
    serve(board("Done", "Todo", "Doing"))
    assert replay(plan).verified
    serve(board("Todo", "Doing", "Later"))
    assert replay(plan, 0).steps[0].code == "no_match"
    assert site.reports == ["Done", "Done"]


def test_a_column_that_goes_during_the_drag_gets_no_drop(browser, serve, site, fail):
    serve(board("Todo", "Done", "Doing"))
    browser.eval("card.ondragstart = () => void setTimeout(() => Done1.parentNode.remove())")
    to = {"css": ".lane", "under": "Done", "timeout_ms": 300}
    assert fail({"op": "drag", "on": {"text": "Fix the roof"}, "to": to}).code == "no_match"
    assert "Doing" not in site.reports


def test_keys_go_only_to_the_row_that_they_were_learnt_on(browser, serve, site, play, replay):
    def focus(key):
        serve(listing("a button on a card", INVOICES))
        browser.eval(f"document.getElementById('{key}').focus()")

    focus("INV-1002")
    plan = play({"op": "key", "key": "Return"}, learn=True).recipe
    focus("INV-1003")
    assert replay(plan, 0).steps[0].code == "expect_failed"
    assert site.reports == ["INV-1002"]


def test_a_page_in_another_language_is_worked_by_its_attributes(serve, site, play, replay, at):
    def page(language, title, delete, keep):
        rows = "".join(
            f"<tr><td>{key}<td><button name=keep>{keep}</button>"
            f"<button name=delete class=d{key} onclick=\"report('{key}')\">{delete}</button>"
            for key in INVOICES
        )
        lang = f"<script>document.documentElement.lang = '{language}'</script>"
        serve(f"{lang}<h1>{title}</h1><table>{rows}</table>")

    page("en-GB", "Invoices", "Delete", "Keep")
    go = {"op": "navigate", "url": site.origin + "/app"}
    plan = play(go, at(".dINV-1002"), learn=True).recipe
    page("de", "Rechnungen", "Löschen", "Behalten")
    assert replay(plan).evidence == ["request"]
    added = plan["steps"][1] | {
        "until": plan["steps"][1]["until"] | {"command": {"argv": ["false"]}}
    }
    assert replay(plan | {"steps": [added]}, 300).steps[0].code == "until_failed"
    page("en", "Invoices", "Refund", "Keep")
    assert replay(plan, 0).steps[1].code == "no_match"
    assert site.reports == ["INV-1002"] * 3


def test_a_link_whose_name_changes_under_the_pointer(serve, site, play, replay, at):
    html = """<style>a:not(:hover) span {display: none} a {display: block; height: 20px}</style>
        <a href=#e title="Edit [e]" onclick="report('edit')"><span>Edit</span></a>"""
    serve(html)
    away = {"op": "move", "x": 600, "y": 600}
    play(away)
    plan = play(at("a"), away | {"op": "scroll", "dx": 0, "dy": 120}, learn=True).recipe
    play(away)
    assert replay(plan).verified
    play(away, {"op": "click", "on": {"role": "link", "name": "Edit [e]"}})
    wait_for(lambda: site.reports == ["edit"] * 3)


def test_a_press_on_a_sliders_track_is_learnt_as_its_value(serve, play, at):
    html = """<div id=track style="width:400px;height:20px;background:#ccc"
        onclick="f.value = Math.round(event.offsetX / 100) * 25"><input id=f type=range step=25
        value=0 aria-label=Refund style="position:absolute;clip-path:inset(50%);width:1px"></div>"""
    serve(html)
    plan = play(at("#track") | {"x": at("#track")["x"] + 100}, learn=True).recipe
    assert (plan["steps"][0]["op"], plan["steps"][0]["value"]) == ("fill", "75")


@pytest.mark.parametrize(
    "html",
    [
        "<ul><li><mark>INV-100</mark>2 <button>Delete</button></ul>",
        "<form><div class=card><b>INV-100</b></div><div class=card><b>INV-7</b> <button>Delete",
    ],
)
def test_a_record_is_not_taken_for_its_neighbour_or_its_highlighted_part(show, fail, html):
    show(html)
    on = {"name": "Delete", "within": "INV-100", "timeout_ms": 0}
    assert fail({"op": "click", "on": on}).code == "no_match"


def test_a_run_that_ends_during_a_drag_drops_nothing(browser, desktop, serve, site):
    serve(board("Todo", "Doing", "Done"))
    browser.eval("card.ondragstart = () => void setTimeout(() => Done1.hidden = true)")
    lane = browser.locate({"css": "#Doing1"})
    to, path = {"css": "#Done1", "timeout_ms": 60_000}, [{"x": lane.x, "y": lane.y}]
    drag = {"op": "drag", "on": {"css": "#card"}, "to": to, "path": path}
    assert desktop.recipe([drag], timeout_ms=4000).steps[0].code == "timed_out"
    assert browser.eval("card.parentNode.id") == "Todo1" and "Doing" not in site.reports


def staff(*people, header="<tr><th>Name<th>Manager<th>Credit<th>"):
    row = """<tr><td>{0}<td>{1}<td><a href=# name=credit onclick="report('credit {0}')">{2}</a>
        <td><button title=Delete onclick="report('{0}')">\uf1f8</button>"""
    return f"<table>{header}{''.join(row.format(*each) for each in people)}</table>"


@pytest.mark.parametrize("header", [{}, pytest.param({"header": ""}, marks=pytest.mark.extended)])
def test_a_key_counts_only_in_its_own_column(serve, site, play, replay, at, header):
    serve(staff(("Bob Ray", "Cy Dunn", 20), ("Ed Gil", "Ann Lee", 30), **header))
    plan = play(
        at("tr:has(+ tr:last-child) a"),
        at("tr:has(+ tr:last-child) button"),
        learn=True,
        inputs={"name": "Bob Ray"},
    ).recipe
    assert "\uf1f8" not in str(plan)
    assert replay(plan, inputs={"name": "Ed Gil"}).ok
    assert replay(plan, 0, inputs={"name": "Ann Lee"}).steps[0].code == "no_match"
    assert site.reports == ["credit Bob Ray", "Bob Ray", "credit Ed Gil", "Ed Gil"]


@pytest.mark.parametrize("head", ["<tr>{}", "<thead><tr>{}<tbody>"])
def test_a_table_s_first_cell_is_under_its_own_header_only(serve, play, head):
    serve(f"<table>{head.format('<th>Invoice<th>Amount')}<tr><td>INV-1<td>7</table>")
    cell = {"role": "cell", "within": "INV-1"}
    steps = ({"op": "read", "on": cell | {"under": x}, "name": x} for x in ("Invoice", "Amount"))
    assert play(*steps).outputs == {"Invoice": "INV-1", "Amount": "7"}
