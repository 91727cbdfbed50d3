"""Reading Claude Code's output: what a session used, how it ended, and its trace."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pinbench.agents.home import events_of, find
from pinbench.agents.inspection import missing_programs
from pinbench.agents.protocol import Ending, Output, Report, Session
from pinbench.agents.settings import as_uuid, session_to_resume
from pinbench.agents.stream import (
    MOST_MODELS,
    Account,
    Event,
    Splitter,
    as_amount,
    as_count,
    as_name,
    as_names,
    as_object,
    as_objects,
    as_text,
    commonest,
    events,
    less,
    most,
    no_answer,
    read_tokens,
    says,
    total_tokens,
    without,
)
from pinbench.agents.tracing import Action, content_text, cut, details, tool_call
from pinbench.relay.provider import LIMITED, USED_UP
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage, Tokens, by_model

API_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
_CLI = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_OPEN_CALLS = 1000
_MOST_TASKS = 1000


class Calls:
    """Counts the model's replies and their tokens. Each block repeats its reply's id and usage."""

    def __init__(self) -> None:
        self.count = 0
        self.longest_input = 0
        self.main: Counter[str] = Counter()
        self.tokens: dict[str, Tokens] = {}
        self._open: dict[str, tuple[str, Tokens]] = {}

    def add(self, message: Event, *, subagent: bool) -> None:
        call, model = as_name(message.get("id")), as_name(message.get("model"))
        if model in ("", "<synthetic>"):
            return
        if call not in self._open:
            if model not in self.tokens and len(self.tokens) >= MOST_MODELS:
                return
            if len(self._open) >= _OPEN_CALLS:
                del self._open[next(iter(self._open))]
            self._open[call] = (model, Tokens())
            self.count += 1
            if not subagent:
                self.main[model] += 1
        self.update(call, message.get("usage"))

    def update(self, call: str, usage: object) -> None:
        """Raise a reply's token counts to a later figure for the same reply."""
        if call in self._open:
            model, before = self._open[call]
            now = most(before, read_tokens(usage, API_COUNTS))
            self._open[call] = (model, now)
            self.longest_input = max(self.longest_input, now.total - now.output)
            self.tokens[model] = self.tokens.get(model, Tokens()) + (less(now, before) or Tokens())


class Results:
    """The usage in a stream's `result` events, of which there may be several."""

    def __init__(self) -> None:
        self.own: Account | None = {}
        """The usage of this start alone, if this version of Claude Code reports it."""
        self.total: Account | None = None
        """The running total, which may or may not include the session's earlier starts."""
        self.main_loop = Tokens()
        """This start's tokens, without subagents, side calls or a call that broke the cap."""

    def add(self, result: Event, model: str) -> None:
        since = _account(result.get("model_usage_since_last_result"))
        if self.own is None or since is None or len(self.own) > MOST_MODELS:
            self.own = None
        else:
            self.own = by_model([self.own, since])
        tokens = read_tokens(result.get("usage"), API_COUNTS)
        self.main_loop += tokens
        self.total = _account(result.get("modelUsage"))
        cost = as_amount(result.get("total_cost_usd"))
        if not self.total and (cost or self.main_loop.total):
            self.total = {model: ModelUsage(tokens=self.main_loop, cost_usd=cost)}


def settle(results: Results, calls: Calls, session: Session) -> Account | None:
    """Work out what this start alone used, by model. Return None if that is in doubt."""
    floor = most(sum(calls.tokens.values(), Tokens()), results.main_loop)
    if results.own or (results.own is not None and not floor.total):
        return results.own
    total = results.total
    if total is None or (floor.total and not total):
        return None
    carried = by_model(start.models or start.seen for start in session.earlier)
    if not carried:
        return total

    # The total of 2.1.260 covers one start, and that of 2.1.300 the session. Neither says which.
    rest = without(total, carried)
    if rest is not None and less(total_tokens(rest), floor) is None:
        rest = None
    # After a start with no account, what it carries over is anybody's guess.
    known = all(start.models is not None for start in session.earlier)
    if (rest is None and known) or _matches(total, calls):
        return total
    if known and rest is not None and _matches(rest, calls):
        return rest
    # Side calls are in the total but not in the stream, so neither reading matched.
    match _carries_totals_over(session):
        case False:
            return total
        case True if known:
            return rest
        case _:
            return None


def _carries_totals_over(session: Session) -> bool | None:
    """Whether this version's totals include earlier starts. Its transcript then has the total."""
    found = find(session.home, f".claude/projects/*/{session_to_resume(session)}.jsonl")
    kinds = (event.get("type") for path in found for event in events_of(path))
    return "cost-state" in kinds if found else None


def _lower_bound(results: Results, calls: Calls) -> Account:
    """Return the tokens that a start with no complete figures is sure to have used."""
    tokens = dict(calls.tokens)
    for model, used in (results.own or {}).items():
        # The stream may name a model by its dated id and the account by its alias.
        if model in tokens:
            tokens[model] = most(tokens[model], used.tokens)
    return {model: ModelUsage(tokens=counts) for model, counts in tokens.items()}


