"""No output makes an adapter raise, or fill the memory."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.agents.protocol import Report
from pinbench.agents.registry import BUILT_IN
from pinbench.agents.stream import LINE_LIMIT, Splitter, as_text, events
from pinbench.store.usage import ModelUsage, Tokens
from support.agent_rig import THREAD, read

JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "x", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=4,
)


def recorded(pattern):
    files = sorted(Path(__file__).with_name("streams").glob(pattern))
    return [list(events(path)) for path in files]


SOUND = {
    "claude-code": recorded("claude_*"),
    "codex": recorded("codex_*"),
    "command": [[{"cost_usd": 1, "input_tokens": 1, "output_tokens": 1, "turns": 1}]],
    "mini-swe-agent": [
        [
            {"type": "start", "manual": "AGENTS.md"},
            {"type": "reply", "text": "a", "model": "m", "cost": 1, "input": 1, "output": 1},
            {"type": "command", "id": "a", "command": "ls"},
            {"type": "output", "id": "a", "output": "b", "code": 0},
            {"type": "end", "status": "APIError", "text": "a", "http_status": 500},
        ]
    ],
    "wstack": [
        [
            {"status": "failed", "error": {"code": "X", "message": "a"}, "usage": {"cost": 1}},
            {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "a"}},
            {"type": "tool_result", "id": "a", "content": [{"text": "a"}]},
            {"type": "provider_retry", "status": 429},
        ]
    ],
}


def spoiled(value, chance, junk):
    if chance.random() < 0.06:
        return chance.choice(junk)
    if isinstance(value, dict):
        return {key: spoiled(item, chance, junk) for key, item in value.items()}
    return [spoiled(item, chance, junk) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("kind", SOUND)
@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.lists(JUNK, min_size=4, max_size=8))
def test_any_value_may_be_of_the_wrong_kind(tmp_path_factory, kind, chance, junk):
    lines = [spoiled(event, chance, junk) for event in chance.choice(SOUND[kind])]
    first = Report("done", session_id=THREAD, models={"m": ModelUsage(tokens=Tokens(input=1))})
    folder = tmp_path_factory.getbasetemp()
    start = read(kind, folder, *lines, earlier=[first] * chance.randrange(2))
    assert start.trace[-1].kind == ("final" if start.report.ending == "done" else "error")


@pytest.mark.parametrize("kind", sorted(set(BUILT_IN) - {"reference"}))
@pytest.mark.parametrize(
    "printed",
    [b"", b"\xff\0\n", b'{"a":' * 100_000, b'{"a":' + b"9" * 10_000 + b"}"],
    ids=["nothing", "bytes", "deep", "digits"],
)
def test_nonsense_is_never_a_finished_step(tmp_path, kind, printed):
    start = read(kind, tmp_path, printed, exit_code=1, stderr=b"\xff It broke.")
    assert start.report.ending in ("crashed", "not-started")
    assert start.report.message.endswith("It broke.")
    assert not start.finished


def test_a_deeply_nested_input_is_cut_in_the_trace(tmp_path):
    nested = json.loads('{"a":' * 400 + "1" + "}" * 400)
    start = read("wstack", tmp_path, {"type": "tool_use", "name": "x", "input": nested})
    assert "nested too deeply" in start.trace[0].model_dump_json()


@given(st.lists(JUNK | st.fixed_dictionaries({"n": st.text()})), st.integers(1, 40))
def test_the_objects_are_the_same_however_the_stream_is_cut(values, size):
    printed = b"".join(json.dumps(value).encode() + b"\r\n" for value in values)
    splitter = Splitter()
    pieces = [printed[start : start + size] for start in range(0, len(printed), size)]
    found = [event for piece in pieces for event in splitter.feed(piece)]
    assert json.dumps(found) == json.dumps([value for value in values if isinstance(value, dict)])


def test_an_overlong_line_is_passed_over_without_being_held():
    splitter, piece = Splitter(), b" " * 2**20
    found = splitter.feed(b'{"n": 1}\n{"n": 2}')
    for _ in range(256):
        found += splitter.feed(piece)
    assert len(splitter._open) == LINE_LIMIT + 1
    found += splitter.feed(b'{"n": 3}\n{"n": 4}\n')
    assert found == [{"n": 1}, {"n": 4}]


def test_a_line_of_a_million_values_is_passed_over():
    assert Splitter().feed(b'{"a": [' + b"0," * 10**6 + b'0]}\n{"n": 1}\n') == [{"n": 1}]


def test_a_long_text_keeps_both_ends_and_can_be_stored():
    assert as_text("ab" + "-" * 96 + "c\ud83d", 4) == "ab\n[96 characters cut]\nc\ufffd"
