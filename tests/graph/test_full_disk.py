"""A disk that really fills up: a clear error, no false loss or score, and nothing paid twice."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.bench import AGENT, USAGE, Built, Lab

MIB = 2**20

# It fits only once the ballast is gone, so that no pin has to change between the builds.
BIG = "head -c 12000000 /dev/zero"
TIDY = f"{BIG} > big; code=$?; rm big; [ $code = 0 ] || exit 1"


class SmallDisk:
    """A workspace whose outputs are a tmpfs of 32 MiB, in a mount namespace of its own."""

    def __init__(self, root, holder):
        self._root, self._holder = root, holder
        self.lab = Lab(f"/proc/{holder}/root{root}")
        self._ballast = self.lab.root / "outputs/ballast"

    def leave(self, size):
        self._ballast.unlink(missing_ok=True)
        self._ballast.write_bytes(bytes(shutil.disk_usage(self._ballast.parent).free - size))

    def command(self, *arguments):
        enter = [
            "nsenter",
            f"--target={self._holder}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]
        pinbench = [Path(sys.executable).with_name("pinbench"), "-C", self._root, *arguments]
        done = subprocess.run([*enter, *pinbench], capture_output=True, text=True, timeout=300)
        assert "Traceback" not in done.stderr, done.stderr
        return Built(done.returncode, done.stdout, done.stderr)

    def fails(self):
        built = self.command("campaign", "spend=yes")
        assert built.code == 1, built.out + built.err
        assert "disk is full" in built.err
        assert "Free some space" in built.err

    def finishes(self):
        """Free the space, and build again. Every run is a full result, and no record changed."""
        paths = list(self.lab.root.glob("outputs/lab/1/runs/**/*.json"))
        before = [path.read_bytes() for path in paths]
        self._ballast.unlink()
        built = self.command("campaign", "spend=yes")
        assert built.code == 0, built.out + built.err
        assert [path.read_bytes() for path in paths] == before
        scores = {(r["outcome"], r["passed"], r["cost_usd"]) for r in self.lab.rows}
        assert scores == {("completed", 2, 0.5)}

    @property
    def attempts(self):
        runs = self.lab.execution.runs.values()
        return [(a.start.step, a.end and a.end.outcome) for run in runs for a in run.attempts]


@pytest.fixture
def disk(tmp_path, bubblewrap):
    """The scenario `double`, once. Write to `disk.lab` before the first command."""
    if missing := [name for name in ("unshare", "nsenter", "mount") if not shutil.which(name)]:
        pytest.skip(f"util-linux is missing: no {', '.join(missing)}")
    root = Lab.one_run(tmp_path / "lab").root
    (root / "outputs").mkdir()
    script = 'mount -t tmpfs -o size=32m,nr_inodes=2000 none "$0" && echo mounted && exec cat'
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, root / "outputs"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as holder:
        if (said := holder.stdout.readline()) != "mounted\n":
            pytest.skip(f"a user namespace cannot mount a tmpfs here: {said}")
        yield SmallDisk(root, holder.pid)


def in_step_2(disk, script):
    disk.lab.write({"agent/run.sh": f'if [ "$PINBENCH_STEP" = 2 ]; then\n{script}\nfi\n{AGENT}'})
    disk.leave(10 * MIB)


DONE = [(1, "completed"), (2, "completed")]


def test_no_step_starts_on_a_full_disk(disk):
    for room in (0, 4 * MIB):
        disk.leave(room)
        disk.fails()
    assert disk.attempts == []
    disk.finishes()
    assert disk.attempts == DONE


@pytest.mark.parametrize(
    ("script", "cost"),
    [
        pytest.param(f"{BIG} > big || exit 1; rm big", 0.75, id="its files"),
        pytest.param(f"({TIDY}) || {{ {USAGE} exit 1; }}", 0.25, id="and tidies up"),
        pytest.param(f"{BIG} >&2", 0.75, id="its stream"),
    ],
)
def test_an_agent_that_fills_the_disk_is_no_loss_and_counts_at_its_cost_or_bound(
    disk, script, cost
):
    in_step_2(disk, script)
    disk.fails()
    assert disk.attempts == [(1, "completed"), (2, "disk-full")]
    disk.finishes()
    assert disk.attempts == [(1, "completed"), (2, "disk-full"), (2, "completed")]
    assert disk.lab.summary["spending"]["total"]["usd"] == 0.5 + cost


def test_a_disk_with_no_room_for_another_name_is_full_too(disk):
    in_step_2(disk, "seq 2000 | xargs touch 2> /dev/null || exit 1")
    disk.fails()
    assert disk.attempts == [(1, "completed"), (2, "disk-full")]


def test_a_step_that_leaves_no_room_for_its_snapshot_is_not_paid_for_again(disk):
    in_step_2(disk, "head -c 6000000 /dev/urandom > big")
    disk.fails()
    assert (disk.attempts, len(disk.lab.run.steps)) == (DONE, 1)
    disk.finishes()
    assert (disk.attempts, len(disk.lab.read("big"))) == (DONE, 6_000_000)


def test_a_full_disk_fails_no_hidden_test_and_no_report_is_half_written(disk):
    # Only the agent's snapshots have a visit, so the reference solution needs no room.
    check = f"if [ -e visit-2 ]; then {TIDY}; fi; grep -qx out boat\n"
    disk.lab.write({"scenarios/double/oracle/boat/check.sh": check})
    disk.leave(10 * MIB)
    disk.fails()
    assert (disk.attempts, disk.lab.rows) == (DONE, [])
    disk.finishes()

    report, page = disk.lab.report, disk.lab.latest / "site/index.html"
    for path in (page, disk.lab.latest / "report.md"):
        path.unlink()
    disk.leave(4096)
    disk.fails()
    assert not page.exists()
    disk.finishes()
    assert (disk.attempts, disk.lab.report, page.exists()) == (DONE, report, True)
