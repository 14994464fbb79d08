"""The desktop's programs: Xvfb, D-Bus, openbox, a launcher panel, the VNC server and Chromium."""

import dataclasses
import os
import secrets
import select
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from box_common.config.environment import SettingError
from box_common.config.settings import Settings
from box_common.config.time_scale import scaled
from box_common.process.lifecycle import Lifecycle
from box_host.boxd import chromium, linux
from box_host.boxd.display import claim_display, new_authority
from box_host.boxd.state import StateFolder
from box_host.boxd.supervisor import Child

_READY_TIMEOUT_S = scaled(10)
_MAX_BACKOFF_S = 3.0
# When memory runs out, commands go first, then the desktop, and the daemons last. A fork of
# `boxd` is undumpable and cannot write its own score, so a shell does it on the way.
_WITH_OOM_SCORE = ("/bin/sh", "-c", 'echo 200 >/proc/self/oom_score_adj; exec "$@"', "sh")
# Qt 5 looks for the accessibility bus on the root window, and not in its environment.
_ANNOUNCE_BUS = 'xprop -root -f AT_SPI_BUS 8s -set AT_SPI_BUS "$AT_SPI_BUS_ADDRESS"'
# With `-I`, Python imports nothing from a folder that commands can write to.
_BUS_ADDRESS_SERVICE = shlex.join(
    [sys.executable, "-I", str(Path(__file__).with_name("bus_address.py"))]
)