def _account(value: object) -> Account | None:
    if not isinstance(value, dict):
        return None
    return {
        as_name(model): ModelUsage(
            tokens=read_tokens(used, _CLI),
            cost_usd=as_amount(as_object(used).get("costUSD")),
            price_is_guess=as_object(used).get("costBasis", "list") != "list",
        )
        for model, used in islice(value.items(), MOST_MODELS)
    }


def _matches(reading: Account, calls: Calls) -> bool:
    """Whether a candidate for the usage has exactly the input of the main model's replies."""
    main = [calls.tokens[model] for model in calls.main]
    if not main:
        return not reading
    return any(
        (used.tokens.input, used.tokens.cache_read, used.tokens.cache_write)
        == (shown.input, shown.cache_read, shown.cache_write)
        for used in reading.values()
        for shown in main
    )


_MOST_MISSING = 20


class _Stream:
    """Collects from Claude Code's events all that a report needs."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.init: Event | None = None
        self.servers: dict[str, str] = {}
        self.result: Event | None = None
        self.calls = Calls()
        self.results = Results()
        self.calls_accounted = 0
        self.turns: int | None = None
        self.error = ""
        self.subscription_refused = False
        self.missing: dict[str, str] = {}

    def read(self, event: Event) -> None:
        subagent = bool(event.get("parent_tool_use_id"))
        match event.get("type"):
            case "system" if event.get("subtype") == "init":
                self.init = self.init or event
                self.servers = _server_states(event)
            case "system" if event.get("subtype") == "hook_response":
                if len(self.missing) < _MOST_MISSING:
                    stderr, code = as_text(event.get("stderr")), as_count(event.get("exit_code"))
                    self.missing |= missing_programs(stderr, code)
            case "assistant":
                self.calls.add(as_object(event.get("message")), subagent=subagent)
                if not subagent:
                    self.error = as_name(event.get("error"))
            case "stream_event":
                part = as_object(event.get("event"))
                self.calls.add(as_object(part.get("message")), subagent=subagent)
                self.calls.update(as_name(event.get("api_message_id")), part.get("usage"))
            case "rate_limit_event":
                status = as_object(event.get("rate_limit_info")).get("status")
                self.subscription_refused = status == "rejected"
            case "result":
                self.result = event
                self.results.add(event, self.model)
                self.calls_accounted = self.calls.count
                if (turns := as_count(event.get("num_turns"))) is not None:
                    self.turns = (self.turns or 0) + turns


def _server_states(init: Event) -> dict[str, str]:
    servers = as_objects(init.get("mcp_servers"))
    return {as_name(server.get("name")): as_name(server.get("status")) for server in servers}


def read_report(session: Session, output: Output) -> Report:
    stream = _Stream(session.model)
    for event in events(output.stdout):
        stream.read(event)
    init, calls = stream.init, stream.calls
    # A session that woke again after a result has outrun that result.
    result = stream.result if stream.calls_accounted == calls.count else None
    message = _message(result) if result else ""
    ending = _ending(stream, result, message) if result else "crashed"
    if ending == "turn-cap" and not session.turns_left:
        ending = "crashed"
    if ending != "done" and not message:
        message = no_answer(output)
    models = settle(stream.results, calls, session) if result else None
    if ending == "crashed" and init is None and not calls.count and not models:
        return Report("not-started", message.strip(), models={})
    loaded = init or {}
    skills = as_names(loaded.get("skills")) + as_names(loaded.get("slash_commands"))
    return Report(
        ending,
        message.strip(),
        session_id=as_uuid(loaded.get("session_id")),
        models=models,
        seen=_lower_bound(stream.results, calls) if models is None else {},
        turns=stream.turns if result else None,
        main_model=commonest(calls.main),
        mcp_servers=stream.servers if init else None,
        skills=list(dict.fromkeys(skills)) if init else None,
        replies=calls.count,
        missing_for_hooks=stream.missing,
        longest_input=calls.longest_input or None,
        refused=ending == "done" and (result or {}).get("stop_reason") == "refusal",
    )


def _message(result: Event) -> str:
    errors = result.get("errors")
    reasons = [as_text(error) for error in errors[:10]] if isinstance(errors, list) else []
    return as_text(result.get("result")) or as_text("\n".join(reasons))


def _ending(stream: _Stream, result: Event, message: str) -> Ending:
    # The subtype says "success" after an API error too, and the exit code is 0 after SIGINT.
    subtype, reason = as_name(result.get("subtype")), as_name(result.get("terminal_reason"))
    status = as_count(result.get("api_error_status"))
    if subtype == "error_max_budget_usd" or reason == "budget_exhausted":
        return "cost-cap"
    if subtype == "error_max_turns":
        return "turn-cap"
    if result.get("stop_reason") == "refusal":
        return "done"  # Claude Code words a refusal as an API error.
    if not result.get("is_error") and not subtype.startswith("error"):
        if result.get("stop_reason") == "tool_use" and not message and reason in ("", "completed"):
            return "provider-error"  # The reply broke off in the middle of a turn.
        return "crashed" if reason.startswith("aborted") else "done"
    if not (status or stream.error or reason == "api_error" or message.startswith("API Error")):
        return "crashed"
    if stream.error == "billing_error" or says(message, f"{USED_UP}|hit your .*limit"):
        return "usage-limit"
    if status == 429 or stream.error == "rate_limit" or says(message, "rate.?limit"):
        return "usage-limit" if stream.subscription_refused else "rate-limit"
    if status in LIMITED or says(message, r"^API Error\W+(503|529)\b|overloaded"):
        return "rate-limit"
    # Trying again after the agent overfilled its own context would be a second chance.
    own_doing = says(message, "prompt is too long|output token maximum")
    return "crashed" if own_doing else "provider-error"


TOOLS: dict[str, tuple[Action, str]] = {
    "Bash": ("shell", "command"),
    "Monitor": ("shell", "command"),
    "Read": ("read", "file_path"),
    "Glob": ("read", "pattern"),
    "Grep": ("read", "pattern"),
    "Edit": ("edit", "file_path"),
    "MultiEdit": ("edit", "file_path"),
    "Write": ("edit", "file_path"),
    "NotebookEdit": ("edit", "notebook_path"),
    "WebFetch": ("web", "url"),
    "WebSearch": ("web", "query"),
    "Skill": ("skill", "skill"),
    "SlashCommand": ("skill", "command"),
    "Agent": ("subagent", "description"),
    "Task": ("subagent", "description"),
    "ReadMcpResourceTool": ("mcp", "server"),
}
"""Each tool's kind, and the argument that says what it works on."""


