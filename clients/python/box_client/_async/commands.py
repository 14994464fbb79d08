"""Methods of the box itself that run commands."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Unpack

from box_client import _jobs
from box_client._async.area import AsyncArea
from box_client._async.streams import AsyncExecStream, cancel_job, cancelling, run_job
from box_client._functions import source_of
from box_client._jobs import Command, ExecOptions
from box_client.errors import BadResponseError, CommandFailedError, InvalidRequestError, RemoteError
from box_wire import values
from box_wire.jobs import ExecBusy, ExecMetrics, ExecResult
from box_wire.shells import CallResult


class AsyncCommands(AsyncArea):
    async def exec(
        self,
        command: Command,
        *,
        detach: bool = False,
        wait_ms: int | None = None,
        check: bool = False,
        **options: Unpack[ExecOptions],
    ) -> ExecResult:
        """Run a command: a list is an argv, and a string goes to `/bin/sh -c`.

        With `detach` this returns at once, and with `wait_ms` after at most that long; the job
        then goes on in `box.jobs`. With `check`, a failure raises CommandFailedError. Cancelling
        or interrupting the call stops the command.
        """
        body = _jobs.exec_body(command, options, detach=detach or None, wait_ms=wait_ms)
        result = await run_job(self._exec, "/v1/exec", body, ExecResult)
        if check and result.status != "running" and not result.ok:
            raise CommandFailedError(result)
        return result

    @asynccontextmanager
    async def exec_stream(
        self, command: Command, **options: Unpack[ExecOptions]
    ) -> AsyncIterator[AsyncExecStream]:
        """Run a command and iterate over its events, uncut. Leaving before its end stops it."""
        body = _jobs.exec_body(command, options)
        stream = AsyncExecStream(self._exec, body["exec_id"], 0, owner=True)
        async with cancelling(self._exec, stream.exec_id):
            await stream._open("POST", "/v1/exec/stream", body=body)
        try:
            yield stream
        finally:
            try:
                if stream.exit is None:
                    await cancel_job(self._exec, stream.exec_id)
            finally:
                await stream._close()

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run a self-contained function in the box's Python, and return its value.

        Arguments and the value are plain data. What the function raises comes as RemoteError.
        There is no time limit; cancelling or interrupting the call interrupts the function.
        """
        return (await self.call_with(function, args, kwargs, no_timeout=True)).value

    async def call_with(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        timeout_ms: int | None = None,
        no_timeout: bool = False,
        exec_id: str | None = None,
    ) -> CallResult:
        """Like `call`, with a command's options. The result has `value`, `stdout` and `stderr`."""
        source = source_of(function)
        try:
            packed_args = values.pack(list(args))
            packed_kwargs = {name: values.pack(value) for name, value in (kwargs or {}).items()}
        except (TypeError, RecursionError) as error:
            raise InvalidRequestError(f"bad argument for {function.__name__}: {error}") from None
        body = _jobs.job_body(
            source=source,
            name=function.__name__,
            args=packed_args,
            kwargs=packed_kwargs,
            cwd=cwd,
            timeout_ms=timeout_ms,
            no_timeout=no_timeout,
            exec_id=exec_id,
        )
        takes_s = None if timeout_ms is None else timeout_ms / 1000
        async with cancelling(self._exec, body["exec_id"]):
            result = await self._exec.call(
                "POST", "/v1/python/call", CallResult, body=body, takes_s=takes_s
            )
        if result.error is not None and not (result.timed_out or result.cancelled):
            raise RemoteError(result.error.type, result.error.message, result.error.traceback)
        if not result.returned:
            raise CommandFailedError(result)
        try:
            result.value = values.unpack(result.value)
        except (TypeError, ValueError, RecursionError) as error:
            raise BadResponseError(f"cannot read the function's value: {error}") from None
        return result

    async def busy(self) -> ExecBusy:
        """Whether every slot for commands is taken."""
        return await self._exec.call("GET", "/v1/busy", ExecBusy)

    async def metrics(self) -> ExecMetrics:
        """The exec daemon's counters."""
        return await self._exec.call("GET", "/v1/metrics", ExecMetrics)
