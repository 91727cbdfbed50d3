"""The bubblewrap sandbox: it needs no root, and mounts the host's system libraries read-only."""

import errno
import os
import platform
import pwd
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pinbench.errors import RefusedError, listing
from pinbench.sandbox import session
from pinbench.sandbox.protocol import Command, Exit, Mount, SandboxError, Sink, never
from pinbench.spec.campaign import SandboxKind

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


_ID = 1000
_EXIT_SECONDS = 10.0
_NAMESPACE_HELP = """\
bubblewrap needs user namespaces. Any one of these gives a working sandbox:
  Ubuntu: AppArmor allows them only to programs with a profile, such as Ubuntu's own bwrap.
      sudo apt install bubblewrap apparmor-profiles
    On 24.04, also load its profile:
      sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
      sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict
  Other systems: set the sysctls user.max_user_namespaces and, where it exists,
    kernel.unprivileged_userns_clone above 0.
  Use Docker: start its engine and set `sandbox: docker`."""


class Bubblewrap:
    """A sandbox that runs each command in new namespaces, as user 1000 with no capabilities."""

    kind: SandboxKind = "bubblewrap"

    def __init__(
        self, toolchain: Path, closure: Sequence[Path] = (), private: Iterable[Path] = ()
    ) -> None:
        """`closure` lists the folders that the toolchain needs, each mounted at its own path.

        `private` lists folders to hide if they lie among the system's.
        """
        self._private = _with_repositories(private)
        self._toolchain = toolchain
        self._closure = closure
        self._program: Path | None = None

    def describe(self) -> dict[str, str]:
        try:
            release = platform.freedesktop_os_release()["PRETTY_NAME"]
        except OSError:
            release = "unknown"
        return {"os": release, "libc": " ".join(platform.libc_ver()).strip() or "unknown"}

    def probe(self) -> None:
        """Check that a command can run here, or raise SandboxError with the cause and the fix."""
        self._program = self._working_program()

    def run(
        self, command: Command, stdout: Sink, stderr: Sink, stop: Callable[[], bool] = never
    ) -> Exit:
        self._program = self._program or self._working_program()
        return session.run(command, self._started(self._program, command), {}, stdout, stderr, stop)

    def _working_program(self) -> Path:
        if sys.platform != "linux":
            raise SandboxError("bubblewrap needs Linux. Start Docker and set `sandbox: docker`.")
        # An AppArmor profile names a path, so the host's own may work where ours does not.
        programs = [self._toolchain.absolute() / "bin/bwrap"]
        if found := shutil.which("bwrap"):
            programs.append(Path(found))
        failures = []
        for program in dict.fromkeys(programs):
            said, command = bytearray(), Command(["true"])
            try:
                sandbox = self._started(program, command)
                if session.run(command, sandbox, {}, said.extend, said.extend, never).succeeded:
                    return program
                failures.append(f"{program}: {said.decode(errors='replace').strip()}")
            except SandboxError as error:
                failures.append(f"{program}: {error}")
        raise SandboxError(
            listing("bubblewrap cannot run a command here:", failures, _NAMESPACE_HELP)
        )

    @contextmanager
    def _started(self, program: Path, command: Command) -> Iterator[session.Pipes]:
        """Start bwrap with a supervisor in it, and end both after the block."""
        mounts = session.prepare_mounts(command, self._toolchain, self._closure)
        with ExitStack() as kept:
            try:
                with ExitStack() as passed:
                    ours, theirs = socket.socketpair()
                    kept.enter_context(ours)
                    passed.enter_context(theirs)
                    errors = _memory_file(b"", kept)
                    etc = {
                        name: _memory_file(text.encode(), passed)
                        for name, text in session.etc_files(_ID, _ID).items()
                    }
                    words = _bubblewrap_arguments(mounts, etc, command.network, self._private)
                    options = _memory_file(os.fsencode("\0".join([*words, ""])), passed)
                    process = subprocess.Popen(
                        [str(program), "--args", str(options), *session.first_process()],
                        stdin=theirs.fileno(),
                        stdout=theirs.fileno(),
                        stderr=errors,
                        pass_fds=[options, *etc.values()],
                        env={},
                        umask=0o022,
                        # The terminal's Ctrl-C would kill the agent before it reports its cost.
                        start_new_session=True,
                    )
            except OSError as error:
                raise SandboxError(f"The sandbox did not start: {error}") from error
            try:
                yield session.Pipes(ours.fileno(), lambda: os.pread(errors, 4096, 0))
            finally:
                _end(process, ours)


