"""An arm whose settings are dropped, or whose hook cannot start, is never scored."""

import json

import pytest

from support.bench import Lab

CLAUDE = {"kind": "claude-code", "version": "2.1.358"}
CODEX = {"kind": "codex", "version": "0.177.3"}
SETTINGS = "arms/hooked/files/.claude/settings.json"
SOLVE = {"write": "reference/1"}


def hooks(**commands):
    groups = {e: [{"hooks": [{"type": "command", "command": c}]}] for e, c in commands.items()}
    return json.dumps({"hooks": groups})


def hooked(tmp_path, files, script=(SOLVE,), *, agent=CLAUDE, arm=None, **settings):
    lab = Lab.one_run(tmp_path / "lab", scenario="single", models=["scripted"])
    lab.set(agent=agent, arms=["plain", "hooked"], **settings)
    lab.edit("scenarios/single/scenario.yaml", steps=[{"prompt": "1.md", "script": list(script)}])
    arm = {"format": 1, "role": "harness", **(arm or {"files": "files"})}
    lab.write({"arms/hooked/arm.yaml": arm, **files})
    return lab


def outcomes(lab, arm="hooked"):
    runs = (run for run in lab.execution.runs.values() if run.record.arm == arm)
    return [attempt.end for run in runs for attempt in run.attempts if attempt.start.step]


def test_a_trailing_comma_stops_check_and_campaign_before_any_run(tmp_path):
    settings = "arms/hooked/files/shared/settings.json"
    lab = hooked(tmp_path, {settings: hooks(Stop="true")[:-1] + ",}"})
    (lab.root / "arms/hooked/files/.claude").symlink_to("shared")
    for built in (lab.campaign(expect=2), lab.build("check", "repeats=1")):
        assert (built.code, built.new_runs) == (2, [])
        assert ".claude/settings.json:1: is not JSON" in built.err
        assert "Fix arms/hooked" in built.err

    lab.write({settings: hooks(Stop="true")})
    assert lab.build("pin", "check", "repeats=1").code == 0
    assert lab.build("check", "repeats=1").agents == 0, (
        "an arm that has passed is not inspected again"
    )


@pytest.mark.parametrize("network", ["none", "open"])
def test_a_dead_hook_that_a_set_up_writes_is_found_before_the_model_is_called(tmp_path, network):
    files = {"arms/hooked/hooks.json": hooks(Stop="no-such-program")}
    arm = {"setup": ["sh", "-c", "mkdir .codex && cp /opt/arm/hooks.json .codex"]}
    lab = hooked(tmp_path, files, agent=CODEX, arm=arm, network=network)
    built = lab.campaign(expect={"none": 2, "open": 1}[network])
    assert "the Stop hook `no-such-program` cannot start" in built.out + built.err
    if network == "none":
        assert built.new_runs == []
    else:
        (end,) = outcomes(lab)
        assert (end.outcome, end.cost.usd, end.sessions) == ("harness-not-loaded", 0, [])


def test_a_hook_that_dies_in_a_run_leaves_no_result_unless_the_agent_broke_it(tmp_path):
    files = {
        SETTINGS: hooks(
            PreToolUse="! grep -q forbidden || { echo No. >&2; exit 2; }",
            PostToolUse="sh gone.sh",
            Stop="sh edited.sh",
        ),
        "arms/hooked/files/gone.sh": "true\n",
        "arms/hooked/files/edited.sh": "true\n",
        # Every arm has this one alike, so it is no part of a harness.
        "scenarios/single/seed/.mcp.json": "{,}",
    }
    breaking = {"run": "rm -f gone.sh; echo no-such-program > edited.sh"}
    lab = hooked(tmp_path, files, [{"run": "touch forbidden"}, breaking, SOLVE])
    dying = hooks(Stop="if [ -e sun ]; then no-such-program; fi")
    lab.write({"arms/dying/files/.claude/settings.json": dying})
    lab.write({"arms/dying/arm.yaml": {"format": 1, "role": "harness", "files": "files"}})
    lab.set(arms=["plain", "hooked", "dying"])
    lab.campaign(expect=1)

    (end,) = outcomes(lab, "dying")
    assert end.outcome == "harness-not-loaded"
    assert "no-such-program: not found" in end.detail
    assert sorted(row["arm"] for row in lab.rows) == ["hooked", "plain"]

    assert [end.outcome for end in outcomes(lab)] == ["completed"]
    (run,) = (run for run in lab.execution.runs.values() if run.record.arm == "hooked")
    assert (lab.read("forbidden", run=run), lab.read("sun", run=run)) == (None, b"up\n")
    assert "no-such-program: not found" in (run.attempts[-1].folder / "trace.jsonl").read_text()
