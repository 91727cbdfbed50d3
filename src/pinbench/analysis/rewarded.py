"""What a run of a Harbor task earned."""

from typing import NamedTuple

from pinbench.scoring.rewards import is_full, joined_rewards
from pinbench.scoring.tally import RunScore
from pinbench.spec.scenario import ScenarioSpec


class Rewarded(NamedTuple):
    """Calibration proved that the tests give a reward, so a run without one has failed."""

    rewards: dict[str, float] | None
    error: str | None = None
    """Why test.sh ended without a reward. None if it hung, or the run ended early."""

    @property
    def resolved(self) -> bool:
        return bool(self.rewards and is_full(self.rewards))


def rewarded(scenario: ScenarioSpec, score: RunScore) -> Rewarded | None:
    """Each suite counts on the snapshot of its own step. None for any other kind of scenario."""
    suites = sorted(scenario.suites, key=lambda suite: max(suite.after))
    if scenario.origin == "written" or {suite.runner for suite in suites} != {"harbor"}:
        return None
    if score.final is None:
        return Rewarded(None)
    tallies = [score.steps[max(suite.after)].suites[suite.name] for suite in suites]
    steps = [
        (tally.rewards, suite.harbor.min_reward if suite.harbor else {})
        for tally, suite in zip(tallies, suites, strict=True)
    ]
    if (rewards := joined_rewards(steps, scenario.reward)) is not None:
        return Rewarded(rewards)
    return Rewarded(None, next(each.no_reward for each in tallies if each.rewards is None))
