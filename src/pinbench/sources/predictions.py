"""Handing runs to SWE-bench's harness as predictions, and taking its grades back."""

import json
import os
import re
import shlex
import subprocess
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.analysis.graded import Submission
from pinbench.errors import RefusedError, count
from pinbench.reporting.stored import Stored
from pinbench.sources.draft import scenario_name
from pinbench.sources.grader_reports import (
    Sent,
    faults_in_reports,
    grades_in_logs,
    grades_in_reports,
)
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import load_campaign
from pinbench.store.execution import Execution
from pinbench.store.files import write_atomically
from pinbench.store.grades import Grade, grade_of, keep_grade
from pinbench.store.keys import digest
from pinbench.store.outputs import Outputs
from pinbench.store.patches import patch
from pinbench.store.records import write_record

_STANDARD_ERROR = 2


@dataclass(frozen=True)
class _Batch:
    """The predictions of one model, arm and repetition: the harness takes one for each instance."""

    name: str
    dataset: str
    patches: Sequence[tuple[Submission, str]]

    @property
    def content(self) -> bytes:
        lines = (
            {"instance_id": each.instance_id, "model_name_or_path": self.name, "model_patch": text}
            for each, text in self.patches
        )
        return "".join(f"{json.dumps(line)}\n" for line in lines).encode()

    @property
    def run_id(self) -> str:
        """The harness reuses the results of a run id, whatever the patches are by then."""
        return f"pinbench-{digest([self.dataset, self.content.decode()])[:16]}"

    def write(self, path: Path, folder: Path) -> None:
        sent = Sent(patches={each.instance_id: each.key for each, text in self.patches if text})
        write_record(folder / "sent" / f"{self.run_id}.json", sent)
        write_atomically(path, self.content)


def finish(
    workspace: Path, campaign: str, *, grader: str | None, reports: Sequence[Path] = ()
) -> list[str]:
    """Write the predictions of the current rows, and keep every grade that can be had for them.

    Gives the lines to show. The grades reach the rows with the next `report`, which the caller
    runs. `reports` are further folders in which the official harness was run.
    """
    command = grader_command(grader) if grader is not None else None
    outputs, lines = Outputs.of(workspace, campaign), list[str]()
    with outputs.locked():
        execution = outputs.current()
        batches = _batches(load_campaign(workspace, campaign), execution)
        folder = outputs.folder.absolute() / "predictions" / str(execution.number)
        files = {folder / f"predictions-{batch.name}.jsonl": batch for batch in batches}
        for stale in set(folder.glob("predictions-*.jsonl")) - files.keys():
            stale.unlink()
        for path, batch in files.items():
            batch.write(path, folder)
        searched = list(dict.fromkeys([folder, workspace, Path.cwd(), *reports]))
        for path, batch in files.items():
            _collect(execution, batch, folder, searched)
            if command and (waiting := _waiting(execution, batch)).patches:
                lines += _grade(command, waiting, folder)
                _collect(execution, batch, folder, searched)
            _settle_empty(execution, batch, is_asked=command is not None)
            lines += _state(execution, batch, path)
        if any(_waiting(execution, batch).patches for batch in batches):
            lines += faults_in_reports(folder / "sent", searched)
    return lines


def grader_command(grader: str) -> list[str]:
    """Its words. No shell reads them, so no path that is filled in can become a command."""
    try:
        words = shlex.split(grader)
    except ValueError as error:
        raise RefusedError(f"The grader's command cannot be read: {error}.") from None
    if not words:
        raise RefusedError("The grader's command is empty.")
    return words


def _batches(campaign: Campaign, execution: Execution) -> list[_Batch]:
    runs = {run.record.id: run for run in execution.runs.values()}
    cells = defaultdict(list)
    for row in Stored(execution).rows:
        scenario, arm = campaign.scenarios.get(row.scenario), campaign.arms.get(row.arm)
        if scenario and arm and (spec := scenario.spec.prediction):
            work = Submission.of(execution, runs[row.run], spec, arm.spec.owns)
            cell = row.model, row.arm, row.repetition, spec.dataset
            cells[cell].append((work, _text_of(execution, work)))
    plain = {cell: scenario_name("{}.{}.{}".format(*cell)) for cell in cells}
    uses = Counter(name.lower() for name in plain.values())
    return [
        _Batch(name if uses[name.lower()] == 1 else f"{name}-{digest(c)[:8]}", c[-1], cells[c])
        for c, name in plain.items()
    ]


