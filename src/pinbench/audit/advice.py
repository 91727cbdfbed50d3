"""What to do after an audit. It never advises deleting a rule, which logs cannot justify."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from pinbench.audit.result import Adherence, Advice, Audit
from pinbench.errors import count, listed, some
from pinbench.spec.folder import printable

_OFTEN_SESSIONS, _OFTEN_SHARE = 3, 0.2
"""A rule is often broken from so many sessions on, if they are this share of those it arose in."""
_MOST_NAMED = 3

_HOOKS = {
    "never-ran": "a PreToolUse hook can refuse the command",
    "instead": "a PreToolUse hook can refuse the wrong command",
    "paths": "a PreToolUse hook can refuse the edit",
    "pattern": "a PostToolUse hook can check each edit",
    "paired": "a Stop hook can check the changed files",
    "ran": "a Stop hook or git's pre-commit hook can run the command",
    "read": "a SessionStart hook can print the file",
    "skill": "a UserPromptSubmit hook can name the skill",
    "message": "a PreToolUse hook or git's commit-msg hook can refuse the text",
}


def next_steps(audit: Audit, top: Path, *, has_commits: bool) -> list[Advice]:
    return [*_about_rules(audit, top), *(_study(audit, top) if has_commits else ())]


def _about_rules(audit: Audit, top: Path) -> Iterator[Advice]:
    if proposed := sum(each.proposed for each in audit.adherence):
        text = f"Confirm or reject {count(proposed, 'proposed check')}. A proposal can be wrong."
        yield Advice(text=text, commands=[_command("rules", *_unless_here(top))])
    if audit.sessions and len(audit.not_checked) > len(audit.adherence):
        rules = count(len(audit.not_checked), "rule")
        text = f"Have your model draft checks for {rules} with none. It shows the price first."
        yield Advice(text=text, commands=[_command("rules", "draft", *_unless_here(top))])
    often = sorted(filter(_is_often_broken, audit.adherence), key=lambda each: -each.broken)
    for each in often[:_MOST_NAMED]:
        rate = f"broken in {each.broken} of {each.arose}"
        yield Advice(text=f"Enforce {each.label}, {rate}: {_HOOKS[each.kind]}.")
    if gone := [each.label for each in audit.adherence if each.text_is_gone]:
        yield Advice(text=f"Update `rule` in the rules file, as the text is gone: {some(gone)}.")
    if audit.stale:
        yield Advice(text=f"Correct {count(len(audit.stale), 'stale reference')}.")


def _is_often_broken(check: Adherence) -> bool:
    is_often = check.broken >= max(_OFTEN_SESSIONS, _OFTEN_SHARE * check.arose)
    return is_often and not check.text_is_gone


def _study(audit: Audit, top: Path) -> Iterator[Advice]:
    # A study tests only what is committed.
    parts = [each for each in audit.parts if each.tokens and each.dated_by != "file time"]
    if not (names := [each.name for each in parts[:_MOST_NAMED]]):
        return
    which = "costliest" if parts[0].cost_usd else "largest"
    agent = next(iter(audit.agents), "claude-code")
    workspace = str(top.with_name(f"{top.name}-bench") if top.name else Path("~/bench"))
    options = ["--budget", "100", *(["--agent", agent] if agent != "claude-code" else [])]
    yield Advice(
        text=f"Test whether the {which} parts help: {listed(names)}. "
        "`init` is free, and `study` asks before it spends.",
        commands=[
            _command("init", workspace, "--from-repo", str(top), *options),
            _command("-C", workspace, "study"),
        ],
    )


def _unless_here(top: Path) -> list[str]:
    return [] if Path.cwd().is_relative_to(top) else [str(top)]


def _command(*words: str) -> str:
    return printable(shlex.join(["pinbench", *words]))
