"""What every agent adapter does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.arm import McpServer
from pinbench.spec.campaign import AgentSpec, Api
from pinbench.spec.folder import Folder
from pinbench.spec.kit import KitRequest
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage

AGENT = "/opt/agent"
"""Where the agent's kit, or the `command` agent's files, are mounted."""


@dataclass(frozen=True)
class ModelAccess:
    """How the agent reaches its model."""

    api: Api
    url: str | None
    """The root, without /v1. None leaves the agent its default."""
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
    """What this start may spend. Always above zero."""
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    earlier: Sequence["Report"] = ()
    """The step's earlier starts. This one resumes them, unless none of them began a session."""
    solution: Folder | None = None
    """The step's reference solution. Only an agent with `reads_solution` gets it."""
    network: bool = True
    """False under `network: none`. The agent must then not offer its web search or fetch."""

    @property
    def turns_left(self) -> int | None:
        """What the earlier starts have left of `max_turns`, and at least 1."""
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
    """What a session printed. Either file may be 256 MiB long, and on one line."""

    stdout: Path
    stderr: Path
    exit_code: int


Ending = Literal[
    "done",  # the agent ended its turn, or its model refused to go on
    "cost-cap",  # it stopped itself at the cost cap
    "turn-cap",  # it stopped itself at `agent.max_turns`
    "rate-limit",  # HTTP 429, or an overloaded provider (503, 529): worth waiting for
    "usage-limit",  # the subscription or the credit is used up
    "provider-error",  # bad key, unknown model, outage: no fault of the agent's
    "not-started",  # the agent's program never began a session
    "crashed",  # anything else, a signal from outside included
]


@dataclass(frozen=True)
class Report:
    """What the agent says about one start. Its figures cover that start alone."""

    ending: Ending
    message: str = ""
    """The last message, or what went wrong."""
    session_id: str | None = None
    models: Mapping[str, ModelUsage] | None = None
    """None when the agent gave no full account. Empty when it says that it used nothing."""
    seen: Mapping[str, ModelUsage] = field(default_factory=dict)
    """Without a full account, the tokens that the stream shows all the same."""
    turns: int | None = None
    main_model: str | None = None
    """The model that gave the most replies outside subagents, if the agent says."""
    mcp_servers: Mapping[str, str] | None = None
    """Each server's state, "connected" if it loaded. None when the agent does not say."""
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
        """The project file that it reads first."""

    @property
    def api(self) -> Api | None:
        """The API that it speaks unless the campaign names one. None if it needs no model."""

    @property
    def scripted_as(self) -> str:
        """The model name to give it when the scripted model answers."""

    @property
    def holds_cost_cap(self) -> bool:
        """Whether it stops by itself at `cost_cap_usd` when there is no relay."""

    @property
    def reads_solution(self) -> bool: ...

    @property
    def speaks_mcp(self) -> bool:
        """Whether it can be given an arm's MCP servers."""

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        """What it cannot do of these settings (a floating model alias, say), each with its cure."""

    def kit(self, spec: AgentSpec) -> KitRequest | None:
        """What to install at /opt/agent."""

    def launch(self, session: Session) -> Launch:
        """May write settings into `session.home`."""

    def watch(self) -> Watch: ...

    def report(self, session: Session, output: Output) -> Report:
        """Never raises, whatever was printed."""

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        """The session's events, without its prompt. Long texts are cut."""


def holds_turn_cap(agent: Agent) -> bool:
    """Whether it stops by itself at `max_turns`. An agent need not say: the relay then does it."""
    return bool(getattr(agent, "holds_turn_cap", False))


def speaks(agent: Agent, api: Api) -> bool:
    """An agent that can use no API but its own says so with `speaks_only_its_api`."""
    return api == agent.api or not getattr(agent, "speaks_only_its_api", False)
