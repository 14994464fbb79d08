"""`boxd check`: the health check. It needs no token."""

import sys
from collections.abc import Mapping

from box_common.config import environment as parse
from box_common.config.environment import Address, Environment
from box_host.probes import answers_http, display_answers


def check(variables: Mapping[str, str]) -> int:
    env = Environment(variables)
    faults = []
    for name, port in (("BOX_EXEC_BIND", 1337), ("BOX_HOST_BIND", 1340)):
        address = env.get(name, parse.address, Address("127.0.0.1", port)).local
        if not answers_http(f"http://{address}/v1/health"):
            faults.append(f"no answer from the daemon at {address}")
    installed = env.get("BOX_DESKTOP_INSTALLED", parse.boolean, True)
    desktop = env.get("BOX_DESKTOP", parse.boolean, installed)
    in_image = env.get("BOX_IN_IMAGE", parse.boolean, False)
    display = env.get("BOX_DISPLAY", parse.display, ":1" if in_image else "")
    required = env.get("BOX_DESKTOP_REQUIRED", parse.boolean, desktop)
    if required and display and not display_answers(display):
        faults.append(f"no answer from the display {display}")
    for fault in faults:
        print(f"boxd: {fault}", file=sys.stderr)
    return 1 if faults else 0
