"""The first pass of `verify`: checking every stored file against its recorded hash.

It covers an execution, its snapshots.git and its publication, and runs nothing.
"""

import hashlib
import os
import re
import shutil
import tarfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pinbench.errors import PinbenchError, count
from pinbench.evidence.bundle import entries_of, objects_of, roots_of
from pinbench.evidence.findings import Findings
from pinbench.evidence.manifest import (
    CHECKSUMS,
    MANIFEST,
    Publication,
    hashes_in,
    links_in,
)
from pinbench.evidence.publish import ARCHIVE, EVIDENCE, PUBLISHED
from pinbench.evidence.schemas import STORED, damage_of, misfit_of
from pinbench.report.results import REPORT, ROWS, SEAL, SUMMARY, Seal, this_release
from pinbench.report.site import paths
from pinbench.report.stored import COMPARISON
from pinbench.running.context import Cell
from pinbench.running.controls import ControlRecord
from pinbench.running.plan import run_key
from pinbench.store.execution import REVIEWS, Execution, Reviews, hash_in, is_stray
from pinbench.store.execution import STORED as SCREENSHOTS
from pinbench.store.git.capture import FIXED_FILES
from pinbench.store.git.objects import CHUNK, Database, inflate, parse_loose, read_chunks
from pinbench.store.records import digest, read_derivation, sha256_of
from pinbench.store.runs import StoredRun

_REPOSITORY = "snapshots.git"

_LOOSE = re.compile("objects/([0-9a-f]{2})/([0-9a-f]{38})")
_PACK = re.compile(r"objects/pack/pack-([0-9a-f]{40})\.(pack|idx)")
_REF = re.compile("refs/snapshots/([0-9a-f]{40})")


OBSERVATIONS = ("builds", "grades", "runs", "setups", REVIEWS, _REPOSITORY)
_LOCK_COPY = "pins.lock.json"

_LEFTOVER = re.compile(r"(.*/)?\.[^/]+\.[0-9a-f]{8}\.partial|snapshots\.git/objects/tmp_\w+")


def check_integrity(folder: Path, findings: Findings, *, in_bundle: bool = False) -> None:
    """Check every file of the execution in `folder`, and add the problems to `findings`."""
    _IntegrityCheck(folder, findings, in_bundle).run()


