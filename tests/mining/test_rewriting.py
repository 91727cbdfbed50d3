"""`pinbench mine prompts`, against a scripted provider on this machine."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from pinbench.cli.main import app
from pinbench.errors import RefusedError
from pinbench.mining import rewriting
from pinbench.mining.fairness import Outcome
from pinbench.mining.prompts import COMMIT, add_prompts, ask_to_commit, prompt_of, prompts_in
from pinbench.store.records import write_record
from support.commits import History
from support.model_api import KEY, SONNET, loopback_server

LINE = "return sum(price * rate for price in prices)"
ISSUE = "Totals ignore the tax rate, which `apply_rate` should add to each price."
INTERFACE = 'Tests will expect these exact texts:\n\n- "taxed"'


@pytest.fixture
def shop(tmp_path, monkeypatch):
    history, workspace = History(tmp_path / "shop"), tmp_path / "work"
    history.commit("Start", {"cart.py": ""})
    for name in ("a", "b"):
        changes = {f"{name}.py": f"def total(prices):\n    {LINE}\n", f"test_{name}.py": "@mark\n"}
        commit = history.commit("Tax", changes)
        outcome = Outcome(
            commit=commit,
            subject="",
            reason="",
            scenario=name,
            interface=INTERFACE,
            relies_on=["apply_rate"],
        )
        write_record(workspace / f"mined/commits/{commit}.json", outcome)
        add_prompts(workspace, {name: prompt_of("Tax, in apply_rate", INTERFACE)})

    def answer(exchange):
        shop.meanwhile()
        content, usage = [{"text": shop.reply}], {"input_tokens": 1000, "output_tokens": 100}
        return exchange.whole(json.dumps({"content": content, "usage": usage}).encode())

    def rewrite(*more):
        words = ["mine", "prompts", history.path, "--out", workspace, "--model", SONNET, "--json"]
        result = CliRunner().invoke(app, [*map(str, words), *more], catch_exceptions=False)
        return json.loads(result.stdout)

    with loopback_server() as server:
        server.behaviour = answer
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
        shop = SimpleNamespace(workspace=workspace, rewrite=rewrite, seen=server.seen)
        shop.reply, shop.meanwhile = f"Here:\n<issue>\n{ISSUE}\n</issue>", lambda: None
        yield shop


def test_nothing_is_sent_without_consent_and_no_task_is_paid_for_twice(shop):
    with pytest.raises(RefusedError, match="Add --spend"):
        shop.rewrite()
    assert shop.seen == []
    ask_to_commit(shop.workspace, ["a"])
    mined = (book := shop.workspace / "prompts.md").read_text()
    result = shop.rewrite("--spend")
    assert (result["rewritten"], result["spent_usd"] > 0) == (["a", "b"], True)
    issue = prompt_of(ISSUE, INTERFACE)
    assert prompts_in(shop.workspace) == {"a": f"{issue}\n{COMMIT}\n", "b": issue}
    book.write_text(mined)
    assert (shop.rewrite()["rewritten"], len(shop.seen)) == (["a", "b"], 2)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (f"<issue>{ISSUE} Write {LINE}</issue>", "quotes 1 line of the fix"),
        ("<issue>Totals ignore the tax rate of each price.</issue>", "lacks `apply_rate`"),
        (f"<issue>{ISSUE}", "no issue of a usable length"),
    ],
)
def test_an_issue_that_fails_the_checks_is_not_used_and_is_asked_again_on_request(shop, reply, why):
    good, shop.reply, before = shop.reply, reply, prompts_in(shop.workspace)
    assert why in shop.rewrite("--spend")["kept"]["a"]
    assert (shop.rewrite()["asked"], prompts_in(shop.workspace)) == (0, before)
    shop.reply = good
    assert shop.rewrite("--spend", "--again")["kept"] == {}


def test_a_prompt_that_has_runs_or_is_edited_even_during_the_call_stays(shop, monkeypatch):
    book = shop.workspace / "prompts.md"
    monkeypatch.setattr(rewriting, "tasks_with_runs", lambda _: {"a"})
    shop.meanwhile = lambda: book.write_text(f"{book.read_text()}Mine.\n")
    assert shop.rewrite("--spend")["kept"] == {
        "a": "it has runs, which another prompt would repeat",
        "b": "it was edited in the meantime",
    }
    assert shop.rewrite()["kept"]["b"] == "it has been edited or rewritten"
    assert (len(shop.seen), ISSUE in book.read_text()) == (1, False)
