import json

import pytest

from support.bench import Lab


@pytest.mark.parametrize("task", ["check", "plan", "rehearse", "campaign", "score", "report"])
def test_every_task_refuses_a_mismatch_and_leaves_the_lock_alone(lab, task):
    lock = (lab.root / "pins/lab.lock.json").read_bytes()
    lab.append("arms/guided/setup.sh", "true\n")
    built = lab.build(task, "spend=yes")
    assert (built.code, built.commands) == (2, [])
    assert (lab.root / "pins/lab.lock.json").read_bytes() == lock


def test_a_refusal_names_every_difference_with_its_cost(lab):
    lab.append("arms/guided/manual.md", "More.\n")
    lab.append("scenarios/single/oracle/sun/check.sh", "true\n")
    lab.set(approver="v1")
    lines = [" ".join(line.split()) for line in lab.build("campaign").err.splitlines()]
    assert lines == [
        "pins/lab.lock.json does not match 3 inputs:",
        "approver v2 -> v1 6 runs would run again (last time: 1.80 EUR)",
        "scenarios/single/oracle/sun changed up to 3 runs would be scored again (free)",
        "arms/guided/manual.md changed 2 runs would run again (last time: 0.60 EUR), "
        "and 2 control runs would if the control's text changes",
        "Nothing was run. To accept the changes: doit pin pins=lab",
    ]


def test_a_checkout_that_converted_line_ends_is_named_as_the_cause(lab):
    for path in ("pins/lab.lock.json", "scenarios/single/oracle/sun/data.txt"):
        file = lab.root / path
        file.write_bytes((file.read_bytes() if file.exists() else b"\n").replace(b"\n", b"\r\n"))
    assert "put `* -text` in .gitattributes" in lab.build("plan").err


def test_a_scenario_that_is_taken_out_is_one_difference(lab):
    lab.set(scenarios=["single"])
    assert lab.build("plan").err.splitlines()[:2] == [
        "pins/lab.lock.json does not match 1 input:",
        "  scenarios/double   removed   3 stored runs would leave the results, and stay on disk",
    ]


def test_a_model_that_replaces_another_says_what_goes_and_what_comes(lab):
    lab.set(models=["other"])
    said = " ".join(lab.build("plan").err.split())
    assert "removed 6 stored runs would leave the results" in said
    assert "model other added 6 more runs would be made, for an assumed 4.80 EUR" in said


def test_a_missing_lock_is_made_again_with_the_same_bytes(lab):
    path = lab.root / "pins/lab.lock.json"
    lock = path.read_bytes()
    path.unlink()
    built = lab.build("campaign")
    assert (built.code, built.agents, path.read_bytes()) == (0, 0, lock)
    assert b"://" not in lock
    assert str(lab.root).encode() not in lock


@pytest.mark.parametrize("content", ["<<<<<<< ours\n", "[]", '{"format": 2}', "\udcff"])
def test_an_unreadable_lock_is_refused_and_kept(lab, content):
    path = lab.root / "pins/lab.lock.json"
    path.write_bytes(written := content.encode(errors="surrogateescape"))
    built = lab.build("campaign")
    assert (built.code, path.read_bytes()) == (2, written)
    assert "lab.lock.json cannot be read" in built.err


def test_a_lock_saved_by_windows_reads_the_same(lab):
    path = lab.root / "pins/lab.lock.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert lab.build("plan").code == 0


def test_a_floating_version_is_resolved_once(tmp_path):
    lab = Lab(tmp_path / "lab")
    lab.edit("arms/guided/arm.yaml", harness={"npm": {"is-number": "^6"}})
    assert lab.build("pin").code == 0
    lock = json.loads((lab.root / "pins/lab.lock.json").read_text())
    package = lock["kits"]["arm/guided"]["npm"]["is-number"]
    assert (package["version"], package["integrity"][:3]) == ("6.0.0", "sha")
    assert "is up to date" in lab.build("pin").out


def test_a_damaged_kit_is_refused_until_pin_installs_it_again(tmp_path, kits):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"])
    # No other test uses this package, so none can meet the damage.
    lab.edit("arms/guided/arm.yaml", harness={"npm": {"is-number": "5.0.0"}})
    lab.campaign()
    manifests = kits.cache.glob("kits/*/root/node_modules/is-number/package.json")
    (manifest,) = [path for path in manifests if json.loads(path.read_text())["version"] == "5.0.0"]
    manifest.with_name("index.js").write_text("changed")
    refused = lab.build("report")
    assert refused.code == 2
    assert "is-number/index.js" in refused.err
    assert lab.campaign().agents == 0


