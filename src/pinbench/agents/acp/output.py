"""Reading the driver's output: how a session ended, and what its first request shows it loaded."""

import html
import re
from string import Template

from pinbench.agents.protocol import Ending, Output, Report, Session
from pinbench.agents.stream import (
    MESSAGE_LIMIT,
    Event,
    Splitter,
    as_name,
    as_object,
    as_text,
    events,
    no_answer,
    says,
)
from pinbench.relay.provider import REFUSED
from pinbench.relay.traffic import Traffic
from pinbench.spec.recipe import Recipe, Tools

NEVER_BEGAN = re.compile(
    r"\[Operation Cancelled\](?!.{0,30}cancelled tool execution)|Tool execution (denied|blocked)"
    r"|Tool execution for .{0,80} denied|Command was cancelled by user before it could start"
    r"|Qwen Code requires permission|The user (rejected|has specified a rule)|params\b"
    r"|Permission denied (by|and)|Permission to run|Denied by|.{0,40} called with invalid arguments"
)
"""Matches what these agents answer to a call that they never began."""

_ENDINGS: dict[str, Ending] = {
    "end_turn": "done",
    "refusal": "done",
    "max_turn_requests": "turn-cap",
}


class Progress:
    """Sees when the agent has answered the prompt."""

    def __init__(self) -> None:
        self._splitter = Splitter()
        self.finished = False

    def feed(self, chunk: bytes) -> None:
        self.finished |= any(event.get("type") == "end" for event in self._splitter.feed(chunk))


def with_chunk(message: str, update: Event) -> str:
    """Add a piece to the message that the agent is writing. A retry may start it again."""
    kept = "" if as_object(update.get("_meta")).get("reset") is True else message
    return (kept + as_text(as_object(update.get("content")).get("text")))[-MESSAGE_LIMIT:]


def is_from_subagent(tools: Tools, update: Event) -> bool:
    meta = as_object(update.get("_meta"))
    return any(as_object(each).get(tools.subagent_mark or "") for each in (meta, *meta.values()))


def read_report(recipe: Recipe, session: Session, output: Output) -> Report:
    """Read how a session ended. The relay has its cost, and knows why a model call failed."""
    identity, message, last_piece = None, "", ""
    end: Event = {}
    for event in events(output.stdout):
        update = as_object(event.get("update"))
        match event.get("type"), update.get("sessionUpdate"):
            case "session", _:
                identity = identity or as_name(event.get("id"))
            case "update", "agent_message_chunk" if not is_from_subagent(recipe.tools, update):
                message, last_piece = with_chunk(message, update), with_chunk("", update)
            case "update", "tool_call" | "tool_call_update":
                message = ""
            case "end", _:
                end = event
    error, reason = as_text(end.get("error")).strip(), as_name(end.get("reason"))
    if recipe.error and message and re.search(recipe.error, last_piece):
        error, reason = last_piece, ""
    traffic = session.traffic or Traffic()
    is_seen = traffic.opening is not None
    if not identity or not (is_seen or traffic.replies):
        # No model had a say, so this is no result of the agent's work.
        return Report("not-started", error or message or no_answer(output))
    refused = reason == "refusal" or says(error, REFUSED)
    ending = "done" if refused else _ENDINGS.get(reason, "crashed")
    if ending == "crashed" or error:
        message = error or (f"It stopped with the reason {reason}." if end else no_answer(output))
    return Report(
        ending,
        message.strip(),
        session_id=identity,
        turns=traffic.replies,
        replies=traffic.replies,
        refused=refused,
        mcp_servers=_servers(recipe.tools, session, traffic) if is_seen else None,
        skills=_skills(recipe.loads.skill_entry, traffic.opening),
        not_loaded=_not_sent(traffic) if is_seen else (),
    )


def tool_prefix(tools: Tools, server: str) -> re.Pattern[str]:
    """Match the start of a server's tools' names, in which an agent may replace some signs."""
    before, _, after = Template(tools.mcp).safe_substitute(SERVER="\0").partition("\0")
    name = "[-._]".join(map(re.escape, re.split(r"[-._]", server)))
    return re.compile(rf"(?<![\w-]){re.escape(before)}{name}{re.escape(after)}(?=\w)")


def _servers(tools: Tools, session: Session, traffic: Traffic) -> dict[str, str]:
    """A server counts as connected if its tools are offered, or listed for the model to look up."""
    is_distinct = tools.mcp.startswith("mcp")
    offered = "\n".join([*traffic.tools, (is_distinct and traffic.opening) or ""])
    return {
        name: "connected" if tool_prefix(tools, name).search(offered) else "failed"
        for name in session.mcp
    }


def _skills(entry: str | None, opening: str | None) -> list[str] | None:
    if entry is None or opening is None:
        return None
    marked = Template(entry).safe_substitute(NAME="\0").partition("$")[0]
    before, _, after = (
        r"\s*".join(map(re.escape, each.split())) for each in marked.partition("\0")
    )
    return list(dict.fromkeys(re.findall(rf"{before}\s*([\w.:-]{{1,256}})\s*{after}", opening)))


def _not_sent(traffic: Traffic) -> list[str]:
    sent = " ".join((traffic.opening or "").split())
    return [
        f"{file} did not reach the model"
        for file, text in traffic.expected.items()
        if text not in sent and text not in html.unescape(sent)
    ]
