import json
from collections import Counter
from itertools import combinations, groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench import places
from pinbench.agents.registry import conventions_of
from pinbench.errors import RefusedError
from pinbench.pinning.inputs import pin_inputs
from pinbench.running.context import ordered_cells
from pinbench.running.setup import overwrites
from pinbench.spec.agent_text import PartTokens, part_tokens
from pinbench.spec.arm import OPENING, HarnessPart, named_sections, split_sections
from pinbench.spec.outline import outline_of
from pinbench.spec.workspace import load_campaign
from support.harnesses import MANUAL, PARTS, SETTINGS, harness_lab, loaded


@pytest.fixture(autouse=True)
def no_bundle(tmp_path, monkeypatch):
    """No test here scores a run, so the bundled scorers need not be read."""
    monkeypatch.setattr(places, "bundle", lambda: tmp_path / "no-bundle")


def without_sections(text, names):
    return outline_of(text).without(HarnessPart(name="part", section=name) for name in names)


def titles(text):
    return [section.title for section in split_sections(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Title\n\nIntro.\n\n## A\n\n### Deep\n\n## B\n", [OPENING, "A", "B"]),
        ("# A\n## Deep\n## Deeper\n# B\n", ["A", "B"]),
        ("## A\n```sh\n## no\n```\n~~~\n## no\n~~~\n    ## no\n## B\n", ["A", "B"]),
        ("A\n---\ntext\n\nB\n---\n", ["A", "B"]),
        ("\ufeff## A\r\ntext\r\n\r\nB\r\n--\r\n", ["A", "B"]),
        ("---\nname: x\n# no\n---\n## A\n## B ##\n", [OPENING, "A", "B"]),
        ("## A\n<!--\n## no\n-->\n> ## no\n\n## A\n## A (2)\n", ["A", "A (2)", "A (2) (2)"]),
        ("Only prose.\n", [OPENING]),
        ("# Only a title\nProse.\n", ["Only a title"]),
        ("\n", []),
    ],
)
def test_a_manual_is_cut_at_its_real_headings(text, expected):
    assert titles(text) == expected


LINES = ["# A", "## B", "## B", "### C", "text", "```", "---", "===", "", "a: b", "\f", "\u2028"]


@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from(["\n", "\r\n", "\r"]))))
def test_sections_join_to_the_text_and_each_comes_out_alone(lines):
    text = "".join(line + end for line, end in lines)
    sections = split_sections(text)
    assert "".join(each.text for each in sections).lstrip() == text.lstrip()
    assert len({each.title for each in sections}) == len(sections)
    for each in sections:
        assert without_sections(text, [each.title]) == text[: each.start] + text[each.end :]


def test_a_deeper_heading_can_be_named_and_may_lie_in_another_that_goes():
    text = "## A\n### One\n1\n### Two\n2\n## B\n"
    assert named_sections(text)["One"].text == "### One\n1\n"
    assert without_sections(text, ["One", "A"]) == "## B\n"


def refusal(lab):
    with pytest.raises(RefusedError) as error:
        loaded(lab)
    return str(error.value)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"file": "CLAUDE.md", "section": "Stile"}, "no section `Stile`. Did you mean `Style`?"),
        ({"section": "Style"}, "the arm has no `manual`"),
        ({"file": "NOTES.md", "section": "Style"}, "`NOTES.md` is not among the arm's `files`"),
        ({"paths": ["/nothing/"]}, "names none of the arm's `files`"),
        ({"mcp": "serch"}, "Did you mean `search`?"),
        ({"hook": "PostToolUse/3"}, "has no hook `PostToolUse/3`"),
        ({"hook": "Stop", "file": "AGENTS.md"}, "AGENTS.md:1: is not JSON"),
        ({"mcp": "search", "hook": "Stop"}, "this part has mcp and hook"),
        ({"mcp": "search", "name": "Style"}, "`Style` is on line"),
        ({"mcp": "search", "group": "style"}, "`style`, a part outside it"),
        ({"mcp": "search", "items": ["Use"]}, "goes only with a `section`"),
        ({"file": "CLAUDE.md", "section": "Style", "items": ["Odd"]}, "starts with `Odd`"),
        ({}, "nothing to leave out"),
    ],
)
def test_a_part_that_is_not_in_the_arm_is_refused(tmp_path, part, message):
    lab = harness_lab(tmp_path / "lab", 1, everything=True)
    lab.edit("arms/harness/arm.yaml", parts=[*PARTS, {"name": "odd"} | part])
    assert message in refusal(lab)


