"""Writing a tree into an empty folder."""

import os
from pathlib import Path

from pinbench.store.git.database import Database
from pinbench.store.git.folders import Cursor
from pinbench.store.git.objects import EXECUTABLE, FOLDER, LINK

# With O_EXCL no link is followed, even where the filesystem takes two names for the same one.
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def rebuild(database: Database, tree: str, target: Path) -> None:
    with Cursor(target) as cursor:
        levels = [iter(database.tree(tree).items())]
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
                levels.append(iter(database.tree(object_id).items()))
            elif mode == LINK:
                os.symlink(database.blob(object_id), name, dir_fd=cursor.descriptor)
            else:
                with open(os.open(name, _NEW_FILE, 0o600, dir_fd=cursor.descriptor), "wb") as file:
                    os.fchmod(file.fileno(), 0o755 if mode == EXECUTABLE else 0o644)
                    file.writelines(database.open(object_id, "blob").chunks)
