"""The `publish` command's work: labelling a result, and writing published/ whole or not at all."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import PinbenchError, RefusedError, count, first_few, listing
from pinbench.evidence.bundle import (
    copy_definitions,
    copy_derivations,
    copy_observations,
    copy_snapshots,
    patches,
    roots_of,
    trees_by_scenario,
)
from pinbench.evidence.exports import FORMATS
from pinbench.evidence.manifest import (
    MANIFEST,
    Publication,
    links_in,
    readme,
    write_archive,
    write_checksums,
)
from pinbench.evidence.secrets import keys_in, scan
from pinbench.report.results import REPORT, ROWS, SEAL, SUMMARY, write_text
from pinbench.report.rubric import pending_text
from pinbench.report.site.pages import Edition, write_site
from pinbench.running.context import Context
from pinbench.running.preflight import models_of
from pinbench.scoring.calibration import Calibration
from pinbench.scoring.derived import Derived
from pinbench.spec.campaign import is_scripted, without_agent
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.records import write_atomically
from pinbench.store.redaction import Redactor

INTERNAL: Final = "internal"
REVIEWABLE: Final = "reviewable"

_NO_NAMES = frozenset({"none", "unknown", "default"})
_MOST_NAMED = 5
_NO_TRANSCRIPTS = "It shows no transcript and no test's output. To show them, add transcripts=yes."


def reasons_against(
    context: Context, summary: Summary, gaps: Sequence[str], rows: Sequence[Row]
) -> list[str]:
    """List the reasons to label a result internal. `gaps` are the evidence's missing files."""
    reasons = [*_model_reasons(context)]
    reasons += [
        each.text
        for each in summary.analysis.deviations
        if each.kind in ("other-model", "not-interleaved")
    ]
    if left := summary.unfinished:
        reasons.append(
            f"No result yet for {len(left)} of {count(summary.planned_runs, 'run')}: "
            f"{_some(left, ', ')}."
        )
    if pending := pending_text(rows):
        reasons.append(pending)
    if gaps:
        reasons.append(f"The evidence is not complete: {_some(gaps, '; ')}.")
    return reasons


def _model_reasons(context: Context) -> Iterator[str]:
    models = models_of(context.campaign.spec)
    if any(each.agent.reads_solution for each in context.of_each_agent):
        yield "The agent copied the reference solution, and used no model."
    elif unnamed := [model for model in models if without_agent(model).lower() in _NO_NAMES]:
        yield f"The model is not named: the campaign calls it {_some(unnamed, ', ')}."
    if any(map(is_scripted, models)):
        yield "The model was scripted."


def _some(items: Sequence[str], between: str) -> str:
    return between.join(first_few(items, _MOST_NAMED))


PUBLISHED, EVIDENCE, ARCHIVE = "published", "evidence", "evidence.tar.gz"


def write_publication(
    derived: Derived,
    calibrations: Mapping[str, Calibration],
    summary: Summary,
    rows: Sequence[Row],
    *,
    environ: Mapping[str, str],
    holdout: Path | None,
    transcripts: bool = False,
) -> Publication:
    """Publish the report that was just written. A refusal leaves the last publication in place.

    The evidence always has the transcripts and the tests' output. The site has them only if asked.
    """
    context = derived.context
    target = context.execution.folder / PUBLISHED
    keys = keys_in(environ, context.campaign.spec.provider.key_variable)
    for provider in context.campaign.spec.providers.values():
        keys |= keys_in(environ, provider.key_variable)
    with context.scratch() as scratch:
        draft = scratch / PUBLISHED
        try:
            publication = _write(
                derived, calibrations, summary, rows, keys, holdout, draft, transcripts=transcripts
            )
        except PinbenchError as error:
            kept = f" The earlier {target} was left as it is." if target.exists() else ""
            kind = RefusedError if isinstance(error, RefusedError) else PinbenchError
            raise kind(f"{error}\nNothing was published.{kept}") from error
        write_checksums(draft / EVIDENCE)
        write_archive(draft / EVIDENCE, draft / ARCHIVE)
        write_checksums(draft)
        if target.exists():
            target.rename(scratch / "earlier")
        draft.rename(target)
    return publication


