"""Finds the project's modules in /workspace, after all others.

It leaves sys.path alone, so that no file of the project can register a plugin with a scorer.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class Finder:
    def __init__(self) -> None:
        with open(os.path.join(os.path.dirname(__file__), "editable.json"), "rb") as file:
            self.paths: list[str] = json.load(file)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return None if path else PathFinder.find_spec(name, self.paths)


if __name__ == "_editable_project":
    finder = Finder()
    sys.meta_path.append(finder)
