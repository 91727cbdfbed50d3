"""A short form of pins/local.yaml on the real model and server, and a server of the user's own."""

import json
import os
import shutil
import signal
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from pinbench import places
from pinbench.errors import PinbenchError
from pinbench.graph.pinned import Pinning
from pinbench.pinning.provisioner import Provisioner
from pinbench.running.local import LlamaServer
from support.bench import Lab
from support.browser import Tab
from support.model_api import loopback_server
from support.reviews import reviewing
from support.site import first_screen
from support.suite_runs import pinbench

BUNDLED = yaml.safe_load((places.bundle() / "pins/local.yaml").read_text())
NOTICE = "The model is a small local one."


def local_lab(root, **settings):
    shutil.copytree(places.bundle() / "agents", root / "agents")
    lab = Lab(root)
    whole_only = {key: value for key, value in BUNDLED.items() if key not in ("ablate", "trim")}
    lab.write({"pins/lab.yaml": whole_only | settings})
    return lab


def get(server, path, key):
    connection = HTTPConnection(server.url.removeprefix("http://"))
    connection.request("GET", path, headers={"Authorization": f"Bearer {key}"})
    with connection.getresponse() as reply:
        return reply.status, reply.read().decode()


def servers_of(weights):
    """The processes whose command line has this file: the server, and its watcher."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if os.fsencode(weights) in (words := path.read_bytes().split(b"\0")):
                found.append((int(path.parent.name), Path(os.fsdecode(words[0])).name))
    return found


@pytest.fixture
def equipment(tmp_path):
    pinning = Pinning.read(places.bundle(), "local")
    return Provisioner(
        pinning.campaign.spec, pinning.existing_lock(), pinning.kits, tmp_path, tmp_path
    )


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """One build with no `spend=yes`, and what the server said just before it was stopped."""
    agent = BUNDLED["agent"] | {"env": {"MAX_TOKENS": "150", "TEMPERATURE": "0"}}
    lab = local_lab(tmp_path_factory.mktemp("short"), agent=agent, scenarios=["fn-is-even"])
    shutil.copytree(places.bundle() / "scenarios/fn-is-even", lab.root / "scenarios/fn-is-even")
    lab.edit("scenarios/fn-is-even/scenario.yaml", rubric={})
    seen, stop = SimpleNamespace(lab=lab), LlamaServer.stop

    def ask_then_stop(server):
        try:
            lines = get(server, "/metrics", server.key)[1].splitlines()
            seen.metrics = dict(line.split() for line in lines if not line.startswith("#"))
            seen.status_with_another_key = get(server, "/metrics", "another")[0]
            seen.server = server
        finally:
            stop(server)

    with mock.patch.object(LlamaServer, "stop", ask_then_stop):
        seen.built = lab.build("campaign")
    assert seen.built.code == 0, seen.built.err
    return seen


def test_the_short_form_solves_tasks_and_counts_the_servers_own_tokens(short, web_browser, axe):
    lab, built, rows = short.lab, short.built, short.lab.rows
    assert [row["outcome"] for row in rows] == ["completed"] * 2
    assert sum(row["passed"] for row in rows) >= 1
    violations = {
        arm: sum(row["violations"] for row in rows if row["arm"] == arm) for arm in BUNDLED["arms"]
    }
    assert violations["short-rules"] < violations["tools-only"]

    # The server's counter leaves out the prompt tokens that it had cached.
    counted = [sum(row["tokens"][kind] for row in rows) for kind in ("input", "output")]
    own = [short.metrics[f"llamacpp:{n}_total"] for n in ("prompt_tokens", "tokens_predicted")]
    assert counted == [int(count) for count in own]
    assert {(row["cost_usd"], row["cost_is_bound"]) for row in rows} == {(0, False)}
    assert [row["flags"] for row in rows] == [{}] * 2

    assert short.server.url.startswith("http://127.0.0.1:")
    assert short.status_with_another_key == 401
    assert not short.server.is_running

    with mock.patch.object(LlamaServer, "__init__", side_effect=AssertionError):
        again, verified = lab.build("campaign"), lab.build("verify")
    assert (again.code, again.agents, verified.code) == (0, 0, 0), again.err + verified.out

    page = (lab.latest / "site/index.html").read_text()
    shown = pinbench(lab.root, "show", rows[0]["run"]).out
    for text in (built.err, built.out, again.out, lab.report, page, shown, rows[0]["notice"]):
        assert NOTICE in text
    assert "at its cap: 0.00 USD" in built.err

    with Tab(web_browser, lab.latest / "site") as tab:
        seen = first_screen(tab)
        assert NOTICE in seen
        assert f"{rows[1]['tokens']['input'] + rows[1]['tokens']['output']:,}" in seen
        tab.page.locator(".answer .side [href*='arm=tools-only'][href^=violations]").click()
        tab.page.locator("#list tbody a").first.click()
        assert "def is_even" in tab.page.locator(":target .broke").inner_text()
        trace = lab.latest / "runs" / rows[0]["run"] / "attempts/1/trace.jsonl"
        said = json.loads(trace.read_text().splitlines()[-1])["text"]
        assert tab.page.locator(".transcript .final pre").inner_text().split() == said.split()
        tab.look(360, "dark")
        assert (tab.overflow(), tab.serious_violations(axe), tab.messages) == (0, [], [])


def test_the_models_own_code_is_reviewed_blind_in_a_browser(short, web_browser, axe):
    snapshots = short.lab.execution.snapshots
    written = [snapshots.read(row["final_tree"], "helpers.py").decode() for row in short.lab.rows]
    shown = []
    with reviewing(short.lab) as url, Tab(web_browser, url) as tab:
        tab.look(360)
        for run in tab.open("").locator("tbody a").all_inner_texts():
            page = tab.open(run)
            assert NOTICE in page.inner_text("main")
            assert [arm for arm in BUNDLED["arms"] if arm in page.content()] == []
            assert (tab.overflow(), tab.serious_violations(axe), tab.messages) == (0, [], [])
            with page.expect_download() as saving:
                page.get_by_label("Save helpers.py").click()
            shown.append(Path(saving.value.path()).read_text())
    assert sorted(shown) == sorted(written)


def test_a_killed_server_is_no_loss_and_a_killed_build_leaves_no_server(tmp_path, equipment):
    lab = local_lab(tmp_path, scenarios=["fn-mean"], local={"smollm2-360m": {"file": "mine.gguf"}})
    mine = tmp_path / "mine.gguf"
    mine.symlink_to(equipment.weights("model/smollm2-360m", print))

    def has_called():
        return any(map(Path.read_text, tmp_path.glob("outputs/lab/1/runs/**/calls.jsonl")))

    def server():
        return next((pid for pid, name in servers_of(mine) if name == "llama-server"), None)

    with lab.start("campaign") as build:
        try:
            lab.wait_until(has_called, build)
            os.kill(first := server(), signal.SIGKILL)
            lab.wait_until(lambda: server() not in (None, first), build)
        finally:
            build.kill()
    lab.wait_until(lambda: not servers_of(mine))
    attempts = [attempt for run in lab.execution.runs.values() for attempt in run.attempts]
    assert "provider-error" in [each.end.outcome for each in attempts if each.end]
    assert not any(run.finished for run in lab.execution.runs.values())


def test_a_file_that_does_not_load_is_reported_in_the_servers_words(tmp_path, equipment):
    (tmp_path / "cut.gguf").write_bytes(b"GGUF")
    program = equipment.kit("server/smollm2-360m").root / "bin/llama-server"
    server = LlamaServer(program, tmp_path / "cut.gguf", "cut", 256)
    # On a busy machine the server may exit before it has written its last lines.
    with pytest.raises(PinbenchError, match=r"did not load .*cut\.gguf:(.|\n)* [IE] srv "):
        server.wait_until_ready(lambda: None)
    server.stop()


def test_a_users_own_server_is_free_and_gets_no_key_and_no_proxy(tmp_path, monkeypatch):
    reply = {
        "model": "coder:7b-q4",
        "choices": [{"message": {"content": "```\ndef is_even(n):\n    return n % 2 == 0\n```"}}],
        "usage": {"prompt_tokens": 50, "completion_tokens": 12},
    }
    with loopback_server() as server, loopback_server() as proxy:
        json_type = [("Content-Type", "application/json")]
        server.behaviour = lambda call: call.whole(json.dumps(reply).encode(), headers=json_type)
        lab = local_lab(
            tmp_path,
            models=["local:coder:7b"],
            local={"coder:7b": {"url": f"{server.url}/v1"}},
            scenarios=["fn-is-even"],
            arms=["tools-only"],
            checks=[check | {"part": None} for check in BUNDLED["checks"]],
        )
        assert lab.build("check").code == 0
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "other.test")
        built = lab.build("campaign", environ={"OPENAI_API_KEY": "made-up-paid-key"})
    assert built.code == 0, built.err
    (call,) = server.seen
    assert (call.path, json.loads(call.body)["model"]) == ("/v1/chat/completions", "coder:7b")
    assert "made-up-paid-key" not in str(call.headers)
    assert proxy.seen == []
    row = lab.row
    assert (row["passed"], row["violations"]) == (1, 2)
    assert (row["cost_usd"], row["cost_is_bound"], row["tokens"]["input"]) == (0, False, 50)
