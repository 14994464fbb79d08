"""A disk and a kernel for an image. Docker makes them once, and is not needed after that."""

import hashlib
import os
import secrets
from collections.abc import Sequence
from contextlib import closing, suppress
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from box_egress.relay.indexes import QUERIES
from box_fleet._backend import Plan, PullProgress
from box_fleet._docker.endpoint import find_endpoint
from box_fleet._docker.engine import SLOW_LIMIT_S, Engine
from box_fleet._docker.helper import helper_labels
from box_fleet._docker.images import Images
from box_fleet._docker.policies import Policies
from box_fleet._docker.runtime import check_desktop, is_foreign
from box_fleet._errors import EngineError, ImageError, UnsupportedError
from box_fleet._image_names import in_full
from box_fleet._plan import default_image
from box_fleet._threads import Deadline
from box_fleet._vm import store
from box_fleet._vm.command import INITRD, KERNEL
from box_fleet._vm.host import architecture
from box_fleet._vm.layers import BASE
from box_fleet._vm.store import Store

CONFIG = "image.json"
FILES = (KERNEL, INITRD, BASE, CONFIG)
"""What every machine links from its image's folder."""
_KIT = "kit.tar"
_POLL_S = 0.5
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


class ImageConfig(msgspec.Struct):
    """How the image's files are run."""

    architecture: str
    env: dict[str, str]
    argv: list[str]
    user: str
    workdir: str
    indexes: dict[str, list[str]] = {}
    """The hosts that each package manager is set to use."""


class Disks:
    def __init__(self, home: Store, owner: str) -> None:
        self._store, self._owner = home, owner

    def find(self, image: str) -> Path | None:
        """The disk that was last made or used for this name."""
        pointer = self._pointer(image)
        return pointer.resolve() if pointer.exists() else None

    def obtain(self, plan: Plan, deadline: Deadline) -> Path:
        """While Docker answers, it says which image the name stands for."""
        kept = None if plan.pull == "always" else self.find(plan.image)
        try:
            engine = Engine(find_endpoint())
        except EngineError as error:
            return _without_docker(kept, plan.image, error)
        with closing(engine):
            try:
                if Images(engine).find(plan.image) is None and kept:
                    return _used(kept)
            except EngineError as error:
                return _without_docker(kept, plan.image, error)
            image = Images(engine).obtain(plan, deadline)
            _check_usable(plan.image, image)
            check_desktop(plan.spec, plan.image, image)
            folder = self._store.disks / _digest(image["Id"], _recipe("kernel"), _recipe("disk"))
            with self._store.making(folder.name, deadline):
                if not folder.exists():
                    self._make_disk(_Builder(engine, plan, deadline), image, folder)
                if folder.resolve() != kept:
                    with self._store.work() as work:
                        (work.path / "pointer").symlink_to(folder.name)
                        (work.path / "pointer").replace(self._pointer(plan.image))
                return _used(folder)

    def check_can_make(self, image: str) -> None:
        try:
            with closing(Engine(find_endpoint())) as engine:
                _check_usable(image, Images(engine).require(image))
        except EngineError as error:
            _without_docker(None, image, error)

    def sweep(self, older_than_s: float, unused_s: float, *, dry_run: bool) -> list[str]:
        """Disks whose image has been replaced, or which no launch has used for `unused_s`."""
        pointers = list(self._store.disks.glob("name-*"))
        named = {pointer.readlink().name for pointer in pointers}
        old = [
            folder
            for folder in self._store.disks.glob("[0-9a-f]*")
            if store.age_s(folder) >= (unused_s if folder.name in named else older_than_s)
        ]
        old += [
            folder
            for folder in self._store.kernels.glob("*")
            if folder != self._kernel_folder() and store.age_s(folder) >= older_than_s
        ]
        for folder in [] if dry_run else old:
            self._store.discard(folder)
        for pointer in [] if dry_run else pointers:
            if not pointer.exists():
                pointer.unlink(missing_ok=True)
        return [f"{folder.parent.name.removesuffix('s')} {folder.name}" for folder in old]

    def _make_disk(self, builder: "_Builder", image: dict[str, Any], folder: Path) -> None:
        kernel = self._kernel(builder)
        with self._store.work() as work:
            builder.run("disk", image["Id"], work.path, [BASE], kernel / _KIT)
            config, policies = image["Config"], Policies(builder.engine, self._owner)
            about = ImageConfig(
                architecture=image["Architecture"],
                env=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
                argv=[*(config.get("Entrypoint") or ()), *(config.get("Cmd") or ())],
                user=config.get("User") or "",
                workdir=config.get("WorkingDir") or "/",
                indexes={name: policies.indexes(image, (), [name]) for name in QUERIES},
            )
            store.write(work.path / CONFIG, about)
            store.link(kernel, work.path, (KERNEL, INITRD))
            store.sync(work.path)
            work.path.rename(folder)

    def _kernel(self, builder: "_Builder") -> Path:
        folder = self._kernel_folder()
        with self._store.making(folder.name, builder.deadline):
            if not folder.exists():
                # Our own image fetches it, since all images share the result.
                image = Images(builder.engine).require(default_image())
                _check_usable(default_image(), image)
                with self._store.work() as work:
                    builder.run("kernel", image["Id"], work.path, [KERNEL, INITRD, _KIT])
                    store.sync(work.path)
                    work.path.rename(folder)
        return folder

    def _kernel_folder(self) -> Path:
        return self._store.kernels / _digest(architecture(), _recipe("kernel"))

    def _pointer(self, image: str) -> Path:
        return self._store.disks / f"name-{_digest(in_full(image))}"


