"""Mining as a user does it: real repositories, sandboxes and frameworks."""

import json
import shutil
import subprocess
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from pinbench.analysis.summary import flagged_tasks
from pinbench.cli.main import app
from pinbench.errors import RefusedError
from pinbench.mining.fairness import Outcome, UnfairError, keep_findings, refuse_if_a_release
from pinbench.mining.mine import mine_commits
from pinbench.mining.miner import Miner
from pinbench.mining.trials import Trials
from pinbench.spec.workspace import load_campaign
from pinbench.store.records import read_derivation, write_record
from support.bench import Lab
from support.commits import SUBMODULE, History, Link, change_of

FIX = (
    "def halve(number, *, exact=False):\n    return number / 2 if exact else divmod(number, 2)[0]\n"
)
HALVE_TESTS = """
    import uuid, pytest, calc

    def test_halve():
        assert calc.halve(5, exact=True) == 2.5

    @pytest.mark.parametrize("token", [uuid.uuid4().hex])
    def test_named_anew_each_time(token):
        pass
"""
DOUBLE_TEST = "import calc\ndef test_double():\n    assert calc.double(2) == 4\n"


def listed(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir())


def state(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def mine(repository, workspace, *more):
    words = ["mine", "commits", repository, "--out", workspace, "--repeats", 2, "--json", *more]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def mined(tmp_path_factory, bubblewrap):
    root = tmp_path_factory.mktemp("mined")
    history = History(root / "calc")
    start = {
        "calc/__init__.py": "from calc.old import *\n",
        "calc/old.py": "def double(n):\n    return n + n\n",
        "tests/test_old.py": DOUBLE_TEST,
        "tests/data/node_modules/kept.js": "",
        "build/lib/calc/core.py": FIX,
        "CLAUDE.md": "Be brief.\n",
        "AGENTS.md": Link("CLAUDE.md"),
        "outside": Link("../../elsewhere"),
        "vendor/other": SUBMODULE,
        ".gitattributes": "calc/* export-ignore\n",
    }
    history.commit("Start", start)
    tidy = {
        "calc/old.py": "def double(n):\n    return 2 * n\n",
        "tests/test_old.py": DOUBLE_TEST * 2,
    }
    history.commit("Tidy", tidy)
    fix = {
        "calc/__init__.py": "from calc.core import *\n",
        "calc/old.py": None,
        "calc/core.py": f"{tidy['calc/old.py']}{FIX}",
        "tests/test_old.py": None,
        "tests/test_double.py": DOUBLE_TEST,
        "tests/test_halve.py": HALVE_TESTS,
        "CLAUDE.md": "Be brief. Halve with divmod.\n",
    }
    branch = history.commit("Add halving, exact if asked\n\nSigned-off-by: Test", fix, aside=True)
    merge = history.commit("Merge branch 'halve'", fix, merged=branch)
    history.git.references.create("refs/tags/v1", merge)
    history.commit("Explain", {"CLAUDE.md": f"{fix['CLAUDE.md']}\nRead `tests/test_halve.py`.\n"})
    before = state(history.path)
    result = mine(history.path, root / "out")
    name = f"calc-{merge[:9]}"
    return SimpleNamespace(
        repository=history.path,
        unchanged=before == state(history.path),
        workspace=root / "out",
        result=result,
        name=name,
        folder=root / "out/scenarios" / name,
    )


@pytest.fixture
def copy(mined, tmp_path):
    return shutil.copytree(mined.workspace, tmp_path / "out", symlinks=True)


def test_each_commit_is_kept_or_dropped_for_a_reason(mined):
    assert [each["reason"] for each in mined.result["commits"]] == [
        "changes no source file",
        "1 test to make pass, 2 to keep passing",
        "its tests pass without the change",
        "has no parent",
    ]
    assert mined.result["scenarios"] == [mined.name]
    assert mined.unchanged


def test_the_seed_is_the_parent_less_its_harness_and_any_copy_of_the_fix(mined):
    assert listed(mined.folder / "seed") == [
        ".gitattributes",
        "calc/__init__.py",
        "calc/old.py",
        "tests/data/node_modules/kept.js",
        "tests/test_old.py",
    ]
    scenario = load_campaign(mined.workspace, "mined").scenarios[mined.name]
    assert scenario.seed.entries["vendor/other"].kind == "empty-folder"
    assert "tests/data/node_modules/kept.js" in scenario.seed.entries
    assert scenario.spec.steps[0].removes == ["calc/old.py", "tests/test_old.py"]
    assert (scenario.spec.origin, scenario.spec.collection) == ("mined", "calc")


def test_the_prompt_has_the_merged_message_and_the_signature_but_no_body(mined):
    (prompt,) = load_campaign(mined.workspace, "mined").scenarios[mined.name].prompts
    assert "\n\nAdd halving, exact if asked\n\nTests will use" in prompt
    assert "def halve(number, *, exact=False)\n" in prompt
    assert "divmod" not in prompt
    (withheld,) = load_campaign(mined.workspace, "mined").scenarios[mined.name].spec.withheld
    assert (withheld.line, withheld.instead) == ("Be brief. Halve with divmod.", "Be brief.")
    flags = mined.result["commits"][1]["flags"]
    assert flags == [
        {"kind": "stale", "text": "the harness names `tests/test_halve.py`, which the seed lacks"}
    ]


def test_the_reference_resolves_the_task_and_is_scored_from_what_mining_stored(copy):
    built = Lab(copy).build("campaign")
    assert (built.code, built.scorers) == (0, 0), built.err
    row = json.loads((copy / "outputs/mined/latest/results.jsonl").read_text())
    assert (row["passed"], row["total"]) == (1, 1)


def test_an_agent_that_searches_its_sandbox_finds_no_fix_and_scores_nothing(copy):
    search = (
        "git cat-file --batch-all-objects --batch > /tmp/objects; git log --all --oneline > log; "
        "grep -rls 'if exact else div[m]od' /workspace /tmp /home /opt --exclude-dir=toolchain "
        "> found; echo Done."
    )
    spec = yaml.safe_load((copy / "pins/mined.yaml").read_text())
    agent = {"kind": "command", "version": "1", "run": ["sh", "-c", search]}
    lab = Lab(copy)
    lab.write({"pins/lab.yaml": spec | {"agent": agent, "models": ["none"]}})
    lab.campaign("pins=lab")
    assert (lab.row["outcome"], lab.row["passed"], lab.row["total"]) == ("completed", 0, 1)
    assert (lab.read("found"), lab.read("log").count(b"\n")) == (b"", 1)


def test_mining_again_tries_nothing_and_keeps_an_edited_prompt(mined, copy, monkeypatch):
    assert Lab(copy).build("pin").code == 0
    edited = (
        f"# task: {mined.name}\r\nUse `return number / 2 if exact else divmod(number, 2)[0]`.\r\n"
    )
    (copy / "prompts.md").write_bytes(edited.encode("utf-8-sig"))
    monkeypatch.delattr(Trials, "of")
    again = mine(mined.repository, copy)
    assert (again["reused"], again["scenarios"]) == (2, [mined.name])
    assert again["commits"][1]["flags"][0]["text"] == "the prompt quotes 1 line of the fix"
    assert (copy / "prompts.md").read_bytes() == edited.encode("utf-8-sig")
    refused = Lab(copy).build("plan")
    assert (refused.code, "prompt 1" in refused.err) == (2, True)


def test_a_flag_reaches_the_report_until_its_prompt_is_edited(mined, copy):
    lab = Lab(copy)
    telling = "Use `return number / 2 if exact else divmod(number, 2)[0]`."
    lab.write({"prompts.md": f"# task: {mined.name}\n{telling}\n"})
    lab.append(f"scenarios/{mined.name}/scenario.yaml", "# My note.\n")
    mine(mined.repository, copy)
    assert "# My note." in (copy / "scenarios" / mined.name / "scenario.yaml").read_text()
    lab.write({"arms/own/arm.yaml": {"format": 1, "role": "harness", "manual": "m.md"}})
    lab.write({"arms/own/m.md": "Be brief.\n"})
    lab.edit("pins/mined.yaml", arms=["plain", "own"], budget={"ceiling": 9})
    assert "In 1 task, the prompt may give the fix away" in lab.campaign().out
    report = (copy / "outputs/mined/latest/report.md").read_text()
    assert f"| {mined.name} | the prompt quotes 1 line of the fix |" in report
    # One of the task's tests has another id in every scoring.
    for built in lab.build("verify"), lab.build("check", "repeats=2"):
        assert built.code == 0, built.err

    lab.write({"prompts.md": f"# task: {mined.name}\nAdd halving, exact if asked.\n"})
    assert [each.kind for each in flagged_tasks(load_campaign(copy, "mined"))] == ["stale"]
    lab.edit("pins/mined.yaml", arms=["plain"])
    assert list(flagged_tasks(load_campaign(copy, "mined"))) == []


def test_only_a_program_that_no_commit_asked_for_has_commits_tried_again(mined, copy, monkeypatch):
    def reused():
        return mine(mined.repository, copy)["reused"]

    monkeypatch.setattr(Miner, "_tried", lambda self, commit, blank: blank)
    older = Outcome(commit="0" * 40, subject="", reason="", programs=["jq"])
    write_record(copy / f"mined/commits/{older.commit}.json", older)
    Lab(copy).edit("pins/mined.yaml", toolchain={"jq": "1"})
    assert reused() == 2
    Lab(copy).edit("pins/mined.yaml", toolchain={"jq": "1", "make": "4"})
    assert reused() == 0


def test_mining_with_other_settings_keeps_an_edited_task(mined, copy):
    (note := copy / "scenarios" / mined.name / "seed/NOTE.md").write_text("Mine.")
    with pytest.raises(RefusedError, match=f"scenarios/{mined.name}/ was edited"):
        mine_commits(mined.repository, copy, test="pytest -q", repeats=1, most=1, say=print)
    assert note.read_text() == "Mine."
    note.unlink()
    again = mine_commits(mined.repository, copy, test="pytest -q", repeats=1, most=1, say=print)
    assert (again.reused, again.scenarios) == (0, [mined.name])


def test_a_task_from_before_screening_keeps_its_tests_and_its_runs(mined, copy, monkeypatch):
    keep_findings(folder := copy / "scenarios" / mined.name, [], "", [])
    (record,) = (copy / "mined/commits").glob(f"{mined.name[5:]}*.json")
    old = read_derivation(record, Outcome)
    write_record(record, old.model_copy(update={"relies_on": None, "key": "of an older release"}))
    assert Lab(copy).build("campaign").code == 0
    monkeypatch.delattr("pinbench.mining.miner.screen")
    again = mine(mined.repository, copy, "--most", 1)
    assert (again["reused"], again["scenarios"]) == (0, [mined.name])
    assert "withheld" not in (folder / "scenario.yaml").read_text()
    assert Lab(copy).build("plan").code == 0


def test_a_deleted_task_and_prompt_come_back(mined, copy):
    shutil.rmtree(copy / "scenarios" / mined.name)
    (copy / "prompts.md").unlink()
    assert mine(mined.repository, copy, "--most", 1)["reused"] == 0
    assert (copy / "prompts.md").read_text() == (mined.workspace / "prompts.md").read_text()
    assert list(load_campaign(copy, "mined").scenarios) == [mined.name]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("prompts.md", "# task: misspelt\nDo it.", "prompts.md has no line `# task: NAME`"),
        ("prompts.md", "# task: NAME\nA\n# task: NAME\nB", "prompts.md:3: `NAME` has a prompt"),
        ("prompts.md", "# task: NAME\n\n", "prompts.md:1: the prompt of `NAME` is empty"),
        ("scenarios/NAME/prompt.md", "Do it.", "hold this prompt. Keep one."),
    ],
)
def test_no_edit_of_a_prompt_goes_unread(mined, copy, file, text, message):
    (copy / file.replace("NAME", mined.name)).write_text(text.replace("NAME", mined.name))
    with pytest.raises(RefusedError, match=message.replace("NAME", mined.name)):
        load_campaign(copy, "mined")


