"""Any campaign, turned into one that costs nothing."""

from dataclasses import replace

from pinbench.agents.protocol import Agent
from pinbench.spec.campaign import SCRIPTED, ProviderSpec
from pinbench.spec.loaded import Campaign


def as_rehearsal(campaign: Campaign, agent: Agent) -> Campaign:
    """Each scenario once in each arm, with the scripted model."""
    spec = campaign.spec
    changes = {
        "models": [SCRIPTED],
        "slices": [],
        "repetitions": 1,
        "model_access": "relay",
        "provider": ProviderSpec(api=spec.provider.api),
        # A program of the user's own might reach a paid model by means that we know nothing of.
        "network": spec.network if agent.api else "none",
        "budget": spec.budget.model_copy(update={"warn": None}),
    }
    return replace(campaign, spec=spec.model_copy(update=changes))
