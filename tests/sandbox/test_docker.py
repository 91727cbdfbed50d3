import http.server
import json
import os
import socket
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest

from pinbench.sandbox.capture import capture
from pinbench.sandbox.docker import OWNER_LABEL, Docker
from pinbench.sandbox.docker_engine import Engine
from pinbench.sandbox.protocol import Command, SandboxError
from support.engine import default_image, docker_sandbox, require_engine

WAIT = ["bash", "-c", "echo; sleep 60"]


@pytest.fixture
def client():
    require_engine()
    with Engine().client("serve a test") as client:
        yield client


@pytest.fixture
def owner():
    return f"/a folder/with=marks/{os.getpid()}"


@pytest.fixture
def socket_path(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/engine")
        yield f"{folder}/engine"


def containers(client, owner):
    return client.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"})


def test_the_engine_keeps_no_secret_no_log_and_no_container(kits, toolchain, client, owner):
    seen = []

    def look(_):
        seen.extend(client.inspect_container(found) for found in containers(client, owner))

    sandbox = docker_sandbox(kits, toolchain, owner=owner, cpus=0.5, memory_mb=256)
    command = Command([*WAIT, "made-up"], env={"KEY": "made-up"}, stdin=b"made-up")
    sandbox.run(command, look, look, lambda: bool(seen))
    [host] = [container["HostConfig"] for container in seen]
    assert "made-up" not in json.dumps(seen)
    assert (host["LogConfig"]["Type"], host["AutoRemove"]) == ("none", True)
    assert (host["NanoCpus"], host["Memory"], host["MemorySwap"]) == (5 * 10**8, 2**28, 2**28)
    assert containers(client, owner) == []


@pytest.mark.parametrize(
    "argv",
    [["python3", "-c", "b'x' * 2**29"], ["dd", "if=/dev/zero", "of=/tmp/big", "count=1M"]],
)
def test_a_memory_kill_is_an_exit_code(kits, toolchain, argv):
    ended = capture(docker_sandbox(kits, toolchain, memory_mb=64), Command(argv)).exit
    assert (ended.code, ended.ended_by) == (137, "itself")


def test_a_container_that_is_killed_is_an_error_and_no_exit(kits, toolchain, client, owner):
    def kill(_):
        client.kill(containers(client, owner)[0])

    with pytest.raises(SandboxError, match="ended before its command did"):
        docker_sandbox(kits, toolchain, owner=owner).run(Command(WAIT), kill, kill)


def test_only_the_owners_leftovers_are_removed(kits, toolchain, client, owner):
    other = f"{owner}/other"
    for label in owner, owner, other:
        client.create_container(default_image(kits), ["true"], labels={OWNER_LABEL: label})
    docker_sandbox(kits, toolchain, owner=owner).remove_leftovers()
    left = [len(containers(client, label)) for label in (owner, other)]
    docker_sandbox(kits, toolchain, owner=other).remove_leftovers()
    assert left == [0, 1]


def test_a_leftover_that_vanishes_meanwhile_is_skipped(socket_path):
    removals = {"vanished": [404], "vanishing": [409, 404], "there": [204]}

    class Forgetful(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            listed = [{"Id": name} for name in removals]
            self.answer(200, listed if "containers" in self.path else {"ApiVersion": "1.41"})

        def do_DELETE(self):
            self.answer(removals[self.path.split("?")[0].split("/")[-1]].pop(0), {"message": ""})

        def answer(self, status, body):
            self.wfile.write(f"HTTP/1.0 {status} -\r\n\r\n{json.dumps(body)}".encode())

    with socketserver.UnixStreamServer(socket_path, Forgetful) as engine:
        threading.Thread(target=engine.serve_forever, args=[0.01]).start()
        try:
            Docker(Path(), "image", owner="me").remove_leftovers()
        finally:
            engine.shutdown()
    assert not any(removals.values())


def test_without_an_engine_the_probe_says_how_to_get_one(socket_path):
    with pytest.raises(SandboxError) as raised:
        Docker(Path(), "image", owner="me").probe()
    assert str(raised.value).splitlines()[:2] == [
        f"Cannot reach a Docker engine at unix://{socket_path}:",
        "  [Errno 2] No such file or directory",
    ]
    assert "Install and start Docker" in str(raised.value)


def test_without_permission_the_probe_says_how_to_get_it(socket_path):
    sandbox, user = Docker(Path(), "image", owner="me"), os.geteuid()
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(socket_path)
        # As root still, so that all is imported.
        with pytest.raises(SandboxError, match="Connection refused"):
            sandbox.probe()
        os.chmod(socket_path, 0)
        os.seteuid(user or 4321)
        try:
            with pytest.raises(SandboxError, match=r"(?s)Permission denied.*usermod -aG docker"):
                sandbox.probe()
        finally:
            os.seteuid(user)


def test_an_engine_that_is_not_behind_a_unix_socket_is_refused(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(SandboxError, match="must be on this machine"):
            Docker(Path(), "image", owner="me").probe()


def test_an_absent_image_is_named_and_not_pulled(toolchain, client):
    with pytest.raises(SandboxError, match=r"no image pinbench-absent:1\. Run: doit pin"):
        Docker(toolchain.root, "pinbench-absent:1", owner="me").probe()


def test_the_probe_says_when_the_supervisor_cannot_start(kits, toolchain, client, tmp_path, owner):
    tmp_path.chmod(0o755)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/chown").symlink_to(toolchain.root / "bin/chown")
    with pytest.raises(SandboxError, match=r"(?s)python3.*must have glibc"):
        Docker(tmp_path, default_image(kits), owner=owner).probe()
    assert containers(client, owner) == []
