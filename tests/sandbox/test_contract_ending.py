import fcntl
import os
import signal

import pytest

from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import Command

# The lock is free again only when the child, in a session of its own, is dead.
LEAVE_A_CHILD = """
    import fcntl, os, signal, sys, time
    lock = open("lock", "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    detached, tell = os.pipe()
    if not os.fork():
        os.setsid()
        for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_IGN)
        os.write(tell, b"x")
        time.sleep(600)
    os.read(detached, 1)
    print("last words", flush=True)
    time.sleep(float(sys.argv[1]))
"""

REPORT_SIGNALS = """
    import signal, sys, time
    def report(number, _):
        print(signal.Signals(number).name, flush=True)
        if sys.argv[1] == "obey":
            sys.exit(0)
    signal.signal(signal.SIGINT, report)
    signal.signal(signal.SIGTERM, report)
    open("ready", "w")
    time.sleep(600)
"""


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize(("script", "code"), [("exit 255", 255), ("kill -KILL $$", 137)])
def test_the_exit_code_is_the_commands(run, script, code):
    ended = run("bash", script).exit
    assert (ended.code, ended.ended_by, ended.succeeded) == (code, "itself", False)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        (Command(["absent"]), 127, "absent: command not found"),
        (Command(["/etc/passwd"]), 126, "/etc/passwd: Permission denied"),
        (Command(["true"], cwd="/absent"), 126, "/absent: No such file or directory"),
        (Command(["true", "x" * 200_000]), 126, "true: Argument list too long"),
    ],
)
def test_a_command_that_cannot_start_says_why(sandbox, command, code, message):
    result = capture(sandbox, command)
    assert (result.exit.code, result.stderr) == (code, f"pinbench: {message}\n")


def test_a_timeout_interrupts_the_whole_process_group_first(run):
    # bash runs the trap only when `sleep` has ended, so that must get the signal too.
    result = run("bash", "trap 'echo cost; exit 0' INT; sleep 600", timeout_seconds=0.5)
    assert (result.stdout, result.exit.code, result.exit.ended_by) == ("cost\n", 0, "timeout")
    assert result.exit.seconds >= 0.5
    assert not result.exit.succeeded


def test_a_stop_lets_the_command_report(run, workspace):
    result = run("python3", REPORT_SIGNALS, "obey", stop=(workspace / "ready").exists)
    assert (result.stdout, result.exit.code, result.exit.ended_by) == ("SIGINT\n", 0, "stop")


def test_a_stubborn_command_gets_sigint_then_sigterm_then_sigkill(run, workspace):
    ready = (workspace / "ready").exists
    result = run("python3", REPORT_SIGNALS, "ignore", stop=ready, grace_seconds=0.4)
    assert (result.stdout, result.exit.code) == ("SIGINT\nSIGTERM\n", 137)
    assert result.exit.seconds >= 0.8


def test_a_command_that_is_stopped_already_never_starts(run, workspace):
    ended = run("bash", "touch started", stop=lambda: True).exit
    assert (ended.ended_by, os.listdir(workspace)) == ("stop", [])


def test_no_signal_is_ignored_or_blocked_whatever_the_parent_does(sandbox):
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])
    try:
        result = capture(sandbox, Command(["grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"]))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    assert result.stdout.split()[1::2] == ["0" * 16] * 2


def test_a_detached_child_neither_survives_nor_delays_the_end(sandbox, command, workspace):
    kept = bytearray()
    ended = sandbox.run(command("python3", LEAVE_A_CHILD, "0"), kept.extend, kept.extend)
    assert (ended.succeeded, kept) == (True, b"last words\n")
    assert not is_locked(workspace / "lock")


def test_nothing_survives_an_exception_of_the_caller(sandbox, command, workspace):
    def interrupt(_):
        assert is_locked(workspace / "lock")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sandbox.run(command("python3", LEAVE_A_CHILD, "600"), interrupt, interrupt)
    assert not is_locked(workspace / "lock")


def test_orphans_are_reaped_and_their_exit_is_not_the_commands(run):
    script = """
        orphan=$( (sleep 0.05; exit 9) > /dev/null & echo $! )
        while test -e /proc/$orphan; do sleep 0.01; done; exit 4
    """
    assert run("bash", script).exit.code == 4


def test_a_run_leaves_no_descriptor_open(run):
    before = set(os.listdir("/dev/fd"))
    run("bash", "true")
    assert set(os.listdir("/dev/fd")) <= before
