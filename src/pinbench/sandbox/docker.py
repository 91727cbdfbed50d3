"""A sandbox with a pinned image and limits on CPU and memory, on any machine that runs Docker."""

import os
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pinbench import places
from pinbench.errors import listing
from pinbench.sandbox import boot, inside, lending
from pinbench.sandbox.attachment import Attachment
from pinbench.sandbox.capture import capture
from pinbench.sandbox.engine import Engine, find_image
from pinbench.sandbox.protocol import (
    TOOLCHAIN,
    WORKSPACE,
    Command,
    Exit,
    Mount,
    SandboxError,
    Sink,
    never,
)
from pinbench.sandbox.session import (
    PATIENCE_SECONDS,
    STOPPED_BEFORE_START,
    Session,
    run_within_disk_limit,
)
from pinbench.spec.campaign import SandboxKind
from pinbench.store import keys
from pinbench.store.files import write_atomically

OWNER_LABEL = "pinbench.owner"

_NEEDS = (
    "The image must have glibc, and be for this machine's CPU. The engine must run as root, "
    "and be allowed to mount pinbench's cache and the workspace."
)


@dataclass(frozen=True)
class _Facts:
    """What the engine says about itself and the image."""

    variables: dict[str, str]
    open_network: str
    remaps_users: bool


