"""How the site names and pairs runs, and reads a trace."""

from types import SimpleNamespace as Stub

import pytest

from pinbench.analysis.rows import Row
from pinbench.report.site import story
from pinbench.report.site.changes import FileChange
from pinbench.report.site.pairs import by_run, pairings_of
from pinbench.report.site.view import model_names
from pinbench.spec.workspace import load_campaign
from pinbench.store.trace import TraceEvent
from support.bench import Lab


def row(arm, repetition=1, model="m"):
    fields = {"arm": arm, "model": model, "label": None, "repetition": repetition}
    return Row.model_construct(run=f"{arm}.{model}.{repetition}", scenario="single", **fields)


@pytest.mark.parametrize(("mine", "theirs"), [((1, 2), (1, 2)), ((1, 3), (1, 2)), ((4,), (1, 2))])
def test_every_run_has_a_partner_which_is_its_own_repetition_if_it_can_be(tmp_path, mine, theirs):
    campaign = load_campaign(Lab(tmp_path / "lab").root, "lab")
    rows = [*(row("plain", n) for n in theirs), *(row("guided", n) for n in mine)]
    pairings = pairings_of(campaign, rows)
    assert len({each.path for each in pairings}) == len(pairings)
    for each in rows:
        (pair,) = by_run(pairings)[each.run]
        assert [side.arm for side in pair] == ["guided", "plain"]
        if each.repetition in {*mine} & {*theirs}:
            assert {side.repetition for side in pair} == {each.repetition}


def test_a_run_is_named_by_its_agent_too_where_agents_differ():
    rows = [row("plain", model="big"), row("plain", model="other::big")]

    def names(*agents):
        stored = {r.run: Stub(record=Stub(agent=a)) for r, a in zip(rows, agents, strict=True)}
        return list(model_names(rows, stored).values())

    assert names("codex 1", "qwen 2") == ["big in codex 1", "big in qwen 2"]
    assert names("codex 1", "codex 1") == ["big", "other::big"]


def test_a_diff_has_the_new_files_line_numbers():
    lines = [("hunk", "@@ -9,2 +11,2 @@ def f():"), ("", " a"), ("removed", "-b")]
    lines += [("", "\\ No newline at end of file"), ("added", "+c")]
    numbers = [number for _, number, _ in FileChange("f", "changed", lines).numbered]
    assert numbers == [None, 11, None, None, 12]


def test_a_transcript_joins_results_to_their_calls_and_says_what_it_lacks(tmp_path, monkeypatch):
    calls = [TraceEvent(kind="tool-call", text=name, call_id=name) for name in "ab"]
    results = [TraceEvent(kind="tool-result", text=name * 2, call_id=name) for name in "ba"]
    lines = [each.model_dump_json() for each in (*calls, *results)]
    (tmp_path / "trace.jsonl").write_text("\n".join([*lines, "{", ""]))
    attempt = Stub(folder=tmp_path, start=Stub(step=1), end=Stub(files={"trace.jsonl": ""}))
    found = story.transcript_of(attempt).entries
    assert [(e.line, e.event.text, [r.text for r in e.results]) for e in found] == [
        (1, "a", ["aa"]),
        (2, "b", ["bb"]),
        (5, "Line 5 of trace.jsonl cannot be read.", []),
    ]
    monkeypatch.setattr(story, "LARGEST_TRACE", 1)
    entries, gap = story.transcript_of(attempt)
    assert (len(entries), gap.startswith("Only the first")) == (1, True)
    (tmp_path / "trace.jsonl").unlink()
    assert story.transcript_of(attempt) == ([], "trace.jsonl is missing.")
