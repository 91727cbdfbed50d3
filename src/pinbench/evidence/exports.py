"""The export formats: CSV, a Markdown summary for a pull request, and Harbor's ATIF."""

import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pinbench.analysis.headline import is_setback
from pinbench.analysis.model import Comparison
from pinbench.analysis.rows import SCRIPTED_NOTICE, Row
from pinbench.analysis.summary import Summary
from pinbench.errors import RefusedError, count, listing, plain_digits
from pinbench.evidence.secrets import keys_in, scan_export
from pinbench.report.leaderboard import without_excerpts
from pinbench.report.sections import sections_of
from pinbench.report.spreadsheet import csv_text
from pinbench.report.stored import Stored
from pinbench.report.tables import Section, Table, bullets, document, table, text
from pinbench.report.text import advice_blocks
from pinbench.report.verdict_tables import metric_text
from pinbench.report.words import cost_text, effect_text, pool_text, verdict_text
from pinbench.scoring.tally import NO_SOURCE_CHANGE
from pinbench.store.records import DamagedError, write_atomically
from pinbench.store.runs import StoredRun
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import Part, Tokens

VERSION = "ATIF-v1.8"

_NOTE = (
    "Written by pinbench from its trace, which cuts long texts and holds no reasoning. "
    "Tokens and cost are given for the whole run."
)
_ROW_FIELDS = {
    *("scenario", "arm", "model", "repetition", "outcome", "loss"),
    *("passed", "total", "resolved", "rewards", "retries", "flags"),
}

Json = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """An export format: its file name in a publication, its description and its writer."""

    file: str
    about: str
    write: Callable[[Summary, Sequence[Row], str | None, Sequence[str]], str]
    """Takes also the label and its reasons, which only `publish` has: it checks the evidence."""


class Trajectories(Part):
    """What `export atif --json` prints."""

    format: str = "atif"
    execution: str
    notice: str | None
    files: list[str]

    def text(self) -> str:
        wrote = f"Wrote {count(len(self.files), 'file')} to {Path(self.files[0]).parent}"
        return "\n".join(filter(None, [wrote, self.notice]))


def refuse_secrets(stored: Stored, texts: Iterable[tuple[str, str]], workspace: Path) -> None:
    """Search an export's named texts as `publish` does, and raise an error if one has a secret."""
    keys = keys_in(os.environ, None)
    for build in stored.execution.builds.values():
        others = build.campaign.get("providers")
        providers = [*others.values()] if isinstance(others, dict) else []
        for provider in [build.campaign.get("provider"), *providers]:
            if isinstance(provider, dict):
                keys |= keys_in(os.environ, str(provider.get("key_variable")))
    pins = (stored.workspace or workspace) / "pins"
    scan_export(texts, keys, pins / f"{stored.name.partition('/')[0]}.harmless.txt")


def write_trajectories(stored: Stored, folder: Path, workspace: Path = Path()) -> Trajectories:
    """Write each scored run's ATIF trajectory to RUN.json in `folder`, or none if one leaks."""
    if folder.exists() and not folder.is_dir():
        raise RefusedError(f"{folder} is a file. Name a folder: each run gets a file in it.")
    if not stored.rows:
        raise RefusedError(f"{stored.name} has no scored run yet. To make some: pinbench campaign")
    # Each is built twice, so that only one is in memory at a time.
    refuse_secrets(stored, _trajectories(stored), workspace)
    files = []
    for name, content in _trajectories(stored):
        files.append(folder / name)
        write_atomically(files[-1], content.encode(), durable=False)
    notice = next((row.notice for row in stored.rows if row.notice), None)
    return Trajectories(execution=stored.name, notice=notice, files=list(map(str, files)))


def _trajectories(stored: Stored) -> Iterator[tuple[str, str]]:
    runs = {run.record.id: run for run in stored.execution.runs.values()}
    for row in stored.rows:
        if row.run not in runs:
            raise DamagedError(stored.execution.folder, f"runs/{row.run} is missing")
        text = json.dumps(trajectory(runs[row.run], row), indent=1, allow_nan=False)
        yield f"{runs[row.run].folder.name}.json", f"{text}\n"


