import base64
import json

import pytest
from PIL import Image


def cua(native, *arguments, **options):
    result = native.cli("cua", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_input_commands(bare, xev):
    for line in (
        "click --x 200 --y 200 --button 3 -m ctrl",
        "double-click --x 300 --y 200",
        "press --x 200 --y 300 --button 2",
        "release --button 2 --via 210,310",
        "drag --x1 100 --y1 100 --x2 200 --y2 100",
        "scroll --x 200 --y 200 --dx 0 --dy -120",
        "type --text é",
        "key --key Tab --action tap",
        "move --x 11 --y 222",
    ):
        assert cua(bare, *line.split()) == ""
    assert json.loads(cua(bare, "pointer", "--json")) == {"x": 11, "y": 222, "buttons": []}
    names = xev.names().replace("+Shift_L ", "").replace(" -Shift_L", "")
    assert names == (
        "+Control_L +3 -3 -Control_L +1 -1 +1 -1 +2 -2 +1 -1 +4 -4 +eacute -eacute +Tab -Tab"
    )


def test_screenshots(bare, tmp_path):
    assert cua(bare, "screenshot", cwd=tmp_path).startswith("screenshot.png: 1280x800, frame ")
    cua(bare, "screenshot", "-o", tmp_path / "a.JPG", "--region", "0,0,400,200", "--settle")
    with Image.open(tmp_path / "screenshot.png") as whole, Image.open(tmp_path / "a.JPG") as part:
        assert (whole.format, part.format, part.size) == ("PNG", "JPEG", (400, 200))
    assert cua(bare, "screenshot", "--png", text=False).startswith(b"\x89PNG")
    described = json.loads(cua(bare, "screenshot", "--json"))
    assert len(base64.b64decode(described["png_base64"])) == described["bytes"]
    # A command ends the known calm, and no wait for quiet fits in a millisecond.
    bare.client.exec(["true"])
    hurried = cua(bare, "screenshot", "--settle", "--settle-timeout-ms", 1, cwd=tmp_path)
    assert hurried.endswith(", still changing\n")


def test_windows_clipboard_and_video(bare, xev):
    cua(bare, "record", "start", "cli.mp4")
    cua(bare, "window", xev.window.id, "move", "--x", 40, "--y", 50)
    row = next(line for line in bare.cli("windows").stdout.splitlines() if xev.window.id in line)
    assert row.split() == [xev.window.id, "yes", "1000x600+40+50", xev.window.title]
    cua(bare, "clipboard", "--set", "-", input="Grüße\n")
    assert cua(bare, "clipboard") == "Grüße\n"
    made = json.loads(cua(bare, "record", "stop", "--json"))
    assert (bare.workspace / "cli.mp4").stat().st_size == made["bytes"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("click --x 5000 --y 1", "off the 1280x800 screen"),
        ("screenshot --region 1,2", "X,Y,W,H"),
        ("screenshot -o /no/such/folder/a.png", "No such file"),
    ],
)
def test_a_fault_is_one_line(bare, line, cause):
    result = bare.cli("cua", *line.split())
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
