import json
import os
import random
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.errors import PinbenchError
from pinbench.store.git.folders import Cursor, remove
from pinbench.store.redaction import Redactor
from pinbench.store.snapshots import FileEntry, Snapshot, Snapshots, patch, printable
from support.real_git import Executable, Link, all_objects, commit_all, contents, git, lay

SECRET = "made-up-value-0123"
ORDINARY = {
    "a.txt": b"a\n",
    "a/b": b"",
    "a-b": b"\0\1",
    "a0": Link("a/b"),
    "bin/run": Executable(b"#!/bin/sh\n"),
    "é/ü.md": b"text",
}
MANY = {f"d{number % 7}/f{number}": b"%d\n" % number for number in range(40)}


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(tmp_path / "store")


@pytest.fixture
def work(tmp_path):
    return lay(tmp_path / "work", {})


@pytest.fixture
def unprivileged():
    """A folder, with the test running as a user whom modes bind."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        folder = Path(tempfile.mkdtemp())
        yield folder
        remove(folder)
    finally:
        os.seteuid(user)


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that snapshots read."""
    names, real = [], Cursor.open
    monkeypatch.setattr(Cursor, "open", lambda self, name: names.append(name) or real(self, name))
    return names


def settle():
    """Let the files grow old enough to be cached."""
    time.sleep(0.07)


def round_trip(snapshots, work):
    target = work.with_name("restored")
    snapshots.restore(snapshots.take(work, ()).tree, target)
    return contents(target)


@pytest.mark.parametrize("files", [{}, ORDINARY, MANY], ids=["empty", "loose", "packed"])
def test_real_git_gives_the_same_id_and_accepts_the_store(snapshots, work, files):
    git(lay(work, files), "init", "-q")
    git(work, "add", "-A")
    tree = git(work, "write-tree")

    assert snapshots.take(work, ()) == Snapshot(tree)
    assert git(snapshots.path, "ls-tree", "-r", tree) == git(work, "ls-tree", "-r", tree)
    assert git(snapshots.path, "fsck", "--strict", "--full") == ""


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({".gitattributes": b"* text=auto\n", "a.txt": b"a\r\nb\r\n"}, id="crlf"),
        pytest.param({".gitattributes": b"* ident eol=crlf\n", "a": b"$Id: 1 $\n"}, id="ident"),
        pytest.param({".gitignore": b"lib/\n", "lib/util.py": b"fix"}, id="ignored"),
        pytest.param({".gitignore": b"*\n", "a": b"a"}, id="all-ignored"),
        pytest.param({".gitattributes": b"a export-ignore\n", "a": b"a"}, id="export-ignore"),
        pytest.param({"a": bytes(range(256)) * 9, "b": Executable(b"")}, id="binary"),
        pytest.param({"a": {}, "b": {"c": {}}}, id="empty-folders"),
        pytest.param(
            dict.fromkeys(
                [".GIT", "git~1/x", ".git ", "a\nb", "\udcff", "-", "\\", "n" * 255], b"x"
            ),
            id="odd-names",
        ),
    ],
)
def test_a_snapshot_is_byte_exact(snapshots, work, files):
    git(lay(work, files), "init", "-q")
    assert round_trip(snapshots, work) == contents(work)


NAMES = (
    st.binary(min_size=1, max_size=5).map(os.fsdecode)
    | st.sampled_from(["a", "a.b", "a-", "a0", "A", ".GIT", ".gitignore"])
).filter(lambda name: name not in (".", "..", ".git") and not {"/", "\0"} & set(name))
LEAVES = st.binary() | st.binary().map(Executable) | (NAMES | st.just("../..")).map(Link)
FOLDERS = st.dictionaries(
    NAMES,
    st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner), max_leaves=6),
    max_size=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=12)
@given(FOLDERS)
def test_taking_and_restoring_any_folder_changes_nothing(files):
    with tempfile.TemporaryDirectory() as scratch:
        work = lay(Path(scratch, "work"), files)
        assert round_trip(Snapshots(Path(scratch, "store")), work) == contents(work)


