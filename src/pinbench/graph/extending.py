"""`study --tasks` and `study --budget`: making a study larger once it has ended.

Both give a total and not an increase, so the same command can be repeated and buys nothing twice.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pinbench.errors import RefusedError, count
from pinbench.graph.pinned import Pinning
from pinbench.pinning.lock import read_lock
from pinbench.running.estimate import Estimator
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import campaign_file, load_campaign
from pinbench.store.outputs import Outputs
from pinbench.store.records import write_atomically
from pinbench.study.design import MINE_MORE, rewrite, study_of
from pinbench.study.sizing import price_of_tasks


def set_budget(workspace: Path, name: str, ceiling: float) -> None:
    """Write a new ceiling, in the campaign's currency."""
    if not (math.isfinite(ceiling) and ceiling > 0):
        raise RefusedError("--budget must be a number above 0.")
    with Outputs.of(workspace, name).locked():
        budget = load_campaign(workspace, name).spec.budget
        if budget.ceiling != ceiling:
            kept = budget.model_dump(mode="json", exclude_defaults=True)
            rewrite(workspace, name, {"budget": kept | {"ceiling": ceiling}})


def to_grow(campaign: Campaign, outputs: Outputs, tasks: int) -> dict[str, Any]:
    """Return the keys that give a study so many tasks in all, or refuse if it cannot have them."""
    spec, study = campaign.spec, study_of(campaign)
    known, has = list(dict.fromkeys([*spec.scenarios, *study.tasks])), len(spec.scenarios)
    if study.stage == "pilot":
        raise RefusedError("--tasks is for after the pilot, which sizes the study. Leave it out.")
    if tasks == has:
        return {}
    if tasks < has:
        raise RefusedError(f"--tasks counts all tasks, and the study has {has}. Give more.")
    if tasks > len(known):
        raise RefusedError(f"--tasks: only {count(len(known), 'task')} are mined. {MINE_MORE}.")
    execution = outputs.current()
    usd = price_of_tasks(campaign, Estimator(campaign, outputs, execution)).usd(tasks - has)
    needed = round((execution.spent.usd + usd) * spec.budget.per_usd, 6)
    if needed > spec.budget.ceiling:
        raise RefusedError(
            f"--tasks: the budget of {spec.budget.ceiling:g} {spec.budget.currency} does not take "
            f"{tasks} tasks through every stage. Give fewer, or add: --budget {math.ceil(needed)}"
        )
    return {"scenarios": known[:tasks]}


@contextmanager
def grown(workspace: Path, name: str, tasks: int) -> Iterator[None]:
    """Give a study so many tasks, and undo that if the block then starts no run.

    So a user who declines the price still has the finished study, and its patch.
    """
    outputs = Outputs.of(workspace, name)
    with outputs.locked():
        pinning, runs = Pinning.read(workspace, name), set(outputs.current().runs)
        changes, before = to_grow(pinning.campaign, outputs, tasks), {}
        if changes and (lock := read_lock(pinning.path)):
            # Pinning the new tasks must accept no other edit, whose runs would be paid for again.
            pinning.refuse_mismatch(lock)
            before = {p: p.read_bytes() for p in (campaign_file(workspace, name), pinning.path)}
    try:
        if changes:
            rewrite(workspace, name, changes)
            Pinning.read(workspace, name).pin(lambda _: None, update=False)
        yield
    finally:
        if set(Outputs.of(workspace, name).current().runs) == runs:
            for path, content in before.items():
                write_atomically(path, content)
