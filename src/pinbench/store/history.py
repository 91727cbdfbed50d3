"""The git repository that an agent sees in its workspace: creating, storing and reading it.

Once a set-up or an agent has run, `.git` is untrusted data. Git never runs on it outside a sandbox.
"""

import heapq
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from graphlib import TopologicalSorter
from itertools import chain, islice
from pathlib import Path

from pinbench.spec.arm import GitIdentity
from pinbench.spec.folder import is_folder
from pinbench.store.git import project
from pinbench.store.git.folders import NO_ROOM, remove
from pinbench.store.git.objects import FOLDER, SIGNATURE, Database, Stream, inflate, parse_tree
from pinbench.store.git.project import Commit, UntrustedRepository
from pinbench.store.redaction import Redactor
from pinbench.store.snapshots import Snapshots, explained

MOST_MESSAGES = 200
_LONGEST_MESSAGE = 4000

_MAIN = "refs/heads/main"
_UPSTREAM = tuple(f"refs/remotes/origin/{name}" for name in ("HEAD", "main", "master"))
_OTHER_FORMATS = {"extensions.objectformat", "extensions.refstorage"}
_HISTORY = ("objects", "refs", "logs", "packed-refs", "info/refs", "shallow")


def start_repository(
    snapshots: Snapshots,
    tree: str,
    workspace: Path,
    identity: GitIdentity | None,
    *,
    as_clone: bool = False,
) -> str:
    """Give a workspace that holds `tree` a new repository of one commit, and return its id.

    The id depends on the tree alone. `identity` is who makes the commits that follow.
    With `as_clone`, origin/main names the commit too, so `git diff origin/main...` works.
    """
    git = workspace / ".git"
    with explained(f"start a repository in {workspace}"):
        remove(git)
        project.write_config(git, identity)
        return _start_history(snapshots, tree, git, _MAIN, _UPSTREAM if as_clone else ())


