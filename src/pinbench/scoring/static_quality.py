"""M-Q2: each indicator of the code that a run wrote, as a node of its own."""

from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.scoring.derived import Derived
from pinbench.scoring.outline import Outline
from pinbench.scoring.quality.protocol import Coverage, Duplication, Lint, QualityJob
from pinbench.scoring.quality.registry import QUALITY
from pinbench.store.keys import digest
from pinbench.store.records import Record
from pinbench.store.room import FullDiskError, watched
from pinbench.store.usage import Part


class QualityRecord(Record):
    """derived/quality/KEY.json: what one tool measured."""

    result: Lint | Duplication | Coverage


class Quality(Part):
    """The indicators, which are never combined. One is None if its tool failed."""

    lint: Lint | None = None
    duplication: Duplication | None = None
    coverage: Coverage | None = None
    """It runs the agent's own tests, so it alone may differ between two scorings."""


def quality_of(
    derived: Derived, scenario: str, final: str, outline: Outline
) -> tuple[Quality | None, list[str]]:
    """None if the run wrote no source file. Also gives the failures of the tools."""
    if not outline.measured:
        return None, []
    results, failures = {}, []
    for name in QUALITY:
        try:
            results[name] = _measure(derived, name, scenario, final, outline)
        except (StoppedError, RefusedError, FullDiskError):
            raise
        except PinbenchError as error:
            # Code that breaks a tool must not cost its run the other scores.
            failures.append(f"Its {name} was not measured: {str(error)[:300]}")
    return Quality.model_validate(results), failures


def _measure(derived: Derived, name: str, scenario: str, final: str, outline: Outline) -> Part:
    bench, scorer = derived.bench, QUALITY[name]
    runs_the_project = name == "coverage"
    roles = [f"scenario/{scenario}"] if runs_the_project else []
    tree = final if runs_the_project else None
    key = digest([scorer.version, derived.tools_key(name, *roles), outline.measured, tree])

    def make() -> QualityRecord:
        tools = bench.equipment.tools(*roles, f"scorer/{name}")
        with bench.scratch() as project, bench.scratch() as scratch, watched(project) as room:
            bench.execution.snapshots.restore(final, project)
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
            result, log = scorer.run(job)
            room.check(log)
        derived.keep_log(key, log)
        return QualityRecord.model_validate({"result": result})

    return derived.get("quality", key, QualityRecord, make).result
