import pytest
import yaml

from pinbench.drafts.repository import Repository
from pinbench.errors import RefusedError
from pinbench.study.diff.comparing import Comparing, Request
from pinbench.study.diff.settings import SettingsFolder
from pinbench.study.diff.workspace import choose_tasks
from support import shop
from support.real_git import commit_all, git, lay

SETTINGS = {
    "format": 1,
    "agent": {"kind": "claude-code", "version": "2.1.358"},
    "model": "claude-sonnet-4-5",
    "budget": {"ceiling": 10},
    "ceiling_30_days": 20,
    "caps": {"run_cost_usd": 1},
    "tasks": ["shop-0123abcde"],
}


@pytest.fixture
def root(tmp_path):
    return shop.start(tmp_path / "shop", f"{shop.MANUAL}- Never run `git stash`.\n")


def settle(root, **keys):
    lay(root, {".pinbench/settings.yaml": yaml.safe_dump(SETTINGS | keys).encode()})


def changes(result):
    return [(r["change"], [c["name"] for c in r["checks"]]) for r in result["rules"]]


def test_a_deleted_and_a_reworded_rule_keep_their_checks_beside_the_new_ones(root):
    shop.edit(root, shop.RULE, "")
    shop.edit(root, "`git stash`.\n", "`git rebase`.\n\n## More\n\n- Be kind to all who ask.\n")
    code, result = shop.diff(root, "--free")
    assert code == 0
    assert changes(result) == [
        ("deleted", ["leave-generated"]),
        ("reworded", ["never-git-stash", "never-git-rebase"]),
        ("added", []),
    ]
    assert result["rules_with_no_check"] == 2


def test_a_check_written_by_hand_follows_the_rule_that_it_quotes_in_part(root):
    rule = {"text": "replies short", "file": "CLAUDE.md", "line": 1}
    checks = [{"name": "short", "rule": rule, "kind": "never-ran", "command": "cowsay"}]
    lay(root, {".pinbench/rules.yaml": yaml.safe_dump({"format": 1, "checks": checks}).encode()})
    shop.edit(root, "- Keep your replies short.\n", "")
    assert ("deleted", ["short"]) in changes(shop.diff(root, "--free")[1])


def test_what_a_commit_would_not_hold_is_no_change_and_costs_nothing(root):
    settle(root)
    shop.edit(root, "\n", "\r\n")
    lay(root, {"CLAUDE.local.md": b"Be rude.\n", ".claude/settings.local.json": b"{}"})
    code, result = shop.diff(root)
    assert (code, result["changed_files"], result["not_measured"]) == (0, [], None)


def test_only_a_new_stale_reference_fails_even_if_the_harness_is_the_same(root):
    shop.edit(root, "## Rules", "See `bin/ship.sh` and `bin/lost.sh`.\n\n## Rules")
    commit_all(root, "Name two scripts")
    assert shop.diff(root, "--free")[0] == 0
    (root / "bin/ship.sh").rename(root / "bin/send.sh")
    code, result = shop.diff(root)
    assert (code, result["failures"]) == (1, ["the reference `bin/ship.sh` is stale"])
    assert (result["changed_files"], result["old_stale"]) == ([], 1)


def test_the_facts_are_given_with_no_settings_and_when_a_ci_job_would_forget(root, monkeypatch):
    shop.edit(root, shop.RULE, f"{shop.RULE}- {'word ' * 79}ok.\n")
    done = shop.pinbench(root, "diff")
    assert (done.exit_code, "(+100)" in done.stdout) == (0, True)
    assert "pinbench init .pinbench --from-repo ." in done.stdout
    settle(root)
    monkeypatch.setenv("CI", "true")
    code, result = shop.diff(root, "spend=yes")
    assert (code, result["not_measured"]) == (
        2,
        "A CI job forgets what it spent. Add --remote origin.",
    )
    assert result["added_price"] == pytest.approx(100 * (3.75 + 39 * 0.3) / 1e6, abs=1e-5)


def test_tasks_are_chosen_by_whether_the_changed_rules_arise_in_their_commits(root):
    tasks = []
    for name in ("a.js", "b.py", "c.js", "d.py"):
        lay(root, {name: b"1"})
        tasks.append(f"shop-{commit_all(root, name)[:9]}")
    settle(root, tasks=tasks, tasks_in_a_diff=3)
    check = {"name": "quiet", "kind": "pattern", "forbid": "print", "files": ["*.py"]}
    lay(root, {".pinbench/rules.yaml": yaml.safe_dump({"format": 1, "checks": [check]}).encode()})
    comparing = Comparing(Request(root))
    checks = comparing.old.rules(comparing.folder.texts["rules.yaml"]).rules.checks
    chosen = choose_tasks(comparing.repository, comparing.folder.settings, checks)
    assert set(tasks) - set(chosen) == {tasks[2]}


def test_settings_come_from_the_commit_that_is_named_and_no_tree_has_them(root):
    settle(root)
    trusted = commit_all(root, "Add the settings")
    settle(root, provider={"url": "https://elsewhere.invalid"})
    repository = Repository(root)
    assert SettingsFolder.read(repository, trusted).settings.provider.url is None
    assert ".pinbench/settings.yaml" in git(root, "ls-files")
    assert not any(".pinbench" in path for path in repository.tree(trusted))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"modle": "x"}, "modle"),
        ({"tasks": ["../x"]}, "a task"),
        ({"ceiling_30_days": 5}, "nothing fits"),
        ({"caps": {"run_cost_usd": 6}}, "no pair of runs"),
        ({"budget": {"ceiling": 10, "currency": "EUR"}}, "how many EUR"),
    ],
)
def test_a_mistake_in_the_settings_is_named_with_its_line(root, keys, said):
    settle(root, **keys)
    with pytest.raises(RefusedError, match=rf"\.pinbench/settings\.yaml:\d+: .*{said}"):
        shop.diff(root)


def test_deleting_a_named_script_is_a_stale_reference_even_if_its_folder_goes_too(root):
    lay(root, {"tools/check.sh": b"true\n", "CLAUDE.md": b"Run `tools/check.sh` first.\n"})
    commit_all(root, "Add a script")
    git(root, "rm", "-q", "tools/check.sh")
    code, result = shop.diff(root, "--free")
    assert (code, result["failures"]) == (1, ["the reference `tools/check.sh` is stale"])


def test_a_shallow_clone_is_told_how_to_get_a_missing_revision(root, tmp_path):
    git(tmp_path, "clone", "-q", "--depth", "1", root.as_uri(), "shallow")
    with pytest.raises(RefusedError, match="git fetch --unshallow"):
        Comparing(Request(tmp_path / "shallow", "HEAD~1"))


def test_an_agents_own_folder_is_refused_where_it_is_written(root):
    settle(root, agent={"kind": "command", "version": "1", "files": "mine", "run": ["sh"]})
    with pytest.raises(RefusedError, match=r"settings.yaml:\d+: agent.files.*under `run`"):
        Comparing(Request(root))
