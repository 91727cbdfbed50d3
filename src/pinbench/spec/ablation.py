"""`ablate: ARM`: deriving arms that leave out parts of a harness.

In the mirror design each scenario runs with about half of the parts, and with exactly the others.
With `leave_out`, each named part has an arm that lacks it alone.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pinbench.errors import count
from pinbench.spec.agent_text import (
    Conventions,
    PartTokens,
    part_tokens,
)
from pinbench.spec.arm import HarnessPart, without_hooks
from pinbench.spec.campaign import CampaignSpec, Choice
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Arm
from pinbench.spec.outline import outline_of
from pinbench.spec.problems import Located, shown, suggest
from pinbench.spec.read_arms import file_of, paths_of, real_path, source_of
from pinbench.spec.scenario import Move, Rehearsal
from pinbench.spec.text import decoded, parse_json

_SERVERS = ".mcp.json"
_SKILL = re.compile(r"(?:^|/)(?:([^/]+)/SKILL|commands/(.+))\.md$")


def pinned_choice(*locks: Path) -> Choice | None:
    """Return the choice in the first readable one of these locks. Damage is reported elsewhere."""
    for lock in locks:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            saved = json.loads(lock.read_bytes())["inputs"].get("ablation")
            return Choice.model_validate(saved) if saved else None
    return None


def ablations(
    campaign: Located,
    arms: Mapping[str, Arm],
    pinned: Choice | None,
    regroup: bool,
    conventions_of: Callable[[str], Conventions],
) -> tuple[Choice | None, dict[str, Arm]]:
    """Choose the parts to leave out, and return that choice with the arms that it adds.

    The `pinned` choice is kept, unless the campaign has `ablation.leave_out`. With `regroup`, it is
    kept only if its parts would be grouped in the same way again.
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
    elif choice := _choice(campaign, whole, pinned, regroup, conventions_of):
        taken = {name.casefold() for name in arms}
        units = choice.all_arms(campaign.value.scenarios)
        for name in units:
            if name.casefold() in taken:
                named.complain(f"would add the arm {shown(name)}, which is taken. Rename that arm.")
            taken.add(name.casefold())
        return choice, {name: without(whole, name, parts) for name, parts in units.items()}
    return None, {}


