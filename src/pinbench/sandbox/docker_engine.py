"""Connecting to the Docker engine, and providing the image: pinbench's default or a user's."""

import hashlib
import io
import json
import os
import tarfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any, cast

from pinbench.errors import listing
from pinbench.sandbox import session
from pinbench.sandbox.protocol import TOOLCHAIN, SandboxError
from pinbench.store import records

if TYPE_CHECKING:
    from docker import APIClient


_REMOTE = (
    "The Docker engine must be on this machine, behind a Unix socket: it mounts folders from here. "
    "Set DOCKER_HOST to unix:///PATH, or unset it."
)
_NO_ENGINE = (
    "Install and start Docker, or set DOCKER_HOST to a running engine's socket. "
    "On Linux, `sandbox: bubblewrap` needs no engine."
)
_NO_PERMISSION = (
    "Your user has no permission to use Docker. "
    "Run `sudo usermod -aG docker $USER` and log in again."
)


class Engine:
    """The Docker engine that DOCKER_HOST or the current Docker context names."""

    def __init__(self) -> None:
        self._environment = dict(os.environ)
        self._version = "auto"

    @contextmanager
    def client(self, doing: str) -> Iterator["APIClient"]:
        """Yield a client for one thread. Errors in the block read "Docker could not <doing>"."""
        from docker.errors import APIError, DockerException

        with closing(self._connect()) as client:
            try:
                yield client
            except APIError as error:
                reason = error.explanation or error
                raise SandboxError(f"Docker could not {doing}: {reason}") from error
            except (DockerException, OSError) as error:
                raise SandboxError(f"Docker could not {doing}: {_root_cause(error)}") from error

    def _connect(self) -> "APIClient":
        import docker

        host = self._environment.get("DOCKER_HOST")
        if host and not host.startswith("unix://"):
            raise SandboxError(f"DOCKER_HOST is {host}. {_REMOTE}")
        try:
            client = docker.from_env(environment=self._environment, version=self._version).api
        except (docker.errors.DockerException, OSError) as error:
            cause = _root_cause(error)
            heading = f"Cannot reach a Docker engine at {host or 'its usual socket'}:"
            fix = _NO_PERMISSION if isinstance(cause, PermissionError) else _NO_ENGINE
            raise SandboxError(listing(heading, [str(cause)], fix)) from error
        if client.base_url != "http+docker://localhost":
            client.close()
            raise SandboxError(f"The current Docker context is a remote one. {_REMOTE}")
        self._version = client.api_version
        return client


def find_image(client: "APIClient", name: str) -> dict[str, Any] | None:
    """Return Docker's description of an image, or None if Docker does not have it."""
    from docker.errors import NotFound

    try:
        return dict(client.inspect_image(name))  # type: ignore[no-untyped-call]
    except NotFound:
        return None


def _root_cause(error: BaseException) -> BaseException:
    """Return the operating system's error from under the exceptions that wrap it."""
    while inner := error.__cause__ or error.__context__:
        if isinstance(error, OSError) and error.errno:
            break
        error = inner
    return error


IMAGE_LABEL = "pinbench.system"
IMAGE_NAME = "pinbench-system"

_LAYOUT = 1
"""The version of the default image's layout. Raise it when the same kit gives another image."""

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

# What to take from the sysroot. Most of the rest is for compilers, or for other languages.
_TAKEN = {
    "lib64/*.so.*": "usr",
    "lib64/locale/C.utf8/**/*": "usr",
    "usr/bin/getconf": "",
    "usr/bin/getent": "",
    "usr/bin/ldd": "",
    "usr/bin/locale": "",
    "usr/share/licenses/**/*": "",
}

_LINKS = {
    "bin": "usr/bin",
    "lib": "usr/lib64",
    "lib64": "usr/lib64",
    "usr/lib": "lib64",
    "usr/bin/sh": f"{TOOLCHAIN}/bin/bash",
    "usr/bin/bash": f"{TOOLCHAIN}/bin/bash",
    "usr/bin/env": f"{TOOLCHAIN}/bin/env",
    "usr/share/zoneinfo": f"{TOOLCHAIN}/share/zoneinfo",
    "etc/ssl/cert.pem": f"{TOOLCHAIN}/ssl/cacert.pem",
    "etc/ssl/certs/ca-certificates.crt": f"{TOOLCHAIN}/ssl/cacert.pem",
    # Programs built for any glibc system expect these two, and the sysroot has neither.
    "usr/lib64/libgcc_s.so.1": f"{TOOLCHAIN}/lib/libgcc_s.so.1",
    "usr/lib64/libstdc++.so.6": f"{TOOLCHAIN}/lib/libstdc++.so.6",
}

_Entry = bytes | str | Path
"""A file's content, a link's target, or a file to copy."""

_assembling = threading.Lock()


