import json

import pytest

from pinbench.drafts.draft import File
from pinbench.mining.languages import checks_of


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
