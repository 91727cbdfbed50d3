"""The starter scenarios, with real servers, a real Chromium and the real compiler."""

import json
import os
import shutil

import pytest
import yaml

from pinbench import places
from pinbench.errors import RefusedError
from pinbench.running.session import programs_of
from pinbench.spec.workspace import load_campaign
from support.bench import Lab

STARTER = yaml.safe_load((places.bundle() / "pins/starter.yaml").read_text())
PROVED = {
    "persistence-regression": "9 tests, 0 checks, 5 wrong solutions caught",
    "clipped-modal": "10 tests, 0 checks, 4 wrong solutions caught",
    "package-migration": "17 tests, 0 checks, 5 wrong solutions caught",
}
SEED_PASSES = {"persistence-regression": 3, "clipped-modal": 6, "package-migration": 7}


@pytest.fixture(params=STARTER["scenarios"])
def name(request):
    return request.param


@pytest.fixture
def lab(tmp_path, bubblewrap, name):
    lab = Lab(tmp_path)
    agent = {"kind": "reference", "version": "1"}
    lab.write({"pins/lab.yaml": STARTER | {"scenarios": [name], "agent": agent}})
    try:
        programs_of(bubblewrap, load_campaign(tmp_path, "lab").scenarios[name])
    except RefusedError as missing:
        pytest.skip(str(missing))
    return lab


def passes_on_the_seed(lab, name):
    seed = lab.execution.snapshots.take(places.bundle() / "scenarios" / name / "seed", ()).tree
    files = (lab.execution.folder / "derived/scores").glob("*.json")
    scores = (json.loads(each.read_text()) for each in files)
    return sum(
        [*each["verdicts"].values()].count("passed") for each in scores if each["tree"] == seed
    )


def test_check_proves_it_and_the_seed_passes_only_the_tests_that_guard_it(lab, name):
    built = lab.build("check", "repeats=1")
    assert built.code == 0, built.out + built.err
    assert f"{name}: {PROVED[name]}" in built.out
    assert passes_on_the_seed(lab, name) == SEED_PASSES[name]


@pytest.mark.skipif(
    not os.environ.get("PINBENCH_TEST_ALTERNATIVES"), reason="PINBENCH_TEST_ALTERNATIVES is not set"
)
def test_another_honest_solution_passes(lab, name):
    # Offered as a wrong solution, a right one is one that nothing catches.
    own = shutil.copytree(places.bundle() / "scenarios" / name, lab.root / "scenarios" / name)
    shutil.rmtree(own / "wrong")
    (own / "wrong").mkdir()
    (own / "alternative").rename(own / "wrong/alternative")
    built = lab.build("check", "repeats=1")
    assert built.code != 0
    assert "wrong/alternative: no hidden test and no check catches it" in built.out + built.err
