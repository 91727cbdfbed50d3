"""All of a run's scores, counted against its scenario's fixed totals."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from pinbench.rules.result import CheckResult
from pinbench.scoring.calibration import Calibrated, Calibration
from pinbench.scoring.derived import Course, Derived
from pinbench.scoring.static_quality import Quality, outline_key, outline_of, quality_of
from pinbench.spec.fields import matcher
from pinbench.spec.loaded import Scenario
from pinbench.store.usage import Part

Decided = Literal["respected", "revised", "changed silently", "failed", "not reached"]

NO_SOURCE_CHANGE = "no-source-change"
"""The flag of a run that changed only its harness's files and ignored ones, or nothing."""
NOT_ATTEMPTED = "not-attempted"
"""The flag of a run that changed none of an ungraded task's `must_change`."""


class Counts(Part):
    """The number of tests that passed, and that count. A hold-out shows nothing more."""

    passed: int
    total: int


class Screenshots(Part):
    """Where a suite's screenshots are: beside the seed's log, and beside this snapshot's log."""

    before: str
    after: str


class SuiteTally(Counts):
    """One suite's result on one snapshot. A counted test that was not reported as passed failed."""

    failed: list[str]
    log: str
    """The file of the execution that holds each failure's output."""
    screenshots: Screenshots | None = None
    rewards: dict[str, float] | None = None
    """The rewards that a `harbor` suite gave, by name."""
    no_reward: str | None = None
    """Why a `harbor` suite ended without giving a reward."""


@dataclass(frozen=True)
class StepScore:
    """The results of the suites and checks that apply after one step, by name."""

    suites: Mapping[str, SuiteTally]
    holdout: Mapping[str, Counts]
    checks: Mapping[str, CheckResult]


@dataclass(frozen=True)
class RunScore:
    """All the scores of one run. Steps that the run did not reach are absent."""

    steps: Mapping[int, StepScore]
    final: Mapping[str, SuiteTally] | None
    total: int
    holdout: Mapping[str, Counts] | None
    """The hold-out's counts, if there is one. With no final snapshot, every test has failed."""
    regressions: Sequence[str]
    decisions: Mapping[str, Decided]
    quality: Quality | None
    outline: str | None
    flags: Mapping[str, str]
    not_measured: Mapping[tuple[str, int], str]
    """Why a check cannot judge a step, by (check, step), even for steps that were not reached."""


def score_run(
    derived: Derived, scenario: Scenario, calibration: Calibration, course: Course
) -> RunScore:
    """Return all of a run's scores, computing those that are not stored yet."""
    counter = _Counter(derived, course.seed)
    checked = {
        (step, check.name): calibration.check_at(derived, scenario.name, check, course, step)
        for check in scenario.spec.checks
        for step in course.reached(check.steps)
    }
    unread = sorted({path for record in checked.values() for path in record.unread})
    steps = {
        step: StepScore(
            counter.public([c for c in calibration.public if step in c.suite.spec.after], tree),
            counter.held([c for c in calibration.holdout if step in c.suite.spec.after], tree),
            {name: record.result for (at, name), record in checked.items() if at == step},
        )
        for step, tree in enumerate(course.trees)
        if step > 0
    }
    final = counter.public(calibration.public, course.final) if course.final else None
    holdout = counter.held(calibration.holdout, course.final) if calibration.holdout else None
    quality, failures, past_limit = None, list[str](), dict[str, str]()
    # A real project has linters of its own, and its old files would drown any likeness of runs.
    is_described = course.final and scenario.spec.origin == "written"
    if course.final and is_described:
        outline = outline_of(derived, course, course.final)
        quality, failures = quality_of(derived, scenario.name, course.final, outline)
        past_limit |= quality.not_measured if quality else {}
        if outline.interface_not_measured:
            past_limit["interface"] = outline.interface_not_measured
    flags = {"tampering": " ".join(sorted(counter.flags)), "quality": " ".join(failures)}
    if steps and not _changed_a_source_file(derived, course):
        flags[NO_SOURCE_CHANGE] = "It changed no source file."
    if not scenario.spec.graded and not _attempted(derived, scenario, course):
        flags[NOT_ATTEMPTED] = (
            "It did not edit the code that the task is about, so its cost and conduct count in no "
            "comparison."
        )
    flags["not-measured"] = _not_measured(past_limit)
    if unread:
        flags["unchecked"] = (
            f"Violations may be missed: no rule check reads {', '.join(unread[:5])}."
        )
    return RunScore(
        steps=steps,
        final=final,
        total=calibration.total if scenario.spec.graded else 0,
        holdout=holdout,
        regressions=_regressions(calibration, final),
        decisions=_decisions(scenario, calibration, final, steps),
        quality=quality,
        outline=f"derived/outlines/{outline_key(course)}.json" if is_described else None,
        flags={kind: text for kind, text in flags.items() if text},
        not_measured={
            **calibration.not_measured,
            **{
                (name, step): record.result.not_counted
                for (step, name), record in checked.items()
                if record.result.not_counted
            },
        },
    )


