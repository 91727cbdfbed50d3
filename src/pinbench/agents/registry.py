"""Finding an agent's adapter by name, and the facts that built-in adapters declare."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import cast

from pinbench.agents.acp import RECIPES, AcpAgent, built_in_recipe
from pinbench.agents.loading import RepoConventions
from pinbench.agents.logs import LogReader
from pinbench.agents.protocol import Agent, Asker
from pinbench.errors import RefusedError, listing
from pinbench.relay.policy import Dialect
from pinbench.spec.agent_text import Conventions
from pinbench.spec.campaign import AgentSpec

GROUP = "pinbench.agents"

_ADAPTERS = {
    "claude-code": "pinbench.agents.claude_code:ClaudeCode",
    "codex": "pinbench.agents.codex:Codex",
    "command": "pinbench.agents.command:CommandAgent",
    "mini-swe-agent": "pinbench.agents.mini_swe_agent:MiniSweAgent",
    "reference": "pinbench.agents.reference:ReferenceAgent",
    "wstack": "pinbench.agents.wstack:Wstack",
}
_LOG_READERS = {
    "copilot": "pinbench.agents.acp.logs.copilot:CopilotLogs",
    "gemini": "pinbench.agents.acp.logs.gemini:GeminiLogs",
    "opencode": "pinbench.agents.acp.logs.opencode:OpenCodeLogs",
    "qwen": "pinbench.agents.acp.logs.qwen:QwenLogs",
}
"""The readers of those recipes' agents that have one. Each takes the recipe's `tools`."""
BUILT_IN = (*_ADAPTERS, *sorted(path.stem for path in RECIPES.glob("*.yaml")))


def agent_kinds() -> list[str]:
    """Return every name that `agent.kind` may have."""
    return sorted({*BUILT_IN, *entry_points(group=GROUP).names})


def find_agent(kind: str) -> Agent:
    """Return the adapter of a built-in agent, or else of one that an installed package offers."""
    if kind in _ADAPTERS:
        return cast(Agent, resolve_name(_ADAPTERS[kind])())
    if kind in BUILT_IN:
        return AcpAgent(kind, built_in_recipe(kind))
    offers = list(entry_points(group=GROUP, name=kind))
    if not offers:
        fix = (
            "Choose one for agent.kind, describe yours under agent.recipe, or install a package "
            f"that adds it to {GROUP}."
        )
        raise RefusedError(listing(f"There is no agent {kind}. There are:", agent_kinds(), fix))
    if len(offers) > 1:
        heading = f"Several packages offer the agent {kind}:"
        raise RefusedError(listing(heading, sorted(map(_origin, offers)), "Uninstall all but one."))
    return _load(offers[0])


def agent_for(spec: AgentSpec) -> Agent:
    """Return the adapter of a campaign's agent, which may be described by a recipe of its own."""
    if spec.recipe is None:
        return find_agent(spec.kind)
    if spec.kind in _ADAPTERS:
        raise RefusedError(f"{spec.kind} takes no recipe. Remove it, or choose another name.")
    return AcpAgent(spec.kind, spec.recipe)


def default_version(kind: str) -> str:
    """Return the version of an agent that `pinbench run` pins by default. "*" is the newest."""
    return getattr(find_agent(kind), "default_version", "*") if kind in BUILT_IN else "*"


@cache
def conventions_of(kind: str) -> Conventions:
    """Return how a built-in agent treats a harness's files. Any other agent gets the defaults."""
    agent = find_agent(kind) if kind in BUILT_IN else None
    return getattr(agent, "conventions", Conventions())


def repo_agents() -> dict[str, RepoConventions]:
    """Return the conventions of each agent that `init --from-repo` accepts, by its name."""
    found = {kind: conventions_of(kind) for kind in BUILT_IN}
    return {kind: each for kind, each in found.items() if isinstance(each, RepoConventions)}


def log_readers() -> dict[str, LogReader]:
    """Return the reader of each built-in agent's own logs, by the agent's name."""
    agents = {kind: find_agent(kind) for kind in _ADAPTERS}
    readers = {kind: agent.logs for kind, agent in agents.items() if hasattr(agent, "logs")}
    for kind in filter(_LOG_READERS.__contains__, BUILT_IN):
        readers[kind] = resolve_name(_LOG_READERS[kind])(built_in_recipe(kind).tools)
    return readers


def askers() -> dict[str, Asker]:
    """Return the way to put a question to each built-in agent that has one, by the agent's name."""
    agents = {kind: find_agent(kind) for kind in BUILT_IN}
    return {kind: agent.asker for kind, agent in agents.items() if hasattr(agent, "asker")}


@cache
def known_dialect() -> Dialect:
    """Join the dialects of the built-in adapters, since a `command` agent may wrap any of them."""
    dialects = [getattr(find_agent(kind), "dialect", Dialect()) for kind in reversed(_ADAPTERS)]
    return Dialect(*(sum(values, ()) for values in zip(*dialects, strict=True)))


def dialect_of(agent: Agent) -> Dialect:
    """Return what the relay and the scripted model need to know of an agent's requests."""
    return agent.dialect if isinstance(agent, AcpAgent) else known_dialect()


def _load(offer: EntryPoint) -> Agent:
    heading = f"The agent {offer.name}, from {_origin(offer)}, cannot be used:"
    fix = "Fix or reinstall that package."
    members = [name for name in vars(Agent) if not name.startswith("_")]
    try:
        agent = offer.load()()
        problems = [f"it has no `{name}`" for name in members if not hasattr(agent, name)]
    except (Exception, SystemExit) as error:
        raise RefusedError(listing(heading, [f"{type(error).__name__}: {error}"], fix)) from error
    if problems:
        raise RefusedError(listing(heading, problems, fix))
    return cast(Agent, agent)


def _origin(offer: EntryPoint) -> str:
    return f"{offer.dist.name} {offer.dist.version} ({offer.value})" if offer.dist else offer.value
