"""Every setting of the guest as one value, checked once at the start.

docs/settings.md is generated from the docstrings of `Settings`, which read `NAME: meaning`, or
`NAME (default in words): meaning` where the default is no constant.
"""

import os
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from box_common.config import environment as parse
from box_common.config.environment import Address, Credential, Environment, Geometry, SettingError
from box_common.config.time_scale import read_time_scale

SECRET_VARIABLES = frozenset(
    name + suffix
    for name in ("BOX_TOKEN", "BOX_HOST_TOKEN", "BOX_VNC_PASSWORD", "BOX_EGRESS_TUNNEL_BEARER")
    for suffix in ("", "_FILE", "_SHA256", "_SHA256_FILE")
)
"""No child of the box inherits these, and no request can set them."""

_NOT_INSTALLED = "the image was built without a desktop or a browser (target no-desktop)"
_MIB = 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`boxd` reads these environment variables at its start; under Compose, put them in `.env`.
    A bad value stops it with status 2, and an empty one means the default. Booleans are `1`,
    `true`, `on`, `yes` and `0`, `false`, `off`, `no`. The defaults are the image's: outside it,
    every listener is on 127.0.0.1. See also the variables of [Compose](deployment.md#variables),
    [the clients](api.md#connecting) and [the relay](egress.md#the-tunnel).
    """

    # Secrets
    token: Credential
    """BOX_TOKEN (required): The bearer token, in [one of four forms](security.md#secrets).
    BOX_ALLOW_INSECURE_DEV: Admits a weak secret, if all that take one listen on loopback."""
    host_token: Credential | None
    """BOX_HOST_TOKEN (the token): The host daemon then takes no other, not even a scoped one."""
    vnc_password: str | None = field(repr=False)
    """BOX_VNC_PASSWORD: Opens the viewer and VNC, with control. Only 8 characters count."""

    # The box
    box_id: str
    """BOX_ID (the host name): Shown by `/v1/info`, and part of a preview's name."""
    workspace: Path
    """WORKSPACE_ROOT (`/workspace`, or else `./workspace-data`): Where relative paths start."""
    file_root: Path
    """BOX_FILE_ROOT (the workspace): The jail of the file routes. It must hold the workspace."""
    checkpoint_dir: Path
    """BOX_CHECKPOINT_DIR (`~/.local/state/agent-box/checkpoints`): Where checkpoints are kept.
    For a user without a home folder, `/tmp` stands in for `~`."""
    expires_at: float | None
    """BOX_EXPIRES_AT: An RFC 3339 time at which the box stops.
    BOX_TTL_S: Seconds from each start until it stops. The earlier of the two counts."""
    max_ttl_s: int | None
    """BOX_MAX_TTL_S: The most seconds from now that a call may move the expiry to."""
    log_format: str
    """BOX_LOG_FORMAT: `json` writes one object a line, and adds a line for each request."""
    banner: str
    """BOX_BANNER: Text to log once the box is listening."""
    in_image: bool
    """BOX_IN_IMAGE (set by the image): The box has a container of its own."""
    foreign_image: bool
    """BOX_FOREIGN_IMAGE (set by the launcher): The image is not ours."""
    desktop_installed: bool
    """BOX_DESKTOP_INSTALLED: Off in the `no-desktop` image, where it turns `BOX_DESKTOP` off."""

    # Listeners
    exec_bind: Address
    """BOX_EXEC_BIND: The exec daemon."""
    host_bind: Address
    """BOX_HOST_BIND: The host daemon."""
    exec_url: str
    """BOX_EXEC_URL (from the bind): Where the host daemon checks the exec daemon."""
    viewer_bind: Address
    """BOX_NOVNC_PORT: The viewer and previews."""
    viewer_url: str
    """BOX_VIEWER_URL (from the port): Where a browser reaches the viewer. Links begin with it."""
    vnc_bind: Address
    """BOX_VNC_BIND: Plain VNC, for a client with the password."""
    cdp: Address
    """BOX_CDP_PORT: Chromium's DevTools, on loopback."""
    preview_domain: str
    """BOX_PREVIEW_DOMAIN: The domain under which previews get their names."""
    cors_origins: tuple[str, ...]
    """BOX_CORS_ORIGINS: Comma-separated origins, never `*`, that may use the API and viewer."""

    # Desktop
    desktop: bool
    """BOX_DESKTOP: Run the display, the window manager and the viewer."""
    desktop_required: bool
    """BOX_DESKTOP_REQUIRED (as `BOX_DESKTOP`): `/v1/ready` waits for the display."""
    chrome: bool
    """BOX_CHROME: Keep Chromium running on the desktop."""
    headless: bool
    """BOX_HEADLESS: In a box without a desktop, run Chromium all the same."""
    cua: bool
    """BOX_CUA: Serve the computer-use routes."""
    display: str
    """BOX_DISPLAY: The X display. Outside the image, it is empty until `boxd` picks a free one."""
    geometry: Geometry
    """BOX_DISPLAY_GEOM: Each side is 200 to 8192, and the depth is always 24."""
    chrome_profile: Path
    """BOX_CHROME_PROFILE (`/home/box/chrome-profile`): Outside the image, it is in
    `~/.local/share/agent-box`. If it is unwritable or in use, a temporary one stands in."""
    novnc_web: Path
    """BOX_NOVNC_WEB (`/usr/share/novnc`): noVNC's files."""

    # Limits
    time_scale: int
    """BOX_TIME_SCALE: For a slow machine, from 1 to 100. It multiplies the limits after which the
    box gives up on a page, a program or a part of itself. Limits that a call names are kept."""
    max_concurrent_execs: int
    """BOX_MAX_CONCURRENT_EXECS: Commands at once. One more is `busy`."""
    default_timeout_ms: int
    """BOX_DEFAULT_TIMEOUT_MS: A command's time limit."""
    max_timeout_ms: int
    """BOX_MAX_TIMEOUT_MS: The longest time limit that a call may ask for."""
    kill_grace_ms: int
    """BOX_EXEC_KILL_GRACE_MS: The time from SIGTERM to SIGKILL."""
    max_output_bytes: int
    """BOX_MAX_OUTPUT_BYTES: What is kept of each output stream."""
    memory_budget_bytes: int | None
    """BOX_MEMORY_BUDGET_BYTES (a quarter of the box's memory, up to 1 GiB): At least 16 MiB."""
    max_file_bytes: int
    """BOX_MAX_FILE_BYTES: A file on the JSON routes, or in an edit."""
    max_raw_bytes: int
    """BOX_MAX_RAW_BYTES: An uploaded file or archive on the raw routes."""
    max_dir_entries: int
    """BOX_MAX_DIR_ENTRIES: Entries in a listing."""
    checkpoint_bytes: int
    """BOX_CHECKPOINT_BYTES: What all [checkpoints](projects.md#undo) together may take on disk."""

    # Tunnel
    egress: bool
    """BOX_EGRESS_TUNNEL: Send Chromium's and commands' traffic through a [relay](egress.md)."""
    egress_bearer: Credential | None
    """BOX_EGRESS_TUNNEL_BEARER (required with the tunnel): The relay's secret."""
    egress_ws_bind: Address
    """BOX_EGRESS_WS_BIND: Where the relay connects."""
    egress_proxy_bind: Address
    """BOX_EGRESS_PROXY_BIND: The proxy."""
    egress_admin_bind: Address
    """BOX_EGRESS_ADMIN_BIND: The tunnel's status."""
    egress_proxy_port: int
    """BOX_EGRESS_PROXY_PORT (the proxy's): The port that Chromium is given."""
    egress_relay_hosts: str
    """BOX_EGRESS_RELAY_HOSTS (all): Comma-separated hosts that the box may ask for."""

    @property
    def max_body_bytes(self) -> int:
        """Room for the largest file in base64, with line breaks, and the rest of its request."""
        return self.max_file_bytes * 3 // 2 + _MIB

    @property
    def why_no_desktop(self) -> str:
        return "BOX_DESKTOP is off" if self.desktop_installed else _NOT_INSTALLED


def load_settings(variables: Mapping[str, str]) -> Settings:
    """Raises SettingError, naming the variable, for any value that cannot work."""
    env = Environment(variables)
    in_image = env.get("BOX_IN_IMAGE", parse.boolean, False)
    wide, loopback = "0.0.0.0" if in_image else "127.0.0.1", "127.0.0.1"
    count = parse.integer(1)

    token = env.credential("BOX_TOKEN")
    if token is None:
        raise SettingError("BOX_TOKEN is not set: give it, BOX_TOKEN_SHA256, or the _FILE of one")
    exec_bind = env.get("BOX_EXEC_BIND", parse.address, Address(wide, 1337))
    viewer_bind = Address(wide, env.get("BOX_NOVNC_PORT", parse.port, 6080))
    proxy_bind = env.get("BOX_EGRESS_PROXY_BIND", parse.address, Address(loopback, 8791))
    desktop_installed = env.get("BOX_DESKTOP_INSTALLED", parse.boolean, True)
    desktop = env.get("BOX_DESKTOP", parse.boolean, desktop_installed)
    headless = env.get("BOX_HEADLESS", parse.boolean, False) and not desktop
    default_workspace = "/workspace" if Path("/workspace").is_dir() else "workspace-data"
    foreign_image = env.get("BOX_FOREIGN_IMAGE", parse.boolean, False)
    if foreign_image:
        default_workspace = "."
    workspace = env.get("WORKSPACE_ROOT", parse.folder, parse.folder(default_workspace))
    default_profile = "/home/box" if in_image else "~/.local/share/agent-box"
    # Another image's user may have no home folder, and the box must start all the same.
    home = "/tmp" if os.path.expanduser("~") in ("~", "/") else "~"
    checkpoints = f"{home}/.local/state/agent-box/checkpoints"

    settings = Settings(
        box_id=env.get("BOX_ID", parse.label, socket.gethostname()),
        in_image=in_image,
        foreign_image=foreign_image,
        desktop_installed=desktop_installed,
        expires_at=_expiry(env),
        max_ttl_s=env.get("BOX_MAX_TTL_S", parse.integer(1, 10**9), None),
        log_format=env.get("BOX_LOG_FORMAT", parse.choice("text", "json"), "text"),
        banner=env.text("BOX_BANNER"),
        token=token,
        host_token=env.credential("BOX_HOST_TOKEN"),
        cors_origins=env.get("BOX_CORS_ORIGINS", parse.origins, ()),
        exec_bind=exec_bind,
        host_bind=env.get("BOX_HOST_BIND", parse.address, Address(wide, 1340)),
        exec_url=env.get("BOX_EXEC_URL", parse.http_url, f"http://{exec_bind.local}"),
        workspace=workspace,
        file_root=env.get("BOX_FILE_ROOT", parse.folder, Path("/") if foreign_image else workspace),
        time_scale=read_time_scale(env),
        max_concurrent_execs=env.get("BOX_MAX_CONCURRENT_EXECS", count, 64),
        max_dir_entries=env.get("BOX_MAX_DIR_ENTRIES", count, 4096),
        checkpoint_bytes=env.get("BOX_CHECKPOINT_BYTES", parse.integer(_MIB), 4096 * _MIB),
        checkpoint_dir=env.get("BOX_CHECKPOINT_DIR", parse.folder, parse.folder(checkpoints)),
        max_file_bytes=env.get("BOX_MAX_FILE_BYTES", count, 10 * _MIB),
        max_raw_bytes=env.get("BOX_MAX_RAW_BYTES", count, 64 * 1024 * _MIB),
        max_output_bytes=env.get("BOX_MAX_OUTPUT_BYTES", count, 8 * _MIB),
        memory_budget_bytes=env.get("BOX_MEMORY_BUDGET_BYTES", parse.integer(16 * _MIB), None),
        default_timeout_ms=env.get("BOX_DEFAULT_TIMEOUT_MS", count, 30_000),
        max_timeout_ms=env.get("BOX_MAX_TIMEOUT_MS", count, 86_400_000),
        kill_grace_ms=env.get("BOX_EXEC_KILL_GRACE_MS", parse.integer(0), 2000),
        desktop=desktop,
        desktop_required=env.get("BOX_DESKTOP_REQUIRED", parse.boolean, desktop),
        chrome=env.get("BOX_CHROME", parse.boolean, True) and (desktop or headless),
        headless=headless,
        cua=env.get("BOX_CUA", parse.boolean, True),
        display=env.get("BOX_DISPLAY", parse.display, ":1" if in_image else ""),
        geometry=env.get("BOX_DISPLAY_GEOM", parse.geometry, Geometry(1280, 800, 24)),
        chrome_profile=env.get(
            "BOX_CHROME_PROFILE", parse.folder, parse.folder(f"{default_profile}/chrome-profile")
        ),
        cdp=Address(loopback, env.get("BOX_CDP_PORT", parse.port, 9222)),
        viewer_bind=viewer_bind,
        viewer_url=env.get("BOX_VIEWER_URL", parse.http_url, f"http://{viewer_bind.local}"),
        novnc_web=env.get("BOX_NOVNC_WEB", parse.folder, Path("/usr/share/novnc")),
        vnc_bind=env.get("BOX_VNC_BIND", parse.address, Address(loopback, 5900)),
        vnc_password=env.secret("BOX_VNC_PASSWORD"),
        preview_domain=env.get("BOX_PREVIEW_DOMAIN", parse.domain, "localhost"),
        egress=env.get("BOX_EGRESS_TUNNEL", parse.boolean, False),
        egress_bearer=env.credential("BOX_EGRESS_TUNNEL_BEARER"),
        egress_ws_bind=env.get("BOX_EGRESS_WS_BIND", parse.address, Address(wide, 8790)),
        egress_proxy_bind=proxy_bind,
        egress_admin_bind=env.get("BOX_EGRESS_ADMIN_BIND", parse.address, Address(loopback, 8792)),
        egress_proxy_port=env.get("BOX_EGRESS_PROXY_PORT", parse.port, proxy_bind.port),
        egress_relay_hosts=env.text("BOX_EGRESS_RELAY_HOSTS"),
    )
    if not workspace.is_relative_to(settings.file_root):
        raise SettingError(f"BOX_FILE_ROOT={settings.file_root} must contain {workspace}")
    _check_desktop(settings)
    _check_credentials(settings, env.get("BOX_ALLOW_INSECURE_DEV", parse.boolean, False))
    return settings


def _expiry(env: Environment) -> float | None:
    ttl_s = env.get("BOX_TTL_S", parse.integer(1, 10**9), None)
    moments = env.get("BOX_EXPIRES_AT", parse.timestamp, None), ttl_s and time.time() + ttl_s
    return min((moment for moment in moments if moment is not None), default=None)


def _check_desktop(settings: Settings) -> None:
    if not settings.desktop_installed and (settings.desktop or settings.headless):
        name = "BOX_DESKTOP" if settings.desktop else "BOX_HEADLESS"
        raise SettingError(
            f"{name} is on, but {_NOT_INSTALLED}: turn it off, or use the full image"
        )


def _check_credentials(settings: Settings, insecure_dev: bool) -> None:
    binds = [settings.exec_bind, settings.host_bind]
    credentials = [settings.token, settings.host_token]
    if settings.egress:
        if settings.egress_bearer is None:
            raise SettingError("BOX_EGRESS_TUNNEL_BEARER is not set, and the tunnel needs it")
        binds.append(settings.egress_ws_bind)
        credentials.append(settings.egress_bearer)
    if insecure_dev and all(bind.is_loopback for bind in binds):
        return
    for credential in credentials:
        if credential is not None and credential.weak:
            raise SettingError(
                f"{credential.variable} is short or well known: use 16 random bytes or more "
                "(BOX_ALLOW_INSECURE_DEV=1 admits it, on loopback only)"
            )
