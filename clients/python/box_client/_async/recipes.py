"""Methods of the box itself that run recipes."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx2

from box_client import _http, _jobs
from box_client._async.area import AsyncArea
from box_client._async.lines import lines_of
from box_client._lazy import LazyModule
from box_client._runtime_async import clean_up, sleep
from box_client.errors import BoxConnectionError, BoxError, OutcomeUnknownError
from box_wire.jobs import KEEPALIVE_S

if TYPE_CHECKING:
    from box_wire import handover
    from box_wire import recipes as wire
else:
    wire = LazyModule("box_wire.recipes")
    handover = LazyModule("box_wire.handover")

_STREAM_ENDED = "the recipe's stream ended before its receipt; some of its steps may have run"
_CANCEL_LIMIT_S = 5
_CANCEL_PAUSES_S = (0, 0.1, 0.2, 0.4)


class AsyncRecipes(AsyncArea):
    async def recipe(
        self,
        steps: Iterable[Mapping[str, Any] | wire.Step],
        *,
        name: str | None = None,
        stop_on_error: bool | None = None,
        screenshot: wire.ScreenshotMode | None = None,
        settle: wire.SettleMode | None = None,
        settle_timeout_ms: int | None = None,
        observe: wire.ObserveMode | None = None,
        record: bool | None = None,
        artifact_dir: str | None = None,
        learn: bool | None = None,
        repair: bool | None = None,
        params: Mapping[str, str] | None = None,
        inputs: Mapping[str, str] | None = None,
        timeout_ms: int | None = None,
        start_at: int | None = None,
        version: int | None = None,
        on_step: Callable[[wire.StepResult], object] | None = None,
        on_handover: Callable[[handover.Handover], object] | None = None,
    ) -> wire.Receipt:
        """Run a plan of steps. A saved or learnt plan runs as `box.recipe(**plan)`.

        A fault in the plan raises before anything moves. A step that fails does not raise: read
        the receipt's `ok` and `verified`. `on_step` is called as each step ends, and `on_handover`
        with the link for a person as a `handover` step begins or, with `repair`, as a step
        fails. The only time limit is `timeout_ms`. Cancelling or interrupting the call stops the
        run.
        """
        fields = {
            "steps": list(steps),
            "name": name,
            "stop_on_error": stop_on_error,
            "screenshot": screenshot,
            "settle": settle,
            "settle_timeout_ms": settle_timeout_ms,
            "observe": observe,
            "record": record,
            "artifact_dir": artifact_dir,
            "learn": learn,
            "repair": repair,
            "params": None if params is None else dict(params),
            "inputs": None if inputs is None else dict(inputs),
            "timeout_ms": timeout_ms,
            "start_at": start_at,
            "version": version,
        }
        return await self._run_recipe("/v1/cua/recipe/stream", fields, on_step, on_handover)

    async def record_recipe(
        self,
        on_handover: Callable[[handover.Handover], object],
        *,
        inputs: Mapping[str, str] | None = None,
        name: str | None = None,
        reason: str | None = None,
        timeout_ms: int | None = None,
    ) -> wire.Receipt:
        """Learn a plan from a person, who does the task once at the link given to `on_handover`.

        Returns when they press Stop, with the plan as the receipt's `recipe`. Where they used a
        value of `inputs`, it has `${name}`. If they decline or run out of time, `ok` is false.
        """
        inputs = None if inputs is None else dict(inputs)
        fields = {"inputs": inputs, "name": name, "reason": reason, "timeout_ms": timeout_ms}
        return await self._run_recipe("/v1/cua/recipe/record", fields, None, on_handover)

    async def _run_recipe(
        self,
        stream: str,
        fields: Mapping[str, object],
        on_step: Callable[[wire.StepResult], object] | None,
        on_handover: Callable[[handover.Handover], object] | None,
    ) -> wire.Receipt:
        """`stream` is the route to call if there is a callback."""
        body = {field: value for field, value in fields.items() if value is not None}
        request_id = secrets.token_hex(12)
        options = {"body": body, "headers": {"x-request-id": request_id}}
        is_followed = on_step is not None or on_handover is not None

        def on_event(kind: object, line: bytes) -> None:
            if kind == "step" and on_step is not None:
                on_step(_http.decode(line, wire.StepFinished).step)
            elif kind == "handover" and on_handover is not None:
                from box_client._async.handovers import with_viewer_url

                started = _http.decode(line, wire.HandoverStarted).handover
                on_handover(with_viewer_url(started, self._viewer_url))

        try:
            if is_followed:
                return await self._follow_recipe(stream, options, on_event)
            # The box keeps `timeout_ms`, and a plan without one may be silent for hours.
            return await self._exec.call(
                "POST", "/v1/cua/recipe", wire.Receipt, takes_s=None, **options
            )
        except Exception:
            raise
        except BaseException:
            # A keyed run outlives its connection, and a proxy may hide a stream's hang-up.
            await clean_up(partial(self._cancel_own_recipe, request_id, not is_followed))
            raise

    async def cancel_recipe(self, *, request_id: str | None = None) -> wire.RecipeCancelled:
        """End the running plan, and return once it has released all that it pressed.

        With `request_id`, only the run whose call had that `x-request-id`.
        """
        query = {"request_id": request_id}
        return await self._exec.call("DELETE", "/v1/cua/recipe", wire.RecipeCancelled, query=query)

    async def _cancel_own_recipe(self, request_id: str, keyed: bool) -> None:
        options = {
            "query": {"request_id": request_id},
            "keyed": False,
            "takes_s": min(_CANCEL_LIMIT_S - self._exec.timeout_s, 0),
            "retries": min(self._exec.retries, 3),
        }
        with suppress(BoxError, RuntimeError):  # RuntimeError: the client was closed meanwhile
            # This may overtake the call that starts the run, so it asks more than once.
            for pause_s in _CANCEL_PAUSES_S if keyed else (0,):
                await sleep(pause_s)
                path = "/v1/cua/recipe"
                answer = await self._exec.call("DELETE", path, wire.RecipeCancelled, **options)
                if answer.cancelled:
                    return

    async def _follow_recipe(
        self, route: str, options: dict[str, Any], on_event: Callable[[object, bytes], None]
    ) -> wire.Receipt:
        try:
            return await self._read_recipe_stream(route, options, on_event)
        except BoxConnectionError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise
            raise OutcomeUnknownError(_STREAM_ENDED) from error

    async def _read_recipe_stream(
        self, route: str, options: dict[str, Any], on_event: Callable[[object, bytes], None]
    ) -> wire.Receipt:
        # Without a key a hang-up stops the run; and without a key it must not be sent twice.
        options = {**options, "keyed": False, "retries": 0, "takes_s": KEEPALIVE_S}
        async with (
            self._exec.stream("POST", route, **options) as response,
            aclosing(lines_of(response.aiter_bytes())) as lines,
        ):
            async for line in lines:
                kind = line and _jobs.event_type(line)
                if kind == "receipt":
                    finished: wire.RecipeFinished = _http.decode(line, wire.RecipeFinished)
                    return finished.receipt
                on_event(kind, line)
        raise OutcomeUnknownError(_STREAM_ENDED)
