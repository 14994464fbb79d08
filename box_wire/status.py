"""The state of the box as a whole."""

from typing import Annotated

from msgspec import Meta

from box_wire.base import Request, Result
from box_wire.tokens import Ttl


class Health(Result):
    status: str


class ShuttingDown(Result):
    ok: bool
    service: str


class ExpiryRequest(Request):
    ttl_s: Ttl


class Expiry(Result):
    expires_at: Annotated[str, Meta(description="When the box stops by itself.")]


class Caller(Result):
    """What the calling token may do."""

    full: Annotated[bool, Meta(description="It is the box's own token, not a scoped one.")]
    scopes: list[str]
    expires_at: str | None = None
    unavailable: Annotated[
        list[str], Meta(description="Those of its scopes whose part of the box is turned off.")
    ] = []


class Ready(Result):
    status: str
    service: str
    exec_ready: bool
    desktop_ready: bool
    disk_full: Annotated[
        bool, Meta(description="The workspace, the home or `/tmp` has no room: delete some files.")
    ] = False


class Capability(Result):
    enabled: bool
    ready: bool


class Versions(Result):
    box_host: str
    box_exec: str
    protocol: str


class Endpoints(Result):
    """The daemons as seen from inside the box. Clients never dial these."""

    exec: str
    host: str
    scope: str


class Info(Result):
    box_id: str
    service: str
    protocol: str
    version: Versions
    capabilities: dict[str, Capability]
    endpoints: Endpoints
    workspace: str
    isolation: Annotated[str, Meta(description="`container`, `vm`, or `none` if native.")] = ""
    file_root: Annotated[str, Meta(description="The jail of the file routes.")] = ""
    expires_at: str | None = None


class Viewer(Result):
    port: int
    path: str
    url: str


class Desktop(Result):
    enabled: bool
    ready: bool
    available: bool
    display: str
    geometry: str
    vnc: str
    viewer: Viewer


class Chrome(Result):
    enabled: bool
    ready: Annotated[bool, Meta(description="DevTools answers.")]
    running: bool
    profile: str
    cdp: str | None
    display: str


class ActiveTab(Result):
    url: str | None


class HostBusy(Result):
    busy: bool
    shutting_down: bool
    exec_ready: bool
    desktop_ready: bool
    chrome_ready: bool


class HostMetrics(Result):
    service: str
    uptime_ms: int
    desktop_ready: bool
    chrome_ready: bool
