"""The languages that can be mined, and the questions that are put to all of them at once."""

from collections.abc import Collection
from typing import Any

from pinbench.errors import RefusedError
from pinbench.harness.trees import Tree
from pinbench.mining.languages.go import Go
from pinbench.mining.languages.node import Node
from pinbench.mining.languages.other import LikeC, LikeRuby
from pinbench.mining.languages.protocol import Dependencies, Files, Language, OptionalSet
from pinbench.mining.languages.python import Python
from pinbench.mining.languages.rust import Rust
from pinbench.pinning.project.python import reading
from pinbench.spec.checks import Check
from pinbench.spec.folder import printable
from pinbench.spec.kit import KitRequest

LANGUAGES: list[Language] = [Python(), Node(), Go(), Rust(), LikeC(), LikeRuby()]
CODE = tuple(suffix for language in LANGUAGES for suffix in language.suffixes)
"""The endings of every language's source files."""
FRAMEWORKS = [name for language in LANGUAGES for name in language.frameworks]
STACKS = (
    "pinbench detects "
    + ", ".join(f"{it.name} ({', '.join(it.frameworks)})" for it in LANGUAGES if it.frameworks)
    + ". For any other stack, give --test, with --image or --dockerfile for its tools."
)
"""Says which stacks work, for a user whose repository gave no task."""


def language_of(path: str) -> Language | None:
    return next((language for language in LANGUAGES if path.endswith(language.suffixes)), None)


def checks_of(tree: Tree) -> list[Check]:
    """Return a project's own lint, type and format commands, as checks.

    Some may turn out not to run, or to fail on the real commit. Scoring leaves those out.
    """
    # The order is part of every mined scenario.yaml.
    by_name = sorted(LANGUAGES, key=lambda language: language.name)
    return [check for language in by_name for check in language.checks(tree)]


def dependencies_of(tree: Tree, day: str, also: Collection[OptionalSet] = ()) -> Dependencies:
    """Work out from a commit's files what its tests need installed. None of its code runs.

    The scenario's seed/ or reference/ must hold the commit's lock files. `also` names groups,
    extras and side parts to install besides the usual ones. A manifest that cannot be read gives a
    warning, and no packages for its language.
    """
    files, parts = Files(tree), []
    for language in LANGUAGES:
        if language.is_a_side_part(files.paths) and ("side part", language.name) not in also:
            continue
        try:
            with reading(f"A manifest of the {language.name} project"):
                parts.append(language.dependencies(files, day, also))
        except RefusedError as error:
            warning = f"No {language.name} package is installed. {error}"
            parts.append(Dependencies(warnings=[warning]))
    asked: dict[str, Any] = {}
    for source, value in (pair for part in parts for pair in part.request or () if pair[1]):
        asked[source] = asked.get(source, {}) | value if isinstance(value, dict) else value
    return Dependencies(
        request=KitRequest(**asked) if asked else None,
        toolchain={name: version for part in parts for name, version in part.toolchain.items()},
        build=next((part.build for part in parts if part.build), None),
        warnings=[printable(warning) for part in parts for warning in part.warnings],
    )
