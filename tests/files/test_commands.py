"""`box files` and `box cp`."""

import json
import os
import pty
import subprocess
import sys
import tarfile
from contextlib import suppress

from tests.support.trees import make_tree, snapshot


def succeeding(native):
    def run(*arguments, **options):
        result = native.cli(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_put_get_and_the_rest(native, folder, tmp_path):
    box, data = succeeding(native), bytes(range(256))
    box("files", "put", folder / "a.txt", "--content", "aGkK", "--encoding", "base64")
    box("files", "put", folder / "b", "--raw", "--file", "-", input=data, text=False)
    assert box("files", "get", folder / "a.txt") == "hi\n"
    box("files", "get", folder / "b", "--raw", "-o", tmp_path / "b")
    assert (tmp_path / "b").read_bytes() == data
    box("files", "edit", folder / "a.txt", "--old", "hi", "--new", "\x1b[2J\tho")
    assert box("files", "search", "ho", folder) == f"{folder}/a.txt:1:\\x1b[2J\tho\n"
    box("files", "mkdir", folder / "d", "--no-parents")
    box("files", "rename", folder / "b", folder / "d/b")
    assert box("files", "glob", "*/b", folder) == "d/b\n"
    assert json.loads(box("files", "stat", folder / "d/b", "--json"))["size"] == 256
    packed = box("files", "archive", folder / "d", "--gzip", text=False)
    box("files", "extract", "-", folder / "e", input=packed, text=False)
    box("files", "delete", folder / "d", "--recursive")
    assert box("files", "list", folder, "--depth", "2").splitlines() == [
        "KIND       SIZE  NAME",
        "file       8     a.txt",
        "directory  -     e",
        "file       256   e/b",
    ]


def test_extract_keeps_files_and_a_repository_as_it_is_told(native, folder, tmp_path):
    box, names, archive = succeeding(native), ("a.txt", ".git/HEAD"), tmp_path / "new.tar"
    make_tree(folder, dict.fromkeys(names, "old"))
    with tarfile.open(archive, "w") as tar:
        tar.add(make_tree(tmp_path / "new", dict.fromkeys(names, "new")), ".")

    def after_extracting(*options):
        box("files", "extract", archive, folder, *options)
        return [(folder / name).read_text() for name in names]

    assert after_extracting("--no-overwrite") == ["old", "old"]
    assert after_extracting() == ["new", "old"]
    assert after_extracting("--trust-git") == ["new", "new"]


def test_errors_are_one_line(native, folder):
    for arguments, cause in [
        (["files", "get", folder / "missing"], "no such file"),
        (["files", "put", "x"], "--content"),
        (["cp", "a", "b"], "box:"),
        (["cp", folder / "missing", "box:"], "No such file"),
    ]:
        result = native.cli(*arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert cause in result.stderr


def test_watch(native, folder):
    command = [sys.executable, "-m", "box_cli", "files", "watch", folder]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=native.client_environment, **pipes) as watch:
        assert "Watching" in watch.stderr.readline()
        (folder / "new").mkdir()
        assert watch.stdout.readline().split() == ["created", str(folder / "new")]
        watch.terminate()


def test_cp_places_things_as_cp_does(native, folder, tmp_path):
    box = succeeding(native)
    source = make_tree(tmp_path / "src", {"run": "x", "sub/a": "y", "junk.o": ""})
    (source / "run").chmod(0o755)
    (source / "link").symlink_to("sub/a")
    wanted = {name: entry for name, entry in snapshot(source).items() if name != "junk.o"}

    said = box("cp", source, f"box:{folder}", "--exclude", "*.o")
    assert said == f"Copied 2 files and 1 link (2 bytes) to {folder}/src\n"
    box("cp", f"box:{folder}/src", tmp_path / "renamed")
    (tmp_path / "merged").mkdir()
    box("cp", f"box:{folder}/src/.", tmp_path / "merged")
    for copy in (folder / "src", tmp_path / "renamed", tmp_path / "merged"):
        assert snapshot(copy) == wanted
    box("cp", source / "run", f"box:{folder}/bin/")
    assert snapshot(folder / "bin") == {"run": wanted["run"]}


def test_cp_shows_progress_on_a_terminal(native, folder, tmp_path):
    make_tree(folder, {"big": bytes(3_000_000)})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "box_cli", "cp", f"box:{folder}/big", tmp_path]
    shown = b""
    with subprocess.Popen(
        command, env=native.client_environment | {"TERM": "xterm"}, stderr=theirs
    ):
        os.close(theirs)
        with open(ours, "rb", 0) as terminal, suppress(OSError):
            while True:
                shown += terminal.read(4096)
    assert b"3.0/3.0 MB" in shown
    assert (tmp_path / "big").stat().st_size == 3_000_000
