"""A commit's files as mining sees them, which for some languages is not as git has them.

Tests inside a source file are moved to a file of their own, so that each file is either source or
test. And where a build takes its dependencies from the manifests, the seed has the commit's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pygit2

from pinbench.drafts.draft import File
from pinbench.drafts.repository import Tree
from pinbench.mining.languages import LANGUAGES
from pinbench.mining.languages.protocol import Language, text_in
from pinbench.scoring.runners.compiled.rust_tests import TESTS

_parts: dict[str, tuple[File, File] | None] = {}
"""The source and the tests of each git object that has been read, if it has both."""
_MOST_KEPT = 20_000


@dataclass(frozen=True, eq=False)
class SplitTree(Tree):
    """A tree in which the tests of a source file PATH are in a file of their own, TESTS + PATH."""

    whole: Tree

    def without(self, paths: set[str]) -> "SplitTree":
        kept = {p: e for p, e in self.entries.items() if p.removeprefix(TESTS) not in paths}
        return replace(self, entries=kept, whole=self.whole.without(paths))


def whole(tree: Tree) -> Tree:
    """Return a tree with its tests back in their source files."""
    return tree.whole if isinstance(tree, SplitTree) else tree


def split(tree: Tree, is_for_tests: Callable[[str], bool]) -> Tree:
    """Return a tree with the tests of its source files in files of their own."""
    files: dict[str, File] = {}
    for language in (language for language in LANGUAGES if language.split):
        for path in (path for path in tree if path.endswith(language.suffixes)):
            if not is_for_tests(path) and (parts := _parts_of(tree, path, language)):
                files[path], files[TESTS + path] = parts
    if not files:
        return tree
    # With git's own ids, a file that only gained its first tests is seen not to have changed.
    entries = {path: (str(pygit2.hash(f.content)), f.kind) for path, f in files.items()}
    return SplitTree(
        {**tree.entries, **entries}, lambda p: files.get(p) or tree[p], tree.work_tree, tree
    )


def _parts_of(tree: Tree, path: str, language: Language) -> tuple[File, File] | None:
    blob, kind = tree.entries[path]
    if kind == "link" or not language.split:
        return None
    try:
        return _parts[blob]
    except KeyError:
        source, tests = language.split(text_in(tree, path))
    if len(_parts) > _MOST_KEPT:
        _parts.clear()
    _parts[blob] = parts = (File(source.encode()), File(tests.encode())) if tests else None
    return parts


def languages_in_use(seed: Tree, commit: Tree) -> list[Language]:
    """Return every language but those of the side parts whose code a commit leaves alone."""
    changed = [path for path, entry in commit.entries.items() if entry != seed.entries.get(path)]
    return [
        each
        for each in LANGUAGES
        if not each.is_a_side_part(commit.entries)
        or any(p.endswith(each.suffixes) for p in changed)
    ]


def with_manifests(seed: Tree, commit: Tree) -> Tree:
    """Return a seed with the commit's manifests, since only the commit's packages are installed."""
    languages = languages_in_use(seed, commit)
    old, new = (
        {path: tree.entries[path] for each in languages for path in each.manifests(tree.entries)}
        for tree in (seed, commit)
    )
    if old == new or not new:
        return seed
    entries = {path: entry for path, entry in seed.entries.items() if path not in old} | new
    return Tree(entries, lambda path: (commit if path in new else seed)[path], seed.work_tree)
