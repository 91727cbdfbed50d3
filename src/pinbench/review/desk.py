"""One reviewer's queue of runs, and the grades, notes and guesses that they save."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.analysis.rows import Row
from pinbench.errors import RefusedError
from pinbench.report.rubric import agreements
from pinbench.report.stored import Stored
from pinbench.review.mask import Mask
from pinbench.running.context import ordered_cells
from pinbench.scoring.rubric.card import Card, Mark, Opinion
from pinbench.scoring.rubric.marking import condition_of
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import choose_campaign, load_campaign
from pinbench.store.execution import ArmGuess, Decision, Execution, Grade, Reviews
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest
from pinbench.store.runs import StoredRun
from pinbench.store.usage import Part


class Edit(Part):
    """A browser tab's change to one criterion's grade or note. Omitted fields stay as stored."""

    criterion: str
    wording: str
    grade: Grade | None = None
    """The new grade. An explicit None clears it."""
    note: str | None = None
    note_before: str = ""
    """The stored note that the tab started from."""


@dataclass(frozen=True)
class Case:
    """A run that has rubric criteria for a reviewer to grade."""

    id: str
    """An id that reveals nothing about the run. The browser gets no other."""
    row: Row
    run: StoredRun
    marks: Sequence[Mark]


class Desk:
    """One reviewer's queue of runs, and their saved grades.

    It holds the runs that were scored when it was opened, and takes no build's lock.
    """

    def __init__(self, campaign: Campaign, execution: Execution, reviewer: str) -> None:
        goal = "rehearse" if execution.is_rehearsal else "report"
        self.next_command = f"pinbench {goal} pins={campaign.name}"
        """The command that brings the grades into the results."""
        self.campaign, self.execution, self.reviewer = campaign, execution, reviewer.casefold()
        self._reviews = Reviews(execution.folder)
        self._masks: dict[str, Mask] = {}
        # The rows first: a build that is running writes a run's records before its row.
        rows = Stored(execution).rows
        runs = {run.record.id: run for run in execution.runs.values()}
        cases = [
            Case(self._neutral_id(runs[row.run]), row, runs[row.run], marks)
            for row in rows
            if row.run in runs and row.arm in campaign.arms and row.scenario in campaign.scenarios
            if row.rubric and (marks := _open_marks(row, row.rubric))
        ]
        self.cases = {c.id: c for c in sorted(cases, key=lambda c: (c.row.scenario, c.id))}

    @classmethod
    def open(cls, workspace: Path, name: str | None, reviewer: str, *, rehearsal: bool) -> "Desk":
        campaign = load_campaign(workspace, choose_campaign(workspace, name))
        if not any(each.spec.rubric for each in campaign.scenarios.values()):
            raise RefusedError(
                f"No scenario of {campaign.name} has a rubric. Add `rubric: {{}}` to a "
                "scenario.yaml, then: pinbench pin report"
            )
        outputs = Outputs.of(workspace, campaign.name)
        execution = (outputs.rehearsal if rehearsal else outputs).current()
        if not execution.begun:
            command = "rehearse" if rehearsal else "campaign"
            fix = f"To make them: pinbench {command} pins={campaign.name}"
            if outputs.rehearsal.current().begun:
                fix += "\nTo grade its rehearsal, add --rehearsal."
            raise RefusedError(f"{campaign.name} has no runs yet. {fix}")
        if not (desk := cls(campaign, execution, reviewer)).cases:
            raise RefusedError(
                f"No scored run of {campaign.name} has a criterion for a reviewer. "
                f"If the rubric is new: pinbench pin report pins={campaign.name}"
            )
        return desk

    def decisions(self, case: Case) -> dict[str, Decision]:
        """Return this reviewer's grades and notes by criterion, ignoring reworded criteria."""
        wordings = {mark.wording for mark in case.marks}
        own = (r.decision for r in self._reviews.about(case.row.run) if r.reviewer == self.reviewer)
        return {each.criterion: each for each in own if each and each.wording in wordings}

    def graded(self, case: Case) -> int:
        return sum(bool(each.grade) for each in self.decisions(case).values())

    def is_graded(self, case: Case) -> bool:
        return self.graded(case) == len(case.marks)

    def ungraded(self) -> list[Case]:
        return [case for case in self.cases.values() if not self.is_graded(case)]

    def after(self, case: Case) -> Case | None:
        """Return the next ungraded run, going on from the top at the end of the list."""
        cases = [*self.cases.values()]
        place = [*self.cases].index(case.id)
        others = (*cases[place + 1 :], *cases[:place])
        return next((each for each in others if not self.is_graded(each)), None)

    def agreement(self) -> list[str]:
        """Say how far the reviewers agree. Empty until this one has graded every run."""
        if self.ungraded():
            return []
        cards = (
            case.row.rubric.model_copy(update={"marks": [self._now(case, m) for m in case.marks]})
            for case in self.cases.values()
            if case.row.rubric
        )
        return [*agreements(cards)]

    def _now(self, case: Case, mark: Mark) -> Mark:
        """Return a mark with every reviewer's latest grade, which the last report may lack."""
        latest = {
            each.reviewer: Opinion(reviewer=each.reviewer, grade=said.grade, note="")
            for each in self._reviews.about(case.row.run)
            if (said := each.decision) and (said.criterion, said.wording) == (mark.id, mark.wording)
        }
        return mark.model_copy(update={"opinions": [*latest.values()]})

    def guess(self, case: Case) -> ArmGuess | None:
        own = (r.guess for r in self._reviews.about(case.row.run) if r.reviewer == self.reviewer)
        return [None, *filter(None, own)][-1]

    def choices(self, case: Case) -> list[str]:
        """Return the arms among which the reviewer may guess. Empty until the run is graded."""
        campaign = self.campaign
        cells = ordered_cells(campaign.spec, campaign.arms_for) if self.is_graded(case) else []
        own = (cell for cell in cells if cell.scenario == case.row.scenario)
        names = sorted({condition_of(self.campaign, cell.arm, cell.model) for cell in own})
        return names if names[1:] else []

    def refresh(self) -> None:
        """Load the grades that another `pinbench review` process has saved meanwhile."""
        self._reviews.refresh()

    def state(self, case: Case) -> dict[str, object]:
        """Return the saved grades and guess for a run's page. A guess of "" is "I cannot tell"."""
        guess, choices = self.guess(case), self.choices(case)
        return {
            "decisions": {
                criterion: {"grade": each.grade, "note": each.note}
                for criterion, each in self.decisions(case).items()
            },
            "left": len(self.ungraded()),
            "choices": choices,
            "guess": (guess.arm or "") if guess and choices else None,
        }

    def decide(self, case: Case, edit: Edit) -> None:
        """Store an edit. Its note is left out if another tab has changed that note meanwhile.

        The page sees that in the `state`, joins the two texts, and sends them again.
        """
        if (edit.criterion, edit.wording) not in {(m.id, m.wording) for m in case.marks}:
            raise RefusedError("This run has no such criterion now. Load the page again.")
        blank = Decision(criterion=edit.criterion, wording=edit.wording, grade=None, note="")
        with self._reviews.locked():
            stored = self.decisions(case).get(edit.criterion, blank)
            changes = edit.model_dump(include={"grade"}, exclude_unset=True)
            if edit.note is not None and edit.note_before == stored.note:
                changes["note"] = edit.note
            if (decision := stored.model_copy(update=changes)) != stored:
                self._reviews.add(case.row.run, self.reviewer, decision)

    def name_arm(self, case: Case, arm: str | None) -> None:
        if not (choices := self.choices(case)) or arm not in (None, *choices):
            raise RefusedError("Grade every criterion first, then choose one of the arms shown.")
        with self._reviews.locked():
            if (guess := ArmGuess(arm=arm, among=len(choices))) != self.guess(case):
                self._reviews.add(case.row.run, self.reviewer, guess)

    def mask(self, case: Case) -> Mask:
        if (name := case.row.scenario) not in self._masks:
            runs = [run for run in self.execution.runs.values() if run.record.scenario == name]
            self._masks[name] = Mask(self.campaign, self.execution.snapshots, runs)
        return self._masks[name]

    def _neutral_id(self, run: StoredRun) -> str:
        """Return an id that hides the arm, survives a restart, and differs for each reviewer."""
        record = run.record
        return digest(["review", self.reviewer, record.key, record.started.isoformat()])[:10]


def _open_marks(row: Row, card: Card) -> list[Mark]:
    """Return the criteria that a reviewer grades, or none if no grade could change the score."""
    # A reviewer's own veto does not bar the run, since it can be taken back.
    is_barred = any(m.by == "evidence" and m.id in card.disqualified_by for m in card.marks)
    if is_barred or row.final_tree is None:
        return []
    return [mark for mark in card.marks if mark.by == "reviewer"]
