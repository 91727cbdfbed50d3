"""What editors, file managers and Windows do to a workspace."""

import json

import pytest

from pinbench.spec.problems import MistakeError, Problems
from pinbench.spec.read_scenario import load_holdout, read_book
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.spec.yaml_tree import compose
from support.written_files import NOTES, SCENARIO

LITTER = ("desktop.ini", "._a.test.js", "a.md~", ".a.md.swp", "#a.md#", "a.md:Zone.Identifier")


def contents(campaign):
    greet = campaign.scenarios["greet"]
    folders = [greet.seed, *greet.oracles.values(), *greet.reference, campaign.agent_files]
    return greet.rules, [each.digest for each in (*folders, campaign.arms["notes"].files)]


def test_litter_changes_no_digest_and_is_no_rule(written):
    clean = contents(written.load())
    inside = ("seed", "rules", "oracle/bye", "reference", "reference/1", "wrong")
    for folder in ("agents/echo", "arms/notes", *(f"scenarios/greet/{each}" for each in inside)):
        for name in (*LITTER, "__MACOSX/a"):
            written.write(f"{folder}/{name}", b"\0")
    assert contents(written.load()) == clean


def test_a_copy_of_a_repository_keeps_every_file(written):
    written.change(SCENARIO, "", "origin: imported").write("scenarios/greet/seed/a.md~", "")
    assert [*written.load().scenarios["greet"].seed.entries] == ["README.md", "a.md~"]


def test_a_hold_out_may_come_from_an_archive_made_on_macos(written):
    for path in ("bye/a.test.js", "bye/._a.test.js", "__MACOSX/._bye"):
        written.write(f"held/greet/{path}", "")
    held = load_holdout(written.root / "held", written.load().scenarios["greet"])
    assert {name: [*folder.entries] for name, folder in held.items()} == {"bye": ["a.test.js"]}


@pytest.mark.parametrize(
    ("file", "line", "example"),
    [
        (SCENARIO, "rubric:\n  forbidden: git push", "[git push]"),
        (SCENARIO, "rubric:\n  forbidden: git push, rm -rf", "[git push, rm -rf]"),
        (SCENARIO, "shared_text: two words", None),
        (NOTES, "owns: notes/ *.md", '[notes/, "*.md"]'),
        (NOTES, "mcp:\n  a:\n    run: node 'a b.js' --x=1,2", '[node, a b.js, "--x=1,2"]'),
        (NOTES, "mcp:\n  a:\n    run: cd a && b", '[sh, -c, "cd a && b"]'),
    ],
)
def test_the_list_that_is_suggested_for_a_text_means_the_same(edited, file, line, example):
    ending = f"brackets, like `{example}`." if example else "brackets."
    assert edited.change(file, "", line).problem().endswith(ending)


def test_curly_quotes_around_a_comma_do_not_make_two_items(edited):
    problem = edited.change(SCENARIO, "", "shared_text: [\u201cyes, please\u201d]").problem()
    assert problem.startswith(f"{SCENARIO}:13: shared_text: has curly quotes")


@pytest.mark.parametrize(
    ("keys", "script"),
    [
        ("runner: harbor", "test.sh"),
        ("runner: node-test, prepare: [sh, /opt/oracle/warm]", "warm"),
    ],
)
def test_a_suites_other_scripts_are_refused_with_crlf(written, keys, script):
    written.change(SCENARIO, "runner: node-test", keys)
    problem = written.write(f"scenarios/greet/oracle/bye/{script}", "true\r\n").problem()
    assert problem.startswith(f"scenarios/greet/oracle/bye/{script}:1: has Windows line ends")


def test_a_hooks_script_is_refused_with_crlf(written):
    hook = {"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/.claude/stop.sh'}
    written.change(NOTES, "", "files: files").write("arms/notes/files/unused.sh", "true\r\n")
    settings = json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}})
    written.write("arms/notes/files/.claude/settings.json", settings)
    problem = written.write("arms/notes/files/.claude/stop.sh", "true\r\n").problem()
    assert problem.startswith("arms/notes/files/.claude/stop.sh:1: has Windows line ends")


def test_a_heading_with_a_special_space_still_starts_its_own_prompt(tmp_path):
    text = "# task: a\r\nOne.\r\n#\xa0Task:\xa0b\xa0\r\nTwo.\r\n\r\n# task: a\r\nThree."
    (tmp_path / "prompts.md").write_bytes(text.encode("utf-16"))
    problems = Problems()
    assert read_book(WorkspaceFiles(tmp_path, "", problems)) == {"a": "One.\n", "b": "Two.\n"}
    assert problems.by_file == {"prompts.md": [(6, "`a` has a prompt already. Keep one.")]}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("agent:\n\xa0\xa0kind: command\n", "indented with U.00A0"),
        ("steps:\n  \u2013 prompt: a\n  \u2013 prompt: b\n", "for a list's hyphen"),
    ],
)
def test_a_word_processors_indent_or_bullet_is_named(text, said):
    with pytest.raises(MistakeError, match=said) as raised:
        compose(text, print)
    assert raised.value.line == 2