class _IntegrityCheck:
    """Checks one execution's files. A file that no check claims is reported as unexpected."""

    def __init__(self, folder: Path, findings: Findings, in_bundle: bool) -> None:
        self._folder, self._findings, self._in_bundle = folder, findings, in_bundle
        self._unchecked: set[str] = set()
        for path in entries_of(folder):
            name = path.relative_to(folder).as_posix()
            is_folder = path.is_dir() and not path.is_symlink()
            if is_folder or is_stray(name) or name.startswith(f"{PUBLISHED}/"):
                continue
            if path.is_symlink() or not path.is_file():
                findings.differs(name, "it is not a plain file")
            elif _LEFTOVER.fullmatch(name):
                findings.unchecked.append(f"{name}, which a killed build left. Nothing reads it.")
            else:
                self._unchecked.add(name)
        self._present = frozenset(self._unchecked)
        findings.files += len(self._present)

    def run(self) -> None:
        self._report()
        self._records()
        self._logs()
        runs = self._readable_runs()
        self._controls(runs)
        self._reviews()
        try:
            roots = self._runs(runs)
        except PinbenchError as error:
            roots = {}
            self._findings.differs("runs", str(error).partition("\n")[0])
        names = [name.partition("/")[2] for name in self._take(f"{_REPOSITORY}/.+")]
        for name, what in repository_faults(self._folder / _REPOSITORY, names, roots):
            self._findings.differs(f"{_REPOSITORY}/{name}", what)
        if (published := self._folder / PUBLISHED).is_dir():
            for name, what in publication_faults(published, published / EVIDENCE):
                self._findings.differs(f"{PUBLISHED}/{name}", what)
        if not self._in_bundle and self._take(re.escape(COMPARISON)):
            self._findings.unchecked.append(f"{COMPARISON}, which `compare` wrote.")
        for name in self._unchecked:
            self._findings.differs(name, "no record lists this file")

    def _report(self) -> None:
        findings, written = self._findings, (ROWS, SUMMARY, REPORT, _LOCK_COPY)
        seal = read_derivation(self._folder / SEAL, Seal) if SEAL in self._present else None
        if seal is None:
            findings.differs(
                SEAL, "it is missing or damaged, so the report's files cannot be checked"
            )
            self._take(f"site/({paths.FILES})")
            self._unchecked -= set(written)
            for name in set(written) - self._present:
                findings.differs(name, "it is missing")
            return
        if other := sorted(seal.release.items() - this_release().items()):
            findings.other_release = f"by another release ({', '.join(map(' '.join, other))})"
        for name in {*written, *seal.files}:
            # A bundle has its labelled site in place of this one.
            if name in self._present or not (self._in_bundle and name.startswith("site/")):
                self._check_hash(name, seal.files.get(name), SEAL)

    def _records(self) -> None:
        for kind, (pattern, _) in STORED.items():
            matches = re.compile(re.escape(pattern).replace(r"\*", "[^/]*")).fullmatch
            for name in filter(matches, self._present):
                if is_json := name.endswith(".json"):
                    self._unchecked.discard(name)
                if is_json and (damage := damage_of(self._folder / name, kind)):
                    self._findings.differs(name, damage)
                elif misfit := misfit_of(self._folder / name, kind):
                    if name.startswith((*OBSERVATIONS, _LOCK_COPY)):
                        self._findings.differs(name, misfit)
                    else:
                        self._findings.differs_in_this_release(name, misfit)

    def _logs(self) -> None:
        for name in self._take(r"derived/logs/[0-9a-f]{64}\.sha256"):
            text = (self._folder / name).read_bytes().decode(errors="replace")
            if re.fullmatch(r"[0-9a-f]{64}\n", text):
                self._check_hash(name.replace(".sha256", ".txt"), text.strip(), name)
            else:
                self._findings.differs(name, "it does not hold a SHA-256")
        for name in self._take(SCREENSHOTS):
            self._check_hash(name, hash_in(name), "its name")
        # A bundle's logs may be redacted, and SHA256SUMS covers them.
        if (bare := self._take(r"derived/logs/[0-9a-f]{64}\.txt")) and not self._in_bundle:
            self._findings.unchecked.append(f"{count(len(bare), 'log')} with no recorded hash.")

    def _controls(self, runs: list[StoredRun]) -> None:
        paths = (self._folder / n for n in self._present if n.startswith("derived/controls/"))
        records = filter(None, (read_derivation(path, ControlRecord) for path in paths))
        texts = {(record.scenario, digest(record.text)) for record in records}
        texts |= {(run.record.scenario, run.record.pins.get("control", "")) for run in runs}
        for name in self._take(r"controls/[^/]+/[^/]+\.md"):
            text = (self._folder / name).read_bytes().decode(errors="surrogateescape")
            if (name.split("/")[1], digest(text)) not in texts:
                self._findings.differs(name, "it is not the control text that any run received")

    def _reviews(self) -> None:
        try:
            reviews = Reviews(self._folder)
        except PinbenchError as error:
            self._unreadable(REVIEWS, error)
            return
        numbered = {f"{REVIEWS}/{number}.json" for number in range(1, reviews.count + 1)}
        self._unchecked |= {
            name for name in self._present - numbered if name.startswith(f"{REVIEWS}/")
        }

    def _readable_runs(self) -> list[StoredRun]:
        runs: list[StoredRun] = []
        for folder in sorted(self._folder.glob("runs/*/")):
            try:
                runs += filter(None, [StoredRun.read(folder)])
            except PinbenchError as error:
                self._unreadable(f"runs/{folder.name}", error)
                self._take(re.escape(f"runs/{folder.name}/") + ".+")
        return runs

    def _runs(self, runs: list[StoredRun]) -> dict[str, str]:
        execution = Execution(self._folder)
        for run in runs:
            record, place = run.record, f"runs/{run.folder.name}"
            if record.id != run.folder.name or record.key != run_key(Cell.of(record), record.pins):
                self._findings.differs(f"{place}/run.json", "its id or key does not match the run")
            for attempt in run.attempts:
                inside = f"{place}/attempts/{attempt.number}"
                if attempt.start.build not in execution.builds:
                    self._findings.differs(f"builds/{attempt.start.build}.json", "it is missing")
                for name, sha in attempt.end.files.items() if attempt.end else ():
                    if not is_stray(name):  # It may have come before the step ended.
                        self._check_hash(f"{inside}/{name}", sha, "end.json")
                if attempt.end is None and self._take(re.escape(f"{inside}/") + "[^/]+"):
                    self._findings.unchecked.append(f"The streams of {inside}, which never ended.")
        return roots_of(execution)

    def _unreadable(self, place: str, error: PinbenchError) -> None:
        self._findings.differs(place, str(error).partition("\n")[0].replace(f"{self._folder}/", ""))

    def _check_hash(self, name: str, sha: str | None, source: str) -> None:
        self._unchecked.discard(name)
        if name not in self._present:
            self._findings.differs(name, "it is missing")
        elif sha256_of(self._folder / name) != sha:
            self._findings.differs(name, f"it does not match its hash in {source}")

    def _take(self, pattern: str) -> list[str]:
        """Return the unchecked files whose names match `pattern`, and mark them as checked."""
        taken = sorted(filter(re.compile(pattern, re.DOTALL).fullmatch, self._unchecked))
        self._unchecked -= set(taken)
        return taken


