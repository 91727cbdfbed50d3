"""Mining with the locks of Poetry, Yarn and Bun, with unittest and mocha, and in an own image."""

import json
import os
from functools import partial

import pytest

from pinbench.drafts.draft import File
from pinbench.drafts.repository import Repository
from pinbench.errors import RefusedError
from pinbench.mining.frameworks import OwnCommand, plans_of
from pinbench.mining.languages import FRAMEWORKS, STACKS, dependencies_of
from pinbench.mining.mine import keep_campaign, mine_commits
from pinbench.mining.miner import Miner
from pinbench.places import bundle
from pinbench.sandbox.docker_engine import build_image
from pinbench.spec.workspace import load_campaign
from support.commits import History, change_of
from support.engine import default_image
from support.mined_task import MinedTask

large = pytest.mark.skipif(
    not os.environ.get("PINBENCH_TEST_TOOLCHAINS"),
    reason="Bun is a large download: set PINBENCH_TEST_TOOLCHAINS=1",
)

SIX = "8b74bedcbbbaca38ff6d7491d76f2b06b3592611af620f8426e82dddb04a5ced"
POETRY = {
    "pyproject.toml": """
        [tool.poetry]
        name = "shop"
        version = "1.0.0"
        dependencies = {python = "^3.10", six = "^1.15"}
    """,
    "poetry.lock": f"""
        [[package]]
        name = "six"
        version = "1.15.0"
        python-versions = ">=2.7, !=3.0.*"
        files = [{{file = "six-1.15.0-py2.py3-none-any.whl", hash = "sha256:{SIX}"}}]
    """,
    "shop.py": "def half(n):\n    return 0\n",
    "tests/__init__.py": "",
}
HALF = 'def half(n):\n    """\n    >>> half(8)\n    4\n    """\n    return n // 2\n'
UNITTESTS = """
    import doctest, unittest
    import shop, six

    class Half(unittest.TestCase):
        def test_rounds_down(self):
            for n in (1, 5):
                with self.subTest(n=n):
                    self.assertEqual(shop.half(n), n >> 1)

    def load_tests(loader, tests, pattern):
        tests.addTests(doctest.DocTestSuite(shop))
        return tests
"""


def test_a_commit_about_an_optional_feature_gets_that_extra_and_no_other(tmp_path):
    extras = 'optional-dependencies = {old = ["six==1.15.0"], web = ["idna"]}'
    before = {
        "pyproject.toml": f'[project]\nname = "shop"\nversion = "1"\n{extras}\n',
        "shop.py": "",
    }
    test = "import six, shop\ndef test_halves():\n    assert shop.half(4) == 2\n"
    task = MinedTask(tmp_path, before, "Halve a number", {"shop.py": HALF, "test_shop.py": test})
    assert task.spec.dependencies.python.requires == ["pytest", "six==1.15.0"]


def test_a_poetry_project_with_load_tests_is_mined_and_no_pass_can_be_faked(tmp_path):
    changes = {"shop.py": HALF, "tests/testshop.py": UNITTESTS}
    task = MinedTask(tmp_path, POETRY, "Halve a number, and round the result down", changes)
    assert task.spec.suites[0].project.framework == "unittest"
    assert task.lock.pypi.wheels["linux-64"]["six-1.15.0-py2.py3-none-any.whl"] == SIX
    said = task.shell("poetry install; poetry run python -c 'import six; print(six.__version__)'")
    assert said.stdout.split()[-1] == "1.15.0"
    test = "Half::test_rounds_down"
    assert task.passed({"shop.py": HALF}) == {
        test,
        f"{test} > (n=1)",
        f"{test} > (n=5)",
        "shop.half",
    }
    fakes = {
        "unittest.py": "raise SystemExit(0)",
        "sitecustomize.py": "import unittest; unittest.TestCase.assertEqual = print",
    }
    assert task.passed(fakes) == {f"{test} > (n=1)"}
    assert task.passed({"shop.py": "import os\ndef half(n): os._exit(0)"}) == set()

    # A task that was made before the lock was read keeps its packages, and so its runs.
    source = Repository(tmp_path / "project")
    miner = Miner(source, task.workspace, None, 1, None, None, {})
    change = miner.change_of(source.commit(source.head))
    assert "poetry.lock" in miner._as_first_read(source.head, change)
    spec = task.folder / "scenario.yaml"
    spec.write_text(spec.read_text().replace("poetry.lock", "requirements.txt"))
    assert "poetry.lock" not in miner._as_first_read(source.head, change)


