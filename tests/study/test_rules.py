"""The rules of a study: its rules.yaml, the campaign that reads it, and prompts that commit."""

from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from pinbench.cli.main import app
from pinbench.errors import RefusedError
from pinbench.harness.rules import rules_of
from pinbench.mining.prompts import COMMIT, add_prompts, ask_to_commit, prompts_in
from pinbench.pinning.inputs import pin_inputs
from pinbench.spec.rules_file import read_rules
from pinbench.spec.workspace import load_campaign
from pinbench.store.outputs import Outputs
from pinbench.study.from_repo import Wishes, init_from_repo
from pinbench.study.rules import tasks_to_ask
from support.bench import Lab
from support.real_git import commit_all, git, lay

MANUAL = b"""# Shop

## Tools

- Never run `pip install`.
- Never run `poetry add`.

## Git

### Branches

- Never run `git stash`.
"""


def run(*words):
    assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0


def test_init_takes_over_the_users_answers_and_names_each_rules_part(tmp_path):
    shop, work = tmp_path / "shop", tmp_path / "work"
    lay(shop, {"CLAUDE.md": MANUAL, ".claude/rules/db.md": b"- Never run `npm publish`.\n"})
    git(shop, "init", "-q")
    commit_all(shop, "Start")

    def init():
        init_from_repo(work, shop, Wishes(tasks=0), lambda _: None)
        return {c.name: (c.part, c.is_proposed) for c in read_rules(work / "rules.yaml").checks}

    run("rules", shop, "--confirm", "never-pip-install")
    assert init() == {
        "never-pip-install": ("tools-never-run-pip-install", False),
        "never-poetry-add": ("tools-never-run-poetry-add", True),
        "never-git-stash": ("branches", True),
        "never-npm-publish": ("rule-db", True),
    }
    run("-C", work, "rules", "--reject", "never-pip-install", "--confirm", "never-npm-publish")
    (shop / "CLAUDE.md").write_bytes(MANUAL + b"- Never run `git clean`.\n")
    answers = ["--confirm", "never-git-stash", "--confirm", "never-git-clean"]
    run("rules", shop, *answers, "--reject", "never-poetry-add", "--reject", "never-npm-publish")
    assert init() == {
        "never-npm-publish": ("rule-db", False),
        "never-git-stash": ("branches", False),
    }
    text = (work / "rules.yaml").read_text()
    assert (init() and (work / "rules.yaml").read_text()) == text
    assert rules_of(shop)[0].checks[0].name == "never-pip-install"


def proposal(name, line=1, **keys):
    rule = {"text": "No sun.", "file": "CLAUDE.md", "line": line}
    examples = {"by": "pattern", "follows": [{"edit": "a"}], "breaks": [{"edit": "sun"}]}
    return {
        "name": name,
        "kind": "paths",
        "forbid": ["sun"],
        "rule": rule,
        "proposal": examples,
        **keys,
    }


def test_checks_from_a_file_are_validated_and_pinned_without_their_lines(tmp_path):
    lab = Lab(tmp_path / "lab", checks_from="rules.yaml", checks=[proposal("own")])

    def pins(*checks):
        lab.write({"rules.yaml": {"format": 1, "checks": list(checks)}})
        return pin_inputs(load_campaign(lab.root, "lab"), {})

    assert pins(proposal("a")) == pins(proposal("a", line=9)) != pins(proposal("a", when=["x"]))
    with pytest.raises(RefusedError) as refused:
        pins(proposal("own"), proposal("b", part="lost"), {"name": "c", "kind": "message"})
    assert [line.split(": ")[0].strip()[:11] for line in str(refused.value).split("\n")[1:-1]] == [
        "rules.yaml:"
    ] * 3


def test_proposals_start_no_agent_flood_no_report_and_are_published(lab):
    lab.write({"rules.yaml": {"format": 1, "checks": [proposal("a"), proposal("b")]}})
    lab.set(checks_from="rules.yaml")
    run("-C", lab.root, "rules", "--confirm", "b")
    built = lab.campaign()
    report = (lab.latest / "report.md").read_text()
    assert (built.agents, "Checks not measured: b in 1 of 2 scenarios." in report) == (0, True)
    published = lab.build("publish")
    assert published.code == 0, published.err
    assert (lab.latest / "published/evidence/rules.yaml").read_text() == (
        lab.root / "rules.yaml"
    ).read_text()


@pytest.mark.parametrize(
    ("with_runs", "asked", "wanted"),
    [("", "", "abc"), ("a", "", ""), ("a", "ab", "c"), ("c", "abc", "c"), ("ab", "a", "c")],
)
def test_only_tasks_with_no_runs_gain_a_request_to_commit(
    tmp_path, monkeypatch, with_runs, asked, wanted
):
    add_prompts(tmp_path, {"a": "Do a.\n", "b": "Do b.\n"})
    (tmp_path / "outputs/other").mkdir(parents=True)
    runs = {task: SimpleNamespace(record=SimpleNamespace(scenario=task)) for task in with_runs}
    monkeypatch.setattr(Outputs, "executions", lambda _: [SimpleNamespace(runs=runs)])
    tasks = list(filter(tasks_to_ask(tmp_path, list(asked), is_wanted=True), "abc"))
    assert "".join(tasks) == wanted
    ask_to_commit(tmp_path, tasks)
    ending = f"\n{COMMIT}\n" if "a" in wanted else ""
    assert prompts_in(tmp_path) == {"a": f"Do a.\n{ending}", "b": f"Do b.\n{ending}"}
