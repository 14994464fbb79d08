"""`boxd` for images that are not ours: a volume that every such box mounts read-only.

It is filled once for each build of our own image, by a container of that image.
"""

from typing import Any

from box_fleet._backend import BUNDLE_COMMAND, no_desktop
from box_fleet._docker.engine import Engine, age_s, labelled
from box_fleet._docker.helper import helper_labels, run_helper
from box_fleet._errors import EngineError, ImageError
from box_fleet._spec import BoxSpec
from box_wire.runtime import COMPLETE, RUNTIME

_PREFIX = "agent-box-runtime-"


def is_foreign(image: dict[str, Any]) -> bool:
    return "BOX_IN_IMAGE=1" not in (image["Config"].get("Env") or ())


def check_desktop(spec: BoxSpec, name: str, image: dict[str, Any]) -> None:
    """Refuse an image that lacks the desktop or the browser that `spec` asks for."""
    has_desktop = not is_foreign(image) and "BOX_DESKTOP_INSTALLED=0" not in image["Config"]["Env"]
    if (spec.desktop or spec.headless) and not has_desktop:
        raise no_desktop(name)


def volume_of(container: dict[str, Any]) -> str | None:
    names = (mount.get("Name") or "" for mount in container["Mounts"])
    return next((name for name in names if name.startswith(_PREFIX)), None)


class Runtimes:
    def __init__(self, engine: Engine, owner: str) -> None:
        self._engine, self._owner = engine, owner
        self._labels = helper_labels(owner)

    def mount(self, source_image_id: str) -> dict[str, Any]:
        return self._mount(_PREFIX + source_image_id.removeprefix("sha256:"), read_only=True)

    def provide(self, container: dict[str, Any]) -> None:
        """Fill the container's volume if need be. The container keeps it from being pruned."""
        if (volume := volume_of(container)) is None:
            return
        try:
            path = {"path": f"{RUNTIME}/{COMPLETE}"}
            self._engine.call("HEAD", f"/containers/{container['Id']}/archive", params=path)
        except EngineError:
            self._fill(volume)

    def sweep(self, older_than_s: float, *, dry_run: bool) -> list[str]:
        """Those that no box uses, and whose image has been replaced or removed."""
        swept, only_ours = [], labelled(self._labels)
        for helper in self._engine.containers(**only_ours):
            if age_s(helper["Created"]) >= older_than_s:
                swept.append("helper of a runtime volume")
                if not dry_run:
                    self._engine.delete(f"/containers/{helper['Id']}", force=1, v=1)
        unused = labelled(self._labels, dangling="true")
        for volume in self._engine.call("GET", "/volumes", params=unused)["Volumes"] or ():
            source = volume["Name"].removeprefix(_PREFIX)
            image = self._engine.inspect_image(source)
            is_stale = not (image and image["RepoTags"])
            if is_stale and (dry_run or self._engine.delete(f"/volumes/{volume['Name']}")):
                swept.append(f"runtime volume {source[:12]}")
        return swept

    def _fill(self, volume: str) -> None:
        image, command = volume.removeprefix(_PREFIX), [*BUNDLE_COMMAND, RUNTIME]
        mounts = [self._mount(volume, read_only=False)]
        with run_helper(self._engine, self._owner, image, command, Mounts=mounts) as (name, status):
            if status != 0:
                output = " ".join(self._engine.log_lines(name, tail=3))
                step = "free some of Docker's disk" if "No space" in output else "rebuild BOX_IMAGE"
                raise ImageError(f"cannot take boxd from the agent-box image: {output}; {step}")

    def _mount(self, volume: str, *, read_only: bool) -> dict[str, Any]:
        return {
            "Type": "volume",
            "Source": volume,
            "Target": RUNTIME,
            "ReadOnly": read_only,
            # Otherwise one image could seed the volume that all the others run from.
            "VolumeOptions": {"NoCopy": True, "Labels": self._labels},
        }
