"""Other AT-SPI clients find the accessibility bus as on any desktop: through `org.a11y.Bus`."""

import psutil
import pytest

from box_client import BoxError
from tests.support.native import NativeBox
from tests.support.packages import need_debian_packages
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

SERVICE = "--dest=org.a11y.Bus", "/org/a11y/bus"
PROPERTIES, STATUS = "org.freedesktop.DBus.Properties", "string:org.a11y.Status"


def ask(box, *arguments, bus="--session"):
    return box.exec(["dbus-send", bus, "--print-reply=literal", *arguments], check=True).stdout


def services(native):
    processes = psutil.Process(native.process.pid).children(recursive=True)
    return [each for each in processes if "bus_address.py" in " ".join(each.cmdline())]


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_client_is_led_to_the_programs_trees(start):
    need_debian_packages("dbus-bin")
    start("Asked", "zenity", "--info", "--title=Asked")
    bus = f"--bus={ask(start.box, *SERVICE, 'org.a11y.Bus.GetAddress').strip()}"
    root = "/org/a11y/atspi/accessible/root"
    registry = "--dest=org.a11y.atspi.Registry", root, "org.a11y.atspi.Accessible.GetChildren"
    name = root, f"{PROPERTIES}.Get", "string:org.a11y.atspi.Accessible", "string:Name"
    owners = [word for word in ask(start.box, *registry, bus=bus).split() if word[0] == ":"]
    names = [ask(start.box, f"--dest={x.partition('/')[0]}", *name, bus=bus) for x in owners]
    assert "zenity" in "".join(names)

    for flag, at_first in (("IsEnabled", "true"), ("ScreenReaderEnabled", "false")):
        get = *SERVICE, f"{PROPERTIES}.Get", STATUS, f"string:{flag}"
        assert ask(start.box, *get).split()[-1] == at_first
        ask(start.box, *SERVICE, f"{PROPERTIES}.Set", *get[-2:], "variant:boolean:true")
        assert ask(start.box, *get).split()[-1] == "true"
    start("b.txt", "featherpad", str(start.document("b.txt", "Still read")))
    wait_for(lambda: "Still read" in start.outline("b.txt"))


def test_the_service_starts_only_when_asked_and_ends_with_its_bus(tmp_path):
    need_debian_packages("dbus-bin")
    with NativeBox(tmp_path, BOX_DESKTOP=1) as native:
        assert 'button "Reload"' in wait_for(native.client.screen.snapshot, ignoring=BoxError).tree
        assert services(native) == []
        address = ask(native.client, *SERVICE, "org.a11y.Bus.GetAddress")
        (first,) = services(native)
        native.child("dbus-daemon").kill()
        wait_for(lambda: has_ended(first), ignoring=psutil.NoSuchProcess)
        again = wait_for(
            lambda: ask(native.client, *SERVICE, "org.a11y.Bus.GetAddress"), ignoring=BoxError
        )
        assert again == address
        (second,) = services(native)
    wait_for(lambda: has_ended(second), ignoring=psutil.NoSuchProcess)