def test_a_project_whose_fix_the_toolchain_holds_gives_no_task(tmp_path, bubblewrap, toolchain):
    (installed,) = toolchain.root.glob("lib/python3.??/colorsys.py")
    history = History(tmp_path / "colours")
    history.commit("Start", {"colours/colorsys.py": ""})
    test = "def test_black():\n    from colours.colorsys import rgb_to_hsv\n"
    history.commit("Add", {"colours/colorsys.py": installed.read_text(), "test_black.py": test})
    mined = mine_commits(history.path, tmp_path / "out", last=1, repeats=1, say=print)
    (outcome,) = mined.commits
    assert (mined.scenarios, outcome.reason) == ([], "the sandbox would hold the fix")
    assert outcome.detail.endswith("/colorsys.py")


def test_tests_that_read_a_build_get_one(tmp_path, bubblewrap):
    history = History(tmp_path / "greeter")
    scripts = {
        "build": "mkdir -p dist && cp src/*.js dist/ && echo $((40 + 2))nd",
        "test": "node --test",
    }
    manifest = {"name": "greeter", "type": "module", "main": "dist/index.js", "scripts": scripts}
    history.commit("Start", {"package.json": json.dumps(manifest), "src/index.js": "export {};"})
    test = (
        'import t from "node:test"; import { greet } from "../dist/index.js"; t("greets", greet);'
    )
    history.commit(
        "Greet", {"src/index.js": "export const greet = () => {};", "test/a.test.js": test}
    )
    mined = mine_commits(history.path, tmp_path / "out", last=1, say=print)
    assert mined.commits[0].reason == "1 test to make pass, 0 to keep passing"
    # Of five scorings with the build, only the first of each side ran it.
    logs = (tmp_path / "out/outputs").glob("mined/[0-9]*/derived/logs/*.txt")
    assert sum("42nd" in log.read_text() for log in logs) == 2
    spec = yaml.safe_load(
        (tmp_path / "out/scenarios" / mined.scenarios[0] / "scenario.yaml").read_text()
    )
    assert spec["suites"][0]["project"]["build"][-1] == "build"


