"""Writing an execution's results: results.jsonl, summary.json, report.md, the site and the seal."""

import errno
import hashlib
import json
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from pydantic_core import to_json

from pinbench.analysis.metrics import row_order
from pinbench.analysis.rows import ManualSizes, Row, row_of, with_grade
from pinbench.analysis.standings import with_leaderboard
from pinbench.analysis.summary import Summary, summarize
from pinbench.pinning.inputs import resolved
from pinbench.pinning.lock import write_lock
from pinbench.report.site.pages import Edition, package_hash, withdraw_site, write_site
from pinbench.report.text import report
from pinbench.running.context import Cell
from pinbench.running.plan import PlannedRun
from pinbench.scoring.calibration import Calibration
from pinbench.scoring.derived import Course, Derived
from pinbench.scoring.funnel import funnel_of
from pinbench.scoring.rubric.marking import card_of
from pinbench.scoring.tally import score_run
from pinbench.store.execution import Reviews
from pinbench.store.records import (
    Record,
    read_derivation,
    sha256_of,
    write_atomically,
    write_record,
)
from pinbench.store.runs import StoredRun

ROWS, SUMMARY, REPORT, SITE = "results.jsonl", "summary.json", "report.md", "site/index.html"
SEAL = "seal.json"

# A new version of one of these may move a last digit, or a space in a page.
_LIBRARIES = ("jinja2", "markdown-it-py", "numpy", "pydantic", "scipy")


class Seal(Record):
    """seal.json, written last: which release wrote the report, and the hash of each file."""

    release: dict[str, str]
    """The versions of pinbench and of the libraries that shape a report, and its code's hash."""
    files: dict[str, str]
    """The SHA-256 of the rows, the summary, the report, the lock's copy and each page."""


@cache
def this_release() -> dict[str, str]:
    """Return the hash of pinbench's code, its version and those of its report's libraries."""
    return {"code": package_hash()} | {name: version(name) for name in ("pinbench", *_LIBRARIES)}


def _write_seal(folder: Path, site: Mapping[str, str]) -> None:
    hashes = {name: sha256_of(folder / name) for name in (ROWS, SUMMARY, REPORT, "pins.lock.json")}
    files = dict(sorted((hashes | {f"site/{path}": sha for path, sha in site.items()}).items()))
    seal, path = Seal(release=this_release(), files=files), folder / SEAL
    if read_derivation(path, Seal) != seal or not is_as_written(path.read_bytes()):
        write_record(path, seal, durable=False)


def is_as_written(content: bytes) -> bool:
    """Whether JSON is formatted exactly as pinbench writes it. Checksums ignore white space."""
    return f"{json.dumps(json.loads(content), indent=1)}\n".encode() == content