def seal_setup(
    snapshots: Snapshots, tree: str, workspace: Path, seed_commit: str, identity: GitIdentity | None
) -> None:
    """Commit `tree`, the workspace after a set-up, so that the agent sees a clean `git status`.

    If the set-up made no commit, the new commit replaces the seed's. Config and hooks stay.
    """
    with explained(f"commit the set-up's work in {workspace}"):
        try:
            _seal(snapshots, tree, workspace / ".git", seed_commit, identity)
        except (ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                raise
            start_repository(snapshots, tree, workspace, identity)


def keep_history(
    snapshots: Snapshots, workspace: Path, redactor: Redactor | None = None
) -> str | None:
    """Store the workspace's `.git` as a snapshot, and return its tree id.

    Return None if `.git` is not a folder, or if it may hold a secret that cannot be redacted.
    """
    git = workspace / ".git"
    with explained(f"keep the history of {workspace}"):
        if not os.access(workspace, os.X_OK) or not is_folder(git):
            return None
        if redactor and _may_hide_a_secret(git, redactor, snapshots.objects):
            return None
    try:
        return snapshots.take(git, (), redactor).tree
    finally:
        snapshots.forget(git)


def restore_history(snapshots: Snapshots, history: str | None, workspace: Path) -> None:
    """Replace the workspace's `.git` with what `keep_history` stored. With None, do nothing."""
    if history is not None:
        with explained(f"restore the history of {workspace}"):
            remove(workspace / ".git")
        snapshots.restore(history, workspace / ".git")


def commit_messages(snapshots: Snapshots, history: str | None, earlier: str | None) -> list[str]:
    """Return the messages of the commits in `history` that are not in `earlier`, oldest first."""
    if history is None or history == earlier:
        return []
    known = _commits(snapshots, earlier, {}) if earlier else {}
    commits = islice(_oldest_first(_commits(snapshots, history, known)), MOST_MESSAGES)
    return [c.message.decode(errors="replace").strip()[:_LONGEST_MESSAGE] for c in commits]


def _start_history(
    snapshots: Snapshots, tree: str, git: Path, head: str, refs: Iterable[str]
) -> str:
    commit = project.write_commit(git, snapshots.objects, tree, "Initial commit")
    for folder in ("refs/heads", "refs/tags", "info", "hooks"):
        if not os.path.lexists(git / folder):
            (git / folder).mkdir(parents=True)
    for ref in {head, *refs}:
        project.write(git, ref, f"{commit}\n".encode())
    project.write(git, "HEAD", os.fsencode(f"ref: {head}\n"))
    project.write_clean_status(git, snapshots.objects, tree)
    return commit


def _seal(
    snapshots: Snapshots, tree: str, git: Path, seed_commit: str, identity: GitIdentity | None
) -> None:
    if not (is_folder(git) and is_folder(git / "objects") and is_folder(git / "refs")):
        raise ValueError("there is no repository")
    files, links = project.files_on_disk(git)
    if "commondir" in files or any(link.split("/")[0] != "hooks" for link in links):
        raise ValueError("part of the repository is elsewhere")
    with project.inspect(files) as repository:
        settings = repository.settings()
        if settings & _OTHER_FORMATS:
            raise ValueError("the repository has another format")
        project.write_config(git, identity, repository.content("config"), settings)
        branch = repository.head if repository.head.startswith("refs/") else None
        tips = {ref: repository.commit(target) for ref, target in repository.refs.items()}
        if all(commit == seed_commit for commit, _ in tips.values()):
            for name in [*_HISTORY, *(name for name in files if name.endswith("_HEAD"))]:
                remove(git / name)
            _start_history(snapshots, tree, git, branch or _MAIN, tips.keys() - {"HEAD"})
            return
        ref = branch or "HEAD"
        parent, tip = tips.get(ref, (None, None))
        if not tip or not _same_files(snapshots, tree, repository, tip.tree):
            commit = project.write_commit(git, snapshots.objects, tree, "Update files", parent)
            project.write(git, ref, f"{commit}\n".encode())
    project.write_clean_status(git, snapshots.objects, tree)


def _same_files(
    snapshots: Snapshots, tree: str, repository: UntrustedRepository, other: str
) -> bool:
    """Whether two trees differ at most in empty folders, which git does not commit."""
    pending: list[tuple[str, str | None]] = [(tree, other)]
    while pending:
        our_id, their_id = pending.pop()
        if our_id == their_id:
            continue
        ours = snapshots.objects.tree(our_id)
        theirs = parse_tree(repository.read(their_id)[1]) if their_id else {}
        for name, (mode, object_id) in ours.items():
            their_mode, their_object = theirs.pop(name, (FOLDER, None))
            if mode == their_mode == FOLDER:
                pending.append((object_id, their_object))
            elif (mode, object_id) != (their_mode, their_object):
                return False
        if theirs:
            return False
    return True


def _commits(snapshots: Snapshots, history: str, known: Mapping[str, Commit]) -> dict[str, Commit]:
    with (
        explained(f"read history {history}"),
        project.inspect(project.files_in_tree(snapshots.objects, history)) as repository,
        suppress(ValueError),
    ):
        return repository.commits(known, longest_message=4 * _LONGEST_MESSAGE)
    return {}


def _oldest_first(commits: Mapping[str, Commit]) -> Iterator[Commit]:
    """Yield commits with parents before their children, and otherwise in order of time."""
    order = TopologicalSorter({key: commits.keys() & set(c.parents) for key, c in commits.items()})
    order.prepare()
    ready: list[tuple[int, str]] = []
    while order.is_active():
        for key in order.get_ready():
            heapq.heappush(ready, (commits[key].time, key))
        _, key = heapq.heappop(ready)
        order.done(key)
        yield commits[key]


_ZLIB = b"\x78"
_LARGEST_PACKED_OBJECT = 128 * 2**20


def _may_hide_a_secret(git: Path, redactor: Redactor, stored: Database) -> bool:
    """Whether a `.git` folder's objects or index hold a secret, or cannot be read to find out.

    A pack that is already stored is not read again.
    """
    try:
        files, _ = project.files_on_disk(git)
        with project.inspect(files) as repository:
            for name, read in files.items():
                start = next(iter(read()), b"")
                # By content, so that submodules' objects and half-written ones are found too.
                if start.startswith(_ZLIB):
                    contents: Iterable[bytes] = _inflated_as_far_as_possible(read())
                elif start.startswith(SIGNATURE):
                    pack = Stream("blob", (git / name).stat().st_size, read())
                    if pack.identify() in stored:
                        continue
                    objects = repository.unpack(name, _LARGEST_PACKED_OBJECT)
                    contents = chain.from_iterable(stream.chunks for stream in objects)
                elif start.startswith(b"DIRC"):
                    contents = read()
                elif start.startswith((b"# v2 git bundle", b"# v3 git bundle")):
                    return True
                else:
                    continue
                if redactor.finds(contents):
                    return True
    except (ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise
        return True
    return False


def _inflated_as_far_as_possible(chunks: Iterable[bytes]) -> Iterator[bytes]:
    with suppress(ValueError):
        yield from inflate(chunks)