def test_only_git_and_the_excluded_names_are_left_out_at_any_depth(snapshots, work):
    lay(work, {"a/.git/HEAD": b"", "a/b/node_modules/x": b"", "node_modules": Link("a")})
    lay(work, {"a/node_modules.txt": b"", "c/.git": b"gitdir: x", ".github/x": b""})
    tree = snapshots.take(work, {"node_modules"}).tree
    assert list(snapshots.files(tree)) == [".github/x", "a/node_modules.txt"]


@pytest.mark.parametrize("replacement", [{}, {".git": b"gitdir: .."}, {".git": Link("..")}])
def test_what_became_of_git_makes_no_difference(snapshots, work, replacement):
    git(lay(work, ORDINARY), "init", "-q")
    tree = git(work, "rev-parse", commit_all(work, "Work") + "^{tree}")
    shutil.rmtree(work / ".git")
    assert snapshots.take(lay(work, replacement), ()).tree == tree


def test_links_are_kept_as_links_and_never_followed(snapshots, work, tmp_path):
    marker = lay(tmp_path / "outside", {"marker": b"the marker"}) / "marker"
    lay(work, {"file": Link(marker), "parent": Link(marker.parent), "nothing": Link("gone")})

    assert round_trip(snapshots, work) == {
        "file": ("link", str(marker)),
        "parent": ("link", str(marker.parent)),
        "nothing": ("link", "gone"),
    }
    assert "the marker" not in all_objects(snapshots.path)
    assert contents(marker.parent) == {"marker": ("file", b"the marker")}


