"""The `junit` and `command` runners."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.errors import StoppedError
from pinbench.scoring.runners.junit import MOST_BYTES, read_report
from pinbench.scoring.runners.protocol import LOG_BYTES, SuiteRun
from pinbench.spec.scenario import SuiteSpec

GREEN = '<testsuite name="s"><testcase name="a"/></testsuite>'
WRITE_GREEN = f"echo '{GREEN}' > $PINBENCH_JUNIT_FILE"
NO_REPORT = "the command exited with 0 and wrote no report to PINBENCH_JUNIT_DIR"


@pytest.fixture
def junit(bench):
    def run(script, oracle=None, project=None, *, seconds=120, **changes):
        argv = ["sh", "-c", script]
        suite = SuiteSpec(
            name="s", runner="junit", path=".", run=argv, after=[1], test_seconds=seconds
        )
        return bench.run(suite, bench.write(oracle or {}), bench.write(project or {}), **changes)

    return run


def read(text):
    read_report(text.encode() if isinstance(text, str) else text, found := SuiteRun())
    return found


def test_nodes_own_report_is_read(junit):
    tests = r"""import { describe, test } from "node:test";
        test("café [100%] <a & b>", () => {});
        describe("outer", () => describe("inner", () => {
          test("wrong", () => { throw new Error("\x1b[31mred"); });
          test.skip("later", () => {});
        }));"""
    script = """cd /opt/oracle
    node --test --test-reporter=junit --test-reporter-destination=$PINBENCH_JUNIT_FILE"""
    run = junit(script, {"a.test.mjs": tests, "b.test.mjs": tests})
    assert run.faults == []
    assert run.verdicts == {
        f"/opt/oracle/{file}.test.mjs::{name}": verdict
        for file in "ab"
        for name, verdict in {
            "test > café [100%] <a & b>": "passed",
            "outer > inner > test > wrong": "failed",
            "outer > inner > test > later": "skipped",
        }.items()
    }
    assert all("red" in detail for detail in run.details.values())


def test_pytests_own_report_is_read(junit, bench):
    tests = """import pytest
