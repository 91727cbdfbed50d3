"""A task's runs get the harness without the lines that tell its fix."""

import pytest

from pinbench.drafts.draft import File
from pinbench.mining.change import Fix
from pinbench.mining.fairness import UnfairError
from pinbench.mining.withholding import Versions, withheld_lines
from pinbench.spec.withheld import file_without_lines, without_lines
from support.bench import Lab
from support.commits import change_of

CODE = "def split_route(path):\n    return [part for part in path.split('/') if part]\n"
OLD = (
    "# Rules\n\n- Run the tests before you stop.\n- A path is split once, at each of its slashes.\n"
)
OWN = OLD.replace("slashes.", "slashes, dropping empties.") + "\n## Empties\n\nThey fold away.\n"
LATER = "\n## Style\n\n- Use tabs.\n- Never inline\n  `split_route`.\n"


def withheld(folder, before, after, today):
    fix = Fix(change_of(folder, {"route.py": ""}, {"route.py": CODE}))
    trees = ({p: File(t.encode()) for p, t in each.items()} for each in (before, after, today))
    return withheld_lines(Versions(*trees), fix)


def test_what_the_commit_and_later_ones_wrote_about_it_goes_and_the_rest_stays(tmp_path):
    today = f"{OWN}\nEven at the end.\n{LATER}"
    lines = withheld(tmp_path, *({"AGENTS.md": text} for text in (OLD, OWN, today)))
    assert without_lines(today, lines).split() == f"{OLD}## Style - Use tabs.".split()
    for encoding in ("utf-8-sig", "utf-16"):
        content = file_without_lines(today.replace("\n", "\r\n").encode(encoding), lines)
        assert content.decode(encoding) == without_lines(today, lines).replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("before", "today", "why"),
    [
        ({}, {".claude/check.sh": "grep split_route"}, "taken out of .claude/check.sh"),
        ({}, {"SKILL.md": "---\ndescription: On split_route\n---\n"}, "taken out of SKILL.md"),
        ({"plan.md": CODE}, {"plan.md": CODE}, "before the commit"),
    ],
)
def test_a_task_whose_fix_cannot_be_taken_out_is_dropped(tmp_path, before, today, why):
    with pytest.raises(UnfairError, match="the harness holds its fix") as raised:
        withheld(tmp_path, before, before, today)
    assert why in raised.value.detail


def test_every_arm_with_the_text_goes_without_it_and_only_that_tasks_runs_are_new(
    tmp_path, bubblewrap
):
    secret = "- Fold empties, as .claude/skills/fold/SKILL.md says."
    manual = f"## One\n\n{secret}\n- Be brief.\n\n## Two\n\nUse tabs.\n"
    parts = [
        {"name": name.lower(), "section": name, "file": "AGENTS.md"} for name in ("One", "Two")
    ]
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "own", "copy"], ablate="own")
    lab.set(ablation={"leave_out": ["two"]})
    lab.write(
        {
            "agent/run.sh": "cat *.md > seen.txt; echo Done.\n",
            "arms/own/arm.yaml": {"format": 1, "role": "harness", "files": "f", "parts": parts},
            "arms/own/f/AGENTS.md": manual,
            "arms/copy/arm.yaml": {"format": 1, "role": "control", "controls": "own", "files": "f"},
            "arms/copy/f/PROJECT_RULES.md": manual.replace(".claude/", "project-notes/claude/"),
        }
    )
    lab.edit("scenarios/single/scenario.yaml", withheld=[{"line": secret}])
    lab.campaign()
    seen = [lab.read("seen.txt", run=run).decode() for run in lab.execution.runs.values()]
    assert sorted(("Fold" in text, "brief" in text, "tabs" in text) for text in seen)[-3:] == [
        (False, True, False),
        (False, True, True),
        (False, True, True),
    ]
    lab.edit("scenarios/single/scenario.yaml", withheld=[])
    assert "scenarios/single: `withheld`" in lab.build("plan").err
