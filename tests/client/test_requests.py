"""The client builds its requests itself, and they are those that httpx would build."""

import httpx2
import pytest

from box_client import connect


@pytest.mark.parametrize("data", [b"", b'{"a": 1}'])
@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:1", "http://[::1]:1/a/b", "http://bücher.test:80"]
)
def test_a_request_with_a_body_is_as_httpx_builds_it(url, data):
    with connect(url, token="pässword") as box:
        client = box._exec._pool()
        # A gateway may set one, to keep a caller on one server.
        client.cookies.set("route", "b")
        target, headers, timeout = f"{url}/v1/x?p=%2F", {"if-match": '"1"'}, httpx2.Timeout(3)
        ours = box._exec._build("PUT", target, data, headers, timeout)
        theirs = client.build_request("PUT", target, content=data, headers=headers, timeout=timeout)

    assert ours.headers == theirs.headers
    assert ours.headers["cookie"] == "route=b"
    assert (ours.url, ours.extensions, ours.read()) == (theirs.url, theirs.extensions, data)
