"""Installing a lock's kits and starting its sandboxes, each when it is first needed."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pinbench import places
from pinbench.errors import RefusedError, listing
from pinbench.pinning.cache import Lease, image_record
from pinbench.pinning.kits import Kit, Kits
from pinbench.pinning.lock import Lock, toolchain_role
from pinbench.pinning.project import install
from pinbench.pinning.resolve import MOUNTS, PACKAGE_MOUNTS, kind_of
from pinbench.pinning.tools import NODE_LINKS
from pinbench.pinning.weights import gguf_path
from pinbench.sandbox.bubblewrap import Bubblewrap
from pinbench.sandbox.docker import Docker
from pinbench.sandbox.docker_engine import assemble_image, image_name, pin_image
from pinbench.sandbox.protocol import WORKSPACE, Mount, Sandbox, SandboxError
from pinbench.spec.campaign import CampaignSpec, SandboxKind
from pinbench.store.records import digest

KINDS: tuple[SandboxKind, ...] = ("bubblewrap", "docker")
"""The kinds of sandbox, in the order that `sandbox: auto` tries them."""


@dataclass(frozen=True)
class Tools:
    """The mounts and search paths that make some kits available to a command."""

    mounts: tuple[Mount, ...]
    path: tuple[str, ...]
    python_path: tuple[str, ...] = ()

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that let Python import the kits' PyPI packages."""
        found = {"PYTHONPATH": ":".join(self.python_path)} if self.python_path else {}
        if f"{install.MOUNT}/{install.SITE}" in self.python_path:
            # A second way in, for a command such as `PYTHONPATH=src python -m pytest`.
            found["PYTHONUSERBASE"] = install.MOUNT
        return found


class Provisioner:
    """Provides a campaign's kits and sandboxes on demand. Several threads may share one."""

    def __init__(
        self,
        spec: CampaignSpec,
        lock: Lock,
        kits: Kits,
        workspace: Path,
        owner: Path,
        answers: Sequence[Path] = (),
    ):
        """`owner` is a folder. Builds with the same one may remove each other's containers.

        No sandbox shows it, the workspace, or the folders in `answers`, which may lie elsewhere.
        """
        self._private = [workspace, workspace / "outputs", owner, kits.cache, *answers]
        # The bundled scenarios and suites have answers too.
        self._private += [places.bundle(), Path(places.__file__).parent]
        self.lock = lock
        self.toolchain_role = toolchain_role(lock.provider)
        self.platform = kits.platform
        self._spec = spec
        self._kits = kits.with_toolchain(lock.kits[self.toolchain_role])
        self._workspace = workspace
        self._owner = digest(str(owner.resolve()))[:16]
        self._ready: dict[str, Kit] = {}
        self._beside: dict[str, list[Kit]] = {}
        self._digest = cache(lambda role, platform: lock.kits[role].digest(platform))
        self._sandboxes: dict[SandboxKind, Sandbox | SandboxError] = {}
        self._image_lease: Lease | None = None
        self._opening = threading.RLock()

    def digest(self, role: str, platform: str | None = None) -> str | None:
        """Return the hash of a kit's content, or None if the campaign has no such kit."""
        return self._digest(role, platform or self.platform) if role in self.lock.kits else None

    def is_installed(self, role: str) -> bool:
        lock = self.lock.kits[role]
        is_compiled = all(map(Path.exists, self._kits.compiled_folders(lock).values()))
        return is_compiled and self._kits.is_installed(lock, MOUNTS[kind_of(role)])

    def kit(
        self, role: str, *, repair: bool = False, say: Callable[[str], None] = lambda _: None
    ) -> Kit:
        """Install a kit if need be, and check its files. `say` receives progress messages."""
        if role not in self._ready:
            lock = self.lock.kits[role]
            linking = self._kits.linking(lock, repair=repair)
            kit = self._kits.install(
                lock,
                MOUNTS[kind_of(role)],
                repair=repair,
                sandbox=self.any_sandbox,
                workspace=self._workspace,
                say=say,
            )
            compiled = self._kits.compiled(
                lock, repair=repair, sandbox=self.any_sandbox, workspace=self._workspace, say=say
            )
            self._beside[role] = [*filter(None, [linking]), *compiled]
            self._ready[role] = kit
        return self._ready[role]

    def kits(self, role: str) -> list[Kit]:
        """Return a role's kit, after those that link or compile its project's dependencies."""
        packages = self.kit(role)
        return [*self._beside[role], packages]

    def weights(self, role: str, say: Callable[[str], None]) -> Path:
        """Return the GGUF file of a local model, installed and checked against its lock."""
        lock = self.lock.kits[role]
        if not (lock.request.weights and lock.weights):
            raise ValueError(f"{role} has no weights")
        root = self.kit(role, say=say).root
        return gguf_path(lock.request.weights, lock.weights, root, self._workspace)

    def tools(self, *roles: str) -> Tools:
        """Combine the kits of these roles, skipping absent ones. Earlier ones lead on PATH."""
        mounts: list[Mount] = []
        path: list[str] = []
        python_path: list[str] = []
        for role in filter(self.lock.kits.__contains__, roles):
            for kit in self.kits(role):
                mounts.append(kit.mount)
                path += kit.path
                python_path += filter(None, [kit.python_path])
            mounts += self._node_mounts(role, self.kit(role).root)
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
        """Return the names of the programs that a kit puts on PATH."""
        if role not in self.lock.kits:
            return []
        kit = self.kit(role)
        folders = (kit.root / folder.removeprefix(f"{kit.mount.target}/") for folder in kit.path)
        return sorted(entry.name for folder in folders for entry in folder.glob("*"))

    def any_sandbox(self) -> Sandbox:
        """Return the campaign's sandbox or, for `sandbox: auto`, the first kind that works."""
        return self.sandbox(KINDS if self._spec.sandbox == "auto" else [self._spec.sandbox])

    def sandbox(self, kinds: Sequence[SandboxKind]) -> Sandbox:
        """Return a sandbox of the first of `kinds` that works on this machine."""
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
        """Remove the containers that killed builds left. Call it while no command runs."""
        if isinstance(docker := self._sandboxes.get("docker"), Docker):
            docker.remove_leftovers()

    def open(self, kind: SandboxKind) -> Sandbox:
        """Create a sandbox and test it with a command. Raise SandboxError if that fails."""
        toolchain = self.kit(self.toolchain_role)
        if kind == "bubblewrap":
            bubblewrap = Bubblewrap(toolchain.root, toolchain.closure, self._private)
            bubblewrap.probe()
            return bubblewrap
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
        if self.lock.image:
            pin_image(self.lock.image)  # pulls it on a machine that lacks it
            return self.lock.image
        role = f"system/{self.platform}"
        if role not in self.lock.kits:
            raise SandboxError("the lock has no image for it. Set `sandbox: auto`, then: doit pin")
        system = self.kit(role)
        self._image_lease = Lease(image_record(self._kits.cache, image_name(system.digest)))
        return assemble_image(system.root, system.digest)
