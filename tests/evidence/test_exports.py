"""Trajectories from recordings of real agents and from a stored execution, and CSV cells."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.agents.claude_code import output as claude_code
from pinbench.agents.codex import output as codex
from pinbench.agents.protocol import Report
from pinbench.analysis.rows import SCRIPTED_NOTICE
from pinbench.errors import PinbenchError, RefusedError
from pinbench.evidence.exports import steps_of, trajectory, write_trajectories
from pinbench.report.spreadsheet import inert
from pinbench.report.stored import find_execution
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage, Tokens

TESTS = Path(__file__).parents[1]
STREAMS = TESTS / "agents/streams"


@pytest.fixture(scope="module")
def stored():
    return find_execution(TESTS / "stored", "lab")


@pytest.mark.parametrize(
    "name",
    ["claude_success_edit", "claude_subagent_two_results", "claude_mcp_call", "codex_success"],
)
def test_every_call_and_result_of_a_recording_is_kept_in_one_step(name):
    path = STREAMS / f"{name}.jsonl"
    is_codex = name.startswith("codex")
    events = [
        *(codex.read_trace(path, Report("done")) if is_codex else claude_code.read_trace(path))
    ]
    steps = steps_of(events, 1)
    calls = [call for step in steps for call in step.get("tool_calls", ())]
    assert [call["function_name"] for call in calls] == [e.tool for e in events if e.tool] != []
    assert all(call["arguments"] for call in calls if call["extra"]["action"] == "shell")
    answered = {}
    for step in (step for step in steps if "observation" in step):
        own = {call["tool_call_id"]: call["extra"]["id"] for call in step["tool_calls"]}
        assert step["source"] == "agent"
        answered |= {own[r["source_call_id"]]: r["content"] for r in step["observation"]["results"]}
    assert answered == {e.call_id: e.text for e in events if e.kind == "tool-result"}


def test_ids_that_repeat_stay_apart_and_the_last_message_is_said_once():
    call = TraceEvent(kind="tool-call", text="ls", tool="bash", action="shell", call_id="0")
    events = [
        *(TraceEvent(kind="prompt", text="Go."), call, TraceEvent(kind="tool-result", call_id="0")),
        *(TraceEvent(kind="final", text="May I?"), TraceEvent(kind="approval", text="Yes."), call),
        TraceEvent(kind="tool-result", text="No.", call_id="0", failed=True),
        *(TraceEvent(kind="message", text="Done."), TraceEvent(kind="final", text="Done.")),
    ]
    steps = steps_of(events, 2)
    assert [(step["source"], step["message"]) for step in steps] == [
        *(("user", "Go."), ("agent", ""), ("agent", "May I?")),
        *(("user", "Yes."), ("agent", ""), ("agent", "Done.")),
    ]
    assert steps[4]["observation"]["results"] == [
        {"source_call_id": "call_2_2", "content": "No.", "extra": {"failed": True}}
    ]


def test_totals_count_cached_tokens_as_prompt_tokens_and_a_bound_is_no_cost(stored):
    run = next(run for run in stored.execution.runs.values() if run.record.id == stored.rows[0].run)
    used = ModelUsage(tokens=Tokens(input=1, output=20, cache_read=300, cache_write=4000))
    changes = {"models": {"a": used, "b": used}, "cost_usd": 2.0, "cost_is_bound": False}
    exact = stored.rows[0].model_copy(update=changes)
    totals = trajectory(run, exact)["final_metrics"]
    names = ["prompt_tokens", "cached_tokens", "completion_tokens", "cost_usd"]
    assert [totals[f"total_{name}"] for name in names] == [8602, 600, 40, 2]

    changes = {"cost_is_bound": True, "cost_at_least_usd": 0.5, "notice": SCRIPTED_NOTICE}
    bound = trajectory(run, exact.model_copy(update=changes))
    assert "total_cost_usd" not in bound["final_metrics"]
    assert bound["notes"].startswith(SCRIPTED_NOTICE)
    assert "between 0.5 and 2 USD" in bound["notes"]
    assert bound["extra"]["scripted"] is True

    unknown = trajectory(run, exact.model_copy(update=changes | {"cost_is_unknown": True}))
    assert "it is at least 0.5 USD" in unknown["notes"]
    assert unknown["final_metrics"]["extra"]["cost_at_most_usd"] is None


def test_each_stored_run_gets_a_file_with_numbered_steps(stored, tmp_path):
    files = write_trajectories(stored, tmp_path).files
    found = [json.loads(Path(file).read_text()) for file in files]
    assert [each["session_id"] for each in found] == [row.run for row in stored.rows]
    for each in found:
        numbers = [step["step_id"] for step in each["steps"]]
        assert numbers == [*range(1, each["final_metrics"]["total_steps"] + 1)]
        assert each["steps"][0]["source"] == "user"
    with pytest.raises(RefusedError, match="Name a folder"):
        write_trajectories(stored, Path(files[0]))


def test_no_trajectory_is_written_if_one_holds_a_secret(tmp_path, monkeypatch):
    shutil.copytree(TESTS / "stored", workspace := tmp_path / "copy", symlinks=True)
    stored, folder, token = find_execution(workspace, "lab"), tmp_path / "atif", "ghp_" + "a1" * 18
    said = TraceEvent(kind="message", text=f"Use {token} or my-made-up-password-123.")
    for trace in workspace.glob("outputs/**/trace.jsonl"):
        trace.write_text(said.model_dump_json() + "\n")
    with pytest.raises(PinbenchError, match="The export may hold 1 secret") as refusal:
        write_trajectories(stored, folder)
    assert (folder.exists(), token in str(refusal.value)) == (False, False)

    [mark] = re.findall(r"fingerprint ([0-9a-f]{12})", str(refusal.value))
    (workspace / "pins/lab.harmless.txt").write_text(mark)
    assert len(write_trajectories(stored, folder).files) == 3
    monkeypatch.setenv("MY_PASSWORD", "my-made-up-password-123")
    with pytest.raises(PinbenchError, match="the value of MY_PASSWORD"):
        write_trajectories(stored, folder)


@given(st.text(alphabet="=+-@\uff1d \t\r\n;,\"'a1\x00\u3000", max_size=8))
def test_no_text_starts_a_formula_in_any_locale(text):
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow([1, inert(text)])
    for delimiter in ",;\t":
        (cells,) = csv.reader(io.StringIO(line.getvalue()), delimiter=delimiter)
        assert [cell for cell in cells if cell.strip().startswith(tuple("=+-@\uff1d"))] == []


def test_plain_text_is_left_alone():
    assert inert("baseline-docs, step 2 = done") == "baseline-docs, step 2 = done"
    assert inert("=1+1") == "'=1+1"
