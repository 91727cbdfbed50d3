"""Listing a folder without following its links, and finding what keeps it from being pinned."""

import os
import re
import stat
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal

from pinbench.spec.activity import Activity

Kind = Literal["file", "executable", "link", "empty-folder"]

ALWAYS_SKIPPED = frozenset({".git", ".DS_Store", "Thumbs.db", "__pycache__"})
"""What tools leave behind unasked. It must never change a key."""

_LITTER = re.compile(
    r"(?i:desktop\.ini|(eh)?thumbs\.db)|.+:Zone\.Identifier|__MACOSX|\._.+"
    r"|.+~|\..+\.sw[nop]|\.#.+|#.+#|~\$.+|\.~lock\..+#"
)

MAX_ENTRIES = 200_000
MAX_BYTES = 2 << 30
MAX_DEPTH = 64
MAX_LINK_HOPS = 32

_LINK_CURE = "Put a copy there, or link by a relative path inside the folder."


def printable(text: str) -> str:
    """Text for a message, with control characters and bytes that are not UTF-8 spelled out."""
    return "".join(
        character
        if character.isprintable()
        else f"\\x{ord(character) - 0xDC00:02x}"
        if "\udc80" <= character <= "\udcff"
        else ascii(character)[1:-1]
        for character in text
    )


def is_litter(name: str) -> bool:
    """Whether a file manager, an archiver or an editor left it beside a person's own files.

    Unlike `ALWAYS_SKIPPED`, these names count in a repository, where they may be a test's input.
    """
    return name in ALWAYS_SKIPPED or _LITTER.fullmatch(name) is not None


def walk(
    root: Path, skip: Collection[str], *, skip_litter: bool = False, counter: Activity | None = None
) -> tuple[dict[str, Kind], dict[str, str]]:
    """The kind of each entry, and each fault, by path. No file is opened."""
    kinds: dict[str, Kind] = {}
    faults: dict[str, str] = {}
    links: dict[str, str] = {}
    skipped = ALWAYS_SKIPPED.union(skip)
    waiting = [""] if os.path.lexists(root) else []
    entries = size = 0
    while waiting:
        folder = waiting.pop()
        if folder.count("/") > MAX_DEPTH:
            faults[folder[:-1]] = f"is over {MAX_DEPTH} folders deep. Move it higher up."
            continue
        before = entries
        try:
            with os.scandir(root / folder) as listed:
                for item in listed:
                    if item.name in skipped or (skip_litter and is_litter(item.name)):
                        continue
                    path, status = folder + item.name, item.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(path + "/")
                    elif stat.S_ISLNK(status.st_mode):
                        kinds[path], links[path] = "link", os.readlink(item.path)
                    elif stat.S_ISREG(status.st_mode):
                        kinds[path] = "executable" if status.st_mode & stat.S_IXUSR else "file"
                        size += status.st_size
                    else:
                        faults[path] = "is a socket, a FIFO or a device, not a file. Remove it."
                    entries += 1
                    if entries > MAX_ENTRIES or size > MAX_BYTES:
                        return {}, {".": _too_large(entries)}
        except OSError as error:
            faults[folder[:-1] or "."] = (
                f"cannot be listed ({error.strerror}). Make it a readable folder, or remove it."
            )
        if counter:
            counter.done = entries
        if folder and entries == before:
            kinds[folder[:-1]] = "empty-folder"
    for path, text in links.items():
        if fault := link_fault(path, links):
            faults[path] = f"is a link to {printable(text)}, which {fault}. {_LINK_CURE}"
    return kinds, dict(sorted(faults.items()))


def _too_large(entries: int) -> str:
    limit = f"{MAX_ENTRIES:,} entries" if entries > MAX_ENTRIES else f"{MAX_BYTES >> 30} GiB"
    return f"holds more than {limit}. Take out what can be built or installed."


def link_fault(path: str, links: Mapping[str, str]) -> str | None:
    """Why a link cannot be pinned. `links` has the text of each link of its folder."""
    # Resolved on the listing and not on the disk: a link that goes out and back in by the
    # folder's own name works here, but leads elsewhere from a copy.
    *here, name = path.split("/")
    ahead, hops = [name], 0
    while ahead:
        part = ahead.pop()
        if part == "..":
            if not here:
                return "leads out of the folder"
            here.pop()
        elif (text := links.get("/".join([*here, part]))) is not None:
            hops += 1
            if text.startswith("/"):
                return "is an absolute path" if hops == 1 else "leads out of the folder"
            if hops > MAX_LINK_HOPS:
                return f"loops, or passes more than {MAX_LINK_HOPS} links"
            ahead.extend(reversed(text.split("/")))
        elif part not in ("", "."):
            here.append(part)
    return None
