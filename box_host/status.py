"""What the host daemon knows about the box."""

import asyncio
import os

from box_common.config.settings import Settings
from box_common.files.workspace import folders_on_full_disks, restore_workspace
from box_common.http.links import VIEWER_PAGE
from box_common.process.identity import Identity
from box_common.process.lifecycle import Lifecycle
from box_cua.browser import front_tab_url
from box_cua.screen import Screen
from box_egress.guest.status import fetch_status
from box_host.probes import answers_http
from box_wire import PROTOCOL, __version__
from box_wire import status as wire
from box_wire.errors import ApiError, Code
from box_wire.times import rfc3339

SERVICE = "box-host"


class Status:
    def __init__(
        self, settings: Settings, identity: Identity, lifecycle: Lifecycle, screen: Screen
    ) -> None:
        self._settings = settings
        self._identity = identity
        self._lifecycle = lifecycle
        self._screen = screen

    async def ready(self) -> wire.Ready:
        exec_ready, desktop_ready = await asyncio.gather(self._exec_ready(), self._desktop_ready())
        if not exec_ready:
            cause = f"the exec daemon does not answer at {self._settings.exec_url}"
            raise ApiError(Code.NOT_READY, cause)
        if self._settings.desktop_required and not desktop_ready:
            raise ApiError(Code.NOT_READY, "the display is not up")
        workspace = self._settings.workspace
        if not await asyncio.to_thread(restore_workspace, workspace):
            raise ApiError(Code.NOT_READY, f"commands cannot enter the workspace, {workspace}")
        full = await asyncio.to_thread(folders_on_full_disks, workspace)
        return wire.Ready("ready", SERVICE, exec_ready, desktop_ready, bool(full))

    async def info(self) -> wire.Info:
        settings, expires_at = self._settings, self._lifecycle.expires_at
        exec_ready, desktop_ready, chrome_ready = await self._all_ready()
        tunnel = await fetch_status(settings)
        return wire.Info(
            box_id=self._identity.box_id,
            service=SERVICE,
            protocol=PROTOCOL,
            version=wire.Versions(__version__, __version__, PROTOCOL),
            capabilities={
                "exec": wire.Capability(True, exec_ready),
                "files": wire.Capability(True, exec_ready),
                "desktop": wire.Capability(settings.desktop, desktop_ready),
                "chrome": wire.Capability(settings.chrome, chrome_ready),
                "cua": wire.Capability(settings.cua, settings.cua and exec_ready and desktop_ready),
                "egress_tunnel": wire.Capability(settings.egress, tunnel.ready),
            },
            endpoints=wire.Endpoints(
                f"http://{settings.exec_bind.local}",
                f"http://{settings.host_bind.local}",
                "container-local",
            ),
            workspace=str(settings.workspace),
            file_root=str(settings.file_root),
            isolation=self._isolation(),
            expires_at=None if expires_at is None else rfc3339(expires_at),
        )

    async def desktop(self) -> wire.Desktop:
        settings, ready = self._settings, await self._desktop_ready()
        viewer = settings.viewer_bind.local
        return wire.Desktop(
            enabled=settings.desktop,
            ready=ready,
            available=ready,
            display=settings.display,
            geometry=str(settings.geometry),
            vnc=str(settings.vnc_bind.local),
            viewer=wire.Viewer(viewer.port, VIEWER_PAGE, f"http://{viewer}{VIEWER_PAGE}"),
        )

    async def chrome(self) -> wire.Chrome:
        settings = self._settings
        return wire.Chrome(
            enabled=settings.chrome,
            ready=await self._chrome_ready(),
            running=self._lifecycle.chrome_running,
            profile=str(settings.chrome_profile),
            cdp=str(settings.cdp) if settings.chrome else None,
            display=settings.display,
        )

    async def active_tab(self) -> wire.ActiveTab:
        is_usable = await self._has_profile()
        return wire.ActiveTab(await front_tab_url(self._settings.cdp) if is_usable else None)

    async def busy(self) -> wire.HostBusy:
        return wire.HostBusy(False, self._lifecycle.shutting_down, *await self._all_ready())

    async def metrics(self) -> wire.HostMetrics:
        ready = await asyncio.gather(self._desktop_ready(), self._chrome_ready())
        return wire.HostMetrics(SERVICE, self._lifecycle.uptime_ms, *ready)

    def _isolation(self) -> str:
        if self._identity.is_vm:
            return "vm"
        return "container" if self._settings.in_image else "none"

    async def _all_ready(self) -> tuple[bool, bool, bool]:
        return await asyncio.gather(self._exec_ready(), self._desktop_ready(), self._chrome_ready())

    async def _exec_ready(self) -> bool:
        return await asyncio.to_thread(answers_http, f"{self._settings.exec_url}/v1/health")

    async def _desktop_ready(self) -> bool:
        # Our own connection would outlast the cookie, without which no program can open a window.
        has_cookie = self._settings.desktop and os.access(os.environ["XAUTHORITY"], os.R_OK)
        return has_cookie and await self._screen.ready()

    async def _has_profile(self) -> bool:
        """Chromium's own lock is there only while it runs on this very folder."""
        paths = [self._settings.chrome_profile / name for name in ("SingletonLock", "Default")]
        return self._settings.chrome and await asyncio.to_thread(all, map(os.path.lexists, paths))

    async def _chrome_ready(self) -> bool:
        url = f"http://{self._settings.cdp}/json/version"
        return await self._has_profile() and await asyncio.to_thread(answers_http, url)
