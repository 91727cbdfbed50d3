import codecs
import json
import os
import shutil

import pytest

from pinbench.spec.problems import MistakeError, Problems
from pinbench.spec.read_scenario import load_holdout, read_book
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.spec.yaml_tree import compose
from support.written_files import CAMPAIGN, FILES, NOTES, SCENARIO

GREET = "scenarios/greet"


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("/prompts/bye.md", "is an absolute path"),
        ("C:/prompts/bye.md", "is an absolute path"),
        ("../other/bye.md", "may not leave its folder"),
        (r"prompts\bye.md", "Separate folders with /"),
        (r'"prompts\bye.md"', "Separate folders with /"),
        ("prompts", "is not a file"),
        ("prompts/by.md", "is `prompts/bye.md` what was meant?"),
        ("prompt/bye.md", "is `prompts` what was meant?"),
        ("Prompts/Bye.md", "is spelled `prompts/bye.md` on the disk"),
        ("x" * 5000, "does not exist"),
        ("seed/README.md", "lies inside seed/, so the agent would see it"),
        ("./seed//README.md", "lies inside seed/"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_path_is_refused_where_it_is_written(written, prompt, words):
    problem = written.change(SCENARIO, "prompts/bye.md", prompt).problem()
    assert problem.startswith(f"{SCENARIO}:5: steps.prompt: ")
    assert words in problem


@pytest.mark.parametrize(
    "path",
    [
        CAMPAIGN,
        SCENARIO,
        NOTES,
        GREET,
        "agents/echo",
        "arms/notes/manual.md",
        "arms/notes/install.sh",
        f"{GREET}/prompts",
        f"{GREET}/seed",
        f"{GREET}/seed/README.md",
        f"{GREET}/rules/tone.md",
        f"{GREET}/oracle/bye",
        f"{GREET}/reference",
        f"{GREET}/reference/1",
    ],
)
def test_no_link_leads_out(written, path):
    problems = written.link(path, "../outside/moved").problems()
    assert all(path in problem and "leads out" in problem for problem in problems)


def test_a_link_out_of_a_scenario_is_refused_even_inside_the_workspace(written):
    problem = written.link(SCENARIO, "shared/scenario.yaml").problem()
    assert problem.startswith(f"{SCENARIO}: leads out of {GREET}/ through a link")


def test_a_link_that_stays_inside_is_read(written):
    written.link(f"{GREET}/prompts/bye.md", f"{GREET}/bye.md")
    written.link("arms/notes/manual.md", "arms/notes/texts/manual.md")
    campaign = written.load()
    assert campaign.scenarios["greet"].prompts[1] == "Take leave.\n"
    assert campaign.arms["notes"].files.entries["manual.md"].kind == "link"


@pytest.mark.parametrize("path", ["prompts/bye.md", "oracle/bye", "reference", "reference/1"])
def test_what_is_hidden_may_not_be_in_the_seed_through_a_link(written, path):
    assert "lies inside seed/" in written.link(f"{GREET}/{path}", f"{GREET}/seed/moved").problem()


def test_an_oracle_may_not_be_among_the_rules(written):
    (written.root / GREET / "oracle/bye").rename(written.root / GREET / "rules/bye")
    assert "lies inside rules/" in written.change(SCENARIO, "oracle/bye", "rules/bye").problem()


@pytest.mark.parametrize("folder", [".", "scenarios", f"{GREET}/reference", "outputs/trial"])
def test_the_agents_files_may_not_hold_scenarios_or_outputs(written, folder):
    written.write("outputs/trial/report.md", "")
    problem = written.change(CAMPAIGN, "agents/echo", folder).problem()
    assert problem.startswith("pins/trial.yaml:5: agent.files: would show the agent")


@pytest.mark.parametrize("name", [".", "docs/", ".git/config", "../AGENTS.md"])
def test_the_manual_is_written_to_a_file_of_the_project(written, name):
    written.change(CAMPAIGN, "  kind", f"  manual_name: {name}\n  kind")
    assert written.problem().startswith(f"pins/trial.yaml:3: agent.manual_name: `{name}`")


@pytest.mark.parametrize("content", [b"", b" \r\n", codecs.BOM_UTF8])
def test_an_empty_prompt_is_refused(written, content):
    problem = written.write(f"{GREET}/prompts/bye.md", content).problem()
    assert problem.endswith("prompts/bye.md is empty. Write its text.")


def test_a_long_prompt_is_read_up_to_the_limit(written):
    written.write(f"{GREET}/prompts/bye.md", "x" * (4 << 20))
    assert len(written.load().scenarios["greet"].prompts[1]) == 4 << 20
    assert "limit of 4,096 KiB" in written.change(f"{GREET}/prompts/bye.md", "", "").problem()


def test_a_fifo_is_refused_without_waiting_on_it(written):
    (written.root / SCENARIO).unlink()
    os.mkfifo(written.root / SCENARIO)
    assert written.problem() == f"{SCENARIO}: is not a file. Put a file there."


@pytest.mark.parametrize(
    ("path", "misnamed"),
    [
        (CAMPAIGN, "pins/trial.yml"),
        (SCENARIO, f"{GREET}/Scenario.YAML"),
        (NOTES, "arms/notes/arm.yml"),
        (f"{GREET}/seed", f"{GREET}/Seed"),
        (f"{GREET}/rules", f"{GREET}/RULES"),
        (f"{GREET}/reference", f"{GREET}/Reference"),
        ("scenarios", "Scenarios"),
    ],
)
def test_a_misnamed_file_is_named_and_never_passed_over(written, path, misnamed):
    (written.root / path).rename(written.root / misnamed)
    problem = written.problem()
    assert problem.startswith(path)
    assert f"is spelled `{misnamed.rpartition('/')[2]}" in problem.replace("`pins/", "`")


def test_the_reference_is_required(written):
    shutil.rmtree(written.root / GREET / "reference")
    assert written.problem().startswith(f"{GREET}/reference: does not exist")


@pytest.mark.parametrize("name", ["0", "3", "02", "final"])
def test_a_reference_folder_is_named_after_a_step(written, name):
    problem = written.write(f"{GREET}/reference/{name}/a", "").problem()
    assert problem.startswith(f"{GREET}/reference/{name}: is no step's number")


def test_a_solution_that_is_in_no_steps_folder_is_refused(written):
    reference = written.root / GREET / "reference"
    (reference / "1/hello.txt").rename(reference / "hello.txt")
    (reference / "1").rmdir()
    assert "reference/hello.txt: is no step's number" in written.problem()


SCRIPTS = ["agents/echo/main.sh", "arms/notes/install.sh", f"{GREET}/oracle/hello/verify"]


@pytest.mark.parametrize("path", SCRIPTS)
@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.replace("\n", "\r\n"), "(CRLF)"),
        (lambda text: text.encode("utf-8-sig"), "(BOM)"),
        (lambda text: text.encode("utf-16"), "(BOM)"),
    ],
)
def test_a_shell_script_saved_on_windows_is_refused(written, path, save, cause):
    problem = written.write(path, save(FILES[path])).problem()
    assert problem.startswith(f"{path}:1: ")
    assert cause in problem


