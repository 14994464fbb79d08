"""Makes a resumed copy of a box a box of its own, while its programs live on.

A VM's init writes to `boxd`, and `boxd` to each daemon, over socket pairs. These have no name, no
command inherits them, and none can take them from an undumpable process.
"""

import fcntl
import logging
import os
import random
import signal
import socket
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from box_common.config.environment import SettingError
from box_common.config.settings import Settings, load_settings
from box_common.config.time_scale import scaled
from box_common.process.identity import Identity, new_signing_key
from box_common.process.lifecycle import WAKE_SIGNAL, Lifecycle
from box_wire.control import FD_VARIABLE, Decoder, Message, encode

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

log = logging.getLogger(__name__)

_ANSWER_LIMIT_S = scaled(5)
_READ_BYTES = 65536


class Renewal:
    """Made before `boxd` changes its environment. Each daemon has a copy of it, by the fork."""

    def __init__(self, settings: Settings, withheld: Collection[str]) -> None:
        self._withheld = {FD_VARIABLE, *withheld}
        self._given = self._for_commands(os.environ)
        self._init = _channel_from_init()
        self.identity = Identity(settings, is_vm=self._init is not None)
        self._decoder = Decoder()
        self._daemons: list[DaemonChannel] = []

    def channel(self, name: str, listeners: Collection[socket.socket]) -> "DaemonChannel | None":
        """None outside a VM."""
        if self._init is None:
            return None
        self._daemons.append(DaemonChannel(name, self, listeners))
        return self._daemons[-1]

    def serve(self, lifecycle: Lifecycle) -> bool:
        """Do what the init has asked, without waiting for it. Returns whether it had written."""
        if self._init is None:
            return False
        try:
            data = self._init.recv(_READ_BYTES, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        messages = self._decoder.feed(data)
        # The clock has been set already, so nothing may look at the expiry before the rest is here.
        while data and not messages:
            messages = self._decoder.feed(data := self._init.recv(_READ_BYTES))
        for message in messages:
            self._init.sendall(encode({"id": message["id"], **self._obey(message, lifecycle)}))
        return bool(messages)

    def apply(self, env: Mapping[str, str], signing_key: bytes) -> Settings:
        """Change this process. What `boxd` itself has set, such as the proxy's address, stays."""
        settings, given = load_settings(env), self._for_commands(env)
        for name in {*self._given, *given}:
            if os.environ.get(name) != self._given.get(name):
                continue
            if name in given:
                os.environ[name] = given[name]
            else:
                del os.environ[name]
        self._given = given
        random.seed()
        self.identity.renew(settings, signing_key)
        return settings

    def _obey(self, message: Message, lifecycle: Lifecycle) -> Message:
        if message["op"] == "postpone":
            lifecycle.postpone(message["seconds"])
            return {}
        key = new_signing_key()
        try:
            settings = self.apply(message["env"], key)
        except SettingError as error:
            return {"error": str(error)}
        lifecycle.begin_again(settings.expires_at, settings.max_ttl_s)
        order = encode({"env": message["env"], "key": key.hex()})
        deadline = time.monotonic() + _ANSWER_LIMIT_S
        for daemon in self._daemons:
            daemon.send(order)
        for daemon in self._daemons:
            daemon.confirm(deadline)
        return {}

    def _for_commands(self, env: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in env.items() if name not in self._withheld}


class DaemonChannel:
    """Between `boxd` and one daemon. Each start of the daemon has a new socket pair."""

    def __init__(self, name: str, renewal: Renewal, listeners: Collection[socket.socket]) -> None:
        self._name, self._renewal = name, renewal
        self._ports = {listener.getsockname()[1] for listener in listeners}
        self._ours, self._theirs = socket.socketpair()
        self._decoder = Decoder()
        self._pid = 0

    def prepare(self) -> None:
        self._ours.close()
        self._theirs.close()
        self._ours, self._theirs = socket.socketpair()

    def report(self, pid: int) -> None:
        self._pid = pid
        self._theirs.close()

    def send(self, order: bytes) -> None:
        self._ours.settimeout(_ANSWER_LIMIT_S)
        with suppress(OSError):  # It then gives no answer either.
            self._ours.sendall(order)

    def confirm(self, deadline: float) -> None:
        """A daemon that may still take the old token is ended. It restarts with the new one."""
        self._ours.settimeout(max(deadline - time.monotonic(), 0))
        with suppress(OSError):
            if self._ours.recv(1):
                return
        if self._pid:
            log.warning("%s did not take the box's new identity", self._name)
            os.kill(self._pid, signal.SIGKILL)

    def listen(self, loop: "AbstractEventLoop") -> None:
        """In the daemon."""
        self._ours.close()
        loop.add_reader(self._theirs, self._read, loop)

    def _read(self, loop: "AbstractEventLoop") -> None:
        if not (data := self._theirs.recv(_READ_BYTES)):
            loop.remove_reader(self._theirs)
        for order in self._decoder.feed(data):
            self._renewal.apply(order["env"], bytes.fromhex(order["key"]))
            _hang_up(self._ports)
            self._theirs.sendall(b"\n")


def _hang_up(ports: Collection[int]) -> None:
    """End every connection that was accepted on these ports: it was admitted by the old box."""
    for connection in _own_sockets():
        with suppress(OSError):
            is_tcp = connection.family in (socket.AF_INET, socket.AF_INET6)
            # A listener has no peer, and raises.
            if is_tcp and connection.getsockname()[1] in ports and connection.getpeername():
                connection.shutdown(socket.SHUT_RDWR)


def _own_sockets() -> Iterator[socket.socket]:
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(fd).st_mode):
                with socket.socket(fileno=os.dup(fd)) as duplicate:
                    yield duplicate


def _channel_from_init() -> socket.socket | None:
    if (fd := os.environ.pop(FD_VARIABLE, None)) is None:
        return None
    try:
        channel = socket.socket(fileno=int(fd))
    except (OSError, ValueError):
        raise SettingError(f"{FD_VARIABLE}: the entry point must keep {fd!r} open") from None
    channel.set_inheritable(False)
    # The supervisor sleeps on signals alone.
    fcntl.fcntl(channel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel, fcntl.F_SETSIG, WAKE_SIGNAL)
    fcntl.fcntl(channel, fcntl.F_SETFL, os.O_ASYNC)
    return channel
