import pytest

from pinbench.errors import RefusedError
from pinbench.scoring.funnel import calls_in, judge
from pinbench.spec.scenario import TraceEval
from pinbench.store.trace import TraceEvent
from pinbench.suites.transcripts import mine_transcript
from support.bench import Lab

SOURCE = {"session": "s", "sha256": "0" * 64, "first_event": 0, "last_event": 1}
CASE = {
    "source": SOURCE,
    "retrieval": [{"contains": 'the "sun" is down', "tools": ["read"]}],
    "intent": {"input_contains": ["sun", 'is "up"'], "tools": ["str-replace"]},
}
READ = ("Read", "read", "sky", {}, '1\tthe "sun" is down', False)
EDIT = ("Edit", "edit", "sun", {"new_string": 'it is "up"'}, "done", False)


def stages(*calls):
    trace = []
    for number, (tool, action, text, details, output, failed) in enumerate(calls):
        call = {"call_id": str(number), "tool": tool, "action": action, "details": details}
        trace.append(TraceEvent(kind="tool-call", text=text, **call))
        trace.append(
            TraceEvent(kind="tool-result", text=output, call_id=str(number), failed=failed)
        )
    funnel = judge(TraceEval.model_validate(CASE), calls_in(trace))
    return tuple(funnel.model_dump().values())


def shell(command, output=""):
    return "bash", "shell", command, {}, output, False


def test_each_stage_fails_alone():
    assert stages(READ, EDIT) == (True, True, True)
    assert stages((*READ[:-1], True), EDIT) == (False, True, True)
    assert stages(READ, ("Edit", "edit", "sun", {"new_string": "x"}, "", False))[1] is False
    assert stages(READ, (*EDIT[:-1], True)) == (True, True, False)


def test_another_edit_that_applies_does_not_stand_in_for_the_one_that_was_meant():
    other = ("Edit", "edit", "moon", {}, "done", False)
    assert stages(READ, (*EDIT[:-1], True), other) == (True, True, False)


def test_a_shell_reads_and_edits_but_a_search_is_no_edit():
    cat = shell("cat sky", 'the "sun" is down')
    assert stages(cat, shell("""sed -E -i 's/is down/is "up"/' sun""")) == (True, True, True)
    assert stages(cat, shell("""grep 'is "up"' sun 2>&1 >/dev/null""")) == (True, False, False)


def test_a_model_that_calls_no_tool_has_retrieved_nothing():
    assert stages() == (False, False, False)


def test_an_agent_that_reports_no_tool_result_is_not_evaluated(tmp_path, bubblewrap):
    lab = Lab.one_run(tmp_path / "lab", "echo up > sun", "single")
    lab.edit("scenarios/single/scenario.yaml", trace_eval=CASE)
    lab.campaign()
    assert (lab.row["funnel"], "Trace evaluation" in lab.report) == (None, False)


def test_a_real_agents_funnel_is_reported_and_its_scripted_log_is_no_corpus(tmp_path, bubblewrap):
    lab = Lab.one_run(tmp_path / "lab", scenario="single", models=["scripted"])
    lab.set(agent={"kind": "claude-code", "version": "2.1.358"})
    filler = "nothing to see here at all\n" * 300
    lab.write({"scenarios/single/seed/sky": f'{filler}the "sun" is down\n{filler}'})
    lab.write({"scenarios/single/reference/1/sun": 'up\nit is "up"\n'})
    steps = [{"prompt": "1.md", "script": [{"read": "sky"}, {"write": "reference/1"}]}]
    lab.edit("scenarios/single/scenario.yaml", steps=steps, trace_eval=CASE)
    lab.campaign()
    folder = lab.run.attempts[0].folder
    assert "is down" not in (folder / "trace.jsonl").read_text()
    assert lab.row["funnel"] == {"retrieval": True, "intent": True, "application": True}
    assert "| scripted | plain | 1 of 1 (100%) | 1 of 1 (100%) | 1 of 1 (100%) |" in lab.report
    assert lab.build("verify").code == 0

    with pytest.raises(RefusedError, match="comes from the scripted model"):
        mine_transcript(folder / "stdout-1.txt", tmp_path / "evals")
    log = (folder / "stdout-1.txt").read_text().replace("_scripted", "_")
    (real := tmp_path / "real.jsonl").write_text(log)
    (draft,) = mine_transcript(real, tmp_path).candidates
    assert draft["traceEval"]["recall"] == {
        "inputContains": ["sun", 'it is "up"'],
        "toolNames": ["Write"],
    }
