"""The stages of `verify`. It shares none with the other commands, since those write files."""

import fcntl
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pinbench.errors import PinbenchError, RefusedError, StoppedError, count
from pinbench.evidence.comparing import compare_bundle, compare_execution
from pinbench.evidence.findings import Findings, changed_fields
from pinbench.evidence.integrity import (
    OBSERVATIONS,
    check_integrity,
    copy_faults,
    is_bundle,
    publication_faults,
    read_publication,
    without_strays,
)
from pinbench.evidence.replay import Replay, copy_observations, stored_rows
from pinbench.graph.build import Invocation, Nodes
from pinbench.graph.pinned import Pinning
from pinbench.graph.runs import no_runs_yet
from pinbench.graph.usage import Options
from pinbench.pinning.lock import Lock, read_lock
from pinbench.pinning.resolve import kind_of, lacks_platform
from pinbench.running.context import Context
from pinbench.spec.workspace import choose_campaign
from pinbench.store.execution import Execution
from pinbench.store.outputs import Outputs
from pinbench.store.records import remove_tree

T = TypeVar("T")

_BASE_KITS = ("toolchain", "system")


class Verification:
    """Runs the stages of `verify` in order. It records each difference and goes on."""

    def __init__(self, call: Invocation, options: Options) -> None:
        self._call, self._options = call, options
        self._findings = Findings()
        self._replay: Replay | None = None
        self._name, self._in_bundle, self._broke = "", False, False

    def inspect(self) -> None:
        """Check every stored file against its hash, and make a scratch copy to score again."""
        call, findings = self._call, self._findings
        name = choose_campaign(call.workspace, self._options.pins)
        outputs = Outputs.of(call.workspace, name)
        if not (stored := outputs.current()).begun:
            raise no_runs_yet(name)
        self._keep_builds_out(outputs)
        self._name, self._in_bundle = f"{name}/{stored.number}", is_bundle(call.workspace)
        call.screen.say(f"Checking the files of {self._name}.")
        if self._in_bundle:
            findings.differences += publication_faults(call.workspace, call.workspace)
        check_integrity(stored.folder, findings, in_bundle=self._in_bundle)
        if (published := stored.folder / "published").is_dir():
            findings.differences += ((f"published/{n}", what) for n, what in copy_faults(published))
            findings.unchecked.append(
                "The results in published/, beyond their hashes. Verify published/evidence."
            )
        needed = (*OBSERVATIONS, "results.jsonl", "summary.json")
        if not any(place.startswith(needed) for place, _ in findings.differences):
            self._try(f"pins/{name}.lock.json", self._open, name, stored)

    def scores(self) -> Nodes:
        if replay := self._replay:
            provisioner = replay.context.provisioner
            for role in filter(provisioner.is_installed, provisioner.lock.kits):
                yield f"kit:{role}", partial(self._try, f"the kit {role}", provisioner.kit, role)
            yield from self._stage(replay.scores)

    def rows(self) -> Nodes:
        if self._replay and not self._broke:
            yield from self._stage(self._replay.counts)

    def conclude(self) -> None:
        findings, replay = self._findings, self._replay
        if replay and not self._broke:
            self._try("the report", self._compare, replay)
        self._check_stop()
        if self._broke or not replay:
            findings.unchecked.append("The rows, the summary and the pages, until that is fixed.")
        if findings.differences or not replay:
            raise PinbenchError("\n".join([*findings.apart(), findings.failure(self._name)]))
        again = [
            count(len(replay.tested), "score"),
            count(len(replay.rows), "row"),
            "the spending" if findings.is_partial else "the summary, the report and every page",
        ]
        extent = " in part" if findings.is_partial else ""
        verdict = (
            f"{self._name} verifies{extent}. "
            f"No damage was found in {count(findings.files, 'file')}, and every snapshot was "
            f"rebuilt. Computed again: {', '.join(again)}."
        )
        lines = [*findings.apart(), verdict, replay.summary.get("notice")]
        self._call.screen.result("\n".join(filter(None, lines)))
        if findings.is_partial and self._options.strict:
            raise PinbenchError(
                "Only part of the results could be verified, which strict=yes does not accept."
            )

    def _open(self, name: str, stored: Execution) -> None:
        call, workspace = self._call, self._call.workspace
        scratch = Path(tempfile.mkdtemp(prefix="pinbench-"))
        call.resources.callback(remove_tree, scratch)
        if self._in_bundle:
            workspace = without_strays(workspace, scratch / "inputs")
        pinning = Pinning.read(workspace, name, self._options.holdout)
        lock = self._lock(pinning, stored).for_provider(pinning.provider)
        # A report that was made without a hold-out is made again without it.
        held = {row["scenario"] for row in stored_rows(stored) if row["holdout"] is not None}
        scenarios = {
            name: scenario if name in held else replace(scenario, holdout={})
            for name, scenario in pinning.campaign.scenarios.items()
        }
        campaign = replace(pinning.campaign, scenarios=scenarios)
        outputs = Outputs(scratch)
        context = Context(
            campaign,
            pinning.agent,
            pinning.provisioner(lock, scratch),
            outputs,
            copy_observations(stored, scratch / stored.folder.name),
            outputs.scratch,
            self._options.sandbox,
            call.stop,
        )
        if context.environment.platform != context.provisioner.platform:
            self._findings.other_release = f"on {context.environment.platform}"
        call.screen.say(f"Computing {self._name} again. Tools that are missing are installed.")
        context.scoring_sandbox()
        self._replay = Replay(context, stored, self._options.tries, self._findings)

    def _lock(self, pinning: Pinning, stored: Execution) -> Lock:
        """Return the lock to score with. The lock file is never written."""
        if (lock := read_lock(pinning.path)) is None:
            raise PinbenchError("it is missing")
        lock = lock.for_provider(pinning.provider)
        try:
            copy = read_lock(stored.folder / "pins.lock.json")
        except RefusedError:
            copy = None
        sides = (each.model_dump(mode="json") for each in (copy or lock, lock))
        if change := changed_fields(*sides):
            self._findings.differs("pins.lock.json", f"it is not the workspace's lock: {change}")
        try:
            pinning.refuse_mismatch(lock)
        except RefusedError:
            lock = _across_releases(pinning, lock)
            if not self._findings.other_release:
                self._findings.other_release = "with other scoring folders, tools or prices"
        if lacks_platform(lock, pinning.wanted, pinning.kits.platform):
            return pinning.resolve(lock)
        return lock

    def _compare(self, replay: Replay) -> None:
        summary, workspace = replay.report(), self._call.workspace
        compare_execution(replay, in_bundle=self._in_bundle)
        if self._in_bundle and (publication := read_publication(workspace)):
            compare_bundle(replay, summary, workspace, publication)

    def _stage(self, nodes: Callable[[], Nodes]) -> Nodes:
        found: list[tuple[str, Callable[[], object]]] = []
        self._try("the scenarios", lambda: found.extend(nodes()))
        for number, (place, work) in enumerate(found):
            yield str(number), partial(self._try, place, work)

    def _try(self, place: str, work: Callable[..., object], *given: object) -> None:
        """Do some work, and record its error as a difference at `place`."""
        self._check_stop()
        try:
            work(*given)
        except StoppedError:
            raise
        except PinbenchError as error:
            self._broke = True
            self._findings.differs(place, str(error))
        except (LookupError, TypeError, ValueError) as error:
            # Stored rows are read as plain JSON. One that fails its schema may have any shape.
            if not (self._findings.differences or self._findings.reworded):
                raise
            self._broke = True
            self._findings.differs(place, f"the stored results cannot be read: {error!r}")

    def _check_stop(self) -> None:
        if self._call.stop.is_set():
            raise StoppedError("Stopped.")

    def _keep_builds_out(self, outputs: Outputs) -> None:
        """Block builds while verifying. A missing .lock is not made: that would change a bundle."""
        if not (path := outputs.folder / ".lock").is_file():
            return
        try:
            file = self._call.resources.enter_context(path.open("rb"))
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RefusedError(
                f"A build is running in {outputs.folder}. Verify when it has ended."
            ) from None


