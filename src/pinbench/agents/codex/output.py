"""Reading Codex's output and session files: what a session used, how it ended, and its trace."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.agents.home import events_of, find
from pinbench.agents.protocol import Ending, Output, Report, Session
from pinbench.agents.settings import as_uuid
from pinbench.agents.stream import (
    MOST_MODELS,
    Account,
    Event,
    Splitter,
    as_name,
    as_object,
    as_objects,
    as_text,
    events,
    no_answer,
    read_inclusive_tokens,
    says,
    total_tokens,
    without,
)
from pinbench.agents.tracing import Action, content_text, cut, details
from pinbench.relay.provider import USED_UP
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage, Tokens, by_model

_FILES = ".codex/sessions/*/*/*/rollout-*.jsonl"
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_SKILL = re.compile(r"^- (\S{1,256}): .*\(file: ", re.MULTILINE)


@dataclass
class Thread:
    """The usage and state of one Codex thread (conversation), as its session file records them."""

    total: Tokens = field(default_factory=Tokens)
    models: dict[str, ModelUsage] = field(default_factory=dict)
    """Usage by model, from the records of single calls, which older versions do not write."""
    model: str | None = None
    """The model of its latest turn."""
    replies: int = 0
    """The number of the model's replies in its latest turn."""
    working: bool = False
    skills: list[str] | None = None
    longest_input: int = 0
    error: str = ""
    """The code of the error that ended its latest turn."""

    def read(self, event: Event, identity: str) -> None:
        payload = as_object(event.get("payload"))
        match event.get("type"), payload.get("type"):
            case "turn_context", _:
                self.model = as_name(payload.get("model")) or None
            # A forked thread starts with a copy of its parent's history.
            case "token_usage_record", _ if payload.get("thread_id") == identity:
                if len(self.models) < MOST_MODELS:
                    used = ModelUsage(tokens=read_usage(payload.get("usage")))
                    self.models = by_model([self.models, {as_name(payload.get("model")): used}])
            case "event_msg", "token_count":
                info = as_object(payload.get("info"))
                last = read_usage(info.get("last_token_usage"))
                self.longest_input = max(self.longest_input, last.total - last.output)
                total = read_usage(info.get("total_token_usage"))
                if total.total > self.total.total:
                    self.total, self.replies = total, self.replies + 1
            case "event_msg", "task_started":
                self.working, self.replies, self.error = True, 0, ""
            case "event_msg", "task_complete":
                self.working = False
                self.error = as_name(as_object(payload.get("error")).get("codex_error_info"))
            case "response_item", "message" if payload.get("role") == "developer":
                for block in as_objects(payload.get("content")):
                    if (text := as_text(block.get("text"))).startswith("<skills_instructions>"):
                        self.skills = _SKILL.findall(text) or None


def read_usage(usage: object) -> Tokens:
    return read_inclusive_tokens(usage, _COUNTS)


def _read_threads(home: Path) -> dict[str, Thread]:
    """Read every thread from HOME, by its id: the agent's own, and one for each subagent."""
    threads: dict[str, Thread] = {}
    for path in find(home, _FILES):
        identity = path.stem[-36:]
        for event in events_of(path):
            threads.setdefault(identity, Thread()).read(event, identity)
    return threads


# A failure comes as a sentence, with no status or code beside it.
_FAILURES: list[tuple[Ending, str]] = [
    ("usage-limit", USED_UP),
    ("rate-limit", r"status:? (429|503|529)|rate.?limit|overloaded|model is at capacity"),
    ("crashed", r"context window|context_length_exceeded"),
]
_REFUSAL = r"content_filter|content_policy_violation|violating our usage polic"
_REFUSAL_CODES = ("invalid_prompt", "cyber_policy", "bio_policy")


def read_report(session: Session, output: Output) -> Report:
    thread, message = None, ""
    end: Event = {}
    for event in events(output.stdout):
        item = as_object(event.get("item"))
        match event.get("type"):
            case "thread.started":
                thread = thread or as_uuid(event.get("thread_id"))
            case "item.completed" if item.get("type") == "agent_message":
                message = as_text(item.get("text"))
            case "turn.started":
                end = {}
            case "turn.completed" | "turn.failed":
                end = event
    if thread is None:
        return _not_started(session, no_answer(output))

    threads = _read_threads(session.home)
    longest_input = max((each.longest_input for each in threads.values()), default=0)
    main = threads.pop(thread, None)
    ending: Ending = "done"
    refused = False
    if not end:
        ending, message = "crashed", no_answer(output)
    elif end["type"] == "turn.failed":
        message = as_text(as_object(end.get("error")).get("message"))
        found = (kind for kind, words in _FAILURES if says(message, words))
        refused = says(message, _REFUSAL) or bool(main and main.error in _REFUSAL_CODES)
        ending = "done" if refused else next(found, "provider-error")

    total = _thread_total(main, read_usage(end.get("usage")), session.model)
    # Every figure counts from the thread's first start, failed ones included.
    carried = by_model(start.models or start.seen for start in session.earlier)
    own = without(by_model([total, *(other.models for other in threads.values())]), carried)
    # A subagent's tokens are only in its own file, which lacks a call that was cut off.
    settled = all(other.models and not other.working for other in threads.values())
    # A turn that was completed for no tokens was answered by a server that does not count them.
    counted = bool(own) if ending == "done" else main is not None
    # Codex does not count the reply that a content filter cut short.
    whole = bool(end) and own is not None and settled and counted and not refused
    return Report(
        ending,
        message.strip(),
        session_id=thread,
        models=own if whole else None,
        seen={} if whole else own or {},
        turns=main.replies if main else None,
        main_model=main.model if main and main.replies else None,
        mcp_servers=dict.fromkeys(session.mcp, "connected"),
        skills=main.skills if main else None,
        replies=main.replies if main else None,
        longest_input=longest_input or None,
        refused=refused,
    )