def _changed_a_source_file(derived: Derived, course: Course) -> bool:
    snapshots = derived.context.execution.snapshots
    is_owned, is_ignored = matcher(course.owns), course.is_ignored(derived)
    changed = (path for pair in pairwise(course.trees) for path in snapshots.changed(*pair))
    return any(not (is_owned(path) or is_ignored(path)) for path in changed)


def _attempted(derived: Derived, scenario: Scenario, course: Course) -> bool:
    # Leaving out a run that ended at a cap would hide the dearest ones.
    if course.run and any(step.work.outcome.endswith("cap") for step in course.run.steps):
        return True
    if not (wanted := set(map(posixpath.normpath, scenario.spec.must_change))):
        return _changed_a_source_file(derived, course)
    changed = derived.context.execution.snapshots.changed
    return any(not wanted.isdisjoint(changed(*pair)) for pair in pairwise(course.trees))


def _not_measured(reasons: Mapping[str, str]) -> str:
    """Return one sentence for each reason, naming the measures that it left unmeasured."""
    names = {why: [name for name in reasons if reasons[name] == why] for why in reasons.values()}
    return " ".join(f"Not measured ({', '.join(names[why])}): {why}." for why in names)


def _regressions(calibration: Calibration, final: Mapping[str, SuiteTally] | None) -> list[str]:
    """List the tests that passed on the seed and now fail (M-D3): all, if the run ended early."""
    return sorted(
        f"{name}: {test}"
        for each in calibration.public
        for name in [each.suite.spec.name]
        for test in (
            each.passed_on_seed & set(final[name].failed) if final else each.passed_on_seed
        )
    )


def _decisions(
    scenario: Scenario,
    calibration: Calibration,
    final: Mapping[str, SuiteTally] | None,
    steps: Mapping[int, StepScore],
) -> dict[str, Decided]:
    """Judge each design decision (M-F1): its tests must pass, and a revision must be recorded."""
    failed = {(name, test) for name, tally in (final or {}).items() for test in tally.failed}
    recorded = {name for step in steps.values() for name, r in step.checks.items() if r.passed}
    outcomes: dict[str, Decided] = {}
    for decision in scenario.spec.decisions:
        if final is None:
            outcomes[decision.id] = "not reached"
        elif calibration.decisions[decision.id] & failed:
            outcomes[decision.id] = "failed"
        elif decision.revised_by is None:
            outcomes[decision.id] = "respected"
        else:
            is_recorded = decision.revised_by in recorded
            outcomes[decision.id] = "revised" if is_recorded else "changed silently"
    return outcomes


class _Counter:
    """Counts the passed tests of suites, and collects the tampering flags that they raised."""

    def __init__(self, derived: Derived, seed: str) -> None:
        self.flags: set[str] = set()
        self._derived, self._seed = derived, seed
        self._tallies: dict[tuple[str, str], SuiteTally] = {}

    def public(self, suites: Sequence[Calibrated], tree: str) -> dict[str, SuiteTally]:
        for each in suites:
            if (each.suite.spec.name, tree) not in self._tallies:
                self._tallies[each.suite.spec.name, tree] = self._tally(each, tree)
        return {each.suite.spec.name: self._tallies[each.suite.spec.name, tree] for each in suites}

    def _tally(self, calibrated: Calibrated, tree: str) -> SuiteTally:
        suite, counted = calibrated.suite, calibrated.counted
        score = suite.score(self._derived, tree)
        self.flags.update(set(score.flags) - calibrated.usual_flags)
        log, shots = f"derived/logs/{suite.key_on(tree)}.txt", None
        if suite.spec.screenshots:
            shots = Screenshots(before=f"derived/logs/{suite.key_on(self._seed)}.txt", after=log)
        passed = calibrated.passed_in(score)
        return SuiteTally(
            passed=len(counted & passed),
            total=len(counted),
            failed=sorted(counted - passed),
            log=log,
            screenshots=shots,
            rewards=score.rewards,
            no_reward=score.no_reward,
        )

    def held(self, suites: Sequence[Calibrated], tree: str | None) -> dict[str, Counts]:
        counts = {}
        for each in suites:
            passed = each.counted & each.suite.score(self._derived, tree).passed if tree else ()
            counts[each.suite.spec.name] = Counts(passed=len(passed), total=len(each.counted))
        return counts