def outcome_text(publication: Publication, folder: Path) -> str:
    heading = f"{publication.campaign}, execution {publication.execution}, is {publication.label}"
    redacted = [f"A secret was replaced in the copy of {log}" for log in publication.redacted]
    lines = [
        listing(heading + (":" if publication.reasons else "."), publication.reasons),
        publication.notice,
        *redacted,
        f"The site: {folder / 'site/index.html'}",
        None if publication.transcripts else _NO_TRANSCRIPTS,
        f"The evidence of {count(len(publication.runs), 'run')}: {folder / ARCHIVE}",
    ]
    return "\n".join(filter(None, lines))


def _write(
    derived: Derived,
    calibrations: Mapping[str, Calibration],
    summary: Summary,
    rows: Sequence[Row],
    keys: Mapping[str, str],
    holdout: Path | None,
    draft: Path,
    *,
    transcripts: bool,
) -> Publication:
    context = derived.context
    campaign, execution, evidence = context.campaign, context.execution, draft / EVIDENCE
    copy = Execution(evidence / "outputs" / campaign.name / execution.folder.name)
    trees = trees_by_scenario(derived)
    roots = {tree: f"a snapshot of {name}" for name, own in trees.items() for tree in own}
    roots |= roots_of(execution)

    copy_definitions(campaign, context.provisioner.lock, evidence, holdout)
    gaps = copy_observations(execution, copy.folder)
    copy_snapshots(execution.snapshots, roots, copy.folder / "snapshots.git")
    redactor = Redactor(keys.values())
    missing, redacted = copy_derivations(execution, calibrations, trees, redactor, copy.folder)
    _copy_report(campaign, execution, copy)
    for name, content in patches(campaign, copy):
        write_atomically(evidence / name, content, durable=False)

    reasons = reasons_against(context, summary, [*gaps, *missing], rows)
    label = INTERNAL if reasons else REVIEWABLE
    # From the copy, so that the pages can show nothing that the evidence lacks or has redacted.
    edition = Edition(copy.folder if transcripts else None, is_published=True, reasons=reasons)
    write_site(campaign, copy, summary, rows, edition, target=draft / "site")
    # Not in the execution's own site/, where the next `report` would take the label off.
    shutil.copytree(draft / "site", evidence / "site")
    for each in FORMATS.values():
        write_text(draft / each.file, each.write(summary, rows, label, reasons))

    def describe(harmless: list[str]) -> Publication:
        publication = Publication(
            campaign=campaign.name,
            execution=execution.number,
            label=label,
            reasons=reasons,
            notice=summary.notice,
            runs=[run.record.id for run in copy.runs.values()],
            superseded=[each.run for each in summary.superseded],
            holdouts=sorted(name for name, each in campaign.scenarios.items() if each.holdout),
            redacted=redacted,
            harmless=harmless,
            links=links_in(evidence),
            transcripts=transcripts,
        )
        fields = json.dumps(publication.model_dump(mode="json"), indent=1)
        write_text(evidence / MANIFEST, f"{fields}\n")
        write_text(evidence / "README.md", readme(publication, in_bundle=True))
        write_text(draft / "README.md", readme(publication, in_bundle=False))
        return publication

    # Twice, so that the scan reads all of the description but the fingerprints that it adds.
    describe([])
    allowed = campaign.workspace / "pins" / f"{campaign.name}.harmless.txt"
    return describe(scan(draft, copy.snapshots.objects, roots, keys, allowed))


def _copy_report(campaign: Campaign, execution: Execution, copy: Execution) -> None:
    controls = [f"controls/{each}/{arm}.md" for each in campaign.scenarios for arm in campaign.arms]
    for name in (ROWS, SUMMARY, REPORT, SEAL, "pins.lock.json", *controls):
        if name not in controls or (execution.folder / name).is_file():
            content = (execution.folder / name).read_bytes()
            write_atomically(copy.folder / name, content, durable=False)
