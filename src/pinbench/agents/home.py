"""Files in an agent's HOME, where an earlier start may have left anything at all.

Nothing of the agent's is alive while these run, so what a check finds stays true.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath

from pinbench.agents.stream import Event, events
from pinbench.sandbox.protocol import HOME
from pinbench.store.records import remove_tree

OURS = ".pinbench"
"""The folder of HOME for the files that an adapter hands to its agent."""

_MOST_BYTES = 256 * 2**20
_MOST_ENTRIES = 10_000


def clear(home: Path, name: str) -> Path:
    """Remove whatever is at `name` in HOME, make its parents real folders, and return its path."""
    *parents, last = PurePosixPath(name).parts
    folder = home
    folder.chmod(stat.S_IRWXU)
    for part in parents:
        folder /= part
        if not stat.S_ISDIR(_mode(folder)):
            folder.unlink(missing_ok=True)
            folder.mkdir()
        folder.chmod(stat.S_IRWXU)
    path = folder / last
    if stat.S_ISDIR(_mode(path)):
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
    return path


def put(home: Path, name: str, content: str) -> str:
    """Write a file over whatever has its name. Returns its path in the sandbox."""
    with clear(home, name).open("xb") as file:
        file.write(content.encode(errors="replace"))
    return f"{HOME}/{name}"


def put_on_start(home: Path, name: str, content: str, argv: Sequence[str]) -> list[str]:
    """Return a command that writes a file in HOME and then runs `argv`.

    The relay's address is known only in the sandbox, which fills it into arguments, not files.
    """
    clear(home, name)
    script = 'printf %s "$2" > "$1" && shift 2 && exec "$@"'
    return ["sh", "-c", script, "sh", f"{HOME}/{name}", content, *argv]


def find(home: Path, pattern: str) -> list[Path]:
    """Return the regular files that match, following no link. Over 256 MiB in all gives []."""
    found = [home]
    for part in PurePosixPath(pattern).parts:
        entries = islice((entry for folder in found for entry in _listing(folder)), _MOST_ENTRIES)
        found = [entry for entry in entries if fnmatchcase(entry.name, part)]
    files = sorted(path for path in found if stat.S_ISREG(_mode(path)))
    return files if sum(path.lstat().st_size for path in files) <= _MOST_BYTES else []


def events_of(found: Path) -> Iterator[Event]:
    """Yield the JSON objects in a file from `find`, or nothing if it cannot be read."""
    with suppress(OSError):
        yield from events(found)


def _listing(folder: Path) -> Iterator[Path]:
    if stat.S_ISDIR(_mode(folder)):
        with suppress(OSError), os.scandir(folder) as entries:
            yield from (Path(entry.path) for entry in entries)


def _mode(path: Path) -> int:
    try:
        return path.lstat().st_mode
    except OSError:
        return 0