def _choice(
    campaign: Located,
    whole: Arm,
    pinned: Choice | None,
    regroup: bool,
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
    spec, pinned = campaign.value, pinned if pinned and pinned.arm == whole.name else None
    if pinned and not regroup and all(map(known.issuperset, pinned.units.values())):
        return _dealt(pinned, spec) if pinned.halves else pinned
    runs = sum(map(spec.repetitions_of, spec.scenarios)) * len(spec.models) * (len(spec.arms) + 2)
    if runs * (spec.ablation.run_cost_usd or 0) > spec.budget.ceiling / spec.budget.per_usd:
        campaign["ablate"].complain(
            f"the budget does not pay for {runs} runs at `ablation.run_cost_usd`. "
            "Raise `budget.ceiling`, or list fewer scenarios."
        )
        return None
    new = _grouped(whole, spec, conventions_of(spec.agent.kind))
    if pinned and (pinned.seed, [*pinned.units.items()]) == (new.seed, [*new.units.items()]):
        new = new.model_copy(update={"halves": pinned.halves})
    return _dealt(new, spec)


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


def trimmed(campaign: Located, arms: Mapping[str, Arm]) -> dict[str, Arm]:
    """Return the two arms that `trim` adds: the candidate, and a copy of the whole harness."""
    listed = campaign["trim"]
    if listed.value and not campaign["ablate"].given:
        listed.complain("goes with `ablate`. Name the harness there, or remove it.")
    if not listed.value or campaign.problems.by_file:
        return {}
    whole, names = arms[campaign.value.ablate], campaign.value.trim_arms
    known = [part.name for part in whole.spec.parts]
    kept = [part for part in whole.spec.parts if part.name not in listed.value]
    for name in listed:
        if name.value not in known:
            fix = suggest(name.value, known)
            name.complain(f"{whole.name} has no part {shown(name.value)}. {fix}")
        elif user := next((part.name for part in kept if name.value in part.needs), None):
            name.complain(f"the part {shown(user)} needs it. List both, or neither.")
    for taken in {*names} & arms.keys():
        listed.complain(f"would add the arm {shown(taken)}, which is taken. Rename that arm.")
    lacking = zip(names, (listed.value, ()), strict=True)
    return {name: without(whole, name, parts) for name, parts in lacking}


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
        texts[path] = without_hooks(text, hooks) if hooks else outline_of(text).without(own)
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


def most_factors(tasks: int) -> int:
    """Return how many parts, or groups of parts, the mirror design tests with so many tasks."""
    return min(max(2, tasks // 2), 32)


def _grouped(arm: Arm, spec: CampaignSpec, agent: Conventions) -> Choice:
    """Choose the mirror design's factors: single parts if the tasks can tell them apart.

    Parts that need each other are always one. After that neighbours are joined, first within the
    arm's own groups, and beginning with those of the fewest tokens.
    """
    parts = {part.name: part for part in arm.spec.parts}
    tokens = {name: part_tokens(arm, p, agent) or PartTokens(0, 0) for name, p in parts.items()}
    line = [[name] for name in parts]
    for name, part in parts.items():
        joined = [unit for unit in line if {name, *part.needs} & {*unit}]
        joined[0] += [each for unit in joined[1:] for each in unit]
        line = [unit for unit in line if unit is joined[0] or unit not in joined[1:]]
    line = [unit for unit in line if not {*unit} & {*spec.ablation.skip}] or line
    tested, most = sum(map(len, line)), most_factors(len(spec.scenarios))
    is_crowded, groups = len(line) > most, [part.group for part in parts.values()]

    def place(unit: list[str]) -> tuple[bool, int]:
        first = parts[unit[0]]
        at = groups.index(first.group) if first.group else list(parts).index(first.name)
        return first.loaded != "always", at

    def weight(names: list[str]) -> tuple[bool, int, int]:
        is_mixed = len({parts[name].group or name for name in names}) > 1
        sizes = [tokens[name] for name in names]
        return is_mixed, sum(n.always for n in sizes), sum(n.on_demand for n in sizes)

    # Those that are loaded on demand come last, so that like joins like.
    line.sort(key=place)
    while len(line) > most:
        at = min(range(len(line) - 1), key=lambda n: weight(line[n] + line[n + 1]))
        line[at : at + 2] = [line[at] + line[at + 1]]
    why = "Each task runs with about half of the parts, and with exactly the others."
    if is_crowded:
        why += (
            f" {count(len(spec.scenarios), 'task')} cannot tell {tested} parts apart, so small "
            "neighbours are left out together."
        )
    if tested < len(parts):
        why += f" `ablation.skip` sets {count(len(parts) - tested, 'part')} aside."
    units = {f"{own[0]}-and-{len(own) - 1}-more" if own[1:] else own[0]: own for own in line}
    return Choice(arm=arm.name, units=units, why=why, seed=spec.order_seed)


def _dealt(choice: Choice, spec: CampaignSpec) -> Choice:
    """Give each scenario that has no half yet one of the least used, by lot.

    The halves are the rows of a Hadamard matrix, so any two parts are together as often as apart.
    A scenario keeps its half even while it is not listed, since its runs may be stored.
    """

    def lot(*names: object) -> str:
        return hashlib.sha256(json.dumps([choice.seed, *names]).encode()).hexdigest()

    width = len(choice.units)

    def rows(first: int) -> list[str]:
        return [
            "".join(str(((row & n).bit_count() ^ first >> n) & 1) for n in range(width))
            for row in range(1 << (width - 1).bit_length())
        ]

    if choice.halves:
        # Any row of the matrix gives all the others.
        halves = rows(int(next(iter(choice.halves.values()))[::-1], 2))
    else:
        tries = (rows(int(lot(n), 16)) for n in range(64))
        halves = min(tries, key=lambda own: max(abs(2 * h.count("1") - width) for h in own))
    dealt, uses = dict(choice.halves), Counter(choice.halves.values())
    for name in sorted({*spec.scenarios} - {*dealt}, key=lot):
        dealt[name] = min((uses[half], lot(name, half), half) for half in halves)[-1]
        uses[dealt[name]] += 1
    return choice.model_copy(update={"halves": dealt})
