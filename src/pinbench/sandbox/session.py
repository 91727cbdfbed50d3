"""Running one command through a supervisor, from its start to its exit.

Both sandboxes use this module, so a command gets the same variables, /etc and mounts in each.
"""

import marshal
import os
import signal
import socket
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Literal

from pinbench.errors import listing
from pinbench.sandbox import wire
from pinbench.sandbox.protocol import (
    HOME,
    MODEL_URL,
    TOOLCHAIN,
    WORKSPACE,
    Command,
    Exit,
    Mount,
    SandboxError,
    Sink,
)
from pinbench.sandbox.wire import Channel, Wire, WireError

HOSTNAME = "sandbox"
USER = "agent"

_SCRATCH = (HOME, WORKSPACE, "/tmp", "/var/tmp")
_VARIABLES = {
    "HOME": HOME,
    "USER": USER,
    "LOGNAME": USER,
    "SHELL": f"{TOOLCHAIN}/bin/bash",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "DO_NOT_TRACK": "1",
    # In Docker, a mount may seem to be another user's, and git would refuse to work in it.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}


def _variables(command: Command, system: Mapping[str, str]) -> dict[str, str]:
    """Return the command's whole environment. `system` holds the Docker image's variables."""
    path = [*command.path, f"{TOOLCHAIN}/bin", system.get("PATH", "/usr/bin:/bin")]
    # A command's own PATH, such as /app/bin:$PATH, names the sandbox's folders as $PATH.
    given = command.env.get("PATH", "$PATH").split(":")
    folders = [each for entry in given for each in (path if entry == "$PATH" else [entry])]
    return {**system, **_VARIABLES, **command.env, "PATH": ":".join(folders)}


def etc_files(uid: int, gid: int) -> dict[str, str]:
    """Return the text of the /etc files that name the sandbox's user and host, by file name."""
    return {
        "passwd": "root:x:0:0::/root:/bin/false\n"
        f"{USER}:x:{uid}:{gid}::{HOME}:{TOOLCHAIN}/bin/bash\n",
        "group": f"root:x:0:\n{USER}:x:{gid}:\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
        "hostname": f"{HOSTNAME}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def prepare_mounts(command: Command, toolchain: Path, closure: Sequence[Path] = ()) -> list[Mount]:
    """Check a command's mounts, create their mount points, and return them outermost first."""
    mounts: dict[PurePosixPath, Mount] = {}
    needed = (Mount(path, str(path)) for path in closure)
    for mount in (Mount(toolchain, TOOLCHAIN), *needed, *command.mounts):
        target = PurePosixPath(mount.target)
        if target.root != "/" or ".." in target.parts or not target.name or "\0" in mount.target:
            raise SandboxError(f"Cannot mount at {mount.target!r}: give an absolute path below /.")
        if target in mounts:
            raise SandboxError(
                f"Cannot mount both {mounts[target].source} and {mount.source} at {target}."
            )
        try:
            source = Path(os.path.realpath(mount.source, strict=True))
        except OSError as error:
            message = f"Cannot mount {mount.source} at {target}: {error.strerror}."
            raise SandboxError(message) from error
        mounts[target] = replace(mount, source=source, target=str(target))
    for target, mount in mounts.items():
        if outer := next((mounts[parent] for parent in target.parents if parent in mounts), None):
            (_copy_links if mount.copied else _create_mount_point)(outer, mount)
    return [mounts[target] for target in sorted(mounts) if not mounts[target].copied]


def scratch_folders(mounts: Sequence[Mount]) -> list[str]:
    """Return the folders that start empty and writable, because no mount replaces them."""
    targets = [mount.target for mount in mounts]
    # Docker would make the folders on the way to a mount as root's.
    on_the_way = {parent for target in targets for parent in PurePosixPath(target).parents}
    return [
        str(folder)
        for folder in sorted({*map(PurePosixPath, _SCRATCH), *on_the_way})
        if any(map(folder.is_relative_to, _SCRATCH))
        and not any(map(folder.is_relative_to, targets))
    ]


def _copy_links(outer: Mount, inner: Mount) -> None:
    """Copy the links of `inner` into the writable mount around it.

    If an agent left something in the way, the links are skipped, so that scoring still runs.
    """
    place = outer.source / PurePosixPath(inner.target).relative_to(outer.target)
    if not outer.writable or os.path.realpath(place) != str(place):
        return
    with suppress(FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError):
        place.mkdir(exist_ok=True)
        for link in inner.source.iterdir():
            with suppress(FileExistsError):
                (place / link.name).symlink_to(link.readlink())


def _create_mount_point(outer: Mount, inner: Mount) -> None:
    """Create the mount point of `inner` inside the mount `outer`.

    Left to itself, Docker would create it as root, and either sandbox would follow a link.
    """
    parts = PurePosixPath(inner.target).relative_to(outer.target).parts
    place = outer.source
    for depth, part in enumerate(parts, 1):
        place /= part
        folder = depth < len(parts) or inner.source.is_dir()
        problem = f"Cannot mount {inner.source} at {inner.target}: {place}"
        if place.is_symlink() or (place.exists() and place.is_dir() != folder):
            raise SandboxError(f"{problem} is not a plain {'folder' if folder else 'file'}.")
        if place.exists():
            continue
        if not outer.writable:
            raise SandboxError(f"{problem} must exist, because {outer.target} is read-only.")
        try:
            place.mkdir(exist_ok=True) if folder else place.touch()
        except OSError as error:
            raise SandboxError(f"{problem} could not be made: {error.strerror}.") from error


_PYTHON_PROGRAM = """\
import sys
package = sys.modules["pinbench.sandbox"] = type(sys)("sandbox")
package.wire = sys.modules["pinbench.sandbox.wire"] = type(sys)("wire")
exec(compile({wire!r}, "wire.py", "exec"), vars(package.wire))
exec(compile({supervisor!r}, "supervisor.py", "exec"), {{"__name__": "__main__"}})
"""

_PYTHON_READER = """\
import os
s = b''
while len(s) < {size}: s += os.read(0, {size} - len(s)) or os._exit(1)
exec(s)"""


@cache
def _supervisor_source() -> bytes:
    folder = files("pinbench.sandbox")
    sources = {name: (folder / f"{name}.py").read_bytes() for name in ("wire", "supervisor")}
    return _PYTHON_PROGRAM.format(**sources).encode()


def first_process() -> list[str]:
    """Return the command line that reads the supervisor's source from standard input and runs it.

    Sending the source means that no file of pinbench has to be where Docker can mount it.
    """
    reader = _PYTHON_READER.format(size=len(_supervisor_source()))
    return [f"{TOOLCHAIN}/bin/python3", "-I", "-S", "-B", "-c", reader]


PATIENCE_SECONDS = 60.0
"""How long a supervisor may be silent while it should be starting or ending."""

_STOPPED_BEFORE_START = Exit(128 + signal.SIGINT, "stop", 0.0)

_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Pipes:
    """The standard input and output of a sandbox's first process."""

    descriptor: int
    error_output: Callable[[], bytes]
    """Returns what the sandbox itself, not the command, wrote to standard error."""
    unwrap: Callable[[bytes], bytes] = bytes
    """Extracts the process's standard output from the bytes received."""


def run(
    command: Command,
    sandbox: AbstractContextManager[Pipes],
    image_env: Mapping[str, str],
    stdout: Sink,
    stderr: Sink,
    stop: Callable[[], bool],
) -> Exit:
    """Start `sandbox`, run the command in it within the command's limits, and end the sandbox."""
    if stop():
        return _STOPPED_BEFORE_START
    supervised, disk = _SupervisedCommand(command, image_env, stdout, stderr), command.disk
    # The sandbox ends first: the last measurement needs folders that nothing writes to.
    with disk.enforced() if disk else nullcontext(), sandbox as link:
        ended = supervised.run(link, stop)
    return replace(ended, ended_by="disk-limit") if disk and disk.excess else ended


@dataclass
class _Ending:
    """An early end in progress: its reason, and the signals still to send."""

    reason: Literal["timeout", "output-limit", "disk-limit", "stop"]
    signals: list[int]
    next_at: float = 0.0


class _SupervisedCommand:
    """Sends a command to a supervisor, and carries its input and output until it exits."""

    def __init__(
        self, command: Command, image_env: Mapping[str, str], stdout: Sink, stderr: Sink
    ) -> None:
        self._command = command
        self._encoded = _encode(command, _variables(command, image_env))
        self._sinks = {wire.STDOUT: stdout, wire.STDERR: stderr}
        self._unsent: memoryview | None = memoryview(command.stdin)
        self._output_left = command.output_limit
        self._started_at: float | None = None
        self._ending: _Ending | None = None
        self._exit: Exit | None = None

    def run(self, link: Pipes, stop: Callable[[], bool]) -> Exit:
        """Run the command to its end. The caller must then close `link`, which ends the sandbox."""
        self._link = link
        self._wire = Wire(link.descriptor)
        self._wire.outbox += _supervisor_source()
        if disk := self._command.disk:
            words = [str(disk.largest_file or 0), *scratch_folders(self._command.mounts)]
            self._wire.send(wire.LIMIT, 0, _bytes("\0".join(words)))
        self._wire.send(wire.COMMAND, 0, self._encoded)
        self._heard_at = time.monotonic()
        try:
            while True:
                self._wire.turn({link.descriptor: self._listen}, _TICK_SECONDS)
                if self._exit:
                    return self._exit
                if self._started_at is not None:
                    self._watch(self._started_at, stop)
                elif stop():
                    return _STOPPED_BEFORE_START
                else:
                    self._fail_if_silent("did not start")
        except WireError as error:
            raise self._failure(f"sent data that pinbench cannot read ({error})") from error
        finally:
            for channel in list(self._wire.channels.values()):
                channel.close()

    def _listen(self) -> None:
        try:
            received = os.read(self._link.descriptor, wire.WINDOW)
        except BlockingIOError:
            return
        except OSError:
            received = b""
        if not received:
            started = self._started_at is not None
            raise self._failure("ended before its command did" if started else "did not start")
        for kind, number, payload in self._wire.receive(self._link.unwrap(received)):
            if kind == wire.DATA and number in self._sinks:
                self._deliver(number, payload)
            elif kind == wire.TAKEN and number == wire.STDIN:
                self._feed(int.from_bytes(payload))
            elif kind == wire.OPEN:
                self._connect(number)
            elif kind == wire.STARTED:
                self._started_at = time.monotonic()
                self._feed(wire.WINDOW)
            elif kind == wire.USED and self._command.disk:
                in_memory, unlinked, is_full = map(int, payload.split())
                self._command.disk.note_inside(in_memory, unlinked, bool(is_full))
            elif kind == wire.EXITED:
                self._exit = self._read_exit(payload)
        self._heard_at = time.monotonic()

    def _deliver(self, number: int, data: bytes) -> None:
        if self._output_left > 0:
            self._sinks[number](data[: self._output_left])
        self._output_left -= len(data)
        self._wire.acknowledge(number, len(data))

    def _feed(self, size: int) -> None:
        if self._unsent is None:
            return
        self._wire.send(wire.DATA, wire.STDIN, bytes(self._unsent[:size]))
        self._unsent = self._unsent[size:] or None
        if self._unsent is None:
            self._wire.send(wire.END, wire.STDIN)

    def _connect(self, number: int) -> None:
        if not self._command.model_socket or number in self._wire.channels:
            raise WireError(f"connection {number} was not expected")
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                # With Python's own timeout, connecting fails at once when the relay is busy.
                connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 5, 0)
                )
                connection.connect(str(self._command.model_socket))
                Channel(self._wire, number, connection.detach())
        except OSError:
            self._wire.send(wire.REFUSE, number)
            self._wire.send(wire.END, number)

    def _watch(self, started_at: float, stop: Callable[[], bool]) -> None:
        """Signal the command if it has passed a limit or the caller wants it stopped."""
        now, timeout = time.monotonic(), self._command.timeout_seconds
        disk = self._command.disk
        if disk and disk.excess and not (self._ending and self._ending.reason == "disk-limit"):
            # No grace: in a few seconds a command can write gigabytes.
            self._ending = _Ending("disk-limit", [signal.SIGKILL])
        if not self._ending:
            # SIGINT first: it is the only signal after which Claude Code still reports its cost.
            signals: list[int] = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]
            if self._output_left < 0:
                self._ending = _Ending("output-limit", signals)
            elif timeout is not None and now - started_at >= timeout:
                self._ending = _Ending("timeout", signals)
            elif stop():
                self._ending = _Ending("stop", signals)
            else:
                return
        if not self._ending.signals:
            self._fail_if_silent("did not end")
        elif now >= self._ending.next_at:
            self._wire.send(wire.SIGNAL, self._ending.signals.pop(0))
            self._ending.next_at = now + self._command.grace_seconds
            self._heard_at = now

    def _read_exit(self, report: bytes) -> Exit:
        try:
            code, signalled, seconds = map(float, report.split())
        except ValueError:
            raise WireError(f"{report[:80]!r} is not an exit status") from None
        # A command that finished while the first signal was on its way was not ended early.
        if self._ending and signalled:
            return Exit(int(code), self._ending.reason, seconds)
        return Exit(int(code), "output-limit" if self._output_left < 0 else "itself", seconds)

    def _fail_if_silent(self, otherwise: str) -> None:
        if time.monotonic() - self._heard_at > PATIENCE_SECONDS:
            raise self._failure(f"{otherwise} within {PATIENCE_SECONDS:g} seconds")

    def _failure(self, what: str) -> SandboxError:
        words = self._link.error_output().decode(errors="replace").strip()
        return SandboxError(
            listing(f"The sandbox {what}{':' if words else '.'}", words.splitlines())
        )


def _encode(command: Command, env: Mapping[str, str]) -> bytes:
    if not command.argv or not command.argv[0]:
        raise SandboxError("Cannot run a command that names no program.")
    name = repr(command.argv[0][:80])
    if any("\0" in text for text in (*command.argv, *env, *env.values(), command.cwd)):
        raise SandboxError(f"Cannot run {name}: an argument or a variable holds a NUL character.")
    if any(not variable or "=" in variable for variable in env):
        raise SandboxError(f"Cannot run {name}: a variable's name is empty or holds '='.")
    if command.model_socket and not command.model_socket.is_socket():
        raise SandboxError(f"Cannot run {name}: no relay listens at {command.model_socket}.")
    order = (
        [_bytes(argument) for argument in command.argv],
        {_bytes(variable): _bytes(value) for variable, value in env.items()},
        _bytes(command.cwd),
        _bytes(MODEL_URL if command.model_socket else ""),
    )
    # Every Python 3 reads version 2.
    encoded = marshal.dumps(order, 2)
    if len(encoded) > wire.MAX_FRAME:
        raise SandboxError(f"Cannot run {name}: its arguments and variables exceed 16 MiB.")
    return encoded


def _bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise SandboxError("An argument or a variable of a command is not valid Unicode.") from None
