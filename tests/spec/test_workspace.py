import shutil

import pytest

from pinbench import places
from pinbench.errors import RefusedError
from pinbench.spec.workspace import campaign_file, choose_campaign, load_campaign, locate
from support.written_files import CAMPAIGN, CONTROL, FILES, NOTES, PLAIN, SCENARIO, Written


def test_a_campaign_comes_with_all_that_it_names(written):
    campaign = written.load()
    greet, notes = campaign.scenarios["greet"], campaign.arms["notes"]
    assert (campaign.name, campaign.workspace) == ("trial", written.root)
    assert list(campaign.agent_files.entries) == ["main.sh"]
    assert list(greet.seed.entries) == ["README.md"]
    assert greet.prompts == ("Greet the café.\nBe brief.\n", "Take leave.\n")
    assert greet.rules == {"tone.md": "Never shout.\n"}
    assert {name: list(oracle.entries) for name, oracle in greet.oracles.items()} == {
        "hello": ["verify"],
        "bye": ["bye.test.js"],
    }
    assert [list(step.entries) for step in greet.reference] == [["hello.txt"], []]
    assert list(campaign.arms) == ["plain", "notes", "notes-docs"]
    assert (campaign.arms["plain"].manual, notes.manual) == (None, "Keep notes.\n")
    assert list(notes.files.entries) == ["install.sh", "manual.md"]
    assert campaign.scorers == {}


def test_the_seed_and_the_reference_leave_out_what_no_snapshot_holds(written):
    written.write("scenarios/greet/seed/a/node_modules/b", "")
    written.write("scenarios/greet/reference/1/node_modules/b", "")
    greet = written.load().scenarios["greet"]
    assert list(greet.seed.entries) == ["README.md", "a"]
    assert list(greet.reference[0].entries) == ["hello.txt"]
    greet = written.change(SCENARIO, "", "exclude: [README.md]").load().scenarios["greet"]
    assert list(greet.seed.entries) == ["a/node_modules/b"]


def test_the_seed_and_the_rules_may_be_absent(written):
    shutil.rmtree(written.root / "scenarios/greet/seed")
    shutil.rmtree(written.root / "scenarios/greet/rules")
    greet = written.load().scenarios["greet"]
    assert (greet.seed.entries, greet.rules) == ({}, {})


def test_what_a_script_names_is_read_under_the_path_that_it_gives(written):
    written.write("scenarios/greet/loud/hello.txt", "HELLO")
    move = "{write: ./loud/, unless_told: rules/tone.md}"
    greet = written.change(SCENARIO, "bye.md", f"bye.md\n    script: [{move}]").load().scenarios
    assert greet["greet"].script_folders["./loud/"].read("hello.txt") == b"HELLO"
    assert greet["greet"].script_texts == {"rules/tone.md": "Never shout.\n"}


def test_a_controls_harness_is_read_though_it_is_not_listed(written):
    campaign = written.change(CAMPAIGN, "notes, ", "").load()
    assert campaign.spec.arms == ["plain", "notes-docs"]
    assert list(campaign.arms) == ["plain", "notes-docs", "notes"]


def test_each_runner_in_use_gets_its_folder_and_tools(written):
    written.write("scoring/node-test/tools.yaml", "npm: {tsx: 4.20}")
    written.write("scoring/node-test/more/tools.yaml", "")
    written.write("scoring/command/wrap.sh", "").write("scoring/other/tools.yaml", "[")
    scorers = written.load().scorers
    assert {name: list(scorer.files.entries) for name, scorer in scorers.items()} == {
        "command": ["wrap.sh"],
        "node-test": ["more/tools.yaml"],
    }
    assert (scorers["command"].tools, scorers["node-test"].tools.npm) == (None, {"tsx": "4.20"})


