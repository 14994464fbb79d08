"""Commands and their jobs: `box exec`, `box shell` and `box jobs`."""

from typing import TYPE_CHECKING, Annotated

import typer

from box_cli.context import open_box
from box_cli.options import Cwd, Env, Timeout, User, group
from box_cli.output import Json, show, show_line, show_table
from box_cli.values import variables

if TYPE_CHECKING:
    from box_client import ExecOptions

app = typer.Typer()
jobs = group(
    "jobs",
    "List, follow and stop the commands that run in a box.",
    "box jobs follow $(box exec --detach -- make)",
)

_REST_IS_ARGV = {"allow_interspersed_args": False}

Id = Annotated[str, typer.Argument(metavar="ID", help="The job; `box jobs list` shows them.")]


@app.command(
    "exec",
    context_settings=_REST_IS_ARGV,
    epilog="Example: tar -c src | box exec -- sh -c 'tar -x && make'",
)
def exec_command(
    argv: Annotated[list[str], typer.Argument(metavar="-- ARGV...", help="No shell reads it.")],
    cwd: Cwd = None,
    env: Env = None,
    user: User = None,
    timeout_ms: Timeout = None,
    stdin: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Its input, in place of yours.")
    ] = None,
    no_stdin: Annotated[bool, typer.Option("--no-stdin", "-n", help="Give it no input.")] = False,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Run it on a terminal.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print its id and return.")] = False,
    exec_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Choose its id, which starts with exec-.")
    ] = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="With --json, print each event as a line.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a command in a box, as ssh would.

    It gets your input, and you get its exact output and its exit status. The status is 124 after
    a timeout, 127 if it could not start, and 255 if the box failed.
    """
    from box_cli import remote, terminal

    options: ExecOptions = {"cwd": cwd, "env": variables(env), "user": user, "pty": tty}
    options |= {"timeout_ms": timeout_ms, "no_timeout": timeout_ms is None, "exec_id": exec_id}
    if stdin is not None:
        options["stdin"] = stdin.encode(errors="surrogateescape")
    with remote.ssh_exit_codes(), open_box() as box:
        if detach:
            started = box.exec(argv, detach=True, **options)
            # A detached start reports no failure, and a script must not take it for running.
            if (now := box.jobs.get(started.exec_id)).status == "error":
                raise typer.Exit(remote.print_result(now, as_json))
            show_line(started, as_json, started.exec_id)
            return
        forward = stdin is None and not no_stdin
        if tty and forward and not as_json and terminal.is_available():
            raise typer.Exit(terminal.start(box, argv, options))
        form: remote.OutputFormat = "bytes" if not as_json else "events" if stream else "result"
        raise typer.Exit(remote.run(box, argv, options, form, forward_stdin=forward))


@app.command(
    context_settings=_REST_IS_ARGV,
    epilog="Example: box shell, then later box shell --attach exec-1f0c",
)
def shell(
    argv: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGV...]", help="Default: bash, or sh.")
    ] = None,
    attach: Annotated[
        str | None, typer.Option(metavar="ID", help="Go back to a terminal that was left.")
    ] = None,
    cwd: Cwd = None,
    env: Env = None,
    user: User = None,
) -> None:
    """Open a terminal in a box. Ctrl-] then d detaches, and leaves it running."""
    from box_cli import remote, terminal

    if attach is not None and (argv or cwd or env or user):
        raise typer.BadParameter("--attach takes no command, --cwd, --env or --user")
    options: ExecOptions = {"cwd": cwd, "env": variables(env), "user": user, "no_timeout": True}
    with remote.ssh_exit_codes(), open_box() as box:
        terminal.require()
        if attach is not None:
            raise typer.Exit(terminal.attach(box, attach))
        raise typer.Exit(terminal.start(box, argv or terminal.DEFAULT_SHELL, options))


@jobs.command("list")
def list_jobs(
    everything: Annotated[bool, typer.Option("--all", "-a", help="Finished ones too.")] = False,
    as_json: Json = False,
) -> None:
    """List the running jobs."""
    found = [job for job in open_box().jobs.list() if everything or job.status == "running"]
    rows = (
        (j.exec_id, j.status, j.signal or j.exit_code, f"{j.duration_ms / 1000:.1f}", j.command)
        for j in found
    )
    show_table({"jobs": found}, as_json, ("id", "status", "exit", "seconds", "command"), rows)


@jobs.command("status", epilog="Example: box jobs status --wait exec-1f0c")
def show_job(
    exec_id: Id,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for its end.")] = False,
    as_json: Json = False,
) -> None:
    """Show a job's result, or its output so far."""
    box = open_box()
    show(box.jobs.wait(exec_id) if wait else box.jobs.get(exec_id), as_json)


@jobs.command("follow", epilog="Example: box jobs follow exec-1f0c")
def follow_job(
    exec_id: Id,
    after: Annotated[int, typer.Option(metavar="SEQ", help="Skip the events up to this.")] = 0,
    as_json: Json = False,
) -> None:
    """Print a job's output from its start, and exit with its status. Ctrl-C leaves it running."""
    from box_cli import remote

    with (
        remote.ssh_exit_codes(),
        open_box() as box,
        box.jobs.follow(exec_id, after=after) as stream,
    ):
        raise typer.Exit(remote.print_events(stream, "events" if as_json else "bytes"))


@jobs.command("cancel")
def cancel_job(exec_id: Id, as_json: Json = False) -> None:
    """Stop a job with all that it started."""
    show(open_box().jobs.cancel(exec_id), as_json)


@jobs.command("stdin", epilog="Example: echo yes | box jobs stdin exec-1f0c")
def write_to_job(
    exec_id: Id,
    eof: Annotated[bool, typer.Option("--eof", help="Close its input afterwards.")] = False,
) -> None:
    """Send your input to a job that keeps its own open, such as one on a terminal."""
    from box_cli import remote

    box = open_box()
    remote.copy_stdin(box, exec_id, eof=eof)


@jobs.command("signal", epilog="Example: box jobs signal exec-1f0c HUP")
def signal_job(exec_id: Id, signal: Annotated[str, typer.Argument(help="Name or number.")]) -> None:
    """Send a signal to a job's process group."""
    open_box().jobs.signal(exec_id, signal)


@jobs.command("resize", epilog="Example: box jobs resize exec-1f0c 80 24")
def resize_job(exec_id: Id, cols: int, rows: int) -> None:
    """Change the size of a job's terminal."""
    open_box().jobs.resize(exec_id, cols, rows)
