"""In which sessions a rule is judged."""

import pytest

from pinbench.audit.auditing import next_steps
from pinbench.audit.text import for_terminal
from support.audits import Project, audited, day, session
from support.real_git import Link, git

RULE = "Never run `pip install` in this project."
OLD = "# Shop\n\n## Style\n\nBe brief.\n\n## Layout\n\nCode is in src.\n"
NEW = f"{OLD}\n## Packages\n\n- {RULE}\n"
BY_HAND = {"name": "no-pip", "kind": "never-ran", "command": "pip install"}


def check(file="CLAUDE.md", text=RULE):
    return BY_HAND | {"rule": {"text": text, "file": file, "line": 1}}


def breaking(*days, **more):
    return [session(on, "pip install x", **more) for on in days]


def split(top, sessions, rule=None):
    """The sessions that broke the rule since it was added, and before."""
    (found,) = audited(top, sessions, rule or check()).adherence
    return found.broken, found.before.broken if found.before else 0


@pytest.fixture
def shop(tmp_path):
    project = Project(tmp_path / "shop")
    project.commit(1, {"CLAUDE.md": OLD})
    return project


def test_a_rule_is_judged_from_its_author_date_and_the_latest_breaches_are_quoted(shop):
    shop.commit(10, {"CLAUDE.md": NEW}, committed=20)
    shop.commit(21, {"main.py": ""})
    sessions = [*breaking(5, 11, 12, 13), session(14, "ls", "pip install y"), session(15, "ls")]
    (found,) = audited(shop.top, sessions, check()).adherence
    assert (found.arose, found.followed, found.broken, found.before.broken) == (5, 1, 4, 1)
    assert (found.since, found.dated_by) == (day(10), "commit")
    assert [quote.session for quote in found.breaches] == ["day-14", "day-13", "day-12"]
    latest = found.breaches[0]
    assert (latest.text, latest.file, latest.line) == ("ran `pip install y`", "/logs/14.jsonl", 11)


@pytest.mark.parametrize(
    ("later", "file"),
    [
        ({"CLAUDE.md": NEW.replace("- Never run ", "3. **Never** run\n   ")}, "CLAUDE.md"),
        ({"CLAUDE.md": None, "AGENTS.md": NEW}, "AGENTS.md"),
        ({"CLAUDE.md": Link("AGENTS.md"), "AGENTS.md": NEW}, "AGENTS.md"),
        ({"CLAUDE.md": Link("AGENTS.md"), "AGENTS.md": NEW}, "CLAUDE.md"),
        ({"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": NEW}, "AGENTS.md"),
        ({"CLAUDE.md": "@docs/a.md\n", "docs/a.md": NEW}, "docs/a.md"),
    ],
)
def test_a_rule_keeps_its_date_when_it_is_wrapped_again_or_moved(shop, later, file):
    shop.commit(10, {"CLAUDE.md": NEW})
    shop.commit(20, later)
    assert split(shop.top, breaking(5, 15, 25), check(file)) == (2, 1)


def test_a_rule_keeps_its_date_when_an_imported_file_is_renamed(shop):
    shop.commit(2, {"CLAUDE.md": "@docs/a.md\n", "docs/a.md": OLD})
    shop.commit(10, {"docs/a.md": NEW})
    shop.commit(20, {"CLAUDE.md": "@docs/b.md\n", "docs/a.md": None, "docs/b.md": NEW})
    assert split(shop.top, breaking(5, 15, 25), check("docs/b.md")) == (2, 1)


def test_a_merged_rule_counts_from_the_commit_on_its_branch(shop):
    base = shop.git.head.target
    branch = shop.commit(10, {"CLAUDE.md": NEW})
    main = shop.commit(12, {"CLAUDE.md": f"{OLD}More.\n"}, parents=[base])
    shop.commit(20, {"CLAUDE.md": f"{NEW}\nMore.\n"}, parents=[main, branch])
    assert split(shop.top, breaking(5, 15, 25)) == (2, 1)


def test_a_rebased_commit_does_not_make_a_rule_older(shop):
    shop.commit(10, {"CLAUDE.md": NEW})
    shop.commit(3, {"CLAUDE.md": f"{NEW}\nMore.\n"}, committed=11)
    assert split(shop.top, breaking(5, 15)) == (1, 1)


def test_a_list_item_is_found_with_the_sentence_that_leads_into_it(shop):
    shop.commit(2, {"CLAUDE.md": f"{OLD}\nNever run:\n\n- `rm -rf`\n\nWe use `pip install`.\n"})
    shop.commit(10, {"CLAUDE.md": f"{OLD}\nNever run:\n\n- `rm -rf`\n- `pip install`\n"})
    assert split(shop.top, breaking(5, 15), check(text="Never run: `pip install`")) == (1, 1)


