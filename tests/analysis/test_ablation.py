import pytest

from pinbench.analysis.ablation import against_whole, outcome_of, outcome_of_part, trial_of
from pinbench.analysis.part_use import Trace, sign_of
from pinbench.analysis.record import RunValues
from pinbench.evidence.exports import summary_text
from pinbench.report.stored import find_execution
from pinbench.spec.arm import HarnessPart
from pinbench.store.trace import TraceEvent
from support.harnesses import harness_lab, loaded


def side(arm, passes, cost=1.0, violations=None):
    for task, passed in enumerate(passes):
        values = {"hidden_pass_rate": float(passed), "cost": cost * (1 + task)}
        if violations is not None:
            values["violations"] = float(violations[task])
        yield RunValues(f"{arm}.{task}", f"t{task}", arm, "m", 1, 1, values)


def compared(whole, less, primary=None, margin=0.1, others=()):
    margins = {"M-Q1": margin} if margin else {}
    return against_whole([*whole, *less], "whole", ["less", *others], primary, margins)["less"]


def judged(*arguments, **named):
    return outcome_of(compared(*arguments, **named))


def test_manual_tokens_count_parts_and_files_and_the_summary_lists_the_parts(tmp_path, bubblewrap):
    lab = harness_lab(tmp_path / "lab", 1, arms=["plain", "harness", "laid"])
    laid = {"format": 1, "role": "harness", "files": "files"}
    lab.write({"arms/laid/arm.yaml": laid, "arms/laid/files/AGENTS.md": "Be brief.\n" * 4})
    lab.campaign()
    of_parts = sum(part["always_tokens"] for part in lab.summary["ablations"][0]["parts"])
    assert of_parts > 40
    found = {row["arm"]: row["setup"]["manual_tokens"] for row in lab.rows}
    assert found == {"plain": 0, "harness": of_parts, "laid": 10}
    stored = find_execution(lab.root, "lab")
    assert "| finishing | undecided | 9 always |" in summary_text(stored.summary, stored.rows)


def test_a_part_is_kept_if_its_removal_is_worse_and_cut_if_better():
    assert judged(side("whole", [1] * 6), side("less", [0] * 6))[0] == "keep"
    assert judged(side("whole", [0] * 6), side("less", [1] * 6))[0] == "cut"


def test_holm_counts_every_derived_arm_even_one_with_no_run():
    sides = [*side("whole", [1] * 6)], [*side("less", [0] * 6)]
    assert judged(*sides, others=["later"])[0] == "undecided"


def test_holm_counts_every_metric_that_decides():
    (tests, cost) = compared(side("whole", [1] * 6), side("less", [0] * 6), primary="M-K1")
    assert (tests.p_value, tests.p_holm, tests.verdict) == (2 / 64, 4 / 64, "inconclusive")
    assert cost.primary


def test_a_removal_that_is_cheaper_because_it_fails_is_no_cut():
    outcome, reason = judged(
        side("whole", [1] * 12), side("less", [0, 0, 0] + [1] * 9, cost=0.5), primary="M-K1"
    )
    assert outcome == "undecided"
    assert reason.startswith("cost is better without it, but a loss of 54 points")


def test_a_part_that_saves_money_is_kept_only_where_cost_is_primary():
    sides = [*side("whole", [1] * 40)], [*side("less", [1] * 40, cost=2)]
    assert judged(*sides, primary="M-K1") == ("keep", "worse without it: cost")
    assert judged(*sides) == ("undecided", "hidden tests do not need it, but these may: cost")


@pytest.mark.parametrize(
    ("passes", "margin", "outcome"),
    [
        ([1] * 36, 0.1, "cut"),
        ([1] * 35, 0.1, "undecided"),
        ([1] * 36, None, "undecided"),
        ([1] * 10 + [0] * 90, 0.1, "undecided"),
        ([0] * 100, 0.1, "undecided"),
    ],
)
def test_no_difference_is_a_cut_only_with_a_margin_and_enough_passed_tasks(passes, margin, outcome):
    assert judged(side("whole", passes), side("less", passes), margin=margin)[0] == outcome