def test_one_refusal_lists_every_problem_in_every_file(written):
    written.change(CAMPAIGN, "[greet]", "[greet, a b, great]")
    written.change(CAMPAIGN, "repetitions: 2", "repetitions: two")
    written.change(CAMPAIGN, "{ceiling: 10}", "{currency: EUR, ceiling: -1}")
    written.change(SCENARIO, "version: first", "verson: first")
    written.change(SCENARIO, "after: [2]", "after: [x, 3]")
    written.write("scenarios/greet/prompts/bye.md", "")
    written.write(PLAIN, "format: 1\n\trole: baseline\n")
    written.write("arms/notes/install.sh", "set -e\ntrue\r\n")
    written.write("scoring/node-test/tools.yaml", "{}")
    with pytest.raises(RefusedError) as refusal:
        written.load()
    assert str(refusal.value).splitlines() == [
        "The campaign `trial` has 12 problems:",
        f"  {CAMPAIGN}:8: scenarios: `a b` is not a name. "
        "Use letters, digits and, after the first, `.`, `_` and `-`.",
        f"  {CAMPAIGN}:8: scenarios: there is no scenarios/great/. Did you mean `greet`?",
        f"  {CAMPAIGN}:10: repetitions: `two` is not a whole number. "
        "Write digits with no unit or separator, like 1500.",
        f"  {CAMPAIGN}:12: budget.ceiling: must be more than 0.",
        f"  {CAMPAIGN}:12: budget.per_usd: is required. Say how many EUR one USD buys.",
        f"  {SCENARIO}:2: unknown key `verson`. Did you mean `version`?",
        f"  {SCENARIO}:5: steps.prompt: scenarios/greet/prompts/bye.md is empty. Write its text.",
        f"  {SCENARIO}:12: suites.after: `x` is not a whole number. "
        "Write digits with no unit or separator, like 1500.",
        f"  {SCENARIO}:12: suites.after: there is no step 3. The last step is 2.",
        f"  {PLAIN}:2: has a tab, which YAML does not allow here. Use spaces.",
        "  arms/notes/install.sh:2: has Windows line ends (CRLF), which break a script. "
        "Save it with LF.",
        "  scoring/node-test/tools.yaml:1: asks for no package. "
        "List some under npm, pypi, conda or git, or remove it.",
        "Nothing was run.",
    ]


def test_a_syntax_error_in_the_campaign_does_not_hide_those_in_the_arms(written):
    written.change(CAMPAIGN, "{ceiling: 10}", "{ceiling: 10").change(NOTES, "", "colour: red")
    places = [problem.partition(": ")[0] for problem in written.problems()]
    assert places == [f"{CAMPAIGN}:12", f"{NOTES}:6"]


def test_the_workspace_wins_over_the_bundle_folder_by_folder(written):
    Written(places.bundle()).write("arms/notes/manual.md", "Bundled.\n")
    shutil.rmtree(written.root / "scenarios")
    campaign = written.load()
    assert campaign.scenarios["greet"].seed.root == places.bundle() / "scenarios/greet/seed"
    assert campaign.arms["notes"].manual == "Keep notes.\n"
    (written.root / CONTROL).unlink()
    assert written.problem().startswith(f"{CONTROL}: does not exist")


def test_a_folder_in_other_letter_case_is_not_passed_over_for_the_bundled_one(written):
    Written(places.bundle())
    (written.root / "arms/plain").rename(written.root / "arms/Plain")
    assert written.problem().endswith("no arms/plain/. Letter case counts: write `Plain`.")


def test_a_bundled_campaign_can_be_named(written, tmp_path):
    Written(places.bundle())
    empty = tmp_path / "empty"
    assert choose_campaign(empty, "trial") == "trial"
    assert campaign_file(empty, "trial") == places.bundle() / CAMPAIGN
    assert campaign_file(written.root, "trial") == written.root / CAMPAIGN
    campaign = load_campaign(empty, "trial")
    assert (campaign.workspace, list(campaign.agent_files.entries)) == (empty, ["main.sh"])
    with pytest.raises(RefusedError, match="pinbench init"):
        choose_campaign(empty, None)


@pytest.mark.parametrize("name", [None, "", "trial", "trial.yaml", "pins/trial", f"./{CAMPAIGN}"])
def test_a_campaign_is_chosen_by_name_or_as_the_only_one(written, name):
    written.write("pins/trial.lock.json", "{}").write("pins/._trial.yaml", "")
    assert choose_campaign(written.root, name) == "trial"


def test_among_several_campaigns_only_the_demo_is_a_default(written):
    written.write("pins/other.yaml", FILES[CAMPAIGN])
    with pytest.raises(RefusedError, match="pins=other\n  pins=trial"):
        choose_campaign(written.root, None)
    assert choose_campaign(written.write("pins/demo.yaml", "").root, None) == "demo"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("trail", "Did you mean `trial`?"),
        ("../arms/plain/arm", "The choices are: my trial, trial."),
        ("my trial", "pins/my trial.yaml: rename it"),
    ],
)
def test_a_name_that_is_no_campaign_is_refused(written, name, words):
    written.write("pins/my trial.yaml", FILES[CAMPAIGN])
    with pytest.raises(RefusedError) as refusal:
        choose_campaign(written.root, name)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "line"),
    [((), 1), (("agent", "version"), 4), (("models", 1), 9), (("agent", "effort"), 2), (("x",), 1)],
)
def test_a_key_is_located_at_its_line_or_at_its_parents(written, keys, line):
    written.change(CAMPAIGN, " [none]", "\n- a\n- b")
    assert locate(written.root, "trial", *keys) == f"pins/trial.yaml:{line}"