def repository_faults(
    folder: Path, names: Collection[str], roots: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Check snapshots.git, whose files are `names`. Yield each bad file and its problem."""
    expected = {*FIXED_FILES, *(f"refs/snapshots/{root}" for root in roots)} if roots else set()
    yield from ((name, "it is missing") for name in expected - set(names))
    database, refs = Database(folder), set(roots)
    for name in names:
        path = folder / name
        if loose := _LOOSE.fullmatch(name):
            try:
                _check_loose_object(path, loose[1] + loose[2])
            except ValueError as error:
                yield name, f"it is damaged: {error}"
        elif pack := _PACK.fullmatch(name):
            if not _pack_is_intact(path, bytes.fromhex(pack[1])):
                yield name, "it does not match its checksum"
        elif (ref := _REF.fullmatch(name)) or name in FIXED_FILES:
            refs |= {ref[1]} if ref else set()
            if path.read_bytes() != (f"{ref[1]}\n".encode() if ref else FIXED_FILES[name]):
                yield name, "it has changed"
        else:
            yield name, "pinbench did not write this file"
    try:
        database.refresh()
        for object_id, _, root, _ in objects_of(database, refs):
            if object_id not in database:
                yield "objects", f"{object_id} is missing from {roots.get(root, root)}"
    except PinbenchError as error:
        yield "objects", str(error)


def _check_loose_object(path: Path, object_id: str) -> None:
    """Raise ValueError if a loose git object does not match its id, or has bytes after its end."""
    if parse_loose(read_chunks(path.open("rb"))).identify() != object_id:
        raise ValueError("the content does not match its id")
    checksum = zlib.adler32(b"")
    for piece in inflate(read_chunks(path.open("rb"))):
        checksum = zlib.adler32(piece, checksum)
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)  # A zlib stream ends with this checksum.
        if int.from_bytes(file.read()) != checksum:
            raise ValueError("it has extra bytes after its end")


def _pack_is_intact(path: Path, pack_checksum: bytes) -> bool:
    """Whether a git pack or its index matches its checksum.

    A pack ends with its hash, which is its name. An index ends with that hash and then its own.
    """
    hashed, left = hashlib.sha1(), path.stat().st_size - 20
    if left < 20:
        return False
    with path.open("rb") as file:
        while left and (chunk := file.read(min(left, CHUNK))):
            hashed.update(chunk)
            left -= len(chunk)
        file.seek(-40, 2)
        before, last = file.read(20), file.read(20)
    return last == hashed.digest() and pack_checksum == (before if path.suffix == ".idx" else last)


_LINE = re.compile(rb"(\\?)([0-9a-f]{64})  ([^\n]+)\n")
_ESCAPES = {b"\\\\": b"\\", b"\\n": b"\n", b"\\r": b"\r"}
_RESULTS = ("outputs", "patches", "site", ".git")
# What `report` adds when it is run in a bundle. The seal covers those pages.
_ADDED_BY_A_BUILD = r"(evidence/)?outputs/{}/(latest|\.lock|\.lock-holder|{}/site/({}))"


def is_bundle(workspace: Path) -> bool:
    has_the_rest = (workspace / CHECKSUMS).exists() and (workspace / "site/index.html").exists()
    return has_the_rest or (workspace / MANIFEST).exists()


def read_publication(bundle: Path) -> Publication | None:
    try:
        return Publication.model_validate_json((bundle / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        return None


def publication_faults(folder: Path, bundle: Path) -> Iterator[tuple[str, str]]:
    """Check a bundle, or the published/ around it, against SHA256SUMS and publication.json."""
    publication = read_publication(bundle)
    place = (re.escape(publication.campaign), publication.execution) if publication else ("", "")
    added = re.compile(_ADDED_BY_A_BUILD.format(*place, paths.FILES))
    yield from _checksum_problems(folder, added)
    inside = "" if bundle == folder else f"{bundle.name}/"
    if publication is None:
        yield inside + MANIFEST, "it is missing, or cannot be read"
        return
    links = links_in(bundle)
    for name, _ in links.items() ^ publication.links.items():
        if not added.fullmatch(name) and (name in publication.links or not is_stray(name)):
            yield inside + name, f"this link differs from the one listed in {MANIFEST}"


def copy_faults(published: Path) -> Iterator[tuple[str, str]]:
    """Check that the published site and archive match the evidence folder beside them."""
    evidence = published / EVIDENCE
    shown, proved = hashes_in(published / "site"), hashes_in(evidence / "site")
    for name in {name for name, _ in shown.items() ^ proved.items() if not is_stray(name)}:
        yield f"site/{name}", f"it differs from the copy in {EVIDENCE}/site"
    packed = {}
    try:
        with tarfile.open(published / ARCHIVE) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    sha = hashlib.file_digest(content, "sha256")  # type: ignore[call-overload]
                    packed[member.name.removeprefix(f"{EVIDENCE}/")] = sha.hexdigest()
    except (OSError, EOFError, tarfile.TarError, zlib.error):
        yield ARCHIVE, "it cannot be unpacked"
        return
    unpacked = hashes_in(evidence)
    if wrong := [n for n in sorted({*packed, CHECKSUMS}) if packed.get(n) != unpacked.get(n)]:
        yield ARCHIVE, f"its {wrong[0]} differs from the copy in {EVIDENCE}/"


def without_strays(bundle: Path, copy: Path) -> Path:
    """Return the bundle, or a copy of its inputs without files such as .DS_Store.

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
    """Read SHA256SUMS. Return each file's hash, and the numbers of unreadable lines."""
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


def _checksum_problems(folder: Path, added: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    if not (folder / CHECKSUMS).is_file():
        yield CHECKSUMS, "it is missing"
        return
    listed, bad_lines = _read_checksums(folder)
    yield from ((CHECKSUMS, f"line {number} is not a checksum") for number in bad_lines)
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
