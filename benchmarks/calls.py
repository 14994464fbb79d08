"""What the way to the daemon costs: the CLI's start, the client's import, and the client's call."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.caller import Caller
from benchmarks.harness import finish, race, target
from benchmarks.step_rig import Rig, running_rig
from tests.support.waiting import wait_for

ROUNDS = 30
CALLS, WARM_UP = 300, 2
BOX = Path(sys.executable).with_name("box")
LIBRARIES = "import httpcore2, httpx2, msgspec, pydantic.type_adapter, typer"


def output_of(*command: object, **options) -> str:
    options |= {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    return subprocess.run([*map(str, command)], check=True, **options).stdout.strip()


def python(program: str) -> partial[str]:
    return partial(output_of, sys.executable, "-c", program)


def imports() -> None:
    for what, ours, libraries in (
        ("import box_client", python("import box_client"), "import httpx2, msgspec"),
        ("box --help", partial(output_of, BOX, "--help"), "import typer"),
    ):
        mine, theirs = race(what, {what: ours, libraries: python(libraries)}, ROUNDS).values()
        target(f"{what}: times `{libraries}`", mine.median / theirs.median, at_most=1.2)


def commands(rig: Rig) -> None:
    box = partial(output_of, BOX, env=rig.native.client_environment)
    candidates = {
        "box exec -- true": partial(box, "exec", "--", "true"),
        "box browser eval 1": partial(box, "browser", "eval", "1"),
        "agent-browser eval 1": partial(rig.agent_browser, "eval", "1"),
        "Python alone": python(""),
        "Python and the libraries": python(LIBRARIES),
    }

    def check(name: str, output: str) -> None:
        assert output == ("1" if "eval" in name else ""), (name, output)

    times = race("One call of a CLI", candidates, ROUNDS, check=check)
    for name in list(times)[:2]:
        ratio = times[name].median / times["agent-browser eval 1"].median
        target(f"{name}: times agent-browser's call", ratio, at_most=2)


def echoed(name: str, output: str) -> None:
    assert output == "ok\n", (name, output)


def client(rig: Rig) -> None:
    rig.box.browser.eval("clicks = 0; addEventListener('mousedown', () => clicks++)")

    with Caller.of(rig.native) as caller:
        works = {
            "echo ok": (
                lambda: rig.box.exec(["echo", "ok"]).stdout,
                lambda: caller.post("/v1/exec", {"command": ["echo", "ok"]})["stdout"],
            ),
            "A click": (
                lambda: rig.box.screen.click(600, 400),
                lambda: caller.post("/v1/cua/click", {"x": 600, "y": 400}),
            ),
        }
        for what, calls in works.items():
            rivals = dict(zip(("Python client", "bare HTTP"), calls, strict=True))
            check = echoed if what == "echo ok" else lambda name, result: None
            ours, bare = race(what, rivals, CALLS, check=check, warm_up=WARM_UP).values()
            target(f"{what}: the client, times bare HTTP", ours.median / bare.median, at_most=1.3)
    wait_for(lambda: rig.box.browser.eval("clicks") == 2 * (WARM_UP + CALLS), what="every click")


if __name__ == "__main__":
    imports()
    with running_rig() as rig:
        commands(rig)
        client(rig)
    finish()
