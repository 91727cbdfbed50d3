"""Lending root's files to a container's user, for as long as a command needs them.

An ordinary user is also the container's user, and needs none of this. Root cannot be, because
agents refuse to work unattended as root.
"""

import os
import stat
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.sandbox.protocol import Mount, SandboxError

BORROWER = 65532
"""The user and group id of a container that root starts. By convention, no person has it."""


@dataclass
class _Loan:
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    give_back: Callable[[], object] = lambda: None


_loans: dict[tuple[Path, bool], _Loan] = {}


@contextmanager
def lent(mounts: list[Mount], toolchain: Path) -> Iterator[None]:
    """Let the borrower write the writable mounts and read the others."""
    with ExitStack() as loans:
        for mount in mounts:
            loans.enter_context(_shared_loan(mount, toolchain))
        yield


@contextmanager
def _shared_loan(mount: Mount, toolchain: Path) -> Iterator[None]:
    """Commands that run at once may share a folder. The last to end gives it back."""
    loan = _loans.setdefault((mount.source, mount.writable), _Loan())
    with loan.lock:
        if not loan.users:
            try:
                loan.give_back = (
                    _lend_all(mount.source, toolchain)
                    if mount.writable
                    else _lend_private(mount.source)
                )
            except OSError as error:
                message = f"Cannot let a container's user into {mount.source}: {error}"
                raise SandboxError(message) from error
        loan.users += 1
    try:
        yield
    finally:
        with loan.lock:
            loan.users -= 1
            if not loan.users:
                # Root can read and delete the files anyway, so a failure must not cost a result.
                with suppress(OSError):
                    loan.give_back()


def _lend_all(source: Path, toolchain: Path) -> Callable[[], object]:
    def chown(uid: int, gid: int) -> None:
        # It walks a tree of any depth, and follows no link that an agent left in it.
        argv = [f"{toolchain}/bin/chown", "-R", "-P", f"+{uid}:+{gid}", str(source)]
        done = subprocess.run(argv, capture_output=True, env={}, start_new_session=True)
        if done.returncode:
            raise OSError(done.stderr[:500].decode(errors="replace").strip())

    owner = _owner(source.stat())
    chown(BORROWER, BORROWER)
    return lambda: chown(*owner)


def _lend_private(source: Path) -> Callable[[], object]:
    """Lend only what its owner can read or run and others cannot. Mostly that is nothing."""
    owners = {}
    paths = [str(source)]
    while paths:
        path = paths.pop()
        status = os.lstat(path)
        if (status.st_mode >> 6) & ~status.st_mode & (stat.S_IROTH | stat.S_IXOTH):
            owners[path] = _owner(status)
            os.lchown(path, BORROWER, BORROWER)
        if stat.S_ISDIR(status.st_mode):
            paths += (f"{path}/{name}" for name in os.listdir(path))

    def give_back() -> None:
        for path, owner in owners.items():
            os.lchown(path, *owner)

    return give_back


def _owner(status: os.stat_result) -> tuple[int, int]:
    """What a killed build never gave back is root's."""
    return (0, 0) if status.st_uid == BORROWER else (status.st_uid, status.st_gid)
