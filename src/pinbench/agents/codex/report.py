"""How a start of Codex ended, and what it used."""

import re

from pinbench.agents.accounts import Account, total_tokens, without
from pinbench.agents.codex.rollout import Thread, read_threads, read_usage
from pinbench.agents.protocol import Ending, Output, Report, Session
from pinbench.agents.settings import as_uuid
from pinbench.agents.stream import Event, as_object, as_text, events, no_answer, says
from pinbench.relay.provider import USED_UP
from pinbench.store.usage import ModelUsage, Tokens, by_model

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

    threads = read_threads(session.home)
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
    """The stream's figure comes first, since the agent's commands can write to the file."""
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
