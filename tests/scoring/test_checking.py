from types import SimpleNamespace

import pytest

from pinbench.scoring.checking import run_command
from pinbench.scoring.checks.files import StepView
from pinbench.spec.checks import CommandCheck

SEED = {"old.py": b"pass\n"}


@pytest.mark.parametrize(
    "after", [{}, {**SEED, "ruff.toml": b""}], ids=["a removal", "new settings"]
)
def test_a_command_that_takes_files_is_not_started_with_none(after):
    check = CommandCheck(name="black", kind="command", run=["black", "{files}"])
    view = StepView(SEED, SEED, SEED, after, [], is_harness_file=lambda path: False)
    result, _ = run_command(SimpleNamespace(context=None), "task", check, "seed", view)
    assert (result.passed, result.violations) == (True, 0)
