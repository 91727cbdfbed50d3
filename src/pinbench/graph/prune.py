"""`pinbench prune`: remove what nothing needs and can be made again. Never an observation."""

import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pinbench import places
from pinbench.errors import PinbenchError, RefusedError, count
from pinbench.graph.pinned import Pinning
from pinbench.pinning.equipment import Equipment
from pinbench.pinning.lock import Lock, read_lock
from pinbench.pinning.pruning import Removal, prune_images, prune_kits
from pinbench.reporting.results import ROWS, Results
from pinbench.reporting.verifying.sums import is_bundle
from pinbench.running.bench import Bench
from pinbench.running.controls import control_key
from pinbench.running.plan import plan_runs
from pinbench.sandbox.protocol import SandboxError
from pinbench.scoring.calibration import calibrate
from pinbench.scoring.derived import Derived
from pinbench.store.outputs import Outputs

_KEY = re.compile(r"[0-9a-f]{64}")
_KINDS = ("checks", "controls", "funnels", "logs", "outlines", "quality", "scores", "trees")


@dataclass
class Pruned:
    """What one `prune` did."""

    dry_run: bool
    removed: list[Removal] = field(default_factory=list)
    left_alone: list[str] = field(default_factory=list)
    """What could not be judged, and why."""

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.removed)

    def __str__(self) -> str:
        lines = [f"Left alone: {text}" for text in self.left_alone]
        if not self.removed:
            return "\n".join([*lines, "Nothing to remove."])
        lines += [
            f"{each.kind:<5}  {_amount(each.bytes):>9}  {each.name}"
            for each in self.removed
            if each.kind != "derivation"
        ]
        kinds = [each.kind for each in self.removed]
        counts = ", ".join(count(kinds.count(kind), kind) for kind in dict.fromkeys(kinds))
        freed = "Would free" if self.dry_run else "Freed"
        return "\n".join([*lines, f"{freed} {_amount(self.bytes)}: {counts}."])


def prune(workspace: Path, *, days: int, dry_run: bool) -> Pruned:
    """A kit or image that any workspace has used in the last `days` days stays."""
    pruned, cache, locks = Pruned(dry_run), places.cache(), _locks(workspace)
    idle_since = time.time() - days * 86_400
    pruned.removed += prune_kits(cache, locks, idle_since, dry_run=dry_run)
    try:
        for removal in prune_images(cache, locks, idle_since, dry_run=dry_run):
            pruned.removed.append(removal)
    except SandboxError as error:
        pruned.left_alone.append(f"Docker's images. {error}")
    if is_bundle(workspace):
        pruned.left_alone.append("this evidence bundle, whose checksums cover its derivations.")
        return pruned
    for folder in sorted(workspace.glob("outputs/*/")):
        outputs = Outputs(folder)
        try:
            if outputs.executions():
                with nullcontext() if dry_run else outputs.locked():
                    for path in list(_unneeded(workspace, outputs)):
                        name = str(path.relative_to(workspace))
                        pruned.removed.append(Removal("derivation", name, path.lstat().st_size))
                        if not dry_run:
                            path.unlink()
        except PinbenchError as error:
            reason = str(error).partition("\n")[0].rstrip(":.")
            pruned.left_alone.append(f"the derivations of {folder.name}. {reason}.")
    return pruned


def _locks(workspace: Path) -> list[Lock]:
    """One that cannot be read is refused, since it may name any kit."""
    paths = [
        *workspace.glob("pins/[!.]*.lock.json"),
        *workspace.glob("outputs/*/[0-9]*/pins.lock.json"),
        *workspace.glob("outputs/*/rehearsal/[0-9]*/pins.lock.json"),
        *places.bundle().glob("pins/[!.]*.lock.json"),
    ]
    return [lock for lock in map(read_lock, paths) if lock]


def _unneeded(workspace: Path, outputs: Outputs) -> Iterator[Path]:
    """In the newest execution only: no task can score an older one again."""
    pinning = Pinning.read(workspace, outputs.folder.name)
    campaign, execution = pinning.campaign, outputs.current()
    lock = pinning.existing_lock()
    equipment = Equipment(campaign.spec, lock, pinning.kits, workspace, outputs.folder)
    needed = _needed(Bench(campaign, pinning.agent, equipment, outputs, execution, outputs.scratch))
    found = []
    for kind in _KINDS:
        folder = execution.derivation(kind, "").parent
        # Making a control again would pay for its set-up again.
        if folder.resolve() != execution.folder.resolve() / "derived" / kind or (
            kind == "controls" and execution.paid_setups
        ):
            continue
        patterns = ("*.txt", "*.sha256", "*.png") if kind == "logs" else ("*.json",)
        for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
            # A hold-out's keys cannot be known without it. Its scores are those with no log.
            log = execution.derivation("logs", path.stem).with_suffix(".txt")
            held_out = kind == "scores" and not log.exists()
            key = path.name.partition(".")[0] if path.suffix == ".png" else path.stem
            if _KEY.fullmatch(key) and key not in needed and not held_out:
                found.append(path)
    # Logs last, so that a killed prune leaves no public score that looks like a hold-out's.
    yield from sorted(found, key=lambda path: path.suffix)


def _needed(bench: Bench) -> set[str]:
    derived, campaign, execution = Derived(bench), bench.campaign, bench.execution
    unscored = RefusedError(f"Some are missing. First run: doit score pins={campaign.name}")
    calibrations = {}
    for name, scenario in campaign.scenarios.items():
        if (calibration := derived.if_stored(partial(calibrate, scenario=scenario))) is None:
            raise unscored
        calibrations[name] = calibration
    planned = plan_runs(bench, generate=False)
    if any(run.control == "" for run in planned):
        raise unscored
    if Results(derived, calibrations, planned).unscored:
        raise unscored
    harnesses = {campaign.arms[arm].spec.generated_from for arm in campaign.spec.arms}
    rows = execution.folder / ROWS
    return {
        *derived.keys_read,
        *(control_key(bench, name, h) for name in campaign.scenarios for h in harnesses if h),
        *filter(None, (run.record.control_key for run in execution.runs.values())),
        # The last report may be older than the pins, and its links must still lead somewhere.
        *_KEY.findall(rows.read_text(errors="replace") if rows.is_file() else ""),
    }


def _amount(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 100_000 else f"{size / 1e3:.1f} kB"