def _bubblewrap_arguments(
    mounts: list[Mount], etc: dict[str, int], network: bool, private: Sequence[Path]
) -> list[str]:
    # Not --die-with-parent: it races at the start. The supervisor ends when its wire closes.
    arguments = ["--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]
    arguments += ["--uid", str(_ID), "--gid", str(_ID), "--hostname", session.HOSTNAME]
    arguments += ["--share-net"] if network else []
    arguments += ["--proc", "/proc", "--dev", "/dev", "--dir", "/etc", "--chdir", "/"]
    for name, descriptor in etc.items():
        arguments += ["--file", str(descriptor), f"/etc/{name}"]
    arguments += _system_arguments(network, private)
    for folder in session.scratch_folders(mounts):
        arguments += ["--tmpfs", folder]
    for mount in mounts:
        arguments += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
    return [*arguments, "--remount-ro", "/"]


def _system_arguments(network: bool, private: Sequence[Path]) -> list[str]:
    """Return the bwrap arguments that mount the system's folders but hide the user's files."""
    arguments = []
    for folder in map(Path, _SYSTEM):
        if folder.is_symlink():
            arguments += ["--symlink", os.readlink(folder), str(folder)]
        elif folder.is_dir():
            arguments += ["--ro-bind", str(folder), str(folder)]
    for path in _SYSTEM_LINKS + (_NETWORK if network else ()):
        arguments += ["--ro-bind-try", path, path]
    for folder in _hidden(private):
        arguments += ["--tmpfs", str(folder), "--remount-ro", str(folder)]
    return arguments


def refuse_if_visible(folder: Path, subject: str, private: Iterable[Path] = ()) -> None:
    """Refuse a folder of answers that an agent could read, unless it lies in a `private` one.

    Such a folder cannot be hidden instead, since the build that makes the runs may not know of it.
    """
    real = Path(os.path.realpath(folder))
    if _is_lent(real) and not any(map(real.is_relative_to, _hidden(_with_repositories(private)))):
        raise RefusedError(
            f"{subject} lies in {real}, among the system's folders, where an agent in bubblewrap "
            "can read the answers. Move it elsewhere, such as into your home folder."
        )


def _is_lent(real: Path) -> bool:
    return any(map(real.is_relative_to, _SYSTEM))


def _with_repositories(folders: Iterable[Path]) -> list[Path]:
    """Return the folders that lie among the system's, with the git repositories around them."""
    lent = set(filter(_is_lent, (Path(os.path.realpath(folder)) for folder in folders)))
    around = {parent for folder in lent for parent in folder.parents}
    return [*lent, *(parent for parent in around if os.path.lexists(parent / ".git"))]


def _hidden(also: Sequence[Path]) -> list[Path]:
    """Return the user's own folders that lie inside the mounted system folders."""
    private = [*map(str, also), *_USERS_OWN, os.environ.get("HOME", "/")]
    with suppress(KeyError):
        private.append(pwd.getpwuid(os.getuid()).pw_dir)
    # Some service accounts have /bin or /usr/sbin for a home.
    needed = {Path(prefix + folder) for folder in _SYSTEM for prefix in ("", "/usr")}
    hidden: list[Path] = []
    for folder in sorted({Path(os.path.realpath(path)) for path in private} - needed):
        if (
            _is_lent(folder)
            and os.path.isdir(folder)
            and not any(map(folder.is_relative_to, hidden))
        ):
            hidden.append(folder)
    return hidden


def _end(process: subprocess.Popen[bytes], connection: socket.socket) -> None:
    """Close the socket and wait. bwrap holds the other end, so it closes when all have exited."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(_EXIT_SECONDS)
        while connection.recv(2**20):
            pass
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _memory_file(content: bytes, cleanup: ExitStack) -> int:
    descriptor = os.memfd_create("pinbench")
    cleanup.callback(os.close, descriptor)
    if content and os.pwrite(descriptor, content, 0) != len(content):
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
    return descriptor
