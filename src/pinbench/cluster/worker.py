"""The worker's side of a cluster: its jobs, and the functions that the build calls on it.

A job is one piece of a build's work. It writes to an execution of its own, and hands in all that it
writes, as parcels. A visit is one build's use of one worker.
"""

import asyncio
import logging
import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pinbench import places
from pinbench.agents.registry import agent_for
from pinbench.cluster.transport import keep_files, read_order
from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.pinning.kits import Kits
from pinbench.pinning.provisioner import Provisioner
from pinbench.pinning.tools import sandbox_platform
from pinbench.report.results import this_release
from pinbench.report.words import duration
from pinbench.running.access import Models
from pinbench.running.context import Cell, Context
from pinbench.running.plan import PlannedRun, run_key, run_pins
from pinbench.running.preflight import missing_requirements
from pinbench.running.run import Runner
from pinbench.scoring.calibration import calibrate, end_scores, suites_of, tree_of
from pinbench.scoring.derived import Course, Derived
from pinbench.scoring.proof import proofs_of
from pinbench.scoring.tally import score_run
from pinbench.spec.loaded import Scenario
from pinbench.store.execution import Execution
from pinbench.store.outputs import Outputs, Parcel, objects_below, pack, trees_of, unpack
from pinbench.store.records import remove_tree, sha256_of
from pinbench.store.runs import StoredRun

LEASE_SECONDS = 30.0
"""A job stops its agent once the build has not polled it for this many seconds."""

_PATIENCE_SECONDS = 120.0
"""How long a job waits, spending nothing, for a silent build to collect its files."""


class Needs(NamedTuple):
    """What a worker must have to be admitted: these kits, and the API keys of these models."""

    kits: Sequence[str]
    models: Sequence[str]


@dataclass(frozen=True)
class News:
    """A job's answer when the build polls it: new files, messages and its state."""

    parcel: Parcel | None
    said: list[str]
    has_begun: bool
    is_over: bool
    error: str | None


@dataclass
class Guest:
    """What a worker keeps for one build during its visit."""

    folder: Path
    context: Context
    models: Models
    resources: ExitStack
    jobs: dict[str, "Job"] = field(default_factory=dict)
    heard_at: float = field(default_factory=time.monotonic)


