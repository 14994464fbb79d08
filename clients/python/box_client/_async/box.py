"""A connection to one box. Each group of methods is imported when it is first used."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

from box_client._async.commands import AsyncCommands
from box_client._async.recipes import AsyncRecipes
from box_client._async.status import AsyncStatus
from box_client._async.transport import AsyncTransport
from box_client._target import Target, find_target
from box_client.errors import ConfigurationError

if TYPE_CHECKING:
    from box_client._async.browser import AsyncBrowser
    from box_client._async.checkpoints import AsyncCheckpoints
    from box_client._async.files import AsyncFiles
    from box_client._async.git import AsyncGit
    from box_client._async.handovers import AsyncHandovers
    from box_client._async.jobs import AsyncJobs
    from box_client._async.ports import AsyncPorts
    from box_client._async.screen import AsyncScreen
    from box_client._async.shells import AsyncShells


class AsyncBox(AsyncStatus, AsyncCommands, AsyncRecipes):
    """Made by `connect_async`. Closing it ends the connections and leaves the box running."""

    _transport: type[AsyncTransport] = AsyncTransport

    def __init__(self, target: Target, timeout_s: float, retries: int) -> None:
        super().__init__(
            self._transport(target.exec_url, target.token, timeout_s, retries),
            AsyncTransport(target.host_url, target.host_token, timeout_s, retries),
            target.viewer_url,
        )
        self.exec_url = target.exec_url
        self.host_url = target.host_url

    @cached_property
    def jobs(self) -> "AsyncJobs":
        """Commands that run, or ran, in the box."""
        from box_client._async.jobs import AsyncJobs

        return AsyncJobs(self._exec, self._host, self._viewer_url)

    @cached_property
    def shells(self) -> "AsyncShells":
        """Persistent bash and Python shells."""
        from box_client._async.shells import AsyncShells

        return AsyncShells(self._exec, self._host, self._viewer_url)

    @cached_property
    def files(self) -> "AsyncFiles":
        """The box's files."""
        from box_client._async.files import AsyncFiles

        return AsyncFiles(self._exec, self._host, self._viewer_url)

    @cached_property
    def git(self) -> "AsyncGit":
        """Repositories in the box."""
        from box_client._async.git import AsyncGit

        return AsyncGit(self._exec, self._host, self._viewer_url)

    @cached_property
    def checkpoints(self) -> "AsyncCheckpoints":
        """Saved states of the workspace."""
        from box_client._async.checkpoints import AsyncCheckpoints

        return AsyncCheckpoints(self._exec, self._host, self._viewer_url)

    @cached_property
    def ports(self) -> "AsyncPorts":
        """Servers that listen in the box."""
        from box_client._async.ports import AsyncPorts

        return AsyncPorts(self._exec, self._host, self._viewer_url)

    @cached_property
    def screen(self) -> "AsyncScreen":
        """The screen, the mouse and the keys."""
        from box_client._async.screen import AsyncScreen

        return AsyncScreen(self._exec, self._host, self._viewer_url)

    @cached_property
    def browser(self) -> "AsyncBrowser":
        """Chromium's pages."""
        from box_client._async.browser import AsyncBrowser

        return AsyncBrowser(self._exec, self._host, self._viewer_url)

    @cached_property
    def handovers(self) -> "AsyncHandovers":
        """Giving the screen to a person."""
        from box_client._async.handovers import AsyncHandovers

        return AsyncHandovers(self._exec, self._host, self._viewer_url)

    def _move_to(self, target: Target) -> None:
        """Follow the same box to other ports, with every shell and job that this client gave."""
        self._exec.move_to(target.exec_url)
        self._host.move_to(target.host_url)
        self.exec_url, self.host_url = target.exec_url, target.host_url
        for area in (self, self.ports, self.handovers):
            area._viewer_url = target.viewer_url

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {self.exec_url}>"

    async def aclose(self) -> None:
        """End the connections. The box keeps running."""
        await self._exec.aclose()
        await self._host.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def connect_async(
    exec_url: str | None = None,
    host_url: str | None = None,
    token: str | None = None,
    *,
    host_token: str | None = None,
    viewer_url: str | None = None,
    timeout_s: float = 60,
    retries: int = 6,
) -> AsyncBox:
    """Connect to a box. Nothing is sent until the first call.

    What is left out comes from BOX_EXEC_URL, BOX_HOST_URL and BOX_TOKEN or BOX_TOKEN_FILE, or else
    from the Compose project around the current folder. `viewer_url` is where your browser reaches
    the viewer's port. `timeout_s` is the wait for an answer, on top of a call's own time limit.
    `retries` is how often a call is sent again when its connection fails; it never runs twice.
    """
    if not (timeout_s > 0 and retries >= 0):
        raise ConfigurationError("timeout_s must be above 0, and retries at least 0")
    target = find_target(exec_url, host_url, token, host_token, viewer_url)
    return AsyncBox(target, timeout_s, retries)
