"""What a worker can be asked to do. Each is the work that a build would otherwise do itself."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from pinbench.errors import PinbenchError, RefusedError
from pinbench.graph.cluster.job import Job
from pinbench.reporting.words import duration
from pinbench.running.cells import Cell
from pinbench.running.keys import run_key, run_pins
from pinbench.running.plan import PlannedRun
from pinbench.running.run import Runner
from pinbench.scoring.calibration import (
    calibrate,
    end_scores,
    rules_not_measured,
    suites_of,
    tree_of,
)
from pinbench.scoring.course import Course
from pinbench.scoring.proof import proofs_of
from pinbench.scoring.tally import score_run
from pinbench.spec.loaded import Scenario
from pinbench.store.runs import StoredRun


def make_run(planned: PlannedRun, build: int, setups: Mapping[str, float], job: Job) -> None:
    bench, cell = job.bench, planned.cell
    if run_key(cell, run_pins(bench, cell, planned.control)) != planned.key:
        raise RefusedError(f"Its pins for {cell} are not the build's. Install the same pinbench.")
    _open(job, cell.scenario)

    def wait(cell: Cell, seconds: float) -> None:
        job.said.append(f"{cell}: rate limited. Waiting {duration(seconds)}.")
        bench.stop.wait(seconds)

    runner = Runner(bench, job.models, build, wait, lambda *_: None, setups, job.hand_in)
    run = runner.carry_out(replace(planned, stored=bench.execution.runs.get(planned.key)))
    job.hand_in()
    if run.finished:
        _score(job, run)


def score_stored(scenario: str, job: Job) -> None:
    _open(job, scenario)
    for run in job.bench.execution.runs.values():
        _score(job, run)


def calibrate_suite(name: str, key: str, job: Job) -> None:
    scenario = _open(job, name)
    with suppress(PinbenchError):
        for suite in suites_of(job.derived, scenario):
            if suite.key == key:
                end_scores(job.derived, scenario, suite)


def try_rules(name: str, job: Job) -> None:
    scenario = _open(job, name)
    with suppress(PinbenchError):
        rules_not_measured(job.derived, scenario)


def prove(name: str, label: str, repeats: int, job: Job) -> None:
    scenario = _open(job, name)
    with suppress(PinbenchError):
        list(proofs_of(job.derived, scenario, calibrate(job.derived, scenario), repeats)[label]())


def _open(job: Job, name: str) -> Scenario:
    scenario = job.bench.campaign.scenarios[name]
    tree_of(job.derived, scenario, ())
    job.unpack()
    return scenario


def _score(job: Job, run: StoredRun) -> None:
    campaign = job.bench.campaign
    scenario, arm = campaign.scenarios[run.record.scenario], campaign.arms[run.record.arm]
    # The build computes whatever is missing, and then reports the error in its own terms.
    with suppress(PinbenchError):
        calibration = calibrate(job.derived, scenario)
        score_run(job.derived, scenario, calibration, Course.of(run, arm.spec.owns))