def test_files_may_not_be_the_arms_whole_folder(tmp_path):
    lab = harness_lab(tmp_path / "lab", 1)
    lab.edit("arms/harness/arm.yaml", files=".")
    assert "would show the agent arm.yaml" in refusal(lab)


@pytest.mark.parametrize(
    ("seeded", "strips", "named"),
    [
        ("CLAUDE.md", [], ["CLAUDE.md"]),
        ("CLAUDE.md", ["/CLAUDE.md"], []),
        ("docs", [], ["docs"]),
        ("AGENTS.md/inside", [], ["AGENTS.md"]),
        ("docs/other.md", [], []),
    ],
)
def test_files_never_replace_a_seeds_own_unasked(tmp_path, seeded, strips, named):
    lab = harness_lab(tmp_path / "lab", 1, everything=True)
    lab.write({f"scenarios/task-0/seed/{seeded}": "mine\n"})
    lab.edit("arms/harness/arm.yaml", strips=strips)
    assert list(overwrites(loaded(lab), "AGENTS.md")) == [
        f"arms/harness/arm.yaml: it would overwrite scenarios/task-0/seed/{path}. "
        f"To replace that file, add `strips: [/{path}]`."
        for path in named
    ]


def test_a_manual_never_replaces_one_of_the_files(tmp_path):
    lab = harness_lab(tmp_path / "lab", 1)
    lab.write({"arms/harness/manual.md": "Other.\n"})
    lab.edit("arms/harness/arm.yaml", manual="manual.md")
    (problem,) = overwrites(loaded(lab), "AGENTS.md")
    assert "its manual would overwrite files/AGENTS.md" in problem


