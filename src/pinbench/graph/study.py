"""What a study must do for its present stage, however the call before it ended."""

from dataclasses import replace
from pathlib import Path

from pinbench.graph.pinned import Pinning
from pinbench.pinning.lock import read_lock
from pinbench.spec.loaded import Campaign


def tasks_of_stage(workspace: Path, name: str) -> list[str]:
    """With `pin` if the stage has added scenarios or arms. Any other change is refused.

    A file that was edited while a stage ran would otherwise be accepted unasked, and its runs
    paid for again.
    """
    pinning = Pinning.read(workspace, name)
    campaign, lock = pinning.campaign, read_lock(pinning.path)
    study = campaign.spec.study
    if lock is None or study is None or study.stage == "pilot":
        return ["campaign"]
    scenarios = campaign.scenarios.keys() - (set(study.tasks) - lock.inputs.scenarios.keys())
    arms = {n for n, arm in campaign.arms.items() if n in lock.inputs.arms or not arm.left_out}
    if scenarios.issuperset(campaign.scenarios) and arms.issuperset(campaign.arms):
        return ["campaign"]
    before = _less(campaign, scenarios, arms, set(lock.inputs.scorers))
    Pinning(before, pinning.agent).refuse_mismatch(lock)
    return ["pin", "campaign"]


def _less(campaign: Campaign, scenarios: set[str], arms: set[str], scorers: set[str]) -> Campaign:
    listed = {
        "scenarios": [name for name in campaign.spec.scenarios if name in scenarios],
        "arms": [name for name in campaign.spec.arms if name in arms],
    }
    return replace(
        campaign,
        spec=campaign.spec.model_copy(update=listed),
        scenarios={name: each for name, each in campaign.scenarios.items() if name in scenarios},
        arms={name: each for name, each in campaign.arms.items() if name in arms},
        scorers={name: each for name, each in campaign.scorers.items() if name in scorers},
    )