def test_sockets_and_fifos_are_skipped_and_listed(snapshots, work, monkeypatch):
    monkeypatch.chdir(lay(work, {"a/file": b""}))
    os.mkfifo("a/fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    snapshot = snapshots.take(work, ())
    assert snapshot.skipped == ("a/fifo", "socket")
    assert list(snapshots.files(snapshot.tree)) == ["a/file"]


def test_unreadable_files_and_folders_are_read_and_keep_their_modes(unprivileged):
    work = lay(unprivileged / "work", {"closed/file": b"a", "listed/file": b"b"})
    expected = contents(work)
    modes = {"closed/file": 0, "closed": 0, "listed": 0o400, ".": 0}
    for name, mode in modes.items():
        (work / name).chmod(mode)

    assert round_trip(Snapshots(unprivileged / "store"), work) == expected
    for name, mode in reversed(modes.items()):
        assert stat.S_IMODE((work / name).stat().st_mode) == mode
        (work / name).chmod(0o700)


def test_nesting_is_not_bounded_by_recursion_or_by_the_longest_path(snapshots, work):
    depth, target = 1100, work.with_name("restored")
    try:
        empty = snapshots.take(work, ()).tree
        with Cursor(work) as cursor:
            for _ in range(depth):
                os.mkdir("deep", dir_fd=cursor.descriptor)
                cursor.enter("deep")
            os.symlink("end", "link", dir_fd=cursor.descriptor)
        tree = snapshots.take(work, ()).tree
        snapshots.restore(tree, target)

        assert snapshots.take(target, ()).tree == tree
        assert snapshots.changed(empty, tree) == ["deep/" * depth + "link"]
        assert snapshots.read(tree, "deep/" * depth + "link") == b"end"
    finally:
        remove(work)
        remove(target)


def test_a_large_file_is_never_held_whole(snapshots, work):
    size = 24 * 2**20
    with (work / "large").open("wb") as file:
        file.truncate(size)
        file.seek(2**20 - 5)
        file.write(SECRET.encode())
    tracemalloc.start()
    try:
        snapshot = snapshots.take(work, (), Redactor([SECRET]))
        snapshots.restore(snapshot.tree, work.with_name("restored"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < size / 2
    assert snapshot.redacted == ("large",)
    expected = (work / "large").read_bytes().replace(SECRET.encode(), b"[redacted]")
    assert (work.with_name("restored") / "large").read_bytes() == expected


def test_secrets_are_replaced_in_contents_names_and_links_before_hashing(snapshots, work):
    shaped = b"ghp_" + b"a" * 36
    lay(work, {"env": f"KEY={SECRET}\n".encode(), "link": Link(SECRET), "shaped": shaped})
    lay(work, {f"{SECRET}/file": b"1", "[redacted]": b"2"})
    settle()
    snapshot = snapshots.take(work, (), Redactor([SECRET]))

    assert snapshot.redacted == ("[redacted]~", "env", "link")
    assert {
        path: snapshots.read(snapshot.tree, path) for path in snapshots.files(snapshot.tree)
    } == {
        "env": b"KEY=[redacted]\n",
        "link": b"[redacted]",
        "shaped": shaped,
        "[redacted]": b"2",
        "[redacted]~/file": b"1",
    }
    assert SECRET not in all_objects(snapshots.path)
    assert snapshots.take(work, (), Redactor([SECRET])) == snapshot


def test_the_cache_follows_a_change_of_secrets_or_exclusions(snapshots, work):
    lay(work, {"env": SECRET.encode(), "build/out": b""})
    settle()
    snapshots.take(work, ())
    assert snapshots.read(snapshots.take(work, (), Redactor([SECRET])).tree, "env") == b"[redacted]"
    assert list(snapshots.files(snapshots.take(work, {"build"}).tree)) == ["env"]
    assert list(snapshots.files(snapshots.take(work, ()).tree)) == ["build/out", "env"]


def test_only_changed_files_are_read_again_until_the_folder_is_forgotten(snapshots, work, opened):
    lay(work, MANY)
    settle()
    first = snapshots.take(work, ()).tree
    lay(work, {"d1/f1": b"new"})
    (work / "d2/f2").unlink()
    opened.clear()

    second = snapshots.take(work, ()).tree
    assert opened == ["f1"]
    assert snapshots.changed(first, second) == ["d1/f1", "d2/f2"]
    snapshots.forget(work)
    assert snapshots.take(work, ()).tree == second
    assert len(opened) == len(MANY)


def test_an_edit_that_keeps_the_size_and_the_mtime_is_seen(snapshots, work):
    file = lay(work, {"a": b"old"}) / "a"
    settle()
    before = file.stat()
    snapshots.take(work, ())
    file.write_bytes(b"new")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert snapshots.read(snapshots.take(work, ()).tree, "a") == b"new"


def test_a_file_written_in_the_same_tick_is_not_cached(snapshots, work, opened, monkeypatch):
    written = (lay(work, {"a": b"a"}) / "a").stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: written + 4_000_000)
    snapshots.take(work, ())
    snapshots.take(work, ())
    assert opened == ["a", "a"]


def test_threads_share_one_store(snapshots, tmp_path):
    def work_through(number):
        work = lay(tmp_path / str(number) / "work", MANY if number % 2 else ORDINARY)
        lay(work, {"own": random.Random(number).randbytes(99)})
        return round_trip(snapshots, work) == contents(work)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work_through, range(6))) == [True] * 6
    assert git(snapshots.path, "fsck", "--strict") == ""


def test_the_users_git_configuration_has_no_effect(snapshots, work, tmp_path):
    home = lay(tmp_path / "home", {".gitconfig": b"[broken", ".config/git/ignore": b"*\n"})
    script = (
        "from pathlib import Path; from pinbench.store.snapshots import Snapshots;"
        "store = Snapshots(Path('other')); tree = store.take(Path('work'), ()).tree;"
        "store.restore(tree, Path('restored')); print(tree, end='')"
    )
    expected = snapshots.take(lay(work, MANY), ()).tree
    environment = {"HOME": str(home), "GIT_DIR": "nowhere", "GIT_OBJECT_DIRECTORY": "nowhere"}
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == expected


