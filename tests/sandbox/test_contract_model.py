import contextlib
import socketserver
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pinbench.sandbox.protocol import MODEL_URL, SandboxError

CONNECT = """
        import os, socket, sys, threading
        def connect():
            return socket.create_connection(("127.0.0.1", int(os.environ["URL"].split(":")[2])))
"""


@contextlib.contextmanager
def relay(serve):
    """A Unix socket, at a path short enough for one, whose connections go to `serve`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "model")
        with socketserver.ThreadingUnixStreamServer(str(path), lambda c, *_: serve(c)) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield {"model_socket": path, "env": {"URL": MODEL_URL}}
            finally:
                server.shutdown()


def echo(connection):
    while data := connection.recv(2**16):
        connection.sendall(data)


@pytest.mark.parametrize("network", [False, True])
def test_the_model_url_leads_to_the_socket(run, network):
    def answer(connection):
        with connection.makefile("rb") as request:
            path = request.readline().split()[1]
            while request.readline().strip():
                pass
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + path)

    script = """
        import os, sys, urllib.request
        for url in sys.argv[1], os.environ["URL"] + "/by-variable":
            print(urllib.request.urlopen(url).read().decode())
    """
    with relay(answer) as options:
        result = run("python3", script, f"{MODEL_URL}/by-argument", network=network, **options)
    assert result.stdout.split() == ["/by-argument", "/by-variable"]


def test_parallel_commands_with_a_network_each_reach_their_own_socket(run):
    together = threading.Barrier(3, timeout=50)

    def one(name):
        def greet(connection):
            together.wait()
            connection.sendall(name.encode())

        with relay(greet) as options:
            script = CONNECT + "        print(connect().recv(9).decode())"
            return run("python3", script, network=True, **options).stdout

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(one, "abc")) == ["a\n", "b\n", "c\n"]


def test_big_bodies_pass_both_ways_at_once_past_a_stalled_connection(run):
    script = """
        stalled = connect()
        threading.Thread(target=stalled.sendall, args=[bytes(2**26)], daemon=True).start()
        def exchange():
            body, connection = os.urandom(2**21), connect()
            def send():
                connection.sendall(body)
                connection.shutdown(socket.SHUT_WR)
            threading.Thread(target=send).start()
            os.write(1, b"%d" % (connection.makefile("rb").read() == body))
        for _ in range(3):
            threading.Thread(target=exchange, daemon=False).start()
        os.write(2, bytes(2**20))
    """

    def echo_until_cut_off(connection):
        with contextlib.suppress(ConnectionError):
            echo(connection)

    with relay(echo_until_cut_off) as options:
        result = run("python3", CONNECT + script, **options)
    assert (result.stdout, result.exit.succeeded) == ("111", True)


def test_more_connections_than_there_are_channels_wait_their_turn(run):
    script = """
        connections = [connect() for _ in range(135)]
        for number, connection in enumerate(connections):
            connection.sendall(b"%d" % number)
            assert connection.recv(9) == b"%d" % number
            connection.close()
    """
    with relay(echo) as options:
        result = run("python3", CONNECT + script, **options)
    assert (result.stderr, result.exit.succeeded) == ("", True)


def test_the_relay_learns_at_once_that_a_client_has_hung_up(run, workspace):
    def stream(connection):
        with contextlib.suppress(ConnectionError):
            while True:
                connection.sendall(b"token")
        (workspace / "cancelled").touch()

    script = """
        with connect() as connection:
            connection.recv(1)
        while not os.path.exists("cancelled"):
            threading.Event().wait(0.01)
    """
    with relay(stream) as options:
        assert run("python3", CONNECT + script, **options).exit.succeeded


def test_a_relay_that_has_gone_closes_the_connection(run):
    script = "        print(connect().recv(9), connect().recv(9))"

    def vanish(connection):
        options["model_socket"].unlink()
        connection.sendall(b"bye")

    with relay(vanish) as options:
        assert run("python3", CONNECT + script, **options).stdout == "b'bye' b''\n"


def test_a_missing_relay_is_our_fault_and_not_the_commands(run, tmp_path):
    with pytest.raises(SandboxError, match="no relay listens at"):
        run("bash", "true", model_socket=tmp_path / "absent")