def _text_of(execution: Execution, work: Submission) -> str:
    text = patch(
        execution.snapshots, work.seed, work.final, lambda path: path not in work.paths, utf8=True
    ).decode()
    return text if re.search(r"(?m)^diff --git ", text) else ""


def _verdict(execution: Execution, work: Submission) -> str | None:
    grade = grade_of(execution, work.key)
    return grade.verdict if grade else None


def _waiting(execution: Execution, batch: _Batch) -> _Batch:
    patches = [
        (work, text)
        for work, text in batch.patches
        if text and _verdict(execution, work) in (None, "error")
    ]
    return _Batch(batch.name, batch.dataset, patches)


def _collect(execution: Execution, batch: _Batch, folder: Path, searched: Sequence[Path]) -> None:
    waiting = _waiting(execution, batch).patches
    keys = {work.key for work, _ in waiting}
    found = [*grades_in_reports(folder / "sent", searched), *grades_in_logs(waiting, searched)]
    # The logs come last and so win, since they say more. No error hides a verdict.
    found.sort(key=lambda grade: grade.verdict != "error")
    for grade in {grade.patch: grade for grade in found if grade.patch in keys}.values():
        keep_grade(execution, grade)


def _grade(command: Sequence[str], batch: _Batch, folder: Path) -> list[str]:
    """The grader is the user's own program and needs their Docker, so it runs on the host."""
    values = {
        "predictions": str(folder / "sent" / f"{batch.run_id}.jsonl"),
        "run_id": batch.run_id,
        "dataset": batch.dataset,
        "report": str(folder / f"{batch.name}.{batch.run_id}.json"),
    }
    batch.write(Path(values["predictions"]), folder)
    fields = re.compile(rf"\{{({'|'.join(values)})}}")
    argv = [fields.sub(lambda match: values[match[1]], word) for word in command]
    variables = os.environ | {f"PINBENCH_{name.upper()}": values[name] for name in values}
    try:
        ended = subprocess.run(
            argv, stdin=subprocess.DEVNULL, stdout=_STANDARD_ERROR, env=variables
        )
    except OSError as error:
        return [f"The grader {argv[0]} could not be started: {error.strerror}."]
    return [f"The grader exited with {ended.returncode} on {batch.name}."] * bool(ended.returncode)


def _settle_empty(execution: Execution, batch: _Batch, *, is_asked: bool) -> None:
    """An empty patch needs no grader. But counted before the others, it would read as 0%."""
    others = {_verdict(execution, work) for work, text in batch.patches if text}
    if others - {None, "error"} or (is_asked and not others):
        for work in (work for work, text in batch.patches if not text):
            empty = Grade(
                patch=work.key,
                instance_id=work.instance_id,
                verdict="unresolved",
                detail="its patch is empty",
            )
            keep_grade(execution, empty)


def _state(execution: Execution, batch: _Batch, path: Path) -> list[str]:
    verdicts = Counter(_verdict(execution, work) for work, _ in batch.patches)
    words = {
        "resolved": "resolved",
        "unresolved": "not resolved",
        "error": "not graded for an error of the grader",
        None: "not graded",
    }
    tally = ", ".join(f"{verdicts[kind]} {words[kind]}" for kind in words if verdicts[kind])
    lines = [f"{path}: {count(len(batch.patches), 'prediction')}, {tally}."]
    if _waiting(execution, batch).patches:
        harness = ["python", "-m", "swebench.harness.run_evaluation", "--dataset_name"]
        harness += [batch.dataset, "--predictions_path", str(path), "--run_id", batch.run_id]
        lines.append(f"  To grade: {shlex.join(harness)}")
        lines.append("  Then run pinbench again as before, from the same folder.")
    return lines
