import json
import subprocess
import sys

import pytest

from pinbench.drafts.draft import Shelf
from pinbench.errors import RefusedError
from pinbench.suites.local import lack_in, load_local
from support.suite_runs import write

TASK = {"id": "a", "prompt": "Do it.", "templateDir": "seed"}
EXISTS = [{"type": "file_exists", "path": "note"}]


def load(folder, *tasks, **options):
    write(folder, {"bench.local.json": {"tasks": tasks}, "seed/note": "Hello\r\nthere\n"})
    return load_local(folder / "bench.local.json", **options)


def grade(folder, left=None, **fields):
    """The grader's exit code and output, on a seed with these files laid over it."""
    (draft,) = load(folder, TASK | fields).drafts
    scenario = Shelf(folder / "out").write(draft)
    write(folder / "seed", left or {})
    argv = [sys.executable, "-I", scenario / "oracle/grade.py"]
    done = subprocess.run(argv, cwd=folder / "seed", capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize(
    ("kind", "path", "text", "passes"),
    [
        ("file_exists", "./note", None, True),
        ("file_exists", "gone", None, False),
        ("file_not_exists", "gone", None, True),
        ("file_not_exists", "note", None, False),
        ("file_contains", "note", "o\r\nt", True),
        ("file_contains", "note", "hello", False),
        ("file_not_contains", "note", "hello", True),
        ("file_not_contains", "note", "Hello", False),
        ("file_not_contains", "gone", "Hello", False),
    ],
)
def test_assertions(tmp_path, kind, path, text, passes):
    code, _ = grade(tmp_path, assertions=[{"type": kind, "path": path, "text": text}])
    assert code == (0 if passes else 1)


@pytest.mark.parametrize(
    ("grader", "code", "said"),
    [
        ({"command": "echo", "args": ["$A", "b  c", "&&", "true"], "env": {"A": "1"}}, 0, "1 b  c"),
        ({"command": "echo", "args": ["$A", "&&", "false"], "shell": False}, 0, "$A && false"),
        ({"command": "exit 3"}, 1, "exited with 3"),
        ({"command": "sleep 60", "timeoutMs": 50}, 1, "did not end within 0.05 s"),
        ({"command": "yes", "maxBufferBytes": 1000}, 1, "more than 1,000 bytes"),
        ({"command": "./for-the-agent-to-write"}, 1, "exited with 127"),
        ({"command": "no-such-tool", "shell": False}, 127, "no program no-such-tool"),
    ],
)
def test_a_graders_fields(tmp_path, grader, code, said):
    found, output = grade(tmp_path, grader={"type": "command", **grader}, assertions=EXISTS)
    assert (found, said in output) == (code, True)


def test_the_command_runs_before_the_assertions(tmp_path):
    grader = {"type": "command", "command": "rm note"}
    assert grade(tmp_path, grader=grader, assertions=EXISTS) == (1, "\nnote should exist.\n")


@pytest.mark.parametrize(("protect", "code"), [(None, 1), ([], 0), (["tests"], 1)])
def test_a_protected_test_cannot_be_gutted(tmp_path, protect, code):
    write(tmp_path, {"seed/tests/t.sh": "exit 1"})
    grader = {"type": "command", "command": "sh tests/t.sh"}
    assert grade(tmp_path, {"tests/t.sh": "true"}, grader=grader, protect=protect)[0] == code


PROJECT = {
    "seed/main.py": "",
    "seed/check.sh": "",
    "seed/tests/test_a.py": "old",
    "seed/src/a.test.js": "",
    "seed/node_modules/m/test.js": "",
    "seed/package.json": {"scripts": {"ci": "npm run unit", "unit": "jest", "start": "node ."}},
    "solved/tests/test_a.py": "new",
    "solved/src/a.test.js": "",
}
TESTS = ["src/a.test.js", "tests/test_a.py"]


def saying(text):
    return {"assertions": [{"type": "file_contains", "path": "tests/test_a.py", "text": text}]}


@pytest.mark.parametrize(
    ("command", "fields", "protected"),
    [
        ("python -m pytest -q", {}, TESTS),
        ("CI=1 npm run ci", {}, TESTS),
        ("node --test", {}, TESTS),
        ("python main.py && sh ./check.sh", {}, ["check.sh", *TESTS]),
        ("python main.py", {}, []),
        ("grep -q pytest tests/test_a.py", {}, []),
        ("pytest", {"prompt": "Rename it, and update the tests."}, []),
        ("pytest", {"prompt": "Rename it. Don't\nedit the tests."}, TESTS),
        ("pytest", saying("old"), TESTS),
        ("pytest", saying("new"), TESTS[:1]),
        ("pytest", {"assertions": [{"type": "file_not_exists", "path": "tests"}]}, TESTS[:1]),
        ("pytest", {"solutionDir": "solved"}, TESTS[:1]),
    ],
)
def test_the_tests_are_protected_unless_the_task_is_to_change_them(
    tmp_path, command, fields, protected
):
    write(tmp_path, PROJECT)
    grader = {"type": "command", "command": command}
    (draft,) = load(tmp_path, TASK | {"grader": grader} | fields).drafts
    assert json.loads(draft.files["oracle/task.json"].content)["protect"] == protected


def test_the_graders_scripts_are_put_back_and_the_rest_of_package_json_stays(tmp_path):
    write(tmp_path, PROJECT)
    left = {"package.json": {"type": "module", "scripts": {"unit": "true", "start": "new"}}}
    grade(tmp_path, left, grader={"type": "command", "command": "true || npm run ci"})
    assert json.loads((tmp_path / "seed/package.json").read_text()) == {
        "type": "module",
        "scripts": {"ci": "npm run unit", "unit": "jest", "start": "new"},
    }


@pytest.mark.parametrize(
    ("module", "prompt", "is_lacking"),
    [
        ("numpy", "Write a function that uses the numpy package.", True),
        ("slug", "Put it in slug.py.", False),
        ("slug", "Create a new module called `slug`.", False),
        ("shop.cart", "Make the tests pass.", False),
    ],
)
def test_a_missing_module_is_a_library_unless_it_is_the_tasks_own(module, prompt, is_lacking):
    log = f"E   ModuleNotFoundError: No module named '{module}'"
    assert bool(lack_in(log, prompt, ["shop/__init__.py"])) == is_lacking


def test_a_fixture_loses_only_what_it_excludes(tmp_path):
    write(tmp_path, {"seed/a/dist/x": "", "seed/a/dist.js": "", "seed/node_modules/m.js": ""})
    fields = {"assertions": EXISTS, "templateExclude": ["dist"], "tags": ["ignored"]}
    (draft,) = load(tmp_path, TASK | fields).drafts
    seed = {path for path in draft.files if path.startswith("seed/")}
    assert seed == {"seed/a/dist.js", "seed/node_modules/m.js", "seed/note"}
    assert "node_modules" not in draft.spec.exclude


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_from_windows_reads_like_a_clean_one(tmp_path, encoding):
    clean = load(tmp_path, TASK | {"assertions": EXISTS})
    text = json.dumps({"tasks": [TASK | {"assertions": EXISTS}]}, indent=1).replace("\n", "\r\n")
    write(tmp_path, {"other.json": text.encode(encoding)})
    assert load_local(tmp_path / "other.json") == clean


def test_a_path_with_backslashes_names_the_same_file(tmp_path):
    write(tmp_path, {"seed/src/old.js": ""})
    assertions = [{"type": "file_not_exists", "path": "src\\old.js"}]
    said = grade(tmp_path, templateDir=".\\seed", assertions=assertions)
    assert said == (1, "src/old.js should not exist.\n")


@pytest.mark.parametrize(("named", "kept"), [("note", False), ("note~", True)])
def test_a_fixture_keeps_an_editors_backup_only_if_the_task_is_about_it(tmp_path, named, kept):
    write(tmp_path, {"seed/note~": ""})
    assertions = [{"type": "file_not_exists", "path": named}]
    (draft,) = load(tmp_path, TASK | {"assertions": assertions}).drafts
    assert ("seed/note~" in draft.files) == kept


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"id": "A"}, "tasks[1].id: `A` is too like that of tasks[0]"),
        ({"assertions": []}, "tasks[1]: nothing grades it"),
        ({"Grader": {}}, "Did you mean `grader`?"),
        ({"prompt": " "}, "tasks[1].prompt: is empty"),
        ({"prompt": "Do\0"}, "tasks[1].prompt: holds a NUL"),
        ({"templateDir": "a\0"}, "tasks[1].templateDir: holds a NUL"),
        ({"templateDir": "src\test"}, "templateDir: `src\\test` has a control character"),
        ({"protect": ["C:\\note"]}, "leads out"),
        ({"grader": {"type": "command", "command": "sh .\\note"}}, "Write `./note`"),
        ({"templateDir": "gone"}, "is not a folder"),
        ({"templateDir": "."}, "where the results go"),
        ({"solutionDir": "seed"}, "where the agent would see it"),
        ({"protect": ["gone"]}, "the fixture has no `gone`"),
        ({"assertions": [{"type": "file_exists", "path": "a/../../b"}]}, "leads out"),
        ({"assertions": [{"type": "file_contains", "path": "a"}]}, "needs the `text`"),
        ({"grader": {"type": "command", "command": "x", "shell": "no"}}, "shell: must be true or"),
    ],
)
def test_a_bad_task_is_refused_with_its_place(tmp_path, fields, cause):
    good = TASK | {"assertions": EXISTS}
    with pytest.raises(RefusedError) as refusal:
        load(tmp_path, good, good | {"id": "b"} | fields, out=tmp_path / "results")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{\n"tasks": [],\n}', r"json:\d: is not JSON"), ("[" * 10**5, "nested"), ("[]", "an object")],
    ids=["comma", "deep", "list"],
)
def test_what_is_no_manifest_is_refused(tmp_path, text, cause):
    write(tmp_path, {"m.json": text})
    with pytest.raises(RefusedError, match=cause):
        load_local(tmp_path / "m.json")
