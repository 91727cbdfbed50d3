import os
import shutil
import zlib

import pytest

from pinbench.store import history
from pinbench.store.history import (
    commit_messages,
    keep_history,
    restore_history,
    seal_setup,
    start_repository,
)
from pinbench.store.redaction import Redactor
from pinbench.store.snapshots import Snapshots, patch
from support.real_git import Link, all_objects, commit_all, contents, git, lay

SECRET = "made-up-value-0123"
REDACTOR = Redactor([SECRET])
DUMP = f"{'PATH=/bin' * 50}\nKEY={SECRET}\n".encode()


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(tmp_path / "store")


@pytest.fixture
def work(snapshots, tmp_path):
    work = lay(tmp_path / "work", {"main.py": b"print(1)\n"})
    start_repository(snapshots, snapshots.take(work, ()).tree, work, None)
    return work


def forge_commit(work, message, time, *parents):
    lines = [f"tree {git(work, 'write-tree')}", *(f"parent {parent}" for parent in parents)]
    lines += [f"{role} A <a@example.invalid> {time} +0000" for role in ("author", "committer")]
    content = "\n".join([*lines, "", ""]).encode() + message
    return git(work, "hash-object", "-w", "-t", "commit", "--stdin", stdin=content)


def test_commits_by_the_setup_and_the_agent_hide_none_of_the_work(snapshots, work, tmp_path):
    seed = git(work, "rev-parse", "HEAD")
    commit_all(lay(work, {"rules.md": b"Rules\n"}), "Set up")
    start = snapshots.take(work, ()).tree
    seal_setup(snapshots, start, work, seed, None)
    earlier = keep_history(snapshots, work, REDACTOR)
    commit_all(lay(work, {"main.py": b"print(2)\n"}), "First\n\nWith a body.")
    commit_all(lay(work, {"logo.png": b"\x89PNG\0\1"}), "Second")
    lay(work, {"main.py": b"print(3)\n"})
    tree, kept = snapshots.take(work, ()).tree, keep_history(snapshots, work, REDACTOR)

    resumed, patched = tmp_path / "resumed", tmp_path / "patched"
    snapshots.restore(tree, resumed)
    restore_history(snapshots, kept, resumed)
    snapshots.restore(start, patched)
    git(patched, "apply", stdin=patch(snapshots, start, tree))
    assert contents(resumed) == contents(patched) == contents(work)
    assert git(resumed, "log", "--reflog") == git(work, "log", "--reflog")
    assert git(resumed, "status", "--porcelain") == " M main.py"
    assert commit_messages(snapshots, kept, earlier) == ["First\n\nWith a body.", "Second"]


@pytest.mark.parametrize("files", [{}, {".git": b"gitdir: ../moved\n"}, {".git": Link("../moved")}])
def test_there_is_no_history_unless_git_is_a_folder(snapshots, work, files):
    (work / ".git").rename(work.with_name("moved"))
    assert keep_history(snapshots, lay(work, files)) is None
    assert commit_messages(snapshots, None, None) == []


def test_restoring_a_history_replaces_the_repository_and_none_leaves_it(snapshots, work):
    kept = keep_history(snapshots, work)
    commit_all(work, "Later")
    restore_history(snapshots, None, work)
    assert git(work, "log", "--format=%s") == "Later\nInitial commit"
    restore_history(snapshots, kept, work)
    assert git(work, "log", "--format=%s") == "Initial commit"


def committed(work):
    commit_all(lay(work, {"env": DUMP}), "Dump")


def in_a_message(work):
    commit_all(work, SECRET)


def only_added(work):
    git(work, "hash-object", "-w", "--stdin", stdin=DUMP)


def packed(work):
    committed(work)
    git(work, "gc", "-q")


def in_a_pack_without_an_index(work):
    packed(work)
    for index in work.glob(".git/objects/pack/*.idx"):
        index.unlink()


def in_a_submodule(work):
    packed(work)
    (lay(work / ".git/modules/library", {}) / "objects").mkdir()
    (work / ".git/objects/pack").rename(work / ".git/modules/library/objects/pack")


