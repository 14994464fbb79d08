"""Every route has a method. Each method is called, and a server lists what was asked of it."""

import inspect
import re
import socket
import threading
from contextlib import AbstractContextManager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import box_client
from box_client import BoxError, connect
from box_common.http.routes import WEBSOCKET
from box_exec.daemon import EXEC
from box_host.daemon import HOST
from tests.surface.names import areas_of

REFUSAL = b'{"error": {"code": "forbidden", "message": "noted", "status": 403}}'
NEEDED_FIRST = {
    "/v1/health": b'{"status": "ok"}',
    "/v1/ports/1/link": b'{"url": "http://a/b", "path": "/b", "expires_at": "", "host": "a"}',
}


@contextmanager
def recorder():
    class Handler(BaseHTTPRequestHandler):
        def note(self):
            method = WEBSOCKET if self.headers["upgrade"] else self.command
            server.asked.add((method, urlsplit(self.path).path))
            self.rfile.read(int(self.headers.get("content-length", 0)))
            body = NEEDED_FIRST.get(self.path, REFUSAL)
            self.send_response(403 if body is REFUSAL else 200)
            self.send_header("content-length", len(body))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_DELETE = note

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = set(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def remote_function():
    return 1


def call_with_anything(method, tmp_path):
    special = {"function": remote_function, "steps": [], "data": b"", "local": tmp_path}
    parameters = inspect.signature(method).parameters.values()
    required = {
        given.name: special.get(given.name, 1 if given.annotation is int else "1")
        for given in parameters
        if given.default is given.empty and given.kind <= given.POSITIONAL_OR_KEYWORD
    }
    variants = {"daemon": "host", "on_step": print}
    names = {given.name for given in parameters}
    for options in ({}, *({name: value} for name, value in variants.items() if name in names)):
        with suppress(BoxError):
            result = method(*required.values(), **options)
            if isinstance(result, AbstractContextManager):
                with result:
                    pass


def test_every_route_has_a_method(tmp_path):
    with recorder() as exec_daemon, recorder() as host_daemon:
        box = connect(exec_daemon.url, host_daemon.url, "any", retries=0)
        areas = areas_of(box).values()
        for owner in (box, *areas, box.shells.get("1")):
            for name, method in inspect.getmembers(owner, inspect.ismethod):
                if not name.startswith("_") and name != "close":
                    call_with_anything(method, tmp_path)
        with (
            box.ports.forward(1) as port,
            suppress(ConnectionResetError),
            socket.create_connection(("127.0.0.1", port)) as local,
        ):
            local.recv(1)
        exec_daemon.asked.add((WEBSOCKET, urlsplit(box.browser.cdp_url).path))

    for daemon, server in ((EXEC, exec_daemon), (HOST, host_daemon)):
        routes = {(route.method, re.sub(r"{\w+}", "1", route.path)) for route in daemon.routes}
        assert routes - server.asked == set()


def test_every_public_method_says_what_it_does():
    box = connect("http://127.0.0.1:1", token="any")
    areas = map(type, areas_of(box).values())
    undocumented = [
        f"{owner.__name__}.{name}"
        for owner in (box_client.Box, *areas)
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_") and not inspect.getdoc(method)
    ]
    assert undocumented == []