class _Builder:
    """Runs the scripts in containers, so that the user needs neither root nor Linux's tools."""

    def __init__(self, engine: Engine, plan: Plan, deadline: Deadline) -> None:
        self.engine, self.deadline, self._plan = engine, deadline, plan

    def run(
        self, step: str, image: str, folder: Path, outputs: Sequence[str], kit: Path | None = None
    ) -> None:
        """Without a kit the script has the network. It writes the `outputs` in `folder`."""
        if machine := self.engine.endpoint.machine:
            raise UnsupportedError(f"a VM's {step} needs Docker on this machine, not on {machine}")
        report(self._plan, step)
        mounts = [_mount(kit, read_only=True)] if kit else []
        for output in outputs:
            # They are made here so that they are the user's. Docker's own copying is far slower.
            (folder / output).touch()
            mounts.append(_mount(folder / output, read_only=False))
        name = f"box-helper-{secrets.token_hex(6)}"
        proxies = [f"{key}={os.environ[key]}" for key in _PROXY_VARIABLES if key in os.environ]
        config = {
            "Image": image,
            "Entrypoint": ["/bin/bash", "-c", _recipe(step)],
            "User": "0:0",
            "Env": [] if kit else proxies,
            "Labels": helper_labels(self._plan.owner),
            "Healthcheck": {"Test": ["NONE"]},
            "HostConfig": {
                "NetworkMode": "none" if kit else "host",
                "Mounts": mounts,
                "UsernsMode": "host",
                "SecurityOpt": ["label=disable", "no-new-privileges:true"],
                "LogConfig": {"Type": "json-file"},
            },
        }
        try:
            self.engine.create_container(name, config)
            self.engine.call("POST", f"/containers/{name}/start")
            self._wait(name, step, folder / outputs[0])
        finally:
            self.engine.delete(f"/containers/{name}", force=1, v=1)

    def _wait(self, name: str, step: str, output: Path) -> None:
        deadline = self.deadline.with_limit(SLOW_LIMIT_S)
        while (state := self.engine.call("GET", f"/containers/{name}/json")["State"])["Running"]:
            if not deadline.left_s:
                break
            size = output.stat()
            report(self._plan, step, min(size.st_blocks * 512, size.st_size), size.st_size)
            deadline.sleep(_POLL_S)
        if state["Running"] or state["ExitCode"]:
            ending = " | ".join(self.engine.log_lines(name, tail=5))
            raise ImageError(f"cannot make a {step} for {self._plan.image}: {ending}")


def _mount(file: Path, *, read_only: bool) -> dict[str, object]:
    source, target = str(file.resolve()), f"/.kit/{file.name}"
    return {"Type": "bind", "Source": source, "Target": target, "ReadOnly": read_only}


def report(plan: Plan, step: str, done_bytes: int = 0, total_bytes: int = 0) -> None:
    if plan.on_pull is not None:
        sizes = {"done_bytes": done_bytes, "total_bytes": total_bytes}
        plan.on_pull(
            PullProgress(image=plan.image, done_layers=0, total_layers=0, step=step, **sizes)
        )


def _without_docker(kept: Path | None, image: str, error: EngineError) -> Path:
    if kept is None:
        raise ImageError(f"Docker must turn {image} into a disk, once: {error.message}") from None
    return _used(kept)


def _used(disk: Path) -> Path:
    """`gc` goes by this time."""
    with suppress(FileNotFoundError):
        os.utime(disk)
    return disk


def _check_usable(name: str, image: dict[str, Any]) -> None:
    if is_foreign(image):
        raise UnsupportedError(f"a VM cannot run {name}: build your image FROM agent-box")
    if image["Architecture"] != architecture():
        raise UnsupportedError(
            f"{name} is for {image['Architecture']}, but a VM here runs {architecture()}"
        )


def _recipe(step: str) -> str:
    return (resources.files(__package__) / "scripts" / f"make_{step}.sh").read_text()


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