def test_a_rule_that_is_older_than_the_logs_is_judged_in_all_of_them(shop):
    shop.commit(2, {"CLAUDE.md": NEW})
    (found,) = audited(shop.top, breaking(5, 15), check()).adherence
    assert (found.broken, found.before, found.dated_by) == (2, None, "before the logs")


def test_a_rule_that_git_lacks_is_judged_since_its_file_changed(shop, tmp_path):
    without_commits = Project(tmp_path / "new")
    without_git = Project(tmp_path / "plain")
    (without_git.top / ".git").rename(tmp_path / "gone")
    for project in (shop, without_commits, without_git):
        project.write(10, {"CLAUDE.md": NEW})
        found = audited(project.top, breaking(5, 15), check())
        assert (found.adherence[0].broken, found.adherence[0].before.broken) == (1, 1)
        assert "git lacks the text" in for_terminal(found)


def test_a_shallow_clone_says_that_the_rule_may_be_older(shop, tmp_path):
    shop.commit(3, {"CLAUDE.md": NEW})
    shop.commit(10, {"main.py": ""})
    git(tmp_path, "clone", "-q", "--depth=1", shop.top.as_uri(), "shallow")
    found = audited(tmp_path / "shallow", breaking(5, 15), check())
    assert (found.adherence[0].broken, found.adherence[0].before.broken) == (1, 1)
    assert "the rule may be older" in for_terminal(found)


def test_a_removed_rule_is_flagged_and_judged_only_while_it_was_there(shop):
    shop.commit(10, {"CLAUDE.md": NEW})
    shop.commit(20, {"CLAUDE.md": OLD})
    found = audited(shop.top, breaking(5, 15, 25), check())
    (rule,) = found.adherence
    assert (rule.text_is_gone, rule.before.broken, rule.broken, rule.not_loaded) == (True, 1, 1, 1)
    assert "no longer in its file" in for_terminal(found)


def test_a_check_by_hand_counts_everywhere_unless_git_shows_when_its_section_was_added(shop):
    sessions, in_section = breaking(5, 15), BY_HAND | {"part": "packages"}
    shop.write(10, {"CLAUDE.md": NEW})
    assert split(shop.top, sessions, in_section) == (2, 0)
    shop.commit(10, {})
    assert split(shop.top, sessions, in_section) == (1, 1)
    assert split(shop.top, sessions, BY_HAND) == (2, 0)
    assert split(shop.top, sessions, BY_HAND | {"part": "another"}) == (2, 0)


def test_a_rule_applies_to_an_agent_only_once_that_agent_loads_its_file(shop):
    shop.commit(2, {"CLAUDE.md": NEW})
    sessions = breaking(5, 15, agent="codex")
    (found,) = audited(shop.top, sessions, check()).adherence
    assert (found.broken, found.before, found.not_loaded) == (0, None, 2)
    shop.commit(10, {"AGENTS.md": Link("CLAUDE.md")})
    assert split(shop.top, sessions) == (1, 1)


@pytest.mark.parametrize(
    ("file", "header"),
    [("api/CLAUDE.md", ""), (".claude/rules/api.md", '---\npaths: "api/*.{py,pyi}"\n---\n')],
)
def test_a_scoped_rule_applies_only_in_sessions_that_touched_its_files(shop, file, header):
    shop.commit(2, {file: f"{header}{RULE}\n"})
    sessions = [*breaking(5, reads=["api/a.py"]), *breaking(6, reads=["web/api/a.py"])]
    (found,) = audited(shop.top, sessions, check(file)).adherence
    assert ([quote.session for quote in found.breaches], found.not_loaded) == (["day-5"], 1)


def test_an_ignored_personal_file_is_loaded(shop):
    shop.commit(2, {".gitignore": "CLAUDE.local.md\n"})
    shop.write(10, {"CLAUDE.local.md": RULE})
    assert split(shop.top, breaking(5, 15), check("CLAUDE.local.md")) == (1, 1)


def test_a_command_check_is_not_measured_and_points_to_a_study(shop):
    lint = {"name": "lint", "kind": "command", "run": ["ruff", "check"]}
    found = audited(shop.top, breaking(5), lint)
    assert (found.adherence[0].arose, found.adherence[0].not_measured) == (0, 1)
    assert "A study can." in for_terminal(found)


def test_a_hook_is_advised_for_a_rule_that_is_often_broken_and_never_a_deletion(shop):
    idle = {"name": "no-force", "kind": "never-ran", "command": "git push --force"}
    found = audited(shop.top, breaking(5, 6, 7), BY_HAND, idle)
    steps = [step.text for step in next_steps(found, shop.top)]
    assert steps[0] == "Enforce no-pip, broken in 3 of 3: a PreToolUse hook can refuse the command."
    assert not any("no-force" in step for step in steps)
