import json

import pytest

from pinbench.agents.registry import known_dialect
from pinbench.relay.prices import Prices
from pinbench.relay.scripted import Scripted
from pinbench.relay.server import Relay
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import Move
from support.locks import known_locks

START = """
    exec /opt/agent/node_modules/@anthropic-ai/claude-code-linux-*64/claude --print \
        --output-format json --permission-mode bypassPermissions --model claude-sonnet-4-5
"""
QUIET = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"]


@pytest.fixture(scope="module")
def claude_code(kits):
    request = KitRequest(npm={"@anthropic-ai/claude-code": "2.1.358"})
    return kits.install(kits.resolve(request, known=known_locks()), "/opt/agent")


def test_claude_code_uses_the_toolchain_and_reports_its_cost_when_stopped(
    run, claude_code, workspace, tmp_path
):
    tools = "git init -q && node -p 6*7 > node && python3 -c 'print(6*7)' > python"
    moves = [Move(run=tools), Move(run="touch waiting; tail -f /dev/null"), Move(say="Done.")]
    model = Scripted(lambda _: iter(moves), "anthropic", known_dialect())
    with (
        Relay() as relay,
        relay.line(model, prices=Prices({}), ledger=tmp_path / "ledger", cap_usd=None) as line,
    ):
        access = {"ANTHROPIC_BASE_URL": MODEL_URL, "ANTHROPIC_API_KEY": line.token}
        result = run(
            "bash",
            START,
            mounts=[claude_code.mount],
            env=dict.fromkeys(QUIET, "1") | access,
            stdin=b"Do it.",
            model_socket=line.socket,
            stop=(workspace / "waiting").exists,
        )
    assert (result.exit.code, result.exit.ended_by) == (0, "stop"), result.stderr
    assert [(workspace / name).read_text() for name in ("node", "python")] == ["42\n"] * 2
    [(name, billed)] = model.billed.items()
    assert json.loads(result.stdout)["modelUsage"][name]["outputTokens"] == billed.output == 200
