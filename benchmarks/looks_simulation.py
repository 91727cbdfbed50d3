"""How often a user who keeps looking is told of an effect that is not there.

Each campaign has no effect, and the noise of published agent runs. It is looked at after a half,
three quarters and all of its planned runs, and after each of five extensions. The product's own
functions judge it. Prints the figures of docs/statistics.md, and exits with 1 if one is over 5% by
more than its standard error.
"""

import argparse
import random
import sys
from collections.abc import Iterator
from itertools import chain
from math import exp, sqrt
from statistics import fmean
from unittest import mock

from scipy.linalg import hadamard

from pinbench.analysis import adherence
from pinbench.analysis.comparisons import compare
from pinbench.analysis.estimates import ALPHA
from pinbench.analysis.looks import FIRST_LOOK, ONE_LOOK, Looks
from pinbench.analysis.mirror import from_halves
from pinbench.analysis.record import Design, RunValues, grouped
from pinbench.spec.campaign import Choice

TASK_SPREAD, RUN_SPREAD = 0.8, 0.27
PARTS, RULES = [f"part-{n}" for n in range(8)], [f"rule-{n}" for n in range(4)]
ROWS = ["".join("01"[int(sign > 0)] for sign in row) for row in hadamard(len(PARTS))]
TASKS, EXTENSIONS = 20, 5


class World:
    """The runs of a campaign, each drawn once, and the look that added it."""

    def __init__(self, draw: random.Random, arms: list[str], pools: int, *, is_study: bool) -> None:
        self.draw, self.arms, self.pools, self.is_study = draw, arms, pools, is_study
        self.tasks: dict[str, tuple[float, float]] = {}
        self.runs: list[RunValues] = []
        self.added: dict[tuple[str, str, int], int] = {}

    @property
    def choice(self) -> Choice:
        halves = {task: ROWS[int(task) % len(ROWS)] for task in self.tasks}
        return Choice(arm="harness", units={p: [p] for p in PARTS}, why="", halves=halves)

    def add(self, tasks: range, repetition: int, look: int) -> None:
        draw = self.draw
        for task in map(str, tasks):
            self.tasks.setdefault(task, (draw.betavariate(0.13, 0.11), draw.gauss(0, TASK_SPREAD)))
        choice = self.choice if self.is_study else None
        for task in map(str, tasks):
            (rate, price), pool = self.tasks[task], str(int(task) % self.pools)
            self.added[task, "m", repetition] = look
            for arm in [*self.arms, *(choice.arms_of(task) if choice else ())]:
                values = {"cost": exp(draw.gauss(price, RUN_SPREAD))}
                if choice:
                    values["hidden_pass_rate"] = float(draw.random() < rate)
                    values |= {rule: float(draw.random() < 0.5) for rule in RULES}
                name = f"{task}.{arm}.{repetition}"
                self.runs.append(
                    RunValues(name, task, arm, "m", repetition, 1, values, collection=pool)
                )

    def looks(self, *, by_repetitions: bool) -> Iterator[Looks]:
        first, size = FIRST_LOOK / (3 if self.is_study else 1), TASKS * self.pools
        for start, end in (0, 0.5), (0.5, 0.75), (0.75, 1):
            self.add(range(int(start * size), int(end * size)), 1, 1)
            yield Looks(first, [end])
        for look in range(2, EXTENSIONS + 2):
            if by_repetitions:
                self.add(range(size), look, look)
            else:
                self.add(range((look - 1) * size, look * size), 1, look)
            yield Looks(first, [1] * look, self.added)

    def claims_an_effect(self, looks: Looks) -> bool:
        main = [run for run in self.runs if run.arm in self.arms]
        design = Design(controls={"control": "harness"}, primary="M-K1", looks=looks)
        found = compare(grouped(main, lambda run: run.collection).values(), design)
        found = [each for each in found if each.primary]
        if self.is_study:
            parts = from_halves(self.runs, self.choice, ["M-Q1"], {}, looks)
            found += chain.from_iterable(parts.values())
            found += adherence.decide(self.rules(bool), looks, self.rules)
        return any(each.verdict in ("better", "worse", "works") for each in found)

    def rules(self, seen) -> list[adherence.Observed]:
        def side(rule: str, arm: str) -> dict:
            own = grouped((r for r in self.runs if r.arm == arm and seen(r)), lambda r: r.scenario)
            said = ("broken", "followed")
            return {task: [said[int(r.values[rule])] for r in runs] for task, runs in own.items()}

        return [adherence.Observed(side(r, "harness"), side(r, "baseline")) for r in RULES]


def false_alarms(campaigns: int, case: dict, *, corrected: bool = True) -> float:
    """The share of campaigns that claim an effect at some look."""
    draw, case = random.Random(1), dict(case)
    by_repetitions = case.pop("by_repetitions", False)
    worlds = (World(draw, **case) for _ in range(campaigns))
    return fmean(
        any(
            world.claims_an_effect(looks if corrected else ONE_LOOK)
            for looks in world.looks(by_repetitions=by_repetitions)
        )
        for world in worlds
    )


TWO_ARMS = {"arms": ["baseline", "harness"], "pools": 1, "is_study": False}
CASES = {
    "Two arms, extended by tasks": (TWO_ARMS, 1),
    "Two arms, extended by repetitions": (TWO_ARMS | {"by_repetitions": True}, 1),
    "Two arms in four pools": (TWO_ARMS | {"pools": 4}, 1),
    "A study of 3 arms, 4 rules and 8 parts": (
        {"arms": ["baseline", "harness", "control"], "pools": 1, "is_study": True},
        4,
    ),
}
"""Each case, and how many times fewer campaigns it gets for being slow."""


def skipped(*_: object) -> None:
    """Stands in for the figures that take most of the time, and that no verdict reads."""


@mock.patch("pinbench.analysis.comparisons.sign_flip", skipped)
@mock.patch("pinbench.analysis.comparisons.needed_for", skipped)
@mock.patch("pinbench.analysis.mirror.value_of", skipped)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=2000)
    campaigns, is_missed = parser.parse_args().campaigns, False
    for name, (case, fewer) in CASES.items():
        rate = false_alarms(n := campaigns // fewer, case)
        is_missed |= rate > ALPHA + sqrt(ALPHA * (1 - ALPHA) / n)
        print(f"{name}: {rate:.1%} of {n} campaigns", flush=True)
    rate = false_alarms(n := campaigns // 4, TWO_ARMS, corrected=False)
    print(f"The first of these with a plain 5% at each look: {rate:.1%} of {n} campaigns")
    sys.exit(is_missed)


if __name__ == "__main__":
    main()
