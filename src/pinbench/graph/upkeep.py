"""Upkeep of the machine: `pinbench prune` and `pinbench doctor`.

`prune` removes what nothing needs and can be made again, and never a run. `doctor` tries every
requirement for real, and names all that fail at once.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from pinbench import places
from pinbench.errors import PinbenchError, RefusedError, count
from pinbench.evidence.integrity import is_bundle
from pinbench.graph.pinned import Pinning
from pinbench.pinning import cache as leases
from pinbench.pinning.cache import scratch
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import NPM_CPU, Lock, read_lock
from pinbench.pinning.provisioner import KINDS
from pinbench.pinning.resolve import MOUNTS, kind_of
from pinbench.report.results import ROWS, Results
from pinbench.running.access import provider_of
from pinbench.running.context import Context
from pinbench.running.controls import control_key, controls_of
from pinbench.running.plan import plan_runs
from pinbench.running.preflight import models_of
from pinbench.sandbox.docker_engine import IMAGE_LABEL, IMAGE_NAME, Engine, find_image, image_name
from pinbench.sandbox.protocol import SandboxError
from pinbench.scoring.calibration import calibrate
from pinbench.scoring.derived import Derived
from pinbench.store.outputs import Outputs

_KIT_KEY = re.compile(r"[0-9a-f]{32}")
_DERIVED_KEY = re.compile(r"[0-9a-f]{64}")
_KINDS = ("checks", "controls", "funnels", "logs", "outlines", "quality", "scores", "trees")


@dataclass(frozen=True)
class Removal:
    """A kit, image or derived file that `prune` removed, or would remove in a dry run."""

    kind: Literal["kit", "image", "derivation"]
    name: str
    bytes: int


def _prune_kits(
    cache: Path, locks: Iterable[Lock], idle_since: float, *, dry_run: bool
) -> Iterator[Removal]:
    """Remove the kits that none of these locks names, and that are unused since `idle_since`."""
    named = {folder for lock in locks for folder in _folders(cache, lock)}
    for folder in sorted(cache.glob("kits/*")):
        is_ours = _KIT_KEY.fullmatch(folder.name) and (folder / "manifest.json").is_file()
        if not is_ours or folder.is_symlink() or folder in named:
            continue
        with leases.idle_since(folder, idle_since) as is_idle:
            if is_idle and folder.exists():
                size = _size(folder)
                if not dry_run:
                    # Renamed first, so that a killed prune leaves no half of a kit.
                    with scratch(cache) as work:
                        folder.rename(work / "unused")
                yield Removal("kit", str(folder), size)


def prune_images(
    cache: Path, locks: Iterable[Lock], idle_since: float, *, dry_run: bool
) -> Iterator[Removal]:
    """Remove the unused Docker images. Only this cache's are touched: the engine may be shared."""
    named: set[str | None] = set()
    for lock in locks:
        named.add(lock.image)
        for role, kit in lock.kits.items():
            if kind_of(role) == "system":
                named.update(image_name(kit.digest(p)) for p in NPM_CPU if kit.covers(p))
    for record in sorted(cache.glob(f"images/*{leases.SUFFIX}")):
        name = f"{IMAGE_NAME}:{record.stem}"
        if name in named or not _KIT_KEY.fullmatch(record.stem):
            continue
        with leases.idle_since(leases.image_record(cache, name), idle_since) as is_idle:
            if is_idle and (removal := _remove_image(name, named, dry_run=dry_run)):
                yield removal


def _remove_image(name: str, named: set[str | None], *, dry_run: bool) -> Removal | None:
    from docker.errors import APIError

    with Engine().client(f"remove the image {name}") as client:
        image = find_image(client, name)
        if not image or image["Id"] in named:
            return None
        if IMAGE_LABEL not in ((image.get("Config") or {}).get("Labels") or {}):
            return None
        try:
            if client.containers(all=True, filters={"ancestor": image["Id"]}):
                return None
            if not dry_run:
                client.remove_image(name)
        except APIError as error:
            # Since we looked, it has gone or a container has taken it.
            if error.status_code in (404, 409):
                return None
            raise
    # While another name leads to it, no space is freed.
    return Removal("image", name, image["Size"] if image["RepoTags"] == [name] else 0)


