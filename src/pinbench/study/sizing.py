"""The size of a study: how many tasks and repetitions its budget buys, and for which stages.

It depends on what a run costs over all arms, and never on a difference between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import expm1, inf
from typing import NamedTuple

from pinbench.analysis import power
from pinbench.analysis.error_rate import first_share
from pinbench.analysis.estimates import FEWEST
from pinbench.analysis.record import design_of
from pinbench.running.estimate import Estimate, Estimator, basis_of, total_usd
from pinbench.spec.campaign import StudySpec, is_local
from pinbench.spec.loaded import Campaign
from pinbench.study.arising import graded_among

FEWEST_TO_ABLATE = 10
"""With fewer tasks, not even a part that decides every run may get a verdict."""
SAFETY = 1.2
"""A margin on a run's price, since the few runs so far may have been cheaper than the rest."""
USUAL_COST_EFFECT = 0.2
"""How much harnesses change a run's cost in published studies."""
COST_NOISE = power.Noise(within=2 * 0.27**2, between=0.26**2)
"""The variation of the logarithm of a run's cost, in published runs of Claude Code and Codex."""

_MOST_REPETITIONS = 10
_LOWEST_PRICE_USD = 1e-9


class RunPrice(NamedTuple):
    """The mean estimate of some runs, and what it rests on."""

    usd: float
    basis: str


def price_of_comparison(campaign: Campaign, estimator: Estimator) -> RunPrice:
    """Estimate a run of a task that has not run yet, over all arms."""
    arms = campaign.arms_for(campaign.spec.scenarios[0])
    return _mean(estimator.of_each([""], arms), "so far")


def price_of_harness(campaign: Campaign, estimator: Estimator) -> RunPrice:
    """Estimate a run of the harness, which is what the arms derived from it will cost."""
    harness = harness_of(campaign)
    arms = [harness] if harness else campaign.spec.arms
    return _mean(estimator.of_each(campaign.spec.scenarios, arms), "of the whole harness")


