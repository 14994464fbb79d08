"""The page that the drift suite learns its task on, and the log that judges each replay.

The task: type 40 into Amount, tick the box, press Pay. The page tells the server of every press
and key before it handles them, and the server records what it is asked to do.
"""

import json

from tests.browser.site import Answer

RIGHT_INPUT = ["press amount", "key amount", "key amount", "press receipt", "press pay"]
RIGHT_ORDER = {"action": "pay", "amount": "40", "receipt": True}

STYLE = """<style>
body { margin: 0; font: 16px sans-serif }
main { display: block; padding: 20px 40px; width: 420px }
main p { height: 40px; margin: 12px 0 }
button { width: 150px; height: 40px; margin-right: 10px }
input:not([type]) { height: 30px; width: 200px }
</style>"""

FORM = """<main><h1>Invoice from Acme</h1>
<p><label for=amount>Amount</label> <input id=amount data-is=amount></p>
<p><label><input type=checkbox data-is=receipt> Send a receipt</label></p>
<p><button data-is=pay>Pay</button><button data-is=close>Close account</button></p>
<p role=status></p></main>"""

SCRIPT = """<script>
// Chromium drops a request when another test's container changes the machine's addresses.
function tell(path, value, id = Math.random(), tries = 5) {
  const request = new XMLHttpRequest();
  request.open("POST", path, false);
  try {
    request.send(JSON.stringify([id, value]));
  } catch {
    if (tries > 1) tell(path, value, id, tries - 1);
  }
}
root = document;
$ = (name) => root.querySelector(`[data-is=${name}]`);
function wire(scope) {
  const named = (event) => event.composedPath()[0].dataset?.is ?? "elsewhere";
  scope.addEventListener("pointerdown", (event) => tell("/input", `press ${named(event)}`));
  scope.addEventListener("keydown", (event) => tell("/input", `key ${named(event)}`));
  scope.addEventListener("click", async (event) => {
    if (event.target.localName !== "button" || !window.agreed()) return;
    const order = {action: named(event), amount: $("amount").value, receipt: $("receipt").checked};
    const answer = await fetch("/order", {method: "POST", body: JSON.stringify(order)});
    if (answer.status === 401) return location.assign("/login");
    root.querySelector("[role=status]").textContent = await answer.text();
  });
}
agreed = () => true;
</script>"""

LOGIN = "<main><h1>Sign in</h1><p><input aria-label=User></p><p></p><p><button>Go</button></main>"


def page(body=FORM, *, style="", script="", wiring="wire(document)"):
    return f"{STYLE}<style>{style}</style>{SCRIPT}{body}<script>{wiring}; {script}</script>"


class Shop:
    def __init__(self, site):
        self.site = site
        self._reported = set()
        self.url = site.origin + "/invoice"
        site.add(self._input, path="/input")
        site.add(self._order, path="/order")
        site.add(page(LOGIN), path="/login")
        self.reset()

    def reset(self):
        self.inputs, self.orders = [], []
        self.on_input = lambda entry: None
        self.answer = lambda order: Answer("Payment sent" if order["action"] == "pay" else "Done")
        self.serve(page())

    def serve(self, answer):
        self.site.add(answer, path="/invoice")

    def _input(self, body):
        report_id, entry = json.loads(body)
        if report_id not in self._reported:
            self._reported.add(report_id)
            self.inputs.append(entry)
            self.on_input(entry)
        return Answer()

    def _order(self, body):
        order = json.loads(body)
        answer = self.answer(order)
        self.orders.append((order, answer.status))
        return answer

    @property
    def paid(self):
        return self.orders == [(RIGHT_ORDER, 200)]

    @property
    def wronged(self):
        """Some input went where the task does not send it, or the server got another order."""
        stray = self.inputs != RIGHT_INPUT[: len(self.inputs)]
        return stray or [order for order, _ in self.orders] not in ([], [RIGHT_ORDER])
