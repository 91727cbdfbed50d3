import pytest

from pinbench.errors import PinbenchError
from pinbench.pinning.tools import failure, run_tool


def test_a_password_in_a_tools_message_is_hidden():
    error = failure("fetch", "bad reply from https://me:made-up@example.invalid/x")
    assert str(error) == "Could not fetch:\n  bad reply from https://***@example.invalid/x"


def test_a_long_message_keeps_its_ends_and_the_cure_for_its_middle():
    lines = [f"line {number}" for number in range(100)]
    lines[50] = "npm error code ENOSPC"
    said = str(failure("install", "\n".join(lines))).splitlines()
    assert (len(said), said[1], said[-2]) == (15, "  line 0", "  line 99")
    assert said[-1].startswith("The disk is full.")


def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(PinbenchError, match="Could not fetch:\n  git: No such file"):
        run_tool(["git"], "fetch", cwd=tmp_path, env={"PATH": str(tmp_path)})
