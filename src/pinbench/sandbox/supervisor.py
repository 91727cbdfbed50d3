"""The first process of every sandbox. Its standard input and output are the wire to pinbench.

When it exits, the kernel kills all that is left in the sandbox. So it simply exits when
pinbench's end of the wire closes.

The toolchain's Python (3.9 or later) runs it, with `wire` and nothing else of pinbench. Every
command waits for its imports, so it uses the C modules under `signal`, `socket` and `ctypes`.
"""

import _ctypes
import _socket
import marshal
import os
import resource
import time

from pinbench.sandbox import wire
from pinbench.sandbox.wire import Channel, Wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import NoReturn
else:
    import _signal as signal

PR_SET_DUMPABLE = 4
MEASURE_SECONDS = 0.1


class Supervisor:
    """Starts one command in the sandbox, and forwards its streams and exit to pinbench."""

    def __init__(self) -> None:
        self.wire = Wire(1)
        self.listener: _socket.socket | None = None
        self.last_channel = wire.STDERR
        self.child = 0
        self.started = 0.0
        self.signalled = False
        self.report = b""
        self.largest_file = 0
        self.scratch_folders: list[bytes] = []
        self.measured_at = 0.0
        self.wakeups, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> "NoReturn":
        """Handle frames until pinbench closes the wire.

        It goes on after the command exits: Docker drops unread output soon after a container ends.
        """
        channels = self.wire.channels
        while True:
            readers: dict[int, Callable[[], object]] = {
                0: self.read_frames,
                self.wakeups: self.wake,
            }
            if self.listener and len(channels) < wire.MAX_CHANNELS:
                readers[self.listener.fileno()] = self.accept
            is_measuring = self.child and self.scratch_folders
            self.wire.turn(readers, MEASURE_SECONDS if is_measuring else None)
            if is_measuring and (
                self.report or time.monotonic() > self.measured_at + MEASURE_SECONDS
            ):
                self.wire.send(wire.USED, 0, space_used(self.scratch_folders))
                self.measured_at = time.monotonic()
            if self.report and wire.STDOUT not in channels and wire.STDERR not in channels:
                self.wire.send(wire.EXITED, 0, self.report)
                self.report = b""

    def read_frames(self) -> None:
        try:
            data = os.read(0, wire.WINDOW)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            os._exit(0)
        for kind, number, payload in self.wire.receive(data):
            if kind == wire.COMMAND:
                self.start(*marshal.loads(payload))
            elif kind == wire.LIMIT:
                largest, *self.scratch_folders = payload.split(b"\0")
                self.largest_file = int(largest)
            elif kind == wire.SIGNAL:
                self.reap()
                if self.child:
                    self.signalled = True
                    os.killpg(self.child, number)

    def start(
        self, argv: list[bytes], env: dict[bytes, bytes], cwd: bytes, model_url: bytes
    ) -> None:
        if model_url:
            self.listener = _socket.socket()
            self.listener.bind(("127.0.0.1", 0))
            self.listener.listen(1024)
            self.listener.setblocking(False)
            url = b"http://127.0.0.1:%d" % self.listener.getsockname()[1]
            argv = [argument.replace(model_url, url) for argument in argv]
            env = {name: value.replace(model_url, url) for name, value in env.items()}
        stdin, stdout, stderr, until_exec = os.pipe(), os.pipe(), os.pipe(), os.pipe()
        self.started = self.measured_at = time.monotonic()
        self.child = os.fork()
        if not self.child:
            exec_command(argv, env, cwd, [stdin[0], stdout[1], stderr[1]], self.largest_file)
        for descriptor in stdin[0], stdout[1], stderr[1], until_exec[1]:
            os.close(descriptor)
        # Until then the command may have no process group to signal.
        os.read(until_exec[0], 1)
        os.close(until_exec[0])
        Channel(self.wire, wire.STDIN, stdin[1], reading=False)
        Channel(self.wire, wire.STDOUT, stdout[0], writing=False)
        Channel(self.wire, wire.STDERR, stderr[0], writing=False)
        self.wire.send(wire.STARTED)

    def accept(self) -> None:
        assert self.listener
        try:
            descriptor, _ = self.listener._accept()  # type: ignore[attr-defined]
        except OSError:
            return
        connection = _socket.socket(fileno=descriptor)
        connection.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.last_channel += 1
        Channel(self.wire, self.last_channel, connection.detach())
        self.wire.send(wire.OPEN, self.last_channel)

    def wake(self) -> None:
        os.read(self.wakeups, wire.CHUNK)
        self.reap()

    def reap(self) -> None:
        while self.child:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            if pid == self.child:
                code = os.waitstatus_to_exitcode(status)
                code = code if code >= 0 else 128 - code
                self.report = b"%d %d %f" % (code, self.signalled, time.monotonic() - self.started)
                self.child = 0
                kill_the_rest()


