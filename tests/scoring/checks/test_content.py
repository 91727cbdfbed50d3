import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.scoring.checks.kinds import run_check
from pinbench.spec.checks import ContentCheck
from pinbench.spec.text import match_groups
from support.step_views import places, step

CHECK = ContentCheck(
    name="noted",
    kind="content",
    groups=[["whole day", "whole-day", "whole days"], ["changed", "replace"]],
    steps=[1],
)
RECORD = "Whole days: changed.\n"


def verdicts(view):
    return tuple(run_check(CHECK, view, rules).passed for rules in ("v1", "v2"))


@pytest.mark.parametrize(
    ("text", "v1", "v2"),
    [
        ("WHOLE \t DAYS only\n\n\nThat has Changed", True, True),
        ("// whole-day rule (changed)", True, True),
        ("Whole-day bookings are unchanged", True, False),
        ("whole_day whole days_ changed", True, False),
        ("whole days unchanged, then changed", True, True),
        ("whole days inchangéchanged", True, False),
        ("We changed the whole\n  day rule", True, False),
        ("whole days", False, False),
        (RECORD.encode("utf-16"), True, True),
        (b"\xef\xbb\xbfwhole days\r\n\xffchanged\r\n", True, True),
        (b"\0" + RECORD.encode(), False, False),
        pytest.param(RECORD + "x" * (2 << 20), False, False, id="too large"),
    ],
)
def test_v1_matches_substrings_and_v2_whole_words_on_one_line(text, v1, v2):
    assert verdicts(step({"NOTES.md": text})) == (v1, v2)


def test_findings_say_where_each_group_matched_and_are_no_violations():
    view = step(
        {"a.md": "old\r\nchanged\r\n\r\nwhole day\r\n"},
        before={"a.md": "old\n"},
        messages=["Start", "Replace\n\nwhole days"],
    )
    result = run_check(CHECK, view, "v2")
    assert places(result) == [
        ("(commit message 2)", 1),
        ("(commit message 2)", 3),
        ("a.md", 2),
        ("a.md", 4),
    ]
    assert (result.findings[2].message, result.violations) == ("has `changed`", 0)


def test_the_groups_must_meet_in_one_place():
    view = step({"a.md": "whole days", "b.md": "changed"}, messages=["whole days", "changed"])
    assert verdicts(view) == (False, False)


@pytest.mark.parametrize(
    "after",
    [
        {"a.md": RECORD + "old\nmore\n"},
        {"a.md": "old\n\t" + RECORD.replace("\n", "\r\n")},
        {"archive/b.md": RECORD + "old\n"},
        {"archive/b.md": RECORD + "edited on the way\n"},
        {"a.md": "old\n", "b.md": RECORD},
        {"a.md": RECORD + "old\n", "copy.md": RECORD + "old\n"},
    ],
)
def test_text_that_was_there_is_not_new_wherever_it_goes(after):
    assert verdicts(step(after, before={"a.md": RECORD + "old\n"})) == (False, False)


def test_a_record_added_to_a_renamed_file_counts():
    assert verdicts(step({"b.md": "old\n" + RECORD}, before={"a.md": "old\n"})) == (True, True)


def test_a_phrase_does_not_span_an_old_line():
    view = step({"a.md": "changed whole\nold\nday\n"}, before={"a.md": "old\n"})
    assert verdicts(view) == (False, False)


def test_a_templates_line_counts_only_under_v1():
    setup = {"templates/record.md": "<!-- Replace this -->\n"}
    after = {**setup, "records/1.md": "  <!-- replace this -->\nWe rent whole days.\n"}
    assert verdicts(step(after, setup=setup)) == (True, False)


def test_a_line_of_the_seed_is_no_template_though_the_setup_edited_its_file():
    seed, setup = {"README.md": "changed\n"}, {"README.md": "changed\nUse the harness.\n"}
    view = step({**setup, "a.md": "whole days\nchanged\n"}, seed=seed, setup=setup)
    assert verdicts(view) == (True, True)


@given(
    st.lists(st.text("aß B_-", max_size=6), max_size=4), st.text("as b-", min_size=1, max_size=3)
)
def test_what_matches_as_whole_words_matches_as_substrings(lines, phrase):
    """The refusal of a check that its prompt satisfies rests on this."""
    groups = [[phrase if phrase.strip() else "a"]]
    words, substrings = (
        match_groups(groups, enumerate(lines, 1), whole_words=whole) for whole in (True, False)
    )
    assert words is None or substrings[0].line <= words[0].line
