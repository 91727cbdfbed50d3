"""A snapshot's public tests, each failure with what it printed."""

from collections.abc import Collection, Mapping
from pathlib import Path

from pinbench.scoring.scores import SuiteScore
from pinbench.scoring.tally import SuiteTally
from pinbench.store.execution import Execution
from pinbench.store.records import read_derivation
from pinbench.store.usage import Part

_REST = "output"


class SuiteView(Part):
    """One suite on one snapshot."""

    name: str | None
    """None for a score that no current result uses. Its total is then the tests it reported."""
    passed: int
    total: int
    failures: dict[str, str]
    """Each failed test with its output, which is empty if it was never reported."""
    output: str
    """What the runner printed besides. Empty if every test passed."""
    log: str


def counted_suites(execution: Execution, tallies: Mapping[str, SuiteTally]) -> list[SuiteView]:
    return [
        _suite(name, tally.passed, tally.total, tally.failed, execution.folder / tally.log)
        for name, tally in tallies.items()
    ]


def stored_suites(execution: Execution, trees: Collection[str]) -> dict[str, list[SuiteView]]:
    """Whatever public scores these snapshots once got, for a run that has no row."""
    found: dict[str, list[SuiteView]] = {}
    # Going by the logs leaves out the hold-out, whose scores never have one.
    for log in sorted(execution.folder.glob("derived/logs/*.txt")) if trees else ():
        score = read_derivation(execution.derivation("scores", log.stem), SuiteScore)
        if score and score.tree in trees:
            failed = [t for t, v in score.verdicts.items() if v not in ("passed", "skipped")]
            passed = len(score.passed)
            view = _suite(None, passed, passed + len(failed), failed, log)
            found.setdefault(score.tree, []).append(view)
    return found


def _suite(name: str | None, passed: int, total: int, failed: list[str], log: Path) -> SuiteView:
    if not failed:
        parts = {}
    elif log.is_file():
        parts = _sections(log.read_text("utf-8", errors="replace"), {*failed, _REST})
    else:
        parts = {_REST: f"{log} is missing."}
    return SuiteView(
        name=name,
        passed=passed,
        total=total,
        failures={test: parts.get(test, "") for test in failed},
        output=parts.get(_REST, ""),
        log=str(log),
    )


def _sections(log: str, titles: Collection[str]) -> dict[str, str]:
    """A log, cut at its `--- TEST` lines. A diff's `--- expected` is no such line."""
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in log.split("\n"):
        title = line.removeprefix("--- ")
        if title != line and title in titles and title not in sections and _REST not in sections:
            lines = sections[title] = []
        else:
            lines.append(line)
    return {title: "\n".join(lines).strip("\n") for title, lines in sections.items()}
