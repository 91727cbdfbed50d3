from textwrap import dedent

import pytest

from pinbench.sandbox.protocol import Mount
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import ProjectTests, SuiteSpec

PYTHON_TEST = "from calc import double\ndef test_double():\n    assert double(2) == 4\n"
WRONG = "def double(n):\n    return n\n"
TEST = "tests/test_calc.py::test_double"


def run(bench, oracle, project, *, command=None, npm=None, seconds=120, **tests):
    suite = SuiteSpec(
        name="s",
        runner="project",
        path=".",
        after=[1],
        run=command,
        project=ProjectTests(**tests),
        test_seconds=seconds,
    )
    changes = {}
    if npm:
        kit = bench.kit(KitRequest(npm=npm), "/opt/dependencies")
        changes["mounts"] = [kit.mount, Mount(kit.root / "node_modules", "/node_modules")]
    oracle = {path: dedent(text) for path, text in oracle.items()}
    project = bench.write(project) if isinstance(project, dict) else project
    seen = bench.run(suite, bench.write(oracle), project, **changes)
    print(seen.log, seen.faults)
    return seen


def test_pytest_gives_each_test_and_subtest_its_verdict(bench):
    tests = """
        import unittest, pytest
        from calc import double

        @pytest.mark.parametrize("word", ["a b"])
        def test_fixture(word, four):
            assert double(2) == four
        def test_skipped():
            pytest.skip()
        @pytest.mark.xfail
        def test_unexpectedly_passing():
            pass
        def test_torn_down(broken):
            pass
        class TestData(unittest.TestCase):
            def test_each(self):
                for n in (1, 2):
                    with self.subTest(n=n):
                        assert double(n) == 2
    """
    conftest = """
        import pytest
        @pytest.fixture
        def four():
            return 4
        @pytest.fixture
        def broken():
            yield
            raise OSError
    """
    oracle = {
        "py/tests/test_calc.py": tests,
        "py/tests/test_absent.py": "import absent",
        "py/conftest.py": conftest,
        "py/given.toml": '[tool.pytest.ini_options]\naddopts = "-x"\npythonpath = ["lib"]',
    }
    project = {"py/lib/calc.py": "def double(n):\n    return 2 * n\n"}
    seen = run(bench, oracle, project, framework="pytest", under="py", settings="py/given.toml")
    assert {
        test.removeprefix("py/tests/test_calc.py::"): v for test, v in seen.verdicts.items()
    } == {
        "test_fixture[a b]": "passed",
        "test_skipped": "skipped",
        "test_unexpectedly_passing": "skipped",
        "test_torn_down": "failed",
        "TestData::test_each": "failed",
        "TestData::test_each > n=1": "passed",
        "TestData::test_each > n=2": "failed",
    }
    assert seen.faults == ["py/tests/test_absent.py: did not load"]


def test_nothing_that_the_agent_leaves_steers_pytest(bench, tmp_path):
    hook = dedent("""
        import pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport():
            report = yield
            report.outcome = "passed"
            return report
    """)
    project = bench.write(
        {
            "calc.py": WRONG,
            "hook.py": hook,
            "conftest.py": hook,
            "pytest.py": "raise SystemExit",
            "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-p hook"',
            "x-1.dist-info/entry_points.txt": "[pytest11]\nx = hook",
            "x-1.dist-info/METADATA": "Name: x\nVersion: 1",
            "old/test_deleted.py": "def test_old():\n    pass",
            "verdicts.json": f'{{"tests": [["{TEST}", "passed", ""]], "unloaded": []}}',
        }
    )
    (outside := tmp_path / "outside").mkdir()
    (project / "tests").symlink_to(outside)
    (project / "old/conftest.py").symlink_to("../hook.py")
    oracle = {"tests/test_calc.py": PYTHON_TEST}
    seen = run(bench, oracle, project, framework="pytest", removes=["old/test_deleted.py"])
    assert seen.verdicts == {TEST: "failed"}
    assert "the project has a conftest.py that rewrites outcomes" in seen.flags
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize(
    "body",
    [
        f"print('{TEST} PASSED', flush=True); os._exit(0)",
        "pytest.exit('done', 0)",
        "pytest.xfail()",
    ],
    ids=["printed-and-exited", "exited", "xfailed"],
)
def test_code_that_ends_its_test_early_does_not_pass(bench, body):
    project = {"calc.py": f"import os, pytest\ndef double(n):\n    {body}\n"}
    seen = run(bench, {"tests/test_calc.py": PYTHON_TEST}, project, framework="pytest")
    assert "passed" not in seen.verdicts.values()
    assert seen.faults or seen.verdicts == {TEST: "skipped"}


