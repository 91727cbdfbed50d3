"""The adapter for WrongStack in single-shot mode. Written from its source, and never run on it.

Its output is one line with the result, and then the lines of its session log.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from pinbench.agents.home import OURS, events_of, find, put, put_on_start
from pinbench.agents.protocol import AGENT, Ending, Launch, Output, Report, Session
from pinbench.agents.settings import (
    UntilExit,
    floating,
    open_access_variables,
    put_mcp_file,
    session_to_resume,
    unused,
    versioned_url,
)
from pinbench.agents.stream import (
    Event,
    as_amount,
    as_count,
    as_name,
    as_object,
    as_text,
    events,
    no_answer,
    says,
)
from pinbench.agents.tracing import Action, closing, content_text, cut, details, tool_call
from pinbench.relay.provider import USED_UP
from pinbench.sandbox.protocol import HOME
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage, Tokens

_SESSION_ID = re.compile(r"\w[\w./-]*", re.ASCII)
_BAD_FLAG_OR_NO_PROGRAM = (2, 126, 127)
_TOOLS: dict[Action, str] = {
    "shell": "bash exec",
    "read": "read grep glob find codebase_search codebase_lsp_search",
    "edit": "edit write replace patch multiedit multi_edit str_replace apply_patch",
    "web": "fetch search web_fetch web_search",
    "skill": "skill",
}
_ACTIONS = {tool: action for action, tools in _TOOLS.items() for tool in tools.split()}
_SUBJECTS = ("command", "path", "url", "pattern")

_ITS_HOME = ".wrongstack"
_HEARD = f"{OURS}/heard.json"
_LONGEST_ARGUMENT = 120_000  # Linux allows 128 KiB.
_FLAGS = (
    "--output-json",
    "--no-tui",
    "--no-interactive",
    "--no-banner",
    "--yolo",
    "--no-models-refresh",
    "--skip-index",
)

# Its tool calls are only in its session log. Printing what this start added there puts them in
# the stream, which is bounded, redacted and kept.
_START = f"""
log() {{
  find "$WRONGSTACK_HOME" -type f -path '*/sessions/*' -name 'sess_*.jsonl' -print0 |
    sort -z | xargs -0r cat
}}
known=$(log | wc -l)
trap : INT
"{AGENT}/node_modules/.bin/wstack" "$@"
code=$?
echo
log | tail -n "+$((known + 1))"
exit $code
"""


class Wstack:
    """The adapter for the `wstack` program of the npm package `wrongstack`."""

    manual_name = ".wrongstack/AGENTS.md"
    api: Api = "anthropic"
    scripted_as = "claude-sonnet-4-5"
    holds_cost_cap = False
    holds_turn_cap = True
    reads_solution = False
    speaks_mcp = True
    watch = UntilExit

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        found = unused(spec, "run", "files", "effort", "disallowed_tools")
        return found + floating(models, self.scripted_as)

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        return KitRequest(npm={"wrongstack": spec.version})

    def launch(self, session: Session) -> Launch:
        access = session.access
        provider, model = str(access.api if access else self.api), session.model
        argv = ["sh", "-c", _START, "wstack", *_FLAGS]
        config: dict[str, object] = {"yolo": True, "session": {"auditLevel": "standard"}}
        tools: dict[str, object] = {} if session.network else {"disabledTools": ["search", "fetch"]}
        if session.turns_left:
            tools["maxIterations"] = session.turns_left
        if tools:
            config["tools"] = tools
        if access and (address := versioned_url(access)):
            family = "anthropic" if access.api == "anthropic" else "openai-compatible"
            endpoint = {"family": family, "baseUrl": address, "envVars": [access.key_variable]}
            config["providers"] = {provider: endpoint | {"models": [model]}}
        else:
            argv.append(f"--max-budget-usd={session.cost_cap_usd!r}")
            if "/" in model:
                provider, model = model.split("/", 1)
        argv += [f"--provider={provider}", f"--model={model}"]
        if resumed := session_to_resume(session):
            argv.append(f"--resume={resumed}")
        if session.mcp:
            argv.append(f"--mcp-config={put_mcp_file(session)}")
        prompt = session.message if resumed else _with_history(session)
        # With a blank prompt, it takes the prompt from standard input.
        piped = len(prompt.encode()) > _LONGEST_ARGUMENT or "\0" in prompt
        argv.append(f"--prompt={' ' if piped else prompt}")
        return Launch(
            put_on_start(session.home, f"{_ITS_HOME}/config.json", json.dumps(config), argv),
            {**open_access_variables(access), "WRONGSTACK_HOME": f"{HOME}/{_ITS_HOME}"},
            prompt.encode() if piped else b"",
        )

    def report(self, session: Session, output: Output) -> Report:
        result: Event = {}
        began = False
        for event in events(output.stdout):
            if "type" in event:
                began = True
            elif isinstance(event.get("status"), str):
                result = event
        if not result:
            if not began and output.exit_code in _BAD_FLAG_OR_NO_PROGRAM:
                return Report("not-started", no_answer(output), models={})
            return Report("crashed", no_answer(output))

        usage, error = as_object(result.get("usage")), result.get("error")
        tokens = Tokens(
            input=as_count(usage.get("input")) or 0, output=as_count(usage.get("output")) or 0
        )
        # It reports 0 for a model whose price it lacks. Its counts leave out the cached tokens, so
        # they cannot be priced in its stead.
        cost = as_amount(usage.get("cost")) or None
        used = {session.model: ModelUsage(tokens=tokens, cost_usd=cost)}
        why = as_text(error) or as_text(as_object(error).get("message"))
        ending = _ending(result, as_name(as_object(error).get("code")), why)
        said = as_text(result.get("finalText")).strip()
        if result["status"] == "max_iterations" and ending == "crashed" and session.turns_left:
            ending = "turn-cap"
        resumable = _SESSION_ID.fullmatch(as_name(result.get("sessionId")))
        return Report(
            ending,
            said
            if ending == "done"
            else why or said or f"It ended as {as_name(result['status'])}.",
            session_id=resumable[0] if resumable else None,
            models=used if cost else {} if _used_nothing(usage, ending) else None,
            seen=used if tokens.total and not cost else {},
            turns=as_count(usage.get("iterations")),
        )

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        for event in events(output.stdout):
            call, subagent = as_name(event.get("id")), bool(event.get("agentId"))
            match event.get("type"):
                case "tool_use":
                    tool, given = as_name(event.get("name")), as_object(event.get("input"))
                    action = _ACTIONS.get(tool.lower().replace("-", "_"))
                    subjects = (cut(given.get(key)) for key in _SUBJECTS)
                    yield tool_call(event, action, next(filter(None, subjects), ""), subagent)
                case "tool_result":
                    yield TraceEvent(
                        kind="tool-result",
                        text=content_text(event.get("content")),
                        call_id=call,
                        failed=bool(event.get("isError")),
                        subagent=subagent,
                    )
                case "provider_retry":
                    yield TraceEvent(kind="retry", details=details(event))
                case "provider_error":
                    yield TraceEvent(kind="error", details=details(event))
        yield closing(self.report(session, output))


def _with_history(session: Session) -> str:
    """Return the prompt with the conversation so far before it, for builds that cannot resume."""
    prompt = session.message
    kept = [event for path in find(session.home, _HEARD) for event in islice(events_of(path), 1)]
    heard = kept[0].get("prompt") if kept else None
    if session.earlier and isinstance(heard, str) and heard != prompt:
        last = session.earlier[-1]
        answer = f"You answered:\n{last.message}\n\n" if last.ending == "done" else ""
        prompt = f"{heard.encode(errors='replace').decode()}\n\n{answer}{prompt}"
    put(session.home, _HEARD, json.dumps({"prompt": prompt}))
    return prompt


def _used_nothing(usage: Event, ending: Ending) -> bool:
    refused = ending in ("rate-limit", "usage-limit", "provider-error")
    return refused and as_count(usage.get("input")) == as_count(usage.get("output")) == 0


def _ending(result: Event, code: str, why: str) -> Ending:
    # Older builds exit 0 whatever the status, and give an error as a sentence with no code.
    if as_object(result.get("budget")).get("exceeded") is True:
        return "cost-cap"
    if result["status"] in ("done", "completed"):
        return "done"
    if code and (not code.startswith("PROVIDER_") or code == "PROVIDER_CONTEXT_OVERFLOW"):
        return "not-started" if code.startswith("CONFIG_") else "crashed"
    if says(why, USED_UP):
        return "usage-limit"
    if code == "PROVIDER_RATE_LIMITED" or says(why, r"\b(429|503|529)\b|rate.?limit|overloaded"):
        return "rate-limit"
    return "provider-error" if code or says(why, r"HTTP [45]\d\d") else "crashed"
