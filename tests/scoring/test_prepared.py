"""A suite's `prepare`."""

import pytest

from support.bench import Lab, command_suite

ORACLE = "scenarios/single/oracle/sun"


@pytest.fixture
def lab(tmp_path, bubblewrap):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    suite = command_suite("sun", [1]) | {"prepare": ["sh", "/opt/oracle/prepare/run.sh"]}
    lab.edit("scenarios/single/scenario.yaml", suites=[suite])
    return lab


def test_it_runs_once_on_its_own_folder_and_the_tests_cannot_change_its_work(lab):
    alone = "test ! -e /opt/oracle/check.sh && test ! -e /workspace/README.md"
    lab.write(
        {
            f"{ORACLE}/prepare/run.sh": f"{alone} && echo up > /opt/prepared/sun\n",
            f"{ORACLE}/check.sh": "! touch /opt/prepared/sun && cmp sun /opt/prepared/sun\n",
        }
    )
    commands = [command.argv[-1] for _, command in lab.campaign().commands]
    assert commands.count("/opt/oracle/prepare/run.sh") == 1
    assert commands.count("/opt/oracle/check.sh") == 3
    assert lab.row["passed"] == 1
    assert lab.campaign().scorers == 0


def test_its_failure_is_an_error_before_any_run(lab):
    lab.write({f"{ORACLE}/prepare/run.sh": "echo no compiler; exit 1\n"})
    built = lab.campaign(expect=1)
    assert "The `prepare` of the suite sun failed" in built.err
    assert "no compiler" in built.err
    assert built.agents == 0
