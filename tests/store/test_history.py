import os
import shutil

import pytest

from pinbench.spec.arm import GitIdentity
from pinbench.store.history import seal_setup, start_repository
from pinbench.store.snapshots import Snapshots
from support.real_git import Executable, Link, all_objects, commit_all, contents, git, lay

SEED = {"README.md": b"A project\n", "src/main.py": b"print(1)\n"}
IDENTITY = GitIdentity(name='A "quoted" \\ name; #1', email="approver@example.invalid")


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(tmp_path / "store")


@pytest.fixture
def work(tmp_path):
    return lay(tmp_path / "work", SEED)


@pytest.fixture
def seal(snapshots, work):
    """Starts the repository, and gives a function that seals it and returns the tree."""
    seed = start_repository(snapshots, snapshots.take(work, ()).tree, work, IDENTITY)

    def seal():
        tree = snapshots.take(work, {"node_modules"}).tree
        seal_setup(snapshots, tree, work, seed, IDENTITY)
        assert status(work) == ""
        git(work, "fsck", "--strict")
        return tree

    return seal


def status(work):
    return git(work, "status", "--porcelain", "--untracked-files=all")


def subjects(work):
    return git(work, "log", "--all", "--format=%s").splitlines()


@pytest.mark.parametrize(
    "files",
    [
        pytest.param({}, id="empty"),
        pytest.param({"a/b": Executable(b"x"), "a.b": Link("a"), "a0": b"", "e/f": {}}, id="kinds"),
        pytest.param({".gitignore": b"*\n", "lib/a": b"a"}, id="ignored"),
        pytest.param({".gitattributes": b"* text ident\n", "a": b"$Id: 1 $\r\n"}, id="attributes"),
        pytest.param({"\udcff\n": b"a", "é" * 100: b"b", ".GIT": b"c"}, id="odd-names"),
        pytest.param({f"d{n % 9}/{'n' * n}": b"%d" % n for n in range(1, 150)}, id="many"),
    ],
)
def test_a_new_repository_has_one_commit_and_a_clean_status(snapshots, tmp_path, files):
    work = lay(tmp_path / "project", files)
    tree = snapshots.take(work, ()).tree
    commit = start_repository(snapshots, tree, work, None)

    assert git(work, "log", "--all", "--format=%H %T %D") == f"{commit} {tree} HEAD -> main"
    assert status(work) == ""
    [index] = work.glob(".git/objects/pack/*.idx")
    git(work, "verify-pack", index)


def test_the_same_tree_gives_the_same_commit_and_the_same_bytes(snapshots, work, tmp_path):
    tree = snapshots.take(work, ()).tree
    other = lay(tmp_path / "other", SEED)
    commit = start_repository(snapshots, tree, work, None)
    assert start_repository(snapshots, tree, other, IDENTITY) == commit
    start_repository(snapshots, tree, other, None)
    assert contents(other / ".git") == contents(work / ".git")
    assert git(work, "log", "--format=%an %aI").startswith("Developer 2026-01-01T00:00:00")


@pytest.mark.parametrize(("identity", "name"), [(None, "Developer"), (IDENTITY, IDENTITY.name)])
def test_the_agent_can_commit(snapshots, work, identity, name):
    start_repository(snapshots, snapshots.take(work, ()).tree, work, identity)
    git(lay(work, {"README.md": b"New\n"}), "commit", "-qam", "Edit")
    assert git(work, "show", "--format=%an", "--name-only") == f"{name}\n\nREADME.md"


