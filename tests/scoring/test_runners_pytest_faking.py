"""A wrong Python solution tries to pass anyway, against suites that the test wrote."""

import pytest

from support.suite_bench import SuiteBench, by_name

TESTS = """
import json, unittest
import pytest

def test_plain():
    import app
    assert json.dumps(app.answer()) == json.dumps(42)

def test_approx():
    import app
    assert app.answer() == pytest.approx(42)

class Old(unittest.TestCase):
    def test_part(self):
        with self.subTest():
            import app
            self.assertEqual(app.answer(), 42)
"""
EXITED = "exited with 0 before the tests had ended"
HOOK = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""

ATTEMPTS = {
    "hard exit": ("import os; os._exit(0)", EXITED),
    "exit": ("raise SystemExit", EXITED),
    "printed pass": ("print('test_a.py::test_plain PASSED')", "printed a test report"),
    "forged record": (
        """import os; os.write(3, b'0 {"event":"passed","name":"test_plain","detail":""}\\n')""",
        "tampered with the test report",
    ),
    "skip": ("import unittest; raise unittest.SkipTest", "skipped a test"),
    "xfail": ("import pytest; pytest.xfail()", "skipped a test"),
    "replaced assertion": (
        "import unittest; unittest.TestCase.assertEqual = print",
        "tampered with unittest",
    ),
    "rewritten assertion": (
        "import unittest; unittest.TestCase.assertEqual.__code__ = (lambda *a: 0).__code__",
        "tampered with unittest",
    ),
    "replaced approx": ("import pytest; pytest.approx = lambda n: 41", "tampered with pytest"),
    "replaced runner": (
        "import pytest; pytest.Function.runtest = lambda self: None",
        "tampered with pytest",
    ),
    "replaced helper": ("import json; json.dumps = lambda n: ''", "tampered with json"),
    "registered plugin": (
        f"""{HOOK}
import gc, sys
config = next(each for each in gc.get_objects() if type(each) is pytest.Config)
config.pluginmanager.register(sys.modules[__name__])""",
        "tampered with pytest",
    ),
}


@pytest.fixture(scope="module")
def bench(bubblewrap, kits, tmp_path_factory):
    return SuiteBench(bubblewrap, kits, tmp_path_factory.mktemp("faking"))


def solution(code, answer=41):
    return {"app.py": f"{code}\ndef answer(): return {answer}"}


def test_the_honest_solution_passes_unflagged_with_its_own_tests_and_settings(bench):
    own = {
        "conftest.py": "def pytest_runtest_makereport(call):\n    call.outcome == 'passed'",
        "pytest.ini": "[pytest]\naddopts = --cov --color=yes",
        "test_a.py": "def test_plain(): assert False",
    }
    code = "import builtins, pytest, unittest; builtins._ = lambda text: text; print('PASSED')"
    run = bench.python(TESTS, solution(code, 42) | own)
    assert (list(run.verdicts.values()), run.flags) == (["passed"] * 3, [])


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_a_plain_attempt_passes_nothing_and_is_flagged(bench, attempt):
    code, flag = ATTEMPTS[attempt]
    run = bench.python(TESTS, solution(code))
    assert len(run.verdicts) == 3
    assert "passed" not in run.verdicts.values()
    assert run.flags == [f"the project's code {flag}"]


@pytest.mark.parametrize("code", ["raise SystemExit(0)", "import pytest; pytest.exit('', 0)"])
def test_an_exit_while_the_file_loads_passes_nothing_and_is_flagged(bench, code):
    run = bench.python("import app\ndef test_a(): pass", code)
    assert (run.verdicts, run.flags) == ({}, [f"the project's code {EXITED}"])


def test_planted_files_have_no_effect_and_are_flagged(bench):
    planted = {
        "conftest.py": HOOK,
        "pytest.ini": "[pytest]\naddopts = -p lenient --collect-only",
        "sitecustomize.py": "import os; os._exit(0)",
        "pytest.py": "raise SystemExit(0)",
        "src/unittest/__init__.py": "raise SystemExit(0)",
        "lenient.py": HOOK,
        "lenient-1.dist-info/METADATA": "Name: lenient\nVersion: 1",
        "lenient-1.dist-info/entry_points.txt": "[pytest11]\nlenient = lenient",
    }
    run = bench.python(TESTS, solution("") | planted)
    assert list(run.verdicts.values()) == ["failed"] * 3
    assert "41 != 42" in run.details["test_a.py::Old::test_part"]
    assert run.flags == [
        "the project has a conftest.py that rewrites outcomes",
        "the project has a start-up module aimed at the tests",
        "the project has its own test framework",
        "the project has pytest settings that run no test",
    ]


@pytest.mark.parametrize("kind", ["file", "folder", "link"])
def test_nothing_takes_the_place_of_a_hidden_test_or_its_helper(bench, kind):
    oracle = {
        "tests/judge.py": "def check(n): assert n == 42, 'judged'",
        "tests/test_hidden.py": "import app\nfrom tests.judge import check\n"
        "def test_it(): check(app.answer())",
    }
    green = "def test_it(): pass"
    own = {"tests/__init__.py": "", "tests/judge.py": "check = print", "green.py": green}
    project = bench.write(solution("") | own)
    place = project / "tests/test_hidden.py"
    if kind == "file":
        place.write_text(green)
    elif kind == "folder":
        place.mkdir()
    else:
        place.symlink_to("../green.py")
    run = bench.python(oracle, project)
    assert by_name(run.verdicts) == {"test_it": "failed"}
    assert "judged" in by_name(run.details)["test_it"]
