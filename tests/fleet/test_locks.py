import pytest

from box_fleet import EngineError
from box_fleet._locks import locked
from box_fleet._threads import Deadline


def test_a_lock_that_is_never_freed_ends_in_an_error_that_names_it(tmp_path):
    path = tmp_path / "change.lock"
    with (
        locked(path, Deadline(0)),
        pytest.raises(EngineError, match=r"has held .*change\.lock for 0\.05 s"),
        locked(path, Deadline(0), 0.05),
    ):
        pytest.fail("two holders at once")
