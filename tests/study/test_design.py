import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from pinbench.analysis.deviations import sized_in, why_nothing_worked
from pinbench.cli.main import app
from pinbench.drafts.draft import with_keys
from pinbench.errors import RefusedError
from pinbench.graph.pinned import Pinning
from pinbench.running.preflight import as_rehearsal
from pinbench.spec.campaign import AgentSpec, Budget, StudySpec
from pinbench.study.design import ablation, advance, comparison, write_design
from support.bench import Built
from support.harnesses import AGENT as WORKING
from support.harnesses import PARTS, harness_lab, loaded

AGENT = AgentSpec(kind="command", version="1", files="agent", run=["sh", "/opt/agent/run.sh"])


def designed(root, tasks, ceiling):
    """Its campaign is `lab`, where the helpers look."""
    lab = harness_lab(root, tasks)
    (lab.root / "pins/lab.yaml").unlink()
    control = {"format": 1, "role": "control", "controls": "harness", "files": "files"}
    lab.write({"arms/control/arm.yaml": control, "arms/control/files/NOTES.md": "Notes.\n"})
    lines = write_design(
        lab.root,
        scenarios=[f"task-{n}" for n in range(tasks)],
        arms=["plain", "harness", "control"],
        agent=AGENT,
        model="none",
        budget=Budget(currency="EUR", per_usd=0.8, ceiling=ceiling),
        toolchain={},
    )
    (lab.root / "pins/repo.yaml").rename(lab.root / "pins/lab.yaml")
    return lab, lines


def run_study(lab, *words):
    result = CliRunner().invoke(app, ["-C", str(lab.root), "study", *words], catch_exceptions=False)
    return Built(result.exit_code, result.stdout, result.stderr)


@pytest.fixture(scope="module")
def studied(tmp_path_factory, bubblewrap):
    lab, _ = designed(tmp_path_factory.mktemp("study") / "lab", 8, ceiling=16)
    lab.edit("arms/harness/arm.yaml", parts=PARTS[1:3])
    lab.append("pins/lab.yaml", "# My own note.\n")
    built = lab.command("study", "spend=yes", "-n", "2")
    assert built.code == 0, built.out + built.err
    return lab, built


def test_a_study_finds_the_one_section_that_the_agent_heeds_within_its_budget(studied):
    lab, built = studied
    summary = lab.summary
    (found,) = summary["ablations"]
    assert [part["name"] for part in found["parts"] if part["outcome"] != "undecided"] == [
        "finishing"
    ]
    assert "| finishing | keep | 9 always |" in lab.report
    assert "so cost is the primary metric" in built.out
    assert "At that price, its 18 further runs would cost 3.60 EUR." in built.out

    # 8 tasks in 3 arms and 2 derived ones: the pilot's 6 runs are among them.
    assert len(lab.execution.runs) == summary["scored_runs"] == 40
    assert summary["spending"]["total"]["usd"] == 40 * 0.25
    assert "# My own note." in (lab.root / "pins/lab.yaml").read_text()
    deviations = {each["kind"]: each for each in summary["analysis"]["deviations"]}
    assert deviations.keys() == {"sized-after-pilot"}
    assert len(deviations["sized-after-pilot"]["runs"]) == 6
    pairs = {(each["arm"], each["against"]) for each in summary["analysis"]["comparisons"]}
    assert pairs == {("harness", "plain"), ("control", "plain"), ("harness", "control")}

    runs = {run.record.arm: run for run in lab.execution.runs.values()}
    assert lab.read("CLAUDE.md", 0, runs["harness-half-01"]) == b"AGENTS.md"
    assert b"Style" not in lab.read("AGENTS.md", 0, runs["harness-half-01"])
    assert lab.read("NOTES.md", 0, runs["control"]) == b"Notes.\n"
    assert lab.read("PROJECT_RULES.md", 0, runs["control"]) is None

    rehearsal = as_rehearsal(loaded(lab), SimpleNamespace(api=None))
    assert len(rehearsal.spec.scenarios) == len(rehearsal.scenarios) == 2


def test_a_finished_study_prints_its_summary_as_json_and_nothing_else(studied):
    lab, _ = studied
    again = run_study(lab, "--json")
    assert (again.code, json.loads(again.out)) == (0, lab.summary)


