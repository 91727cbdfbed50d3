"""One exercise of a polyglot checkout, as its files and its .meta/config.json describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.sources.draft import File, files_of
from pinbench.spec.folder import read_folder
from pinbench.spec.json_text import parse_json
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import read_text

_HIDDEN = (".meta", ".approaches", ".articles", ".docs")
_LEFTOVERS = ("node_modules", "target", "build", ".gradle", ".pytest_cache")
_TEXTS = ("introduction.md", "instructions.md", "instructions.append.md")
_CURE = "Restore the checkout with git."


class UnusableError(Exception):
    """An exercise cannot be run here, for the reason given."""


@dataclass(frozen=True)
class Exercise:
    """Paths are from the exercise's folder."""

    folder: Path
    instructions: str
    files: Mapping[str, File]
    """What a student gets: no example, and no write-up of one."""
    meta: Mapping[str, File]
    solutions: Sequence[str]
    examples: Sequence[str]
    authors: Sequence[str]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def track(self) -> Path:
        """The language's folder of the checkout."""
        return self.folder.parents[2]

    def text(self, path: str) -> str:
        """A file that the language needs."""
        file = self.files.get(path) or self.meta.get(path)
        if file is None:
            raise RefusedError(f"{self.folder / path} is missing. {_CURE}")
        return file.content.decode("utf-8-sig", "replace")


def read_exercise(folder: Path) -> Exercise:
    place = folder / ".meta/config.json"
    try:
        config = parse_json(_text(place), last_wins=True)
        solutions, examples = (_names(config["files"][key]) for key in ("solution", "example"))
        authors = _names(config.get("authors", []))
    except (ValueError, LookupError, TypeError):
        raise RefusedError(
            f"{place} is not JSON with the lists files.solution and files.example. {_CURE}"
        ) from None
    files = files_of(read_folder(folder, _LEFTOVERS, skip_litter=True))
    if missing := [path for path in [*solutions, *examples] if path not in files]:
        raise RefusedError(f"{place} names {missing[0]}, which is missing. {_CURE}")
    texts = [folder / ".docs" / name for name in _TEXTS]
    hidden = {path for path in files if path.partition("/")[0] in _HIDDEN or path in examples}
    return Exercise(
        folder,
        "\n\n".join(_text(path).strip() for path in texts if path.exists() or path == texts[1]),
        {path: file for path, file in files.items() if path not in hidden},
        {path: files[path] for path in hidden},
        solutions,
        examples,
        authors,
    )


def _names(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise TypeError
    return value


def _text(path: Path) -> str:
    try:
        return read_text(path)
    except MistakeError as mistake:
        raise RefusedError(mistake.at(path)) from None
