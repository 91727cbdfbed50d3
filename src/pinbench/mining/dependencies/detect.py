"""What a project needs installed, read from its files. None of its code runs."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import partial

from pinbench.drafts.draft import File
from pinbench.errors import RefusedError
from pinbench.mining.dependencies.found import Dependencies, Files
from pinbench.mining.dependencies.node import node_dependencies
from pinbench.mining.dependencies.python import OptionalSet, python_dependencies
from pinbench.pinning.project.python import reading
from pinbench.spec.folder import printable
from pinbench.spec.kit import KitRequest

__all__ = ["Dependencies", "day_of", "dependencies_of"]


def day_of(date: datetime) -> str:
    return (date.astimezone(UTC) if date.tzinfo else date).date().isoformat()


def dependencies_of(
    tree: Mapping[str, File], date: datetime, also: Collection[OptionalSet] = ()
) -> Dependencies:
    """`tree` is a commit's files. The scenario's seed/ or reference/ must hold its lock files.

    `also` names Python groups and extras to install besides the usual ones.
    A manifest that cannot be read gives a warning, and no request for its language.
    """
    files, day, python = Files(tree), day_of(date), partial(python_dependencies, also=also)
    parts = []
    for language, detect in ("Python", python), ("Node", node_dependencies):
        try:
            with reading(f"A manifest of the {language} project"):
                parts.append(detect(files, day))
        except RefusedError as error:
            parts.append(Dependencies(warnings=[f"No {language} package is installed. {error}"]))
    requests = [part.request for part in parts if part.request]
    asked = {source: value for request in requests for source, value in request if value}
    return Dependencies(
        request=KitRequest(**asked) if asked else None,
        toolchain={name: version for part in parts for name, version in part.toolchain.items()},
        build=next((part.build for part in parts if part.build), None),
        warnings=[printable(warning) for part in parts for warning in part.warnings],
    )
