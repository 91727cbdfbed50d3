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
    """Check every installed kit. The others are installed here only if they may be needed."""
    equipment = bench.equipment
    wanted = foreseen(bench, goals) if (RUNNING_GOALS | {"check"}).intersection(goals) else []
    for role in equipment.lock.kits:
        if kind_of(role) == "system" and "pin" not in goals:
            continue  # Docker checks it when it assembles its image, and nothing else reads it.
        if equipment.is_installed(role):
            yield role, partial(equipment.kit, role, repair="pin" in goals)
        elif role in wanted:
            yield role, partial(_install, bench, role, say)


def foreseen(bench: Bench, goals: Collection[str]) -> list[str]:
    """Docker's image and the tools for JavaScript wait until something needs them."""
    scenarios = bench.campaign.scenarios.values() if RUNNING_GOALS.intersection(goals) else ()
    written = (path for each in scenarios for step in each.reference for path in step.entries)
    later = set() if any(map(is_measured, written)) else {f"scorer/{n}" for n in QUALITY_SCORERS}
    return [r for r in bench.equipment.lock.kits if r not in later and kind_of(r) != "system"]


def _install(bench: Bench, role: str, say: Callable[[str], None]) -> None:
    equipment = bench.equipment
    versions = equipment.lock.kits[role].versions(equipment.platform)
    names = ", ".join(f"{name} {version}" for name, version in versions.items())
    if not equipment.is_installed(role):  # Many scenarios may share one kit.
        say(f"Installing {'the toolchain' if kind_of(role) == 'toolchain' else names}")
    equipment.kit(role)
