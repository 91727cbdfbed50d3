import gzip
import json

import pytest

from pinbench.agents.registry import known_dialect
from pinbench.relay.policy import Policy
from support.model_api import ASK, SONNET, ask

SHELL = {"name": "Bash", "input_schema": {}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
WORK = ASK | {"tools": [SHELL]}


@pytest.mark.parametrize(
    ("change", "breach"),
    [
        ({"model": "claude-opus-5"}, f"the model claude-opus-5, but {SONNET} is pinned"),
        ({"output_config": {"effort": "max"}}, "the effort max, but low is pinned"),
        ({"reasoning": {"effort": "high"}}, "the effort high, but low is pinned"),
        ({"reasoning_effort": "high", "tools": []}, "the effort high, but low is pinned"),
    ],
)
def test_a_request_off_the_pins_is_not_forwarded_nor_is_any_after_it(paid, server, change, breach):
    line = paid(policy=Policy(SONNET, "low", dialect=known_dialect()))
    packed = gzip.compress(json.dumps(WORK | change).encode())
    assert ask(line, packed, headers={"Content-Encoding": "gzip"}).status == 400
    assert (ask(line, WORK).status, line.breach, server.seen) == (400, breach, [])


def test_a_subagent_or_a_side_call_may_use_another_model(paid):
    line = paid(policy=Policy(SONNET, "low", dialect=known_dialect()))
    other = {"model": "claude-haiku-4-5", "output_config": {"effort": "max"}}
    assert [
        ask(
            line, WORK | {"model": f"{SONNET}-20250929", "output_config": {"effort": "low"}}
        ).status,
        ask(line, WORK | other, headers={"x-claude-code-agent-id": "a1"}).status,
        ask(line, ASK | {"model": "claude-opus-5"}).status,
    ] == [200] * 3
    assert (line.policy.efforts, line.policy.subagents) == ({"low"}, {("claude-haiku-4-5", "max")})


@pytest.mark.parametrize(
    ("asked", "forwarded"),
    [
        ({"tools": [SHELL, SEARCH, {"type": "web_fetch_20250910"}]}, {"tools": [SHELL]}),
        ({"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}, {}),
        ({"tools": [{"type": "mcp"}, {"type": "web_search_preview"}]}, {}),
        ({"web_search_options": {}, "mcp_servers": [{}]}, {}),
        ({"plugins": [{"id": "web"}, {"id": "other"}]}, {"plugins": [{"id": "other"}]}),
    ],
)
def test_with_no_network_the_provider_is_offered_no_web_tool(paid, server, asked, forwarded):
    for network in (False, True):
        ask(paid(policy=Policy(network=network)), ASK | asked)
    assert [json.loads(seen.body) for seen in server.seen] == [ASK | forwarded, ASK | asked]


def test_a_request_that_cannot_be_read_cannot_be_checked_so_is_refused(paid, server):
    assert ask(paid(), b"\x28\xb5\x2f\xfd", headers={"Content-Encoding": "zstd"}).status == 400
    assert server.seen == []
