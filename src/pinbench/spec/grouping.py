"""Choosing the parts to leave out together, when the budget cannot test each by itself."""

from collections.abc import Mapping, Sequence
from math import comb, floor, inf
from typing import NamedTuple

from pinbench.errors import count
from pinbench.spec.campaign import CampaignSpec, is_free
from pinbench.spec.loaded import Arm, Scenario
from pinbench.spec.part_sizes import Tokens, tokens_of
from pinbench.spec.stages import Choice

_ONE_IN = 20
"""A verdict needs a p-value below one in so many."""


class Room(NamedTuple):
    """How many arms can join a campaign."""

    paid_for: float
    told_apart: int
    """With more, Holm's correction would deny a verdict even to a part that decides every run."""


def room_in(spec: CampaignSpec, scenarios: Mapping[str, Scenario]) -> Room:
    """`spec` lists no derived arm yet."""
    repetitions = [spec.repetitions_of(name) for name in spec.scenarios]
    n = min(len(repetitions) if repetitions[1:] else repetitions[0], 60)
    orders = 2**n if repetitions[1:] else comb(2 * n, n)
    described = [scenario.spec for scenario in scenarios.values()]
    metrics = {"M-Q1", spec.primary or "M-Q1"}
    metrics |= {"M-E1" for each in described if each.checks}
    metrics |= {"M-F1" for each in described if each.decisions}
    told_apart = (orders - 1) // (2 * _ONE_IN * len(metrics))

    cap = spec.caps.run_cost_usd
    price = min(spec.ablation.run_cost_usd or cap, cap)
    if all(map(is_free, spec.models)) and spec.ablation.run_cost_usd is None:
        return Room(inf, told_apart)
    an_arm = sum(repetitions) * len(spec.models) * price
    sliced = sum(len(each.scenarios) * len(each.arms) * each.repetitions for each in spec.slices)
    left = spec.budget.ceiling / spec.budget.per_usd - an_arm * len(spec.arms) - sliced * price
    # The last set of arms starts only if it fits with each run at its cap.
    return Room(max(0, floor(left / (an_arm + cap - price) + 1e-9)), told_apart)


def choose(arm: Arm, spec: CampaignSpec, room: Room) -> Choice:
    """Each part alone if there is room; else the arm's groups; else neighbours, smallest first."""
    parts = [part for part in arm.spec.parts if part.name not in spec.ablation.skip]
    most, skipped = max(1, int(min(room))), len(arm.spec.parts) - len(parts)
    aside = f"`ablation.skip` sets {count(skipped, 'part')} aside. " if skipped else ""
    if len(parts) <= most:
        units = {part.name: [part.name] for part in parts}
        return Choice(
            arm=arm.name,
            units=units,
            why=f"{aside}Each {'other ' * bool(aside)}part is left out by itself.",
        )

    tokens = {part.name: tokens_of(arm, part, spec.agent.kind) or Tokens(0, 0) for part in parts}
    always = {part.name for part in parts if part.loaded == "always"}

    def weight(names: Sequence[str]) -> tuple[int, int]:
        return sum(tokens[n].always for n in names), sum(tokens[n].on_demand for n in names)

    groups: dict[str, list[str]] = {}
    for part in parts:
        groups.setdefault(part.group or part.name, []).append(part.name)
    if most == 1:
        # One arm without every part would only repeat the baseline.
        groups = groups if len(groups) > 1 else {part.name: [part.name] for part in parts}
        name = max(groups, key=lambda name: weight(groups[name]))
        units, how = {name: groups[name]}, f"only the largest, {name}, is left out"
    elif len(groups) <= most:
        split: set[str] = set()
        for name in sorted(groups, key=lambda name: weight(groups[name]), reverse=True):
            if len(groups) + sum(len(groups[each]) - 1 for each in {*split, name}) <= most:
                split.add(name)
        units = {}
        for name, members in groups.items():
            alone = name in split and len(members) > 1
            units |= {each: [each] for each in members} if alone else {name: members}
        how = "the parts of a `group` are left out together, where there is no room to split it"
    else:
        # Those that are loaded on demand come last, so that like joins like.
        line = sorted(groups.items(), key=lambda group: always.isdisjoint(group[1]))
        while len(line) > most:
            at = min(range(len(line) - 1), key=lambda n: weight(line[n][1] + line[n + 1][1]))
            line[at : at + 2] = [("", line[at][1] + line[at + 1][1])]
        units = {name or f"{names[0]}-and-{len(names) - 1}-more": names for name, names in line}
        how = "neighbours are left out together, beginning with those of the fewest tokens"
    why = f"{aside}There are {len(parts)} parts to test, and {_limit(spec, room)}. So {how}."
    return Choice(arm=arm.name, units=units, why=why)


def _limit(spec: CampaignSpec, room: Room) -> str:
    if room.paid_for > room.told_apart:
        most = f"at most {count(room.told_apart, 'arm')}" if room.told_apart else "no arm"
        return f"a campaign of this size can be sure to tell {most} from the whole"
    price = spec.ablation.run_cost_usd
    each = f"{price:g} USD a run" if price else "the cap, since `ablation.run_cost_usd` is not set"
    return f"the budget pays for {count(int(room.paid_for), 'more arm')} at {each}"