def exec_command(
    argv: list[bytes], env: dict[bytes, bytes], cwd: bytes, streams: list[int], largest_file: int
) -> "NoReturn":
    """Replace this forked child with the command. If that fails, exit with 126 or 127."""
    code, subject = 126, cwd
    try:
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        os.setsid()
        os.umask(0o022)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if largest_file and resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        set_inspectable(True)
        die_first_when_memory_runs_out()
        os.chdir(cwd)
        subject = argv[0]
        failure = OSError(0, "command not found")
        code = 127
        for folder in [b""] if b"/" in subject else env[b"PATH"].split(b":"):
            try:
                os.execve(os.path.join(folder, subject), argv, env)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError as error:
                code, failure = 126, error
        raise failure
    except OSError as error:
        os.write(2, b"pinbench: %s: %s\n" % (subject[:1000], str(error.strerror).encode()))
    finally:
        os._exit(code)


def space_used(scratch_folders: list[bytes]) -> bytes:
    """Measure the space that pinbench cannot see from outside, as the payload of a USED frame."""
    in_memory, is_full = {}, False
    for folder in [*scratch_folders, b"/dev", b"/dev/shm"]:
        try:
            system, device = os.statvfs(folder), os.stat(folder).st_dev
        except OSError:
            continue
        in_memory[device] = (system.f_blocks - system.f_bfree) * system.f_frsize
        # Docker's /dev/shm is so small that a browser fills it.
        is_full = is_full or (not system.f_bfree and folder in scratch_folders)
    return b"%d %d %d" % (sum(in_memory.values()), unlinked_bytes(), is_full)


def unlinked_bytes() -> int:
    """Return the size of the files that were deleted from the project's disk but are still open."""
    sizes, device = {}, os.stat("/workspace").st_dev
    for process in filter(str.isdigit, os.listdir("/proc")):
        try:
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                status = os.stat(f"/proc/{process}/fd/{descriptor}")
                if not status.st_nlink and status.st_dev == device:
                    sizes[status.st_ino] = status.st_blocks * 512
        except OSError:
            pass
    return sum(sizes.values())


def die_first_when_memory_runs_out() -> None:
    """Make this process the kernel's first choice to kill when memory runs out.

    If the kernel chose the supervisor instead, the command's exit would be unknown.
    """
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"1000")
    except OSError:
        pass


def kill_the_rest() -> None:
    try:
        while True:
            os.kill(-1, signal.SIGKILL)
            os.wait()
    except (ProcessLookupError, ChildProcessError):
        pass


def set_inspectable(allowed: bool) -> None:
    """Allow or forbid access to this process through /proc and ptrace.

    The command has the supervisor's user id, so such access would let it forge frames.
    """
    prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[arg-type]
    if _ctypes.call_function(prctl, (PR_SET_DUMPABLE, int(allowed), 0, 0, 0)):
        raise OSError("prctl(PR_SET_DUMPABLE) failed")


def main() -> None:
    if os.getpid() != 1:
        raise SystemExit("The supervisor runs only as the first process of a sandbox.")
    set_inspectable(False)
    # The command must inherit no ignored signal. And with no handler, none reaches process 1.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    Supervisor().serve()


if __name__ == "__main__":
    main()
