"""`box recipe record`: a person does a task at the page, and the plan does it for other records."""

import json
import random
import signal

import pytest

from box_client import InvalidRequestError
from tests.handover.payments import PASSWORD, payments
from tests.handover.teacher import KEY_MS, Teacher, command
from tests.support.accessibility import assert_accessible
from tests.support.waiting import wait_for


def record(agent, browser, teach, **options):
    def on_handover(handover):
        with Teacher(browser, handover.url) as person:
            teach(person)
            person.finish()

    return agent.record_recipe(on_handover, **options)


def ops(plan):
    return [step["op"] for step in plan["steps"]]


def test_a_recorded_task_replays_on_another_record(own, agent, pages, browser, tmp_path):
    page, path, rng = pages.show(agent, payments()), tmp_path / "pay.json", random.Random(1)
    arguments = "recipe", "record", "-o", path, "-i", "invoice=INV-2", "-i", "note=March rent"
    with command(own.client_environment, *arguments) as (process, url):
        with Teacher(browser, url) as person:
            person.reach_and_click(*page.centre("INV-2"))
            person.reach_and_click(*page.centre("reference"))
            person.type_with_slips("March rent", rng)
            person.keys("Tab")
            person.type_with_slips(PASSWORD, rng)
            person.keys("Enter")
            person.finish()
        printed, said = process.communicate(timeout=60)
    assert process.returncode == 0, said
    assert page.reports == [["INV-2", "March rent", PASSWORD]]
    plan = json.loads(path.read_text())
    assert ops(plan) == ["navigate", "click", "fill", "fill", "key"]
    assert 'Click the button "Choose" in the record with "${invoice}".' in printed
    assert 'Set the field "Password" to the secret <password>.' in printed
    assert "(possible_secret)" in printed
    assert PASSWORD[:6] not in printed + said + path.read_text() + own.log

    values = {"inputs": {"invoice": "INV-3", "note": "April"}, "params": {"password": "other-1"}}
    assert agent.recipe(**plan | values).verified
    assert page.reports == [["INV-3", "April", "other-1"]]


@pytest.mark.extended
def test_what_did_nothing_is_left_out_and_a_correction_replaces_its_slip(agent, pages, browser):
    page = pages.show(agent, payments(more="<div style='height: 3000px'></div>"))
    pages.show(agent, "<h1>Start</h1>")

    def teach(person):
        person.keys("Control+l")
        person.type_with_slips(page.url, random.Random(2))
        person.keys("Enter")
        person.see_progress("Open")
        person.reach_and_click(900, 500)
        for turn in (400, -400):
            person.page.mouse.wheel(0, turn)
        person.reach_and_click(*page.centre("INV-1"))
        for field, text in (("reference", "Wrong"), ("password", PASSWORD + "x")):
            person.reach_and_click(*page.centre(field))
            person.type(text, delay=KEY_MS)
        person.click(*page.centre("reference"), click_count=2)
        person.copy("Right ${one}")
        person.keys("Control+v")
        person.reach_and_click(*page.centre("password"))
        person.keys("End", "Backspace")
        person.reach_and_click(*page.centre("send"))
        person.reach_and_click(900, 500)
        person.page.mouse.wheel(0, 300)

    receipt = record(agent, browser, teach, inputs={"invoice": "INV-1"})
    assert page.reports == [["INV-1", "Right ${one}", PASSWORD]]
    assert ops(receipt.recipe) == ["navigate", "click", "fill", "fill", "click"]
    assert [(each.step, each.code) for each in receipt.warnings] == [(3, "possible_secret")]
    assert PASSWORD[:6] not in repr(receipt)
    values = {"inputs": {"invoice": "INV-2"}, "params": {"password": "other-1"}}
    assert agent.recipe(**receipt.recipe | values).verified
    assert page.reports == [["INV-2", "Right ${one}", "other-1"]]


EVERY_INPUT = """<textarea id=notes>Old text</textarea><input id=first><input id=second>
<button id=twice>Twice</button><canvas id=pad width=300 height=200></canvas><script>
for (const type of ["mousedown", "mouseup", "dblclick"])
  addEventListener(type, (event) => seen.push(`${type} ${event.target.id}`));
addEventListener("keydown", (event) => /Shift|Control/.test(event.key) || seen.push(event.key));
pad.onmousemove = (e) => e.buttons && pad.getContext("2d").fillRect(e.offsetX, e.offsetY, 9, 9);
window.seen = [];
</script>"""


