"""The last step of `verify`: comparing the stored results with the recomputed ones."""

import json
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.evidence.bundle import patches
from pinbench.evidence.findings import Findings, changed_fields, changes_since
from pinbench.evidence.manifest import MANIFEST, Publication, readme
from pinbench.evidence.publish import INTERNAL, REVIEWABLE, reasons_against
from pinbench.evidence.replay import Fields, Replay, logs_of, rows_that_follow, stored_rows
from pinbench.evidence.schemas import STORED
from pinbench.report.results import REPORT, ROWS, SUMMARY
from pinbench.report.site.pages import Edition, unstamped, write_site
from pinbench.scoring.quality.protocol import Coverage
from pinbench.scoring.static_quality import QualityRecord
from pinbench.store.execution import is_stray
from pinbench.store.records import read_derivation

_ROW_CONTRACT = (
    *("run", "scenario", "collection", "category", "arm", "model", "repetition", "outcome"),
    *("interventions", "cost_usd", "cost_is_bound", "final_tree"),
)
_SUMMARY_CONTRACT = ("campaign", "execution", "scripted", "planned_runs", "scored_runs", "spending")
"""The fields of a row and of the summary that must be the same in every release."""

_ROW_SCORES = ("passed", "total", "violations")
"""Fields that a later release may correct. Their stored values must agree with the scores."""

# The paths of derivations, which change with a scorer's version although its result does not.
_DERIVATION = re.compile(r"derived/\w+/[0-9a-f]{64}\.\w+")


def compare_execution(replay: Replay, *, in_bundle: bool) -> None:
    """Compare the stored scores, rows, summary, report and site with the recomputed ones."""
    findings, stored, made = replay.findings, replay.stored.folder, replay.context.execution.folder
    _compare_derivations(replay, in_bundle)
    _compare_rows(replay)
    summary = json.loads((made / SUMMARY).read_bytes())
    _compare_fields(findings, SUMMARY, replay.summary, summary, _SUMMARY_CONTRACT)
    names = {REPORT, *_files(made, "controls")}
    if not in_bundle or (stored / "site").exists():
        names |= _files(made, "site") | _files(stored, "site")
    for name in names:
        _compare_file(findings, name, _read(stored / name), _read(made / name))


def compare_bundle(replay: Replay, summary: Summary, bundle: Path, claimed: Publication) -> None:
    """Compare a bundle's label, site, README and patches with recomputed ones."""
    context, findings, reasons = replay.context, replay.findings, claimed.reasons
    campaign, execution, rows = context.campaign, context.execution, replay.results.rows
    facts = {
        "campaign": campaign.name,
        "execution": execution.number,
        "runs": [run.record.id for run in execution.runs.values()],
        "superseded": [each.run for each in summary.superseded],
        "label": INTERNAL if reasons else REVIEWABLE,
    }
    if change := changed_fields(claimed.model_dump(include=set(facts)), facts):
        findings.differs(MANIFEST, change)
    for reason in set(reasons_against(context, summary, (), rows)) - set(reasons):
        report = findings.differs_in_this_release if reasons else findings.differs
        report(MANIFEST, f"it omits a reason to label the result internal: {reason}")
    with context.scratch() as made:
        logs = replay.stored.folder if claimed.transcripts else None
        edition = Edition(logs, is_published=True, reasons=reasons)
        write_site(campaign, execution, summary, rows, edition, target=made / "site")
        for name in _files(made, "site") | _files(bundle, "site"):
            _compare_file(findings, name, _read(bundle / name), _read(made / name))
    text = readme(claimed, in_bundle=True).encode(errors="replace")
    _compare_file(findings, "README.md", _read(bundle / "README.md"), text)
    left = _files(bundle, "patches")
    for place, content in patches(campaign, execution):
        left.discard(place)
        _compare_file(findings, place, _read(bundle / place), content)
    for place in left:
        _compare_file(findings, place, b"", None)


