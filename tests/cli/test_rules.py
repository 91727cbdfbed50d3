"""`pinbench rules` and `pinbench rules draft`."""

import io
import json
import re
import sys

import pytest

from pinbench.cli.main import main
from pinbench.harness.rules import rules_of
from pinbench.instructions import drafting
from support.agent_rig import as_bytes
from support.logs import bash
from support.model_api import KEY, SONNET, loopback_server

RULES = ["Never run `pip install`.", "Never run `git stash`.", "Never run `git rebase`."]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    (root := tmp_path / "shop").mkdir()
    monkeypatch.chdir(root)
    return root


def write(root, rules):
    (root / "CLAUDE.md").write_text("".join(f"- {rule}\n" for rule in rules))


@pytest.fixture
def pinbench(monkeypatch, capsys):
    def call(*words, typed=None):
        monkeypatch.setattr(sys, "argv", ["pinbench", "rules", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.StringIO("c\n") if typed is None else Terminal(typed))
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return call


def states(root):
    rules = rules_of(root)[0]
    return [c.is_proposed for c in rules.checks], [r.why for r in rules.without_check]


def test_with_no_terminal_it_shows_what_each_proposal_matches_and_changes_nothing(shop, pinbench):
    write(shop, RULES)
    (logs := shop.with_name("logs")).mkdir()
    (logs / "s.jsonl").write_bytes(as_bytes(bash(1, "cd app && pip install flask")))
    code, said = pinbench("--logs", logs)
    assert (code, states(shop)) == (0, ([True] * 3, []))
    assert "CLAUDE.md:1: Never run `pip install`.\n" in said
    assert "The agent must never run `pip install`.\n" in said
    assert "broken, 2026-03-01: ran `pip install flask`" in said
    listed = json.loads(pinbench("--logs", logs, "--json")[1])
    assert [(c["followed"], c["broken"]) for c in listed["checks"]] == [(0, 1), (1, 0), (1, 0)]


def test_each_answer_is_saved_even_if_the_input_then_ends(shop, pinbench):
    write(shop, [*RULES, "Never run `git clean`."])
    assert pinbench(typed="c\nwhat\nr\n\n")[0] == 0
    assert states(shop) == ([False, True, True], ["rejected"])


def test_a_script_answers_by_name_and_a_wrong_name_changes_nothing(shop, pinbench):
    write(shop, RULES)
    code, said = pinbench("--confirm", "never-git-stash", "--reject", "never-pip-instal")
    assert (code, "Did you mean `never-pip-install`?" in said) == (2, True)
    assert states(shop) == ([True] * 3, [])
    assert pinbench("--confirm", "never-git-stash", "--reject", "never-pip-install")[0] == 0
    assert states(shop) == ([False, True], ["rejected"])


def check(**keys):
    examples = {
        "follows": [{"edit": "a", "lines": ["x"]}],
        "breaks": [{"edit": "a", "lines": ["aab"]}],
    }
    return {"name": "No ab!", "kind": "pattern", "forbid": "ab", **examples, **keys}


@pytest.fixture
def model(monkeypatch):
    """A provider that answers for a rule with what `replies` has under its last word."""

    def answer(exchange):
        asked = json.loads(server.seen[-1].body)["messages"][0]["content"]
        if len(server.seen) in server.failing:
            return exchange.whole(b'{"error": {"message": "Overloaded"}}', 529)
        rules = re.findall(r'(?m)^\{"id": (\d+), "rule": ".* (\w+)\."\}$', asked)
        judge = {"needs_judge": True}
        lines = [json.dumps({"id": int(n), **server.replies.get(w, judge)}) for n, w in rules]
        text = "Here:\n```json\n" + "\n".join(lines) + '\n{"id": 9, "checks": [{"na'
        reply = {"content": [{"text": text}], "usage": server.usage}
        chat = {"choices": [{"message": {"content": text}}]}
        return exchange.whole(json.dumps(chat if "chat" in exchange.path else reply).encode())

    with loopback_server() as server:
        server.behaviour, server.replies, server.failing = answer, {}, ()
        server.usage = {"input_tokens": 1000, "output_tokens": 100}
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(drafting, "BATCH", 2)
        yield server


def vague(*words):
    return [f"Keep the code {word}." for word in words]


def test_nothing_is_sent_until_the_user_has_seen_the_price_and_agreed(shop, pinbench, model):
    write(shop, vague("tidy"))
    code, said = pinbench("draft", "--model", SONNET)
    assert (code, re.findall(r"at most (\S+) USD", said), "--spend" in said) == (2, ["0.15"], True)
    assert (pinbench("draft", typed="\n")[0], model.seen) == (2, [])
    assert "--price 3,15" in pinbench("draft", "--model", "anthropic/own", "--spend")[1]
    code, said = pinbench("draft", "--model", SONNET, typed="y\n")
    assert (code, "cost at most 0.0045 USD" in said) == (0, True)
    assert states(shop) == ([], ["needs a judge"])


def test_a_failure_loses_no_answer_and_no_text_is_paid_for_twice(shop, pinbench, model):
    write(shop, vague("tidy", "short", "plain"))
    model.replies, model.failing = {"tidy": {"checks": [check()]}, "short": {}}, [2]
    code, said = pinbench("draft", "--spend")
    assert (code, "HTTP 529: Overloaded" in said) == (1, True)
    assert states(shop) == ([True], ["no pattern fits"] * 2)
    assert (pinbench("draft", "--spend")[0], len(model.seen)) == (0, 3)
    assert b"tidy" not in model.seen[-1].body
    rules_of(shop)[1].unlink()
    assert (pinbench("draft")[0], len(model.seen)) == (0, 3)
    assert states(shop) == ([True], ["no pattern fits", "needs a judge"])
    assert (pinbench("draft", "--again", "--spend")[0], len(model.seen)) == (0, 4)


def test_it_stops_before_a_call_could_pass_the_price_that_it_showed(shop, pinbench, model):
    write(shop, vague("tidy", "short", "plain"))
    model.usage = {"input_tokens": 1000, "output_tokens": 12_000}
    code, said = pinbench("draft", "--model", SONNET, "--spend")
    assert (code, len(model.seen), "Drafting stopped" in said) == (1, 1, True)


def test_a_draft_is_not_trusted(shop, pinbench, model, monkeypatch):
    monkeypatch.setattr(drafting, "_CPU_SECONDS", 0.5)
    own = {"proposal": {"confirmed": "x"}, "rule": None, "part": "p"}
    command = {"kind": "command", "run": ["true"], "forbid": None}
    drafts = {
        "one": [check(**own), check(**command), check(forbid="x")],
        "two": [check(breaks=None), check(forbid="(a+)+b"), check(forbid="(")],
    }
    model.replies = {word: {"checks": checks} for word, checks in drafts.items()}
    write(shop, ["Read @/etc/hosts for one.", *vague("two")])
    code, said = pinbench("draft", "--url", model.url, "--model", "small")
    (kept,) = rules_of(shop)[0].checks
    assert (code, kept.name, kept.is_proposed, kept.part) == (0, "no-ab", True, None)
    assert re.findall(r"CLAUDE.md:\d: ([^(\n]*\w)", said) == [
        "it would run a command",
        "it does not tell its two examples apart",
        "it lacks an example",
        "one of its patterns takes too long on plain lines",
        "it is no valid check",
    ]
    (seen,) = model.seen
    assert (KEY in str(seen.headers), b"@/etc" in seen.body) == (False, False)


def test_the_users_agent_is_started_outside_the_repository(shop, pinbench, monkeypatch):
    text = json.dumps({"id": 1, "checks": [check()]})
    event = {"type": "assistant", "message": {"content": [{"text": text}]}}
    (program := shop.with_name("claude")).write_text(
        f"#!/bin/sh\n[ -e CLAUDE.md ] || printf '%s' '{json.dumps(event)}'\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    write(shop, vague("tidy"))
    assert (pinbench("draft", "--spend")[0], states(shop)) == (0, ([True], []))
