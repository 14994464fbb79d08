"""A box and its peers on one display and one Chromium, and Django's admin for them to work in."""

import base64
import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from websockets.sync.client import connect as connect_socket

from benchmarks.harness import running_box
from benchmarks.peer_programs import PYTHON_PEERS, Peers
from tests.support.commands import run
from tests.support.native import NativeBox, free_port
from tests.support.waiting import wait_for

_DESKTOP_VARIABLES = ("DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "AT_SPI_BUS_ADDRESS")
_ADD_USERS = """
from django.contrib.auth.models import User
User.objects.create_superuser("admin", password="admin")
User.objects.bulk_create(User(username=f"user{number:02}") for number in range(39))
"""


class Tools:
    """An MCP client for blocking code."""

    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self._portal, self._client = portal, client

    def _content(self, tool: str, arguments: dict[str, object]) -> list:
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        return result.content

    def text(self, tool: str, **arguments: object) -> str:
        parts = self._content(tool, arguments)
        return "\n".join(part.text for part in parts if part.type == "text")

    def picture(self, tool: str, **arguments: object) -> bytes:
        (data,) = (part.data for part in self._content(tool, arguments) if part.type == "image")
        return base64.b64decode(data)


class Rig:
    """The peers use Chromium's own port, so that the box's proxy costs them nothing."""

    def __init__(self, stack: ExitStack, native: NativeBox) -> None:
        self.native, self.box = native, native.client
        self.home = Path(stack.enter_context(TemporaryDirectory()))
        values = self.box.exec(["printenv", *_DESKTOP_VARIABLES], check=True).stdout.split()
        variables = dict(zip(_DESKTOP_VARIABLES, values, strict=True))
        cdp_url = f"http://127.0.0.1:{native.ports['cdp']}"
        peers = Peers(str(self.home), cdp_url, variables)
        portal = stack.enter_context(start_blocking_portal())

        def connect(server: StdioServerParameters) -> Tools:
            client = stack.enter_context(portal.wrap_async_context_manager(Client(server)))
            return Tools(portal, client)

        arguments, environment = ["-m", "box_cli", "mcp", "--brief"], native.client_environment
        self.ours = connect(
            StdioServerParameters(command=sys.executable, args=arguments, env=environment)
        )
        self.playwright, self.cua = connect(peers.playwright_mcp()), connect(peers.cua_driver())
        self.agent_browser = peers.agent_browser
        stack.callback(self.agent_browser, "close")
        targets = httpx2.get(f"{cdp_url}/json/list", trust_env=False).json()
        (page,) = (each["webSocketDebuggerUrl"] for each in targets if each["type"] == "page")
        self._devtools = stack.enter_context(connect_socket(page, proxy=None, max_size=None))

    def chromium(self, method: str, **params: object) -> bytes:
        """One DevTools call to the page. Its answer is not decoded, so only Chromium is timed."""
        self._devtools.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = self._devtools.recv(60, decode=False)
        assert answer.startswith(b'{"id":1,"result"'), answer[:200]
        return answer


@contextmanager
def running_rig() -> Iterator[Rig]:
    with running_box(BOX_DESKTOP=1) as native, ExitStack() as stack:
        yield Rig(stack, native)


class Admin:
    """The project that `django-admin startproject` makes, with users that fit in one answer."""

    def __init__(self, folder: Path, port: int) -> None:
        self._database = folder / "db.sqlite3"
        self.users_url = f"http://127.0.0.1:{port}/admin/auth/user/"

    def sign_in(self, box) -> None:
        steps = [
            {"op": "navigate", "url": self.users_url},
            {"op": "fill", "on": {"css": "#id_username"}, "value": "admin"},
            {"op": "fill", "on": {"css": "#id_password"}, "value": "admin"},
            {"op": "click", "on": {"css": "[type=submit]"}, "until": {"text": "user38"}},
        ]
        assert box.recipe(steps, settle="quiet", screenshot="none").verified

    def person(self, username: str) -> tuple[str, str, str]:
        query = "select first_name, last_name, email from auth_user where username = ?"
        with closing(sqlite3.connect(self._database)) as database:
            return database.execute(query, [username]).fetchone()


@contextmanager
def running_admin() -> Iterator[Admin]:
    with TemporaryDirectory() as folder:
        run(PYTHON_PEERS / "django-admin", "startproject", "project", folder)
        manage, port = (PYTHON_PEERS / "python", Path(folder, "manage.py")), free_port()
        run(*manage, "migrate")
        run(*manage, "shell", "--command", _ADD_USERS)
        admin, command = Admin(Path(folder), port), [*manage, "runserver", "--noreload", str(port)]
        with (
            open(os.devnull, "w") as quiet,
            subprocess.Popen(command, stdout=quiet, stderr=quiet) as server,
        ):
            try:
                wait_for(
                    lambda: httpx2.get(admin.users_url, trust_env=False), ignoring=httpx2.HTTPError
                )
                yield admin
            finally:
                server.terminate()
