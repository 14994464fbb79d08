"""What a box costs: its start, its idle memory and wake-ups, and its health under load."""

import multiprocessing
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from benchmarks.harness import finish, race, running_box, target
from box_client import connect
from box_common.config.settings import load_settings
from box_host.boxd import chromium
from tests.support.native import NativeBox
from tests.support.waiting import wait_for

IDLE_S = 20


class Page(BaseHTTPRequestHandler):
    loads: queue.Queue[str] = queue.Queue()

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<body onload=\"fetch('/loaded')\"><h1>Ready</h1>")
        if self.path == "/loaded":
            self.loads.put(self.path)

    def log_message(self, *arguments: object) -> None:
        pass


def start_to_a_loaded_page() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Page)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/"
    running = ExitStack()

    unstarted: list[NativeBox] = []

    def clean_up() -> None:
        running.close()
        folder = running.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        unstarted.append(NativeBox(folder, BOX_DESKTOP=1))

    def spawn(*argv: str, **options: object) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            argv, process_group=0, **{"stdout": quiet, "stderr": quiet, **options}
        )
        running.callback(process.wait)
        running.callback(os.killpg, process.pid, signal.SIGTERM)
        return process

    def ours() -> str:
        native = running.push(unstarted.pop()).spawn()
        native.client.wait_ready()
        native.client.browser.navigate(url)  # It waits for the browser by itself.
        return Page.loads.get(timeout=60)

    def bare() -> str:
        settings = load_settings(unstarted.pop().environment)
        xvfb = spawn(
            "Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", stdout=subprocess.PIPE
        )
        environment = {
            **os.environ,
            "DISPLAY": f":{int(xvfb.stdout.readline())}",
            "HOME": str(settings.workspace.parent),
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        }
        spawn("openbox", env=environment)
        home = settings.workspace.parent
        browser = chromium.command_line("chromium", settings, [], home=home, scratch=home)
        spawn(*browser, url, env=environment)
        return Page.loads.get(timeout=60)

    with running:
        candidates = {"boxd": ours, "Xvfb, openbox and Chromium": bare}
        box, floor = race("Start to a loaded page", candidates, 10, before=clean_up).values()
    target("times the three programs alone", box.median / floor.median, at_most=1.5)


def idle() -> None:
    with running_box() as native:
        native.client.exec(["true"], check=True)
        native.client.files.write("a", "a")
        native.client.close()
        supervisor = psutil.Process(native.process.pid)
        processes = [supervisor, *supervisor.children(recursive=True)]

        def wake_ups() -> int:
            statuses = (
                status.read_text()
                for process in processes
                for status in Path(f"/proc/{process.pid}/task").glob("*/status")
            )
            return sum(
                int(text.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for text in statuses
            )

        # The passing of time is what is measured; first the closed connections' timers run out.
        time.sleep(12)
        before = wake_ups()
        time.sleep(IDLE_S)
        woken = wake_ups() - before
        memory = [process.memory_full_info() for process in processes]
        print(f"\nIdle, without a desktop ({len(processes)} processes)")
        target("MiB PSS in all", sum(part.pss for part in memory) / 2**20, at_most=90)
        target(f"wake-ups in {IDLE_S} s", woken, at_most=0)


def load(kind: str, exec_url: str, token: str, rounds: "multiprocessing.Value") -> None:
    with connect(exec_url, token=token) as box:
        while True:
            if kind == "flood":
                with box.exec_stream("yes | head -c 50M") as events:
                    assert sum(len(getattr(event, "data", "")) for event in events) == 50 << 20
            elif kind == "upload":
                assert box.files.write("big", bytes(64 << 20)).bytes_written == 64 << 20
            else:
                box.screen.move(rounds.value % 1000, 400)
                assert box.screen.screenshot(cursor=True).width == 1280
            rounds.value += 1


def health_under_load() -> None:
    with running_box(BOX_DESKTOP=1) as native:
        connection = HTTPConnection("127.0.0.1", native.ports["exec"])

        def health() -> None:
            connection.request("GET", "/v1/health")
            assert connection.getresponse().read() == b'{"status":"ok"}'

        def probe(title: str) -> float:
            # A monitor's pace: back to back, the probe would itself be the load.
            timings = race(title, {"health": health}, 2000, before=lambda: time.sleep(0.005))
            return timings["health"].p99

        native.client.screen.screenshot(settle="quiet")
        calm = probe("Health, idle")
        rounds = {kind: multiprocessing.Value("i") for kind in ("flood", "upload", "screenshots")}
        loads = [
            multiprocessing.Process(target=load, args=(kind, native.exec_url, native.token, count))
            for kind, count in rounds.items()
        ]
        for process in loads:
            process.start()
        try:
            wait_for(lambda: all(count.value for count in rounds.values()), 120)
            connection.close()
            busy = probe("Health, during a flood of output, an upload and screenshots")
            assert all(process.is_alive() for process in loads)
        finally:
            for process in loads:
                process.kill()
        target("times its idle p99", busy / calm, at_most=10)


if __name__ == "__main__":
    start_to_a_loaded_page()
    idle()
    health_under_load()
    finish()
