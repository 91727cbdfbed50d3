import os
import pty
import shutil
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from support.bench import Lab
from support.suite_runs import pinbench

CLAUDE = {"kind": "claude-code", "version": "2.1.358"}


def test_without_a_terminal_a_model_that_may_cost_money_needs_spend_yes(tmp_path):
    lab = Lab.one_run(tmp_path / "lab")
    built = lab.build("campaign")
    assert (built.code, built.agents) == (2, 0)
    assert "Estimate: about 0.80 EUR. With every run at its cap: 0.80 EUR" in built.err
    assert "rests on the assumption that a run reaches its cap" in built.err
    assert "spend=yes" in built.err
    assert not lab.latest.exists()


@pytest.mark.parametrize(("answer", "code", "rows"), [("y", 0, 1), ("", 2, 0)])
def test_in_a_terminal_it_asks_and_shows_live_progress(tmp_path, answer, code, rows):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    ours, theirs = pty.openpty()
    command = [Path(sys.executable).with_name("pinbench"), "-C", lab.root, "campaign"]
    env = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    os.write(ours, f"{answer}\n".encode())
    shown = b""
    try:
        while chunk := os.read(ours, 4096):
            shown += chunk
    except OSError:
        pass
    assert process.wait() == code, shown
    assert b"Start 1 run that may cost money? [y/N]" in shown
    has_bar = b"\x1b[" in shown and b"0 of 1 run done" in shown
    assert (has_bar, len(list(lab.root.glob("outputs/lab/*/runs/*")))) == (rows, 2 * rows)


def test_the_ceiling_holds_and_stops_between_whole_sets_of_arms(tmp_path):
    # A set may cost 3 x 0.5 USD and does cost 0.75. The ceiling is 3.1 USD.
    lab = Lab(
        tmp_path / "lab",
        scenarios=["single"],
        repetitions=4,
        caps={"run_cost_usd": 0.5},
        budget={"currency": "EUR", "per_usd": 0.8, "warn": 1, "ceiling": 2.48},
    )
    built = lab.campaign("-n", "4", expect=1)
    assert Counter(row["repetition"] for row in lab.rows) == {1: 3, 2: 3, 3: 3}
    assert lab.summary["spending"]["total"]["usd"] == 2.25
    assert built.err.count("spending has passed 1.00 EUR") == 1
    assert "raise `budget.ceiling`" in built.err

    assert lab.campaign(expect=2).agents == 0
    lab.set(budget={"ceiling": 10})
    assert lab.campaign().agents == 3


def test_unless_workers_are_asked_for_paid_runs_go_one_at_a_time_in_the_recorded_order(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], repetitions=3, order_seed=5)
    finished = []
    lab.campaign(on_start=lambda _: finished.append(len(lab.rows)))
    assert finished == list(range(9))
    started = [run.record for run in lab.execution.runs.values()]
    names = [f"{run.scenario}/{run.arm}/{run.model}/{run.repetition}" for run in started]
    assert names == lab.execution.builds[1].order
    assert {run.arm for run in started[::3]} == {"plain", "told", "guided"}


def test_two_workers_really_work_at_once(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", scenario="single", repetitions=2)
    both = threading.Barrier(2, timeout=120)
    assert lab.campaign("-n", "2", on_start=lambda _: both.wait()).agents == 2


def test_a_missing_key_and_a_missing_sandbox_are_named_at_once(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", sandbox="docker", models=["claude-sonnet-4-5"])
    lab.set(agent=CLAUDE)
    env = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    for command, code in (["campaign", "spend=yes"], 2), (["doctor"], 1):
        built = pinbench(lab.root, *command, env=env)
        assert built.code == code
        assert "ANTHROPIC_API_KEY" in built.out + built.err
        assert "Docker" in built.out + built.err


def test_a_model_alias_is_refused_with_its_line(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", models=["sonnet"])
    lab.set(agent=CLAUDE)
    assert "pins/lab.yaml:14: The model sonnet is an alias" in lab.campaign(expect=2).err


def test_a_rehearsal_is_free_is_kept_apart_and_fails_when_an_arms_command_does(tmp_path):
    slices = [{"model": "claude-haiku-4-5", "scenarios": ["single"], "arms": ["plain"]}]
    lab = Lab.one_run(tmp_path / "lab", scenario="single", repetitions=4, slices=slices)
    lab.set(agent=CLAUDE, models=["claude-sonnet-4-5"])
    lab.edit("arms/plain/arm.yaml", rehearsal={"before": [{"run": "guide --start"}]})
    built = lab.build("rehearse")
    assert (built.code, built.agents) == (1, 1)
    assert "guide: command not found" in built.err
    assert "The model was scripted" in built.out
    assert not lab.latest.exists()
    assert "lab: 5 runs, 0 finished, 5 to run" in lab.build("plan").out


def test_a_slice_is_shown_apart_with_no_comparison(tmp_path):
    slices = [{"model": "other", "scenarios": ["single"], "arms": ["guided"]}]
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"], slices=slices)
    lab.campaign()
    places = [(group["model"], group["arm"], group["is_slice"]) for group in lab.summary["groups"]]
    assert places == [
        ("none", "plain", False),
        ("none", "guided", False),
        ("other", "guided", True),
    ]
    assert {each["model"] for each in lab.summary["analysis"]["comparisons"]} == {"none"}


def test_set_ups_that_spend_are_in_the_total_for_good_and_under_the_ceiling(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], budget={"ceiling": 4})
    lab.append("arms/guided/setup.sh", """echo '{"cost_usd": 0.625}'\n""")
    assert "The next set of arms may cost 3.62 USD" in lab.campaign(expect=2).err
    lab.set(budget={"ceiling": 5})
    lab.campaign()
    assert lab.summary["spending"]["total"]["usd"] == 2 * 0.625 + 3 * 0.25
    shutil.rmtree(lab.latest / "derived")
    assert (lab.campaign().setups, lab.summary["spending"]["total"]["usd"]) == (0, 2)
    assert lab.build("publish").code == 0
    assert len(list(lab.latest.glob("published/evidence/outputs/lab/1/setups/*.json"))) == 1
