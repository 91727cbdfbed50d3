"""Reading the files that a hand-written file refers to, without leaving its folder.

Scripts are also checked for CRLF, a BOM or a missing executable bit, before a run is paid for.
"""

import codecs
import functools
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel
from yaml import MappingNode, Node, ScalarNode

from pinbench.spec.decode import decode
from pinbench.spec.folder import ALWAYS_SKIPPED, Folder, FolderError, is_litter, read_folder
from pinbench.spec.problems import Located, MistakeError, Problems, nearest, shown
from pinbench.spec.text import MAX_TEXT_BYTES, UTF16_MARKS, read_text
from pinbench.spec.yaml_tree import MAX_YAML_BYTES, compose, line_of, salvage

FORMAT = 1


@dataclass(frozen=True)
class WorkspaceFiles:
    """A reader for the files of a workspace, or of a scenario's, an arm's or a scorer's folder.

    When a method fails, it records a problem and returns None. The problem is reported at `named`,
    the YAML value that gave the path, or else at the path itself.
    """

    root: Path
    """The folder's real path, with links resolved."""
    prefix: str
    """The text that messages put before a relative path, such as "scenarios/NAME/"."""
    problems: Problems
    skip_litter: bool = True
    """Whether its folders are read without what editors and file managers leave in them."""

    def names(self, path: str = ".") -> list[str]:
        """List a subfolder, leaving out hidden files and editors' junk files."""
        return [n for n in _listed(self.root / path) if not n.startswith(".") and not is_litter(n)]

    def has(self, path: str) -> bool:
        """Whether a path exists, ignoring letter case and the difference between .yml and .yaml."""
        return self._spelled(path) is not None

    def find(
        self, path: str, kind: Literal["file", "folder"], named: Located | None = None
    ) -> Path | None:
        """Return the real path of a file or folder, or record a problem and return None."""
        real = Path(os.path.realpath(self.root / path))
        spelled = self._spelled(path)
        if spelled is None:
            problem = f"does not exist. {self._instead_of(path) or f'Create the {kind}.'}"
        elif spelled != PurePosixPath(path):
            problem = (
                f"is spelled {shown(str(spelled))} on the disk. Letter case and the ending count, "
                f"so rename it to {shown(path)}."
            )
        elif not real.is_relative_to(self.root):
            problem = f"leads out of {self.prefix or 'the workspace'} through a link. Use a copy."
        elif not os.path.exists(real):
            problem = "is a link that leads nowhere. Fix the link, or use a copy."
        elif not (real.is_file() if kind == "file" else real.is_dir()):
            problem = f"is not a {kind}. Put a {kind} there."
        else:
            return real
        self.complain(path, problem, named=named)
        return None

    def enter(self, path: str) -> "WorkspaceFiles | None":
        """Return a reader that is confined to a subfolder, or None if that is unusable."""
        real = self.find(path, "folder")
        return WorkspaceFiles(real, f"{self.prefix}{path}/", self.problems) if real else None

    def text(
        self, path: str, named: Located | None = None, limit: int = MAX_TEXT_BYTES
    ) -> str | None:
        """Return a file's text, or record why it cannot be read and return None."""
        real = self.find(path, "file", named)
        try:
            return read_text(real, limit) if real else None
        except MistakeError as mistake:
            self.complain(path, str(mistake), mistake.line)
            return None

    def folder(
        self, path: str, named: Located | None = None, skip: Collection[str] = ()
    ) -> Folder | None:
        """Hash a subfolder's content, or record why it cannot be read and return None."""
        real = self.find(path, "folder", named)
        try:
            return read_folder(real, skip, skip_litter=self.skip_litter) if real else None
        except FolderError as error:
            for inner, problem in error.faults.items():
                self.complain(str(PurePosixPath(path, inner)), problem)
            return None

    def optional_folder(self, path: str, skip: Collection[str] = ()) -> Folder | None:
        """Hash a subfolder's content, treating a missing folder as empty."""
        return self.folder(path, skip=skip) if self.has(path) else Folder(self.root / path, {})

    def document(self, path: str, model: type[BaseModel], wanted: Collection[str] = ()) -> Located:
        """Parse a YAML file as `model`. Keys in `wanted` survive a syntax error elsewhere."""
        whole = Located(self.problems, self.prefix + path, line=1)
        if (text := self.text(path, limit=MAX_YAML_BYTES)) is None:
            return whole
        return parse_document(text, model, whole, wanted)

    def complain(
        self, path: str, message: str, line: int = 0, named: Located | None = None
    ) -> None:
        """Record a problem with the file or folder at `path`."""
        if named:
            named.complain(f"{self.prefix}{path} {message}")
        else:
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
        # Beside 1.md, a missing 2.md is not a typo.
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


