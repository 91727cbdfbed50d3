"""Handing runs to SWE-bench's harness as predictions, and reading its grades back.

A grade counts only if it is tied to a known patch.
"""

import json
import os
import re
import shlex
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.analysis.rows import Submission
from pinbench.drafts.draft import scenario_name
from pinbench.errors import RefusedError, count
from pinbench.report.stored import Stored
from pinbench.spec.folder import is_litter
from pinbench.spec.loaded import Campaign
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import as_object, check_spelling, decoded, parse_json
from pinbench.spec.workspace import load_campaign
from pinbench.store.execution import Execution, OutsideGrade, Verdict, grade_of, keep_grade
from pinbench.store.outputs import Outputs
from pinbench.store.records import Record, digest, read_derivation, write_atomically, write_record
from pinbench.store.snapshots import patch

_ENVIRONMENT = "the grader's environment failed"
_NO_RESULT = "the grader gave no result"
_TIMED_OUT = "the tests ran out of time"
_OUT_OF_MEMORY = "the tests ran out of memory"

# In this order, because the harness lists a failure of its environment as unresolved too.
_LISTS: dict[str, tuple[Verdict, str]] = {
    "infra_failure_ids": ("error", _ENVIRONMENT),
    "error_ids": ("error", _NO_RESULT),
    "unresolved_ids": ("unresolved", ""),
    "resolved_ids": ("resolved", ""),
}

_STANDARD_ERROR = 2


class Sent(Record):
    """The patch that a run id stood for, by instance. Stored as predictions/N/sent/RUN_ID.json."""

    patches: dict[str, str]


@dataclass(frozen=True)
class _Batch:
    """One predictions file: the patches of one model, arm and repetition, one per instance."""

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
        """An id that changes with the patches, since SWE-bench reuses the results of a run id."""
        return f"pinbench-{digest([self.dataset, self.content.decode()])[:16]}"

    def write(self, path: Path, folder: Path) -> None:
        sent = Sent(patches={each.instance_id: each.key for each, text in self.patches if text})
        write_record(folder / "sent" / f"{self.run_id}.json", sent)
        write_atomically(path, self.content)


def finish(
    workspace: Path, campaign: str, *, grader: str | None, reports: Sequence[Path] = ()
) -> list[str]:
    """Write the predictions of the current rows, and keep every grade that can be had for them.

    Return the lines to show. The grades reach the rows with the next `report`, which the caller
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
    """Split --grader into words. No shell reads them, so no filled-in path can be a command."""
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
    waiting = _waiting(execution, batch)
    keys = {work.key for work, _ in waiting.patches}
    found = [*grades_in_reports(folder / "sent", searched), *_grades_in_logs(waiting, searched)]
    # The logs come last and so win, since they say more. No error hides a verdict.
    found.sort(key=lambda grade: grade.verdict != "error")
    for grade in {grade.patch: grade for grade in found if grade.patch in keys}.values():
        keep_grade(execution, grade)


def _grade(command: Sequence[str], batch: _Batch, folder: Path) -> list[str]:
    """Run the user's grader on the host, since it needs their Docker, and return any errors."""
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
        code = subprocess.call(
            argv, stdin=subprocess.DEVNULL, stdout=_STANDARD_ERROR, env=variables
        )
    except OSError as error:
        return [f"The grader {argv[0]} could not be started: {error.strerror}."]
    return [f"The grader exited with {code} on {batch.name}."] if code else []