class Docker:
    """Runs each command in a new container. `owner` tells its containers from all others."""

    kind: SandboxKind = "docker"

    def __init__(
        self,
        toolchain: Path,
        image: str,
        *,
        owner: str,
        closure: Sequence[Path] = (),
        cpus: float | None = None,
        memory_mb: int | None = None,
    ) -> None:
        self._toolchain = toolchain.absolute()
        self._closure = closure
        self._image = image
        self._owner = owner
        self._cpus = cpus
        self._memory_mb = memory_mb
        self._engine = Engine()
        self._user = (os.getuid(), os.getgid()) if os.getuid() else (lending.BORROWER,) * 2

    def describe(self) -> dict[str, str]:
        return {"image": self._image, "open_network": self._facts.open_network}

    def probe(self) -> None:
        """Run a command that writes to a mount, or say why none can and how to change that."""
        self.describe()
        try:
            with tempfile.TemporaryDirectory(dir=_own_folder()) as folder:
                mount = Mount(Path(folder), WORKSPACE, writable=True)
                result = capture(self, Command(["touch", "written"], [mount]))
                if Path(folder, "written").exists():
                    return
            problem = result.stderr.strip() or "What it wrote did not arrive on this machine."
        except (SandboxError, OSError) as error:
            problem = str(error)
        raise SandboxError(
            listing(f"Docker cannot run a command in {self._image}:", [problem], _NEEDS)
        )

    def run(
        self, command: Command, stdout: Sink, stderr: Sink, stop: Callable[[], bool] = never
    ) -> Exit:
        if stop():
            return STOPPED_BEFORE_START
        return run_within_disk_limit(command, partial(self._run, command, stdout, stderr, stop))

    def _run(self, command: Command, stdout: Sink, stderr: Sink, stop: Callable[[], bool]) -> Exit:
        variables = inside.variables(command, self._facts.variables)
        session = Session(boot.python(), command, variables, stdout, stderr)
        mounts = inside.prepare_mounts(command, self._toolchain, self._closure)
        # Elsewhere, Docker Desktop's file sharing lets any user in.
        must_lend = os.getuid() == 0 and sys.platform == "linux"
        public = {TOOLCHAIN, *map(str, self._closure)}
        loans = [mount for mount in mounts if must_lend and mount.target not in public]
        with lending.lent(loans, self._toolchain), self._started(mounts, command.network) as link:
            return session.run(link, stop)

    def remove_leftovers(self) -> int:
        """Remove every container of this owner, so call it while it runs none. Returns how many."""
        label = f"{OWNER_LABEL}={self._owner}"
        with self._engine.client("list containers") as client:
            leftovers = client.containers(all=True, filters={"label": label})
        return sum(self._remove(container["Id"]) for container in leftovers)

    @cached_property
    def _facts(self) -> _Facts:
        with self._engine.client(f"inspect {self._image}") as client:
            info = client.info()
            bridged = any(network["Name"] == "bridge" for network in client.networks())
            image = find_image(client, self._image)
        if image is None:
            raise SandboxError(f"Docker has no image {self._image}. Run: doit pin")
        config = image.get("Config") or {}
        # The engine would drop such a limit with only a warning.
        if self._memory_mb and not info.get("MemoryLimit"):
            raise SandboxError("This Docker engine cannot limit memory. Remove `memory_mb`.")
        return _Facts(
            variables=dict(line.partition("=")[::2] for line in config.get("Env") or ()),
            open_network="bridge" if bridged else "host",
            remaps_users="name=userns" in (info.get("SecurityOptions") or ()),
        )

    @contextmanager
    def _started(self, mounts: list[Mount], network: bool) -> Iterator[Attachment]:
        name = f"pinbench-{secrets.token_hex(8)}"
        with ExitStack() as stack:
            stack.callback(self._discard, name)
            with self._engine.client("start a container") as client:
                config = self._config(mounts, network)
                client.create_container_from_config(config, name)  # type: ignore[no-untyped-call]
                link = stack.enter_context(closing(Attachment.to(client, name)))
                client.start(name)
            yield link

    def _config(self, mounts: list[Mount], network: bool) -> dict[str, Any]:
        uid, gid = self._user
        memory = (self._memory_mb or 0) * 2**20
        scratch = f"exec,uid={uid},gid={gid},mode=755"
        return {
            "Image": self._image,
            "Labels": {OWNER_LABEL: self._owner},
            "Entrypoint": boot.python().first_process,
            "Healthcheck": {"Test": ["NONE"]},
            "WorkingDir": "/",
            "User": f"{uid}:{gid}",
            "Hostname": inside.HOSTNAME,
            # The lifeline: the engine closes standard input when the attach stream closes.
            "OpenStdin": True,
            "StdinOnce": True,
            # It starts in less than half the time that the network "none" alone takes.
            "NetworkDisabled": not network,
            "HostConfig": {
                "AutoRemove": True,
                "Init": False,
                "LogConfig": {"Type": "none"},
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "UsernsMode": "host" if self._facts.remaps_users else "",
                "NetworkMode": self._facts.open_network if network else "none",
                "NanoCpus": round((self._cpus or 0) * 1e9),
                "Memory": memory,
                "MemorySwap": memory,
                "Tmpfs": dict.fromkeys(inside.scratch_folders(mounts), scratch),
                "Mounts": [
                    {
                        "Type": "bind",
                        "Source": str(m.source),
                        "Target": m.target,
                        "ReadOnly": not m.writable,
                    }
                    for m in (*_etc_mounts(uid, gid), *mounts)
                ],
            },
        }

    def _discard(self, container: str) -> None:
        # With its lifeline closed it ends anyway, and a failure here must not cost a result.
        with suppress(SandboxError):
            self._remove(container)

    def _remove(self, container: str) -> bool:
        """Wait until it is gone, and say whether it was we who removed it."""
        from docker.errors import APIError, NotFound

        deadline = time.monotonic() + PATIENCE_SECONDS
        with self._engine.client(f"remove the container {container}") as client:
            while True:
                try:
                    client.remove_container(container, v=True, force=True)
                    return True
                except NotFound:
                    return False
                except APIError as error:
                    # 409: the engine is removing it already.
                    if error.status_code != 409 or time.monotonic() > deadline:
                        raise
                time.sleep(0.02)


def _etc_mounts(uid: int, gid: int) -> list[Mount]:
    """No image knows our user, and without a network the engine writes no /etc/hosts."""
    mounts = []
    for name, text in inside.etc_files(uid, gid).items():
        path = _own_folder() / f"{name}-{keys.digest(text)[:16]}"
        if not path.exists():
            write_atomically(path, text.encode())
        path.chmod(0o644)
        mounts.append(Mount(path, f"/etc/{name}"))
    return mounts


def _own_folder() -> Path:
    """In the cache, which the engine must be able to mount for the toolchain's sake."""
    folder = places.cache() / "docker"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
