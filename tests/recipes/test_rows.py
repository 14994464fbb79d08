"""`box recipe run --inputs`. The lines that a terminal received say which rows ran."""

import csv
import json
import signal
import subprocess
import sys

import pytest

from tests.support.native import free_port
from tests.support.waiting import wait_for


class Job:
    """Its plan types a row's name, and then waits until the row's gate, a file, is there."""

    def __init__(self, native, terminal, folder):
        self.native, self.terminal, self.folder = native, terminal, folder
        self.marks = 0
        self.save_plan()

    def save_plan(self, name="plan.json", wait_ms=0):
        gate = {"command": {"argv": ["test", "!", "-e", f"{self.folder}/${{name}}.shut"]}}
        seen = {"command": {"argv": ["grep", "-qx", "${name}", str(self.terminal.output)]}}
        steps = [
            {"op": "type", "text": "${name}\n", "until": seen},
            {"op": "wait", "expect": gate | {"timeout_ms": wait_ms}},
        ]
        (self.folder / name).write_text(json.dumps({"version": 2, "steps": steps}))

    def arguments(self, rows, *options, plan="plan.json"):
        (self.folder / "rows.csv").write_text(rows)
        return ["recipe", "run", plan, "--inputs", "rows.csv", *options]

    def run(self, *arguments, **named):
        return self.native.cli(*self.arguments(*arguments, **named), cwd=self.folder)

    def typed(self):
        self.native.client.screen.type("!")
        self.marks += 1
        wait_for(lambda: self.terminal.output.read_text().count("!") == self.marks)
        self.native.client.screen.key("Return")
        return self.terminal.output.read_text().replace("!", "").split()

    def results(self, *columns):
        with (self.folder / "rows.results.csv").open(encoding="utf-8-sig", newline="") as file:
            return [" ".join(row[name] for name in columns) for row in csv.DictReader(file)]


@pytest.fixture
def job(bare, programs, tmp_path):
    return Job(bare, programs.xterm(), tmp_path)


