import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from pinbench.drafts.draft import SHARED, Draft, File, Shelf, files_of, scenario_name
from pinbench.errors import RefusedError
from pinbench.spec.fields import Name
from pinbench.spec.folder import read_folder
from pinbench.spec.scenario import ScenarioSpec, StepSpec

SPEC = ScenarioSpec(
    format=1, version="1.10", origin="imported", steps=[StepSpec(prompt="1.md")], suites=[]
)
SEED = {
    "seed/a.txt": File(b"one\r\n"),
    "seed/bin/go": File(b"#!/bin/sh\n", "executable"),
    "seed/link": File(b"a.txt", "link"),
    "seed/none": File(b"", "empty-folder"),
}


def test_a_draft_reads_back_as_it_was_written(tmp_path):
    folder = Shelf(tmp_path).write(Draft("one", SPEC, SEED))
    assert files_of(read_folder(folder / "seed"), "seed") == SEED
    assert "version: '1.10'" in (folder / "scenario.yaml").read_text()


def test_seeds_share_a_file_until_none_has_it(tmp_path):
    shelf = Shelf(tmp_path)
    one, two = (shelf.write(Draft(name, SPEC, SEED)) for name in ("one", "two"))
    assert os.path.samefile(one / "seed/a.txt", two / "seed/a.txt")
    for name in ("one", "two"):
        shelf.write(Draft(name, SPEC, {"seed/b.txt": File(b"two")}))
    shelf.sweep()
    assert [path.read_bytes() for path in (shelf.folder / SHARED).glob("[0-9a-f]*")] == [b"two"]


def test_a_shared_file_that_was_edited_in_place_enters_no_new_seed(tmp_path):
    shelf = Shelf(tmp_path)
    edited = shelf.write(Draft("one", SPEC, SEED)) / "seed/a.txt"
    edited.chmod(0o644)
    edited.write_text("edited")
    assert (shelf.write(Draft("two", SPEC, SEED)) / "seed/a.txt").read_bytes() == b"one\r\n"


@pytest.mark.parametrize("path", ["../out", "/out", "seed/link/out", "seed/./link/out"])
def test_no_path_leads_out(tmp_path, path):
    with pytest.raises(RefusedError, match="leads out"):
        Shelf(tmp_path).write(Draft("one", SPEC, SEED | {path: File(b"")}))


@given(st.text(max_size=90))
def test_every_id_gets_a_valid_name_of_its_own(task):
    assert TypeAdapter(Name).validate_python(scenario_name(task))
    assert scenario_name(f"{task} a") != scenario_name(f"{task}+a")


def test_a_swap_that_is_cut_short_leaves_the_old_folder(tmp_path, monkeypatch):
    shelf, rename, renamed = Shelf(tmp_path), Path.rename, []
    folder = shelf.write(Draft("one", SPEC, SEED))

    def interrupted_once(source, target):
        renamed.append(source)
        if len(renamed) == 2:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        shelf.write(Draft("one", SPEC, {"seed/b.txt": File(b"two")}))
    assert files_of(read_folder(folder / "seed"), "seed") == SEED
