import json
from datetime import UTC, datetime, timedelta

import pytest

from pinbench.errors import PinbenchError, RefusedError
from pinbench.study.diff.remote import SPENDING, Remote
from pinbench.study.diff.settings import DiffSettings
from support import shop
from support.real_git import Executable, commit_all, git, lay

ONE, TWO, THREE = (f"diff-aaaaaaaa-{digit * 8}" for digit in "123")
SETTINGS = DiffSettings(
    format=1,
    agent={"kind": "claude-code", "version": "1"},
    model="paid",
    budget={"ceiling": 10},
    ceiling_30_days=25,
    caps={"run_cost_usd": 1},
    tasks=["shop-0123abcde"],
)


@pytest.fixture
def origin(tmp_path):
    root = shop.start(tmp_path / "origin")
    git(root, "update-ref", SPENDING, "HEAD")
    return root


def job(origin, name, comparison):
    (workspace := origin.with_name(name)).mkdir()
    remote = Remote(workspace, origin.as_uri())
    remote.restore(comparison, 7)
    return remote


def record(origin, *entries):
    fields = [
        {"id": name, "comparison": name, "usd": usd, "settled": settled}
        | {"started": (datetime.now(UTC) - timedelta(days=days)).isoformat()}
        for name, usd, settled, days in entries
    ]
    lay(origin, {"pinbench-spending.json": json.dumps({"entries": fields}).encode()})
    git(origin, "update-ref", SPENDING, commit_all(origin, "Record"))


def test_a_missing_or_damaged_record_is_never_taken_for_an_empty_one(origin):
    record(origin, (ONE, -1, True, 0))
    with pytest.raises(RefusedError, match="is damaged"):
        job(origin, "a", ONE)
    git(origin, "update-ref", "-d", SPENDING)
    with pytest.raises(RefusedError, match=f"git push origin HEAD:{SPENDING}"):
        job(origin, "b", ONE)


def test_two_jobs_never_buy_the_same_comparison(origin):
    first, second = job(origin, "a", ONE), job(origin, "b", ONE)
    first.reserve(ONE, 10, SETTINGS)
    with pytest.raises(RefusedError, match=r"Another job reserved 10\.00 USD"):
        second.reserve(ONE, 10, SETTINGS)
    first.settle()
    assert first.recent_usd == 0
    with pytest.raises(RefusedError, match="has just made runs"):
        second.reserve(ONE, 10, SETTINGS)


def test_a_job_that_loses_a_race_counts_the_winners_money(origin, monkeypatch):
    record(origin, (THREE, 10, True, 29))
    winner, loser = job(origin, "a", ONE), job(origin, "b", TWO)
    push = loser._push

    def too_late(*given):
        winner.reserve(ONE, 10, SETTINGS)
        push(*given)

    monkeypatch.setattr(loser, "_push", too_late)
    with pytest.raises(RefusedError, match=r"last 30 days count 20\.00 USD"):
        loser.reserve(TWO, 10, SETTINGS)


def test_a_lost_job_counts_in_full_for_30_days_and_lost_runs_are_not_bought_again(origin):
    record(origin, (ONE, 10, False, 8), (TWO, 4, True, 1), (THREE, 500, False, 31))
    with pytest.raises(RefusedError, match="The remote has lost refs/pinbench/runs"):
        job(origin, "a", TWO).reserve(TWO, 10, SETTINGS)
    (again := job(origin, "b", ONE)).reserve(ONE, 10, SETTINGS)
    assert again.recent_usd == 24


def test_nothing_may_be_spent_if_the_record_cannot_be_written(origin):
    lay(origin, {".git/hooks/pre-receive": Executable(b"#!/bin/sh\nexit 1\n")})
    git(origin, "config", "core.hooksPath", origin / ".git/hooks")
    with pytest.raises(PinbenchError, match="contents: write"):
        (remote := job(origin, "a", ONE)).reserve(ONE, 10, SETTINGS)
    remote.settle()
    assert not origin.with_name("a").joinpath("reserved.json").exists()
