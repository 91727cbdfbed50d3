"""One build: the stages that the graph's tasks call, and the state that they pass on.

Which of a lock's kits a build checks or installs before it starts.
"""

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import product
from operator import methodcaller
from pathlib import Path
from typing import TypeVar

from pinbench.analysis.summary import notice_of
from pinbench.cluster.coordinator import Cluster
from pinbench.errors import RefusedError
from pinbench.graph import runs as approval
from pinbench.graph.pinned import Pinning
from pinbench.graph.runs import Runs
from pinbench.graph.settled import Settled
from pinbench.graph.usage import RUNNING_GOALS, SCORING_GOALS, Options, misfits, read_options
from pinbench.pinning.provisioner import Provisioner
from pinbench.pinning.resolve import kind_of
from pinbench.report.forecast import forecast_text
from pinbench.report.results import Results
from pinbench.report.screen import Screen
from pinbench.report.sections import not_measured_text
from pinbench.running.access import Models
from pinbench.running.context import Context
from pinbench.running.controls import control_text, stored_control
from pinbench.running.plan import forecast, plan_runs
from pinbench.running.preflight import as_rehearsal, inspections, missing_requirements, models_of
from pinbench.running.run import recover
from pinbench.running.step import Wait
from pinbench.sandbox.protocol import SandboxError
from pinbench.scoring.calibration import (
    Calibration,
    calibrate,
    end_scores,
    rules_not_measured,
    suites_of,
)
from pinbench.scoring.derived import Derived
from pinbench.scoring.quality.protocol import is_measured
from pinbench.spec.campaign import is_local, is_scripted
from pinbench.spec.workspace import QUALITY_SCORERS
from pinbench.store.outputs import Outputs
from pinbench.store.records import remove_tree
from pinbench.store.redaction import Redactor


