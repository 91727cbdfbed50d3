"""Writing an implied campaign into the folder that `pinbench run` keeps as its workspace."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.sources.folders import write_file
from pinbench.sources.implied.agent import FOLDER
from pinbench.sources.implied.campaign import Implied
from pinbench.sources.shelf import Shelf, as_yaml
from pinbench.store.files import remove_tree, write_atomically
from pinbench.store.outputs import Outputs

MARK = ".pinbench-run"

_OURS = ("pins", "scenarios", "arms", "agents", "outputs", "latest")
_HEADING = "# Written by `pinbench run`, which writes it anew each time.\n"


@dataclass(frozen=True)
class Replaced:
    """What a command has written over, kept until it is known whether the command goes ahead."""

    out: Path
    outputs: Outputs
    folder: Path
    paths: list[str]

    def put_back(self) -> None:
        """The earlier results still stand, and so must all that they came from."""
        with self.outputs.locked():
            for path in self.paths if (self.folder / "pins").is_dir() else ():
                if (self.out / path).is_dir():
                    remove_tree(self.out / path)
                if (self.folder / path).exists():
                    (self.folder / path).replace(self.out / path)

    def drop(self) -> None:
        remove_tree(self.folder)


def write_workspace(out: Path, implied: Implied) -> Replaced:
    """Stored runs are never touched, and nor is a folder that holds someone's own files."""
    _claim(out)
    # Each suite's campaign has its own copy, so that one suite's flags leave another's alone.
    own = f"agents/{implied.name}"
    agent = implied.spec.agent
    spec = implied.spec.model_copy(
        update={"agent": agent.model_copy(update={"files": agent.files and own})}
    )
    outputs = Outputs.of(out, implied.name)
    arms = {*spec.arms, *(p.split("/")[1] for p in implied.files if p.startswith("arms/"))}
    pins = [f"pins/{implied.name}.{ending}" for ending in ("yaml", "lock.json")]
    folders = [own, *(f"arms/{a}" for a in arms), *(f"scenarios/{s}" for s in spec.scenarios)]
    with outputs.locked():
        remove_tree(kept := outputs.scratch.with_name("replaced"))
        replaced = Replaced(out, outputs, kept / secrets.token_hex(8), [*folders, *pins])
        for path in (path for path in replaced.paths if (out / path).exists()):
            (replaced.folder / path).parent.mkdir(parents=True, exist_ok=True)
            if path in pins:
                (replaced.folder / path).write_bytes((out / path).read_bytes())
            else:
                (out / path).rename(replaced.folder / path)
        shelf = Shelf(out)
        for draft in implied.collection.drafts:
            shelf.write(draft)
        for path, file in implied.files.items():
            place = path if path.startswith("arms/") else own + path.removeprefix(FOLDER)
            (out / place).parent.mkdir(parents=True, exist_ok=True)
            write_file(out, place, file)
        write_atomically(out / f"pins/{implied.name}.yaml", (_HEADING + as_yaml(spec)).encode())
    return replaced


def point_latest(out: Path, name: str) -> None:
    """Make OUT/latest lead to the results that were just written."""
    link = out / "latest"
    if link.is_symlink():
        link.unlink()
    if not link.exists():
        link.symlink_to(Outputs.of(Path(), name).latest)


def _claim(out: Path) -> None:
    if (out / MARK).is_file():
        return
    if os.path.lexists(out) and not out.is_dir():
        raise RefusedError(f"--out: {out} is not a folder. Name a new one.")
    if taken := [name for name in _OURS if os.path.lexists(out / name)]:
        raise RefusedError(
            f"--out: {out} has a {taken[0]}/ that `pinbench run` did not make, and might be "
            "overwritten. Name a new folder."
        )
    write_atomically(out / MARK, b"`pinbench run` rewrites all here but outputs/.\n")
