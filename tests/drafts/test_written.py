from dataclasses import replace

import pytest

from pinbench.drafts.draft import Draft, File, Shelf
from pinbench.drafts.written import EditedError, write_unless_edited
from pinbench.mining.fairness import Flag, keep_findings
from pinbench.spec.scenario import ScenarioSpec, StepSpec, WithheldLine

SPEC = ScenarioSpec(
    format=1, version="1", origin="mined", steps=[StepSpec(prompt="prompt.md")], suites=[]
)
OLD = Draft("one", SPEC, {"seed/link": File(b"a", "link"), "reference/1/a": File(b"old")})
NEW = replace(OLD, files={**OLD.files, "reference/1/a": File(b"new")})


def test_a_folder_that_only_tools_have_touched_is_replaced(tmp_path):
    write_unless_edited(tmp_path, OLD)
    flags, lines = [Flag(kind="stale", text="Stale")], [WithheldLine(line="- a: " * 50)]
    keep_findings(folder := tmp_path / "scenarios/one", flags, "", lines)
    (folder / "seed/.DS_Store").write_text("")
    write_unless_edited(tmp_path, NEW)
    assert (folder / "reference/1/a").read_text() == "new"


@pytest.mark.parametrize("path", ["scenario.yaml", "reference/1/a", "NOTES.md"])
def test_an_edit_outlasts_the_same_draft_and_refuses_another(tmp_path, path):
    write_unless_edited(tmp_path, OLD)
    with (edited := tmp_path / "scenarios/one" / path).open("a") as file:
        file.write("# Mine.\n")
    write_unless_edited(tmp_path, OLD)
    with pytest.raises(EditedError, match="scenarios/one/ was edited"):
        write_unless_edited(tmp_path, NEW)
    assert edited.read_text().endswith("# Mine.\n")


def test_an_earlier_releases_folder_counts_as_edited_until_a_draft_matches_it(tmp_path):
    folder = Shelf(tmp_path).write(OLD)
    with pytest.raises(EditedError, match="may have been edited"):
        write_unless_edited(tmp_path, NEW)
    write_unless_edited(tmp_path, OLD)
    write_unless_edited(tmp_path, NEW)
    assert (folder / "reference/1/a").read_text() == "new"
