import json

import pytest
import yaml

from pinbench.mining.mine import keep_campaign, mine_commits
from pinbench.mining.ungraded import guards_of, is_suitable
from pinbench.study.arising import by_need
from support.bench import Lab
from support.commits import History, change_of

DOUBLE = "def double(n):\n    return n + n\n"
STRICT = "def double(n):\n    assert not isinstance(n, str), n\n    return n + n\n"
TEST = "import calc\ndef test_double():\n    assert calc.double(2) == 4\n"
REQUEST = "Refuse to double a string, which used to repeat it"


@pytest.mark.parametrize(
    ("request_", "changes", "is_task"),
    [
        (REQUEST, {"calc.py": STRICT}, True),
        ("Fix double, see https://example.com/a/b and #12", {"calc.py": STRICT}, False),
        (f'Revert "{REQUEST}"', {"calc.py": STRICT}, False),
        (REQUEST, {"calc.py": f"# Adds a number to itself, and returns that.\n{DOUBLE}"}, False),
        (REQUEST, {"calc.py": STRICT * 200}, False),
    ],
)
def test_only_a_small_change_of_logic_with_a_clear_request_will_do(
    tmp_path, request_, changes, is_task
):
    assert is_suitable(change_of(tmp_path, {"calc.py": DOUBLE}, changes), request_) == is_task


def test_the_nearest_tests_guard_it(tmp_path):
    tests = {f"tests/test_{name}.py": "" for name in "abcdef"}
    tests |= {"tests/test_calc.py": "", "tests/test_uses.py": TEST, "pkg/test_z.py": ""}
    change = change_of(tmp_path, {"pkg/calc.py": DOUBLE, **tests}, {"pkg/calc.py": STRICT})
    assert [path.rpartition("_")[2] for path in guards_of(change)] == [
        *("z.py", "a.py", "b.py", "calc.py", "uses.py")
    ]


def test_it_fills_up_outside_the_pass_rate_and_an_idle_run_is_not_cheap(tmp_path, bubblewrap):
    history, workspace = History(tmp_path / "calc"), tmp_path / "out"
    history.commit("Start", {"calc.py": "", "test_calc.py": ""})
    real = history.commit("Add double(n), for 2n", {"calc.py": DOUBLE, "test_calc.py": TEST})
    filler = history.commit(REQUEST, {"calc.py": STRICT})
    real, filler = f"calc-{real[:9]}", f"calc-rules-{filler[:9]}"
    for fill, tasks in (1, [real]), (5, [real, filler]):
        mined = mine_commits(history.path, workspace, repeats=1, fill=fill, say=print)
        assert mined.scenarios == tasks
    assert "for rules and cost only: 1 of 2 tasks" in mined.notes[-1]
    assert by_need(workspace, [filler, real], [], doubtful=[real]) == [real, filler]

    keep_campaign(workspace, mined)
    work = (
        "if [ -f lazy ]; then echo Noted. > NOTES.md; echo '{\"cost_usd\": 0.01}'; "
        "else echo 'def double(n): return 0' > calc.py; echo '{\"cost_usd\": 0.5}'; fi"
    )
    lab, spec = Lab(workspace), yaml.safe_load((workspace / "pins/mined.yaml").read_text())
    spec |= {"agent": {"kind": "command", "version": "1", "run": ["sh", "-c", work]}}
    spec |= {"models": ["none"], "arms": ["plain", "lazy"], "budget": {"ceiling": 9}}
    arm = {"format": 1, "role": "harness", "setup": ["touch", "lazy"]}
    lab.write({"pins/lab.yaml": spec, "arms/lazy/arm.yaml": arm})
    lab.campaign("pins=lab")
    latest = workspace / "outputs/lab/latest"
    rows = map(json.loads, (latest / "results.jsonl").read_text().splitlines())
    assert {
        row["arm"]: (
            row["passed"],
            row["total"],
            row["regressions"],
            "not-attempted" in row["flags"],
        )
        for row in rows
        if row["scenario"] == filler
    } == {"plain": (0, 0, ["pytest: test_calc.py::test_double"], False), "lazy": (0, 0, [], True)}
    groups = json.loads((latest / "summary.json").read_text())["groups"]
    (worked,) = (group for group in groups if group["scenario"] == filler)
    assert (worked["arm"], "hidden_pass_rate" in worked["metrics"]) == ("plain", False)
    report = (latest / "report.md").read_text()
    assert "In no pass rate, for lack of a hidden test: 1 task." in report
    assert "Runs that did not attempt an ungraded task count nowhere: 1 in lazy." in report
