"""Generators: pure functions from a harness's files to its control's PROJECT_RULES.md."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from pinbench.running.generators import files, openspec, wingfoil


class Generator(NamedTuple):
    """Raise `version` when the same files would give other text."""

    version: int
    write: Callable[[Mapping[str, str]], str]


GENERATORS = {
    "files": Generator(2, files.write),
    "openspec": Generator(2, openspec.write),
    "wingfoil": Generator(1, wingfoil.write),
}
