"""Auditing a repository: one pass over its logged sessions, which only reads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from pinbench.agents.logs import LoggedSession
from pinbench.audit.adherence import CheckTally, shown_rule
from pinbench.audit.costs import PartTallies, Totals, priced
from pinbench.audit.history import History
from pinbench.audit.quotes import safe
from pinbench.audit.result import Audit, StaleReference
from pinbench.audit.scope import Touched
from pinbench.audit.sessions import read_sessions
from pinbench.audit.version import Version
from pinbench.errors import RefusedError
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
    for session in chain(first, sessions):
        agents[session.agent] += 1
        skipped.update(session.skipped)
        times += [session.started] if session.started else []
        calls, touched = [priced(call) for call in session.calls], Touched(session)
        totals.add(calls)
        parts.add(session, calls, touched)
        if checks:
            work = work_of(session.events, session.edits)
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
        notes=list(_notes(top, history, is_listed_whole=is_listed_whole)),
    )


def _stale(top: Path, tree: Tree) -> Iterator[StaleReference]:
    git, harness = git_of(top), {path: tree[path] for path in harness_paths(tree)}
    for each in stale_references(harness, tree):
        # Ignored folders are not listed, and an ignored file need not be there.
        if each.kind != "path" or not is_ignored(git, each.text.removeprefix("./")):
            file, text = printable(each.file), safe(each.text)
            yield StaleReference(file=file, line=each.line, kind=each.kind, text=text)


def _notes(top: Path, history: History, *, is_listed_whole: bool) -> Iterator[str]:
    if not history.today.files:
        yield "There is no instruction file that an agent loads, such as CLAUDE.md or AGENTS.md."
    elif git_of(top) is None:
        yield "There is no git history that can be read, so nothing shows when a rule was added."
    elif history.head is None:
        yield "There is no commit yet, so nothing shows when a rule was added."
    if not is_listed_whole:
        yield f"Only the folder's first {MOST_FILES_WITHOUT_GIT:,} files were listed."
