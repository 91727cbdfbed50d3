from types import SimpleNamespace

import pytest

from pinbench.errors import PinbenchError
from pinbench.mining.trials import Trials
from pinbench.mining.validation import NoTaskError, validate
from pinbench.scoring.runners.junit import judge
from pinbench.scoring.scores import SuiteScore
from pinbench.spec.scenario import SuiteSpec

TIMED_OUT = SimpleNamespace(ended_by="timeout")


def validated(seed, fixed):
    """Each scoring is its verdicts, the letters of those of a, b and c that passed, or None."""

    def score(_, *, fixed, repeat=0):
        if (passed := scorings[fixed][repeat]) is None:
            return SuiteScore(tree="", verdicts={}, faults=judge(TIMED_OUT, None, 600).faults)
        if isinstance(passed, str):
            passed = {t: "passed" if t in passed else "failed" for t in "abc"}
        return SuiteScore(tree="", verdicts=passed)

    scorings = {False: seed, True: fixed}
    spec = SimpleNamespace(suites=[SuiteSpec(name="s", runner="project", path=".", after=[1])])
    trial = SimpleNamespace(
        scenario=SimpleNamespace(spec=spec), score=score, log=lambda *_, **__: ""
    )
    return validate(trial, None, 2, must_build=False)


@pytest.mark.parametrize(
    ("seed", "fixed"), [(["a", "a"], ["abc", "ab", "abc"]), (["a", "ac"], ["abc", "abc", "abc"])]
)
def test_a_test_that_wavers_on_either_side_is_left_out(seed, fixed):
    found = validated(seed, fixed)
    assert (found.suites[0].leave_out, found.newly_passing, found.still_passing) == (["c"], 1, 1)


@pytest.mark.parametrize(
    ("seed", "fixed", "reason"),
    [
        ([""], [""], "no test passes on the commit itself"),
        (["abc"], [], "its tests pass without the change"),
        (["ab"], ["ab"], "its tests pass without the change"),
        (["a", "ab"], ["ab"] * 3, "only flaky tests need the change"),
        (["a", "a"], ["ab", "a", "ab"], "only flaky tests need the change"),
    ],
)
def test_a_task_needs_a_test_that_always_tells_the_fix_from_the_seed(seed, fixed, reason):
    with pytest.raises(NoTaskError, match=reason):
        validated(seed, fixed)


def test_five_addresses_among_ten_thousand_subtests_are_one_entry():
    def scoring(number, new):
        cases = [*range(9995), *(f"<Box at {0x7F00 * number + n:#x}>" for n in range(1, 6))]
        return {f"t.py::test_all > case={each}": "passed" for each in cases} | {"t.py::new": new}

    seed, fixed = [scoring(n, "failed") for n in (1, 2)], [scoring(n, "passed") for n in (3, 4, 5)]
    found = validated(seed, fixed)
    assert (found.newly_passing, found.still_passing, found.flaky) == (1, 10_000, 0)
    assert (found.suites[0].varying, found.suites[0].leave_out) == (["t.py::test_all > "], [])


def test_a_random_id_neither_makes_a_task_nor_loses_one():
    def scorings(names, verdict):
        return [{f"t.py::test_a[{name}]": verdict, "t.py::b": "skipped"} for name in names]

    fixed = scorings(["kqz", "wpa", "rrb"], "passed")
    assert validated(scorings(["mmx", "ydo"], "failed"), fixed).newly_passing == 1
    with pytest.raises(NoTaskError, match="its tests pass without the change"):
        validated(scorings(["mmx", "ydo"], "passed"), fixed)


def test_a_flaky_test_with_a_random_id_is_left_out_under_any_id():
    verdicts = {"kqz": "passed", "wpa": "failed", "rrb": "passed"}
    fixed = [{f"t.py::a[{name}]": verdicts[name], "t.py::b": "passed"} for name in verdicts]
    found = validated([{"t.py::b": "failed"}] * 2, fixed)
    assert (found.suites[0].leave_out, found.newly_passing) == (["t.py::a[*"], 1)


def test_a_test_that_only_vanishes_is_flaky_beside_a_random_id():
    fixed = [{f"t.py::a[{name}]": "passed", "t.py::b": "passed"} for name in ("kqz", "wpa", "rrb")]
    fixed[0]["t.py::c > late"] = "passed"
    (suite,) = validated([{"t.py::b": "failed"}] * 2, fixed).suites
    assert (suite.varying, suite.leave_out) == (["t.py::a["], ["t.py::c > late"])


def test_a_parent_whose_tests_only_ran_out_of_time_draws_a_warning():
    (warning,) = validated([None, None], ["abc"] * 3).warnings
    assert warning.startswith("on the parent, the command did not end within 600 s")


def test_a_commit_is_scored_a_third_time_only_in_doubt():
    assert validated(["a", "a"], ["abc", "abc"]).newly == {"b", "c"}
    with pytest.raises(NoTaskError, match="only flaky"):
        validated(["ab", "ab"], ["abc", "abc", "ab"])


@pytest.mark.parametrize(
    ("failing", "faults", "is_built"),
    [(1, [], False), (5, [], True), (0, ["b.js: did not load"], False), (0, ["c.js: x"], True)],
)
def test_no_build_is_tried_for_a_few_tests_where_others_make_the_task(failing, faults, is_built):
    def score(spec, *, fixed, repeat=0):
        plain = not spec.project.build
        verdicts = {
            f"a.js::{n}": "failed" if plain and n < failing else "passed" for n in range(20)
        }
        verdicts |= {"b.js::size": "skipped" if plain else "passed"}
        verdicts |= {"a.js::new": "passed" if fixed else "failed"}
        return SuiteScore(tree="", verdicts=verdicts, faults=faults if plain else [])

    suite = SuiteSpec(name="s", runner="project", path=".", after=[1], project={})
    trial = SimpleNamespace(
        scenario=SimpleNamespace(spec=SimpleNamespace(suites=[suite])), score=score
    )
    assert bool(validate(trial, ["make"], 2, must_build=False).suites[0].project.build) == is_built


def test_many_failures_of_the_commit_itself_draw_a_warning():
    assert validated(["", ""], ["a"] * 3).warnings == ["the commit itself fails 2 of 3 tests"]


def test_the_same_dependencies_are_tried_three_times_for_any_number_of_commits(tmp_path):
    trials, tried = Trials(tmp_path, None), []

    def tools(role):
        tried.append(role)
        raise PinbenchError("403")

    provisioner = SimpleNamespace(
        digest=lambda role: role[0], tools=tools, lock=SimpleNamespace(kits={})
    )
    for role in ("a1", "a2", "a3", "a4", "b1"):
        with pytest.raises(PinbenchError, match="403"):
            trials._install(provisioner, role)
    assert tried == ["a1", "a2", "a3", "b1"]
