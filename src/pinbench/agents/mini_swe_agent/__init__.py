"""The adapter for mini-swe-agent, which driver.py runs. It reaches any provider through litellm."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinbench.agents.home import OURS, put
from pinbench.agents.protocol import AGENT, Ending, Launch, Output, Report, Session
from pinbench.agents.settings import UntilExit, adjustable, floating, open_access_variables, unused
from pinbench.agents.stream import (
    MOST_MODELS,
    Event,
    as_amount,
    as_count,
    as_name,
    as_text,
    commonest,
    events,
    no_answer,
    read_inclusive_tokens,
    says,
)
from pinbench.agents.tracing import closing, cut, details
from pinbench.errors import RefusedError
from pinbench.pinning.tools import PYPI_SITE
from pinbench.relay.policy import Dialect
from pinbench.relay.provider import LIMITED, OVERLOADED, REFUSED, USED_UP
from pinbench.sandbox.protocol import HOME, TOOLCHAIN
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage

_COUNTS = ("input", "output", "cache_read", "cache_write")


_VARIABLES = {
    # litellm would fetch today's prices and headers as it starts.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "MSWEA_SILENT_STARTUP": "1",
}


class MiniSweAgent:
    """The adapter for the mini-swe-agent package, whose only tool is a shell."""

    manual_name = "AGENTS.md"
    api: Api = "anthropic"
    scripted_as = "claude-sonnet-4-5"
    holds_cost_cap = False  # It does only for the models that litellm has a price for.
    holds_turn_cap = True
    reads_solution = False
    speaks_mcp = False
    default_version = "2.4.6"
    dialect = Dialect(shell_tools=(("bash", "command"),))
    watch = UntilExit

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        return unused(spec, "run", "files", "disallowed_tools") + floating(models, self.scripted_as)

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        return KitRequest(pypi={"mini-swe-agent": spec.version})

    def launch(self, session: Session) -> Launch:
        if session.mcp:
            raise RefusedError(
                "mini-swe-agent cannot use MCP servers, and this arm has "
                f"{', '.join(session.mcp)}. Leave the arm out, or choose another agent."
            )
        access, effort = session.access, session.spec.effort
        model = {
            # The prefix chooses the API, and litellm sends the rest as it is.
            "model_name": f"{access.api}/{session.model}"
            if access and access.url
            else session.model,
            "model_class": "litellm",
            "cost_tracking": "ignore_errors",
            "model_kwargs": {"reasoning_effort": effort} if effort else {},
        }
        loop = {
            "cost_limit": session.cost_cap_usd,
            "step_limit": session.turns_left or 0,
            "output_path": f"{HOME}/{OURS}/trajectory.json",
        }
        settings = {
            "config": {"agent": loop, "model": model},
            "packages": f"{AGENT}/{PYPI_SITE}",
            "manual": session.spec.manual_name or self.manual_name,
            "message": session.message,
            "resume": bool(session.earlier),
        }
        attempts = adjustable(session.spec, "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT", "3")
        source = Path(__file__).with_name("driver.py").read_text(encoding="utf-8")
        driver = put(session.home, f"{OURS}/driver.py", source)
        return Launch(
            [f"{TOOLCHAIN}/bin/python3", "-I", driver],
            {**_VARIABLES, **attempts, **open_access_variables(access)},
            json.dumps(settings).encode(),
        )

    def report(self, session: Session, output: Output) -> Report:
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
        # mini-swe-agent takes a refusal for a reply with no command, and asks until it gives up.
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

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        for event in events(output.stdout):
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
        yield closing(self.report(session, output))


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
    is_passing = http_status in LIMITED or says(text, OVERLOADED)
    return "rate-limit" if is_passing else "provider-error"
