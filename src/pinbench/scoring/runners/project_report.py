"""Reading the report that the scripts of scoring/project write when a framework has ended."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from pinbench.scoring.protocol import Verdict
from pinbench.scoring.runners.common import DETAIL_CHARACTERS
from pinbench.scoring.runners.findings import Findings
from pinbench.scoring.runners.junit import MOST_BYTES
from pinbench.store.keys import digest

REPORT = "verdicts.json"

_LONGEST_ID = 500
_WORST_FIRST: tuple[Verdict, ...] = ("failed", "timed-out", "skipped", "passed")


class _Report(BaseModel):
    tests: list[tuple[str, Verdict, str]]
    """Each with its id and why it failed."""
    unloaded: list[tuple[str, str]]
    """The files that did not load, and why."""


def read_verdicts(reports: Path, exit_code: int) -> Findings:
    """Real projects give two tests one name. Such an id passes only if all its tests do."""
    path = reports / REPORT
    if path.is_symlink() or not path.is_file():
        return Findings(faults=[f"the tests ended with status {exit_code} and wrote no report"])
    if path.stat().st_size > MOST_BYTES:
        return Findings(faults=[f"the report is larger than {MOST_BYTES // 2**20} MiB"])
    try:
        report = _Report.model_validate_json(path.read_bytes())
    except (ValidationError, OSError):
        return Findings(faults=["the report cannot be read"])
    found = Findings()
    for name, verdict, detail in sorted(report.tests, key=lambda t: _WORST_FIRST.index(t[1])):
        if (test := _shortened(name)) not in found.verdicts:
            found.settle(test, verdict, detail)
    for file, why in report.unloaded:
        found.faults.append(f"{_shortened(file)}: did not load")
        found.details[_shortened(file)] = why[-DETAIL_CHARACTERS:]
    if not found.verdicts and not found.faults:
        found.faults.append("the report holds no test")
    return found


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_ID else f"{name[: _LONGEST_ID - 17]}~{digest(name)[:16]}"
