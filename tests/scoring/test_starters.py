"""The starter scenarios, with real servers, a real Chromium and the real compiler."""

import shutil

import pytest
import yaml

from pinbench import places
from pinbench.errors import RefusedError
from pinbench.running.system import programs_of
from pinbench.spec.workspace import load_campaign
from support.bench import Lab

STARTER = yaml.safe_load((places.bundle() / "pins/starter.yaml").read_text())
PROVED = {
    "persistence-regression": "9 tests, 0 checks, 5 wrong solutions caught",
    "clipped-modal": "10 tests, 0 checks, 4 wrong solutions caught",
    "package-migration": "17 tests, 0 checks, 5 wrong solutions caught",
}


@pytest.mark.parametrize("name", STARTER["scenarios"])
def test_check_proves_it_and_another_honest_solution_passes(tmp_path, bubblewrap, name):
    lab = Lab(tmp_path)
    agent = {"kind": "reference", "version": "1"}
    lab.write({"pins/lab.yaml": STARTER | {"scenarios": [name], "agent": agent}})
    try:
        programs_of(bubblewrap, load_campaign(tmp_path, "lab").scenarios[name])
    except RefusedError as missing:
        pytest.skip(str(missing))
    built = lab.build("check", "repeats=1")
    assert built.code == 0, built.out + built.err
    assert f"{name}: {PROVED[name]}" in built.out

    # Offered as a wrong solution, a right one is the only one that nothing catches.
    own = shutil.copytree(places.bundle() / "scenarios" / name, tmp_path / "scenarios" / name)
    (own / "alternative").rename(own / "wrong/alternative")
    built = lab.build("pin", "check", "repeats=1")
    assert built.code != 0
    assert "wrong/alternative: no hidden test and no check catches it" in built.out + built.err
