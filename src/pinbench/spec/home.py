"""Finding the files that a hand-written file names, without leaving its folder."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel
from yaml import MappingNode, Node, ScalarNode

from pinbench.spec.decode import decode
from pinbench.spec.folder import Folder, FolderError, read_folder
from pinbench.spec.part import Part
from pinbench.spec.problems import MistakeError, Problems, nearest, shown
from pinbench.spec.syntax import MAX_YAML_BYTES, compose, line_of, salvage
from pinbench.spec.text import MAX_TEXT_BYTES, read_text
from pinbench.spec.walk import ALWAYS_SKIPPED, is_litter

FORMAT = 1


@dataclass(frozen=True)
class Home:
    """A workspace, or the folder of a scenario, an arm or a scorer.

    A method that cannot deliver records why and returns None. The problem is placed at `named`,
    the part that gave the path, or else at the path itself.
    """

    root: Path
    """With no link in it."""
    prefix: str
    """What messages put before a path in it."""
    problems: Problems
    skip_litter: bool = True
    """Whether its folders are read without what editors and file managers leave in them."""

    def names(self, path: str = ".") -> list[str]:
        """The names in one of its folders, less hidden ones and litter."""
        return [n for n in _listed(self.root / path) if not n.startswith(".") and not is_litter(n)]

    def has(self, path: str) -> bool:
        """Whether a path is there, if only in other letter case or as .yml."""
        return self._spelled(path) is not None

    def find(
        self, path: str, kind: Literal["file", "folder"], named: Part | None = None
    ) -> Path | None:
        """Where a file or folder really is."""
        real = Path(os.path.realpath(self.root / path))
        spelled = self._spelled(path)
        if spelled is None:
            fault = f"does not exist. {self._instead_of(path) or f'Create the {kind}.'}"
        elif spelled != PurePosixPath(path):
            fault = (
                f"is spelled {shown(str(spelled))} on the disk. Letter case and the ending count, "
                f"so rename it to {shown(path)}."
            )
        elif not real.is_relative_to(self.root):
            fault = f"leads out of {self.prefix or 'the workspace'} through a link. Use a copy."
        elif not os.path.exists(real):
            fault = "is a link that leads nowhere. Mend it, or use a copy."
        elif not (real.is_file() if kind == "file" else real.is_dir()):
            fault = f"is not a {kind}. Put a {kind} there."
        else:
            return real
        if named:
            named.complain(f"{self.prefix}{path} {fault}")
        else:
            self.complain(path, fault)
        return None

    def enter(self, path: str) -> "Home | None":
        """A folder in it, which paths may not leave in turn."""
        real = self.find(path, "folder")
        return Home(real, f"{self.prefix}{path}/", self.problems) if real else None

    def text(self, path: str, named: Part | None = None, limit: int = MAX_TEXT_BYTES) -> str | None:
        """A file's text."""
        real = self.find(path, "file", named)
        try:
            return read_text(real, limit) if real else None
        except MistakeError as mistake:
            self.complain(path, str(mistake), mistake.line)
            return None

    def folder(
        self, path: str, named: Part | None = None, skip: Collection[str] = ()
    ) -> Folder | None:
        """A folder's content."""
        real = self.find(path, "folder", named)
        try:
            return read_folder(real, skip, skip_litter=self.skip_litter) if real else None
        except FolderError as error:
            for inner, fault in error.faults.items():
                self.complain(str(PurePosixPath(path, inner)), fault)
            return None

    def optional_folder(self, path: str, skip: Collection[str] = ()) -> Folder | None:
        """A folder's content, which is nothing if it is absent."""
        return self.folder(path, skip=skip) if self.has(path) else Folder(self.root / path, {})

    def document(self, path: str, model: type[BaseModel], wanted: Collection[str] = ()) -> Part:
        """A YAML file, as far as it can be read. Keys in `wanted` outlast a syntax error."""
        whole = Part(self.problems, self.prefix + path, line=1)
        if (text := self.text(path, limit=MAX_YAML_BYTES)) is None:
            return whole
        try:
            root = compose(text, lambda line, fault: self.complain(path, fault, line))
        except MistakeError as mistake:
            self.complain(path, str(mistake), mistake.line)
            for key, value in filter(None, (salvage(text, name) for name in wanted)):
                annotation = model.model_fields[key.value].rebuild_annotation()
                decode(value, annotation, whole.add(key.value, line_of(key)))
            return whole
        if "format" in model.model_fields and (newer := _newer_format(root)):
            # Said alone, because the other keys of a newer format would look like mistakes.
            fault = f"format {newer.value} is too new: this pinbench reads format {FORMAT}."
            self.complain(path, f"{fault} Upgrade pinbench.", line_of(newer))
        else:
            decode(root, model, whole)
        return whole

    def complain(self, path: str, message: str, line: int = 0) -> None:
        """Record a problem with one of its files or folders."""
        self.problems.add(str(PurePosixPath(self.prefix + path)), line, message)

    def _spelled(self, path: str) -> PurePosixPath | None:
        # By listing and not by opening, so that macOS refuses what Linux would not find.
        found = PurePosixPath()
        for name in PurePosixPath(path).parts:
            names = _listed(self.root / found)
            alike = [name] if name in names else [n for n in names if _loose(n) == _loose(name)]
            if not alike:
                return None
            found /= alike[0]
        return found

    def _instead_of(self, path: str) -> str | None:
        missing = PurePosixPath(path)
        while not self.has(str(missing.parent)):
            missing = missing.parent
        folder = self.root / missing.parent
        if not os.access(folder, os.R_OK | os.X_OK) and os.path.isdir(folder):
            return f"Or {self.prefix}{missing.parent} cannot be listed: make it readable."
        near = nearest(missing.name, self.names(str(missing.parent)))
        # Beside 1.md, a missing 2.md is no slip of the pen.
        if near and re.sub(r"\d", "", near) != re.sub(r"\d", "", missing.name):
            return f"Create it, or is {shown(str(missing.with_name(near)))} what was meant?"
        return None


def _listed(folder: Path) -> list[str]:
    try:
        return sorted(set(os.listdir(folder)) - ALWAYS_SKIPPED)
    except OSError:
        return []


def _loose(name: str) -> str:
    return re.sub(r"\.yml\Z", ".yaml", name.casefold())


def _newer_format(root: Node) -> Node | None:
    for key, value in root.value if isinstance(root, MappingNode) else ():
        number = value.value if key.value == "format" and isinstance(value, ScalarNode) else ""
        if re.fullmatch(r"[1-9][0-9]{0,8}", number) and int(number) > FORMAT:
            newer: Node = value
            return newer
    return None
