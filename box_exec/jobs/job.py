"""The job: one event log and one outcome behind every way to run something."""

import asyncio
import errno
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from signal import SIGKILL
from typing import TypeVar

from msgspec import structs

from box_common.files.jail import printable
from box_exec.jobs.log import EventLog, Stream, whole_characters
from box_exec.jobs.spawn import Spawner
from box_wire import jobs as wire
from box_wire.times import rfc3339

MIN_OUTPUT_BYTES = 16 * 1024
"""This much of each stream is kept, however short of memory the box is."""
_MIB = 1 << 20
_REPLAY_BYTES = _MIB
# A broken connection loses what is in both ends' socket buffers: up to 10 MiB on Linux.
_STREAMED_REPLAY_BYTES = 16 * _MIB
_MAX_UNDELIVERED_BYTES = _MIB
_MAX_UNDELIVERED_EVENTS = 4096
_BATCH_EVENTS = 512
_READER_TIMEOUT_S = 300

R = TypeVar("R", bound=wire.ExecResult)


class Stop(Enum):
    TIMEOUT = auto()
    CANCEL = auto()


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None = None
    signal: str | None = None
    output_complete: bool = False
    oom_killed: bool = False
    failure: str | None = None
    """Why it could not start."""
    start_errno: str | None = None

    @property
    def was_killed(self) -> bool:
        """Whether SIGKILL ended the process, or the last command that its shell ran."""
        return self.signal == "SIGKILL" or self.exit_code == 128 + SIGKILL


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    exec_id: str
    command: str
    cwd: str
    timeout_s: float | None
    max_output_bytes: int
    encoding: wire.Encoding = "utf8"
    streamed: bool = False
    pty: bool = False


@dataclass(eq=False)
class _Reader:
    seq: int


