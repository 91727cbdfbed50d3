import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from pydantic import TypeAdapter
from typer.testing import CliRunner

from pinbench.analysis.deviations import sized_in, why_nothing_worked
from pinbench.analysis.trim import Trim, against_the_whole, removable, status_of, trim_of
from pinbench.cli.main import app
from pinbench.drafts.draft import with_keys
from pinbench.errors import RefusedError
from pinbench.graph.extending import to_grow
from pinbench.graph.pinned import Pinning
from pinbench.report.sections import trim_paragraph
from pinbench.report.stored import Stored
from pinbench.report.words import amounts_text, money
from pinbench.running.estimate import Estimator, basis_of
from pinbench.running.preflight import as_rehearsal
from pinbench.spec.arm import HarnessPart
from pinbench.spec.campaign import AgentSpec, Budget, Price, StudySpec
from pinbench.spec.checks import Check, PatternCheck
from pinbench.store.outputs import Outputs
from pinbench.study.arising import by_need
from pinbench.study.design import (
    _newly_cut,
    ablation,
    advance,
    comparison,
    last_stage,
    write_design,
)
from pinbench.study.questions import fewest_tasks, prospects
from pinbench.study.rehearsal import lay_out
from pinbench.study.sizing import RunPrice
from support.bench import Built
from support.harnesses import AGENT as WORKING
from support.harnesses import MANUAL, PARTS, harness_lab, loaded
from support.real_git import git, lay

AGENT = AgentSpec(kind="command", version="1", files="agent", run=["sh", "/opt/agent/run.sh"])
ONE_USD = RunPrice(1, "9 runs")


DEAR_WITH_STYLE = """
if grep -qs 'Write the word done' CLAUDE.md; then echo done; else echo over; fi > work
more=0; grep -qs 'Prefer short words' CLAUDE.md && more=$((10 + $(tr -dc 0-9)))
usage='{"cost_usd": 0.%d, "input_tokens": %d, "output_tokens": 2}'
printf "$usage" $((25 + more)) $((40 + more))
"""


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
        agents=[AGENT],
        models=["none"],
        budget=Budget(currency="EUR", per_usd=0.8, ceiling=ceiling),
        toolchain={},
    )
    (lab.root / "pins/repo.yaml").rename(lab.root / "pins/lab.yaml")
    return lab, lines


def call(lab, *words):
    result = CliRunner().invoke(app, ["-C", str(lab.root), *words], catch_exceptions=False)
    return Built(result.exit_code, result.stdout, result.stderr)


def run_study(lab, *words):
    return call(lab, "study", *words)


@pytest.fixture(scope="module")
def studied(tmp_path_factory, bubblewrap):
    lab, _ = designed(tmp_path_factory.mktemp("study") / "lab", 10, ceiling=30)
    lab.write({"agent/run.sh": DEAR_WITH_STYLE})
    lab.edit("arms/harness/arm.yaml", parts=PARTS[1:3])
    lab.append("pins/lab.yaml", "# My own note.\n")
    built = lab.command("study", "spend=yes", "-n", "2")
    assert built.code == 0, built.out + built.err
    return lab, built


def test_a_study_finds_the_one_section_that_the_agent_heeds_within_its_budget(studied):
    lab, built = studied
    summary = lab.summary
    (found,) = summary["ablations"]
    outcomes = {part["name"]: part["outcome"] for part in found["parts"]}
    assert outcomes == {"style": "cut", "finishing": "keep"}
    assert "| finishing | keep | 9 always |" in lab.report
    assert "so cost is the primary metric" in built.out
    assert "going by 6 runs so far" in built.out
    # The stage's own announcement and the prompt to spend give one figure.
    for runs in ("24 further runs", "20 runs"):
        (figure, *_) = re.findall(rf"{runs} would cost about ([\d.]+ EUR)", built.out)
        assert f"Estimate: about {figure}." in built.err
    assert built.err.count("What this study can answer, with 10 tasks and 1 repetition:") == 3
    assert built.out.endswith(" trim pins=lab\n")

    # 10 tasks in 3 arms, a mirrored pair and the last stage's two, with the pilot's 6 runs.
    assert len(lab.execution.runs) == summary["scored_runs"] == 70
    # The three runs of a task that have the dear part cost 10 to 19 cents more.
    assert summary["spending"]["total"]["usd"] == pytest.approx(70 * 0.25 + 3 * 1.45)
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


