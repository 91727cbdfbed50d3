"""One question to the real agents, as `rules draft` puts it."""

import json
from dataclasses import replace

import pytest

from pinbench.agents.protocol import AGENT, Launch
from pinbench.agents.registry import askers
from pinbench.errors import RefusedError
from pinbench.relay.prices import Prices
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import MODEL_URL, Mount
from pinbench.spec.scenario import Move
from pinbench.spec.text import object_or_empty
from support.agent_rig import Listening

CLAUDE = [
    "sh",
    "-c",
    f'exec {AGENT}/node_modules/@anthropic-ai/claude-code-linux-*/claude "$@"',
    "-",
]
CODEX = [f"{AGENT}/node_modules/.bin/codex"]


def ask(rig, argv, env, edit=None):
    model = Listening([Move(say="An answer.")] * 3, rig.agent.api, edit)
    with rig.relay.line(
        model, prices=Prices({}), ledger=rig.folder / "ledger", cap_usd=None
    ) as line:
        launch = Launch(argv, {**env, "ANTHROPIC_API_KEY": line.token, "KEY": line.token}, b"Why?")
        command = replace(rig._command(launch), model_socket=line.socket, timeout_seconds=90)
        lines = capture(rig.sandbox, command).stdout.split("\n")
    return rig.agent.asker.answer(map(object_or_empty, lines)), model.requests


def test_claude_code_makes_one_call_with_no_tools_even_if_the_reply_is_cut(real):
    rig, asker = real("claude-code"), askers()["claude-code"]
    (rig.home / ".claude").mkdir()
    (rig.home / ".claude/CLAUDE.md").write_text("A private note.")
    launch = asker.launch(rig.agent.scripted_as, 8000, rig.project, None)
    env = {**launch.env, "ANTHROPIC_BASE_URL": MODEL_URL}
    answer, (request,) = ask(
        rig, [*CLAUDE, *launch.argv], env, lambda text: text.replace("end_turn", "max_tokens")
    )
    # The scripted model takes a call with no tools for a side call, and answers it briefly.
    assert (answer.text, answer.problem, answer.cost_usd > 0) == ("OK.", None, True)
    assert (request["tools"], request["max_tokens"]) == ([], 8000)
    assert len(sent := json.dumps(request)) < asker.added_tokens
    assert "A private note." not in sent


def test_codex_has_no_tools_and_is_refused_without_a_plan(real):
    rig, asker = real("codex"), askers()["codex"]
    (folder := rig.folder / "draft").mkdir()
    rig.mounts = (*rig.mounts, Mount(folder, "/opt/draft"))

    def query(arguments):
        output = rig.output(Launch([*CODEX, *arguments], {}, b""), 60)
        return output.stdout.read_text() + output.stderr.read_text()

    with pytest.raises(RefusedError, match="not logged in with ChatGPT"):
        asker.launch("gpt-5.5", 8000, folder, lambda _: "Logged in using an API key")
    launch = asker.launch(
        "gpt-5.5", 8000, folder, lambda a: "Logged in using ChatGPT" if "login" in a else query(a)
    )
    *argv, last = (word.replace(str(folder), "/opt/draft") for word in launch.argv)
    own = f'model_providers.own={{name="own", base_url="{MODEL_URL}/v1", env_key="KEY"}}'
    argv += ["--config=model_provider=own", f"--config={own}", last]
    answer, (request,) = ask(rig, [*CODEX, *argv], launch.env)
    assert (answer, request.get("tools", [])) == (("An answer.", 0, None), [])
