"""Starting mini-swe-agent, which reaches any provider through litellm."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinbench.agents.home import OURS, put
from pinbench.agents.mini_swe_agent.output import read_report, read_trace
from pinbench.agents.protocol import AGENT, Launch, Output, Report, Session, Watch
from pinbench.agents.settings import UntilExit, adjustable, floating, open_access_variables, unused
from pinbench.agents.tracing import closing
from pinbench.errors import RefusedError
from pinbench.pinning.layout import PYPI_SITE
from pinbench.sandbox.protocol import HOME, TOOLCHAIN
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent

_VARIABLES = {
    # litellm would fetch today's prices and headers as it starts.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "MSWEA_SILENT_STARTUP": "1",
}


class MiniSweAgent:
    """The real package, whose only tool is a shell."""

    manual_name = "AGENTS.md"
    api: Api = "anthropic"
    scripted_as = "claude-sonnet-4-5"
    holds_cost_cap = False  # It does only for the models that litellm has a price for.
    holds_turn_cap = True
    reads_solution = False
    speaks_mcp = False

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

    def watch(self) -> Watch:
        return UntilExit()

    def report(self, session: Session, output: Output) -> Report:
        return read_report(session, output)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        yield from read_trace(output.stdout)
        yield closing(self.report(session, output))
