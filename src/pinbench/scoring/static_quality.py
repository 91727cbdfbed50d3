"""M-Q2: each indicator of the code that a run wrote, as a node of its own."""

from dataclasses import astuple
from pathlib import Path

from pydantic import Field

from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.scoring.checks.view import TreeFiles
from pinbench.scoring.derived import Derived
from pinbench.scoring.outline import Outline
from pinbench.scoring.quality.limits import QUALITY_LIMIT, LimitError
from pinbench.scoring.quality.protocol import Coverage, Duplication, Lint, QualityJob
from pinbench.scoring.quality.registry import QUALITY
from pinbench.store.keys import digest
from pinbench.store.records import Record
from pinbench.store.room import FullDiskError, watched
from pinbench.store.usage import Part


class QualityRecord(Record):
    """derived/quality/KEY.json: what one tool measured."""

    result: Lint | Duplication | Coverage | None
    not_measured: str | None = None
    """With no result: the limit that the code is past."""
    tool_ran_out: bool = False
    """Whether that limit is the tool's time or memory, which another machine may not reach."""


class Quality(Part):
    """The indicators, which are never combined. One is None if it was not measured."""

    lint: Lint | None = None
    duplication: Duplication | None = None
    coverage: Coverage | None = None
    """It runs the agent's own tests, so it alone may differ between two scorings."""
    not_measured: dict[str, str] = Field(default_factory=dict)
    """By indicator, the limit that the code is past."""


def quality_of(
    derived: Derived, scenario: str, final: str, outline: Outline
) -> tuple[Quality | None, list[str]]:
    """None if the run wrote no source file. Also gives the failures, which are tried again."""
    if not outline.measured:
        return None, []
    results, past_limit, failures = {}, {}, []
    for name in QUALITY:
        try:
            record = _measure(derived, name, scenario, final, outline)
        except (StoppedError, RefusedError, FullDiskError):
            raise
        except PinbenchError as error:
            # Code that breaks a tool must not cost its run the other scores.
            failures.append(f"Its {name} was not measured: {str(error)[:300]}")
        else:
            results[name] = record.result
            if record.not_measured:
                past_limit[name] = record.not_measured
    return Quality.model_validate({**results, "not_measured": past_limit}), failures


def _measure(
    derived: Derived, name: str, scenario: str, final: str, outline: Outline
) -> QualityRecord:
    bench, scorer = derived.bench, QUALITY[name]
    runs_the_project = name == "coverage"
    roles = [f"scenario/{scenario}"] if runs_the_project else []
    tree = final if runs_the_project else None
    versions = [scorer.version, astuple(QUALITY_LIMIT), derived.tools_key(name, *roles)]
    key = digest([*versions, outline.measured, tree])

    def make() -> QualityRecord:
        files = TreeFiles(bench.execution.snapshots, final)
        if reason := QUALITY_LIMIT.exceeded_by(files, outline.measured):
            return QualityRecord(result=None, not_measured=reason)
        tools = bench.equipment.tools(*roles, f"scorer/{name}")
        with bench.scratch() as project, bench.scratch() as scratch, watched(project) as room:
            if runs_the_project:
                bench.execution.snapshots.restore(final, project)
            else:
                _write_files(project, files, outline)
            job = QualityJob(
                sandbox=bench.scoring_sandbox(),
                workspace=project,
                files=sorted(outline.measured),
                scratch=scratch,
                scorer=bench.frozen(bench.campaign.scorers[name].files).root,
                mounts=tools.mounts,
                path=tools.path,
                stop=bench.stop.is_set,
            )
            try:
                result, log = scorer.run(job)
            except LimitError as error:
                room.check()
                return QualityRecord(result=None, not_measured=str(error), tool_ran_out=True)
            room.check(log)
        derived.keep_log(key, log)
        return QualityRecord.model_validate({"result": result})

    return derived.get("quality", key, QualityRecord, make)


def _write_files(project: Path, files: TreeFiles, outline: Outline) -> None:
    """Write only the measured files, since the rest of a snapshot can be of any size."""
    for path in outline.measured:
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_bytes(files[path])
