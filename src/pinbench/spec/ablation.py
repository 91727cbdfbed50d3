"""`ablate: ARM`: deriving arms that each leave out one part of a harness.

When the budget cannot pay for one arm per part, several parts are left out together.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import comb, floor, inf
from pathlib import Path
from typing import NamedTuple

from pinbench.errors import count
from pinbench.spec.agent_text import (
    Conventions,
    PartTokens,
    part_tokens,
)
from pinbench.spec.arm import HarnessPart, without_hooks, without_sections
from pinbench.spec.campaign import CampaignSpec, Choice, is_free
from pinbench.spec.checks import is_proposed
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Arm, Scenario
from pinbench.spec.problems import Located, shown, suggest
from pinbench.spec.read_arms import file_of, paths_of, real_path, source_of
from pinbench.spec.scenario import Move, Rehearsal
from pinbench.spec.text import decoded, parse_json

_SERVERS = ".mcp.json"
_SKILL = re.compile(r"(?:^|/)(?:([^/]+)/SKILL|commands/(.+))\.md$")


def _pinned_choice(lock: Path) -> Choice | None:
    """Return the ablation choice saved in a lock file, or None. Damage is reported elsewhere."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return Choice.model_validate(json.loads(lock.read_bytes())["inputs"]["ablation"])
    return None


def ablations(
    campaign: Located,
    arms: Mapping[str, Arm],
    scenarios: Mapping[str, Scenario],
    lock: Path | None,
    conventions_of: Callable[[str], Conventions],
) -> tuple[Choice | None, dict[str, Arm]]:
    """Choose the parts to leave out, and return that choice with the arms that it adds.

    A choice saved in `lock` is kept, unless the campaign has `ablation.leave_out`.
    """
    named = campaign["ablate"]
    if campaign["ablation"].given and not named.given:
        campaign["ablation"].complain("goes with `ablate`. Name the harness there, or remove it.")
    if not (named.value and campaign.ok and arms.keys() >= set(campaign.value.arms)):
        return None, {}
    if named.value not in campaign.value.arms:
        fix = suggest(named.value, campaign.value.arms)
        named.complain(f"{shown(named.value)} is not in `arms`. {fix}")
        return None, {}
    whole = arms[named.value]
    if whole.spec.role != "harness" or not whole.spec.parts:
        named.complain(f"arms/{whole.name}/arm.yaml needs `role: harness` and `parts`. Add them.")
    elif choice := _choice(campaign, whole, scenarios, lock, conventions_of):
        taken = {name.casefold() for name in arms}
        for name in map(choice.arm_without, choice.units):
            if name.casefold() in taken:
                named.complain(f"would add the arm {shown(name)}, which is taken. Rename that arm.")
            taken.add(name.casefold())
        units = {choice.arm_without(unit): parts for unit, parts in choice.units.items()}
        return choice, {name: without(whole, name, parts) for name, parts in units.items()}
    return None, {}


def _choice(
    campaign: Located,
    whole: Arm,
    scenarios: Mapping[str, Scenario],
    lock: Path | None,
    conventions_of: Callable[[str], Conventions],
) -> Choice | None:
    if campaign.problems.by_file:
        return None
    if campaign["ablation"]["leave_out"].value:
        if campaign["ablation"]["skip"].given:
            campaign["ablation"]["skip"].complain("has no effect beside `leave_out`. Remove it.")
        return _named(campaign["ablation"]["leave_out"], whole)
    known = {part.name for part in whole.spec.parts}
    skip = campaign["ablation"]["skip"]
    for name in (name for name in skip if name.value not in known):
        fix = suggest(name.value, sorted(known))
        name.complain(f"{whole.name} has no part {shown(name.value)}. {fix}")
    if known <= {name.value for name in skip}:
        skip.complain("leaves no part to test. Remove `ablate`, or skip fewer.")
        return None
    pinned = _pinned_choice(lock) if lock else None
    if pinned and pinned.arm == whole.name and all(map(known.issuperset, pinned.units.values())):
        return pinned
    spec = campaign.value
    if spec.second_baseline:
        spec = spec.model_copy(update={"arms": [*spec.arms, "the second baseline"]})
    if (room := room_in(spec, scenarios)).paid_for:
        return _choose(whole, spec, room, conventions_of(spec.agent.kind))
    campaign["ablate"].complain(
        "the budget pays for no further arm. Raise `budget.ceiling`, give a run's likely price in "
        "`ablation.run_cost_usd`, or name the parts in `ablation.leave_out`."
    )
    return None