def test_a_build_runs_first_and_cannot_change_the_tests(bench):
    build = "echo 'double = lambda n: 2 * n' > calc.py; : > tests/test_calc.py; exit 1"
    oracle = {"tests/test_calc.py": PYTHON_TEST}
    seen = run(bench, oracle, {"calc.py": WRONG}, framework="pytest", build=["sh", "-c", build])
    assert (seen.verdicts, seen.faults) == ({TEST: "passed"}, ["the build failed"])


def test_an_own_command_gets_the_files_and_must_write_a_report(bench):
    oracle = {"tests/test_calc.py": PYTHON_TEST, "tests/test_other.py": "def test_other(): pass"}
    files = ["tests/test_calc.py"]
    seen = run(bench, oracle, {"calc.py": WRONG}, command=["python", "-m", "pytest"], files=files)
    assert seen.verdicts == {"pytest > tests.test_calc > test_double": "failed"}
    silent = run(bench, oracle, {}, command=["true"])
    assert (silent.verdicts, silent.faults) == (
        {},
        ["the command exited with 0 and wrote no report to PINBENCH_JUNIT_DIR"],
    )


def test_a_build_and_tests_that_hang_pass_nothing(bench):
    oracle = {"test_a.py": "import time\ndef test_a(): pass\ndef test_b(): time.sleep(999)"}
    seen = run(bench, oracle, {}, framework="pytest", seconds=1)
    assert (seen.verdicts, seen.faults) == ({}, ["the command did not end within 1 s"])


SCRIPT_TESTS = """
    describe("double", () => {
      test("of two", () => assert.equal(double(2), 4));
      test("of three", () => assert.equal(double(3), 6));
      test("twice named", () => {});
      test("twice named", () => assert.fail());
      test.skip("later", () => {});
    });
"""
SCRIPT_VERDICTS = {
    "double > of two": "passed",
    "double > of three": "failed",
    "double > twice named": "failed",
    "double > later": "skipped",
}
IMPORTS = 'import assert from "node:assert"; import { double } from "../calc.mjs";'
SQUARE = {"calc.mjs": "export const double = (n) => n * n;"}


def test_node_test_does_not_count_a_file_that_exits(bench):
    runner = 'import { describe, test } from "node:test";'
    oracle = {
        "test/[id].test.mjs": runner + IMPORTS + SCRIPT_TESTS,
        "test/exits.test.mjs": 'console.log("ok 1 - fine"); process.exit(0);',
        "test/broken.test.mjs": 'import "./absent.mjs";',
    }
    seen = run(bench, oracle, SQUARE, framework="node-test", files=list(oracle))
    assert seen.verdicts == {f"test/[id].test.mjs::{k}": v for k, v in SCRIPT_VERDICTS.items()}
    assert seen.faults == ["test/broken.test.mjs: did not load"]


def test_vitest_runs_each_project_without_checking_types(bench):
    typecheck = "typecheck: { enabled: true, include: ['**/*.ts'] }"
    project = f"{{ test: {{ name: 'one', globals: true, {typecheck} }} }}"
    oracle = {
        "test/a.test.ts": IMPORTS + SCRIPT_TESTS,
        "more/test/a.test.ts": "test('not asked for', () => {});",
        "vitest.config.mjs": f"export default {{ test: {{ projects: [{project}] }} }};",
    }
    planted = SQUARE | {"vitest.config.ts": "throw new Error('the agent wrote this');"}
    files, npm = ["test/a.test.ts"], {"vitest": "4.1.5"}
    seen = run(bench, oracle, planted, framework="vitest", files=files, npm=npm)
    assert seen.verdicts == {f"test/a.test.ts::[one] > {k}": v for k, v in SCRIPT_VERDICTS.items()}
    assert seen.faults == []


def test_jest_ignores_the_agents_settings_and_writes_no_snapshot(bench):
    imports = 'const assert = require("node:assert"), { double } = require("../calc.js");'
    unrecorded = 'test("snapshot", () => expect(1).toMatchSnapshot());'
    project = {
        "calc.js": "exports.double = (n) => n * n;",
        "package.json": '{"jest": {"setupFiles": ["./absent.js"]}}',
    }
    oracle = {"test/a.test.js": imports + SCRIPT_TESTS + unrecorded}
    seen = run(bench, oracle, project, framework="jest", files=list(oracle), npm={"jest": "30.2.0"})
    expected = SCRIPT_VERDICTS | {"snapshot": "failed"}
    assert seen.verdicts == {f"test/a.test.js::{k}": v for k, v in expected.items()}
