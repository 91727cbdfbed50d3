"""Checksums, and an archive whose bytes depend on the files alone."""

import gzip
import os
import stat
import tarfile
from pathlib import Path

from pinbench.store.files import sha256_of

CHECKSUMS = "SHA256SUMS"


def entries_of(folder: Path) -> list[Path]:
    """Every folder, file and link below, in the order of their bytes. No link is followed."""
    walked = os.walk(folder)
    found = [Path(parent, name) for parent, folders, files in walked for name in folders + files]
    return sorted(found, key=os.fsencode)


def links_in(folder: Path) -> dict[str, str]:
    """Each with its target. `sha256sum` would follow a link, so these are recorded apart."""
    links = filter(Path.is_symlink, entries_of(folder))
    return {link.relative_to(folder).as_posix(): os.readlink(link) for link in links}


def write_checksums(folder: Path) -> int:
    """List every file as `sha256sum` would. Gives their number."""
    lines = []
    for path in entries_of(folder):
        if path.is_symlink() or path.is_dir():
            continue
        checksum = sha256_of(path)
        name = os.fsencode(path.relative_to(folder))
        escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
        lines.append(b"\\" * (escaped != name) + b"%s  %s\n" % (checksum.encode(), escaped))
    (folder / CHECKSUMS).write_bytes(b"".join(lines))
    return len(lines)


def write_archive(folder: Path, target: Path) -> None:
    """A .tar.gz of the folder, with no time, owner or umask in it."""
    with (
        target.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for path in [folder, *entries_of(folder)]:
            entry, status = (
                tarfile.TarInfo(path.relative_to(folder.parent).as_posix()),
                path.lstat(),
            )
            entry.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            if stat.S_ISREG(status.st_mode):
                entry.size = status.st_size
                with path.open("rb") as content:
                    archive.addfile(entry, content)
            elif stat.S_ISLNK(status.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
                archive.addfile(entry)
            else:
                entry.type = tarfile.DIRTYPE
                archive.addfile(entry)
