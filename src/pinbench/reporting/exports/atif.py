"""ATIF, Harbor's format for trajectories: one for each current run, from its neutral traces."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pinbench.analysis.rows import SCRIPTED_NOTICE, Row
from pinbench.errors import RefusedError, count
from pinbench.reporting.stored import Stored
from pinbench.store.files import write_atomically
from pinbench.store.records import DamagedError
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


class Trajectories(Part):
    """What `export atif --json` prints."""

    format: str = "atif"
    execution: str
    notice: str | None
    files: list[str]

    def text(self) -> str:
        wrote = f"Wrote {count(len(self.files), 'file')} to {Path(self.files[0]).parent}"
        return "\n".join(filter(None, [wrote, self.notice]))


def write_trajectories(stored: Stored, folder: Path) -> Trajectories:
    """RUN.json for each row."""
    if folder.exists() and not folder.is_dir():
        raise RefusedError(f"{folder} is a file, and there is one for each run. Name a folder.")
    if not stored.rows:
        raise RefusedError(f"{stored.name} has no scored run yet. To make some: pinbench campaign")
    runs, files = {run.record.id: run for run in stored.execution.runs.values()}, []
    for row in stored.rows:
        if row.run not in runs:
            raise DamagedError(stored.execution.folder, f"runs/{row.run} is missing")
        text = json.dumps(trajectory(runs[row.run], row), indent=1, allow_nan=False)
        files.append(folder / f"{runs[row.run].folder.name}.json")
        write_atomically(files[-1], f"{text}\n".encode(), durable=False)
    notice = next((row.notice for row in stored.rows if row.notice), None)
    return Trajectories(execution=stored.name, notice=notice, files=list(map(str, files)))


def trajectory(run: StoredRun, row: Row) -> Json:
    """Of the attempts that count, as the row's cost is."""
    steps = [
        each for step in run.steps for each in steps_of(_events(run, step.number), step.number)
    ]
    steps = steps or [{"source": "system", "message": f"No step was finished: {row.loss}"}]
    name, _, version = run.record.agent.partition(" ")
    least = f"{row.cost_at_least_usd:g}"
    between = f"lies between {least} and {row.cost_usd:g}"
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
        "notes": " ".join(filter(None, [row.notice, bound * row.cost_is_bound, _NOTE])),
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
        raise DamagedError(path, "it is missing, or a line of it is no event") from None


def steps_of(events: Iterable[TraceEvent], number: int) -> list[Json]:
    """The events of one of the scenario's steps, as ATIF's steps, with no `step_id` yet."""
    folding = _Folding(number)
    for event in events:
        folding.add(event)
    return folding.steps


@dataclass
class _Folding:
    """A message and the calls that follow it are one step. A result joins the step of its call."""

    number: int
    steps: list[Json] = field(default_factory=list)
    _open: Json | None = None
    """The step that further calls belong to."""
    _calls: dict[str, tuple[Json, str]] = field(default_factory=dict)
    _made: int = 0
    _last_said: str | None = None

    def add(self, event: TraceEvent) -> None:
        if event.kind == "tool-call":
            self._call(event)
        elif event.kind == "tool-result" and event.call_id in self._calls:
            step, call = self._calls[event.call_id]
            result = {"source_call_id": call, "content": event.text}
            results = step.setdefault("observation", {"results": []})["results"]
            results.append(result | {"extra": {"failed": event.failed}})
            self._open = None
        elif event.kind == "message":
            self._open, self._last_said = self._step("agent", event, event.text), event.text
        elif event.kind != "final" or event.text != self._last_said:
            sources = {"prompt": "user", "approval": "user", "final": "agent"}
            step = self._step(sources.get(event.kind, "system"), event, event.text)
            step["extra"] |= event.model_dump(include={"details", "failed"}, exclude_defaults=True)
            self._open = self._last_said = None

    def _call(self, event: TraceEvent) -> None:
        if self._open is None or self._open["extra"].get("subagent", False) != event.subagent:
            self._open = self._step("agent", event, "")
        # Some agents give no id, start theirs again in each session, or give one to several calls.
        self._made += 1
        call = f"call_{self.number}_{self._made}"
        subject = {"shell": "command", "read": "path", "edit": "path"}.get(event.action or "")
        self._open.setdefault("tool_calls", []).append(
            {
                "tool_call_id": call,
                "function_name": event.tool or "unknown",
                "arguments": event.details or ({subject: event.text} if subject else {}),
                "extra": {"action": event.action, "subject": event.text, "id": event.call_id},
            }
        )
        if event.call_id:
            self._calls[event.call_id] = self._open, call

    def _step(self, source: str, event: TraceEvent, message: str) -> Json:
        extra: Json = {"scenario_step": self.number, "kind": event.kind}
        extra |= {"subagent": True} if event.subagent else {}
        self.steps.append({"source": source, "message": message, "extra": extra})
        return self.steps[-1]
