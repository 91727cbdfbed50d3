"""A lock's kits and sandboxes, each made ready when it is first needed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from pinbench.errors import RefusedError, listing
from pinbench.pinning.cache import Lease, image_record
from pinbench.pinning.kits import Kit, Kits
from pinbench.pinning.lock import Lock, toolchain_role
from pinbench.pinning.project import install
from pinbench.pinning.resolve import MOUNTS, PACKAGE_MOUNTS, kind_of
from pinbench.pinning.tools import NODE_LINKS
from pinbench.sandbox.protocol import WORKSPACE, Mount, Sandbox, SandboxError
from pinbench.spec.campaign import CampaignSpec, SandboxKind
from pinbench.store.records import digest

if TYPE_CHECKING:
    from pinbench.sandbox.docker import Docker

KINDS: tuple[SandboxKind, ...] = ("bubblewrap", "docker")
"""In the order that `auto` tries them."""

_SHARED = ("scenario", "suite")


@dataclass(frozen=True)
class Tools:
    """Some kits, as a command is given them."""

    mounts: tuple[Mount, ...]
    path: tuple[str, ...]
    python_path: tuple[str, ...] = ()

    @property
    def env(self) -> dict[str, str]:
        """What lets any Python import their PyPI packages."""
        found = {"PYTHONPATH": ":".join(self.python_path)} if self.python_path else {}
        if f"{install.MOUNT}/{install.SITE}" in self.python_path:
            # A second way in, for a command such as `PYTHONPATH=src python -m pytest`.
            found["PYTHONUSERBASE"] = install.MOUNT
        return found


class Provisioner:
    """Several threads may share one."""

    def __init__(self, spec: CampaignSpec, lock: Lock, kits: Kits, workspace: Path, owner: Path):
        """`owner` is the folder whose builds may remove each other's containers."""
        self.lock = lock
        self.toolchain_role = toolchain_role(lock.provider)
        self.platform = kits.platform
        self._spec = spec
        self._kits = kits.with_toolchain(lock.kits[self.toolchain_role])
        self._workspace = workspace
        self._owner = digest(str(owner.resolve()))[:16]
        self._ready: dict[str, Kit] = {}
        self._linking: dict[str, Kit | None] = {}
        self._repairing: dict[object, threading.Lock] = {}
        self._repaired_by: dict[object, str] = {}
        self._digests: dict[tuple[str, str], str] = {}
        self._sandboxes: dict[SandboxKind, Sandbox | SandboxError] = {}
        self._image_lease: Lease | None = None
        self._opening = threading.RLock()

    def digest(self, role: str, platform: str | None = None) -> str | None:
        """The hash of a kit's content. None if the campaign has no such kit."""
        if role not in self.lock.kits:
            return None
        key = role, platform or self.platform
        if key not in self._digests:
            self._digests[key] = self.lock.kits[role].digest(key[1])
        return self._digests[key]

    def is_installed(self, role: str) -> bool:
        return self._kits.is_installed(self.lock.kits[role], MOUNTS[kind_of(role)])

    def kit(
        self, role: str, *, repair: bool = False, say: Callable[[str], None] = lambda _: None
    ) -> Kit:
        """A kit, installed and checked against its lock. `say` hears how an install goes."""
        if repair or role not in self._ready:
            lock, mount = self.lock.kits[role], MOUNTS[kind_of(role)]
            # Many scenarios may share a kit. One repair does for all of them.
            shared = self._kits.folder(lock, mount) if kind_of(role) in _SHARED else role
            with self._repairing.setdefault(shared, threading.Lock()):
                is_due = repair and self._repaired_by.get(shared, role) == role
                if not self.is_installed(role):
                    say(f"Installing {self._description(role)}")
                kit = self._kits.install(
                    lock,
                    mount,
                    repair=is_due,
                    sandbox=self.any_sandbox,
                    workspace=self._workspace,
                    say=say,
                )
                if is_due:
                    self._repaired_by[shared] = role
            self._linking[role] = self._kits.linking(lock, repair=repair)
            self._ready[role] = kit
        return self._ready[role]

    def _description(self, role: str) -> str:
        if kind_of(role) == "toolchain":
            return "the toolchain"
        versions = self.lock.kits[role].versions(self.platform)
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    def weights(self, role: str, say: Callable[[str], None]) -> Path:
        """The GGUF file of a local model, installed and checked against its lock."""
        from pinbench.pinning.weights import gguf_path

        lock = self.lock.kits[role]
        if not (lock.request.weights and lock.weights):
            raise ValueError(f"{role} has no weights")
        root = self.kit(role, say=say).root
        return gguf_path(lock.request.weights, lock.weights, root, self._workspace)

    def tools(self, *roles: str) -> Tools:
        """Those of these kits that the campaign has. Earlier ones come first on PATH."""
        mounts: list[Mount] = []
        path: list[str] = []
        python_path: list[str] = []
        for role in filter(self.lock.kits.__contains__, roles):
            packages = self.kit(role)
            for kit in filter(None, [self._linking[role], packages]):
                mounts.append(kit.mount)
                path += kit.path
                python_path += filter(None, [kit.python_path])
            mounts += self._node_mounts(role, packages.root)
        return Tools(tuple(mounts), tuple(path), tuple(python_path))

    def _node_mounts(self, role: str, root: Path) -> list[Mount]:
        lock, target = self.lock.kits[role], PACKAGE_MOUNTS.get(kind_of(role))
        if not (lock.node and target):
            return [Mount(root / "node_modules", target)] if lock.npm and target else []
        links = root / NODE_LINKS
        return [
            Mount(links / "node_modules", target),
            *(
                Mount(links / folder, f"{WORKSPACE}/{folder}", copied=True)
                for folder in lock.node.on(self.platform).folders()
            ),
        ]

    def programs(self, role: str) -> list[str]:
        """The names of the programs that a kit puts on PATH."""
        if role not in self.lock.kits:
            return []
        kit = self.kit(role)
        folders = (kit.root / folder.removeprefix(f"{kit.mount.target}/") for folder in kit.path)
        return sorted(entry.name for folder in folders for entry in folder.glob("*"))

    def any_sandbox(self) -> Sandbox:
        """The campaign's sandbox or, for `auto`, the first that works."""
        return self.sandbox(KINDS if self._spec.sandbox == "auto" else [self._spec.sandbox])

    def sandbox(self, kinds: Sequence[SandboxKind]) -> Sandbox:
        """The first of these that works here."""
        problems = []
        with self._opening:
            for kind in kinds:
                if kind not in self._sandboxes:
                    try:
                        self._sandboxes[kind] = self.open(kind)
                    except SandboxError as error:
                        self._sandboxes[kind] = error
                found = self._sandboxes[kind]
                if not isinstance(found, SandboxError):
                    return found
                problems.append(f"{kind}: {found}")
        raise RefusedError(
            listing("No sandbox works here, and nothing runs without one:", problems)
        )

    def remove_leftovers(self) -> None:
        """Remove the containers of the owner's dead builds. Call it while no command runs."""
        docker = self._sandboxes.get("docker")
        if docker and not isinstance(docker, SandboxError):
            cast("Docker", docker).remove_leftovers()

    def open(self, kind: SandboxKind) -> Sandbox:
        """A new sandbox that has run a command. Raises SandboxError if it cannot."""
        toolchain = self.kit(self.toolchain_role)
        if kind == "bubblewrap":
            from pinbench.sandbox.bubblewrap import Bubblewrap

            bubblewrap = Bubblewrap(toolchain.root, toolchain.closure)
            bubblewrap.probe()
            return bubblewrap
        from pinbench.sandbox.docker import Docker

        spec = self._spec
        docker = Docker(
            toolchain.root,
            self._image(),
            closure=toolchain.closure,
            owner=self._owner,
            cpus=spec.cpus,
            memory_mb=spec.memory_mb,
        )
        docker.probe()
        return docker

    def _image(self) -> str:
        from pinbench.sandbox.docker_engine import assemble_image, image_name, pin_image

        if self.lock.image:
            pin_image(self.lock.image)  # pulls it on a machine that lacks it
            return self.lock.image
        role = f"system/{self.platform}"
        if role not in self.lock.kits:
            raise SandboxError("the lock has no image for it. Set `sandbox: auto`, and pin.")
        system = self.kit(role)
        self._image_lease = Lease(image_record(self._kits.cache, image_name(system.digest)))
        return assemble_image(system.root, system.digest)