@pytest.mark.extended
def test_no_input_is_lost_or_reordered(agent, pages, browser):
    page, text = pages.show(agent, EVERY_INPUT), "The quick brown fox, 0123456789! " * 6
    x, y = page.centre("pad")

    def teach(person):
        person.click(*page.centre("notes"))
        person.type(text)
        person.keys("Tab")
        person.type("ab")
        person.click(*page.centre("second"))
        person.type("cd")
        person.keys("Backspace")
        person.click(*page.centre("twice"), click_count=2)
        person.drag((x - 80, y), (x + 80, y + 40))

    def press(name):
        return [f"mousedown {name}", f"mouseup {name}"]

    plan = record(agent, browser, teach).recipe
    keys = [*press("notes"), *text, "Tab", *"ab", *press("second"), *"cd", "Backspace"]
    presses = [*press("twice") * 2, "dblclick twice", *press("pad")]
    assert agent.browser.eval("seen") == keys + presses
    # The text that was in the field is the record's own, so the plan adds to whatever is there.
    assert "Old text" not in json.dumps(
        [step.get("text", step.get("value")) for step in plan["steps"]]
    )
    path = page.url.removeprefix(pages.url)
    pages.routes[path] = pages.routes[path].replace("Old text", "Another text,\nof two lines")
    assert agent.recipe(**plan).ok
    held = agent.browser.eval("[notes.value, first.value, second.value, seen.slice(-7)]")
    assert held == [f"Another text,\nof two lines{text}", "ab", "c", presses]


TOAST = """<button id=go>Archive</button><p id=toast role=status></p><script>
go.onclick = () => setTimeout(() => {
  toast.textContent = "Archived successfully";
  setTimeout(() => { toast.textContent = ""; document.title = "gone" }, 3000);
}, 700);
</script>"""


@pytest.mark.extended
def test_a_message_that_comes_late_and_goes_before_stop_is_learnt(agent, pages, browser):
    page = pages.show(agent, TOAST)

    def teach(person):
        person.click(*page.centre("go"))
        person.see_progress("Archive")
        person.page.wait_for_timeout(5000)  # The person is slow to press Stop.

    plan = record(agent, browser, teach).recipe
    assert agent.browser.eval("document.title") == "gone"
    assert plan["steps"][-1]["until"]["text"] == "Archived successfully"


@pytest.mark.extended
@pytest.mark.parametrize("size", [(1280, 900), (360, 740)], ids=["desktop", "phone"])
def test_the_person_points_at_what_shows_success(agent, pages, browser, size, tmp_path):
    more = "<script>send.onclick = () => footer.innerText = 'Filed by the clerk'</script>"
    page = pages.show(agent, payments(more=more))

    def teach(person):
        person.see_progress("No steps")
        person.resize(*size)
        person.click(*page.centre("INV-1"))
        person.click(*page.centre("send"))
        person.point_at(*page.centre("INV-3"))
        person.page.get_by_text("it was there before your last step").wait_for()
        person.point_at(*page.centre("footer"))
        person.see_progress("Success shows as “Filed by the clerk”")
        person.page.screenshot(path=tmp_path / "page.png")
        assert_accessible(person.page)

    plan = record(agent, browser, teach, inputs={"invoice": "INV-1"}).recipe
    assert agent.browser.eval("invoice") == "INV-1"
    assert plan["steps"][-1]["until"]["text"] == "Filed by the clerk"
    assert agent.recipe(**plan | {"inputs": {"invoice": "INV-2"}}).verified


MONTHLY = '<a href=#m onclick="form.hidden = false">Monthly</a>'
MENUS = {
    "nested": f"""<style>li ul {{ display: none }} li:hover ul {{ display: block }}</style>
<ul><li><a id=title>Reports</a><ul><li>{MONTHLY}</ul></ul>""",
    "apart": f"""<h1>Office</h1><button id=title style="width: 200px"
onmouseenter="menu.hidden = false; ariaExpanded = true">Reports</button>
<div id=menu hidden style="padding-left: 120px">{MONTHLY}</div>""",
}
REPORT = """<form id=form hidden onsubmit="return false">
<label><input type=checkbox id=copy>Copy</label>
<input aria-label="Digit 1" maxlength=1><input aria-label="Digit 2" maxlength=1>
<input aria-label="Digit 3" maxlength=1><input aria-label="Digit 4" maxlength=1>
<button onclick="done()">Make</button></form><p id=said role=status></p><script>
const digits = [...document.querySelectorAll("[maxlength]")];
for (const digit of digits) digit.oninput = () => digit.nextElementSibling.focus();
function done() {
  report([copy.checked, digits.map((digit) => digit.value).join("")]);
  said.textContent = "Report created";
}
</script>"""


@pytest.mark.extended
@pytest.mark.parametrize("menu", MENUS)
def test_a_hover_menu_the_space_bar_and_a_code_in_boxes(agent, pages, browser, menu):
    agent.screen.move(900, 600)
    page = pages.show(agent, MENUS[menu] + REPORT)
    x, y = page.centre("title")

    def teach(person):
        person.see_progress("No steps")
        person.page.mouse.move(*person.place_of(x, y), steps=4)
        person.reach_and_click(x + 40, y + page.boxes["title"][3])
        person.type("\t \t8264", delay=KEY_MS)
        person.keys("Enter")

    receipt = record(agent, browser, teach)
    assert page.reports == [[True, "8264"]] and "8264" not in repr(receipt.recipe["steps"][1:])
    agent.screen.move(900, 600)
    assert agent.recipe(**receipt.recipe | {"params": {"digit_1": "1357"}}).verified
    assert page.reports == [[True, "1357"]]


