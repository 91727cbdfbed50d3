"""Reasons why a campaign whose files are each well-formed still cannot be run."""

from collections.abc import Iterator

from pinbench.agents.protocol import Agent
from pinbench.relay.prices import pinned_prices, price_of
from pinbench.running.leaks import leaks
from pinbench.running.setup import overwrites
from pinbench.spec.campaign import SCRIPTED, CampaignSpec
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import locate


def models_of(spec: CampaignSpec) -> list[str]:
    """Every model, a slice's too."""
    return list(dict.fromkeys([*spec.models, *(part.model for part in spec.slices)]))


def unfit(campaign: Campaign, agent: Agent) -> Iterator[str]:
    """Each reason, with its place and its cure."""
    spec = campaign.spec
    paid = [model for model in models_of(spec) if model != SCRIPTED]
    for problem in agent.problems(spec.agent, models_of(spec)):
        key = "models" if problem.startswith("The model") else "agent"
        yield f"{locate(campaign.workspace, campaign.name, key)}: {problem}"
    if agent.api and not agent.holds_cost_cap:
        prices = pinned_prices(spec.prices)
        for model in paid:
            if price_of(prices, model) is None:
                yield (
                    f"{locate(campaign.workspace, campaign.name, 'models')}: {model} has no "
                    f"price, so nothing could hold {spec.agent.kind} to the cost cap. Add "
                    f"`prices: {{{model}: {{input: ..., output: ..., cache_read: ...}}}}`."
                )
    for name in spec.arms:
        if campaign.arms[name].spec.mcp and not agent.speaks_mcp:
            yield (
                f"arms/{name}/arm.yaml: it has MCP servers, which {spec.agent.kind} cannot use. "
                "Leave the arm out, or choose another agent."
            )
    yield from overwrites(campaign, spec.agent.manual_name or agent.manual_name)
    yield from leaks(campaign)
