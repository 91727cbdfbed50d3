"""`check`: proving a scenario before money is spent on it."""

from pinbench.errors import count
from pinbench.scoring.calibration import calibrate, reference_trees
from pinbench.scoring.scores import Scores
from pinbench.spec.loaded import Scenario


def faults_of(scores: Scores, scenario: Scenario) -> list[str]:
    """Why the scenario cannot be trusted to tell a right solution from none."""
    calibration = calibrate(scores, scenario)
    trees = reference_trees(scores.bench, scenario)
    faults = list(calibration.warnings)
    for suite in scenario.spec.suites:
        for step in suite.after:
            score = scores.of(scenario, suite, trees[step])
            if failed := sorted(calibration.counted[suite.name] - score.passed):
                faults.append(
                    f"scenarios/{scenario.name}/{suite.path}: after step {step} the reference "
                    f"solution fails {count(len(failed), 'test')} (the first is {failed[0]})."
                )
    if calibration.passed_on_seed == calibration.counted:
        faults.append(f"scenarios/{scenario.name}: the seed already passes every hidden test.")
    return faults
