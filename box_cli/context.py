"""What every command shares: the box that the global options name, and its way to fail."""

import atexit
import os
import signal
import sys
import threading
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from box_client import Box
    from box_client.internal import Target

T = TypeVar("T")

ADDRESS_OPTIONS = ("exec_url", "host_url", "token", "viewer_url")
RELAY_ADVICE = "a launched box has a relay of its own; for any other box, give --url"
_RETRIES = 3


class CommandError(Exception):
    """Ends the command with one line: the cause, and what to do next."""


@dataclass
class _Options:
    exec_url: str | None = None
    host_url: str | None = None
    token: str | None = None
    viewer_url: str | None = None
    name: str | None = None
    name_is_default: bool = True
    """The name came from BOX_NAME, so a command may ignore it."""


options = _Options()
# Connections stay open until the end, since this process may forward a cluster's ports.
_open = ExitStack()
atexit.register(_open.close)
_attaching = threading.Lock()


def keep_open(resource: AbstractContextManager[T, Any]) -> T:
    """Enters a context, which is left when the process ends."""
    return _open.enter_context(resource)


def open_box(**overrides: Any) -> "Box":
    """Connects to the chosen box."""
    from box_client import connect

    return keep_open(connect(**{"retries": _RETRIES, **_connection(), **overrides}))


def find_box(token: str | None = None) -> "Target":
    """Returns the addresses and token that `open_box` would use now."""
    from box_client.internal import find_target

    given = dict.fromkeys(ADDRESS_OPTIONS) | _connection() | ({"token": token} if token else {})
    return find_target(**{name: given[name] for name in ADDRESS_OPTIONS}, host_token=None)


def forget_launched_box() -> None:
    """Drops the cached addresses, since a box that was restarted has other ports."""
    with _attaching:
        _launched.cache_clear()
        _open.close()


def choose_remembered_box(folder: Path) -> None:
    """Take the box that this folder's project was sent to, unless another is named."""
    variables = ("BOX_EXEC_URL", "BOX_HOST_URL", "BOX_TOKEN", "BOX_TOKEN_FILE")
    is_named = any(getattr(options, option) for option in ("name", *ADDRESS_OPTIONS))
    if not (is_named or any(map(os.environ.get, variables))):
        from box_cli.project_state import remembered_box
        from box_client.internal import find_project

        options.name = remembered_box(folder.resolve(), outermost=find_project())


def _connection() -> dict[str, Any]:
    choose_remembered_box(Path())
    given = {name: value for name in ADDRESS_OPTIONS if (value := getattr(options, name))}
    if not options.name:
        return given
    if options.exec_url or options.host_url:
        # An option outranks the environment.
        if options.name_is_default:
            return given
        raise CommandError("--box finds the box's addresses: leave out --exec-url and --host-url")
    with _attaching:
        return {**_launched(options.name), **given}


@cache
def _launched(name: str) -> dict[str, Any]:
    from box_fleet import attach
    from box_fleet.internal import retries_of

    box = keep_open(attach(name))
    addresses = {part: getattr(box, part) for part in ADDRESS_OPTIONS}
    return {**addresses, "retries": retries_of(box) or _RETRIES}


def clean_up_on_sigterm() -> None:
    """Makes SIGTERM clean up as Ctrl-C does, so that it leaves no half-made box or running job."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def read_text_input() -> str:
    from box_wire.text import decode_saved_text

    try:
        return decode_saved_text(sys.stdin.buffer.read())
    except UnicodeDecodeError:
        raise CommandError("the input is not UTF-8 or UTF-16 text") from None
