"""The Docker sandbox: a pinned image with limits on CPU and memory.

A container runs as the user who started pinbench. Root is the exception, because agents refuse to
work unattended as root: its files are lent to another user id for as long as a command runs.
"""

import os
import secrets
import stat
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pinbench import places
from pinbench.errors import listing
from pinbench.sandbox import session
from pinbench.sandbox.capture import capture
from pinbench.sandbox.docker_engine import Engine, find_image
from pinbench.sandbox.protocol import (
    TOOLCHAIN,
    WORKSPACE,
    Command,
    Exit,
    Mount,
    SandboxError,
    Sink,
    never,
)
from pinbench.spec.campaign import SandboxKind
from pinbench.store.records import digest, write_atomically

OWNER_LABEL = "pinbench.owner"

_NEEDS = (
    "The image must have glibc, and be for this machine's CPU. The engine must run as root, "
    "and be allowed to mount pinbench's cache and the workspace."
)


_HEADER = struct.Struct(">B3xI")
_STDOUT = 1
_MOST_ERROR_BYTES = 4096


class Packets:
    """Separates a container's two outputs, which Docker sends mixed, in packets."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self.errors = bytearray()

    def unwrap(self, received: bytes) -> bytes:
        self._unread += received
        output = bytearray()
        while len(self._unread) >= _HEADER.size:
            stream, size = _HEADER.unpack_from(self._unread)
            end = _HEADER.size + size
            if len(self._unread) < end:
                break
            (output if stream == _STDOUT else self.errors).extend(self._unread[_HEADER.size : end])
            del self._unread[:end]
        del self.errors[:-_MOST_ERROR_BYTES]
        return bytes(output)


@dataclass(frozen=True)
class _Facts:
    """What the Docker engine reports about itself and the image."""

    variables: dict[str, str]
    open_network: str
    remaps_users: bool


class Docker:
    """A sandbox that runs each command in a new container, labelled with `owner`."""

    kind: SandboxKind = "docker"

    def __init__(
        self,
        toolchain: Path,
        image: str,
        *,
        owner: str,
        closure: Sequence[Path] = (),
        cpus: float | None = None,
        memory_mb: int | None = None,
    ) -> None:
        self._toolchain = toolchain.absolute()
        self._closure = closure
        self._image = image
        self._owner = owner
        self._cpus = cpus
        self._memory_mb = memory_mb
        self._engine = Engine()
        self._user = (os.getuid(), os.getgid()) if os.getuid() else (_BORROWER,) * 2

    def describe(self) -> dict[str, str]:
        return {"image": self._image, "open_network": self._facts.open_network}

    def probe(self) -> None:
        """Check that a command can write to a mount, or raise SandboxError with the cause."""
        self.describe()
        try:
            with tempfile.TemporaryDirectory(dir=_own_folder()) as folder:
                mount = Mount(Path(folder), WORKSPACE, writable=True)
                result = capture(self, Command(["touch", "written"], [mount]))
                if Path(folder, "written").exists():
                    return
            problem = (
                result.stderr.strip()
                or "A file written in the container did not reach this machine."
            )
        except (SandboxError, OSError) as error:
            problem = str(error)
        raise SandboxError(
            listing(f"Docker cannot run a command in {self._image}:", [problem], _NEEDS)
        )

    def run(
        self, command: Command, stdout: Sink, stderr: Sink, stop: Callable[[], bool] = never
    ) -> Exit:
        sandbox = self._started(command)
        return session.run(command, sandbox, self._facts.variables, stdout, stderr, stop)

    def remove_leftovers(self) -> None:
        """Remove this owner's containers. No command may be running."""
        label = f"{OWNER_LABEL}={self._owner}"
        with self._engine.client("list containers") as client:
            leftovers = client.containers(all=True, filters={"label": label})
        for container in leftovers:
            self._remove(container["Id"])

    @cached_property
    def _facts(self) -> _Facts:
        with self._engine.client(f"inspect {self._image}") as client:
            info = client.info()
            bridged = any(network["Name"] == "bridge" for network in client.networks())
            image = find_image(client, self._image)
        if image is None:
            raise SandboxError(f"Docker has no image {self._image}. Run: doit pin")
        config = image.get("Config") or {}
        # The engine would drop such a limit with only a warning.
        if self._memory_mb and not info.get("MemoryLimit"):
            raise SandboxError("This Docker engine cannot limit memory. Remove `memory_mb`.")
        return _Facts(
            variables=dict(line.partition("=")[::2] for line in config.get("Env") or ()),
            open_network="bridge" if bridged else "host",
            remaps_users="name=userns" in (info.get("SecurityOptions") or ()),
        )

    @contextmanager
    def _started(self, command: Command) -> Iterator[session.Pipes]:
        mounts = session.prepare_mounts(command, self._toolchain, self._closure)
        # Elsewhere, Docker Desktop's file sharing lets any user in.
        must_lend = os.getuid() == 0 and sys.platform == "linux"
        public = {TOOLCHAIN, *map(str, self._closure)}
        name, packets = f"pinbench-{secrets.token_hex(8)}", Packets()
        with ExitStack() as stack:
            for mount in mounts:
                if must_lend and mount.target not in public:
                    stack.enter_context(_shared_loan(mount, self._toolchain))
            stack.callback(self._discard, name)
            with self._engine.client("start a container") as client:
                config = self._config(mounts, command.network)
                client.create_container_from_config(config, name)  # type: ignore[no-untyped-call]
                # Attach before it starts, or the HTTP client may buffer output.
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                stream: Any = client.attach_socket(name, streams)
                # The SDK's socket stays open for as long as the response that it came from.
                with closing(stream._response):
                    descriptor = os.dup(stream.fileno())
                stack.callback(os.close, descriptor)
                client.start(name)
            yield session.Pipes(descriptor, lambda: bytes(packets.errors), packets.unwrap)

    def _config(self, mounts: list[Mount], network: bool) -> dict[str, Any]:
        uid, gid = self._user
        memory = (self._memory_mb or 0) * 2**20
        scratch = f"exec,uid={uid},gid={gid},mode=755"
        return {
            "Image": self._image,
            "Labels": {OWNER_LABEL: self._owner},
            "Entrypoint": session.first_process(),
            "Healthcheck": {"Test": ["NONE"]},
            "WorkingDir": "/",
            "User": f"{uid}:{gid}",
            "Hostname": session.HOSTNAME,
            # If pinbench dies, the engine closes standard input, which ends the supervisor.
            "OpenStdin": True,
            "StdinOnce": True,
            # It starts in less than half the time that the network "none" alone takes.
            "NetworkDisabled": not network,
            "HostConfig": {
                "AutoRemove": True,
                "Init": False,
                "LogConfig": {"Type": "none"},
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "UsernsMode": "host" if self._facts.remaps_users else "",
                "NetworkMode": self._facts.open_network if network else "none",
                "NanoCpus": round((self._cpus or 0) * 1e9),
                "Memory": memory,
                "MemorySwap": memory,
                "Tmpfs": dict.fromkeys(session.scratch_folders(mounts), scratch),
                "Mounts": [
                    {
                        "Type": "bind",
                        "Source": str(m.source),
                        "Target": m.target,
                        "ReadOnly": not m.writable,
                    }
                    for m in (*_etc_mounts(uid, gid), *mounts)
                ],
            },
        }

    def _discard(self, container: str) -> None:
        # With its input closed it ends anyway, and a failure here must not cost a result.
        with suppress(SandboxError):
            self._remove(container)

    def _remove(self, container: str) -> None:
        """Remove a container and wait until it is gone."""
        from docker.errors import APIError, NotFound

        deadline = time.monotonic() + session.PATIENCE_SECONDS
        with self._engine.client(f"remove the container {container}") as client, suppress(NotFound):
            while True:
                try:
                    client.remove_container(container, v=True, force=True)
                    return
                except APIError as error:
                    # 409: the engine is removing it already.
                    if error.status_code != 409 or time.monotonic() > deadline:
                        raise
                time.sleep(0.02)


