"""Reading a campaign's arms, and checking them against each other."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pinbench.spec.arm import ArmSpec
from pinbench.spec.consistency import check_arm
from pinbench.spec.folder import Folder
from pinbench.spec.home import Home
from pinbench.spec.loaded import Arm
from pinbench.spec.part import Part
from pinbench.spec.parts import SETTINGS, named_hooks
from pinbench.spec.problems import MistakeError, shown
from pinbench.spec.programs import check_command, check_script
from pinbench.spec.reading.parts import check_parts, real_path
from pinbench.spec.text import decoded


class _Reading(NamedTuple):
    spec: Part
    arm: Arm | None


def read_arms(
    listed: Part, home_of: Callable[[Part], Home | None], *, compared: bool = True
) -> dict[str, Arm]:
    """Read the listed arms and the harnesses of their controls, and record their problems."""
    readings: dict[str, _Reading] = {}

    def read(name: Part) -> Part:
        if name.value not in readings:
            home = home_of(name)
            unread = _Reading(Part(name.problems, name.file), None)
            readings[name.value] = _read_arm(name.value, home) if home else unread
        return readings[name.value].spec

    specs = {name.value: read(name) for name in listed.readable()}
    baselines = [name for name, spec in specs.items() if spec["role"].value == "baseline"]
    if len(baselines) > 1:
        listed.complain(f"{' and '.join(baselines)} each have `role: baseline`. List only one.")
    elif compared and not baselines and listed.ok and all(s["role"].ok for s in specs.values()):
        listed.complain("none has `role: baseline`, which all are compared with. List one.")

    for spec in specs.values():
        if spec["role"].value == "control" and spec["controls"].value:
            _check_controlled(spec, read(spec["controls"]))
    return {name: reading.arm for name, reading in readings.items() if reading.arm}


def second_baseline(wanted: Part, listed: Part, arms: dict[str, Arm]) -> dict[str, Arm]:
    """If it is wanted, the baseline under another name, which gives it runs of its own."""
    first = next((arm for arm in arms.values() if arm.spec.role == "baseline"), None)
    if not wanted.value or first is None:
        return {}
    name = f"{first.name[:58]}-again"
    if name.casefold() in map(str.casefold, [*arms, *(each.value for each in listed.readable())]):
        wanted.complain(f"would be the arm {shown(name)}, and that name is taken. Rename that arm.")
    return {name: replace(first, name=name, copy_of=first.name)}


def _read_arm(name: str, home: Home) -> _Reading:
    spec = home.document("arm.yaml", ArmSpec)
    check_arm(spec)
    manual = spec["manual"].value and home.text(spec["manual"].value, spec["manual"])
    files = home.folder(".")
    check_command(spec["setup"], "/opt/arm", home, ".")
    overlay = _overlay(spec["files"], home) if spec["files"].value and files else None
    if not spec.ok or files is None or (spec["files"].value and overlay is None):
        return _Reading(spec, None)
    arm = Arm(name, spec.value, manual, files.without("arm.yaml"), overlay=overlay)
    check_parts(arm, spec["parts"])
    return _Reading(spec, arm)


def _overlay(named: Part, home: Home) -> Folder | None:
    overlay = home.folder(named.value, named)
    if overlay and overlay.root == home.root:
        named.complain("would show the agent arm.yaml. Use a folder inside the arm's, like files.")
        return None
    if overlay:
        for path in _named_by_hooks(overlay):
            check_script(home, f"{named.value}/{path}", named)
    return overlay


def _named_by_hooks(overlay: Folder) -> list[str]:
    """An agent goes on when a hook fails, so a broken script would pass for a useless harness."""
    if (path := real_path(overlay, SETTINGS)) not in overlay.entries:
        return []
    try:
        hooks = str(named_hooks(decoded(overlay.read(path))))
    except MistakeError:
        return []
    words = {f"/{word}" for word in re.findall(r"[\w./-]+", hooks)}
    files = (
        path for path, entry in overlay.entries.items() if entry.kind in ("file", "executable")
    )
    return [path for path in files if any(word.endswith(f"/{path}") for word in words)]


def _check_controlled(control: Part, harness: Part) -> None:
    controls = control["controls"]
    name, role = shown(controls.value), harness["role"]
    if role.ok and role.value != "harness":
        controls.complain(f"{name} is a {role.value}. Name an arm that has `role: harness`.")
    elif role.ok and harness["information"].value == [] and not control["files"].given:
        controls.complain(
            f"{name} has no `information`, so this control would get nothing. "
            f"Add patterns for its files to {harness.file}."
        )
