"""The dependencies and lint commands read from a commit's files. Nothing is installed."""

import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.drafts.draft import File
from pinbench.instructions.prescribed import unavailable_tools
from pinbench.mining.languages import checks_of
from support.projects import HASH, detected, pnpm_lock, pyproject, uv_package


def test_a_project_with_no_lock_asks_for_its_test_dependencies_as_of_the_commits_day():
    more = """
[project.optional-dependencies]
cli = ["typer"]
gpu = ["torch"]
[project.scripts]
own = "own.cli:main"
[dependency-groups]
dev = ["Own[cli]", {include-group = "checks"}]
checks = ["ruff", {include-group = "dev"}]
docs = ["sphinx"]
"""
    files = {"pyproject.toml": pyproject(needs=["click >= 8"], more=more), "src/own/a.py": ""}
    python = detected(files).request.python
    assert python.requires == ["click>=8", "pytest", "ruff", "typer"]
    assert python.as_of == "2025-03-10"
    [own] = python.own
    assert (own.name, own.version, own.paths) == ("own", "1.0", ["src"])
    assert own.entry_points == {"console_scripts": {"own": "own.cli:main"}}


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": "NEEDS = ['click>=8.1,==8.*']\nsetup(name='own', version=read(),"
            " install_requires=NEEDS, package_dir={'': 'lib'},"
            " entry_points='''[console_scripts]\nown=own:main''')",
        },
        {
            "setup.cfg": "[metadata]\nname = own\nversion = attr: own.__version__\n[options]\n"
            "package_dir =\n  = lib\ninstall_requires =\n  click>=8.1,==8.*\n"
            "[options.entry_points]\nconsole_scripts =\n  own = own:main\n",
        },
        {
            "pyproject.toml": '[tool.poetry]\nname = "own"\nscripts = {own = "own:main"}\n'
            'packages = [{include = "own", from = "lib"}]\n'
            'dependencies = {python = "^3.9", click = "^8.1"}\n',
        },
    ],
    ids=["setup.py", "setup.cfg", "poetry"],
)
def test_older_manifests_say_the_same(files):
    python = detected(files | {"lib/own/__init__.py": '__version__ = "2.5"'}).request.python
    assert python.requires == ["click==8.*,>=8.1", "pytest"]
    [own] = python.own
    assert (own.version, own.paths) == ("2.5", ["lib"])
    assert own.entry_points == {"console_scripts": {"own": "own:main"}}


def test_a_manifest_saved_on_windows_reads_like_a_clean_one():
    text = pyproject(needs=["click"])
    saved = codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
    assert detected({"pyproject.toml": saved}) == detected({"pyproject.toml": text})


def test_compiled_requirements_need_no_day_and_name_what_they_include():
    files = {
        "requirements-dev.txt": f"-r deps/base.txt\npytest==8.0 \\\n  --hash=sha256:{HASH}\n",
        "deps/base.txt": "click==8.1\n  # via own\n-e git+https://me:secret@git.example/x#egg=x\n",
    }
    found = detected(files)
    assert list(found.request.python.files) == ["requirements-dev.txt", "deps/base.txt"]
    assert found.request.python.as_of is None
    assert found.warnings == ["This requirement is ignored: `-e git+https://...` in deps/base.txt."]
    files["deps/base.txt"] += "rich\n"
    assert detected(files).request.python.as_of == "2025-03-10"


def test_a_uv_workspace_links_its_members_and_says_what_cannot_be_installed():
    needs = ", ".join(f'{{ name = "{name}" }}' for name in ("part", "tool", "native"))
    lock = uv_package("own", needs=needs, source='editable = "."')
    lock += '[package.dev-dependencies]\ndev = [{ name = "pytest" }]\ndocs = [{ name = "x" }]\n'
    lock += uv_package("part", source='editable = "parts/one"') + uv_package("pytest")
    lock += uv_package("tool", source='git = "https://git.example/tool"')
    lock += uv_package("native", tag="cp312-cp312-win_amd64")
    files = {
        "uv.lock": lock,
        "pyproject.toml": pyproject(more='[tool.uv]\ndefault-groups = "all"'),
        "parts/one/pyproject.toml": pyproject("part"),
        "parts/one/src/part.py": "",
    }
    found = detected(files)
    python = found.request.python
    assert (python.groups, python.requires, python.as_of) == (["dev"], [], None)
    assert [(own.name, own.paths) for own in python.own] == [
        ("own", ["."]),
        ("part", ["parts/one/src"]),
    ]
    assert [warning.split(" on ")[0] for warning in found.warnings] == [
        "native is not installed: it has no wheel for Python 3.12",
        "tool is not installed: it comes from git, an address or a file.",
    ]