JS_HALF = "export const half = (n) => Math.floor(n / 2);\n"
MOCHA = {
    "package.json": json.dumps(
        {
            "name": "shop",
            "type": "module",
            "scripts": {"test": "mocha --ui tdd"},
            "devDependencies": {"mocha": "11.1.0"},
        }
    ),
    ".mocharc.yml": "spec: test/*.js\nrequire: ./register.cjs\n",
    "register.cjs": "globalThis.same = require('node:assert').strictEqual;\n",
    "index.js": "export const half = (n) => n / 2;\n",
    "test/other.js": "import '../missing.js';\ntest('is not run', () => {});\n",
}
MOCHA_TESTS = """
    import { half } from "../index.js";
    suite("half", () => {
      test("rounds down", () => same(half(5), 2));
      test("halves", () => same(half(4), 2));
    });
"""


def test_mocha_runs_with_the_commits_settings_and_never_the_agents(tmp_path):
    changes = {"index.js": JS_HALF, "test/half.js": MOCHA_TESTS}
    task = MinedTask(tmp_path, MOCHA, "Round the half of a number down", changes)
    assert (task.outcome.newly_passing, task.outcome.still_passing) == (1, 1)
    fakes = {
        ".mocharc.cjs": "module.exports = {require: './register.cjs', dryRun: true}",
        ".mocharc.yml": "dry-run: true",
        "register.cjs": "globalThis.same = () => {};",
        "package.json": json.dumps({"type": "module", "mocha": {"dry-run": True}}),
    }
    assert task.passed(fakes) == {"half > halves"}
    assert task.passed({"index.js": "export const half = () => process.exit(0);"}) == set()


ODD = {
    "package.json": json.dumps(
        {
            "name": "shop",
            "packageManager": "yarn@4.19.0",
            "scripts": {"test": "node -p \"require('is-number/package.json').version\""},
            "dependencies": {"is-number": "^6.0.0"},
        }
    ),
    "index.js": "exports.half = (n) => n / 2;\n",
}
NUMBER = (
    "sha512-Wu1VHeILBK8KAWJUAiSZQX94GmOE45Rg6/538fKwilo"
    "Uu21KncEkYGPqob2oSZ5mUT73vLGrHQjKw3KMPwfDzg=="
)
BERRY = """
    __metadata:
      version: 8
    "is-number@npm:^6.0.0":
      version: 6.0.0
      resolution: "is-number@npm:6.0.0"
    "shop@workspace:.":
      resolution: "shop@workspace:."
      dependencies:
        is-number: "npm:^6.0.0"
"""
BUN = json.dumps(
    {"workspaces": {"": {}}, "packages": {"is-number": ["is-number@6.0.0", "", {}, NUMBER]}}
)


@pytest.mark.parametrize(
    ("lock", "text", "module", "commands"),
    [
        ("yarn.lock", BERRY, "node:test", "yarn install --immutable; yarn -s test"),
        pytest.param("bun.lock", BUN, "bun:test", "bun install; bun run test", marks=large),
    ],
    ids=["berry", "bun"],
)
def test_a_lock_gives_its_version_to_the_projects_own_commands(
    tmp_path, lock, text, module, commands
):
    tests = f"""
        const {{ test }} = require("{module}");
        test("rounds down", () => require("assert").equal(require("./index.js").half(5), 2));
    """
    changes = {"index.js": "exports.half = (n) => n >> 1;\n", "half.test.js": tests}
    task = MinedTask(tmp_path, {**ODD, lock: text}, "Round the half of a number down", changes)
    assert task.lock.node.packages["node_modules/is-number"].integrity == NUMBER
    assert "://" not in task.lock.model_dump_json()
    said = task.shell(commands)
    assert said.stdout.split()[-1] == "6.0.0", said.stderr


