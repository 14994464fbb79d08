"""What callers can do with commands."""

import asyncio
import base64
import os
import shlex
import signal
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any

from msgspec import structs

from box_common.config.settings import Settings
from box_common.files.jail import Jail
from box_common.files.workspace import restore_workspace
from box_common.process.budget import SMALL_BYTES
from box_exec.jobs.command import Command
from box_exec.jobs.job import Job
from box_exec.jobs.pid_limit import PidLimit
from box_exec.jobs.pipes import UNREAD_INPUT
from box_exec.jobs.spawn import Spawner, spawn_failure
from box_exec.jobs.table import JobTable
from box_exec.jobs.variables import check_environment
from box_wire import jobs as wire
from box_wire.errors import ApiError, Code

HangUp = Callable[[], Coroutine[Any, Any, None]]
"""Returns when the caller has gone."""

_MAX_WAIT_MS = 1 << 40
_STDIN_TIMEOUT_S = 10
_UNWATCHED_S = 0.01


class Jobs(AbstractAsyncContextManager["Jobs"]):
    def __init__(
        self, settings: Settings, jail: Jail, spawner: Spawner, table: JobTable, pid_limit: PidLimit
    ) -> None:
        self._settings = settings
        self._jail = jail
        self._spawner = spawner
        self._table = table
        self._pid_limit = pid_limit

    async def __aexit__(self, *_: object) -> None:
        self._table.close()

    async def run(
        self, request: wire.ExecRequest, hang_up: HangUp | None = None
    ) -> wire.ExecResult:
        """Run a command for its result. It is stopped if this is cancelled, or at `hang_up`."""
        job = await self.run_job(request, hang_up)
        return job.with_output(job.summary(with_status=request.wait_ms is not None))

    async def run_job(self, request: wire.ExecRequest, hang_up: HangUp | None) -> Job:
        """Like `run`, but the output stays in the job."""
        job = await self.start(request)
        if job.outcome is not None and job.outcome.failure:
            raise ApiError(Code.EXEC_FAILED, job.outcome.failure)
        await wait_for_job(job, request.wait_ms, hang_up)
        return job

    async def detach(self, request: wire.ExecRequest) -> wire.ExecResult:
        job = await self.start(request)
        return structs.replace(job.summary(), status="running", duration_ms=0)

    async def start(self, request: wire.ExecRequest, *, streamed: bool = False) -> Command:
        """Raises for a bad request. If the spawn fails, returns a job that has already ended."""
        argv = _argv(request.command)
        check_environment(request.env)
        if request.wait_ms is not None and (streamed or request.detach):
            raise ApiError(Code.INVALID_REQUEST, "wait_ms goes with neither detach nor a stream")
        stdin = _decode("stdin", request.stdin or "", request.stdin_encoding or request.encoding)
        timeout_s = self._table.timeout_s(request.timeout_ms, request.no_timeout)
        await self._room_for(stdin)
        cwd = await self.working_directory(request.cwd)
        account = await self._spawner.account(request.user)
        shown = request.command if isinstance(request.command, str) else shlex.join(argv)

        def new_job() -> Command:
            spec = self._table.admit(
                request.exec_id,
                shown,
                cwd=cwd,
                timeout_s=timeout_s,
                encoding=request.encoding,
                streamed=streamed,
                pty=request.pty,
            )
            job = Command(spec, self._spawner)
            job.detached = request.detach and not streamed
            return job

        async def attempt() -> Command:
            job, has_input = new_job(), request.stdin is not None or request.stdin_open
            size = request.cols, request.rows
            job.start(argv, request.env, has_input=has_input, size=size, account=account)
            return job

        try:
            self._table.add(job := await self._pid_limit.retry(attempt))
        except OSError as error:
            self._table.add(job := new_job())
            job.fail(spawn_failure(argv[0], cwd, error), error.errno)
        if request.stdin is not None:
            job.write(stdin, eof=not request.stdin_open)
        return job

    async def working_directory(self, cwd: str) -> str:
        if not cwd:
            restore_workspace(self._settings.workspace)
            return str(self._settings.workspace)
        try:
            return str(await asyncio.to_thread(self._jail.folder, cwd))
        except ApiError as error:
            if error.code is Code.NOT_FOUND:
                raise ApiError(Code.INVALID_REQUEST, f"cwd: {error.message}") from None
            raise

    def to_follow(self, exec_id: str, after: int) -> Job:
        job = self._table.get(exec_id)
        if after > job.last_seq:
            cause = f"after: the last event of {exec_id} so far is {job.last_seq}, not {after}"
            raise ApiError(Code.INVALID_REQUEST, cause)
        return job

    async def get(self, exec_id: str, wait_ms: int) -> Job:
        job = self._table.get(exec_id)
        if wait_ms:
            await job.wait(wait_ms / 1000)
        return job

    def list(self) -> wire.JobList:
        return wire.JobList([job.info() for job in self._table.all()])

    def cancel(self, exec_id: str) -> wire.Cancelled:
        job = self._table.get(exec_id)
        if job.outcome is not None and not job.detached:
            raise ApiError(Code.NOT_FOUND, f"cannot cancel {exec_id}: it has ended")
        running = job.outcome is None
        job.stop()
        return wire.Cancelled(exec_id, running)

    async def write(self, exec_id: str, request: wire.StdinRequest) -> None:
        job = self._running_command(exec_id, "write to")
        data = _decode("data", request.data, request.encoding or job.spec.encoding)
        await self._room_for(data)
        try:
            async with asyncio.timeout(_STDIN_TIMEOUT_S):
                await job.room_for_input()
        except TimeoutError:
            cause = f"cannot write to {exec_id}: it has not read its earlier input"
            raise ApiError(Code.BUSY, cause) from None
        if not job.takes_input:
            cause = f"cannot write to {exec_id}: its stdin is closed (stdin_open keeps it open)"
            raise ApiError(Code.CONFLICT, cause)
        job.write(data, eof=request.eof)

    def signal(self, exec_id: str, request: wire.SignalRequest) -> None:
        number = _signal_number(request.signal)
        self._running_command(exec_id, "signal").send_signal(number)

    def resize(self, exec_id: str, request: wire.ResizeRequest) -> None:
        self._running_command(exec_id, "resize").resize(request.cols, request.rows)

    def slots(self) -> wire.Slots:
        return wire.Slots(len(self._table.running), self._settings.max_concurrent_execs)

    def counts(self) -> wire.ExecCounts:
        slots = self.slots()
        groups = len(self._spawner.children)
        return wire.ExecCounts(slots.current, slots.max, self._table.started, groups)

    async def _room_for(self, data: bytes) -> None:
        """Wait for memory to queue input. Until then, the request body's charge covers it."""
        if len(data) > SMALL_BYTES:
            await self._spawner.budget.charge(UNREAD_INPUT).reserve(0)

    def _running_command(self, exec_id: str, verb: str) -> Command:
        job = self._table.get(exec_id)
        if job.outcome is not None:
            raise ApiError(Code.CONFLICT, f"cannot {verb} {exec_id}: it has ended")
        if not isinstance(job, Command):
            cause = f"cannot {verb} {exec_id}: a run in a persistent shell can only be cancelled"
            raise ApiError(Code.CONFLICT, cause)
        return job


