"""A repository's rules.yaml, as its instruction files and the user change it."""

import pytest

from pinbench.errors import RefusedError
from pinbench.harness.rules import rules_of
from pinbench.instructions.editing import editing
from pinbench.spec.rules_file import read_rules
from support.real_git import commit_all, contents, git

PIP, STASH, SMALL = "Never run `pip install`.", "Never run `git stash`.", "Keep functions small."


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.path = self.says(PIP, STASH, SMALL)[1]

    def says(self, *rules, file="CLAUDE.md"):
        (self.root / file).parent.mkdir(exist_ok=True)
        (self.root / file).write_text("# Shop\n\n" + "".join(f"- {rule}\n" for rule in rules))
        return rules_of(self.root)

    def states(self, *rules):
        found = self.says(*rules)[0].checks
        return {c.name: c.rule_is or ("proposed" if c.is_proposed else "confirmed") for c in found}

    def answer(self, verb, name):
        with editing(self.path) as opened:
            getattr(opened, verb)(next(c for c in opened.checks if c.name == name))

    def edit(self, old, new):
        text = self.path.read_text()
        assert old in text
        self.path.write_text(text.replace(old, new, 1))


@pytest.fixture
def shop(tmp_path):
    return Project(tmp_path / "shop")


def test_each_rule_is_listed_once_and_nothing_is_written_into_the_repository(shop):
    (shop.root / "AGENTS.md").write_text((shop.root / "CLAUDE.md").read_text())
    (shop.root / "web").mkdir()
    (shop.root / "web/CLAUDE.md").symlink_to("../CLAUDE.md")
    before, text = contents(shop.root), shop.path.read_text()
    rules, path = rules_of(shop.root)
    assert [(c.command, c.rule.line) for c in rules.checks] == [
        ("pip install", 3),
        ("git stash", 4),
    ]
    assert [(r.text, r.file, r.line, r.why) for r in rules.not_checked] == [
        (SMALL, "CLAUDE.md", 5, "no pattern fits")
    ]
    assert (read_rules(path), path.read_text(), contents(shop.root)) == (rules, text, before)


def test_a_move_keeps_a_confirmation_and_every_other_byte(shop):
    shop.answer("confirm", "never-pip-install")
    shop.edit("line: 3\n", "line:   3  # at the top\n\n      # We use uv.\n")
    shop.edit("checks:\n", "checks:\n  - {name: mine, kind: paths,   forbid: [dist/]}  # built\n")
    shop.path.write_bytes(before := shop.path.read_bytes().replace(b"\n", b"\r\n"))
    states = shop.states(SMALL, STASH, PIP)
    assert list(states.values()) == ["confirmed", "confirmed", "proposed"]
    moved = before.replace(b"line: 5", b"line: 3").replace(b"line:   3", b"line: 5")
    assert shop.path.read_bytes() == moved


def test_an_edited_rule_keeps_the_users_check_unconfirmed_and_gets_a_new_proposal(shop):
    shop.answer("confirm", "never-pip-install")
    edited = "Never run `npm install`.", "Never run `git rebase`."
    names = ["never-pip-install", "never-npm-install", "never-git-rebase"]
    assert shop.states(*edited) == dict.fromkeys(names, "proposed")
    back = {"never-pip-install": "confirmed", "never-git-stash": "proposed"}
    assert shop.states(PIP, STASH) == back


def test_an_edited_proposal_survives_and_is_not_proposed_beside_itself(shop):
    shop.edit("command: pip install", "command: [pip install, pip3 install]")
    shop.edit("name: never-git-stash", "name: no-stash")
    rules = shop.says("Never ever run `pip install`.")[0]
    assert [(c.name, c.command, c.rule_is) for c in rules.checks] == [
        ("never-pip-install", ["pip install", "pip3 install"], None),
        ("no-stash", "git stash", "gone"),
    ]


