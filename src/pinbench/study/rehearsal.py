"""Rehearsing a study: all its stages, for free, in a copy of the workspace.

A study rewrites its campaign's file and lock as it goes, so a rehearsal needs its own of both.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pinbench.agents.protocol import Agent
from pinbench.analysis.trim import removable
from pinbench.drafts.draft import as_yaml, read_valid
from pinbench.errors import RefusedError
from pinbench.harness.inventory_file import LEDGER, read_ledger
from pinbench.pinning.lock import lock_path
from pinbench.report.stored import Stored
from pinbench.running.preflight import as_rehearsal
from pinbench.spec.campaign import PILOT_TASKS, AblationSpec, CampaignSpec, StudySpec
from pinbench.spec.folder import hard_link
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import choose_campaign, load_campaign
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, remove_tree, write_atomically, write_record
from pinbench.study import design
from pinbench.study.design import NextStage
from pinbench.study.sizing import harness_of

TASKS = 4
"""The fewest tasks with which the mirror design tells two parts apart."""

_NOT_COPIED = ("outputs", "pins", "mined", "scenarios", ".git", ".venv")
_SOURCE = ".source"
"""The file that holds a hash of what the copy was made from."""


def copy_of(workspace: Path, name: str) -> Path:
    return Outputs.of(workspace, name).rehearsal.folder / "study"


def lay_out(campaign: Campaign, agent: Agent) -> Path:
    """Make the rehearsal's workspace, or keep the last one if nothing has changed since."""
    workspace, name = campaign.workspace, campaign.name
    spec, copy = _free_pilot(campaign, agent), copy_of(workspace, name)
    assert spec.study
    roots = [path for path in sorted(workspace.iterdir()) if path.name not in _NOT_COPIED]
    roots += [workspace / "scenarios" / task for task in spec.study.tasks]
    paths = [path.relative_to(workspace) for root in roots for path in _below(root)]
    lock = lock_path(workspace, name)
    states = [(workspace / path).lstat() for path in paths]
    listed = [
        [str(p), s.st_mode, s.st_size, s.st_mtime_ns] for p, s in zip(paths, states, strict=True)
    ]
    source = digest([spec, listed, lock.read_text(errors="replace") if lock.exists() else ""])
    if (copy / _SOURCE).exists() and (copy / _SOURCE).read_text() == source:
        return copy
    remove_tree(copy)
    for path in paths:
        _copy(workspace / path, copy / path)
    write_atomically(copy / "pins" / f"{name}.yaml", as_yaml(spec).encode())
    if lock.exists():
        shutil.copyfile(lock, lock_path(copy, name))
    if (ledger := read_ledger(workspace)).repository:
        repository = str((workspace / ledger.repository).resolve())
        write_record(copy / LEDGER, ledger.model_copy(update={"repository": repository}))
    write_atomically(copy / _SOURCE, source.encode())
    return copy


def _free_pilot(campaign: Campaign, agent: Agent) -> CampaignSpec:
    """Return the study as it was before its first stage, on few tasks and the scripted model."""
    free, file = as_rehearsal(campaign, agent).spec, f"pins/{campaign.name}.yaml"
    # The loaded campaign also lists the arms that the later stages derive.
    arms = read_valid(campaign.workspace, file, CampaignSpec, file).value.arms
    tasks = list(dict.fromkeys([*free.scenarios, *design.study_of(campaign).tasks]))[:TASKS]
    # The made-up costs must not end it early. Each later stage adds two runs to a task.
    most = 2 * TASKS * (len(free.arms) + 4) * free.caps.run_cost_usd * free.budget.per_usd
    changes: dict[str, Any] = {
        **{key: {} for key in ("labels", "local", "providers", "prices")},
        "arms": arms,
        "scenarios": tasks[:PILOT_TASKS],
        "study": StudySpec(stage="pilot", tasks=tasks),
        "ablate": None,
        "ablation": AblationSpec(),
        "trim": [],
        "budget": free.budget.model_copy(update={"ceiling": max(free.budget.ceiling, most)}),
    }
    return free.model_copy(update=changes)


def _below(root: Path) -> Iterator[Path]:
    """Yield a folder's files, links and empty folders, or else the file itself."""
    if root.is_dir() and not root.is_symlink() and (inner := sorted(root.iterdir())):
        yield from (path for each in inner for path in _below(each))
    elif root.is_symlink() or root.is_file() or root.is_dir():
        yield root


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        target.symlink_to(os.readlink(source))
    elif source.is_dir():
        target.mkdir()
    elif not hard_link(source, target):
        shutil.copy2(source, target)


def advance(workspace: Path, name: str) -> NextStage:
    """Go on as a study does, and take the next stage even where one would end without it."""
    step = design.advance(workspace, name)
    if step.changes:
        return step
    campaign = load_campaign(workspace, name)
    study, stored = design.study_of(campaign), Stored(Outputs.of(workspace, name).current())
    harness = harness_of(campaign)
    changes: dict[str, Any]
    if study.stage == "comparison" and harness:
        changes = {"ablate": harness, "study": {"stage": "ablation", "tasks": study.tasks}}
        why = "A real study would end here. The rehearsal goes on to test the parts."
    elif study.stage == "ablation" and (without := _stand_in(campaign, stored)):
        changes = {"trim": without, "study": {"stage": "trim", "tasks": study.tasks}}
        why = f"No part is cut, so the rehearsal tries the last stage without {without[0]}."
    else:
        return NextStage({}, [] if study.stage == "trim" else step.lines[:1])
    design.rewrite(workspace, name, changes)
    return NextStage(changes, [why])


def _stand_in(campaign: Campaign, stored: Stored) -> Sequence[str]:
    """Choose one part to stand in for a cut, if possible one that nothing forbids cutting."""
    summary, parts = stored.summary, campaign.arms[campaign.spec.ablate or ""].spec.parts
    barred = {p.name for each in summary.ablations for p in each.parts if p.outcome != "undecided"}
    barred |= {rule.part for rule in summary.adherence if rule.verdict == "did not arise"}
    names = sorted((part.name for part in parts), key=barred.__contains__)
    return next(([name] for name in names if removable(parts, [name])), [])


def ending(name: str) -> list[str]:
    return [
        "The rehearsal is finished. It paid nothing, and its results are no evidence.",
        f"To see its report again: pinbench report pins={name} --rehearsal",
        f"To see its patch: pinbench trim pins={name} --rehearsal",
        f"To run the real study, which is paid: pinbench study pins={name}",
    ]


def rehearsed_in(workspace: Path, name: str) -> Path:
    """Return the workspace of a study's rehearsal, or refuse if there has been none."""
    if not Outputs.of(copy := copy_of(workspace, name), name).executions():
        raise RefusedError(
            f"{name} has no rehearsed study. To make one, which is free: "
            f"pinbench study pins={name} --rehearse"
        )
    return copy


def last_rehearsal(workspace: Path, name: str | None) -> Stored:
    """Return the newer of what `rehearse` and `study --rehearse` have left of a campaign."""
    name = choose_campaign(workspace, name and name.removeprefix("pins="))
    places = Outputs.of(workspace, name).rehearsal, Outputs.of(copy_of(workspace, name), name)
    found = [each for outputs in places for each in outputs.executions()[-1:]]
    if not found:
        raise RefusedError(
            f"{name} has no rehearsal. To make one, which is free: pinbench rehearse pins={name}"
        )
    return Stored(max(found, key=lambda each: max(b.started for b in each.builds.values())))
