import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.harness.detect import harness_paths
from pinbench.harness.stale import stale_references
from support.real_git import Link
from support.stocktaking import hooks, skill, tree_of


def split(harness, project):
    assert harness_paths(tree_of(harness | project)) == set(harness)


def test_every_agents_own_files_are_harness_at_any_depth():
    names = [
        *("CLAUDE.md", "AGENTS.md", "src/AGENTS.md", ".claude/settings.json", ".mcp.json"),
        *(".codex/config.toml", ".agents/skills/a/SKILL.md", ".cursorrules", "GEMINI.md"),
        *("docs/.cursor/rules.mdc", ".github/copilot-instructions.md"),
    ]
    others = ["src/__init__.py", "docs/agents.md", "docs/claude.md", ".github/workflows/claude.yml"]
    split(dict.fromkeys(names, "x"), dict.fromkeys(others, "x"))


def test_what_is_shipped_stays():
    project = {
        "lib/__init__.py": "",
        "lib/.agents/skills/use/SKILL.md": skill("use"),
        "web/package.json": {"files": ["dist", ".claude"]},
        "web/.claude/commands/go.md": "Go.",
        "tests/fixtures/app/CLAUDE.md": "A sample.",
    }
    split({"CLAUDE.md": "See [it](lib/.agents/skills/use/SKILL.md)."}, project)


def test_what_only_the_harness_leads_to_goes_with_it():
    harness = {
        "CLAUDE.md": "@notes/a.md. [b](notes/b.md#top) [r](README.md) [g](guide/g.md) "
        "[s](docs/s.md) [code](src/x.py) @package.json `@notes/span.md`",
        "notes/a.md": "[c](c.md)",
        "notes/b.md": "[back](a.md)",
        "notes/c.md": "",
        ".claude/settings.json": hooks(Stop=['"$CLAUDE_PROJECT_DIR"/bin/stop.sh', "bin/lint.sh"]),
        "bin/stop.sh": "",
    }
    project = {
        "README.md": "See [the guide](guide/g.md).",
        "guide/g.md": "",
        "mkdocs.yml": "",
        "docs/s.md": "",
        "src/x.py": "",
        "package.json": {"scripts": {"lint": "bin/lint.sh"}},
        "bin/lint.sh": "",
        "notes/span.md": "",
        ".github/workflows/bot.yml": "prompt: read notes/a.md",
    }
    split(harness, project)


def test_an_import_is_read_in_its_markdown_context():
    harness = {
        "CLAUDE.md": "**@guide/x.md** @guide/link.md\n\n    @guide/code.md\n",
        "guide/x.md": "",
        "guide/link.md": Link("real.md"),
        "guide/real.md": "",
        ".claude/commands/go.md": "Follow @guide/steps.md",
        "guide/steps.md": "",
    }
    split(harness, {"guide/code.md": ""})


def test_links_go_with_what_they_point_at():
    harness = {
        "CLAUDE.md": Link("meta/rules.md"),
        "meta/rules.md": "",
        "RULES": Link("CLAUDE.md"),
        ".claude/skills": Link("../kit"),
        "kit/a/SKILL.md": "",
        "AGENTS.md": Link("README.md"),
        ".cursorrules": Link(".cursorrules"),
    }
    split(harness, {"README.md": "", "ABOUT": Link("README.md")})


PROJECT = {
    "package.json": {"scripts": {"build": "", "test:unit": ""}},
    "Makefile": "all lint: deps\n\tdo\n",
    "pyproject.toml": "[project.optional-dependencies]\nFast_io=[]\n[dependency-groups]\ndocs=[]",
    ".gitignore": "dist/\n",
    "src/core/a.py": "",
    "scripts/here.sh": "",
}


def stale(text, file="CLAUDE.md"):
    found = stale_references(tree_of({file: text}), tree_of(PROJECT))
    return [(each.line, each.kind, each.text) for each in found]


@pytest.mark.parametrize(
    ("line", "kind", "text"),
    [
        ("Run `scripts/gone.sh --all`.", "path", "scripts/gone.sh"),
        ("See [this](docs/gone.md#x).", "path", "docs/gone.md"),
        ("**@notes/gone.md**", "path", "notes/gone.md"),
        ("`CI=1 npm run check`", "script", "npm run check"),
        ("`pnpm build && pnpm test:all`", "script", "pnpm test:all"),
        ("`make docs`", "target", "make docs"),
        ("`pip install -e '.[fast-io,test]'`", "extra", "test"),
        ("`uv sync --group lint`", "group", "lint"),
    ],
)
def test_what_is_gone_is_named_with_its_line(line, kind, text):
    assert stale(f"\ufeff# Rules\r\n\r\n{line}\r\n") == [(3, kind, text)]


def test_shell_blocks_and_hooks_are_read_and_other_code_is_not():
    assert stale("```sh\n$ make gone # make sure\n```\n```py\nopen('src/x.py')\n```") == [
        (2, "target", "make gone")
    ]
    settings = hooks(Stop=['"$CLAUDE_PROJECT_DIR"/scripts/gone.sh'])
    assert stale(settings, ".claude/settings.json") == [(8, "path", "scripts/gone.sh")]


@pytest.mark.parametrize(
    "line",
    [
        "`core/a.py`, `src/core/a.py:12`, `src/core/`, `./scripts/here.sh`",
        "`origin/main`, `zod/mini`, `application/json`, `src/**/*.py`, `src/<name>.py`",
        "`src/dist/out.js`, `src/foo.py`, [web](https://example.invalid/a.md), @someone",
        "    @notes/gone.md",
        "Create `src/later.py`. Please make sure of it.",
        "`pnpm vitest run`, `pnpm install`, `pnpm test:unit`, `make lint`, `uv run --group docs x`",
    ],
)
def test_no_false_alarm(line):
    assert stale(line) == []


@given(st.lists(st.sampled_from([*"`@[]()/.\n <!->#\\\0", "```", "..", "src", "a.md", "make "])))
def test_any_text_can_be_read(pieces):
    text = "".join(pieces)
    assert harness_paths(tree_of({"CLAUDE.md": text, **PROJECT})) == {"CLAUDE.md"}
    assert all(1 <= line <= text.count("\n") + 1 for line, _, _ in stale(text))