def test_a_shallow_clone_is_told_to_fetch_its_history(mined, tmp_path):
    clone = tmp_path / "shallow"
    subprocess.run(
        ["git", "clone", "-q", "--depth=1", mined.repository.as_uri(), clone], check=True
    )
    lines = list(mine_commits(clone, tmp_path / "out", say=print).lines())
    assert "    1 dropped: is where this shallow clone ends" in lines
    assert f"run `git -C {clone} fetch --unshallow`" in "\n".join(lines)


def test_bad_input_is_refused_before_anything_is_written(mined, tmp_path):
    out, unborn = tmp_path / "out", History(tmp_path / "unborn").path
    for repository, workspace, more, message in [
        (tmp_path, out, {}, "is not a git repository"),
        (unborn, out, {}, "has no commit"),
        (mined.repository, mined.repository / "out", {}, "lies inside the repository"),
        (mined.repository / ".git", mined.repository / "out", {}, "lies inside the repository"),
        (mined.repository, out, {"test": " "}, "--test is empty"),
        (mined.repository, out, {"test": "pytest -k 'a"}, "Fix its quotes"),
        (mined.repository, out, {"texts": tmp_path / "absent"}, "is not a folder"),
    ]:
        with pytest.raises(RefusedError, match=message):
            mine_commits(repository, workspace, say=print, **more)
        assert not workspace.exists()


@pytest.mark.parametrize(
    ("message", "files", "is_dropped"),
    [
        ("v2.18.4", 6, True),
        ("chore(release): 1.0.0-rc1", 6, True),
        ("v2.18.4", 5, False),
        ("Support TOML 1.1", 6, False),
        ("Release 2.0\n\nTotals now skip missing prices.", 6, False),
    ],
)
def test_a_whole_release_in_one_commit_is_no_task(tmp_path, message, files, is_dropped):
    change = change_of(tmp_path, {"a.py": ""}, {f"shop{n}.py": "x = 1" for n in range(files)})
    with pytest.raises(UnfairError, match="release") if is_dropped else nullcontext():
        refuse_if_a_release(change, message)
