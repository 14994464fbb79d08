"""Outlines and recipes in GTK and Qt programs. Their files and their output judge."""

import asyncio
import json
import signal
import sys

import pytest
from mcp import Client, StdioServerParameters

from box_client import ProgramUnresponsiveError
from box_client.tools import AnthropicTools, OpenAITools
from tests.native.steps import click, codes, fill, key, on, play, raw_click, ref_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

SAVE = click("a.txt", "menuitem", "File"), click("a.txt", "menuitem", "Save")


@pytest.mark.parametrize("editor", ["mousepad", "featherpad"])
def test_a_covered_editor_is_raised_filled_and_saved(start, editor):
    path = start.document("a.txt", "old\n")
    start("a.txt", editor, "a.txt")
    start("Cover", "zenity", "--info", "--title=Cover", "--width=1200", "--height=700")
    read = {"op": "read", "on": on("a.txt", "textbox", ""), "name": "text"}
    saved = {"gone": {"window": {"title": "*"}}}
    steps = (
        read,
        fill("Grüße\nnew\t1\n", "a.txt", "textbox", ""),
        SAVE[0],
        SAVE[1] | {"until": saved},
    )
    receipt = play(start.box, *steps)
    assert (receipt.verified, receipt.outputs) == (True, {"text": "old\n"}), receipt.steps
    assert all(step.settled for step in receipt.steps)
    assert path.read_text() == "Grüße\nnew\t1\n"


def test_a_ref_does_not_follow_its_window_to_another_document(start):
    start.document("a.txt", "a\n")
    other = start.document("b.txt", "b\n")
    start("a.txt", "featherpad", "a.txt")
    text = ref_of(start.outline("a.txt").split('value="a')[0].split("\n")[-1], "textbox")
    start("b.txt", "featherpad", "b.txt")
    receipt = play(start.box, {"op": "fill", "on": {"ref": text}, "value": "x"}, key("ctrl+s"))
    assert codes(receipt) == ["stale_ref"]
    assert other.read_text() == "b\n"


def test_a_dated_name_does_not_let_keys_go_to_another_document(start):
    start.document("log-2026-03-01.txt", "")
    other = start.document("log-2026-03-02.txt", "")
    start("03-01", "mousepad", "log-2026-03-01.txt")
    plan = play(start.box, {"op": "type", "text": "x"}, key("ctrl+s"), learn=True).recipe
    start("03-02", "mousepad", "log-2026-03-02.txt")
    plan["steps"][0]["expect"]["timeout_ms"] = 0
    assert codes(start.box.recipe(**plan)) == ["expect_failed"]
    assert "value=" not in start.outline("03-02")
    assert other.read_text() == ""


def test_a_form_is_filled_and_its_password_is_never_read(start):
    fields = "--add-entry=Name", "--add-password=Code", "--add-combo=Size", "--combo-values=S|M|L"
    job = start("Form", "zenity", "--forms", "--title=Form", *fields)
    box, size = start.box, ("Form", "combobox")
    assert codes(play(box, fill("XL", *size))) == ["no_match"]
    assert codes(play(box, fill("a\nb", "Form", "textbox", under="Name"))) == ["invalid_request"]
    steps = fill("Ada", "Form", "textbox", under="Name"), fill("L", *size)
    receipt = play(box, *steps, fill("plum-4417", "Form", "textbox", under="Code"), learn=True)
    assert codes(receipt) == []
    assert "plum" not in json.dumps(receipt.recipe) + start.outline("Form")
    assert play(box, click("Form", "button", "OK")).ok
    assert box.jobs.wait(job).stdout == "Ada|plum-4417|L\n"


def test_a_slider_that_does_not_take_its_value_fails(start):
    job = start("Scale", "zenity", "--scale", "--title=Scale", "--max-value=50")
    assert codes(play(start.box, fill(80, "Scale", "slider"))) == ["value_differs"]
    assert play(start.box, fill(30, "Scale", "slider"), click("Scale", "button", "OK")).ok
    assert start.box.jobs.wait(job).stdout == "30\n"


