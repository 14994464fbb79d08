"""Launches, starts and resizes boxes on any backend. Everything here blocks."""

import importlib
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from box_client import Box, BoxError, NotReadyError
from box_client.internal import Target
from box_fleet import _capture as capture
from box_fleet._admission import Admission
from box_fleet._backend import (
    EXPIRED,
    PAUSED,
    RUNNING,
    STARTING,
    STOPPED,
    Backend,
    BoxRecord,
    OnPull,
)
from box_fleet._errors import (
    LaunchError,
    NoSuchBoxError,
    NotRunningError,
    SpecError,
    UnsupportedError,
)
from box_fleet._key import Key
from box_fleet._locks import locked
from box_fleet._plan import Origin, make_plan
from box_fleet._snapshot_file import Snapshot
from box_fleet._spec import BoxSpec, check_cpus, check_name, parse_memory, resumable
from box_fleet._startup import run_setup, start_command, why_not_ready
from box_fleet._threads import Deadline

if TYPE_CHECKING:
    from box_fleet._policy import LivePolicy
    from box_fleet._remote.launcher import RemoteLauncher

AnyLauncher: TypeAlias = "Launcher | RemoteLauncher"

log = logging.getLogger("box_fleet")

BACKENDS = {
    "local": ("box_fleet._local.backend", "LocalBackend"),
    "docker": ("box_fleet._docker.backend", "DockerBackend"),
    "kubernetes": ("box_fleet._kubernetes.backend", "KubernetesBackend"),
    "vm": ("box_fleet._vm.backend", "VmBackend"),
}
READY_LIMIT_S = 120.0
CALL_LIMIT_S, RETRIES = 60, 6
_LOG_LINES_IN_ERROR = 8


def chosen_backend() -> str | None:
    return os.environ.get("BOX_BACKEND", "").strip().lower() or None


def open_launcher(
    backend: str, budget: int | None, queue_s: float, options: dict[str, Any]
) -> AnyLauncher:
    if backend != "remote":
        return Launcher(backend, budget, queue_s, options)
    if budget is not None:
        raise UnsupportedError("a server keeps its own budget: `box serve --memory-budget SIZE`")
    from box_fleet._remote.launcher import RemoteLauncher

    return RemoteLauncher(**options)


@dataclass(frozen=True)
class RunningBox:
    """A running box, with its addresses and token."""

    record: BoxRecord
    target: Target = field(repr=False)
    retries: int | None = None
    """Set for a box behind a server, so that its clients wait out the server's restart."""

    def client(self, timeout_s: float = CALL_LIMIT_S, retries: int = RETRIES) -> Box:
        return Box(self.target, timeout_s, retries)


