"""`box recipe`: run a saved plan, learn its guards, or record one from a person."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from box_cli.context import CommandError, clean_up_on_sigterm, open_box
from box_cli.options import OpenLink, group, time_option
from box_cli.output import Json, print_json, printable, show_line
from box_cli.screen import cua

if TYPE_CHECKING:
    from box_cli.plans import Plan
    from box_wire.handover import Handover

recipe = group(
    "recipe",
    "Run a plan of checked steps on the screen, or learn one.",
    "box recipe run pay.json -i invoice=INV-7",
)

_PLAN_HELP = "A JSON file; - is standard input."
PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help=_PLAN_HELP)]
Params = Annotated[
    list[str] | None,
    typer.Option(
        "--param",
        "-p",
        metavar="NAME[=TEXT]",
        help="A secret, for a `param` or `${NAME}`. NAME alone takes that environment variable.",
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input", "-i", metavar="NAME=VALUE", help="The value that `${NAME}` stands for."
    ),
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write an HTML page with each step's picture.")
]
Settle = Annotated[
    Literal["off", "compressed", "raw", "quiet"] | None,
    typer.Option(help="How to wait after each step, in place of the plan's way."),
]
SettleTimeout = Annotated[
    int | None,
    typer.Option(min=1, help="The longest wait when it settles by quiet, in place of the plan's."),
]
Timeout = Annotated[int | None, typer.Option(min=1, help="End a run that takes longer.")]
StartAt = Annotated[
    int | None, typer.Option(min=0, metavar="STEP", help="Skip the steps before this one.")
]


Rows = Annotated[
    Path | None,
    typer.Option("--inputs", metavar="FILE.csv", help="Run once per row; columns are inputs."),
]
Results = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Where the rows' results go; else FILE.results.csv."),
]
KeepGoing = Annotated[bool, typer.Option("--keep-going", help="Go on after a row has failed.")]
Retry = Annotated[
    list[str] | None,
    typer.Option(metavar="WHICH", help="Run again: a row's number, failed, unverified or unknown."),
]
AcceptEdits = Annotated[
    bool, typer.Option("--accept-edits", help="Go on although rows that ran, or the plan, changed.")
]


@recipe.command(epilog="Example: box recipe run pay.json -i invoice=INV-7 -p PASSWORD")
def run(
    plan: PlanFile,
    *,
    params: Params = None,
    inputs: Inputs = None,
    report: Report = None,
    settle: Settle = None,
    settle_timeout_ms: SettleTimeout = None,
    start_at: StartAt = None,
    timeout_ms: Timeout = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Fail as well if the run is not verified.")
    ] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Hand a step that fails to a person, and mend PLAN.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="Save the mended plan here instead."),
    ] = None,
    as_json: Json = False,
    rows: Rows = None,
    results: Results = None,
    keep_going: KeepGoing = False,
    retry: Retry = None,
    accept_edits: AcceptEdits = False,
) -> None:
    """Run a plan, once or for each row of a CSV file. Exits with 1 if a step fails."""
    from box_cli.batch.run import Options, run_rows
    from box_cli.plan_run import check_writable, run_plan
    from box_cli.plan_values import apply_options, prompt_for_missing

    if rows is None and (results or keep_going or retry or accept_edits):
        raise CommandError("--results, --keep-going, --retry and --accept-edits go with --inputs")
    if rows is not None and start_at is not None:
        raise CommandError("--start-at names a step, not a row; --inputs goes on by itself")
    if output and not repair:
        raise CommandError("--output goes with --repair")
    if repair and rows is not None:
        raise CommandError("--repair mends one run; give the failed row's values with --input")
    if repair and output is None and not plan.is_file():
        raise CommandError(f"--repair cannot write to {plan}; name a file with --output")
    if repair:
        check_writable(output or plan)
    written = _read(plan)
    overrides = {"settle": settle, "start_at": start_at, "timeout_ms": timeout_ms}
    overrides |= {"settle_timeout_ms": settle_timeout_ms}
    loaded = _prepare(written, plan, report, repair=repair or None, **overrides)
    if rows is None:
        loaded = prompt_for_missing(apply_options(loaded, params or [], inputs or []))
        receipt = run_plan(loaded, plan, report, as_json)
        if repair and receipt.recipe:
            _save_mended(output or plan, written, receipt.recipe, loaded["params"])
        succeeded = receipt.ok and (receipt.verified or not verify)
    else:
        # The plan's own inputs would stand in for a column whose name is misspelt.
        loaded = apply_options(loaded | {"inputs": {}, "learn": None}, params or [], inputs or [])
        results = results or rows.with_name(f"{rows.stem}.results.csv")
        options = Options(
            plan, rows, results, report, verify, keep_going, retry or [], accept_edits, as_json
        )
        succeeded = run_rows(loaded, options)
    if not succeeded:
        raise typer.Exit(1)


@cua.command("recipe", epilog="Example: box cua recipe --file plan.json")
def run_file(
    file: Annotated[Path, typer.Option(metavar="PLAN", help=_PLAN_HELP)],
    params: Params = None,
    inputs: Inputs = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Run a plan, as `box recipe run` does."""
    run(file, params=params, inputs=inputs, report=report, as_json=as_json)


