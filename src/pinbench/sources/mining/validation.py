"""Whether a draft is a task: some test must always fail on the seed and always pass on the fix."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pinbench.errors import count
from pinbench.scoring.calibration import MANY_FAILURES
from pinbench.scoring.scores import SuiteScore
from pinbench.sources.mining.trials import Trial
from pinbench.spec.scenario import SuiteSpec


class NoTaskError(Exception):
    """A commit cannot be a task. Commits are counted by `reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


@dataclass
class Validated:
    """The suites that can score a run, and their tests, counted."""

    suites: list[SuiteSpec] = field(default_factory=list)
    newly_passing: int = 0
    still_passing: int = 0
    flaky: int = 0
    warnings: list[str] = field(default_factory=list)


def validate(trial: Trial, build: list[str] | None, repeats: int, *, must_build: bool) -> Validated:
    """Raises NoTaskError as soon as the scores show that it is none."""
    given = trial.scenario.spec.suites
    tried = [_with_build_if_needed(trial, spec, build, must_build) for spec in given]
    suites = [spec for spec in tried if trial.score(spec, fixed=True).passed]
    if not suites:
        faults = trial.score(tried[0], fixed=True).faults[:1]
        detail = "; ".join([*faults, f"see {trial.log(tried[0], fixed=True)}"])
        raise NoTaskError("no test passes on the commit itself", detail)
    if all(trial.score(s, fixed=True).passed <= trial.score(s, fixed=False).passed for s in suites):
        raise NoTaskError("its tests pass without the change")
    found = Validated()
    for spec in suites:
        fixed = [trial.score(spec, fixed=True, repeat=n) for n in range(repeats)]
        seed = [trial.score(spec, fixed=False, repeat=n) for n in range(min(repeats, 2))]
        _add(found, spec, fixed, seed)
    if not found.newly_passing:
        raise NoTaskError("only flaky tests need the change")
    return found


def _with_build_if_needed(
    trial: Trial, spec: SuiteSpec, build: list[str] | None, must_build: bool
) -> SuiteSpec:
    """A build can take far longer than the tests, and most tests read the sources."""
    if build is None or spec.project is None:
        return spec
    built = spec.model_copy(update={"project": spec.project.model_copy(update={"build": build})})
    if must_build and trial.score(built, fixed=True).passed:
        return built
    plain = trial.score(spec, fixed=True)
    if not plain.faults and "failed" not in plain.verdicts.values():
        return spec
    return built if len(trial.score(built, fixed=True).passed) > len(plain.passed) else spec


def _add(
    found: Validated, spec: SuiteSpec, fixed: Sequence[SuiteScore], seed: Sequence[SuiteScore]
) -> None:
    flaky = _unstable(fixed) | _unstable(seed)
    counted = fixed[0].passed - flaky
    if not counted:
        return
    # An id with a time or an address in it is new in every scoring, so it cannot be left out.
    ids_vary = len({frozenset(score.verdicts) for score in fixed}) > 1
    chosen = {"leave_out": sorted(flaky), "tests": sorted(counted) if ids_vary else None}
    found.suites.append(spec.model_copy(update=chosen))
    found.newly_passing += len(counted - seed[0].passed)
    found.still_passing += len(counted & seed[0].passed)
    found.flaky += len(flaky)
    verdicts = list(fixed[0].verdicts.values())
    if (failed := verdicts.count("failed")) > MANY_FAILURES * len(verdicts):
        found.warnings.append(f"the commit itself fails {failed} of {count(len(verdicts), 'test')}")
    found.warnings += [f"on the commit itself, {fault}" for fault in fixed[0].faults[:3]]
    if late := [fault for score in seed for fault in score.faults if "did not end within" in fault]:
        found.warnings.append(
            f"on the parent, {late[0]}. If the machine was only busy, this may be no task"
        )


def _unstable(scores: Sequence[SuiteScore]) -> frozenset[str]:
    passes = [score.passed for score in scores]
    return frozenset.union(*passes) - frozenset.intersection(*passes)
