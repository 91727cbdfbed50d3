"""The first pass: every file of an execution against what was recorded. It starts nothing."""

import re
from pathlib import Path, PurePosixPath

from pinbench.errors import PinbenchError, count
from pinbench.reporting.publishing.publish import EVIDENCE, PUBLISHED
from pinbench.reporting.publishing.sealing import entries_of
from pinbench.reporting.results import REPORT, ROWS, SUMMARY
from pinbench.reporting.schemas import STORED
from pinbench.reporting.seal import SEAL, Seal, this_release
from pinbench.reporting.stored import COMPARISON
from pinbench.reporting.verifying.findings import Findings
from pinbench.reporting.verifying.records import damage_of, misfit_of
from pinbench.reporting.verifying.repository import REPOSITORY, repository_faults, roots_of
from pinbench.reporting.verifying.sums import publication_faults
from pinbench.running.cells import Cell
from pinbench.running.controls import ControlRecord
from pinbench.running.keys import run_key
from pinbench.store.execution import Execution, is_stray
from pinbench.store.files import sha256_of
from pinbench.store.keys import digest
from pinbench.store.records import read_derivation
from pinbench.store.reviews import REVIEWS, Reviews
from pinbench.store.runs import StoredRun
from pinbench.store.screenshots import STORED as SCREENSHOTS
from pinbench.store.screenshots import hash_in

OBSERVATIONS = ("builds", "grades", "runs", "setups", REVIEWS, REPOSITORY)
LOCK_COPY = "pins.lock.json"

_LEFTOVER = re.compile(r"(.*/)?\.[^/]+\.[0-9a-f]{8}\.partial|snapshots\.git/objects/tmp_\w+")


def check_integrity(folder: Path, findings: Findings, *, in_bundle: bool = False) -> None:
    """Places are paths from `folder`, the execution's."""
    _Pass(folder, findings, in_bundle).run()


