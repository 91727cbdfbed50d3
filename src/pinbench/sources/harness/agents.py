"""Where each agent looks for a project's harness. docs/your-repository.md has the table."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

import yaml

from pinbench.errors import RefusedError
from pinbench.sources.harness.links import imported
from pinbench.sources.harness.trees import Tree, file_at, seen_under, text_of
from pinbench.spec.problems import shown, suggest

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Habits:
    """What one version of an agent loads."""

    kind: str
    title: str
    version: str
    model: str
    manuals: tuple[tuple[str, ...], ...]
    """It loads all those of the first set that the project has any of."""
    skills: tuple[str, ...]
    hooks: str
    servers: str
    import_hops: int = 0
    rules: str | None = None
    commands: str | None = None
    subagents: str | None = None
    most_bytes: int | None = None
    """Where it cuts its manual."""


CLAUDE_CODE = Habits(
    "claude-code",
    "Claude Code",
    "2.1.358",
    "claude-sonnet-5-6",
    manuals=(("CLAUDE.md", ".claude/CLAUDE.md"), ("AGENTS.md",)),
    skills=(".claude/skills",),
    hooks=".claude/settings.json",
    servers=".mcp.json",
    import_hops=4,
    rules=".claude/rules",
    commands=".claude/commands",
    subagents=".claude/agents",
)
CODEX = Habits(
    "codex",
    "Codex",
    "0.177.3",
    "gpt-5.5",
    manuals=(("AGENTS.override.md",), ("AGENTS.md",)),
    skills=(".agents/skills", ".codex/skills"),
    hooks=".codex/hooks.json",
    servers=".codex/config.toml",
    most_bytes=32_768,
)


def habits_of(kind: str) -> Habits:
    known = {habits.kind: habits for habits in (CLAUDE_CODE, CODEX)}
    if kind not in known:
        raise RefusedError(
            f"--agent: what {shown(kind)} loads from a repository is not known. "
            f"{suggest(kind, known)}"
        )
    return known[kind]


def root_manuals(tree: Tree, habits: Habits) -> list[str]:
    """The manuals that the agent opens at its start, by the paths that it opens."""
    found = ([path for path in names if file_at(tree, path)] for names in habits.manuals)
    return next(filter(None, found), [])


def rules_of(tree: Tree, habits: Habits) -> dict[str, list[str]]:
    """Each rule's real file, with the patterns of the files that bring it in, if any."""
    seen = seen_under(tree, habits.rules) if habits.rules else {}
    rules = {}
    for real in (real for path, real in seen.items() if path.endswith(".md")):
        paths = front_matter(text_of(tree[real]))[0].get("paths") or []
        rules[real] = [str(each) for each in (paths if isinstance(paths, list) else [paths])]
    return rules


def always_loaded(tree: Tree, habits: Habits) -> list[str]:
    """The real files that every request carries whole, in order."""
    starts = [file_at(tree, path) or path for path in root_manuals(tree, habits)]
    starts += [rule for rule, patterns in rules_of(tree, habits).items() if not patterns]
    hops: dict[str, int] = {}

    def load(path: str, left: int) -> None:
        if hops.get(path, -1) < left:
            hops[path] = left
            for target in imported(tree, path) if left else ():
                load(target, left - 1)

    for start in starts:
        load(start, habits.import_hops)
    return list(hops)


def front_matter(text: str) -> tuple[dict[str, Any], str]:
    """A file's settings and the rest. Agents accept lines that are not quite YAML."""
    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        # An alias can stand for a value of any size.
        has_alias = any(isinstance(token, yaml.AliasToken) for token in yaml.scan(match[1]))
        fields = None if has_alias else yaml.load(match[1], Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        fields = dict(re.findall(r"^([\w-]+):[ \t]*(.*)$", match[1], re.MULTILINE))
    return fields, text[match.end() :]


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
