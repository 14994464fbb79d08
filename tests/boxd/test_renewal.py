"""A running `boxd` becomes another box. The tests stand where a VM's init does."""

import ctypes
import os
import secrets
import socket
import time
from contextlib import suppress
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from box_client import BoxError, ForbiddenError, Shell, UnauthorizedError
from box_common.config.environment import digest_of
from box_wire.control import FD_VARIABLE, Decoder, encode
from tests.support.native import NativeBox, free_port
from tests.support.waiting import wait_for

BEARER = secrets.token_hex()
_PTRACE_ATTACH = 16


class Renewable(NativeBox):
    def __init__(self, folder, **settings):
        self.channel, self.theirs = socket.socketpair()
        self.channel.settimeout(60)
        super().__init__(folder, BOX_ID="parent", **settings, **{FD_VARIABLE: self.theirs.fileno()})
        self.pass_fds = [self.theirs.fileno()]

    def ask(self, **order):
        self.channel.sendall(encode({"id": 1, **order}))
        (answer,) = Decoder().feed(self.channel.recv(4096))
        return answer

    def renew(self, **changes):
        """Returns a client of the new box."""
        token = secrets.token_hex()
        env = {**self.environment, "BOX_ID": "fork", "BOX_TOKEN": None, **changes}
        env = {name: value for name, value in env.items() if value is not None}
        env["BOX_TOKEN_SHA256"] = digest_of(token).hex()
        assert self.ask(op="renew", env=env) == {"id": 1}
        return self.connect(token)

    def __exit__(self, *exc_info):
        super().__exit__(*exc_info)
        self.channel.close()
        self.theirs.close()


def seconds_left(box):
    return datetime.fromisoformat(box.info().expires_at).timestamp() - time.time()


def is_closed(websocket):
    with suppress(ConnectionClosed):
        while True:
            websocket.recv(30)
    return True


def test_the_programs_live_on_and_nothing_that_opened_the_parent_opens_the_fork(tmp_path):
    tunnel = {"BOX_EGRESS_TUNNEL": 1, "BOX_EGRESS_TUNNEL_BEARER": BEARER}
    with Renewable(tmp_path, OLD="1", KEPT="1", **tunnel) as native:
        parent, port = native.client, free_port()
        assert parent.info().isolation == "vm"
        shell = parent.shells.open("python")
        shell.run("x = 41")
        server = parent.exec(f"python3 -m http.server -b 127.0.0.1 {port}", detach=True)
        parent.ports.wait(port)
        scoped = native.connect(parent.create_token(["exec", "status"]).token)
        link = parent.ports.link(port)
        tunnel_url = f"ws://127.0.0.1:{native.ports['egress_ws']}"

        def preview(path, box_id):
            host = {"host": f"{port}-{box_id}.localhost"}
            return httpx2.get(native.viewer_url + path, headers=host, trust_env=False).status_code

        def attach(bearer):
            return connect(tunnel_url, additional_headers={"authorization": f"Bearer {bearer}"})

        assert preview(link.path, "parent") == 302
        events = f"/v1/exec/{server.exec_id}/stream"
        with attach(BEARER) as relay, native.http.stream("GET", events) as stream:
            assert stream.status_code == 200
            changes = {"OLD": None, "NEW": "é" * 60_000, "http_proxy": "ignored"}
            fork = native.renew(**changes, BOX_EGRESS_TUNNEL_BEARER=BEARER[::-1], BOX_TTL_S="500")
            with pytest.raises(httpx2.TransportError):
                stream.read()
            assert is_closed(relay)

        def check():
            for old in (parent, scoped):
                for call in (old.whoami, old.info):
                    with pytest.raises(UnauthorizedError):
                        call()
            assert preview(link.path, "fork") == 401
            assert preview(fork.ports.link(port).path, "fork") == 302
            with pytest.raises(InvalidStatus), attach(BEARER):
                pass
            with attach(BEARER[::-1]):
                assert fork.egress().ready
            assert fork.info().box_id == "fork"
            assert 400 < seconds_left(fork) <= 501
            seen = fork.exec("echo $BOX_ID,$OLD,$KEPT,$http_proxy,$BOX_TOKEN_SHA256").stdout
            assert seen == f"fork,,1,http://127.0.0.1:{native.ports['egress_proxy']},\n"
            assert fork.exec("printenv NEW").stdout == changes["NEW"] + "\n"

        check()
        assert fork.jobs.get(server.exec_id).status == "running"
        assert Shell(fork._exec, shell.shell_id).run("print(x + 1)").stdout == "42\n"

        # A daemon that starts again is the fork's too.
        for name in ("box-exec", "box-host", "box-egress"):
            (daemon := native.child(name)).kill()
            wait_for(lambda name=name, daemon=daemon: native.child(name) not in (None, daemon))
        check()
        with native.renew(BOX_ID="grandchild") as grandchild:
            assert grandchild.info().expires_at is None
        with pytest.raises(UnauthorizedError):
            fork.whoami()
        for client in (fork, scoped):
            client.close()


