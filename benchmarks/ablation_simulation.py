"""How often ablation keeps a part that does nothing, or cuts one that matters.

Campaigns of a harness with five parts are drawn from a world whose truth is known, and judged by
the product's own functions. Prints the figures of docs/ablation.md, and exits with 1 if an error
rate is over its limit.
"""

import argparse
import random
import sys
from math import exp, log
from statistics import fmean
from unittest import mock

from pinbench.analysis.ablation import against_whole, outcome_of
from pinbench.analysis.estimates import ALPHA, estimate
from pinbench.analysis.power import DIFFICULTY_SPREAD
from pinbench.analysis.record import RunValues

MOST_WRONG, MARGIN = 0.06, 0.1
PARTS = ["first", "second", "third", "fourth", "fifth"]
DESIGNS = [(12, 1, "M-K1"), (30, 1, "M-K1"), (100, 3, "M-Q1")]
TASK_SPREAD, RUN_SPREAD = 0.8, 0.4
"""Standard deviations of the logarithm of a run's cost."""


def outcomes(draw: random.Random, tasks: int, repetitions: int, primary: str, worth: float):
    """The first part adds so much to the pass rate, and makes a run dearer. The rest are idle."""
    runs = []
    for task in range(tasks):
        # Half of all runs pass, so losing twice the worth of each task's rate loses the worth.
        rate, price = 1 / (1 + exp(draw.gauss(0, DIFFICULTY_SPREAD))), draw.gauss(0, TASK_SPREAD)
        for arm in ["whole", *PARTS]:
            matters = arm == PARTS[0]
            for n in range(repetitions):
                passed = draw.random() < rate * (1 - 2 * worth * matters)
                values = {"hidden_pass_rate": float(passed)}
                if primary == "M-K1":
                    values["cost"] = exp(draw.gauss(price, RUN_SPREAD)) * (0.8 if matters else 1)
                runs.append(RunValues(f"{task}.{arm}.{n}", str(task), arm, "m", n, 1, values))
    found = against_whole(runs, "whole", PARTS, primary, {"M-Q1": MARGIN})
    return [outcome_of(found[part])[0] for part in PARTS]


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


@mock.patch("pinbench.analysis.estimates.sign_flip", skipped)
@mock.patch("pinbench.analysis.comparisons.needed_for", skipped)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=300)
    campaigns, draw, errors = parser.parse_args().campaigns, random.Random(1), []
    print(
        "| Tasks | Repetitions | Primary | Any idle part kept | A 10-point part cut "
        "| A 30-point part kept | An idle part cut |\n|---|---|---|---|---|---|---|"
    )
    for design in DESIGNS:
        slight, strong = (
            [outcomes(draw, *design, worth) for _ in range(campaigns)] for worth in (MARGIN, 0.3)
        )
        rates = [
            fmean("keep" in each[1:] for each in slight + strong),
            fmean(each[0] == "cut" for each in slight),
            fmean(each[0] == "keep" for each in strong),
            fmean(outcome == "cut" for each in slight + strong for outcome in each[1:]),
        ]
        errors += rates[:2]
        cells = [*map(str, design), *(f"{100 * rate:.1f}" for rate in rates)]
        print(f"| {' | '.join(cells)} |", flush=True)
    errors.append(fmean(false_alarm_after_pilot(draw, 60) for _ in range(20 * campaigns)))
    print(f"\nLike arms called dearer or cheaper after a pilot set the size: {errors[-1]:.1%}")
    sys.exit(max(errors) > MOST_WRONG)


if __name__ == "__main__":
    main()
