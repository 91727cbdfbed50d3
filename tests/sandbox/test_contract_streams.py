import errno
import hashlib
import random
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import Command

MIB = 2**20


def test_three_mebibytes_on_each_stream_arrive_intact(sandbox, command):
    # It starts with the keys that detach a terminal from a container.
    data = b"\x10\x11" + random.Random(1).randbytes(3 * MIB)
    out, err = bytearray(), bytearray()
    ended = sandbox.run(command("bash", "tee /dev/stderr", stdin=data), out.extend, err.extend)
    assert ended.succeeded
    assert {hashlib.sha256(stream).digest() for stream in (out, err)} == {
        hashlib.sha256(data).digest()
    }


@pytest.mark.parametrize("script", ["head -c 1M /dev/zero", "exec <&-; head -c 1M /dev/zero"])
def test_input_that_is_never_read_holds_nothing_up(run, script):
    result = run("bash", script, stdin=b"x" * 10**7)
    assert (result.exit.succeeded, len(result.stdout)) == (True, MIB)


def test_unread_input_does_not_keep_a_signal_from_arriving(run):
    ended = run("bash", "sleep 60", stdin=b"x" * 10**7, timeout_seconds=0.2).exit
    assert (ended.code, ended.ended_by) == (130, "timeout")


@pytest.mark.parametrize("script", ["yes >&2 & yes", "tr '\\0' x < /dev/zero"])
def test_endless_output_is_cut_at_the_limit(sandbox, command, script):
    kept = bytearray()
    ended = sandbox.run(command("bash", script, output_limit=MIB + 1), kept.extend, kept.extend)
    assert (ended.ended_by, len(kept)) == ("output-limit", MIB + 1)


@pytest.mark.parametrize(("limit", "ended_by"), [(5, "itself"), (4, "output-limit")])
def test_cut_output_is_never_a_success(run, limit, ended_by):
    result = run("bash", "printf 12345", output_limit=limit)
    assert (result.stdout, result.exit.ended_by) == ("12345"[:limit], ended_by)


def test_a_flood_of_output_is_never_held_in_memory(sandbox, command):
    sizes = [0]
    flood = command("bash", "head -c 24M /dev/zero", output_limit=20 * MIB)
    assert Command(["true"]).output_limit == 256 * MIB

    def count(data):
        sizes[0] += len(data)

    tracemalloc.start()
    try:
        ended = sandbox.run(flood, count, count)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (ended.ended_by, sizes[0]) == ("output-limit", 20 * MIB)
    assert peak < 8 * MIB


def test_a_slow_sink_loses_nothing_and_makes_no_timeout_of_a_finished_command(sandbox, command):
    kept = bytearray()

    def slow(data):
        if not kept:
            time.sleep(1.2)
        kept.extend(data)

    script = "exec dd if=/dev/zero bs=100K count=3 status=none"
    ended = sandbox.run(command("bash", script, timeout_seconds=1), slow, slow)
    assert (ended.succeeded, len(kept)) == (True, 300 * 1024)


def test_output_arrives_while_the_command_runs(sandbox, command, workspace):
    script = "echo asking; until test -e answer; do sleep 0.01; done"
    ended = sandbox.run(command("bash", script), lambda _: (workspace / "answer").touch(), print)
    assert ended.succeeded


def test_no_input_is_an_end_of_file_and_a_closed_pipe_ends_its_writer_quietly(run):
    result = run("bash", "wc -c; yes | head -1; echo ${PIPESTATUS[0]}")
    assert (result.stdout, result.stderr) == ("0\ny\n141\n", "")


def test_a_full_disk_comes_through_as_it_is(sandbox, command):
    full = OSError(errno.ENOSPC, "No space left on device")

    def write(_):
        raise full

    with pytest.raises(OSError, match="No space") as raised:
        sandbox.run(command("bash", "yes"), write, write)
    assert raised.value is full


def test_many_threads_each_get_their_own_result(sandbox, command, workspace):
    def one(number):
        script = f"sleep 0.0{number}; cat; touch {number}; exit {number}"
        result = capture(sandbox, command("bash", script, stdin=b"%d" % number * 10**5))
        return result.exit.code, result.stdout == str(number) * 10**5

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(one, range(4))) == [(number, True) for number in range(4)]
    assert len(list(workspace.iterdir())) == 4


def test_arguments_arrive_unchanged(sandbox):
    arguments = ["", "- x", "$HOME `id`", "é\n", "y" * 100_000]
    result = capture(sandbox, Command(["printf", "%s|", *arguments]))
    assert result.stdout.split("|")[:-1] == arguments
