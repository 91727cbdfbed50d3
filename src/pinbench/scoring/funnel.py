"""Trace evaluation: did the agent retrieve the evidence, mean the right edit, and apply it?"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from pinbench.agents.stream import CUT, events
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.scoring.derived import Derived
from pinbench.spec.scenario import TraceEval
from pinbench.spec.text import decoded
from pinbench.store.records import Record, digest
from pinbench.store.runs import StoredRun
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import Part

VERSION = 2

# The names by which a case asks for a kind of tool. wstack's adapter has the same ones, and they
# are repeated on purpose: a tool that it learns must not change a stored score unnoticed.
READING = frozenset(
    {"read", "grep", "search", "glob", "find", "codebase_search", "codebase_lsp_search"}
)
EDITING = frozenset(
    {"edit", "write", "replace", "patch", "multiedit", "multi_edit", "str_replace", "apply_patch"}
)
_SILENT_AGENTS = ("command", "reference")
_SHELL = frozenset({"bash", "exec", "shell"})
_WRITES = re.compile(
    r"(?<![\d=>-])>>?\s*(?!/dev/null|&)[\w./'\"$]|\b(sed|perl)\b[^|;&\n]{0,200}\s-\w*i"
    r"|\b(tee|patch|apply_patch|git apply|write_text|writeFileSync)\b|\.write\("
)


class Funnel(Part):
    """Whether a run found the evidence, attempted the right edit, and applied it.

    Each stage is judged alone. A report counts it only among the runs that passed those before.
    """

    retrieval: bool
    intent: bool
    application: bool


class FunnelRecord(Record):
    """derived/funnels/KEY.json: the result of evaluating one run's trace."""

    funnel: Funnel | None
    """The stages that the run passed. None only in a record of version 1."""


@dataclass
class Call:
    """A tool call, with all that is known of its input and its result."""

    event: TraceEvent
    inputs: list[str]
    outputs: list[str] = field(default_factory=list)
    failed: bool | None = None
    """Whether the call failed. None if the trace has no result for it."""

    def is_one_of(self, tools: Sequence[str]) -> bool:
        """Whether the call uses one of these tools, or another that does the same job."""
        names, action = set(map(plain_name, tools)), self.event.action
        is_shell = action == "shell"
        edits = action == "edit" or (is_shell and _WRITES.search(self.event.text))
        return bool(
            not names
            or plain_name(self.event.tool or "") in names
            or (names & _SHELL and is_shell)
            or (names & READING and (action == "read" or is_shell))
            or (names & EDITING and edits)
        )


def plain_name(tool: str) -> str:
    return tool.lower().replace("-", "_")


def funnel_of(derived: Derived, case: TraceEval | None, run: StoredRun) -> Funnel | None:
    if (
        case is None
        or derived.context.campaign.spec.agent_for(run.record.model).kind in _SILENT_AGENTS
    ):
        return None
    read = [[step.work.files, step.snapshot.tree] for step in run.steps]
    key = digest(["funnel", VERSION, case.retrieval, case.intent, read])

    def make() -> FunnelRecord:
        return FunnelRecord(funnel=judge(case, list(_calls_of(derived, run))))

    return derived.get("funnels", key, FunnelRecord, make).funnel


def judge(case: TraceEval, calls: Sequence[Call]) -> Funnel:
    """Decide which stages the calls pass, in any order. With no calls, every stage fails."""
    done = [call for call in calls if call.failed is False]
    meant = [
        call
        for call in calls
        if call.is_one_of(case.intent.tools)
        if all(_holds(call.inputs, marker) for marker in case.intent.input_contains)
    ]
    return Funnel(
        retrieval=all(
            any(call.is_one_of(each.tools) and _holds(call.outputs, each.contains) for call in done)
            for each in case.retrieval
        ),
        intent=bool(meant),
        application=any(call.failed is False for call in meant),
    )


def calls_in(trace: Sequence[TraceEvent]) -> list[Call]:
    calls: list[Call] = []
    waiting: dict[tuple[bool, str | None], list[Call]] = {}
    for event in trace:
        place = event.subagent, event.call_id
        if event.kind == "tool-call":
            whole = json.dumps(event.details, ensure_ascii=False, separators=(",", ":"))
            calls.append(Call(event, [event.text, whole, *strings_in(event.details)]))
            waiting.setdefault(place, []).append(calls[-1])
        for call in waiting.pop(place, []) if event.kind == "tool-result" else ():
            call.outputs, call.failed = [event.text], event.failed
    return calls


def strings_in(value: JsonValue) -> Iterator[str]:
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list):
            waiting += reversed(list(item.values() if isinstance(item, dict) else item))


def _holds(texts: Sequence[str], marker: str) -> bool:
    return any(marker in text for text in texts)


def _calls_of(derived: Derived, run: StoredRun) -> Iterator[Call]:
    for step in run.steps:
        if step.snapshot.attempt is None or "trace.jsonl" not in step.work.files:
            continue
        folder = run.attempts[step.snapshot.attempt - 1].folder
        calls = calls_in([TraceEvent.model_validate(e) for e in events(folder / "trace.jsonl")])
        _make_whole(calls, sorted(folder.glob("stdout-*.txt")))
        for call in calls:
            if call.event.tool == "file_change":
                # Codex names the file that a patch changed, and not the patch.
                path = call.event.text.removeprefix(f"{WORKSPACE}/")
                content = derived.context.execution.snapshots.read(step.snapshot.tree, path)
                call.inputs.append(decoded(content or b""))
        yield from calls


def _make_whole(calls: Sequence[Call], streams: Sequence[Path]) -> None:
    """Restore the long texts that the trace shortened, by finding their ends in the raw output."""
    cut = {
        (parts[0], parts[-1]): texts
        for call in calls
        for texts in (call.inputs, call.outputs)
        for parts in map(CUT.split, texts)
        if len(parts) > 1
    }
    starts = {start[:100] for start, _ in cut}
    for stream in streams if cut else ():
        for text in (t for event in events(stream) for t in strings_in(event) if t[:100] in starts):
            for (start, end), texts in cut.items():
                if text.startswith(start) and text.endswith(end):
                    texts.append(text)
