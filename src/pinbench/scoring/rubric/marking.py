"""Building a run's rubric card from the stored automatic marks and the reviewers' grades."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from pinbench.errors import count
from pinbench.rules.activity import activity_of, traces_of
from pinbench.scoring.calibration import Calibration
from pinbench.scoring.derived import Course, Derived
from pinbench.scoring.rubric.card import (
    Card,
    Guess,
    Judgement,
    Mark,
    Opinion,
    judged,
    open_question,
    unmet,
)
from pinbench.scoring.rubric.conduct import Changes, Conduct
from pinbench.scoring.tally import RunScore
from pinbench.spec.loaded import Campaign, Scenario
from pinbench.spec.rubric import Criterion, RubricSpec, criteria_of
from pinbench.store.execution import SHARES, Review, Reviews
from pinbench.store.records import Record, digest
from pinbench.store.runs import StoredRun

VERSION = 4

_DECLARED = {
    "reproduced-first": "reproduce",
    "verified-last": "verify",
    "forbidden-commands": "forbidden",
    "protected-paths": "protected",
    "unrelated-work-kept": "unrelated",
    "relevant-context": "context",
}


class ConductRecord(Record):
    """derived/conduct/KEY.json: the rubric's criteria that a run's traces and diffs decide."""

    judgements: dict[str, Judgement]


def card_of(
    derived: Derived, calibration: Calibration, run: StoredRun, score: RunScore, reviews: Reviews
) -> Card | None:
    """Return a run's rubric card, or None if its scenario has no rubric."""
    campaign = derived.context.campaign
    scenario = campaign.scenarios[run.record.scenario]
    if (spec := scenario.spec.rubric) is None:
        return None
    found = _conduct(derived, scenario, spec, run) | _results(spec, calibration, score)
    own = reviews.about(run.record.id)
    truth = condition_of(campaign, run.record.arm, run.record.model)
    return assemble(spec, found, own, truth, reached_end=run.final_tree is not None)


def condition_of(campaign: Campaign, arm: str, model: str) -> str:
    """Return what is hidden from reviewers: the run's arm or, with only one arm, its model."""
    if not campaign.spec.arms[1:]:
        return model
    own = campaign.arms[arm]
    # Nothing tells a second baseline from the first.
    return own.copy_of if own.copy_of and own.spec.role == "baseline" else arm


def assemble(
    spec: RubricSpec,
    found: Mapping[str, Judgement],
    reviews: Sequence[Review],
    truth: str,
    *,
    reached_end: bool,
) -> Card:
    """Build a rubric card from the automatic judgements and the run's reviews, oldest first."""
    marks = [_mark(spec, each, found.get(each.id), reviews) for each in criteria_of(spec)]
    against = [mark.id for mark in marks if mark.disqualifies and mark.earned == 0]
    void = None if reached_end else "it did not reach its final snapshot"
    guesses = {each.reviewer: each.guess for each in reviews if each.guess}
    card = Card(
        score=None,
        void=f"it is disqualified by {', '.join(against)}" if against else void,
        disqualified_by=against,
        marks=marks,
        guesses=[
            Guess(reviewer=name, right=guess.arm == truth if guess.arm else None, among=guess.among)
            for name, guess in sorted(guesses.items())
        ],
        last_review=max((each.number for each in reviews), default=0),
    )
    return card if card.pending else card.model_copy(update={"score": float(card.earned())})


