"""The `box` command. It imports only what the command that is called needs."""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from box_cli.context import options
from box_cli.errors import explain
from box_cli.output import printable, silence_stdout, write_utf8
from box_cli.root import RootGroup

_OBJECTS_AT_START = 100_000

app = typer.Typer(
    name="box",
    cls=RootGroup,
    rich_markup_mode=None,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from box_wire import __version__

        print(f"box {__version__}")
        raise typer.Exit


@app.callback()
def choose_box(
    context: typer.Context,
    exec_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The exec daemon; else BOX_EXEC_URL.")
    ] = None,
    host_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The host daemon; else BOX_HOST_URL.")
    ] = None,
    token: Annotated[
        str | None,
        typer.Option("--token", metavar="TOKEN", help="Else BOX_TOKEN or BOX_TOKEN_FILE."),
    ] = None,
    viewer_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where your browser reaches the viewer.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--box", metavar="NAME", envvar="BOX_NAME", help="A box from `box up`."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Work with a box. Example: box up dev && box exec --box dev -- echo hello"""
    options.exec_url, options.host_url = exec_url, host_url
    options.token, options.viewer_url, options.name = token, viewer_url, name
    source = context.get_parameter_source("name")
    options.name_is_default = source is None or source.name != "COMMANDLINE"


def _put_off_the_first_collection() -> None:
    """Imports make many objects and hardly any garbage, so searching them is time lost."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        gc.set_threshold(*usual)
        gc.callbacks.remove(resume)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(resume)


def main() -> None:
    _put_off_the_first_collection()
    write_utf8()
    try:
        # On Windows, Typer would expand *, ~ and variables, though they are meant for the box.
        app(windows_expand_args=False)
    except BrokenPipeError:
        silence_stdout()
        sys.exit(128 + getattr(signal, "SIGPIPE", 13))
    except Exception as error:
        if os.environ.get("BOX_DEBUG"):
            raise
        sys.exit(f"box: {printable(explain(error))}")
    finally:
        # Python would otherwise search and free every module's objects, just before it exits.
        gc.freeze()
