"""Fixing a scenario's totals before any run: a suite counts the tests that the reference passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pinbench.errors import RefusedError, count, listing
from pinbench.running.bench import Bench
from pinbench.scoring.scores import Scores, SuiteScore
from pinbench.spec.loaded import Scenario
from pinbench.spec.scenario import SuiteSpec
from pinbench.store.keys import digest
from pinbench.store.records import Record, read_derivation, write_record


class TreesRecord(Record):
    """derived/trees/KEY.json: a scenario's own snapshots."""

    trees: list[str]
    """The seed, then the reference solution after each step."""


@dataclass(frozen=True)
class Calibration:
    """What every run of a scenario is counted against. Both are by suite."""

    counted: Mapping[str, frozenset[str]]
    passed_on_seed: Mapping[str, frozenset[str]]
    warnings: Sequence[str]


def reference_trees(bench: Bench, scenario: Scenario) -> list[str]:
    """The seed, then the reference solution after each step."""
    layers, exclude = [scenario.seed, *scenario.reference], scenario.spec.exclude
    path = bench.execution.derivation("trees", digest([[each.digest for each in layers], exclude]))
    record = read_derivation(path, TreesRecord)
    if record is None or not (bench.execution.folder / "snapshots.git").exists():
        trees = [bench.tree_of(layers[: n + 1], exclude) for n in range(len(layers))]
        write_record(path, record := TreesRecord(trees=trees), durable=False)
    return record.trees


def is_calibrated(scores: Scores, scenario: Scenario, suite: SuiteSpec) -> bool:
    trees = reference_trees(scores.bench, scenario)
    return all(scores.stored(scenario, suite, tree) for tree in (trees[0], trees[-1]))


def calibrate_suite(
    scores: Scores, scenario: Scenario, suite: SuiteSpec
) -> tuple[SuiteScore, SuiteScore]:
    """A suite's scores on the seed and on the whole reference solution."""
    trees = reference_trees(scores.bench, scenario)
    return scores.of(scenario, suite, trees[0]), scores.of(scenario, suite, trees[-1])


def calibrate(scores: Scores, scenario: Scenario) -> Calibration:
    """Refuses a broken oracle, which must never read as an agent's zero."""
    counted, on_seed, warnings, faults = {}, {}, [], []
    for suite in scenario.spec.suites:
        seed, reference = calibrate_suite(scores, scenario, suite)
        counted[suite.name], on_seed[suite.name] = reference.passed, seed.passed & reference.passed
        failed = [t for t, v in reference.verdicts.items() if v not in ("passed", "skipped")]
        where = f"scenarios/{scenario.name}/{suite.path}"
        problems = [*reference.faults, *reference.flags]
        if problems or not reference.passed:
            log = scores.log_path(scenario, suite, reference.tree)
            causes = problems or ["the reference solution passes none of its tests"]
            faults += [f"{where}: {cause}" for cause in causes] + [f"  The output is in {log}"]
        elif failed:
            warnings.append(
                f"{where}: the reference solution fails {count(len(failed), 'test')}, which no "
                f"total counts (the first is {failed[0]})."
            )
    if faults:
        heading = f"The hidden tests of {scenario.name} cannot score a run:"
        cure = "Mend the tests or the reference solution, then: doit pin"
        raise RefusedError(listing(heading, faults, cure))
    return Calibration(counted, on_seed, warnings)
