"""A program or a command loads only what it calls, and what is loaded late works as the rest."""

import inspect
import pickle
import subprocess
import sys
from typing import get_type_hints

import pytest

import box_client
from box_client import internal, models
from tests.surface.names import areas_of

NOT_FOR_A_COMMAND = {
    *("asyncio", "box_archive", "box_fleet", "rich", "tarfile", "websockets"),
    *("box_wire.browser", "box_wire.files", "box_wire.recipes", "box_wire.screen"),
    "box_wire.status",
}
BOX = "from box_cli.main import main; main()"


def run(native, program, *arguments):
    """Returns its output, and the modules that it had loaded at its end."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    ran = subprocess.run(
        [sys.executable, "-c", f"{report}\n{program}", *arguments],
        env=native.client_environment,
        input="",
        capture_output=True,
        text=True,
    )
    loaded = set(ran.stderr.split())
    assert "box_client" in loaded
    return ran.stdout, loaded


def test_a_program_that_runs_a_command_loads_no_other_area(native):
    program = "import box_client; print(box_client.connect().exec(['echo', 'ok']).stdout, end='')"
    output, loaded = run(native, program)
    assert (output, loaded & NOT_FOR_A_COMMAND) == ("ok\n", set())


def test_box_exec_loads_no_other_area(native):
    options = ("--timeout-ms", "30000", "-e", "WORD=ok")
    output, loaded = run(native, BOX, "exec", *options, "--", "printenv", "WORD")
    assert (output, loaded & NOT_FOR_A_COMMAND) == ("ok\n", set())


def test_box_browser_eval_loads_only_the_browsers_models(native):
    _, loaded = run(native, BOX, "browser", "eval", "1")
    assert loaded & NOT_FOR_A_COMMAND == {"box_wire.browser", "box_wire.screen"}


def test_the_collector_is_as_usual_once_a_command_is_under_way():
    program = """
import gc
from box_cli import main
usual = gc.get_threshold()
main.app = lambda **_: print([[] for _ in range(200_000)] and gc.get_threshold() == usual)
main.main()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"


@pytest.mark.parametrize("module", [box_client, internal])
def test_every_name_can_be_imported(module):
    names = {}
    exec(f"from {module.__name__} import *", names)
    assert names.keys() - {"__builtins__"} == set(module.__all__)


@pytest.mark.parametrize("connect", [box_client.connect, box_client.connect_async])
def test_annotations_can_be_read_at_run_time(connect):
    box = connect("http://127.0.0.1:1", token="unused")
    methods = inspect.getmembers(type(box), inspect.isfunction)
    hints = {name: get_type_hints(method) for name, method in methods}
    assert hints["recipe"]["return"] is models.Receipt
    assert hints["egress"]["return"] is models.EgressStatus


def test_a_box_keeps_its_areas_and_can_be_pickled():
    box = box_client.connect("http://127.0.0.1:1", token="unused")
    assert box.files is box.files
    copy = pickle.loads(pickle.dumps(box))
    assert len(areas_of(copy)) == 9
    assert all(area._exec is copy._exec for area in areas_of(copy).values())
