"""The quick paths for large seeds give the same bytes as the plain ones."""

import os
import random
import subprocess

import pytest

from pinbench.errors import PinbenchError, RefusedError
from pinbench.spec.folder import read_folder
from pinbench.store.frozen import Archive
from pinbench.store.history import keep_history, start_repository
from pinbench.store.snapshots import Snapshots

NAMES = ["a", "a.b", "left-out", os.fsdecode(b"\xff")]
GIT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


def fill_at_random(folder, chance, depth=0):
    folder.mkdir()
    for name in chance.sample(NAMES, chance.randint(0, 4)):
        kind = chance.choice(["file", "link", "folder", "folder"] if depth < 2 else ["file"])
        if kind == "folder":
            fill_at_random(folder / name, chance, depth + 1)
        elif kind == "link":
            (folder / name).symlink_to("elsewhere")
        else:
            (folder / name).write_bytes(chance.randbytes(chance.choice([0, 1, 99])))
            (folder / name).chmod(chance.choice([0o600, 0o755]))


def test_layers_stored_from_the_archive_give_the_tree_of_their_copies(tmp_path):
    snapshots, archive = Snapshots(tmp_path / "store"), Archive()
    for seed in range(12):
        chance, layers = random.Random(seed), []
        for number in range(3):
            fill_at_random(folder := tmp_path / f"layer-{seed}-{number}", chance)
            if (seed, number) == (0, 2):
                (folder / "large").write_bytes(chance.randbytes(5 * 2**20))
            gone = "/".join(chance.choices(NAMES, k=chance.randint(1, 3)))
            layers.append(layer := read_folder(folder).removing([gone]))
            layer.copy_to(tmp_path / f"plain-{seed}")
            archive.freeze(layer, tmp_path).copy_to(tmp_path / f"quick-{seed}")
        stored = snapshots.store(lambda sink: archive.store(layers, ["left-out"], sink))  # noqa: B023
        assert stored == snapshots.take(tmp_path / f"plain-{seed}", ["left-out"]).tree
        quick, plain = (read_folder(tmp_path / f"{way}-{seed}") for way in ("quick", "plain"))
        assert quick.entries == plain.entries


def test_no_edit_to_the_input_or_to_a_copy_reaches_the_archive(tmp_path):
    (seed := tmp_path / "seed").mkdir()
    (seed / "file").write_text("pinned")
    folder = read_folder(seed)
    frozen = Archive().freeze(folder, tmp_path / "scratch")
    frozen.copy_to(tmp_path / "first")
    for edited in (seed, tmp_path / "first"):
        (edited / "file").write_text("edited")
    frozen.copy_to(tmp_path / "second")
    assert (tmp_path / "second/file").read_text() == "pinned"
    assert list((tmp_path / "scratch").iterdir()) == []
    with pytest.raises(RefusedError, match="has changed since this build read it"):
        Archive().freeze(folder, tmp_path / "scratch")


@pytest.fixture
def large(tmp_path):
    """A store and a tree with enough files to be stored as a pack."""
    (project := tmp_path / "project").mkdir()
    for number in range(60):
        (project / str(number)).write_text(f"{'like the others ' * 20}{number}")
    snapshots = Snapshots(tmp_path / "store")
    return snapshots, snapshots.take(project, ()).tree


def history_of(snapshots, tree, project):
    snapshots.restore(tree, project)
    start_repository(snapshots, tree, project, None)
    return keep_history(snapshots, project)


def test_a_commit_has_the_same_bytes_after_git_repacked_the_store(large, tmp_path):
    snapshots, tree = large
    first = history_of(snapshots, tree, tmp_path / "first")
    subprocess.run(["git", "repack", "-adfq"], cwd=snapshots.path, env=GIT, check=True)
    assert history_of(snapshots, tree, tmp_path / "repacked") == first


def test_damage_to_a_large_pack_is_named(large, tmp_path):
    snapshots, tree = large
    (pack,) = snapshots.path.glob("objects/pack/*.pack")
    with pack.open("r+b") as file:
        file.seek(1000)
        file.write(bytes(40))
    with pytest.raises(PinbenchError, match="is damaged"):
        snapshots.restore(tree, tmp_path / "restored")
