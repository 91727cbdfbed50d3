"""Holding a scenario's checks against its seed and its prompts."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Scenario
from pinbench.spec.part import Part
from pinbench.spec.phrases import match_groups
from pinbench.spec.problems import nearest, shown
from pinbench.spec.text import lines_of, text_of


def check_against_files(
    checks: Part, seed: Folder | None, prompts: Mapping[int, str | None]
) -> None:
    """Record each check that could never fail, or never pass. `prompts` is by step number."""
    for check in checks:
        _check_prompts(check, prompts)
        for region in check["regions"]:
            if seed and region["file"].ok:
                _check_region(region, seed)


def with_rules(scenario: Scenario, rules: Part) -> Scenario:
    """The scenario with the campaign's own checks. One with no `steps` judges the last step."""
    checks, last = list(scenario.spec.checks), len(scenario.spec.steps)
    for rule in rules.readable():
        if rule.value.name.casefold() in (check.name.casefold() for check in checks):
            rule["name"].complain("another check has this name. Rename one.")
        elif max(rule.value.steps, default=0) > last:
            rule["steps"].complain(f"scenarios/{scenario.name} ends at step {last}. Remove it.")
        else:
            checks.append(rule.value)
    checks = [check.model_copy(update={"steps": check.steps or [last]}) for check in checks]
    return replace(scenario, spec=scenario.spec.model_copy(update={"checks": checks}))


def _check_prompts(check: Part, prompts: Mapping[int, str | None]) -> None:
    groups = check["groups"]
    for step in check["steps"].readable() if groups.ok else ():
        lines = enumerate(lines_of(prompts.get(step.value) or ""), 1)
        # Whole words on one line are substrings too, so this covers both rules versions.
        if matches := match_groups(groups.value, lines, whole_words=False):
            found = " and ".join(shown(match.phrase) for match in matches)
            groups.complain(
                f"the prompt of step {step.value} holds {found}, if only inside longer words, "
                "so an agent could pass by copying it. Reword the prompt or the groups."
            )


def _check_region(region: Part, seed: Folder) -> None:
    file, span = region["file"], region["lines"]
    path = str(PurePosixPath(file.value))
    entry = seed.entries.get(path)
    if entry is None or entry.kind not in ("file", "executable"):
        near = nearest(path, set(seed.entries) - {path})
        cure = f"Did you mean {shown(near)}?" if near else "Name one by its path inside seed/."
        file.complain(f"{shown(path)} is not a regular file of the seed. {cure}")
    elif (text := text_of(seed.read(path))) is None:
        file.complain(f"{shown(path)} is not text, so it has no lines. Name a text file.")
    elif span.ok and len(span.value) == 2 and span.value[0] <= span.value[1]:
        (first, last), lines = span.value, lines_of(text)
        if last > len(lines):
            span.complain(f"there is no line {last} in {shown(path)}. Its last is {len(lines)}.")
        elif not "".join(lines[first - 1 : last]).strip():
            span.complain(f"these lines of {shown(path)} are blank. Name lines that hold text.")
