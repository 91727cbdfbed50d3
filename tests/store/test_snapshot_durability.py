import itertools
import os
import random
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from pinbench.errors import PinbenchError
from pinbench.store.snapshots import Snapshots
from support.real_git import contents, git, lay

FEW = {"a": b"first\n", "b/c": b"second\n"}
MANY = {f"f{number}": random.Random(number).randbytes(50) for number in range(40)}
SIZES = pytest.mark.parametrize("files", [FEW, MANY], ids=["loose", "packed"])

FILL_THE_DISK = """
import os
from pathlib import Path
from pinbench.errors import PinbenchError
from pinbench.store.snapshots import Snapshots

store = Snapshots(Path("disk/store"))
first = store.take(Path("small"), ()).tree
for name in ("loose", "packed"):
    Path("disk/filler").write_bytes(bytes(700_000))
    try:
        store.take(Path(name), ())
    except PinbenchError as error:
        print(error)
    assert not list(Path("disk/store/objects").glob("tmp_*"))
    os.remove("disk/filler")
for name in ("loose", "packed"):
    store.restore(store.take(Path(name), ()).tree, Path(f"{name}-restored"))
store.restore(first, Path("small-restored"))
"""


class Killed(BaseException):
    pass


@SIZES
def test_content_is_synced_before_its_name_and_objects_before_the_ref(tmp_path, files, monkeypatch):
    snapshots = Snapshots(tmp_path / "store")
    snapshots.take(lay(tmp_path / "empty", {}), ())
    synced, unsynced_folders, renamed, replace = set(), set(), [], os.replace

    def record_sync(descriptor):
        synced.add(os.fstat(descriptor).st_ino)
        unsynced_folders.discard(os.fstat(descriptor).st_ino)

    def record_rename(source, target):
        assert os.stat(source).st_ino in synced
        assert "/refs/" not in target or not unsynced_folders
        replace(source, target)
        renamed.append(target)
        unsynced_folders.add(Path(target).parent.stat().st_ino)

    monkeypatch.setattr(os, "fsync", record_sync)
    monkeypatch.setattr(os, "replace", record_rename)
    tree = snapshots.take(lay(tmp_path / "work", files), ()).tree

    assert not unsynced_folders
    assert renamed[-1] == f"{snapshots.path}/refs/snapshots/{tree}"
    assert len(renamed) == (5 if files is FEW else 3)


@SIZES
def test_a_snapshot_cut_off_at_any_rename_can_be_taken_again(tmp_path, files, monkeypatch):
    work, replace = lay(tmp_path / "work", files), os.replace
    for survived in itertools.count():
        store, allowed = tmp_path / f"store{survived}", iter(range(survived))

        def die_in_time(source, target, allowed=allowed):
            if next(allowed, None) is None:
                raise Killed
            replace(source, target)

        with monkeypatch.context() as dying:
            dying.setattr(os, "replace", die_in_time)
            dying.setattr(Path, "unlink", lambda *_, **__: None)
            try:
                Snapshots(store).take(work, ())
                break
            except Killed:
                pass
        again = Snapshots(store)
        again.restore(again.take(work, ()).tree, tmp_path / f"restored{survived}")
        assert contents(tmp_path / f"restored{survived}") == contents(work)
        assert git(store, "fsck", "--strict") == ""
    assert survived >= 5


def test_a_full_disk_is_named_and_harms_no_snapshot(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none disk && "$@"', "-"]
    lay(tmp_path, {"disk": {}, "small": FEW, "loose": {"a": random.Random(0).randbytes(400_000)}})
    lay(tmp_path / "packed", {f"f{n}": random.Random(n).randbytes(4000) for n in range(1, 101)})
    if not shutil.which("unshare") or subprocess.call([*mount, "true"], cwd=tmp_path):
        pytest.skip("needs unshare and user namespaces, to mount a small disk")

    command = [*mount, sys.executable, "-c", FILL_THE_DISK]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).count("the disk is full") == 2
    for name in ("small", "loose", "packed"):
        assert contents(tmp_path / f"{name}-restored") == contents(tmp_path / name)


def test_snapshots_survive_git_gc_and_the_store_goes_on(tmp_path):
    snapshots, work, taken = Snapshots(tmp_path / "store"), lay(tmp_path / "work", MANY), {}
    for step in range(4):
        lay(work, {"log": b"a long line that deltas will share\n" * 99 + b"%d" % step})
        taken[snapshots.take(work, ()).tree] = contents(work)
        if step == 2:
            git(snapshots.path, "gc", "-q", "--prune=now")
    for tree, expected in taken.items():
        snapshots.restore(tree, tmp_path / tree)
        assert contents(tmp_path / tree) == expected


@pytest.mark.parametrize(
    ("damage", "word"),
    [
        (Path.unlink, "missing"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "damaged"),
        (lambda path: path.write_bytes(zlib.compress(b"blob 7\0SECOND\n")), "damaged"),
    ],
    ids=["removed", "emptied", "cut", "swapped"],
)
def test_a_lost_object_is_named_and_nothing_is_left_half_restored(tmp_path, damage, word):
    snapshots = Snapshots(tmp_path / "store")
    tree = snapshots.take(lay(tmp_path / "work", FEW), ()).tree
    blob = snapshots.files(tree)["b/c"].blob
    damage(snapshots.path / "objects" / blob[:2] / blob[2:])

    with pytest.raises(PinbenchError, match=f"Object {blob} .*is {word}"):
        snapshots.restore(tree, tmp_path / "restored")
    assert not (tmp_path / "restored").exists()
    with pytest.raises(PinbenchError, match=blob):
        snapshots.read(tree, "b/c")


def test_a_damaged_pack_is_an_error_that_names_the_object(tmp_path):
    tree = Snapshots(tmp_path / "store").take(lay(tmp_path / "work", MANY), ()).tree
    [pack] = tmp_path.glob("store/objects/pack/*.pack")
    with pack.open("r+b") as file:
        file.seek(30)
        file.write(b"damage")
    blob = git(tmp_path / "work", "hash-object", "f0")
    with pytest.raises(PinbenchError, match=f"Object {blob} .* is damaged"):
        Snapshots(tmp_path / "store").restore(tree, tmp_path / "restored")


@pytest.mark.parametrize("tree", ["0" * 40, "../HEAD", ""])
def test_an_unknown_snapshot_is_an_error_and_creates_no_store(tmp_path, tree):
    with pytest.raises(PinbenchError, match=r"is missing|is not the id"):
        Snapshots(tmp_path / "store").files(tree)
    assert os.listdir(tmp_path) == []


def test_only_old_leftovers_of_killed_builds_are_cleared(tmp_path):
    objects = lay(tmp_path / "store/objects", {"tmp_old": b"", "tmp_in_use": b""})
    os.utime(objects / "tmp_old", (0, 0))
    Snapshots(tmp_path / "store").take(lay(tmp_path / "work", {}), ())
    assert [path.name for path in objects.glob("tmp_*")] == ["tmp_in_use"]
