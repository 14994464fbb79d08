"""Runs the rows in order. Each is recorded as `unknown` before it runs, then with its result."""

import math
import sys
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import asdict, replace
from rich import progress
from rich.console import Console

from box_cli.batch import selection
from box_cli.batch.journal import Journal, Outcome, open_journal
from box_cli.batch.results import Result, write_results
from box_cli.batch.rows import Row, Table, read_table
from box_cli.context import CommandError, open_box
from box_cli.output import print_json
from box_cli.plan_run import announce_handover, check_writable, print_status, write_report
from box_cli.plan_values import PlanVariables, prompt_for_missing
from box_cli.plans import Plan
from box_cli.redaction import Redactor
from box_cli.report import split_results
from box_client import (
    BadResponseError,
    Box,
    BoxConnectionError,
    BoxError,
    InvalidRequestError,
    OutcomeUnknownError,
    OutOfRangeError,
)
from box_wire.recipes import Receipt, StepResult

_INTERRUPTED = ("cancelled", "timed_out")
# The results file is rewritten whole, so a long batch does that only about this many times.
_REWRITES = 100


@dataclass
class Options:
    plan: Path
    rows: Path
    results: Path
    report: Path | None
    verify: bool
    keep_going: bool
    retry: list[str]
    accept_edits: bool
    as_json: bool

    @property
    def journal(self) -> Path:
        return self.results.with_name(f"{self.results.name}.journal")


def run_rows(plan: Plan, options: Options) -> bool:
    """Whether every row of the file has now succeeded."""
    variables = PlanVariables.of(plan)
    given = [*plan["inputs"], *plan["params"]]
    if all(name in given for name in variables):
        raise CommandError(f"{options.plan} has no `${{name}}` left for a row to give a value to")
    required = [name for name in variables.inputs if name not in given]
    table = read_table(options.rows, required, [name for name in variables if name not in required])
    if twice := [name for name in table.names if name in given]:
        raise CommandError(f"{twice[0]} is a column of {options.rows}, and is given besides")
    if not table.names:
        raise CommandError(f"{options.rows} has no column for any of: {', '.join(variables)}")
    shared = {name: text for name, text in plan["inputs"].items() if name in variables.inputs}
    rows = selection.by_key(table.rows, variables.params, shared, options.rows)
    selection.check_retry(options.retry, rows)
    check_writable(options.results, "results", plan=options.plan, inputs=options.rows)
    if options.results.exists() and not options.journal.exists():
        raise CommandError(
            f"{options.results} is there without {options.journal.name}, which says what has run; "
            "remove it or name another --results, and every row runs"
        )
    plan = prompt_for_missing(plan, besides=table.names)
    with open_box() as box, open_journal(options.journal) as journal:
        selection.register(journal, rows, options.plan.name, options.retry, options.accept_edits)
        return _Batch(box, plan, table, rows, journal, options).run()