def test_a_row_is_learnt_by_its_key_and_a_closed_dialog_proves_nothing(start):
    def show(numbers):
        rows = [text for n in numbers for text in (f"INV-{n}", "Acme", "Open")]
        columns = "--column=Invoice", "--column=Customer", "--column=Status"
        return start("List", "zenity", "--list", "--title=List", "--height=400", *columns, *rows)

    box, job = start.box, show(range(1001, 1006))
    row = raw_click(box, "List", "cell", "Acme", within="INV-1003")
    learnt = play(box, row, raw_click(box, "List", "button", "OK"), learn=True)
    assert box.jobs.wait(job).stdout == "INV-1003\n"
    assert [(each.step, each.code) for each in learnt.warnings] == [(1, "no_outcome")]
    for numbers in (range(1050, 1000, -1), range(1200, 900, -1)):
        job = show(numbers)
        receipt = box.recipe(**learnt.recipe)
        assert (codes(receipt), receipt.verified) == ([], False), receipt.steps
        assert box.jobs.wait(job).stdout == "INV-1003\n"


def test_a_modal_dialog_is_named_and_nothing_is_pressed_under_it(start):
    start.document("a.txt", "old\n")
    start("a.txt", "mousepad", "a.txt")
    asks = {"text": "save the changes", "in_window": {"class": "mousepad"}}
    receipt = play(start.box, fill("new", "a.txt", "textbox"), key("ctrl+w", until=asks))
    assert (receipt.verified, receipt.evidence) == (True, ["window"]), receipt.steps
    assert "dialog" in start.box.screen.snapshot(window=start.window("a.txt").id).blocked_by
    assert codes(play(start.box, click("a.txt", "menuitem", "File", timeout_ms=0))) == ["covered"]


def test_a_hung_program_gets_a_bounded_answer_and_holds_up_no_other(start):
    start.document("a.txt", "old\n")
    job = start("a.txt", "mousepad", "a.txt")
    start("Well", "zenity", "--info", "--title=Well", "--text=Fine")
    start.box.jobs.signal(job, signal.SIGSTOP)
    try:
        with pytest.raises(ProgramUnresponsiveError, match=r"a.txt.*3 s"):
            start.outline("a.txt")
        assert codes(play(start.box, SAVE[0])) == ["program_unresponsive"]
        assert '"Fine"' in start.outline("Well")
    finally:
        start.box.jobs.signal(job, signal.SIGCONT)
    assert 'value="old\\n"' in start.outline("a.txt")


def test_huge_programs_get_bounded_answers_that_say_so(start):
    start("Rows", "sh", "-c", "seq 3000 | zenity --list --title=Rows --column=Number")
    wait_for(lambda: "/3000" in start.outline("Rows"), 120)
    assert len(start.outline("Rows")) < 5000
    fields = (f"--add-entry=Field {number}" for number in range(600))
    start("Fields", "zenity", "--forms", "--title=Fields", *fields)
    snapshot = start.box.screen.snapshot(window=start.window("Fields").id, max_chars=2_000_000)
    assert snapshot.truncated
    assert snapshot.tree.endswith("some are left out")


def test_cells_of_calc_are_found_by_their_row_and_read_back(start):
    rows = "".join(f"INV-{1000 + n},Acme Ltd,{n}\n" for n in range(1, 70))
    path = start.document("t.csv", f"Invoice,Customer,Amount\n{rows}")
    start.calc("t.csv - Libre", "t.csv")
    box, sheet = start.box, "t.csv - Libre"
    # Calc would complete this word, and drops the zeros of a code.
    far = fill("Acme", sheet, "cell", within="INV-1060", under="Customer", timeout_ms=20_000)
    assert codes(play(box, far, fill("=C2+C3", sheet, "cell", "C4", timeout_ms=20_000))) == []
    assert codes(play(box, fill("007", sheet, "cell", "C2"))) == ["value_differs"]
    assert codes(play(box, fill("12345678901234567891", sheet, "cell", "C6"))) == ["value_differs"]
    keep = {"op": "click", "on": {"name": "Use Text CSV•••", "in_window": {"class": "soffice"}}}
    learnt = play(box, key("ctrl+s"), keep, learn=True)
    assert [each.code for each in learnt.warnings] == ["no_outcome"]
    wait_for(lambda: "INV-1060,Acme,60\n" in path.read_text())
    assert "INV-1001,Acme Ltd,7\nINV-1002,Acme Ltd,2\nINV-1003,Acme Ltd,9\n" in path.read_text()


