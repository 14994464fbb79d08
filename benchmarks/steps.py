"""An agent's steps over MCP, beside cua-driver, agent-browser and Playwright MCP.

Each page gets a panel whose colour and text show a count. Every answer must show the latest.
"""

import io
import itertools
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping

from PIL import Image

from benchmarks.harness import Timing, finish, race, target
from benchmarks.step_rig import Admin, Rig, running_admin, running_rig
from box_cua.browser.outline.dom import STYLES
from tests.support.pages import PageServer

ROUNDS = 20
FLOOR = "(floor) "
"""It marks a part of the work that no tool can avoid by our method. It is timed, but is no peer."""
TABLE = "<table>" + "".join(
    f"<tr><td>Order {row}<td>Customer {row}<td><a href=#{row}>Open</a><td><button>Delete</button>"
    for row in range(100)
)
ADD_COUNTER = """{
  const panel = document.body.appendChild(document.createElement("div"));
  panel.innerHTML = "<p></p><button id=counter>One more</button>";
  panel.style = "position: fixed; z-index: 99; top: 200px; left: 900px; padding: 30px";
  globalThis.count = 0;
  counter.onclick = globalThis.advance = () => {
    panel.firstChild.textContent = `Count ${++count}.`;
    panel.style.background = `rgb(${count % 256}, 1, 254)`;
    return count;
  };
  advance();
}"""
CAPTURE_OPTIONS = {"computedStyles": STYLES, "includePaintOrder": True}
FIELDS = {"first_name": "First name:", "last_name": "Last name:", "email": "Email address:"}
USERS = ("user00", "user01", "user02", "user03")


def against_the_best(what: str, times: Mapping[str, Timing], at_least: float) -> None:
    ours, *peers = (name for name in times if not name.startswith(FLOOR))
    best = min(peers, key=lambda name: times[name].median)
    speed = times[best].median / times[ours].median
    target(f"{what}: times {best}'s speed", speed, at_least=at_least)


class CountingPage:
    def __init__(self, rig: Rig, name: str) -> None:
        self._rig, self._name = rig, name
        self._count = rig.box.browser.eval(ADD_COUNTER)

    def _advance(self) -> None:
        self._count = self._rig.box.browser.eval("advance()")

    def _is_current(self, picture: bytes) -> bool:
        colours = Image.open(io.BytesIO(picture)).convert("RGB").getcolors(1 << 24)
        return any(colour == (self._count % 256, 1, 254) for _, colour in colours)

    def _names_the_count(self, name: str, outline: str) -> None:
        assert f"Count {self._count}." in outline, (name, outline)

    def screenshots(self) -> None:
        rig, path = self._rig, self._rig.home / "shot.png"
        cameras: dict[str, Callable[[], bytes]] = {
            "box": lambda: rig.ours.picture("screenshot"),
            "cua-driver": lambda: rig.cua.picture("get_desktop_state"),
            "Playwright MCP": lambda: rig.playwright.picture("browser_take_screenshot"),
            "agent-browser": lambda: rig.agent_browser("screenshot", path) and path.read_bytes(),
        }
        stale: Counter[str] = Counter()

        def judge(name: str, picture: bytes) -> None:
            stale[name] += not self._is_current(picture)

        def calm() -> None:
            """A peer's screenshot makes Chromium draw again."""
            rig.box.screen.screenshot(settle="quiet")

        what = f"{self._name}, screenshot of a still screen"
        against_the_best(what, race(what, cameras, ROUNDS, before=calm, check=judge), 2)
        assert not stale.total(), stale
        what = f"{self._name}, screenshot just after a change"
        times = race(what, cameras, ROUNDS, before=self._advance, check=judge, warm_up=0)
        print(f"  Pictures without the change: {dict(stale)}")
        against_the_best(what, times, 1)
        target(f"{what}: ours without the change", stale["box"], at_most=0)

    def outlines(self) -> None:
        rig, what = self._rig, f"{self._name}, outline"

        def copies() -> str:
            rig.chromium("DOMSnapshot.captureSnapshot", **CAPTURE_OPTIONS)
            return rig.chromium("Accessibility.getFullAXTree").decode()

        readers = {
            "box": lambda: rig.ours.text("browser_read"),
            "Playwright MCP": lambda: rig.playwright.text("browser_snapshot"),
            "agent-browser": lambda: rig.agent_browser("snapshot"),
            f"{FLOOR}Chromium's two copies": copies,
        }
        times = race(what, readers, ROUNDS, before=self._advance, check=self._names_the_count)
        against_the_best(what, times, 1.2)

    def clicks(self) -> None:
        rig, what = self._rig, f"{self._name}, click and what changed"
        ref = re.search(r'"One more" \[ref=(\w+)', rig.ours.text("browser_read"))[1]

        def playwright() -> str:
            rig.playwright.text("browser_click", target="#counter")
            return rig.playwright.text("browser_snapshot")

        def agent_browser() -> str:
            rig.agent_browser("click", "#counter")
            return rig.agent_browser("snapshot")

        def expect_one_more() -> None:
            self._count += 1

        clickers = {
            "box": lambda: rig.ours.text("browser_click", ref=ref),
            "Playwright MCP": playwright,
            "agent-browser": agent_browser,
        }
        times = race(what, clickers, ROUNDS, before=expect_one_more, check=self._names_the_count)
        against_the_best(what, times, 2)


