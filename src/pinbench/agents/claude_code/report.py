"""How a start of Claude Code ended, from its stream."""

from pinbench.agents.accounts import commonest
from pinbench.agents.claude_code.account import Calls, Results, lower_bound, settle
from pinbench.agents.hooks import missing_programs
from pinbench.agents.protocol import Ending, Output, Report, Session
from pinbench.agents.settings import as_uuid
from pinbench.agents.stream import (
    WORTH_WAITING,
    Event,
    as_count,
    as_name,
    as_names,
    as_object,
    as_objects,
    as_text,
    events,
    no_answer,
    says,
)
from pinbench.relay.provider import USED_UP

_MOST_MISSING = 20


class _Stream:
    """All that a report needs of the events so far."""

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
                self.servers = server_states(event)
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


def server_states(init: Event) -> dict[str, str]:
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
        seen=lower_bound(stream.results, calls) if models is None else {},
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
    if status in WORTH_WAITING or says(message, r"^API Error\W+(503|529)\b|overloaded"):
        return "rate-limit"
    # Trying again after the agent overfilled its own context would be a second chance.
    own_doing = says(message, "prompt is too long|output token maximum")
    return "crashed" if own_doing else "provider-error"
