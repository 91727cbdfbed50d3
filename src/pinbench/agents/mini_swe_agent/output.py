"""The driver's lines, as a report and as a trace."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pinbench.agents.accounts import MOST_MODELS, commonest, read_inclusive_tokens
from pinbench.agents.protocol import Ending, Output, Report, Session
from pinbench.agents.stream import (
    WORTH_WAITING,
    Event,
    as_amount,
    as_count,
    as_name,
    as_text,
    events,
    no_answer,
    says,
)
from pinbench.agents.tracing import cut, details
from pinbench.relay.provider import OVERLOADED, REFUSED, USED_UP
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage

_COUNTS = ("input", "output", "cache_read", "cache_write")


def read_report(session: Session, output: Output) -> Report:
    began, counted, refused, longest_input = False, True, False, 0
    end: Event = {}
    used: ModelUsage | None = None
    replies: Counter[str] = Counter()
    for event in events(output.stdout):
        match event.get("type"):
            case "start":
                began = True
            case "reply":
                # The cost is 0 for a model that litellm has no price for.
                cost = as_amount(event.get("cost")) or None
                call = ModelUsage(tokens=read_inclusive_tokens(event, _COUNTS), cost_usd=cost)
                used = used + call if used else call
                counted = counted and call.tokens.total > 0
                longest_input = max(longest_input, call.tokens.total - call.tokens.output)
                refused = event.get("refused") is True
                model = as_name(event.get("model")) if len(replies) < MOST_MODELS else ""
                replies[model or session.model] += 1
            case "end":
                end = event
    if not began:
        return Report("not-started", no_answer(output), models={})
    account = {session.model: used} if used else {}
    whole = bool(end) and counted and not end.get("call_was_cut")
    status, text = as_name(end.get("status")), as_text(end.get("text")).strip()
    http_status = as_count(end.get("http_status"))
    # To mini-swe-agent a refusal is a reply with no command, and it asks again until it gives up.
    refused = (refused and status == "RepeatedFormatError") or _was_filtered(
        status, http_status, text
    )
    ending = "done" if refused else _ending(status, http_status, text)
    if ending == "cost-cap" and session.turns_left and replies.total() >= session.turns_left:
        ending = "turn-cap"
    if ending != "done" or refused:
        text = ": ".join(filter(None, [status, text])) or no_answer(output)
    return Report(
        ending,
        text,
        models=account if whole else None,
        seen={} if whole else account,
        turns=replies.total(),
        main_model=commonest(replies),
        replies=replies.total(),
        longest_input=longest_input or None,
        refused=refused,
    )


def _was_filtered(status: str, http_status: int | None, text: str) -> bool:
    return status == "ContentPolicyViolationError" or (http_status == 400 and says(text, REFUSED))


def _ending(status: str, http_status: int | None, text: str) -> Ending:
    if status == "Submitted":
        return "done"
    if status == "LimitsExceeded":
        return "cost-cap"
    if http_status is None or status == "ContextWindowExceededError":
        return "crashed"
    if says(text, USED_UP):
        return "usage-limit"
    # litellm turns Anthropic's 529 into a 500, so only the text shows it.
    is_passing = http_status in WORTH_WAITING or says(text, OVERLOADED)
    return "rate-limit" if is_passing else "provider-error"


def read_trace(stdout: Path) -> Iterator[TraceEvent]:
    for event in events(stdout):
        call = as_name(event.get("id"))
        match event.get("type"):
            case "start":
                loaded = {"tools": ["bash"], "manual": event.get("manual")}
                yield TraceEvent(kind="context", details=details(loaded))
            case "reply" if text := cut(event.get("text")):
                yield TraceEvent(kind="message", text=text)
            case "command":
                command = cut(event.get("command"))
                yield TraceEvent(
                    kind="tool-call", text=command, tool="bash", action="shell", call_id=call
                )
            case "output":
                text, failed = cut(event.get("output")), event.get("code") != 0
                yield TraceEvent(kind="tool-result", text=text, call_id=call, failed=failed)
            case "retry":
                yield TraceEvent(kind="retry", text=cut(event.get("text")))
