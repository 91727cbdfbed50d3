"""A build's nodes, done by its crew. What they make lands in the build's own store."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pinbench.errors import StoppedError
from pinbench.graph.cluster import nodes
from pinbench.graph.cluster.connection import LostError
from pinbench.graph.cluster.crew import Crew
from pinbench.graph.cluster.job import Job
from pinbench.running.keeping import close_attempts
from pinbench.running.plan import PlannedRun
from pinbench.running.run import Runner
from pinbench.scoring.calibration import suites_of, tree_of
from pinbench.scoring.derived import Derived
from pinbench.scoring.scores import Suite
from pinbench.store.parcels import Parcel, objects_below, pack, trees_of, unpack
from pinbench.store.runs import StoredRun

TRIES = 3
"""How many workers one run may lose in one build."""


class Remote:
    """Free work that a worker did not finish is simply left for the build to do."""

    def __init__(self, crew: Crew, derived: Derived, say: Callable[[str], None]) -> None:
        self._crew, self._derived, self._bench, self._say = crew, derived, derived.bench, say
        self._storing = threading.Lock()

    def calibrate(self, suite: Suite) -> None:
        task = partial(nodes.calibrate_suite, suite.scenario, suite.key)
        self._derive("calibrate", task, Parcel())

    def try_rules(self, scenario: str) -> None:
        self._derive("calibrate", partial(nodes.try_rules, scenario), Parcel())

    def prove(self, scenario: str, label: str, repeats: int) -> None:
        self._derive("prove", partial(nodes.prove, scenario, label, repeats), self._given(scenario))

    def score(self, run: StoredRun) -> None:
        name = run.record.scenario
        self._derive("score", partial(nodes.score_stored, name), self._given(name, run))

    def carry_out(
        self, runner: Runner, may_repeat: Callable[[float], bool], planned: PlannedRun
    ) -> StoredRun | None:
        """None if it was stopped before it began. `may_repeat` asks the budget for so many USD."""
        runs = self._bench.execution.runs
        for left in reversed(range(TRIES)):
            try:
                self._attempt(runner, planned)
                break
            except StoppedError:
                break
            except LostError as error:
                self._say(f"{planned.cell}: {error}")
                if (run := runs.get(planned.key)) is None:
                    if not left:
                        raise
                    continue
                setup = 0 if run.snapshots else runner.paying_setups.get(planned.cell.arm, 0)
                if run.finished or not left or not may_repeat(run.allowance_usd + setup):
                    break
        return runs.get(planned.key)

    def _attempt(self, runner: Runner, planned: PlannedRun) -> None:
        bench, cell = self._bench, planned.cell
        runs, scenario = bench.execution.runs, bench.campaign.scenarios[cell.scenario]
        told = len(runs[planned.key].attempts) if planned.key in runs else 0

        def tell() -> None:
            nonlocal told
            for attempt in runs[planned.key].attempts[told:] if planned.key in runs else ():
                if attempt.end:
                    runner.on_attempt(cell, attempt)
                    told += 1

        def store(parcel: Parcel) -> None:
            self._store(parcel)
            for name in {path.split("/")[1] for path in parcel.files if path.startswith("runs/")}:
                if run := StoredRun.read(bench.execution.folder / "runs" / name):
                    runs[run.record.key] = run
            tell()

        bench.tree_of([scenario.seed], scenario.spec.exclude)
        task = partial(
            nodes.make_run, replace(planned, stored=None), runner.build, runner.paying_setups
        )
        try:
            self._crew.do("run", task, self._given(cell.scenario, runs.get(planned.key)), store)
        finally:
            if planned.key in runs:
                close_attempts(runs[planned.key], "Its worker was lost during this attempt.")
                tell()

    def _derive(self, label: str, task: Callable[[Job], None], given: Parcel) -> None:
        with suppress(LostError):
            self._crew.do(label, task, given, self._store)

    def _store(self, parcel: Parcel) -> None:
        with self._storing:
            unpack(self._bench.execution, parcel)

    def _given(self, name: str, run: StoredRun | None = None) -> Parcel:
        """A scenario's calibration, and a run's records without its streams."""
        derived, execution = self._derived, self._bench.execution
        scenario = self._bench.campaign.scenarios[name]
        ends = [tree_of(derived, scenario, layers) for layers in ((), scenario.reference)]
        keys = {suite.key_on(tree) for suite in suites_of(derived, scenario) for tree in ends}
        paths = [path for key in keys if (path := execution.derivation("scores", key)).exists()]
        if run is None:
            return pack(execution, paths)
        paths += [run.folder / "run.json", *run.folder.glob("steps/[!.]*")]
        paths += [a.folder / name for a in run.attempts for name in ("start.json", "end.json")]
        return pack(execution, paths, trees_of(run), objects_below(execution.snapshots, ends[0]))
