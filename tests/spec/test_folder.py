import hashlib
import os
import pickle
import socket
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.errors import RefusedError
from pinbench.spec import folder as walk
from pinbench.spec.folder import Entry, FolderError, read_folder


def make(root, files):
    """Bytes make a file, text a link and None a folder."""
    root.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (root / path).mkdir()
        elif isinstance(content, str):
            (root / path).symlink_to(content)
        else:
            (root / path).write_bytes(content)
    return root


def faults(root):
    with pytest.raises(FolderError) as refusal:
        read_folder(root)
    return refusal.value.faults


def sha(content):
    return hashlib.sha256(content).hexdigest()


def test_each_kind_of_entry_is_hashed_and_a_link_by_its_own_text(tmp_path):
    make(tmp_path, {"a b/c": b"\0\r\n", "go": b"x", "to": "a b", "lost": "no", "void": None})
    (tmp_path / "go").chmod(0o700)
    folder = read_folder(tmp_path)
    assert folder.entries == {
        "a b/c": Entry("file", sha(b"\0\r\n")),
        "go": Entry("executable", sha(b"x")),
        "lost": Entry("link", sha(b"no")),
        "to": Entry("link", sha(b"a b")),
        "void": Entry("empty-folder", sha(b"")),
    }
    assert (folder.read("a b/c"), folder.read("to")) == (b"\0\r\n", b"a b")


def test_the_digest_has_a_fixed_form_because_it_enters_the_keys_of_paid_runs(tmp_path):
    folder = read_folder(make(tmp_path, {"b": b"2", "a/c": b"1"}))
    assert folder.digest == sha(f"file {sha(b'1')} a/c\0file {sha(b'2')} b\0".encode())


def test_place_time_and_litter_do_not_change_the_digest(tmp_path):
    clean = make(tmp_path / "clean", {"a/b": b"1", "void": None})
    litter = {".git/HEAD": b"", "a/__pycache__/b": b"", "void/.DS_Store": b"", "Thumbs.db": b""}
    used = make(tmp_path / "used", {"a/b": b"1", "a/dist/out": "/", **litter})
    os.utime(used / "a/b", (0, 0))
    (used / "a/b").chmod(0o600)
    assert read_folder(used, skip=["dist"]).digest == read_folder(clean).digest


def test_content_name_and_kind_each_change_the_digest(tmp_path):
    trees = [{"a": b"x"}, {"a": b"y"}, {"b": b"x"}, {"a": "x"}, {"a": b""}, {"a": None}, {}]
    digests = {read_folder(make(tmp_path / str(n), tree)).digest for n, tree in enumerate(trees)}
    assert len(digests) == len(trees)


def test_a_missing_folder_is_empty_but_a_file_is_no_folder(tmp_path):
    assert read_folder(tmp_path / "missing").entries == {}
    assert "Not a directory" in faults(make(tmp_path, {"file": b""}) / "file")["."]


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ({"x": "/anywhere"}, "is an absolute path"),
        ({"x": "../marker"}, "leads out"),
        ({"x": "../root/inside"}, "leads out"),
        ({"a/b/up": "../..", "x": "a/b/up/../marker"}, "leads out"),
        ({"x": "y", "y": "/anywhere"}, "leads out"),
        ({"x": "y", "y": "x"}, "loops"),
    ],
)
def test_a_link_that_leaves_the_folder_is_refused(tmp_path, links, cause):
    assert cause in faults(make(tmp_path / "root", {"inside": b"", **links}))["x"]


def test_sockets_and_fifos_are_refused_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("plug")
    assert list(faults(tmp_path)) == ["pipe", "plug"]


def test_a_refusal_can_be_printed_and_sent_between_processes(tmp_path):
    make(tmp_path, {os.fsdecode(b"caf\xe9\n"): "/"})
    with pytest.raises(RefusedError) as refusal:
        read_folder(tmp_path)
    assert b"caf\\xe9\\n: is a link" in str(pickle.loads(pickle.dumps(refusal.value))).encode()


