"""How a start of Codex ended, and what it used."""

import re

from pinbench.agents.accounts import less, total_tokens
from pinbench.agents.codex.rollout import read_rollout, read_usage
from pinbench.agents.protocol import Ending, Output, Report, Session
from pinbench.agents.settings import as_uuid
from pinbench.agents.stream import Event, as_object, as_text, events, no_answer
from pinbench.store.usage import ModelUsage, Tokens

# A failure comes as a sentence, with no status or code beside it.
_FAILURES: list[tuple[Ending, str]] = [
    ("usage-limit", r"usage limit|quota|out of credits|spend cap"),
    ("rate-limit", r"status:? 429|rate.?limit"),
    ("crashed", r"context window|context_length_exceeded"),
]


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

    ending: Ending = "done"
    if not end:
        ending, message = "crashed", no_answer(output)
    elif end["type"] == "turn.failed":
        message = as_text(as_object(end.get("error")).get("message"))
        found = (kind for kind, words in _FAILURES if re.search(words, message, re.IGNORECASE))
        ending = next(found, "provider-error")

    # Both the stream and the rollout count from the thread's first start, failed ones included.
    before = [start for start in session.earlier if start.session_id == thread]
    carried = sum((total_tokens(start.models or start.seen) for start in before), Tokens())
    rollout = read_rollout(session.home, thread, carried)
    stated = read_usage(end.get("usage"))
    total = stated if stated.total else rollout.total
    own = less(total, carried) if total is not None else None
    model = rollout.model or session.model
    used = {model: ModelUsage(tokens=own)} if own is not None and own.total else {}
    # A turn that was completed for no tokens was answered by a server that does not count them.
    whole = bool(end) and own is not None and rollout.alone and (bool(used) or ending != "done")
    return Report(
        ending,
        message.strip(),
        session_id=thread,
        models=used if whole else None,
        seen={} if whole else used,
        turns=rollout.replies or None,
        main_model=rollout.model if used else None,
        mcp_servers=dict.fromkeys(session.mcp, "connected"),
        replies=None if rollout.total is None else rollout.replies,
    )


def _not_started(session: Session, why: str) -> Report:
    _, refused, reasons = why.partition("required MCP servers failed to initialize")
    states = {
        name: "failed" if re.search(rf"[:;] {re.escape(name)}: ", reasons) else "connected"
        for name in session.mcp
    }
    return Report("not-started", why, models={}, mcp_servers=states if refused else None)
