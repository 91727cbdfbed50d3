"""The flags of a campaign's mined tasks that still hold."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pinbench.spec.flags import TaskFlag, prompt_hash
from pinbench.spec.loaded import Campaign
from pinbench.store.usage import Part


class FlaggedTask(Part):
    """One flag of one task."""

    scenario: str
    kind: Literal["prompt", "harness", "stale"]
    text: str


def flagged_tasks(campaign: Campaign) -> Iterator[FlaggedTask]:
    has_harness = any(arm.spec.role == "harness" for arm in campaign.arms.values())
    for name, scenario in campaign.scenarios.items():
        for flag in scenario.spec.flags:
            if _is_about(flag, scenario.prompts) if flag.kind == "prompt" else has_harness:
                yield FlaggedTask(scenario=name, kind=flag.kind, text=flag.text)


def _is_about(flag: TaskFlag, prompts: Sequence[str]) -> bool:
    return flag.prompt_hash in (None, *map(prompt_hash, prompts))
