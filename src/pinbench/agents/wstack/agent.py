"""Starting WrongStack in single-shot mode. Written from its source, and never run against it."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice

from pinbench.agents.home import OURS, events_of, find, put, put_on_start
from pinbench.agents.protocol import AGENT, Launch, Output, Report, Session, Watch
from pinbench.agents.settings import (
    UntilExit,
    floating,
    open_access_variables,
    put_mcp_file,
    session_to_resume,
    unused,
    versioned_url,
)
from pinbench.agents.tracing import closing
from pinbench.agents.wstack.output import read_report, read_trace
from pinbench.sandbox.protocol import HOME
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent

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
    """The `wstack` program of the npm package `wrongstack`."""

    manual_name = ".wrongstack/AGENTS.md"
    api: Api = "anthropic"
    scripted_as = "claude-sonnet-4-5"
    holds_cost_cap = False
    holds_turn_cap = True
    reads_solution = False
    speaks_mcp = True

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

    def watch(self) -> Watch:
        return UntilExit()

    def report(self, session: Session, output: Output) -> Report:
        return read_report(session, output)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        yield from read_trace(output.stdout)
        yield closing(self.report(session, output))


def _with_history(session: Session) -> str:
    """Older builds cannot resume, and a reply alone would tell a new session nothing."""
    prompt = session.message
    kept = [event for path in find(session.home, _HEARD) for event in islice(events_of(path), 1)]
    heard = kept[0].get("prompt") if kept else None
    if session.earlier and isinstance(heard, str) and heard != prompt:
        last = session.earlier[-1]
        answer = f"You answered:\n{last.message}\n\n" if last.ending == "done" else ""
        prompt = f"{heard.encode(errors='replace').decode()}\n\n{answer}{prompt}"
    put(session.home, _HEARD, json.dumps({"prompt": prompt}))
    return prompt
