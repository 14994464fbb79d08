"""Reading windows, and asking the window manager to change them."""

import contextlib
from typing import TYPE_CHECKING, Any

from Xlib import X, Xatom
from Xlib.error import XError

from box_wire.errors import ApiError, Code
from box_wire.screen import Rectangle, Window, WindowRequest

if TYPE_CHECKING:
    from box_cua.x11.connection import Connection

_EVERY_DESKTOP = 0xFFFFFFFF
_MAX_TEXT_WORDS = 1024
_FROM_PAGER = 2  # The window manager obeys a pager, where it might overrule an application.
_MAXIMIZED = ("_NET_WM_STATE_MAXIMIZED_VERT", "_NET_WM_STATE_MAXIMIZED_HORZ")
_PANEL_TYPES = ("_NET_WM_WINDOW_TYPE_DOCK", "_NET_WM_WINDOW_TYPE_DESKTOP")


def list_windows(x: "Connection", *, panels: bool = True) -> list[Window]:
    """The managed windows, oldest first. `panels` includes docks and the desktop's backdrop."""
    skipped = set() if panels else {x.atom(name) for name in _PANEL_TYPES}
    windows = []
    for window in map(x.window_of, x.numbers(x.root, "_NET_CLIENT_LIST")):
        with contextlib.suppress(XError):  # it closed meanwhile
            if not skipped or skipped.isdisjoint(x.numbers(window, "_NET_WM_WINDOW_TYPE")):
                windows.append(_describe(x, window))
    return windows


def window_at(x: "Connection", left: int, top: int) -> Window | None:
    """The window that a click here would reach; None over the bare root."""
    outer = x.root.translate_coords(x.root, left, top).child
    if not outer:
        return None
    # On a title bar the point is not inside the client, so look among all the frame's children.
    # A frame has dozens, so one list of the clients is much quicker than a question to each.
    clients = x.numbers(x.root, "_NET_CLIENT_LIST")
    inner = (child for child in outer.query_tree().children if child.id in clients)
    return _describe(x, next(inner, outer))


def pid_of(x: "Connection", window: Window) -> int | None:
    with contextlib.suppress(XError):  # it closed meanwhile
        return next(iter(x.numbers(x.window_of(int(window.id, 16)), "_NET_WM_PID")), None)
    return None


def modal_over(x: "Connection", window: Window) -> Window | None:
    """The dialog that keeps input from this window."""
    modal = x.atom("_NET_WM_STATE_MODAL")
    for other in map(x.window_of, x.numbers(x.root, "_NET_CLIENT_LIST")):
        with contextlib.suppress(XError):  # it closed meanwhile
            is_child = int(window.id, 16) in x.numbers(other, "WM_TRANSIENT_FOR")
            if is_child and modal in x.numbers(other, "_NET_WM_STATE"):
                return _describe(x, other)
    return None


def owner_at(x: "Connection", left: int, top: int) -> Window | None:
    """Like `window_at`, but a menu stands for the focused window if that is of its program."""
    window = window_at(x, left, top)
    if window is None or _is_client(x, x.window_of(int(window.id, 16))):
        return window
    focused, pid = focus(x)[1], pid_of(x, window)
    return focused if focused and pid is not None and pid == pid_of(x, focused) else window


def focus(x: "Connection") -> tuple[str, Window | None]:
    """Where keys go: `none`, `pointer_root`, `root`, or `window` with that window."""
    focused = x.display.get_input_focus().focus
    if isinstance(focused, int):
        return "pointer_root" if focused == X.PointerRoot else "none", None
    if focused == x.root:
        return "root", None
    # With no program to give it to, the window manager parks the focus in a hidden window.
    if focused.id in x.numbers(x.root, "_NET_SUPPORTING_WM_CHECK"):
        return "none", None
    return "window", _describe(x, _top_level(x, focused))


def key_receiver(x: "Connection") -> Any | None:
    """The top-level window that a key would reach now."""
    focused = x.display.get_input_focus().focus
    if focused in (X.PointerRoot, x.root):
        pointer = x.root.query_pointer()
        under = window_at(x, pointer.root_x, pointer.root_y)
        return under and x.window_of(int(under.id, 16))
    return None if focused == X.NONE else _top_level(x, focused)


def change(x: "Connection", request: WindowRequest) -> None:
    """For `move` and `resize` this only ends maximizing; `place` does the rest."""
    window = _managed(x, request.id)
    if request.action == "focus":
        _send_request(x, window, "_NET_ACTIVE_WINDOW", _FROM_PAGER)
    elif request.action == "close":
        _send_request(x, window, "_NET_CLOSE_WINDOW", X.CurrentTime, _FROM_PAGER)
    else:
        wanted = request.action == "maximize"
        _send_request(x, window, "_NET_WM_STATE", wanted, *map(x.atom, _MAXIMIZED), _FROM_PAGER)


def place(x: "Connection", request: WindowRequest) -> None:
    window = _managed(x, request.id)
    values = (request.x, request.y, request.width, request.height)
    given = sum(1 << bit for bit, value in enumerate(values, 8) if value is not None)
    # The window manager places the frame, and callers speak of what is inside it.
    left, _, top, *_ = *x.numbers(window, "_NET_FRAME_EXTENTS"), 0, 0, 0
    corner = (request.x or 0) - left, (request.y or 0) - top
    flags = X.NorthWestGravity | given | _FROM_PAGER << 12
    _send_request(
        x, window, "_NET_MOVERESIZE_WINDOW", flags, *corner, *(v or 0 for v in values[2:])
    )


def disconnect_owner(x: "Connection", window: Window) -> None:
    x.window_of(int(window.id, 16)).kill_client()
    x.sync()


def _managed(x: "Connection", window_id: str) -> Any:
    if int(window_id, 16) not in x.numbers(x.root, "_NET_CLIENT_LIST"):
        raise ApiError(Code.NOT_FOUND, f"there is no window {window_id}")
    return x.window_of(int(window_id, 16))


def _send_request(x: "Connection", window: Any, name: str, *values: int) -> None:
    mask = X.SubstructureRedirectMask | X.SubstructureNotifyMask
    x.root.send_event(x.message(window, name, *values), event_mask=mask)


def _is_client(x: "Connection", window: Any) -> bool:
    return bool(x.numbers(window, "WM_STATE"))


def _top_level(x: "Connection", window: Any) -> Any:
    while not _is_client(x, window) and (parent := window.query_tree().parent) != x.root:
        window = parent
    return window


def _describe(x: "Connection", window: Any) -> Window:
    size, corner = window.get_geometry(), x.root.translate_coords(window, 0, 0)
    desktop = next(iter(x.numbers(window, "_NET_WM_DESKTOP")), 0)
    return Window(
        id=f"0x{window.id:08x}",
        desktop=-1 if desktop == _EVERY_DESKTOP else desktop,
        class_=_text(x, window, "WM_CLASS").replace("\0", "."),
        title=_text(x, window, "_NET_WM_NAME") or _text(x, window, "WM_NAME"),
        bounds=Rectangle(corner.x, corner.y, size.width, size.height),
        focused=[window.id] == x.numbers(x.root, "_NET_ACTIVE_WINDOW")[:1],
        minimized=window.get_attributes().map_state != X.IsViewable,
    )


def _text(x: "Connection", window: Any, name: str) -> str:
    found = window.get_property(x.atom(name), X.AnyPropertyType, 0, _MAX_TEXT_WORDS)
    if found is None or found.format != 8:
        return ""
    encoding = "latin-1" if found.property_type == Xatom.STRING else "utf-8"
    return bytes(found.value).decode(encoding, "replace").rstrip("\0")
