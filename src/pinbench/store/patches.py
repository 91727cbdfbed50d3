"""The difference between two snapshots, as a patch for `git apply`."""

import base64
import os
import re
import string
import zlib
from collections.abc import Callable, Iterator, Mapping

from pinbench.store.git.objects import LINK
from pinbench.store.snapshots import FileEntry, Snapshots

_NO_BLOB = "0" * 40
_LINE_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()
_LARGEST_TEXT = 16 * 2**20
_LONGEST_PATH = 4000

# Names that some filesystem would take for `.git`, or for a link named `.gitmodules`.
_REFUSED = re.compile(rb"(?i)(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|\Z)")
_REFUSED_LINK = re.compile(
    rb"(?i)(?:^|[/\\])(?:\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*(?:[/:]|\Z)"
)


def patch(
    snapshots: Snapshots,
    old: str,
    new: str,
    leave_out: Callable[[str], bool] = lambda _: False,
    *,
    utf8: bool = False,
) -> bytes:
    """A patch that turns the files of `old` into those of `new`. It is empty if none differs.

    Git refuses a whole patch for one path that it will not write, so such a path is only named in
    a comment at the top. No patch can hold an empty folder. With `utf8`, a file in another encoding
    counts as binary, so that the patch can travel as text.
    """
    changes = snapshots.differences(old, new)
    return patch_of(snapshots, {p: c for p, c in changes.items() if not leave_out(p)}, utf8=utf8)


def patch_of(
    snapshots: Snapshots,
    changes: Mapping[str, tuple[FileEntry | None, FileEntry | None]],
    *,
    utf8: bool = False,
) -> bytes:
    """`patch`, for some of what `Snapshots.differences` found."""
    notes: list[bytes] = []
    sections: list[bytes] = []
    for path, (before, after) in changes.items():
        name = os.fsencode(path)
        links = [entry.mode == LINK for entry in (before, after) if entry]
        if (
            len(name) > _LONGEST_PATH
            or _REFUSED.search(name)
            or (any(links) and _REFUSED_LINK.search(name))
        ):
            notes.append(b"# Left out, because git refuses the path: %s\n" % _quoted(name))
        elif any(links) and not all(links):
            sections += _section(snapshots, name, before, None, utf8)
            sections += _section(snapshots, name, None, after, utf8)
        else:
            sections += _section(snapshots, name, before, after, utf8)
    return b"".join(notes + sections)


def _section(
    snapshots: Snapshots, name: bytes, before: FileEntry | None, after: FileEntry | None, utf8: bool
) -> Iterator[bytes]:
    old_name, new_name = _quoted(b"a/" + name), _quoted(b"b/" + name)
    yield b"diff --git %s %s\n" % (old_name, new_name)
    same_mode = ""
    if before and after and before.mode == after.mode:
        same_mode = f" {after.mode:o}"
    elif before and after:
        yield b"old mode %o\nnew mode %o\n" % (before.mode, after.mode)
    elif before:
        yield b"deleted file mode %o\n" % before.mode
    elif after:
        yield b"new file mode %o\n" % after.mode

    old_blob, new_blob = (entry.blob if entry else _NO_BLOB for entry in (before, after))
    if old_blob == new_blob:
        return
    yield f"index {old_blob}..{new_blob}{same_mode}\n".encode()
    old, new = (snapshots.objects.blob(entry.blob) if entry else b"" for entry in (before, after))
    if _is_binary(old, utf8) or _is_binary(new, utf8):
        yield b"GIT binary patch\n"
        yield from _literal(new)
        yield from _literal(old)
    elif old != new:
        yield b"--- %s\n" % (old_name if before else b"/dev/null")
        yield b"+++ %s\n" % (new_name if after else b"/dev/null")
        yield _hunks(old, new)


def _is_binary(content: bytes, utf8: bool) -> bool:
    if b"\0" in content or len(content) > _LARGEST_TEXT:
        return True
    return utf8 and content.decode(errors="ignore").encode() != content


def _hunks(old: bytes, new: bytes) -> bytes:
    if not old:
        # Most of what agents write is new files, and libgit2 is slow to import.
        lines = new.removesuffix(b"\n").split(b"\n")
        extent = b"1" if len(lines) == 1 else b"1,%d" % len(lines)
        end = b"" if new.endswith(b"\n") else b"\\ No newline at end of file\n"
        return b"@@ -0,0 +%s @@\n+%s\n%s" % (extent, b"\n+".join(lines), end)
    import pygit2

    # A diff of two buffers involves no repository, and so no attribute or setting.
    text = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT).data
    return text[text.index(b"\n@@ ") + 1 :]


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content)
    for start in range(0, len(packed), len(_LINE_LENGTHS)):
        line = packed[start : start + len(_LINE_LENGTHS)]
        yield b"%c%s\n" % (_LINE_LENGTHS[len(line) - 1], base64.b85encode(line, pad=True))
    yield b"\n"


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], name)
    return name if escaped == name and b" " not in name else b'"%s"' % escaped