def test_files_are_in_a_runs_pins_and_the_list_of_parts_is_not(tmp_path):
    lab = harness_lab(tmp_path / "lab", 1)

    def seen():
        return pin_inputs(loaded(lab), {}).arms["harness"].seen

    before = seen()
    lab.edit("arms/harness/arm.yaml", parts=PARTS[:2])
    assert seen() == before
    lab.append("arms/harness/files/AGENTS.md", "More.\n")
    assert [name for name, pin in seen().items() if before[name] != pin] == ["`files` AGENTS.md"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_loses_a_section_keeps_its_encoding(tmp_path, encoding):
    settings = {"ablate": "harness", "ablation": {"leave_out": ["style"]}}
    lab = harness_lab(tmp_path / "lab", 1, everything=True, **settings)
    lab.write({"arms/harness/files/AGENTS.md": MANUAL.encode(encoding)})
    left = MANUAL.replace("## Style\n\nPrefer short words.\n\n", "")
    arm = loaded(lab).arms["harness-without-style"]
    assert arm.rewritten_bytes("AGENTS.md") == left.encode(encoding)


def test_each_derived_arm_lacks_its_part_and_nothing_else(tmp_path):
    names = ["style", "ship", "search", "format"]
    settings = {"ablate": "harness", "ablation": {"leave_out": names}}
    lab = harness_lab(tmp_path / "lab", 1, everything=True, **settings)
    crlf = MANUAL.replace("\n", "\r\n")
    lab.write({"arms/harness/files/AGENTS.md": crlf})
    campaign = loaded(lab)
    whole = campaign.arms["harness"]
    style, ship, search, hook = (campaign.arms[f"harness-without-{name}"] for name in names)

    gone = "## Style\r\n\r\nPrefer short words.\r\n\r\n"
    assert style.rewritten == {"AGENTS.md": crlf.replace(gone, "")}
    assert style.overlay == whole.overlay
    assert whole.overlay.entries.keys() - ship.overlay.entries == {".claude/skills/ship/SKILL.md"}
    assert (ship.spec.skills, style.spec.skills) == ([], ["ship"])
    assert [move.read for move in ship.spec.rehearsal.before] == ["CLAUDE.md"]
    assert search.spec.mcp == {}
    assert json.loads(search.rewritten[".mcp.json"]) == {"mcpServers": {"other": {}}}
    hooks = SETTINGS["hooks"] | {"PostToolUse": SETTINGS["hooks"]["PostToolUse"][1:]}
    assert json.loads(hook.rewritten[".claude/settings.json"]) == SETTINGS | {"hooks": hooks}
    pins = pin_inputs(campaign, {}).arms
    assert len({json.dumps(each.seen) for each in pins.values()}) == len(pins) == 6


@pytest.mark.parametrize("folder", [".claude/skills/ship", "kit/ship"])
def test_an_arm_without_a_skill_does_not_expect_it_wherever_it_lay(tmp_path, folder):
    lab = harness_lab(tmp_path / "lab", 1, ablate="harness", ablation={"leave_out": ["ship"]})
    for place in (folder, ".agents/skills/ship"):
        lab.write({f"arms/harness/files/{place}/SKILL.md": "Ship it.\n"})
    parts = [*PARTS, {"name": "ship", "paths": [f"/{folder}"], "loaded": "on-demand"}]
    lab.edit("arms/harness/arm.yaml", parts=parts, skills=["ship"])
    assert loaded(lab).arms["harness-without-ship"].spec.skills == []


def test_a_section_of_the_manual_can_be_left_out(tmp_path):
    lab = harness_lab(tmp_path / "lab", 1, ablate="guided", arms=["plain", "guided"])
    lab.set(ablation={"leave_out": ["a"]})
    lab.write({"arms/guided/manual.md": "## A\n1\n## B\n2\n"})
    lab.edit("arms/guided/arm.yaml", parts=[{"name": "a", "section": "A"}])
    assert loaded(lab).arms["guided-without-a"].manual == "## B\n2\n"


def test_a_skill_always_costs_its_description(tmp_path):
    arm = loaded(harness_lab(tmp_path / "lab", 1, everything=True)).arms["harness"]
    tokens = {
        part.name: part_tokens(arm, part, conventions_of("claude-code")) for part in arm.spec.parts
    }
    assert tokens["style"] == PartTokens(always=8, on_demand=0)
    assert tokens["ship"] == PartTokens(always=5, on_demand=15)
    assert tokens["guide"] == PartTokens(always=0, on_demand=4)
    assert tokens["search"] is None


def budgeted(root, ceiling, tasks=10, **more):
    budget = {"ceiling": ceiling}
    return harness_lab(root, tasks, ablate="harness", budget=budget, **more)


def test_each_task_and_repetition_runs_one_pair_of_opposite_halves(tmp_path):
    campaign = loaded(budgeted(tmp_path / "lab", 100, tasks=16, repetitions=2))
    names, cells = {part["name"] for part in PARTS}, ordered_cells(campaign.spec, campaign.arms_for)
    assert len(cells) == 16 * 2 * 4
    together = Counter()
    for _, own in groupby(cells, lambda cell: cell.set_of_arms):
        arms = [campaign.arms[cell.arm] for cell in own]
        one, other = ({*arm.left_out} for arm in arms if arm.is_ablation)
        assert (one | other, one & other) == (names, set())
        assert 1 <= len(one) <= 4
        together.update(pair for half in (one, other) for pair in combinations(sorted(half), 2))
    assert (len(together), set(together.values())) == (10, {16})


@pytest.mark.parametrize("regroup", [False, True])
def test_a_task_keeps_its_half_when_others_are_added_or_taken_out(tmp_path, regroup):
    lab, names = budgeted(tmp_path / "lab", 100, tasks=16), [f"task-{n}" for n in range(16)]
    lab.set(scenarios=names[5:])
    first = loaded(lab).ablation
    lab.write({"pins/lab.lock.json": json.dumps({"inputs": {"ablation": first.model_dump()}})})
    lab.set(scenarios=names[:-1])
    later = load_campaign(lab.root, "lab", regroup=regroup).ablation.halves
    assert later.items() > first.halves.items()
    assert set(Counter(later.values()).values()) == {2}


def test_the_halves_follow_the_seed(tmp_path):
    lab = budgeted(tmp_path / "lab", 100)
    first = loaded(lab).ablation.halves
    assert loaded(lab).ablation.halves == first
    lab.set(order_seed=1)
    assert loaded(lab).ablation.halves != first


@pytest.mark.parametrize("place", ["pins/lab.lock.json", "outputs/lab/latest/pins.lock.json"])
def test_a_campaign_that_left_out_one_part_at_a_time_goes_on_like_that(tmp_path, place):
    lab = budgeted(tmp_path / "lab", 100)
    choice = {"arm": "harness", "units": {"tone": ["tone"]}, "why": "Each is left out."}
    lab.write({place: json.dumps({"inputs": {"ablation": choice}})})
    assert loaded(lab).arms_for("task-0") == ["plain", "harness", "harness-without-tone"]


@pytest.mark.parametrize(
    ("tasks", "keys", "units"),
    [
        (10, {}, "layout, style, finishing, tone, releases"),
        (8, {}, "layout, style finishing, tone, releases"),
        (10, {"tone": {"needs": ["layout"]}}, "layout tone, style, finishing, releases"),
        (
            8,
            {"layout": {"group": "a"}, "tone": {"group": "a"}},
            "layout tone, style, finishing, releases",
        ),
    ],
)
def test_parts_stay_together_if_they_need_each_other_or_tasks_are_few(tmp_path, tasks, keys, units):
    lab = budgeted(tmp_path / "lab", 100, tasks)
    lab.edit("arms/harness/arm.yaml", parts=[part | keys.get(part["name"], {}) for part in PARTS])
    assert ", ".join(map(" ".join, loaded(lab).ablation.units.values())) == units


def test_a_group_can_be_left_out_by_name(tmp_path):
    lab = budgeted(tmp_path / "lab", 50, ablation={"leave_out": ["talk", "style"]})
    groups = ["code", "code", "code", "talk", "talk"]
    parts = [part | {"group": group} for part, group in zip(PARTS, groups, strict=True)]
    lab.edit("arms/harness/arm.yaml", parts=parts)
    assert loaded(lab).ablation.units == {"talk": ["tone", "releases"], "style": ["style"]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ablation": {"run_cost_usd": 2.6}}, "the budget does not pay for 40 runs"),
        ({"ablate": "harnes"}, "Did you mean `harness`?"),
        ({"ablate": "plain"}, "needs `role: harness` and `parts`"),
        ({"ablate": None, "ablation": {"run_cost_usd": 1}}, "goes with `ablate`"),
        ({"ablation": {"skip": ["stile"]}}, "Did you mean `style`?"),
        ({"ablation": {"skip": [part["name"] for part in PARTS]}}, "leaves no part to test"),
        ({"ablation": {"leave_out": ["stile"]}}, "Did you mean `style`?"),
        ({"ablation": {"leave_out": ["style", "style"]}}, "the same as an earlier one"),
    ],
)
def test_an_ablation_that_cannot_be_made_is_refused(tmp_path, settings, message):
    lab = budgeted(tmp_path / "lab", 100)
    lab.set(**settings)
    assert message in refusal(lab)
