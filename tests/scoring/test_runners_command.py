import pytest

from pinbench.errors import PinbenchError, StoppedError
from pinbench.scoring.runners.protocol import LOG_BYTES
from pinbench.spec.scenario import SuiteSpec
from support.suite_bench import SuiteBench


@pytest.fixture(scope="module")
def check(bubblewrap, kits, tmp_path_factory):
    bench = SuiteBench(bubblewrap, kits, tmp_path_factory.mktemp("command"))

    def run(script="", *, argv=("sh", "/opt/oracle/check.sh"), seconds=120, **changes):
        suite = SuiteSpec(
            name="answer", runner="command", path=".", run=argv, after=[1], test_seconds=seconds
        )
        oracle, workspace = bench.write({"check.sh": script}), bench.write({"answer.txt": "42\n"})
        return bench.run(suite, oracle, workspace, **changes)

    return run


def test_exit_zero_passes_in_a_writable_snapshot_beside_a_read_only_oracle(check):
    run = check("grep -qx 42 answer.txt && touch built && ! touch /opt/oracle/planted")
    assert (run.verdicts, run.faults, run.details) == ({"answer": "passed"}, (), {})


def test_any_other_exit_fails_whatever_was_printed(check):
    run = check("echo PASSED; echo wanted 43 >&2; exit 3")
    assert run.verdicts == {"answer": "failed"}
    assert not run.faults
    assert sorted(run.details["answer"].splitlines()) == [
        "It exited with 3.",
        "PASSED",
        "wanted 43",
    ]


def test_a_program_that_cannot_start_is_a_fault(check):
    run = check(argv=["no-such-program", "-q"])
    assert run.verdicts == {"answer": "failed"}
    assert run.faults == ["no-such-program -q: a program could not be started"]


def test_a_tool_that_one_arm_left_in_the_project_is_not_on_the_path(check):
    script = "mkdir -p node_modules/.bin bin; for d in . bin node_modules/.bin; do"
    run = check(f"{script} ln -s $(command -v sh) $d/arm-tool; done; arm-tool -c true")
    assert run.faults == ["sh /opt/oracle/check.sh: a program could not be started"]


def test_exiting_with_zero_at_the_time_limit_is_no_pass(check):
    run = check("trap 'exit 0' INT TERM; while :; do sleep 0.05; done", seconds=0.3)
    assert run.verdicts == {"answer": "timed-out"}


def test_the_log_keeps_only_both_ends_of_a_long_output(check):
    run = check("seq 200000; exit 1")
    assert len(run.log) < LOG_BYTES + 100
    assert run.log.startswith("1\n2\n")
    assert run.details["answer"].endswith("199999\n200000")


def test_a_stop_gives_no_verdict(check):
    with pytest.raises(StoppedError):
        check("sleep 60", stop=lambda: True)


def test_a_suite_without_a_command_is_refused(check):
    with pytest.raises(PinbenchError, match="answer has nothing to run"):
        check(argv=None)
