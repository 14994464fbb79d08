"""The Dockerfile's target `no-desktop`."""

import pytest

from box_client import BoxError
from box_fleet import BoxSpec, UnsupportedError, launch
from tests.container.helpers import output_of
from tests.support.conformance import assert_conforms
from tests.support.containers import compose_box
from tests.support.vm import need_qemu
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.extended, pytest.mark.timeout(1200)]

CAUSE = "built without a desktop"


@pytest.fixture(scope="module")
def image(engine):
    return engine.project_image("no-desktop")


@pytest.fixture
def on_docker(engine, image, monkeypatch, tmp_path):
    for name, value in {**engine.env, "BOX_CONFIG_DIR": tmp_path, "BOX_IMAGE": image}.items():
        monkeypatch.setenv(name, str(value))
    return lambda backend="docker", **spec: launch(BoxSpec(**spec), backend=backend, timeout_s=300)


def test_compose_starts_it_healthy_with_no_setting(container):
    wait_for(lambda: container.inspect()["State"]["Health"]["Status"] == "healthy", 60)


def test_it_has_the_tools(container_box):
    tools = "bash curl git jq less make nano patch pip ps python rg vi wget"
    output_of(container_box, f"for tool in {tools}; do $tool --version || exit; done")
    assert "/workspace/own/" in output_of(container_box, "python -m venv own && own/bin/pip -V")
    assert output_of(container_box, "id -un") == "box"


def test_calls_that_need_a_desktop_name_the_cause(container_box):
    box = container_box
    for call in (box.screen.screenshot, box.viewer_link, box.browser.tabs):
        with pytest.raises(BoxError, match=CAUSE):
            call()


@pytest.mark.parametrize("variable", ["BOX_DESKTOP", "BOX_HEADLESS"])
def test_boxd_refuses_a_desktop(engine, image, tmp_path, variable):
    with compose_box(engine, image, tmp_path, **{variable: 1}) as project:
        project.compose("up", "--detach", "--no-build")
        assert engine.docker("wait", project.container).stdout.strip() != "0"
        assert f"{variable} is on, but the image was {CAUSE}" in project.logs()


@pytest.mark.parametrize("spec", [{}, {"headless": True}])
def test_the_launcher_refuses_a_desktop(on_docker, spec):
    with pytest.raises(UnsupportedError, match=r"has no desktop.*--no-desktop"):
        on_docker(**spec)


def test_a_vm_with_a_desktop_is_refused_before_a_disk_is_made(on_docker, monkeypatch, tmp_path):
    need_qemu()
    monkeypatch.setenv("BOX_VM_ACCEL", "tcg")
    monkeypatch.setenv("BOX_VM_DIR", str(tmp_path / "vm"))
    with pytest.raises(UnsupportedError, match=r"has no desktop.*--no-desktop"):
        on_docker("vm")
    assert list(tmp_path.rglob("base.raw")) == []


@pytest.mark.parametrize("network", ["open", "none"])
def test_it_conforms(on_docker, network):
    with on_docker(desktop=False, network=network) as box:
        assert set(assert_conforms(box, destructive=True).values()) == {"the box has no desktop"}
