"""The record of what pinbench wrote into a workspace, which tells its files from a user's edits."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from pinbench.drafts.draft import Draft, File, Shelf, with_lists
from pinbench.errors import RefusedError
from pinbench.spec.folder import ALWAYS_SKIPPED, is_folder
from pinbench.store.records import write_atomically

_MADE_BY_TOOLS = ALWAYS_SKIPPED - {".git"}

Files = Iterable[tuple[str, File]]


class EditedError(RefusedError):
    """A scenario would have to be replaced, but it may hold a user's edits."""

    def __init__(self, scenario: str, *, is_recorded: bool) -> None:
        how = "was edited" if is_recorded else "may have been edited"
        super().__init__(f"scenarios/{scenario}/ {how}, so it is left as it is.")
        self.scenario = scenario


def files_at(place: Path, path: str = "") -> Iterator[tuple[str, File]]:
    """Yield the files under a folder, or a file itself with an empty path. No link is followed."""
    mode = place.lstat().st_mode
    if stat.S_ISLNK(mode):
        yield path, File(os.readlink(os.fsencode(place)), "link")
    elif stat.S_ISREG(mode):
        yield path, File(place.read_bytes(), "executable" if mode & stat.S_IXUSR else "file")
    elif stat.S_ISDIR(mode):
        for each in place.iterdir():
            yield from files_at(each, f"{path}/{each.name}" if path else each.name)


def fingerprint(files: Files) -> str:
    """Hash files, without what tools leave among them and the empty folders that git drops."""
    lines = sorted(
        f"{file.kind} {hashlib.sha256(file.content).hexdigest()} {path}\0"
        for path, file in files
        if file.kind != "empty-folder" and _MADE_BY_TOOLS.isdisjoint(path.split("/"))
    )
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


class Written:
    """The fingerprints of what was written at one path of a workspace, with the latest last.

    They are kept in .written/, since a file in a scenario's own folder could change its pin.
    """

    def __init__(self, workspace: Path, path: str) -> None:
        self._record = workspace / ".written" / path
        is_there = self._record.is_file()
        self.fingerprints = self._record.read_text(errors="replace").split() if is_there else []

    def add(self, new: str) -> None:
        """Record a fingerprint. Earlier ones stay, since the write may fail or be undone."""
        if self.fingerprints[-1:] != [new]:
            self.fingerprints = [*(each for each in self.fingerprints if each != new), new]
            text = "".join(f"{each}\n" for each in self.fingerprints)
            write_atomically(self._record, text.encode(), durable=False)


def write_unless_edited(workspace: Path, draft: Draft) -> None:
    """Write a draft into scenarios/, but never over an edit.

    An edited folder stays if the draft is the same as last time. Otherwise it raises EditedError,
    as does any other folder that differs from the draft and is not on record.
    """
    path = f"scenarios/{draft.name}"
    written, folder = Written(workspace, path), workspace / path
    compared = _as_mined if draft.spec.origin == "mined" else iter
    wanted = fingerprint(compared(draft.all_files().items()))
    if os.path.lexists(folder):
        present = fingerprint(compared(files_at(folder.resolve() if folder.exists() else folder)))
        is_ours = is_folder(folder) and present in written.fingerprints
        if present == wanted or (not is_ours and written.fingerprints[-1:] == [wanted]):
            written.add(wanted)
            return
        if not is_ours:
            raise EditedError(draft.name, is_recorded=bool(written.fingerprints))
    written.add(wanted)
    Shelf(workspace).write(draft)


def _as_mined(files: Files) -> Iterator[tuple[str, File]]:
    """Leave out what mining works out anew, and the prompt, which it carries over."""
    for path, file in files:
        if path == "scenario.yaml":
            text = file.content.decode(errors="surrogateescape")
            text = with_lists(text, {"flags": [], "withheld": []})
            yield path, File(text.encode(errors="surrogateescape"))
        elif path != "prompt.md":
            yield path, file
