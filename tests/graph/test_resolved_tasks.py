"""Mined and imported tasks, which are resolved or not."""

import shutil

import pytest

from support.bench import Lab, command_suite

SCENARIO = "scenarios/single/scenario.yaml"


@pytest.fixture
def lab(tmp_path, bubblewrap):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    lab.write({"scenarios/single/oracle/sky/check.sh": "test -f README.md\n"})
    lab.edit(SCENARIO, origin="mined", suites=[command_suite(n, [1]) for n in ("sun", "sky")])
    return lab


def test_an_idle_agent_scores_nothing_for_the_tests_that_the_seed_passes(lab):
    lab.write({"scenarios/single/1.md": "true\n"})
    assert "not resolved" in lab.campaign().err
    assert (lab.row["passed"], lab.row["total"], lab.row["resolved"]) == (0, 1, False)
    assert lab.row["suites"]["sky"]["passed"] == 1


def test_a_reference_solution_can_delete_files(lab):
    lab.write({"scenarios/single/seed/old/moon": "up\n"})
    lab.append("scenarios/single/oracle/sky/check.sh", "test ! -e old\n")
    lab.edit(SCENARIO, steps=[{"prompt": "1.md", "removes": ["old"]}])
    lab.set(agent={"kind": "reference", "version": "1"})
    lab.campaign()
    assert lab.row["suites"]["sky"]["passed"] == 1
    assert (lab.row["passed"], lab.row["total"]) == (1, 1)


def test_an_imported_task_needs_no_reference_and_with_no_suite_is_not_graded(lab):
    shutil.rmtree(lab.root / "scenarios/single/reference")
    lab.edit(SCENARIO, origin="imported")
    assert "no reference solution" in lab.build("check").out
    lab.campaign()
    assert lab.row["resolved"] is True

    lab.edit(SCENARIO, suites=[])
    assert lab.campaign().agents == 0
    assert (lab.row["total"], lab.row["resolved"]) == (0, None)
    assert "not graded" in lab.report
    assert "hidden_pass_rate" not in lab.summary["groups"][0]["metrics"]


def test_a_declared_test_that_the_reference_fails_is_refused(lab):
    lab.edit(SCENARIO, suites=[command_suite("sun", [1]) | {"tests": ["sun", "moon"]}])
    built = lab.campaign(expect=2)
    assert "does not pass 1 test of `tests` (the first is moon)" in built.err
