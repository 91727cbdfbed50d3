"""Calibration: deciding before any run which tests count (those that the reference passes)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pinbench.errors import RefusedError, count, listing
from pinbench.rules.result import CheckResult
from pinbench.scoring.checking import CheckRecord, check_at
from pinbench.scoring.derived import Course, Derived
from pinbench.scoring.scores import Suite, SuiteScore
from pinbench.scoring.varying_ids import Verdicts, left_out, passed_as
from pinbench.spec.checks import Check, FileRule, is_proposed
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Scenario
from pinbench.store.records import Record, digest

MANY_FAILURES = 0.1
"""The share of a real project's tests that the reference solution may fail without a warning."""


class TreeRecord(Record):
    """derived/trees/KEY.json: the snapshot id of a seed, or of a seed with a solution applied."""

    tree: str


@dataclass(frozen=True)
class Calibrated:
    """A suite, with those of its tests that count towards a run's score."""

    suite: Suite
    counted: frozenset[str]
    passed_on_seed: frozenset[str]
    usual_flags: frozenset[str] = frozenset()
    """Tampering flags that a real project raises by itself, which are not held against a run."""
    reference: Verdicts = field(default_factory=dict)
    """The reference solution's verdicts, whose ids name the tests in every other scoring."""

    def passed_in(self, score: SuiteScore) -> frozenset[str]:
        return passed_as(self.suite.spec, self.reference, score.verdicts)


@dataclass(frozen=True)
class Calibration:
    """The tests and checks that count for a scenario, fixed before any run."""

    public: Sequence[Calibrated]
    holdout: Sequence[Calibrated]
    decisions: Mapping[str, frozenset[tuple[str, str]]]
    """Each decision's tests, as (suite, test)."""
    warnings: Sequence[str]
    not_measured: Mapping[tuple[str, int], str] = field(default_factory=dict)
    """Why a check cannot judge a step, by (check, step)."""
    proposed: frozenset[str] = frozenset()
    """The checks that count no violations anyway, so that no warning need name them."""

    @property
    def total(self) -> int:
        return sum(len(each.counted) for each in self.public)

    @property
    def checks_not_measured(self) -> dict[str, str]:
        """Why each check is not measured, by name. Of several steps, the last gives the reason."""
        found = sorted(self.not_measured.items())
        return {check: reason for (check, _), reason in found if check not in self.proposed}

    def check_at(
        self, derived: Derived, scenario: str, check: Check, course: Course, step: int
    ) -> CheckRecord:
        """Return a check's result at a step, or a record that says why it is not measured."""
        if reason := self.not_measured.get((check.name, step)):
            result = CheckResult(passed=True, findings=[], violations=0, not_counted=reason)
            return CheckRecord(result=result)
        return check_at(derived, scenario, check, course, step)


def tree_of(derived: Derived, scenario: Scenario, layers: Sequence[Folder]) -> str:
    """Return the snapshot id of the scenario's seed with these folders copied over it."""
    layers, exclude = [scenario.seed, *layers], scenario.spec.exclude
    key = digest(["tree", [layer.digest for layer in layers], exclude])

    def make() -> TreeRecord:
        return TreeRecord(tree=derived.context.tree_of(layers, exclude))

    return derived.get("trees", key, TreeRecord, make).tree


def suites_of(derived: Derived, scenario: Scenario) -> Iterator[Suite]:
    """Yield the scenario's public suites, then its hold-out suites if it has any."""
    for tests, is_holdout in ((scenario.oracles, False), (scenario.holdout, True)):
        for spec in scenario.spec.suites:
            if spec.name in tests:
                yield Suite.of(
                    derived, scenario.name, spec, tests[spec.name], is_holdout=is_holdout
                )


def end_scores(derived: Derived, scenario: Scenario, suite: Suite) -> tuple[SuiteScore, SuiteScore]:
    """Return a suite's scores on the seed and on the complete reference solution."""
    seed, reference = (tree_of(derived, scenario, layers) for layers in ((), scenario.reference))
    return suite.score(derived, seed), suite.score(derived, reference)


def rules_not_measured(derived: Derived, scenario: Scenario) -> dict[tuple[str, int], str]:
    """Find the project's rules that the reference solution breaks: no agent is held to those."""
    rules = [check for check in scenario.spec.checks if isinstance(check, FileRule)]
    # A real commit also holds the tests that were hidden from the agent.
    tests = [scenario.oracles[s.name] for s in scenario.spec.suites if s.runner == "project"]
    reasons = {}
    for rule in rules if scenario.has_reference else ():
        for step in rule.steps:
            seed = tree_of(derived, scenario, ())
            real = tree_of(derived, scenario, [*scenario.reference[:step], *tests])
            result = check_at(
                derived, scenario.name, rule, Course(seed, [seed, real], real), 1
            ).result
            if not result.passed:
                first = result.findings[0]
                place = f"{first.file}:{first.line}: {first.message}"
                reasons[rule.name, step] = f"the reference solution fails it ({place})"
    return reasons


