"""`box.call`."""

import asyncio
import functools
import io
import json
import math
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from box_client import CommandFailedError, InvalidRequestError, RemoteError
from box_wire.values import pack, unpack


def echo(*args, **kwargs) -> io.IOBase | tuple:
    """Its annotation names a module that the box has not imported."""
    return args, kwargs


def test_it_keeps_types_and_stays_warm(box):
    def pid():
        import os

        return os.getpid()

    args = (None, 1.5, 10**40, -math.inf, b"\xff", "\udc80", {1: (2,)}, {"$type": {3}}, [[]])
    kwargs = {"function": "f", "empty": None}
    assert box.call(echo, *args, **kwargs) == (args, kwargs)
    assert box.call(pid) == box.call(pid)


def test_nested_recursive_and_async_functions(box):
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    async def text():
        return """two
        lines"""

    assert box.call(factorial, 20) == math.factorial(20)
    assert box.call(text) == asyncio.run(text())


def test_it_raises_with_the_remote_type_message_and_traceback(box):
    def fail(key):
        return {}[key]

    with pytest.raises(RemoteError) as raised:
        box.call(fail, "missing")
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.type, error.message) == ("KeyError", "'missing'")
        assert "return {}[key]" in error.traceback


def test_nothing_from_the_box_is_unpickled_or_evaluated(box):
    def give_object():
        return object()

    with pytest.raises(RemoteError, match="cannot send type object"):
        box.call(give_object)
    with pytest.raises(ValueError, match="unknown"):
        unpack({"$type": "os.system", "value": "true"})


def test_it_refuses_what_the_box_would_lack(box):
    local = 1

    def closure():
        return local

    def uses_import():
        return [json.dumps(n) for n in range(2)]

    @functools.cache
    def decorated():
        pass

    for function, cause in (
        (closure, "uses local"),
        (uses_import, "uses json"),
        (decorated.__wrapped__, "decorator"),
        (lambda: 1, "def"),
        (print, "def"),
    ):
        with pytest.raises(InvalidRequestError, match=cause):
            box.call(function)
    with pytest.raises(InvalidRequestError, match="bad argument"):
        box.call(echo, object())


def test_options_and_a_crash(box, native):
    def act(code):
        exec(code)

    (native.workspace / "called-in").mkdir()
    result = box.call_with(act, ["import os; print(os.getcwd())"], cwd="called-in")
    assert result.stdout.strip() == str(native.workspace / "called-in")
    assert box.call_with(echo, exec_id="exec-named").exec_id == "exec-named"
    with pytest.raises(CommandFailedError, match="timed out"):
        box.call_with(act, ["while True: pass"], timeout_ms=100)
    with pytest.raises(CommandFailedError, match="exit status 0"):
        box.call(act, "import os; os._exit(0)")
    assert box.call(echo) == ((), {})


def test_a_call_sees_edited_modules_and_no_earlier_variables(box, native):
    def look():
        import os

        import edited_module

        earlier, os.environ["SET_BY_A_CALL"] = os.getenv("SET_BY_A_CALL"), "1"
        return edited_module.text, earlier

    for text in ("first", "the second"):
        (native.workspace / "edited_module.py").write_text(f"text = {text!r}")
        assert box.call(look) == (text, None)


def test_calls_run_side_by_side(native):
    def meet(mine, other):
        import os
        import time

        open(mine, "w").close()
        while not os.path.exists(other):
            time.sleep(0.01)
        return mine

    async def both():
        async with native.connect_async() as box:
            return await asyncio.gather(box.call(meet, "m1", "m2"), box.call(meet, "m2", "m1"))

    assert asyncio.run(both()) == ["m1", "m2"]


leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.binary()
keys = leaves | st.text(st.characters()) | st.just("$type")
plain_data = st.recursive(
    keys | st.sets(keys) | st.frozensets(keys),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=10,
)


@given(plain_data)
def test_plain_data_survives_json(value):
    wire = json.dumps(pack(value), allow_nan=False, ensure_ascii=False).encode()
    returned = unpack(json.loads(wire))
    assert returned == value and type(returned) is type(value)
