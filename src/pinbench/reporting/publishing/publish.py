"""Writing published/: all of it, or none."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import PinbenchError, RefusedError, count, listing
from pinbench.reporting.exports.formats import FORMATS, Source
from pinbench.reporting.publishing.definitions import copy_definitions
from pinbench.reporting.publishing.gate import INTERNAL, REVIEWABLE, reasons_against
from pinbench.reporting.publishing.manifest import MANIFEST, Publication, readme
from pinbench.reporting.publishing.records import copy_observations
from pinbench.reporting.publishing.scan import scan
from pinbench.reporting.publishing.scores import copy_derivations, trees_by_scenario
from pinbench.reporting.publishing.sealing import links_in, write_archive, write_checksums
from pinbench.reporting.publishing.secrets import keys_in
from pinbench.reporting.publishing.trees import copy_snapshots, patches_of
from pinbench.reporting.results import REPORT, ROWS, SUMMARY
from pinbench.reporting.seal import SEAL
from pinbench.reporting.site.write import write_site
from pinbench.scoring.calibration import Calibration
from pinbench.scoring.derived import Derived
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.files import write_atomically
from pinbench.store.redaction import Redactor

PUBLISHED, EVIDENCE, ARCHIVE = "published", "evidence", "evidence.tar.gz"


def write_publication(
    derived: Derived,
    calibrations: Mapping[str, Calibration],
    summary: Summary,
    rows: Sequence[Row],
    *,
    environ: Mapping[str, str],
    holdout: Path | None,
) -> Publication:
    """Publish the report that has just been written. A refusal leaves the last one in place."""
    bench = derived.bench
    target = bench.execution.folder / PUBLISHED
    keys = keys_in(environ, bench.campaign.spec.provider.key_variable)
    for provider in bench.campaign.spec.providers.values():
        keys |= keys_in(environ, provider.key_variable)
    with bench.scratch() as scratch:
        draft = scratch / PUBLISHED
        try:
            publication = _write(derived, calibrations, Source(summary, rows), keys, holdout, draft)
        except PinbenchError as error:
            kept = f" {target} is from an earlier time, and was left as it is." * target.exists()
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
        f"The evidence of {count(len(publication.runs), 'run')}: {folder / ARCHIVE}",
    ]
    return "\n".join(filter(None, lines))


def _write(
    derived: Derived,
    calibrations: Mapping[str, Calibration],
    source: Source,
    keys: Mapping[str, str],
    holdout: Path | None,
    draft: Path,
) -> Publication:
    bench, summary, rows = derived.bench, source.summary, source.rows
    campaign, execution, evidence = bench.campaign, bench.execution, draft / EVIDENCE
    copy = Execution(evidence / "outputs" / campaign.name / execution.folder.name)
    trees = trees_by_scenario(derived)
    roots = _named_roots(execution, trees)

    copy_definitions(campaign, bench.equipment.lock, evidence, holdout)
    gaps = copy_observations(execution, copy.folder)
    copy_snapshots(execution.snapshots, roots, copy.folder / "snapshots.git")
    scores = copy_derivations(execution, calibrations, trees, Redactor(keys.values()), copy.folder)
    _copy_report(campaign, execution, copy)
    _write_patches(campaign, copy, evidence / "patches")

    reasons = reasons_against(bench, summary, [*gaps, *scores.gaps], rows)
    label = INTERNAL if reasons else REVIEWABLE
    # From the copy, so that the pages can show nothing that the evidence lacks or has redacted.
    shown = label if reasons else None
    write_site(campaign, copy, summary, rows, target=draft / "site", label=shown, reasons=reasons)
    # Not in the execution's own site/, where the next `report` would take the label off.
    shutil.copytree(draft / "site", evidence / "site")
    for each in FORMATS.values():
        _write_text(draft / each.file, each.write(Source(summary, rows, label, reasons)))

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
            redacted=scores.redacted,
            harmless=harmless,
            links=links_in(evidence),
        )
        fields = json.dumps(publication.model_dump(mode="json"), indent=1)
        _write_text(evidence / MANIFEST, f"{fields}\n")
        _write_text(evidence / "README.md", readme(publication, in_bundle=True))
        _write_text(draft / "README.md", readme(publication, in_bundle=False))
        return publication

    # Twice, so that the scan reads all of the description but the fingerprints that it adds.
    describe([])
    allowed = campaign.workspace / "pins" / f"{campaign.name}.harmless.txt"
    return describe(scan(draft, copy.snapshots.objects, roots, keys, allowed))


def _named_roots(execution: Execution, trees: Mapping[str, set[str]]) -> dict[str, str]:
    """Every tree to publish, with the name that a message gives it."""
    roots = {tree: f"a snapshot of {name}" for name, own in trees.items() for tree in own}
    for run in execution.runs.values():
        for number, step in reversed([*enumerate(run.snapshots)]):
            roots[step.tree] = f"{run.record.id}, step {number}"
            if step.history:
                roots[step.history] = f"{run.record.id}, .git of step {number}"
    return roots


def _copy_report(campaign: Campaign, execution: Execution, copy: Execution) -> None:
    controls = [f"controls/{each}/{arm}.md" for each in campaign.scenarios for arm in campaign.arms]
    for name in (ROWS, SUMMARY, REPORT, SEAL, "pins.lock.json", *controls):
        if name not in controls or (execution.folder / name).is_file():
            content = (execution.folder / name).read_bytes()
            write_atomically(copy.folder / name, content, durable=False)


def _write_patches(campaign: Campaign, execution: Execution, target: Path) -> None:
    for run in execution.runs.values():
        arm = campaign.arms.get(run.record.arm)
        for name, content in patches_of(execution.snapshots, run, arm.spec.owns if arm else ()):
            write_atomically(target / run.record.id / name, content, durable=False)


def _write_text(path: Path, text: str) -> None:
    write_atomically(path, text.encode(errors="replace"), durable=False)