def test_a_confirmed_check_outlives_its_rule_and_so_does_a_comment(shop):
    shop.answer("confirm", "never-pip-install")
    shop.edit("command: git stash", "command: git stash  # ask the team")
    assert shop.states(SMALL) == {"never-pip-install": "gone"}
    assert read_rules(shop.path).checks[0].is_proposed
    with pytest.raises(RefusedError, match="is gone"):
        shop.answer("confirm", "never-pip-install")
    assert "# ask the team\n" in shop.path.read_text()
    assert shop.states(SMALL, PIP) == {"never-pip-install": "confirmed"}


def test_a_rejection_holds_through_an_edit_and_an_absence(shop):
    shop.answer("reject", "never-git-stash")
    assert shop.states("Never ever run `git stash`.") == {}
    assert shop.says()[0].without_check == []
    rules = shop.says("Never ever run `git stash`.")[0]
    assert (rules.checks, [rule.why for rule in rules.without_check]) == ([], ["rejected"])


def test_a_check_by_hand_takes_its_rule_off_the_list_until_that_is_edited(shop):
    rule = "{text: functions small, file: CLAUDE.md, line: 1}"
    shop.edit("checks:\n", f"checks:\n  - {{name: mine, kind: ran, command: x, rule: {rule}}}\n")
    assert (shop.states(SMALL), read_rules(shop.path).not_checked) == ({"mine": "confirmed"}, [])
    assert shop.states("Keep functions very small.") == {"mine": "edited"}
    assert read_rules(shop.path).checks[0].is_proposed
    assert shop.states(SMALL) == {"mine": "confirmed"}
    assert shop.states("Keep functions very small.") == {"mine": "edited"}
    shop.answer("confirm", "mine")
    assert shop.states("Keep functions very small.") == {"mine": "confirmed"}


def test_a_name_stays_with_its_check_when_a_like_one_comes_above_it(shop):
    rules = shop.says("Do not run `pip install`.", PIP)[0]
    found = {check.name: check.rule.text for check in rules.checks}
    assert found == {"never-pip-install": PIP, "never-pip-install-2": "Do not run `pip install`."}


@pytest.mark.parametrize(
    "text",
    [
        '# mine\n{"format": 1, "checks": [{"name": "a", "kind": "ran", "command": "x # y"}]}',
        "format: 1\nchecks: [{name: a, kind: ran, command: 'x # y'}]  # mine",
        "checks:\n- name: a\n  kind: ran\n  command: >-\n    x # y\n\n# mine\nformat: 1\n...\n",
        "\ufeff  format: 1 # mine\n  checks:\n  -\n    {name: a, kind: ran, command: 'x # y'}\n",
    ],
)
def test_a_file_in_any_layout_keeps_its_check_and_its_comment(shop, text):
    shop.path.write_text(text)
    assert [c.command for c in shop.says(PIP, SMALL)[0].checks] == ["x # y", "pip install"]
    assert read_rules(shop.path).checks[0].name == "a"
    assert shop.path.read_text().count("# mine") == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "kind: never-ran",
            "kind: never-run",
            "checks.kind: `never-run` is not a choice here. Did",
        ),
        ("name: never-git-stash", "name: never-pip-install", "already. Remove or rename one."),
        ("why: no pattern fits", "why: a: b", "is not valid YAML"),
    ],
)
def test_a_file_with_a_mistake_is_named_with_its_line_and_left_alone(shop, old, new, said):
    line = (before := shop.path.read_text())[: before.index(f" {old}\n")].count("\n") + 1
    shop.edit(f" {old}\n", f" {new}\n")
    before = shop.path.read_text()
    with pytest.raises(RefusedError) as refused:
        shop.says(PIP)
    assert (f"{shop.path}:{line}: " in str(refused.value), said in str(refused.value)) == (
        True,
        True,
    )
    assert shop.path.read_text() == before


def test_work_trees_share_the_file_and_a_data_folder_inside_is_refused(shop, monkeypatch):
    git(shop.root, "init", "-q")
    commit_all(shop.root, "Start")
    git(shop.root, "worktree", "add", "-q", str(other := shop.root.with_name("other")))
    assert rules_of(other)[1] == shop.path
    monkeypatch.setenv("XDG_DATA_HOME", str(shop.root / "data"))
    with pytest.raises(RefusedError, match="set XDG_DATA_HOME"):
        rules_of(shop.root)
