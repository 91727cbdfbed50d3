"""The interface of an agent adapter, and the values that it takes and returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from pinbench.relay.traffic import Traffic
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.arm import McpServer
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.folder import Folder
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage

AGENT = "/opt/agent"
"""The folder of the sandbox where the agent's kit, or the `command` agent's files, are mounted."""


@dataclass(frozen=True)
class ModelAccess:
    """How the agent reaches its model."""

    api: Api
    url: str | None
    """The API's base address, without /v1. With None, the agent uses its own default."""
    key: str
    """The relay's token for this step or, with direct access, the user's own key."""
    key_variable: str
    """The user's variable that the real key came from. It tells a subscription from a key."""

    @property
    def relayed(self) -> bool:
        """Whether the calls go through the relay, which then holds the cost cap."""
        return self.url == MODEL_URL


@dataclass(frozen=True)
class Session:
    """One start of the agent: a step's first, or a resumption of it."""

    spec: AgentSpec
    model: str
    step: int
    message: str
    home: Path
    """The host's side of HOME: new for each step, and kept for its resumptions."""
    access: ModelAccess | None
    cost_cap_usd: float
    """The most that this start of the agent may spend. Always above zero."""
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    earlier: Sequence["Report"] = ()
    """The step's earlier starts. This one resumes them, unless none of them began a session."""
    solution: Folder | None = None
    """The step's reference solution. Only an agent with `reads_solution` gets it."""
    network: bool = True
    """False under `network: none`. The agent must then not offer its web search or fetch."""
    sent: Sequence[str] = ()
    """The message that each of the earlier starts was given."""
    project: Path | None = None
    """The host's side of /workspace."""
    traffic: Traffic | None = None
    """What the relay sees in the requests. Only an agent with `reads_traffic` gets it."""

    @property
    def turns_left(self) -> int | None:
        """The turns of `max_turns` that earlier starts have left (at least 1), if it is set."""
        if self.spec.max_turns is None:
            return None
        used = sum(start.replies or start.turns or 0 for start in self.earlier)
        return max(1, self.spec.max_turns - used)


@dataclass(frozen=True)
class Launch:
    """The command that starts a session, in /workspace."""

    argv: Sequence[str]
    env: Mapping[str, str]
    stdin: bytes


@dataclass(frozen=True)
class Output:
    """The files that hold a session's output. Either may be 256 MiB long, and on one line."""

    stdout: Path
    stderr: Path
    exit_code: int


Ending = Literal[
    "done",  # the agent ended its turn, or its model refused to go on
    "cost-cap",  # it stopped itself at the cost cap
    "turn-cap",  # it stopped itself at `agent.max_turns`
    "rate-limit",  # HTTP 429, or an overloaded provider (503, 529): worth waiting for
    "usage-limit",  # the subscription or the credit is used up
    "provider-error",  # bad key, unknown model, outage: not caused by the agent
    "not-started",  # the agent's program never began a session
    "crashed",  # anything else, a signal from outside included
]


@dataclass(frozen=True)
class Report:
    """The agent's own report on one start: how it ended, and what that start alone used."""

    ending: Ending
    message: str = ""
    """The last message, or what went wrong."""
    session_id: str | None = None
    models: Mapping[str, ModelUsage] | None = None
    """Usage by model. None if the agent gave no complete figures, and empty if it used nothing."""
    seen: Mapping[str, ModelUsage] = field(default_factory=dict)
    """If `models` is None, the partial token counts that the agent's output still shows."""
    turns: int | None = None
    main_model: str | None = None
    """The model that gave the most replies outside subagents, if the agent says."""
    mcp_servers: Mapping[str, str] | None = None
    """Each MCP server's state, "connected" if it loaded. None if the agent does not say."""
    skills: Sequence[str] | None = None
    """The skills and commands that it loaded. None when the agent does not say."""
    replies: int | None = None
    """How many of the model's replies the stream shows. An agent's turns may be more."""
    longest_input: int | None = None
    """The most input tokens of any one call, cached ones included. None if it does not say."""
    refused: bool = False
    """Whether the model, or its provider's content filter, declined the task. That is a result."""
    not_loaded: Sequence[str] = ()
    """A sentence for each part of the harness that was dropped or could not start."""
    missing_for_hooks: Mapping[str, str] = field(default_factory=dict)
    """The programs that hooks lacked, each with its error. The agent may have removed them."""


class Watch(Protocol):
    """Follows a session's standard output as it comes, in bounded memory."""

    def feed(self, chunk: bytes) -> None: ...

    @property
    def finished(self) -> bool:
        """Whether the agent has given its result and has nothing left to wait for."""


class Agent(Protocol):
    """Turns a session into a command, and that command's output into a report."""

    @property
    def manual_name(self) -> str:
        """The name of the instruction file that the agent reads first, such as CLAUDE.md."""

    @property
    def api(self) -> Api | None:
        """The API that the agent uses unless the campaign names one. None if it needs no model."""

    @property
    def scripted_as(self) -> str:
        """The model name that the agent is given when the scripted model answers."""

    @property
    def holds_cost_cap(self) -> bool:
        """Whether the agent stops by itself at `cost_cap_usd` when there is no relay."""

    @property
    def reads_solution(self) -> bool: ...

    @property
    def speaks_mcp(self) -> bool:
        """Whether the agent can use an arm's MCP servers."""

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        """List the settings that the agent cannot follow (a model alias, say), with fixes."""

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        """Return the packages to install at /opt/agent, if any."""

    def launch(self, session: Session) -> Launch:
        """Return the command that starts a session. This may write files into `session.home`."""

    def watch(self) -> Watch: ...

    def report(self, session: Session, output: Output) -> Report:
        """Read a finished session's output into a report. This must not raise on any output."""

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        """Yield the session's messages and tool calls, without its prompt. Long texts are cut."""


def holds_turn_cap(agent: Agent) -> bool:
    """Whether the agent stops by itself at `max_turns`. If not, the relay enforces that limit."""
    return bool(getattr(agent, "holds_turn_cap", False))


def reads_traffic(agent: Agent) -> bool:
    """Whether the agent depends on the relay for its cost, its trace and the cause of an error."""
    return bool(getattr(agent, "reads_traffic", False))


def speaks(agent: Agent, api: Api) -> bool:
    """Whether the agent can use this API. It can, unless its `apis` or its one API say no."""
    if apis := getattr(agent, "apis", None):
        return api in apis
    return api == agent.api or not getattr(agent, "speaks_only_its_api", False)


Query = Callable[[Sequence[str]], str]
"""Runs the agent's program with arguments that call no model, and returns all that it prints."""


class Answer(NamedTuple):
    """A model's reply to one question."""

    text: str
    cost_usd: float | None
    """None if it is not known."""
    problem: str | None = None
    """Why there is no reply, if there is none."""


class Asker(Protocol):
    """Starts an agent that is installed on this machine, with its own login and with no tools."""

    program: str
    added_tokens: int | None
    """The most that it adds to a question. None if it only ever draws on a subscription."""

    def launch(self, model: str, reply_tokens: int, folder: Path, query: Query) -> Launch:
        """Return the arguments and further variables. `folder` is empty, and is where it runs."""

    def answer(self, events: Iterable[dict[str, Any]]) -> Answer: ...
