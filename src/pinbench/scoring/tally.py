"""A run's hidden-test pass rate (M-Q1), step by step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pinbench.scoring.calibration import Calibration
from pinbench.scoring.scores import Scores
from pinbench.spec.loaded import Scenario
from pinbench.spec.scenario import SuiteSpec
from pinbench.store.runs import StoredRun
from pinbench.store.usage import Part


class SuiteTally(Part):
    """One suite on one snapshot. A counted test that was not reported passing has failed."""

    passed: int
    total: int
    failed: list[str]


@dataclass(frozen=True)
class RunScore:
    """Suites by name. What the run did not reach is absent."""

    steps: Mapping[int, Mapping[str, SuiteTally]]
    final: Mapping[str, SuiteTally] | None
    total: int
    flags: Sequence[str]


def needed(scenario: Scenario, run: StoredRun) -> Iterator[tuple[int | None, SuiteSpec, str]]:
    """Each (step, suite, tree) to score. The final snapshot has no step, and meets every suite."""
    for step in run.steps:
        for suite in scenario.spec.suites:
            if step.number in suite.after:
                yield step.number, suite, step.snapshot.tree
    if tree := run.final_tree:
        yield from ((None, suite, tree) for suite in scenario.spec.suites)


def is_scored(scores: Scores, scenario: Scenario, run: StoredRun) -> bool:
    return all(scores.stored(scenario, suite, tree) for _, suite, tree in needed(scenario, run))


def score_run(
    scores: Scores, scenario: Scenario, calibration: Calibration, run: StoredRun
) -> RunScore:
    """Count a run's snapshots against the fixed totals, scoring those that are not yet."""
    steps: dict[int, dict[str, SuiteTally]] = {step.number: {} for step in run.steps}
    final: dict[str, SuiteTally] = {}
    flags = set()
    for step, suite, tree in needed(scenario, run):
        score, counted = scores.of(scenario, suite, tree), calibration.counted[suite.name]
        failed = sorted(counted - score.passed)
        tally = SuiteTally(passed=len(counted) - len(failed), total=len(counted), failed=failed)
        (final if step is None else steps[step])[suite.name] = tally
        flags.update(score.flags)
    total = sum(map(len, calibration.counted.values()))
    return RunScore(steps, final if run.final_tree else None, total, sorted(flags))
