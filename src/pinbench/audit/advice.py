"""What to do after an audit. It never advises deleting a rule, which logs cannot justify."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from pinbench.audit.result import Adherence, Advice, Audit
from pinbench.errors import count, listed, some
from pinbench.harness.work_tree import git_of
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


def next_steps(
    audit: Audit, top: Path, rules: Path | None = None, logs: Path | None = None
) -> list[Advice]:
    """Return the advice. `rules` and `logs` are the audit's options, which its commands repeat."""
    place = [] if Path.cwd().is_relative_to(top) else [str(top)]
    place += ["--rules", str(rules)] if rules else []
    return [*_about_rules(audit, place, logs), *_study(audit, top)]


def _about_rules(audit: Audit, place: list[str], logs: Path | None) -> Iterator[Advice]:
    if proposed := sum(each.proposed for each in audit.adherence):
        text = f"Confirm or reject {count(proposed, 'proposed check')}. A proposal can be wrong."
        source = ["--logs", str(logs)] if logs else []
        yield Advice(text=text, commands=[_command("rules", *place, *source)])
    if audit.sessions and len(audit.not_checked) > len(audit.adherence):
        rules = count(len(audit.not_checked), "rule")
        text = f"Have your model draft checks for {rules} with none. It shows the price first."
        yield Advice(text=text, commands=[_command("rules", "draft", *place)])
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
    git, names = git_of(top), [each.name for each in parts[:_MOST_NAMED]]
    if not names or git is None or git.head_is_unborn:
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


def _command(*words: str) -> str:
    return printable(shlex.join(["pinbench", *words]))
