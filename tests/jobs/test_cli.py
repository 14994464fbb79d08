"""`box exec` and its neighbours."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.sleepers import Sleepers
from tests.support.waiting import wait_for


@pytest.fixture
def start(native):
    """`box`, with its stdin held open."""
    started = []

    def start(*arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen(
                [sys.executable, "-m", "box_cli", *arguments],
                env=native.client_environment,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
                **pipes,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_exact_bytes_both_ways_and_the_commands_status(native):
    data = os.urandom(3_000_000)
    script = r"cat; printf 'e\377' >&2; exit 7"
    done = native.cli("exec", "--", "sh", "-c", script, input=data, text=False)
    assert (done.returncode, done.stderr) == (7, b"e\xff")
    assert done.stdout == data


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--", "sh", "-c", "kill -SEGV $$"], 139, ""),
        (["--timeout-ms", "50", "--", "sleep", "60"], 124, "timed out"),
        (["no-such-program"], 127, "not found on PATH"),
        (["--detach", "no-such-program"], 127, "not found on PATH"),
        (["--cwd", "..", "true"], 255, "inside the workspace"),
    ],
)
def test_other_endings_have_their_own_status(native, arguments, status, said):
    done = native.cli("exec", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr and done.stderr.count("\n") == bool(said)


def test_there_is_no_default_timeout(start_box):
    assert start_box(BOX_DEFAULT_TIMEOUT_MS=1).cli("exec", "sleep", "0.2").returncode == 0


def test_json_prints_the_result_or_the_events(native):
    script = ["--", "sh", "-c", "cat; echo $A; exit 3"]
    done = native.cli("exec", "--json", "--stdin", "in ", "-e", "A=b=c", *script)
    assert (done.returncode, json.loads(done.stdout)["stdout"]) == (3, "in b=c\n")
    streamed = native.cli("exec", "--json", "--stream", "echo", "-n", "hi")
    events = [json.loads(line) for line in streamed.stdout.splitlines()]
    assert [event.get("data", event["type"]) for event in events] == ["started", "hi", "exit"]


def test_it_is_live_and_passes_ctrl_c_on(start):
    script = "trap 'echo caught; exit 42' INT; read x; echo got $x; read x"
    process = start("exec", "--", "sh", "-c", script)
    process.stdin.write(b"it\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"got it\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 42
    assert (process.stdout.read(), process.stderr.read()) == (b"caught\n", b"")


def test_a_second_ctrl_c_cancels_a_command_that_carries_on(start):
    sleep = Sleepers()
    process = start("exec", "--", "sh", "-c", f"trap '' INT; echo up; {sleep}")
    assert process.stdout.readline() == b"up\n"

    def press():
        process.send_signal(signal.SIGINT)
        return process.wait(0.4)

    assert wait_for(press, ignoring=subprocess.TimeoutExpired) in (130, -signal.SIGINT)
    sleep.wait_until(0)


def test_being_killed_stops_the_command(start):
    sleep = Sleepers()
    process = start("exec", *sleep.argv)
    sleep.wait_until(1)
    process.terminate()
    assert process.wait(60) == 143
    sleep.wait_until(0)


def test_a_closed_pipe_stops_the_command_quietly(start):
    sleep = Sleepers()
    process = start("exec", "sh", "-c", f"{sleep} & yes")
    sleep.wait_until(1)
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (141, b"")
    sleep.wait_until(0)


def test_a_job_takes_the_id_that_it_is_given(native):
    assert native.cli("exec", "--exec-id", "exec-build", "echo", "built").stdout == "built\n"
    assert native.client.jobs.get("exec-build").stdout_bytes == b"built\n"


def test_a_detached_job_through_its_commands(native):
    script = "read x; stty size; exec sleep 60"
    job = native.cli("exec", "--detach", "--tty", "sh", "-c", script).stdout.strip()
    assert script in next(row for row in native.cli("exec-list").stdout.split("\n") if job in row)
    assert native.cli("exec-resize", job, 50, 10).returncode == 0
    assert native.cli("exec-stdin", job, input="\n").returncode == 0
    wait_for(lambda: "10 50" in native.client.jobs.get(job).stdout)
    assert native.cli("exec-signal", job, "usr1").returncode == 0
    followed = native.cli("exec-follow", job)
    assert (followed.returncode, followed.stdout.strip()) == (138, "10 50")
    assert json.loads(native.cli("exec-status", job, "--json").stdout)["signal"] == "SIGUSR1"
    assert json.loads(native.cli("exec-cancel", job, "--json").stdout)["cancelled"] is False


def test_counters(native):
    assert "execs.max      64" in native.cli("busy").stdout
    assert json.loads(native.cli("metrics", "--json").stdout)["service"] == "box-exec"


def test_a_lasting_shell_through_its_commands(native):
    shell = native.cli("shells", "open", "python").stdout.strip()
    assert shell in native.cli("shells", "list").stdout
    saved_on_windows = "\ufeffx = 6\r\nprint('é')\r\nx * 7\r\n"
    assert native.cli("shells", "run", shell, input=saved_on_windows).stdout == "é\n42\n"
    failed = native.cli("shells", "run", shell, "x / 0")
    assert failed.returncode == 1 and "ZeroDivisionError" in failed.stderr
    assert native.cli("shells", "delete", shell).returncode == 0
    assert shell not in [listed.shell_id for listed in native.client.shells.list()]