def test_buns_binary_lock_is_named_as_not_read():
    found = dependencies_of({"package.json": File(b"{}"), "bun.lockb": File(b"\0")}, "2026-01-02")
    assert (found.request.node.as_of, found.request.conda) == ("2026-01-02", {"bun": "1"})
    assert found.warnings[0].startswith("bun.lockb is not read")


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("nyc mocha -r ts-node/register -R dot 'test/**/*.ts'", ["-r", "ts-node/register"]),
        ("tsc && mocha --import=tsx --bail --timeout 9", ["--import", "tsx", "--timeout", "9"]),
        ("ts-mocha test/*.ts", ["--require", "ts-mocha"]),
    ],
)
def test_mocha_gets_the_loaders_of_the_test_script(tmp_path, script, options):
    before = {"package.json": json.dumps({"scripts": {"test": script}})}
    change = change_of(tmp_path, before, {"a.ts": "1", "test/a.ts": "it('is', () => {});"})
    [plan] = plans_of(change, None)
    assert (plan.tests.framework, plan.tests.options) == ("mocha", options)


def test_unittest_runs_only_where_it_is_asked_for_or_pytest_would_miss_tests(tmp_path):
    change = change_of(tmp_path, {"a.py": ""}, {"a.py": "1", "test_a.py": "import unittest"})
    commands = [None, OwnCommand.read("python -m unittest discover -s tests")]
    assert [plans_of(change, each)[0].tests.framework for each in commands] == [
        "pytest",
        "unittest",
    ]


@pytest.mark.parametrize(
    ("source", "test"),
    [
        ("src/main/java/Cart.java", "src/test/java/CartTest.java"),
        ("Shop/Cart.cs", "Shop.Tests/Totals.cs"),
        ("lib/cart.rb", "spec/cart_spec.rb"),
        ("lib/Cart.pm", "t/cart.t"),
        ("src/Latest.php", "src/LatestTest.php"),
    ],
)
def test_another_stacks_tests_are_told_from_its_source(tmp_path, source, test):
    change = change_of(tmp_path, {source: "1"}, {source: "2", test: "3"})
    assert (change.sources, change.tests) == ([source], [test])


def test_the_readme_and_a_refusal_name_every_framework(tmp_path):
    readme = " ".join((bundle() / "README.md").read_text().replace("`", "").split())
    assert [name for name in FRAMEWORKS if name not in readme or name not in STACKS] == []
    history = History(tmp_path / "project")
    history.commit("Start", {"cart.rb": "1"})
    history.commit("Add a total", {"cart.rb": "2", "cart_spec.rb": "3"})
    assert STACKS in mine_commits(history.path, tmp_path / "out", say=print).lines()


CHECK = """#!/bin/sh
. ./cart.sh
[ "$(half 5)" = 2 ] || failure='<failure/>'
echo "<testsuite><testcase name='rounds'>$failure</testcase></testsuite>" > "$PINBENCH_JUNIT_FILE"
"""


def test_an_own_image_runs_the_tests_and_is_refused_if_it_holds_the_fix(tmp_path, kits):
    base, history = default_image(kits), History(tmp_path / "project")
    history.commit("Start", {"cart.sh": "half() { echo 0; }\n", "ci/check": CHECK})
    fixed = 'half() {\n  echo "$(( $1 / 2 ))" | tr -d "no such characters in a number"\n}\n'
    history.commit("Halve a number, rounding down", {"cart.sh": fixed, "cart_test.sh": "half 5"})
    file, out = tmp_path / "Dockerfile", tmp_path / "out"
    mine = partial(mine_commits, history.path, out, test="sh /srv/check", repeats=1, say=print)

    file.write_text(f"FROM {base}\nCOPY ci/check /srv/\nCOPY . /workspace\n")
    mined = mine(dockerfile=file)
    keep_campaign(out, mined)
    spec = load_campaign(out, "mined").spec
    assert (len(spec.scenarios), spec.sandbox, spec.image) == (1, "docker", mined.image)

    file.write_text(f"FROM {base}\nCOPY . /app\n")
    dropped = mine(dockerfile=file).commits[0]
    assert (dropped.reason, dropped.detail[:12]) == ("the image holds the fix", "/app/cart.sh")

    (history.path / "Dockerfile").write_text(f"FROM {base}\nCOPY .git /srv/old\n")
    name = f"pinbench-test:{mined.head}"
    assert build_image(name, lambda: history.path, 60) is None
    with pytest.raises(RefusedError, match=r"holds the repository's history.* in /srv/old"):
        mine(image=name)
