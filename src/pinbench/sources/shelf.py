"""Writing drafts into a workspace's scenarios/, whole or not at all."""

import hashlib
from pathlib import Path

from pydantic import BaseModel

from pinbench.sources.draft import Draft, File
from pinbench.sources.folders import mode_of, replace_folder, write_file
from pinbench.sources.yaml_text import as_block
from pinbench.spec.folder import hard_link
from pinbench.store.files import remove_tree

SHARED = ".shared"
"""Holds each distinct file of the seeds once. The seeds' files are hard links to these."""


def as_yaml(spec: BaseModel) -> str:
    """A file that people may go on to edit, with no key that has its default."""
    return as_block(spec.model_dump(mode="json", exclude_defaults=True))


class Shelf:
    """A workspace's scenarios/. Several threads may write different scenarios at once."""

    def __init__(self, workspace: Path) -> None:
        self.folder = workspace / "scenarios"

    def write(self, draft: Draft) -> Path:
        """Replace the scenario of that name."""
        files = {**draft.files, "scenario.yaml": File(as_yaml(draft.spec).encode())}
        (shared := self.folder / SHARED).mkdir(parents=True, exist_ok=True)
        (shared / ".gitignore").write_text("*\n")
        # A mined suite holds all the tests of its commit, most of which its neighbours have too.
        alike = ("seed/", "oracle/") if draft.spec.origin == "mined" else ("seed/",)

        def write(folder: Path, path: str, file: File) -> None:
            is_shared = path.startswith(alike) and file.kind in ("file", "executable")
            (self._share if is_shared else write_file)(folder, path, file)

        replace_folder(target := self.folder / draft.name, files, shared, write)
        return target

    def sweep(self) -> None:
        """Remove what no seed shares any more. Call it while nothing is being written."""
        shared = self.folder / SHARED
        for path in [*shared.glob("[0-9a-f]*"), *shared.glob(".*.partial")]:
            if path.is_dir():
                remove_tree(path)
            elif path.stat().st_nlink == 1:
                path.unlink()

    def _share(self, folder: Path, path: str, file: File) -> None:
        place, mode = folder / path, mode_of(file)
        original = self.folder / SHARED / f"{hashlib.sha256(file.content).hexdigest()}.{mode:o}"
        if not (_holds(original, file.content) and hard_link(original, place)):
            place.write_bytes(file.content)
            # Read-only, since a write in place would change every seed that has this file.
            place.chmod(mode & 0o555)
            hard_link(place, original)


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False
