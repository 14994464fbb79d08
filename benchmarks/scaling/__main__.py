"""python -m benchmarks.scaling [CASE...]"""

import sys

from benchmarks.harness import finish
from benchmarks.scaling import daemon, pages, people, plans, windows, workspace
from benchmarks.scaling.measure import compare


def main(wanted: list[str]) -> None:
    modules = daemon, pages, plans, windows, workspace, people
    cases = {case.prepare.__name__: case for module in modules for case in module.CASES}
    if unknown := [name for name in wanted if name not in cases]:
        sys.exit(f"There is no case {unknown[0]}; choose from: {', '.join(cases)}")
    for name in wanted or cases:
        compare(cases[name])
    finish()


main(sys.argv[1:])
