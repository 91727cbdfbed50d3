"""A publication's files against its SHA256SUMS, and its links against publication.json."""

import hashlib
import os
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pinbench.reporting.publishing.manifest import MANIFEST, Publication
from pinbench.reporting.publishing.publish import ARCHIVE, EVIDENCE
from pinbench.reporting.publishing.sealing import CHECKSUMS, entries_of, links_in
from pinbench.store.execution import is_stray
from pinbench.store.files import sha256_of

_LINE = re.compile(rb"(\\?)([0-9a-f]{64})  ([^\n]+)\n")
_ESCAPES = {b"\\\\": b"\\", b"\\n": b"\n", b"\\r": b"\r"}
_RESULTS = ("outputs", "patches", "site", ".git")
# What `report` adds when it is run in a bundle. The seal covers those pages.
_ADDED_BY_A_BUILD = r"(evidence/)?outputs/{}/(latest|\.lock|\.lock-holder|{}/site/.+\.html)"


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
    publication = read_publication(bundle)
    place = (re.escape(publication.campaign), publication.execution) if publication else ("", "")
    added = re.compile(_ADDED_BY_A_BUILD.format(*place))
    yield from _sum_faults(folder, added)
    inside = "" if bundle == folder else f"{bundle.name}/"
    if publication is None:
        yield inside + MANIFEST, "it is missing, or cannot be read"
        return
    links = links_in(bundle)
    for name, _ in links.items() ^ publication.links.items():
        if not added.fullmatch(name) and (name in publication.links or not is_stray(name)):
            yield inside + name, f"this link is not as {MANIFEST} has it"


def copy_faults(published: Path) -> Iterator[tuple[str, str]]:
    """The site and the archive that people read and pass on, against the evidence beside them."""
    evidence = published / EVIDENCE
    shown, proved = _hashes(published / "site"), _hashes(evidence / "site")
    for name in {name for name, _ in shown.items() ^ proved.items() if not is_stray(name)}:
        yield f"site/{name}", f"it is not as in {EVIDENCE}/site"
    packed = {}
    try:
        with tarfile.open(published / ARCHIVE) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    sha = hashlib.sha256()
                    while chunk := content.read(2**20):
                        sha.update(chunk)
                    packed[member.name.removeprefix(f"{EVIDENCE}/")] = sha.hexdigest()
    except (OSError, EOFError, tarfile.TarError, zlib.error):
        yield ARCHIVE, "it cannot be unpacked"
        return
    unpacked = _hashes(evidence)
    if wrong := [n for n in sorted({*packed, CHECKSUMS}) if packed.get(n) != unpacked.get(n)]:
        yield ARCHIVE, f"its {wrong[0]} is not as in {EVIDENCE}/"


def _hashes(folder: Path) -> dict[str, str]:
    files = (p for p in entries_of(folder) if p.is_file() and not p.is_symlink())
    return (
        {p.relative_to(folder).as_posix(): sha256_of(p) for p in files} if folder.is_dir() else {}
    )


def without_strays(bundle: Path, copy: Path) -> Path:
    """The bundle or, if a file manager has left files among its inputs, a copy of those inputs.

    In a mined or imported task such a name may be a test's input, so it counts in the pins.
    """
    inputs = [path for path in bundle.iterdir() if path.name not in _RESULTS]
    below = (each for path in inputs if not is_stray(path.name) for each in entries_of(path))
    strays = {path for path in below if is_stray(path.relative_to(bundle))}
    if not strays or not (publication := read_publication(bundle)):
        return bundle
    for name in [*_read_checksums(bundle)[0], *publication.links]:
        strays -= {bundle / name, *(bundle / name).parents} if is_stray(name) else set()
    left_out = strays | {bundle / name for name in _RESULTS}
    shutil.copytree(
        bundle,
        copy,
        symlinks=True,
        ignore=lambda folder, names: [name for name in names if Path(folder, name) in left_out],
    )
    return copy


def _read_checksums(folder: Path) -> tuple[dict[str, str], list[int]]:
    """Each file's hash, and the numbers of the lines that cannot be read."""
    listed, bad_lines = {}, []
    with suppress(FileNotFoundError), (folder / CHECKSUMS).open("rb") as file:
        for number, line in enumerate(file, 1):
            if not (match := _LINE.fullmatch(line)):
                bad_lines.append(number)
                continue
            name = match[3]
            if match[1]:
                name = re.sub(rb"\\[\\nr]", lambda escape: _ESCAPES[escape[0]], name)
            listed[os.fsdecode(name)] = match[2].decode()
    return listed, bad_lines


def _sum_faults(folder: Path, added: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    if not (folder / CHECKSUMS).is_file():
        yield CHECKSUMS, "it is missing"
        return
    listed, bad_lines = _read_checksums(folder)
    yield from ((CHECKSUMS, f"line {number} is no checksum") for number in bad_lines)
    for path in entries_of(folder):
        place = path.relative_to(folder).as_posix()
        if path.is_symlink() or path.is_dir() or place == CHECKSUMS:
            continue
        if (expected := listed.pop(place, None)) is None:
            if not added.fullmatch(place) and not is_stray(place):
                yield place, f"{CHECKSUMS} does not list it"
        elif not path.is_file() or sha256_of(path) != expected:
            yield place, f"it does not match {CHECKSUMS}"
    yield from ((place, f"{CHECKSUMS} lists it, and it is missing") for place in listed)
