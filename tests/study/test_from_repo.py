import json

import pytest
import yaml
from typer.testing import CliRunner

from pinbench.cli.main import app
from pinbench.errors import PinbenchError, RefusedError
from pinbench.harness.inventory_file import read_ledger
from pinbench.report.stored import find_execution
from pinbench.spec.workspace import load_campaign
from pinbench.store.outputs import Outputs
from support.bench import USAGE, Lab
from support.projects import pyproject
from support.real_git import Executable, Link, commit_all, contents, git, lay
from support.stocktaking import hooks, skill

MANUAL = "# Sums\n\n## Style\n\nSee [money](notes/money.md).\n\n## Checks\n\n`npm run gone`\n"
MANUAL += "\n## Git\n\nUse conventional commits.\n"
SERVER = b"""
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, params } = JSON.parse(line);
  const serverInfo = { name: "tiny", version: "1" };
  const result = { protocolVersion: params?.protocolVersion, capabilities: {}, serverInfo };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
"""
SERVERS = {"mcpServers": {"tiny": {"command": "node", "args": [".claude/tiny.cjs"]}}}
HARNESS = {
    "AGENTS.md": MANUAL.encode(),
    "CLAUDE.md": Link("AGENTS.md"),
    "notes/money.md": b"Whole cents.\n",
    ".claude/skills/add/SKILL.md": skill("add").encode(),
    ".claude/settings.json": json.dumps(
        hooks(PostToolUse=['"$CLAUDE_PROJECT_DIR"/bin/mark.sh'])
    ).encode(),
    "bin/mark.sh": Executable(b"#!/bin/sh\necho ran > hook.log\n"),
    ".mcp.json": json.dumps(SERVERS).encode(),
    ".claude/tiny.cjs": SERVER,
}
TEST = b"""import assert from "node:assert";
import test from "node:test";
import { sum } from "../sum.js";
test("two and three", () => assert.equal(sum(2, 3), 5));
"""


def make_repository(root):
    package = {"name": "sums", "type": "module", "scripts": {"test": "node --test"}}
    lay(root, {"package.json": json.dumps(package).encode(), **HARNESS})
    lay(root, {"sum.js": b"export const sum = (a, b) => a - b;\n"})
    git(root, "init", "-q")
    commit_all(root, "Start")
    lay(root, {"sum.js": b"export const sum = (a, b) => a + b;\n", "test/sum.test.js": TEST})
    commit_all(root, "Make sum add")
    return root