class Launcher:
    def __init__(
        self, backend: str, budget: int | None, queue_s: float, options: dict[str, Any]
    ) -> None:
        if backend not in BACKENDS:
            raise SpecError(f"there is no backend {backend!r}: use {', '.join(BACKENDS)}, remote")
        if backend == "vm" and sys.platform == "win32":
            raise UnsupportedError("the vm backend needs Linux or macOS: on Windows, use WSL 2")
        module, name = BACKENDS[backend]
        self.key = Key()
        self.backend: Backend = getattr(importlib.import_module(module), name)(
            self.key.owner, **options
        )
        lock = self.key.path.with_name(f"{backend}.lock")
        self._admission = Admission(self.backend, budget, queue_s, lock)

    def find(self, name: str) -> BoxRecord:
        for record in self.backend.boxes(check_name(name)):
            return record
        raise NoSuchBoxError(f"you have no {self.backend.name} box named {name}: see `box ls`")

    def refresh(self, record: BoxRecord) -> BoxRecord:
        """The same box, never a later one with its name."""
        for found in self.backend.boxes(record.name):
            if found.id == record.id:
                return found
        raise NoSuchBoxError(f"the box {record.name} has been removed")

    def reach(self, record: BoxRecord) -> RunningBox:
        check_running(record)
        token = self.key.token(record.id)
        return RunningBox(record, Target(*self.backend.addresses(record), token, token))

    def launch(
        self,
        spec: BoxSpec,
        deadline: Deadline,
        on_pull: OnPull | None = None,
        origin: Origin | None = None,
    ) -> RunningBox:
        if spec.disk is not None and not self.backend.limits_disk:
            raise UnsupportedError(
                f"the {self.backend.name} backend cannot limit a box's disk: use the vm backend"
            )
        origin = origin or Origin()
        if spec.snapshot and self.backend.keeps_memory and origin.resumes is None:
            saved = self.backend.snapshots.get(spec.snapshot)
            if saved.has_memory:
                spec, origin = resumable(spec, saved.spec), origin._replace(resumes=True)
        plan = make_plan(spec, self.key, on_pull, origin)
        self.backend.prepare(plan, deadline)
        try:
            with self._admission.room_for(spec, deadline):
                deadline.raise_if_cancelled()
                self.backend.create(plan)
            deadline.restart()
            record = self.find(plan.name)
            deadline.raise_if_cancelled()
            self.backend.start(record, deadline)
            return self.finish_launch(record, spec, deadline, resumes=plan.resumes)
        except BaseException:
            self._discard(plan.id)
            raise

    def finish_launch(
        self, record: BoxRecord, spec: BoxSpec, deadline: Deadline, *, resumes: bool
    ) -> RunningBox:
        """Wait for a box that was started, and run what of its spec has not run yet."""
        running = self._wait_until_ready(record, deadline)
        if resumes:
            # Its parent's `command` runs on, and its parent's setup has the usual id.
            setup_id = f"exec-setup-{record.id[:8]}"
            return _run_startup(running, replace(spec, command=None), deadline, setup_id)
        return _run_startup(running, spec, deadline)

    def fork(self, record: BoxRecord, changes: dict[str, Any], deadline: Deadline) -> RunningBox:
        return capture.fork(self, record, changes, deadline, Origin())

    def snapshot(
        self, record: BoxRecord, name: str | None, memory: bool, deadline: Deadline
    ) -> Snapshot:
        return capture.snapshot(self, record, name, memory, deadline)

    def gc(self, stopped: bool, older_than_s: float, dry_run: bool) -> list[str]:
        def is_garbage(box: BoxRecord) -> bool:
            age_s = time.time() - box.created_at.timestamp()
            stalled = box.state == STARTING and age_s >= older_than_s
            return stalled or box.state == EXPIRED or (stopped and box.state == STOPPED)

        removed = []
        garbage = filter(is_garbage, self.backend.boxes())
        for listed in sorted(garbage, key=lambda box: box.created_at):
            # Removing many takes a while, and somebody may have started this one again.
            for box in filter(is_garbage, self.backend.boxes(listed.name)):
                if not dry_run:
                    self.backend.remove(box.id)
                removed.append(f"{box.state} box {box.name}")
        return removed + self.backend.sweep(older_than_s, dry_run=dry_run)

    def remove(self, record: BoxRecord) -> None:
        self.backend.remove(record.id)

    def discard(self, record: BoxRecord) -> None:
        """Remove a box after a failure, without masking that failure with another."""
        self._discard(record.id)

    def _discard(self, box_id: str) -> None:
        try:
            self.backend.remove(box_id)
        except (BoxError, OSError) as error:
            log.info("cannot remove the box %s now, so `box gc` must: %s", box_id, error)

    def pause(self, record: BoxRecord, deadline: Deadline) -> None:
        record = self.refresh(record)
        if record.state != PAUSED:
            self.backend.pause(self.reach(record).record, deadline)

    def resume(self, record: BoxRecord, deadline: Deadline) -> RunningBox:
        record = self.refresh(record)
        if record.state != PAUSED:
            return self.reach(record)
        if self._admission.counts(record):
            self.backend.resume(record, deadline)
        else:
            with self._admission.room_for(record.spec, deadline, record.id):
                deadline.restart()
                self.backend.resume(record, deadline)
        return self._wait_until_ready(record, deadline)

    def stop(self, record: BoxRecord, deadline: Deadline) -> None:
        if record.state == PAUSED and not self.backend.pause_frees_memory:
            # A frozen process cannot save its work.
            self.backend.resume(record, deadline)
            record = self.refresh(record)
        self.check_files_are_kept(record)
        deadline.raise_if_cancelled()
        self.backend.stop(record)

    def check_files_are_kept(self, record: BoxRecord) -> None:
        if record.state == RUNNING:
            self.backend.check_files_are_kept(record, lambda: self.reach(record).client())

    def start(self, record: BoxRecord, deadline: Deadline) -> RunningBox:
        if record.state == PAUSED:
            return self.resume(record, deadline)
        with self._admission.room_for(record.spec, deadline, record.id):
            deadline.restart()
            self.backend.start(record, deadline)
        return _run_startup(self._wait_until_ready(record, deadline), record.spec, deadline)

    def policy(self, record: BoxRecord) -> "LivePolicy":
        return self.backend.policy(_with_policy(record))

    def change_policy(self, record: BoxRecord, change: Callable[["LivePolicy"], None]) -> None:
        # Two changes at once would each start from the same policy, and one would be lost.
        with locked(self.key.path.with_name("policy.lock"), Deadline(READY_LIMIT_S)):
            self.backend.change_policy(_with_policy(record), change)

    def resize(
        self, record: BoxRecord, cpus: float | None, memory: int | str | None, deadline: Deadline
    ) -> None:
        if cpus is None and memory is None:
            raise SpecError("nothing to resize: give cpus, memory or both")
        cpus = None if cpus is None else check_cpus(cpus)
        count = None if memory is None else parse_memory(memory)
        grows = count is not None and count > parse_memory(record.spec.memory or count)
        if grows and self._admission.counts(record):
            with self._admission.room_for(replace(record.spec, memory=count), deadline, record.id):
                self.backend.resize(record, cpus=cpus, memory=count)
        else:
            self.backend.resize(record, cpus=cpus, memory=count)

    def _wait_until_ready(self, record: BoxRecord, deadline: Deadline) -> RunningBox:
        with self._with_log_in_errors(record):
            running = self._still_running(record)
            # A box holds a call until it is up, so a long call would outlast a short limit.
            call_limit_s = min(self.backend.probe_limit_s, max(deadline.timeout_s, 0.01))
            with running.client(timeout_s=call_limit_s, retries=0) as box:
                while (cause := why_not_ready(box, record.spec)) is not None:
                    deadline.raise_if_cancelled()
                    self._still_running(record)
                    if not deadline.left_s:
                        raise NotReadyError(f"not ready in {deadline.timeout_s:g} s: {cause}")
        return running

    def _still_running(self, record: BoxRecord) -> RunningBox:
        record = self.refresh(record)
        if record.state != RUNNING:
            raise NotRunningError(f"its state is now {record.state}")
        return self.reach(record)

    @contextmanager
    def _with_log_in_errors(self, record: BoxRecord) -> Iterator[None]:
        try:
            yield
        except BoxError as error:
            lines: list[str] = []
            with suppress(BoxError):
                lines += self.backend.logs(record, tail=_LOG_LINES_IN_ERROR, follow=False)
            ending = f"; its log ends: {' | '.join(lines)}" if lines else ""
            raise LaunchError(f"cannot start {record.name}: {error.message}{ending}") from None


def check_running(record: BoxRecord) -> None:
    if record.state != RUNNING:
        step = f"`box start {record.name}` starts it"
        if record.state == PAUSED:
            step = f"`box resume {record.name}` lets it go on"
        elif record.backend == "kubernetes":
            step = f"see `box logs {record.name}`"
        raise NotRunningError(f"the box {record.name} is {record.state}: {step}")


def _with_policy(record: BoxRecord) -> BoxRecord:
    """`open` and `none` hold for a box's whole life, so that a listing can be trusted."""
    if isinstance(network := record.spec.network, str):
        raise UnsupportedError(
            f"the network of {record.name} is `{network}`, which has no policy: "
            f"`box fork {record.name} --network FILE` makes a copy that has one"
        )
    return record


def _run_startup(
    running: RunningBox, spec: BoxSpec, deadline: Deadline, setup_id: str = "exec-setup"
) -> RunningBox:
    if spec.setup or spec.command:
        with running.client() as box:
            run_setup(box, running.record.name, spec, deadline, setup_id)
            start_command(box, running.record.name, spec)
    return running
