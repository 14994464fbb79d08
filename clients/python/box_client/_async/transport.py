"""HTTP and WebSockets to one daemon, with idempotency keys and retries."""

import secrets
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, overload
from urllib.parse import urlsplit

import httpx2

from box_client import _http
from box_client._runtime_async import sleep
from box_client._target import is_loopback
from box_client.errors import (
    BadResponseError,
    BoxConnectionError,
    BoxError,
    ConfigurationError,
    OutcomeUnknownError,
    UnauthorizedError,
)

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

T = TypeVar("T")
Content = bytes | AsyncIterable[bytes] | Callable[[], AsyncIterable[bytes]]

_CONNECT_LIMIT_S = 10.0
# This is below the daemons' 10 s, so that no connection is reused just as it is being closed.
_KEEP_ALIVE_S = 5.0
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_GATEWAY_STATUSES = (502, 503, 504)


@lru_cache(maxsize=64)
def _parsed(url: str) -> tuple[httpx2.URL, bytes]:
    """The URL, and its Host header."""
    address = httpx2.URL(url)
    return address, address.netloc


class AsyncTransport:
    def __init__(self, url: str | None, token: str, timeout_s: float, retries: int) -> None:
        self._url = url
        self.token = token
        self.timeout_s = timeout_s
        self.retries = retries
        self._boot_id: str | None = None
        self._client: httpx2.AsyncClient | None = None
        self._headers: list[tuple[bytes, bytes]] = []

    @property
    def url(self) -> str:
        if self._url is None:
            raise ConfigurationError("this call needs host_url: pass it, or set BOX_HOST_URL")
        return self._url

    def move_to(self, url: str | None) -> None:
        self._url = url

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.aclose()

    @overload
    async def call(self, method: str, path: str, into: type[T], **options: Any) -> T: ...
    @overload
    async def call(self, method: str, path: str, into: Any, **options: Any) -> Any: ...
    async def call(self, method: str, path: str, into: Any, **options: Any) -> Any:
        """A `request` whose answer is JSON."""
        return _http.decode((await self.request(method, path, **options)).content, into)

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[httpx2.Response]:
        """A `request` whose answer is read as it comes. A break in it raises BoxConnectionError."""
        response = await self.request(method, path, stream=True, **options)
        try:
            yield response
        except httpx2.TransportError as error:
            raise BoxConnectionError(f"the answer from {self.url} broke off: {error!r}") from error
        finally:
            await response.aclose()

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        content: Content | None = None,
        query: _http.Query | None = None,
        headers: Mapping[str, str] | None = None,
        takes_s: float | None = 0,
        keyed: bool | None = None,
        retries: int | None = None,
        stream: bool = False,
    ) -> httpx2.Response:
        """Send a call until it is answered, so that it runs at most once. Errors are raised.

        `body` is sent as JSON. `content` is sent as it is; give a function that makes it, if it is
        an iterable that can be made again for a retry. `takes_s` is how long the call itself may
        keep silent (None: for ever). `keyed` adds an idempotency key, by default to all but GET.
        """
        headers = dict(headers or {})
        if body is not None:
            content, headers["content-type"] = _http.encode(body), "application/json"
        keyed = method != "GET" if keyed is None else keyed
        repeatable = content is None or isinstance(content, bytes) or callable(content)
        if keyed:
            headers.setdefault("idempotency-key", secrets.token_hex(16))
            if self._boot_id is None or not repeatable:
                await self.request("GET", "/v1/health", retries=retries)
        limit_s = None if takes_s is None else takes_s + self.timeout_s
        timeout = httpx2.Timeout(limit_s, connect=min(_CONNECT_LIMIT_S, self.timeout_s))
        url = self.url + _http.with_query(path, query)
        pauses = _http.pauses(self.retries if retries is None else retries)
        may_have_run = False

        while True:
            if keyed and self._boot_id and not may_have_run:
                headers["x-boot-id"] = self._boot_id
            data = content() if callable(content) else content
            request = self._build(method, url, data, headers, timeout)
            try:
                return await self._send(request, stream)
            except OutcomeUnknownError:
                # The daemon restarted before this key was ever sent, so it is safe to send.
                if may_have_run or not repeatable or headers.get("x-boot-id") == self._boot_id:
                    raise
                continue
            except UnauthorizedError as error:
                # The token lapsed between two attempts, so the first one's answer is out of reach.
                if keyed and may_have_run:
                    raise self._final_error(f"{method} {path}", error, may_have_run) from error
                raise
            except BadResponseError as error:
                if error.status not in _GATEWAY_STATUSES:
                    raise
                failure: Exception = error
            except httpx2.TransportError as error:
                failure = error
            may_have_run = may_have_run or not isinstance(failure, _NEVER_SENT)
            pause_s = next(pauses, None)
            # Without a boot id, the server is one that does not know keys.
            unsafe = may_have_run and (not repeatable or (keyed and "x-boot-id" not in headers))
            if pause_s is None or unsafe or isinstance(failure, httpx2.ReadTimeout):
                raise self._final_error(
                    f"{method} {path}", failure, keyed and may_have_run
                ) from failure
            await sleep(pause_s)

    @asynccontextmanager
    async def websocket(
        self, path: str, query: _http.Query | None = None
    ) -> AsyncIterator["ClientConnection"]:
        from websockets.asyncio.client import connect
        from websockets.exceptions import InvalidStatus, WebSocketException

        try:
            connection = await connect(
                "ws" + self.url.removeprefix("http") + _http.with_query(path, query),
                additional_headers={"authorization": f"Bearer {self.token}"},
                compression=None,
                max_size=64 * 1024 * 1024,
                open_timeout=self.timeout_s,
                proxy=None if is_loopback(self.url) else True,
            ).__aenter__()
        except InvalidStatus as error:
            refusal = error.response
            request_id = refusal.headers.get("x-request-id")
            raise _http.error_from(refusal.status_code, bytes(refusal.body), request_id) from None
        except (OSError, WebSocketException) as error:
            raise self._final_error(path, error, may_have_run=False) from error
        try:
            yield connection
        finally:
            await connection.close()

    def _build(
        self,
        method: str,
        url: str,
        data: bytes | AsyncIterable[bytes] | None,
        headers: Mapping[str, str],
        timeout: httpx2.Timeout,
    ) -> httpx2.Request:
        client = self._pool()
        if not isinstance(data, bytes):
            return client.build_request(method, url, content=data, headers=headers, timeout=timeout)
        # `build_request` parses the URL and copies the headers five times: a tenth of a short call.
        address, host = _parsed(url)
        own = [(name.encode(), value.encode("ascii")) for name, value in headers.items()]
        return httpx2.Request(
            method,
            address,
            headers=[(b"host", host), *self._headers, *own, (b"content-length", b"%d" % len(data))],
            cookies=client.cookies,
            stream=httpx2.ByteStream(data),
            extensions={"timeout": timeout.as_dict()},
        )

    def _pool(self) -> httpx2.AsyncClient:
        if self._client is None:
            client = httpx2.AsyncClient(
                headers={b"authorization": f"Bearer {self.token}".encode()},
                limits=httpx2.Limits(
                    max_connections=None,
                    max_keepalive_connections=32,
                    keepalive_expiry=_KEEP_ALIVE_S,
                ),
                # Loading the CAs takes 30 ms, and plain HTTP has no use for them.
                verify=urlsplit(self.url).scheme == "https",
                # A proxy from the environment cannot reach this machine's loopback.
                trust_env=not is_loopback(self.url),
            )
            # These two only state HTTP/1.1's defaults, and each end checks every header.
            del client.headers["accept"], client.headers["connection"]
            self._headers, self._client = client.headers.raw, client
        return self._client

    async def _send(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        response = await self._pool().send(request, stream=stream)
        self._boot_id = response.headers.get("x-boot-id", self._boot_id or "")
        if response.is_success or response.status_code == httpx2.codes.NOT_MODIFIED:
            return response
        try:
            body = await response.aread()
        finally:
            await response.aclose()
        raise _http.error_from(response.status_code, body, response.headers.get("x-request-id"))

    def _final_error(self, call: str, failure: Exception, may_have_run: bool) -> BoxError:
        cause = str(failure) or type(failure).__name__
        if may_have_run:
            return OutcomeUnknownError(f"no answer to {call} ({cause}); it may or may not have run")
        return BoxConnectionError(f"no answer from {self.url} ({cause}); is the box running?")
