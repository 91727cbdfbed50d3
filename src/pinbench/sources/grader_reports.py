"""Reading what SWE-bench's harness leaves. A result counts only if it is tied to a known patch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pinbench.analysis.graded import Submission
from pinbench.spec.json_text import check_spelling, parse_json
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import decoded
from pinbench.spec.walk import is_litter
from pinbench.store.grades import Grade, Verdict
from pinbench.store.records import Record, read_derivation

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


class Sent(Record):
    """predictions/N/sent/RUN_ID.json: the patch that a run id stood for, by instance."""

    patches: dict[str, str]


def grades_in_reports(sent: Path, folders: Sequence[Path]) -> Iterator[Grade]:
    """From each MODEL.RUN_ID.json whose run id was made here."""
    for path, record in _reports(sent, folders):
        report = _object(path)
        lists = {name: ids for name in _LISTS if isinstance(ids := report.get(name), list)}
        for instance, patch in record.patches.items():
            if name := next((name for name in lists if instance in lists[name]), None):
                verdict, detail = _failure_of_patch(report, instance) or _LISTS[name]
                yield Grade(patch=patch, instance_id=instance, verdict=verdict, detail=detail)


def faults_in_reports(sent: Path, folders: Sequence[Path]) -> Iterator[str]:
    """Why a report of a run id that was made here gives no grades."""
    for path, _ in _reports(sent, folders):
        try:
            report = parse_json(decoded(_content(path)))
            check_spelling(report, _LISTS)
            if not isinstance(report, dict) or not any(
                isinstance(report.get(name), list) for name in _LISTS
            ):
                raise MistakeError("has no list `resolved_ids` or `unresolved_ids`. Grade again.")
        except MistakeError as mistake:
            yield mistake.at(path)


def grades_in_logs(
    patches: Sequence[tuple[Submission, str]], folders: Sequence[Path]
) -> Iterator[Grade]:
    """Under any run id: the harness keeps the patch that it really ran beside each result."""
    models = [model for f in folders for model in sorted(f.glob("logs/run_evaluation/*/*/"))]
    for work, text in patches:
        for logs in (model / work.instance_id for model in models):
            if _content(logs / "patch.diff") == text.encode() and (found := _logged(logs)):
                verdict, detail = found
                yield Grade(patch=work.key, instance_id=logs.name, verdict=verdict, detail=detail)


def _reports(sent: Path, folders: Sequence[Path]) -> Iterator[tuple[Path, Sent]]:
    for path in (path for folder in folders for path in sorted(folder.glob("*.pinbench-*.json"))):
        record = read_derivation(sent / f"{path.stem.rpartition('.')[2]}.json", Sent)
        if record and not is_litter(path.name):
            yield path, record


def _failure_of_patch(report: dict[str, Any], instance: str) -> tuple[Verdict, str] | None:
    """The harness lists these as errors or as its environment's, though a patch can cause them."""
    reasons, unresolved = report.get("failure_reasons"), report.get("unresolved_ids")
    reason = reasons.get(instance) if isinstance(reasons, dict) else None
    if reason == "tests_timed_out":
        return "unresolved", _TIMED_OUT
    # Listed as an error, it is the harness that had no memory, before any test.
    if reason == "out_of_memory" and isinstance(unresolved, list) and instance in unresolved:
        return "unresolved", _OUT_OF_MEMORY
    return None


def _logged(logs: Path) -> tuple[Verdict, str] | None:
    report = _object(logs / "report.json").get(logs.name)
    if not isinstance(report, dict) or not isinstance(report.get("resolved"), bool):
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
    """A file that is half written says nothing yet."""
    try:
        found = parse_json(decoded(_content(path)))
    except MistakeError:
        return {}
    return found if isinstance(found, dict) else {}