def _named(listed: Located, whole: Arm) -> Choice:
    choices = {part.name: [part.name] for part in whole.spec.parts}
    for group in filter(None, (part.group for part in whole.spec.parts)):
        choices[group] = [part.name for part in whole.spec.parts if part.group == group]
    units: dict[str, list[str]] = {}
    for name in listed:
        if name.value not in choices:
            fix = suggest(name.value, choices)
            name.complain(f"{whole.name} has no part or group {shown(name.value)}. {fix}")
        elif choices[name.value] in units.values():
            name.complain(f"{shown(name.value)} leaves out the same as an earlier one. Remove it.")
        else:
            units[name.value] = choices[name.value]
    return Choice(arm=whole.name, units=units, why="The campaign names what is left out.")


def without(whole: Arm, name: str, left_out: Collection[str]) -> Arm:
    """Return a copy of an arm without some parts, and without the settings that refer to them."""
    parts = [part for part in whole.spec.parts if part.name in left_out]
    paths = {path for part in parts for path in paths_of(whole, part)}
    servers = {part.mcp for part in parts if part.mcp}
    texts = _texts_without(whole, parts)
    overlay = whole.overlay
    if overlay:
        texts |= _servers_without(overlay, servers)
        kept = {path: entry for path, entry in overlay.entries.items() if path not in paths}
        overlay = Folder(overlay.root, kept)
    # A skill of the same name may be left, but in a folder that only another agent reads.
    skills = skills_in(paths)

    def is_possible(move: Move) -> bool:
        read = move.read and whole.overlay and real_path(whole.overlay, move.read)
        call = move.call.name if move.call else ""
        calls_server = any(call.startswith(f"mcp__{server}__") for server in servers)
        return not (move.skill in skills or read in paths or calls_server)

    spec = whole.spec
    changes = {
        "parts": [part for part in spec.parts if part.name not in left_out],
        "mcp": {server: each for server, each in spec.mcp.items() if server not in servers},
        "skills": [skill for skill in spec.skills if skill not in skills],
        "rehearsal": Rehearsal(
            before=list(filter(is_possible, spec.rehearsal.before)),
            after=list(filter(is_possible, spec.rehearsal.after)),
        ),
    }
    return replace(
        whole,
        name=name,
        spec=spec.model_copy(update=changes),
        manual=texts.get(None, whole.manual),
        copy_of=whole.name,
        overlay=overlay,
        rewritten={path: text for path, text in texts.items() if path and path not in paths},
        left_out=tuple(part.name for part in parts),
    )


def skills_in(paths: Collection[str]) -> set[str]:
    """Return the names of the skills and slash commands that these file paths define."""
    found = filter(None, map(_SKILL.search, paths))
    return {each[1] or each[2].replace("/", ":") for each in found}


def _texts_without(whole: Arm, parts: list[HarnessPart]) -> dict[str | None, str]:
    by_file: dict[str | None, list[HarnessPart]] = {}
    for part in (part for part in parts if part.section or part.hook):
        by_file.setdefault(file_of(whole, part), []).append(part)
    texts = {}
    for path, own in by_file.items():
        text = source_of(whole, own[0]) or ""
        hooks = [part.hook for part in own if part.hook]
        titles = [part.section for part in own if part.section]
        texts[path] = without_hooks(text, hooks) if hooks else without_sections(text, titles)
    return texts


