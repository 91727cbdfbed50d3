"""`run`, `list`, `report DIR` and `compare` on small suites, with a shell script as the agent."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest

from pinbench.spec.scenario import Move
from support import browser
from support.bench import Lab
from support.instances import write_instance
from support.suite_runs import pinbench, rows_of, runs_in, scripted_provider, summary_of, write

AGENT = """
prompt=$(cat)
[ $PINBENCH_MODEL = good ] || [ "$prompt" = "echo 1 > one" ] || [ -e AGENTS.md ] && sh -c "$prompt"
echo '<b>Tried.</b>'
echo '{"cost_usd": 0.5}'
"""


def task(name, number):
    # The output differs at each scoring, as a test's timings do.
    grader = {"type": "command", "command": f"date +%N; grep {number} {name}"}
    prompt = f"echo {number} > {name}"
    return {"id": name, "prompt": prompt, "templateDir": "seed", "grader": grader}


FILES = {
    "agent.sh": AGENT,
    "evals/bench.local.json": {"tasks": [task("one", 1), task("two", 2)]},
    "evals/seed/README.md": "Numbers.\n",
}
RUN = ["run", "--suite-dir", "evals", "--agent-command", "sh agent.sh"]
CELLS = ["--cell", "Good=own/good,own/weak"]


@pytest.fixture(scope="module")
def ranked(tmp_path_factory, bubblewrap):
    write(folder := tmp_path_factory.mktemp("ranked"), FILES)
    said = pinbench(folder, *RUN, *CELLS, "--spend")
    assert said.code == 0, said.err
    return SimpleNamespace(folder=folder, said=said)


@pytest.fixture
def copy(ranked, tmp_path):
    return shutil.copytree(ranked.folder, tmp_path / "copy", symlinks=True)


def test_every_output_has_the_leaderboard(ranked):
    latest = ranked.folder / "bench-results/latest"
    report, page = ((latest / name).read_text() for name in ("report.md", "site/index.html"))
    for text in (ranked.said.out, report, page):
        assert "Good 100.0% (15.8% to 100.0%), own/weak 50.0% (1.3% to 98.7%)" in text
        assert "cannot tell the models apart" in text
    for text in (ranked.said.out, report):
        assert "grep: two: No such file" in " ".join(text.split())
        assert "It exited with 1" not in text
    assert "| local-two | pass | fail |" in report
    assert "How did the models do on local?" in page
    assert "Tried." in report


def test_a_failed_cell_leads_to_the_run_with_what_the_tests_and_the_agent_said(ranked):
    site = ranked.folder / "bench-results/latest/site"
    (failure,) = summary_of(ranked.folder / "bench-results")["leaderboard"]["failures"]
    path, index = f"runs/{failure['run']}.html", (site / "index.html").read_text()
    assert f'<a href="{path}">fail</a>' in index
    assert f'<a href="execution.html?arm={failure["arm"]}&amp;model=Good#list">Good</a>' in index
    for text in ("No such file", "Tried.", "Side by side with Good"):
        assert text in (site / path).read_text()


def test_a_models_name_beside_its_bar_takes_one_line(ranked):
    site = ranked.folder / "bench-results/latest/site"
    with browser.chromium() as chromium, browser.Tab(chromium, site) as tab:
        short, long = tab.open("index.html").locator(".bars .line > :first-child").all()
        long.evaluate("label => label.textContent = 'anthropic/claude-sonnet-4-6'")
        tab.look(1280)
        assert long.bounding_box()["height"] == short.bounding_box()["height"]


def test_with_no_budget_the_ceiling_starts_at_twice_the_runs_caps(ranked):
    assert "every run at its cap: 20.00 USD" in ranked.said.out + ranked.said.err
    assert "The ceiling is 40.00 USD." in ranked.said.out + ranked.said.err


def test_a_refused_command_leaves_the_earlier_campaign_whole(copy):
    changed = task("two", 2) | {"prompt": "Another."}
    write(copy, {"evals/bench.local.json": {"tasks": [changed]}, "agent.sh": "true"})
    report = (path := copy / "bench-results/latest/report.md").read_text()
    assert "Add --spend." in pinbench(copy, *RUN, *CELLS).err
    path.unlink()
    said = pinbench(copy, "report", "bench-results")
    assert said.code == 0, said.err
    assert path.read_text() == report


def test_only_new_runs_are_started(copy):
    out = copy / "bench-results"
    before, report = runs_in(out), (out / "latest/report.md").read_text()
    assert pinbench(copy, *RUN, *CELLS).code == 0
    assert (runs_in(out), (out / "latest/report.md").read_text()) == (before, report)

    refused = pinbench(copy, *RUN, *CELLS, "--repeats", 2)
    assert (refused.code, "Add --spend." in refused.err) == (2, True)
    assert "repetitions" not in (out / "pins/local.yaml").read_text()

    other = ["--cell", "Renamed=own/good,more/good", "--limit", 1, "--repeats", 2, "--spend"]
    said = pinbench(copy, *RUN, *other, "--json")
    (board,) = json.loads(said.out)["leaderboard"]["boards"]
    assert [(s["label"], s["runs"]) for s in board["standings"]] == [
        ("Renamed", 2),
        ("more/good", 2),
    ]
    assert len(runs_in(out) - before) == 3

    every = runs_in(out)
    assert pinbench(copy, *RUN, *CELLS).code == 0
    assert (runs_in(out), {row["run"] for row in rows_of(out)}) == (every, before)


def test_report_writes_a_folders_report_again(copy):
    latest = copy / "bench-results/latest"
    saved, report = shutil.copytree(latest, copy / "saved"), (latest / "report.md").read_text()
    for folder, name in ((latest, "bench-results"), (saved, "saved")):
        (folder / "report.md").unlink()
        assert pinbench(copy, "report", name).code == 0
        assert (folder / "report.md").read_text() == report
    assert "evals holds no results" in pinbench(copy, "report", "evals").err


def test_compare_ranks_like_with_like_and_the_result_still_verifies(copy):
    shutil.copytree(copy / "bench-results/latest", copy / "saved")
    said = pinbench(copy, "compare", "saved", "bench-results")
    written = (copy / "bench-results/latest/compare.md").read_text()
    assert said.code == 0
    assert "| B: own/weak | 1= | 50.0% |" in written
    assert "| own/good | 100.0% | 100.0% | +0.0 points |" in written
    assert not (copy / "saved/compare.md").exists()
    for words in (["publish"], ["verify"]):
        said = pinbench(copy, "-C", "bench-results", *words)
        assert said.code == 0, said.err
    said = pinbench(copy, "-C", "bench-results/latest/published/evidence", "verify", "strict=yes")
    assert said.code == 0, said.err


def test_compare_refuses_to_rank_across_fingerprints_and_timeout_ms_holds(copy):
    write(copy, {"quick.json": {"timeoutMs": 300}, "agent.sh": "sleep 60"})
    flags = ["--cell", "own/good", "--models", "quick.json", "--limit", 1, "--out", "other"]
    assert pinbench(copy, *RUN, *flags, "--spend").code == 0
    (board,) = summary_of(copy / "other")["leaderboard"]["boards"]
    assert (board["standings"][0]["timeouts"], board["standings"][0]["unknown_costs"]) == (1, 1)
    assert "| at least 0.00 USD |" in (copy / "other/latest/report.md").read_text()

    said = pinbench(copy, "compare", "bench-results", "other", "--json")
    found = json.loads(said.out)
    assert (said.code, found["boards"]) == (2, [])
    named = {each["input"] for each in found["differences"]}
    assert named == {"task subset", "task local-two", "task local-one"} | {
        "agent.files",
        "caps.step_seconds",
    }
    written = (copy / "other/latest/compare.md").read_text()
    assert "| caps.step_seconds | 600 | 0.3 |" in written
    assert "%" not in written


def test_arms_are_compared_within_each_model_and_no_model_is_ranked(tmp_path, bubblewrap):
    arms = {
        "arms/baseline/arm.yaml": "format: 1\nrole: baseline\n",
        "arms/guide/arm.yaml": "format: 1\nrole: harness\nmanual: manual.md\n",
        "arms/guide/manual.md": "Do as asked.\n",
        "evals/bench.local.json": {"tasks": [task("two", 2)]},
    }
    write(tmp_path, FILES | arms)
    assert pinbench(tmp_path, *RUN, *CELLS, "--arms", "guide", "--spend").code == 0
    summary = summary_of(tmp_path / "bench-results")
    effects = {
        c["model"]: c["difference"] for c in summary["analysis"]["comparisons"] if c["primary"]
    }
    assert effects == {"own/good": 0, "own/weak": 1}
    standings = {
        board["model"]: [(s["label"], s["pass_at_1"], s["rank"]) for s in board["standings"]]
        for board in summary["leaderboard"]["boards"]
    }
    assert standings == {
        "Good": [("baseline", 1, None), ("guide", 1, None)],
        "own/weak": [("baseline", 0, None), ("guide", 1, None)],
    }


def test_an_agent_that_always_crashes_is_a_broken_run(tmp_path, bubblewrap):
    write(tmp_path, FILES | {"agent.sh": "echo no such model >&2; exit 3"})
    said = pinbench(tmp_path, *RUN, "--limit", 1, "--spend")
    summary = summary_of(tmp_path / "bench-results")
    assert "hidden_pass_rate" not in summary["groups"][0]["metrics"]
    assert (summary["groups"][0]["losses"], summary["analysis"]["saturated"]) == (1, [])
    page = (tmp_path / "bench-results/latest/site/categories/none.html").read_text()
    assert ("0.0%" in page, "A loss" in page) == (False, True)
    assert said.code == 1
    assert "The agent crashed in 1 of 1 run. Exit code 3. no such model" in said.err
    assert "%" not in said.out.replace("95% interval", "")


def test_a_grader_that_cannot_start_is_refused_before_any_run(tmp_path, bubblewrap):
    commands = {
        "tool": "no-such-tool -q",
        "script": "npm test",
        "module": "python -m pytest",
        "git": "git status",
        "library": "python -c 'import absent.part'",
        "package": """node -e 'import("@absent/part")'""",
        "own-module": """node -e 'require("./to-write.js")'""",
        "to-write": "./build.sh",
        "to-mend": "cat one || no-such-tool",
    }
    tasks = [
        task(n, 1) | {"grader": {"type": "command", "command": c}} for n, c in commands.items()
    ]
    tasks[-1]["solutionDir"] = "solved"
    files = {"evals/seed/package.json": {"scripts": {"test": "jest"}}, "evals/solved/one": "1"}
    write(tmp_path, FILES | files | {"evals/bench.local.json": {"tasks": tasks}})
    said = pinbench(tmp_path, *RUN, "--spend")
    assert (said.code, runs_in(tmp_path / "bench-results")) == (2, set())
    named = dict(re.findall(r"local-([\w-]+): (.+)", said.err))
    assert set(named) == {"tool", "script", "module", "git", "library", "package"}
    assert re.search(r"jest: (command )?not found", named["script"])


def test_the_relay_stops_a_program_at_max_iterations_at_a_provider_of_its_own(tmp_path, bubblewrap):
    asker = """
