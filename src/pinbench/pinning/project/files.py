"""A project's lock files and manifests. They are a stranger's, and may hold anything."""

import contextlib
import hashlib
import posixpath
from collections.abc import Iterator, Mapping
from glob import escape
from pathlib import Path

from pinbench import places
from pinbench.errors import RefusedError
from pinbench.spec.text import decoded
from pinbench.spec.walk import printable

MOST_BYTES = 32 << 20


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def find(hashes: Mapping[str, str], workspace: Path | None) -> dict[str, str]:
    """The text of each file. Its hash says which it is, so any scenario's copy will do."""
    homes = [*filter(None, [workspace]), places.bundle()]
    return {path: _text(path, wanted, homes) for path, wanted in hashes.items()}


def _text(path: str, wanted: str, homes: list[Path]) -> str:
    for home in homes:
        for part in ("seed", "reference/*"):
            for file in home.glob(f"scenarios/*/{part}/{escape(path)}"):
                is_readable = file.is_file() and file.stat().st_size <= MOST_BYTES
                if is_readable and sha256(content := file.read_bytes()) == wanted:
                    return decoded(content)
    raise RefusedError(
        printable(
            f"No seed and no reference solution has a {path} with the SHA-256 {wanted[:12]}... "
            "If you edited it, put its new hash in the `files` of the scenario's `dependencies`. "
            "If a checkout changed its line ends, put `* -text` in .gitattributes and check it out."
        )
    )


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn whatever a file of the wrong shape causes into one refusal."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        message = (
            f"{path} cannot be read ({type(error).__name__}: {cause}). Have its tool write it."
        )
        raise RefusedError(printable(message)) from error


def inside(*parts: str) -> str | None:
    """A path from the project's root in its plainest form. None if it leads out."""
    path = posixpath.normpath(posixpath.join(*parts))
    return None if path.startswith("/") or ".." in path.split("/") else path
