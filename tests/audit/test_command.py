"""`pinbench audit`, as a new user runs it."""

import json
import re
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from pinbench.cli.main import main
from support.audits import Project, claude_log
from support.browser import Tab, chromium
from support.real_git import contents, git
from support.recipe_logs import SAMPLES, write_sample

SCHEMA = Path(__file__).parents[2] / "docs/schemas/audit.schema.json"
MANUAL = "## Packages\n\n- Never run `pip install`.\n\n## Style\n\n- Be kind. See `src/gone.py`.\n"
RULES = "format: 1\nchecks:\n  - {name: no-pip, kind: never-ran, command: pip install}\n"
HOSTILE = f"TOKEN=hunter2 pip install '<script>alert(1)</script>' \x1b[2J {'x' * 30}"


@pytest.fixture
def pinbench(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in (
        "XDG_CACHE_HOME",
        "XDG_DATA_HOME",
        "PINBENCH_CACHE",
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)

    def call(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["pinbench", "audit", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == code, err
        return err if code else json.loads(out) if "--json" in words else out

    return call


@pytest.fixture
def shop(tmp_path):
    project = Project(tmp_path / "shop")
    project.commit(1, {"CLAUDE.md": MANUAL, "src/main.py": ""})
    logs = tmp_path / "home/.claude/projects/any"
    claude_log(logs, "good", 5, project.top, "ls")
    with claude_log(logs, "bad", 6, project.top, "ls", HOSTILE).open("a") as log:
        log.write('{"type": "assis')
    claude_log(logs, "elsewhere", 7, tmp_path / "other", "pip install x")
    return project.top


def test_in_a_repository_it_answers_with_no_other_step_and_writes_nothing_there(
    pinbench, shop, monkeypatch
):
    monkeypatch.chdir(shop / "src")
    files = contents(shop), contents(shop / ".git")
    out = pinbench()
    assert re.match(r"Your agent broke 1 rule: \S+ \(proposed\), in 1 of 2 sessions.\n", out)
    assert "2 sessions of Claude Code in shop, 2026-01-05 to 2026-01-06." in out
    for said in ("~/.claude/projects/any/bad.jsonl:3", "src/gone.py", "Skipped"):
        assert said in out
    assert "hunter2" not in out
    assert "\x1b" not in out
    assert (contents(shop), contents(shop / ".git")) == files


def test_the_json_has_its_schema_and_a_rules_file_is_only_read(pinbench, shop, tmp_path):
    (tmp_path / "mine.yaml").write_text(RULES)
    found = pinbench(shop, "--logs", "home", "--rules", "mine.yaml", "--json")
    Draft202012Validator(json.loads(SCHEMA.read_text())).validate(found)
    (rule,) = found["adherence"]
    assert (found["sessions"], rule["followed"], rule["broken"], rule["proposed"]) == (
        3,
        1,
        2,
        False,
    )
    assert sum(found["skipped"].values()) == 1
    assert (tmp_path / "mine.yaml").read_text() == RULES


def test_each_agents_sessions_are_judged_by_the_files_that_it_loads(pinbench, tmp_path):
    project = Project(tmp_path / "shop")
    servers = json.dumps({"mcp": {name: {"command": ["db"]} for name in ("my", "my-db")}})
    project.commit(1, {"AGENTS.md": "- Never run `ruff`.\n", "opencode.json": servers})
    for kind in SAMPLES:
        write_sample(kind, tmp_path / "logs" / kind)
    found = pinbench("shop", "--logs", "logs", "--json")
    assert [(each["broken"], each["not_loaded"]) for each in found["adherence"]] == [(3, 1)]
    uses = {part["name"]: part["uses"] for part in found["parts"] if part["file"]}
    assert (uses["mcp-my-db"], uses["mcp-my"], found["cost_usd"]) == (1, 0, None)
    out = " ".join(pinbench("shop", "--logs", "logs").split())
    assert all(f"{agent} (1)" in out for agent in ("Copilot CLI", "OpenCode", "Qwen Code"))
    assert "Gemini CLI loads none of the instruction files" in out
    assert re.search("--agent (copilot|opencode|qwen) ", out)


def test_the_sessions_of_another_work_tree_count(pinbench, shop, tmp_path):
    git(shop, "worktree", "add", "-q", tmp_path / "other")
    assert [pinbench(top, "--json")["sessions"] for top in (shop, "other")] == [3, 3]


def test_the_page_is_private_loads_nothing_and_fits_a_phone(pinbench, shop):
    page = Path(pinbench(shop, "--json")["page"])
    assert page.stat().st_mode & 0o777 == 0o600
    with chromium() as browser, Tab(browser, page.parent) as tab:
        tab.open(page.name)
        tab.unfold()
        tab.look(360, "dark")
        shown = tab.page.inner_text("body")
        assert (tab.overflow(), tab.requests_outside) == (0, [])
    assert "TOKEN=[redacted] pip install '<script>alert(1)</script>'" in shown


def test_an_empty_folder_gets_an_answer(pinbench, tmp_path):
    (tmp_path / "empty").mkdir()
    out = pinbench("empty")
    assert out.startswith("No logged session was found for empty")
    assert "There is no instruction file" in out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["nowhere"], "nowhere is not a folder"),
        (["shop", "--logs", "nowhere"], "nowhere does not exist"),
        (["shop", "--rules", "nowhere.yaml"], "nowhere.yaml"),
        (["shop", "-o", "shop/audit.html"], "lies inside the repository"),
        (["shop", "-o", "rules.yaml"], "is no HTML file"),
    ],
)
def test_a_wrong_path_is_refused(pinbench, shop, words, said):
    assert said in pinbench(*words, code=2)
