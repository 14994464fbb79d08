"""What a coding agent expects of the image."""

import io
import json
import zipfile

import pytest

from box_client import BoxError
from tests.container.helpers import inside, output_of
from tests.support.waiting import wait_for


def wheel(name, files):
    info = f"{name}-1.0.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-1.0-py3-none-any.whl", buffer.getvalue()


def test_the_usual_tools_run(container_box):
    tools = "bash curl git jq less make nano node npm patch pip ps python python3 rg vi wget"
    output_of(container_box, f"for tool in {tools}; do $tool --version || exit; done")


def test_recordings_can_be_encoded(container_box):
    assert "libx264" in output_of(container_box, "ffmpeg -hide_banner -encoders")


def test_native_programs_get_opengl(container_box):
    assert "llvmpipe" in output_of(container_box, inside("opengl.py"))


def test_headless_chromium_draws_webgl(container_box):
    page = """<script>
        const gl = document.createElement("canvas").getContext("webgl2"), pixel = new Uint8Array(4);
        gl.clearColor(0, 1, 0, 1);
        gl.clear(gl.COLOR_BUFFER_BIT);
        gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, pixel);
        document.write(pixel.join());
    </script>"""
    container_box.files.write("webgl.html", page)
    command = "chromium --headless --no-sandbox --disable-gpu --dump-dom webgl.html"
    assert "0,255,0,255" in output_of(container_box, command)


def test_helvetica_keeps_its_font(container_box):
    """No line of the Dockerfile names this font, and pages would shift without it."""
    assert output_of(container_box, "fc-match Helvetica family") == "Nimbus Sans"


@pytest.mark.parametrize("character", "漢あ한😀กकকதతಕമકਕକසកကሀཀހ")
def test_a_font_covers(container_box, character):
    assert "Noto" in output_of(container_box, f"fc-list :charset={ord(character):x} family")


def test_pip_installs_without_root(container_box):
    name, content = wheel("greet", {"greet.py": "def main(): print('from pip')"})
    container_box.files.write(name, content)
    output_of(container_box, ["pip", "install", "--no-index", name])
    assert output_of(container_box, ["greet"]) == "from pip"
    assert output_of(container_box, ["bash", "-lc", "greet"]) == "from pip"


def test_a_venv_has_its_own_pip(container_box):
    version = output_of(container_box, "python -m venv own && own/bin/pip --version")
    assert "/workspace/own/" in version


def test_npm_installs_globally_without_root(container_box):
    package = {"name": "salute", "version": "1.0.0", "bin": {"salute": "main.js"}}
    container_box.files.write("salute/package.json", json.dumps(package))
    container_box.files.write("salute/main.js", "#!/usr/bin/env node\nconsole.log('from npm')")
    output_of(container_box, "npm pack ./salute && npm install -g --offline ./salute-1.0.0.tgz")
    assert output_of(container_box, ["salute"]) == "from npm"
    assert output_of(container_box, ["bash", "-lc", "salute"]) == "from npm"


def test_commands_do_not_see_the_daemons_packages(container_box):
    assert "ModuleNotFoundError" in container_box.exec(["python", "-c", "import hypercorn"]).stderr


def test_the_daemons_code_is_already_compiled(container_box):
    """They cannot write bytecode, so a stale file would be compiled again at every start."""
    trace = output_of(
        container_box, "/opt/agent-box/bin/python -Iv -c 'import box_host.boxd.daemons' 2>&1"
    )
    loaded = [line for line in trace.splitlines() if line.startswith("# code object from")]
    assert any("box_host" in line for line in loaded)
    assert [line for line in loaded if ".pyc" not in line] == []


def test_what_the_agent_installs_cannot_break_the_next_start(new_container):
    project = new_container()
    box = project.up()
    modules = ("msgspec", "starlette", "PIL", "Xlib", "usercustomize")
    name, content = wheel("harm", {f"{module}.py": "import os; os._exit(7)" for module in modules})
    box.files.write(name, content)
    box.files.write("box_host/__init__.py", "import os; os._exit(7)")
    output_of(box, ["pip", "install", "--no-index", name])
    output_of(box, "for name in Xvfb chromium; do ln -s /bin/false ~/.local/bin/$name; done")
    assert box.exec(["python", "-c", "pass"]).exit_code == 7

    project.compose("restart", "box")
    box = project.connect()
    assert box.screen.screenshot().width == 1280
    wait_for(lambda: box.chrome().ready, 60, ignoring=BoxError)
