import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.bench import Lab
from support.suite_runs import pinbench


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab.one_run(tmp_path_factory.mktemp("cli") / "lab")
    built = lab.command("campaign", "spend=yes", "-n", "2")
    assert built.code == 0
    assert "1 of 1 run done, 0.40 EUR spent" in built.err
    assert "\x1b" not in built.out + built.err
    assert f"Report: {lab.latest / 'report.md'}" in built.out
    return lab


def test_checkout_writes_the_chosen_step(lab, tmp_path):
    for step, names in ((0, ""), (1, "tide visit-1"), (None, "boat tide visit-1 visit-2")):
        chosen = [] if step is None else ["--step", str(step)]
        folder = tmp_path / str(step)
        assert pinbench(lab.root, "checkout", lab.row["run"][-8:], folder, *chosen).code == 0
        assert sorted(path.name for path in folder.iterdir()) == ["README.md", *names.split()]


def test_checkout_takes_a_runs_folder(lab, tmp_path):
    assert pinbench(lab.root, "checkout", lab.run.folder, tmp_path / "new").code == 0
    assert (tmp_path / "new/visit-2").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["checkout", "nobody", "new"], "No run is called 'nobody'"),
        (["checkout", "double", "new", "--step", "3"], "has steps 0 to 2"),
        (["checkout", "double", "."], "is in the way"),
        (["campaign", "lab"], "Try: pins=lab"),
        (["campaign", "-n", "0"], "-n"),
        (["campain"], "campaign"),
    ],
)
def test_misuse_exits_2_with_a_message(lab, words, message):
    built = pinbench(lab.root, *words)
    assert built.code == 2
    assert message in built.err


def test_doctor_finds_a_sound_workspace_ready_and_names_a_mismatch(lab, tmp_path):
    sound = pinbench(lab.root, "doctor", "--json")
    assert (sound.code, json.loads(sound.out)["ready"]) == (0, True)
    edited = lab.copy(tmp_path / "lab")
    edited.append("agent/run.sh", "true\n")
    built = pinbench(edited.root, "doctor")
    assert built.code == 1
    assert "agent.files" in built.out


def test_init_overwrites_nothing_and_plain_doit_works_in_what_it_made(tmp_path):
    assert pinbench(tmp_path, "init", "w").code == 0
    (tmp_path / "w/pins/demo.yaml").write_text("mine")
    again = pinbench(tmp_path, "init", "w")
    assert (again.code, (tmp_path / "w/pins/demo.yaml").read_text()) == (2, "mine")

    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    (tmp_path / "w/dodo.py").rename(lab.root / "dodo.py")
    doit = [Path(sys.executable).with_name("doit"), "-n", "2", "campaign", "spend=yes"]
    subprocess.run(doit, cwd=lab.root, check=True)
    assert lab.row["passed"] == 1
    assert not list(lab.root.glob(".doit*"))


def test_an_empty_folder_points_to_init(tmp_path):
    built = pinbench(tmp_path, "campaign")
    assert built.code == 2
    assert "pinbench init" in built.err