async def wait_for_job(job: Job, wait_ms: int | None, hang_up: HangUp | None) -> None:
    """Wait for a job on a caller's behalf. One that outlasts `wait_ms` becomes detached."""
    watcher: asyncio.TimerHandle | asyncio.Task[None] | None = None

    async def stop_at(hang_up: HangUp) -> None:
        await hang_up()
        job.stop()

    def watch(hang_up: HangUp) -> None:
        nonlocal watcher
        watcher = asyncio.create_task(stop_at(hang_up))

    if hang_up is not None:
        # Most commands have ended by then, and need no task.
        watcher = asyncio.get_running_loop().call_later(_UNWATCHED_S, watch, hang_up)
    try:
        await job.wait(None if wait_ms is None else min(wait_ms, _MAX_WAIT_MS) / 1000)
    except asyncio.CancelledError:
        job.stop()
        raise
    finally:
        if watcher is not None:
            watcher.cancel()
    job.detached = job.outcome is None


def count_open_fds() -> int | None:
    try:
        return len(os.listdir("/proc/self/fd")) - 1
    except OSError:
        return None


def _argv(command: str | list[str]) -> list[str]:
    if not command or not command[0]:
        raise ApiError(Code.INVALID_REQUEST, "command is empty")
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    if any("\0" in word for word in argv):
        raise ApiError(Code.INVALID_REQUEST, "command holds a NUL")
    return argv


def _decode(field: str, text: str, encoding: wire.Encoding) -> bytes:
    if encoding == "utf8":
        return text.encode()
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise ApiError(Code.INVALID_REQUEST, f"{field} is not base64: {error}") from None


def _signal_number(given: str | int) -> int:
    text = str(given).strip().upper()
    if (named := signal.Signals.__members__.get("SIG" + text.removeprefix("SIG"))) is not None:
        return named
    if text in map(str, range(1, signal.NSIG)):
        return int(text)
    cause = f"unknown signal {text[:40]!r}: give a name or a number, such as SIGINT or 2"
    raise ApiError(Code.INVALID_REQUEST, cause)
