"""A box is one container. Without an open network it also has a gateway and a network."""

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from box_client import Box
from box_fleet import _labels as labels
from box_fleet._backend import (
    EXPIRED,
    PAUSED,
    RUNNING,
    STARTING,
    STOPPED,
    Addresses,
    Backend,
    BoxRecord,
    Plan,
    box_name,
    decode_spec,
)
from box_fleet._docker import config, freezing
from box_fleet._docker.endpoint import find_endpoint
from box_fleet._docker.engine import Engine, age_s, labelled, parse_time
from box_fleet._docker.images import Images, wrong_platform
from box_fleet._docker.mount_owner import mount_owner, renumbered
from box_fleet._docker.pins import ImagePins
from box_fleet._docker.policies import Policies
from box_fleet._docker.runtime import Runtimes, check_desktop, is_foreign
from box_fleet._docker.store import DockerStore
from box_fleet._errors import (
    EngineError,
    ImageError,
    NameTakenError,
    NoSuchBoxError,
    NotRunningError,
    UnsupportedError,
)
from box_fleet._key import key_path
from box_fleet._plan import default_image
from box_fleet._policy import LivePolicy
from box_fleet._threads import Deadline, merge_logs
from box_wire.runtime import EXPIRED_NOTICE

_PLAIN_RUNTIMES = ("", "runc", "crun", "oci", "io.containerd.runc.v2")
_STOP_GRACE_S = 15
_REMOVAL_LIMIT_S = 120
_SUBNET_TRIES = 20
_PORTS_LIMIT_S = 15.0


