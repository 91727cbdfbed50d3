"""The shape of a final snapshot: what M-Q2 measures, and what M-R2 and M-R3 compare."""

import re

from pinbench.scoring.checks.view import TreeFiles
from pinbench.scoring.course import Course
from pinbench.scoring.derived import Derived
from pinbench.scoring.quality.protocol import is_measured
from pinbench.scoring.typescript import interface
from pinbench.store.keys import digest
from pinbench.store.records import Record
from pinbench.store.snapshots import printable

VERSION = 3

_GENERATED = re.compile(
    r"(^|/)(node_modules|dist|build|coverage)/|\.tsbuildinfo$|\.lockb?$"
    r"|(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum)$"
)


class Outline(Record):
    """derived/outlines/KEY.json."""

    measured: dict[str, str]
    """The source files that the run added or changed, each with its blob's id."""
    paths: list[str]
    """Every file, less the set-up's, generated ones and ignored ones."""
    interface: list[tuple[str, str]]
    """The file and the signature of each exported declaration among those."""
    interface_not_measured: str | None = None
    """Why `interface` is empty: the limit that the code is past."""


def outline_key(course: Course) -> str:
    versions = [VERSION, interface.VERSION]
    return digest(["outline", versions, course.seed, course.trees[0], course.final, course.owns])


def outline_of(derived: Derived, course: Course, final: str) -> Outline:
    def make() -> Outline:
        snapshots = derived.bench.execution.snapshots
        is_ignored = course.is_ignored(derived)
        seed, files = TreeFiles(snapshots, course.seed), TreeFiles(snapshots, final, is_ignored)
        set_up, is_harness_file = course.set_up_paths(derived), course.is_harness_file(derived)
        paths = sorted(
            path
            for path in snapshots.files(final)
            if not (path in set_up or _GENERATED.search(path) or is_ignored(path))
        )
        entries, not_measured = interface.measure_interface(files, paths)
        return Outline(
            measured={
                path: blob
                for path, blob in files.blobs.items()
                # A name that is not UTF-8 cannot be given to the tools.
                if is_measured(path) and printable(path) == path
                if seed.blobs.get(path) != blob and not is_harness_file(path)
            },
            paths=[printable(path) for path in paths],
            interface=[(printable(file), text) for file, text in entries],
            interface_not_measured=not_measured,
        )

    return derived.get("outlines", outline_key(course), Outline, make)
