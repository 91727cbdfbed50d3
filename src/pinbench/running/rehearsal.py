"""Any campaign, turned into one that costs nothing."""

from dataclasses import replace

from pinbench.agents.protocol import Agent
from pinbench.running.access import api_of
from pinbench.spec.campaign import SCRIPTED, ProviderSpec
from pinbench.spec.loaded import Campaign
from pinbench.spec.local import is_local
from pinbench.spec.stages import PILOT_TASKS


def as_rehearsal(campaign: Campaign, agent: Agent) -> Campaign:
    """Each scenario once in each arm, with the scripted model. Of a study, only the pilot's."""
    spec = campaign.spec
    names = spec.scenarios[:PILOT_TASKS] if spec.study else spec.scenarios
    api = api_of(spec, agent, spec.models[0]) if is_local(spec.models[0]) else spec.provider.api
    changes = {
        "models": [SCRIPTED],
        "scenarios": names,
        "slices": [],
        "repetitions": 1,
        "model_access": "relay",
        "provider": ProviderSpec(api=api),
        # A program of the user's own might reach a paid model by means that we know nothing of.
        "network": spec.network if agent.api else "none",
        "budget": spec.budget.model_copy(update={"warn": None}),
    }
    scenarios = {name: campaign.scenarios[name] for name in names}
    return replace(campaign, spec=spec.model_copy(update=changes), scenarios=scenarios)