class Job(ABC):
    """Subclasses report through `begin`, `emit` and `finish`, and know how to stop the work."""

    def __init__(self, spec: JobSpec, spawner: Spawner) -> None:
        self.spec = spec
        self.budget = spawner.budget
        self._spawner = spawner
        self.id = spec.exec_id
        self.cwd = printable(spec.cwd)
        self.pid: int | None = None
        self.detached = False
        self.batch_bytes = 256 * 1024
        self.outcome: Outcome | None = None
        self.stopped: Stop | None = None
        self.on_finish: Callable[[Job], None] | None = None
        self.on_release: Callable[[Job], None] | None = None
        """Called when it has ended and its last user lets go."""
        self.log = EventLog(
            spec.max_output_bytes, _STREAMED_REPLAY_BYTES if spec.streamed else _REPLAY_BYTES
        )
        self._loop = asyncio.get_running_loop()
        self._started_at = time.time()
        self._began = time.monotonic()
        self._ended: float | None = None
        self._earlier_oom_kills = spawner.oom.kills()
        self._partial_character = [b"", b""]
        self._deadline: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()
        self._finished = asyncio.Event()
        self._users = 0
        self._readers: list[_Reader] = []
        """A streamed job is paused while the first of these is behind."""
        self._has_backpressure = spec.streamed
        self.log.delivered = 0 if spec.streamed else None
        self._reader_timeout: asyncio.TimerHandle | None = None

    @abstractmethod
    def _interrupt(self) -> None:
        """Begin to end the work. `finish` must follow within a bounded time."""

    def _set_paused(self, paused: bool) -> None:  # noqa: B027 - only streamed jobs pause
        """Stop or resume the flow of output."""

    @property
    def status(self) -> str:
        return "running" if self.outcome is None else "error" if self.outcome.failure else "done"

    @property
    def in_use(self) -> bool:
        return self._users > 0

    @property
    def held_bytes(self) -> int:
        return self.log.held_bytes

    def shrink(self, cap: int) -> None:
        if self.outcome is not None and not self._readers:
            self.log.delivered = None
        self.log.shrink(cap)

    @contextmanager
    def using(self) -> Iterator[None]:
        """Inside this block, the job's output is cut only if the box is short of memory."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users and self.outcome is not None and self.on_release is not None:
                # This is deferred, so that a caller who waited can take the result first.
                self._loop.call_soon(self.on_release, self)

    def begin(self, pid: int) -> None:
        self.pid = pid
        self.log.reserve()
        if self.spec.timeout_s is not None:
            self._deadline = self._loop.call_later(self.spec.timeout_s, self.stop, Stop.TIMEOUT)
        self._start_reader_timeout()
        self._notify()

    def emit(self, stream: Stream, data: bytes) -> None:
        if self.spec.encoding == "utf8":
            data = self._partial_character[stream] + data
            end = whole_characters(data)
            data, self._partial_character[stream] = data[:end], data[end:]
        if data:
            self.log.append(stream, data)
            self._notify()
            if self._has_backpressure:
                self._apply_backpressure()

    def finish(self, outcome: Outcome) -> None:
        for stream in Stream:
            if self._partial_character[stream]:
                self.log.append(stream, self._partial_character[stream])
        for timer in (self._deadline, self._reader_timeout):
            if timer is not None:
                timer.cancel()
        if outcome.was_killed and not self.stopped:
            oom_killed = self._spawner.oom.kills() > self._earlier_oom_kills
            outcome = replace(outcome, oom_killed=oom_killed)
        self.outcome, self._ended = outcome, time.monotonic()
        self._finished.set()
        self._notify()
        if self.on_finish is not None:
            self.on_finish(self)

    def fail(self, message: str, number: int | None = None) -> None:
        self.emit(Stream.STDERR, message.encode(errors="replace") + b"\n")
        self.finish(Outcome(failure=message, start_errno=errno.errorcode.get(number or 0)))

    def stop(self, reason: Stop = Stop.CANCEL) -> None:
        if self.outcome is None and self.stopped is None:
            self.stopped = reason
            self._interrupt()

    def cancel_timeout(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()

    async def wait(self, timeout_s: float | None = None) -> None:
        """Return when the job has ended, or the time is up."""
        with self.using():
            if timeout_s is None:
                await self._finished.wait()
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await self._finished.wait()

    def summary(self, *, with_status: bool = True) -> wire.ExecResult:
        """The result without its output."""
        outcome = self.outcome or Outcome()
        return wire.ExecResult(
            stdout="",
            stderr="",
            exit_code=outcome.exit_code,
            timed_out=self.stopped is Stop.TIMEOUT,
            duration_ms=self._duration_ms(),
            truncated=self.status == "done" and not outcome.output_complete,
            output_complete=outcome.output_complete,
            cwd=self.cwd,
            exec_id=self.id,
            status=self.status if with_status else None,
            detached=self.detached,
            signal=outcome.signal,
            cancelled=self.stopped is Stop.CANCEL,
            oom_killed=outcome.oom_killed,
            encoding=self.spec.encoding,
        )

    def copy_output(self, summary: R, cap: int | None = None) -> tuple[R, bytes, bytes]:
        """The summary, updated to say how the output was cut, then stdout and stderr."""
        text = self.spec.encoding == "utf8"
        stdout, stdout_cut = self.log.view(Stream.STDOUT, text=text, cap=cap)
        stderr, stderr_cut = self.log.view(Stream.STDERR, text=text, cap=cap)
        if stdout_cut is not None or stderr_cut is not None:
            cuts = {"stdout_cut": stdout_cut, "stderr_cut": stderr_cut}
            summary = structs.replace(summary, truncated=True, **cuts)
        return summary, stdout, stderr

    def with_output(self, summary: R) -> R:
        summary, stdout, stderr = self.copy_output(summary)
        return structs.replace(summary, stdout=self._encode(stdout), stderr=self._encode(stderr))

    def info(self) -> wire.JobInfo:
        outcome = self.outcome or Outcome()
        return wire.JobInfo(
            exec_id=self.id,
            command=self.spec.command,
            cwd=self.cwd,
            status=self.status,
            pid=self.pid,
            started_at=rfc3339(self._started_at),
            duration_ms=self._duration_ms(),
            exit_code=outcome.exit_code,
            detached=self.detached,
            pty=self.spec.pty,
            last_seq=self.last_seq,
            signal=outcome.signal,
        )

    @property
    def last_seq(self) -> int:
        return self.log.next_seq - (self.outcome is None)

    async def follow(
        self, after: int = 0, *, resume: bool = False
    ) -> AsyncGenerator[list[wire.ExecEvent], None]:
        """The events after `after`, in batches, through `exit`. A long silence yields `[]`.

        A batch counts as delivered when the next is asked for.
        """
        missed = False
        with self.using(), self._reading(after, resume) as reader:
            while self.outcome is None or reader.seq < self.last_seq:
                if reader.seq >= self.last_seq:
                    try:
                        async with asyncio.timeout(wire.KEEPALIVE_S):
                            await self._changed.wait()
                    except TimeoutError:
                        yield []
                    continue
                batch = self._events_after(reader.seq, missed)
                missed = missed or any(isinstance(event, wire.GapEvent) for event in batch[:2])
                yield batch
                reader.seq = batch[-1].seq
                self._apply_backpressure()

    def _events_after(self, seq: int, missed: bool) -> list[wire.ExecEvent]:
        log, events, size = self.log, list[wire.ExecEvent](), 0
        max_bytes = self.batch_bytes
        if seq == 0 and self.pid is not None:
            events.append(wire.StartedEvent(seq := 1, self.id, self.pid))
        if seq + 1 < log.first_seq:
            events.append(wire.GapEvent(seq + 1, seq := log.first_seq - 1))
            missed = True
        while seq + 1 < log.next_seq and size < max_bytes and len(events) < _BATCH_EVENTS:
            stream, data = log.read(seq := seq + 1)
            kind = wire.StdoutEvent if stream is Stream.STDOUT else wire.StderrEvent
            events.append(kind(seq, self._encode(data), self.spec.encoding))
            size += len(data)
        if self.outcome is not None and seq + 1 == log.next_seq:
            events.append(self._exit_event(self.outcome, missed))
        return events

    def _exit_event(self, outcome: Outcome, missed: bool) -> wire.ExitEvent:
        return wire.ExitEvent(
            seq=self.log.next_seq,
            exec_id=self.id,
            exit_code=outcome.exit_code,
            timed_out=self.stopped is Stop.TIMEOUT,
            duration_ms=self._duration_ms(),
            truncated=missed or not (outcome.output_complete or outcome.failure),
            output_complete=outcome.output_complete,
            cwd=self.cwd,
            signal=outcome.signal,
            cancelled=self.stopped is Stop.CANCEL,
            oom_killed=outcome.oom_killed,
            start_errno=outcome.start_errno,
        )

    @contextmanager
    def _reading(self, after: int, resume: bool) -> Iterator[_Reader]:
        reader = _Reader(after)
        self._readers.insert(0 if resume else len(self._readers), reader)
        if self._reader_timeout is not None:
            self._reader_timeout.cancel()
        self._apply_backpressure()
        try:
            yield reader
        finally:
            self._readers.remove(reader)
            self._apply_backpressure()
            self._start_reader_timeout()

    def _start_reader_timeout(self) -> None:
        if self._has_backpressure and self.outcome is None and not self._readers:
            self._reader_timeout = self._loop.call_later(_READER_TIMEOUT_S, self._detach)

    def _apply_backpressure(self) -> None:
        log = self.log
        if not self._has_backpressure or log.delivered is None:
            return
        if self._readers:
            log.delivered = self._readers[0].seq
        if self.outcome is None:
            self._set_paused(
                log.bytes_after(log.delivered) >= min(_MAX_UNDELIVERED_BYTES, log.window)
                or log.next_seq - log.delivered > _MAX_UNDELIVERED_EVENTS
            )

    def _detach(self) -> None:
        self._has_backpressure, self.detached, self.log.delivered = False, True, None
        self._set_paused(False)

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _duration_ms(self) -> int:
        return int(((self._ended or time.monotonic()) - self._began) * 1000)

    def _encode(self, data: bytes | bytearray) -> str:
        if self.spec.encoding == "base64":
            return b64encode(data).decode()
        return data.decode(errors="replace")
