"""A Docker engine for the tests, and the project's image in it.

Where an engine already answers, that one is used. Otherwise root gets a private one. It leaves
the firewall alone, needs no image registry, and keeps its layers between runs. Its containers can
publish ports on 127.0.0.1 but have no way out. It stops when its last user leaves.

    python -m tests.support.engine start   keep it running, build the image, print `export` lines
    python -m tests.support.engine stop    undo `start`
    python -m tests.support.engine hold    build the image, and use the engine until stdin closes
"""

import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.commands import run

ROOT = Path(__file__).resolve().parents[2]
BASE_IMAGE = "debian:trixie-slim"
TEST_IMAGES = "agent-box-test"

_IS_ROOT = os.geteuid() == 0
CACHE = Path("/var/cache/agent-box") if _IS_ROOT else Path.home() / ".cache/agent-box"
_RUN = Path("/run/agent-box-engine")
_PRIVATE_HOST = f"unix://{_RUN}/docker.sock"
_PID_FILE = _RUN / "dockerd.pid"
_KEEP = _RUN / "keep"
_STALE_AFTER_S = 3 * 3600
_ENDINGS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
# What Debian's slim image leaves out, but for the licences.
_NOT_IN_SLIM = [
    f"usr/share/{folder}" for folder in ("doc", "info", "lintian/overrides", "locale", "man")
]
_NO_APT_CACHE = """\
DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; };
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
"""


class NoEngine(Exception):
    """No engine answers, and none can be started here."""


@dataclass(frozen=True)
class Engine:
    private: bool

    @property
    def env(self):
        """What a process needs, on top of its environment, to reach this engine."""
        # One builder for `docker build` and for Compose, so that they share their layers.
        return {"DOCKER_HOST": _PRIVATE_HOST, "DOCKER_BUILDKIT": "0"} if self.private else {}

    @property
    def build_override(self):
        """A Compose override with which a build can reach the package mirrors."""
        return {"services": {"box": {"build": {"network": "host"}} if self.private else {}}}

    @property
    def socket_group(self):
        """The group whose members may use the private engine."""
        return (_RUN / "docker.sock").stat().st_gid

    def docker(self, *arguments, timeout=120, env=None, **options):
        """Run the docker command with its output captured as text."""
        variables = {**(os.environ if env is None else env), **self.env}
        return run("docker", *arguments, timeout=timeout, env=variables, **options)

    def answers(self):
        return self.docker("version", check=False, timeout=30).returncode == 0

    def has_image(self, name):
        return self.docker("image", "inspect", name, check=False).returncode == 0

    def build(self, context, tag, *options):
        network = ["--network=host"] if self.private else []
        self.docker("build", "--force-rm", *network, "--tag", tag, *options, context, timeout=1800)

    def project_image(self, target=None):
        """Build this checkout's image if need be. Its tag is its content, so clones can share."""
        version = _context_digest() + (f"-{target}" if target else "")
        tag = f"{TEST_IMAGES}:{version}"
        last_uses = CACHE / "last-used"
        last_uses.mkdir(exist_ok=True)
        (last_uses / version).touch()
        if self.has_image(tag):
            return tag
        with _locked("build"):
            if self.private and not self.has_image(BASE_IMAGE):
                self._bootstrap_base_image()
            if not self.has_image(tag):
                self.build(ROOT, tag, *([f"--target={target}"] if target else []))
                self._prune(last_uses)
        return tag

    def _prune(self, last_uses):
        for marker in last_uses.iterdir():
            if time.time() - marker.stat().st_mtime > _STALE_AFTER_S:
                self.docker("rmi", f"{TEST_IMAGES}:{marker.name}", check=False)
                marker.unlink()
        if self.private:
            # The build just made keeps the stages that it stands on, however old they are.
            self.docker("image", "prune", "--force", f"--filter=until={_STALE_AFTER_S}s")

    def _bootstrap_base_image(self):
        """Make a stand-in for the base image from Debian's packages, trusting this host's CAs."""
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            tree, archive = Path(scratch, "tree"), Path(scratch, "tree.tar")
            options = ["--variant=minbase", "--include=ca-certificates"]
            run("debootstrap", *options, "trixie", tree, timeout=None)
            for certificate in Path("/usr/local/share/ca-certificates").glob("*.crt"):
                shutil.copy(certificate, tree / "usr/local/share/ca-certificates")
            run("chroot", tree, "update-ca-certificates")
            _make_slim(tree)
            run("tar", "--directory", tree, "--create", "--file", archive, ".")
            self.docker("import", archive, BASE_IMAGE, timeout=600)


