"""Any program as an agent: the prompt on standard input, the last message on standard output.

A last line of JSON may state the usage. An arm's set-up command reports its usage the same way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pinbench.agents.protocol import Launch, Output, Report, Session
from pinbench.agents.settings import UntilExit, open_access_variables, put_mcp_file, unused
from pinbench.agents.stream import (
    LINE_LIMIT,
    MESSAGE_LIMIT,
    as_amount,
    as_count,
    could_not_start,
    last_words,
    parse,
    read_tokens,
    tail,
)
from pinbench.agents.tracing import closing, cut
from pinbench.spec.campaign import SCRIPTED, AgentSpec
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage

_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_MESSAGE_BYTES = 4 * MESSAGE_LIMIT


def read_usage_line(stdout: Path, model: str) -> Report:
    """Split a program's output into its message and its usage, which is attributed to `model`.

    `models` is None unless the last line gives a cost, or token counts that can be priced.
    """
    printed = tail(stdout, LINE_LIMIT + _MESSAGE_BYTES)
    before, _, last = printed.rpartition(b"\n")
    line = parse(last)
    if line is None:
        return Report("done", _message(printed))
    used = ModelUsage(tokens=read_tokens(line, _COUNTS), cost_usd=as_amount(line.get("cost_usd")))
    # Counts that are missing or unsound would be priced as zero.
    counts = {"cache_read_tokens": 0, "cache_write_tokens": 0} | line
    priceable = used.tokens.total and all(as_count(counts.get(n)) is not None for n in _COUNTS)
    whole = used.cost_usd is not None or priceable
    return Report(
        "done",
        _message(before),
        models={model: used} if whole else None,
        seen={model: used} if used.tokens.total and not whole else {},
        turns=as_count(line.get("turns")),
    )


def _message(printed: bytes) -> str:
    return printed.rstrip()[-_MESSAGE_BYTES:].decode(errors="replace")[-MESSAGE_LIMIT:].strip()


class CommandAgent:
    """The adapter that runs the command in `agent.run` as the agent."""

    manual_name = "AGENTS.md"
    api = None
    scripted_as = SCRIPTED
    holds_cost_cap = False
    reads_solution = False
    speaks_mcp = True
    default_version = "1"
    watch = UntilExit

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

    def report(self, session: Session, output: Output) -> Report:
        report = read_usage_line(output.stdout, session.model)
        if not output.exit_code:
            return report
        why = last_words(output.stderr)
        if could_not_start(output):
            return Report("not-started", why, models={})
        message = f"Exit code {output.exit_code}. {why or cut(report.message)}".strip()
        return replace(report, ending="crashed", message=message)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        if output.exit_code and (said := read_usage_line(output.stdout, session.model).message):
            yield TraceEvent(kind="message", text=cut(said))
        yield closing(self.report(session, output))
