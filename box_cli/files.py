"""`box files`: read, write, find and watch."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from box_cli.context import CommandError, open_box
from box_cli.options import (
    BoxPath,
    Exclude,
    Gitignore,
    OutsideLinks,
    Timeout,
    TrustGit,
    User,
    group,
)
from box_cli.output import (
    Json,
    note_truncated,
    notice,
    print_json,
    printable,
    printable_line,
    show,
    show_line,
    show_table,
    write_out,
)

if TYPE_CHECKING:
    from box_wire.files import Listing

files = group("files", "Read, write, find and watch the box's files.", "box files search TODO src")

Hidden = Annotated[bool, typer.Option("--hidden", help="Include names that start with a dot.")]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Stop after this many.")]
IfMatch = Annotated[str | None, typer.Option(metavar="ETAG", help="Only if it is this version.")]
Encoding = Annotated[str | None, typer.Option(metavar="utf8|base64", help="Of the content.")]


@files.command(epilog="Example: box files get report.pdf -o report.pdf")
def get(
    path: BoxPath = "",
    encoding: Encoding = None,
    raw: Annotated[bool, typer.Option("--raw", help="The exact bytes of a file.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save it here.")] = None,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Print a file, or list a directory."""
    from box_wire.files import Listing

    if (raw or output) and encoding:
        raise CommandError("--raw and --output give the exact bytes; leave out --encoding")
    if raw and as_json and not output:
        raise CommandError("--raw prints bytes, not JSON; choose one")
    box = open_box()
    is_directory = box.files.stat(path, user=user).kind == "directory"
    if is_directory and (raw or output):
        raise CommandError(f"{path or '.'} is a directory; `box cp` copies one")
    if output:
        _show_written(box.files.download(path, output, user=user), as_json)
    elif is_directory or encoding or as_json:
        found = box.files.get(path, encoding=encoding or "utf8", user=user)
        if isinstance(found, Listing):
            _show_listing(found, as_json)
        elif as_json:
            print_json(found)
        elif found.encoding == "base64" and str(encoding).lower() != "base64":
            raise CommandError(f"{path} is not UTF-8; use --raw, or --encoding base64")
        else:
            write_out([found.content.encode()])
    else:
        with box.files.stream(path, user=user) as pieces:
            write_out(pieces)