def _thread_total(recorded: Thread | None, stated: Tokens, model: str) -> Account:
    """Return the main thread's usage, from the stream if possible: the agent can edit the file."""
    recorded = recorded or Thread()
    total = stated if stated.total else recorded.total
    if total_tokens(recorded.models) == total:
        return recorded.models
    return {recorded.model or model: ModelUsage(tokens=total)} if total.total else {}


def _not_started(session: Session, why: str) -> Report:
    reasons = why.partition("required MCP servers failed to initialize")[2]
    states = {
        name: "failed" if re.search(rf"[:;] {re.escape(name)}: ", reasons) else "connected"
        for name in session.mcp
    }
    if "failed" in states.values():
        # The program itself is sound, so this is not a failure to start it.
        return Report("crashed", why, models={}, mcp_servers=states)
    return Report("not-started", why, models={})


_ACTIONS: dict[str, Action] = {
    "command_execution": "shell",
    "file_change": "edit",
    "mcp_tool_call": "mcp",
    "web_search": "web",
    "collab_tool_call": "subagent",
}


def read_trace(stdout: Path, report: Report) -> Iterator[TraceEvent]:
    if report.session_id:
        loaded = {
            "model": report.main_model,
            "skills": report.skills,
            "mcp_servers": report.mcp_servers,
        }
        yield TraceEvent(kind="context", details=details(loaded))
    started: set[str] = set()
    for event in events(stdout):
        item = as_object(event.get("item"))
        kind, call = as_name(item.get("type")), as_name(item.get("id"))
        match event.get("type"):
            case "error" if (text := cut(event.get("message"))).startswith("Reconnecting"):
                yield TraceEvent(kind="retry", text=text)
            case "item.started" if kind in _ACTIONS and kind != "web_search":
                started.add(call)
                yield from _calls(kind, item)
            case "item.completed" if kind in _ACTIONS:
                if call not in started:
                    yield from _calls(kind, item)
                started.discard(call)
                yield _result(item)
            case "item.completed" if kind == "agent_message":
                yield TraceEvent(kind="message", text=cut(item.get("text")))
            case "item.completed" if kind == "error":
                # It warns on every start about a flag that the adapter gives it.
                if not (text := cut(item.get("message"))).startswith("`--dangerously-bypass"):
                    yield TraceEvent(kind="error", text=text)


def _calls(kind: str, item: Event) -> Iterator[TraceEvent]:
    """Yield the trace event of a tool call, or one for each file that a patch changes."""
    tool = kind
    subjects: list[tuple[object, object]]
    match kind:
        case "file_change":
            subjects = [(change.get("path"), change) for change in as_objects(item.get("changes"))]
        case "mcp_tool_call":
            tool = f"mcp__{as_name(item.get('server'))}__{as_name(item.get('tool'))}"
            subjects = [(tool, item.get("arguments"))]
        case _:
            subjects = [(item.get("command") or item.get("query") or item.get("tool"), None)]
    for subject, given in subjects:
        yield TraceEvent(
            kind="tool-call",
            text=cut(subject),
            tool=tool,
            action=_ACTIONS[kind],
            call_id=as_name(item.get("id")),
            details=details(given),
        )


def _result(item: Event) -> TraceEvent:
    return TraceEvent(
        kind="tool-result",
        text=cut(item.get("aggregated_output"))
        or content_text(as_object(item.get("result")).get("content"))
        or cut(as_object(item.get("error")).get("message")),
        call_id=as_name(item.get("id")),
        failed=item.get("status") in ("failed", "declined"),
    )


class Progress:
    """Sees when Codex is finished: its latest turn has ended."""

    def __init__(self) -> None:
        self._splitter = Splitter()
        self.finished = False

    def feed(self, chunk: bytes) -> None:
        for event in self._splitter.feed(chunk):
            if event.get("type") in ("turn.started", "turn.completed", "turn.failed"):
                self.finished = event["type"] != "turn.started"