def init(workspace, repository, *options):
    arguments = ["init", str(workspace), "--from-repo", str(repository), *options, "--json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.fixture
def repository(tmp_path):
    return make_repository(tmp_path / "sums")


def test_init_and_rehearse_reach_a_report_and_an_edit_reaches_the_seeds(repository, bubblewrap):
    workspace = repository.with_name("bench")
    untouched = contents(repository), contents(repository / ".git")
    texts = repository.with_name("texts")
    texts.mkdir()
    (texts / f"{git(repository, 'rev-parse', 'HEAD')}.md").write_text("Two and three is not five.")
    options = ["--budget", "150", "--currency", "eur", "--texts", str(texts)]
    account = init(workspace, repository, *options)
    assert "Two and three is not five." in (prompts := (workspace / "prompts.md").read_text())
    assert prompts.endswith("\n\nWhen you are done, commit your work with git.\n")
    assert read_ledger(workspace).repository == "../sums"
    (task,) = account["scenarios"]
    seed = workspace / "scenarios" / task / "seed"
    assert sorted(path.name for path in seed.iterdir()) == ["package.json", "sum.js"]
    assert [stale["text"] for stale in account["stale"]] == ["npm run gone"]
    assert "1 USD is assumed to buy 0.9 EUR" in account["notes"][-1]

    lab = Lab(workspace)
    built = lab.build("rehearse")
    assert built.code == 0, built.out + built.err
    outputs = Outputs.of(workspace, "repo").rehearsal
    assert "scripted" in (outputs.latest / "report.md").read_text()
    (rule,) = json.loads((outputs.latest / "summary.json").read_text())["adherence"]
    assert (rule["part"], rule["proposed"], rule["verdict"]) == ("git", True, "did not arise")
    rows = map(json.loads, (outputs.latest / "results.jsonl").read_text().splitlines())
    assert {row["arm"]: row["passed"] for row in rows} == dict.fromkeys(account["arms"], 1)
    execution, loaded = outputs.current(), {}
    for run in execution.runs.values():
        (transcript,) = run.folder.rglob("stdout-1.txt")
        events = list(map(json.loads, transcript.read_text().splitlines()))
        start = next(event for event in events if event.get("subtype") == "init")
        loaded[run.record.arm] = (
            "add" in start["skills"],
            "How to add." in str(events),
            [server["status"] for server in start["mcp_servers"]],
            execution.snapshots.read(run.snapshots[-1].tree, "hook.log"),
        )
    assert loaded == {
        "without-harness": (False, False, [], None),
        "with-harness": (True, True, ["connected"], b"ran\n"),
        "plain-files": (False, False, [], None),
    }

    inventory = yaml.safe_load((workspace / "inventory.yaml").read_text())
    inventory["parts"]["doc-money"]["loaded"] = "product"
    lab.write({"inventory.yaml": inventory})
    refused = lab.build("rehearse")
    assert (refused.code, "inventory.yaml has edits" in refused.err) == (2, True)
    init(workspace, repository, "--budget", "90")
    assert (seed / "notes/money.md").read_text() == "Whole cents.\n"
    assert yaml.safe_load((workspace / "pins/repo.yaml").read_text())["budget"] == {"ceiling": 90}
    assert (workspace / "prompts.md").read_text() == prompts
    assert lab.build("pin").code == 0
    assert (contents(repository), contents(repository / ".git")) == untouched


PRESCRIBING = """# Sums

Format with `uv run black .`, and never run `ruff format`. Check with `make check`.
Run `poetry run pytest` and `npx -y prettier@3.3.3 --version`. To release, run `shipit --prod`.
Versions are compared with `npx semver`.
"""


def test_every_arm_gets_what_the_harness_prescribes_or_nothing_runs(tmp_path, bubblewrap):
    repository, workspace = tmp_path / "sums", tmp_path / "bench"
    files = {
        "pyproject.toml": pyproject("sums", more='[dependency-groups]\ntidy = ["pyflakes"]'),
        "Makefile": "PY = python\ncheck:\n\t@$(PY) -m pyflakes sums.py\n",
        "package.json": '{"devDependencies": {"semver": "7.6.3"}}',
        "CLAUDE.md": PRESCRIBING,
        "sums.py": "def add(a, b):\n    return a - b\n",
    }
    lay(repository, {path: text.encode() for path, text in files.items()})
    git(repository, "init", "-q")
    commit_all(repository, "Start")
    test = b"import sums\n\n\ndef test_add():\n    assert sums.add(2, 3) == 5\n"
    lay(repository, {"sums.py": b"def add(a, b):\n    return a + b\n", "test_sums.py": test})
    commit_all(repository, "Make add add")

    *_, said, _ = init(workspace, repository, "--budget", "150")["next_steps"]
    _, missing, *_, cure = said.strip().splitlines()
    assert missing.startswith("  CLAUDE.md:4 of with-harness: `shipit --prod`: shipit is not inst")
    assert cure == '  commands_not_needed: ["shipit"]'

    script = (
        "set -e; sed -i s/-/+/ sums.py; uv run black -q .; make check; poetry run pytest --version;"
        f"npx -y prettier@3.3.3 --version > version; if command -v ruff; then exit 1; fi\n{USAGE}"
    )
    lab, agent = Lab(workspace), {"kind": "command", "version": "1", "run": ["sh", "-c", script]}
    lab.edit("pins/repo.yaml", agent=agent, models=["none"])
    rehearsed = lab.build("rehearse", "pins=repo")
    assert (rehearsed.code, missing in rehearsed.err) == (0, True), rehearsed.err
    refused = lab.build("campaign", "pins=repo", "spend=yes")
    assert (refused.code, refused.agents, missing in refused.err) == (2, 0, True)

    lab.append("pins/repo.yaml", f"{cure.strip()}\n")
    built = lab.build("campaign", "pins=repo", "spend=yes")
    assert built.code == 0, built.out + built.err
    stored = find_execution(workspace, "repo")
    read = stored.execution.snapshots.read
    ends = [(r.steps[0].outcome, r.resolved, read(r.final_tree, "version")) for r in stored.rows]
    assert ends == [("completed", True, b"3.3.3\n")] * 3

    # A task with runs keeps its dependencies, so those runs are not bought again.
    (spec,) = workspace.glob("scenarios/sums-*/scenario.yaml")
    before = spec.read_text()
    lab.edit("pins/repo.yaml", commands_not_needed=["shipit", "black"])
    init(workspace, repository, "--budget", "150")
    assert spec.read_text() == before


def test_the_arm_has_the_revision_and_not_the_work_tree(repository):
    first, workspace = git(repository, "rev-parse", "HEAD"), repository.with_name("bench")
    lay(repository, {"AGENTS.md": b"Newer.\n"})
    commit_all(repository, "Rewrite the manual")
    lay(repository, {".claude/rules/new.md": b"Not committed.\n"})
    account = init(workspace, repository, "--tasks", "0", "--revision", "HEAD~1")
    assert account["revision"] == first
    assert "differs in .claude/rules/new.md, AGENTS.md." in account["notes"][0]
    assert (workspace / "arms/with-harness/files/CLAUDE.md").read_text() == MANUAL


def test_only_a_campaign_for_the_other_known_agent_stops_a_second_init(repository):
    lab = Lab(repository.with_name("bench"))
    lab.write({"pins/repo.yaml": (lab.root / "pins/lab.yaml").read_text()})
    assert init(lab.root, repository, "--tasks", "0")["agent"] == "Claude Code"
    lab.edit("pins/repo.yaml", agent={"kind": "codex", "version": "0.177.3"})
    with pytest.raises(RefusedError, match="Add --agent codex"):
        init(lab.root, repository, "--tasks", "0")


def test_several_agents_get_one_study_if_they_read_the_same_file(repository, bubblewrap):
    workspace, both = repository.with_name("bench"), ["--agent", "claude-code,codex"]
    init(workspace, repository, *both, "--model", "a,b", "--budget", "60")
    campaign = load_campaign(workspace, "repo")
    assert campaign.spec.models == ["claude-code::a", "codex::b"]
    # 40% of the budget, for 1 task in 3 arms with 2 agents.
    assert (campaign.spec.agents["codex"].kind, campaign.spec.caps.run_cost_usd) == ("codex", 4)
    assert not campaign.arms["with-harness"].spec.skills, "Codex does not load .claude/skills"

    (repository / "CLAUDE.md").unlink()
    lay(repository, {"CLAUDE.md": b"# Other\n\nRules of its own.\n"})
    commit_all(repository, "Part the manuals")
    with pytest.raises(RefusedError, match=r"Claude Code reads CLAUDE\.md, and Codex does not"):
        init(repository.with_name("other"), repository, *both, "--tasks", "0")

    lay(repository, {"CLAUDE.md": b"@AGENTS.md\n\n" + b"More words of its own.\n" * 200})
    commit_all(repository, "Import the shared manual")
    with pytest.raises(RefusedError, match=r"AGENTS\.md.*which both read, name Codex first"):
        init(repository.with_name("other"), repository, *both, "--tasks", "0")
    swapped = ["--agent", "codex,claude-code", "--tasks", "0"]
    assert init(repository.with_name("other"), repository, *swapped)["agent"] == "Codex"


def test_once_runs_exist_new_commits_do_not_move_the_harness_unasked(repository, monkeypatch):
    first, workspace = git(repository, "rev-parse", "HEAD"), repository.with_name("bench")
    manual = workspace / "arms/with-harness/files/AGENTS.md"
    init(workspace, repository, "--tasks", "0")
    lay(repository, {"AGENTS.md": b"Newer.\n"})
    commit_all(repository, "Rewrite the manual")
    monkeypatch.setattr(Outputs, "executions", lambda self: ["one"])
    account = init(workspace, repository, "--tasks", "0")
    assert (account["revision"], manual.read_text()) == (first, MANUAL)
    assert f"The harness stays at {first[:9]}" in account["notes"][0]
    init(workspace, repository, "--tasks", "0", "--revision", "HEAD")
    assert manual.read_text() == "Newer.\n"


@pytest.mark.parametrize(
    ("folder", "options", "said"),
    [
        ("sums/bench", "--budget 1", "inside the repository"),
        ("bench", "", "--budget 150"),
        ("bench", "--budget nan", "above 0"),
        ("bench", "--budget 1 --currency CHF", "--per-usd"),
        ("bench", "--budget 1 --per-usd 2", "other than USD"),
        ("bench", "--budget 1 --agent claude", "claude-code"),
        ("bench", "--budget 1 --agent codex,codex", "twice"),
        ("bench", "--budget 1 --agent codex,claude-code --model a", "one model for each"),
        ("bench", "--budget 1 --texts absent", "is not a folder"),
        ("bench", "--budget 1 --model ?", "not a model"),
        ("bench", "--budget 1 --revision gone", "no commit, branch or tag `gone`"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(repository, folder, options, said):
    with pytest.raises(RefusedError, match=said):
        init(repository.parent / folder, repository, *options.split())
    assert not (repository.parent / folder).exists()


def test_a_repository_with_no_harness_or_no_task_is_told_so(repository, toolchain):
    commit_all(repository, "Nothing")
    with pytest.raises(PinbenchError, match="No commit became a task"):
        init(repository.with_name("a"), repository, "--budget", "1", "--last", "1")
    git(repository, "rm", "-rq", *HARNESS)
    commit_all(repository, "Do without")
    with pytest.raises(RefusedError, match="has no harness"):
        init(repository.with_name("b"), repository, "--budget", "1")


def test_the_demo_takes_no_option_of_a_repository(tmp_path):
    with pytest.raises(RefusedError, match="--budget needs --from-repo"):
        CliRunner().invoke(app, ["init", str(tmp_path), "--budget", "1"], catch_exceptions=False)
