"""A publication's files against its SHA256SUMS, and its links against publication.json."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from pinbench.reporting.publishing.manifest import MANIFEST, Publication
from pinbench.reporting.publishing.sealing import CHECKSUMS, entries_of, links_in
from pinbench.reporting.seal import sha256_of

_LINE = re.compile(rb"(\\?)([0-9a-f]{64})  ([^\n]+)\n")
_ESCAPES = {b"\\\\": b"\\", b"\\n": b"\n", b"\\r": b"\r"}
# What `report` adds when it is run in a bundle. The seal covers those pages.
_ADDED_BY_A_BUILD = re.compile(
    r"(evidence/)?outputs/[^/]+/(latest|\.lock|\.lock-holder|\d+/site/.+\.html)"
)


def is_bundle(workspace: Path) -> bool:
    has_the_rest = (workspace / CHECKSUMS).exists() and (workspace / "site/index.html").exists()
    return has_the_rest or (workspace / MANIFEST).exists()


def read_publication(bundle: Path) -> Publication | None:
    try:
        return Publication.model_validate_json((bundle / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        return None


def publication_faults(folder: Path, bundle: Path) -> Iterator[tuple[str, str]]:
    """`folder` is the bundle, or the published/ around it. Each fault comes with its place."""
    yield from _sum_faults(folder)
    inside = "" if bundle == folder else f"{bundle.name}/"
    if (publication := read_publication(bundle)) is None:
        yield inside + MANIFEST, "it is missing, or cannot be read"
        return
    links = links_in(bundle)
    for name, _ in links.items() ^ publication.links.items():
        if not _ADDED_BY_A_BUILD.fullmatch(name):
            yield inside + name, f"this link is not as {MANIFEST} has it"


def _sum_faults(folder: Path) -> Iterator[tuple[str, str]]:
    if not (folder / CHECKSUMS).is_file():
        yield CHECKSUMS, "it is missing"
        return
    listed = {}
    with (folder / CHECKSUMS).open("rb") as file:
        for number, line in enumerate(file, 1):
            if not (match := _LINE.fullmatch(line)):
                yield CHECKSUMS, f"line {number} is no checksum"
                continue
            name = match[3]
            if match[1]:
                name = re.sub(rb"\\[\\nr]", lambda escape: _ESCAPES[escape[0]], name)
            listed[os.fsdecode(name)] = match[2].decode()
    for path in entries_of(folder):
        place = path.relative_to(folder).as_posix()
        if path.is_symlink() or path.is_dir() or place == CHECKSUMS:
            continue
        if (expected := listed.pop(place, None)) is None:
            if not _ADDED_BY_A_BUILD.fullmatch(place):
                yield place, f"{CHECKSUMS} does not list it"
        elif not path.is_file() or sha256_of(path) != expected:
            yield place, f"it does not match {CHECKSUMS}"
    yield from ((place, f"{CHECKSUMS} lists it, and it is missing") for place in listed)
