"""Writing drafts into a workspace's scenarios/, whole or not at all."""

import hashlib
import os
import secrets
from pathlib import Path, PurePosixPath

import yaml
from pydantic import BaseModel

from pinbench.errors import RefusedError
from pinbench.sources.draft import Draft, File
from pinbench.spec.folder import hard_link
from pinbench.spec.walk import printable
from pinbench.store.files import remove_tree

SHARED = ".shared"
"""Holds each distinct file of the seeds once. The seeds' files are hard links to these."""


def as_yaml(spec: BaseModel) -> str:
    """A file that people may go on to edit, with no key that has its default."""
    fields = spec.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=100)


class Shelf:
    """A workspace's scenarios/. Several threads may write different scenarios at once."""

    def __init__(self, workspace: Path) -> None:
        self.folder = workspace / "scenarios"

    def write(self, draft: Draft) -> Path:
        """Replace the scenario of that name."""
        files = {**draft.files, "scenario.yaml": File(as_yaml(draft.spec).encode())}
        _refuse_escapes(draft.name, files)
        (shared := self.folder / SHARED).mkdir(parents=True, exist_ok=True)
        (shared / ".gitignore").write_text("*\n")
        target = self.folder / draft.name
        new, old = (shared / f"{secrets.token_hex(8)}.partial" for _ in range(2))
        # A mined suite holds all the tests of its commit, most of which its neighbours have too.
        alike = ("seed/", "oracle/") if draft.spec.origin == "mined" else ("seed/",)
        try:
            for path, file in files.items():
                self._put(new / path, file, share=path.startswith(alike))
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            remove_tree(new)
            remove_tree(old)
        return target

    def sweep(self) -> None:
        """Remove what no seed shares any more. Call it while nothing is being written."""
        for path in (self.folder / SHARED).glob("[0-9a-f]*"):
            if path.is_dir():
                remove_tree(path)
            elif path.stat().st_nlink == 1:
                path.unlink()

    def _put(self, place: Path, file: File, *, share: bool) -> None:
        (place if file.kind == "empty-folder" else place.parent).mkdir(parents=True, exist_ok=True)
        if file.kind == "link":
            os.symlink(file.content, place)
        elif file.kind != "empty-folder":
            mode = 0o755 if file.kind == "executable" else 0o644
            name = f"{hashlib.sha256(file.content).hexdigest()}.{mode:o}"
            original = self.folder / SHARED / name
            if share and _holds(original, file.content) and hard_link(original, place):
                return
            place.write_bytes(file.content)
            # Read-only, since a write in place would change every seed that has this file.
            place.chmod(mode & 0o555 if share else mode)
            if share:
                hard_link(place, original)


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False


def _refuse_escapes(name: str, files: dict[str, File]) -> None:
    for path in files:
        place = PurePosixPath(path)
        through = any(str(folder) in files for folder in place.parents)
        if place.is_absolute() or ".." in place.parts or through or str(place) != path:
            raise RefusedError(printable(f"{name}: the path {path} leads out of its folder."))