class Results:
    """Scores finished runs, appends their rows to disk, and writes the report. Thread-safe."""

    def __init__(
        self,
        derived: Derived,
        calibrations: Mapping[str, Calibration],
        planned: Sequence[PlannedRun],
        amend: Callable[[Row], Row] = lambda row: row,
    ) -> None:
        self._derived, self._calibrations, self._planned = derived, calibrations, planned
        self._context, self._amend = derived.context, amend
        self._folder = self._context.execution.folder
        self._reviews = Reviews(self._folder)
        self._manuals = ManualSizes(self._context)
        self._adding = threading.Lock()
        self._rows: dict[str, Row] = {}
        self.unscored: list[StoredRun] = []
        """Finished runs that had a score missing when the build began."""
        for run in planned:
            if run.stored and run.finished:
                read = partial(self._row, run.stored)
                if run.cell.scenario in calibrations and (row := derived.if_stored(read)):
                    self._rows[run.key] = row
                else:
                    self.unscored.append(run.stored)

    @property
    def rows(self) -> list[Row]:
        return sorted(self._rows.values(), key=lambda row: row_order(self._context.campaign, row))

    def withdraw_report(self) -> None:
        """Delete the report before new work starts, so a killed build leaves no stale number."""
        for name in (SEAL, SUMMARY, REPORT):
            (self._folder / name).unlink(missing_ok=True)
        withdraw_site((self._folder / SITE).parent, self.rows)
        self._write_rows()

    def add(self, run: StoredRun) -> Row:
        """Score a finished run, and append its row."""
        row = self._row(run, self._derived)
        line = f"{row.model_dump_json()}\n".encode()
        with self._adding, (self._folder / ROWS).open("ab", buffering=0) as file:
            self._rows[run.record.key] = row
            end = file.tell()
            if file.write(line) != len(line):
                # A full disk takes what fits, which would leave half a row.
                file.truncate(end)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), file.name)
        return row

    def leave_out(self, cells: Collection[Cell]) -> None:
        """Take out of the plan the runs that an early stop spares."""
        self._planned = [run for run in self._planned if run.cell not in cells]

    def summary(self, logs: Path | None = None) -> Summary:
        """Analyse the rows so far. Call it only while no run is under way."""
        context = self._context
        context.execution.sort_runs()
        pins = resolved(context.provisioner.lock, context.environment.platform)
        warnings = [text for each in self._calibrations.values() for text in each.warnings]
        summary = summarize(context, self._planned, self.rows, pins, warnings)
        return with_leaderboard(summary, context, self.rows, pins, logs=logs or self._folder)

    def write(self, logs: Path | None = None) -> Summary:
        """Write the rows, summary, report, site and seal. Test logs are quoted from `logs`."""
        context, summary = self._context, self.summary(logs)
        lock = context.provisioner.lock
        self._write_rows()
        _write_bytes(self._folder / SUMMARY, to_json(summary, indent=1) + b"\n")
        write_text(self._folder / REPORT, report(summary, self.rows))
        write_lock(self._folder / "pins.lock.json", lock)
        for run in self._planned:
            if run.control and run.cell.repetition == 1:
                name = f"controls/{run.cell.scenario}/{run.cell.arm}.md"
                write_text(self._folder / name, run.control)
        site = (self._folder / SITE).parent
        local = Edition(logs or self._folder)
        pages = write_site(
            context.campaign, context.execution, summary, self.rows, local, target=site
        )
        _write_seal(self._folder, pages)
        return summary

    def _row(self, run: StoredRun, derived: Derived) -> Row:
        campaign, name = self._context.campaign, run.record.scenario
        course = Course.of(run, campaign.arms[run.record.arm].spec.owns)
        score = score_run(derived, campaign.scenarios[name], self._calibrations[name], course)
        row = row_of(campaign, run, score, self._manuals.tokens(run))
        funnel = funnel_of(derived, campaign.scenarios[name].spec.trace_eval, run)
        card = card_of(derived, self._calibrations[name], run, score, self._reviews)
        if funnel or card:
            row = row.model_copy(update={"funnel": funnel, "rubric": card})
        if (prediction := campaign.scenarios[name].spec.prediction) and not row.total:
            row = with_grade(row, self._context.execution, run, prediction, course.owns)
        model, builds = run.record.model, self._context.execution.builds
        price = self._context.provisioner.lock.inputs.models.get(model, "")
        used = (builds[a.start.build] for a in run.attempts if a.start.build in builds)
        if old := {build.pins.get(f"model {model}", price) for build in used} - {price}:
            row.flags["old-price"] = (
                f"Its cost was counted at another price than today's: {min(old)}."
            )
        return self._amend(row)

    def _write_rows(self) -> None:
        _write_bytes(self._folder / ROWS, b"".join(to_json(row) + b"\n" for row in self.rows))


def write_text(path: Path, text: str) -> None:
    """Write a file atomically, unless it has this text already."""
    _write_bytes(path, text.encode(errors="replace"))


def _write_bytes(path: Path, content: bytes) -> None:
    if not path.is_file() or sha256_of(path) != hashlib.sha256(content).hexdigest():
        write_atomically(path, content, durable=False)
