"""The box as a whole: its state, its tokens and its viewer."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from box_client._async.area import AsyncArea
from box_client._async.transport import AsyncTransport
from box_client._lazy import LazyModule
from box_client._runtime_async import sleep
from box_client.errors import (
    BadResponseError,
    BoxConnectionError,
    BoxError,
    InvalidRequestError,
    NotReadyError,
)

if TYPE_CHECKING:
    from box_wire import egress as wire_egress
    from box_wire import status as wire
    from box_wire import tokens
else:
    wire = LazyModule("box_wire.status")
    wire_egress = LazyModule("box_wire.egress")
    tokens = LazyModule("box_wire.tokens")

Daemon = Literal["exec", "host"]

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.1
_PAUSE_SHARE = 0.02
"""Each pause is this share of the time waited so far, which bounds what polling adds."""


class AsyncStatus(AsyncArea):
    async def health(self, daemon: Daemon = "exec") -> wire.Health:
        """Check that a daemon answers. It does not check the token."""
        return await self._daemon(daemon).call("GET", "/v1/health", wire.Health)

    async def ready(self) -> wire.Ready:
        """Raises NotReadyError unless commands work and the display, if required, is up."""
        return await self._host.call("GET", "/v1/ready", wire.Ready)

    async def wait_ready(self, *, timeout_s: float = 60, browser: bool = False) -> wire.Ready:
        """Wait until the box is ready and, with `browser`, until Chromium has a tab.

        Raises NotReadyError from the last cause. A wrong token raises at once.
        """
        started = time.monotonic()
        deadline = started + timeout_s
        while True:
            left_s = max(deadline - time.monotonic(), 1)
            once = {"retries": 0, "takes_s": min(left_s - self._host.timeout_s, 0)}
            try:
                ready = await self._host.call("GET", "/v1/ready", wire.Ready, **once)
                if not browser or (await self.active_tab()).url is not None:
                    return ready
                cause: BoxError = NotReadyError("the browser is not up")
            except (NotReadyError, BoxConnectionError, BadResponseError) as error:
                cause = error
            if time.monotonic() >= deadline:
                late = f"the box was not ready within {timeout_s:g} s: {cause.message}"
                raise NotReadyError(late) from cause
            pause_s = (time.monotonic() - started) * _PAUSE_SHARE
            await sleep(min(max(pause_s, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S))

    async def info(self) -> wire.Info:
        """The box's id, versions, and which of its parts are on and ready."""
        return await self._host.call("GET", "/v1/info", wire.Info)

    async def desktop(self) -> wire.Desktop:
        """The state of the display and its viewer."""
        return await self._host.call("GET", "/v1/desktop", wire.Desktop)

    async def chrome(self) -> wire.Chrome:
        """The state of the browser."""
        return await self._host.call("GET", "/v1/chrome", wire.Chrome)

    async def active_tab(self) -> wire.ActiveTab:
        """The URL of the tab in front, or None if it is unknown."""
        return await self._host.call("GET", "/v1/chrome/active-tab", wire.ActiveTab)

    async def egress(self) -> wire_egress.EgressStatus:
        """Whether a relay is attached, and the last 50 refused connections with their causes."""
        return await self._host.call("GET", "/v1/egress", wire_egress.EgressStatus)

    async def host_busy(self) -> wire.HostBusy:
        """Whether the box is stopping, and which parts are ready."""
        return await self._host.call("GET", "/v1/busy", wire.HostBusy)

    async def host_metrics(self) -> wire.HostMetrics:
        """The box's uptime, and whether the desktop and the browser are ready."""
        return await self._host.call("GET", "/v1/metrics", wire.HostMetrics)

    async def prometheus_metrics(self, daemon: Daemon = "exec") -> str:
        """A daemon's figures in Prometheus' text format."""
        return (await self._daemon(daemon).request("GET", "/v1/metrics/prometheus")).text

    async def openapi(self, daemon: Daemon = "exec") -> dict[str, Any]:
        """A daemon's OpenAPI document."""
        return await self._daemon(daemon).call("GET", "/v1/openapi.json", dict[str, Any])

    async def shutdown(self, daemon: Daemon = "exec") -> wire.ShuttingDown:
        """Stop the whole box, by asking either daemon."""
        return await self._daemon(daemon).call("POST", "/v1/shutdown", wire.ShuttingDown)

    async def set_expiry(self, ttl_s: int) -> wire.Expiry:
        """Make the box stop by itself this long from now, in place of any earlier time."""
        return await self._exec.call("PUT", "/v1/expiry", wire.Expiry, body={"ttl_s": ttl_s})

    async def create_token(self, scopes: Iterable[str], *, ttl_s: int = 3600) -> tokens.Token:
        """Make a token that may do only what `scopes` allow."""
        body = {"scopes": [scopes] if isinstance(scopes, str) else list(scopes), "ttl_s": ttl_s}
        return await self._exec.call("POST", "/v1/tokens", tokens.Token, body=body)

    async def whoami(self) -> wire.Caller:
        """What this connection's token may do."""
        return await self._exec.call("GET", "/v1/whoami", wire.Caller)

    async def viewer_link(self, *, control: bool = False, ttl_s: int | None = None) -> tokens.Link:
        """Make a link that shows the desktop in a browser; with `control`, it takes input too."""
        body = {"control": control, "ttl_s": ttl_s}
        link = await self._exec.call("POST", "/v1/viewer/link", tokens.Link, body=body)
        if self._viewer_url is None:
            return link
        return msgspec.structs.replace(link, url=self._viewer_url + link.path)

    def _daemon(self, daemon: Daemon) -> AsyncTransport:
        if daemon not in ("exec", "host"):
            raise InvalidRequestError(f'there is no daemon {daemon!r}: name "exec" or "host"')
        return self._exec if daemon == "exec" else self._host
