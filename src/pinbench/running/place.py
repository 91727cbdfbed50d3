"""The project's place in a sandbox, and the variables that its scenario sets there."""

from collections.abc import Mapping
from pathlib import Path

from pinbench.sandbox.protocol import WORKSPACE, Mount


def project_mounts(project: Path, workdir: str | None) -> list[Mount]:
    """One folder under both names, so that a prompt's own paths need no rewriting."""
    targets = dict.fromkeys([WORKSPACE, workdir or WORKSPACE])
    return [Mount(project, target, writable=True) for target in targets]


def joined(*variables: Mapping[str, str]) -> dict[str, str]:
    """A later value wins, but each PYTHONPATH is searched in turn."""
    merged = {name: value for each in variables for name, value in each.items()}
    if paths := [each["PYTHONPATH"] for each in variables if each.get("PYTHONPATH")]:
        merged["PYTHONPATH"] = ":".join(paths)
    return merged