def _folders(cache: Path, lock: Lock) -> Iterator[Path]:
    toolchains = [kit for role, kit in lock.kits.items() if kind_of(role) == "toolchain"]
    for platform in NPM_CPU:
        for toolchain in toolchains:
            kits = Kits(cache, platform).with_toolchain(toolchain)
            for role, kit in lock.kits.items():
                # The lock may have no entry for this platform.
                with suppress(RefusedError):
                    yield kits.folder(kit, MOUNTS.get(kind_of(role), ""))
                    yield from kits.compiled_folders(kit).values()


def _size(folder: Path) -> int:
    return sum(
        os.lstat(os.path.join(parent, name)).st_size
        for parent, _, names in os.walk(folder)
        for name in names
    )


@dataclass
class Pruned:
    """The result of `prune`: what it removed, and what it left alone."""

    dry_run: bool
    removed: list[Removal] = field(default_factory=list)
    left_alone: list[str] = field(default_factory=list)
    """What `prune` could not decide about, and why."""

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
    """Remove unused kits, images and derived files. Kits and images used within `days` stay."""
    pruned, cache, locks = Pruned(dry_run), places.cache(), _locks(workspace)
    idle_since = time.time() - days * 86_400
    pruned.removed += _prune_kits(cache, locks, idle_since, dry_run=dry_run)
    try:
        pruned.removed.extend(prune_images(cache, locks, idle_since, dry_run=dry_run))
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
                    for path in _unneeded(workspace, outputs):
                        name = str(path.relative_to(workspace))
                        pruned.removed.append(Removal("derivation", name, path.lstat().st_size))
                        if not dry_run:
                            path.unlink()
        except PinbenchError as error:
            reason = str(error).partition("\n")[0].rstrip(":.")
            pruned.left_alone.append(f"the derivations of {folder.name}. {reason}.")
    return pruned


def _locks(workspace: Path) -> list[Lock]:
    """Read every lock file of a workspace. An unreadable one is refused: it may name any kit."""
    paths = [
        *workspace.glob("pins/[!.]*.lock.json"),
        *workspace.glob("outputs/*/[0-9]*/pins.lock.json"),
        *workspace.glob("outputs/*/rehearsal/[0-9]*/pins.lock.json"),
        *places.bundle().glob("pins/[!.]*.lock.json"),
    ]
    return [lock for lock in map(read_lock, paths) if lock]


def _unneeded(workspace: Path, outputs: Outputs) -> list[Path]:
    """List the newest execution's unused derived files. Older ones could not be made again."""
    pinning = Pinning.read(workspace, outputs.folder.name)
    campaign, execution = pinning.campaign, outputs.current()
    provisioner = pinning.provisioner(pinning.existing_lock(), outputs.folder)
    needed = _needed(
        Context(campaign, pinning.agent, provisioner, outputs, execution, outputs.scratch)
    )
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
            if _DERIVED_KEY.fullmatch(key) and key not in needed and not held_out:
                found.append(path)
    # Logs last, so that a killed prune leaves no public score that looks like a hold-out's.
    return sorted(found, key=lambda path: path.suffix)


def _needed(context: Context) -> set[str]:
    derived, campaign, execution = Derived(context), context.campaign, context.execution
    unscored = RefusedError(f"Some are missing. First run: doit score pins={campaign.name}")
    calibrations = {}
    for name, scenario in campaign.scenarios.items():
        if (calibration := derived.if_stored(partial(calibrate, scenario=scenario))) is None:
            raise unscored
        calibrations[name] = calibration
    planned = plan_runs(context, generate=False)
    if any(run.control == "" for run in planned):
        raise unscored
    if Results(derived, calibrations, planned).unscored:
        raise unscored
    rows = execution.folder / ROWS
    return {
        *derived.keys_read,
        *(control_key(context, *control) for control in controls_of(campaign)),
        *filter(None, (run.record.control_key for run in execution.runs.values())),
        # The last report may be older than the pins, and its links must still lead somewhere.
        *_DERIVED_KEY.findall(rows.read_text(errors="replace") if rows.is_file() else ""),
    }


