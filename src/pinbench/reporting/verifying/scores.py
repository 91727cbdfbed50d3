"""Running the suites again, and telling an unstable test from an edited verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pinbench.reporting.verifying.findings import Findings, changed_fields
from pinbench.scoring.calibration import place_of, suites_of
from pinbench.scoring.checking import CheckRecord
from pinbench.scoring.checks.result import CheckResult
from pinbench.scoring.derived import Derived
from pinbench.scoring.rewards import is_full
from pinbench.scoring.scores import Suite, SuiteScore
from pinbench.store.execution import Execution
from pinbench.store.records import read_derivation, write_record

# `check` numbers its repetitions from 0 and makes fewer than this, so ours share no key with them.
_FIRST_RETRY = 1000


@dataclass(frozen=True)
class Claim:
    """A stored score, and the suite of today that can test it."""

    suite: Suite
    repeat: int
    score: SuiteScore
    key: str
    """Where it is stored. Another release's scorer has another key for the same suite."""


def claims_of(
    derived: Derived, stored: Execution, rows: Sequence[Mapping[str, Any]]
) -> Iterator[Claim]:
    """Those of superseded runs and of `check` too. `derived` is the scratch copy's."""
    scenarios = derived.bench.campaign.scenarios.values()
    suites = [suite for scenario in scenarios for suite in suites_of(derived, scenario)]
    paths = sorted(stored.folder.glob("derived/scores/[!.]*.json"))
    left = {path.stem: score for path in paths if (score := read_derivation(path, SuiteScore))}
    for repeat in range(_FIRST_RETRY):
        trees, before = sorted({score.tree for score in left.values()}), len(left)
        for suite, tree in product(suites, trees):
            if (key := suite.key_on(tree, repeat)) in left and left[key].tree == tree:
                yield Claim(suite, repeat, left.pop(key), key)
        if len(left) == before:
            break
    public = {(suite.scenario, suite.spec.name): suite for suite in suites if not suite.is_holdout}
    for row in rows:
        for part in [row, *row["steps"]]:
            for name, tally in (part["suites"] or {}).items():
                key, renewed = Path(tally["log"]).stem, public.get((row["scenario"], name))
                if renewed and key in left:
                    yield Claim(renewed, 0, left.pop(key), key)


def try_claim(derived: Derived, claim: Claim, tries: int, findings: Findings) -> None:
    """A stored verdict counts as unstable only once a new scoring has given that very verdict.

    The stored score then replaces the new one, so that rows and pages can be compared exactly.
    """
    suite, stored = claim.suite, claim.score
    key = suite.key_on(stored.tree, claim.repeat)
    first = suite.score(derived, stored.tree, claim.repeat)
    claimed, found = _parts(stored), _parts(first)
    doubted = {part for part in claimed | found if claimed.get(part) != found.get(part)}
    unseen = doubted - _named_anew(suite, stored, first)
    for retry in range(tries):
        if unseen:
            again = _parts(suite.score(derived, stored.tree, _FIRST_RETRY + retry))
            unseen = {part for part in unseen if again.get(part) != claimed.get(part)}
    for part in doubted - unseen:
        what = "a test" if suite.is_holdout else part
        findings.varying.append(f"{place_of(suite)}: {what} is unstable on {stored.tree[:12]}.")
    if unseen:
        sides = ({part: side.get(part) for part in sorted(unseen)} for side in (claimed, found))
        report = findings.differs if key == claim.key else findings.differs_in_this_release
        report(
            f"derived/scores/{claim.key}.json",
            f"none of {tries + 1} scorings of {place_of(suite)} agrees: {changed_fields(*sides)}",
        )
    elif doubted:
        write_record(derived.bench.execution.derivation("scores", key), stored, durable=False)


def rows_that_follow(rows: Sequence[Mapping[str, Any]], stored: Execution) -> set[str]:
    """The runs whose `passed`, `total` and `violations` are what the stored scores give.

    That tells a row which a mended scorer counts anew from a row that someone has edited.
    """
    records = (
        read_derivation(p, CheckRecord) for p in stored.folder.glob("derived/checks/[!.]*.json")
    )
    checks = {record.result.model_dump_json() for record in records if record}
    return {r["run"] for r in rows if _tests_follow(r, stored) and _violations_follow(r, checks)}


def _tests_follow(row: Mapping[str, Any], stored: Execution) -> bool:
    tallies = list((row["suites"] or {}).values())
    for tally in tallies:
        score = read_derivation(stored.derivation("scores", Path(tally["log"]).stem), SuiteScore)
        if score is None or tally["passed"] + len(tally["failed"]) != tally["total"]:
            return False
        if tally["passed"] > len(score.passed) or not score.passed.isdisjoint(tally["failed"]):
            return False
    counts = row["passed"], row["total"]
    if counts == (0, 0) or row["final_tree"] is None:
        return bool(row["passed"] == 0)
    if not tallies:
        return False  # An outside grader's verdict is an observation, which no release changes.
    passed, total = (sum(tally[name] for tally in tallies) for name in ("passed", "total"))
    if row.get("resolved") is None:
        return counts == (passed, total)
    resolved = is_full(row["rewards"]) if row.get("rewards") else passed == total
    return counts == (int(resolved), 1)


def _violations_follow(row: Mapping[str, Any], stored_checks: set[str]) -> bool:
    fields = (each for step in row["steps"] for each in step["checks"].values())
    listed = list(map(CheckResult.model_validate, fields))
    are_stored = all(
        each.model_dump_json() in stored_checks for each in listed if not each.not_counted
    )
    return are_stored and bool(row["violations"] == sum(each.violations for each in listed))


def _named_anew(suite: Suite, stored: SuiteScore, new: SuiteScore) -> set[str]:
    """An id with a time or a random value in it never returns. Declared `tests` leave it out."""
    if suite.spec.tests is None or suite.is_holdout:
        return set()
    once = (stored.verdicts.keys() ^ new.verdicts.keys()) - set(suite.spec.tests)
    return {f"the test {test!r}" for test in once}


def _parts(score: SuiteScore) -> dict[str, object]:
    verdicts = {f"the test {test!r}": verdict for test, verdict in score.verdicts.items()}
    return {**verdicts, "the list of faults": score.faults, "the list of flags": score.flags}
