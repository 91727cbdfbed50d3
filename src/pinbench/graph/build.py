"""Opens a build: the frozen context that its stages share, and whether it has anything to do."""

import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.analysis.summary import notice_of
from pinbench.cluster.coordinator import Cluster
from pinbench.graph.pinned import Pinning
from pinbench.graph.usage import RUNNING_GOALS, WRITING_GOALS, Options
from pinbench.report.results import Results, this_release
from pinbench.report.screen import Screen
from pinbench.running.access import Models
from pinbench.running.context import Context
from pinbench.running.plan import PlannedRun
from pinbench.running.preflight import as_rehearsal
from pinbench.sandbox.protocol import SandboxError
from pinbench.scoring.calibration import Calibration
from pinbench.scoring.derived import Derived
from pinbench.store.outputs import Outputs
from pinbench.store.records import Record, digest, read_derivation, remove_tree, write_record

if TYPE_CHECKING:
    from pinbench.graph.runs import Runs

Nodes = Iterator[tuple[str, Callable[[], object]]]
"""The named pieces of a stage's work, which may run in parallel. Finished work is left out."""

_UNLOCKED = ("reviews", "grades")
"""The folders of an execution that reviewers may write to while a build is running."""

_TICK_SECONDS = 0.01


@dataclass(frozen=True)
class Invocation:
    """What a build has before it reads a campaign: a workspace, a screen and an environment."""

    workspace: Path
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    screen: Screen = field(default_factory=Screen)
    pins_quietly: bool = False
    """Whether what `pin` changed is shown as progress, and not as the command's result."""
    check_graders: Callable[[Derived], None] = lambda _: None
    """A further check before the runs are approved. `pinbench run` tries its graders here."""
    stop: threading.Event = field(default_factory=threading.Event)
    resources: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.resources)


@dataclass
class Products:
    """What the stages of a build have made so far, for later stages to use."""

    refusals: list[str] = field(default_factory=list)
    """Reasons to refuse the build, collected so that all are named at once."""
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    planned: Sequence[PlannedRun] = ()
    results: Results | None = None
    runs: "Runs | None" = None
    """Set only once the runs are approved. No agent starts without it."""
    problems: list[str] = field(default_factory=list)
    """What `check` has found wrong."""


class _Note(Record):
    inputs: str
    files: str
    newest_ns: int
    text: str


class Settled:
    """Detects, without reading any run, that nothing has changed since the last finished build.

    A finished build notes the status of every file of its execution, as git's index does. Any
    difference leads to the ordinary build, in which content alone decides. So this only saves time.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._folder = context, context.execution.folder
        self._path = context.outputs.scratch.with_name("settled.json")
        self._unlocked = _status(self._folder / name for name in _UNLOCKED)

    def recall(self) -> str | None:
        """Return what the last build printed, or None if anything has changed since."""
        note = read_derivation(self._path, _Note)
        # A file as new as the note could have changed again within one tick of the clock.
        if note is None or note.newest_ns >= self._path.stat().st_mtime_ns:
            return None
        is_same = note.inputs == self._inputs() and note.files == _status([self._folder])[0]
        return note.text if is_same else None

    def remember(self, text: str) -> None:
        """Note the files' status and the printed text, once the report is complete."""
        files, newest = _status([self._folder])
        if self._unlocked == _status(self._folder / name for name in _UNLOCKED):
            time.sleep(_TICK_SECONDS)
            note = _Note(inputs=self._inputs(), files=files, newest_ns=newest, text=text)
            with suppress(OSError):
                write_record(self._path, note, durable=False)

    def _inputs(self) -> str:
        campaign = self._context.campaign
        scenarios = {n: [s.spec, s.notice, bool(s.holdout)] for n, s in campaign.scenarios.items()}
        arms = {name: arm.spec for name, arm in campaign.arms.items()}
        lock, platform = self._context.provisioner.lock, self._context.provisioner.platform
        # Unlike `digest`, JSON keeps the order of a mapping's keys, which a page may show.
        spec = campaign.spec.model_dump_json()
        named = [campaign.name, self._folder.name, platform, this_release()]
        return digest([*named, spec, scenarios, arms, lock])


def _status(roots: Iterable[Path]) -> tuple[str, int]:
    """Return a hash of the status of every file in some folders, and the last change's time."""
    found, newest = hashlib.sha256(), 0
    folders = [os.fsencode(root) for root in roots]
    while folders:
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as listing:
            for entry in listing:
                status = entry.stat(follow_symlinks=False)
                facts = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                found.update(b"%s\0%d %d %d %d\0" % (entry.path, *facts))
                newest = max(newest, status.st_ctime_ns)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return found.hexdigest(), newest


@dataclass(frozen=True)
class Build:
    """The campaign, tools and outputs shared by every stage of one build."""

    call: Invocation
    goals: frozenset[str]
    options: Options
    context: Context
    models: Models
    derived: Derived
    settled: Settled
    unchanged: str | None
    """The last build's comparison, if nothing has changed since. Only the kits are then checked."""
    made: Products = field(default_factory=Products)

    @property
    def screen(self) -> Screen:
        return self.call.screen

    @property
    def makes_runs(self) -> bool:
        return bool(self.goals & RUNNING_GOALS)

    @property
    def results(self) -> Results:
        assert self.made.results, "a goal that uses the results must have the stage load_results"
        return self.made.results


def open_build(call: Invocation, goals: frozenset[str], options: Options) -> Build:
    """Read the campaign, check its lock and, if anything will be written, lock its outputs."""
    workspace, screen = call.workspace, call.screen
    pinning = Pinning.read(workspace, options.pins, options.holdout, anew="pin" in goals)
    campaign, outputs = pinning.campaign, Outputs.of(workspace, pinning.campaign.name)
    if goals & {"pin", "plan", *RUNNING_GOALS} and (workspace / "inventory.yaml").exists():
        from pinbench.harness.inventory_file import refuse_unapplied

        refuse_unapplied(workspace, campaign.arms)
    if "rehearse" in goals:
        campaign, outputs = as_rehearsal(campaign, pinning.agent), outputs.rehearsal
    if goals & WRITING_GOALS:
        call.resources.enter_context(outputs.locked())
        scratch = outputs.scratch
    else:
        scratch = Path(tempfile.mkdtemp(prefix="pinbench-"))
        call.resources.callback(remove_tree, scratch)
    execution = outputs.current(fresh=options.fresh)
    pinning.follow(execution)
    if execution.begun and (notice := pinning.provider_notice):
        screen.say(notice)
    if "pin" in goals:
        show = screen.say if call.pins_quietly else screen.result
        lock = pinning.pin(show, update=options.update)
    else:
        lock = pinning.checked_lock(screen.say)
    tools = pinning.provisioner(lock, outputs.folder, campaign.spec)
    context = Context(
        campaign, pinning.agent, tools, outputs, execution, scratch, options.sandbox, call.stop
    )
    if goals & WRITING_GOALS:
        call.resources.callback(_remove_leftovers, context)
    if goals & RUNNING_GOALS and (notice := notice_of(campaign)):
        screen.say(notice)
    models, settled = Models(context, call.environ, call.resources), Settled(context)
    unchanged = settled.recall() if goals - {"pin"} in ({"campaign"}, {"report"}) else None
    return Build(call, goals, options, context, models, Derived(context), settled, unchanged)


def _remove_leftovers(context: Context) -> None:
    """Remove the containers that a killed build left, even if this build made no run."""
    with suppress(SandboxError):
        context.provisioner.remove_leftovers()