def test_trim_writes_the_patch_that_the_last_stage_tested_on_runs_of_its_own(studied, tmp_path):
    lab, patch = studied[0], tmp_path / "my.patch"
    found = json.loads(call(lab, "trim", "--json", "-o", str(patch)).out)
    assert (found["status"], found["without"]) == ("recommended", ["style"])
    assert {key: found[key] for key in lab.summary["trim"]} == lab.summary["trim"]
    assert yaml.safe_load((lab.root / "pins/lab.yaml").read_text())["trim"] == ["style"]

    counted = found["tests"][0]["comparisons"][0]
    arms = {run.record.id: run.record.arm for run in lab.execution.runs.values()}
    sides = [{arms[run] for run in counted[side]["runs"]} for side in ("value", "against_value")]
    assert sides == [{arm} for arm in loaded(lab).spec.trim_arms]
    for said in (
        "Money saved a run: 0.1155 EUR (0.",
        "Tokens saved a run: 14 (",
        # 1 - 0.025 ** (1 / 10)
        "a loss of up to 30.8 points is not ruled out",
    ):
        assert said in found["paragraph"]
    assert "is not ruled out" in lab.report.partition("## The trimmed harness")[2]

    lay(repository := tmp_path / "project", {"AGENTS.md": MANUAL.encode()})
    git(repository, "apply", str(patch))
    (run, *_) = (r for r in lab.execution.runs.values() if {r.record.arm} == sides[0])
    assert (repository / "AGENTS.md").read_bytes() == lab.read("AGENTS.md", 0, run)
    assert b"Style" not in (repository / "AGENTS.md").read_bytes()


def test_without_a_study_trim_names_the_key_and_withholds_a_cut_that_is_needed(studied, tmp_path):
    lab = studied[0].copy(tmp_path / "lab")
    tested = loaded(lab).spec.trim_arms
    lab.set(study=None, trim=[])
    lab.build("pin", "report")
    said, patch = call(lab, "trim").out, lab.root / "outputs/lab/trim.patch"
    assert "Testing it takes 20 more runs, for about 6.32 EUR, going by the whole" in said
    assert 'add `trim: ["style"]` to pins/lab.yaml' in said
    assert (said.startswith("UNTESTED"), patch.read_text().startswith("UNTESTED")) == (True, True)

    lab.set(trim=["style", "finishing"])
    assert set(loaded(lab).spec.trim_arms).isdisjoint(tested)
    with pytest.raises(RefusedError, match="The last report is older"):
        call(lab, "trim")
    lab.build("pin", "report")
    said = call(lab, "trim").out
    assert (said.startswith("Nothing is recommended"), patch.exists()) == (True, False)


def test_a_command_extends_a_study_once_and_only_if_its_price_is_accepted(studied, tmp_path):
    lab = studied[0].copy(tmp_path / "lab")
    with pytest.raises(RefusedError, match="only 10 tasks are mined"):
        run_study(lab, "--tasks", "11")
    shutil.copytree(lab.root / "scenarios/task-9", lab.root / "scenarios/task-10")
    study = loaded(lab).spec.study
    lab.set(study={"stage": study.stage, "tasks": [*study.tasks, "task-10"]})
    with pytest.raises(RefusedError, match=r"add: --budget 2\d$"):
        run_study(lab, "--tasks", "11", "--budget", "19")

    more = "--tasks", "11", "--budget", "40"
    assert run_study(lab, *more).code == 2
    assert (len(loaded(lab).spec.scenarios), loaded(lab).spec.trim) == (10, ["style"])
    assert loaded(lab).spec.budget == Budget(currency="EUR", per_usd=0.8, ceiling=40)
    assert run_study(lab, *more, "spend=yes", "-n", "2").code == 0
    assert (len(lab.execution.runs), lab.summary["trim"]["status"]) == (77, "recommended")
    assert to_grow(loaded(lab), Outputs.of(lab.root, "lab"), 11) == {}