def _amount(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 100_000 else f"{size / 1e3:.1f} kB"


@dataclass(frozen=True)
class Finding:
    """The state of one requirement. `unavailable` means missing, but another serves instead."""

    requirement: str
    state: Literal["ok", "missing", "unavailable"]
    detail: str


def examine(workspace: Path, campaign: str | None) -> list[Finding]:
    """Try each requirement for `doctor`. It installs the kits, as only that proves that it can."""
    findings = [_tried("kit cache", partial(_writable, places.cache()))]
    pinning = None
    if campaign or (workspace / "pins").is_dir():
        try:
            pinning = Pinning.read(workspace, campaign)
            findings.append(Finding("campaign files", "ok", pinning.campaign.name))
        except PinbenchError as error:
            findings.append(Finding("campaign files", "missing", str(error)))
        findings.append(_tried("outputs", partial(_writable, workspace / "outputs")))
    if pinning:
        findings += [_tried("lock", partial(_lock, pinning)), *_keys(pinning)]
    # With no campaign to read, the machine is held to what the demo needs.
    return [*findings, *_tools(pinning or Pinning.read(places.bundle(), "demo"))]


def findings_text(findings: list[Finding]) -> str:
    width = max(len(finding.requirement) for finding in findings)
    lines = [
        f"{each.state:<11}  {each.requirement:<{width}}  "
        + each.detail.replace("\n", "\n" + " " * 15)
        for each in findings
    ]
    missing = sum(finding.state == "missing" for finding in findings)
    closing = f"Missing: {count(missing, 'requirement')}." if missing else "Ready."
    return "\n".join([*lines, closing])


def _tried(requirement: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(requirement, "ok", check())
    except PinbenchError as error:
        return Finding(requirement, "missing", str(error))
    except OSError as error:
        return Finding(requirement, "missing", str(PinbenchError.from_system(error)))


def _writable(folder: Path) -> str:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    with tempfile.TemporaryFile(dir=existing):
        return f"{folder} ({shutil.disk_usage(existing).free / 2**30:.1f} GiB free)"


def _lock(pinning: Pinning) -> str:
    if (lock := read_lock(pinning.path)) is None:
        return "none yet: the first command creates it"
    pinning.refuse_mismatch(lock)
    return "matches the files"


def _keys(pinning: Pinning) -> Iterator[Finding]:
    def key(model: str) -> str:
        provider = provider_of(pinning.campaign.spec, pinning.agent, model, os.environ)
        return f"{provider.key_variable} is set, and was not tried" if provider else "none needed"

    for model in models_of(pinning.campaign.spec):
        yield _tried(f"key for {model}", partial(key, model))


def _tools(pinning: Pinning) -> Iterator[Finding]:
    old = None
    with suppress(RefusedError):
        old = read_lock(pinning.path)
    try:
        # The lock that `pin` would write.
        lock = pinning.resolve(old).for_provider(pinning.provider)
    except PinbenchError as error:
        yield Finding("kits", "missing", str(error))
        return
    campaign = pinning.campaign
    provisioner = pinning.provisioner(lock, campaign.workspace)

    def kit(role: str) -> str:
        provisioner.kit(role)
        versions = lock.kits[role].versions(provisioner.platform)
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    for role in pinning.wanted:
        if not role.startswith("system/"):
            yield _tried(f"kit {role}", partial(kit, role))

    def sandbox(kind: Literal["bubblewrap", "docker"]) -> str:
        return ", ".join(provisioner.open(kind).describe().values())

    kinds = KINDS if campaign.spec.sandbox == "auto" else [campaign.spec.sandbox]
    tried = [_tried(f"sandbox {kind}", partial(sandbox, kind)) for kind in kinds]
    served = any(finding.state == "ok" for finding in tried)
    for finding in tried:
        spare = served and finding.state == "missing"
        yield Finding(finding.requirement, "unavailable", finding.detail) if spare else finding
