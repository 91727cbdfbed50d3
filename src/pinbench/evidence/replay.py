"""The second pass of `verify`: recomputing every score and page in a scratch copy of the runs.

Test suites run again, and retries tell an unstable test from an edited verdict.
"""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.evidence.bundle import roots_of
from pinbench.evidence.findings import Findings, changed_fields
from pinbench.evidence.integrity import OBSERVATIONS
from pinbench.report.results import ROWS, SUMMARY, Results
from pinbench.rules.result import CheckResult
from pinbench.running.context import Context
from pinbench.running.controls import ControlRecord, control_key, generate
from pinbench.running.plan import plan_runs
from pinbench.scoring.calibration import Calibration, calibrate, place_of, suites_of, tree_of
from pinbench.scoring.checking import CheckRecord
from pinbench.scoring.derived import Derived
from pinbench.scoring.runners.harbor import is_full
from pinbench.scoring.scores import Suite, SuiteScore
from pinbench.scoring.static_quality import QualityRecord
from pinbench.scoring.varying_ids import left_out, pairs
from pinbench.store.execution import Execution, Reviews, adopt_screenshots, is_stray
from pinbench.store.records import read_derivation, write_record

# `check` numbers its repetitions from 0 and makes fewer than this, so ours share no key with them.
_FIRST_RETRY = 1000

Work = Iterator[tuple[str, Callable[[], object]]]
Fields = Mapping[str, Any]


@dataclass(frozen=True)
class Claim:
    """A stored score, and the current test suite that can recompute it."""

    suite: Suite
    repeat: int
    score: SuiteScore
    key: str
    """The score's key in the store. Another release's scorer has another key for the same suite."""


def _claims_of(derived: Derived, stored: Execution, rows: Sequence[Fields]) -> Iterator[Claim]:
    """Match every stored score to its suite, also scores of superseded runs and of `check`."""
    scenarios = derived.context.campaign.scenarios.values()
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
        for name, log in logs_of(row):
            key, renewed = Path(log).stem, public.get((row["scenario"], name))
            if renewed and key in left:
                yield Claim(renewed, 0, left.pop(key), key)


def logs_of(row: Fields) -> list[tuple[str, str]]:
    """Return the name and log of each public suite that a stored row counts."""
    suites = (part["suites"] or {} for part in [row, *row["steps"]])
    return [(name, tally["log"]) for each in suites for name, tally in each.items()]


def _try_claim(derived: Derived, claim: Claim, tries: int, findings: Findings) -> None:
    """Run a suite again, and compare its verdicts with the stored score.

    A stored verdict counts as unstable only once a new scoring has given that very verdict. The
    stored score then replaces the new one, so that rows and pages can be compared exactly.
    """
    suite, stored = claim.suite, claim.score
    key = suite.key_on(stored.tree, claim.repeat)
    first = suite.score(derived, stored.tree, claim.repeat)
    claimed, found = _parts(stored), _parts(first)
    doubted = {part for part in claimed | found if claimed.get(part) != found.get(part)}
    unseen = doubted - _randomly_named(suite, stored, first)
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
        write_record(derived.context.execution.derivation("scores", key), stored, durable=False)


def rows_that_follow(rows: Sequence[Fields], stored: Execution) -> set[str]:
    """Return the runs whose `passed`, `total` and `violations` agree with the stored scores.

    That tells a row which a fixed scorer counts differently from a row that someone has edited.
    """
    records = (
        read_derivation(p, CheckRecord) for p in stored.folder.glob("derived/checks/[!.]*.json")
    )
    results = [record.result for record in records if record]
    checks = {each.model_dump_json() for each in results}
    uncounted = {each.as_proposed().model_dump_json() for each in results}
    return {
        r["run"]
        for r in rows
        if _tests_follow(r, stored) and _violations_follow(r, checks, uncounted)
    }


def _tests_follow(row: Fields, stored: Execution) -> bool:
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


def _violations_follow(row: Fields, stored: set[str], uncounted: set[str]) -> bool:
    """Whether a row's checks are stored ones. Only a proposed check may have lost its count."""
    fields = (item for step in row["steps"] for item in step["checks"].items())
    listed = [(name, CheckResult.model_validate(each)) for name, each in fields]
    proposed = row.get("proposed_checks", ())
    are_stored = all(
        each.model_dump_json() in (uncounted if name in proposed else stored)
        for name, each in listed
        if not each.not_counted
    )
    return are_stored and bool(row["violations"] == sum(each.violations for _, each in listed))


