"""How many runs each ablation design needs, and how often it finds an effect that is not there.

Campaigns of a harness with eight parts are drawn from a world whose truth is known, and judged by
the product's own functions. Prints the figures of docs/ablation.md. Exits with 1 if an error rate
is over 6%, if the mirror design needs more than a third of the runs of leaving out one at a time,
or if a recommended patch drops both of two parts that say the same needed thing.
"""

import argparse
import random
import sys
from math import exp, log
from statistics import fmean
from unittest import mock

from scipy.linalg import hadamard

from pinbench.analysis.ablation import against_whole, cost_effect, outcome_of_part, trial_of
from pinbench.analysis.estimates import ALPHA, estimate
from pinbench.analysis.looks import AS_PLANNED
from pinbench.analysis.mirror import from_halves
from pinbench.analysis.record import RunValues, run_of
from pinbench.analysis.rows import Row, SetupRow
from pinbench.analysis.trim import against_the_whole, status_of
from pinbench.spec.campaign import Choice
from pinbench.store.usage import Tokens

MOST_WRONG = 0.06
PARTS = [f"part-{n}" for n in range(8)]
TASK_SPREAD, RUN_SPREAD, EFFECT_SPREAD = 0.8, 0.27, 0.26
"""Standard deviations of a cost's logarithm. The last two are those of published agent runs."""
ROWS = ["".join("01"[int(sign > 0)] for sign in row) for row in hadamard(len(PARTS))]
LOOKS = AS_PLANNED.split(3)
"""The parts' share of a study's error rate."""
MARGINS = {"M-Q1": 0.1}


def trials(draw: random.Random, is_mirror: bool, tasks: int, dearer: float):
    """One campaign, in which the first part multiplies a run's cost, and no part does more."""
    halves = {str(task): ROWS[task % len(ROWS)] for task in range(tasks) if is_mirror}
    choice = Choice(arm="whole", units={part: [part] for part in PARTS}, why="", halves=halves)
    runs = []
    for task in map(str, range(tasks)):
        rate, price = draw.betavariate(0.13, 0.11), draw.gauss(0, TASK_SPREAD)
        effect = draw.gauss(log(dearer), EFFECT_SPREAD) if dearer != 1 else 0
        for arm, lacks in (choice.arms_of(task) | ({} if is_mirror else {"whole": []})).items():
            cost = exp(draw.gauss(price + (0 if PARTS[0] in lacks else effect), RUN_SPREAD))
            values = {"hidden_pass_rate": float(draw.random() < rate), "cost": cost}
            runs.append(RunValues(f"{task}.{arm}", task, arm, "m", 1, 1, values))
    if is_mirror:
        found = from_halves(runs, choice, ["M-Q1"], MARGINS, LOOKS)
    else:
        found = against_whole(runs, "whole", list(choice.arms_of("")), None, MARGINS, LOOKS)
    return [
        trial_of(part, "", [part], own, {}) for part, own in zip(PARTS, found.values(), strict=True)
    ]


def row(task: str, arm: str, passed: bool, cost: float) -> Row:
    """A run with only a pass and a cost."""
    spent = {"cost_is_bound": False, "tokens": Tokens(), "seconds": 1}
    fields = dict.fromkeys(name for name, f in Row.model_fields.items() if f.is_required())
    fields |= {"run": f"{task}.{arm}", "scenario": task, "arm": arm, "model": "m", "repetition": 1}
    fields |= {"outcome": "completed", "passed": int(passed), "total": 1, "final_tree": "tree"}
    fields |= {"cost_usd": cost, "cost_at_least_usd": cost, **spent}
    fields |= {"setup": SetupRow(cost_usd=0, manual_tokens=0, **spent), "rules_checked": "no rules"}
    fields |= dict.fromkeys(["violations", "interventions", "web_calls", "retries"], 0)
    fields |= {"regressions": [], "steps": [], "decisions": {}, "models": {}, "flags": {}}
    return Row(**fields)


