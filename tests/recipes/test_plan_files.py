"""`box recipe`: plans as people save them, progress, and the report."""

import json
import re

import pytest

from box_cli.context import CommandError
from box_cli.plans import read_plan

PLAN = {"name": "Grüße", "steps": [{"op": "type", "text": "é\r\n😀"}]}
SAVED = json.dumps(PLAN, indent=2, ensure_ascii=False)
NEVER = {"window": {"title": "no such"}, "timeout_ms": 0}


@pytest.fixture
def save(tmp_path):
    def save(content):
        data = json.dumps(content) if isinstance(content, dict | list) else content
        (path := tmp_path / "plan.json").write_bytes(
            data.encode() if isinstance(data, str) else data
        )
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_editor_s_file_reads_the_same(save, encoding, line_end):
    assert read_plan(save(f"\n{SAVED}\n\n".replace("\n", line_end).encode(encoding))) == PLAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ('{"name":\n"Grüße"}'.encode("cp1252"), "line 2 is not UTF-8"),
        ('[\n{"op": "screenshot"},\n]', "comma"),
        ('[\n{“op”: "screenshot"}]', "line 2, column 2: JSON needs straight double quotes"),
        ("```json\n[]\n```", "Markdown fence"),
        ("[ // first\n]", "no comments"),
        ("[\u00a0]", "invisible"),
        ('[{}, {"expect": {}, "expect": {}}]', "`steps[1].expect` is given twice"),
        ('[{"until": NaN}]', "`steps[0].until` is not a number"),
        ('{"steps": [], "setle": "quiet"}', "unknown field `setle`"),
        ('{"steps": {"op": "screenshot"}}', "`steps` must be a list"),
        ('{"steps": [], "inputs": {"id": 7}}', "`inputs.id` must be a text"),
        ("3", "expected an object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(save, content, cause):
    with pytest.raises(CommandError, match=f"plan.json: .*{re.escape(cause)}"):
        read_plan(save(content))


def test_a_whole_number_may_have_a_point(save):
    assert repr(read_plan(save('[{"x": 640.0, "y": 0.5}]'))["steps"]) == "[{'x': 640, 'y': 0.5}]"


def test_mistakes_are_named_before_anything_moves(bare, xev, save, tmp_path):
    key, typing = {"op": "key", "key": "a"}, {"op": "type", "text": "${id}"}
    for steps, options, cause in [
        ([key, {"op": "click", "x": "1", "y": 2}], [], "steps[1].x"),
        ([key, {"op": "key", "key": "entr"}], [], "steps[1] (key): key: there is no key named"),
        ([key, {"op": "type", "param": "PIN"}], [], "--param PIN=TEXT"),
        ([key], ["-p", "PIN=1"], "no step has `param` PIN"),
        ({"version": 2, "steps": [key, typing]}, [], "--input id=VALUE"),
        ({"version": 2, "steps": [key]}, ["-i", "id=1"], "no step has `${id}`"),
        ([key, typing], ["-i", "id=1"], 'needs "version": 2'),
        ([key], ["--retry", "failed"], "go with --inputs"),
        ([key], ["--report", tmp_path / "missing/r.html"], "there is no folder"),
        ([key], ["--report", tmp_path / "plan.json"], "would overwrite the plan"),
    ]:
        result = bare.cli("recipe", "run", save(steps), *options)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr
    assert xev.names() == ""


def test_progress_params_and_exit_status(bare, programs, save):
    terminal = programs.xterm()
    plan = save([{"op": "type", "param": "PIN"}, {"op": "type", "text": "hunter2"}])
    environment = {**bare.client_environment, "PIN": "x=1"}
    result = bare.cli("recipe", "run", plan, "-p", "PIN", "--json", env=environment)
    terminal.wait_for_text("x=1hunter2")
    assert (result.returncode, json.loads(result.stdout)["ran"]) == (0, 2)
    assert re.match(
        r"steps\[0\] +ok .* type <PIN>\nsteps\[1\] +ok .* type 7 characters\nNot verified: 2 of 2",
        result.stderr,
    )
    assert bare.cli("recipe", "run", plan, "-p", "PIN=1", "--verify").returncode == 1
    failing = json.dumps([{"op": "wait", "until": NEVER}])
    result = bare.cli("cua", "recipe", "--file", "-", input=failing)
    assert result.returncode == 1
    assert "`until` did not hold" in result.stderr


def test_a_first_step_a_time_limit_and_warnings(bare, programs, save):
    terminal = programs.xterm()
    x, y = terminal.centre
    steps = [{"op": "type", "text": "skipped"}, {"op": "click", "x": x, "y": y}]
    steps += [
        {"op": "type", "text": "${id}"},
        {"op": "wait", "until": NEVER | {"timeout_ms": 60_000}},
    ]
    options = ["--start-at", 1, "--timeout-ms", 3000, "--input", "id=a=1"]
    result = bare.cli("recipe", "run", save({"version": 2, "steps": steps}), *options)
    terminal.wait_for_text("a=1")
    assert result.returncode == 1
    assert re.search(
        r"type \$\{id}\n.*limit of 3000 ms\nFailed: 2 of 3 .*Warning: steps\[1\]: .*weak_target",
        result.stderr,
        re.DOTALL,
    )


@pytest.mark.parametrize("artifact_dir", [None, "reported"])
def test_the_report_shows_each_step_and_page_text_stays_text(
    native_desktop, pages, save, tmp_path, artifact_dir
):
    box, markup = native_desktop.client, "</dd><img id=injected src=/fetched><script>x=1</script>"
    page = pages.show(box, f"<title>{markup}</title><button id=go>Go</button>")
    x, y = page.centre("go")
    click = {"op": "click", "x": x, "y": y}
    steps = [click, {**click, "expect": NEVER}, {"op": "key", "key": "<"}]
    plan = save({"name": markup, "steps": steps, "settle": "quiet", "artifact_dir": artifact_dir})
    assert (
        native_desktop.cli("recipe", "run", plan, "--report", tmp_path / "r.html").returncode == 1
    )

    pages.routes["/report"] = (tmp_path / "r.html").read_text()
    box.browser.navigate(pages.url + "/report")
    assert box.browser.eval("[...document.images].map(i => i.naturalWidth)") == [1280] * 3
    assert box.browser.eval("document.querySelectorAll('script, #injected').length") == 0
    ring = "['cx', 'cy'].map(n => +document.querySelector('#step-1 circle').getAttribute(n))"
    assert box.browser.eval(ring) == [x, y]
    text = box.browser.eval("document.body.innerText")
    assert "Failed: 1 of 3 steps" in text
    assert 'Expected before\nwindow (title "no such")' in text
    assert f'Seen instead\nthe point is on window "{markup}' in text
    assert "not reached" in text


def test_the_report_shows_the_outcome_and_no_secret(native_desktop, pages, save, tmp_path):
    box, typed, param = native_desktop.client, 'tÿped "&(secret) /!', "pärám 1&2"
    page = pages.show(
        box,
        """<form onsubmit="event.preventDefault(); const all = new FormData(this);
          history.pushState(0, '', '?' + new URLSearchParams(all));
          document.title = said.textContent = 'Sent ' + [...all.values()].join(' + ')">
        <input name=a id=a><input name=b id=b><input name=c id=c><button id=go>Go</button>
        </form><p id=said></p>""",
    )
    x, y = page.centre("go")
    steps = [
        {"op": "key", "key": "Escape"},
        {"op": "fill", "on": {"css": "#a"}, "value": typed, "until": {"element": {"value": typed}}},
        {"op": "fill", "on": {"css": "#b"}, "param": "p"},
        {"op": "fill", "on": {"css": "#c"}, "value": "${city}"},
        {"op": "click", "x": x, "y": y, "until": {"all": [{"text": f"Sent {typed}"}]}},
        {"op": "read", "on": {"css": "#said"}, "name": "<said>"},
    ]
    options = ["-p", f"p={param}", "-i", "city=Köln", "--start-at", 1, "--report", "r.html"]
    plan = save({"version": 2, "steps": steps})
    result = native_desktop.cli("recipe", "run", plan, *options, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert box.browser.eval("[a.value, b.value, c.value]") == [typed, param, "Köln"]

    pages.routes["/report"] = (tmp_path / "r.html").read_text()
    box.browser.navigate(pages.url + "/report")
    text = box.browser.eval("document.body.innerText")
    assert not re.search("secret|tÿped|%BFped|rám|%A1m", text)
    for shown in (
        "Evidence: page",
        "Warning on step 4: weak_target",
        "Input: city\nKöln",
        "Output: <said>\nSent ••• + ••• + Köln",
        'fill ${city} on css "#c"',
        'all (text "Sent •••")',
        "skipped",
    ):
        assert shown in text


def test_the_report_leaves_out_what_may_be_a_secret(bare, programs, save, tmp_path):
    terminal = programs.xterm(r"""read -r line; printf '\033]2;as %s\007' "$line"; exec cat""")
    steps = [{"op": "key", "key": key} for key in [*"zq7", "Return"]]
    steps += [{"op": "wait", "until": {"window": {"title": "as zq7"}}}, {"op": "key", "key": "F2"}]
    options = ["-o", tmp_path / "learnt.json", "--report", tmp_path / "r.html"]
    result = bare.cli("recipe", "learn", save(steps), *options)
    assert (result.returncode, terminal.process.poll()) == (0, None), result.stderr
    text = re.sub(r'"data:[^"]*"', "", (tmp_path / "r.html").read_text())
    assert ("possible_secret" in text, "as •••" in text, "zq7" in text) == (True, True, False)


def test_a_learnt_file_replays_on_a_page_that_has_moved(native_desktop, pages, save, tmp_path):
    box, learnt = native_desktop.client, tmp_path / "learnt.json"
    page = pages.show(box, "<button id=go onclick='report(1); this.after(`Sent`)'>Go</button>")
    x, y = page.centre("go")
    click = {"op": "click", "x": x, "y": y}

    failed = native_desktop.cli("recipe", "learn", save([{**click, "expect": NEVER}]), "-o", learnt)
    assert (failed.returncode, learnt.exists()) == (1, False)
    options = ["-o", learnt, "--settle-timeout-ms", 4321]
    result = native_desktop.cli("recipe", "learn", save([click]), *options)
    assert result.returncode == 0, result.stderr
    assert read_plan(learnt)["settle_timeout_ms"] == 4321
    assert page.wait_for(1) == [1]

    box.browser.eval("go.nextSibling.remove(); go.style.margin = '200px'")
    refused = native_desktop.cli("recipe", "run", learnt, "--settle-timeout-ms", 60_001)
    assert "settle_timeout_ms" in refused.stderr
    result = native_desktop.cli("recipe", "run", learnt)
    assert result.returncode == 0, result.stderr
    assert page.wait_for(2) == [1, 1]
