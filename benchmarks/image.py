"""The size of both images, as `docker images` gives it, and the packages that weigh most."""

from benchmarks.harness import finish, target
from tests.support.engine import Engine, running_engine

_LIMITS_MB = {None: 1300, "no-desktop": 400}
_LISTED = 10


def size_mb(engine: Engine, image: str) -> float:
    return int(engine.docker("image", "inspect", "--format={{.Size}}", image).stdout) / 1e6


def largest_packages(engine: Engine, image: str) -> list[tuple[float, str]]:
    """In MB, by dpkg's figures, which count the files that the image leaves out."""
    run = ("run", "--rm", "--network=none", "--entrypoint=dpkg-query", image)
    listing = engine.docker(*run, "--show", "--showformat=${Installed-Size} ${Package}\n").stdout
    rows = map(str.split, listing.splitlines())
    return sorted(((int(kib) * 1024 / 1e6, name) for kib, name in rows), reverse=True)[:_LISTED]


def main() -> None:
    with running_engine() as engine:
        for stage, limit_mb in _LIMITS_MB.items():
            image, title = engine.project_image(stage), f"The {stage or 'full'} image"
            print(f"\n{title}")
            for megabytes, package in largest_packages(engine, image):
                print(f"  {package:<34} {megabytes:6.0f} MB")
            target(f"{title}, MB", size_mb(engine, image), at_most=limit_mb)
    finish()


if __name__ == "__main__":
    main()