def whole_task(rig: Rig, admin: Admin) -> None:
    """For each of four users: open it, fill three fields, save. The database judges.

    The peers get selectors, which spares them every outline.
    """
    serials, values = itertools.count(), {}

    def arrange() -> None:
        serial = next(serials)
        wanted = (f"First{serial}", f"Last{serial}", f"person{serial}@example.com")
        values.update(zip(FIELDS, wanted, strict=True))
        rig.box.browser.navigate(admin.users_url)
        rig.box.screen.screenshot(settle="quiet")

    def plan() -> None:
        steps: list[dict] = []
        for user in USERS:
            opened, saved = {"text": "Change user"}, {"text": "was changed successfully"}
            steps.append({"op": "click", "on": {"role": "link", "name": user}, "until": opened})
            steps += [
                {"op": "fill", "on": {"role": "textbox", "name": label}, "value": values[field]}
                for field, label in FIELDS.items()
            ]
            steps.append({"op": "click", "on": {"role": "button", "name": "Save"}, "until": saved})
        assert '"verified":true' in rig.ours.text("run_recipe", steps=steps)

    def one_by_one(click: Callable[[str], object], fill: Callable[[str, str], object]) -> None:
        for row in range(len(USERS)):
            click(f"#result_list tbody tr:nth-child({row + 2}) th a")
            for field, value in values.items():
                fill(f"#id_{field}", value)
            click("[name=_save]")

    def agent_browser_click(css: str) -> None:
        """Its click does not wait for the page that it opens."""
        rig.agent_browser("click", css)
        rig.agent_browser("wait", "#result_list" if "_save" in css else "[name=_save]")

    def loads() -> None:
        for number in range(2, 2 + len(USERS)):
            rig.box.browser.navigate(f"{admin.users_url}{number}/change/")
            rig.box.browser.navigate(admin.users_url)

    def judge(name: str, _: None) -> None:
        if name.startswith(FLOOR):
            return
        assert {admin.person(user) for user in USERS} == {(*values.values(),)}, name

    workers = {
        "box": plan,
        "Playwright MCP": lambda: one_by_one(
            lambda css: rig.playwright.text("browser_click", target=css),
            lambda css, text: rig.playwright.text("browser_type", target=css, text=text),
        ),
        "agent-browser": lambda: one_by_one(
            agent_browser_click, lambda css, text: rig.agent_browser("fill", css, text)
        ),
        f"{FLOOR}its 8 pages, loaded": loads,
    }
    what = "Django's admin, 20 steps"
    against_the_best(what, race(what, workers, 5, before=arrange, check=judge, warm_up=1), 5)


def main(parts: list[str]) -> None:
    with running_rig() as rig, running_admin() as admin, PageServer() as pages:
        admin.sign_in(rig.box)
        for name, url in {"100 rows": pages.add(TABLE).url, "Django": admin.users_url}.items():
            rig.box.browser.navigate(url)
            page = CountingPage(rig, name)
            for part in (page.screenshots, page.outlines, page.clicks):
                if part.__name__ in parts:
                    part()
        if "task" in parts:
            whole_task(rig, admin)
    finish()


if __name__ == "__main__":
    main(sys.argv[1:] or ["screenshots", "outlines", "clicks", "task"])