def calibrate(derived: Derived, scenario: Scenario) -> Calibration:
    """Decide which tests count. Refuse broken tests, which would look like an agent's failure."""
    suites, warnings, problems = [], [], []
    is_written = scenario.spec.origin == "written"
    for suite in suites_of(derived, scenario):
        seed, reference = end_scores(derived, scenario, suite)
        counted = _counted(scenario, suite, reference)
        usual = frozenset([] if is_written else [*seed.flags, *reference.flags])
        # A hold-out's ids are hashed, so nothing shows which are alike.
        known = reference.verdicts if scenario.has_reference and not suite.is_holdout else {}
        on_seed = passed_as(suite.spec, known, seed.verdicts) & counted
        suites.append(Calibrated(suite, counted, on_seed, usual, known))
        if not scenario.has_reference:
            # A run with no reward has failed, which is fair only if the tests can give one.
            if seed.no_reward and not suite.is_holdout:
                problems.append(f"{place_of(suite)}: the seed gets no reward: {seed.no_reward}")
            continue
        problems += _problems(derived, suite, reference, counted, is_written=is_written)
        ignored = left_out(suite.spec, reference.verdicts)
        failed = [
            test
            for test, verdict in reference.verdicts.items()
            if verdict not in ("passed", "skipped") and test not in ignored
        ]
        if len(failed) > (0 if is_written else MANY_FAILURES * len(reference.verdicts)):
            first = "" if suite.is_holdout else f" (the first is {failed[0]})"
            warnings.append(
                f"{place_of(suite)}: the reference solution fails {count(len(failed), 'test')}, "
                f"which no total counts{first}."
            )
    public = [each for each in suites if not each.suite.is_holdout]
    can_tell = public and scenario.spec.graded and not problems
    if can_tell and all(each.counted == each.passed_on_seed for each in public):
        warnings.append(f"scenarios/{scenario.name}: the seed already passes every hidden test.")
    tests = [(each.suite.spec.name, test) for each in public for test in each.counted]
    decisions = {
        decision.id: frozenset(pair for pair in tests if _is_named_after(pair[1], decision.id))
        for decision in scenario.spec.decisions
    }
    problems = problems or [
        f"scenarios/{scenario.name}/scenario.yaml: no test is named after the decision {name}, "
        f'like "{name}: ...".'
        for name, its_tests in decisions.items()
        if not its_tests
    ]
    if problems:
        heading = f"The hidden tests of {scenario.name} cannot score a run:"
        fix = "Fix the tests or the reference solution, then: doit pin"
        raise RefusedError(listing(heading, problems, fix))
    holdout = [each for each in suites if each not in public]
    not_measured = rules_not_measured(derived, scenario)
    proposed = frozenset(check.name for check in scenario.spec.checks if is_proposed(check))
    return Calibration(public, holdout, decisions, warnings, not_measured, proposed)


def place_of(suite: Suite) -> str:
    if suite.is_holdout:
        return f"the hold-out {suite.scenario}/{suite.spec.name}"
    return f"scenarios/{suite.scenario}/{suite.spec.path}"


def _counted(scenario: Scenario, suite: Suite, reference: SuiteScore) -> frozenset[str]:
    spec = suite.spec
    if suite.is_holdout:
        return reference.passed
    if spec.tests is None and scenario.has_reference:
        return reference.passed - left_out(spec, reference.verdicts)
    # The `command` runner's one test has the suite's name.
    return frozenset(spec.tests or [spec.name]).difference(spec.leave_out)


def _problems(
    derived: Derived,
    suite: Suite,
    reference: SuiteScore,
    counted: frozenset[str],
    *,
    is_written: bool,
) -> list[str]:
    # A real project has test files that do not load here, and hooks of its own.
    causes = [*reference.faults, *reference.flags] if is_written or not counted else []
    if missing := counted - reference.passed:
        lacking = f"{count(len(missing), 'test')} of `tests` (the first is {min(missing)})"
        causes.append(f"the reference solution does not pass {lacking}")
    if counted and not causes:
        return []
    if suite.is_holdout:
        return [
            f"{place_of(suite)}: it does not run cleanly on the reference solution. Its output "
            "is never stored: to see it, try the folder as a public suite."
        ]
    causes = causes or ["the reference solution passes none of its tests"]
    log = derived.log_path(suite.key_on(reference.tree))
    return [*(f"{place_of(suite)}: {cause}" for cause in causes), f"  The output is in {log}"]


def _is_named_after(test: str, decision: str) -> bool:
    """Whether the test's name, or its group's, starts with the id. Python's start with test_."""
    starts = rf"(^|::| > )(test_)?{re.escape(decision)}(?![A-Za-z0-9]|\.\w)"
    return re.search(starts, test) is not None
