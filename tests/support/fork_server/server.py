"""Forks a `box` for each caller, until its own input ends."""

import gc
import inspect
import marshal
import os
import select
import signal
import socket
import sys
from typing import Annotated

import typer
from pydantic import Field, TypeAdapter

import box_client
from box_cli.main import app, main


def next_caller(address):
    """Returns only in a fork, one for each connection."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print("ready", flush=True)
        while listener in select.select([listener, sys.stdin], [], [])[0]:
            caller, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return caller
            caller.close()
    sys.exit()


def report_end(command, caller):
    """A caller that was killed takes its command with it."""
    if caller in select.select([caller, os.pidfd_open(command)], [], [])[0]:
        os.kill(command, signal.SIGKILL)
    else:
        caller.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
    os._exit(0)


def take_over(caller):
    message, descriptors, _, _ = socket.recv_fds(caller, 1 << 18, 3)
    arguments, environment, folder, umask = marshal.loads(message)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # The old streams remember what kind of file they were opened on.
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.argv = ["box", *arguments]
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.umask(umask)


# Each fork would otherwise build every command's parser, and load Pydantic for its first option.
parser = typer.main.get_command(app)
list(parser.commands.values())
typer.main.get_command = lambda _: parser
TypeAdapter(Annotated[int, Field(gt=0)])
# It would also import each area of the client that it uses.
inspect.getmembers(box_client.connect("http://127.0.0.1:1", token="unused"))
gc.freeze()
with next_caller(sys.argv[1]) as caller:
    take_over(caller)
    if command := os.fork():
        report_end(command, caller)
main()
