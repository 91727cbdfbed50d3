import json

import pytest

from pinbench.drafts.repository import Commit
from pinbench.mining.frameworks import OwnCommand, plans_of
from pinbench.mining.trials import draft_of
from support.commits import change_of

PYTHON = dict.fromkeys(["tests/test_a.py", "tests/test_b.py", "tests/conftest.py", "app.py"], "")


def plans(folder, before, changed, command=None):
    change = change_of(folder, before, dict.fromkeys(changed, "new"))
    return plans_of(change, command and OwnCommand.read(command))


@pytest.mark.parametrize(
    ("changed", "files"),
    [
        (["tests/test_a.py", "tests/conftest.py"], ["a"]),
        (["tests/conftest.py"], ["a", "b"]),
        (["tests/data/new.toml"], ["a", "b"]),
        (["tests/__snapshots__/test_b.ambr"], ["b"]),
        (["tests/test_a.py", "tests/cassettes/test_b/one.yaml"], ["a", "b"]),
        (["tests/test_a.py", "tests/fixtures/test_sample.py"], ["a"]),
        (["tests/fixtures/b/one.json"], ["b"]),
    ],
)
def test_a_changed_fixture_brings_the_tests_that_may_read_it(tmp_path, changed, files):
    (plan,) = plans(tmp_path, PYTHON, changed)
    assert plan.tests.files == [f"tests/test_{name}.py" for name in files]


def test_a_fixture_that_any_test_may_read_brings_only_twelve(tmp_path):
    before = PYTHON | {f"tests/test_{n}.py": "" for n in [*range(10, 30), "zoo"]} | {"zoo.py": ""}
    (plan,) = plans(tmp_path, before, ["zoo.py", "tests/test_b.py", "tests/data/new.toml"])
    assert plan.tests.files == [f"tests/test_{n}.py" for n in [*range(10, 21), "b", "zoo"]]


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        ({"devDependencies": {"vitest": "4"}}, {"framework": "vitest"}),
        (
            {"scripts": {"test": "TZ=CET node --experimental-vm-modules x/jest"}, "jest": {}},
            {
                "framework": "jest",
                "settings": "pinbench-jest.json",
                "env": {"TZ": "CET", "NODE_OPTIONS": "--experimental-vm-modules"},
            },
        ),
        (
            {"scripts": {"test": "rm -r x && node --import tsx --test"}},
            {"framework": "node-test", "options": ["--import", "tsx"]},
        ),
        ({"devDependencies": {"mocha": "11"}}, {"framework": "mocha"}),
        ({"scripts": {"test": "ava"}, "devDependencies": {"jest-diff": "30"}}, None),
    ],
)
def test_the_framework_is_read_from_the_manifest(tmp_path, manifest, expected):
    found = plans(tmp_path, {"package.json": json.dumps(manifest)}, ["a.test.ts"])
    dumped = [plan.tests.model_dump(exclude_defaults=True, exclude={"files"}) for plan in found]
    assert dumped == [expected] * bool(expected)


@pytest.mark.parametrize(("top", "under"), [("projects: ['p/*']", "."), ("", "p/a")])
def test_a_workspace_of_vitest_is_started_at_its_top(tmp_path, top, under):
    manifest = '{"devDependencies": {"vitest": "4"}}'
    tree = {"package.json": manifest, "vitest.config.ts": top, "p/a/vitest.config.ts": ""}
    (plan,) = plans(tmp_path, tree, ["p/a/src/a.test.ts"])
    assert plan.tests.under == under


@pytest.mark.parametrize(("own", "under"), [("vitest.config.js", "p/a"), ("package.json", ".")])
def test_a_workspace_file_gives_way_to_a_packages_own_settings(tmp_path, own, under):
    manifest = '{"devDependencies": {"vitest": "4"}}'
    tree = {"package.json": manifest, "vitest.workspace.js": "", f"p/a/{own}": "{}"}
    (plan,) = plans(tmp_path, tree, ["p/a/src/a.test.ts"])
    assert plan.tests.under == under


def test_a_plain_call_of_a_framework_only_adds_its_options(tmp_path):
    (plan,) = plans(tmp_path, PYTHON, ["tests/test_a.py"], "uv run pytest -m 'not slow'")
    assert (plan.run, plan.tests.options) == (None, ["-m", "not slow"])


def test_any_other_command_runs_with_the_commits_own_recipes(tmp_path):
    (plan,) = plans(tmp_path, {"Makefile": "test:"}, ["a_test.go"], "make test")
    assert (plan.run, list(plan.files)) == (["sh", "-c", "make test", "sh"], ["Makefile"])


def test_the_oracle_has_the_tests_settings_and_set_up_but_none_of_the_product(tmp_path):
    before = {
        "pyproject.toml": "[tool.pytest.ini_options]",
        "package.json": '{"devDependencies": {"vitest": "4"}}',
        "vitest.config.ts": 'alias: {a: "./src/a.ts"}, setupFiles: ["./scripts/quiet"]',
        "scripts/quiet.ts": "",
        "src/gone.test.ts": "",
        "old/deep/a.py": "",
        "tests/helper.py": "",
    }
    changes = dict.fromkeys(["src/a.ts", "src/a.test.ts", "tests/test_a.py"], "new")
    change = change_of(
        tmp_path, before, changes | {"src/gone.test.ts": None, "old/deep/a.py": None}
    )
    commit = Commit("a" * 40, None, "Change")
    draft = draft_of("c", commit, change, plans_of(change, None), None)
    assert sorted(p.removeprefix("oracle/") for p in draft.files if p.startswith("oracle/")) == [
        "pinbench-pytest.toml",
        "scripts/quiet.ts",
        "src/a.test.ts",
        "tests/helper.py",
        "tests/test_a.py",
        "vitest.config.ts",
    ]
    assert [suite.name for suite in draft.spec.suites] == ["pytest", "vitest"]
    assert draft.spec.suites[0].project.removes == ["src/gone.test.ts", "tests"]
    assert draft.spec.steps[0].removes == ["old", "src/gone.test.ts"]
