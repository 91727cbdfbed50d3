import contextlib
import gzip
import hashlib
import http.server
import io
import json
import os
import secrets
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinbench.sandbox import docker_engine
from pinbench.sandbox.capture import capture
from pinbench.sandbox.docker import Docker
from pinbench.sandbox.docker_engine import (
    IMAGE_LABEL,
    Engine,
    assemble_image,
    image_archive,
    pin_image,
)
from pinbench.sandbox.protocol import Command, SandboxError
from support.engine import default_image, require_engine, system_kit


@pytest.fixture
def client():
    require_engine()
    with Engine().client("serve a test") as client:
        yield client


@pytest.fixture
def system(tmp_path):
    """The least that passes for a sysroot kit, and unlike any other."""
    libraries = tmp_path / "system/x86_64-conda-linux-gnu/sysroot/lib64"
    libraries.mkdir(parents=True)
    (libraries / "libc.so.6").write_text(secrets.token_hex())
    (libraries / "libc.a").write_text("for compilers")
    return tmp_path / "system"


def layer_of(archive):
    return tarfile.open(fileobj=io.BytesIO(archive)).extractfile("layer.tar").read()


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@contextlib.contextmanager
def registry(layer, variables):
    """A registry on the loopback with one image, own:1. Yields its address and that digest."""
    rootfs = {"type": "layers", "diff_ids": [digest(layer)]}
    cpu = "amd64" if os.uname().machine == "x86_64" else "arm64"
    settings = {"Env": variables, "Entrypoint": ["false"], "Cmd": ["false"], "User": "root"}
    config = {"architecture": cpu, "os": "linux", "rootfs": rootfs, "config": settings}
    kind = "application/vnd.docker.distribution.manifest.v2+json"
    served = {}

    def blob(content, media):
        served[digest(content)] = content
        size, media = len(content), f"application/vnd.docker.{media}"
        return {"mediaType": media, "size": size, "digest": digest(content)}

    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": blob(json.dumps(config).encode(), "container.image.v1+json"),
        "layers": [blob(gzip.compress(layer, 1), "image.rootfs.diff.tar.gzip")],
    }
    manifest = json.dumps(manifest).encode()
    served |= {"": b"{}", "1": manifest, digest(manifest): manifest}

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            # The engine tries TLS first.
            if self.request.recv(1, 2).isalpha():
                super().handle()

        def do_GET(self):
            body = served.get(self.path.split("/")[-1])
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body if body and self.command == "GET" else b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}", digest(manifest)
        finally:
            server.shutdown()


def test_the_archive_depends_on_the_content_alone(system, tmp_path):
    copy = shutil.copytree(system, tmp_path / "copy")
    [library] = copy.rglob("libc.so.6")
    os.utime(library, (1, 1))
    library.chmod(0o600)
    archive = image_archive(system, "a:1")
    assert image_archive(copy, "a:1") == archive
    with tarfile.open(fileobj=io.BytesIO(layer_of(archive))) as layer:
        assert [name for name in layer.getnames() if "libc." in name] == ["usr/lib64/libc.so.6"]
    library.write_text("another")
    assert image_archive(copy, "a:1") != archive


def test_a_kit_without_a_sysroot_is_refused(tmp_path):
    with pytest.raises(SandboxError, match="holds no glibc sysroot"):
        image_archive(tmp_path, "a:1")


def test_racing_builds_leave_one_labelled_image_and_later_ones_reuse_it(
    system, client, monkeypatch
):
    # Without the lock, threads race as processes do.
    monkeypatch.setattr(docker_engine, "_assembling", contextlib.nullcontext())
    key = secrets.token_hex()
    with ThreadPoolExecutor(3) as pool:
        [name] = set(pool.map(assemble_image, [system] * 3, [key] * 3))
    try:
        layers = client.inspect_image(name)["RootFS"]["Layers"]
        ours = map(client.inspect_image, client.images(filters={"label": IMAGE_LABEL}, quiet=True))
        assert [i["RepoTags"] for i in ours if i["RootFS"]["Layers"] == layers] == [[name]]
        shutil.rmtree(system)
        assert assemble_image(system, key) == name
    finally:
        client.remove_image(name)


def test_an_image_from_no_registry_is_pinned_by_its_id(kits, toolchain, client):
    found = client.inspect_image(default_image(kits))
    pinned = pin_image(default_image(kits))
    # Engines that keep images in containerd give every image a digest.
    assert pinned == [*found["RepoDigests"], found["Id"]][0]
    assert pin_image(pinned) == pinned
    assert capture(Docker(toolchain.root, pinned, owner="me"), Command(["true"])).exit.succeeded


def test_a_users_image_is_pulled_once_pinned_by_digest_and_keeps_its_variables(
    kits, toolchain, client
):
    layer = layer_of(image_archive(system_kit(kits).root, "a:1"))
    with registry(layer, ["PATH=/opt/jdk/bin", "JAVA_HOME=/opt/jdk", "HOME=/root"]) as (at, wanted):
        with pytest.raises(SandboxError, match=f"could not get the image {at}/own:2"):
            pin_image(f"{at}/own:2")
        pinned = pin_image(f"{at}/own:1")
    try:
        assert pinned == f"{at}/own@{wanted}"
        assert pin_image(f"{at}/own:1") == pin_image(pinned) == pinned
        command = Command(["bash", "-c", "echo $PATH $JAVA_HOME $HOME; whoami"])
        result = capture(Docker(toolchain.root, pinned, owner="me"), command)
        assert result.stdout == "/opt/toolchain/bin:/opt/jdk/bin /opt/jdk /home/agent\nagent\n"
    finally:
        client.remove_image(f"{at}/own:1")