def _randomly_named(suite: Suite, stored: SuiteScore, new: SuiteScore) -> set[str]:
    """Return the tests that only one scoring has, if they do not count or just have another id.

    A test id with a time or a random value in it never appears twice.
    """
    if suite.is_holdout:
        return set()
    old, now = stored.verdicts, new.verdicts
    once = {t for a, b in pairs(suite.spec, old, now).items() if now[a] == old[b] for t in (a, b)}
    once |= (old.keys() ^ now.keys()) & left_out(suite.spec, old.keys() | now.keys())
    if suite.spec.tests is not None:
        once |= (old.keys() ^ now.keys()) - set(suite.spec.tests)
    return {f"the test {test!r}" for test in once}


def _parts(score: SuiteScore) -> dict[str, object]:
    verdicts = {f"the test {test!r}": verdict for test, verdict in score.verdicts.items()}
    return {**verdicts, "the list of faults": score.faults, "the list of flags": score.flags}


def copy_observations(stored: Execution, target: Path) -> Execution:
    """Copy an execution without its derived files. runs/ is linked: nothing writes to it here."""
    target.mkdir(parents=True)
    for name in OBSERVATIONS:
        if name == "runs":
            (target / name).symlink_to(stored.folder / name)
        elif (stored.folder / name).is_dir():
            for path in filter(Path.is_file, (stored.folder / name).rglob("*")):
                if is_stray(path.relative_to(stored.folder)):
                    continue
                # File by file, since the folders may be read-only and their copies must not be.
                copy = target / path.relative_to(stored.folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
    return Execution(target)


def stored_rows(stored: Execution) -> list[Fields]:
    """Read results.jsonl as plain JSON, which works whichever release wrote it."""
    return [json.loads(line) for line in (stored.folder / ROWS).read_bytes().splitlines()]


class Replay:
    """Recomputes an execution in the scratch copy `context`: `scores`, `counts`, then `report`."""

    results: Results

    def __init__(self, context: Context, stored: Execution, tries: int, findings: Findings) -> None:
        self.context, self.stored, self.findings = context, stored, findings
        self.rows = stored_rows(stored)
        self.summary: Fields = json.loads((stored.folder / SUMMARY).read_bytes())
        self.tested: set[str] = set()
        """The keys of the stored scores that were recomputed."""
        self._tries = tries
        self._drop_later_reviews()

    def scores(self) -> Work:
        """Yield named jobs that restore each snapshot, remake each control and rerun each suite."""
        context, derived = self.context, Derived(self.context)
        for tree, name in roots_of(self.stored).items():
            yield name, partial(self._rebuild, tree)
        for name, scenario in context.campaign.scenarios.items():
            for layers in ((), scenario.reference):
                tree_of(derived, scenario, layers)
            arms = context.campaign.arms
            controls = {arms[arm].spec.generated_from: arm for arm in context.campaign.spec.arms}
            for harness, arm in controls.items():
                if harness:
                    yield f"controls/{name}/{arm}.md", partial(self._control, name, harness, arm)
        for claim in _claims_of(derived, self.stored, self.rows):
            self.tested.add(claim.key)
            work = partial(_try_claim, derived, claim, self._tries, self.findings)
            yield f"derived/scores/{claim.key}.json", work

    def counts(self) -> Work:
        """Yield a named job for each run, which recomputes its checks, quality and row."""
        derived = Derived(self.context)
        self._keep_exhausted_tools()
        calibrations = {
            name: self._with_holdout_warnings(name, calibrate(derived, scenario))
            for name, scenario in self.context.campaign.scenarios.items()
        }
        planned = plan_runs(self.context)
        self.results = Results(derived, calibrations, planned, self._with_stored_values)
        for run in self.results.unscored:
            yield f"the row of {run.record.id}", partial(self.results.add, run)

    def report(self) -> Summary:
        if shots := adopt_screenshots(self.stored.folder, self.context.execution.folder):
            self.findings.unchecked.append(f"{count(shots, 'screenshot')}, except by hash.")
        # A test's output may vary, so a summary quotes the stored one, which has its own hash.
        return self.results.write(logs=self.stored.folder)

    def _with_stored_values(self, row: Row) -> Row:
        """Fill a recomputed row with the stored values that cannot be recomputed exactly."""
        stored = next((each for each in self.rows if each["run"] == row.run), None)
        if stored is None:
            return row
        fields = row.model_dump(mode="json")
        if stored["holdout"] is not None and row.holdout is None:
            self.findings.unchecked.append(
                f"The hold-out counts of {row.scenario}. The stored ones were used. "
                "If you have those tests, add holdout=DIR."
            )
            fields["holdout"] = stored["holdout"]
            for step, old in zip(fields["steps"], stored["steps"], strict=False):
                step["holdout"] = old["holdout"]
        if fields["quality"] and stored["quality"] and not self._covers_other_lines(stored, row):
            old, new = stored["quality"]["coverage"], fields["quality"]["coverage"]
            if change := changed_fields(old, new):
                self.findings.varying.append(f"The coverage of {row.run}: {change}.")
                fields["quality"]["coverage"] = old
            flags = [side["flags"].get("quality", "") for side in (stored, fields)]
            if any("coverage was not measured" in flag for flag in flags):
                others = {kind: text for kind, text in fields["flags"].items() if kind != "quality"}
                kept = {kind: others.get(kind, flags[0]) for kind in stored["flags"]}
                fields["flags"] = kept | others
        return Row.model_validate(fields)

    def _covers_other_lines(self, stored: Fields, row: Row) -> bool:
        """Whether coverage differs because another release measured other files, not by chance."""
        old, new = stored["quality"]["coverage"], row.quality and row.quality.coverage
        totals = old and old["total"], new and new.total
        return bool(self.findings.other_release) and totals[0] != totals[1]

    def _drop_later_reviews(self) -> None:
        """Remove from the scratch copy the reviews that were saved after the report."""
        reviews = Reviews(self.context.execution.folder)
        cards = {row["run"]: card for row in self.rows if (card := row.get("rubric"))}
        read = max((card["last_review"] for card in cards.values()), default=0)
        for number in range(read + 1, reviews.count + 1):
            reviews.path(number).unlink()
        if later := sum(each.number > read for run in cards for each in reviews.about(run)):
            self.findings.unchecked.append(
                f"{count(later, 'review')} saved after the report. To include them: doit report"
            )

    def _keep_exhausted_tools(self) -> None:
        """Reuse the record of a quality tool that ran out of time or memory: machines differ."""
        for path in self.stored.folder.glob("derived/quality/[!.]*.json"):
            if (record := read_derivation(path, QualityRecord)) and record.tool_ran_out:
                copy = self.context.execution.derivation("quality", path.stem)
                write_record(copy, record, durable=False)
                self.findings.unchecked.append(f"That {record.not_measured}.")

    def _rebuild(self, tree: str) -> None:
        with self.context.scratch() as folder:
            self.context.execution.snapshots.restore(tree, folder)

    def _control(self, scenario: str, harness: str, arm: str) -> None:
        """Check that a set-up still gives a control's text. The replay uses the stored text."""
        context, place = self.context, f"controls/{scenario}/{arm}.md"
        key = control_key(context, scenario, harness)
        record = read_derivation(self.stored.derivation("controls", key), ControlRecord)
        if (self.stored.folder / place).is_file():
            text = (self.stored.folder / place).read_bytes().decode(errors="replace")
        elif record:
            text = record.text
        else:
            return
        received = ControlRecord(scenario=scenario, harness=harness, text=text)
        write_record(context.execution.derivation("controls", key), received, durable=False)
        if self.stored.dearest_setups().get(harness):
            self.findings.unchecked.append(f"How {place} was made, since its set-up costs money.")
            return
        again = partial(generate, context, context.campaign.scenarios[scenario])
        if (first := again(context.campaign.arms[harness])) == received:
            return
        if again(context.campaign.arms[harness]) != first:
            self.findings.varying.append(f"{place}: each set-up of {harness} gives a new text.")
        else:
            report = self.findings.differs if record else self.findings.differs_in_this_release
            report(place, f"the set-up of {harness} now gives a different text")

    def _with_holdout_warnings(self, name: str, calibration: Calibration) -> Calibration:
        if calibration.holdout:
            return calibration
        held = [w for w in self.summary["warnings"] if w.startswith(f"the hold-out {name}/")]
        last = [w for w in calibration.warnings if w.startswith(f"scenarios/{name}:")]
        first = [w for w in calibration.warnings if w not in last]
        return replace(calibration, warnings=[*first, *held, *last])
