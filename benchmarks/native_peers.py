"""A native program's outline over MCP, beside cua-driver on the same window.

Each outline follows an edit, and must show it.
"""

import itertools
import re
from collections.abc import Callable

from benchmarks.harness import finish, race, target
from benchmarks.step_rig import Rig, running_rig
from tests.native.conftest import Launcher
from tests.support.waiting import wait_for

ROUNDS = 10
# By default cua-driver stops after a second or 250 controls, which is less than Calc's window.
WHOLE = {"timeout_ms": 30_000, "max_elements": 5000}


def compare(
    rig: Rig,
    title: str,
    edit: Callable[[str], object],
    shown: list[str],
    only_ours: list[str],
    **limits: int,
) -> None:
    listed = re.search(rf"window_id=(\d+) pid=(\d+).*{title}", rig.cua.text("list_windows"))
    asked = {"window_id": int(listed[1]), "pid": int(listed[2]), "include_screenshot": False}
    words, word, sizes = (f"edit{number}x" for number in itertools.count()), "", {}

    def arrange() -> None:
        nonlocal word
        edit(word := next(words))
        rig.box.screen.screenshot(settle="quiet")

    def judge(name: str, outline: str) -> None:
        sizes[name] = len(outline)
        wanted = [word, *shown, *only_ours * (name == "box")]
        assert all(text in outline for text in wanted), (name, wanted, outline)

    readers = {
        "box": lambda: rig.ours.text("window"),
        "cua-driver": lambda: rig.cua.text("get_window_state", **asked, **limits),
    }
    ours, theirs = race(title, readers, ROUNDS, before=arrange, check=judge).values()
    print(f"  characters: {sizes}")
    target(f"{title}, times cua-driver's speed", theirs.median / ours.median, at_least=1)


def main() -> None:
    with running_rig() as rig:
        start, screen = Launcher(rig.native), rig.box.screen
        start.document("note.txt", "A line to be read")
        start("note.txt", "mousepad", "note.txt")
        compare(rig, "Mousepad", screen.type, ["A line to be read", "File", "Help"], [])

        rows = (",".join(f"r{row}c{column}" for column in range(8)) for row in range(20))
        start.document("a.csv", "\n".join(rows))
        start.calc("a.csv", "a.csv")
        wait_for(lambda: "r19c7" in start.outline("a.csv"))

        def set_first_cell(word: str) -> None:
            screen.type(f"{word}\n")
            screen.key("ctrl+Home")

        # cua-driver reads no cell of a sheet, and shows the edit by the formula bar.
        compare(rig, "Calc", set_first_cell, ["File", "Bold", "Sheet 1 of 1"], ["r19c7"], **WHOLE)
    finish()


if __name__ == "__main__":
    main()
