"""`pinbench doctor`: every requirement, tried for real, and all that fail named at once."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pinbench import places
from pinbench.errors import PinbenchError, RefusedError, count
from pinbench.graph.pinned import Pinning
from pinbench.pinning.equipment import KINDS, Equipment
from pinbench.pinning.lock import Lock, read_lock
from pinbench.running.access import provider_of
from pinbench.running.fitness import models_of


@dataclass(frozen=True)
class Finding:
    """One requirement. An `unavailable` one is not needed, since another serves."""

    requirement: str
    state: Literal["ok", "missing", "unavailable"]
    detail: str


def examine(workspace: Path, campaign: str | None) -> list[Finding]:
    """Installs the campaign's kits on the way, since that is the only proof that they can be."""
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


def in_words(findings: list[Finding]) -> str:
    width = max(len(finding.requirement) for finding in findings)
    lines = [
        f"{each.state:<11}  {each.requirement:<{width}}  "
        + each.detail.replace("\n", "\n" + " " * 15)
        for each in findings
    ]
    missing = sum(finding.state == "missing" for finding in findings)
    return "\n".join(
        [*lines, f"Missing: {count(missing, 'requirement')}." if missing else "Ready."]
    )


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
        return "none yet: the first task creates it"
    pinning.refuse_mismatch(lock)
    return "matches the files"


def _keys(pinning: Pinning) -> Iterator[Finding]:
    def key(model: str) -> str:
        provider = provider_of(pinning.campaign.spec, pinning.agent, model, os.environ)
        return f"{provider.key_variable} is set, and was not tried" if provider else "none needed"

    for model in models_of(pinning.campaign.spec):
        yield _tried(f"key for {model}", partial(key, model))


def _tools(pinning: Pinning) -> Iterator[Finding]:
    try:
        lock = _usable_lock(pinning)
    except PinbenchError as error:
        yield Finding("kits", "missing", str(error))
        return
    campaign = pinning.campaign
    equipment = Equipment(campaign.spec, lock, pinning.kits, campaign.workspace, campaign.workspace)

    def kit(role: str) -> str:
        equipment.kit(role)
        versions = lock.kits[role].versions(equipment.platform)
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    for role in pinning.wanted:
        if not role.startswith("system/"):
            yield _tried(f"kit {role}", partial(kit, role))

    def sandbox(kind: Literal["bubblewrap", "docker"]) -> str:
        return ", ".join(equipment.open(kind).describe().values())

    kinds = KINDS if campaign.spec.sandbox == "auto" else [campaign.spec.sandbox]
    tried = [_tried(f"sandbox {kind}", partial(sandbox, kind)) for kind in kinds]
    served = any(finding.state == "ok" for finding in tried)
    for finding in tried:
        spare = served and finding.state == "missing"
        yield Finding(finding.requirement, "unavailable", finding.detail) if spare else finding


def _usable_lock(pinning: Pinning) -> Lock:
    """What `pin` would write, without writing it."""
    try:
        old = read_lock(pinning.path)
    except RefusedError:
        old = None
    return pinning.resolve(old).for_provider(pinning.provider)