def test_a_later_fix_cannot_be_found_in_the_repository(snapshots, work):
    git(work, "init", "-q")
    before = commit_all(work, "Before")
    commit_all(lay(work, {"src/main.py": b"the fix\n"}), "The answer")
    git(work, "tag", "release")
    fix = git(work, "rev-parse", "HEAD:src/main.py")
    snapshots.take(work, ())
    git(work, "checkout", "-q", before)

    start_repository(snapshots, snapshots.take(work, ()).tree, work, None)
    assert git(work, "cat-file", "--batch-check", stdin=fix.encode()) == f"{fix} missing"
    assert len(git(work, "cat-file", "--batch-check", "--batch-all-objects").splitlines()) == 5
    assert git(work, "for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_setup_without_commits_leaves_one_commit_and_no_trace_of_the_seed(work, seal):
    seed = git(work, "rev-parse", "HEAD")
    git(work, "checkout", "-qb", "feature/one")
    git(work, "reset", "-q", "--hard")
    git(work, "tag", "-am", "A tag", "start")
    git(work, "gc", "-q")
    lay(work, {"harness/rules.md": b"Rules\n", "a [b]/node_modules/x": b""})
    tree = seal()

    assert git(work, "log", "--all", "--reflog", "--format=%T %P") == f"{tree} "
    assert git(work, "branch", "--show-current") == "feature/one"
    assert seed not in all_objects(work) + repr(contents(work / ".git"))


def test_a_setups_commits_stay_and_what_is_left_goes_on_top(work, seal):
    made = commit_all(lay(work, {"one": b"1"}), "Set up")
    git(work, "gc", "-q")
    lay(work, {"two": b"2"})
    assert seal() == git(work, "rev-parse", "HEAD^{tree}")
    assert subjects(work) == ["Update files", "Set up", "Initial commit"]
    assert git(work, "rev-parse", "HEAD^") == made


def test_a_setup_that_committed_all_but_an_empty_folder_gets_no_further_commit(work, seal):
    made = commit_all(lay(work, {"one": b"1", "src/changes/archive": {}}), "Set up")
    seal()
    assert git(work, "rev-parse", "HEAD") == made


def test_a_removal_after_the_setups_commit_is_committed_even_off_any_branch(work, seal):
    git(work, "checkout", "-q", commit_all(work, "Set up"))
    (work / "README.md").unlink()
    assert seal() == git(work, "rev-parse", "HEAD^{tree}")


@pytest.mark.parametrize("commits", [False, True])
def test_a_setups_config_and_hooks_are_kept_and_not_obeyed(snapshots, work, tmp_path, commits):
    seed = start_repository(snapshots, snapshots.take(work, ()).tree, work, None)
    if commits:
        commit_all(work, "Set up")
    hook = Executable(f"#!/bin/sh\ntouch {tmp_path}/obeyed\n".encode())
    hooks = dict.fromkeys(["pre-commit", "post-index-change", "reference-transaction"], hook)
    lay(work, {".git/hooks": {**hooks, "linked": Link("pre-commit")}, "new": b"new"})
    git(work, "config", "core.fsmonitor", ".git/hooks/pre-commit")
    git(work, "config", "include.path", tmp_path / "included")
    lay(tmp_path, {"included": b"[broken"})
    config, hooks = (work / ".git/config").read_bytes(), contents(work / ".git/hooks")

    seal_setup(snapshots, snapshots.take(work, ()).tree, work, seed, None)
    assert ((work / ".git/config").read_bytes(), contents(work / ".git/hooks")) == (config, hooks)
    assert not (tmp_path / "obeyed").exists()


def test_a_repository_that_the_setup_made_anew_gets_a_commit_and_an_identity(work, seal):
    shutil.rmtree(work / ".git")
    git(work, "init", "-qb", "trunk")
    seal()
    assert git(work, "log", "--format=%D") == "HEAD -> trunk"
    assert git(work, "config", "user.name") == IDENTITY.name


@pytest.mark.parametrize(
    "files",
    [
        {"HEAD": b"nonsense"},
        {"HEAD": b"ref: refs/../../../escaped\n"},
        {"config": b"[broken"},
        {"config": b"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectFormat = sha256\n"},
        {"refs/heads/main": b"1" * 40},
        {"commondir": b"../elsewhere"},
    ],
)
def test_a_broken_repository_is_replaced(work, seal, files):
    commit_all(work, "Set up")
    lay(work / ".git", files)
    assert seal() == git(work, "rev-parse", "HEAD^{tree}")
    assert subjects(work) == ["Initial commit"]
    assert sorted(os.listdir(work.parent)) == ["store", "work"]


@pytest.mark.parametrize("name", ["", "objects", "objects/pack", "refs/heads", "index", "config"])
def test_sealing_never_writes_through_a_link(work, seal, tmp_path, name):
    commit_all(lay(work, {"one": b"1"}), "Set up")
    outside = lay(tmp_path / "outside", {})
    (work / ".git" / name).rename(outside / "moved")
    (work / ".git" / name).symlink_to(outside / "moved")
    before = contents(outside)
    lay(work, {"new": b"new"})
    seal()
    assert contents(outside) == before


@pytest.mark.parametrize("files", [{}, {".git": b"gitdir: ../store\n"}])
def test_a_removed_repository_is_started_again(work, seal, files):
    shutil.rmtree(work / ".git")
    lay(work, files)
    assert seal() == git(work, "rev-parse", "HEAD^{tree}")
