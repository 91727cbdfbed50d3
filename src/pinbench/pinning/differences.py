"""How two sets of pins differ, and what each difference reaches."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from pinbench.pinning.lock import Inputs, Lock
from pinbench.pinning.roles import kind_of
from pinbench.spec.kit import KitRequest
from pinbench.spec.local import LOCAL


@dataclass(frozen=True)
class Reach:
    """What reads an input: a kind of node, in one scenario or arm or in all."""

    nodes: Literal[
        "runs", "set-ups", "control", "solution", "scores", "report", "prices", "new runs"
    ]
    scenario: str | None = None
    arm: str | None = None
    sandboxes: tuple[str, ...] = ("bubblewrap", "docker")
    """It reaches only the runs that were made in these."""
    provider: str | None = None
    """It reaches only the models of this entry of `providers`, or this local model."""


Lines = dict[str, tuple[str, Reach]]
"""Pins, flattened: a value and its reach for each input, by a name that a person knows."""


@dataclass(frozen=True)
class Difference:
    """One input that is not as it was pinned."""

    input: str
    change: str
    reach: Reach


def requested(inputs: Inputs, requests: Mapping[str, KitRequest]) -> Lines:
    """The pins as far as the files alone tell them."""
    lines = dict(_input_lines(inputs))
    for role, request in requests.items():
        if kind_of(role) == "system":
            continue
        for ecosystem, packages in request.model_dump(exclude_defaults=True).items():
            for package, version in packages.items():
                name = f"{_kit_name(role)}: {package} ({ecosystem})"
                lines[name] = str(version), _kit_reach(role)
    return lines


def resolved(lock: Lock, platform: str) -> Lines:
    """The pins with each kit's exact versions."""
    lines = dict(_input_lines(lock.inputs)) | held_out(lock.holdouts)
    if lock.image:
        lines["image digest"] = lock.image, Reach("runs")
    for role, kit in lock.kits.items():
        if kit.covers(platform):
            versions = {**kit.versions(platform), "all packages": kit.digest(platform)}
            for package, version in versions.items():
                lines[f"{_kit_name(role)}: {package}"] = version, _kit_reach(role)
        if entry := kit.nix.get(platform):
            lines |= from_nix(entry.path, entry.revision)
    return lines


def from_nix(path: str, revision: str) -> Lines:
    return {
        "toolchain: Nix store path": (path, Reach("runs")),
        "toolchain: nixpkgs revision": (revision, Reach("report")),
    }


def held_out(hashes: Mapping[str, str]) -> Lines:
    return {f"hold-out of {name}": (value, Reach("scores", name)) for name, value in hashes.items()}


def differences(old: Lines, new: Lines) -> list[Difference]:
    """Every difference. A scenario or arm that came or went is one, not one for each file."""
    found = []
    for name in {**old, **new}:
        before, after = (lines[name][0] if name in lines else None for lines in (old, new))
        if before != after:
            found.append(Difference(name, _change(before, after), (new | old)[name][1]))
    whole = [each.input for each in found if re.fullmatch(r"(arms|scenarios)/[^/:]+", each.input)]
    inside = tuple(f"{name}{mark}" for name in whole for mark in "/:")
    return [each for each in found if not each.input.startswith(inside)]


def _change(before: str | None, after: str | None) -> str:
    if before is None or after is None:
        return "added" if before is None else "removed"
    return "changed" if max(len(before), len(after)) > 40 else f"{before} -> {after}"


def _input_lines(inputs: Inputs) -> Iterator[tuple[str, tuple[str, Reach]]]:
    for name, value in inputs.settings.items():
        yield name, (value, _setting_reach(name, value))
    for model, price in inputs.models.items():
        yield f"model {model}", (price, Reach("prices"))
    for name, value in inputs.scorers.items():
        yield f"scoring/{name}", (value, Reach("scores"))
    for name, scenario in inputs.scenarios.items():
        yield from _folder_lines(
            f"scenarios/{name}",
            (scenario.seen, Reach("runs", scenario=name)),
            (scenario.rules, Reach("set-ups", scenario=name)),
            (scenario.solution, Reach("solution", scenario=name)),
            (scenario.oracle, Reach("scores", scenario=name)),
            (scenario.labels, Reach("report")),
        )
    for name, arm in inputs.arms.items():
        yield from _folder_lines(
            f"arms/{name}",
            (arm.seen, Reach("runs", arm=name)),
            (arm.information, Reach("control", arm=name)),
            (arm.rehearsal, Reach("solution", arm=name)),
            (arm.labels, Reach("report")),
        )


def _setting_reach(name: str, value: str) -> Reach:
    if name.startswith("providers."):
        return Reach("runs", provider=name.removeprefix("providers.").partition("/")[0])
    if name == "sandbox":
        ruled_out = {"bubblewrap": ("docker",), "docker": ("bubblewrap",)}
        return Reach("runs", sandboxes=ruled_out.get(value, ()))
    return Reach("runs")


def _folder_lines(
    folder: str, *groups: tuple[Mapping[str, str], Reach]
) -> Iterator[tuple[str, tuple[str, Reach]]]:
    yield folder, ("listed", Reach("new runs"))
    for hashes, reach in groups:
        for part, value in hashes.items():
            is_path = not re.search(r"[ `]", part)
            yield f"{folder}{'/' if is_path else ': '}{part}", (value, reach)


def _kit_name(role: str) -> str:
    kind, _, name = role.partition("/")
    scenario, _, suite = name.partition("/")
    return {
        "arm": f"arms/{name}: harness",
        "scenario": f"scenarios/{name}: dependencies",
        "suite": f"scenarios/{scenario}: kit of suite {suite}",
        "scorer": f"scoring/{name}",
        "system": "Docker image",
        "server": f"server of {LOCAL}{name}",
        "model": f"weights of {LOCAL}{name}",
    }.get(kind, kind)


def _kit_reach(role: str) -> Reach:
    kind, _, name = role.partition("/")
    if kind in ("server", "model"):
        return Reach("runs", provider=LOCAL + name.partition("/")[0])
    return {
        "arm": Reach("runs", arm=name),
        "scenario": Reach("runs", scenario=name),
        "suite": Reach("scores", scenario=name.partition("/")[0]),
        "scorer": Reach("scores"),
        "system": Reach("runs", sandboxes=("docker",)),
    }.get(kind, Reach("runs"))
