"""What the launcher and the CLI need beyond the public names. It may change in any release."""

from typing import TYPE_CHECKING

from box_client._http import decode, segment
from box_client._lazy import on_first_use
from box_client._pictures import LONGEST_SIDE, longest_side
from box_client._sync.transport import Transport
from box_client._target import (
    Target,
    checked_token,
    checked_url,
    find_project,
    find_target,
    is_loopback,
    read_dotenv,
    secret_variable,
    variable,
)

if TYPE_CHECKING:
    from box_client._async.tools.window import AsyncWindowTool
    from box_client._async.transport import AsyncTransport
    from box_client._git_files import mentions_git
    from box_client._git_guard import GitGuard
    from box_client._local_files import LocalTarget, archive_errors
    from box_client._tools import window as window_tool
    from box_client._tools.calls import Failure as ToolFailure
    from box_client._tools.finding import matches as matching_lines
else:
    __getattr__ = on_first_use(
        __name__,
        AsyncTransport="box_client._async.transport",
        AsyncWindowTool="box_client._async.tools.window",
        GitGuard="box_client._git_guard",
        LocalTarget="box_client._local_files",
        ToolFailure="box_client._tools.calls:Failure",
        archive_errors="box_client._local_files",
        matching_lines="box_client._tools.finding:matches",
        mentions_git="box_client._git_files",
        window_tool="box_client._tools.window:",
    )

__all__ = [
    "LONGEST_SIDE",
    "AsyncTransport",
    "AsyncWindowTool",
    "GitGuard",
    "LocalTarget",
    "Target",
    "ToolFailure",
    "Transport",
    "archive_errors",
    "checked_token",
    "checked_url",
    "decode",
    "find_project",
    "find_target",
    "is_loopback",
    "longest_side",
    "matching_lines",
    "mentions_git",
    "read_dotenv",
    "secret_variable",
    "segment",
    "variable",
    "window_tool",
]