def half_written(work):
    lay(work, {".git/objects/ab/tmp_obj_1": zlib.compress(b"blob 9999\0" + DUMP)[:-4]})


def as_a_name_in_the_index(work):
    git(lay(work, {SECRET: b""}), "add", "-A")


@pytest.mark.parametrize(
    "hide",
    [
        committed,
        in_a_message,
        only_added,
        packed,
        in_a_pack_without_an_index,
        in_a_submodule,
        half_written,
        as_a_name_in_the_index,
    ],
)
def test_a_history_that_hides_a_secret_never_reaches_the_store(snapshots, work, hide):
    hide(work)
    before = contents(snapshots.path)
    assert keep_history(snapshots, work, REDACTOR) is None
    assert contents(snapshots.path) == before


def test_a_packed_history_is_kept_with_a_secret_in_its_config_replaced(snapshots, work):
    for number in range(3):
        commit_all(lay(work, {"log": b"a line to share\n" * 99 + b"%d" % number}), f"Step {number}")
    git(work, "gc", "-q")
    git(work, "config", "remote.origin.url", f"https://{SECRET}@example.invalid")
    kept = keep_history(snapshots, work, REDACTOR)

    assert SECRET not in all_objects(snapshots.path)
    assert b"https://[redacted]@example.invalid" in snapshots.read(kept, "config")
    assert commit_messages(snapshots, kept, None) == [
        "Initial commit",
        "Step 0",
        "Step 1",
        "Step 2",
    ]


def test_messages_come_from_every_ref_with_parents_first_and_then_by_time(snapshots, work):
    earlier, seed = keep_history(snapshots, work), git(work, "rev-parse", "HEAD")
    parent = forge_commit(work, b"parent", 30, seed)
    git(work, "branch", "side", forge_commit(work, b"child with a slow clock", 10, parent))
    git(work, "tag", "-am", "Tag", "v1", forge_commit(work, b"tagged \xff", 20, seed))
    git(work, "checkout", "-q", forge_commit(work, b"detached", 40, seed))
    forge_commit(work, b"unreachable", 50, seed)
    lay(work, {".git/refs/heads/dangling": b"1" * 40})

    assert commit_messages(snapshots, keep_history(snapshots, work), earlier) == [
        "tagged \ufffd",
        "parent",
        "child with a slow clock",
        "detached",
    ]


def test_messages_are_bounded_in_number_and_length(snapshots, work, monkeypatch):
    monkeypatch.setattr(history, "MOST_MESSAGES", 2)
    earlier = keep_history(snapshots, work)
    for message in ("a" * 100_000, "b", "c"):
        commit_all(work, message)
    assert commit_messages(snapshots, keep_history(snapshots, work), earlier) == ["a" * 4000, "b"]


@pytest.mark.parametrize("name", ["HEAD", "refs/heads/main", "objects/pack/*.idx", "**/*.pack"])
@pytest.mark.parametrize("content", [b"", b"nonsense" * 200])
def test_a_broken_repository_has_no_messages(snapshots, work, name, content):
    [path] = (work / ".git").glob(name)
    path.write_bytes(content)
    assert commit_messages(snapshots, keep_history(snapshots, work), None) == []


@pytest.mark.parametrize("way", ["link", "alternates"])
def test_objects_outside_the_repository_are_never_read(snapshots, work, tmp_path, way):
    commit_all(work, "Outside")
    shutil.move(work / ".git/objects", tmp_path / "objects")
    if way == "link":
        lay(work, {".git/objects": Link(tmp_path / "objects")})
    else:
        lay(work, {".git/objects/info/alternates": os.fsencode(tmp_path / "objects")})
    os.mkfifo(work / ".git/packed-refs.new")

    assert git(work, "log", "-1", "--format=%s") == "Outside"
    kept = keep_history(snapshots, work, REDACTOR)
    assert kept is not None
    assert commit_messages(snapshots, kept, None) == []
