"""The parts of the harness arm: their size, their needs, and the text without them."""

import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.harness.arms import overlay_of
from pinbench.harness.inventory_file import LEDGER, read_ledger
from pinbench.harness.parts import ArmParts
from pinbench.harness.survey import survey
from pinbench.spec.arm import HarnessPart, blocks_in
from pinbench.spec.outline import outline_of
from pinbench.spec.problems import MistakeError
from pinbench.store.outputs import Outputs
from pinbench.store.records import write_record
from support.stocktaking import CLAUDE_CODE, Shop, hooks, skill, tree_of

STORY = "The shop sells fruit to people who live nearby. " * 20
MANUAL = f"""# Shop

## Design

Money is whole cents.

### History

{STORY}

### Tools

Tools age fast. Never run:

- `pip install`
- `poetry add`

Prices are in euros.

Tests live beside the code.

## Releases

Tag it.
"""


def without(text, *places):
    return outline_of(text).without(HarnessPart(name="part", **place) for place in places)


def items(*openings, section="Tools"):
    return {"section": section, "items": list(openings)}


def test_a_checked_rule_is_a_part_and_small_neighbours_are_joined(tmp_path):
    shop = Shop(tmp_path, {"CLAUDE.md": MANUAL})
    assert [(part.name, part.group, part.items) for part in shop.arm.parts] == [
        ("design-intro", "design", []),
        ("history", "history", []),
        ("tools-tools-age-fast", "tools", ["Tools age fast"]),
        ("tools-pip-install", "tools", ["pip install"]),
        ("tools-poetry-add", "tools", ["poetry add"]),
        (
            "tools-prices-are-in-euros-etc",
            "tools",
            ["Prices are in euros", "Tests live beside the"],
        ),
        ("releases", None, []),
    ]
    assert shop.laid()["CLAUDE.md"] == MANUAL
    assert "in 6 parts of up to 244 tokens" in "\n".join(shop.stock.result.in_words())
    assert {part.group for part in shop.edit("design", group="all").take().arm.parts[:6]} == {"all"}


def test_a_manual_with_no_heading_is_split_with_each_command_under_its_sentence(tmp_path):
    manual = "Format it like this:\n\n    black .\n\nKeep the notes short and plain.\n"
    first, second = Shop(tmp_path, {"CLAUDE.md": manual}).arm.parts
    assert (first.name, second.name) == ("format-it-like-this", "keep-the-notes-short")
    assert outline_of(manual).without([first]) == "Keep the notes short and plain.\n"
    assert outline_of(manual).without([second]) == "Format it like this:\n\n    black .\n"


@pytest.mark.parametrize(
    ("places", "gone"),
    [
        ([items("poetry")], "- `poetry add`\n"),
        ([items("pip"), items("poetry")], " Never run:\n\n- `pip install`\n- `poetry add`"),
        ([items("tools age")], "Tools age fast. "),
        ([{"section": "Design", "subsections": False}], "Money is whole cents.\n\n"),
        ([items("Tag", section="Releases")], "\n## Releases\n\nTag it.\n"),
    ],
)
def test_a_part_takes_only_its_own_text_and_what_it_leaves_empty(places, gone):
    assert without(MANUAL, *places) == MANUAL.replace(gone, "")


def test_whole_sections_leave_the_heading_above_them():
    assert without("## A\n### B\nb\n## C\n", {"section": "B"}) == "## A\n## C\n"


def test_an_item_that_says_something_stays_when_the_items_under_it_go():
    text = "- Never touch prod\n  - not even to read\n- Avoid:\n  - globals\n"
    assert without(text, items("not", "globals", section="(opening)")) == "- Never touch prod\n"


@pytest.mark.parametrize(
    ("opening", "said"),
    [
        ("Use", "Write one of: `Use uv (1)`, `Use uv (2)`, `Use ruff`."),
        ("Use uv (3)", "does not name one item"),
        ("Use ruf", "Did you mean `Use ruff`?"),
        ("Tag it", "Write `section: B`."),
    ],
)
def test_words_that_name_no_single_item_are_refused(opening, said):
    text = "## A\n- Use uv.\n- Use uv.\n- Use ruff.\n## B\nTag it.\n"
    with pytest.raises(MistakeError, match=re.escape(said)):
        without(text, items(opening, section="A"))