def test_restored_modes_do_not_depend_on_the_umask(snapshots, work):
    tree = snapshots.take(lay(work, {"a/plain": b"", "run": Executable(b"")}), ()).tree
    target, umask = work.with_name("restored"), os.umask(0o177)
    try:
        snapshots.restore(tree, target)
    finally:
        os.umask(umask)
    modes = [stat.S_IMODE((target / name).stat().st_mode) for name in (".", "a", "a/plain", "run")]
    assert modes == [0o755, 0o755, 0o644, 0o755]


def test_restoring_into_a_folder_in_use_is_refused_and_loses_nothing(snapshots, work):
    tree = snapshots.take(lay(work, {"a": b"a"}), ()).tree
    with pytest.raises(PinbenchError, match="is not empty"):
        snapshots.restore(tree, work)
    assert contents(work) == {"a": ("file", b"a")}


@pytest.mark.parametrize("name", [b"../escaped", b"..", b".git"])
def test_a_forged_tree_cannot_write_outside_the_target(snapshots, work, name):
    blob = snapshots.files(snapshots.take(lay(work, {"a": b"a"}), ()).tree)["a"].blob
    forged = b"100644 " + name + b"\0" + bytes.fromhex(blob)
    write = ["hash-object", "-w", "-t", "tree", "--literally", "--stdin"]
    tree = git(snapshots.path, *write, stdin=forged)
    with pytest.raises(PinbenchError, match=f"Object {tree} .* is damaged"):
        snapshots.restore(tree, work / "restored")
    assert os.listdir(work) == ["a"]


def test_read_files_and_changed_describe_a_snapshot(snapshots, work):
    old = snapshots.take(
        lay(work, {"same": b"", "mode": b"m", "was/file": b"1", "x": b"2"}), ()
    ).tree
    remove(work / "was")
    remove(work / "x")
    lay(work, {"mode": Executable(b"m"), "was": b"3", "x/y": Link("z"), "empty": {}})
    new = snapshots.take(work, ()).tree

    assert snapshots.changed(old, new) == ["mode", "was", "was/file", "x", "x/y"]
    assert snapshots.changed(new, new) == []
    assert snapshots.files(new)["mode"] == FileEntry(0o100755, git(work, "hash-object", "mode"))
    paths = ["was", "same", "x/y", "x", "was/file", "gone", ""]
    assert [snapshots.read(new, path) for path in paths] == [
        b"3",
        b"",
        b"z",
        None,
        None,
        None,
        None,
    ]


def test_a_printable_path_is_valid_in_json_and_keeps_its_letters():
    text = printable(os.fsdecode(b"caf\xc3\xa9 \xff/a\n\x1b"))
    assert text == r"café \xff/a\n\x1b"
    assert json.loads(json.dumps(text, ensure_ascii=False).encode()) == text


