"""Reading what SWE-bench's harness leaves. A result counts only if it is tied to a known patch."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pinbench.analysis.graded import Submission
from pinbench.store.grades import Grade, Verdict
from pinbench.store.records import Record, read_derivation

_ENVIRONMENT = "the grader's environment failed"
_NO_RESULT = "the grader gave no result"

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
    for path in (path for folder in folders for path in sorted(folder.glob("*.pinbench-*.json"))):
        record = read_derivation(sent / f"{path.stem.rpartition('.')[2]}.json", Sent)
        report = _object(path)
        lists = {name: ids for name in _LISTS if isinstance(ids := report.get(name), list)}
        for instance, patch in record.patches.items() if record else ():
            if name := next((name for name in lists if instance in lists[name]), None):
                verdict, detail = _LISTS[name]
                yield Grade(patch=patch, instance_id=instance, verdict=verdict, detail=detail)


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


def _logged(logs: Path) -> tuple[Verdict, str] | None:
    report = _object(logs / "report.json").get(logs.name)
    if not isinstance(report, dict) or not isinstance(report.get("resolved"), bool):
        log = _content(logs / "run_instance.log")
        if b">>>>> Patch Apply Failed" in log:
            return "error", "the patch does not apply, so the checkout was not at the base commit"
        return ("unresolved", "the tests ran out of time") if b"Test timed out" in log else None
    if report["resolved"]:
        return "resolved", ""
    return ("error", _ENVIRONMENT) if report.get("infra_failure") else ("unresolved", "")


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _object(path: Path) -> dict[str, Any]:
    """A file that is half written says nothing yet."""
    try:
        found = json.loads(_content(path))
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