def image_name(key: str) -> str:
    return f"{IMAGE_NAME}:{records.digest([_LAYOUT, key])[:32]}"


def assemble_image(system: Path, key: str) -> str:
    """Load the default image if Docker lacks it, and return its name. `key` hashes `system`."""
    name = image_name(key)
    with _assembling, Engine().client(f"load the image {name}") as client:
        if find_image(client, name) is None:
            # Unlike an import, a load gives the same id each time: a race leaves no second image.
            archive = image_archive(system, name)
            for message in client.load_image(archive):  # type: ignore[no-untyped-call]
                if "error" in message:
                    raise SandboxError(f"Docker could not load {name}: {message['error']}")
    return name


def pin_image(name: str) -> str:
    """Return a reference to an image by its digest, pulling the image only if it is absent."""
    from docker.auth import resolve_repository_name
    from docker.utils import parse_repository_tag

    with Engine().client(f"get the image {name}") as client:
        if find_image(client, name) is None:
            for message in client.pull(name, stream=True, decode=True):
                if "error" in message:
                    raise SandboxError(f"Docker could not get the image {name}: {message['error']}")
        if (image := find_image(client, name)) is None:
            raise SandboxError(f"Docker does not have the image {name} after pulling it.")
        if "@" in name or name == image["Id"]:
            return name

        def repository(reference: str) -> tuple[str, str]:
            registry, path = resolve_repository_name(parse_repository_tag(reference)[0])
            return registry, path.removeprefix("library/")

        digests = sorted(image.get("RepoDigests") or ())
        own = [digest for digest in digests if repository(digest) == repository(name)]
        return str([*own, *digests, image["Id"]][0])


def build_image(
    name: str, context: Callable[[], Path], seconds: float, dockerfile: str | None = None
) -> str | None:
    """Build an image from a folder, unless Docker has one of this name. Return any failure."""
    with Engine().client("build its Dockerfile") as client:
        if find_image(client, name) is None:
            bridged = any(network["Name"] == "bridge" for network in client.networks())
            messages: Any = client.build(
                path=str(context()),
                dockerfile=dockerfile,
                tag=name,
                decode=True,
                forcerm=True,
                timeout=int(seconds) + 1,
                network_mode=None if bridged else "none",
                use_config_proxy=False,
            )
            for message in messages:
                if "error" in message:
                    return str(message["error"][:300])
    return None


@contextmanager
def archive_of(image: str) -> Iterator[IO[bytes]]:
    """Yield an image's file system as a stream in tar format. No container is started."""
    with Engine().client(f"read {image}") as client:
        container = client.create_container(image, ["none"], network_disabled=True)
        try:
            address = f"{client.base_url}/v{client.api_version}/containers/{container['Id']}/export"
            # The SDK's own `export` gives chunks, and tarfile needs a file.
            with client.get(address, stream=True, timeout=None) as response:
                response.raise_for_status()
                yield cast("IO[bytes]", response.raw)
        finally:
            client.remove_container(container, v=True, force=True)


def image_archive(system: Path, name: str) -> bytes:
    """Return the default image as a tar for `docker load`. The same kit gives the same bytes."""
    sysroot = next(system.glob("*-conda-linux-gnu/sysroot"), None)
    architecture = sysroot and _ARCHITECTURES.get(sysroot.parent.name.split("-")[0])
    if not sysroot or not architecture:
        raise SandboxError(f"{system} holds no glibc sysroot from which to assemble an image.")
    entries: dict[str, _Entry] = {
        f"etc/{file}": text.encode() for file, text in session.etc_files(1000, 1000).items()
    }
    for pattern, folder in _TAKEN.items():
        for path in sysroot.glob(pattern):
            place = str(folder / path.relative_to(sysroot))
            if path.is_symlink():
                entries[place] = os.readlink(path)
            elif path.is_file():
                entries[place] = path
    layer = _tar({**entries, **_LINKS})
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": {"Labels": {IMAGE_LABEL: str(_LAYOUT)}},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {f: json.dumps(d).encode() for f, d in documents.items()})


def _tar(entries: Mapping[str, _Entry]) -> bytes:
    """Return a reproducible tar archive: no times, no owners, and only modes 644 and 755."""
    folders = {str(folder) for name in entries for folder in PurePosixPath(name).parents} - {"."}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name in sorted({*folders, *entries}):
            member, entry, content = tarfile.TarInfo(name), entries.get(name), b""
            member.mode = 0o755
            if entry is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(entry, str):
                member.type, member.linkname = tarfile.SYMTYPE, entry
            else:
                content = entry.read_bytes() if isinstance(entry, Path) else entry
                runs = isinstance(entry, Path) and entry.stat().st_mode & 0o100
                member.size, member.mode = len(content), 0o755 if runs else 0o644
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
