"""Adding the leaderboard to a summary, with its fingerprint and excerpts from traces and logs."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pinbench.analysis.error_rate import looks_of
from pinbench.analysis.headline import broken_sentences, ranking_sentences
from pinbench.analysis.leaderboard import (
    Conduct,
    Failure,
    Fingerprint,
    Leaderboard,
    boards_of,
    has_leaderboard,
    has_passed,
)
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count, listed
from pinbench.pinning.inputs import Lines
from pinbench.running.access import STAND_IN
from pinbench.running.context import Context
from pinbench.spec.workspace import QUALITY_SCORERS
from pinbench.store.records import digest
from pinbench.store.redaction import Redactor
from pinbench.store.runs import StoredRun
from pinbench.store.trace import TraceEvent

TASKS = "task subset"

_HEAD, _TAIL = 150, 300
_NAMED_APART = ("agent.kind", "agent.version", "sandbox")
_ABOUT_THE_MODEL = ("model ", "provider.", "providers.")
_QUALITY = re.compile(rf"scoring/({'|'.join(sorted(QUALITY_SCORERS))})(:|$)")


def fingerprint_of(
    lines: Lines, *, agent: str, sandbox: str, tools: Collection[str]
) -> Fingerprint:
    """Hash the pins that all lines of a leaderboard share. Labels and repeats do not count.

    `tools` are the tools that the agent's sessions offered.
    """
    read = {
        name: (value, reach)
        for name, (value, reach) in lines.items()
        if reach.nodes not in ("report", "new runs")
        and sandbox in reach.sandboxes
        and name not in _NAMED_APART
        and not name.startswith((*_ABOUT_THE_MODEL, "hold-out "))
        and not _QUALITY.match(name)
    }

    def hashed(names: Collection[str]) -> str:
        return digest({name: read[name][0] for name in names})[:12]

    by_task = grouped(read, lambda name: read[name][1].scenario)
    tasks = {task: hashed(by_task[task]) for task in sorted(filter(None, by_task))}
    parts = {
        "agent": agent,
        "tools": ", ".join(sorted(tools)) or "not reported by the agent",
        "permissions": f"no approval asked, inside {sandbox}",
        TASKS: f"{count(len(tasks), 'task')}, {digest(tasks)[:12]}",
        "arms": ", ".join(sorted(m[1] for n in lines if (m := re.fullmatch(r"arms/([^/:]+)", n)))),
    }
    for part, names in sorted(grouped(by_task.get(None, ()), _part_of).items()):
        value = read[names[0]][0]
        is_setting = names == [part] and not re.fullmatch(r"[0-9a-f]{64}", value)
        parts[part] = value if is_setting else hashed(names)
    return Fingerprint(hash=digest(parts)[:12], parts=parts, tasks=tasks)


def _part_of(pin: str) -> str:
    if arm := re.match(r"arms/[^/:]+", pin):
        return arm[0]
    owner, is_package, _ = pin.partition(": ")
    return f"{owner} packages" if is_package else pin


def with_leaderboard(
    summary: Summary, context: Context, rows: Sequence[Row], lines: Lines, *, logs: Path
) -> Summary:
    """Add the campaign's leaderboard, if it has one. Test logs are quoted from under `logs`."""
    spec = context.campaign.spec
    if not has_leaderboard(spec):
        return summary
    stored = {run.record.id: run for run in context.execution.runs.values()}
    conduct = {row.run: _conduct(stored[row.run]) for row in rows}
    superseded = {each.run for each in summary.superseded}
    mishaps = {
        (stored[each.run].record.model, each.arm): _short(each.detail or each.outcome)
        for each in summary.mishaps
        if each.run not in superseded and each.outcome not in ("interrupted", "killed")
    }
    looks = looks_of(context.campaign, context.execution, rows).comparison
    boards = list(boards_of(context.campaign, rows, conduct, mishaps, looks))
    tools = {tool for each in conduct.values() for tool in each.tools}
    leaderboard = Leaderboard(
        suite=spec.suite.name if spec.suite else None,
        is_ranked=spec.compare == "models",
        fingerprint=fingerprint_of(
            lines, agent=summary.agent, sandbox=context.environment.sandbox, tools=tools
        ),
        boards=boards,
        failures=[
            _failure(row, conduct[row.run], logs)
            for row in rows
            if row.loss or (row.total and not has_passed(row))
        ],
        skipped=spec.suite.skipped if spec.suite else {},
    )
    headline = summary.analysis.headline
    if leaderboard.is_ranked:
        headline = [sentence for board in boards for sentence in ranking_sentences(board)]
    analysis = summary.analysis.model_copy(update={"headline": headline + broken_sentences(boards)})
    notices = [summary.notice, _stand_ins(rows), spec.suite.notice if spec.suite else None]
    notice = " ".join(filter(None, notices)) or None
    return summary.model_copy(
        update={"leaderboard": leaderboard, "analysis": analysis, "notice": notice}
    )