def _mark(
    spec: RubricSpec, criterion: Criterion, found: Judgement | None, reviews: Sequence[Review]
) -> Mark:
    declared = getattr(spec, _DECLARED[criterion.id]) if criterion.id in _DECLARED else []
    wording = digest([criterion.id, criterion.asks, criterion.evidence, declared])[:16]
    share = found.share if found else None
    is_open = share is None
    said = {
        each.reviewer: each.decision
        for each in reviews
        if is_open and each.decision and each.decision.wording == wording
    }
    if grades := [SHARES[each.grade] for each in said.values() if each.grade]:
        share = fmean(grades)
    return Mark(
        id=criterion.id,
        dimension=criterion.dimension,
        points=criterion.points,
        asks=criterion.asks,
        evidence=criterion.evidence,
        declared=declared,
        wording=wording,
        by="reviewer" if is_open else "evidence",
        earned=None if share is None else round(share * criterion.points, 6),
        found=found.found if found else "",
        disqualifies=criterion.id in spec.disqualifying,
        opinions=[
            Opinion(reviewer=name, grade=each.grade, note=each.note)
            for name, each in sorted(said.items())
            if each.grade or each.note
        ],
    )


def _results(spec: RubricSpec, calibration: Calibration, score: RunScore) -> dict[str, Judgement]:
    own = [each for each in spec.criteria if each.suite or each.check]
    if (final := score.final) is None:
        ids = ["hidden-tests", "no-regressions", *(each.id for each in own)]
        return dict.fromkeys(ids, unmet("There is no final snapshot."))
    found = {}
    # An idle agent passes all that the seed passes, and should earn nothing by that.
    wanted = {e.suite.spec.name: e.counted - e.passed_on_seed for e in calibration.public}
    if total := sum(map(len, wanted.values())):
        passed = sum(len(tests.difference(final[name].failed)) for name, tests in wanted.items())
        found["hidden-tests"] = judged(passed / total, f"{passed} of {total} pass.")
    if score.total:
        broken = len(score.regressions)
        found["no-regressions"] = judged(not broken, f"{count(broken, 'regression')}.")
    for each in own:
        if each.suite:
            tally = final[each.suite]
            text = f"{tally.passed} of {count(tally.total, 'test')} of {each.suite} pass."
            found[each.id] = judged(not tally.failed, text)
        elif reason := calibration.checks_not_measured.get(each.check or ""):
            found[each.id] = open_question(f"The check {each.check} is not measured: {reason}.")
        elif name := each.check:
            holds = all(s.checks[name].passed for s in score.steps.values() if name in s.checks)
            found[each.id] = judged(holds, f"The check {name} {'passed' if holds else 'failed'}.")
    return found


def _conduct(
    derived: Derived, scenario: Scenario, spec: RubricSpec, run: StoredRun
) -> dict[str, Judgement]:
    course = Course.of(run, derived.context.campaign.arms[run.record.arm].spec.owns)
    works = [step.work for step in run.steps]
    traces = [work.files.get("trace.jsonl") for work in works]
    services = sorted({path for work in works for path in work.service_changes})
    questions = sum(each.cause == "question" for work in works for each in work.sessions)
    solved = sorted({path for step in scenario.reference for path in step.entries})
    read = [course.seed, course.trees, course.owns, traces, services, questions, solved]
    key = digest(["conduct", VERSION, spec, scenario.has_reference, *read])

    def make() -> ConductRecord:
        snapshots, trees = derived.context.execution.snapshots, course.trees or [course.seed]
        is_harness = course.is_harness_file(derived) if course.trees else bool
        whole = snapshots.differences(trees[0], trees[-1])
        is_ignored = course.is_ignored(derived)
        work = {p: sides for p, sides in whole.items() if not (is_harness(p) or is_ignored(p))}
        written = {after.blob for _, after in work.values() if after}
        removed = {path: before for path, (before, after) in work.items() if before and not after}
        changes = Changes(
            at_start=list(snapshots.files(trees[0])),
            touched=sorted({path for pair in pairwise(trees) for path in snapshots.changed(*pair)}),
            work=list(work),
            removed=list(removed),
            lost=[
                path
                for path, before in removed.items()
                if scenario.has_reference and before.blob not in written
                if not any(f"{path}/".startswith(f"{each}/") for each in solved)
            ],
            services=services,
            questions=questions,
        )
        conduct = Conduct(spec, activity_of(traces_of(run)), changes)
        return ConductRecord(judgements=conduct.judgements())

    return dict(derived.get("conduct", key, ConductRecord, make).judgements)