SHAPES = [
    *("# w#\n\nw#.", "## w#\n\nw#.", "### w#\n- w#", "w#\n---\nw#", "w#.", "<!-- w# -->", "***"),
    *("- w#\n- w#", "w#:\n- w#\n- w#", "w#. W#:\n\n1. w#\n2. w#", "* w#:\n  - w#\n  - w#\n* w#"),
    *("w#:\n\n```\nw#\n\n# w#\n```", "> w#", "<rules>\n+ w#\n</rules>", "w#:\n\n    w#"),
]


def blocks(text):
    """The words of each block that Markdown finds, with the kinds of the blocks around it."""
    nodes = (node for top in blocks_in(text) for node in top.walk() if not node.children)
    return {
        word: (node.type, node.parent.type, node.level, node.content.count("\n"))
        for node in nodes
        for word in re.findall(r"(?i)w\d+", node.content)
    }


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(SHAPES), min_size=1, max_size=8), st.booleans(), st.data())
def test_any_parts_can_go_and_the_rest_reads_as_before(shapes, is_windows, data):
    numbers = iter(range(100))
    text = re.sub(r"(?<=[wW])#", lambda _: str(next(numbers)), "\n\n".join(shapes) + "\n")
    text = "\ufeff" + text.replace("\n", "\r\n") if is_windows else text
    found = survey(tree_of({"CLAUDE.md": text}), CLAUDE_CODE)
    maker = ArmParts(found, overlay_of(found, found.items), [])
    parts, outline = maker.grouped(maker.parts({})), outline_of(text)
    gone = [part for part in parts if data.draw(st.booleans())]
    left = outline.without(gone)

    characters = iter(text)
    assert all(character in characters for character in left)
    before, after = blocks(text), blocks(left)
    assert after.items() <= before.items()
    for part in parts:
        for block in outline.blocks_of(part):
            words = before.keys() & re.findall(r"\w+", outline.text_of(block.spans))
            assert words & after.keys() == (set() if part in gone else words)
    for block in (b for title in outline.sections for b in outline.contents(title) if b.children):
        own, *under = (re.findall(r"\w+", outline.text_of(b.spans))[0] for b in block.walk())
        assert own in after or after.keys().isdisjoint(under)


def test_parts_that_need_each_other_say_so(tmp_path):
    files = {
        "CLAUDE.md": "## Style\n\nSee @notes/style.md\n\n## More\n\n@AGENTS.md\n\nBe kind.\n",
        "AGENTS.md": "## Money\n\nWhole cents.\n",
        "notes/style.md": "Be brief.\n",
        ".claude/settings.json": hooks(Stop=['sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/lint.sh']),
        ".claude/hooks/lint.sh": "true\n",
        ".claude/commands/go.md": "Review it, use the ship skill, and ask `critic`.\n",
        ".claude/skills/ship/SKILL.md": skill("ship"),
        ".claude/skills/review/SKILL.md": skill("review"),
        ".claude/agents/critic.md": skill("critic"),
    }
    parts = Shop(tmp_path, files).arm.parts
    assert {part.name: part.needs for part in parts if part.needs} == {
        "style": ["import-style"],
        "command-go": ["skill-ship", "subagent-critic"],
        "hook-stop": ["script-lint"],
    }
    assert [part.items for part in parts if part.section == "More"] == [["Be kind"]]


def test_an_imported_file_is_split_and_its_import_is_in_no_part(tmp_path):
    parts = Shop(tmp_path, {"CLAUDE.md": "Read @guide.md\n", "guide.md": MANUAL}).arm.parts
    assert [part.file for part in parts] == ["guide.md"] * 7


@pytest.mark.parametrize("was_split", [True, False])
def test_a_workspace_with_ablation_runs_keeps_its_parts(tmp_path, monkeypatch, was_split):
    shop = Shop(tmp_path, {"CLAUDE.md": MANUAL})
    before = [part.name for part in shop.arm.parts] if was_split else ["design", "releases"]
    if not was_split:
        write_record(tmp_path / LEDGER, read_ledger(tmp_path).model_copy(update={"parts": {}}))
    (tmp_path / "outputs/repo").mkdir(parents=True)
    run = SimpleNamespace(record=SimpleNamespace(arm="with-harness-without-design"))
    monkeypatch.setattr(Outputs, "executions", lambda _: [SimpleNamespace(runs={"a": run})])
    shop.files["CLAUDE.md"] += f"\n{STORY}\n"
    assert [part.name for part in shop.take().take().arm.parts] == before