def test_a_part_that_is_cut_after_the_candidate_was_chosen_is_offered_for_a_test(studied):
    campaign, stored = loaded(studied[0]), Stored(studied[0].execution)
    assert _newly_cut(campaign, stored) == []
    (found,) = stored.summary.ablations
    found.parts[:] = [part.model_copy(update={"outcome": "cut"}) for part in found.parts]
    assert 'set `trim: ["style", "finishing"]`' in _newly_cut(campaign, stored)[0]


def test_an_estimate_comes_from_the_nearest_runs_and_says_which(studied, tmp_path):
    lab = studied[0].copy(tmp_path / "lab")
    campaign = loaded(lab)
    arms = dict.fromkeys(("new", "half"), campaign.arms["harness"])
    arms["half"] = replace(arms["half"], copy_of="harness")
    campaign = replace(campaign, arms={**campaign.arms, **arms})

    def estimate(campaign, *place):
        found = Estimator(campaign).of(*place)
        return round(found.usd, 4), basis_of([found])

    # A run costs 0.25 USD, and 0.10 and the task's number in cents more with the dear part.
    places = {
        ("task-3", "harness"): (0.38, "1 run of the same scenario and arm"),
        ("task-3", "half"): (0.38, "1 run of harness on the same scenario"),
        ("task-3", "new"): (0.3057, "7 runs of the same scenario in other arms"),
        ("unseen", "harness"): (0.395, "10 runs of the same arm on other scenarios"),
        ("unseen", "new"): (0.3121, "70 runs of the same model"),
    }
    assert {place: estimate(campaign, *place, "none") for place in places} == places
    other = replace(campaign, name="other")
    elsewhere = "70 runs of the same agent and model in other campaigns"
    assert estimate(other, "task-3", "plain", "none") == (0.3121, elsewhere)

    prices = {"priced": Price(input=1, output=5, cache_read=0.1)}
    priced = replace(campaign, spec=campaign.spec.model_copy(update={"prices": prices}))
    usd, basis = estimate(priced, "task-3", "plain", "priced")
    assert (usd, basis.startswith("an assumption")) == (0.38, True)
    assert estimate(campaign, "task-3", "plain", "unpriced")[0] == campaign.spec.caps.run_cost_usd


def test_a_tiny_amount_is_written_in_plain_digits():
    usd = Budget(ceiling=1)
    assert [money(each, usd) for each in (7.4e-05, -3e-9)] == ["0.000074 USD", "-0.000000003 USD"]
    assert amounts_text((-7.4e-05, 123.4), usd) == "-0.000074 to +120 USD"


def test_a_rehearsal_takes_every_stage_and_leaves_the_real_study_alone(tmp_path, bubblewrap):
    lab, _ = designed(tmp_path / "lab", 5, ceiling=3)
    lab.edit("arms/harness/arm.yaml", parts=PARTS[1:3])
    lab.set(arms=["plain", "harness"])
    with pytest.raises(RefusedError, match=r"no rehearsed study.*--rehearse"):
        call(lab, "trim", "--rehearsal")

    def files():
        paths = (path for path in lab.root.rglob("*") if "rehearsal" not in path.parts)
        return {path: path.read_bytes() for path in paths if path.is_file()}

    before, built = files(), run_study(lab, "--rehearse", "--json")
    assert (built.code, files()) == (0, before), built.err
    summary = json.loads(built.out)
    # 4 tasks in 2 arms, a mirrored pair and the last stage's two.
    assert (summary["scored_runs"], summary["scripted"]) == (24, True)
    assert "What this study can answer" in built.err

    assert summary["notice"] in call(lab, "report", "--rehearsal").out
    assert call(lab, "export", "csv", "--rehearsal").out.count("harness-half-") >= 8
    trim = json.loads(call(lab, "trim", "--rehearsal", "--json").out)
    assert (trim["scripted"], trim["without"], trim["runs_to_test"]) == (True, ["style"], 0)
    assert "Do not apply it" in trim["next_steps"][0]
    with pytest.raises(RefusedError, match="not been tested yet"):
        call(lab, "trim")

    lab.append("arms/harness/files/AGENTS.md", "More.\n")
    pinning = Pinning.read(lab.root, "lab")
    assert not (lay_out(pinning.campaign, pinning.agent) / "outputs").exists()