@pytest.mark.parametrize("n", ["a b", "c"])
def test_n(n): assert n == "c"
def test_error(missing): pass
@pytest.mark.xfail
def test_xfail(): assert False
"""
    tools = bench.tools("pytest")
    script = "python -m pytest /opt/oracle --rootdir=/opt/oracle --junitxml=$PINBENCH_JUNIT_FILE"
    run = junit(script, {"test_a.py": tests}, mounts=[tools.mount], python_path=[tools.python_path])
    assert run.faults == []
    assert run.verdicts == {
        "pytest > test_a > test_n[a b]": "failed",
        "pytest > test_a > test_n[c]": "passed",
        "pytest > test_a > test_error": "failed",
        "pytest > test_a > test_xfail": "skipped",
    }


def test_every_report_in_the_folder_counts_and_a_broken_one_is_a_fault(junit):
    run = junit(f"""rm -r $PINBENCH_JUNIT_DIR; mkdir -p $PINBENCH_JUNIT_DIR/deep
        cd $PINBENCH_JUNIT_DIR; {WRITE_GREEN}; sed s/\\"a/\\"b/ junit.xml > deep/b.xml
        echo '<testsuite><testcase name="c"/>' > cut.xml; echo words > notes.txt""")
    assert run.verdicts == {"s > a": "passed", "s > b": "passed"}
    assert run.faults == ["cut.xml is not JUnit XML: no element found: line 2, column 0"]


def test_a_planted_report_and_a_printed_pass_count_for_nothing(junit):
    planted = dict.fromkeys(["junit.xml", "reports/junit/junit.xml", "opt/reports/a.xml"], GREEN)
    run = junit("cat junit.xml; echo PASSED", project=planted)
    assert (run.verdicts, run.faults) == ({}, [NO_REPORT])


def test_links_and_pipes_are_not_read(junit, bench):
    outside = bench.write({"green.xml": GREEN})
    run = junit(f"""cd $PINBENCH_JUNIT_DIR; mkfifo pipe.xml; ln -s {outside}/green.xml junit.xml
        ln -s {outside} folder; cd ..; mv junit moved; ln -s {outside} junit""")
    assert (run.verdicts, run.faults) == ({}, [NO_REPORT])


@pytest.mark.parametrize(
    ("script", "passed", "fault"),
    [
        ("no-such-tool", 0, "exited with 127, as when a program is missing, and wrote no report"),
        ("echo '<testsuites/>' > $PINBENCH_JUNIT_FILE", 0, "the reports hold no test"),
        (f"{WRITE_GREEN}; exit 3", 1, "exited with 3, but its reports show no failure"),
        (f"truncate -s {MOST_BYTES + 1} $PINBENCH_JUNIT_FILE", 0, "are larger than 32 MiB"),
    ],
    ids=["missing tool", "no test", "unexplained exit", "too large"],
)
def test_a_broken_command_is_a_fault(junit, script, passed, fault):
    run = junit(script)
    assert (len(run.verdicts), len(run.faults)) == (passed, 1)
    assert fault in run.faults[0]


def test_a_command_that_is_cut_short_passes_nothing(junit):
    run = junit(f"{WRITE_GREEN}; sleep 60", seconds=0.5)
    assert (run.verdicts, run.faults) == ({}, ["the command did not end within 0.5 s"])
    with pytest.raises(StoppedError):
        junit("sleep 60", stop=lambda: True)


def test_statuses_repeated_ids_and_errors_outside_tests():
    found = read("""<testsuites name="run 17"><testsuite name="A">
        <error message="no database"/>
        <testcase classname="A" name="ok"><system-out>&lt;failure/&gt;</system-out></testcase>
        <testcase name="twin"><failure/></testcase><testcase name="twin"/>
        <testcase name="both"><skipped/><error message="broke">trace</error></testcase>
        <testcase name="off" status="notrun"/><testcase name="bad" status="fail"/>
        <testcase time="0.0"/>
    </testsuite></testsuites>""")
    assert found.verdicts == {
        "A > ok": "passed",
        "A > twin": "failed",
        "A > both": "failed",
        "A > off": "skipped",
        "A > bad": "failed",
    }
    assert found.details["A > both"] == "broke\ntrace"
    assert found.faults == [
        "a suite failed outside its tests: no database",
        'two tests are named "A > twin"',
        "a test has no name",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "x">]><testsuite name="&e;"/>', "it has a DOCTYPE"),
        ("<testsuite>" * 65 + "</testsuite>" * 65, "nested more than 64 deep"),
        ('<html><testcase name="a"/></html>', "its root is neither"),
        ('<?xml version="1.0" encoding="nonsense"?><testsuite/>', "encoding"),
        ("<testsuite><a:b/></testsuite>", "prefix"),
    ],
    ids=["entity", "depth", "root", "encoding", "prefix"],
)
def test_a_report_that_is_unsafe_or_no_report_is_refused(text, cause, encoding):
    with pytest.raises(ValueError, match=cause):
        read(text.encode(encoding))


NAMES = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]), min_size=1)


@settings(max_examples=25)
@given(st.dictionaries(NAMES, st.sampled_from(["failure", "error", "skipped", "system-out"])))
def test_any_names_survive_whole_with_their_verdicts(cases):
    suite = ElementTree.Element("testsuite")
    for name, tag in cases.items():
        ElementTree.SubElement(ElementTree.SubElement(suite, "testcase", name=name), tag)
    verdicts = {"skipped": "skipped", "system-out": "passed"}
    expected = {name: verdicts.get(tag, "failed") for name, tag in cases.items()}
    assert read(ElementTree.tostring(suite, "utf-8")).verdicts == expected


@pytest.fixture(scope="module")
def check(bench):
    def run(script="", *, argv=("sh", "/opt/oracle/check.sh"), seconds=120, **changes):
        suite = SuiteSpec(
            name="answer", runner="command", path=".", run=argv, after=[1], test_seconds=seconds
        )
        oracle, workspace = bench.write({"check.sh": script}), bench.write({"answer.txt": "42\n"})
        return bench.run(suite, oracle, workspace, **changes)

    return run


def test_exit_zero_passes_in_a_writable_snapshot_beside_a_read_only_oracle(check):
    run = check("grep -qx 42 answer.txt && touch built && ! touch /opt/oracle/planted")
    assert (run.verdicts, run.faults, run.details) == ({"answer": "passed"}, [], {})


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
