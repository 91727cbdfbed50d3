"""Measuring the quality of a run's code (M-Q2), and outlining its final files (M-R2, M-R3)."""

import re
from dataclasses import astuple

from pydantic import Field

from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.scoring.checks.files import TreeFiles
from pinbench.scoring.derived import Course, Derived
from pinbench.scoring.quality.protocol import (
    QUALITY_LIMIT,
    Coverage,
    Duplication,
    LimitError,
    Lint,
    MissingToolError,
    QualityJob,
    is_measured,
)
from pinbench.scoring.quality.tools import QUALITY
from pinbench.scoring.typescript import interface
from pinbench.store.disk_space import FullDiskError, watched
from pinbench.store.records import Record, digest
from pinbench.store.snapshots import printable
from pinbench.store.usage import Part

_VERSION = 3

_GENERATED = re.compile(
    r"(^|/)(node_modules|dist|build|coverage)/|\.tsbuildinfo$|\.lockb?$"
    r"|(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum)$"
)


class Outline(Record):
    """derived/outlines/KEY.json: the files and exported declarations of a final snapshot."""

    measured: dict[str, str]
    """The source files that the run added or changed, each with its blob's id."""
    paths: list[str]
    """Every file except the set-up's, generated ones and ignored ones."""
    interface: list[tuple[str, str]]
    """The file and the signature of each exported declaration in `paths`."""
    interface_not_measured: str | None = None
    """Why `interface` is empty: the limit that the code exceeds."""


def outline_key(course: Course) -> str:
    versions = [_VERSION, interface.VERSION]
    return digest(["outline", versions, course.seed, course.trees[0], course.final, course.owns])


def outline_of(derived: Derived, course: Course, final: str) -> Outline:
    def make() -> Outline:
        snapshots = derived.context.execution.snapshots
        is_ignored = course.is_ignored(derived)
        seed, files = TreeFiles(snapshots, course.seed), TreeFiles(snapshots, final, is_ignored)
        set_up, is_harness_file = course.set_up_paths(derived), course.is_harness_file(derived)
        paths = sorted(
            path
            for path in snapshots.files(final)
            if not (path in set_up or _GENERATED.search(path) or is_ignored(path))
        )
        entries, not_measured = interface.measure_interface(files, paths)
        return Outline(
            measured={
                path: blob
                for path, blob in files.blobs.items()
                # A name that is not UTF-8 cannot be given to the tools.
                if is_measured(path) and printable(path) == path
                if seed.blobs.get(path) != blob and not is_harness_file(path)
            },
            paths=[printable(path) for path in paths],
            interface=entries,
            interface_not_measured=not_measured,
        )

    return derived.get("outlines", outline_key(course), Outline, make)


class QualityRecord(Record):
    """derived/quality/KEY.json: what one quality tool measured."""

    result: Lint | Duplication | Coverage | None
    not_measured: str | None = None
    """Why there is no result: the limit that the code exceeds, or a missing test runner."""
    tool_ran_out: bool = False
    """Whether that limit is the tool's time or memory, which another machine may not reach."""


class Quality(Part):
    """A run's code quality indicators, which are never combined. None means not measured."""

    lint: Lint | None = None
    duplication: Duplication | None = None
    coverage: Coverage | None = None
    """Coverage runs the agent's own tests, so it alone may differ between two scorings."""
    not_measured: dict[str, str] = Field(default_factory=dict)
    """The reason, for each indicator that was not measured."""


def quality_of(
    derived: Derived, scenario: str, final: str, outline: Outline
) -> tuple[Quality | None, list[str]]:
    """Return a run's code quality (None if it wrote no source), and each tool's failure.

    A failure is not stored, so the next build tries that tool again.
    """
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
    context, scorer = derived.context, QUALITY[name]
    runs_the_project = name == "coverage"
    roles = [f"scenario/{scenario}"] if runs_the_project else []
    tree = final if runs_the_project else None
    versions = [scorer.version, astuple(QUALITY_LIMIT), derived.tools_key(name, *roles)]
    key = digest([*versions, outline.measured, tree])

    def make() -> QualityRecord:
        files = TreeFiles(context.execution.snapshots, final)
        if reason := QUALITY_LIMIT.exceeded_by(files, outline.measured):
            return QualityRecord(result=None, not_measured=reason)
        tools = context.provisioner.tools(*roles, f"scorer/{name}")
        with context.scratch() as project, context.scratch() as scratch, watched(project) as room:
            if runs_the_project:
                context.execution.snapshots.restore(final, project)
            else:
                # Only the measured files, since the rest of a snapshot can be of any size.
                for path in outline.measured:
                    (project / path).parent.mkdir(parents=True, exist_ok=True)
                    (project / path).write_bytes(files[path])
            job = QualityJob(
                sandbox=context.scoring_sandbox(),
                workspace=project,
                files=sorted(outline.measured),
                scratch=scratch,
                scorer=context.frozen(context.campaign.scorers[name].files).root,
                mounts=tools.mounts,
                path=tools.path,
                stop=context.stop.is_set,
            )
            try:
                result, log = scorer.run(job)
            except (LimitError, MissingToolError) as error:
                room.check()
                ran_out = isinstance(error, LimitError)
                return QualityRecord(result=None, not_measured=str(error), tool_ran_out=ran_out)
            room.check(log)
        derived.keep_log(key, log)
        return QualityRecord.model_validate({"result": result})

    return derived.get("quality", key, QualityRecord, make)
