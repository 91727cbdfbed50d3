"""The screenshots that a suite left: derived/logs/KEY.NAME.HASH.png, beside its log.

Like a log they may vary between scorings, so no record holds them. Each has its hash in its name.
"""

import hashlib
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from pinbench.store.files import write_atomically

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
STORED = rf"derived/logs/[0-9a-f]{{64}}\.{NAME}\.[0-9a-f]{{64}}\.png"


def keep_screenshots(log: Path, images: Mapping[str, bytes]) -> None:
    """In place of any from an earlier scoring."""
    for earlier in screenshots_of(log).values():
        earlier.unlink()
    for name, image in images.items():
        file = f"{log.stem}.{name}.{hashlib.sha256(image).hexdigest()}.png"
        write_atomically(log.with_name(file), image, durable=False)


def screenshots_of(log: Path) -> dict[str, Path]:
    """By name, in order."""
    paths = log.parent.glob(f"{log.stem}.*.png")
    kept = (path for path in paths if re.fullmatch(STORED, f"derived/logs/{path.name}"))
    return dict(sorted((path.name.split(".")[1], path) for path in kept))


def hash_in(name: str) -> str:
    """The SHA-256 that a stored screenshot must have."""
    return name.split(".")[-2]


def copy_screenshots(log: Path, folder: Path) -> None:
    """Into another execution's derived/logs."""
    for path in screenshots_of(log).values():
        shutil.copyfile(path, folder / path.name)


def adopt_screenshots(stored: Path, replayed: Path) -> int:
    """Give a replay the stored execution's, so that their pages can be compared. Gives how many."""
    for path in list(replayed.glob("derived/logs/*.png")):
        path.unlink()
    paths = list(stored.glob("derived/logs/[!.]*.png"))
    for path in paths:
        write_atomically(replayed / path.relative_to(stored), path.read_bytes(), durable=False)
    return len(paths)
