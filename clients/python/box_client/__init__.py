"""The Python client of agent-box. It connects to a box; it never starts one.

with connect(exec_url, host_url, token) as box:
    print(box.exec(["echo", "ok"]).stdout)
"""

from typing import TYPE_CHECKING

from box_client._jobs import ExecOptions
from box_client._lazy import on_first_use
from box_client._sync.box import Box, connect
from box_client._sync.streams import Attachment, ExecStream
from box_client.errors import (
    AmbiguousMatchError,
    BadResponseError,
    BoxConnectionError,
    BoxError,
    BoxIOError,
    BrowserUnavailableError,
    BusyError,
    CommandFailedError,
    ConfigurationError,
    ConflictError,
    CuaBackendError,
    CuaDisabledError,
    DialogOpenError,
    DiskFullError,
    DisplayUnavailableError,
    ExecFailedError,
    ForbiddenError,
    HandedOverError,
    IdempotencyMismatchError,
    InternalError,
    InvalidRequestError,
    MethodNotAllowedError,
    NavigationFailedError,
    NoMatchError,
    NotFoundError,
    NotReadyError,
    NoTreeError,
    OutcomeUnknownError,
    OutOfRangeError,
    PageUnresponsiveError,
    PathEscapeError,
    PayloadTooLargeError,
    PermissionDeniedError,
    PreconditionFailedError,
    ProgramUnresponsiveError,
    RangeNotSatisfiableError,
    RemoteError,
    StaleRefError,
    TabCrashedError,
    UnauthorizedError,
)

if TYPE_CHECKING:
    from box_client._async.box import AsyncBox, connect_async
    from box_client._async.shells import AsyncShell
    from box_client._async.streams import AsyncAttachment, AsyncExecStream
    from box_client._screenshot import Screenshot
    from box_client._sync.shells import Shell
else:
    __getattr__ = on_first_use(
        __name__,
        AsyncAttachment="box_client._async.streams",
        AsyncBox="box_client._async.box",
        AsyncExecStream="box_client._async.streams",
        AsyncShell="box_client._async.shells",
        Screenshot="box_client._screenshot",
        Shell="box_client._sync.shells",
        connect_async="box_client._async.box",
    )

__all__ = [
    "AmbiguousMatchError",
    "AsyncAttachment",
    "AsyncBox",
    "AsyncExecStream",
    "AsyncShell",
    "Attachment",
    "BadResponseError",
    "Box",
    "BoxConnectionError",
    "BoxError",
    "BoxIOError",
    "BrowserUnavailableError",
    "BusyError",
    "CommandFailedError",
    "ConfigurationError",
    "ConflictError",
    "CuaBackendError",
    "CuaDisabledError",
    "DialogOpenError",
    "DiskFullError",
    "DisplayUnavailableError",
    "ExecFailedError",
    "ExecOptions",
    "ExecStream",
    "ForbiddenError",
    "HandedOverError",
    "IdempotencyMismatchError",
    "InternalError",
    "InvalidRequestError",
    "MethodNotAllowedError",
    "NavigationFailedError",
    "NoMatchError",
    "NoTreeError",
    "NotFoundError",
    "NotReadyError",
    "OutOfRangeError",
    "OutcomeUnknownError",
    "PageUnresponsiveError",
    "PathEscapeError",
    "PayloadTooLargeError",
    "PermissionDeniedError",
    "PreconditionFailedError",
    "ProgramUnresponsiveError",
    "RangeNotSatisfiableError",
    "RemoteError",
    "Screenshot",
    "Shell",
    "StaleRefError",
    "TabCrashedError",
    "UnauthorizedError",
    "connect",
    "connect_async",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