class _Batch:
    def __init__(
        self,
        box: Box,
        plan: Plan,
        table: Table,
        rows: selection.Rows,
        journal: Journal,
        options: Options,
    ) -> None:
        self._box, self._rows, self._journal, self._options = box, rows, journal, options
        self._plan: Plan = plan if options.report else plan | {"screenshot": "none"}
        self._secret, self._delimiter = PlanVariables.of(plan).params, table.delimiter
        self._successes = ("verified",) if options.verify else ("verified", "unverified")

    def run(self) -> bool:
        due = selection.rows_to_run(self._journal, self._rows, self._options.retry)
        self._write()
        if skipped := len(self._rows) - len(due):
            print_status(
                f"Skipping {skipped} of {len(self._rows)} rows: {self._options.journal} has them."
            )
        keys, stride = list(due), math.ceil(len(self._rows) / _REWRITES)
        try:
            with _progress_bar() as bar:
                for done, (key, row) in enumerate(bar.track(list(due.items()))):
                    if done % stride == 0:
                        # On Windows, a spreadsheet that shows the file also locks it.
                        with suppress(OSError):
                            self._write(may_run=set(keys[done : done + stride]))
                    outcome = self._run_row(key, row)
                    stops = outcome.result not in self._successes and not self._options.keep_going
                    if stops or outcome.code == "cancelled":
                        break
        finally:
            self._print_summary()
        return all(outcome.result in self._successes for _, outcome in self._results())

    def _run_row(self, key: str, row: Row) -> Outcome:
        plan = self._plan | {
            "inputs": self._plan["inputs"] | self._inputs(row),
            "params": self._plan["params"]
            | {name: text for name, text in row.values.items() if name in self._secret},
        }
        earlier, receipt = self._journal.outcomes[key], None
        steps: list[StepResult] = []
        self._journal.record(key, Outcome(row.number, "unknown"))
        try:
            receipt = self._box.recipe(**plan, on_step=steps.append, on_handover=announce_handover)
            outcome = _outcome(row, receipt, plan)
        except (InvalidRequestError, OutOfRangeError) as error:
            cause = Redactor(plan, None, typed=False).text(error.message)
            outcome = Outcome(row.number, "refused", code=error.code, error=cause)
        except BaseException as error:
            if steps:
                cause = f"it was interrupted after steps[{steps[-1].index}]"
                self._journal.record(key, Outcome(row.number, "unknown", error=cause))
            elif _ran_no_step(error):
                self._journal.record(key, earlier)
            raise
        # A repeat that is refused does not undo the run before it.
        self._journal.record(key, earlier if earlier.began and not outcome.began else outcome)
        self._print_row(row, outcome)
        if receipt and (report := self._options.report):
            path = report.with_stem(f"{report.stem}-row-{row.number}")
            write_report(self._box, path, receipt, plan, self._options.plan)
        return outcome

    def _inputs(self, row: Row) -> dict[str, str]:
        return {name: text for name, text in row.values.items() if name not in self._secret}

    def _results(self) -> list[Result]:
        return [
            (self._inputs(row), replace(self._journal.outcomes[key], row=row.number))
            for key, row in self._rows.items()
        ]

    def _write(self, may_run: Collection[str] = ()) -> None:
        """The rows that may run before the next write are `unknown`, in case we are killed."""
        results = [
            (inputs, Outcome(outcome.row, "unknown") if key in may_run else outcome)
            for key, (inputs, outcome) in zip(self._rows, self._results(), strict=True)
        ]
        write_results(self._options.results, results, self._delimiter)

    def _print_row(self, row: Row, outcome: Outcome) -> None:
        proof = f" ({', '.join(outcome.evidence)})" * bool(outcome.evidence)
        values = [f"{name}={text[:40]}" for name, text in self._inputs(row).items()]
        values += [f"-> {name}={text[:40]}" for name, text in outcome.outputs.items()]
        print_status(f"row {row.number:<5} {outcome.result}{proof}  {' '.join(values)}")
        if outcome.error:
            place = "" if outcome.failed_step is None else f"steps[{outcome.failed_step}]: "
            print_status(f"{'':<9} {place}{outcome.error}")
        for warning in outcome.warnings:
            print_status(f"{'':<9} Warning: {warning}")

    def _print_summary(self) -> None:
        results = self._results()
        counts = Counter(outcome.result for _, outcome in results)
        print_status(f"Rows: {', '.join(f'{count} {result}' for result, count in counts.items())}")
        for result in ("failed", "unknown", "unverified"):
            if counts[result] and result not in self._successes:
                which = selection.format_rows(
                    each.row for _, each in results if each.result == result
                )
                print_status(
                    f"{result.capitalize()}: {which}. See in the application what was done; "
                    f"only --retry {result} or --retry ROW runs a row again."
                )
        if counts["not run"] or counts["refused"]:
            print_status("The same command goes on with the rows that have not run.")
        if self._options.as_json:
            print_json({"rows": [asdict(each) | {"inputs": inputs} for inputs, each in results]})
        self._write()
        print_status(f"Results: {self._options.results}")


def _outcome(row: Row, receipt: Receipt, plan: Plan) -> Outcome:
    mask = Redactor(plan, receipt, typed=False).text
    played, _ = split_results(receipt, len(plan["steps"]))
    outcome = Outcome(
        row.number,
        "verified" if receipt.verified else "unverified",
        receipt.evidence,
        warnings=[f"steps[{x.step}]: {mask(x.message)} ({x.code})" for x in receipt.warnings],
        outputs={name: mask(text) for name, text in receipt.outputs.items()},
    )
    if failures := [step for step in played if not step.ok]:
        # A step that was cut off may or may not have had its effect.
        is_interrupted = failures[-1].code in _INTERRUPTED
        step = failures[-1 if is_interrupted else 0]
        outcome.result = "unknown" if is_interrupted else "failed"
        outcome.failed_step, outcome.code = step.index, step.code
        outcome.error = mask(step.error or "")
    return outcome


def _ran_no_step(error: BaseException) -> bool:
    """The box answers with an error only before the first step."""
    if not isinstance(error, BoxError) or isinstance(error, OutcomeUnknownError | BadResponseError):
        return False
    return isinstance(error, BoxConnectionError) or error.status not in (None, 500)


def _progress_bar() -> progress.Progress:
    return progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