def _compare_derivations(replay: Replay, in_bundle: bool) -> None:
    findings, stored, made = replay.findings, replay.stored.folder, replay.context.execution.folder
    kept, fresh = (
        {name for name in _files(folder, "derived") if name.endswith(".json")}
        for folder in (stored, made)
    )
    kept -= {f"derived/scores/{key}.json" for key in replay.tested}
    for name in kept & fresh:
        # As records, not bytes: an earlier release wrote no field that was added since.
        model = next(model for pattern, model in STORED.values() if Path(name).match(pattern))
        old, new = (read_derivation(folder / name, model) for folder in (stored, made))
        varies = isinstance(new, QualityRecord) and isinstance(new.result, Coverage)
        # The first pass has named one that cannot be read.
        if old and new and old != new and not varies:
            sides = (record.model_dump(mode="json") for record in (old, new))
            findings.differs(name, changed_fields(*sides))
    if unused := kept - fresh:
        findings.unchecked.append(
            f"{count(len(unused), 'derived record')} that no current result "
            "needs. Only their schema and checksum were checked."
        )
    if not findings.other_release:
        # Only `verify` makes retries. A row names every other score, except those of a hold-out.
        logs = {log for row in replay.rows for _, log in logs_of(row)}
        named = {log.replace("logs/", "scores/").replace(".txt", ".json") for log in logs}
        others = {name for name in fresh if not name.startswith(("derived/sc", "derived/q"))}
        for name in named | others | (set() if in_bundle else logs):
            if not (stored / name).is_file():
                findings.differs(name, "it is missing")


def _compare_rows(replay: Replay) -> None:
    findings, rows = replay.findings, stored_rows(replay.context.execution)
    stored, made = ({row["run"]: row for row in side} for side in (replay.rows, rows))
    if len(stored) != len(replay.rows):
        findings.differs(ROWS, "a run has more than one row")
    may_change = rows_that_follow(replay.rows, replay.stored) if findings.other_release else ()
    for run in stored.keys() | made.keys():
        place = f"{ROWS}, {run}"
        if run not in stored:
            findings.differs(place, "this run has no row")
        elif run not in made:
            findings.differs(place, "this row belongs to no current run")
        else:
            contract = _ROW_CONTRACT if run in may_change else (*_ROW_CONTRACT, *_ROW_SCORES)
            _compare_fields(findings, place, stored[run], made[run], contract)


def _compare_fields(
    findings: Findings, place: str, stored: Fields, made: Fields, contract: Sequence[str]
) -> None:
    """Record differing fields. Those outside `contract` may differ after a change of release."""
    describe = changes_since if findings.other_release else changed_fields
    if findings.other_release:
        made = {name: made[name] for name in contract} | _as_stored(made, stored)
    sides = ({name: side.get(name) for name in contract} for side in (stored, made))
    if change := changed_fields(*sides):
        findings.differs(place, change)
    elif change := describe(stored, made):
        findings.differs_in_this_release(place, change)


def _as_stored(made: Any, stored: object) -> Any:
    """Make a new JSON value comparable to an old one: drop new fields, keep old derived paths."""
    if all(isinstance(side, str) and _DERIVATION.fullmatch(side) for side in (made, stored)):
        return stored
    if isinstance(made, dict) and isinstance(stored, dict):
        return {key: _as_stored(made[key], stored[key]) for key in made if key in stored}
    if isinstance(made, list) and isinstance(stored, list) and len(made) == len(stored):
        return list(map(_as_stored, made, stored))
    return made


def _compare_file(findings: Findings, place: str, stored: bytes | None, made: bytes | None) -> None:
    if stored is None:
        what = "it is missing"
    elif made is None:
        what = "recomputing does not produce this file"
    # A page's stamp changes with the release, so its content is compared first.
    elif (old := unstamped(stored)) != (new := unstamped(made)):
        pairs = enumerate(zip_longest(old.split(b"\n"), new.split(b"\n")), 1)
        line = next(number for number, (ours, theirs) in pairs if ours != theirs)
        line += stored.count(b"\n") - old.count(b"\n")
        what = f"it differs from the recomputed file, first in line {line}"
    elif stored != made and not findings.other_release:
        what = "the hash of its inputs differs from the recomputed one"
    else:
        return
    if findings.other_release:
        findings.rewritten.add(place)
    else:
        findings.differs(place, what)


def _files(folder: Path, inside: str) -> set[str]:
    paths = filter(Path.is_file, (folder / inside).rglob("[!.]*"))
    names = (path.relative_to(folder) for path in paths)
    return {name.as_posix() for name in names if not is_stray(name)}


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
