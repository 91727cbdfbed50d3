"""Real git, and plain ways to write and compare folders."""

import os
import stat
import subprocess
from pathlib import Path


class Link(str):
    """The target of a symbolic link."""


class Executable(bytes):
    """The content of an executable file."""


def git(folder, *arguments, stdin=None, check=True):
    """Run git with none of the machine's configuration, and give its output."""
    environment = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CEILING_DIRECTORIES": str(Path(folder).parent),
    }
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=environment, input=stdin, capture_output=True
    )
    assert not check or done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return os.fsdecode(done.stdout).rstrip("\n")


def commit_all(folder, message):
    git(folder, "add", "-A")
    identity = ["-c", "user.name=Someone", "-c", "user.email=someone@example.invalid"]
    git(folder, *identity, "commit", "--allow-empty", "-qF-", stdin=message.encode())
    return git(folder, "rev-parse", "HEAD")


def lay(folder, files):
    """Write files into a folder. A dict is a folder, and a name may hold slashes."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            lay(path, content)
        elif isinstance(content, Link):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
            path.chmod(0o755 if isinstance(content, Executable) else 0o644)
    return folder


def contents(folder):
    """All that a folder holds but its `.git`: each path with its kind and its bytes."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = set(folders) - {".git"}
        for name in {*folders, *files} - {".git"}:
            path = Path(parent, name)
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                entry = ("link", os.readlink(path))
            elif stat.S_ISDIR(mode):
                entry = ("folder", None)
            else:
                entry = ("executable" if mode & stat.S_IXUSR else "file", path.read_bytes())
            found[str(path.relative_to(folder))] = entry
    return found


def all_objects(repository):
    """The content of every object in a repository, reachable or not."""
    return git(repository, "cat-file", "--batch-all-objects", "--batch")
