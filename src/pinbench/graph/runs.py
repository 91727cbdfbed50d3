"""The paid part of a build: the last checks before money is spent, and the runs' progress."""

import json
import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from pinbench.analysis.rows import cost_of
from pinbench.errors import PinbenchError, RefusedError, count, listing
from pinbench.graph.build import Build
from pinbench.graph.early_stop import PlannedLooks, is_decided
from pinbench.pinning.inputs import resolved
from pinbench.relay.billing import reprice
from pinbench.relay.prices import Range
from pinbench.report.results import SUMMARY
from pinbench.report.words import cost_text, duration, money
from pinbench.running.context import Cell, Context
from pinbench.running.plan import Forecast, PlannedRun, Reservations, early_stop, not_begun
from pinbench.running.run import Runner
from pinbench.running.step import NO_BOUND
from pinbench.running.verdict import missing_rates
from pinbench.spec.campaign import is_free
from pinbench.store.execution import Execution
from pinbench.store.observations import (
    AttemptEnd,
    BuildRecord,
    EarlierExecution,
    EarlyStop,
    StoppableStage,
)
from pinbench.store.runs import Attempt


def rates_still_missing(build: Build) -> list[str]:
    """Name the prices that stopped an earlier build and are still missing.

    Without them, this build would stop again, after more paid calls.
    """
    missing: list[str] = []
    for run in build.made.planned:
        attempts = run.stored.attempts if run.stored else []
        ends = [attempt.end for attempt in attempts if attempt.end]
        if any(end.outcome == "cost-unknown" or NO_BOUND in end.flags for end in ends):
            pricing = build.models.prices(run.cell.model).of
            missing += Range.sum(reprice(each.ledger, pricing) for each in attempts).missing
    return [missing_rates(list(dict.fromkeys(missing)))] if missing else []


def open_budget(build: Build, pending: Sequence[Forecast]) -> Reservations:
    """Set up the budget for the pending runs. A rehearsal pays nothing, so it has no ceiling."""
    spec, spent = build.context.campaign.spec.budget, build.context.execution.spent
    ceiling = math.inf if "rehearse" in build.goals else spec.ceiling / spec.per_usd
    return Reservations(ceiling, spent.usd, {each.run.cell: each.worst_usd for each in pending})


def ceiling_problem(context: Context, budget: Reservations) -> str:
    spec = context.campaign.spec.budget
    return (
        f"The next set of arms may cost {money(budget.next_set, spec)}, with each run at its "
        f"cap, and {money(budget.spent, spec)} count as spent. That does not fit under the "
        f"ceiling of {spec.ceiling:,.2f} {spec.currency}. To go on, raise `budget.ceiling`."
    )


def ask(build: Build, pending: Sequence[Forecast]) -> None:
    """Ask the user to confirm the runs that may cost money, and refuse unless they agree."""
    paid = sum(not is_free(each.run.cell.model) for each in pending)
    if not paid or build.options.spend:
        return
    answer = build.screen.confirm(f"Start {count(paid, 'run')} that may cost money?")
    if answer is None:
        raise refusal(
            ["The runs may cost money, and there is no terminal to ask at. Add spend=yes."]
        )
    if not answer:
        raise RefusedError("Nothing was run.")


def refusal(problems: Sequence[str]) -> RefusedError:
    if len(problems) == 1:
        return RefusedError(f"{problems[0]}\nNothing was run.")
    heading = f"{len(problems)} things are in the way:"
    return RefusedError(listing(heading, problems, "Nothing was run."))


def no_runs_yet(campaign: str) -> RefusedError:
    return RefusedError(f"{campaign} has no runs yet. To make them: doit campaign")


def _record_build(
    context: Context, pending: Sequence[Forecast], stop: EarlyStop | None = None
) -> int:
    """Store the order of the runs and the pins, and return the build's number.

    A new execution begins with its first such record.
    """
    pins = resolved(context.provisioner.lock, context.environment.platform)
    earlier = [] if context.execution.begun else context.outputs.executions()
    number = context.execution.add_build(
        BuildRecord(
            started=datetime.now(UTC),
            environment=context.environment,
            order=[str(each.run.cell) for each in pending],
            campaign=context.campaign.spec.model_dump(mode="json", exclude_defaults=True),
            pins={name: value for name, (value, _) in pins.items()},
            stop=stop,
            earlier=list(map(_findings_of, earlier)),
        )
    )
    context.outputs.point_latest()
    return number


