"""Commands' output, and a folder's listing."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.scaling.measure import Case, Meter, Stage, Work
from box_client import Box


def output_mib(stage: Stage, mib: int) -> Work:
    box = stage.native.client

    def work(measured: Meter) -> None:
        with measured():
            assert _stream(box, mib << 20) == mib << 20

    return work


def files_in_a_folder(stage: Stage, count: int) -> Work:
    box = stage.native.client
    box.exec(f"mkdir {count}; cd {count}; seq {count} | xargs touch", check=True)

    def work(measured: Meter) -> None:
        with measured():
            assert len(box.files.list(str(count)).entries) == count

    return work


def streams(stage: Stage, count: int) -> Work:
    box = stage.native.client

    def work(measured: Meter) -> None:
        with measured(), ThreadPoolExecutor(count) as pool:
            assert sum(pool.map(partial(_stream, box), [1 << 19] * count)) == count << 19

    return work


def _stream(box: Box, size: int) -> int:
    with box.exec_stream(f"yes {'y' * 79} | head -c {size}") as events:
        return sum(len(getattr(event, "data", "")) for event in events)


CASES = (
    Case(output_mib, 8, rounds=7),
    Case(files_in_a_folder, 1000, rounds=15, settings={"BOX_MAX_DIR_ENTRIES": 10_000}),
    Case(streams, 6, rounds=7),
)