def test_tasks_whose_commits_raise_the_rarest_rules_come_first(tmp_path):
    changed = {f"t{n}": ["a.py"] for n in range(9)} | {"sql": ["a.sql"], "both": ["b.py", "b.sql"]}
    changed |= {"text": ["a.md"], "leaky": ["c.py", "c.sql"]}
    for task, names in changed.items():
        (folder := tmp_path / "scenarios" / task / "reference/1/src").mkdir(parents=True)
        for name in names:
            (folder / name).touch()
    checks = [
        PatternCheck(name=end, part="a", kind="pattern", forbid="x", files=[f"*.{end}"])
        for end in ("py", "sql")
    ]
    order = by_need(tmp_path, changed, checks, doubtful=["leaky"])
    assert (order[0], "sql" in order[1:3], order[-2:]) == ("both", True, ["text", "leaky"])


def test_a_study_says_which_rules_and_effects_its_tasks_can_decide(tmp_path):
    def said(ceiling):
        lab.set(budget={"ceiling": ceiling})
        lines = prospects(loaded(lab), Outputs.of(lab.root, "lab").current())
        return " ".join(" ".join(lines).split())

    lab, _ = designed(tmp_path / "lab", 16, 100)
    rule = {"part": "style", "kind": "ran", "command": "make"}
    own = {"always": {}, "rare": {"when": ["*.sql"]}, "pushing": {"before": "git push"}}
    lab.set(checks=[{"name": name, **rule, **keys} for name, keys in own.items()])
    rich, poor = said(900), said(100)
    assert "Yes for always. For pushing, it depends on what the agent does. No for rare." in rich
    needed = fewest_tasks("followed anyway", 2)
    assert f"anyway? No: a rule must arise in {needed} tasks, and none does in more than 16" in rich
    assert "each part cost? Only if it adds" in rich
    assert "would pay for 9 more tasks" in rich
    assert "each part cost? No: the budget is too small." in poor
    assert "takes a budget of about 350.00 USD" in poor


def judged(studied, whole, candidate, bans=()):
    """A letter a task: passed, x failed, or passed with the rule followed, broken or not arisen."""
    template = Stored(studied[0].execution).rows[0]
    rules = {"f": "followed", "b": "broken", "n": "did not arise"}
    rows = [
        template.model_copy(
            update={"run": f"{arm}-{n}", "scenario": f"t{n}", "arm": arm, "passed": int(did != "x")}
            | {"rules": {"use-uv": rules[did]} if did in rules else {}}
        )
        for arm, side in (("whole", whole), ("less", candidate))
        for n, did in enumerate(side)
    ]
    test = against_the_whole(rows, "less", "whole", {"M-Q1": 0.1}, bans)
    return test, *status_of([test], len(rows), 2 * len(whole))


@pytest.mark.parametrize(
    ("whole", "candidate", "status", "said"),
    [
        ("pppppppppp", "pppppppppx", "recommended", "no worse"),
        ("pppppppppp", "ppppppppxx", "not recommended", "hidden tests fell by 20.0 points"),
        ("ffffffffff", "ffffffffbb", "not recommended", "use-uv in 20% of runs, against 0%"),
        ("nnnnnnnnnn", "nnnnnnnnnb", "not recommended", "use-uv in 100% of runs"),
        ("fffbbbbbbb", "fbbbbbbbbb", "recommended", "no worse"),
        ("pppppppppp", "ppppp", "untested", "only 15 of its test's 20 runs"),
        ("xxxxxxxxxx", "xxxxxxxxxx", "untested", "passed too few"),
    ],
)
def test_a_loss_beyond_the_margin_withholds_a_candidate(studied, whole, candidate, status, said):
    test, found, reason = judged(studied, whole, candidate)
    assert (found, said in reason) == (status, True)
    assert test.on("M-Q1").verdict != "worse"


def test_a_paragraph_claims_only_rules_that_arose_and_labels_a_scripted_model(studied):
    summary = Stored(studied[0].execution).summary.model_copy(update={"notice": "No evidence."})

    def paragraph(bans):
        test, status, reason = judged(studied, "ffff", "ffff", bans)
        trim = Trim(arm="harness", status=status, reason=reason, without=["a"], tests=[test])
        return trim_paragraph(trim, summary)

    assert paragraph([]).startswith("No evidence.")
    assert "Rules still followed: use-uv." in paragraph([])
    assert "says nothing about rules" in paragraph(["use-uv"])


