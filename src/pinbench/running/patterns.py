"""The patterns with which an arm names files. They read like the lines of a .gitignore."""

from collections.abc import Callable, Sequence

from pathspec import GitIgnoreSpec


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a path of the project is one that the patterns name."""
    spec = GitIgnoreSpec.from_lines(patterns)
    return lambda path: spec.match_file(path)
