"""seal.json: which release wrote an execution's report, and the hash of each file that it wrote."""

import json
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pinbench.store.files import sha256_of
from pinbench.store.keys import digest
from pinbench.store.records import Record, read_derivation, write_record

SEAL = "seal.json"

# A new version of one of these may move a last digit, or a space in a page.
_LIBRARIES = ("jinja2", "markdown-it-py", "numpy", "pydantic")


class Seal(Record):
    """seal.json: written last, with the report."""

    release: dict[str, str]
    """The versions of pinbench and of the libraries that shape a report, and its code's hash."""
    files: dict[str, str]
    """The SHA-256 of the rows, the summary, the report, the lock's copy and each page."""


@cache
def this_release() -> dict[str, str]:
    package = Path(__file__).parents[1]
    files = [*package.glob("*/**/*.py"), *package.glob("reporting/site/templates/*")]
    names = (file.relative_to(package).as_posix() for file in files)
    code = {name: sha256_of(package / name) for name in names if not name.startswith("bundle/")}
    return {"code": digest(code)[:16]} | {name: version(name) for name in ("pinbench", *_LIBRARIES)}


def write_seal(folder: Path, names: Iterable[str]) -> None:
    files = {name: sha256_of(folder / name) for name in sorted(names)}
    seal, path = Seal(release=this_release(), files=files), folder / SEAL
    if read_derivation(path, Seal) != seal or not is_as_written(path.read_bytes()):
        write_record(path, seal, durable=False)


def is_as_written(content: bytes) -> bool:
    """Whether JSON is spelt as records and locks are. A checksum does not see white space."""
    return f"{json.dumps(json.loads(content), indent=1)}\n".encode() == content
