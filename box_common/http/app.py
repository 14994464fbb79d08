"""Route tables become an ASGI application."""

import asyncio
import logging
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from starlette import routing
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from box_common.config.settings import Settings
from box_common.http.auth import NOBODY, Authenticator
from box_common.http.call import Call
from box_common.http.decoding import (
    decode_body,
    decode_path_parameter,
    decode_query,
    decoding_bytes,
)
from box_common.http.idempotency import IdempotencyCache
from box_common.http.metrics import Metrics
from box_common.http.responses import (
    StreamResponse,
    bytes_held_by,
    error_response,
    json_response,
    send_response,
)
from box_common.http.routes import WEBSOCKET, Access, Route
from box_common.process.actions import Actions
from box_common.process.blackout import Blackout
from box_common.process.budget import SMALL_BYTES, Charge, MemoryBudget
from box_common.process.services import Services
from box_common.process.threads import is_out_of_threads
from box_wire.base import Request
from box_wire.errors import ApiError, Code

log = logging.getLogger(__name__)

_REQUEST_ID = re.compile(rb"[A-Za-z0-9_.:-]{1,128}")
_CORS_METHODS = ("GET", "POST", "PUT", "DELETE", "OPTIONS")
API_REQUEST_HEADERS = (
    *("authorization", "content-type", "accept", "x-request-id"),
    *("idempotency-key", "x-boot-id", "range", "if-match", "if-none-match", "if-range"),
)
API_RESPONSE_HEADERS = (
    *("x-request-id", "x-boot-id", "x-frame-id", "x-settled", "x-image-size"),
    *("etag", "content-range", "accept-ranges", "x-content-bytes"),
)
# The server buffers this much of a body before we read any.
_READ_AHEAD_BYTES = 768 * 1024
_POLICY_VIOLATION, _SERVER_ERROR = 1008, 1011


def build_app(routes: Iterable[Route], services: Services, authenticator: Authenticator) -> ASGIApp:
    settings = services.get(Settings)
    budget = services.get(MemoryBudget)
    idempotency = IdempotencyCache(budget.rebalance)
    budget.add_holder(idempotency)
    by_path: dict[str, dict[str, _Operation]] = defaultdict(dict)
    for route in routes:
        operation = _Operation(route, services, authenticator, idempotency)
        for path in (route.path, *route.aliases):
            by_path[path][route.method] = operation

    table: list[routing.BaseRoute] = []
    fixed: dict[str, ASGIApp] = {}
    for path, operations in by_path.items():
        resource = _Resource(operations)
        if "{" in path:
            table.append(routing.Route(path, resource))
        else:
            fixed[path] = resource
        if WEBSOCKET in operations:
            table.append(routing.WebSocketRoute(path, resource))
    router = routing.Router(table, redirect_slashes=False, default=_no_such_route)
    app: ASGIApp = partial(_dispatch, fixed, router)
    if settings.cors_origins:
        app = _Cors(
            app,
            allow_origins=settings.cors_origins,
            allow_methods=_CORS_METHODS,
            allow_headers=API_REQUEST_HEADERS,
            expose_headers=API_RESPONSE_HEADERS,
            max_age=600,
        )
    return partial(_with_ids, app, idempotency)


async def _dispatch(
    fixed: dict[str, ASGIApp], router: ASGIApp, scope: Scope, receive: Receive, send: Send
) -> None:
    """Match fixed paths first: it is quicker, and /v1/exec/stream is never taken for an id."""
    app = fixed.get(scope["path"], router) if scope["type"] == "http" else router
    await app(scope, receive, send)


async def _with_ids(
    app: ASGIApp, idempotency: IdempotencyCache, scope: Scope, receive: Receive, send: Send
) -> None:
    given = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
    request_id = given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(12).encode()
    scope["request_id"] = request_id.decode()

    async def send_with_ids(message: Message) -> None:
        if message["type"].endswith((".start", ".accept")):
            ids = (b"x-request-id", request_id), (b"x-boot-id", idempotency.boot_id.encode())
            message = {**message, "headers": [*message.get("headers", ()), *ids]}
        await send(message)

    await app(scope, receive, send_with_ids)


