"""A disk that really fills up: a clear error, no false loss or score, and nothing paid twice."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.bench import AGENT, USAGE, Built, Lab

MIB = 2**20

# It fits only once the ballast is gone, so that no pin has to change between the builds.
BIG = "head -c 20000000 /dev/zero"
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

    def fails(self, saying="disk is full"):
        built = self.command("campaign", "spend=yes")
        assert built.code == 1, built.out + built.err
        assert saying in built.err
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
    disk.leave(18 * MIB)


DONE = [(1, "completed"), (2, "completed")]
LOSS = "the agent passed its disk limit in step 2"


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("for n in $(seq 99); do head -c 999999 /dev/zero > ~/$n; done", id="home"),
        pytest.param("yes >&2", id="its stream"),
        pytest.param("seq 2000 | xargs touch", id="inodes"),
    ],
)
def test_an_agent_that_fills_a_small_disk_is_a_loss_and_gives_the_space_back(disk, script):
    in_step_2(disk, f"{script}; {USAGE} exit 1")
    built = disk.command("campaign", "spend=yes")
    assert built.code == 0, built.out + built.err
    assert disk.attempts == [(1, "completed"), (2, "disk-cap")]
    assert (disk.lab.row["loss"], disk.lab.row["passed"]) == (LOSS, 0)
    assert shutil.disk_usage(disk.lab.root / "outputs").free > 16 * MIB


def test_the_runs_beside_an_agent_that_fills_the_disk_go_on(disk):
    disk.lab.set(arms=["plain", "guided"], repetitions=2)
    in_step_2(disk, "if [ -e AGENTS.md ]; then yes > big; fi")
    built = disk.command("-n", "2", "campaign", "spend=yes")
    assert built.code == 0, built.out + built.err
    losses = sorted((row["arm"], row["loss"] or "") for row in disk.lab.rows)
    assert losses == 2 * [("guided", LOSS)] + 2 * [("plain", "")]
    assert {outcome for _, outcome in disk.attempts} == {"completed", "disk-cap"}
    assert shutil.disk_usage(disk.lab.root / "outputs").free > 16 * MIB


def test_the_limit_is_a_setting_and_a_run_that_passed_it_verifies(tmp_path, bubblewrap):
    agent = f'if [ "$PINBENCH_STEP" = 2 ]; then {BIG} > /tmp/big; fi\n{AGENT}'
    lab = Lab.one_run(tmp_path / "lab", agent, caps={"run_cost_usd": 1, "disk_mb": 8})
    lab.campaign()
    assert (lab.row["loss"], lab.run.record.pins["caps.disk_mb"]) == (LOSS, "8")
    assert lab.run.snapshots[2].tree == lab.run.snapshots[1].tree
    assert lab.campaign().agents == 0
    assert lab.build("verify").code == 0


def test_a_disk_that_something_else_fills_is_no_loss(disk):
    wait = "while [ ! -e go ]; do sleep 0.05; done"
    in_step_2(disk, f"head -c 2000000 /dev/zero > own; touch ready; {wait}; {TIDY}")
    projects = disk.lab.root / "outputs/lab/.work/projects"

    def meanwhile(room):
        disk.lab.wait_until(lambda: list(projects.glob("*/ready")))
        go = next(projects.glob("*/ready")).with_name("go")
        if room is not None:
            disk.leave(room)
        go.touch()

    with ThreadPoolExecutor() as pool:
        pool.submit(meanwhile, MIB // 2)
        disk.fails("disk filled up")
        assert disk.attempts == [(1, "completed"), (2, "disk-full")]
        pool.submit(meanwhile, None)
        disk.finishes()
    assert disk.attempts == [(1, "completed"), (2, "disk-full"), (2, "completed")]
    assert disk.lab.summary["spending"]["total"]["usd"] == 0.5 + 0.75


def test_no_step_starts_on_a_full_disk_and_none_is_paid_for_again_for_want_of_room(disk):
    in_step_2(disk, "head -c 10000000 /dev/urandom > big")
    for room in (0, 15 * MIB):
        disk.leave(room)
        disk.fails()
    assert disk.attempts == []
    disk.leave(18 * MIB)
    disk.fails()
    assert (disk.attempts, len(disk.lab.run.steps)) == (DONE, 1)
    disk.finishes()
    assert (disk.attempts, len(disk.lab.read("big"))) == (DONE, 10_000_000)


def test_a_full_disk_fails_no_hidden_test_and_no_report_is_half_written(disk):
    # Only the agent's snapshots have a visit, so the reference solution needs no room.
    check = f"if [ -e visit-2 ]; then {TIDY}; fi; grep -qx out boat\n"
    disk.lab.write({"scenarios/double/oracle/boat/check.sh": check})
    disk.leave(18 * MIB)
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
