"""Reasons why a campaign whose files are each well-formed still cannot be run."""

from collections.abc import Iterator

from pinbench.agents.protocol import Agent, holds_turn_cap, speaks
from pinbench.running.leaks.scan import leaks
from pinbench.running.setup import overwrites
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import locate


def models_of(spec: CampaignSpec) -> list[str]:
    """Every model, a slice's too."""
    return list(dict.fromkeys([*spec.models, *(part.model for part in spec.slices)]))


def unfit(campaign: Campaign, agent: Agent) -> Iterator[str]:
    """Each reason, with its place and its cure."""
    spec = campaign.spec
    for problem in agent.problems(spec.agent, [spec.id_of(model) for model in models_of(spec)]):
        key = "models" if problem.startswith("The model") else "agent"
        yield f"{locate(campaign.workspace, campaign.name, key)}: {problem}"
    for name, provider in spec.providers.items():
        if provider.api and not speaks(agent, provider.api):
            yield (
                f"{locate(campaign.workspace, campaign.name, 'providers', name)}: {name} has the "
                f"{provider.api} API, which {spec.agent.kind} cannot use. Choose another agent, "
                "such as mini-swe-agent."
            )
    is_unheld = spec.model_access == "direct" and agent.api and not holds_turn_cap(agent)
    if spec.agent.max_turns and is_unheld:
        yield (
            f"{locate(campaign.workspace, campaign.name, 'agent', 'max_turns')}: only the relay "
            f"can hold {spec.agent.kind} to it. Remove it, or use `model_access: relay`."
        )
    for name in spec.arms:
        if campaign.arms[name].spec.mcp and not agent.speaks_mcp:
            yield (
                f"arms/{name}/arm.yaml: it has MCP servers, which {spec.agent.kind} cannot use. "
                "Leave the arm out, or choose another agent."
            )
    yield from overwrites(campaign, spec.agent.manual_name or agent.manual_name)
    yield from leaks(campaign)
