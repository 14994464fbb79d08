"""Git's routes, a project's way there and back, and checkpoints. A tenth of the files change."""

import itertools
import shutil
from pathlib import Path

from benchmarks.scaling.measure import Case, Meter, Stage, Work, both_ends
from tests.support.git import git, repository
from tests.support.trees import make_tree

_turns = itertools.count()


def _files(count: int) -> dict[str, str]:
    return {f"{n // 20}/module_{n}.py": f"value = {n}\n" * 100 for n in range(count)}


def _contents(top: Path) -> dict[str, str]:
    return {str(path.relative_to(top)): path.read_text() for path in top.glob("*/*.py")}


def _change(top: Path, count: int) -> list[str]:
    changed = dict(itertools.islice(_files(count).items(), 0, None, 10))
    for name, text in changed.items():
        (top / name).write_text(f"{text}turn = {next(_turns)}\n")
    return sorted(changed)


def _project(top: Path, count: int) -> Path:
    # Git would otherwise pack the objects in the background, while they are measured.
    top.mkdir()
    git(top, "init")
    git(top, "config", "gc.auto", "0")
    return repository(top, _files(count))


def git_status_and_diff(stage: Stage, count: int) -> Work:
    box, top = stage.native.client, _project(stage.native.workspace / str(count), count)

    def work(measured: Meter) -> None:
        changed = _change(top, count)
        with measured():
            status, diff = box.git.status(top.name), box.git.diff(top.name)
        assert sorted(each.path for each in status.files) == changed
        assert diff.patch.count("\n+turn = ") == len(changed)

    return work


def project_send(stage: Stage, count: int) -> Work:
    top = _project(stage.folder / str(count), count)

    def work(measured: Meter) -> None:
        copy = stage.native.workspace / f"copy{next(_turns)}"
        shutil.rmtree(stage.folder / "state", ignore_errors=True)
        with measured():
            stage.cli("project", "send", top, "--to", copy.name)
        assert _contents(copy) == _files(count)
        assert git(copy, "rev-parse", "HEAD") == git(top, "rev-parse", "HEAD")

    return work


def project_apply(stage: Stage, count: int) -> Work:
    top = _project(stage.folder / str(count), count)
    copy = stage.native.workspace / top.name
    stage.cli("project", "send", top)

    def work(measured: Meter) -> None:
        _change(copy, count)
        with measured():
            stage.cli("project", "apply", top)
        assert _contents(top) == _contents(copy) != _files(count)

    return work


def checkpoint_and_undo(stage: Stage, count: int) -> Work:
    """A checkpoint holds a whole workspace, so each size has a box of its own."""
    native, files = stage.new_box(), _files(count)
    checkpoints, top = native.client.checkpoints, make_tree(native.workspace, files)

    def work(measured: Meter) -> None:
        for each in checkpoints.list().checkpoints:
            checkpoints.delete(each.checkpoint_id)
        with measured():
            first = checkpoints.create().checkpoint_id
            changed = _change(top, count)
            diff = checkpoints.diff(first)
            checkpoints.restore(first)
        assert diff.patch.count("\n+turn = ") == len(changed)
        assert _contents(top) == files

    return work


def checkpoints_kept(stage: Stage, count: int) -> Work:
    """A listing, and a return to the oldest."""
    native = stage.new_box()
    checkpoints, top = native.client.checkpoints, make_tree(native.workspace, _files(10))
    for _ in range(count):
        checkpoints.create()
        _change(top, 10)

    def work(measured: Meter) -> None:
        _change(top, 10)
        with measured():
            kept = checkpoints.list().checkpoints
            saved = checkpoints.restore(kept[0].checkpoint_id).saved
        assert len(kept) == count and _contents(top) == _files(10)
        checkpoints.delete(saved.checkpoint_id)

    return work


CASES = (
    Case(git_status_and_diff, 500, workers=both_ends),
    Case(project_send, 300, rounds=3, workers=both_ends),
    Case(project_apply, 300, rounds=3, workers=both_ends),
    Case(checkpoint_and_undo, 500, rounds=3),
    Case(checkpoints_kept, 20),
)