def test_no_command_is_given_the_channel_and_a_bad_order_changes_nothing(tmp_path):
    with Renewable(tmp_path, BOX_TTL_S=1000) as native:
        seen = native.client.exec(f"ls -l /proc/$$/fd; printenv {FD_VARIABLE} || echo unset")
        assert "socket" not in seen.stdout
        assert seen.stdout.endswith("unset\n")
        assert "BOX_TOKEN" in native.ask(op="renew", env={})["error"]
        assert native.client.info().box_id == "parent"
        native.ask(op="postpone", seconds=5000)
        assert 5900 < seconds_left(native.client) <= 6001
        with native.renew(BOX_MAX_TTL_S="60") as fork, pytest.raises(ForbiddenError):
            fork.set_expiry(61)


@pytest.mark.extended
@pytest.mark.skipif(os.getuid() != 0, reason="only root can trace a daemon")
def test_a_daemon_that_does_not_answer_is_replaced(tmp_path):
    with Renewable(tmp_path) as native:
        # As its tracer, which boxd cannot overrule with SIGCONT.
        stuck = native.child("box-host")
        assert ctypes.CDLL(None).ptrace(_PTRACE_ATTACH, stuck.pid, 0, 0) == 0
        with native.renew() as fork:
            while not os.WIFSIGNALED(os.waitpid(stuck.pid, 0)[1]):
                pass
            assert fork.info().box_id == "fork"
        assert "box-host did not take" in native.log


@pytest.mark.extended
def test_the_tab_lives_on_and_the_parents_viewers_are_gone(tmp_path):
    with Renewable(tmp_path, BOX_DESKTOP=1) as native:
        native.client.browser.navigate("data:text/html,<input>")
        native.client.browser.eval("document.querySelector('input').value = 'half'")

        def watch(link):
            (path,) = parse_qs(urlsplit(link.url).fragment)["path"]
            return connect(f"ws://127.0.0.1:{native.ports['viewer']}/{path}")

        link = native.client.viewer_link(control=True)
        with watch(link) as viewer:
            assert viewer.recv().startswith(b"RFB")
            fork = native.renew()
            assert is_closed(viewer)
        with pytest.raises(InvalidStatus), watch(link):
            pass
        with fork:
            with watch(fork.viewer_link()) as viewer:
                assert viewer.recv().startswith(b"RFB")
            assert fork.browser.eval("document.querySelector('input').value") == "half"


@pytest.mark.extended
@pytest.mark.parametrize("scale", [1, 10])
def test_the_time_scale_gives_a_busy_page_longer(start_box, scale):
    box = start_box(BOX_HEADLESS=1, BOX_TIME_SCALE=scale).client
    box.wait_ready(browser=True)
    box.browser.navigate("data:text/html,slow")
    box.browser.eval("setTimeout(() => { for (t = Date.now(); Date.now() < t + 8000; ); })")
    if scale == 1:
        with pytest.raises(BoxError) as refusal:
            box.browser.text()
        assert refusal.value.code == "page_unresponsive"
    else:
        assert box.browser.text().text == "slow"