def _settle_empty(execution: Execution, batch: _Batch, *, is_asked: bool) -> None:
    """Grade empty patches as unresolved, but only once the others have grades.

    An empty patch needs no grader. Counted before the others, though, it would read as 0%.
    """
    others = {_verdict(execution, work) for work, text in batch.patches if text}
    if others - {None, "error"} or (is_asked and not others):
        for work in (work for work, text in batch.patches if not text):
            empty = OutsideGrade(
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
        "error": "not graded because the grader failed",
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


def grades_in_reports(sent: Path, folders: Sequence[Path]) -> Iterator[OutsideGrade]:
    """Yield the grades in each report MODEL.RUN_ID.json whose run id pinbench made."""
    for path, record in _reports(sent, folders):
        report = _object(path)
        lists = {name: ids for name in _LISTS if isinstance(ids := report.get(name), list)}
        for instance, sent_patch in record.patches.items():
            if name := next((name for name in lists if instance in lists[name]), None):
                verdict, detail = _failure_of_patch(report, instance) or _LISTS[name]
                yield OutsideGrade(
                    patch=sent_patch, instance_id=instance, verdict=verdict, detail=detail
                )


def faults_in_reports(sent: Path, folders: Sequence[Path]) -> Iterator[str]:
    """Yield an error message for each report of our run ids that has no readable grades."""
    for path, _ in _reports(sent, folders):
        try:
            report = as_object(parse_json(decoded(_content(path))))
            check_spelling(report, _LISTS)
            if not any(isinstance(report.get(name), list) for name in _LISTS):
                raise MistakeError("has no list `resolved_ids` or `unresolved_ids`. Grade again.")
        except MistakeError as mistake:
            yield mistake.at(path)


def _grades_in_logs(batch: _Batch, folders: Sequence[Path]) -> Iterator[OutsideGrade]:
    """Yield the grades in SWE-bench's logs, under any run id, whose logged patch is ours."""
    models = [model for f in folders for model in sorted(f.glob("logs/run_evaluation/*/*/"))]
    for work, text in batch.patches:
        for logs in (model / work.instance_id for model in models):
            if _content(logs / "patch.diff") == text.encode() and (found := _logged(logs)):
                verdict, detail = found
                yield OutsideGrade(
                    patch=work.key, instance_id=logs.name, verdict=verdict, detail=detail
                )


def _reports(sent: Path, folders: Sequence[Path]) -> Iterator[tuple[Path, Sent]]:
    for path in (path for folder in folders for path in sorted(folder.glob("*.pinbench-*.json"))):
        record = read_derivation(sent / f"{path.stem.rpartition('.')[2]}.json", Sent)
        if record and not is_litter(path.name):
            yield path, record


def _failure_of_patch(report: dict[str, Any], instance: str) -> tuple[Verdict, str] | None:
    """Return "unresolved" for a timeout or memory failure, which the patch may have caused.

    SWE-bench lists these as errors, or as failures of its environment.
    """
    reasons, unresolved = report.get("failure_reasons"), report.get("unresolved_ids")
    reason = reasons.get(instance) if isinstance(reasons, dict) else None
    if reason == "tests_timed_out":
        return "unresolved", _TIMED_OUT
    # Listed as an error, it is the harness that had no memory, before any test.
    if reason == "out_of_memory" and isinstance(unresolved, list) and instance in unresolved:
        return "unresolved", _OUT_OF_MEMORY
    return None


def _logged(logs: Path) -> tuple[Verdict, str] | None:
    report = as_object(_object(logs / "report.json").get(logs.name))
    if not isinstance(report.get("resolved"), bool):
        log = _content(logs / "run_instance.log")
        if b">>>>> Patch Apply Failed" in log:
            return "unresolved", "the patch does not apply"
        if b"Error in evaluating model" in log.partition(b"Grading answer for")[2]:
            return "unresolved", "the tests left output that the grader cannot read"
        return ("unresolved", _TIMED_OUT) if b"Test timed out" in log else None
    if report["resolved"]:
        return "resolved", ""
    if report.get("infra_failure_reason") == "out_of_memory":
        return "unresolved", _OUT_OF_MEMORY
    return ("error", _ENVIRONMENT) if report.get("infra_failure") else ("unresolved", "")


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _object(path: Path) -> dict[str, Any]:
    """Read a JSON object, or return {} if the file is missing or only half written."""
    try:
        return as_object(parse_json(decoded(_content(path))))
    except MistakeError:
        return {}