def with_twins(draw: random.Random, tasks: int) -> tuple[bool, bool]:
    """Whether a study cuts both of two parts that say the same needed thing, and whether the last
    stage would recommend a candidate without both.

    Either part makes 95% of runs pass, against 20%. Each adds 60% to the cost, which invites a cut.
    """

    def run(task: str, arm: str, lacks: list[str]) -> Row:
        twins = sum(part not in lacks for part in PARTS[:2])
        cost = exp(draw.gauss(prices[task] + twins * log(1.6), RUN_SPREAD))
        return row(task, arm, draw.random() < (0.95 if twins else 0.2), cost)

    prices = {str(task): draw.gauss(0, TASK_SPREAD) for task in range(tasks)}
    halves = {task: ROWS[int(task) % len(ROWS)] for task in prices}
    choice = Choice(arm="whole", units={part: [part] for part in PARTS}, why="", halves=halves)
    runs = [run_of(run(task, *arm)) for task in prices for arm in choice.arms_of(task).items()]
    found = from_halves(runs, choice, ["M-Q1"], MARGINS, LOOKS)
    judged = [trial_of(part, "", [part], own, {}) for part, own in found.items()]
    both_cut = all(outcome_of_part(part, judged, {})[0] == "cut" for part in PARTS[:2])
    fresh = [run(task, *arm) for task in prices for arm in (("less", PARTS[:2]), ("whole", []))]
    test = against_the_whole(fresh, "less", "whole", MARGINS)
    return both_cut, status_of([test], len(fresh), len(fresh))[0] == "recommended"


def false_alarm_after_pilot(draw: random.Random, budget: float) -> bool:
    """Three like arms, on as many tasks as the pilot's mean price pays for, pilot included."""

    def task() -> list[float]:
        price = draw.gauss(0, TASK_SPREAD)
        return [exp(draw.gauss(price, RUN_SPREAD)) for _ in range(3)]

    tasks = [task(), task()]
    size = int(budget / 3 / fmean(cost for each in tasks for cost in each))
    tasks += [task() for _ in range(min(60, size) - 2)]
    found = estimate([([log(each[0])], [log(each[1])]) for each in tasks], is_share=False)
    return found.p_value < ALPHA


def skipped(*_: object) -> None:
    """Stands in for two figures that take most of the time, and that no outcome reads."""


@mock.patch("pinbench.analysis.comparisons.sign_flip", skipped)
@mock.patch("pinbench.analysis.comparisons.needed_for", skipped)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=300)
    campaigns, draw = range(parser.parse_args().campaigns), random.Random(1)
    needed, errors = [], []
    for name, runs_a_task, tasks in ("Leaving out one at a time", 9, 96), ("The mirror", 2, 112):
        is_mirror, power = runs_a_task == 2, 0.0
        while power < 0.8:
            tasks += 8
            found = (trials(draw, is_mirror, tasks, 1.2)[0] for _ in campaigns)
            power = fmean(cost_effect(each) == "dearer" for each in found)
            print(f"{name}: {tasks * runs_a_task} runs find +20% cost in {power:.0%}", flush=True)
        needed.append(tasks * runs_a_task)
    idle = (trials(draw, True, 40, 1) for _ in range(4 * len(campaigns)))
    errors.append(fmean(any(t.outcome == "keep" or cost_effect(t) for t in e) for e in idle))
    print(f"The mirror, with no effect: any part kept, dearer or cheaper: {errors[0]:.1%}")
    errors.append(fmean(false_alarm_after_pilot(draw, 60) for _ in range(20 * len(campaigns))))
    print(f"Like arms called dearer or cheaper after a pilot set the size: {errors[1]:.1%}")
    bad_patches = 0
    for tasks in 16, 40:
        found = [with_twins(draw, tasks) for _ in campaigns]
        cut, passed = map(sum, zip(*found, strict=True))
        bad_patches += sum(map(all, found))
        print(
            f"Two parts that say the same, {tasks} tasks: both cut in {cut} of {len(campaigns)} "
            f"studies, and a candidate without both passes its test in {passed}"
        )
    sys.exit(max(errors) > MOST_WRONG or 3 * needed[1] > needed[0] or bad_patches > 0)


if __name__ == "__main__":
    main()