def _servers_without(overlay: Folder, servers: set[str]) -> dict[str | None, str]:
    """Return .mcp.json without these servers, by its path, so the agent does not start them."""
    path = real_path(overlay, _SERVERS)
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        document = parse_json(decoded(overlay.read(path)), last_wins=True)
        if listed := servers & document["mcpServers"].keys():
            for server in listed:
                del document["mcpServers"][server]
            return {path: json.dumps(document, indent=2) + "\n"}
    return {}


_ONE_IN = 20
"""A verdict needs a p-value below 1 / _ONE_IN."""


class ArmAllowance(NamedTuple):
    """How many ablation arms a campaign can pay for, and how many it has the runs to tell apart."""

    paid_for: float
    told_apart: int
    """With more arms, Holm's correction denies a verdict even to a part that decides every run."""


def room_in(spec: CampaignSpec, scenarios: Mapping[str, Scenario]) -> ArmAllowance:
    """Return how many ablation arms fit a campaign's budget and size. `spec` has none yet."""
    repetitions = [spec.repetitions_of(name) for name in spec.scenarios]
    n = min(len(repetitions) if repetitions[1:] else repetitions[0], 60)
    orders = 2**n if repetitions[1:] else comb(2 * n, n)
    described = [scenario.spec for scenario in scenarios.values()]
    metrics = {"M-Q1", spec.primary or "M-Q1"}
    metrics |= {"M-E1" for each in described if not all(map(is_proposed, each.checks))}
    metrics |= {"M-F1" for each in described if each.decisions}
    told_apart = (orders - 1) // (2 * _ONE_IN * len(metrics))

    cap = spec.caps.run_cost_usd
    price = min(spec.ablation.run_cost_usd or cap, cap)
    if all(map(is_free, spec.models)) and spec.ablation.run_cost_usd is None:
        return ArmAllowance(inf, told_apart)
    an_arm = sum(repetitions) * len(spec.models) * price
    sliced = sum(len(each.scenarios) * len(each.arms) * each.repetitions for each in spec.slices)
    left = spec.budget.ceiling / spec.budget.per_usd - an_arm * len(spec.arms) - sliced * price
    # The last set of arms starts only if it fits with each run at its cap.
    return ArmAllowance(max(0, floor(left / (an_arm + cap - price) + 1e-9)), told_apart)


def _choose(arm: Arm, spec: CampaignSpec, room: ArmAllowance, agent: Conventions) -> Choice:
    """Choose what each ablation arm leaves out: single parts if they fit, or else groups of them.

    It uses the arm's own groups first, and then joins neighbouring parts, smallest first.
    """
    parts = [part for part in arm.spec.parts if part.name not in spec.ablation.skip]
    most, skipped = max(1, int(min(room))), len(arm.spec.parts) - len(parts)
    aside = f"`ablation.skip` sets {count(skipped, 'part')} aside. " if skipped else ""
    if len(parts) <= most:
        units = {part.name: [part.name] for part in parts}
        each = "Each other part" if skipped else "Each part"
        return Choice(arm=arm.name, units=units, why=f"{aside}{each} is left out by itself.")

    tokens = {part.name: part_tokens(arm, part, agent) or PartTokens(0, 0) for part in parts}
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


def _limit(spec: CampaignSpec, room: ArmAllowance) -> str:
    if room.paid_for > room.told_apart:
        most = f"at most {count(room.told_apart, 'arm')}" if room.told_apart else "no arm"
        return f"a campaign of this size can be sure to tell {most} from the whole"
    price = spec.ablation.run_cost_usd
    each = f"{price:g} USD a run" if price else "the cap, since `ablation.run_cost_usd` is not set"
    return f"the budget pays for {count(int(room.paid_for), 'more arm')} at {each}"
