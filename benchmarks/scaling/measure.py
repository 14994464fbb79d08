"""Runs one case at its usual size and at ten times that, in a box of its own."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.harness import running_box, target
from tests.support.native import NativeBox
from tests.support.pages import PageServer
from tests.support.visitor import visitors_browser

# Growth below this is the allocator's noise.
NOISE_MIB = 2.0
Meter = Callable[[], AbstractContextManager[None]]
Work = Callable[[Meter], None]
"""One round. It arranges, does the work inside `with measured()`, and checks the result."""


class Stage:
    """What the sizes of one case share. Each part starts when it is first used."""

    def __init__(self, stack: ExitStack, settings: dict[str, object]) -> None:
        self.stack, self._settings = stack, settings
        self.folder = Path(stack.enter_context(TemporaryDirectory()))
        self.commands: list[psutil.Process] = []

    @cached_property
    def native(self) -> NativeBox:
        return self.stack.enter_context(running_box(**self._settings))

    @cached_property
    def daemon(self) -> psutil.Process:
        return self.native.child("box-exec")

    def new_box(self) -> NativeBox:
        """Takes the place of the last one, which runs on."""
        self.native = self.stack.enter_context(running_box(**self._settings))
        self.daemon = self.native.child("box-exec")
        return self.native

    @cached_property
    def pages(self) -> PageServer:
        return self.stack.enter_context(PageServer())

    @cached_property
    def visitor(self):
        return self.stack.enter_context(visitors_browser())

    def cli(self, *arguments: object) -> None:
        """Runs `box`, which is in `commands` meanwhile."""
        argv = [sys.executable, "-m", "box_cli", *map(str, arguments)]
        env = self.native.client_environment | {"XDG_STATE_HOME": str(self.folder / "state")}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with psutil.Popen(argv, env=env, text=True, **pipes) as process:
            self.commands = [process]
            _, said = process.communicate()
        self.commands = []
        assert process.returncode == 0, said


def exec_daemon(stage: Stage) -> list[psutil.Process]:
    return [stage.daemon]


def command(stage: Stage) -> list[psutil.Process]:
    return stage.commands


def both_ends(stage: Stage) -> list[psutil.Process]:
    """The daemon and the CLI, with what they start, such as git."""
    tops = [stage.daemon, *stage.commands]
    return [*tops, *(child for top in tops for child in top.children(recursive=True))]


def visitors_pages(stage: Stage) -> list[psutil.Process]:
    children = psutil.Process(os.getpid()).children(recursive=True)
    commands = ((each, each.as_dict(["cmdline"], ad_value=[])["cmdline"]) for each in children)
    return [each for each, argv in commands if "--type=renderer" in " ".join(argv)]


@dataclass(frozen=True)
class Case:
    prepare: Callable[[Stage, int], Work]
    usual: int
    rounds: int = 5
    workers: Callable[[Stage], list[psutil.Process]] = exec_daemon
    """The processes whose memory counts."""
    settings: dict[str, object] = field(default_factory=dict)


def compare(case: Case) -> None:
    """Growth is the peak of RSS in a size's first round, less the peak for a size of one."""
    sizes, started = (case.usual, 10 * case.usual), time.monotonic()
    times: dict[int, list[float]] = {size: [] for size in (1, *sizes)}
    with ExitStack() as stack:
        stage, works, peaks = Stage(stack, case.settings), {}, []

        @contextmanager
        def with_memory(size: int) -> Iterator[None]:
            with _peak_mib(partial(case.workers, stage), peaks), _elapsed_ms(times[size]):
                yield

        for size in times:
            works[size] = case.prepare(stage, size)
            works[size](partial(with_memory, size))
        for size in sizes * (case.rounds - 1):
            works[size](partial(_elapsed_ms, times[size]))
    quick, slow = (statistics.median(times[size]) for size in sizes)
    little, much = (max(peak - peaks[0], NOISE_MIB) for peak in peaks[1:])
    name, took_s = case.prepare.__name__, time.monotonic() - started
    print(f"\n{name}: {sizes[0]} to {sizes[1]} ({case.rounds} rounds, {took_s:.0f} s)")
    target(f"{name}, times the time ({quick:.0f}, {slow:.0f} ms)", slow / quick, at_most=10)
    target(f"{name}, times the memory ({little:.0f}, {much:.0f} MiB)", much / little, at_most=10)


@contextmanager
def _elapsed_ms(samples: list[float]) -> Iterator[None]:
    started = time.perf_counter()
    yield
    samples.append((time.perf_counter() - started) * 1000)


@contextmanager
def _peak_mib(workers: Callable[[], list[psutil.Process]], peaks: list[float]) -> Iterator[None]:
    done, samples = threading.Event(), []

    def sample() -> None:
        # A process may end while it is looked at.
        with suppress(psutil.NoSuchProcess):
            samples.append(sum(each.memory_info().rss for each in workers()))

    def poll() -> None:
        while not done.wait(0.005):
            sample()

    poller = threading.Thread(target=poll)
    sample()
    poller.start()
    try:
        yield
    finally:
        done.set()
        poller.join()
    sample()
    assert max(samples) > 0
    peaks.append(max(samples) / 2**20)