def trajectory(run: StoredRun, row: Row) -> Json:
    """Build a run's ATIF trajectory. Like the row's cost, it covers the attempts that count."""
    steps = [
        each for step in run.steps for each in steps_of(_events(run, step.number), step.number)
    ]
    steps = steps or [{"source": "system", "message": f"No step was finished: {row.loss}"}]
    name, _, version = run.record.agent.partition(" ")
    least = plain_digits(row.cost_at_least_usd, 6)
    between = f"lies between {least} and {plain_digits(row.cost_usd, 6)}"
    known = f"is at least {least}" if row.cost_is_unknown else between
    bound = (
        f"The cost is not known, so total_cost_usd is left out: it {known} USD. "
        "The tokens may be too few."
    )
    return {
        "schema_version": VERSION,
        "session_id": row.run,
        "agent": {"name": name, "version": version, "model_name": row.model},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "notes": " ".join(filter(None, [row.notice, bound if row.cost_is_bound else None, _NOTE])),
        "final_metrics": {**_totals(row), "total_steps": len(steps)},
        "extra": row.model_dump(mode="json", include=_ROW_FIELDS)
        | {"scripted": row.notice == SCRIPTED_NOTICE},
    }


def _totals(row: Row) -> Json:
    # The row's own `tokens` leave out other models under rules v1, while its cost has them all.
    tokens = sum((used.tokens for used in row.models.values()), Tokens())
    counts = {
        "total_prompt_tokens": tokens.input + tokens.cache_read + tokens.cache_write,
        "total_cached_tokens": tokens.cache_read,
        "total_completion_tokens": tokens.output,
    }
    return {
        **(counts if tokens.total else {}),
        **({} if row.cost_is_bound else {"total_cost_usd": row.cost_usd}),
        "extra": {
            "cache_write_tokens": tokens.cache_write,
            "cost_is_bound": row.cost_is_bound,
            "cost_at_least_usd": row.cost_at_least_usd,
            "cost_at_most_usd": None if row.cost_is_unknown else row.cost_usd,
            **row.model_dump(mode="json", include={"models", "setup"}),
        },
    }


def _events(run: StoredRun, step: int) -> Iterator[TraceEvent]:
    attempt = run.attempts[(run.snapshots[step].attempt or 0) - 1]
    path = attempt.folder / "trace.jsonl"
    try:
        with path.open("rb") as file:
            yield from map(TraceEvent.model_validate_json, file)
    except (FileNotFoundError, ValidationError):
        raise DamagedError(
            path, "it is missing, or one of its lines is not a trace event"
        ) from None


def steps_of(events: Iterable[TraceEvent], number: int) -> list[Json]:
    """Convert the trace of one scenario step to ATIF steps, still without `step_id`.

    An ATIF step is a message with its tool calls and their results.
    """
    steps: list[Json] = []
    calls: dict[str | None, tuple[Json, str]] = {}
    # Some agents give no id, start theirs again in each session, or give one to several calls.
    ids = (f"call_{number}_{made}" for made in itertools.count(1))
    takes_calls, last_said = False, None

    def begin(source: str, event: TraceEvent, message: str) -> None:
        extra: Json = {"scenario_step": number, "kind": event.kind}
        extra |= {"subagent": True} if event.subagent else {}
        steps.append({"source": source, "message": message, "extra": extra})

    for event in events:
        if event.kind == "tool-call":
            if not takes_calls or steps[-1]["extra"].get("subagent", False) != event.subagent:
                begin("agent", event, "")
            takes_calls, call = True, next(ids)
            steps[-1].setdefault("tool_calls", []).append(_tool_call(event, call))
            calls[event.call_id] = steps[-1], call
        elif event.kind == "tool-result" and event.call_id and event.call_id in calls:
            step, call = calls[event.call_id]
            result = {"source_call_id": call, "content": event.text}
            results = step.setdefault("observation", {"results": []})["results"]
            results.append(result | {"extra": {"failed": event.failed}})
            takes_calls = False
        elif event.kind == "message":
            begin("agent", event, event.text)
            takes_calls, last_said = True, event.text
        elif event.kind != "final" or event.text != last_said:
            sources = {"prompt": "user", "approval": "user", "final": "agent"}
            begin(sources.get(event.kind, "system"), event, event.text)
            more = event.model_dump(include={"details", "failed"}, exclude_defaults=True)
            steps[-1]["extra"] |= more
            takes_calls, last_said = False, None
    return steps


def _tool_call(event: TraceEvent, call: str) -> Json:
    subject = {"shell": "command", "read": "path", "edit": "path"}.get(event.action or "")
    return {
        "tool_call_id": call,
        "function_name": event.tool or "unknown",
        "arguments": event.details or ({subject: event.text} if subject else {}),
        "extra": {"action": event.action, "subject": event.text, "id": event.call_id},
    }


_MOST_ROWS, _MOST_NOTES, _MOST_SECTION_ROWS = 20, 10, 50


def summary_text(
    summary: Summary, rows: Sequence[Row], label: str | None = None, reasons: Sequence[str] = ()
) -> str:
    return document(_blocks(summary, rows, label, reasons))


