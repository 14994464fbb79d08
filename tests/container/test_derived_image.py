"""Images built on ours: examples/derived-image, as its Compose file says, and a compiler."""

import secrets
import shutil

import pytest

from tests.container.helpers import output_of
from tests.support.engine import ROOT

EXAMPLE = "examples/derived-image"
WITH_A_COMPILER = """
USER root
RUN apt-get update && apt-get check && apt-get install --yes --no-install-recommends g++
USER 1000:1000
"""
BUILD_AN_ADDON = """
echo '{"name": "answer", "version": "1.0.0"}' > package.json
echo '{"targets": [{"target_name": "answer", "sources": ["answer.cc"]}]}' > binding.gyp
echo '#include <node.h>
NODE_MODULE_INIT() {
  auto answer = v8::Integer::New(context->GetIsolate(), 42);
  exports->Set(context, 0, answer).Check();
}' > answer.cc
npm install >&2 && node -p 'require("./build/Release/answer")[0]'
"""


def test_a_derived_image_has_more_packages_and_is_still_the_box(engine, image, new_container):
    project = new_container(BOX_DESKTOP=0)
    base = project.variables["BOX_IMAGE"] = f"agent-box-base:{project.name}"
    shutil.copytree(ROOT / EXAMPLE, project.folder / EXAMPLE)
    project.files = ["compose.yaml", f"{EXAMPLE}/compose.yaml"]
    project.override(engine.build_override)
    engine.docker("tag", image, base)
    try:
        project.compose("build", timeout=600)
        box = project.up()
        assert output_of(box, ["sqlite3", ":memory:", "select 6 * 7"]) == "42"
        assert output_of(box, "id -un") == "box"
    finally:
        project.remove()
        engine.docker("rmi", f"{base}-derived", base, check=False)


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_with_a_compiler_npm_builds_an_addon_offline(engine, image, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {image}{WITH_A_COMPILER}")
    engine.build(tmp_path, tag := f"agent-box-compiler:{secrets.token_hex(4)}")
    try:
        run = ("run", "--rm", "--network=none", "--entrypoint=sh", tag)
        assert engine.docker(*run, "-c", BUILD_AN_ADDON).stdout.strip() == "42"
    finally:
        engine.docker("rmi", tag, check=False)