def _across_releases(pinning: Pinning, lock: Lock) -> Lock:
    """Adapt a lock to this release of pinbench, and refuse any other mismatch with the files.

    The toolchain and the prices stay as they were locked. The scoring folders that the workspace
    takes from pinbench are today's, since the earlier ones are gone.
    """
    today, workspace = pinning.resolve(lock), pinning.campaign.workspace

    def is_bundled(role: str) -> bool:
        kind, _, name = role.partition("/")
        return kind == "scorer" and not (workspace / "scoring" / name).exists()

    def mixed(old: Mapping[str, T], new: Mapping[str, T], prefix: str = "") -> dict[str, T]:
        own = {name: pin for name, pin in old.items() if not is_bundled(prefix + name)}
        return own | {name: pin for name, pin in new.items() if is_bundled(prefix + name)}

    scorers = mixed(lock.inputs.scorers, today.inputs.scorers, "scorer/")
    inputs = lock.inputs.model_copy(update={"scorers": scorers})
    kits = mixed(lock.kits, today.kits)
    base = {role: kit for role, kit in today.kits.items() if kind_of(role) in _BASE_KITS}
    prices = {model: today.inputs.models.get(model, old) for model, old in inputs.models.items()}
    as_today = {"inputs": inputs.model_copy(update={"models": prices}), "kits": kits | base}
    pinning.refuse_mismatch(lock.model_copy(update=as_today))
    return lock.model_copy(update={"inputs": inputs, "kits": kits})
