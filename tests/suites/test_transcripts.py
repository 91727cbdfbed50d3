import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.errors import RefusedError
from pinbench.spec.scenario import TraceSource
from pinbench.suites.local import load_local
from pinbench.suites.transcripts import Transcript, mine_transcript, read_transcript, source_fault

CHANGE = {"old_string": "const RATE = 0.2;", "new_string": "const RATE = 0.21;"}
FILE = "// Rates that the tax office publishes.\nconst RATE = 0.2;"
WRONGSTACK = [
    {"type": "session_start", "id": "2026-01-02/s1"},
    {"type": "user_input", "content": [{"type": "text", "text": "Raise the VAT."}]},
    {"type": "tool_use", "id": "1", "name": "read", "input": {"path": "src/vat.js"}},
    {"type": "tool_result", "id": "1", "content": FILE},
    {"type": "tool_use", "id": "2", "name": "edit", "input": {"path": "src/vat.js", **CHANGE}},
    {"type": "tool_call_end", "id": "2", "ok": True, "agentId": "other"},
    {"type": "tool_call_end", "id": "2", "ok": False},
    {"type": "tool_use", "id": "3", "name": "write", "input": {"path": "a", "content": "b c"}},
    {"type": "tool_call_end", "id": "3", "ok": True},
]


def said(role, content, **more):
    return {
        "type": role,
        "sessionId": "c1",
        "cwd": "/home/me/shop",
        "message": {"content": content},
    } | more


def used(call, name, **given):
    given = {"file_path": "/home/me/shop/src/vat.js", **given}
    return said("assistant", [{"type": "tool_use", "id": call, "name": name, "input": given}])


CLAUDE = [
    said("user", "Raise the VAT."),
    said("user", "A note from the program.", isMeta=True),
    used("1", "Read"),
    said("user", [{"type": "tool_result", "tool_use_id": "1", "content": FILE}]),
    used("2", "Edit", **CHANGE),
    said("user", [{"type": "tool_result", "tool_use_id": "2", "is_error": True, "content": "No."}]),
]


def log(tmp_path, events, start=b"", end="\n"):
    lines = [json.dumps(events[0]), "{broken", *map(json.dumps, events[1:])]
    (path := tmp_path / "log.jsonl").write_bytes(start + end.join(lines).encode())
    return path


@pytest.mark.parametrize(
    ("events", "span"), [(WRONGSTACK, [1, 6]), (CLAUDE, [0, 5])], ids=["wstack", "claude"]
)
@pytest.mark.parametrize("saved", [(), (b"\xef\xbb\xbf", "\r\n")], ids=["plain", "windows"])
def test_a_failed_edit_becomes_a_draft_that_matches_its_corpus(tmp_path, events, span, saved):
    drafted = mine_transcript(log(tmp_path, events, *saved), tmp_path / "evals")
    draft = json.loads(Path(drafted.drafts).read_text())["candidates"][0]
    case, source = draft["traceEval"], draft["traceEval"]["source"]
    assert (draft["prompt"], draft["observed"]["toolApplied"]) == ("Raise the VAT.", False)
    assert case["retrieval"][0]["contains"] == "const RATE = 0.2;"
    assert case["recall"]["inputContains"] == ["src/vat.js", "const RATE = 0.21;"]
    assert [source["eventStart"], source["eventEnd"]] == span

    corpus = tmp_path / "evals" / source["transcriptPath"]
    pin = TraceSource(
        session=source["sessionId"], sha256=source["sha256"], first_event=0, last_event=span[1]
    )
    assert source_fault(corpus, pin) is None
    assert "run from 0 to" in source_fault(corpus, pin.model_copy(update={"last_event": 9}))
    assert "holds the session" in source_fault(corpus, pin.model_copy(update={"session": "x"}))
    corpus.write_bytes(corpus.read_bytes() + b"\n")
    assert "has changed" in source_fault(corpus, pin)


def test_curated_drafts_are_never_replaced(tmp_path):
    first = mine_transcript(log(tmp_path, WRONGSTACK), tmp_path)
    assert [each["observed"]["toolApplied"] for each in first.candidates] == [False, True]
    assert mine_transcript(log(tmp_path, WRONGSTACK), tmp_path).drafts == first.drafts
    Path(first.drafts).write_text("curated")
    assert mine_transcript(log(tmp_path, WRONGSTACK), tmp_path).drafts.endswith("drafts-2.json")
    assert Path(first.drafts).read_text() == "curated"


@pytest.mark.parametrize(
    ("events", "cause"), [(WRONGSTACK[1:], "no session"), (WRONGSTACK[:4], "no call")]
)
def test_a_log_that_gives_no_case_is_refused_with_the_cause(tmp_path, events, cause):
    with pytest.raises(RefusedError, match=cause):
        mine_transcript(log(tmp_path, events), tmp_path / "evals")
    assert not (tmp_path / "evals").exists()


KEYS = st.sampled_from(["type", "id", "content", "message", "input", "name", "text", "ok"])
WORDS = st.sampled_from(["user", "assistant", "tool_use", "tool_result", "user_input", None, 1])
PARTS = st.lists(st.dictionaries(KEYS, WORDS, max_size=4) | WORDS, max_size=2)
VALUES = WORDS | PARTS | st.dictionaries(KEYS, WORDS | PARTS, max_size=2)


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=4), max_size=3))
def test_events_of_any_shape_give_calls_inside_the_log(events):
    assert all(0 <= use.last_event < len(events) for use in Transcript(b"", events).uses())


def test_a_draft_works_in_a_manifest_until_its_transcript_changes(tmp_path):
    drafted = mine_transcript(log(tmp_path, WRONGSTACK), tmp_path)
    (tmp_path / "fixture").mkdir()
    graded = {"templateDir": "fixture", "assertions": [{"type": "file_exists", "path": "a"}]}
    manifest = tmp_path / "bench.local.json"
    manifest.write_text(json.dumps({"tasks": [drafted.candidates[0] | graded]}))
    (draft,) = load_local(manifest).drafts
    assert draft.spec.trace_eval.intent.input_contains == ["src/vat.js", "const RATE = 0.21;"]
    assert not any(b"tax office" in file.content for file in draft.files.values())

    Path(drafted.corpus).write_text(json.dumps(WRONGSTACK[0]))
    with pytest.raises(RefusedError, match=r"tasks\[0\].traceEval.source: .* has changed"):
        load_local(manifest)


def test_joined_logs_lose_no_event_and_another_encoding_is_refused(tmp_path):
    assert read_transcript(log(tmp_path, CLAUDE, end="\n\ufeff")).events == CLAUDE
    path = log(tmp_path, WRONGSTACK)
    path.write_bytes(path.read_bytes().replace(b"VAT", b"caf\xe9"))
    with pytest.raises(RefusedError, match=r"log\.jsonl:3: is not UTF-8"):
        read_transcript(path)
