"""What a bubblewrap sandbox borrows from the host, always read-only."""

import os
import pwd
from contextlib import suppress
from functools import cache
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_SYSTEM_LINKS = ("/etc/alternatives", "/etc/ld.so.cache")
_USERS_OWN = ("/usr/local", "/usr/src")

# Not all of /etc/ssl or /etc/pki, which also hold private keys.
_NETWORK = (
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ca-certificates/extracted",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust/extracted",
)


def system_arguments(network: bool) -> list[str]:
    """The arguments of bwrap that lend the system's folders, without the user's files in them."""
    return list(_arguments(network, os.environ.get("HOME", "/"), os.getuid()))


@cache
def _arguments(network: bool, home: str, user: int) -> list[str]:
    arguments = []
    borrowed = []
    for folder in map(Path, _SYSTEM):
        if folder.is_symlink():
            arguments += ["--symlink", os.readlink(folder), str(folder)]
        elif folder.is_dir():
            arguments += ["--ro-bind", str(folder), str(folder)]
            borrowed.append(folder)
    for path in _SYSTEM_LINKS + (_NETWORK if network else ()):
        arguments += ["--ro-bind-try", path, path]
    for folder in _hidden(borrowed, home, user):
        arguments += ["--tmpfs", str(folder), "--remount-ro", str(folder)]
    return arguments


def _hidden(borrowed: list[Path], home: str, user: int) -> list[Path]:
    private = [*_USERS_OWN, home]
    with suppress(KeyError):
        private.append(pwd.getpwuid(user).pw_dir)
    # Some service accounts have /bin or /usr/sbin for a home.
    needed = {Path(prefix + folder) for folder in _SYSTEM for prefix in ("", "/usr")}
    hidden: list[Path] = []
    for folder in sorted({Path(os.path.realpath(path)) for path in private} - needed):
        lent = any(map(folder.is_relative_to, borrowed))
        if lent and os.path.isdir(folder) and not any(map(folder.is_relative_to, hidden)):
            hidden.append(folder)
    return hidden