ATTACH = """<label>Scan <input type=file id=scan></label><button id=go>File it</button>
<p id=said role=status></p><script>
go.onclick = async () => {
  report([prompt("Which folder?"), await scan.files[0].text()]);
  said.textContent = "Filed successfully";
};
</script>"""


@pytest.mark.extended
def test_a_file_chooser_and_a_prompt_become_one_step_each(own, agent, pages, browser):
    page = pages.show(agent, ATTACH)
    for name in ("first", "second"):
        agent.files.write(f"{name}.txt", f"The {name} scan")

    def teach(person):
        left, top, *_ = page.boxes["scan"]
        person.click(left + 20, top + 10)
        person.page.wait_for_timeout(5000)  # The person looks at the chooser.
        person.type(f"{own.workspace}/first.txt", delay=KEY_MS)
        person.keys("Alt+o")
        person.see_progress("Upload")
        person.click(*page.centre("go"))
        person.type_with_slips("Travel", random.Random(3))
        person.keys("Enter")

    plan = record(agent, browser, teach, inputs={"file": "first.txt", "folder": "Travel"}).recipe
    assert page.reports == [["Travel", "The first scan"]]
    assert ops(plan) == ["navigate", "upload", "click", "dialog"]
    assert agent.recipe(**plan | {"inputs": {"file": "second.txt", "folder": "Meals"}}).verified
    assert page.reports == [["Meals", "The second scan"]]


@pytest.mark.extended
def test_a_password_at_a_terminal_becomes_a_param(agent, browser):
    script = 'read -p "User: " user; read -sp "Password: " word; echo "$user $word" > got; read'
    job = agent.exec(["xterm", "-T", "login", "-e", "bash", "-c", script], detach=True)

    def teach(person):
        person.type("adx", delay=KEY_MS)
        person.keys("Backspace")
        person.type(f"a\n{PASSWORD}\n", delay=KEY_MS)

    try:
        wait_for(lambda: any(x.title == "login" and x.focused for x in agent.screen.windows()))
        receipt = record(agent, browser, teach)
    finally:
        agent.jobs.cancel(job.exec_id)
    assert agent.files.read_bytes("got").decode() == f"ada {PASSWORD}\n"
    entries = [x.get("text") or x.get("param") or x["key"] for x in receipt.recipe["steps"]]
    assert entries == ["ada", "Enter", "secret", "Enter"]
    assert PASSWORD[:6] not in repr(receipt)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("ending", "cause"),
    [("Stop", "did nothing"), ("Decline", "declined"), ("Ctrl-C", ""), ("expiry", "in time")],
)
def test_without_a_task_the_file_is_unchanged(own, agent, pages, browser, tmp_path, ending, cause):
    page, path = pages.show(agent, payments()), tmp_path / "pay.json"
    path.write_text("earlier")
    limit = ["--timeout", "2s"] * (ending == "expiry")
    with command(own.client_environment, "recipe", "record", "-o", path, *limit) as (process, url):
        if ending != "expiry":
            with Teacher(browser, url) as person:
                if ending != "Stop":
                    person.click(*page.centre("password"))
                    person.type(PASSWORD)
                if ending == "Ctrl-C":
                    process.send_signal(signal.SIGINT)
                    person.see("The request was withdrawn")
                else:
                    person.press(ending)
                    process.wait(60)
        said = process.communicate(timeout=60)[1]
    assert process.returncode != 0 and cause in said
    assert path.read_text() == "earlier"
    agent.handovers.wait(agent.handovers.list().handovers[0].handover_id)
    assert agent.browser.eval("password.value") == ""


def test_inputs_that_learning_could_not_tell_apart_are_refused_first(agent):
    with pytest.raises(InvalidRequestError, match="cannot tell 'a' from 'b'"):
        agent.record_recipe(pytest.fail, inputs={"a": "1", "b": "1"})


@pytest.mark.extended
def test_a_plan_that_cannot_be_saved_is_printed(own, agent, pages, browser):
    page = pages.show(agent, payments())
    with command(own.client_environment, "recipe", "record", "-o", "/dev/full") as (process, url):
        with Teacher(browser, url) as person:
            person.reach_and_click(*page.centre("INV-2"))
            person.finish()
            assert "The recording has stopped" in person.page.locator("#notice").inner_text()
        printed, said = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "cannot write /dev/full: No space left on device" in said
    assert ops(json.loads(printed)) == ["navigate", "click"]


@pytest.mark.extended
def test_it_warns_of_an_input_that_was_typed_in_another_case(agent, pages, browser):
    page = pages.show(agent, payments())

    def teach(person):
        person.reach_and_click(*page.centre("reference"))
        person.type("march rent")

    receipt = record(agent, browser, teach, inputs={"note": "March rent"})
    assert receipt.recipe["steps"][1]["value"] == "march rent"
    assert [x.step for x in receipt.warnings if "write ${note} in its place" in x.message] == [1]
