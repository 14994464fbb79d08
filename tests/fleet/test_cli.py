"""The commands, each in a process of its own."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from box_cli.fleet_options import spec_fields
from box_fleet import BoxSpec, Mount
from box_fleet.internal.doctor import examine
from tests.fleet.helpers import BORROWED, cli, leftovers, owner
from tests.support.engine import ROOT
from tests.support.waiting import wait_for


def test_the_life_of_a_box(docker, engine):
    assert cli("up", "dev", "--no-desktop", "--ttl", "1h", "-e", "A=b=c").stdout == "dev\n"
    assert cli("exec", "--box", "dev", "--", "sh", "-c", "echo $A | tee note").stdout == "b=c\n"
    cli("resize", "dev", "--memory", "1g")
    facts = json.loads(cli("inspect", "dev", "--json").stdout)
    assert (facts["memory"], facts["ttl_s"], facts["state"]) == (1024**3, 3600, "running")
    assert facts["expires_at"]
    assert "token" not in facts

    cli("stop", "dev")
    assert cli("ls").stdout.splitlines()[1].split()[:4] == ["dev", "stopped", "docker", "container"]
    assert "SIGTERM" in cli("logs", "dev", "--follow").stdout
    assert "`box start dev`" in cli("--box", "dev", "info", check=False).stderr
    assert cli("fork", "dev", "copy").stdout == "copy\n"
    assert cli("--box", "copy", "files", "get", "note", "--raw").stdout == "b=c\n"
    cli("start", "dev")
    assert docker.inspect("dev").state == "running"

    failed = cli("rm", "typo", "dev", "copy", check=False)
    assert failed.returncode == 1
    assert failed.stderr == "box: you have no docker box named typo: see `box ls`\n"
    assert cli("gc").stdout == ""
    assert leftovers(engine) == []


def test_the_life_of_a_snapshot(docker, engine, tmp_path):
    cli("snapshot", "import", Path(__file__).with_name("snapshot-v1.zip"), "one")
    cli("snapshot", "export", "one", tmp_path / "one.box", "--compress")
    cli("snapshot", "rm", "one")
    assert cli("snapshot", "import", tmp_path / "one.box").stdout == "one\n"
    [listed] = json.loads(cli("snapshot", "ls", "--json").stdout)["snapshots"]
    assert (listed["name"], listed["memory"]) == ("one", 512 * 1024**2)

    mounts = [f"--mount={m.source}:{m.target}:ro" for m in BORROWED["mounts"]]
    cli("restore", "one", "dev", *mounts, f"--env=PYTHON={sys.executable}")
    assert cli("snapshot", "create", "dev", "two").stdout == "two\n"
    assert [snapshot.name for snapshot in docker.snapshots()] == ["one", "two"]


def test_run_passes_on_input_output_and_status(docker, engine):
    done = cli("run", "--", "sh", "-c", "cat; echo oops >&2; exit 7", input="hi", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "hi", "oops\n")
    assert leftovers(engine) == []


def test_run_removes_its_box_when_it_is_killed(local):
    command = [sys.executable, "-m", "box_cli", "run", "--backend=local", "--", "sleep", "300"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        assert b"not isolated" in run.stderr.readline()
        with local.attach(local.boxes()[0].name) as box:
            wait_for(box.jobs.list)
        run.terminate()
        assert run.wait(60) == 128 + signal.SIGTERM
    assert local.boxes() == []


def test_an_image_is_built_shown_and_removed(docker, engine, image, tmp_path):
    tag = f"agent-box-derived:{owner()}"
    stages = f"FROM {image} AS first\nLABEL agent-box.owner={owner()}\nFROM first\nRUN false\n"
    (tmp_path / "Dockerfile").write_text(stages)
    assert "--tag" in cli("image", "build", tmp_path, check=False).stderr
    assert "the build failed" in cli("image", "build", tmp_path, "--tag", tag, check=False).stderr
    cli("image", "build", tmp_path, "--tag", tag, "--target", "first")
    user = engine.docker("create", tag).stdout.strip()
    assert json.loads(cli("image", "status", tag, "--json").stdout)["containers"] == 1
    assert "is in use" in cli("image", "rm", tag, check=False).stderr
    engine.docker("rm", user)
    cli("image", "rm", tag)
    assert not engine.has_image(tag)


def test_a_stage_does_not_replace_the_default_image():
    refused = cli("image", "build", ROOT, "--target", "no-desktop", check=False)
    assert "--target needs --tag" in refused.stderr


def test_the_doctor_tries_a_box(docker, engine):
    report = json.loads(cli("doctor", "--json").stdout)
    verdicts = {check["check"]: check["verdict"] for check in report["checks"]}
    assert verdicts.pop("kvm") in ("ok", "note")
    checks = ("key", "engine", "image", "runtime", "launch", "command", "remove")
    assert verdicts == dict.fromkeys(checks, "ok")
    assert leftovers(engine) == []


def test_each_of_the_doctors_failures_says_what_to_do(docker, monkeypatch, tmp_path):
    monkeypatch.setattr("box_fleet.internal.doctor.KVM", str(tmp_path / "kvm"))
    found = {x.check: x for x in examine(BoxSpec(image="no-such", runtime="kata-missing"), None)}
    for check, advice in (
        ("image", "box image build"),
        ("runtime", "daemon.json"),
        ("kvm", "runsc"),
    ):
        assert found[check].verdict == "FAILED"
        assert advice in found[check].detail
    assert found["launch"].verdict == "skipped"

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/gone.sock")
    done = cli("doctor", check=False)
    assert done.returncode == 1
    assert "start Docker" in done.stdout


def test_options_become_fields(monkeypatch, tmp_path):
    monkeypatch.setenv("MINE", "passed")
    given = spec_fields(env=["MINE", "EMPTY="], mounts=["/a:b:/c:ro"], ttl="1h 30M", cpus=None)
    mounts = [Mount("/a:b", "/c", read_only=True)]
    assert given == {"env": {"MINE": "passed", "EMPTY": ""}, "mounts": mounts, "ttl_s": 5400}
    assert spec_fields(ttl="never") == {"ttl_s": None}


@pytest.mark.parametrize(
    "options",
    [{"ttl": "1h30"}, {"mounts": ["/a:/b:readonly"]}, {"env": ["NOT_SET"]}, {"network": "off"}],
    ids=str,
)
def test_an_unclear_option_is_refused(options):
    with pytest.raises(typer.BadParameter):
        spec_fields(**options)
