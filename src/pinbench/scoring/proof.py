"""The `check` command: validating a scenario's tests and checks before money is spent on it."""

from collections.abc import Callable, Iterator
from functools import partial

from pinbench.errors import count
from pinbench.scoring.calibration import Calibrated, Calibration, place_of, tree_of
from pinbench.scoring.derived import Course, Derived
from pinbench.spec.checks import ProjectRule
from pinbench.spec.loaded import Scenario

Proof = Callable[[], Iterator[str]]


def proofs_of(
    derived: Derived, scenario: Scenario, calibration: Calibration, repeats: int
) -> dict[str, Proof]:
    """Return the scenario's independent validations, by name. Each yields its problems."""
    proofs: dict[str, Proof] = {}
    if scenario.has_reference:
        proofs["reference"] = partial(_checks_pass, derived, scenario, calibration)
        for each in [*calibration.public, *calibration.holdout]:
            name = f"{'holdout' if each.suite.is_holdout else 'suite'}/{each.suite.spec.name}"
            proofs[name] = partial(_suite_holds, derived, scenario, each, repeats)
    for step in range(1, len(scenario.prompts) + 1) if scenario.spec.graded else ():
        proofs[f"step/{step}"] = partial(_step_is_needed, derived, scenario, calibration, step)
    for name in scenario.wrong:
        proofs[f"wrong/{name}"] = partial(_is_caught, derived, scenario, calibration, name)
    return proofs


def _reference(derived: Derived, scenario: Scenario) -> Course:
    steps = range(len(scenario.reference) + 1)
    trees = [tree_of(derived, scenario, scenario.reference[:step]) for step in steps]
    return Course(trees[0], trees, trees[-1])


def _checks_pass(derived: Derived, scenario: Scenario, calibration: Calibration) -> Iterator[str]:
    if scenario.spec.origin == "written":
        yield from calibration.warnings
    course = _reference(derived, scenario)
    for check in scenario.spec.checks:
        for step in check.steps:
            result = calibration.check_at(derived, scenario.name, check, course, step).result
            if (check.name, step) in calibration.not_measured and scenario.spec.origin == "written":
                yield f"scenarios/{scenario.name}: the check {check.name}: {result.not_counted}."
            elif not (result.passed or isinstance(check, ProjectRule)):
                found = [f" ({f.file}:{f.line}: {f.message})" for f in result.findings[:1]]
                yield (
                    f"scenarios/{scenario.name}: at step {step} the reference solution fails "
                    f"the check {check.name}{''.join(found)}."
                )


def _suite_holds(
    derived: Derived, scenario: Scenario, each: Calibrated, repeats: int
) -> Iterator[str]:
    suite, trees = each.suite, _reference(derived, scenario).trees
    for step in suite.spec.after:
        if failed := each.counted - each.passed_in(suite.score(derived, trees[step])):
            yield (
                f"{place_of(suite)}: after step {step} the reference solution fails "
                f"{_counted(each, failed)}."
            )
    # The totals rest on the reference, and M-D3 on the tests that pass on the seed.
    for label, tree, times in (("reference solution", trees[-1], repeats), ("seed", trees[0], 2)):
        passes = [
            each.passed_in(suite.score(derived, tree, repeat))
            for repeat in range(min(times, repeats))
        ]
        unstable = frozenset.union(*passes) - frozenset.intersection(*passes)
        if not suite.is_holdout and (suite.spec.tests or scenario.spec.origin == "mined"):
            unstable &= each.counted
        if unstable := unstable.difference(suite.spec.leave_out):
            yield (
                f"{place_of(suite)}: the verdict of {_counted(each, unstable)} is not stable over "
                f"{len(passes)} scorings of the {label}."
            )


def _step_is_needed(
    derived: Derived, scenario: Scenario, calibration: Calibration, step: int
) -> Iterator[str]:
    """Yield a problem if tests pass before their step, unless they already pass on the seed."""
    before = _reference(derived, scenario).trees[step - 1]
    new = [each for each in calibration.public if min(each.suite.spec.after) == step]
    if new and all(each.counted == each.passed_on_seed for each in new):
        yield f"scenarios/{scenario.name}: the seed already passes every test new at step {step}."
    for each in new:
        passed = each.passed_in(each.suite.score(derived, before))
        if early := (each.counted & passed) - each.passed_on_seed:
            yield (
                f"{place_of(each.suite)}: it is new at step {step}, yet the reference solution "
                f"passes {_counted(each, early)} before that step."
            )


def _is_caught(
    derived: Derived, scenario: Scenario, calibration: Calibration, name: str
) -> Iterator[str]:
    right = _reference(derived, scenario)
    wrong = tree_of(derived, scenario, [*scenario.reference, scenario.wrong[name]])
    course, last = Course(right.seed, [*right.trees[:-1], wrong], wrong), len(scenario.prompts)
    checks = (check for check in scenario.spec.checks if last in check.steps)
    records = (calibration.check_at(derived, scenario.name, each, course, last) for each in checks)
    if any(not record.result.passed for record in records):
        return
    if all(c.counted <= c.passed_in(c.suite.score(derived, wrong)) for c in calibration.public):
        yield f"scenarios/{scenario.name}/wrong/{name}: no hidden test and no check catches it."


def _counted(each: Calibrated, tests: frozenset[str]) -> str:
    first = "" if each.suite.is_holdout else f" (the first is {min(tests)})"
    return f"{count(len(tests), 'test')}{first}"
