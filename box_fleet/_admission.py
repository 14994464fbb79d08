"""A memory budget. What is in use is read from the engine, so all processes share one count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from box_fleet._backend import GATEWAY_MEMORY, LIVE, PAUSED, Backend, BoxRecord
from box_fleet._errors import AdmissionError, UnsupportedError
from box_fleet._locks import locked
from box_fleet._spec import DEFAULT_MEMORY, BoxSpec, format_memory, parse_memory
from box_fleet._threads import Deadline

_POLL_S = 0.2


def memory_needed(spec: BoxSpec) -> int:
    """The most memory that a box and its gateway can take."""
    memory = DEFAULT_MEMORY if spec.memory is None else parse_memory(spec.memory)
    return memory + (0 if spec.network == "open" else GATEWAY_MEMORY)


class Admission:
    def __init__(self, backend: Backend, budget: int | None, queue_s: float, lock: Path) -> None:
        if budget is not None and backend.name == "local":
            raise UnsupportedError("local boxes have no memory limit, so no budget can hold")
        self._backend, self._budget, self._queue_s, self._lock = backend, budget, queue_s, lock
        self._queue: list[object] = []
        self._queue_changed = threading.Condition()

    def counts(self, box: BoxRecord) -> bool:
        """Whether the box holds memory now."""
        return box.state in LIVE or (box.state == PAUSED and not self._backend.pause_frees_memory)

    @contextmanager
    def room_for(self, spec: BoxSpec, caller: Deadline, box_id: str = "") -> Iterator[None]:
        """Nobody else is admitted until the block ends, by when the engine must list the box.

        `box_id` is that of a box which exists already, and so is not counted twice.
        """
        if self._budget is None:
            yield
            return
        needed, budget = memory_needed(spec), format_memory(self._budget)
        if needed > self._budget:
            raise AdmissionError(
                f"a box of {format_memory(needed)} never fits a budget of {budget}"
            )
        queue_deadline = Deadline(self._queue_s)
        with self._first_in_queue(caller):
            while True:
                with locked(self._lock, caller):
                    boxes = [box for box in self._backend.boxes() if box.id != box_id]
                    used = sum(memory_needed(box.spec) for box in boxes if self.counts(box))
                    if used + needed <= self._budget:
                        yield
                        return
                if not queue_deadline.left_s:
                    waited = f" within {self._queue_s:g} s" if self._queue_s else ""
                    raise AdmissionError(
                        f"no room for {format_memory(needed)}{waited}: boxes hold "
                        f"{format_memory(used)} of the budget's {budget}; remove or stop one"
                    )
                caller.sleep(min(_POLL_S, queue_deadline.left_s))

    @contextmanager
    def _first_in_queue(self, caller: Deadline) -> Iterator[None]:
        """In order of arrival, so that small boxes cannot starve a large one.

        All wait equally long, so those ahead have given up when this one would.
        """
        place = object()
        try:
            with self._queue_changed:
                self._queue.append(place)
                while self._queue[0] is not place:
                    self._queue_changed.wait(_POLL_S)
                    caller.raise_if_cancelled()
            yield
        finally:
            with self._queue_changed:
                self._queue.remove(place)
                self._queue_changed.notify_all()