def _stand_ins(rows: Sequence[Row]) -> str | None:
    labels = list(dict.fromkeys(row.label or row.model for row in rows if STAND_IN in row.flags))
    if not labels:
        return None
    return (
        f"A server on the same machine answered for {listed(labels)}. If it was scripted, this "
        "result is no evidence about any model."
    )


def _conduct(run: StoredRun) -> Conduct:
    tools: set[str] = set()
    edits = failed = retries = 0
    for attempt in (each for each in run.attempts if each.counts):
        awaited: set[str | None] = set()
        for event in _events(attempt.folder / "trace.jsonl"):
            if event.kind == "context" and not event.subagent:
                offered = event.details.get("tools")
                tools.update(map(str, offered) if isinstance(offered, list) else ())
            elif event.kind == "tool-call" and event.action == "edit":
                edits += 1
                awaited.add(event.call_id)
            elif event.kind == "tool-result" and event.call_id in awaited and event.failed:
                failed += 1
                awaited.remove(event.call_id)
            retries += event.kind == "retry"
    sessions = [session for step in run.steps for session in step.work.sessions]
    said = _short(sessions[-1].message) if sessions else ""
    return Conduct(frozenset(tools), edits, failed, retries, said)


def _events(trace: Path) -> Iterator[TraceEvent]:
    for line in trace.read_bytes().splitlines() if trace.is_file() else ():
        with suppress(ValidationError):  # `verify` names a damaged trace.
            yield TraceEvent.model_validate_json(line)


def _failure(row: Row, conduct: Conduct, logs: Path) -> Failure:
    endings = [step.outcome.replace("-", " ") for step in row.steps if step.outcome != "completed"]
    said = []
    for tally in (each for each in (row.suites or {}).values() if each.failed):
        log = logs / tally.log
        text = log.read_bytes().decode(errors="replace") if log.is_file() else ""
        why, _, output = f"\n{text}".partition("\n--- output\n")
        # A manifest's grader is wrapped, and the wrapper's exit code is not the command's.
        why = why.removeprefix("\n--- grader\nIt exited with 1.")
        details = re.sub(r"\n--- (.+)", r" \1:", why).strip()
        said.append(details or f"Failed: {', '.join(tally.failed[:5])}. {output}")
    if row.resolved is False and not (row.suites or row.loss):
        said.append(row.flags.get("grade", "Not resolved."))
    return Failure(
        run=row.run,
        task=row.scenario,
        label=row.label or row.model,
        arm=row.arm,
        status=row.loss or (endings[-1] if endings else "failed"),
        grader=_short(" ".join(said)),
        agent=conduct.last_words,
    )


def _short(text: str) -> str:
    """Shorten text to its start and end on one line. Secrets are redacted first, while whole."""
    line = " ".join(Redactor([]).clean(text).split())
    return line if len(line) <= _HEAD + _TAIL else f"{line[:_HEAD]} ... {line[-_TAIL:]}"