def test_a_folder_past_a_limit_is_refused(tmp_path, monkeypatch):
    with (make(tmp_path / "large", {}) / "sparse").open("wb") as file:
        file.truncate(walk.MAX_BYTES + 1)
    assert "more than 2 GiB" in faults(tmp_path / "large")["."]

    assert len(read_folder(make(tmp_path / "deep", {"d/" * 64 + "f": b""})).entries) == 1
    (fault,) = faults(make(tmp_path / "deeper", {"d/" * 65 + "f": b""})).values()
    assert "over 64 folders deep" in fault

    monkeypatch.setattr(walk, "MAX_ENTRIES", 2)
    many = make(tmp_path / "many", dict.fromkeys("abc", b""))
    assert "more than 2 entries" in faults(many)["."]


def test_a_copy_has_fixed_modes_whatever_the_umask(tmp_path):
    source = make(tmp_path / "source", {"a/data": b"", "a/go": b"", "void": None})
    (source / "a/go").chmod(0o700)
    before = os.umask(0o077)
    try:
        read_folder(source).copy_to(tmp_path / "copy")
    finally:
        os.umask(before)
    paths = [".", "a", "a/data", "a/go", "void"]
    modes = [stat.S_IMODE((tmp_path / "copy" / path).stat().st_mode) for path in paths]
    assert modes == [0o755, 0o755, 0o644, 0o755, 0o755]


def test_a_copy_replaces_what_is_in_the_way_and_writes_through_no_link(tmp_path):
    outside = make(tmp_path / "outside", {"marker": b"kept"})
    new = {"a": b"1", "b/marker": b"2", "c": b"3", "d/e": b"4", "f": "a", "g": None, "hard": b"5"}
    old = {"a": "../outside/marker", "b": "../outside", "c/x/y": "../../../outside", "d": b""}
    target = make(tmp_path / "target", {**old, "f": None, "g/mine": b"6"})
    (target / "c/x").chmod(0o500)
    os.link(outside / "marker", target / "hard")

    read_folder(make(tmp_path / "source", new)).copy_to(target)

    del new["g"]
    expected = make(tmp_path / "expected", {**new, "g/mine": b"6"})
    assert read_folder(target).entries == read_folder(expected).entries
    assert (outside / "marker").read_bytes() == b"kept"


@pytest.mark.parametrize(
    "replace",
    [
        lambda path: path.write_bytes(b"new"),
        lambda path: None,
        lambda path: path.symlink_to("twin"),
        os.mkfifo,
        Path.mkdir,
    ],
)
def test_a_file_that_changed_after_it_was_hashed_is_neither_read_nor_copied(tmp_path, replace):
    folder = read_folder(make(tmp_path / "source", {"file": b"old", "twin": b"old"}))
    (folder.root / "file").unlink()
    replace(folder.root / "file")
    with pytest.raises(RefusedError, match=r"source/file has .* since this build read it"):
        folder.read("file")
    with pytest.raises(RefusedError, match="since this build read it"):
        folder.copy_to(tmp_path / "copy")
    assert os.listdir(tmp_path / "copy") == []


def test_a_link_that_was_bent_after_it_was_hashed_is_not_copied(tmp_path):
    folder = read_folder(make(tmp_path / "source", {"link": "inside"}))
    (folder.root / "link").unlink()
    (folder.root / "link").symlink_to("../outside")
    with pytest.raises(RefusedError, match="has changed"):
        folder.copy_to(tmp_path / "copy")


NAMES = st.sampled_from(["a", "b", "-x y", "é\n", os.fsdecode(b"\xff")])
LINKS = st.lists(st.sampled_from(["a", "b", "..", "."]), min_size=1, max_size=4).map("/".join)
TREES = st.recursive(
    st.binary(max_size=4) | LINKS, lambda inner: st.dictionaries(NAMES, inner), max_leaves=6
)


def flatten(tree, prefix=""):
    for name, content in tree.items():
        if isinstance(content, dict) and content:
            yield from flatten(content, f"{prefix}{name}/")
        else:
            yield prefix + name, None if content == {} else content


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.dictionaries(NAMES, TREES))
def test_any_folder_that_is_read_copies_to_the_same_digest_and_keeps_its_links_inside(tree):
    with tempfile.TemporaryDirectory() as scratch:
        source, copy = Path(scratch).resolve() / "a", Path(scratch).resolve() / "copy"
        try:
            folder = read_folder(make(source, dict(flatten(tree))))
        except FolderError as error:
            refused = error.faults
        else:
            folder.copy_to(copy)
            assert read_folder(copy).digest == folder.digest
            assert all((copy / path).resolve().is_relative_to(copy) for path in folder.entries)
            return
        assert all((source / path).is_symlink() for path in refused)
