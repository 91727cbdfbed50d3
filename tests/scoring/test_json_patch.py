"""The bundled scenario json-patch, scored by the real runner."""

import shutil

import pytest
import yaml

from pinbench import places
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount
from pinbench.spec.scenario import ScenarioSpec

ROOT = places.bundle() / "scenarios" / "json-patch"
SPEC = ScenarioSpec(**yaml.safe_load((ROOT / "scenario.yaml").read_text()))
SUITES = {suite.name: suite for suite in SPEC.suites}
SIZES = {"pointer": 12, "patch": 91, "merge-patch": 15, "create-patch": 30}

# Each wrong solution, a suite that catches it, and how many of that suite's tests it fails.
CAUGHT = {
    "any-number-is-an-index": ("patch", 5),
    "diff-by-position": ("create-patch", 12),
    "diff-resends-everything": ("create-patch", 26),
    "equality-by-text": ("patch", 2),
    "escapes-in-wrong-order": ("pointer", 1),
    "inherited-members": ("pointer", 1),
    "merge-in-place": ("merge-patch", 13),
    "merge-keeps-new-nulls": ("merge-patch", 3),
}


def snapshot(bench, step, *more):
    folder = bench.write({})
    for layer in [ROOT / "seed", *(ROOT / f"reference/{n + 1}" for n in range(step)), *more]:
        shutil.copytree(layer, folder, dirs_exist_ok=True)
    return folder


def failures(bench, name, workspace):
    suite = SUITES[name]
    packages = suite.kit and bench.kit(suite.kit, "/opt/suite-tools").root / "node_modules"
    run = bench.run(suite, ROOT / suite.path, workspace, packages=packages)
    assert (len(run.verdicts), run.faults, run.flags) == (SIZES[name], [], [])
    return sum(verdict != "passed" for verdict in run.verdicts.values())


@pytest.mark.parametrize("name", SUITES)
def test_the_reference_passes_at_the_step_that_asks_for_it_and_at_the_end(bench, name):
    for step in {SUITES[name].after[0], len(SPEC.steps)}:
        assert failures(bench, name, snapshot(bench, step)) == 0, step


@pytest.mark.parametrize("name", SUITES)
def test_nothing_passes_before_the_step_that_asks_for_it(bench, name):
    assert failures(bench, name, snapshot(bench, SUITES[name].after[0] - 1)) == SIZES[name]


def test_code_that_always_throws_passes_no_test_of_an_error(bench):
    code = "const no = () => { throw new Error() }; export { no as applyPatch };"
    workspace = snapshot(bench, 0, bench.write({"src/index.ts": code}))
    assert failures(bench, "patch", workspace) == SIZES["patch"]


@pytest.mark.parametrize("wrong", sorted(path.name for path in (ROOT / "wrong").iterdir()))
def test_each_wrong_solution_is_caught(bench, wrong):
    name, failed = CAUGHT[wrong]
    assert failures(bench, name, snapshot(bench, 5, ROOT / "wrong" / wrong)) == failed


def test_the_projects_own_tests_run_offline(bench):
    mount = Mount(snapshot(bench, 5), WORKSPACE, writable=True)
    result = capture(bench.sandbox, Command(["npm", "test"], mounts=[mount]))
    assert result.exit.succeeded
    assert " pass 13\n" in result.stdout
