"""What tells a box from its forks. A fork that keeps its memory is given a new one as it runs."""

import secrets
from collections.abc import Callable

from box_common.config.settings import Settings


class Identity:
    """Read these at each use, and never from `Settings`, which has only the first values."""

    def __init__(self, settings: Settings, *, is_vm: bool = False) -> None:
        self.is_vm = is_vm
        self._callbacks: list[Callable[[], object]] = []
        self.renew(settings, new_signing_key())

    def renew(self, settings: Settings, signing_key: bytes) -> None:
        self.box_id = settings.box_id
        self.token = settings.token
        self.host_token = settings.host_token
        self.egress_bearer = settings.egress_bearer
        self.signing_key = signing_key
        for callback in self._callbacks:
            callback()

    def on_renewal(self, callback: Callable[[], object]) -> None:
        """It is called once `os.environ` is the new box's too."""
        self._callbacks.append(callback)


def new_signing_key() -> bytes:
    return secrets.token_bytes(32)