def _make_slim(tree):
    """Leave out what the real base image does, now and at each later install, so sizes compare."""
    run("chroot", tree, "apt-get", "distclean")
    folders = [tree / folder for folder in _NOT_IN_SLIM]
    run("find", *folders, "-xtype", "f", "!", "-name", "copyright", "-delete")
    rules = [f"path-exclude /{folder}/*" for folder in _NOT_IN_SLIM]
    rules += ["path-include /usr/share/doc/*/copyright", "force-unsafe-io"]
    (tree / "etc/dpkg/dpkg.cfg.d/slim").write_text("\n".join(rules) + "\n")
    (tree / "etc/apt/apt.conf.d/docker-clean").write_text(_NO_APT_CACHE)


@contextmanager
def running_engine():
    """Yield an Engine, or raise NoEngine. Safe in any number of processes at once."""
    if shutil.which("docker") is None:
        raise NoEngine("the docker command is not installed")
    CACHE.mkdir(parents=True, exist_ok=True)
    if os.environ.get("DOCKER_HOST") != _PRIVATE_HOST and Engine(private=False).answers():
        yield Engine(private=False)
        return
    if not _IS_ROOT or not shutil.which("dockerd") or not shutil.which("debootstrap"):
        raise NoEngine("no Docker engine answers; starting one needs root, dockerd and debootstrap")
    engine = Engine(private=True)
    try:
        # The kernel drops a killed process's lock, so the count of users is never wrong.
        with _locked("users", fcntl.LOCK_SH):
            with _locked("engine"):
                if not engine.answers():
                    _start(engine)
            yield engine
    finally:
        _stop_if_unused()


def _start(engine):
    _stop()
    _RUN.mkdir(exist_ok=True)
    (_RUN / "daemon.json").write_text("{}")
    log = CACHE / "dockerd.log"
    command = [
        "dockerd",
        f"--config-file={_RUN}/daemon.json",
        f"--data-root={CACHE}/docker",
        f"--exec-root={_RUN}/exec",
        f"--pidfile={_PID_FILE}",
        f"--host={_PRIVATE_HOST}",
        "--iptables=false",
        "--ip-forward=false",
        "--ip-masq=false",
    ]
    with log.open("wb") as output:
        daemon = subprocess.Popen(
            command,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    _wait(lambda: daemon.poll() is not None or engine.answers(), 120)
    if not engine.answers():
        daemon.kill()
        raise NoEngine(f"dockerd did not start; {log} ends:\n{log.read_text()[-2000:]}")
    # Whatever is here was left by a run that was killed.
    if leftovers := engine.docker("ps", "--all", "--quiet").stdout.split():
        engine.docker("rm", "--force", "--volumes", *leftovers, check=False)
    if leftovers := engine.docker("volume", "ls", "--quiet").stdout.split():
        engine.docker("volume", "rm", *leftovers, check=False)
    engine.docker("network", "prune", "--force")


def _stop_if_unused():
    with suppress(BlockingIOError), _locked("users", fcntl.LOCK_EX | fcntl.LOCK_NB):
        if not _KEEP.exists():
            _stop()


def _stop():
    for ending in (signal.SIGTERM, signal.SIGKILL):
        if pid := _daemon_pid():
            os.kill(pid, ending)
            _wait(lambda: _daemon_pid() is None, 30)
    # After a reboot or a kill these may name other processes, which the engine would trust.
    for stale in (_PID_FILE, _RUN / "exec/containerd/containerd.pid", _KEEP):
        stale.unlink(missing_ok=True)


def _daemon_pid():
    with suppress(OSError, ValueError):
        pid = int(_PID_FILE.read_text())
        if os.fsencode(_PID_FILE) in Path(f"/proc/{pid}/cmdline").read_bytes():
            return pid
    return None


def _context_digest():
    """A digest of the Dockerfile and of every file that .dockerignore lets in."""
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    patterns = ["Dockerfile", *(rule[1:] for rule in rules if rule.startswith("!"))]
    tops = [top for pattern in patterns for top in ROOT.glob(pattern)]
    digest = hashlib.sha256()
    for path in sorted(path for top in tops for path in (top, *top.rglob("*"))):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(os.fsencode(path.relative_to(ROOT)))
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


@contextmanager
def _locked(name, mode=fcntl.LOCK_EX):
    with (CACHE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, mode)
        yield


def _wait(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)


def _leave(*_):
    """Unwind once; a second signal must not cut short the engine's stop."""
    for ending in _ENDINGS:
        signal.signal(ending, lambda *_: None)
    sys.exit(1)


def main(action):
    for ending in _ENDINGS:
        signal.signal(ending, _leave)
    if action == "stop":
        _KEEP.unlink(missing_ok=True)
        _stop_if_unused()
        return
    with running_engine() as engine:
        if action == "start" and engine.private:
            _KEEP.touch()
        for name, value in {**engine.env, "BOX_IMAGE": engine.project_image()}.items():
            print(f"export {name}={value}", flush=True)
        if action == "hold":
            sys.stdin.read()


if __name__ == "__main__":
    if sys.argv[1:] not in (["start"], ["stop"], ["hold"]):
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except NoEngine as reason:
        sys.exit(str(reason))