@recipe.command(epilog="Example: box recipe learn recorded.json -o pay.json -i invoice=INV-1")
def learn(
    plan: PlanFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="Where the learnt plan goes.")
    ],
    *,
    params: Params = None,
    inputs: Inputs = None,
    report: Report = None,
    settle: Settle = None,
    settle_timeout_ms: SettleTimeout = None,
    timeout_ms: Timeout = None,
    as_json: Json = False,
) -> None:
    """Run a plan, and save it with targets and guards made from what was seen.

    Wherever it meets the value of an --input, the saved plan has `${NAME}`.
    """
    from box_cli.plan_run import check_writable, print_status, run_plan, save_plan
    from box_cli.plan_values import PlanVariables, apply_options, prompt_for_missing

    check_writable(output)
    waits = {"settle": settle, "settle_timeout_ms": settle_timeout_ms}
    loaded = _prepare(_read(plan), plan, report, learn=True, **waits)
    loaded = prompt_for_missing(apply_options(loaded, params or [], inputs or []))
    limit = {"timeout_ms": timeout_ms} if timeout_ms else {}
    receipt = run_plan(loaded | limit, plan, report, as_json)
    if not receipt.ok or receipt.recipe is None:
        raise CommandError(f"nothing was learnt, and {output} is unchanged; mend the failed step")
    # The option limits this run, and not every replay.
    learnt = receipt.recipe | {"timeout_ms": loaded.get("timeout_ms")}
    if learnt["timeout_ms"] is None:
        del learnt["timeout_ms"]
    variables = PlanVariables.of(learnt | {"params": loaded["params"]})
    for name in loaded["inputs"]:
        if name not in variables:
            print_status(
                f"Warning: the value of {name} was met in no step, so the plan has no such input"
            )
    save_plan(output, learnt, loaded["params"])


@recipe.command(epilog="Example: box recipe record -o pay.json -i invoice=INV-1")
def record(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PLAN", help="Where the plan goes.")
    ],
    *,
    inputs: Inputs = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the page asks the person to do.")
    ] = None,
    timeout_s: Annotated[
        int | None, time_option("--timeout", help="How long they have, such as 1h; else 15m.")
    ] = None,
    open_browser: OpenLink = True,
    as_json: Json = False,
) -> None:
    """Make a plan from a person who does the task once.

    Prints their link, and the plan once they press Stop. Wherever they used the value of an
    --input, the plan has `${NAME}`.
    """
    from box_cli.output import open_in_browser
    from box_cli.plan_run import announce_handover, check_writable, print_status, save_plan
    from box_cli.plan_values import parse_inputs
    from box_cli.plan_words import plan_in_words

    def on_handover(handover: "Handover") -> None:
        if output.is_file():
            print_status(f"{output} exists, and Stop will replace it. Ctrl-C keeps it.")
        announce_handover(handover)
        if open_browser:
            open_in_browser(handover.url)

    clean_up_on_sigterm()
    check_writable(output)
    values, timeout_ms = parse_inputs(inputs or []), timeout_s and timeout_s * 1000
    receipt = open_box().record_recipe(
        on_handover, inputs=values, reason=reason, timeout_ms=timeout_ms
    )
    try:
        if receipt.recipe is None:
            raise CommandError(f"{receipt.steps[0].error}; {output} is unchanged")
        save_plan(output, receipt.recipe, {})
    except OSError as error:
        # What is printed is all that is left of the person's work.
        if not as_json:
            print_json(receipt.recipe)
        cause = f"cannot write {output}: {error.strerror}"
        raise CommandError(f"{cause}; the plan is on standard output instead") from None
    finally:
        if as_json:
            print_json(receipt)
    if not as_json:
        _print(plan_in_words(receipt.recipe, receipt.warnings))


@recipe.command(epilog="Example: box recipe show pay.json")
def show(plan: PlanFile) -> None:
    """Print a plan in plain sentences, with its warnings. It needs no box."""
    from box_cli.plan_words import plan_in_words

    written = _read(plan)
    try:
        _print(plan_in_words(written))
    except CommandError as error:
        raise CommandError(f"{plan}: {error}") from None


@recipe.command()
def cancel(as_json: Json = False) -> None:
    """Stop the plan that is running, whoever started it."""
    answer = open_box().cancel_recipe()
    show_line(answer, as_json, "Cancelled." if answer.cancelled else "No plan is running.")


def _print(lines: list[str]) -> None:
    print("\n".join(map(printable, lines)))


def _save_mended(path: Path, written: "Plan", mended: "Plan", params: "Plan") -> None:
    """Only the steps change. The options of this run are not those of every replay."""
    from box_cli.plan_run import print_status, save_plan
    from box_cli.plan_words import plan_in_words

    plan = written | {"version": mended["version"], "steps": mended["steps"]}
    for line in plan_in_words(plan | {"params": params}):
        print_status(line)
    save_plan(path, plan, params)


def _read(path: Path) -> "Plan":
    from box_cli.plans import read_plan

    clean_up_on_sigterm()
    return read_plan(path)


def _prepare(written: "Plan", path: Path, report: Path | None, **overrides: Any) -> "Plan":
    from box_cli.plan_run import check_writable

    plan = written | {name: value for name, value in overrides.items() if value is not None}
    if report is not None:
        check_writable(report, "report", plan=path)
        plan |= {"screenshot": "trace", "observe": "element"}
    return plan
