"""A command that writes past its disk limit is killed, wherever it writes."""

import pytest

from pinbench.sandbox.capture import Guarded, capture
from pinbench.sandbox.protocol import HOME, Mount
from pinbench.store import disk_space
from pinbench.store.disk_space import limited

FIVE_MB = "head -c 5000000 /dev/zero"
DEAF = "trap '' INT TERM"


@pytest.fixture
def within_8_mb(run, workspace, tmp_path):
    def within(script):
        (home := tmp_path / "home").mkdir()
        (workspace / "seed").write_bytes(bytes(9 * 2**20))
        with limited([workspace, home], 8) as disk:
            mounts = [Mount(home, HOME, writable=True)]
            return run("bash", script, mounts=mounts, disk=disk, grace_seconds=600).exit, disk

    return within


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(f"{DEAF}; {FIVE_MB} > a; {FIVE_MB} > ~/b; sleep 600", id="project and home"),
        pytest.param(f"{FIVE_MB} > /tmp/a; {FIVE_MB} > /dev/shm/b; sleep 600", id="in memory"),
        pytest.param(f"exec 3> a; rm a; ({FIVE_MB}; {FIVE_MB}) >&3; sleep 600", id="deleted"),
        pytest.param(f"mkdir d; {FIVE_MB} > d/a; chmod 0 d; {FIVE_MB} > /var/tmp/b", id="at exit"),
    ],
)
def test_all_that_a_command_writes_counts_towards_one_limit(within_8_mb, workspace, script):
    ended, disk = within_8_mb(script)
    assert (ended.ended_by, disk.excess) == (
        "disk-limit",
        "It wrote more than 8 MB (caps.disk_mb).",
    )
    assert ended.seconds < 60
    assert list(workspace.iterdir()) == []


def test_the_seed_and_further_names_of_a_file_do_not_count(within_8_mb, workspace):
    ended, disk = within_8_mb(f"{FIVE_MB} > a; ln a b; ln -s /usr c; sleep 0.2")
    assert (ended.succeeded, disk.excess) == (True, None)
    assert (workspace / "b").stat().st_size == 5_000_000


def test_a_command_that_scores_is_limited_unasked(bubblewrap, command, monkeypatch):
    monkeypatch.setattr(disk_space, "DISK_MB", 8)
    flood = command("bash", f"{FIVE_MB} > a; {FIVE_MB} > /tmp/b; sleep 600")
    assert capture(Guarded(bubblewrap), flood).exit.ended_by == "disk-limit"