async def _no_such_route(scope: Scope, receive: Receive, send: Send) -> None:
    error = ApiError(Code.NOT_FOUND, f"no route {scope['path'][:200]}; see /v1/openapi.json")
    await error_response(error)(scope, receive, send)


class _Cors(CORSMiddleware):
    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code == 200:
            return response
        cause = f"{bytes(response.body).decode()}: see BOX_CORS_ORIGINS"
        return error_response(ApiError(Code.FORBIDDEN, cause))


class _Resource:
    """The operations at one path."""

    def __init__(self, operations: dict[str, "_Operation"]) -> None:
        self._operations = operations

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await self._operations[WEBSOCKET].serve_websocket(scope, receive, send)
            return
        method = scope["method"]
        if method != WEBSOCKET and method in self._operations:
            await self._operations[method].serve_http(scope, receive, send)
            return
        allowed = ", ".join(self._operations)
        cause = f"{scope['path']} takes {allowed}, not {method}"
        response = error_response(ApiError(Code.METHOD_NOT_ALLOWED, cause))
        response.headers["allow"] = allowed.replace(WEBSOCKET, "GET")
        await response(scope, receive, send)


class _Operation:
    """One route, with the steps that come before its handler: token, precheck, arguments."""

    def __init__(
        self,
        route: Route,
        services: Services,
        authenticator: Authenticator,
        idempotency: IdempotencyCache,
    ) -> None:
        self._route = route
        self._services: dict[str, Any] = {
            name: services.get(kind) for name, kind in route.services.items()
        }
        self._authenticator = authenticator
        self._idempotency = idempotency
        self._metrics = services.get(Metrics)
        acts = route.changes_something or route.method == WEBSOCKET
        self._running = services.get(Actions).running if acts else nullcontext
        self._budget = services.get(MemoryBudget)
        self._body_kind = f"the body of {route.method} {route.path}"
        self._answer_kind = f"the answer to {route.method} {route.path}"
        self._settings = services.get(Settings)
        # The lifecycle server has no screen, and so no such service.
        if route.in_handover != "allowed":
            self._blackout = services.get(Blackout)

    async def serve_http(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        with self._budget.charge(self._answer_kind) as charge:
            response = await self._response_for(scope, receive, charge)
            size, status = bytes_held_by(response), response.status_code
            charge.resize(size if size > SMALL_BYTES else 0)
            elapsed_s = time.perf_counter() - started
            self._metrics.record(self._route, status, elapsed_s, scope["request_id"])
            send_answer = self._stream if isinstance(response, StreamResponse) else send_response
            await send_answer(response, scope, receive, send)

    async def _stream(self, response: Response, scope: Scope, receive: Receive, send: Send) -> None:
        # A streamed plan or command goes on acting after its handler has returned.
        with self._running():
            if self._route.in_handover == "interrupted":
                # The connection is aborted, as it is for any other error in a stream.
                with suppress(ApiError):
                    async with self._blackout.during(self._blackout.refuse()):
                        await send_response(response, scope, receive, send)
            else:
                await send_response(response, scope, receive, send)

    async def _response_for(self, scope: Scope, receive: Receive, charge: Charge) -> Response:
        try:
            call = self._authorize(scope, receive)
            call.charge = charge
            call.keyed = self._route.changes_something and "idempotency-key" in call.headers
            if not call.keyed:
                return await self._respond(scope, call)
            target = b"%b %b?%b" % (
                scope["method"].encode(),
                scope["raw_path"],
                scope["query_string"],
            )
            return await self._idempotency.once(call, target, partial(self._respond, scope, call))
        except ApiError as error:
            return error_response(error)

    async def serve_websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        try:
            call = self._authorize(scope, receive)
            async with asyncio.timeout(call.grant.remaining_s):
                await self._invoke(scope, call, socket=socket)
        except TimeoutError:
            await _close_websocket(socket, ApiError(Code.UNAUTHORIZED, "the token has expired"))
        except ApiError as error:
            await _close_websocket(socket, error)
        else:
            await _close_websocket(socket, None)

    def _authorize(self, scope: Scope, receive: Receive) -> Call:
        headers = Headers(raw=list(scope["headers"]))
        grant = NOBODY
        if self._route.access is not Access.OPEN:
            grant = self._authenticator.authenticate(headers.get("authorization"))
            grant.require(self._route.access)
        return Call(scope, receive, headers, grant)

    async def _respond(self, scope: Scope, call: Call) -> Response:
        # With the budget used up, this waits until the route's earlier answers have been sent.
        await call.charge.reserve(0)
        result = await self._invoke(scope, call)
        if isinstance(result, Response):
            return result
        try:
            return json_response(result)
        except UnicodeEncodeError as error:
            raise ApiError(Code.INTERNAL, f"the answer is not valid text: {error}") from None

    async def _invoke(self, scope: Scope, call: Call, **arguments: Any) -> Any:
        route = self._route
        if route.in_handover == "refused":
            self._blackout.refuse()
        if route.in_handover != "interrupted":
            return await self._call_handler(scope, call, arguments)
        async with self._blackout.during(self._blackout.refuse(), acts=route.changes_something):
            return await self._call_handler(scope, call, arguments)

    async def _call_handler(self, scope: Scope, call: Call, arguments: dict[str, Any]) -> Any:
        route = self._route
        try:
            if route.precheck is not None:
                await route.precheck(next(iter(self._services.values())))
            with self._running(), self._budget.charge(self._body_kind) as charge:
                arguments |= await self._arguments(scope, call, charge)
                if route.setup is not None:
                    await route.setup(arguments.get("body", arguments.get("query")), self._settings)
                return await route.handler(**self._services, **arguments)
        except WebSocketDisconnect:
            return None
        except ApiError:
            raise
        except Exception as error:
            if is_out_of_threads(error):
                cause = "the box is at its limit of processes: end some, and try again"
                raise ApiError(Code.BUSY, cause, acted=True) from None
            log.exception("%s failed", route.name, extra={"request_id": call.request_id})
            cause = f"{type(error).__name__}; the log has request {call.request_id}"
            raise ApiError(Code.INTERNAL, cause) from error

    async def _arguments(self, scope: Scope, call: Call, charge: Charge) -> dict[str, Any]:
        route, models = self._route, self._route.annotations
        arguments = {
            name: decode_path_parameter(name, scope["path_params"][name], kind)
            for name, kind in route.path_parameters.items()
        }
        if "call" in models:
            arguments["call"] = call
        if "query" in models:
            arguments["query"] = decode_query(scope["query_string"], models["query"])
        elif scope["query_string"] and route.access is not Access.OPEN:
            decode_query(scope["query_string"], None)
        if "body" in models:
            arguments["body"] = await self._body(call, models["body"], charge)
        elif route.method in ("POST", "PUT", "DELETE") and route.upload is None:
            await self._body(call, Request, charge)
        return arguments

    async def _body(self, call: Call, model: Any, charge: Charge) -> Any:
        limit = self._settings.max_body_bytes
        expected = limit if "transfer-encoding" in call.headers else call.content_length or 0
        if SMALL_BYTES < expected <= limit:
            buffered = min(expected, _READ_AHEAD_BYTES)
            await charge.reserve(decoding_bytes(expected), buffered=buffered)
        data = await call.body(limit)
        charge.resize(decoding_bytes(len(data)) if len(data) > SMALL_BYTES else 0)
        return decode_body(data, model)


async def _close_websocket(socket: WebSocket, error: ApiError | None) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):
        if socket.application_state is WebSocketState.CONNECTING and error is not None:
            await socket.send_denial_response(error_response(error))
        elif socket.application_state is WebSocketState.CONNECTED and error is not None:
            code = _SERVER_ERROR if error.code.status >= 500 else _POLICY_VIOLATION
            # A close frame holds 123 bytes of reason.
            reason = f"{error.code}: {error.message}".encode(errors="replace")[:123]
            await socket.close(code, reason.decode(errors="ignore"))
        elif socket.application_state is WebSocketState.CONNECTED:
            await socket.close()