def label_lines(label: str | None, reasons: Sequence[str]) -> Iterator[str]:
    """Yield the Markdown paragraphs that say whether a result is internal or reviewable."""
    if reasons:
        yield "**Internal.** Do not cite this as a reproducible result:"
        yield bullets(reasons)
    elif label:
        yield (
            "**Reviewable.** The evidence is complete, the model was real and named, and the arms "
            "were interleaved."
        )


def _blocks(
    summary: Summary, rows: Sequence[Row], label: str | None, reasons: Sequence[str]
) -> Iterator[str | None]:
    analysis = summary.analysis
    yield f"### {text(summary.campaign)}, execution {summary.execution}"
    yield from label_lines(label, reasons)
    yield summary.notice and f"> {summary.notice}"
    yield from advice_blocks(analysis.advice, summary.budget)
    yield bullets(analysis.headline)
    shown = [each for each in analysis.comparisons if is_setback(each)]
    shown += [each for each in analysis.comparisons if each.primary and not is_setback(each)]
    costs = {_place(each): each for each in analysis.comparisons if each.name == "cost"}
    several = len({each.model for each in shown}) > 1

    def judged(each: Comparison | None) -> str:
        if each is None:
            return "not measured"
        return f"{effect_text(each, summary.budget)}: {verdict_text(each.verdict)}"

    body = [
        [
            f"{each.arm} against {each.against}",
            pool_text(each) + (f" on {each.model}" if several else ""),
            " and ".join(str(side.n if side else 0) for side in (each.value, each.against_value))
            + (" (preliminary)" if each.preliminary else ""),
            metric_text(each) + (", primary" if each.primary else ", secondary"),
            judged(each),
            judged(costs.get(_place(each))),
        ]
        for each in shown[:_MOST_ROWS]
    ]
    yield table(Table(["Arms", "Scenarios", "Runs", "Metric", "Effect", "Cost"], body))
    if any(each.interval for each in (*shown, *costs.values())):
        yield "In brackets: 95% intervals. Only the primary metric's verdict was planned ahead."
    if len(shown) > _MOST_ROWS:
        yield f"The report has {len(shown) - _MOST_ROWS} more of these."
    # A pull request is public, so it quotes no hidden test and no transcript.
    for section in sections_of(without_excerpts(summary), rows):
        yield from _briefly(section) if section.in_summary else ()
    notes = [each.text for each in analysis.deviations if each.kind != "scripted"]
    yield bullets([*notes, *summary.warnings], _MOST_NOTES)
    models = ", ".join(each.model for each in analysis.costs)
    spent = cost_text(summary.spending.total, summary.budget)
    on_models = f" on {models}" if models else ""
    yield text(
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} scored, "
        f"{_failures(len(analysis.losses), rows)}, by {summary.agent}{on_models}, under rules "
        f"{summary.rules}. Spent: {spent} at API prices."
    )
    if flagged := sum(bool(row.flags.keys() - {NO_SOURCE_CHANGE}) for row in rows):
        yield f"The report has warnings about {count(flagged, 'run')}."


def _briefly(section: Section) -> Iterator[str]:
    yield f"#### {text(section.title)}"
    for block in section.brief or section.blocks:
        if isinstance(block, str):
            yield text(block)
            continue
        yield table(Table(block.head, block.body[:_MOST_SECTION_ROWS]))
        if more := len(block.body[_MOST_SECTION_ROWS:]):
            yield f"The report has {more} more of these."


def _failures(losses: int, rows: Sequence[Row]) -> str:
    """Describe the runs that were lost or changed no source file.

    A run that did nothing is no loss, but "0 losses" would read as if all had gone well.
    """
    idle = sum(NO_SOURCE_CHANGE in row.flags for row in rows)
    lost = f"with {losses} {'loss' if losses == 1 else 'losses'}"
    if not idle:
        return lost
    return f"of which {idle} changed no source file" + (f", {lost}" if losses else "")


def _place(each: Comparison) -> tuple[str | None, ...]:
    return each.model, each.arm, each.against, each.collection, each.category


FORMATS = {
    "csv": Format(
        "results.csv",
        "A line for each run, for a spreadsheet.",
        lambda summary, rows, label, reasons: csv_text(rows, label),
    ),
    "summary": Format("summary.md", "A short Markdown summary, for a pull request.", summary_text),
}


def find_format(name: str) -> Format:
    if name not in FORMATS:
        choices = [f"{known:<9}{each.about}" for known, each in FORMATS.items()]
        choices.append("atif     A trajectory for each run, in Harbor's format.")
        raise RefusedError(listing(f"There is no format {name!r}. Choose one of these:", choices))
    return FORMATS[name]
