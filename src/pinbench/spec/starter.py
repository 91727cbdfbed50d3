"""`pinbench init`: a new workspace with its own copy of the bundled campaigns."""

from pathlib import Path

from pinbench import places
from pinbench.errors import RefusedError, listing
from pinbench.spec.folder import read_folder

_COPIED = ("pins", "agents", "arms", "scenarios")
_WRITTEN = {
    ".gitignore": "/outputs/\n__pycache__/\n",
    ".gitattributes": "# Pins hash bytes, so no checkout may convert line endings.\n* -text\n",
    "dodo.py": (
        '"""Lets `doit TASK` do here what `pinbench TASK` does."""\n\n'
        "from pathlib import Path\n\n"
        "from pinbench.graph.main import dodo\n\n"
        "globals().update(dodo(Path(__file__).absolute().parent))\n"
    ),
}


def make_workspace(target: Path) -> None:
    """The folder may exist. Nothing in it is overwritten."""
    if target.exists() and not target.is_dir():
        raise RefusedError(f"{target} is a file. Name a folder.")
    folders = {name: read_folder(places.bundle() / name) for name in _COPIED}
    wanted = {
        f"{name}/{path.partition('/')[0]}" for name in _COPIED for path in folders[name].entries
    }
    if taken := sorted(path for path in wanted if (target / path).exists()):
        raise RefusedError(
            listing(f"{target} already holds:", taken, "Nothing was written. Name another folder.")
        )
    for name, folder in folders.items():
        folder.copy_to(target / name)
    write_basics(target)


def write_basics(target: Path) -> None:
    """What every workspace has, unless this one has its own."""
    for name, text in _WRITTEN.items():
        if not (target / name).exists():
            (target / name).write_text(text, encoding="utf-8")
