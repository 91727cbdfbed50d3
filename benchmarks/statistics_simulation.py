"""How often the verdicts are wrong, and how often they find a real effect.

Campaigns are drawn from worlds whose truth is known, and judged by the product's own functions.
Prints the tables of docs/statistics.md, and exits with 1 if a figure misses its limit. An error
rate over its limit is measured again on 20 times as many new campaigns, and that figure counts.
"""

import argparse
import sys
import zlib
from collections import Counter

import numpy

from pinbench.analysis.comparisons import decide
from pinbench.analysis.estimates import estimate
from pinbench.analysis.looks import AS_PLANNED
from pinbench.analysis.power import DIFFICULTY_SPREAD, EFFECT_SPREAD, Size, power, shift_for

MOST_WRONG, LEAST_POWER, MOST_MISPREDICTED = 0.06, 0.70, 0.10
MARGIN = 0.1
SECOND_LOOK = 20
SIZES = [
    (1, 1), (1, 2), (1, 3), (1, 5), (1, 8), (1, 10), (2, 1), (2, 5), (3, 3), (6, 1), (6, 3),
    (10, 1), (10, 3), (10, 10), (20, 3), (50, 1), (50, 3), (50, 10),
]  # fmt: skip
EFFECTS = {
    (6, 1): 0.81, (10, 1): 0.57, (20, 1): 0.38, (50, 1): 0.23, (138, 1): 0.14,
    (6, 3): 0.57, (10, 3): 0.35, (20, 3): 0.23, (50, 3): 0.14, (138, 3): 0.09,
    (6, 10): 0.40, (10, 10): 0.24, (20, 10): 0.16, (50, 10): 0.10, (138, 10): 0.06,
}  # fmt: skip


def logistic(x):
    return 1 / (1 + numpy.exp(-x))


# A world draws scores by campaign, scenario, arm and repetition. The first arm's true mean is
# `gap` below the second's.


def pass_fail(random, shape, gap):
    """Scenarios of every difficulty, whose runs pass or fail whole."""
    level = random.normal(0, DIFFICULTY_SPREAD, (*shape[:2], 1, 1))
    varied = random.normal(0, EFFECT_SPREAD, level.shape) if gap and shape[1] > 1 else 0
    shift = shift_for(gap) if gap else 0
    if gap and shape[1] == 1:
        # The claim is then about this scenario, so the gap must hold in it exactly.
        rates = gap + (1 - gap) * logistic(level) - numpy.array([[gap], [0]])
    else:
        rates = logistic(level + (shift + varied) * numpy.array([[-0.5], [0.5]]))
    return random.random(shape) < rates


def coin(random, shape, gap):
    """Every scenario passes half of the time: the most noise that there can be."""
    return random.random(shape) < 0.5 + gap * numpy.array([[-0.5], [0.5]])


def pass_fail_at_ceiling(random, shape, gap):
    return random.random(shape) < 0.97 - gap * numpy.array([[1], [0]])


def graded(random, shape, gap):
    """40 tests, of which the run's own luck decides a good part."""
    level = random.uniform(0.4, 0.8, (*shape[:2], 1, 1)) - gap * numpy.array([[1], [0]])
    return random.binomial(40, level + random.uniform(-0.15, 0.15, shape)) / 40


def graded_at_ceiling(random, shape, gap):
    """165 tests and a failure or two. The worse arm loses whole runs, which few runs hide."""
    scores = 1 - random.binomial(165, 0.005, shape) / 165
    return scores * (random.random(shape) >= gap / 0.995 * numpy.array([[1], [0]]))


def all_or_little(random, shape, gap):
    """100 tests, and a run passes nearly all or nearly none."""
    good = random.random(shape) < 0.5 + gap / 0.9 * numpy.array([[-0.5], [0.5]])
    return random.binomial(100, numpy.where(good, 0.95, 0.05)) / 100


WORLDS = {
    "pass/fail": pass_fail,
    "coin": coin,
    "pass/fail, ceiling": pass_fail_at_ceiling,
    "graded": graded,
    "graded, ceiling": graded_at_ceiling,
    "all or little": all_or_little,
}


def draw(world, size, gap, campaigns, seed):
    """Each design has its own stream, so adding one changes no other's figure."""
    name = zlib.crc32(f"{world.__name__} {size} {gap}".encode())
    shape = (campaigns, size[0], 2, size[1])
    return world(numpy.random.default_rng([seed, name]), shape, gap).astype(float)


def verdict(scenarios, margin):
    found = estimate(scenarios, is_share=True)
    ruling = decide(
        found, scenarios, higher_is_better=True, is_share=True, margin=margin, looks=AS_PLANNED
    )
    return ruling.verdict


def shares(world, size, gap, campaigns, seed, margin=None):
    """How often each verdict is given."""
    drawn = draw(world, size, gap, campaigns, seed)
    counts = Counter(verdict(each.tolist(), margin) for each in drawn)
    return Counter({name: number / campaigns for name, number in counts.items()})


def false_alarms(world, size, campaigns, seed):
    found = shares(world, size, 0, campaigns, seed)
    return found["better"] + found["worse"]


def false_equivalence(world, size, campaigns, seed):
    return shares(world, size, MARGIN, campaigns, seed, MARGIN)["equivalent"]


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def error_table(title, measure, campaigns, seed):
    print(f"\n{title}\n")
    line("Scenarios", "Repetitions", *WORLDS)
    print("|---" * (len(WORLDS) + 2) + "|")
    for size in SIZES:
        cells = []
        for name, world in WORLDS.items():
            rate = measure(world, size, campaigns, seed)
            cells.append(f"{100 * rate:.1f}")
            # Among a hundred designs, a true 5% passes 6% somewhere more often than not.
            if round(rate, 9) > MOST_WRONG:
                rate = measure(world, size, SECOND_LOOK * campaigns, seed + 1)
                cells[-1] += f" ({100 * rate:.1f})"
            if round(rate, 9) > MOST_WRONG:
                yield f"{title}: {cells[-1]} in {name}, {size}"
        line(*size, *cells)


def power_table(campaigns, seed):
    print("\nEffects found, in percent\n")
    line("Scenarios", "Repetitions", "Effect, points", "Found", "Predicted")
    print("|---" * 5 + "|")
    for size, effect in EFFECTS.items():
        found = shares(pass_fail, size, effect, campaigns, seed)["worse"]
        predicted = power(effect, Size(*size))
        line(*size, f"{100 * effect:.0f}", f"{100 * found:.1f}", f"{100 * predicted:.1f}")
        if found < LEAST_POWER or abs(found - predicted) > MOST_MISPREDICTED:
            yield f"Power: found {found:.1%} and predicted {predicted:.1%} in {size}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=2000, help="for each design")
    parser.add_argument("--seed", type=int, default=1)
    given = vars(parser.parse_args())
    misses = [
        *error_table("Identical arms called better or worse, in percent", false_alarms, **given),
        *error_table(
            "Arms a margin apart called equivalent, in percent", false_equivalence, **given
        ),
        *power_table(**given),
    ]
    print("", *misses or ["No miss."], sep="\n")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
