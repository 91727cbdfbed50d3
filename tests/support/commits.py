"""Small git repositories, written commit by commit."""

from textwrap import dedent

import pygit2
from pygit2.enums import FileMode

from pinbench.drafts.repository import Repository
from pinbench.harness.detect import harness_paths
from pinbench.mining.change import Change

AUTHOR = pygit2.Signature("Test", "test@example.com", 1_750_000_000, 0)


class Link(str):
    """The text of a symbolic link."""


SUBMODULE = object()


class History:
    def __init__(self, path):
        self.path, self.files, self.head = path, {}, None
        self.git = pygit2.init_repository(path, initial_head="main")

    def commit(self, message, changes, *, merged=None, aside=False):
        """None deletes a file. A commit `aside` is on no branch."""
        files = {k: v for k, v in (self.files | changes).items() if v is not None}
        index = pygit2.Index()
        for path, text in files.items():
            if text is SUBMODULE:
                index.add(pygit2.IndexEntry(path, pygit2.Oid(hex="1" * 40), FileMode.COMMIT))
            else:
                mode = FileMode.LINK if isinstance(text, Link) else FileMode.BLOB
                index.add(
                    pygit2.IndexEntry(path, self.git.create_blob(dedent(text).encode()), mode)
                )
        parents = list(filter(None, [self.head, merged]))
        tree, ref = index.write_tree(self.git), None if aside else "refs/heads/main"
        made = str(self.git.create_commit(ref, AUTHOR, AUTHOR, message, tree, parents))
        if not aside:
            self.files, self.head = files, made
        return made


def change_of(folder, before, changes):
    history = History(folder / "project")
    commits = [history.commit("Start", before), history.commit("Change", changes)]
    old, new = map(Repository(history.path).tree, commits)
    return Change.between(old, new, harness_paths(old) | harness_paths(new))
