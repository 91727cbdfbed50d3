"""`ablate: ARM`: the arms that each lack one part or group of a harness."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pinbench.spec.folder import Folder
from pinbench.spec.grouping import choose, room_in
from pinbench.spec.json_text import parse_json
from pinbench.spec.loaded import Arm, Scenario
from pinbench.spec.part import Part
from pinbench.spec.parts import HarnessPart, without_hooks, without_sections
from pinbench.spec.problems import shown, suggest
from pinbench.spec.reading.parts import file_of, paths_of, real_path, source_of
from pinbench.spec.script import Move, Rehearsal
from pinbench.spec.stages import Choice
from pinbench.spec.text import decoded

_SERVERS = ".mcp.json"
_SKILL = re.compile(r"(?:^|/)(?:([^/]+)/SKILL|commands/(.+))\.md$")


def pinned_choice(lock: Path) -> Choice | None:
    """What a lock holds. Whatever reads the whole lock reports any damage."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return Choice.model_validate(json.loads(lock.read_bytes())["inputs"]["ablation"])
    return None


def ablations(
    campaign: Part, arms: Mapping[str, Arm], scenarios: Mapping[str, Scenario], lock: Path | None
) -> tuple[Choice | None, dict[str, Arm]]:
    """The choice and its arms. One that `lock` holds stays, unless the campaign names its own."""
    named = campaign["ablate"]
    if campaign["ablation"].given and not named.given:
        campaign["ablation"].complain("goes with `ablate`. Name the harness there, or remove it.")
    if not (named.value and campaign.ok and arms.keys() >= set(campaign.value.arms)):
        return None, {}
    if named.value not in campaign.value.arms:
        cure = suggest(named.value, campaign.value.arms)
        named.complain(f"{shown(named.value)} is not in `arms`. {cure}")
        return None, {}
    whole = arms[named.value]
    if whole.spec.role != "harness" or not whole.spec.parts:
        named.complain(f"arms/{whole.name}/arm.yaml needs `role: harness` and `parts`. Add them.")
    elif choice := _choice(campaign, whole, scenarios, lock):
        taken = {name.casefold() for name in arms}
        for name in map(choice.arm_without, choice.units):
            if name.casefold() in taken:
                named.complain(f"would add the arm {shown(name)}, which is taken. Rename that arm.")
            taken.add(name.casefold())
        units = {choice.arm_without(unit): parts for unit, parts in choice.units.items()}
        return choice, {name: without(whole, name, parts) for name, parts in units.items()}
    return None, {}


def _choice(
    campaign: Part, whole: Arm, scenarios: Mapping[str, Scenario], lock: Path | None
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
        cure = suggest(name.value, sorted(known))
        name.complain(f"{whole.name} has no part {shown(name.value)}. {cure}")
    if known <= {name.value for name in skip}:
        skip.complain("leaves no part to test. Remove `ablate`, or skip fewer.")
        return None
    pinned = pinned_choice(lock) if lock else None
    if pinned and pinned.arm == whole.name and all(map(known.issuperset, pinned.units.values())):
        return pinned
    spec = campaign.value
    if spec.second_baseline:
        spec = spec.model_copy(update={"arms": [*spec.arms, "the second baseline"]})
    if (room := room_in(spec, scenarios)).paid_for:
        return choose(whole, spec, room)
    campaign["ablate"].complain(
        "the budget pays for no further arm. Raise `budget.ceiling`, give a run's likely price in "
        "`ablation.run_cost_usd`, or name the parts in `ablation.leave_out`."
    )
    return None


def _named(listed: Part, whole: Arm) -> Choice:
    choices = {part.name: [part.name] for part in whole.spec.parts}
    for group in filter(None, (part.group for part in whole.spec.parts)):
        choices[group] = [part.name for part in whole.spec.parts if part.group == group]
    units: dict[str, list[str]] = {}
    for name in listed:
        if name.value not in choices:
            cure = suggest(name.value, choices)
            name.complain(f"{whole.name} has no part or group {shown(name.value)}. {cure}")
        elif choices[name.value] in units.values():
            name.complain(f"{shown(name.value)} leaves out the same as an earlier one. Remove it.")
        else:
            units[name.value] = choices[name.value]
    return Choice(arm=whole.name, units=units, why="The campaign names what is left out.")


def without(whole: Arm, name: str, left_out: Collection[str]) -> Arm:
    """The harness less some parts, and less all that would expect to find them."""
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
    """The names under which an agent offers the skills and commands among these files."""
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
    """The agent would start a server again that the project's own file lists."""
    path = real_path(overlay, _SERVERS)
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        document = parse_json(decoded(overlay.read(path)), last_wins=True)
        if listed := servers & document["mcpServers"].keys():
            for server in listed:
                del document["mcpServers"][server]
            return {path: json.dumps(document, indent=2) + "\n"}
    return {}