def test_a_script_is_found_inside_a_shell_line(written):
    written.change(NOTES, "/opt/arm/install.sh", "-c, 'cd /opt/arm/x* || . /opt/arm/install.sh'")
    assert "(CRLF)" in written.write("arms/notes/install.sh", "true\r\n").problem()


def test_crlf_is_left_alone_where_it_does_no_harm(written):
    written.write("arms/notes/data.csv", "a,b\r\n").write("arms/notes/go.py", "pass\r\n")
    written.change(NOTES, "install.sh]", "install.sh, /opt/arm/data.csv, /opt/arm/go.py]")
    assert written.load().arms["notes"].files.read("go.py") == b"pass\r\n"


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("[sh, /opt/arm/instal.sh]", "arms/notes/instal.sh does not exist"),
        ("[/opt/arm/install.sh]", "arms/notes/install.sh is not executable"),
        (r"[sh, '\opt\arm\install.sh']", "Separate folders with /"),
        ("sh /opt/arm/install.sh", "like `[sh, /opt/arm/install.sh]`"),
    ],
)
def test_a_command_that_could_not_start_is_refused(written, setup, words):
    problem = written.change(NOTES, "[sh, /opt/arm/install.sh]", setup).problem()
    assert problem.startswith(f"{NOTES}:4: setup: ")
    assert words in problem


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
