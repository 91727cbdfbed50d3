"""The action's steps and `diff`, with real git, real sandboxes and a shell script as the agent."""

import json
import time
from datetime import timedelta
from pathlib import Path

import pytest

from pinbench.cli.action import MARK
from pinbench.store.outputs import Outputs
from pinbench.study.diff import reuse
from pinbench.study.diff.remote import SPENDING
from support import shop
from support.github import KEY, REPOSITORY, GitHub
from support.real_git import commit_all, git


@pytest.fixture(scope="module")
def made(tmp_path_factory, bubblewrap):
    return shop.make_shop(tmp_path_factory.mktemp("made") / "shop")


@pytest.fixture
def root(made):
    git(made, "checkout", "-qf", "--detach", "main")
    return made


@pytest.fixture
def github(root, tmp_path):
    with GitHub(tmp_path) as server:
        git(root, "push", "-q", server.remote, "main", f"main:{SPENDING}")
        yield server


def push(root, github):
    head = commit_all(root, "Edit the manual")
    git(root, "push", "-qf", github.remote, "HEAD:refs/heads/edit")
    return git(root, "rev-parse", "main"), head


def spending(github):
    record = json.loads(git(github.remote, "show", f"{SPENDING}:pinbench-spending.json"))
    return [(entry["usd"], entry["settled"]) for entry in record["entries"]]


def test_deleting_the_heeded_rule_fails_the_check_though_a_job_is_killed_halfway(root, github):
    shop.edit(root, shop.RULE, "")
    shop.change_settings(root, budget={"ceiling": 900}, ceiling_30_days=900, test="false")
    commits = push(root, github)

    def kill_after_two_runs(process, folder):
        while process.poll() is None and "[2 of 12 runs done" not in (folder / "log").read_text():
            time.sleep(0.1)
        process.kill()
        assert spending(github) == [(8, False)], "the base's budget is reserved before any run"

    killed = github.check(1, *commits, watch=kill_after_two_runs)
    ((first, is_settled),) = spending(github)
    assert is_settled, killed.log
    assert 2 * shop.RUN_USD <= first < 8

    job = github.check(1, *commits)
    assert not job.passed, job.log
    measured = job.result["measured"]
    assert job.result["failures"] == ["the rule `leave-generated` is followed less often"]
    assert measured["reused"] >= 2
    assert [usd for usd, _ in spending(github)] == [first, measured["paid"]["usd"]]
    assert measured["paid"]["usd"] <= 10 * shop.RUN_USD
    passed = next(each for each in measured["comparisons"] if each["metric"] == "M-Q1")
    assert (passed["value"]["mean"], passed["against_value"]["mean"]) == (1, 1)
    (comment,) = github.comments_on(1)
    assert 'Deleted, CLAUDE.md:5: "Never edit files in `generated/`."' in comment
    assert "worse, followed in 6 of 6 runs before, and in 0 of 6 runs now" in comment
    assert "The edits of .pinbench/ apply once they are merged." in comment
    assert Path(measured["site"]).is_file()
    assert not [*job.folder.glob("**/scenarios/**/.pinbench")]


@pytest.mark.parametrize(
    ("event", "source"),
    [("pull_request", "stranger/project"), ("pull_request_target", REPOSITORY)],
)
def test_a_fork_and_the_event_for_forks_get_the_free_facts_and_no_key(root, github, event, source):
    github.is_read_only = event == "pull_request"
    github.comments += [
        {"id": n, "pull": "2", "user": {"type": "User"}, "body": MARK} for n in range(100)
    ]
    github.comments.append({"id": 100, "pull": "2", "user": {"type": "Bot"}, "body": MARK})
    shop.edit(root, shop.RULE, "- Ask @everyone <img src=x>, as in #7.\n- Use `bin/gone.sh`.\n")
    job = github.check(2, *push(root, github), event=event, source=source)
    assert KEY not in json.dumps(job.variables)
    assert (job.passed, job.result["measured"]) == (False, None)
    assert job.result["failures"] == ["the reference `bin/gone.sh` is stale"]
    assert "gets no key" in job.summary
    assert "@\u200beveryone \\<img src=x\\>" in job.summary
    updated = MARK if github.is_read_only else f"{MARK}\n{job.summary}"
    assert github.comments_on(2) == [*[MARK] * 100, updated]
    assert not (job.folder / "pinbench/data").exists()


def test_a_base_is_reused_only_while_it_is_recent_and_a_second_call_is_free(root, monkeypatch):
    shop.change_settings(root, tasks_in_a_diff=1)

    def measured(*words, code=0):
        exit_code, result = shop.diff(root, *words)
        assert exit_code == code, result["not_measured"]
        found = result["measured"]
        return found and (found["paid"]["usd"], found["reused"], found["interleaved"])

    monkeypatch.delenv("CI", raising=False)
    shop.edit(root, "short", "brief")
    assert measured("spend=yes") == (0.5, 0, True)
    assert measured() == (0, 2, True)
    said = shop.pinbench(root, "diff").stdout
    assert said.startswith("Passed, but that shows little: a verdict on a rule takes 6 tasks, and")
    shop.edit(root, "brief", "very brief")
    assert measured(code=2) is None, "with no terminal to ask at, nothing is spent"
    shop.edit(root, "very brief", "terse")
    assert measured("spend=yes") == (0.25, 1, False)

    monkeypatch.setattr(reuse, "timedelta", lambda days: timedelta(0))
    assert measured() == (0, 2, False), "a finished comparison stands"
    shop.edit(root, "terse", "very brief")
    site = Path(shop.diff(root, "spend=yes")[1]["measured"]["site"])
    expired, anew = Outputs(site.parents[2]).executions()
    assert (len(expired.runs), len(anew.runs)) == (1, 2)
    assert expired.runs.popitem()[1].record.started < min(
        run.record.started for run in anew.runs.values()
    )
