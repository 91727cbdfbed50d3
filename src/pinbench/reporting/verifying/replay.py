"""The second pass: every derivation made again, in a scratch copy of the observations."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting.results import ROWS, SUMMARY, Results
from pinbench.reporting.verifying.findings import Findings, changed_fields
from pinbench.reporting.verifying.integrity import OBSERVATIONS
from pinbench.reporting.verifying.repository import roots_of
from pinbench.reporting.verifying.scores import claims_of, try_claim
from pinbench.running.bench import Bench
from pinbench.running.controls import ControlRecord, control_key, generate
from pinbench.running.plan import PlannedRun, plan_runs
from pinbench.scoring.calibration import Calibration, calibrate, tree_of
from pinbench.scoring.derived import Derived
from pinbench.scoring.static_quality import QualityRecord
from pinbench.store.execution import Execution, is_stray
from pinbench.store.records import read_derivation, write_record
from pinbench.store.reviews import Reviews
from pinbench.store.runs import StoredRun
from pinbench.store.screenshots import adopt_screenshots

Work = Iterator[tuple[str, Callable[[], object]]]
Fields = Mapping[str, Any]


def copy_observations(stored: Execution, target: Path) -> Execution:
    """No derivation goes along. The runs, which only an agent's step writes to, are linked."""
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
    """As plain JSON, which any release can read."""
    return [json.loads(line) for line in (stored.folder / ROWS).read_bytes().splitlines()]


class Replay:
    """The stages are methods, in the order that they run. `bench` is on the scratch copy."""

    results: Results

    def __init__(self, bench: Bench, stored: Execution, tries: int, findings: Findings) -> None:
        self.bench, self.stored, self.findings = bench, stored, findings
        self.rows = stored_rows(stored)
        self.summary: Fields = json.loads((stored.folder / SUMMARY).read_bytes())
        self.tested: set[str] = set()
        """The keys of the scores that `try_claim` has judged."""
        self._tries = tries
        self._drop_later_reviews()

    def scores(self) -> Work:
        """With the snapshots and the controls, which need no score."""
        bench, derived = self.bench, Derived(self.bench)
        for tree, name in roots_of(self.stored).items():
            yield name, partial(self._rebuild, tree)
        for name, scenario in bench.campaign.scenarios.items():
            for layers in ((), scenario.reference):
                tree_of(derived, scenario, layers)
            arms = bench.campaign.arms
            controls = {arms[arm].spec.generated_from: arm for arm in bench.campaign.spec.arms}
            for harness, arm in controls.items():
                if harness:
                    yield f"controls/{name}/{arm}.md", partial(self._control, name, harness, arm)
        for claim in claims_of(derived, self.stored, self.rows):
            self.tested.add(claim.key)
            work = partial(try_claim, derived, claim, self._tries, self.findings)
            yield f"derived/scores/{claim.key}.json", work

    def counts(self) -> Work:
        """Each run's checks, outline, quality and row."""
        derived = Derived(self.bench)
        self._keep_exhausted_tools()
        calibrations = {
            name: self._with_holdout_warnings(name, calibrate(derived, scenario))
            for name, scenario in self.bench.campaign.scenarios.items()
        }
        self.results = _Results(derived, calibrations, plan_runs(self.bench), self)
        for run in self.results.unscored:
            yield f"the row of {run.record.id}", partial(self.results.add, run)

    def report(self) -> Summary:
        if shots := adopt_screenshots(self.stored.folder, self.bench.execution.folder):
            self.findings.unchecked.append(f"{count(shots, 'screenshot')}, beyond the hash.")
        return self.results.write()

    def as_far_as_known(self, row: Row) -> Row:
        """A new row, with the stored values of what cannot be had again."""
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
        """Whether another release measured other files, which is no chance variation."""
        old, new = stored["quality"]["coverage"], row.quality and row.quality.coverage
        totals = old and old["total"], new and new.total
        return bool(self.findings.other_release) and totals[0] != totals[1]

    def _drop_later_reviews(self) -> None:
        """The report is held against the reviews that it had. A reviewer may have gone on."""
        reviews = Reviews(self.bench.execution.folder)
        cards = {row["run"]: card for row in self.rows if (card := row.get("rubric"))}
        read = max((card["last_review"] for card in cards.values()), default=0)
        for number in range(read + 1, reviews.count + 1):
            reviews.path(number).unlink()
        if later := sum(each.number > read for run in cards for each in reviews.about(run)):
            self.findings.unchecked.append(
                f"{count(later, 'review')} saved after the report. To take them in: doit report"
            )

    def _keep_exhausted_tools(self) -> None:
        """Whether a quality tool runs out of time or memory depends on the machine."""
        for path in self.stored.folder.glob("derived/quality/[!.]*.json"):
            if (record := read_derivation(path, QualityRecord)) and record.tool_ran_out:
                copy = self.bench.execution.derivation("quality", path.stem)
                write_record(copy, record, durable=False)
                self.findings.unchecked.append(f"That {record.not_measured}.")

    def _rebuild(self, tree: str) -> None:
        with self.bench.scratch() as folder:
            self.bench.execution.snapshots.restore(tree, folder)

    def _control(self, scenario: str, harness: str, arm: str) -> None:
        """The plan goes by the text that the runs received, whatever a set-up gives today."""
        bench, place = self.bench, f"controls/{scenario}/{arm}.md"
        key = control_key(bench, scenario, harness)
        record = read_derivation(self.stored.derivation("controls", key), ControlRecord)
        if (self.stored.folder / place).is_file():
            text = (self.stored.folder / place).read_bytes().decode(errors="replace")
        elif record:
            text = record.text
        else:
            return
        received = ControlRecord(scenario=scenario, harness=harness, text=text)
        write_record(bench.execution.derivation("controls", key), received, durable=False)
        if self.stored.dearest_setups().get(harness):
            self.findings.unchecked.append(f"The making of {place}: that set-up costs money.")
            return
        again = partial(generate, bench, bench.campaign.scenarios[scenario])
        if (first := again(bench.campaign.arms[harness])) == received:
            return
        if again(bench.campaign.arms[harness]) != first:
            self.findings.varying.append(f"{place}: each set-up of {harness} gives another text.")
        else:
            report = self.findings.differs if record else self.findings.differs_in_this_release
            report(place, f"the set-up of {harness} gives another text")

    def _with_holdout_warnings(self, name: str, calibration: Calibration) -> Calibration:
        if calibration.holdout:
            return calibration
        held = [w for w in self.summary["warnings"] if w.startswith(f"the hold-out {name}/")]
        last = [w for w in calibration.warnings if w.startswith(f"scenarios/{name}:")]
        first = [w for w in calibration.warnings if w not in last]
        return replace(calibration, warnings=[*first, *held, *last])


class _Results(Results):
    def __init__(
        self,
        derived: Derived,
        calibrations: Mapping[str, Calibration],
        planned: Sequence[PlannedRun],
        replay: Replay,
    ) -> None:
        self._replay = replay
        super().__init__(derived, calibrations, planned)
        # A test's output may vary, so a summary quotes the stored one, which has its own hash.
        self._logs = replay.stored.folder

    def _row(self, run: StoredRun, derived: Derived) -> Row:
        return self._replay.as_far_as_known(super()._row(run, derived))
