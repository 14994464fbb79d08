"""The one boot and the one fork of the usual run."""

import re
from pathlib import Path

import pytest

from box_client import Shell
from tests.support.vm import LIMIT_S, SMALL, own_folder, processes_in, qemu_of


def seccomp_filters(pid):
    """In a container every process has one already."""
    return int(re.search(r"Seccomp_filters:\s(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.timeout(3 * LIMIT_S)
def test_a_vm_boots_and_a_fork_goes_on_from_its_memory(vms):
    with vms.launch(SMALL, timeout_s=LIMIT_S) as parent:
        assert parent.isolation == parent.info().isolation == "vm" and parent.jobs.list() == []
        shell = parent.shells.open("python")
        shell.run("import os; answer = 41", check=True)
        assert "cloud" in shell.run("print(os.uname().release)").stdout
        parent.files.write("note.txt", "parent")
        assert seccomp_filters(qemu_of(vms, parent.name).pid) > seccomp_filters("self")

        with parent.fork(memory=True) as fork:
            copy = Shell(fork._exec, shell.shell_id)
            assert copy.run("answer += 1; print(answer)").stdout == "42\n"
            assert shell.run("print(answer)").stdout == "41\n"
            assert fork.files.read_bytes("note.txt") == b"parent"
            fork.files.write("note.txt", "fork")
            assert parent.files.read_bytes("note.txt") == b"parent"
            assert fork.info().box_id == fork.id != parent.id
    assert processes_in(own_folder(vms)) == []
    assert [*own_folder(vms).glob("boxes/*"), *own_folder(vms).glob("work/*")] == []