class _Pass:
    """Each check takes the files that it accounts for out of `_left`."""

    def __init__(self, folder: Path, findings: Findings, in_bundle: bool) -> None:
        self._folder, self._findings, self._in_bundle = folder, findings, in_bundle
        self._left: set[str] = set()
        for path in entries_of(folder):
            name = path.relative_to(folder).as_posix()
            if name.startswith(f"{PUBLISHED}/") or (path.is_dir() and not path.is_symlink()):
                continue
            if is_stray(name):
                continue
            if path.is_symlink() or not path.is_file():
                findings.differs(name, "it is not a plain file")
            elif _LEFTOVER.fullmatch(name):
                findings.unchecked.append(f"{name}, which a killed build left. Nothing reads it.")
            else:
                self._left.add(name)
        self._present = frozenset(self._left)
        findings.files += len(self._present)

    def run(self) -> None:
        self._report()
        self._records()
        self._logs()
        self._controls()
        self._reviews()
        try:
            roots = self._runs()
        except PinbenchError as error:
            roots = {}
            self._findings.differs("runs", str(error).partition("\n")[0])
        names = [name.partition("/")[2] for name in self._take(f"{REPOSITORY}/.+")]
        for name, what in repository_faults(self._folder / REPOSITORY, names, roots):
            self._findings.differs(f"{REPOSITORY}/{name}", what)
        if (published := self._folder / PUBLISHED).is_dir():
            for name, what in publication_faults(published, published / EVIDENCE):
                self._findings.differs(f"{PUBLISHED}/{name}", what)
        if not self._in_bundle and self._take(re.escape(COMPARISON)):
            self._findings.unchecked.append(f"{COMPARISON}, which `compare` wrote.")
        for name in self._left:
            self._findings.differs(name, "no record accounts for it")

    def _report(self) -> None:
        findings, written = self._findings, (ROWS, SUMMARY, REPORT, LOCK_COPY)
        seal = read_derivation(self._folder / SEAL, Seal) if SEAL in self._present else None
        if seal is None:
            findings.differs(SEAL, "it is missing or damaged, so no page can be held to its hash")
            self._take(r"site/.+\.html")
            self._left -= set(written)
            for name in set(written) - self._present:
                findings.differs(name, "it is missing")
            return
        if other := sorted(seal.release.items() - this_release().items()):
            findings.other_release = f"by another release ({', '.join(map(' '.join, other))})"
        for name in {*written, *seal.files}:
            # A bundle has its labelled site in place of this one.
            if name in self._present or not (self._in_bundle and name.startswith("site/")):
                self._hold(name, seal.files.get(name), SEAL)

    def _records(self) -> None:
        for name in sorted(self._present):
            path = PurePosixPath("/", name)
            for kind in (
                kind for kind, (pattern, _) in STORED.items() if path.match(f"/{pattern}")
            ):
                is_json = path.suffix == ".json"
                if is_json:
                    self._left.discard(name)
                if is_json and (damage := damage_of(self._folder / name, kind)):
                    self._findings.differs(name, damage)
                elif misfit := misfit_of(self._folder / name, kind):
                    if name.startswith((*OBSERVATIONS, LOCK_COPY)):
                        self._findings.differs(name, misfit)
                    else:
                        self._findings.differs_in_this_release(name, misfit)

    def _logs(self) -> None:
        for name in self._take(r"derived/logs/[0-9a-f]{64}\.sha256"):
            text = (self._folder / name).read_bytes().decode(errors="replace")
            if re.fullmatch(r"[0-9a-f]{64}\n", text):
                self._hold(name.replace(".sha256", ".txt"), text.strip(), name)
            else:
                self._findings.differs(name, "it is no hash")
        for name in self._take(SCREENSHOTS):
            self._hold(name, hash_in(name), "its name")
        # A bundle's logs may be redacted, and SHA256SUMS covers them.
        if (bare := self._take(r"derived/logs/[0-9a-f]{64}\.txt")) and not self._in_bundle:
            self._findings.unchecked.append(f"{count(len(bare), 'log')} with no recorded hash.")

    def _controls(self) -> None:
        paths = (self._folder / n for n in self._present if n.startswith("derived/controls/"))
        records = filter(None, (read_derivation(path, ControlRecord) for path in paths))
        texts = {(record.scenario, digest(record.text)) for record in records}
        for run in self._readable_runs():
            texts.add((run.record.scenario, run.record.pins.get("control", "")))
        for name in self._take(r"controls/[^/]+/[^/]+\.md"):
            text = (self._folder / name).read_bytes().decode(errors="surrogateescape")
            if (name.split("/")[1], digest(text)) not in texts:
                self._findings.differs(name, "no run received this text, and no set-up gave it")

    def _reviews(self) -> None:
        try:
            reviews = Reviews(self._folder)
        except PinbenchError as error:
            cause = str(error).partition("\n")[0].replace(f"{self._folder}/", "")
            self._findings.differs(REVIEWS, cause)
            return
        numbered = {f"{REVIEWS}/{number}.json" for number in range(1, reviews.count + 1)}
        self._left |= {name for name in self._present - numbered if name.startswith(f"{REVIEWS}/")}

    def _readable_runs(self) -> list[StoredRun]:
        runs: list[StoredRun] = []
        for folder in sorted(self._folder.glob("runs/*/")):
            try:
                runs += filter(None, [StoredRun.read(folder)])
            except PinbenchError as error:
                cause = str(error).partition("\n")[0].replace(f"{self._folder}/", "")
                self._findings.differs(f"runs/{folder.name}", cause)
                self._take(re.escape(f"runs/{folder.name}/") + ".+")
        return runs

    def _runs(self) -> dict[str, str]:
        execution = Execution(self._folder)
        for run in self._readable_runs():
            record, place = run.record, f"runs/{run.folder.name}"
            if record.id != run.folder.name or record.key != run_key(Cell.of(record), record.pins):
                self._findings.differs(f"{place}/run.json", "its id or its key is not its own")
            for attempt in run.attempts:
                inside = f"{place}/attempts/{attempt.number}"
                if attempt.start.build not in execution.builds:
                    self._findings.differs(f"builds/{attempt.start.build}.json", "it is missing")
                for name, sha in attempt.end.files.items() if attempt.end else ():
                    if not is_stray(name):  # It may have come before the step ended.
                        self._hold(f"{inside}/{name}", sha, "end.json")
                if attempt.end is None and self._take(re.escape(f"{inside}/") + "[^/]+"):
                    self._findings.unchecked.append(f"The streams of {inside}, which never ended.")
        return roots_of(execution)

    def _hold(self, name: str, sha: str | None, source: str) -> None:
        self._left.discard(name)
        if name not in self._present:
            self._findings.differs(name, "it is missing")
        elif sha256_of(self._folder / name) != sha:
            self._findings.differs(name, f"it does not match its hash in {source}")

    def _take(self, pattern: str) -> list[str]:
        taken = sorted(filter(re.compile(pattern, re.DOTALL).fullmatch, self._left))
        self._left -= set(taken)
        return taken
