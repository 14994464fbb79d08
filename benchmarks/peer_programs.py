"""agent-browser, Playwright MCP and cua-driver, started as their users start them."""

import os
import platform
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from mcp import StdioServerParameters

from tests.support.commands import run
from tests.support.engine import CACHE, ROOT
from tests.support.typescript import NPM_OPTIONS

PYTHON_PEERS = ROOT / ".cache/peers/bin"
"""Where `scripts/bench` installs requirements/peers.txt."""

_PINS = Path(__file__).with_name("browser_peers")
_NO_SIDE_TRAFFIC = {
    "DO_NOT_TRACK": "1",
    "NO_UPDATE_NOTIFIER": "1",
    "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD": "1",
    "CUA_DRIVER_RS_TELEMETRY_ENABLED": "0",
    "CUA_DRIVER_RS_UPDATE_CHECK": "0",
}


@cache
def _node_modules() -> Path:
    folder = CACHE / "browser-peers"
    shutil.copytree(_PINS, folder, dirs_exist_ok=True)
    run("npm", "ci", "--ignore-scripts", *NPM_OPTIONS, cwd=folder, timeout=600)
    return folder / "node_modules"


class Peers:
    """Each has its default options. `variables` say how to reach the display and DevTools."""

    def __init__(self, home: str, cdp_url: str, variables: Mapping[str, str]) -> None:
        self._home, self._cdp_url = home, cdp_url
        self._env = {"PATH": os.environ["PATH"], "HOME": home, **_NO_SIDE_TRAFFIC, **variables}
        machine = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
        self._program = _node_modules() / f"agent-browser/bin/agent-browser-linux-{machine}"
        self._program.chmod(0o755)

    def agent_browser(self, *arguments: object) -> str:
        """The first call starts its daemon, and `close` ends it."""
        command = (self._program, "--cdp", self._cdp_url, *arguments)
        # With a limit, `subprocess` polls for the exit, and its sleeps would count as the peer's.
        return run(*command, env=self._env, cwd=self._home, timeout=None).stdout.strip()

    def playwright_mcp(self) -> StdioServerParameters:
        program = str(_node_modules() / "@playwright/mcp/cli.js")
        return self._server("node", program, "--cdp-endpoint", self._cdp_url)

    def cua_driver(self) -> StdioServerParameters:
        return self._server(str(PYTHON_PEERS / "cua-driver"), "mcp")

    def _server(self, command: str, *args: str) -> StdioServerParameters:
        return StdioServerParameters(command=command, args=[*args], env=self._env, cwd=self._home)
