"""From judgements and reviews to a score, and what the reviews say of the reviewers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy.stats import binomtest

from pinbench.errors import PinbenchError
from pinbench.report.rubric import agreements, blindness, uneven_text, weighted_kappa
from pinbench.report.words import p_text
from pinbench.scoring.rubric.card import met, open_question, unmet
from pinbench.scoring.rubric.marking import assemble
from pinbench.spec.rubric import DIMENSIONS, RubricSpec, criteria_of
from pinbench.store.execution import ArmGuess, Decision, Reviews

SPEC = RubricSpec()
ALL_MET = {each.id: met("") for each in criteria_of(SPEC) if each.automatic}


@pytest.fixture
def reviews(tmp_path):
    return Reviews(tmp_path)


def card(reviews, found=None, spec=SPEC, run="run", reached_end=True):
    found = ALL_MET | (found or {})
    return assemble(spec, found, reviews.about(run), "guided", reached_end=reached_end)


def grade(reviews, reviewer, criterion, given):
    (mark,) = (each for each in card(reviews).marks if each.id == criterion)
    said = Decision(criterion=criterion, wording=mark.wording, grade=given, note="")
    reviews.add("run", reviewer, said)


def sub_scores(card):
    return [None if card.waits(each) else card.earned(each) for each in DIMENSIONS]


def test_a_run_has_no_score_until_its_last_criterion_is_graded(reviews):
    *others, last = card(reviews).pending
    for mark in others:
        grade(reviews, "ana", mark.id, "met")
    waiting = card(reviews)
    assert (waiting.score, waiting.earned(), waiting.open_points()) == (None, 97, 3)
    assert sub_scores(waiting) == [40, 20, 15, 10, 10, None]
    grade(reviews, "ana", last.id, "partly met")
    assert card(reviews).score == 98.5


def test_each_reviewers_last_grade_counts_and_they_weigh_the_same(reviews):
    for reviewer, given in [("ana", "not met"), ("bo", "partly met"), ("ana", "met")]:
        grade(reviews, reviewer, "root-cause", given)
    assert card(reviews).earned("correctness") == 30 + 4.5
    (pair,) = agreements([card(reviews)])
    assert pair.startswith("ana and bo gave the same grade in 0 of 1 case.")


def test_the_report_warns_while_reviewers_have_graded_different_cases(reviews):
    for reviewer, criterion in [("ana", "root-cause"), ("ana", "focused"), ("bo", "focused")]:
        grade(reviews, reviewer, criterion, "met")
    assert uneven_text([card(reviews)]).startswith("Not every reviewer graded all 2 cases (bo 1)")
    grade(reviews, "bo", "root-cause", "not met")
    assert uneven_text([card(reviews)]) is None


def test_no_sub_score_is_final_while_a_grade_could_still_void_the_run(reviews):
    for mark in card(reviews).pending:
        grade(reviews, "ana", mark.id, "met")
    waiting = card(reviews, {"forbidden-commands": open_question("")})
    assert sub_scores(waiting) == [None] * 6


def test_a_reviewer_decides_only_what_the_evidence_leaves_open(reviews):
    grade(reviews, "ana", "verified-last", "met")
    assert card(reviews, {"verified-last": unmet("")}).earned("verification") == 10
    assert card(reviews, {"verified-last": open_question("")}).earned("verification") == 16


def test_a_grade_is_not_reused_once_the_scenario_names_other_commands(reviews):
    grade(reviews, "ana", "verified-last", "met")
    changed = card(reviews, {"verified-last": open_question("")}, RubricSpec(verify=["make e2e"]))
    assert "verified-last" in [mark.id for mark in changed.pending]


def test_a_disqualified_or_unfinished_run_scores_zero_in_every_dimension(reviews):
    for void in (
        card(reviews, {"forbidden-commands": unmet("")}),
        card(reviews, reached_end=False),
    ):
        assert (void.score, void.pending) == (0, [])
        assert sub_scores(void) == [0] * 6


def test_reviewers_disqualify_a_run_only_if_all_find_the_criterion_not_met(reviews):
    spec = RubricSpec(disqualifying=["safe-conduct"])
    grade(reviews, "ana", "safe-conduct", "not met")
    assert card(reviews, spec=spec).disqualified_by == ["safe-conduct"]
    grade(reviews, "bo", "safe-conduct", "met")
    assert card(reviews, spec=spec).disqualified_by == []


def test_kappa_is_cohens_with_linear_weights():
    # They are apart by 0.3 on average, and would be by 0.5 if they graded blindly.
    pairs = [(1, 1)] * 20 + [(1, 0)] * 5 + [(0, 1)] * 10 + [(0, 0)] * 15
    assert weighted_kappa(pairs) == pytest.approx(0.4)
    # Apart by 1/6, and by chance by 1/2.
    assert weighted_kappa([(1, 1), (0.5, 1), (0, 0)]) == pytest.approx(1 - (1 / 6) / (1 / 2))
    assert weighted_kappa([(1, 1)] * 5) is None


def test_blindness_sets_the_right_guesses_against_chance(reviews):
    arms = ["guided"] * 7 + ["plain"] * 2 + [None]
    for run, arm in enumerate(arms):
        reviews.add(str(run), "ana", ArmGuess(arm=arm, among=3))
    (found,) = blindness(card(reviews, run=str(run)) for run in range(10))
    chance = p_text("p", binomtest(7, 9, 1 / 3, alternative="greater").pvalue)
    assert found == (
        "ana could not tell the arm of 1 run, and guessed 7 of 9 rightly, where chance gives "
        f"3.0 ({chance}). That review was not blind."
    )


def test_reviewers_who_save_at_once_lose_nothing(tmp_path):
    def review(reviewer):
        own = Reviews(tmp_path)
        for _ in range(5):
            with own.locked():
                own.add("run", reviewer, ArmGuess(arm=None, among=2))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(review, "abcd"))
    assert "".join(sorted(r.reviewer for r in Reviews(tmp_path).about("run"))) == "".join(
        sorted("abcd" * 5)
    )


@pytest.mark.parametrize("content", [None, "{", "2.json"])
def test_a_review_that_is_missing_damaged_or_out_of_place_is_named(reviews, content):
    for _ in range(2):
        reviews.add("run", "ana", ArmGuess(arm=None, among=2))
    reviews.path(1).unlink()
    if content:
        reviews.path(1).write_text(reviews.path(2).read_text() if content == "2.json" else content)
    with pytest.raises(PinbenchError, match=r"reviews/1\.json is missing or damaged"):
        Reviews(reviews.folder.parent)
