import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.store.snapshots import Snapshots, patch
from support.real_git import Executable, Link, contents, git, lay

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


@settings(derandomize=True, database=None, deadline=None, max_examples=15)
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