def test_the_cli_acts_on_an_element(start):
    job = start("Ask", "zenity", "--entry", "--title=Ask")
    act = "cua", "act"
    assert start.native.cli(*act, "fill", "tea", "--title=Ask", "--role=textbox").returncode == 0
    assert start.native.cli(*act, "read", "--title=Ask", "--role=textbox").stdout == "tea\n"
    assert "no_match" in start.native.cli(*act, "click", "--title=Ask", "--name=Go").stderr
    start.native.cli(*act, "click", "--ref", ref_of(start.outline("Ask"), 'button "OK"'))
    assert start.box.jobs.wait(job).stdout == "tea\n"


def anthropic(box):
    tools = AnthropicTools(box, ["window"])
    assert tools.declarations()[0]["input_schema"]["properties"]["action"]["type"] == "string"
    block = {"type": "tool_use", "id": "a", "name": "window"}
    return lambda **given: tools.run(block | {"input": given})[0]["content"][0]["text"]


def openai(box):
    tools = OpenAITools(box, ["window"])
    item = {"type": "function_call", "call_id": "a", "name": "window"}
    assert not tools.handles(item | {"name": "mine"})
    return lambda **given: tools.run(item | {"arguments": json.dumps(given)})[0]["output"]


@pytest.mark.parametrize("vendor", [anthropic, openai])
def test_a_model_works_a_window(start, vendor):
    job, call = start("Ask", "zenity", "--entry", "--title=Ask"), vendor(start.box)
    outline = call(action="read")
    changes = call(action="fill", ref=ref_of(outline, "textbox"), value="tea")
    assert 'value="tea"' in changes
    assert "Cancel" not in changes
    assert "`ref` is required" in call(action="click")
    call(action="click", ref=ref_of(outline, 'button "OK"'))
    assert start.box.jobs.wait(job).stdout == "tea\n"


@pytest.mark.parametrize("flags", [[], ["--brief"]])
def test_mcp_works_a_window(start, flags):
    job = start("Ask", "zenity", "--entry", "--title=Ask")
    arguments, variables = ["-m", "box_cli", "mcp", *flags], start.native.client_environment
    server = StdioServerParameters(command=sys.executable, args=arguments, env=variables)

    async def work():
        async with Client(server) as client:

            async def call(**given):
                return (await client.call_tool("window", given)).content[0].text

            outline = await call()
            changes = await call(action="fill", ref=ref_of(outline, "textbox"), value="tea")
            await call(action="click", ref=ref_of(outline, 'button "OK"'))
            return changes

    changes = asyncio.run(work())
    assert ("Cancel" in changes) == (not flags)
    assert 'value="tea"' in changes
    assert start.box.jobs.wait(job).stdout == "tea\n"


def test_a_search_from_the_end_of_a_long_table_finds_its_first_row(start):
    start("Rows", "sh", "-c", "seq 1001 2500 | zenity --list --title=Rows --column=Number")
    wait_for(lambda: "/1500" in start.outline("Rows"), 120)
    assert play(start.box, click("Rows", "cell", "1001"), {"op": "key", "key": "End"}).ok
    wait_for(lambda: "-1500/1500" in start.outline("Rows"))
    read = {"op": "read", "on": on("Rows", "cell", "1001"), "name": "first"}
    assert play(start.box, read).outputs == {"first": "1001"}