class Job:
    """One piece of a build's work on a worker. A worker thread runs it while the build polls it."""

    def __init__(
        self, guest: Guest, action: Callable[["Job"], None], given: Parcel, dask_worker: Any
    ) -> None:
        shared, folder = guest.context, guest.folder / secrets.token_hex(8)
        outputs = Outputs(folder / shared.outputs.folder.name)
        execution = Execution(outputs.folder / shared.execution.folder.name)
        execution.snapshots = shared.execution.snapshots
        self.context = replace(shared, outputs=outputs, execution=execution, stop=threading.Event())
        self.context.environment = shared.environment
        self.models, self.derived = guest.models, Derived(self.context)
        self.said: list[str] = []
        self._folder, self._action, self._given = folder, action, given
        self._sent = {execution.folder / path for path in given.files}
        self._known = set(given.trees)
        self._once, self._changed = threading.Lock(), threading.Condition()
        self._worker = dask_worker
        self._outgoing = deque[Parcel]()
        self.received = 0
        """How many of this job's parcels of files the build has stored."""
        self.heard_at = time.monotonic()
        self.begun: set[str] = set()
        """The id (`mark_of`) of each attempt that the job has handed in."""
        self.is_stray = False
        """Whether the job's build has died, and a later build is collecting its files."""
        self._error: str | None = None
        self.over = threading.Event()

    @property
    def is_forgotten(self) -> bool:
        """Whether the job has ended, holds no files, and the build has long stopped polling."""
        return self.over.is_set() and not self._outgoing and self._silence > 5 * _PATIENCE_SECONDS

    def work(self) -> None:
        """Run the job. Dask may call this again, and only the first call does anything."""
        if not self._once.acquire(blocking=False):
            return
        threading.Thread(target=self._hold_lease, daemon=True).start()
        try:
            try:
                self._action(self)
            finally:
                self._give_up_unkept_steps()
                self._offer()
        except StoppedError:
            pass
        except (PinbenchError, OSError) as error:
            self._error = str(error)
        except Exception as error:
            self._error = repr(error)
            raise
        finally:
            remove_tree(self._folder)
            self._given, self._known = Parcel(), set()
            self.over.set()

    def open(self, name: str) -> Scenario:
        """Store a scenario's seed, and then the files that the build sent, which may need it."""
        scenario = self.context.campaign.scenarios[name]
        tree_of(self.derived, scenario, ())
        unpack(self.context.execution, self._given)
        return scenario

    def hand_in(self) -> None:
        """Wait until the build has stored the job's new files, and raise if the job must stop.

        Files that a silent build has not taken stay on offer, for it or for the next build.
        """
        self._offer()
        with self._changed:
            while self._outgoing:
                if self._silence > _PATIENCE_SECONDS or self._is_closing:
                    raise StoppedError("The build no longer answers.")
                self._changed.wait(LEASE_SECONDS / 30)
        if self.is_stray:
            raise StoppedError("The build that approved this run has ended.")

    @property
    def _silence(self) -> float:
        return time.monotonic() - self.heard_at

    @property
    def _is_closing(self) -> bool:
        return self._worker.status.name in ("closing", "closed")

    def _give_up_unkept_steps(self) -> None:
        """Mark as killed each step whose snapshot could not be stored, keeping its known cost."""
        for run in self.context.execution.runs.values():
            if (attempt := run.awaiting_snapshot) and attempt.end:
                remove_tree(self.context.outputs.projects)
                why = "The step ended, and its worker could not store the snapshot."
                attempt.finish(attempt.end.model_copy(update={"outcome": "killed", "detail": why}))

    def _offer(self) -> None:
        execution, snapshots = self.context.execution, self.context.execution.snapshots
        # The build makes the seeds' snapshots by itself, and the records of that.
        paths = [p for p in execution.folder.glob("derived/*/[!.]*") if p.parent.name != "trees"]
        trees = []
        for run in execution.runs.values():
            paths += _finished_files(run)
            trees += [tree for tree in trees_of(run) if tree not in self._known]
            if trees and run.record.seed_tree not in self._known:
                self._known |= objects_below(snapshots, run.record.seed_tree)
        if not (paths := [path for path in paths if path not in self._sent]):
            return
        parcel = pack(execution, paths, trees, self._known)
        with self._changed:
            self._outgoing.append(parcel)
        self.begun |= {mark_of(path) for path in paths if path.name == "start.json"}
        self._sent.update(paths)
        self._known.update(parcel.objects)

    def news(self, received: int, said: int, *, stop: bool) -> News:
        """Answer a poll. `received` counts the parcels stored, so a repeated poll is harmless."""
        with self._changed:
            self.heard_at = time.monotonic()
            if stop:
                self.context.stop.set()
            if received > self.received:
                self.received = received
                self._outgoing.popleft()
                self._changed.notify_all()
            parcel = self._outgoing[0] if self._outgoing else None
            is_over, has_begun = self.over.is_set(), self._once.locked()
            return News(parcel, self.said[said:], has_begun, is_over, self._error)

    def _hold_lease(self) -> None:
        while not self.over.wait(LEASE_SECONDS / 30):
            with self._changed:
                # While it waits to hand something in, it spends nothing.
                if (not self._outgoing and self._silence > LEASE_SECONDS) or self._is_closing:
                    self.context.stop.set()


def mark_of(start: Path) -> str:
    """Return an attempt's unique id: the hash of its start.json, which holds its start time."""
    return sha256_of(start)


def _finished_files(run: StoredRun) -> list[Path]:
    paths = [run.folder / "run.json", *run.folder.glob("steps/[!.]*")]
    for attempt in run.attempts:
        paths += attempt.folder.glob("[!.]*" if attempt.end else "start.json")
    return paths


def make_run(planned: PlannedRun, build: int, setups: Mapping[str, float], job: Job) -> None:
    context, cell = job.context, planned.cell
    if run_key(cell, run_pins(context, cell, planned.control)) != planned.key:
        raise RefusedError(
            f"Its pins for {cell} differ from the build's. Install the same pinbench."
        )
    scenario = job.open(cell.scenario)

    def wait(cell: Cell, seconds: float) -> None:
        job.said.append(f"{cell}: rate limited. Waiting {duration(seconds)}.")
        context.stop.wait(seconds)

    runner = Runner(context, job.models, build, wait, lambda *_: None, setups, job.hand_in)
    run = runner.carry_out(replace(planned, stored=context.execution.runs.get(planned.key)))
    job.hand_in()
    if run.finished:
        _attempt(score_stored, job, scenario)


Work = Callable[[Derived, Scenario], object]
"""Free work on one scenario, which stores what it computes. It is pickled to reach a worker."""


def derive(name: str, work: Work, job: Job) -> None:
    _attempt(work, job, job.open(name))


def score_stored(derived: Derived, scenario: Scenario) -> None:
    for run in derived.context.execution.runs.values():
        course = Course.of(run, derived.context.campaign.arms[run.record.arm].spec.owns)
        score_run(derived, scenario, calibrate(derived, scenario), course)


def calibrate_suite(key: str, derived: Derived, scenario: Scenario) -> None:
    for suite in suites_of(derived, scenario):
        if suite.key == key:
            end_scores(derived, scenario, suite)


