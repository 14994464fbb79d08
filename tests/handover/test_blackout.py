"""Nothing that the person does reaches the agent's side, then or afterwards."""

import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from box_client import HandedOverError
from box_common.http.routes import WEBSOCKET
from box_exec.daemon import EXEC
from box_host.daemon import HOST
from box_wire.tokens import Scope
from tests.handover.login import CODE, FORM, PASSWORD, fill_in, holds_a_secret
from tests.handover.person import Person
from tests.support.waiting import wait_for
from tests.viewer.test_viewer import raw_viewer, ticket_of

SCREEN_SCOPES = (Scope.SCREEN_VIEW, Scope.SCREEN_CONTROL, Scope.BROWSER)
SCREEN_PATHS = ("/v1/cua/", "/v1/browser/", "/v1/viewer/", "/v1/desktop/", "/v1/chrome/")
STILL_ALLOWED = {"list_handovers", "get_handover", "cancel_handover", "cancel_recipe"}


def devtools(own, path="/v1/browser/cdp"):
    headers = {"authorization": f"Bearer {own.token}"}
    return connect(
        own.exec_url.replace("http", "ws") + path, additional_headers=headers, proxy=None
    )


def test_every_route_of_the_screen_and_the_browser_is_refused(own, agent):
    def answer(http, method, path):
        if method != WEBSOCKET:
            response = http.request(method, path)
            return response.status_code, response.json()["error"]["code"]
        with pytest.raises(InvalidStatus) as refusal:
            devtools(own, path)
        response = refusal.value.response
        return response.status_code, json.loads(response.body)["error"]["code"]

    agent.handovers.start("Sign in")
    answers = {
        (route.method, path): answer(http, route.method, re.sub(r"{\w+}", "1", path))
        for daemon, http in ((EXEC, own.http), (HOST, own.host_http))
        for route in daemon.routes
        for path in (route.path, *route.aliases)
        if route.access in SCREEN_SCOPES or path.startswith(SCREEN_PATHS)
        if route.name not in STILL_ALLOWED
    }
    assert len(answers) > 40
    assert answers == dict.fromkeys(answers, (409, "handed_over"))
    assert agent.exec("echo on").stdout == "on\n"
    assert agent.ready().status == "ready"


def test_what_is_under_way_is_cut_off(own, agent, pages):
    page = pages.show(agent, FORM)
    ticket = ticket_of(agent.viewer_link(control=True))
    with (
        ThreadPoolExecutor() as pool,
        devtools(own) as socket,
        agent.browser.watch() as events,
        raw_viewer(own, ticket) as viewer,
    ):
        assert viewer.log_in() is None
        assert next(events).type == "ready"
        script = pool.submit(agent.browser.eval, "report(1), new Promise(() => {})")
        steps = [{"op": "move", "x": 9, "y": 9}, *[{"op": "wait", "ms": 10_000}] * 9]
        plan = pool.submit(agent.recipe, steps, stop_on_error=False)
        page.wait_for(1)
        wait_for(lambda: agent.screen.pointer().x == 9)

        asked = agent.handovers.start("Sign in")
        with pytest.raises(HandedOverError):
            script.result()
        assert [step.code for step in plan.result().steps[-2:]] == ["handed_over"] * 2
        assert plan.result().screenshot is None
        with pytest.raises(ConnectionClosed, match="handed_over"):
            socket.recv(30)
        assert list(events)[-1].reason == "handed_over"
        with pytest.raises(ConnectionClosed):
            viewer.read(1)

        with raw_viewer(own, ticket) as late:
            logging_in = pool.submit(late.log_in)
            assert agent.handovers.get(asked.handover_id, wait_ms=300).state == "waiting"
            assert not logging_in.done()
            agent.handovers.cancel(asked.handover_id)
            assert logging_in.result() is None


def replayed_console(own):
    """What Chromium tells a new DevTools client of the tab's past."""
    with devtools(own) as socket:
        heard = []

        def call(number, method, session=None, **params):
            message = {"id": number, "method": method, "params": params}
            socket.send(json.dumps(message | ({"sessionId": session} if session else {})))
            while (answer := json.loads(socket.recv(30))).get("id") != number:
                heard.append(answer)
            heard.append(answer)
            return answer["result"]

        [target] = call(1, "Target.getTargets", filter=[{"type": "page"}])["targetInfos"]
        attached = call(2, "Target.attachToTarget", targetId=target["targetId"], flatten=True)
        for number, method in enumerate(
            ("Runtime.enable", "Log.enable", "Page.getNavigationHistory"), 3
        ):
            call(number, method, attached["sessionId"])
        return json.dumps(heard)


def brightest_reds(path):
    """For each frame, how red the middle of the screen is."""
    options = "-vf crop=2:2:640:600,scale=1:1 -f rawvideo -pix_fmt rgb24 -"
    command = ["ffmpeg", "-v", "error", "-i", path, *options.split()]
    return subprocess.run(command, capture_output=True, check=True).stdout[::3]


