"""The image that Docker boxes start from."""

from pathlib import Path
from typing import Annotated

import typer

from box_cli.context import CommandError
from box_cli.fleet_options import Platform, pull_reporter
from box_cli.options import group
from box_cli.output import Json, show

app = group("image", "Build, pull or remove the image that boxes start from.", "box image build")

_DEFAULT = "Default: BOX_IMAGE, or agent-box."
Image = Annotated[str | None, typer.Argument(metavar="IMAGE", help=_DEFAULT)]


@app.command(epilog="Example: box image build examples/derived-image --tag my-box")
def build(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The project, or your own Dockerfile's.")
    ] = Path(),
    tag: Annotated[str | None, typer.Option("--tag", "-t", metavar="IMAGE", help=_DEFAULT)] = None,
    network: Annotated[
        str | None, typer.Option(metavar="MODE", help="For the build's steps, such as host.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="STAGE", help="A stage to build, such as no-desktop.")
    ] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Redo every step.")] = False,
) -> None:
    """Build the image, with the docker command."""
    import subprocess

    if not (folder / "Dockerfile").is_file():
        raise CommandError(f"{folder.absolute()} has no Dockerfile: name the project's folder")
    if tag is None and not (folder / "box_host").is_dir():
        raise CommandError(
            f"{folder.absolute()} is not agent-box itself: name its image with --tag"
        )
    if tag is None and target:
        raise CommandError("--target needs --tag, so that it does not replace the default image")
    # The Engine API alone offers only the old builder, and none of the user's credentials.
    command = ["docker", "build", "--force-rm", f"--tag={_name(tag)}"]
    command += [f"--network={network}"] if network else []
    command += [f"--target={target}"] if target else []
    command += ["--no-cache"] if no_cache else []
    try:
        failed = subprocess.run([*command, folder.absolute()]).returncode
    except FileNotFoundError:
        raise CommandError("building needs the docker command: install Docker") from None
    if failed:
        raise CommandError("the build failed; Docker's reason is above")


@app.command(epilog="Example: box image pull debian:trixie-slim --platform linux/amd64")
def pull(
    image: Annotated[str, typer.Argument(metavar="IMAGE")],
    platform: Platform = None,
    as_json: Json = False,
) -> None:
    """Pull an image ahead of its boxes, with the logins of `docker login`."""
    from box_fleet.internal import Deadline, check_platform
    from box_fleet.internal.images import open_images

    with open_images() as images:
        images.pull(image, platform and check_platform(platform), Deadline(0), pull_reporter())
        show(images.describe(image), as_json)


@app.command(epilog="Example: box image status --json")
def status(image: Image = None, as_json: Json = False) -> None:
    """Show the image. It fails if Docker has none of that name."""
    from box_fleet.internal.images import open_images

    with open_images() as images:
        show(images.describe(_name(image)), as_json)


@app.command("rm", epilog="Example: box image rm my-box")
def remove(image: Image = None) -> None:
    """Remove the image, unless a container needs it."""
    from box_fleet.internal.images import open_images

    with open_images() as images:
        images.remove(_name(image))


def _name(image: str | None) -> str:
    from box_fleet.internal import check_image, default_image

    return default_image() if image is None else check_image(image)
