"""Viewer and handover links: the exec daemon signs them and the viewer checks them."""

import math
from typing import NamedTuple, Protocol
from urllib.parse import quote

from box_common.config.settings import Settings
from box_common.http.auth import Grant, Signer
from box_wire.errors import ApiError, Code
from box_wire.handover import Handover
from box_wire.times import rfc3339
from box_wire.tokens import Link, Scope, ViewerLinkRequest

_AUDIENCE = "viewer"
VIEWER_PAGE = "/vnc.html"
VIEWER_SOCKET = "/websockify"
_HANDOVER_AUDIENCE = "handover"
HANDOVER_FOLDER = "/handover"
HANDOVER_SOCKET = f"{HANDOVER_FOLDER}/socket"


class ViewerTicket(NamedTuple):
    control: bool
    expires_at: int


class ViewerLinks:
    def __init__(self, settings: Settings, signer: Signer) -> None:
        self._settings = settings
        self._signer = signer

    def make(self, grant: Grant, request: ViewerLinkRequest) -> Link:
        if request.control:
            grant.require(Scope.SCREEN_CONTROL)
        if not self._settings.desktop:
            cause = self._settings.why_no_desktop
            raise ApiError(Code.DISPLAY_UNAVAILABLE, f"this box has no desktop: {cause}")
        expires_at = grant.expiry_within(request.ttl_s)
        ticket = self._signer.sign(_AUDIENCE, expires_at, control=request.control)
        socket = quote(f"{VIEWER_SOCKET[1:]}?ticket={ticket}", safe="")
        # In the fragment, the ticket stays out of Referer headers and of the page's request.
        path = (
            f"{VIEWER_PAGE}#autoconnect=1&reconnect=1&reconnect_delay=1000&resize=scale"
            f"&view_only={int(not request.control)}&path={socket}"
        )
        return Link(self._settings.viewer_url + path, path, rfc3339(expires_at))

    def check(self, ticket: str) -> ViewerTicket:
        claims = self._signer.verify(_AUDIENCE, ticket)
        return ViewerTicket(claims["control"], claims["exp"])


class HandoverFacts(Protocol):
    id: str
    state: str
    reason: str
    expires_at: float
    note: str | None


class HandoverLinks:
    """A link is signed each time that it is asked for, and never stored."""

    def __init__(self, settings: Settings, signer: Signer) -> None:
        self._settings = settings
        self._signer = signer

    def describe(self, record: HandoverFacts, grant: Grant) -> Handover:
        expires_at = math.ceil(min(record.expires_at, grant.expires_at or math.inf))
        ticket = self._signer.sign(_HANDOVER_AUDIENCE, expires_at, handover=record.id)
        path = f"{HANDOVER_FOLDER}/page.html#ticket={ticket}"
        url, until = self._settings.viewer_url + path, rfc3339(record.expires_at)
        return Handover(record.id, url, path, record.state, record.reason, until, record.note)

    def check(self, ticket: str) -> str:
        """The handover's id. Raises `unauthorized`."""
        return str(self._signer.verify(_HANDOVER_AUDIENCE, ticket)["handover"])