def read_trace(stdout: Path) -> Iterator[TraceEvent]:
    context = None
    for event in events(stdout):
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                # The event is repeated whenever a background task wakes the session.
                if (loaded := _context(event)) != context:
                    yield (context := loaded)
            case "system", "api_retry":
                figures = {key: event.get(key) for key in ("attempt", "error_status")}
                yield TraceEvent(
                    kind="retry", text=cut(event.get("error")), details=details(figures)
                )
            case "system", "hook_response":
                hook = {"hook": event.get("hook_name"), "exit_code": event.get("exit_code")}
                failed = event.get("outcome") == "error"
                if (text := cut(event.get("output"))) or failed:
                    yield TraceEvent(
                        kind="context", text=text, failed=failed, details=details(hook)
                    )
            case "assistant", _ if not event.get("error"):
                yield from _blocks(event, from_model=True)
            case "user", _:
                yield from _blocks(event, from_model=False)


def _context(init: Event) -> TraceEvent:
    loaded = {
        "model": init.get("model"),
        "version": init.get("claude_code_version"),
        "tools": as_names(init.get("tools")),
        "skills": as_names(init.get("skills")),
        "commands": as_names(init.get("slash_commands")),
        "subagents": as_names(init.get("agents")),
        "mcp_servers": _server_states(init),
    }
    return TraceEvent(kind="context", details=details(loaded))


def _blocks(event: Event, *, from_model: bool) -> Iterator[TraceEvent]:
    subagent = bool(event.get("parent_tool_use_id"))
    for block in as_objects(as_object(event.get("message")).get("content")):
        match block.get("type"):
            case "text" if text := cut(block.get("text")):
                # What the program itself tells the model, such as a skill's body, is context.
                yield TraceEvent(
                    kind="message" if from_model else "context", text=text, subagent=subagent
                )
            case "tool_use":
                action, key = TOOLS.get(as_name(block.get("name")), (None, ""))
                subject = cut(as_object(block.get("input")).get(key))
                yield tool_call(block, action, subject, subagent)
            case "tool_result":
                yield TraceEvent(
                    kind="tool-result",
                    text=content_text(block.get("content")),
                    call_id=as_name(block.get("tool_use_id")),
                    failed=bool(block.get("is_error")),
                    subagent=subagent,
                )


class Progress:
    """Sees when Claude Code is finished: it has answered, and no background task can wake it."""

    def __init__(self) -> None:
        self._splitter = Splitter()
        self._answered = False
        self._tasks: set[str] = set()

    def feed(self, chunk: bytes) -> None:
        for event in self._splitter.feed(chunk):
            match event.get("type"), event.get("subtype"):
                case "result", _:
                    self._answered = True
                case ("assistant" | "user", _) | ("system", "init" | "api_retry"):
                    self._answered = False
                case "system", "task_started" if len(self._tasks) < _MOST_TASKS:
                    self._tasks.add(as_name(event.get("task_id")))
                case "system", "task_notification":
                    self._tasks.discard(as_name(event.get("task_id")))
                    self._answered = False
                case "system", "background_tasks_changed":
                    tasks = as_objects(event.get("tasks"))
                    self._tasks = {as_name(task.get("task_id")) for task in tasks}

    @property
    def finished(self) -> bool:
        return self._answered and not self._tasks
