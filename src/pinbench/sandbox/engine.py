"""The way to the Docker engine, and its failures as messages."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from pinbench.errors import listing
from pinbench.sandbox.protocol import SandboxError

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
    "You may not use its socket. Join its group (`sudo usermod -aG docker $USER`) and log in again."
)


class Engine:
    """The engine that DOCKER_HOST or the current Docker context names."""

    def __init__(self) -> None:
        self._environment = dict(os.environ)
        self._version = "auto"

    @contextmanager
    def client(self, doing: str) -> Iterator["APIClient"]:
        """A client for one thread. What fails in the block is reported as a failure of `doing`."""
        from docker.errors import APIError, DockerException

        with closing(self._connect()) as client:
            try:
                yield client
            except APIError as error:
                reason = error.explanation or error
                raise SandboxError(f"Docker could not {doing}: {reason}") from error
            except (DockerException, OSError) as error:
                raise SandboxError(f"Docker could not {doing}: {_origin(error)}") from error

    def _connect(self) -> "APIClient":
        import docker

        host = self._environment.get("DOCKER_HOST")
        if host and not host.startswith("unix://"):
            raise SandboxError(f"DOCKER_HOST is {host}. {_REMOTE}")
        try:
            client = docker.from_env(environment=self._environment, version=self._version).api
        except (docker.errors.DockerException, OSError) as error:
            cause = _origin(error)
            heading = f"Cannot reach a Docker engine at {host or 'its usual socket'}:"
            cure = _NO_PERMISSION if isinstance(cause, PermissionError) else _NO_ENGINE
            raise SandboxError(listing(heading, [str(cause)], cure)) from error
        if client.base_url != "http+docker://localhost":
            client.close()
            raise SandboxError(f"The current Docker context is a remote one. {_REMOTE}")
        self._version = client.api_version
        return client


def find_image(client: "APIClient", name: str) -> dict[str, Any] | None:
    """What the engine knows of an image, if it has it."""
    from docker.errors import NotFound

    try:
        return dict(client.inspect_image(name))  # type: ignore[no-untyped-call]
    except NotFound:
        return None


def _origin(error: BaseException) -> BaseException:
    """The system's own error, under the wrappings of three libraries."""
    while inner := error.__cause__ or error.__context__:
        if isinstance(error, OSError) and error.errno:
            break
        error = inner
    return error