@pytest.mark.parametrize(
    ("allowed", "preferred", "expected"),
    [
        (">=3.9", "3.13", {}),
        (">=3.12.4", "", {}),
        (">=3.13", "", {"python": "3.13"}),
        (">=3.13", "3.14.1", {"python": "3.14"}),
        (">=3.9,<3.12", "", {"python": "3.11"}),
    ],
)
def test_another_python_is_asked_for_only_where_it_is_needed(allowed, preferred, expected):
    manifest = pyproject(more=f'requires-python = "{allowed}"')
    assert (
        detected({"pyproject.toml": manifest, ".python-version": preferred}).toolchain == expected
    )


@pytest.mark.parametrize(
    ("engines", "nvmrc", "expected"),
    [
        (">=18", "", None),
        ("^20.11 || >= 22.1", "lts/*", None),
        (">=18", "v20.11.0\r\n", "20"),
        (">=18 <23", "", "22"),
        ("18.x - 20.x", "", "20"),
        (">24", "", "26"),
    ],
)
def test_the_kit_brings_the_node_that_the_project_needs(engines, nvmrc, expected):
    found = detected({"package.json": {"engines": {"node": engines}}, ".nvmrc": nvmrc})
    assert (found.request.conda.get("nodejs"), found.toolchain) == (expected, {})


def test_a_pnpm_workspace_names_its_lock_its_own_packages_and_its_website():
    found = detected(
        {
            "package.json": {"private": True, "packageManager": "pnpm@10.1.0+sha512.ab"},
            "pnpm-workspace.yaml": {"packages": ["packages/*", "!packages/old"]},
            "packages/lib/package.json": {"name": "lib"},
            "packages/old/package.json": {"name": "old"},
            "packages/docs/package.json": {"name": "docs", "private": True},
            "pnpm-lock.yaml": pnpm_lock({".": {"lib1": "lib@1.0.0"}}, {"lib@1.0.0": {}}),
        }
    )
    node = found.request.node
    assert found.request.npm == {"pnpm": "10.1.0"}
    assert (list(node.files), node.as_of) == (["pnpm-lock.yaml"], None)
    assert (node.own, node.dev_only) == ({"lib": "packages/lib"}, ["packages/docs"])
    assert "replaced by links to /workspace: lib@1.0.0." in found.warnings[0]


@pytest.mark.parametrize(
    ("exports", "expected"),
    [
        ("./src/index.ts", None),
        ({"source": "./src/index.ts", "default": "./dist/index.js"}, ["npm", "run", "build"]),
    ],
)
def test_a_build_is_offered_where_it_writes_an_entry_file(exports, expected):
    files = {
        "package.json": {"name": "lib", "exports": exports, "scripts": {"build": "tsc"}},
        "src/index.ts": "",
    }
    assert detected(files).build == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("package-lock.json", {"lockfileVersion": 1}),
        ("package-lock.json", "<<<<<<< HEAD"),
        ("pnpm-lock.yaml", "lockfileVersion: 5.4"),
        ("pnpm-lock.yaml", "[" * 100_000),
        ("yarn.lock", ""),
    ],
    ids=["old npm", "conflict", "old pnpm", "deep", "yarn"],
)
def test_a_lock_that_cannot_be_used_gives_way_to_the_commits_day(name, content):
    found = detected({"package.json": {"dependencies": {"a": "github:x/a"}}, name: content})
    assert (list(found.request.node.files), found.request.node.as_of) == (
        ["package.json"],
        "2025-03-10",
    )
    assert found.warnings[0].startswith(name)
    assert found.warnings[1].startswith("a is not installed")