class _ReadySignal:
    """A FIFO that a program writes to once it is ready. Any number of processes can wait on it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fd = -1
        self.reset()

    def reset(self) -> None:
        """Call this before the program starts. It makes a new FIFO: the old one may be deleted."""
        with suppress(OSError):
            os.close(self.fd)
        self.fd = -1
        self.path.unlink(missing_ok=True)
        os.mkfifo(self.path, 0o600)
        self.fd = os.open(self.path, os.O_RDWR)

    def wait(self) -> None:
        select.select([self.fd], [], [], _READY_TIMEOUT_S)


class Desktop:
    def __init__(self, settings: Settings, folder: StateFolder, chromium_flags: list[str]) -> None:
        self._folder = folder
        self._state = state = folder.path
        self._programs = {
            "Xvfb": _find("BOX_DESKTOP", "Xvfb"),
            "openbox": _find("BOX_DESKTOP", "openbox"),
            "vnc": _find("BOX_DESKTOP", "X0tigervnc", "x0vncserver"),
        }
        # In the image the state folder is in memory, and too small for a profile.
        spare = Path("/tmp", f"{state.name}-profile") if settings.in_image else state / "profile"
        self._profile = chromium.Profile(settings.chrome_profile, spare)
        self.settings = dataclasses.replace(
            settings, display=claim_display(settings.display), chrome_profile=self._profile.path
        )
        program = _find("BOX_CHROME", *chromium.PROGRAMS) if settings.chrome else "chromium"
        # Outside the image, the user's own desktop settings and trust store stay untouched.
        self._home = Path.home() if settings.in_image else state / "home"
        self._browser = chromium.command_line(
            program, self.settings, chromium_flags, home=self._home, scratch=state
        )
        self.vnc_socket = state / "vnc"
        self.variables = {"DISPLAY": self.settings.display, "XAUTHORITY": str(state / "Xauthority")}
        self._bus = _which("dbus-daemon")
        self.variables |= _bus_variables() if self._bus else {}
        self._bus_up = _ReadySignal(state / "bus-up")
        self._display_up = _ReadySignal(state / "display-up")
        self._windows_managed = _ReadySignal(state / "windows-managed")
        state.chmod(0o700)
        for name, content in self._configuration().items():
            (state / name).write_bytes(content)

    def children(self, lifecycle: Lifecycle) -> list[Child]:
        xvfb = Child("Xvfb", self._run_xvfb, prepare=self._prepare_xvfb)
        children = [
            xvfb,
            Child("openbox", self._run_openbox, needs=xvfb),
            Child("X0tigervnc", self._run_vnc, needs=xvfb, lost_files=self._vnc_lost_its_socket),
        ]
        if self._bus:
            children.append(Child("dbus-daemon", self._run_bus, prepare=self._prepare_bus))
        if _which("tint2"):
            children.append(Child("tint2", self._run_panel, needs=xvfb))
        if self.settings.chrome:
            children.append(
                Child(
                    "chromium",
                    self._run_chromium,
                    needs=xvfb,
                    prepare=self._profile.restore,
                    lost_files=self._profile.was_deleted,
                    report=lifecycle.report_chrome,
                    finish=partial(chromium.close, self.settings.cdp),
                    max_backoff_s=_MAX_BACKOFF_S,
                    is_up=partial(chromium.has_loaded_a_tab, self.settings.cdp),
                )
            )
        return children

    def _configuration(self) -> dict[str, bytes]:
        terminal = ["xterm", "-fa", "DejaVu Sans Mono", "-fs", "11", "-bg", "black", "-fg", "white"]
        workspace = shlex.quote(str(self.settings.workspace))
        browser = [*self._browser, "--new-window", "about:blank"]
        texts = {
            "terminal.sh": f"cd {workspace}; exec {shlex.join(terminal)}\n",
            "browser.sh": f"exec {shlex.join(browser)}\n",
        }
        for template in Path(__file__).with_name("desktop_files").iterdir():
            text = template.read_text().replace("@STATE@", str(self._state))
            texts[template.name] = text.replace("@BUS_ADDRESS_SERVICE@", _BUS_ADDRESS_SERVICE)
        files = {name: os.fsencode(text) for name, text in texts.items()}
        files["Xauthority"] = new_authority(self.settings.display)
        return files

    def _vnc_lost_its_socket(self) -> bool:
        return linux.is_bound(self.vnc_socket) and not os.path.exists(self.vnc_socket)

    def _prepare_xvfb(self) -> None:
        self._folder.restore()
        self._folder.link_keymaps()
        (self._state / "home").mkdir(exist_ok=True)
        self._display_up.reset()
        self._windows_managed.reset()

    def _prepare_bus(self) -> None:
        self._folder.restore()
        self._bus_up.reset()

    def _run_bus(self) -> None:
        os.set_inheritable(self._bus_up.fd, True)
        self._exec(
            str(self._bus),
            f"--config-file={self._state / 'bus.conf'}",
            f"--address={self.variables['AT_SPI_BUS_ADDRESS']}",
            *("--nofork", "--nosyslog", f"--print-address={self._bus_up.fd}"),
            quiet=True,
        )

    def _run_xvfb(self) -> None:
        os.set_inheritable(self._display_up.fd, True)
        self._exec(
            self._programs["Xvfb"],
            self.settings.display,
            *("-screen", "0", str(self.settings.geometry), "-dpi", "96"),
            *("-auth", self.variables["XAUTHORITY"], "-nolisten", "tcp", "-noreset", "-s", "0"),
            # This also turns off the lock file, which a killed run would leave behind.
            *("-displayfd", str(self._display_up.fd)),
        )

    def _run_openbox(self) -> None:
        self._display_up.wait()
        script = f'{_ANNOUNCE_BUS}; echo >"$0"' if self._bus else 'echo >"$0"'
        announce = ["sh", "-c", script, str(self._windows_managed.path)]
        self._exec(
            self._programs["openbox"],
            *("--config-file", str(self._state / "openbox.xml"), "--sm-disable"),
            *("--startup", shlex.join(announce)),
        )

    def _run_vnc(self) -> None:
        self._display_up.wait()
        self._exec(
            self._programs["vnc"],
            # Only the viewer reaches this socket, and it checks links and passwords itself.
            *("-rfbport=-1", f"-rfbunixpath={self.vnc_socket}", "-SecurityTypes=None"),
            *("-AlwaysShared", "-AcceptSetDesktopSize=0", "-UseBlacklist=0", "-Log=*:stderr:0"),
        )

    def _run_panel(self) -> None:
        self._windows_managed.wait()
        self._exec(_which("tint2") or "tint2", "-c", str(self._state / "tint2rc"), quiet=True)

    def _run_chromium(self) -> None:
        chromium.clean_profile(self.settings.chrome_profile)
        for leftover in self._state.glob("org.chromium.*"):
            shutil.rmtree(leftover, ignore_errors=True)
        self._windows_managed.wait()
        if self._bus:
            self._bus_up.wait()
        self._exec(*self._browser, "about:blank", quiet=True)

    def _exec(self, *argv: str, quiet: bool = False) -> None:
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2) if quiet else (0, 1):
            os.dup2(null, fd)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.environ.setdefault("LANG", "C.UTF-8")
        if not self._bus:
            # Without a bus to find, each program would try to start one.
            os.environ["DBUS_SESSION_BUS_ADDRESS"] = "disabled:"
        os.execv(_WITH_OOM_SCORE[0], [*_WITH_OOM_SCORE, *argv])


def _bus_variables() -> dict[str, str]:
    """One bus serves as the session's and as AT-SPI's. It admits only this user."""
    # No command can delete an abstract socket. GTK programs exit when they lose their bus.
    address = f"unix:abstract=agent-box-bus-{secrets.token_hex(8)}"
    return {
        "DBUS_SESSION_BUS_ADDRESS": address,
        "AT_SPI_BUS_ADDRESS": address,
        # Qt and the browsers would otherwise wait for a screen reader to announce itself.
        "QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1",
        "GNOME_ACCESSIBILITY": "1",
    }


def _find(variable: str, *names: str) -> str:
    for name in names:
        if path := _which(name):
            return path
    raise SettingError(f"{variable} is on, but {names[0]} is not installed: set {variable}=0")


def _which(name: str) -> str | None:
    """The system's own first: PATH begins with folders that commands can install into."""
    return shutil.which(name, path=os.defpath) or shutil.which(name)