def test_a_part_that_rules_may_need_is_not_cut_on_hidden_tests_alone():
    whole = [*side("whole", [1] * 40, violations=[0] * 40)]
    assert judged(whole, side("less", [1] * 40, violations=[0] * 40))[0] == "cut"
    assert judged(whole, side("less", [1] * 40, violations=[1] + [0] * 39))[0] == "undecided"
    assert judged(whole, side("less", [1] * 40, violations=[1, 2] * 20))[0] == "keep"


def test_a_groups_outcome_is_not_its_members():
    worse = compared(side("whole", [1] * 6), side("less", [0] * 6))
    trial = trial_of("pair", "less", ["a", "b"], worse, {})
    assert trial.outcome == "keep"
    assert outcome_of_part("a", [trial], {}) == (
        "undecided",
        "it was left out only with the rest of pair",
    )
    assert outcome_of_part("b", [trial], {"b": "unread"}) == ("not exercised", "unread")


def test_what_was_not_exercised_is_never_cut_but_may_be_kept():
    same = compared(side("whole", [1] * 40), side("less", [1] * 40))
    worse = compared(side("whole", [1] * 6), side("less", [0] * 6))
    idle = {"a": "unread"}
    assert trial_of("a", "less", ["a"], same, {}).outcome == "cut"
    assert trial_of("a", "less", ["a"], same, idle).outcome == "not exercised"
    assert trial_of("pair", "less", ["a", "b"], same, idle).outcome == "undecided"
    assert trial_of("a", "less", ["a"], worse, idle).outcome == "keep"


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    lab = harness_lab(tmp_path_factory.mktemp("use") / "lab", 1, everything=True)
    lab.write({"arms/harness/files/lib/CLAUDE.md": "Careful here.\n"})
    (lab.root / "arms/harness/files/linked").symlink_to("docs")
    return loaded(lab).arms["harness"]


def call(action, text, tool=None):
    return TraceEvent(kind="tool-call", action=action, text=text, tool=tool)


@pytest.mark.parametrize(
    ("name", "used"),
    [
        ("layout", call("edit", "/workspace/src/a.py")),
        ("releases", call("shell", "git tag v1")),
        ("ship", call("skill", "ship")),
        ("ship", call("shell", "cat .claude/skills/ship/SKILL.md")),
        ("guide", call("read", "/workspace/docs/guide.md")),
        ("guide", call("read", "/workspace/linked/guide.md")),
        ("search", call("mcp", "mcp__search__find", "mcp__search__find")),
        ("format", call("edit", "a.py", "Write")),
        ("nested", call("read", "/workspace/lib/a.py")),
    ],
)
def test_a_trace_shows_whether_a_part_was_exercised(arm, name, used):
    nested = HarnessPart(name="nested", paths=["/lib/CLAUDE.md"], loaded="on-demand")
    part = next(part for part in [*arm.spec.parts, nested] if part.name == name)
    others = [
        call("shell", "ls", "Bash"),
        call("skill", "shipping"),
        call("mcp", "mcp__searcher__find", "mcp__searcher__find"),
        call("other", "TodoWrite", "TodoWrite"),
    ]
    sign = sign_of(arm, part, "claude-code")
    assert not sign.shown_by(Trace(others))
    assert sign.shown_by(Trace([*others, used]))


def test_what_no_trace_could_show_is_not_called_idle(arm):
    parts = {part.name: part for part in arm.spec.parts}
    assert sign_of(arm, parts["style"], "claude-code") is None
    assert sign_of(arm, parts["format"], "codex") is None
    assert sign_of(arm, HarnessPart(name="late", hook="PreCompact"), "claude-code") is None
    assert sign_of(arm, HarnessPart(name="end", hook="Stop"), "claude-code").shown_by(Trace([]))