def test_a_broken_manifest_costs_only_its_own_language():
    found = detected({"pyproject.toml": "[project", "package.json": {}})
    assert (found.request.python, list(found.request.node.files)) == (None, ["package.json"])
    assert "pyproject.toml cannot be read" in found.warnings[0]
    assert detected({"main.go": ""}).request is None


_KEYS = ["name", "workspaces", "engines", "node", "dependencies", "packages", "node_modules/a"]
_KEYS += ["link", "resolved", "version", "integrity", "scripts", "build", "main", "bin"]
_VALUES = st.recursive(
    st.sampled_from([None, True, 1, "", "a", "../..", "1.0.0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS), inner),
    max_leaves=8,
)


@settings(max_examples=60)
@given(_VALUES, _VALUES)
def test_any_manifest_gives_a_request_or_a_warning(manifest, lock):
    files = {"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lock)}
    found = detected(files)
    assert found.request or found.warnings


def test_commands_that_need_the_network_are_named_and_prose_is_not():
    text = (
        "Use `gh pr view`, never `curl -O x`. We like tox and git push.\r\n"
        "`uv run --frozen pytest`, `ghost`\r\n"
        "```sh\r\npnpm test && git  push origin main\r\n$ uv run --frozen pre-commit run\r\n```"
    )
    assert unavailable_tools(text) == [
        "gh (it needs GitHub)",
        "git push (the project has no remote)",
    ]


def commands(files):
    tree = {path: File(text.encode()) for path, text in files.items()}
    return {check.name: " ".join(check.run) for check in checks_of(tree)}


def test_the_script_that_only_checks_is_preferred():
    scripts = {"lint": "biome lint --write .", "lint:check": "biome lint .", "test": "vitest"}
    assert commands({"package.json": "\ufeff" + json.dumps({"scripts": scripts})}) == {
        "lint": "npm run --silent lint:check"
    }


def test_a_recipe_says_how_a_tool_is_run_and_settings_fill_in_the_rest():
    found = commands(
        {
            "Justfile": "lint:\r\n  uv run --frozen mypy shop\r\n  uv run black . --check\r\n",
            "tox.ini": "deps =\n  flake8\n",
            ".github/workflows/ci.yml": "steps:\n  - run: mypy .\n  - run: black $(cat list)\n",
            "pyproject.toml": "[tool.ruff]\n[tool.mypy]\n",
        }
    )
    assert found == {
        "black": "black . --check",
        "mypy": "mypy shop",
        "ruff-check": "ruff check --force-exclude {files}",
    }


@pytest.mark.parametrize(
    "text", ["", "[]", '{"scripts": 3}', '{"scripts": {"lint": 1}}', "[" * 9999], ids=range(5)
)
def test_a_broken_manifest_gives_no_check(text):
    assert commands({"package.json": text}) == {}


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ({"lint": "biome lint .", "format": "biome check ."}, {"lint-and-format": "format"}),
        ({"lint": "biome ci", "format": "biome format --write ."}, {"lint-and-format": "lint"}),
        (
            {"lint": "eslint src", "fmt": "prettier -w . && npx eslint --fix ."},
            {"lint-and-format": "fmt"},
        ),
        (
            {"lint": "run-s a:* && pnpm tsc", "a:b": "npm run lint", "tsc": "tsc", "fmt": "dprint"},
            {"lint-and-types": "lint", "format": "fmt"},
        ),
        (
            {"lint": "biome lint .", "format": "biome check --linter-enabled=false ."},
            {"lint": "lint", "format": "format"},
        ),
        (
            {"lint": "eslint . && tsc --project=a.json", "tsc": "tsc --project=b.json"},
            {"lint": "lint", "types": "tsc"},
        ),
        (
            {"lint": "eslint . && tsc", "typecheck": "tsc && pnpm -r typecheck"},
            {"lint": "lint", "types": "typecheck"},
        ),
    ],
    ids=["zod", "linter formats", "chained", "called", "linter off", "other files", "workspace"],
)
def test_no_script_is_a_check_if_another_one_includes_it(scripts, expected):
    found = commands({"package.json": json.dumps({"scripts": scripts})})
    assert {name: run.split()[-1] for name, run in found.items()} == expected
