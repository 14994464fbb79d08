"""`box cua`: the screen, its windows, mouse and keys."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from box_cli.browser import Element
from box_cli.context import CommandError, open_box, read_text_input
from box_cli.options import group, with_option_sets
from box_cli.output import (
    Json,
    note_truncated,
    notice,
    print_json,
    print_lines,
    printable,
    show,
    show_table,
)
from box_cli.values import numbers

cua = group("cua", "See the screen, and use mouse and keys.", "box cua click --x 640 --y 400")
record = group("record", "Make a video of the screen.", "box cua record start demo.mp4")
cua.add_typer(record)

Format = Literal["png", "jpeg", "webp"]
_FORMATS: dict[str, Format] = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp"}

X = Annotated[int, typer.Option("--x", help="Pixels from the left.")]
Y = Annotated[int, typer.Option("--y", help="Pixels from the top.")]
MaybeX = Annotated[int | None, typer.Option("--x", help="Pixels from the left.")]
MaybeY = Annotated[int | None, typer.Option("--y", help="Pixels from the top.")]
Button = Annotated[int, typer.Option(help="1 left, 2 middle, 3 right.")]
Modifiers = Annotated[
    list[str] | None, typer.Option("--modifier", "-m", metavar="KEY", help="Hold this key too.")
]
Via = Annotated[list[str] | None, typer.Option(metavar="X,Y", help="Pass this point; repeatable.")]


@cua.command()
def windows(as_json: Json = False) -> None:
    """List the desktop's windows."""
    found = open_box().screen.windows()
    rows = []
    for each in found:
        area = each.bounds
        bounds = f"{area.width}x{area.height}{area.x:+}{area.y:+}" if area else None
        rows.append((each.id, each.focused, bounds, each.class_, each.title))
    show_table({"windows": found}, as_json, ("id", "focused", "bounds", "class", "title"), rows)


