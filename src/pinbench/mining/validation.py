"""Deciding from as few scorings as possible whether a commit's tests tell its fix from its seed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pinbench.errors import count
from pinbench.mining.trials import Trial
from pinbench.scoring.calibration import MANY_FAILURES
from pinbench.scoring.scores import SuiteScore
from pinbench.scoring.varying_ids import Verdicts, entry_for, left_out, passed_as, varying_starts
from pinbench.spec.scenario import SuiteSpec

PASS_ANYWAY = "its tests pass without the change"
FLAKY = "only flaky tests need the change"
NONE_PASSES = "no test passes on the commit itself"
NO_GUARD = "no existing test can guard it"


class NoTaskError(Exception):
    """A commit cannot be made a task. The summary counts dropped commits by `reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


@dataclass
class Validated:
    """The suites that can score a task, with their new, kept and flaky tests."""

    suites: list[SuiteSpec] = field(default_factory=list)
    newly: set[str] = field(default_factory=set)
    """The tests that count and need the fix."""
    still: set[str] = field(default_factory=set)
    """The tests that count and pass on the seed too."""
    flaky: int = 0
    warnings: list[str] = field(default_factory=list)
    scorings: dict[str, list[Verdicts]] = field(default_factory=dict)
    """Each suite's verdicts on the fix."""

    @property
    def newly_passing(self) -> int:
        return len(self.newly)

    @property
    def still_passing(self) -> int:
        return len(self.still)

    def leave_out(self, tests: Collection[str]) -> None:
        """Stop counting these tests, and drop any suite that has no other."""
        self.newly.difference_update(tests)
        self.still.difference_update(tests)
        suites, self.suites = self.suites, []
        for spec in suites:
            scorings = self.scorings[spec.name]
            new = (entry_for(spec, test, scorings) for test in tests if test in scorings[0])
            if not (self.newly | self.still).isdisjoint(scorings[0]):
                entries = sorted({*spec.leave_out, *new})
                self.suites.append(spec.model_copy(update={"leave_out": entries}))


@dataclass(frozen=True)
class KnownTask:
    """What mining found by running a task's tests, so that another clone need not run them."""

    suites: list[SuiteSpec]
    interface: str = ""


def validate(trial: Trial, build: list[str] | None, repeats: int, *, must_build: bool) -> Validated:
    """Score the seed and the fix repeatedly. Raise NoTaskError if no stable test needs the fix."""
    given = trial.scenario.spec.suites
    if not (build and must_build) and all(_is_clean(trial.score(s, fixed=False)) for s in given):
        raise NoTaskError(PASS_ANYWAY)
    tried = [_with_build_if_needed(trial, spec, build, must_build) for spec in given]
    suites = [spec for spec in tried if trial.score(spec, fixed=True).passed]
    if not suites:
        faults = trial.score(tried[0], fixed=True).faults[:1]
        detail = "; ".join([*faults, f"see {trial.log(tried[0], fixed=True)}"])
        raise NoTaskError(NONE_PASSES, detail)
    if not any(_needing_the_fix(trial, spec) for spec in suites):
        raise NoTaskError(PASS_ANYWAY)
    found = Validated()
    for spec in suites:
        fixed = [trial.score(spec, fixed=True, repeat=n) for n in range(repeats)]
        seed = [trial.score(spec, fixed=False, repeat=n) for n in range(min(repeats, 2))]
        if repeats > 1 and _is_in_doubt(trial, spec, fixed, seed):
            fixed.append(trial.score(spec, fixed=True, repeat=repeats))
        _add(found, spec, fixed, seed)
    if not found.newly_passing:
        raise NoTaskError(FLAKY if found.flaky else PASS_ANYWAY)
    return found


def validate_guard(trial: Trial, build: list[str] | None, repeats: int) -> Validated:
    """Find the tests that pass on both the seed and the fix. Raise NoTaskError if there is none."""
    found = Validated()
    for given in trial.scenario.spec.suites:
        is_enough = not build or trial.score(given, fixed=True).passed
        spec = given if is_enough else _with_build_if_needed(trial, given, build, False)
        if trial.score(spec, fixed=True).passed:
            fixed = [trial.score(spec, fixed=True, repeat=n) for n in range(repeats)]
            _add(found, spec, fixed, [trial.score(spec, fixed=False)])
    if not found.still_passing:
        raise NoTaskError(NO_GUARD)
    return found


def _is_in_doubt(
    trial: Trial, spec: SuiteSpec, fixed: Sequence[SuiteScore], seed: Sequence[SuiteScore]
) -> bool:
    """Whether one test alone makes the task, or two scorings of the same files have differed."""
    differ = any(score.verdicts != side[0].verdicts for side in (fixed, seed) for score in side)
    return differ or len(_needing_the_fix(trial, spec)) == 1


def _is_clean(score: SuiteScore) -> bool:
    return not score.faults and set(score.verdicts.values()) == {"passed"}


def _needing_the_fix(trial: Trial, spec: SuiteSpec) -> frozenset[str]:
    fixed, seed = (trial.score(spec, fixed=side) for side in (True, False))
    return fixed.passed - passed_as(spec, fixed.verdicts, seed.verdicts)


def _failures(score: SuiteScore) -> int:
    return list(score.verdicts.values()).count("failed")


def _fails_few(score: SuiteScore) -> bool:
    """Whether few tests failed or lie in a broken file. One that names no test may hold many."""
    files = [f"{fault.rpartition(': ')[0]}::" for fault in score.faults]
    broken = [[test for test in score.verdicts if test.startswith(file)] for file in files]
    lost = _failures(score) + sum(map(len, broken))
    return all(broken) and lost <= MANY_FAILURES * len(score.verdicts)


def _with_build_if_needed(
    trial: Trial, spec: SuiteSpec, build: list[str] | None, must_build: bool
) -> SuiteSpec:
    """Add the project's build to a suite only if it must be built or more tests then pass.

    A build can take far longer than the tests, and most tests read the sources. So it is not tried
    for the sake of a few, where others tell the fix from the seed.
    """
    if build is None or spec.project is None:
        return spec
    built = spec.model_copy(update={"project": spec.project.model_copy(update={"build": build})})
    if must_build and trial.score(built, fixed=True).passed:
        return built
    plain = trial.score(spec, fixed=True)
    if not plain.faults and not _failures(plain):
        return spec
    if _fails_few(plain) and _needing_the_fix(trial, spec):
        return spec
    return built if len(trial.score(built, fixed=True).passed) > len(plain.passed) else spec


def _add(
    found: Validated, spec: SuiteSpec, fixed: Sequence[SuiteScore], seed: Sequence[SuiteScore]
) -> None:
    scorings, known = [score.verdicts for score in fixed], fixed[0].verdicts
    spec = spec.model_copy(update={"varying": varying_starts(scorings)})
    on_fix, on_seed = (
        [passed_as(spec, known, score.verdicts) for score in side] for side in (fixed, seed)
    )
    flaky = (_unstable(on_fix) | _unstable(on_seed)) & frozenset.union(*on_fix)
    entries = {*spec.leave_out, *(entry_for(spec, test, scorings) for test in flaky)}
    spec = spec.model_copy(update={"leave_out": sorted(entries)})
    found.flaky += len(flaky)
    if not (counted := on_fix[0] - left_out(spec, known)):
        return
    found.suites.append(spec)
    found.scorings[spec.name] = list(scorings)
    found.newly |= counted - on_seed[0]
    found.still |= counted & on_seed[0]
    if (failed := _failures(fixed[0])) > MANY_FAILURES * len(known):
        found.warnings.append(f"the commit itself fails {failed} of {count(len(known), 'test')}")
    found.warnings += [f"on the commit itself, {problem}" for problem in fixed[0].faults[:3]]
    if late := [
        problem for score in seed for problem in score.faults if "did not end within" in problem
    ]:
        found.warnings.append(
            f"on the parent, {late[0]}. If the machine was only busy, this may be no task"
        )


def _unstable(passes: Sequence[frozenset[str]]) -> frozenset[str]:
    return frozenset.union(*passes) - frozenset.intersection(*passes)
