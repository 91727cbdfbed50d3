import pytest

from pinbench.scoring.varying_ids import left_out, passed_as
from pinbench.spec.scenario import SuiteSpec

SUITE = SuiteSpec(name="s", runner="project", path=".", after=[1])


def passing(*tests):
    return dict.fromkeys(tests, "passed")


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("t.py::test_due[2026-12-31]", "t.py::test_due[2027-01-01]"),
        ("t.py::test_due_2026_12_31", "t.py::test_due_2027_01_01"),
        ("t.py::a > day=datetime.date(2026, 12, 31)", "t.py::a > day=datetime.date(2027, 1, 1)"),
        ("a.js::shows Thu Dec 31 2026 11:59 PM", "a.js::shows Fri Jan 01 2027 0:01 AM"),
        ("a.js::at 2026-12-31T23:59:01.120Z", "a.js::at 2027-01-01T00:00:07.003Z"),
        ("t.py::a > <Box object at 0x7f3a2c>", "t.py::a > <Box object at 0x55d1e0b8>"),
        ("t.py::a[/tmp/tmpab_cd/x.txt]", "t.py::a[/tmp/tmp9zzq1/x.txt]"),
        ("a[1b4e28ba-2fa1-11d2-883f-0016d3cca427]", "a[fedcbaab-aaaa-4bbb-8ccc-ddddeeeeffff]"),
    ],
)
def test_a_test_keeps_its_verdict_under_a_new_id(then, now):
    assert passed_as(SUITE, passing(then), passing(now)) == {then}
    assert passed_as(SUITE, passing(then), {now: "failed"}) == set()


@pytest.mark.parametrize(
    ("hidden", "own"),
    [("a::case_1", "a::case_2"), ("t.py::a[red]", "t.py::a[blue]"), ("t.py::a[1]", "t.py::b[1]")],
)
def test_another_test_does_not_stand_in_for_one_that_vanished(hidden, own):
    assert hidden not in passed_as(SUITE, passing(hidden), passing(own))


def test_as_many_must_pass_as_did_on_the_reference():
    known = passing("a[0x11]", "a[0x12]", "a[0x13]")
    for found, passes in [
        (passing("a[0x21]", "a[0x22]", "a[0x23]"), 3),
        (passing("a[0x21]", "a[0x22]"), 2),
        (passing("a[0x11]"), 1),
        (passing("a[0x21]", "a[0x22]", "a[0x23]") | {"a[0x11]": "failed"}, 2),
    ]:
        assert len(passed_as(SUITE, known, found) & known.keys()) == passes


def test_only_a_projects_own_tests_are_paired():
    written = SUITE.model_copy(update={"runner": "pytest"})
    assert passed_as(written, passing("a[1]"), passing("a[2]")) == {"a[2]"}


def test_a_flaky_test_stays_left_out_under_a_new_id():
    listed = {"leave_out": ["a[2026-12-31]", "b[*", "c[1]"], "varying": ["b["]}
    tests = ["a[2027-01-01]", "a[never]", "b[kqz]", "c[2]"]
    assert left_out(SUITE.model_copy(update=listed), tests) == {"a[2027-01-01]", "b[kqz]"}