def prove(label: str, repeats: int, derived: Derived, scenario: Scenario) -> None:
    list(proofs_of(derived, scenario, calibrate(derived, scenario), repeats)[label]())


def _attempt(work: Work, job: Job, scenario: Scenario) -> None:
    # The build computes whatever is missing, and then reports the error in its own terms.
    with suppress(PinbenchError):
        work(job.derived, scenario)


_LONG_POLL_SECONDS = 0.5
_ABANDONED_SECONDS = 24 * 3600


_visits: dict[str, Guest] = {}
"""The builds that use this worker. A restart forgets them, so no work is ever repeated."""


def code() -> str:
    return this_release()["code"]


async def receive(visit: str, contents: list[bytes], dask_worker: Any) -> None:
    await asyncio.to_thread(keep_files, _folder(dask_worker, visit), contents)


async def admit(visit: str, order: bytes, needs: Needs, dask_worker: Any) -> list[str]:
    """Prepare this worker for a build: install and check its kits. Return what it lacks."""
    logging.getLogger("distributed.worker").addFilter(_is_news)
    for name, old in list(_visits.items()):
        if time.monotonic() - old.heard_at > _ABANDONED_SECONDS:
            await leave(name, dask_worker)
    try:
        return await asyncio.to_thread(_admit, _folder(dask_worker, visit), order, needs)
    except (PinbenchError, OSError) as error:
        return [str(error)]


def open_job(
    visit: str, name: str, action: Callable[[Job], None], given: Parcel, dask_worker: Any
) -> bool:
    if (found := _visits.get(visit)) and name not in found.jobs:
        found.jobs = {name: job for name, job in found.jobs.items() if not job.is_forgotten}
        found.heard_at = time.monotonic()
        found.jobs[name] = Job(found, action, given, dask_worker)
    return found is not None


def work(visit: str, name: str) -> None:
    """Run a job. This is the only function submitted to Dask, so the only one it may repeat."""
    if job := _job(visit, name):
        job.work()


async def ask(visit: str, name: str, received: int, said: int, stop: bool) -> News | None:
    """Wait briefly for a job's news and return it. Return None if this worker has no such job."""
    until = time.monotonic() + _LONG_POLL_SECONDS
    while job := _job(visit, name):
        news = job.news(received, said, stop=stop)
        if news.parcel or news.said or news.is_over or time.monotonic() > until:
            return news
        await asyncio.sleep(0.01)
    return None


async def strays(marks: Collection[str]) -> list[tuple[str, str, int]]:
    """Find the jobs that began these attempts and whose build has died.

    Return each one's visit, its name and how many parcels it has handed in.
    """
    jobs = [
        (visit, name, job)
        for visit, found in _visits.items()
        for name, job in found.jobs.items()
        if not job.begun.isdisjoint(marks)
    ]
    # One whose build still asks is not ours: the workspace was copied while that build ran.
    await asyncio.sleep(4 * _LONG_POLL_SECONDS if jobs else 0)
    found = []
    for visit, name, job in jobs:
        if time.monotonic() - job.heard_at > 2 * _LONG_POLL_SECONDS:
            job.is_stray = True
            found.append((visit, name, job.received))
    return found


async def leave(visit: str, dask_worker: Any) -> None:
    if found := _visits.pop(visit, None):
        for job in found.jobs.values():
            job.context.stop.set()
        await asyncio.to_thread(found.resources.close)
    await asyncio.to_thread(remove_tree, _folder(dask_worker, visit))


def _is_news(record: logging.LogRecord) -> bool:
    """Filter out Dask's log line for each `ask`, which comes twice a second for every job."""
    return record.args != (ask.__name__,)


def _job(visit: str, name: str) -> Job | None:
    return _visits[visit].jobs.get(name) if visit in _visits else None


def _folder(worker: Any, visit: str) -> Path:
    return Path(worker.local_directory).absolute() / visit


def _admit(folder: Path, sent: bytes, needs: Needs) -> list[str]:
    order = read_order(folder, sent)
    if (platform := sandbox_platform()) != order.environment.platform:
        return [f"It is {platform}, and the runs are made on {order.environment.platform}."]
    campaign, outputs = replace(order.campaign, workspace=folder), Outputs(folder / order.outputs)
    provisioner = Provisioner(
        campaign.spec, order.lock, Kits(places.cache(), platform), folder, folder
    )
    execution = Execution(outputs.folder / str(order.execution))
    agent = agent_for(campaign.spec.agent)
    context = Context(campaign, agent, provisioner, outputs, execution, outputs.scratch)
    context.environment = order.environment
    for role in needs.kits:
        provisioner.kit(role)
    resources = ExitStack()
    models = Models(context, os.environ, resources)
    if not (missing := missing_requirements(context, models, needs.models)):
        _visits[folder.name] = Guest(folder, context, models, resources)
    return missing
