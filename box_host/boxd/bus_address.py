"""The service `org.a11y.Bus`, which tells AT-SPI's clients where the accessibility bus is.

The bus starts it at the first question. AT-SPI's own launcher would start a second, empty bus.
"""

import asyncio
import os
from contextlib import suppress

from dbus_fast.aio import MessageBus
from dbus_fast.annotations import DBusBool, DBusStr
from dbus_fast.service import ServiceInterface, dbus_method, dbus_property

_NAME, _PATH = "org.a11y.Bus", "/org/a11y/bus"


class _Bus(ServiceInterface):
    def __init__(self, address: str) -> None:
        super().__init__(_NAME)
        self._address = address

    @dbus_method(name="GetAddress")
    def address(self) -> DBusStr:
        return self._address


class _Status(ServiceInterface):
    """Clients set these to make programs publish their trees."""

    def __init__(self) -> None:
        super().__init__("org.a11y.Status")
        self._flags = {"IsEnabled": True, "ScreenReaderEnabled": False}

    @dbus_property(name="IsEnabled")
    def is_enabled(self) -> DBusBool:
        return self._flags["IsEnabled"]

    @is_enabled.setter
    def set_enabled(self, value: DBusBool) -> None:
        self._set("IsEnabled", value)

    @dbus_property(name="ScreenReaderEnabled")
    def has_screen_reader(self) -> DBusBool:
        return self._flags["ScreenReaderEnabled"]

    @has_screen_reader.setter
    def set_screen_reader(self, value: DBusBool) -> None:
        self._set("ScreenReaderEnabled", value)

    def _set(self, flag: str, value: bool) -> None:
        if self._flags[flag] != value:
            self._flags[flag] = value
            self.emit_properties_changed({flag: value})


async def _serve(address: str) -> None:
    bus = await MessageBus(bus_address=address).connect()
    bus.export(_PATH, _Bus(address))
    bus.export(_PATH, _Status())
    await bus.request_name(_NAME)
    with suppress(EOFError, OSError):
        await bus.wait_for_disconnect()  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    asyncio.run(_serve(os.environ["AT_SPI_BUS_ADDRESS"]))