class DockerBackend(Backend):
    name = "docker"

    def __init__(self, owner: str) -> None:
        super().__init__(owner)
        self.engine = Engine(find_endpoint())
        self.images = Images(self.engine)
        self._store = DockerStore(self)
        self._runtimes = Runtimes(self.engine, owner)
        self.policies = Policies(self.engine, owner)
        self._pins = ImagePins(self.engine, owner)
        self._borrowed_images: dict[str, str] = {}
        """By box id, an image that was pulled for a `remove_image` box and must go with it."""
        self._drafts: dict[str, str] = {}
        self._publish_on = os.environ.get("BOX_PUBLISH_ADDRESS", "").strip()

    def prepare(self, plan: Plan, deadline: Deadline) -> None:
        plan = _from_draft(plan)
        spec, machine = plan.spec, self.engine.endpoint.machine
        if machine and not self._publish_on:
            raise UnsupportedError(
                f"ports on the loopback of {machine} are out of reach from here: set "
                "BOX_PUBLISH_ADDRESS to its address on a network that you trust"
            )
        for mount in spec.mounts:
            if not machine and key_path().resolve().is_relative_to(Path(mount.source).resolve()):
                raise UnsupportedError(
                    f"{mount.source} holds {key_path()}, the key to all your boxes: "
                    "mount less, or move the key and set BOX_CONFIG_DIR"
                )
        if spec.runtime or spec.cpus or spec.memory:
            info = self.engine.info()
            self._check_limits(info, spec.cpus, plan.memory if spec.memory else None)
            self.check_runtime(info, spec.runtime)
        if spec.snapshot is None:
            borrowed = spec.remove_image and self.images.find(plan.image) is None
            self.images.obtain(plan, deadline)
            if borrowed:
                # If the launch fails before there is a container, nothing else remembers this.
                self._borrowed_images[plan.id] = plan.image

    @staticmethod
    def check_runtime(info: dict[str, Any], runtime: str | None) -> None:
        runtimes = sorted(info.get("Runtimes") or ())
        # A containerd shim, such as io.containerd.kata.v2, need not be registered.
        if runtime and runtime not in runtimes and not runtime.startswith("io.containerd."):
            raise UnsupportedError(
                f"Docker has no runtime {runtime}, only {', '.join(runtimes)}: "
                "install it, and add it to `runtimes` in daemon.json"
            )

    def create(self, plan: Plan) -> None:
        plan = _from_draft(plan)
        snapshot, address = plan.spec.snapshot, self._publish_on or "127.0.0.1"
        if snapshot:
            image = self.snapshots.image(snapshot)
        else:
            # It may have gone with another box, while this one waited for room.
            image = self.images.obtain(plan, Deadline(0), pulled=True)
        check_desktop(plan.spec, snapshot or plan.image, image)
        image_id = image["Id"]
        if not is_foreign(image) and (user := mount_owner(self.engine, plan.spec)):
            plan = replace(plan, spec=replace(plan.spec, user=user))
            image_id = self._drafts[plan.id] = renumbered(self.engine, self.owner, image, user)
        container = config.box_container(plan, image_id, address)
        if is_foreign(image):
            mount = self._runtimes.mount(self._own_image()["Id"])
            config.mount_runtime(container, plan, image, mount)
        if plan.gateway is not None:
            self._create_network(plan)
        name, platform = box_name(self.owner, plan.name), plan.spec.platform
        try:
            self.engine.create_container(name, container, **self.images.selection(image, platform))
        except EngineError as error:
            if error.status == HTTPStatus.NOT_FOUND and platform and self.images.find(plan.image):
                raise wrong_platform(plan.image, image, platform) from error
            if error.status != HTTPStatus.CONFLICT:
                raise
            raise NameTakenError(
                f"there is a box named {plan.name} already: `box rm {plan.name}` removes it"
            ) from None
        if not snapshot:
            self._pins.add(plan.id, image)
        if plan.spec.runtime:
            runtime = self.engine.call("GET", f"/containers/{name}/json")["HostConfig"]["Runtime"]
            if runtime != plan.spec.runtime:
                raise UnsupportedError(f"the engine chose {runtime}, not {plan.spec.runtime}")
        if plan.gateway is not None:
            # The gateway holds keys, so it runs from our own image if the engine has that.
            # Otherwise the box's image serves, unless it is foreign or was captured from a box.
            find_indexes = partial(self._indexes, image, container["Env"])
            if is_foreign(image) or _is_captured(image) or self.images.find(default_image()):
                image = self._own_image()
            name = config.gateway_name(plan.id)
            gateway = config.gateway_container(plan, plan.gateway, image["Id"], address)
            self.engine.create_container(name, gateway)
            network = config.network_name(plan.id)
            self.engine.call("POST", f"/networks/{network}/connect", json={"Container": name})
            self.policies.install(plan.id, plan.gateway, find_indexes)

    def start(self, box: BoxRecord, deadline: Deadline) -> None:
        self._runtimes.provide(self.details(box))
        for container in self._containers(box):
            self.engine.call("POST", f"/containers/{container}/start")

    def addresses(self, box: BoxRecord) -> Addresses:
        published = self._published_ports(box)
        host = published[config.PORTS[0]][0]["HostIp"]
        if host in ("0.0.0.0", "::"):
            host = self.engine.endpoint.machine or "localhost"
        return Addresses.at(host, (published[port][0]["HostPort"] for port in config.PORTS))

    def boxes(self, name: str | None = None) -> list[BoxRecord]:
        if name is None:
            containers = [found["Id"] for found in self._list({labels.ROLE: "box"})]
        else:
            containers = [box_name(self.owner, name)]
        details = (self.engine.call_or_none("GET", f"/containers/{c}/json") for c in containers)
        return [
            self._record(found)
            for found in details
            if found and self._is_ours(found["Config"].get("Labels") or {}, [found["Name"]])
        ]

    def details(self, box: BoxRecord) -> dict[str, Any]:
        """The box's container. A later box with the same name is not mistaken for it."""
        name = box_name(self.owner, box.name)
        found = self.engine.call_or_none("GET", f"/containers/{name}/json")
        if found is None or found["Config"]["Labels"].get(labels.ID) != box.id:
            raise NoSuchBoxError(f"the box {box.name} has been removed")
        return dict(found)

    @property
    def snapshots(self) -> DockerStore:
        return self._store

    def check_files_are_kept(self, box: BoxRecord, connect: Callable[[], Box]) -> None:
        if box.isolation != "container":
            with connect() as client:
                self._store.check_files_are_kept(box, client)

    def logs(self, box: BoxRecord, *, tail: int | None, follow: bool) -> Iterator[str]:
        query = {"tail": "all" if tail is None else tail, "follow": int(follow)}
        own, *gateways = (self.engine.log_lines(name, **query) for name in self._containers(box))
        sources = [own, *((f"[gateway] {line}" for line in lines) for lines in gateways)]
        return merge_logs(sources, follow=follow)

    def pause(self, box: BoxRecord, deadline: Deadline) -> None:
        freezing.pause(self.engine, self._containers(box))

    def resume(self, box: BoxRecord, deadline: Deadline) -> None:
        freezing.resume(self.engine, self._containers(box))

    def stop(self, box: BoxRecord) -> None:
        for container in self._containers(box):
            self.engine.call("POST", f"/containers/{container}/stop", params={"t": _STOP_GRACE_S})

    def resize(self, box: BoxRecord, *, cpus: float | None, memory: int | None) -> None:
        self._check_limits(self.engine.info(), cpus, memory)
        if box.isolation != "container" and box.state in (RUNNING, PAUSED):
            raise UnsupportedError(f"{box.isolation} sizes a box at its start: stop it first")
        path = f"/containers/{self.details(box)['Id']}/update"
        self.engine.call("POST", path, json=config.limits(cpus, memory))

    def policy(self, box: BoxRecord) -> LivePolicy:
        return self.policies.read(box.id)

    def change_policy(self, box: BoxRecord, change: Callable[[LivePolicy], None]) -> None:
        def find_indexes(managers: list[str]) -> list[str]:
            container = self.details(box)
            image = self.images.require(container["Image"], box.spec.platform)
            return self._indexes(image, container["Config"]["Env"], managers)

        gateway = config.gateway_name(box.id)
        with freezing.thawed(self.engine, gateway) if box.state == PAUSED else nullcontext():
            self.policies.change(box.id, change, find_indexes)

    def remove(self, box_id: str) -> None:
        containers = self._list({labels.ID: box_id})
        for container in containers:
            self._remove_container(container["Id"])
        self.engine.call_or_none("DELETE", f"/networks/{config.network_name(box_id)}")
        self._pins.release(box_id)
        used = {self._drafts.pop(box_id, None), *(found["ImageID"] for found in containers)}
        for image_id in filter(None, used):
            self.snapshots.discard_if_draft(image_id)
        tags = [found["Labels"] for found in containers if labels.SPEC in found["Labels"]]
        specs = [decode_spec(tag[labels.NAME], tag[labels.SPEC]) for tag in tags]
        images = {spec.image for spec in specs if spec.remove_image}
        for image in filter(None, {*images, self._borrowed_images.pop(box_id, None)}):
            self.images.remove_if_unused(image)

    def image_user(self, box: BoxRecord) -> str | None:
        image = self.images.require(self.details(box)["Image"], box.spec.platform)
        return image["Config"].get("User") or None

    def sweep(self, older_than_s: float, *, dry_run: bool) -> list[str]:
        query = labelled({labels.OWNER: self.owner, labels.ROLE: "network"})
        parts = [
            *(("network", found) for found in self.engine.call("GET", "/networks", params=query)),
            *(("gateway", found) for found in self._list({labels.ROLE: "gateway"})),
        ]
        held = self._pins.box_ids()
        # Listed last, so that a box made meanwhile is seen with its parts.
        in_use = {found["Labels"][labels.ID] for found in self._list({labels.ROLE: "box"})}
        swept = []
        for kind, part in parts:
            box_id = part["Labels"][labels.ID]
            if box_id not in in_use and age_s(part["Created"]) >= older_than_s:
                swept.append(f"{kind} of {part['Labels'][labels.NAME]}")
                if not dry_run:
                    self.remove(box_id)
        for box_id in sorted(held - in_use):
            swept.append(f"hold on the image of the box {box_id}")
            if not dry_run:
                self._pins.release(box_id)
        swept += self._runtimes.sweep(older_than_s, dry_run=dry_run)
        return swept + self.snapshots.sweep(older_than_s, dry_run=dry_run)

    def close(self) -> None:
        self.engine.close()

    @staticmethod
    def _check_limits(info: dict[str, Any], cpus: float | None, memory: int | None) -> None:
        """Docker itself only warns, and runs the container without the limit."""
        for asked, feature, what in (
            (cpus, "CpuCfsQuota", "CPU"),
            (memory, "MemoryLimit", "memory"),
        ):
            if asked and not info.get(feature):
                raise UnsupportedError(f"this engine cannot limit {what}: enable that cgroup")
        if cpus and cpus > info["NCPU"]:
            raise UnsupportedError(f"cpus={cpus:g}, but the engine's machine has {info['NCPU']}")

    def _published_ports(self, box: BoxRecord) -> dict[str, Any]:
        """Docker Desktop lists them only a moment after the start."""
        path, deadline = f"/containers/{self._containers(box)[-1]}/json", Deadline(_PORTS_LIMIT_S)
        part = box.name if box.spec.network == "open" else f"the gateway of {box.name}"
        while (front := self.engine.call_or_none("GET", path)) and front["State"]["Running"]:
            published = front["NetworkSettings"]["Ports"] or {}
            if all(published.get(port) for port in config.PORTS):
                return published
            if not deadline.left_s:
                raise EngineError(f"Docker lists no ports for {part}: stop it and start it again")
            deadline.sleep(0.05)
        raise NotRunningError(f"{part} has stopped")

    def _indexes(self, image: dict[str, Any], env: list[str], managers: list[str]) -> list[str]:
        """Settings that a box may have written must not open its way out."""
        trusted = self._own_image() if _is_captured(image) else image
        return self.policies.indexes(trusted, env, managers)

    def _own_image(self) -> dict[str, Any]:
        """The agent-box image, which supplies gateways, and `boxd` for foreign images."""
        image = self.images.require(default_image())
        if is_foreign(image):
            raise ImageError(
                f"{default_image()} is not an agent-box image: keep BOX_IMAGE for ours, which "
                "boxd comes from, and name the other in the spec (--image)"
            )
        return image

    def _create_network(self, plan: Plan) -> None:
        for tries_left in reversed(range(_SUBNET_TRIES)):
            try:
                self.engine.call("POST", "/networks/create", json=config.inside_network(plan))
                return
            except EngineError as error:
                # Engines differ in how they refuse a subnet that is taken, so any refusal counts.
                if error.status is None or not tries_left:
                    raise

    def _remove_container(self, container: str) -> None:
        deadline = Deadline(_REMOVAL_LIMIT_S)
        # It is in use only while somebody else is removing it.
        while not self.engine.delete(f"/containers/{container}", force=1, v=1):
            if not deadline.left_s:
                raise EngineError(f"Docker has not finished removing the container {container:.12}")
            deadline.sleep(0.1)

    def _containers(self, box: BoxRecord) -> list[str]:
        gateway = [] if box.spec.network == "open" else [config.gateway_name(box.id)]
        return [self.details(box)["Id"], *gateway]

    def _list(self, wanted: dict[str, str]) -> list[dict[str, Any]]:
        listed = self.engine.containers(**labelled({labels.OWNER: self.owner, **wanted}))
        return [found for found in listed if self._is_ours(found["Labels"], found["Names"] or [])]

    def _is_ours(self, tags: dict[str, str], names: list[str]) -> bool:
        """The name counts too, since `docker commit` and `docker run` hand labels on."""
        box = box_name(self.owner, tags.get(labels.NAME, ""))
        gateway = config.gateway_name(tags.get(labels.ID, ""))
        return tags.get(labels.OWNER) == self.owner and (
            f"/{box}" in names or f"/{gateway}" in names
        )

    def _record(self, container: dict[str, Any]) -> BoxRecord:
        tags, host = container["Config"]["Labels"], container["HostConfig"]
        spec = decode_spec(tags[labels.NAME], tags[labels.SPEC])
        runtime = host.get("Runtime") or ""
        return BoxRecord(
            name=tags[labels.NAME],
            id=tags[labels.ID],
            backend=self.name,
            state=self._state(container),
            created_at=parse_time(container["Created"]),
            isolation="container" if runtime in _PLAIN_RUNTIMES else runtime,
            spec=replace(spec, cpus=host["NanoCpus"] / 1e9 or None, memory=host["Memory"] or None),
        )

    def _state(self, container: dict[str, Any]) -> str:
        """Only `boxd` knows whether its time to live was extended, so its log decides."""
        state = container["State"]
        if state["Running"]:
            return PAUSED if state.get("Paused") else RUNNING
        if state["Status"] == "created":
            return STARTING
        since = f"{parse_time(state['StartedAt']).timestamp():.6f}"
        # The container may be going away.
        with suppress(EngineError):
            last_lines = list(self.engine.log_lines(container["Id"], tail=200, since=since))
            if any(EXPIRED_NOTICE in line for line in last_lines):
                return EXPIRED
        return STOPPED


def _from_draft(plan: Plan) -> Plan:
    return replace(plan, image=plan.draft) if plan.draft else plan


def _is_captured(image: dict[str, Any]) -> bool:
    return labels.ROLE in (image["Config"].get("Labels") or {})
