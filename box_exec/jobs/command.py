"""A job that is one process, on pipes or on a terminal."""

import asyncio
import os
import signal
import subprocess
import termios
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from box_common.config.time_scale import scaled
from box_exec.jobs.child import Child
from box_exec.jobs.job import Job, JobSpec, Outcome
from box_exec.jobs.log import Stream
from box_exec.jobs.pipes import Input, Output, open_outputs
from box_exec.jobs.spawn import Spawner
from box_exec.jobs.variables import JOB_MARKER, Marker
from box_exec.users import Account
from box_wire.errors import ApiError, Code

_QUICK_COMMAND_S = 0.004
_LAST_OUTPUT_S = scaled(0.05)
_IUTF8 = 0o40000  # termios has the name only from Python 3.13
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)


class Command(Job):
    def __init__(self, spec: JobSpec, spawner: Spawner) -> None:
        super().__init__(spec, spawner)
        self._marker = Marker(JOB_MARKER, self.id)
        self._child: Child
        self._outputs: list[Output] = []
        self._input: Input | None = None
        self._terminal: int | None = None
        self._has_partial_line = False
        self._terminating = False
        self._output_timer: asyncio.TimerHandle | None = None
        self._first_read: asyncio.TimerHandle | None = None

    def start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        has_input: bool,
        size: tuple[int, int],
        account: Account | None,
    ) -> None:
        """Raises OSError. `size` is (cols, rows)."""
        # The child's ends (`theirs`) are always closed here; `ours` only if the spawn fails.
        with ExitStack() as theirs, ExitStack() as ours:
            if self.spec.pty:
                stdio = self._open_terminal(size, ours, theirs)
            else:
                stdio = self._open_pipes(has_input, ours, theirs)
            self._child = self._spawner.spawn(
                argv,
                cwd=self.spec.cwd,
                env=env,
                marker=self._marker,
                stdio=stdio,
                terminal=self.spec.pty,
                on_exit=self._on_exit,
                account=account,
            )
            ours.pop_all()
        if self.spec.streamed or self.spec.pty or has_input:
            self._set_paused(False)
        else:
            # A quick command's output fits its pipes, and is read at its exit in one wake-up.
            self._first_read = self._loop.call_later(_QUICK_COMMAND_S, self._set_paused, False)
        self.begin(self._child.pid)

    async def room_for_input(self) -> None:
        if self._input is not None:
            await self._input.room()

    @property
    def takes_input(self) -> bool:
        return self._input is not None and self._input.is_open

    def write(self, data: bytes, *, eof: bool) -> None:
        if self._input is None:
            return
        if data:
            self._input.write(data)
            self._has_partial_line = data[-1] not in b"\r\n"
        if eof and self.spec.pty:
            # The first Ctrl-D after an unfinished line only sends that line.
            self._input.write(b"\x04" * (1 + self._has_partial_line))
            self._has_partial_line = False
        elif eof:
            self._input.end()

    def send_signal(self, number: int) -> None:
        if self._terminal is not None and number in _KEYBOARD_SIGNALS:
            with suppress(OSError):
                if (foreground := os.tcgetpgrp(self._terminal)) > 1:
                    os.killpg(foreground, number)
                    return
        self._child.send(number)

    def resize(self, cols: int, rows: int) -> None:
        if self._terminal is None:
            raise ApiError(Code.CONFLICT, f"cannot resize {self.id}: it has no terminal")
        termios.tcsetwinsize(self._terminal, (rows, cols))

    def _open_pipes(
        self, has_input: bool, ours: ExitStack, theirs: ExitStack
    ) -> tuple[int, int, int]:
        stdin = subprocess.DEVNULL
        if has_input:
            stdin, write_end = os.pipe()
            theirs.callback(os.close, stdin)
            self._input = self._spawner.input(write_end)
            ours.callback(self._input.close)
        self._outputs, write_ends = open_outputs(self.emit, self._output_ended, ours, theirs)
        return stdin, *write_ends

    def _open_terminal(
        self, size: tuple[int, int], ours: ExitStack, theirs: ExitStack
    ) -> tuple[int, int, int]:
        self._terminal, inner = os.openpty()
        theirs.callback(os.close, inner)
        ours.callback(self._close_input)
        screen = Output(
            os.dup(self._terminal), partial(self.emit, Stream.STDOUT), self._output_ended
        )
        ours.callback(screen.close)
        self._outputs = [screen]
        self._input = self._spawner.input(os.dup(self._terminal))
        self.resize(*size)
        modes = termios.tcgetattr(inner)
        modes[0] |= _IUTF8  # backspace erases a whole character
        termios.tcsetattr(inner, termios.TCSANOW, modes)
        return inner, inner, inner

    def _close_input(self) -> None:
        if self._input is not None:
            self._input.close()
        if self._terminal is not None:
            os.close(self._terminal)
            self._terminal = None

    def _set_paused(self, paused: bool) -> None:
        for output in self._outputs:
            output.set_paused(paused)

    def _interrupt(self) -> None:
        # SIGSTOP halts most of the job, whose busy processes would otherwise starve the search.
        self._child.send(signal.SIGSTOP)
        self._terminating = True
        if self._output_timer is not None:
            self._output_timer.cancel()
            self._output_timer = None
        self._spawner.background(self._terminate())

    async def _terminate(self) -> None:
        # An interactive shell ignores SIGTERM, but leaves when its terminal hangs up.
        signals = (signal.SIGTERM, signal.SIGHUP) if self.spec.pty else (signal.SIGTERM,)
        try:
            tree = self._spawner.tree_of(self._child, self._marker)
            await tree.terminate(self._spawner.grace_s, signals)
            self._child.send(signal.SIGKILL)
            await self._child.wait(1)  # it may be stuck in the kernel; the job still ends
        finally:
            self._terminating = False
            self._on_exit()

    def _on_exit(self) -> None:
        """The process is gone. Its output is whole once every writer has closed the pipes."""
        if self._terminating or self.outcome is not None or self._output_timer is not None:
            return
        self.cancel_timeout()
        if self._drain():
            self._complete()
        else:
            self._output_timer = self._loop.call_later(_LAST_OUTPUT_S, self._complete)

    def _output_ended(self) -> None:
        if self._output_timer is not None and all(output.closed for output in self._outputs):
            self._complete()

    def _drain(self) -> bool:
        for output in self._outputs:
            output.drain()
        return all(output.closed for output in self._outputs)

    def _complete(self) -> None:
        if self._first_read is not None:
            self._first_read.cancel()
            self._first_read = None
        if self._output_timer is not None:
            self._output_timer.cancel()
            self._output_timer = None
        complete = self._drain()
        self._close_input()
        self.finish(Outcome(self._child.exit_code, self._child.signal_name, complete))
        for output in self._outputs:
            self._spawner.discard_output(output)
        self._outputs.clear()
