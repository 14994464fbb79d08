"""A resumed box may come back on other ports."""

from urllib.parse import urlsplit

from box_client.internal import Target


def test_every_link_follows_the_viewers_new_port(own, agent):
    with own.connect(viewer_url="http://127.0.0.1:1") as box:
        # The caller holds these from before the pause.
        handovers, ports = box.handovers, box.ports
        box._move_to(Target(own.exec_url, own.host_url, "http://127.0.0.1:2", own.token, own.token))
        links = [box.viewer_link(), ports.link(8000), handovers.start("Sign in")]
        links += handovers.list().handovers[:1]
    assert [urlsplit(link.url).port for link in links] == [2, 2, 2, 2]