@files.command(epilog="Example: box files put run.sh --file run.sh --mode 755")
def put(
    path: BoxPath,
    content: Annotated[str | None, typer.Option(metavar="TEXT", help="What to write.")] = None,
    file: Annotated[
        typer.FileBinaryRead | None, typer.Option(help="Send this file; - is standard input.")
    ] = None,
    encoding: Encoding = None,
    raw: Annotated[bool, typer.Option("--raw", help="Stream --file, as is always done.")] = False,
    mode: Annotated[str | None, typer.Option(metavar="OCTAL", help="Such as 755.")] = None,
    if_match: IfMatch = None,
    overwrite: Annotated[bool, typer.Option(help="Replace a file that exists.")] = True,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Write a file, atomically, making its parents."""
    if (content is None) == (file is None) or (raw and file is None):
        raise CommandError("give either --content TEXT, or --file FILE (which --raw needs)")
    options: dict[str, Any] = {"mode": mode, "if_match": if_match, "overwrite": overwrite}
    box = open_box()
    if file is not None:
        written = box.files.write(path, _pieces_of(file), **options, user=user)
    elif encoding:
        written = box.files.put(path, content or "", encoding=encoding, **options, user=user)
    else:
        written = box.files.write(path, os.fsencode(content or ""), **options, user=user)
    _show_written(written, as_json)


@files.command("list", epilog="Example: box files list src --depth 2")
def list_directory(
    path: BoxPath = "",
    depth: Annotated[int, typer.Option(metavar="N", help="Levels to show.")] = 1,
    user: User = None,
    as_json: Json = False,
) -> None:
    """List a directory."""
    _show_listing(open_box().files.list(path, depth=depth, user=user), as_json)


@files.command(epilog="Example: box files stat app.py")
def stat(
    path: BoxPath = "",
    follow: Annotated[bool, typer.Option(help="Describe a link's target, not the link.")] = True,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Show a path's kind, size, mode, time and ETag."""
    show(open_box().files.stat(path, follow=follow, user=user), as_json)


@files.command(epilog="Example: box files delete build --recursive")
def delete(
    path: BoxPath,
    recursive: Annotated[bool, typer.Option("--recursive", "-r", help="With all in it.")] = False,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Delete a file, a link or a directory."""
    show(open_box().files.delete(path, recursive=recursive, user=user), as_json)


@files.command(epilog="Example: box files mkdir src/app")
def mkdir(
    path: BoxPath,
    parents: Annotated[bool, typer.Option(help="Make missing parents too.")] = True,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Make a directory."""
    show(open_box().files.mkdir(path, parents=parents, user=user), as_json)


@files.command(epilog="Example: box files rename draft.md docs/guide.md")
def rename(
    source: Annotated[str, typer.Argument(metavar="FROM")],
    target: Annotated[str, typer.Argument(metavar="TO")],
    user: User = None,
    as_json: Json = False,
) -> None:
    """Move a file or a directory to a name that is free."""
    show(open_box().files.rename(source, target, user=user), as_json)


@files.command(epilog="Example: box files edit app.py --old 'debug=True' --new 'debug=False'")
def edit(
    path: BoxPath,
    old: Annotated[str, typer.Option(metavar="TEXT", help="The exact text to replace.")],
    new: Annotated[str, typer.Option(metavar="TEXT", help="What to put in its place.")],
    every: Annotated[bool, typer.Option("--all", help="Replace every match.")] = False,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The file's, if it is not UTF-8.")
    ] = None,
    if_match: IfMatch = None,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Replace exact text in a file, and change nothing else."""
    edited = open_box().files.edit(
        path, old, new, all=every, encoding=encoding, if_match=if_match, user=user
    )
    show(edited, as_json)


@files.command(epilog="Example: box files glob '**/*.{ts,tsx}' --gitignore")
def glob(
    pattern: str,
    path: BoxPath = "",
    hidden: Hidden = False,
    gitignore: Gitignore = False,
    exclude: Exclude = None,
    limit: Limit = None,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Print the paths that match a pattern."""
    found = open_box().files.glob(
        pattern,
        path,
        hidden=hidden,
        gitignore=gitignore,
        exclude=exclude or (),
        limit=limit,
        user=user,
    )
    if as_json:
        print_json(found)
        return
    for entry in found.entries:
        print(printable(entry.name))
    note_truncated(found.truncated)


@files.command(epilog="Example: box files search 'def \\w+_test' src --glob '*.py'")
def search(
    pattern: Annotated[str, typer.Argument(help="A ripgrep regular expression.")],
    path: BoxPath = "",
    literal: Annotated[bool, typer.Option("--literal", "-F", help="As plain text.")] = False,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i", help="In any case.")] = False,
    globs: Annotated[
        list[str] | None, typer.Option("--glob", "-g", help="Only these files. May be repeated.")
    ] = None,
    hidden: Hidden = False,
    gitignore: Annotated[bool, typer.Option(help="Skip what .gitignore names.")] = True,
    context: Annotated[int, typer.Option("--context", "-C", help="Lines around a match.")] = 0,
    limit: Limit = None,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Print the lines that match. Like grep, it exits with 1 if there is none."""
    found = open_box().files.search(
        pattern,
        path,
        literal=literal,
        ignore_case=ignore_case,
        glob=globs or (),
        hidden=hidden,
        gitignore=gitignore,
        context=context,
        limit=limit,
        user=user,
    )
    if as_json:
        print_json(found)
    else:
        lines: dict[tuple[str, int], str] = {}
        for match in found.matches:
            around = [*match.before, match.text, *match.after]
            for number, text in enumerate(around, match.line - len(match.before)):
                lines.setdefault((match.path, number), f"{match.path}-{number}-{text}")
            lines[match.path, match.line] = f"{match.path}:{match.line}:{match.text}"
        for line in lines.values():
            print(printable_line(line))
        if found.warning:
            notice(found.warning)
        note_truncated(found.truncated)
    raise typer.Exit(0 if found.matches else 1)


@files.command(epilog="Example: box files watch src --gitignore")
def watch(
    path: BoxPath = "",
    recursive: Annotated[bool, typer.Option(help="Also in the directories below.")] = True,
    gitignore: Gitignore = False,
    exclude: Exclude = None,
    timeout_ms: Timeout = None,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Print each change as it happens; with --json, one object a line."""
    import msgspec

    with open_box().files.watch(
        path,
        recursive=recursive,
        gitignore=gitignore,
        exclude=exclude or (),
        timeout_ms=timeout_ms,
        user=user,
    ) as events:
        print(f"Watching {printable(path or 'the workspace')}", file=sys.stderr, flush=True)
        for event in events:
            if as_json:
                write_out([msgspec.json.encode(event), b"\n"])
            elif event.type != "end":
                print(f"{printable(event.type):<8}  {printable(event.path)}", flush=True)
            if event.reason == "overflow":
                raise CommandError("too much changed at once; leave some out with --exclude")


@files.command(epilog="Example: box files archive site --gzip > site.tar.gz")
def archive(
    path: BoxPath = "",
    gzip: Annotated[bool, typer.Option("--gzip", "-z", help="Compress it.")] = False,
    gitignore: Gitignore = False,
    exclude: Exclude = None,
    user: User = None,
) -> None:
    """Write what a directory holds to standard output, as a tar."""
    if sys.stdout.isatty():
        raise CommandError("an archive is not for a terminal; redirect it, as in `> files.tar`")
    with open_box().files.read_archive(
        path, gzip=gzip, gitignore=gitignore, exclude=exclude or (), user=user
    ) as tar:
        write_out(tar)


@files.command(epilog="Example: git archive HEAD | box files extract - project")
def extract(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A local tar; - is standard input.")],
    path: BoxPath = "",
    outside_links: OutsideLinks = "refuse",
    overwrite: Annotated[bool, typer.Option(help="Replace the files that exist.")] = True,
    trust_git: TrustGit = False,
    user: User = None,
    as_json: Json = False,
) -> None:
    """Unpack a tar, plain or gzip, into a directory of the box."""
    pieces = _pieces_of(file)
    copied = open_box().files.write_archive(
        path,
        pieces,
        outside_links=outside_links,
        user=user,
        trust_git=trust_git,
        overwrite=overwrite,
    )
    show(copied, as_json)


def _pieces_of(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, 1024 * 1024), b"")


def _show_listing(listing: "Listing", as_json: bool) -> None:
    rows = ((entry.kind, entry.size, entry.name) for entry in listing.entries)
    show_table(listing, as_json, ("kind", "size", "name"), rows)
    note_truncated(listing.truncated and not as_json)


def _show_written(result: Any, as_json: bool) -> None:
    show_line(result, as_json, f"Wrote {result.bytes_written} bytes to {result.path}")
