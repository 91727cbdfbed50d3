import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.sandbox import wire
from pinbench.sandbox.docker import Packets
from pinbench.sandbox.wire import Channel, Wire, WireError

seeded = settings(derandomize=True, database=None, deadline=None)
kinds = st.integers(wire.COMMAND, wire.USED)
cuts = st.integers(1, 40)


def pieces(data, size):
    return [bytes(data[start : start + size]) for start in range(0, len(data), size)]


@seeded
@given(st.lists(st.tuples(kinds, st.integers(0, 2**32 - 1), st.binary())), cuts)
def test_frames_survive_being_cut_anywhere(frames, size):
    with socket.socket(socket.AF_UNIX) as unused:
        end = Wire(unused.fileno())
    for frame in frames:
        end.send(*frame)
    assert [frame for piece in pieces(end.outbox, size) for frame in end.receive(piece)] == frames


@seeded
@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary())), cuts)
def test_dockers_packets_survive_being_cut_anywhere(packets, size):
    stream = b"".join(bytes([n, 0, 0, 0]) + len(data).to_bytes(4) + data for n, data in packets)
    out, err = (b"".join(data for n, data in packets if n == wanted) for wanted in (1, 2))
    link = Packets()
    assert b"".join(map(link.unwrap, pieces(stream, size))) == out
    assert link.errors == err


@pytest.mark.parametrize("data", [b"Traceback (most", bytes([wire.DATA, 0, 0, 0, 1]) + b"\xff" * 4])
def test_what_is_no_frame_is_refused_before_it_is_buffered(data):
    with socket.socket(socket.AF_UNIX) as unused, pytest.raises(WireError, match="is not a frame"):
        list(Wire(unused.fileno()).receive(data))


def test_data_that_arrives_with_the_opening_of_its_channel_is_kept():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        end = Wire(ours.fileno())
        end.send(wire.OPEN, 3)
        end.send(wire.DATA, 3, b"request")
        opened = [Channel(end, n, theirs.fileno()) for _, n, _ in end.receive(bytes(end.outbox))]
    assert [channel.backlog for channel in opened] == [b"request"]


def test_a_sender_that_ignores_the_window_is_refused():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        channel = Channel(Wire(ours.fileno()), 3, theirs.fileno())
        channel.receive(wire.DATA, bytes(wire.WINDOW))
        with pytest.raises(WireError, match="overran its window"):
            channel.receive(wire.DATA, b"x")
