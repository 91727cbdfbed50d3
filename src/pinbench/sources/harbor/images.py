"""A task's own Docker image, and what it holds in the working directory."""

import io
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pinbench.sandbox.engine import Engine, find_image
from pinbench.sandbox.image import pin_image
from pinbench.sources.draft import File
from pinbench.sources.harbor.task import UnfitError
from pinbench.spec.walk import MAX_BYTES
from pinbench.store.keys import digest


@dataclass(frozen=True)
class Image:
    """An image that the engine has."""

    name: str
    workdir: str


def pulled(name: str) -> Image:
    pin_image(name)
    with Engine().client(f"inspect {name}") as client:
        config = (find_image(client, name) or {}).get("Config") or {}
    if config.get("Entrypoint"):
        raise UnfitError("it needs a running service (its image's ENTRYPOINT)")
    return Image(name, config.get("WorkingDir") or "/")


def built(context: Path, content: str, seconds: float) -> Image:
    """The tag stands for the folder's `content`, so a second import builds nothing."""
    name = f"pinbench-harbor:{digest(content)[:32]}"
    with Engine().client("build its Dockerfile") as client:
        if find_image(client, name) is None:
            bridged = any(network["Name"] == "bridge" for network in client.networks())
            messages: Any = client.build(
                path=str(context),
                tag=name,
                decode=True,
                forcerm=True,
                timeout=int(seconds) + 1,
                network_mode=None if bridged else "none",
                use_config_proxy=False,
            )
            for message in messages:
                if "error" in message:
                    raise UnfitError(f"Docker could not build it: {message['error'][:300]}")
    return pulled(name)


def files_in(image: Image, folder: str) -> dict[str, File]:
    """By their paths in the folder. No container is started."""
    from docker.errors import NotFound

    with Engine().client(f"read {image.name}") as client, tempfile.TemporaryFile() as archive:
        container = client.create_container(image.name, ["none"], network_disabled=True)
        try:
            chunks: Any = client.get_archive(container, f"{folder}/.")[0]
            for chunk in chunks:
                archive.write(chunk)
                if archive.tell() > MAX_BYTES:
                    raise UnfitError(f"{folder} holds more than {MAX_BYTES >> 30} GiB")
        except NotFound:
            return {}
        finally:
            client.remove_container(container, v=True, force=True)
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            found = {str(PurePosixPath(each.name)): _file(tar, each) for each in tar.getmembers()}
    holders = {str(each) for path in found for each in PurePosixPath(path).parents}
    return {path: file for path, file in found.items() if path != "." and path not in holders}


def _file(tar: tarfile.TarFile, member: tarfile.TarInfo) -> File:
    if member.isdir():
        return File(b"", "empty-folder")
    if member.issym():
        return File(member.linkname.encode(errors="surrogateescape"), "link")
    content = (tar.extractfile(member) or io.BytesIO()).read()
    return File(content, "executable" if member.mode & 0o100 else "file")
