"""The trace of a session, from the protocol's updates and the requests that the relay saw.

The updates give the order of messages and calls. They may lack a tool's name, its arguments and
a subagent's calls, and the requests have those. Only a call that was cut off is in no request.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import reduce

from pinbench.agents.acp.output import NEVER_BEGAN, is_from_subagent, tool_prefix, with_chunk
from pinbench.agents.protocol import Output, Report, Session
from pinbench.agents.stream import Event, as_name, as_object, as_objects, as_text, events
from pinbench.agents.tracing import Action, cut, details
from pinbench.relay.traffic import ToolCall, Traffic
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.recipe import Tools
from pinbench.store.trace import TraceEvent

_KINDS: dict[str, Action] = {
    "execute": "shell",
    "read": "read",
    "fetch": "web",
    **dict.fromkeys(["edit", "delete", "move"], "edit"),
}
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)


def read_trace(
    tools: Tools, session: Session, output: Output, report: Report
) -> Iterator[TraceEvent]:
    traffic = session.traffic or Traffic()
    if traffic.opening is not None:
        loaded = {
            "tools": traffic.tools,
            "skills": report.skills,
            "mcp_servers": report.mcp_servers,
            "instructions": list(traffic.expected),
        }
        yield TraceEvent(kind="context", details=details(loaded))
    updates = (as_object(event.get("update")) for event in events(output.stdout))
    reported = {_call_id(update, traffic.calls) for update in updates}
    reader = _Reader(tools, session, traffic, reported)
    for event in events(output.stdout):
        yield from reader.read(as_object(event.get("update")))
    yield from reader.finish()


def _call_id(update: Event, sent: Mapping[str, ToolCall]) -> str:
    """Return a call's id as the requests have it. An update may put the tool's name before it."""
    call = as_name(update.get("toolCallId"))
    ends = (call.split("__", count)[-1] for count in range(call.count("__") + 1))
    return next((end for end in ends if end in sent), call)


class _Reader:
    """Turns updates into events. A call's event waits for its end, when all is known of it."""

    def __init__(self, tools: Tools, session: Session, traffic: Traffic, reported: set[str]):
        self._tools, self._sent = tools, traffic.calls
        self._servers = sorted(session.mcp, key=len, reverse=True)
        self._places = {call: place for place, call in enumerate(traffic.calls)}
        self._unreported = [call for call in reversed(traffic.calls) if call not in reported]
        self._open: dict[str, Event] = {}
        self._announced: set[str] = set()
        self._ended: set[str] = set()
        self._message = ""

    def read(self, update: Event) -> Iterator[TraceEvent]:
        kind, call = update.get("sessionUpdate"), _call_id(update, self._sent)
        if kind == "agent_message_chunk" and not is_from_subagent(self._tools, update):
            self._message = with_chunk(self._message, update)
        elif kind in ("tool_call", "tool_call_update") and call not in self._ended:
            yield from self._said()
            state = self._open.setdefault(call, {})
            state |= {key: value for key, value in update.items() if value not in (None, {}, [])}
            if is_from_subagent(self._tools, update) and not state.get("subagent"):
                state["subagent"] = True
                yield from self._delegations()
            if state.get("status") in ("completed", "failed"):
                yield from self._hidden(self._places.get(call, 0))
                self._ended.add(call)
                yield from self._events(call, self._open.pop(call))

    def finish(self) -> Iterator[TraceEvent]:
        yield from self._hidden(len(self._places))
        for call, state in self._open.items():
            yield from self._events(call, state)
        yield from self._said()

    def _said(self) -> Iterator[TraceEvent]:
        if self._message.strip():
            yield TraceEvent(kind="message", text=cut(self._message))
        self._message = ""

    def _delegating(self) -> list[str]:
        return [c for c, s in self._open.items() if self._known(c, s).name in self._tools.subagent]

    def _delegations(self) -> Iterator[TraceEvent]:
        """Yield the calls that started the running subagents, so that their work comes after."""
        for call in self._delegating():
            if call not in self._announced:
                yield from self._calls(call, self._open[call])
                self._announced.add(call)

    def _hidden(self, before: int) -> Iterator[TraceEvent]:
        """Yield the earlier calls that no update told of: a subagent's, or refused ones."""
        while self._unreported and self._places[self._unreported[-1]] < before:
            yield from self._delegations()
            yield from self._events(self._unreported.pop(), {"subagent": bool(self._delegating())})

    def _known(self, call: str, state: Event) -> ToolCall:
        if (sent := self._sent.get(call)) and sent.name == self._tools.indirect:
            name, arguments = sent.arguments.get("name"), sent.arguments.get("arguments")
            return sent._replace(name=as_name(name), arguments=as_object(arguments))
        if sent:
            return sent
        blocks = (as_object(each.get("content")) for each in as_objects(state.get("content")))
        result = "\n".join(as_text(block.get("text")) for block in blocks)
        return ToolCall(as_name(state.get("name")), as_object(state.get("rawInput")), result, False)

    def _events(self, call: str, state: Event) -> Iterator[TraceEvent]:
        if call not in self._announced:
            yield from self._calls(call, state)
        if call in self._sent or state.get("status") in ("completed", "failed"):
            known = self._known(call, state)
            code = self._exit_code(call, state) if self._action(known, state) == "shell" else None
            text, failed = known.result, known.failed or state.get("status") == "failed"
            is_done = state.get("status") == "completed" and not failed
            if not (code or is_done) and NEVER_BEGAN.match(text):
                # By these words the rules know that the call did nothing.
                text, failed, code = f"Permission for this call was refused: {text}", True, None
            yield TraceEvent(
                kind="tool-result",
                text=cut(text),
                call_id=as_name(call),
                failed=bool(code) or failed,
                subagent=state.get("subagent") is True,
                details={} if code is None else {"exit_code": code},
            )

    def _calls(self, call: str, state: Event) -> Iterator[TraceEvent]:
        """Yield a call's event, or one for each file that a patch changes."""
        known, tools = self._known(call, state), self._tools
        action, name, given = self._action(known, state), known.name, dict(known.arguments)
        subjects = [self._subject(known, state, action)]
        if action == "mcp":
            subjects = [name := self._as_mcp(name) or name]
        elif name in tools.search:
            place = given.get(tools.search[name]) or WORKSPACE
            given |= {"pattern": given.get("pattern", ""), "path": place}
            subjects = [as_text(given["pattern"]) or as_text(place)]
        elif action in ("read", "edit"):
            paths = _PATCHED.findall(subjects[0]) or subjects
            subjects = [posixpath.join(WORKSPACE, path.strip()) for path in paths]
        elif action == "subagent":
            given["subagent_type"] = subjects[0]
        elif action == "shell":
            if folder := as_text(given.get(tools.folder or "")):
                given["cwd"] = posixpath.normpath(posixpath.join(WORKSPACE, folder))
            has_failed = known.failed or state.get("status") == "failed"
            if self._exit_code(call, state) is None and not has_failed:
                given["exit_unknown"] = True
        for subject in subjects:
            yield TraceEvent(
                kind="tool-call",
                text=cut(subject) or as_name(name),
                tool=as_name(name or state.get("kind")),
                action=action,
                call_id=as_name(call),
                subagent=state.get("subagent") is True,
                details=details(given),
            )

    def _action(self, known: ToolCall, state: Event) -> Action:
        actions: tuple[Action, ...] = ("shell", "read", "edit", "skill", "subagent", "web")
        for action in actions:
            if known.name in getattr(self._tools, action):
                return action
        if known.name in self._tools.search:
            return "read"
        if known.name:
            return "mcp" if self._as_mcp(known.name) else "other"
        return _KINDS.get(as_name(state.get("kind")), "other")

    def _subject(self, known: ToolCall, state: Event, action: Action) -> str:
        arguments = getattr(self._tools, action, None)
        if isinstance(arguments, dict):
            keys = [arguments[known.name]] if known.name in arguments else arguments.values()
            for key in [*keys, "input"]:
                if subject := as_text(known.arguments.get(key)):
                    return subject
        places = [as_text(each.get("path")) for each in as_objects(state.get("locations"))]
        return places[0] if places and action in ("read", "edit") else as_text(state.get("title"))

    def _as_mcp(self, tool: str) -> str | None:
        """Return the name of an MCP server's tool as every trace has it, if the tool is one."""
        for server in self._servers:
            if start := tool_prefix(self._tools, server).match(tool):
                return f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__{tool[start.end() :]}"
        return None

    def _exit_code(self, call: str, state: Event) -> int | None:
        tools, result = self._tools, self._known(call, state).result
        if tools.unfinished and re.search(tools.unfinished, result):
            return None
        if tools.exit_code_field:
            keys = tools.exit_code_field.split(".")
            code = reduce(
                lambda value, key: as_object(value).get(key), keys, state.get("rawOutput")
            )
            if type(code) is int and abs(code) < 2**31:
                return code
        if not tools.exit_code:
            return None
        # The agent's own line comes after anything like it in the command's output.
        codes = re.findall(tools.exit_code, result)
        if codes and re.fullmatch(r"-?[0-9]{1,9}", codes[-1]):
            return int(codes[-1])
        # What the agent shows to people need not have the code.
        is_silent = call in self._sent and not (codes or self._sent[call].failed)
        return 0 if is_silent and state.get("status") != "failed" else None
