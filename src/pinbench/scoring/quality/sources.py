"""The measured files as the tools get them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pinbench.sandbox.protocol import WORKSPACE, Mount


def read_source(workspace: Path, file: str) -> bytes:
    """A file as valid UTF-8 with plain line ends, since jscpd passes over any other in silence."""
    path = workspace.resolve() / file
    if path.is_symlink() or path.resolve() != path:
        return b""  # A link has no code of its own, and may lead out of the snapshot.
    return path.read_text("utf-8", errors="replace").encode()


def line_count(source: bytes) -> int:
    """Blank lines and comments count, except for blank lines at the end."""
    kept = source.rstrip()
    return kept.count(b"\n") + 1 if kept else 0


def plain_names(files: Iterable[str]) -> dict[str, str]:
    """The files by a number and their ending, which no tool can take for a pattern or ignore."""
    return {f"{n:07}.{file.rpartition('.')[2]}": file for n, file in enumerate(sorted(set(files)))}


def set_apart(scratch: Path, sources: Mapping[str, bytes]) -> Mount:
    """A workspace of these files alone, so that no tool meets the project's configuration."""
    folder = scratch / "sources"
    folder.mkdir()
    for name, source in sources.items():
        (folder / name).write_bytes(source)
    return Mount(folder, WORKSPACE)
