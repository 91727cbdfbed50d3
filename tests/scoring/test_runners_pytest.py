import pytest

from pinbench.errors import PinbenchError, StoppedError
from pinbench.sandbox.protocol import Mount
from support.suite_bench import SuiteBench, by_name


@pytest.fixture(scope="module")
def bench(bubblewrap, kits, tmp_path_factory):
    return SuiteBench(bubblewrap, kits, tmp_path_factory.mktemp("pytest"))


def test_each_test_gets_a_verdict_under_its_whole_id(bench):
    run = bench.python("""
        import builtins, json, os, threading, unittest, unittest.mock
        import pytest

        @pytest.mark.parametrize("text", ["a b", "[100%]", "x::y", "café", "same", "same"])
        def test_ids(text): assert text != "a b"
        @pytest.mark.parametrize("end", "ab")
        @pytest.mark.parametrize("start", [1], ids=["x" * 2000])
        def test_long(start, end): pass
        def test_é(): pass
        class TestGroup:
            def test_wrong(self): assert 6 * 7 == 43
        class Old(unittest.TestCase):
            def test_right(self): self.assertEqual(1, 1)
            def test_part(self):
                with self.subTest(): self.assertEqual(1, 2)
        @pytest.fixture
        def untidy():
            yield
            raise OSError("in cleanup")
        def test_cleanup(untidy): pass
        def test_no_fixture(missing): pass
        async def test_never_awaited(): pass
        def test_mocks(monkeypatch, capsys):
            monkeypatch.setattr(builtins, "input", lambda: "typed")
            monkeypatch.setattr(json, "dumps", unittest.mock.Mock())
            print(input())
            assert capsys.readouterr().out == "typed\\n"
        def test_lingers(): threading.Thread(target=threading.Event().wait).start()
        def test_forks():
            if child := os.fork(): os.waitpid(child, 0)
        @pytest.mark.skip
        def test_skip(): pass
        @pytest.mark.xfail
        def test_xfail(): assert False
        @pytest.mark.xfail
        def test_xpass(): pass
    """)
    verdicts = by_name(run.verdicts)
    long = [verdicts.pop(name) for name in list(verdicts) if name.startswith("test_long[xxx")]
    assert long == ["passed", "passed"]
    assert verdicts == {
        "test_ids[a b]": "failed",
        "test_ids[[100%]]": "passed",
        "test_ids[x::y]": "passed",
        "test_ids[caf\\xe9]": "passed",
        "test_ids[same0]": "passed",
        "test_ids[same1]": "passed",
        "test_é": "passed",
        "TestGroup::test_wrong": "failed",
        "Old::test_right": "passed",
        "Old::test_part": "failed",
        "test_cleanup": "failed",
        "test_no_fixture": "failed",
        "test_never_awaited": "failed",
        "test_mocks": "passed",
        "test_lingers": "passed",
        "test_forks": "passed",
        "test_skip": "skipped",
        "test_xfail": "skipped",
        "test_xpass": "skipped",
    }
    assert (run.faults, run.flags) == ([], [])
    assert "assert (6 * 7) == 43" in run.details["test_a.py::TestGroup::test_wrong"]


def test_the_suite_brings_settings_fixtures_and_plugins_and_the_kits_bring_packages(bench):
    test = """
import subprocess, sys
import app, helper, laid_out, needed
def test_wrong(): assert False
def check_same(from_conftest, from_plugin):
    assert (app.n, laid_out.n, needed.n, helper.n, from_conftest, from_plugin) == (1, 2, 3, 4, 1, 6)
    subprocess.run([sys.executable, "-c", "import laid_out, needed"], cwd="/", check=True)
"""
    fixture = "import pytest\n@pytest.fixture\ndef {}(): return {}\n".format
    oracle = {
        "pytest.ini": "[pytest]\npython_functions = check test\naddopts = -x -vv -rA",
        "conftest.py": "import app\n" + fixture("from_conftest", "app.n"),
        "helper.py": "n = 4",
        "test_a.py": test,
        "deep er/test_a.py": "def check_same(): assert False",
        "b_test.py": "import pytest\npytest.importorskip('absent')",
    }
    packages = {
        "needed.py": "n = 3",
        "pytest.py": "raise SystemExit('the scenario has another pytest')",
        "plug.py": fixture("from_plugin", 6),
        "plug-1.dist-info/METADATA": "Name: plug\nVersion: 1",
        "plug-1.dist-info/entry_points.txt": "[pytest11]\nplug = plug",
    }
    tools = bench.tools("pytest")
    run = bench.python(
        oracle,
        {"app.py": "n = 1", "src/laid_out/__init__.py": "n = 2", "needed.py": "", "helper.py": ""},
        mounts=[tools.mount, Mount(bench.write(packages), "/opt/dependencies")],
        python_path=["/opt/dependencies", tools.python_path],
    )
    assert (run.faults, run.flags) == ([], [])
    assert run.verdicts == {
        "b_test.py::(the whole file)": "skipped",
        "deep er/test_a.py::check_same": "failed",
        "test_a.py::test_wrong": "failed",
        "test_a.py::check_same": "passed",
    }


def test_tests_after_one_that_hangs_or_exits_get_their_own_verdicts(bench):
    tests = """
        import os, signal
        def test_first(): open("count", "a").write("x")
        def test_loops():
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            while True: pass
        def test_exits(): os._exit(7)
        def test_ran_the_first_once(): assert open("/workspace/count").read() == "x"
    """
    run = bench.python(tests, seconds=2)
    assert list(run.verdicts.values()) == ["passed", "timed-out", "failed", "passed"]
    assert by_name(run.details) == {
        "test_loops": "It did not end within 2 s.",
        "test_exits": "The process exited with 7.",
    }
    assert (run.faults, run.flags) == ([], [])


def test_a_broken_suite_names_each_fault(bench):
    files = {
        "test_a.py": "import absent\ndef test_a(): pass",
        "test_b.py": "",
        "c/conftest.py": "raise OSError('no data')",
        "c/test_c.py": "def test_c(): pass",
    }
    run = bench.python(files)
    assert run.verdicts == {}
    conftest, missing, empty = run.faults
    assert conftest.startswith("c/test_c.py: ended early, outside any test")
    assert "no data" in run.log
    assert missing.startswith("test_a.py: did not load: ")
    assert "No module named 'absent'" in missing
    assert empty == "test_b.py: holds no test"
    assert bench.python({"a.py": ""}).faults == ["no file is named test_*.py or *_test.py"]


def test_a_missing_pytest_is_an_error_and_never_a_zero(bench):
    with pytest.raises(PinbenchError, match=r"(?s)could not be started.*No module named 'pytest'"):
        bench.python("def test_a(): pass", {"pytest.py": ""}, mounts=[])


def test_a_stop_gives_no_verdicts(bench):
    with pytest.raises(StoppedError):
        bench.python("while True: pass", stop=lambda: True)
