"""The files that describe and pack a publication: publication.json, README, checksums, archive."""

import gzip
import os
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pinbench.errors import count
from pinbench.evidence.bundle import entries_of
from pinbench.evidence.exports import FORMATS, label_lines
from pinbench.report.tables import Table, document, table
from pinbench.store.records import sha256_of
from pinbench.store.usage import Part

CHECKSUMS = "SHA256SUMS"
MANIFEST = "publication.json"


class Publication(Part):
    """publication.json, at the root of an evidence bundle."""

    format: Literal[1] = 1
    campaign: str
    execution: int
    label: Literal["internal", "reviewable"]
    reasons: list[str]
    """Why the result is labelled internal and not reviewable."""
    notice: str | None
    runs: list[str]
    """Every run in the bundle, whatever became of it."""
    superseded: list[str]
    holdouts: list[str]
    """The scenarios whose hold-out counts are in the results, and cannot be recomputed."""
    redacted: list[str]
    """The execution's test logs in which a secret was replaced."""
    harmless: list[str]
    """Fingerprints of texts with a secret's shape that the publisher declared harmless."""
    links: dict[str, str]
    """Each symbolic link, which SHA256SUMS cannot list, with its target."""
    transcripts: bool = False
    """Whether the site shows the transcripts and the output of failed tests."""


def links_in(folder: Path) -> dict[str, str]:
    """Return each link's target by its path. `sha256sum` follows links, so they are kept apart."""
    links = filter(Path.is_symlink, entries_of(folder))
    return {link.relative_to(folder).as_posix(): os.readlink(link) for link in links}


def hashes_in(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each plain file below `folder`, by its path."""
    files = (p for p in entries_of(folder) if p.is_file() and not p.is_symlink())
    return {p.relative_to(folder).as_posix(): sha256_of(p) for p in files}


def write_checksums(folder: Path) -> None:
    """Write SHA256SUMS for every file below `folder`."""
    lines = []
    for place, checksum in hashes_in(folder).items():
        name = os.fsencode(place)
        escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
        mark = b"" if escaped == name else b"\\"
        lines.append(b"%s%s  %s\n" % (mark, checksum.encode(), escaped))
    (folder / CHECKSUMS).write_bytes(b"".join(lines))


def write_archive(folder: Path, target: Path) -> None:
    """Write a reproducible .tar.gz of the folder: it holds no time, owner or umask."""
    with (
        target.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for path in [folder, *entries_of(folder)]:
            archive.add(path, path.relative_to(folder.parent), recursive=False, filter=_anonymous)


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = 0o755 if entry.mode & stat.S_IXUSR else 0o644
    entry.mtime = entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def readme(publication: Publication, *, in_bundle: bool) -> str:
    return document(_blocks(publication, in_bundle))


def _blocks(publication: Publication, in_bundle: bool) -> Iterator[str | None]:
    name, number = publication.campaign, publication.execution
    yield f"# {'The evidence of ' if in_bundle else ''}`{name}`, execution {number}"
    yield from label_lines(publication.label, publication.reasons)
    yield publication.notice
    if in_bundle:
        contents = {
            "site/index.html": "The results, as pages.",
            "pins/, scenarios/, arms/, scoring/": "The campaign, its lock and what it pins.",
            f"outputs/{name}/{number}/": "Records, traces, snapshots, scores and the report.",
            "patches/RUN/": "Each step's changes, with the harness's own files apart.",
            MANIFEST: "The label, the runs and what was redacted.",
        }
    else:
        contents = {
            "site/index.html": "The results, as pages.",
            **{each.file: each.about for each in FORMATS.values()},
            "evidence/": "A pinbench workspace with all that the results rest on.",
            "evidence.tar.gz": "The same, as one file.",
        }
    yield table(Table(["Path", "What it holds"], [*contents.items()]))
    yield "To check every file:\n\n```\nsha256sum --quiet -c SHA256SUMS\n```"
    if in_bundle:
        yield (
            "To recompute every score and page, to read a run, and to write the report again, "
            "with no key and no agent:\n\n"
            "```\npinbench verify\npinbench show RUN\npinbench report\n```"
        )
    yield "## What is not here"
    yield "\n".join(f"- {line}" for line in _left_out(publication))


def _left_out(publication: Publication) -> Iterator[str]:
    yield "Installed tools. The lock says how to fetch the same ones."
    if publication.holdouts:
        names = ", ".join(f"`{name}`" for name in publication.holdouts)
        yield f"The hold-out tests of {names}. Their counts cannot be checked from these files."
    if publication.superseded:
        runs = count(len(publication.superseded), "superseded run")
        yield f"The earlier definitions behind {runs}. Such a run's records are here."
    if publication.execution > 1:
        yield "The campaign's earlier executions, which no number here uses."
    if publication.redacted:
        yield f"Secrets in {count(len(publication.redacted), 'test log')}, which {MANIFEST} lists."
