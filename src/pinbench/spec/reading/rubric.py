"""What can be wrong with a scenario's `rubric`, beyond the shape of each key."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from pinbench.spec.criteria import DEFAULTS, criteria_of
from pinbench.spec.folder import Folder
from pinbench.spec.part import Part
from pinbench.spec.problems import shown, suggest
from pinbench.spec.rubric import DIMENSIONS, is_of_service
from pinbench.spec.services import ATTACHMENTS, SERVICES


def check_rubric(scenario: Part) -> None:
    """Record what a scenario's rubric says against itself, or against the rest of the file."""
    rubric = scenario["rubric"]
    if rubric.value is None:
        return
    ids = [each.id for each in criteria_of(rubric.value)]
    for own in rubric["criteria"]:
        if ids.count(own.value.id) > 1:
            own["id"].complain(f"{shown(own.value.id)} is another criterion's id too. Rename it.")
        if own.value.suite and own.value.check:
            own.complain("has both `suite` and `check`. Keep one.")
        for key in ("suite", "check"):
            listed = scenario[f"{key}s"]
            names = [each["name"].value for each in listed]
            if listed.ok and (name := own[key].value) and name not in names:
                own[key].complain(f"{shown(name)} is not in `{key}s`. {suggest(name, names)}")
    for dimension in DIMENSIONS:
        shared = [own for own in rubric["criteria"] if own.value.dimension == dimension]
        given = sum(own.value.points for own in shared)
        free = sum(c.points for c in DEFAULTS if c.dimension == dimension and not c.automatic)
        if shared and given != free:
            shared[0]["points"].complain(
                f"the scenario's criteria in `{dimension}` add up to {given}. Make them {free}: "
                "the dimension's other points are automatic."
            )
    for name in rubric["disqualifying"]:
        if name.value not in ids:
            name.complain(f"{shown(name.value)} is no criterion. {suggest(name.value, ids)}")


def check_rubric_paths(scenario: Part, seed: Folder | None) -> None:
    """Record a pattern that can match nothing, and so would quietly protect or ask for nothing."""
    rubric = scenario["rubric"]
    if rubric.value is None or seed is None or not scenario["services"].ok:
        return
    services = [each.name for each in scenario["services"].value]
    for key in ("protected", "context", "unrelated"):
        for pattern in (each for each in rubric[key] if not each.value.startswith("!")):
            if fault := _path_fault(key, pattern.value, seed, services):
                pattern.complain(f"{shown(pattern.value)} {fault}")


def _path_fault(key: str, pattern: str, seed: Folder, services: Sequence[str]) -> str | None:
    if is_of_service(pattern) and key != "unrelated":
        name = [*pattern.split("/"), ""][2] or "*"
        if any(fnmatchcase(each, name) for each in services):
            return None
        return f"is in no service. {suggest(name, services) or 'Add it to `services`.'}"
    if pattern.startswith(ATTACHMENTS) or _matched(pattern, seed.entries):
        return None
    if found := re.match(r"\./|/workspace/", pattern):
        return f"can match nothing. Write {shown(pattern.replace(found[0], '/', 1))}."
    if any(f"{pattern}/".startswith(f"{SERVICES[1:]}/{name}/") for name in services):
        return f"would be in the project. For the service, write {shown(f'/{pattern}')}."
    if _matched(pattern.casefold(), (path.casefold() for path in seed.entries)):
        return "is no file of seed/. Letter case counts: write it as it is there."
    # A protected file of the project may be one that the agent must not create.
    return None if key == "protected" else "is no file of seed/. Name one."


def _matched(pattern: str, paths: Iterable[str]) -> bool:
    from pathspec import GitIgnoreSpec

    return any(GitIgnoreSpec.from_lines([pattern]).match_files(paths))