import json, os, urllib.request as web
body = json.dumps({"model": os.environ["PINBENCH_MODEL"], "messages": []}).encode()
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
open("one", "w").write("1")
for _ in range(9):
    web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)).read()
"""
    write(tmp_path, FILES | {"ask.py": asker, "few.json": {"maxIterations": 3.9}})
    flags = ["--agent-command", "python ask.py", "--models", "few.json", "--limit", 1, "--spend"]
    cell = ["--cell", "my-lab/org/small", "--price", "org/small=1,10,0"]
    with scripted_provider("openai", {"org/small": [Move(say="Hm.")]}) as lab:
        env = {"MY_LAB_BASE_URL": lab.url, "MY_LAB_API_KEY": "made-up-lab-key"}
        said = pinbench(tmp_path, "run", "--suite-dir", "evals", *flags, *cell, env=env)
    assert said.code == 0, said.err
    assert [call.headers["Authorization"] for call in lab.seen] == ["Bearer made-up-lab-key"] * 3
    (row,) = rows_of(tmp_path / "bench-results")
    assert (row["steps"][0]["outcome"], row["passed"], row["cost_usd"]) == ("turn-cap", 1, 0.006)


def test_the_smoke_suite_is_solvable_and_says_what_it_is(tmp_path, bubblewrap):
    said = pinbench(tmp_path, "run", "--suite", "smoke", "--agent", "reference")
    summary = summary_of(tmp_path / "bench-results")
    assert [row["passed"] for row in rows_of(tmp_path / "bench-results")] == [1, 1, 1]
    assert summary["warnings"] == []  # One would say that a seed passes already.
    assert "wiring check" in said.out
    assert "wiring check" in summary["notice"]


def test_swebench_writes_predictions_and_shows_a_dash_until_they_are_graded(tmp_path, bubblewrap):
    write_instance(tmp_path / "data", "sums__sums-1")
    agent = ["--agent-command", "sed -i s/-/+/ sum.py", "--spend"]
    said = pinbench(tmp_path, "run", "--dataset-dir", "data", *agent)
    assert said.code == 0, said.err
    (predictions,) = (tmp_path / "bench-results").glob("**/predictions-*.jsonl")
    assert "+    return a + b" in json.loads(predictions.read_text())["model_patch"]
    assert (said.out.count("Leaderboard"), predictions.name in said.out) == (1, True)
    assert "| none | — | — | — | — |" in (tmp_path / "bench-results/latest/report.md").read_text()


def test_a_campaign_ranks_models_in_one_arm_of_any_role(tmp_path, bubblewrap):
    models = ["a/scripted", "b/scripted"]
    lab = Lab(tmp_path / "lab", compare="models", models=models, scenarios=["single"])
    assert "`compare: models` allows only one arm." in lab.build("plan").err
    lab.set(arms=["guided"])
    assert "The model was scripted" in lab.build("campaign").out
    (board,) = lab.summary["leaderboard"]["boards"]
    assert [(s["model"], s["pass_at_1"]) for s in board["standings"]] == [(m, 1) for m in models]
    assert lab.summary["analysis"]["comparisons"] == []


def test_list_names_the_suites_and_the_cells(tmp_path):
    write(tmp_path, {"m.json": {"cells": [{"provider": "openai", "model": "gpt-5.4"}]}})
    found = json.loads(pinbench(tmp_path, "list", "--models", "m.json", "--json").out)
    assert [s["name"] for s in found["suites"]] == [
        "core",
        "smoke",
        "local",
        "polyglot",
        "swebench",
    ]
    assert found["cells"] == [{"label": "openai/gpt-5.4", "provider": "openai", "model": "gpt-5.4"}]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "No model is named"),
        (["--cell", "sonnet"], "is not [label=]provider/model"),
        (["--cell", "antropic/claude-opus-5"], "Did you mean `anthropic`?"),
        (["--cell", "anthropic/claude-opus-99"], "has no price for these models"),
        (["--cell", "openai/gpt-5.4,openai/gpt-5.4"], "given twice"),
        (["--cell", "openai/gpt-5.4", "--agent", "claude-code"], "which claude-code cannot use"),
        (["--cell", "scripted", "--suite", "polyglot"], "needs --polyglot-dir"),
        (["--cell", "scripted", "--suite", "core", "--manifest", "x"], "does not read --manifest"),
        (["--cell", "scripted", "--arms", "openspek"], "Did you mean `openspec`?"),
        (["--cell", "scripted", "--cost-cap", "0"], "above 0"),
        (["--agent-command", "sh missing.sh"], "there is no file missing.sh"),
        (["--cell", "scripted", "--out", "mine"], "did not make"),
    ],
)
def test_bad_flags_are_refused_with_their_cause(tmp_path, words, cause):
    write(tmp_path, {"mine/pins/core.yaml": "kept"})
    said = pinbench(tmp_path, "run", *words)
    assert (said.code, said.out) == (2, "")
    assert cause in said.err
    assert (tmp_path / "mine/pins/core.yaml").read_text() == "kept"