class TaskPrice(NamedTuple):
    """What further tasks need of a budget, in USD, to go through every stage."""

    each: float
    headroom: float
    """The last set of arms starts only if it fits with each run at its cap."""

    def usd(self, tasks: int) -> float:
        return tasks * self.each + self.headroom

    def affordable(self, usd: float) -> float:
        return max(0, (usd - self.headroom) // self.each) if self.each else inf


def price_of_tasks(campaign: Campaign, estimator: Estimator) -> TaskPrice:
    spec = campaign.spec
    if all(map(is_local, spec.models)):
        return TaskPrice(0, 0)
    cap, later = spec.caps.run_cost_usd, 4 if harness_of(campaign) else 0
    names = [name for name in spec.arms if not campaign.arms[name].is_ablation]
    prices = _mean(estimator.of_each([""], names), ""), price_of_harness(campaign, estimator)
    arms, (compared, harness) = len(names), (min(cap, SAFETY * each.usd) for each in prices)
    sets = spec.repetitions_of(spec.scenarios[0]) * len(spec.models)
    return TaskPrice(sets * (arms * compared + later * harness), arms * (cap - compared))


def _mean(estimates: Sequence[Estimate], own_runs: str) -> RunPrice:
    """`own_runs` describes the runs of the very arms that are estimated."""
    named = (replace(each, basis=own_runs) if each.is_of_arm else each for each in estimates)
    return RunPrice(total_usd(estimates) / len(estimates), basis_of(named))


def harness_of(campaign: Campaign) -> str | None:
    """Return the arm whose parts the study tests, if it has one with several."""
    arms = ((name, campaign.arms[name].spec) for name in campaign.spec.arms)
    divided = (name for name, arm in arms if arm.role == "harness" and arm.parts[1:])
    return campaign.spec.ablate or next(divided, None)


def sized(campaign: Campaign, tasks: int, repetitions: int) -> power.Size:
    """Return the size of a study's comparison, with its share of the report's error rate."""
    comparisons = max(1, len(design_of(campaign).pairs(()))) * len(campaign.spec.models)
    return power.Size(tasks, repetitions, comparisons, first_share(campaign))


@dataclass(frozen=True)
class StudySize:
    """What a study's budget buys."""

    tasks: list[str]
    known: int
    """The number of tasks that there are to choose from."""
    repetitions: int
    later_pairs: int
    """The later stages that money is kept for. Each is a pair of runs a task and repetition."""
    finishes: bool
    """Whether the budget pays for every stage."""
    detects_pass_rate: bool
    """Whether the comparison is large enough to detect `wanted_effect`."""
    kept_usd: float
    to_finish_usd: float
    """The least budget that pays for every stage."""
    spare_tasks: int
    """How many tasks beyond the known ones the budget would pay for."""


def size_of(
    campaign: Campaign, study: StudySpec, price: float, spent: float, done: int
) -> StudySize:
    """Size a study whose pilot has `done` runs, at `price` USD a run.

    The task is the unit of every test. So money goes first to reaching the later stages, then to
    more tasks, and to repetitions only if they bring a question within reach.
    """
    spec, arms = campaign.spec, campaign.arms_for(campaign.spec.scenarios[0])
    cap = 0 if all(map(is_local, spec.models)) else spec.caps.run_cost_usd
    likely = max(_LOWEST_PRICE_USD, min(price * SAFETY, spec.caps.run_cost_usd))
    # The last set of arms starts only if it fits with each run at its cap.
    reserved = spent + len(arms) * max(0, cap - likely)
    runs = done + max(0, int((spec.budget.ceiling / spec.budget.per_usd - reserved) / likely))
    known = list(dict.fromkeys([*spec.scenarios, *study.tasks]))
    wanted = (not spec.ablate) + (not spec.trim) if harness_of(campaign) else 0

    def runs_a_task(pairs: int) -> int:
        return (len(arms) + 2 * pairs) * len(spec.models)

    # Too few tasks decide no part, so a small budget is better spent on fewer stages.
    fewest = min(len(known), FEWEST_TO_ABLATE)
    pairs = max((n for n in range(wanted + 1) if runs // runs_a_task(n) >= fewest), default=0)
    tasks = known[: max(len(spec.scenarios), runs // runs_a_task(pairs))]
    affordable = runs // (runs_a_task(pairs) * len(tasks)) if pairs == wanted else 1
    sizes = [
        sized(campaign, len(tasks), repetitions)
        for repetitions in range(1, max(1, min(_MOST_REPETITIONS, affordable)) + 1)
    ]
    graded = len(graded_among(campaign.workspace, tasks))
    of_graded = (replace(size, scenarios=graded) for size in sizes)
    for_tests = (s for s in of_graded if (power.smallest_effect(s) or 1) <= spec.wanted_effect)
    for_cost = (s for s in sizes if (smallest_cost_effect(s) or 1) <= USUAL_COST_EFFECT)
    detecting = next(for_tests, None)
    repetitions = (detecting or next(for_cost, sizes[0])).repetitions
    return StudySize(
        tasks=tasks,
        known=len(known),
        repetitions=repetitions,
        later_pairs=pairs,
        finishes=pairs == wanted,
        detects_pass_rate=detecting is not None,
        kept_usd=2 * pairs * len(spec.models) * len(tasks) * repetitions * likely,
        to_finish_usd=reserved + (fewest * runs_a_task(wanted) - done) * likely,
        spare_tasks=max(0, runs // (runs_a_task(wanted) * repetitions) - len(known))
        if price
        else 0,
    )


def smallest_cost_effect(size: power.Size, parts: int = 1) -> float | None:
    """Return the smallest rise in cost that is detected four times in five, as a share.

    With several `parts`, it is that of one part in the mirror design.
    """

    # Each further part takes a degree of freedom from the regression, but no precision.
    spare = size.scenarios - parts + 1
    if spare < FEWEST:
        return None
    share = spare / size.scenarios
    noise = power.Noise(COST_NOISE.within * share, COST_NOISE.between * share)
    found = power.smallest_effect(replace(size, scenarios=spare), noise)
    return expm1(found) if found else None
