"""Which of a lock's kits a build checks or installs before it starts."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from pinbench.graph.names import RUNNING_GOALS
from pinbench.pinning.roles import kind_of
from pinbench.running.bench import Bench
from pinbench.scoring.quality.protocol import is_measured
from pinbench.spec.workspace import QUALITY_SCORERS


def kit_work(
    bench: Bench, goals: Collection[str], say: Callable[[str], None]
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Check the kits that may be needed, and install them if work may follow. `pin` checks all.

    Any other kit is checked when something first asks for it.
    """
    equipment, needed = bench.equipment, foreseen(bench, goals)
    installs = (RUNNING_GOALS | {"check"}).intersection(goals)
    for role in equipment.lock.kits if "pin" in goals else needed:
        if equipment.is_installed(role):
            yield role, partial(equipment.kit, role, repair="pin" in goals)
        elif installs and role in needed:
            yield role, partial(equipment.kit, role, say=say)


def foreseen(bench: Bench, goals: Collection[str]) -> list[str]:
    """Docker's image, local models and the tools for JavaScript wait until they are needed."""
    scenarios = bench.campaign.scenarios.values() if RUNNING_GOALS.intersection(goals) else ()
    written = (path for each in scenarios for step in each.reference for path in step.entries)
    later = set() if any(map(is_measured, written)) else {f"scorer/{n}" for n in QUALITY_SCORERS}
    later |= {r for r in bench.equipment.lock.kits if kind_of(r) in ("system", "server", "model")}
    return [role for role in bench.equipment.lock.kits if role not in later]