ODD_NAMES = ["a b", "b ", 'q"\\', "\t\n", "é\udcff", "-x", "a/b b/c"]
CASES = {
    "binary-beside-text": ({"a.py": b"1\n"}, {"a.py": b"2\n", "b.bin": bytes(range(256))}),
    "binary-edit": ({"a": b"\0old"}, {"a": b"\0" + random.Random(0).randbytes(999)}),
    "binary-removed-or-emptied": ({"a": b"\0", "b": b"\0"}, {"b": b""}),
    "late-nul": ({"a": b"x\n" * 9000}, {"a": b"x\n" * 9000 + b"\0"}),
    "crlf": (
        {".gitattributes": b"* text=auto\n", "a": b"1\r\n2\r\n3\r\n"},
        {".gitattributes": b"* text=auto\n", "a": b"1\r\nX\r\n3\r\n", "b": b"new\r\n"},
    ),
    "blank-last-context-line": ({"a": b"1\n\n"}, {"a": b"2\n\n"}),
    "no-final-newline": ({"a": b"1\n", "b": b"1", "c": b"1"}, {"a": b"1", "b": b"1\n", "c": b"2"}),
    "not-utf-8": ({"a": b"caf\xe9\n"}, {"a": b"th\xe9\n"}),
    "empty-files": ({"a": b"", "b": b"", "c": b"x\n"}, {"b": b"x\n", "c": b"", "d": b""}),
    "modes": ({"a": b"1", "b": Executable(b"1")}, {"a": Executable(b"1"), "b": b"2"}),
    "links": (
        {"a": Link("x"), "b": Link("x"), "c": b"x", "d": Link("x")},
        {"a": Link("y"), "b": b"x", "c": Link("x"), "e": Link("../x")},
    ),
    "file-to-folder": ({"a": b"1", "b": Link("x")}, {"a/x": b"1", "b/x": b"2"}),
    "folder-to-file": ({"a/x/y": b"1", "b/x": b"2"}, {"a": b"1", "b": Link("x")}),
    "odd-names": (dict.fromkeys(ODD_NAMES, b"1\n"), dict.fromkeys(ODD_NAMES, b"2\n")),
    "odd-empty-names": ({}, dict.fromkeys(ODD_NAMES, b"")),
    "text-like-a-patch": ({"a": b"-- a/x\n@@ -1 +1 @@\n"}, {"a": b"++ b/x\n\\ No newline\n"}),
}


def made(folder, old, new, *leave_out):
    snapshots = Snapshots(folder / "store")
    trees = [
        snapshots.take(lay(folder / n, files), ()).tree for n, files in (("a", old), ("b", new))
    ]
    return patch(snapshots, *trees, *leave_out)


@pytest.mark.parametrize(("old", "new"), CASES.values(), ids=CASES)
def test_real_git_applies_a_patch_to_exactly_the_new_bytes(tmp_path, old, new):
    text = made(tmp_path, old, new)
    git(tmp_path / "a", "init", "-q")
    git(tmp_path / "a", "apply", stdin=text)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


TEXT = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"\r\n", b"\r", b" ", b"\xff"])).map(
    b"".join
)
FILES = st.dictionaries(
    st.sampled_from("abc"), TEXT | TEXT.map(Executable) | st.binary() | st.just(Link("x"))
)


@settings(derandomize=True, database=None, deadline=None, max_examples=8)
@given(FILES, FILES)
def test_any_patch_applies(old, new):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if text := made(folder, old, new):
            git(folder / "a", "apply", stdin=text)
        assert contents(folder / "a") == contents(folder / "b")


def test_a_text_patch_is_what_git_itself_writes(tmp_path):
    old = b"".join(b"line %d\n" % number for number in range(30))
    new = old.replace(b"line 3\n", b"").replace(b"line 20", b"changed")
    text = made(tmp_path, {"src/a.py": old}, {"src/a.py": new})
    trees = [Snapshots(tmp_path / "store").take(tmp_path / name, ()).tree for name in "ab"]
    assert text.decode() == git(tmp_path / "store", "diff", "--full-index", *trees) + "\n"


def test_a_change_only_to_what_is_left_out_gives_no_patch(tmp_path):
    new = {"a": b"", "harness/plan.md": b"A plan\n"}
    assert made(tmp_path, {"a": b""}, new, lambda path: path.startswith("harness/")) == b""


def test_a_path_that_git_refuses_is_named_and_does_not_void_the_patch(tmp_path):
    refused = {".GIT/x": b"1", "a/git~1": b"2", ".git.": b"3", ".gitmodules": Link("x")}
    text = made(tmp_path, {}, {**refused, ".gitx": b"kept\n"})
    git(tmp_path / "a", "apply", stdin=text)
    assert contents(tmp_path / "a") == {".gitx": ("file", b"kept\n")}
    notes = [line for line in text.decode().splitlines() if line.startswith("# Left out")]
    assert [note.rpartition(": ")[2] for note in notes] == sorted(refused)