def parse_document(
    text: str, model: type[BaseModel], whole: Located, wanted: Collection[str] = (), room: int = 1
) -> Located:
    """Parse YAML as `model` into `whole`. `room` multiplies the limits on its size."""
    report = functools.partial(whole.problems.add, str(PurePosixPath(whole.file)))
    try:
        root = compose(text, report, room)
    except MistakeError as mistake:
        report(mistake.line, str(mistake))
        for key, value in filter(None, (salvage(text, name) for name in wanted)):
            annotation = model.model_fields[key.value].rebuild_annotation()
            decode(value, annotation, whole.add(key.value, line_of(key)))
        return whole
    if "format" in model.model_fields and (newer := _newer_format(root)):
        # Said alone, because the other keys of a newer format would look like mistakes.
        problem = f"format {newer.value} is too new: this pinbench reads format {FORMAT}."
        report(line_of(newer), f"{problem} Upgrade pinbench.")
    else:
        decode(root, model, whole)
    return whole


def _newer_format(root: Node) -> Node | None:
    for key, value in root.value if isinstance(root, MappingNode) else ():
        number = value.value if key.value == "format" and isinstance(value, ScalarNode) else ""
        if re.fullmatch(r"[1-9][0-9]{0,8}", number) and int(number) > FORMAT:
            newer: Node = value
            return newer
    return None


_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_READ_BYTES = 1 << 20


def check_command(command: Located, mount: str, home: WorkspaceFiles, folder: str) -> None:
    """Check that the scripts a command names exist and can run. `folder` is mounted at `mount`."""
    program = PurePosixPath(command[0].value or "").name
    words = [word for word in command.readable() if not word.value.startswith("-")]
    for word in words:
        if "\\" in word.value and re.fullmatch(rf"{mount}/\S*", word.value.replace("\\", "/")):
            word.complain("has a backslash. Separate folders with /.")
            continue
        whole = word.value.removeprefix(f"{mount}/")
        is_path = whole != word.value and ".." not in whole and whole[:1] != "/"
        if is_path and os.path.isfile(home.root / folder / whole):
            is_script = program in _SHELLS and word is words[:2][-1]
            _check_file(home, f"{folder}/{whole}", word, word is command[0], is_script)
        elif is_path and re.fullmatch(r"[\w./-]+", whole):
            if not os.path.isdir(home.root / folder / whole):
                home.find(str(PurePosixPath(folder, whole)), "file", word)
        else:
            # A line for `sh -c`, or the like: only what is plainly a script can be judged.
            for inner in re.findall(rf"{mount}/(\w[\w./-]*)", word.value):
                if ".." not in inner and os.path.isfile(home.root / folder / inner):
                    _check_file(home, f"{folder}/{inner}", word, started=False, is_script=False)


def check_script(home: WorkspaceFiles, path: str, named: Located) -> None:
    """Record a problem if the shell script at `path` was saved with a BOM or CRLF line ends."""
    real = home.find(path, "file", named)
    content = (_head(real) if real else None) or b""
    if _is_for_shell(path, content) and (mistake := script_mistake(first_line(content))):
        home.complain(path, str(mistake), mistake.line)


def first_line(content: bytes) -> bytes:
    """Return a script's first line, to check its line end. Later ones may be CRLF on purpose."""
    return content.partition(b"\n")[0]


def script_mistake(content: bytes) -> MistakeError | None:
    """Return an error if a script has a BOM or CRLF line ends, which break a shell, or None."""
    if content.startswith((codecs.BOM_UTF8, *UTF16_MARKS)):
        problem = "starts with a byte-order mark (BOM), which breaks a script."
        return MistakeError(f"{problem} Save it as UTF-8 without one.", 1)
    if ending := re.search(rb"\r(\n|\Z)", content):
        problem = "has Windows line ends (CRLF), which break a script."
        return MistakeError(
            f"{problem} Save it with LF.", content.count(b"\n", 0, ending.start()) + 1
        )
    return None


def _check_file(
    home: WorkspaceFiles, path: str, word: Located, started: bool, is_script: bool
) -> None:
    path = str(PurePosixPath(path))
    if (real := home.find(path, "file", word)) is None or (content := _head(real)) is None:
        return
    for_shell = is_script or _is_for_shell(path, content)
    # Other interpreters take CRLF, but the kernel does not in the line that names them.
    judged = content if for_shell else first_line(content)
    if (for_shell or (started and _shebang(content))) and (mistake := script_mistake(judged)):
        home.complain(path, str(mistake), mistake.line)
    if started and not real.stat().st_mode & 0o100:
        word.complain(
            f"{home.prefix}{path} is not executable. Run `chmod +x` on it, "
            "or put its interpreter, such as sh, first."
        )


def _shebang(content: bytes) -> bytes:
    line = first_line(content.removeprefix(codecs.BOM_UTF8))
    return line if line.startswith(b"#!") else b""


def _is_for_shell(path: str, content: bytes) -> bool:
    names_one = re.search(rb"\b(ba|da|k|z)?sh\b", _shebang(content))
    return path.endswith((".sh", ".bash")) or bool(names_one)


def _head(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(_READ_BYTES)
    except OSError:
        return None  # Hashing its folder reports this.