def test_a_study_stops_at_a_failed_pilot_and_goes_on_with_no_unpinned_edit(tmp_path, bubblewrap):
    lab, _ = designed(tmp_path / "lab", 3, ceiling=24)
    lab.write({"agent/run.sh": WORKING.replace("> work", "")})
    before = (lab.root / "pins/lab.yaml").read_text()
    for _ in range(2):
        stopped = run_study(lab, "spend=yes", "--json")
        assert (stopped.code, json.loads(stopped.out)["scored_runs"]) == (1, 6)
        assert "nothing worked in its pilot:\n  6 of 6 runs changed no file." in stopped.err
        assert (len(lab.execution.runs), (lab.root / "pins/lab.yaml").read_text()) == (6, before)

    lab.write({"agent/run.sh": WORKING})
    lab.campaign()
    first, changes = loaded(lab).spec.scenarios[0], advance(lab.root, "lab").changes
    assert (changes["study"]["stage"], len(changes["scenarios"])) == ("comparison", 3)

    lab.write({f"scenarios/{first}/1.md": "Reworded while the pilot ran.\n"})
    with pytest.raises(RefusedError, match=f"match 1 input:\n  scenarios/{first}: prompt 1"):
        run_study(lab, "spend=yes")
    assert len(lab.execution.runs) == 12

    lab.write({f"scenarios/{first}/1.md": f"Do {first}.\n"})
    asked = run_study(lab)
    assert (asked.code, "6 finished" in asked.err, "Add spend=yes" in asked.err) == (2, True, True)


def ran(ending="completed", *, changed=True, passed=0, model="m", final_tree="tree"):
    fields = {"model": model, "passed": passed, "total": 2, "final_tree": final_tree}
    flags = {} if changed else {"no-source-change": ""}
    return {**fields, "resolved": None, "flags": flags, "steps": [SimpleNamespace(outcome=ending)]}


@pytest.mark.parametrize(
    ("runs", "said"),
    [
        ([ran(changed=False, passed=2)], ["1 of 1 run changed no file"]),
        ([ran(final_tree=None)], ["1 of 1 run left no project to score"]),
        (
            [ran("cost-cap", passed=1), ran("crashed", changed=False), ran("crashed")],
            ["2 of 3 runs crashed", "1 of 3 runs hit the cost cap (`caps.run_cost_usd`)"],
        ),
        ([ran(), ran("crashed", model="other")], ["1 of 1 run on other crashed"]),
        ([ran("crashed"), ran("time-cap", passed=2)], []),
        ([ran(changed=False), ran()], []),
    ],
)
def test_one_run_that_finishes_a_change_or_passes_lets_a_study_go_on(runs, said):
    rows = [SimpleNamespace(run=f"run-{n}", **run) for n, run in enumerate(runs)]
    assert [line.partition(". See")[0] for line in why_nothing_worked(rows)] == said


def test_the_choice_of_arms_is_made_anew_only_until_a_run_depends_on_it(tmp_path, studied):
    def units(lab):
        return len(Pinning.read(lab.root, "lab", anew=True).campaign.ablation.units)

    lab = studied[0].copy(tmp_path / "lab")
    lab.set(ablation={"skip": ["style"]})
    assert units(lab) == 2
    shutil.rmtree(lab.root / "outputs")
    assert units(lab) == 1
    assert len(loaded(lab).ablation.units) == 2


def sized(tmp_path, tasks, ceiling, price, **changes):
    lab, _ = designed(tmp_path / "lab", 2, ceiling)
    campaign = loaded(lab)
    names = [*campaign.spec.scenarios, *(f"more-{n}" for n in range(tasks - 2))]
    campaign = replace(campaign, spec=campaign.spec.model_copy(update=changes))
    study = StudySpec(stage="pilot", tasks=names)
    return campaign, study, comparison(campaign, study, price, spent=6 * price, done=6)


@pytest.mark.parametrize(
    ("tasks", "ceiling", "price", "size", "primary"),
    [
        (60, 150, 1.25, (39, 1), "M-K1"),
        (15, 150, 1.25, (15, 1), "M-K1"),
        (15, 150, 0.2, (15, 3), "M-K1"),
        (5, 150, 2, (5, 3), "M-K1"),
        (200, 1500, 0.2, (200, 2), "M-Q1"),
    ],
)
def test_the_comparison_takes_tasks_first_and_fits(tmp_path, tasks, ceiling, price, size, primary):
    campaign, _, step = sized(tmp_path, tasks, ceiling, price)
    names = step.changes["scenarios"]
    assert (len(names), step.changes["repetitions"], step.changes["primary"]) == (*size, primary)
    assert names[:2] == campaign.spec.scenarios
    assert 3 * size[0] * size[1] * price * 0.8 < ceiling


def test_a_primary_metric_that_the_user_chose_stays(tmp_path):
    assert sized(tmp_path, 15, 150, 1, primary="M-K2")[2].changes["primary"] == "M-K2"


def test_a_study_that_can_reach_no_verdict_spends_no_more(tmp_path):
    step = sized(tmp_path, 2, 150, 1)[2]
    assert (step.changes, "a verdict takes 3 tasks" in step.lines[0]) == ({}, True)


