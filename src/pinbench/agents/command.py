"""Any program as an agent: the prompt on standard input, the last message on standard output."""

from collections.abc import Iterator, Sequence

from pinbench.agents.protocol import Ending, Launch, Output, Report, Session, Watch
from pinbench.agents.settings import UntilExit, open_access_variables, put_mcp_file, unused
from pinbench.agents.stream import could_not_start, last_words
from pinbench.agents.tracing import closing, cut
from pinbench.agents.usage_line import read_usage_line
from pinbench.spec.campaign import SCRIPTED, AgentSpec
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent


class CommandAgent:
    """Starts `agent.run`."""

    manual_name = "AGENTS.md"
    api = None
    scripted_as = SCRIPTED
    holds_cost_cap = False
    reads_solution = False
    speaks_mcp = True

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        missing = "The command agent needs agent.run, such as [sh, /opt/agent/agent.sh]."
        return ([] if spec.run else [missing]) + unused(spec, "disallowed_tools")

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        return None

    def launch(self, session: Session) -> Launch:
        env = {
            **open_access_variables(session.access),
            "PINBENCH_STEP": str(session.step),
            "PINBENCH_MODEL": session.model,
            "PINBENCH_COST_CAP_USD": f"{session.cost_cap_usd:.9f}",
        }
        if session.spec.effort:
            env["PINBENCH_EFFORT"] = session.spec.effort
        if session.turns_left:
            env["PINBENCH_MAX_TURNS"] = str(session.turns_left)
        if session.earlier:
            env["PINBENCH_RESUME"] = "1"
        if session.mcp:
            env["PINBENCH_MCP_CONFIG"] = put_mcp_file(session)
        return Launch(session.spec.run or (), env, session.message.encode())

    def watch(self) -> Watch:
        return UntilExit()

    def report(self, session: Session, output: Output) -> Report:
        line = read_usage_line(output.stdout, session.model)
        ending: Ending = "done"
        message = line.message
        if output.exit_code:
            why = last_words(output.stderr)
            if could_not_start(output):
                return Report("not-started", why, models={})
            ending = "crashed"
            message = f"Exit code {output.exit_code}. {why or cut(line.message)}".strip()
        return Report(ending, message, models=line.models, seen=line.seen, turns=line.turns)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        if output.exit_code and (said := read_usage_line(output.stdout, session.model).message):
            yield TraceEvent(kind="message", text=cut(said))
        yield closing(self.report(session, output))