def test_plan_says_what_would_run_and_why_and_starts_no_agent(lab):
    lab.append("arms/guided/manual.md", "More.\n")
    lab.set(repetitions={"single": 2, "double": 1})
    built = lab.build("pin", "plan")
    lines = [" ".join(line.split()) for line in built.out.splitlines()]
    assert (built.code, built.agents, built.scorers) == (0, 0, 0)
    assert "lab: 9 runs, 4 finished, 5 to run." in lines
    assert "double guided none 1 changed: arm about 0.40 EUR" in lines
    assert "single plain none 1 not run yet about 0.20 EUR" in lines
    assert "single guided none 1 not run yet about 0.20 EUR" in lines
    assert (
        "Estimate: about 1.20 EUR. With every run at its cap: 4.00 EUR. Spent so far: 1.80 EUR."
    ) in lines
    assert "2 runs of the same scenario and arm" in " ".join(lines)


def test_plan_counts_the_runs_that_would_be_scored_again(lab):
    lab.append("scenarios/single/oracle/sun/check.sh", "true\n")
    assert "3 finished runs would be scored again" in lab.build("pin", "plan").out


@pytest.mark.parametrize("task", ["score", "report"])
def test_score_and_report_never_start_an_agent(lab, task):
    lab.set(repetitions=2)
    built = lab.build(task, "spend=yes")
    assert (built.code, built.agents, len(lab.summary["unfinished"])) == (0, 0, 6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["campaign", "frsh=yes"], "frsh= is not one of pinbench's variables"),
        (["campaign", "spend=ye"], "spend=ye must be yes or no"),
        (["report", "fresh=yes"], "fresh=yes goes with"),
        (["campaign", "repeats=3"], "For more runs, raise `repetitions`"),
        (["report", "strict=yes"], "strict=yes goes with `verify`"),
        (["rehearse", "campaign"], "run `rehearse` by itself"),
        (["campaign", "pins=lba"], "lab"),
    ],
)
def test_a_mistyped_command_is_refused(lab, words, message):
    built = lab.build(*words)
    assert (built.code, built.commands) == (2, [])
    assert message in built.err


def test_an_arm_never_overwrites_the_seeds_manual_unless_it_says_so(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"])
    lab.write({"scenarios/single/seed/AGENTS.md": "The seed's own.\n"})
    assert "would overwrite scenarios/single/seed/AGENTS.md" in lab.campaign(expect=2).err
    lab.edit("arms/guided/arm.yaml", strips=["/AGENTS.md"])
    lab.write({"scenarios/single/1.md": "git log -p > history\n"})
    lab.campaign()
    runs = {run.record.arm: run for run in lab.execution.runs.values()}
    assert lab.read("AGENTS.md", run=runs["plain"]) == b"The seed's own.\n"
    assert lab.read("AGENTS.md", run=runs["guided"]) == b"Look in .guide/.\n"
    assert b"seed's own" not in lab.read("history", run=runs["guided"])


def test_a_control_that_lacks_a_rule_is_refused_before_any_agent_starts(tmp_path):
    lab = Lab(tmp_path / "lab")
    lab.edit("arms/guided/arm.yaml", information=["/.guide/style.md"])
    built = lab.campaign(expect=2)
    assert built.agents == 0
    assert "scenarios/double/rules/calm.md:1: Make no waves." in built.err


def test_broken_hidden_tests_are_refused_together_before_any_agent_starts(tmp_path):
    lab = Lab(tmp_path / "lab")
    lab.write({"scenarios/single/oracle/sun/check.sh": "no-such-program\n"})
    lab.write({"scenarios/double/reference/2/boat": "sunk\n"})
    built = lab.campaign(expect=2)
    assert built.agents == 0
    assert "The hidden tests of single cannot score a run" in built.err
    assert "scenarios/double/oracle/boat: the reference solution passes none" in built.err


def test_a_holdout_that_the_sandbox_shows_is_refused(lab):
    built = lab.build("campaign", "holdout=/usr/share")
    assert (built.code, "The hold-out lies in /usr/share" in built.err) == (2, True)


def test_the_report_says_that_a_command_agents_loading_was_not_checked(lab):
    assert "Loading was not checked for guided" in lab.report


def test_a_missing_record_of_a_build_is_named_and_nothing_runs(lab):
    (lab.latest / "builds/1.json").unlink()
    built = lab.build("campaign", "spend=yes")
    assert (built.code, built.agents) == (1, 0)
    assert "builds/1.json is missing" in built.err