def test_no_part_is_left_out_when_the_money_is_gone(tmp_path):
    campaign = loaded(harness_lab(tmp_path / "lab", 9, budget={"ceiling": 26}))
    study = StudySpec(stage="comparison", tasks=campaign.spec.scenarios)
    step = ablation(campaign, study, price=1, idle=[])
    assert (step.changes, "would cost about 18.00 USD" in step.lines[0]) == ({}, True)
    assert ablation(campaign, study, price=0.7, idle=[]).changes["ablate"] == "harness"


def test_few_tasks_are_not_spent_on_parts_that_no_run_exercised(tmp_path):
    lab = harness_lab(tmp_path / "lab", 9, budget={"ceiling": 54})
    study = StudySpec(stage="comparison", tasks=["task-0"])
    lab.set(**ablation(loaded(lab), study, 1, ["releases"]).changes)
    assert list(loaded(lab).ablation.units) == ["layout", "style", "finishing", "tone"]


def test_a_pilot_at_its_worst_leaves_most_of_the_budget(tmp_path):
    lab, lines = designed(tmp_path / "lab", 4, ceiling=12)
    assert "A pilot of 6 runs for the price, capped at 4.80 EUR." in lines[1]
    assert any("holds each run to 1 USD" in line for line in lines)
    assert len(loaded(lab).spec.scenarios) == 2


@pytest.mark.parametrize(
    ("tasks", "said"), [(2, "would end with its pilot"), (7, "one part at most"), (8, None)]
)
def test_a_design_says_what_its_tasks_are_too_few_for(tmp_path, tasks, said):
    given = {"arms": ["plain"], "agent": AGENT, "model": "none", "budget": Budget(ceiling=99)}
    lines = write_design(tmp_path, scenarios=[f"t{n}" for n in range(tasks)], **given)
    assert [said in line for line in lines if "--last" in line] == [True] * bool(said)


def test_tasks_that_may_give_their_fix_away_are_taken_last(tmp_path):
    given = {"arms": ["plain"], "agent": AGENT, "model": "none", "budget": Budget(ceiling=9)}
    names = [f"t{n}" for n in range(12)]
    write_design(tmp_path, scenarios=names, doubtful=names[2:], **given)
    spec = yaml.safe_load((tmp_path / "pins/repo.yaml").read_text())
    assert (sorted(spec["scenarios"]), len(spec["study"]["tasks"])) == (["t0", "t1"], 12)


def test_a_design_never_replaces_a_campaign_and_needs_a_task(tmp_path):
    given = {"arms": ["plain"], "agent": AGENT, "model": "none", "budget": Budget(ceiling=9)}
    with pytest.raises(RefusedError, match="no task"):
        write_design(tmp_path, scenarios=[], **given)
    write_design(tmp_path, scenarios=["one"], **given)
    assert write_design(tmp_path, scenarios=["two"], **given)[0].startswith("Kept")
    assert yaml.safe_load((tmp_path / "pins/repo.yaml").read_text())["scenarios"] == ["one"]


@pytest.mark.parametrize(
    "old",
    [
        "scenarios: [a]",
        "scenarios:\n- a\n\n# why\n- b",
        "'scenarios':\n  - a",
        "scenarios: [\n a\n]",
    ],
)
def test_rewriting_a_key_keeps_the_rest_of_the_file(old):
    text = f"# Head\nversion: 1.10\n{old}\n\n# Mine\nslices:\n- scenarios: [a]"
    assert with_keys(text, {"scenarios": ["c"], "primary": "M-K1"}) == (
        "# Head\nversion: 1.10\nscenarios:\n- c\n\n# Mine\nslices:\n- scenarios: [a]\n"
        "primary: M-K1\n"
    )


def build(stage, tasks, repetition=1):
    order = [f"{task}/arm/model/{repetition}" for task in tasks]
    return SimpleNamespace(campaign={"study": {"stage": stage}} if stage else {}, order=order)


@pytest.mark.parametrize(
    ("builds", "fixed"),
    [
        ([build("pilot", "ab"), build("comparison", "cd"), build("comparison", "ef")], 2),
        ([build("pilot", "ab"), build("pilot", "b"), build("comparison", "cd")], 3),
        ([build("pilot", "abc"), build("comparison", "de")], 1),
        ([build("pilot", "ab"), build("pilot", "ab", 2), build("comparison", "cd")], 1),
        ([build(None, "ab"), build("comparison", "cd")], 1),
    ],
)
def test_only_the_first_growth_after_a_small_pilot_is_excused(builds, fixed):
    assert sized_in(dict(enumerate(builds, 1))) == fixed