@cua.command(epilog="Example: box cua snapshot --interactive")
def snapshot(
    window: Annotated[
        str | None, typer.Option(metavar="ID", help="Another window than the focused one.")
    ] = None,
    interactive: Annotated[bool, typer.Option("--interactive", help="Only controls.")] = False,
    ref: Annotated[str | None, typer.Option(help="Only this element.")] = None,
    depth: Annotated[int | None, typer.Option(help="Levels to show.")] = None,
    max_chars: Annotated[int | None, typer.Option(help="Cut the answer here.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the changes since this snapshot_id.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Outline a native program's window, with a ref for each element."""
    result = open_box().screen.snapshot(
        window=window,
        interactive=interactive,
        ref=ref,
        depth=depth,
        max_chars=max_chars,
        since=since,
    )
    if as_json:
        print_json(result)
        return
    print_lines(result.tree)
    note_truncated(result.truncated, "this is not the whole window")
    if result.since_expired:
        notice(f"snapshot {since} is no longer kept, so this is the whole outline")
    if result.blocked_by:
        notice(f"it is blocked by {result.blocked_by}")


@cua.command(epilog="Example: box cua act fill 120 --title sales.csv --role cell --name B7")
@with_option_sets
def act(
    action: Annotated[Literal["click", "double-click", "fill", "read"], typer.Argument()],
    element: Element,
    value: Annotated[
        str | None, typer.Argument(help="For fill: a text, an option, or true or false.")
    ] = None,
    class_: Annotated[
        str | None, typer.Option("--class", help="Look in this program's windows.")
    ] = None,
    title: Annotated[
        str | None, typer.Option(help="Look in windows with this in the title.")
    ] = None,
) -> None:
    """Act on an element of a native program. Without --ref, give --class or --title."""
    on = element.target()
    if class_ or title:
        on["in_window"] = {"class": class_, "title": title}
    elif not element.ref:
        raise CommandError("say which window, with --class or --title")
    if (value is None) == (action == "fill"):
        raise CommandError("fill takes a value, and no other action does")
    fields = {"name": "text"} if action == "read" else {} if value is None else {"value": value}
    steps = [{"op": action, "on": on, **fields}]
    receipt = open_box().recipe(steps, settle="quiet", screenshot="none")
    if not receipt.ok:
        raise CommandError(f"{receipt.steps[0].code}: {receipt.steps[0].error}")
    if action == "read":
        print_lines(receipt.outputs["text"])


@cua.command(epilog="Example: box cua screenshot --settle -o page.jpg --max-width 800")
def screenshot(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .png, .jpg or .webp file, or - for standard output.",
            show_default="screenshot.png",
        ),
    ] = None,
    png: Annotated[
        bool, typer.Option("--png", help="Write a PNG; without -o, to standard output.")
    ] = False,
    quality: Annotated[int | None, typer.Option(help="1 to 100, for JPEG and WebP.")] = None,
    max_width: Annotated[int | None, typer.Option(help="Shrink to this width.")] = None,
    enlarge: Annotated[bool, typer.Option("--enlarge", help="Also scale up to it.")] = False,
    region: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Only this part.")] = None,
    cursor: Annotated[bool, typer.Option("--cursor", help="Draw the pointer.")] = False,
    settle: Annotated[
        bool, typer.Option("--settle", help="First wait until the screen is quiet.")
    ] = False,
    settle_timeout_ms: Annotated[
        int | None, typer.Option(help="With --settle, wait at most this long.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Save a picture of the screen. With --json and no file, the JSON holds the PNG."""
    import base64

    if output is None and not as_json:
        output = Path("-" if png else "screenshot.png")
    to_stdout = output == Path("-")
    if to_stdout and sys.stdout.isatty():
        raise CommandError("an image would garble the terminal; redirect it, or use -o FILE")
    part = None
    if region is not None:
        left, top, width, height = numbers(region, "X,Y,W,H", "--region")
        part = left, top, width, height
    shot = open_box().screen.screenshot(
        format="png" if png or not output else _FORMATS.get(output.suffix.lower(), "png"),
        quality=quality,
        max_width=max_width,
        enlarge=enlarge,
        region=part,
        cursor=cursor,
        settle="quiet" if settle else "off",
        settle_timeout_ms=settle_timeout_ms,
    )
    facts = {name: value for name, value in vars(shot).items() if name != "data"}
    facts["bytes"] = len(shot.data)
    if to_stdout:
        sys.stdout.buffer.write(shot.data)
    elif output is None:
        encoded = base64.b64encode(shot.data).decode()
        print_json({"encoding": "base64", **facts, "png_base64": encoded})
    elif as_json:
        print_json({"encoding": "file", **facts, "path": str(shot.save(output))})
    else:
        moving = ", still changing" if shot.settled is False else ""
        saved = printable(shot.save(output))
        print(f"{saved}: {shot.width}x{shot.height}, frame {printable(shot.frame_id)}{moving}")


@cua.command(epilog="Example: box cua click --x 640 --y 400 -m ctrl")
def click(
    x: X,
    y: Y,
    button: Button = 1,
    count: Annotated[int, typer.Option(help="1 to 3 clicks.")] = 1,
    modifiers: Modifiers = None,
) -> None:
    """Move to a point and click."""
    open_box().screen.click(x, y, button=button, count=count, modifiers=modifiers or ())


@cua.command(epilog="Example: box cua double-click --x 640 --y 400")
def double_click(x: X, y: Y, button: Button = 1, modifiers: Modifiers = None) -> None:
    """Move to a point and click twice."""
    open_box().screen.double_click(x, y, button=button, modifiers=modifiers or ())


@cua.command(epilog="Example: box cua move --x 640 --y 400")
def move(x: X, y: Y) -> None:
    """Move the pointer."""
    open_box().screen.move(x, y)


@cua.command(epilog="Example: box cua press --x 100 --y 200")
def press(x: X, y: Y, button: Button = 1) -> None:
    """Move to a point and hold a button down."""
    open_box().screen.press(x, y, button=button)


@cua.command(epilog="Example: box cua release --x 300 --y 200")
def release(x: MaybeX = None, y: MaybeY = None, button: Button = 1, via: Via = None) -> None:
    """Let a button go, at a point or where the pointer is."""
    open_box().screen.release(x, y, button=button, path=_points(via))


@cua.command(epilog="Example: box cua drag --x1 100 --y1 200 --x2 300 --y2 200")
def drag(
    x1: Annotated[int, typer.Option(help="Where it starts.")],
    y1: Annotated[int, typer.Option()],
    x2: Annotated[int, typer.Option(help="Where it ends.")],
    y2: Annotated[int, typer.Option()],
    button: Button = 1,
    modifiers: Modifiers = None,
    via: Via = None,
) -> None:
    """Press, move and let go."""
    open_box().screen.drag(
        x1, y1, x2, y2, button=button, modifiers=modifiers or (), path=_points(via)
    )


@cua.command(epilog="Example: box cua scroll --x 640 --y 400 --dy 360")
def scroll(
    x: X,
    y: Y,
    dx: Annotated[int, typer.Option(help="120 is one notch to the right.")] = 0,
    dy: Annotated[int, typer.Option(help="120 is one notch down.")] = 0,
    modifiers: Modifiers = None,
) -> None:
    """Turn the wheel at a point."""
    open_box().screen.scroll(x, y, dx=dx, dy=dy, modifiers=modifiers or ())


@cua.command("type", epilog="Example: box cua type --text 'Grüße 👋'")
def type_text(text: Annotated[str, typer.Option(help="Any Unicode.")]) -> None:
    """Type into the focused window."""
    open_box().screen.type(text)


@cua.command(epilog="Example: box cua key --key ctrl+a")
def key(
    key: Annotated[str, typer.Option(help="A key, or several joined by +.")],
    action: Annotated[Literal["tap", "down", "up"], typer.Option()] = "tap",
) -> None:
    """Tap, hold or release a key or a chord."""
    open_box().screen.key(key, action=action)


@cua.command()
def pointer(as_json: Json = False) -> None:
    """Show where the pointer is."""
    show(open_box().screen.pointer(), as_json)


@cua.command(epilog="Example: box cua clipboard --set - < notes.txt")
def clipboard(
    text: Annotated[
        str | None, typer.Option("--set", metavar="TEXT", help="Put this there; - reads it in.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the clipboard's text, or set it."""
    text = read_text_input() if text == "-" else text
    box = open_box()
    if text is not None:
        box.screen.set_clipboard(text)
    elif as_json:
        print_json({"text": box.screen.clipboard()})
    elif sys.stdout.isatty():
        print_lines(box.screen.clipboard())
    else:
        sys.stdout.buffer.write(box.screen.clipboard().encode())


@cua.command(epilog="Example: box cua window 0x00600003 resize --width 800 --height 600")
def window(
    window_id: Annotated[str, typer.Argument(metavar="ID", help="From `box cua windows`.")],
    action: Literal["focus", "move", "resize", "maximize", "close"],
    x: MaybeX = None,
    y: MaybeY = None,
    width: Annotated[int | None, typer.Option(help="For resize.")] = None,
    height: Annotated[int | None, typer.Option(help="For resize.")] = None,
) -> None:
    """Focus, move, resize, maximize or close a window."""
    open_box().screen.window(window_id, action, x=x, y=y, width=width, height=height)


@record.command(epilog="Example: box cua record start demo.mp4")
def start(
    path: Annotated[str | None, typer.Argument(help="The MP4's path in the workspace.")] = None,
    fps: Annotated[int, typer.Option(help="Frames a second.")] = 8,
) -> None:
    """Begin a video."""
    open_box().screen.start_recording(path, fps=fps)


@record.command()
def stop(as_json: Json = False) -> None:
    """End the video, and show where in the workspace it is."""
    show(open_box().screen.stop_recording(), as_json)


def _points(via: list[str] | None) -> list[tuple[int, int]]:
    return [(x, y) for x, y in (numbers(point, "X,Y", "--via") for point in via or ())]