def test_a_prohibition_that_an_earlier_run_broke_counts_in_the_candidates_test(studied):
    campaign, stored = loaded(studied[0]), Stored(studied[0].execution)
    ban = TypeAdapter(Check).validate_python({"name": "ban", "kind": "paths", "forbid": ["dist/"]})
    task = campaign.scenarios["task-0"]
    task = replace(task, spec=task.spec.model_copy(update={"checks": [ban]}))
    campaign = replace(campaign, scenarios={"task-0": task})
    for earlier, listed in (("broken", ["still followed"]), ("followed", [])):
        rows = [
            row.model_copy(update={"rules": {"ban": earlier if row.arm == "plain" else "followed"}})
            for row in stored.rows
        ]
        (test,) = trim_of(campaign, rows, stored.summary.ablations, []).tests
        assert [rule.outcome for rule in test.rules] == listed


def test_a_part_that_a_kept_part_needs_stays_however_indirectly(tmp_path):
    needs = {"hook": ["script"], "script": ["library"], "library": [], "idle": ["hook"]}
    parts = [HarnessPart(name=name, needs=own) for name, own in needs.items()]
    assert removable(parts, ["script", "library", "idle"]) == ["idle"]
    assert removable(parts, needs) == list(needs)

    lab = harness_lab(tmp_path / "lab", 1, ablate="harness", trim=["style", "stile"])
    lab.edit("arms/harness/arm.yaml", parts=[PARTS[0] | {"needs": ["style"]}, PARTS[1]])
    with pytest.raises(RefusedError, match=r"(?s)layout. needs it.*has no part .stile"):
        loaded(lab)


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
    return (
        campaign,
        study,
        comparison(campaign, study, RunPrice(price, ""), spent=6 * price, done=6),
    )


@pytest.mark.parametrize(
    ("tasks", "ceiling", "price", "size", "primary", "runs_a_task"),
    [
        (60, 150, 1.25, (17, 1), "M-K1", 7),
        (15, 150, 0.2, (15, 1), "M-K1", 7),
        (5, 150, 2, (5, 1), "M-K1", 7),
        (50, 400, 0.2, (50, 3), "M-K1", 7),
        (60, 70, 1.25, (10, 1), "M-K1", 5),
        (200, 1500, 0.2, (200, 3), "M-Q1", 7),
        (60, 50, 1.25, (12, 1), "M-K1", 3),
    ],
)
def test_the_comparison_takes_tasks_first_and_keeps_money_back(
    tmp_path, tasks, ceiling, price, size, primary, runs_a_task
):
    campaign, _, step = sized(tmp_path, tasks, ceiling, price)
    names = step.changes["scenarios"]
    assert (len(names), step.changes["repetitions"], step.changes["primary"]) == (*size, primary)
    assert names[:2] == campaign.spec.scenarios
    assert runs_a_task * size[0] * size[1] * price * 0.8 < ceiling
    assert ("too small to keep money back" in step.lines[-1]) == (runs_a_task == 3)
    assert ("then the trimmed harness" in step.lines[-1]) == (runs_a_task == 7)


def test_a_primary_metric_that_the_user_chose_stays(tmp_path):
    assert sized(tmp_path, 15, 150, 1, primary="M-K2")[2].changes["primary"] == "M-K2"


def test_a_study_that_can_reach_no_verdict_spends_no_more(tmp_path):
    step = sized(tmp_path, 2, 150, 1)[2]
    assert (step.changes, "a verdict takes 3 tasks" in step.lines[0]) == ({}, True)
    assert step.lines[0].endswith("145.20 EUR of the budget is unspent.")


def test_no_part_is_left_out_when_the_money_is_gone(tmp_path):
    campaign = loaded(harness_lab(tmp_path / "lab", 9, budget={"ceiling": 26}))
    study = StudySpec(stage="comparison", tasks=campaign.spec.scenarios)
    step = ablation(campaign, study, price=ONE_USD, spent=9, idle=[])
    assert (step.changes, "18 runs would cost about 18.00 USD" in step.lines[0]) == ({}, True)
    assert step.lines[1].endswith(": pinbench study pins=lab --budget 53")
    assert ablation(campaign, study, price=ONE_USD, spent=8, idle=[]).changes["ablate"] == "harness"


