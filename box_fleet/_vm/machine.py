"""One machine: a folder, and the QEMU that may be running in it.

Its state is read from its files. Each change takes effect in one rename, and `recover` finishes or
undoes a change that was cut short.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import msgspec

from box_fleet._backend import (
    API_PORTS,
    EXPIRED,
    PAUSED,
    RUNNING,
    STARTING,
    STOPPED,
    TUNNEL_PORT,
    decode_spec,
)
from box_fleet._errors import EngineError
from box_fleet._locks import locked
from box_fleet._ports import is_free, spare_port
from box_fleet._spec import BoxSpec
from box_fleet._threads import Deadline
from box_fleet._vm import images, layers, memory, process, store
from box_fleet._vm.command import CONTROL_SOCKET, NETWORK, RAM, Hardware, command_line
from box_fleet._vm.guest import Guest
from box_fleet._vm.host import Host
from box_fleet._vm.monitor import Monitor, connected
from box_fleet._vm.network import Network, reattaching
from box_wire.runtime import EXPIRED_NOTICE

RECORD = "box.json"
_PORTS, _STARTED, _CHANGING, _LOCK = "ports.json", "started", "changing", "change.lock"
_LAST_PORTS, _HOST = "last-ports.json", "host.json"
_PAUSED, _PAUSING = "paused", "pausing"
_START_NOTICE = "[vm] starting"
_STOP_LIMIT_S = _RECOVERY_LIMIT_S = 60.0
_EMULATED_TIME_SCALE = "10"
_BOX_USER = "1000:1000"
# Python starts only if the launcher dies before it has written a line.
_GUARD = 'read -r _ || exec "$0" -P -m box_fleet._vm.recover "$1"'


class Record(msgspec.Struct):
    id: str
    name: str
    spec: str
    """As `encode_spec` writes it."""
    env: dict[str, str]
    hardware: Hardware
    created_at: float


class Machine:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._network: Network | None = None

    @cached_property
    def record(self) -> Record:
        return store.read(self.folder / RECORD, Record)

    @cached_property
    def spec(self) -> BoxSpec:
        return decode_spec(self.record.name, self.record.spec)

    @property
    def state(self) -> str:
        if self._has(_PAUSED):
            return PAUSED
        if not self._has(_STARTED):
            return STARTING
        if self._has(_PORTS) and process.is_running(self.folder):
            return RUNNING
        last_run = process.log_end(self.folder).rpartition(_START_NOTICE)[2]
        return EXPIRED if EXPIRED_NOTICE in last_run else STOPPED

    @property
    def ports(self) -> list[int]:
        return store.read(self.folder / _PORTS, list[int])

    @property
    def needs_recovery(self) -> bool:
        return self._has(_CHANGING) and not process.is_locked(self.folder / _LOCK)

    @contextmanager
    def changing(self, deadline: Deadline) -> Iterator[None]:
        """One change at a time. If it fails, or this process is killed, the machine recovers."""
        with self.locked(deadline), self._guarded():
            if self._has(_CHANGING):
                self._recover()
            (self.folder / _CHANGING).touch()
            try:
                yield
            except BaseException:
                with suppress(EngineError, OSError):
                    self._recover()
                raise
            (self.folder / _CHANGING).unlink()

    @contextmanager
    def locked(self, deadline: Deadline) -> Iterator[None]:
        with locked(self.folder / _LOCK, deadline):
            # Whoever held the lock may have changed the record, or removed the machine.
            self.record = store.read(self.folder / RECORD, Record)
            yield

    def recover(self) -> None:
        with suppress(FileNotFoundError), self.locked(Deadline(0)):
            if self._has(_CHANGING):
                self._recover()

    def start(self, host: Host, deadline: Deadline) -> None:
        """A new machine that was given memory goes on from it. Any other boots from its disk."""
        origin = self.folder / memory.FOLDER
        resumes = origin.exists() and not self._has(_STARTED)
        with self.running(host, origin if resumes else None, deadline) as monitor:
            if resumes:
                # Were this start cut short, the memory would no longer fit the disk.
                self._drop_saved(memory.FOLDER)
                monitor.call("cont")
                with self._guest(deadline) as guest:
                    guest.renew(self._env(host))
            # Until now it would have answered with its parent's identity.
            self._publish(monitor, (), deadline)
        (self.folder / _STARTED).touch()

    @contextmanager
    def running(self, host: Host, saved: Path | None, deadline: Deadline) -> Iterator[Monitor]:
        """Start QEMU. With saved memory the guest is left stopped, and without it, it boots."""
        self._clear()
        if saved is None:
            with (self.folder / RAM).open("wb") as ram:
                ram.truncate(self.record.hardware.memory)
        else:
            os.link(saved / RAM, self.folder / RAM)
        store.write(self.folder / _HOST, host, durable=False)
        process.mark_log(self.folder, _START_NOTICE)
        try:
            top = layers.names(self.folder)[-1]
            with self._qemu(
                host, self.command(host, top, boots=saved is None), deadline
            ) as monitor:
                if saved is None:
                    self._boot(host, deadline)
                else:
                    memory.load(self.folder, saved, monitor, deadline)
                yield monitor
        except EngineError as error:
            process.kill(self.folder)
            last_run = process.log_end(self.folder).rpartition(_START_NOTICE)[2]
            ending = " | ".join(filter(None, map(str.strip, last_run.splitlines()[-8:])))
            cause = f"{error.message}; its log ends: {ending or '(nothing)'}"
            if isinstance(error, memory.LoadError):
                raise memory.cannot_resume(self.record.name, cause, self._advice) from None
            raise EngineError(cause) from None

    def command(self, host: Host, layer: str, *, boots: bool) -> list[str]:
        return command_line(host, self.record.hardware, layer, boots=boots)

    def stop(self) -> None:
        if self.state == RUNNING:
            # A guest that does not answer is switched off.
            with suppress(EngineError):
                with self._guest(Deadline(_STOP_LIMIT_S / 4)) as guest:
                    guest.stop()
                process.wait_for_end(self.folder, _STOP_LIMIT_S)
        self._clear()
        self._drop_saved(_PAUSED)

    def pause(self, deadline: Deadline) -> None:
        needs, saving = self._running_needs(), self.folder / _PAUSING
        memory.begin_save(self.folder, saving, needs, deadline)
        with connected(self.folder) as monitor, self._guest(deadline) as guest:
            guest.freeze()
            monitor.call("stop")
            memory.finish_save(self.folder, saving, needs, monitor)
        store.sync(saving)
        deadline.raise_if_cancelled()
        saving.rename(self.folder / _PAUSED)
        self._clear()

    def resume(self, host: Host, deadline: Deadline) -> None:
        saved = self.folder / _PAUSED
        memory.check_resumable(saved, self.needs(host), self.record.name, self._advice)
        with self.running(host, saved, deadline) as monitor:
            self._publish(monitor, store.read(self.folder / _LAST_PORTS, list[int]), deadline)
        with reattaching(self.folder, deadline):
            # The saved memory fits the disk only until the guest runs again.
            self._drop_saved(_PAUSED)
            store.sync_names(self.folder)
            self._go_on(deadline)

    def capture(self, target: Path, deadline: Deadline, *, with_memory: bool) -> None:
        """Give `target` this machine's disk as it is now and, if asked, its memory."""
        state, saved = self.state, target / memory.FOLDER
        if state == RUNNING:
            with connected(self.folder) as monitor:
                self.capture_running(monitor, target, deadline, with_memory=with_memory)
            return
        if with_memory and state != PAUSED:
            raise EngineError(f"the box {self.record.name} is {state}, so it has no memory")
        layers.merge_if_deep(self.folder, None, deadline)
        shared = layers.names(self.folder)
        layers.add(self.folder, self.record.hardware.disk)
        store.link(self.folder, target, (*images.FILES, *shared))
        if with_memory:
            saved.mkdir()
            store.link(self.folder / _PAUSED, saved, memory.FILES)

    def capture_running(
        self, monitor: Monitor, target: Path, deadline: Deadline, *, with_memory: bool
    ) -> None:
        needs, saved = self._running_needs(), target / memory.FOLDER
        layers.merge_if_deep(self.folder, monitor, deadline)
        if with_memory:
            memory.begin_save(self.folder, saved, needs, deadline)
        shared = layers.names(self.folder)
        top = layers.add(self.folder, self.record.hardware.disk)
        with self._guest(deadline) as guest:
            guest.freeze()
            monitor.call("stop")
            layers.switch_to(monitor, top)
            if with_memory:
                memory.finish_save(self.folder, saved, needs, monitor)
            monitor.call("cont")
            guest.thaw()
        store.link(self.folder, target, (*images.FILES, *shared))

    def needs(self, host: Host) -> memory.Needs:
        return memory.Needs.of(host, self.record.hardware, self._env(host))

    def forward(self, monitor: Monitor, wanted: Sequence[int] = ()) -> list[int]:
        """Ports on this machine's loopback that lead to the guest's."""
        inner = [*API_PORTS, *([] if self.spec.network == "open" else [TUNNEL_PORT])]
        ports = []
        for index, port in enumerate(inner):
            outer = wanted[index] if wanted and is_free(wanted[index]) else spare_port()
            if refusal := monitor.call_human(
                f"hostfwd_add {NETWORK} tcp:127.0.0.1:{outer}-:{port}"
            ):
                raise EngineError(f"QEMU cannot listen on port {outer}: {refusal}")
            ports.append(outer)
        return ports

    @contextmanager
    def _qemu(self, host: Host, command: Sequence[str], deadline: Deadline) -> Iterator[Monitor]:
        is_open, scale = self.spec.network == "open", self._env(host).get("BOX_TIME_SCALE", "1")
        with Network(self.folder, is_open=is_open, time_scale=scale) as network:
            self._network = network
            process.start(self.folder, [*command, *network.options], deadline, network.descriptors)
            with connected(self.folder) as monitor:
                yield monitor

    def _publish(self, monitor: Monitor, wanted: Sequence[int], deadline: Deadline) -> None:
        ports = self.forward(monitor, wanted)
        if self._network is not None:
            self._network.attach(ports[-1], deadline)
        for name in (_LAST_PORTS, _PORTS):
            store.write(self.folder / name, ports, durable=False)

    @property
    def _advice(self) -> str:
        """For when its memory cannot be resumed."""
        if not self._has(_PAUSED):
            return memory.FILES_ONLY
        return f"`box stop {self.record.name}` drops its memory and keeps its files"

    def _boot(self, host: Host, deadline: Deadline) -> None:
        image = store.read(self.folder / images.CONFIG, images.ImageConfig)
        with self._guest(deadline) as guest:
            guest.start(
                env=self._env(host),
                argv=image.argv,
                user=self.spec.user or _BOX_USER,
                workdir=image.workdir,
                open_network=self.spec.network == "open",
            )

    def _env(self, host: Host) -> dict[str, str]:
        image = store.read(self.folder / images.CONFIG, images.ImageConfig)
        slow = {"BOX_TIME_SCALE": _EMULATED_TIME_SCALE} if host.accelerator == "tcg" else {}
        return {**slow, **image.env, **self.record.env}

    def _running_needs(self) -> memory.Needs:
        """QEMU may have been upgraded since this one started."""
        return self.needs(store.read(self.folder / _HOST, Host))

    def _recover(self) -> None:
        if self.state == RUNNING:
            # A machine that has hung must still let `stop` and `gc` through.
            with suppress(EngineError):
                self._go_on(Deadline(_RECOVERY_LIMIT_S))
        if self.state != RUNNING:
            self._clear()
        shutil.rmtree(self.folder / _PAUSING, ignore_errors=True)
        (self.folder / _CHANGING).unlink()

    def _go_on(self, deadline: Deadline) -> None:
        with connected(self.folder) as monitor:
            monitor.call("cont")
        with self._guest(deadline) as guest:
            guest.thaw()

    def _clear(self) -> None:
        process.kill(self.folder)
        for name in (_PORTS, RAM):
            (self.folder / name).unlink(missing_ok=True)

    def _drop_saved(self, name: str) -> None:
        with suppress(FileNotFoundError):
            (self.folder / name).rename(self.folder / _PAUSING)
        shutil.rmtree(self.folder / _PAUSING, ignore_errors=True)

    def _has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def _guest(self, deadline: Deadline) -> Guest:
        with process.short_path(self.folder) as near:
            return Guest(near / CONTROL_SOCKET, deadline)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Otherwise a killed launcher would leave the guest stopped until the next `box gc`."""
        guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, sys.executable, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            yield
        finally:
            guard.communicate(b"\n")