def test_a_plan_waits_for_a_person_and_keeps_nothing_of_theirs(own, agent, pages, browser):
    page = pages.show(agent, FORM)
    agent.browser.fill({"name": "User"}, "ada")
    before = agent.browser.snapshot()

    def sign_in(handover):
        with Person(browser, handover.url) as person:
            assert person.page.locator("#reason").inner_text() == "<b>Sign in</b>"
            assert person.page.locator("#site").inner_text() == pages.url
            person.click(*page.centre("password"))
            person.type(f"{PASSWORD}x")
            person.key("Backspace")
            person.key("Tab")
            person.copy(CODE)
            person.key("Control+v")
            person.type("\tkept")
            person.click(*page.centre("show"))
            person.click(*page.centre("send"))
            assert page.wait_for(1) == [["ada", PASSWORD, CODE, "kept"]]
            person.press("Done", note="Signed in")
            person.see("Thank you")
        with Person(browser, handover.url, "This link has been used"):
            pass

    step = {"op": "handover", "reason": "<b>Sign in</b>", "until": {"text": "Welcome"}}
    receipt = agent.recipe([step], record=True, observe="element", on_handover=sign_in)
    assert (receipt.verified, receipt.steps[0].note) == (True, "Signed in")

    assert agent.browser.eval("values()") == ["ada", "", "", "kept"]
    assert agent.screen.clipboard() == ""
    for seen in (
        receipt,
        agent.browser.snapshot(since=before.snapshot_id),
        agent.browser.text(),
        agent.browser.console(),
        agent.browser.network(),
        agent.browser.eval("performance.getEntriesByType('resource').map(entry => entry.name)"),
        agent.handovers.list(),
        replayed_console(own),
        own.log,
    ):
        assert not holds_a_secret(repr(seen))
    [video] = [each for each in receipt.artifacts if each.path.endswith(".mp4")]
    shown = "".join("r" if red > 128 else "." for red in brightest_reds(own.workspace / video.path))
    assert re.fullmatch(r"r+\.{4,}r+", shown)


@pytest.mark.extended
def test_secrets_are_taken_back_in_frames_shadows_and_other_tabs(agent, pages, browser):
    pages.routes["/inner"] = "<input id=card autocomplete=cc-number style='width:99%;height:80px'>"
    inner = pages.url.replace("127.0.0.1", "localhost") + "/inner"
    page = pages.show(
        agent,
        f"""<iframe id=frame src={inner} height=100></iframe><span id=host></span>
        <script>host.attachShadow({{mode: "open"}}).innerHTML = "<input name=otp>"</script>
        <input type=hidden id=kept name=password_token> <input type=hidden id=carried name=password>
        <script>host.oninput = e => carried.value = kept.value += e.data ?? ""</script>
        <script>host.addEventListener("focusin", () => report("focused"), {{once: true}})</script>
        <button id=ask onclick="report('asks'); report(prompt('PIN?'))">Ask</button>""",
    )
    [tab] = agent.browser.tabs()
    asked = agent.handovers.start("Pay")
    with Person(browser, asked.url) as person:
        person.click(*page.centre("frame"))
        person.type(CODE)
        person.click(*page.centre("host"))
        # Chromium sends keys to the frame's process until the page's has taken the focus.
        page.wait_for(1)
        person.type(CODE)
        person.click(*page.centre("ask"))
        page.wait_for(2)
        person.type(CODE)
        person.press("Done")
        assert agent.handovers.wait(asked.handover_id).state == "done"
    assert page.wait_for(3) == ["focused", "asks", None]
    outline = agent.browser.snapshot(tab_id=tab.tab_id).tree
    assert outline.count("textbox") == 2
    assert not holds_a_secret(outline)
    assert agent.browser.eval("[carried.value, kept.value]") == ["", CODE]


@pytest.mark.extended
def test_one_dialog_after_another_does_not_save_a_secret(agent, pages, browser):
    asks = "report(1); for (let left = 20; left--; ) confirm('Sure?')"
    page = pages.show(agent, f'<button id=ask onclick="{asks}">Ask</button>{FORM}')
    asked = agent.handovers.start("Sign in")
    with Person(browser, asked.url) as person:
        fill_in(person, page)
        person.click(*page.centre("ask"))
        page.wait_for(1)
        agent.handovers.cancel(asked.handover_id)
    # On a slow machine, the time runs out first and the tab is closed.
    assert agent.browser.eval("location.host ? values().join('') : ''") == ""


@pytest.mark.extended
def test_a_request_that_outlasts_the_handover_stays_out_of_the_logs(agent, pages, browser):
    has_ended = threading.Event()
    pages.routes["/slow"] = lambda _: has_ended.wait(120) and (403, "")
    sends = "fetch(`/slow?code=${code.value}`).then(() => console.log('answered')); report(1)"
    page = pages.show(agent, f'<button id=slow onclick="{sends}">Send</button>{FORM}')
    asked = agent.handovers.start("Sign in")
    with Person(browser, asked.url) as person:
        fill_in(person, page)
        person.click(*page.centre("slow"))
        page.wait_for(1)
        agent.handovers.cancel(asked.handover_id)
    has_ended.set()
    wait_for(lambda: "answered" in repr(agent.browser.console()))
    assert not holds_a_secret(repr([agent.browser.console(), agent.browser.network()]))


@pytest.mark.extended
def test_a_page_that_cannot_be_cleaned_is_closed(agent, pages, browser):
    # With a timer between the two, the page could be cleaned before it hangs.
    hang = """<button id=hang onclick="const request = new XMLHttpRequest();
        request.open('POST', `${location.pathname}/report`, false); request.send('[0, 1]');
        for (;;);">Hang</button>"""
    page = pages.show(agent, hang + FORM)
    asked = agent.handovers.start("Sign in")
    with Person(browser, asked.url) as person:
        fill_in(person, page)
        person.click(*page.centre("hang"))
        page.wait_for(1)
        person.press("Done")
        assert agent.handovers.wait(asked.handover_id).state == "done"
    assert [tab.url for tab in agent.browser.tabs()] == ["about:blank"]
