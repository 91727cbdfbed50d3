"""Pinning and fetching a model's weights, from a stand-in for the hub and from disk."""

import hashlib
import json

import pytest

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning import weights
from pinbench.pinning.kits import Kits
from pinbench.spec.kit import KitRequest, Weights
from support.model_api import loopback_server

COMMIT = "c0" * 20
PARTS = {f"q4/big-0000{n}-of-00002.gguf": b"GGUF part %d" % n for n in (1, 2)}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def hub(monkeypatch):
    """It has the model lab/big with `files`, and sends their content from `storage`."""
    with loopback_server() as server, loopback_server() as storage:
        server.files, server.storage = dict(PARTS), storage

        def answer(exchange):
            if exchange.path == "/api/models/lab/big/revision/main":
                exchange.whole(json.dumps({"sha": COMMIT}).encode())
            elif exchange.path.startswith(f"/api/models/lab/big/tree/{COMMIT}"):
                entries = [
                    {"path": name} | ({} if ".json" in name else {"lfs": {"oid": sha256(content)}})
                    for name, content in server.files.items()
                ]
                exchange.whole(json.dumps(entries).encode())
            elif name := exchange.path.partition(f"/lab/big/resolve/{COMMIT}/")[2]:
                exchange.whole(b"", 302, [("Location", f"{storage.url}/{name}")])
            else:
                exchange.whole(b"", 404)

        server.behaviour = answer
        storage.behaviour = lambda exchange: exchange.whole(server.files[exchange.path[1:]])
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture
def kits(tmp_path):
    return Kits(tmp_path / "cache", "linux-64")


def pin(kits, workspace=None, known=(), **wanted):
    return kits.resolve(KitRequest(weights=Weights(**wanted)), known=known, workspace=workspace)


def served(kits, lock, workspace=None, say=print):
    kit = kits.install(lock, "/opt/model", sandbox=pytest.fail, say=say)
    return weights.gguf_path(lock.request.weights, lock.weights, kit.root, workspace)


def test_every_part_is_pinned_unread_then_downloaded_with_progress(hub, kits, monkeypatch):
    lock = pin(kits, hub="lab/big", file="q4/big-00001-of-00002.gguf")
    assert lock.weights.commit == COMMIT
    assert lock.weights.files == {name: sha256(content) for name, content in PARTS.items()}
    assert hub.storage.seen == []

    said = []
    monkeypatch.setattr(weights, "_QUIET_SECONDS", 0)
    first = served(kits, lock, say=said.append)
    assert first.name == "big-00001-of-00002.gguf"
    assert {f"q4/{path.name}": path.read_bytes() for path in first.parent.iterdir()} == PARTS
    assert said[1:] == [f"Downloading {name}: 0 of 0 MB" for name in PARTS]
    assert {seen.headers["Authorization"] for seen in hub.seen} == {"Bearer made-up"}
    assert [seen.headers["Authorization"] for seen in hub.storage.seen] == [None, None]


@pytest.mark.parametrize(
    ("length", "message"), [(5, "not what the lock pins"), (50, "broke off after 5 bytes")]
)
def test_a_wrong_or_broken_download_installs_nothing(hub, kits, length, message):
    def send(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\nGGUF?" % length)

    lock = pin(kits, hub="lab/big", file="q4/big-00001-of-00002.gguf")
    hub.storage.behaviour = send
    with pytest.raises(PinbenchError, match=message):
        served(kits, lock)
    assert not kits.is_installed(lock, "/opt/model")


def test_what_the_hub_lacks_or_cannot_be_converted_is_refused_when_pinning(hub, kits):
    with pytest.raises(RefusedError, match=r"404 for(.|\n)*set HF_TOKEN"):
        pin(kits, hub="lab/other")
    with pytest.raises(RefusedError, match=r"no q4/big\.gguf at main\. Set `file` to one of: q4/"):
        pin(kits, hub="lab/big", file="q4/big.gguf")
    hub.files = {
        "config.json": b'{"architectures": ["OtherForCausalLM"]}',
        "tokenizer.json": b"{}",
        "tokenizer_config.json": b"{}",
        "model.safetensors": b"large",
    }
    with pytest.raises(RefusedError, match=r"converts only SmolLM2's.*Name a GGUF file"):
        pin(kits, hub="lab/big")
    assert "/model.safetensors" not in [seen.path for seen in hub.storage.seen]


def test_a_file_on_disk_is_served_in_place_and_only_as_it_was_pinned(kits, tmp_path):
    file = tmp_path / "my model.GGUF"
    with pytest.raises(RefusedError, match="cannot be read: No such file"):
        pin(kits, tmp_path, file=file.name)
    file.write_text("<html>Sign in</html>")
    with pytest.raises(RefusedError, match="is not a GGUF file"):
        pin(kits, tmp_path, file=file.name)

    file.write_bytes(b"GGUF one")
    lock = pin(kits, tmp_path, file=file.name)
    assert served(kits, lock, tmp_path) == file
    file.write_bytes(b"GGUF two")
    with pytest.raises(RefusedError, match="has changed since it was pinned"):
        served(kits, lock, tmp_path)
    again = pin(kits, tmp_path, [lock], file=file.name)
    assert again.digest("linux-64") != lock.digest("linux-64")
    assert served(kits, again, tmp_path) == file
