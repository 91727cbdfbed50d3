"""How many runs each ablation design needs, and how often it finds an effect that is not there.

Campaigns of a harness with eight parts are drawn from a world whose truth is known, and judged by
the product's own functions. Prints the figures of docs/ablation.md. Exits with 1 if an error rate
is over 6%, or the mirror design needs more than a third of the runs of leaving out one at a time.
"""

import argparse
import random
import sys
from math import exp, log
from statistics import fmean
from unittest import mock

from scipy.linalg import hadamard

from pinbench.analysis.ablation import against_whole, cost_effect, trial_of
from pinbench.analysis.estimates import ALPHA, estimate
from pinbench.analysis.mirror import from_halves
from pinbench.analysis.record import RunValues
from pinbench.spec.campaign import Choice

MOST_WRONG = 0.06
PARTS = [f"part-{n}" for n in range(8)]
TASK_SPREAD, RUN_SPREAD, EFFECT_SPREAD = 0.8, 0.27, 0.26
"""Standard deviations of a cost's logarithm. The last two are those of published agent runs."""
ROWS = ["".join("01"[int(sign > 0)] for sign in row) for row in hadamard(len(PARTS))]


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
        found = from_halves(runs, choice, ["M-Q1"], {})
    else:
        found = against_whole(runs, "whole", list(choice.arms_of("")), None, {})
    return [
        trial_of(part, "", [part], own, {}) for part, own in zip(PARTS, found.values(), strict=True)
    ]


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
    for name, runs_a_task, tasks in ("Leaving out one at a time", 9, 72), ("The mirror", 2, 88):
        is_mirror, power = runs_a_task == 2, 0.0
        while power < 0.8:
            tasks += 8
            found = (trials(draw, is_mirror, tasks, 1.2)[0] for _ in campaigns)
            power = fmean(cost_effect(each, len(PARTS)) == "dearer" for each in found)
            print(f"{name}: {tasks * runs_a_task} runs find +20% cost in {power:.0%}", flush=True)
        needed.append(tasks * runs_a_task)
    idle = (trials(draw, True, 40, 1) for _ in range(4 * len(campaigns)))
    errors.append(fmean(any(t.outcome == "keep" or cost_effect(t, 8) for t in e) for e in idle))
    print(f"The mirror, with no effect: any part kept, dearer or cheaper: {errors[0]:.1%}")
    errors.append(fmean(false_alarm_after_pilot(draw, 60) for _ in range(20 * len(campaigns))))
    print(f"Like arms called dearer or cheaper after a pilot set the size: {errors[1]:.1%}")
    sys.exit(max(errors) > MOST_WRONG or 3 * needed[1] > needed[0])


if __name__ == "__main__":
    main()
