"""Writing a tree into an empty folder."""

import os
from pathlib import Path

from pinbench.spec.activity import activity
from pinbench.spec.folder import write_new_file
from pinbench.store.git.database import Database
from pinbench.store.git.folders import Cursor
from pinbench.store.git.objects import EXECUTABLE, FOLDER, LINK
from pinbench.store.git.packs import inflate_entry


def rebuild(database: Database, tree: str, target: Path) -> None:
    """The caller checks the result against the tree's id."""
    trees, pending = {}, [tree]
    blobs: list[str] = []
    while pending:
        folder = pending.pop()
        trees[folder] = database.tree(folder)
        for mode, object_id in trees[folder].values():
            (pending if mode == FOLDER else blobs).append(object_id)
    packed = database.in_bulk(blobs)
    with Cursor(target) as cursor, activity("Restoring a snapshot", len(blobs)) as counter:
        levels = [iter(trees[tree].items())]
        while levels:
            if not (item := next(levels[-1], None)):
                levels.pop()
                if levels:
                    cursor.leave()
                continue
            name, (mode, object_id) = item
            if mode == FOLDER:
                os.mkdir(name, dir_fd=cursor.descriptor)
                os.chmod(name, 0o755, dir_fd=cursor.descriptor)
                cursor.enter(name)
                levels.append(iter(trees[object_id].items()))
            elif mode == LINK:
                os.symlink(database.blob(object_id), name, dir_fd=cursor.descriptor)
            else:
                entry = packed(object_id, "blob")
                chunks = inflate_entry(entry) if entry else database.open(object_id, "blob").chunks
                permissions = 0o755 if mode == EXECUTABLE else 0o644
                write_new_file(name, permissions, chunks, cursor.descriptor)
                counter.done += 1