def test_it_goes_on_after_a_failure_whatever_the_order_of_the_rows(job):
    (job.folder / "bob.shut").touch()
    assert job.run("name\nada\nbob\ncy\n").returncode == 1
    assert job.results("row", "input:name", "result", "evidence", "failed_step", "code") == [
        "2 ada verified command  ",
        "3 bob failed  1 expect_failed",
        "4 cy not run   ",
    ]
    sorted_anew = "Note,Name\n,dee\n,cy\nlook,bob\n,ada\n"
    result = job.run(sorted_anew)
    assert (result.returncode, job.typed()) == (1, ["ada", "bob", "dee", "cy"])
    assert "Failed: row 4." in result.stderr

    (job.folder / "bob.shut").unlink()
    result = job.run(sorted_anew, "--retry", "failed", "--json")
    assert (result.returncode, job.typed()[4:]) == (0, ["bob"])
    results = [row["result"] for row in json.loads(result.stdout)["rows"]]
    assert results == ["verified", "verified", "unverified", "verified"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_row_whose_end_is_unknown_runs_again_only_when_asked(job, how):
    rows = "name\nada\nbob\ncy\n"
    job.save_plan(wait_ms=60_000)
    (job.folder / "bob.shut").touch()
    command = [sys.executable, "-m", "box_cli", *job.arguments(rows)]
    with subprocess.Popen(command, env=job.native.client_environment, cwd=job.folder) as first:
        wait_for(lambda: "bob\n" in job.terminal.output.read_text())
        assert "another `box` is running these rows" in job.run(rows).stderr
        first.send_signal(how)
    assert job.results("result") == ["verified", "unknown", "not run"]

    (job.folder / "bob.shut").unlink()
    result = job.run(rows)
    assert (result.returncode, job.typed()) == (1, ["ada", "bob", "cy"])
    assert "Unknown: row 3." in result.stderr
    assert job.run(rows, "--retry", "3").returncode == 0
    assert job.typed()[3:] == ["bob"]


def test_edits_that_could_repeat_a_row_need_consent(job):
    assert job.run("name\n007\n007\n").returncode == 0
    job.save_plan("other.json")
    for result, cause in [
        (job.run("name\n7\n7\n"), "what ran as rows 2, 3 has been changed or removed"),
        (job.run("name\n007\n", plan="other.json"), "these rows were run with plan.json"),
        (job.run("name\nnew\n", "--results", "rows.csv"), "would overwrite the inputs"),
        (job.run("name\nnew\na,b\n"), "row 3 has 2 cells"),
    ]:
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr
    assert job.run("name\n7\n", "--accept-edits").returncode == 0
    (job.folder / "rows.results.csv.journal").unlink()
    assert "is there without rows.results.csv.journal" in job.run("name\n7\n").stderr
    assert job.typed() == ["007", "007", "7"]


def test_a_row_that_never_began_is_not_lost(job):
    rows = f"name\n{'x' * 5000}\nbob\nada\n"
    plan = json.loads((job.folder / "plan.json").read_text())
    plan["steps"][0]["expect"] = {"gone": {"window": {"title": "no ${name}"}}}
    (job.folder / "plan.json").write_text(json.dumps(plan))
    nowhere = ["--exec-url", f"http://127.0.0.1:{free_port()}"]
    assert job.native.cli(*nowhere, *job.arguments(rows), cwd=job.folder).returncode == 1
    assert job.results("result") == ["not run"] * 3

    (job.folder / "bob.shut").touch()
    assert job.run(rows, "--keep-going").returncode == 1
    assert job.results("result") == ["refused", "failed", "verified"]
    assert job.typed() == ["bob", "ada"]


def test_a_plan_learnt_on_one_record_runs_on_others_and_stores_no_secret(
    native_desktop, pages, tmp_path
):
    rows = "".join(f"<tr><td>INV-{n}<td><button onclick='pay({n})'>Pay</button>" for n in range(4))
    page = pages.show(
        native_desktop.client,
        f"""<label>Code <input id=code></label><table>{rows}</table><p id=said role=status></p>
        <script>function pay(n) {{
          report([n, code.value]); said.textContent = `Paid INV-${{n}}`;
          echo.textContent = `=${{n}} by ${{code.value}}`;
        }}</script><p id=echo hidden></p>""",
    )
    native_desktop.client.browser.eval("echo.hidden = false")
    steps = [
        {"op": "fill", "on": {"name": "Code"}, "param": "code"},
        {"op": "click", "on": {"role": "button", "name": "Pay", "within": "INV-1"}},
        {"op": "read", "on": {"css": "#echo"}, "name": "echo"},
    ]
    steps[1]["until"] = {"text": "Paid INV-1"}
    (tmp_path / "taped.json").write_text(json.dumps(steps))
    (tmp_path / "rows.csv").write_text("Invoice;Code;Other\nINV-3;s3cr3t;unused\nINV-0;x9z;\n")

    def box(*arguments):
        result = native_desktop.cli("recipe", *arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result

    learnt = box("learn", "taped.json", "-o", "pay.json", "-i", "invoice=INV-1", "-p", "code=one1")
    assert "run pay.json --input invoice=... --param code=..." in learnt.stderr
    once = box("run", "pay.json", "--input", "invoice=INV-2", "--param", "code=two2", "--verify")
    assert (once.stdout, "; evidence: page" in once.stderr) == ("echo  =2 by •••\n", True)
    box("run", "pay.json", "--inputs", "rows.csv", "--verify", "--report", "run.html")
    assert page.wait_for(4) == [[1, "one1"], [2, "two2"], [3, "s3cr3t"], [0, "x9z"]]

    written = [*tmp_path.glob("rows.results.*"), *tmp_path.glob("run-row-[23].html")]
    texts = [path.read_text(errors="replace") for path in written]
    assert len(texts) == 4
    assert not any(text in each for text in ("s3cr3t", "by x9z", "unused") for each in texts)
    assert '"INV-3";"\'=3 by •••"' in (tmp_path / "rows.results.csv").read_text()


def test_after_a_kill_no_row_of_a_long_file_that_ran_is_shown_as_not_run(job):
    rows = "name\n" + "".join(f"n{number}\n" for number in range(300))
    job.save_plan(wait_ms=60_000)
    (job.folder / "n4.shut").touch()
    command = [sys.executable, "-m", "box_cli", *job.arguments(rows)]
    with subprocess.Popen(command, env=job.native.client_environment, cwd=job.folder) as first:
        wait_for(lambda: "n4\n" in job.terminal.output.read_text())
        first.kill()
    assert job.results("result") == ["verified"] * 3 + ["unknown"] * 3 + ["not run"] * 294

    job.save_plan()
    (job.folder / "n5.shut").touch()
    assert job.run(rows).returncode == 1
    assert job.results("result")[3:7] == ["verified", "unknown", "failed", "not run"]
