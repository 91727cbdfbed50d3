"""The derivations that go into the bundle: all but those of tests that are not public today."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.scoring.calibration import Calibration, TreeRecord, tree_of
from pinbench.scoring.derived import Derived
from pinbench.store.execution import Execution
from pinbench.store.records import read_derivation
from pinbench.store.redaction import Redactor
from pinbench.store.screenshots import copy_screenshots


@dataclass
class CopiedScores:
    """Paths are from the execution's folder."""

    gaps: list[str] = field(default_factory=list)
    redacted: list[str] = field(default_factory=list)


def trees_by_scenario(derived: Derived) -> dict[str, set[str]]:
    """Each scenario's seed and reference solution, and every snapshot of its runs."""
    bench = derived.bench
    trees = {
        name: {tree_of(derived, scenario, layers) for layers in ((), scenario.reference)}
        for name, scenario in bench.campaign.scenarios.items()
    }
    for run in bench.execution.runs.values():
        own = trees.setdefault(run.record.scenario, set())
        own |= {run.record.seed_tree, *(step.tree for step in run.snapshots)}
    return trees


def copy_derivations(
    execution: Execution,
    calibrations: Mapping[str, Calibration],
    trees: Mapping[str, Collection[str]],
    redactor: Redactor,
    target: Path,
) -> CopiedScores:
    """Scores are chosen by key, since a suite that was public once may be a hold-out by now."""
    public = {
        each.suite.key_on(tree)
        for name, calibration in calibrations.items()
        for each in calibration.public
        for tree in trees[name]
    }
    published = {tree for own in trees.values() for tree in own}

    def is_wanted(path: Path) -> bool:
        if path.parent.name == "trees":
            record = read_derivation(path, TreeRecord)
            return record is not None and record.tree in published
        return path.parent.name != "scores" or path.stem in public

    copied = CopiedScores()
    for path in filter(is_wanted, sorted(execution.folder.glob("derived/*/[!.]*.json"))):
        place = target / path.relative_to(execution.folder)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, place)
        name = f"derived/logs/{path.stem}.txt"
        if (log := execution.folder / name).is_file():
            text = log.read_bytes().decode(errors="replace")
            cleaned = redactor.clean(text)
            (target / name).parent.mkdir(exist_ok=True)
            (target / name).write_bytes(cleaned.encode())
            copy_screenshots(log, (target / name).parent)
            copied.redacted += [name] * (cleaned != text)
        elif path.parent.name == "scores":
            copied.gaps.append(f"the test output {name} is missing")
    return copied