def test_every_ending_gives_the_unspent_money_and_the_next_command(tmp_path):
    lab = harness_lab(tmp_path / "lab", 9, budget={"ceiling": 26})
    campaign, study = loaded(lab), StudySpec(stage="ablation", tasks=["task-0"])

    def last(status, without=("style",), usd=18):
        given = {"without": without, "runs_to_test": 18, "cost_to_test_usd": usd}
        return last_stage(campaign, study, Trim(arm="a", status=status, reason="r", **given), 20)

    assert last("untested", usd=3).changes["trim"] == ["style"]
    lab.edit("arms/harness/arm.yaml", parts=[])
    endings = [
        (last("untested"), "pins=lab --budget "),
        (last("nothing to cut", []), "All 9 mined tasks are in use"),
        (last("not recommended"), "shorten `trim`"),
        (last("recommended"), "pinbench trim"),
        (
            ablation(campaign, study, ONE_USD, 20, [part["name"] for part in PARTS]),
            "run the same `init`",
        ),
        (ablation(loaded(lab), study, ONE_USD, 20, []), "list two or more `parts`"),
    ]
    for step, said in endings:
        assert (step.changes, said in " ".join(step.lines)) == ({}, True)
        assert step.lines[0].endswith("6.00 USD of the budget is unspent.")
        assert ": pinbench " in step.lines[-1]


def test_few_tasks_are_not_spent_on_parts_that_no_run_exercised(tmp_path):
    lab = harness_lab(tmp_path / "lab", 9, budget={"ceiling": 54})
    study = StudySpec(stage="comparison", tasks=["task-0"])
    lab.set(**ablation(loaded(lab), study, ONE_USD, 0, ["releases"]).changes)
    assert list(loaded(lab).ablation.units) == ["layout", "style", "finishing", "tone"]


def test_a_pilot_at_its_worst_leaves_most_of_the_budget(tmp_path):
    lab, lines = designed(tmp_path / "lab", 4, ceiling=12)
    assert "A pilot of 6 runs for the price, capped at 4.80 EUR." in lines[1]
    assert any("holds each run to 1 USD" in line for line in lines)
    assert len(loaded(lab).spec.scenarios) == 2


@pytest.mark.parametrize(
    ("tasks", "said"), [(2, "would end with its pilot"), (7, "may decide on no part"), (10, None)]
)
def test_a_design_says_what_its_tasks_are_too_few_for(tmp_path, tasks, said):
    given = {"arms": ["plain"], "agents": [AGENT], "models": ["none"], "budget": Budget(ceiling=99)}
    lines = write_design(tmp_path, scenarios=[f"t{n}" for n in range(tasks)], **given)
    assert [said in line for line in lines if "If the history" in line] == [True] * bool(said)


def test_tasks_that_may_give_their_fix_away_are_taken_last(tmp_path):
    given = {"arms": ["plain"], "agents": [AGENT], "models": ["none"], "budget": Budget(ceiling=9)}
    names = [f"t{n}" for n in range(12)]
    write_design(tmp_path, scenarios=names, doubtful=names[2:], **given)
    spec = yaml.safe_load((tmp_path / "pins/repo.yaml").read_text())
    assert (sorted(spec["scenarios"]), len(spec["study"]["tasks"])) == (["t0", "t1"], 12)


def test_a_design_never_replaces_a_campaign_and_needs_a_task(tmp_path):
    given = {"arms": ["plain"], "agents": [AGENT], "models": ["none"], "budget": Budget(ceiling=9)}
    with pytest.raises(RefusedError, match="no task"):
        write_design(tmp_path, scenarios=[], **given)
    write_design(tmp_path, scenarios=["one"], **given)
    assert write_design(tmp_path, scenarios=["one"], **given)[0].startswith("Kept")
    write_design(tmp_path, scenarios=["one", "removed", "new"], earlier=["removed"], **given)
    spec = yaml.safe_load((tmp_path / "pins/repo.yaml").read_text())
    assert (spec["scenarios"], spec["study"]["tasks"]) == (["one"], ["one", "new"])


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
