"""WrongStack's own example files, through the real mini-swe-agent to scripted providers."""

import json
from types import SimpleNamespace

import pytest

from pinbench.spec.scenario import Move
from support.suite_runs import pinbench, rows_of, scripted_provider, summary_of, write

CONFIG = {
    "maxIterations": 40,
    "concurrency": 4,
    "timeoutMs": 600000,
    "repeats": 1,
    "cells": [
        {"label": "opus-4.8", "provider": "anthropic", "model": "claude-opus-4-8"},
        {"label": "gpt-5.4", "provider": "openai", "model": "gpt-5.4"},
    ],
}
TASK = {
    "id": "add-banner",
    "prompt": "Update README.md so it starts with the product banner. Do not modify package.json.",
    "templateDir": "./fixtures/add-banner",
    "grader": {"type": "command", "command": "node", "args": ["test.mjs"], "shell": False},
    "assertions": [
        {"type": "file_contains", "path": "README.md", "text": "# WrongStack"},
        {"type": "file_not_contains", "path": "README.md", "text": "TODO"},
    ],
}
FILES = {
    "bench.config.json": CONFIG,
    "evals/bench.local.json": {"tasks": [TASK]},
    "evals/fixtures/add-banner/README.md": "TODO\n",
    "evals/fixtures/add-banner/package.json": {"name": "banner"},
    "evals/fixtures/add-banner/test.mjs": (
        "import { readFileSync } from 'node:fs';\n"
        "process.exit(readFileSync('README.md', 'utf8').startsWith('# ') ? 0 : 1);\n"
    ),
}
RUN = ["run", "--suite", "local", "--suite-dir", "./evals", "--models", "bench.config.json"]
KEYS = {"ANTHROPIC_API_KEY": "made-up-anthropic-key", "OPENAI_API_KEY": "made-up-openai-key"}


def run(folder, anthropic, openai, *more):
    with (
        scripted_provider("anthropic", anthropic) as one,
        scripted_provider("openai", openai) as two,
    ):
        urls = {"ANTHROPIC_BASE_URL": one.url, "OPENAI_BASE_URL": two.url}
        said = pinbench(folder, *RUN, "--spend", *more, env=KEYS | urls)
    return SimpleNamespace(
        said=said, out=folder / "bench-results", anthropic=one.seen, openai=two.seen
    )


@pytest.fixture(scope="module")
def example(tmp_path_factory, bubblewrap):
    write(folder := tmp_path_factory.mktemp("example"), FILES)
    right = [Move(run="echo '# WrongStack' > README.md"), Move(say="Added.")]
    half = [Move(run="sed -i '1i # WrongStack' README.md"), Move(say="It is at the top.")]
    ran = run(folder, {"claude-opus-4-8": right}, {"gpt-5.4": half})
    assert ran.said.code == 0, ran.said.err
    return ran


def test_the_example_runs_unchanged_with_each_cell_at_its_own_provider(example):
    rows = {row["label"]: row for row in rows_of(example.out)}
    assert {label: row["passed"] for label, row in rows.items()} == {"opus-4.8": 1, "gpt-5.4": 0}
    assert "/bare/opus-4.8/1: " in example.said.err
    # Two calls of 1,000 fresh, 2,000 cached and 100 output tokens, and Anthropic's 400 written.
    assert [row["cost_usd"] for row in rows.values()] == pytest.approx([0.022, 0.009])
    asked = [(json.loads(c.body)["model"], c.headers["x-api-key"]) for c in example.anthropic]
    assert asked == [("claude-opus-4-8", "made-up-anthropic-key")] * 2
    asked = [(json.loads(c.body)["model"], c.headers["Authorization"]) for c in example.openai]
    assert asked == [("gpt-5.4", "Bearer made-up-openai-key")] * 2

    leaderboard = summary_of(example.out)["leaderboard"]
    parts = leaderboard["fingerprint"]["parts"]
    assert (parts["agent"], parts["tools"]) == ("mini-swe-agent 2.4.6", "bash")
    assert (parts["agent.max_turns"], parts["caps.step_seconds"]) == ("40", "600")
    (failure,) = leaderboard["failures"]
    assert 'README.md should not contain "TODO"' in failure["grader"]
    assert failure["agent"] == "It is at the top."

    notice = "answered for opus-4.8 and gpt-5.4. If it was scripted, this result is no evidence"
    files = ("report.md", "summary.json", "site/index.html", "site/method.html")
    for text in (example.said.out, *((example.out / "latest" / f).read_text() for f in files)):
        assert notice in text
    assert all("may have been scripted" in row["flags"]["stand-in"] for row in rows.values())

    again = pinbench(example.out.parent, *RUN)
    assert (again.code, again.out) == (0, example.said.out)


def test_a_bad_model_has_no_score_and_an_endless_one_stops_at_max_iterations(tmp_path, bubblewrap):
    write(tmp_path, FILES | {"bench.config.json": CONFIG | {"maxIterations": 2}})
    endless = [Move(run="echo '# WrongStack' > README.md"), *[Move(run="true")] * 9]
    ran = run(tmp_path, {}, {"gpt-5.4": endless})
    assert ran.said.code == 1
    assert "opus-4.8 has no score" in ran.said.err
    assert "The model claude-opus-4-8 does not exist" in ran.said.err
    (row,) = rows_of(ran.out)
    assert (row["passed"], row["steps"][0]["outcome"], len(ran.openai)) == (1, "turn-cap", 2)
    files = ("report.md", "site/index.html")
    for text in (ran.said.out, *((ran.out / "latest" / name).read_text() for name in files)):
        assert "0.0%" not in text.replace("100.0%", "")


def test_every_missing_key_is_named_and_nothing_is_scored(tmp_path, bubblewrap):
    write(tmp_path, FILES)
    said = pinbench(tmp_path, *RUN, "--spend")
    assert (said.code, said.out) == (2, "")
    assert "Set ANTHROPIC_API_KEY" in said.err
    assert "Set OPENAI_API_KEY" in said.err
    assert not list(tmp_path.glob("bench-results/**/summary.json"))
