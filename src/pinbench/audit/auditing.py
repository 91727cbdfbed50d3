"""Auditing a repository: one pass over its logged sessions, and the advice that follows from it."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from pinbench.agents.logs import LoggedSession
from pinbench.agents.registry import repo_agents
from pinbench.audit.adherence import CheckTally, shown_rule
from pinbench.audit.costs import PartTallies, Totals, priced
from pinbench.audit.history import History
from pinbench.audit.quotes import safe
from pinbench.audit.result import Adherence, Advice, Audit, StaleReference
from pinbench.audit.sessions import read_sessions
from pinbench.audit.version import Touched, Version
from pinbench.errors import RefusedError, count, listed, some
from pinbench.harness.detect import harness_paths
from pinbench.harness.stale import stale_references
from pinbench.harness.trees import Tree
from pinbench.harness.work_tree import (
    MOST_FILES_WITHOUT_GIT,
    git_of,
    is_ignored,
    work_tree,
    work_trees,
)
from pinbench.rules.work import work_of
from pinbench.spec.folder import printable
from pinbench.spec.rules_file import RulesFile


def audit(top: Path, rules: RulesFile, logs: Path | None = None) -> Audit:
    """Audit the repository at `top`, with its agents' own logs or with all those under `logs`."""
    if logs is not None and not logs.exists():
        raise RefusedError(f"--logs: {logs} does not exist. Name a folder of session logs.")
    skipped: Counter[str] = Counter()
    return audit_sessions(top, rules, read_sessions(work_trees(top), logs, skipped), skipped)


def audit_sessions(
    top: Path, rules: RulesFile, sessions: Iterable[LoggedSession], skipped: Counter[str]
) -> Audit:
    """Audit sessions that come oldest first. `skipped` is read once they have all come."""
    sessions = iter(sessions)
    first = list(islice(sessions, 1))
    today = Version(work_tree(top))
    files = {check.rule.file for check in rules.checks if check.rule}
    history = History(top, today, first[0].started if first else None, files)
    checks = [CheckTally(check, history) for check in rules.checks]
    parts, totals, agents, times = PartTallies(history), Totals(), Counter[str](), []
    ignored = cache(partial(is_ignored, git_of(top)))
    for session in chain(first, sessions):
        agents[session.agent] += 1
        skipped.update(session.skipped)
        times += [session.started] if session.started else []
        calls, touched = [priced(call) for call in session.calls], Touched(session)
        totals.add(calls)
        parts.add(session, calls, touched)
        if checks:
            work = work_of(
                session.events, session.edits, is_continued=session.is_continued, is_ignored=ignored
            )
            for check in checks:
                check.add(session, work, touched)
    is_listed_whole = git_of(top) is not None or len(today.tree) < MOST_FILES_WITHOUT_GIT
    return Audit(
        repository=printable(str(top)),
        sessions=agents.total(),
        agents=dict(agents.most_common()),
        first_session=min(times, default=None),
        last_session=max(times, default=None),
        adherence=[check.result() for check in checks],
        not_checked=[shown_rule(rule) for rule in rules.without_check],
        parts=parts.result(),
        calls=totals.spent.calls,
        unpriced_calls=totals.spent.unknown,
        cost_usd=totals.spent.cost_usd,
        usage=totals.usage(),
        subagent_tokens=totals.subagent_tokens,
        stale=list(_stale(top, today.tree)) if is_listed_whole else [],
        skipped={safe(reason, 100): number for reason, number in skipped.most_common() if number},
        notes=list(_notes(top, history, agents, is_listed_whole=is_listed_whole)),
    )


def _stale(top: Path, tree: Tree) -> Iterator[StaleReference]:
    git, harness = git_of(top), {path: tree[path] for path in harness_paths(tree)}
    for each in stale_references(harness, tree):
        # Ignored folders are not listed, and an ignored file need not be there.
        if each.kind != "path" or not is_ignored(git, each.text.removeprefix("./")):
            file, text = printable(each.file), safe(each.text)
            yield StaleReference(file=file, line=each.line, kind=each.kind, text=text)


def _notes(
    top: Path, history: History, agents: Iterable[str], *, is_listed_whole: bool
) -> Iterator[str]:
    if not history.today.files:
        yield "There is no instruction file that an agent loads, such as CLAUDE.md or AGENTS.md."
    elif git_of(top) is None:
        yield "There is no git history that can be read, so nothing shows when a rule was added."
    elif history.head is None:
        yield "There is no commit yet, so nothing shows when a rule was added."
    for agent in agents if history.today.files else ():
        if not ((loading := history.today.loading(agent)).always or loading.scoped):
            known = repo_agents()[agent]
            yield (
                f"{known.title} loads none of the instruction files, so their rules do not count "
                f"in its sessions. It reads {known.instruction_files[0]}."
            )
    if not is_listed_whole:
        yield f"Only the folder's first {MOST_FILES_WITHOUT_GIT:,} files were listed."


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
    """Return what to do next, which is never to delete a rule: logs cannot justify that.

    `rules` and `logs` are the audit's options, which the advised commands repeat.
    """
    place = [] if Path.cwd().is_relative_to(top) else [str(top)]
    place += ["--rules", str(rules)] if rules else []
    return [*_about_rules(audit, place, logs), *_study(audit, top)]


def _about_rules(audit: Audit, place: list[str], logs: Path | None) -> Iterator[Advice]:
    if proposed := sum(each.proposed and not each.text_is_gone for each in audit.adherence):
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
    file, known = parts[0].file or "", repo_agents()
    readers = (each for each in audit.agents if file.endswith(known[each].instruction_files))
    agent = next(chain(readers, audit.agents), "claude-code")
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
