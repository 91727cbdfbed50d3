"""The agents that `init --from-repo` knows, and their folders in a project."""

import posixpath
from dataclasses import dataclass

from pinbench.errors import RefusedError
from pinbench.spec.problems import shown, suggest


@dataclass(frozen=True)
class Habits:
    """Where one version of an agent looks. `loading.py` has the rules by which it loads."""

    kind: str
    title: str
    version: str
    model: str
    skills: tuple[str, ...]
    hooks: str
    servers: str
    rules: str | None = None


CLAUDE_CODE = Habits(
    "claude-code",
    "Claude Code",
    "2.1.358",
    "claude-sonnet-5-6",
    skills=(".claude/skills",),
    hooks=".claude/settings.json",
    servers=".mcp.json",
    rules=".claude/rules",
)
CODEX = Habits(
    "codex",
    "Codex",
    "0.177.3",
    "gpt-5.5",
    skills=(".agents/skills", ".codex/skills"),
    hooks=".codex/hooks.json",
    servers=".codex/config.toml",
)


def habits_of(kind: str) -> Habits:
    known = {habits.kind: habits for habits in (CLAUDE_CODE, CODEX)}
    if kind not in known:
        raise RefusedError(
            f"--agent: what {shown(kind)} loads from a repository is not known. "
            f"{suggest(kind, known)}"
        )
    return known[kind]


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
