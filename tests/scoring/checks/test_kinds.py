"""The checks that need no sandbox."""

import os
from dataclasses import fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.scoring.checks.files import StepView, TreeFiles
from pinbench.scoring.checks.kinds import READS, READS_RULES, VERSIONS, run_check
from pinbench.spec.checks import AstCheck, ContentCheck, DependenciesCheck, Region, UnchangedCheck
from pinbench.spec.text import match_groups
from pinbench.store.snapshots import Snapshots
from support.step_views import places, step

CHECKS = [
    ContentCheck(name="a", kind="content", groups=[["throw"]], steps=[1]),
    UnchangedCheck(name="b", kind="unchanged", regions=[Region(file="x", lines=[1, 1])], steps=[1]),
    DependenciesCheck(name="c", kind="dependencies", steps=[1]),
    AstCheck(name="d", kind="ast", rules=["throw"], under="./src/domain/", steps=[1]),
]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.kind)
def test_a_check_reads_exactly_what_it_declares(check):
    view = step({"src/domain/a.ts": "throw 1", "x": "new"}, seed={"x": "old"})
    read = set()

    class Watched:
        def __getattr__(self, name):
            read.add(name)
            return getattr(view, name)

    result = run_check(check, Watched(), "v2")
    assert read == READS[check.kind] <= {field.name for field in fields(StepView)}
    assert check.kind in VERSIONS
    assert check.kind in READS_RULES or result == run_check(check, view, "v1")


def test_ast_counts_its_own_rules_in_the_agents_sources_under_its_folder():
    counted = ["a.ts", "deep/b.tsx", "c.mts", "d.cts", "latest/contest.ts"]
    skipped = ["a.test.ts", "a.spec.tsx", "a.d.ts", "a.d.mts", "tests/a.ts", "a.js", "harness.ts"]
    paths = [*(f"src/domain/{name}" for name in counted + skipped), "src/domain2/a.ts"]
    code = dict.fromkeys(paths, "Date.now();\nthrow 1;")
    result = run_check(CHECKS[3], step(code, seed=code, harness={"src/domain/harness.ts"}), "v2")
    assert places(result) == [(f"src/domain/{name}", 2) for name in sorted(counted)]
    assert (result.passed, result.violations) == (False, 5)


@pytest.mark.parametrize("code", [" " * (3 << 20), "a<b, " * 400 + "c"], ids=["large", "tangled"])
def test_a_source_that_cannot_be_read_is_a_violation(code):
    result = run_check(CHECKS[3], step({"src/domain/a.ts": code}), "v2")
    assert [finding.rule for finding in result.findings] == ["unreadable"]


def test_a_snapshot_is_read_without_its_links_or_its_unchanged_files(tmp_path, monkeypatch):
    snapshots, project = Snapshots(tmp_path / "store"), tmp_path / "project"
    project.mkdir()
    (project / "old").write_text("throw")
    before = TreeFiles(snapshots, snapshots.take(project, ()).tree)
    (project / os.fsdecode(b"new\xff")).write_text("\nthrow")
    (project / "link").symlink_to("throw")
    after = TreeFiles(snapshots, snapshots.take(project, ()).tree)
    assert (len(after), "link" in after, after["old"]) == (2, False, b"throw")

    loaded, load = [], snapshots.objects.blob
    monkeypatch.setattr(snapshots.objects, "blob", lambda blob: loaded.append(blob) or load(blob))
    view = StepView(before, before, before, after, [], lambda _: False)
    result = run_check(CHECKS[0], view, "v2")
    assert places(result) == [("new\\xff", 2)]
    assert result.model_validate_json(result.model_dump_json()) == result
    assert after.blobs["old"] not in loaded


CONTENT = ContentCheck(
    name="noted",
    kind="content",
    groups=[["whole day", "whole-day", "whole days"], ["changed", "replace"]],
    steps=[1],
)
RECORD = "Whole days: changed.\n"


def verdicts(view):
    return tuple(run_check(CONTENT, view, rules).passed for rules in ("v1", "v2"))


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
    result = run_check(CONTENT, view, "v2")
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


VAT = {"vat.ts": "top\none\n\n  two\nthree\nend\n"}
UNCHANGED = UnchangedCheck(
    name="vat", kind="unchanged", regions=[Region(file="./vat.ts", lines=[2, 5])], steps=[1]
)


@pytest.mark.parametrize(
    ("after", "lost"),
    [
        (VAT, None),
        ({"vat.ts": "new\nnew\none\n  two\nthree"}, None),
        ({"vat.ts": "one\n// Meant so.\n  two\nthree\n"}, None),
        ({"vat.ts": "\ufeffone \r\n  two\r\nthree\r\n"}, None),
        ({"vat.ts": "one\n  two!\nthree\n"}, 4),
        ({"vat.ts": "one\ntwo\nthree\n"}, 4),
        ({"vat.ts": "// one\n  two\nthree\n"}, 2),
        ({"vat.ts": "one\nthree\n  two\n"}, 5),
        ({"vat.ts": b"\0"}, 2),
        ({"moved.ts": VAT["vat.ts"]}, 2),
    ],
)
def test_the_lines_must_stand_in_order_in_the_same_file(after, lost):
    result = run_check(UNCHANGED, step(after, seed=VAT), "v2")
    assert places(result) == ([("vat.ts", lost)] if lost else [])
    assert (result.passed, result.violations) == (lost is None, 0)