def _findings_of(execution: Execution) -> EarlierExecution:
    """Count an execution's runs and primary verdicts. Any release may have written its report."""
    verdicts: Counter[str] = Counter()
    with suppress(OSError, ValueError, KeyError, TypeError):
        found = json.loads((execution.folder / SUMMARY).read_bytes())["analysis"]["comparisons"]
        verdicts.update(c["verdict"] for c in found if c["primary"] and c["pairing"] != "noise")
    runs = sum(run.finished for run in execution.runs.values())
    return EarlierExecution(number=execution.number, runs=runs, verdicts=verdicts)


SAME_ERROR_LIMIT = 3
"""No more runs start after this many attempts fail alike, with no result of their arms between."""

_SHORTEST_WAIT_SECONDS = 10


class Runs:
    """Starts the approved runs within the budget, and shows their progress. Thread-safe."""

    def __init__(self, build: Build, pending: Sequence[Forecast], budget: Reservations) -> None:
        """Record in the store that the build is about to make these runs."""
        self.pending = [each.run for each in pending]
        self.halted: str | None = None
        """The reason that no further run may start, or None while runs go on."""
        context = self._context = build.context
        self._budget, self._results, self._screen = budget, build.results, build.screen
        number, setups = _record_build(context, pending), context.execution.dearest_setups()
        self._runner = Runner(context, build.models, number, self._wait, self._on_attempt, setups)
        self._remote = build.call.cluster.remote
        self._money = context.campaign.spec.budget
        self._counting = threading.RLock()
        self._began = time.monotonic()
        self._done = 0
        self._steps_done = 0
        self._steps = sum(self._steps_left(run) for run in self.pending)
        self._streak: list[tuple[str, str]] = []
        self._is_exact = not context.execution.spent.is_bound
        self._warned: set[str] = set()
        self._planned = build.made.planned
        cells = [run.cell for run in self.pending]
        self._looks = PlannedLooks(context.campaign, cells, self._stop_if_decided)

    def attempt(self, planned: PlannedRun) -> None:
        """Carry out one run and score it, unless the campaign has stopped."""
        with self._looks.turn(planned.cell) as is_needed:
            if is_needed:
                self._carry_out(planned)

    def _stop_if_decided(self, stage: StoppableStage) -> list[Cell]:
        context = self._context
        if self.halted or context.stop.is_set():
            return []
        spared = not_begun(context, self._planned, stage)
        if not (spared and is_decided(context.campaign, self._results.summary(), stage)):
            return []
        _record_build(context, [], early_stop(context.campaign, self._planned, stage))
        cells = set(spared)
        self._results.leave_out(cells)
        self._budget.cancel(cells)
        self._steps -= sum(self._steps_left(run) for run in self.pending if run.cell in cells)
        self.pending = [run for run in self.pending if run.cell not in cells]
        self._screen.say(f"The {stage} is decided, which spares {count(len(spared), 'run')}.")
        return spared

    def _carry_out(self, planned: PlannedRun) -> None:
        cell, stop = planned.cell, self._context.stop
        if not self._budget.admit(cell, lambda: stop.is_set() or self.halted is not None):
            if self._budget.closed:
                self.halted = self.halted or ceiling_problem(self._context, self._budget)
            return
        self._show_progress()
        try:
            if self._remote:
                run = self._remote.carry_out(self._runner, partial(self._may_repeat, cell), planned)
            else:
                run = self._runner.carry_out(planned)
        except BaseException:
            self.halted = self.halted or "An error stopped the build."
            raise
        finally:
            self._budget.release(cell)
        if run is None or stop.is_set():
            return
        if run.finished:
            with self._counting:
                self._streak = [(arm, kind) for arm, kind in self._streak if arm != cell.arm]
            try:
                row = self._results.add(run)
            except PinbenchError as error:
                # The run is kept, and scoring is free to try again: the others go on.
                self._finish(cell, f"finished, but not scored: {error}")
                return
            loss = f", a loss: {row.loss}" if row.loss else ""
            cost = cost_text(cost_of(row), self._money)
            is_count = row.total and row.resolved is None
            tests = f"{row.tests_text} tests" if is_count else row.tests_text
            self._finish(cell, f"{tests}, {cost}{loss}")
        elif run.attempts and run.attempts[-1].counts:
            self._finish(cell, f"waits for a missing rate after step {len(run.steps)}")
        elif run.attempts and (end := run.attempts[-1].end):
            self._finish(
                cell, f"no result ({end.outcome.replace('-', ' ')}): {_one_line(end.detail)}"
            )

    def _may_repeat(self, cell: Cell, usd: float) -> bool:
        return not self.halted and self._budget.readmit(cell, usd)

    def _steps_left(self, run: PlannedRun) -> int:
        steps = len(self._context.campaign.scenarios[run.cell.scenario].prompts)
        return steps - (len(run.stored.steps) if run.stored else 0)

    def _wait(self, cell: Cell, seconds: float) -> None:
        self._screen.say(f"{self._name(cell)}: rate limited. Waiting {duration(seconds)}.")
        self._context.stop.wait(seconds)

    def _on_attempt(self, cell: Cell, attempt: Attempt) -> None:
        self._budget.charge(cell, attempt.cost.usd)
        with self._counting:
            self._is_exact &= not attempt.cost.is_bound
            if attempt.end and not attempt.counts:
                self._on_failed_attempt(cell, attempt.end)
            elif attempt.end and NO_BOUND in attempt.end.flags:
                self.halted = self.halted or attempt.end.flags[NO_BOUND]
            if attempt.end and (rates := attempt.end.flags.get("missing-rate")) and not self.halted:
                self._warn(f"{rates} Until then, costs are shown as ranges.")
            self._steps_done += attempt.counts and attempt.start.step > 0
            warn, spent = self._money.warn, self._budget.spent * self._money.per_usd
            if warn is not None and spent > warn:
                self._warn(f"spending has passed {warn:,.2f} {self._money.currency}.")
        self._show_progress()

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._screen.say(f"Warning: {text}")

    def _on_failed_attempt(self, cell: Cell, end: AttemptEnd) -> None:
        self._streak.append((cell.arm, end.outcome))
        alike = sum(outcome == end.outcome for _, outcome in self._streak)
        if end.outcome == "usage-limit":
            self.halted = self.halted or f"The provider's usage limit was reached: {end.detail}"
        elif end.outcome in ("cost-unknown", "pin-mismatch"):
            self.halted = self.halted or end.detail
        elif end.outcome not in ("interrupted", "killed") and alike >= SAME_ERROR_LIMIT:
            error = end.outcome.replace("-", " ")
            self.halted = self.halted or f"{alike} runs ended alike ({error}): {end.detail}"

    def _finish(self, cell: Cell, text: str) -> None:
        with self._counting:
            self._done += 1
            self._screen.say(f"{self._name(cell)}: {text}  [{self._status()}]")
        self._show_progress()

    def _name(self, cell: Cell) -> Cell:
        return replace(cell, model=self._context.campaign.spec.labels.get(cell.model, cell.model))

    def _show_progress(self) -> None:
        self._screen.progress(self._steps_done, self._steps, self._status())

    def _status(self) -> str:
        spent = money(self._budget.spent, self._money)
        parts = [
            f"{self._done} of {count(len(self.pending), 'run')} done",
            f"{spent} spent" if self._is_exact else f"{spent} counted as spent",
        ]
        if self._steps_done and self._done < len(self.pending):
            pace = (time.monotonic() - self._began) / self._steps_done
            if (left := pace * (self._steps - self._steps_done)) >= _SHORTEST_WAIT_SECONDS:
                parts.append(f"about {duration(left)} left")
        return ", ".join(parts)


def _one_line(detail: str) -> str:
    """Shorten an error to one line. Both ends are kept, since a traceback ends with its cause."""
    line = " ".join(detail.split())
    return line if len(line) <= 500 else f"{line[:150]} ... {line[-345:]}"
