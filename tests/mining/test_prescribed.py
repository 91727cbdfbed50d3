"""Which commands a harness prescribes, what they need, and which packages provide that."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.agents.registry import repo_agents
from pinbench.drafts.draft import File
from pinbench.instructions.prescribed import prescriptions_in
from pinbench.mining.languages.protocol import Files
from pinbench.mining.prescribed.checking import PackageChooser, Prescriber
from pinbench.mining.prescribed.needs import needs_of
from pinbench.spec.arm import ArmSpec
from support.bench import Lab
from support.projects import DAY, as_bytes, pyproject, uv_package

PROJECT = {
    "package.json": {
        "scripts": {
            "prelint": "cross-env A=1 oxlint",
            "lint": "run-s lint:* && npm run lint",
            "lint:js": "eslint . | tee log",
            "ship": "fly deploy",
        }
    },
    "web/package.json": {"name": "site", "scripts": {"lint": "stylelint a.css"}},
    "Makefile": (
        "RUN := uv run\nall: tidy\ntidy check: first\n\t@$(RUN) isort \\\n\t  .\n"
        "\t$(UNSET) x\nfirst:\n\t-mypy $$PWD $(shell ls)\nship:\n\tfly deploy\n"
    ),
    "docs/Makefile": "BUILD ?= sphinx-build\n%: Makefile\n\t$(BUILD) -M $@\n",
    "docs/requirements.txt": "# Docs\nfuro==1.0\n-e ..\n",
    "justfile": 'tool := "ruff"\n@fix *args: first\n  {{tool}} format {{args}}\nfirst:\n  yapf\n',
    "bin/check": "#!/bin/sh\nsay() { echo; }\nsay\nflake8\ncommand -v bandit && bandit .\n",
}


def tree_of(files):
    return {path: File(as_bytes(path, content)) for path, content in files.items()}


def needed(text, not_needed=(), file="AGENTS.md"):
    needs = needs_of(prescriptions_in(file, text), Files(tree_of(PROJECT)), not_needed)
    return " ".join(n.name if n.kind == "program" else f"{n.kind}:{n.name}" for n in needs)


@pytest.mark.parametrize(
    ("command", "needs"),
    [
        ("uv run --frozen black .", "uv black"),
        ("uv run --group docs --with rich -m mkdocs", "uv group:docs package:rich module:mkdocs"),
        ("uv sync --extra cli", "uv extra:cli"),
        ("uvx --from cogapp cog -r", "uvx cog"),
        ("CI=1 timeout 9 python3 -m pytest --cov=a", "python3 module:pytest module:pytest_cov"),
        ("pip install -U pip -e '.[a,b]'", "pip extra:a extra:b"),
        ("pip install -r docs/requirements.txt", "pip package:furo"),
        ("poetry run mypy <file>", "poetry mypy"),
        ("uv run <command>", "uv"),
        (".venv/bin/ruff check", "ruff"),
        ("npx -y @biomejs/biome@2 check", "npx npx:biome"),
        ("pnpm exec tsc -b && pnpm vitest run", "pnpm tsc vitest"),
        ("npm run lint -- --fix", "npm oxlint run-s eslint tee"),
        ("pnpm --filter site lint", "pnpm stylelint"),
        ("cd web && yarn lint", "cd yarn stylelint"),
        ("npm run gone", "npm"),
        ("make", "make uv isort mypy"),
        ("make -j2 check V=1", "make uv isort mypy"),
        ("cd docs\nmake html", "cd make sphinx-build"),
        ("just fix", "just ruff yapf"),
        ("./bin/check", "flake8"),
        ("gh pr view | jq .title", "jq"),
        ("cat <<E\nsome words\nE\necho 'two\nmore lines'", "cat echo"),
    ],
)
def test_a_command_needs_what_it_really_starts(command, needs):
    assert needed(f"```bash\n{command}\n```\n") == needs


@pytest.mark.parametrize(
    "text",
    [
        "Run `black .` when you are done.",
        "\ufeff# Style\r\n\r\nFormat with `black`.\r\n",
        "- Format: `black .`",
        "| Format | `black .` |\n|---|---|",
        "Never commit without running `black .`",
        "Don't forget to run\n`black .`",
        "Do not run `yapf -i`; use `black .`",
        "Don't use `yapf -i`, use `black .`",
        "Use `black .`, not `yapf -i` or `ruff format`.",
        "Use `black .` instead of `yapf -i`. We also like `ruff` and `the rest`.",
        "If it does not look right, `black .` mends it. `yapf -i` is forbidden.",
        "Never run:\n\n- `yapf -i`\n- `ruff format`\n\nThen:\n\n    black .\n",
        "## Don't\n\n- Run `yapf -i`\n\n### More\n\n`ruff format`\n\n## Do\n\n`black .`",
        "```sh\n# Wrong\nyapf -i\n\n# Right\nblack .\nruff format  # never\n```",
        "```console\n$ black .\nreformatted a.py\n```",
        "```\nblack .\nsome output\n```\n```python\nmypy = 1\n```",
        "CI runs `mypy .` later. <!-- `ruff check` -->\n\n~~~sh\nblack .\n~~~",
        "❌ `yapf -i`\n\n✅ `black .`",
    ],
)
def test_what_is_forbidden_or_only_mentioned_is_not_needed(text):
    assert needed(text) == "black"


def test_a_command_that_is_not_needed_is_named_by_its_first_words_at_any_depth():
    text = "Run `make ship`, `npm run ship` and `uv run black .`"
    assert needed(text) == "make fly npm uv black"
    assert needed(text, ["fly"]) == "make npm uv black"
    assert needed(text, ["make ship", "npm run ship", "black"]) == "uv"


def test_a_nested_manual_speaks_of_its_folder_and_a_skill_of_the_root():
    assert needed("`npm run lint`", file="web/AGENTS.md") == "npm stylelint"
    assert needed("Now: !`./bin/check --all`", file=".claude/skills/a/SKILL.md") == "flake8"


def test_an_arm_from_init_prescribes_what_its_agent_loads_and_no_more():
    files = {"CLAUDE.md": "Run `black .`\n\n@README.md\n", ".cursor/rules/a.md": "Run `yapf -i`"}
    spec = ArmSpec(format=1, role="harness", parts=[{"name": "all", "paths": ["/CLAUDE.md"]}])
    project = tree_of({"README.md": "```sh\nproduct --help\nmypy .\n```\n"})
    for agent, names in (
        (repo_agents()["claude-code"], ["black", "mypy"]),
        (None, ["black", "yapf"]),
    ):
        found = Prescriber("arm", spec, tree_of(files), written_for=agent).prescriptions(project)
        assert [need.name for need in needs_of(found, Files(project))] == names


PIECES = ["`", "```sh\n", "\n", "- ", "# ", "uv run", "uvx", "npx", "pnpm", "make", "python -m"]
PIECES += ["--with", "-C", "--", "exec", "cd", "..", "/", "@", "a", "'", "<<E", "\\", "$", "never"]


@settings(derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(["", "```sh\n"]))
def test_any_text_can_be_read(pieces, start):
    text = start + " ".join(pieces)
    assert all(need.rpartition(":")[2] in text for need in needed(text).split()[:1])


def provided(text, files, today=None):
    tree = tree_of(files)
    provider = PackageChooser(
        [*prescriptions_in("AGENTS.md", text)], [], {}, tree_of(today or files)
    )
    needs, added = provider.dependencies(tree, str(DAY), {}, "2026-02-01")
    return needs.request, added


def test_a_locked_tool_comes_from_the_smallest_group_that_has_it():
    root = uv_package("own", source='editable = "."') + (
        '[package.dev-dependencies]\ndev = [{ name = "pytest" }]\ntidy = [{ name = "black" }]\n'
        'all = [{ name = "black" }, { name = "furo" }]\n'
    )
    lock = "version = 1\n" + root + "".join(map(uv_package, ["pytest", "black", "furo"]))
    files = {"pyproject.toml": pyproject(), "uv.lock": lock}
    request, added = provided("`uv run black .`, `uv run pytest -q`", files)
    assert (request.python.groups, request.python.requires) == (["dev", "tidy"], [])
    assert added == ["the group tidy"]
    request, _ = provided("`uvx some.py`, `uvx ruff@0.9.1 check`, `uv run --group all x`", files)
    assert (request.python.groups, request.python.requires) == (["all", "dev"], ["ruff==0.9.1"])
    assert request.python.as_of == "2026-02-01"


def test_no_package_is_guessed_from_an_unknown_name_or_added_twice():
    own = pyproject(needs=["mypy"], more='[project.scripts]\nblack = "own:main"')
    text = "`uv run black .`, `uv run mypy .`, `uv run shipit now`, `uvx tox -e a`"
    assert provided(text, {"pyproject.toml": own})[1] == []
    today = {"pyproject.toml": pyproject(more='[dependency-groups]\nship = ["shipit"]')}
    assert provided(text, {"pyproject.toml": own}, today)[1] == ["shipit"]


def test_a_node_project_gets_the_tools_that_it_does_not_list():
    listed = {"@changesets/cli": "^2", "typescript": "^5"}
    files = {"package.json": {"devDependencies": listed, "scripts": {"fmt": "prettier -w ."}}}
    text = "`npx changeset add`, `npx tsc -b`, `yarn fmt`, `npx knip@5 .`, `uvx ruff check`, `rg a`"
    request, _ = provided(text, files)
    assert request.npm == {"yarn": "1", "prettier": "latest", "knip": "5"}
    assert (request.conda, request.python.requires) == ({"ripgrep": "*"}, ["ruff"])


@pytest.mark.parametrize(("settings", "major"), [('version: "2"', "2"), ("run: {}", "1")])
def test_a_taskfile_is_followed_to_the_linter_that_its_settings_are_for(settings, major):
    tasks = "tasks:\n  lint: {deps: [fmt], cmds: ['golangci-lint run {{.A}}']}\n  fmt: gofumpt .\n"
    files = {"Taskfile.yml": f"{tasks}  ship: [jq .]\n", ".golangci.yml": settings}
    request, _ = provided("`task lint`", files)
    assert request.conda == {"go-task": "*", "golangci-lint": major, "gofumpt": "*"}
    assert provided("`task lint`", {})[1] == []


def test_an_arm_written_by_hand_is_checked_too_but_only_while_runs_are_due(tmp_path, bubblewrap):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "ruled"])
    manual = "Run `python -m json.tool a`, `python -m absent`, `npx absent` and `tox -e a`.\n"
    manual += "Run `shop --init`.\n"
    lab.write({"scenarios/single/seed/cmd/shop/main.go": "package main\n"})
    arm = {"format": 1, "role": "harness", "manual": "manual.md"}
    lab.write({"arms/ruled/arm.yaml": arm, "arms/ruled/manual.md": manual})
    refused = lab.campaign(expect=2)
    assert [line.rpartition("`: ")[2] for line in refused.err.splitlines() if "`: " in line] == [
        "tox cannot work: it downloads its own environments (single)",
        "the Python module absent is not installed (single)",
        "absent is not installed (single)",
    ]
    assert (refused.agents, lab.build("check").code) == (0, 2)
    lab.set(commands_not_needed=["tox", "absent"])
    assert lab.campaign().agents == 2
    lab.set(commands_not_needed=[])
    assert lab.campaign().agents == 0
