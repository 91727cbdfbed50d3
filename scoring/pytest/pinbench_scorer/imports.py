"""How modules are found. The project comes last, so it can stand in for nothing else."""

import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

ORACLE = "/opt/oracle"
TOOLS = "/opt/scorer-tools/"
PROJECT = "/workspace"


def pinned_pytest(kits: Sequence[str]) -> ModuleType:
    """Imports the runner's own pytest, whichever the other kits bring, and then opens those."""
    standard = sys.path[1:]
    sys.path[:] = [*standard, *(kit for kit in kits if kit.startswith(TOOLS))]
    import pytest

    sys.path[:] = standard
    for kit in kits:
        site.addsitedir(kit)
    sys.path.append(ORACLE)
    return pytest


def open_project(kits: Sequence[str]) -> None:
    """Call it once pytest has looked for plugins, or a .dist-info folder could add one."""
    folders = [PROJECT, f"{PROJECT}/src"]
    sys.path += folders
    # For the programs that tests start.
    os.environ["PYTHONPATH"] = os.pathsep.join([*kits, *folders])
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _OracleFirst)


class _OracleFirst:
    """A package of the project beats a folder of the suite that has no __init__.py, whatever
    their order. The suite's modules in that folder must still be the suite's."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        *packages, _ = name.split(".")
        if not packages:
            return None
        spec = PathFinder.find_spec(name, ["/".join([ORACLE, *packages])])
        return spec if spec and spec.origin else None
