from threading import Event
from types import SimpleNamespace

import pytest

from pinbench.drafts.repository import Commit
from pinbench.mining.fairness import FIRST_COMMIT, NO_FRAMEWORK, SHALLOW_END, Mined, Outcome
from pinbench.mining.languages import STACKS
from pinbench.mining.search import _progress, search


def outcome(letter, commit="0"):
    """T is a task, d a dropped candidate, and a dot no candidate."""
    name = commit if letter == "T" else None
    return Outcome(commit=commit, subject="", reason="", scenario=name, is_candidate=letter != ".")


def searched(history, most, **more):
    commits = [Commit(str(n), None, letter) for n, letter in enumerate(history)]
    miner = SimpleNamespace(reused=set(), mine=lambda commit, _: outcome(commit.message, commit.id))
    outcomes, notes = search(miner, commits, most, 1, print, **more)
    return len(outcomes), sum(bool(each.scenario) for each in outcomes), len(notes)


def test_it_goes_back_only_until_it_has_enough_tasks():
    assert searched("T" + "." * 150 + "dTT", 2, gives_up=True) == (153, 2, 0)


def test_it_gives_up_after_thirty_candidates_in_vain_unless_told_how_far_to_go():
    history = "d" * 29 + "T" + "d." * 30 + "T"
    assert searched(history, 5, gives_up=True) == (89, 1, 1)
    assert searched(history, 5) == (91, 2, 0)


def test_the_time_left_is_that_of_the_nearer_end():
    done = list(map(outcome, "Td..Td...."))
    assert _progress(done, 100, None, 10) == "[10/100, 2 tasks, about 6 min left]"
    assert _progress(done, 100, 4, 10) == "[10/100, 2 of 4 tasks, about 40 s left]"
    assert _progress(done, 100, 2, 10) == "[10/100, 2 of 2 tasks]"


def test_why_a_commit_could_not_be_set_up_is_said_at_once_and_only_once():
    failed = outcome("d").model_copy(update={"detail": "Could not download:\n403"})
    miner = SimpleNamespace(
        reused=set(), mine=lambda commit, _: failed.model_copy(update={"commit": commit.id})
    )
    said = []
    search(miner, [Commit(str(n), None, "") for n in range(2)], None, 1, said.append)
    assert (len(said), said[1]) == (3, "  Could not download:\n  403")


def test_an_interrupted_search_says_how_to_go_on():
    def interrupted(*_):
        raise KeyboardInterrupt

    said, miner = [], SimpleNamespace(mine=interrupted, trials=SimpleNamespace(stop=Event()))
    with pytest.raises(KeyboardInterrupt):
        search(miner, [Commit("0", None, "")], None, 1, said.append)
    assert miner.trials.stop.is_set()
    assert "The same command goes on" in said[0]


def dropped(*reasons, detail=""):
    commits = [
        outcome("." if reason in (FIRST_COMMIT, SHALLOW_END) else "d", str(n)).model_copy(
            update={"reason": reason, "detail": detail}
        )
        for n, reason in enumerate(reasons)
    ]
    return Mined(
        repository="shop",
        head="0",
        scenarios=[],
        toolchain={},
        commits=commits,
        reused=0,
        seconds=0,
    )


@pytest.mark.parametrize(
    ("reasons", "has_stacks", "has_last"),
    [
        ([SHALLOW_END], False, False),
        ([FIRST_COMMIT], True, False),
        ([NO_FRAMEWORK, FIRST_COMMIT], True, False),
        (["could not be set up"], False, True),
    ],
)
def test_with_no_task_it_advises_only_what_could_help(reasons, has_stacks, has_last):
    mined = dropped(*reasons)
    assert (STACKS in mined.lines(), "--last" in mined.why_none()) == (has_stacks, has_last)


def test_the_summary_has_a_long_cause_only_once():
    text = "\n".join(dropped(*["could not be set up"] * 3, detail="No download:\n403").lines())
    assert (text.count("403"), text.count("could not be set up: as for 0")) == (1, 2)
