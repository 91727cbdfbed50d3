from types import SimpleNamespace

import pytest

from pinbench.mining.trials import NoTaskError, validate
from pinbench.scoring.runners.junit import judge
from pinbench.scoring.scores import SuiteScore
from pinbench.spec.scenario import SuiteSpec

TIMED_OUT = SimpleNamespace(ended_by="timeout")


def validated(seed, fixed):
    """Each scoring is given as the letters of the tests that passed, of a, b and c, or None."""

    def score(_, *, fixed, repeat=0):
        if (passed := scorings[fixed][repeat]) is None:
            return SuiteScore(tree="", verdicts={}, faults=judge(TIMED_OUT, None, 600).faults)
        return SuiteScore(
            tree="", verdicts={t: "passed" if t in passed else "failed" for t in "abc"}
        )

    scorings = {False: seed, True: fixed}
    spec = SimpleNamespace(suites=[SuiteSpec(name="s", runner="project", path=".", after=[1])])
    trial = SimpleNamespace(
        scenario=SimpleNamespace(spec=spec), score=score, log=lambda *_, **__: ""
    )
    return validate(trial, None, 3, must_build=False)


@pytest.mark.parametrize(
    ("seed", "fixed"), [(["a", "a"], ["abc", "abc", "ab"]), (["a", "ac"], ["abc", "abc", "abc"])]
)
def test_a_test_that_wavers_on_either_side_is_left_out(seed, fixed):
    found = validated(seed, fixed)
    assert (found.suites[0].leave_out, found.newly_passing, found.still_passing) == (["c"], 1, 1)


@pytest.mark.parametrize(
    ("seed", "fixed", "reason"),
    [
        ([], [""], "no test passes on the commit itself"),
        (["abc"], ["ab"], "its tests pass without the change"),
        (["a", "ab"], ["ab"] * 3, "only flaky tests need the change"),
        (["a", "a"], ["ab", "a", "ab"], "only flaky tests need the change"),
    ],
)
def test_a_task_needs_a_test_that_always_tells_the_fix_from_the_seed(seed, fixed, reason):
    with pytest.raises(NoTaskError, match=reason):
        validated(seed, fixed)


def test_a_parent_whose_tests_only_ran_out_of_time_draws_a_warning():
    (warning,) = validated([None, None], ["abc"] * 3).warnings
    assert warning.startswith("on the parent, the command did not end within 600 s")


def test_many_failures_of_the_commit_itself_draw_a_warning():
    assert validated(["", ""], ["a"] * 3).warnings == ["the commit itself fails 2 of 3 tests"]