def kit_work(
    context: Context, goals: Collection[str], say: Callable[[str], None]
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Check the kits that may be needed, and install them if work may follow. `pin` checks all.

    Any other kit is checked when something first asks for it.
    """
    provisioner, needed = context.provisioner, foreseen(context, goals)
    installs = (RUNNING_GOALS | {"check"}).intersection(goals)
    for role in provisioner.lock.kits if "pin" in goals else needed:
        if provisioner.is_installed(role):
            yield role, partial(provisioner.kit, role, repair="pin" in goals)
        elif installs and role in needed:
            yield role, partial(provisioner.kit, role, say=say)


def foreseen(context: Context, goals: Collection[str]) -> list[str]:
    """Docker's image, local models and the tools for JavaScript wait until they are needed."""
    scenarios = context.campaign.scenarios.values() if RUNNING_GOALS.intersection(goals) else ()
    written = (path for each in scenarios for step in each.reference for path in step.entries)
    later = set() if any(map(is_measured, written)) else {f"scorer/{n}" for n in QUALITY_SCORERS}
    later |= {
        r for r in context.provisioner.lock.kits if kind_of(r) in ("system", "server", "model")
    }
    return [role for role in context.provisioner.lock.kits if role not in later]


T = TypeVar("T")

Nodes = Iterator[tuple[str, Callable[[], object]]]
"""The work that a stage has to do, each piece under its name. What is done is left out."""


class Build:
    """The stages are methods, in the order that they run."""

    context: Context
    models: Models
    derived: Derived
    results: Results
    settled: Settled

    def __init__(
        self, workspace: Path, environ: Mapping[str, str] = os.environ, wait: Wait | None = None
    ) -> None:
        """`wait` replaces the clock on which rate limits are waited out."""
        self.workspace = workspace.absolute()
        self.screen = Screen()
        self.stop = threading.Event()
        self.goals: Collection[str] = ()
        self.variables: Mapping[str, str] = {}
        self.options = Options()
        self.workers_were_chosen = True
        self.calibrations: dict[str, Calibration] = {}
        self.runs: Runs | None = None
        self.unchanged: str | None = None
        """The last build's comparison, if it still stands. Every later stage is then skipped."""
        self.resources = ExitStack()
        self.cluster = Cluster(self.resources)
        self.holdout: Path | None = None
        self.environ, self._wait = environ, wait
        self._refusals: list[str] = []

    def wants(self, goals: Collection[str]) -> bool:
        return self.unchanged is None and any(goal in self.goals for goal in goals)

    @property
    def runs_one_at_a_time(self) -> bool:
        """Scripted runs use every core unasked. Others in parallel are the user's decision."""
        all_scripted = all(map(is_scripted, models_of(self.context.campaign.spec)))
        return not (all_scripted or self.workers_were_chosen)

    def read_variables(self) -> Options:
        self.options = options = read_options(self.variables)
        if problems := misfits(options, self.goals):
            raise approval.refusal(problems)
        # A relative path starts in the workspace or, failing that, in the current folder.
        holdout = options.holdout and self.workspace / options.holdout
        if holdout and not holdout.exists():
            holdout = options.holdout
        self.holdout = holdout
        return options

    def open(self) -> None:
        """Read the campaign, check its lock and, if anything will be written, lock its outputs."""
        options = self.read_variables()
        pinning = Pinning.read(self.workspace, options.pins, self.holdout, anew="pin" in self.goals)
        campaign, outputs = pinning.campaign, Outputs.of(self.workspace, pinning.campaign.name)
        looks_ahead = self.wants({"pin", "plan", "rehearse", "campaign"})
        if looks_ahead and (self.workspace / "inventory.yaml").exists():
            from pinbench.harness.inventory_file import refuse_unapplied

            refuse_unapplied(self.workspace, campaign.arms)
        if "rehearse" in self.goals:
            campaign, outputs = as_rehearsal(campaign, pinning.agent), outputs.rehearsal
        if self.wants(SCORING_GOALS | {"check"}):
            self.resources.enter_context(outputs.locked())
            scratch = outputs.scratch
        else:
            scratch = Path(tempfile.mkdtemp(prefix="pinbench-"))
            self.resources.callback(remove_tree, scratch)
        execution = outputs.current(fresh=options.fresh)
        pinning.follow(execution)
        if execution.begun and (notice := pinning.provider_notice):
            self.screen.say(notice)
        if "pin" in self.goals:
            lock = pinning.pin(self.screen, update=options.update)
        else:
            lock = pinning.checked_lock(self.screen)
        self.context = Context(
            campaign,
            pinning.agent,
            Provisioner(campaign.spec, lock, pinning.kits, self.workspace, outputs.folder),
            outputs,
            execution,
            scratch,
            options.sandbox,
            self.stop,
        )
        if scratch == outputs.scratch:
            self.resources.callback(self._remove_leftovers)
        self.models = Models(self.context, self.environ, self.resources)
        self.derived = Derived(self.context)
        if self.wants(RUNNING_GOALS) and (notice := notice_of(campaign)):
            self.screen.say(notice)
        self.settled = Settled(self.context)
        if set(self.goals) - {"pin"} in ({"campaign"}, {"report"}):
            self.unchanged = self.settled.recall()
        if self.wants(RUNNING_GOALS):
            self._recover()
        elif self.wants(SCORING_GOALS) and not self.context.execution.begun:
            raise RefusedError(f"{campaign.name} has no runs yet. To make them: doit campaign")

    def kits(self) -> Nodes:
        work = kit_work(self.context, self.goals, self.screen.say)
        return ((role, self._gathering(each)) for role, each in work)

    def prepare(self) -> None:
        """Name every missing requirement at once, before anything slow starts."""
        self._raise_gathered()
        wanted = models_of(self.context.campaign.spec) if self.wants(RUNNING_GOALS) else []
        if wanted and self.context.execution.begun:
            pending = [run for run in plan_runs(self.context, generate=False) if not run.finished]
            # A control that has yet to be generated may turn out to be the one that was run.
            wanted = list(dict.fromkeys(run.cell.model for run in pending if run.control != ""))
        missing = self._missing(wanted) if wanted else []
        if not missing and self.options.cluster and self.wants(SCORING_GOALS | {"check"}):
            kits = foreseen(self.context, self.goals)
            missing = self.cluster.join(
                self.options.cluster, self.derived, kits, wanted, self.screen
            )
        if missing:
            raise approval.refusal(missing)

    def derivations(self) -> Nodes:
        """The inspections of harnesses, the controls and the calibrations."""
        context, campaign = self.context, self.context.campaign
        if self.wants({*RUNNING_GOALS, "check"}):
            for label, inspect in inspections(context, everything=self.wants({"check"})):
                yield label, self._gathering(inspect)
        harnesses = {campaign.arms[arm].spec.generated_from for arm in campaign.spec.arms}
        for name, scenario in campaign.scenarios.items():
            for harness in sorted(filter(None, harnesses)):
                if stored_control(context, name, harness) is None:
                    generate = partial(control_text, context, name, harness)
                    yield f"control:{name}/{harness}", self._gathering(generate)
            if not self.wants(SCORING_GOALS | {"check"}):
                continue
            for suite in suites_of(self.derived, scenario):
                work = partial(end_scores, scenario=scenario, suite=suite)
                if self.derived.if_stored(work) is None:
                    label = f"calibrate:{name}/{suite.spec.name}{'/holdout' * suite.is_holdout}"
                    here = self._gathering(partial(work, self.derived))
                    yield label, self.cluster.first(methodcaller("calibrate", suite), here)
            rules = partial(rules_not_measured, scenario=scenario)
            if self.derived.if_stored(rules) is None:
                tried = self._gathering(partial(rules, self.derived))
                yield f"checks:{name}", self.cluster.first(methodcaller("try_rules", name), tried)

    def approve(self) -> None:
        """Settle the totals and the plan, and get the user's word for what costs money."""
        context = self.context
        self._raise_gathered()
        if not self.wants(SCORING_GOALS | {"check", "plan"}):
            return
        for name, scenario in context.campaign.scenarios.items():
            settle = partial(calibrate, scenario=scenario)
            if self.wants(SCORING_GOALS | {"check"}):
                calibration = self._gathering(partial(settle, self.derived))()
            else:
                calibration = self._gathering(partial(self.derived.if_stored, settle))()
            if calibration:
                self.calibrations[name] = calibration
        if self.wants({"check"}):
            every = product(context.campaign.scenarios, context.campaign.spec.arms)
            self._refusals += self._missing_commands(every)
        self._raise_gathered()
        if not self.wants(SCORING_GOALS):
            return
        context.execution.check_builds()
        planned = plan_runs(context)
        self.results = Results(self.derived, self.calibrations, planned)
        pending = forecast(context, planned) if self.wants(RUNNING_GOALS) else []
        if pending:
            spec, spent = context.campaign.spec, context.execution.spent
            self.screen.say(
                forecast_text(
                    context.campaign.name, len(planned), pending, spent, spec.budget, spec.labels
                )
            )
            if not_measured := not_measured_text(self.calibrations):
                self.screen.say(not_measured)
            wanted = list(dict.fromkeys(each.run.cell.model for each in pending))
            budget = approval.open_budget(context, pending, rehearsal="rehearse" in self.goals)
            cells = {(each.run.cell.scenario, each.run.cell.arm) for each in pending}
            problems = self._missing(wanted) or self._missing_commands(sorted(cells))
            problems += approval.rates_still_missing(planned, self.models)
            if not budget.has_room:
                problems.append(approval.ceiling_problem(context, budget))
            if problems:
                raise approval.refusal(problems)
            context.freeze({each.run.cell.scenario for each in pending})
            approval.ask(self.screen, pending, spend=self.options.spend)
            self.models.local.say = self.screen.say
            if not (self.options.cluster or context.agent.reads_solution):
                for model in filter(is_local, wanted):
                    self.models.local.prepare(model)
            context.provisioner.remove_leftovers()
            self.runs = Runs(
                context,
                self.models,
                budget,
                self.results,
                self.screen,
                pending=[each.run for each in pending],
                build=approval.record_build(context, pending),
                wait=self._wait,
                remote=self.cluster.remote,
            )
        if pending or self.results.unscored:
            self.results.withdraw_report()

    def scores(self) -> Nodes:
        """The stored runs that lack a score."""
        for run in self.results.unscored if self.wants(SCORING_GOALS) else ():
            work = self.cluster.first(methodcaller("score", run), partial(self.results.add, run))
            yield run.record.id, work

    def attempts(self) -> Nodes:
        """The runs to make, each scored as soon as it ends."""
        if runs := self.runs:
            yield from ((str(run.cell), partial(runs.attempt, run)) for run in runs.pending)

    def _missing(self, models: Sequence[str]) -> list[str]:
        """With a cluster, the keys are its workers' affair."""
        models = [] if self.options.cluster else models
        return missing_requirements(self.context, self.models, models)

    def _missing_commands(self, cells: Iterable[tuple[str, str]]) -> list[str]:
        """What an arm tells the agent to run and its sandbox lacks, for each scenario and arm."""
        if not any(arm.manual or arm.overlay for arm in self.context.campaign.arms.values()):
            return []
        from pinbench.mining.prescribed.checking import missing_for_runs

        return missing_for_runs(self.context, cells)

    def _recover(self) -> None:
        context = self.context
        newest = context.outputs.current() if self.options.fresh else context.execution
        if self.options.cluster:
            self.cluster.take_in_strays(self.options.cluster, newest, self.screen, self.stop)
        secrets = []
        is_direct = context.campaign.spec.model_access == "direct"
        if is_direct and any(run.awaiting_snapshot for run in newest.runs.values()):
            providers = map(self.models.provider, models_of(context.campaign.spec))
            secrets = [provider.key for provider in providers if provider]
        recover(context.outputs, newest, Redactor(secrets))

    def _remove_leftovers(self) -> None:
        """A build with no run to make may follow a killed one too."""
        with suppress(SandboxError):
            self.context.provisioner.remove_leftovers()

    def _gathering(self, work: Callable[[], T]) -> Callable[[], T | None]:
        """Let the rest of the stage go on after a refusal, so that all are named at once."""

        def gathered() -> T | None:
            try:
                return work()
            except RefusedError as error:
                self._refusals.append(str(error))
                return None

        return gathered

    def _raise_gathered(self) -> None:
        if self._refusals:
            raise RefusedError("\n".join(sorted(set(self._refusals))))
