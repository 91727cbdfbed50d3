"""Interrupts, kills, a second build and damage: no finished step is lost or paid for twice."""

import errno
import os
import signal
from itertools import product
from pathlib import Path

import pytest

from pinbench.running import recovery
from support.bench import AGENT, USAGE, Lab

# Step 2 hangs until `let_go` says otherwise. The blank lines push its word through the buffers.
HANGS = """
if [ "$PINBENCH_STEP" = 2 ] && [ ! -e /opt/agent/go ]; then
  {trap}
  echo waiting; head -c 100000 /dev/zero | tr '\\0' '\\n'
  sleep 987654 & wait
fi
git log --format=%s > "log-$PINBENCH_STEP"; git add -A; git commit -qm "Work of step $PINBENCH_STEP"
"""


RECORDS = ["run.json", "steps/1.json", "attempts/1/end.json", "attempts/1/start.json"]


def hanging(tmp_path, trap=""):
    return Lab.one_run(tmp_path / "lab", HANGS.format(trap=trap) + AGENT)


def let_go(lab):
    """Tell the agent not to hang, through its frozen copy, so that no pin changes."""

    def mark(_):
        (script,) = lab.root.glob("outputs/lab/.work/scratch/*/run.sh")
        script.with_name("go").touch()

    return mark


def until_it_hangs(lab):
    process = lab.start("campaign", "spend=yes")
    streams = "outputs/lab/1/runs/*/attempts/2/stdout-1.txt"
    lab.wait_until(lambda: any(path.stat().st_size for path in lab.root.glob(streams)), process)
    return process


def processes_in(folder):
    """Those of a sandbox that has something of this folder mounted."""
    found = []
    for mounts in Path("/proc").glob("[0-9]*/mountinfo"):
        try:
            if folder.name in mounts.read_text():
                found.append(mounts.parent.name)
        except OSError:
            continue
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_exits_130_records_the_cost_and_is_no_loss(tmp_path, number):
    lab = hanging(tmp_path, trap=f"report() {{ {USAGE} exit; }}; trap report INT")
    process = until_it_hangs(lab)
    os.killpg(process.pid, number)
    _, err = process.communicate(timeout=120)
    assert process.returncode == 130, err
    assert (lab.rows, lab.run.finished) == ([], False)
    (mishap,) = lab.summary["mishaps"]
    assert (mishap["outcome"], mishap["cost"]["usd"], mishap["step"]) == ("interrupted", 0.25, 2)

    visit = lab.read("visit-1")
    assert "goes on from step 2 (interrupted)" in lab.build("plan").out
    assert lab.campaign(on_start=let_go(lab)).agents == 1
    assert (lab.row["passed"], lab.row["cost_usd"], lab.row["retries"]) == (2, 0.5, 1)
    assert (lab.read("visit-1"), lab.summary["spending"]["total"]["usd"]) == (visit, 0.75)
    assert lab.read("log-2").startswith(b"Work of step 1\n")
    assert "resumed" in lab.row["flags"]


def test_after_a_kill_nothing_lives_and_the_attempt_counts_at_its_bound(tmp_path):
    lab = hanging(tmp_path)
    process = until_it_hangs(lab)
    second = lab.build("campaign", "spend=yes")
    assert (second.code, second.commands) == (2, [])
    assert f"Another build (process {process.pid}) is running" in second.err
    assert lab.build("plan").code == 0
    process.send_signal(signal.SIGTSTP)
    assert any("A suspended build" in line for line in process.stderr)

    assert processes_in(tmp_path) or not Path("/proc").exists()
    process.kill()
    process.communicate()
    lab.wait_until(lambda: not processes_in(tmp_path))
    assert lab.campaign(on_start=let_go(lab)).agents == 1
    (mishap,) = lab.summary["mishaps"]
    assert (mishap["outcome"], mishap["cost"]) == (
        "killed",
        {"usd": 0.75, "at_least_usd": 0, "is_bound": True, "is_unknown": True},
    )
    assert (lab.row["passed"], lab.row["cost_usd"], lab.row["cost_is_bound"]) == (2, 0.5, False)
    assert "| Total | at least 0.40 EUR |" in lab.report
    assert not list(lab.root.glob("outputs/lab/.work/*/*"))


def test_a_step_whose_snapshot_met_a_full_disk_is_not_paid_for_again(tmp_path, monkeypatch):
    lab = Lab.one_run(tmp_path / "lab")
    record = recovery.StepRecord

    def full_after_step_1(**fields):
        if fields["attempt"] == 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return record(**fields)

    with monkeypatch.context() as patched:
        patched.setattr(recovery, "StepRecord", full_after_step_1)
        failed = lab.campaign(expect=1)
    assert "The disk is full" in failed.err
    assert (failed.agents, lab.campaign().agents) == (1, 1)
    assert (lab.row["passed"], lab.row["retries"], lab.row["cost_usd"]) == (2, 0, 0.5)


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        *product(RECORDS, ["flip", "delete"]),
        ("run.json", "empty"),
        ("steps/1.json", "array"),
    ],
)
def test_a_damaged_run_is_reported_and_never_run_again(lab, name, harm):
    (folder,) = lab.latest.glob("runs/single.plain.*")
    path = folder / name
    content = path.read_bytes()
    harmed = {"flip": content.replace(b"1", b"2", 1), "empty": b"", "array": b"[]"}
    path.write_bytes(harmed[harm]) if harm in harmed else path.unlink()
    built = lab.build("campaign", "spend=yes")
    assert (built.code, built.agents) == (1, 0)
    assert f"{folder.name}" in built.err
    assert "is damaged" in built.err


def test_a_damaged_score_is_computed_again(lab):
    rows = lab.rows
    path = sorted(lab.latest.glob("derived/scores/*.json"))[0]
    path.write_bytes(path.read_bytes()[:50])
    assert lab.campaign().scorers == 1
    assert lab.rows == rows


def test_a_row_is_there_as_soon_as_it_is_scored_and_no_stale_report_is(lab):
    lab.set(repetitions={"single": 2, "double": 1})
    seen = []
    lab.campaign(
        on_start=lambda _: seen.append((len(lab.rows), (lab.latest / "report.md").exists()))
    )
    assert seen == [(6, False), (7, False), (8, False)]


def test_execution_10_comes_after_execution_2(lab):
    (lab.root / "outputs/lab/1").rename(lab.root / "outputs/lab/10")
    (lab.root / "outputs/lab/2/runs").mkdir(parents=True)
    assert lab.campaign().agents == 0
    assert os.readlink(lab.latest) == "10"