def _etc_mounts(uid: int, gid: int) -> list[Mount]:
    """Return mounts for /etc/passwd, /etc/hosts and the like.

    No image knows our user, and without a network the engine writes no /etc/hosts.
    """
    mounts = []
    for name, text in session.etc_files(uid, gid).items():
        path = _own_folder() / f"{name}-{digest(text)[:16]}"
        if not path.exists():
            write_atomically(path, text.encode())
        path.chmod(0o644)
        mounts.append(Mount(path, f"/etc/{name}"))
    return mounts


def _own_folder() -> Path:
    """Return a folder that Docker can mount: it is in the cache, as the toolchain is."""
    folder = places.cache() / "docker"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


_BORROWER = 65532
"""The user and group id of a container that root starts. By convention, no person has it."""


@dataclass
class _Loan:
    """A folder that root has lent to the container's user, and how many commands use it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    give_back: ExitStack = field(default_factory=ExitStack)


_loans: dict[tuple[Path, bool], _Loan] = {}


@contextmanager
def _shared_loan(mount: Mount, toolchain: Path) -> Iterator[None]:
    """Let the container's user write a writable mount, or read another, during the block.

    Commands that run at once may share a folder. The last to end gives it back.
    """
    loan = _loans.setdefault((mount.source, mount.writable), _Loan())
    with loan.lock:
        if not loan.users:
            try:
                if mount.writable:
                    _lend_all(mount.source, toolchain, loan.give_back)
                else:
                    _lend_private(mount.source, loan.give_back)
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
                    loan.give_back.close()


def _lend_all(source: Path, toolchain: Path, undo: ExitStack) -> None:
    """Make the container's user own a whole folder, until `undo` is closed."""

    def chown(uid: int, gid: int) -> None:
        # It walks a tree of any depth, and follows no link that an agent left in it.
        argv = [f"{toolchain}/bin/chown", "-R", "-P", f"+{uid}:+{gid}", str(source)]
        done = subprocess.run(argv, capture_output=True, env={}, start_new_session=True)
        if done.returncode:
            raise OSError(done.stderr[:500].decode(errors="replace").strip())

    owner = _owner(source.stat())
    chown(_BORROWER, _BORROWER)
    undo.callback(chown, *owner)


def _lend_private(source: Path, undo: ExitStack) -> None:
    """Make the container's user own the files that only their owner can read or run.

    Usually there are none. Closing `undo` gives them back.
    """
    paths = [str(source)]
    while paths:
        path = paths.pop()
        status = os.lstat(path)
        if (status.st_mode >> 6) & ~status.st_mode & (stat.S_IROTH | stat.S_IXOTH):
            undo.callback(os.lchown, path, *_owner(status))
            os.lchown(path, _BORROWER, _BORROWER)
        if stat.S_ISDIR(status.st_mode):
            paths += (f"{path}/{name}" for name in os.listdir(path))


def _owner(status: os.stat_result) -> tuple[int, int]:
    """Return a file's user and group. One that a killed build left lent counts as root's."""
    return (0, 0) if status.st_uid == _BORROWER else (status.st_uid, status.st_gid)
