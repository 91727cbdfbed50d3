"""Kits: tools resolved to exact versions, installed once by key, and mounted read-only."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from pinbench.errors import RefusedError, listing
from pinbench.pinning import layout, manifest, nix
from pinbench.pinning.leases import Lease
from pinbench.pinning.locked import KitLock
from pinbench.pinning.project import linking
from pinbench.pinning.scratch import scratch
from pinbench.pinning.toolchain import host_platform
from pinbench.pinning.tools import failure, wording
from pinbench.sandbox.protocol import TOOLCHAIN, Mount, Sandbox
from pinbench.spec.kit import KitRequest, OwnPackage
from pinbench.store import keys

if TYPE_CHECKING:
    from pinbench.pinning.ecosystems import Ecosystems

_MOST_NAMED = 10


@dataclass(frozen=True)
class Kit:
    """An installed kit. `root` is on the host; `path` and `python_path` are in the sandbox."""

    root: Path
    mount: Mount
    path: tuple[str, ...]
    """The folders of its programs."""
    digest: str
    python_path: str | None = None
    """The PYTHONPATH with which to import its PyPI packages."""
    closure: tuple[Path, ...] = ()
    """What a toolchain from Nix needs mounted, each at its own path."""


class Kits:
    """The cache of kits for one platform. Threads and processes may share it."""

    def __init__(self, cache: Path, platform: str) -> None:
        self.cache = cache.absolute()
        self.platform = platform
        self._toolchain: KitLock | None = None
        self._checked: set[Path] = set()
        self._leases: dict[Path, Lease] = {}

    def with_toolchain(self, lock: KitLock) -> "Kits":
        """The same cache, able to handle npm, PyPI and git with this toolchain's versions."""
        kits = Kits(self.cache, self.platform)
        kits._toolchain, kits._checked, kits._leases = lock, self._checked, self._leases
        return kits

    def resolve(
        self, request: KitRequest, *, known: Iterable[KitLock] = (), workspace: Path | None = None
    ) -> KitLock:
        """Exact versions for a request. What a known lock has settled for it stays settled."""
        alike = _less_labels(request)
        old = next((k for k in known if _less_labels(k.request) == alike and not k.nix), None)
        if request.weights and not request.weights.hub:
            old = None  # A file on this machine may have been replaced.
        if old and old.request != request:
            old = old.model_copy(update={"request": request})
        if old and old.covers(self.platform) and self._suits_python(old):
            return old
        with self._reporting("resolve a kit"), scratch(self.cache) as work:
            return self._ecosystems(work, workspace).resolve(request, old)

    def is_installed(self, lock: KitLock, mount: str) -> bool:
        """Whether an install has finished. It is `install` that checks the files."""
        if entry := lock.nix.get(self.platform):
            return nix.is_present(entry)
        return lock.covers(self.platform) and self.folder(lock, mount).exists()

    def install(
        self,
        lock: KitLock,
        mount: str,
        *,
        repair: bool = False,
        sandbox: Callable[[], Sandbox] | None = None,
        workspace: Path | None = None,
        say: Callable[[str], None] = lambda _: None,
    ) -> Kit:
        """The kit, installed if need be. A damaged one is refused, or with `repair` replaced.

        A git source needs `sandbox` if it has a build, and `workspace` if its path is relative.
        """
        if entry := lock.nix.get(self.platform):
            root, closure = nix.root_of(entry), tuple(map(Path, entry.closure))
            digest = lock.digest(self.platform)
            return Kit(root, Mount(root, mount), (f"{mount}/bin",), digest, closure=closure)
        if lock.pypi and not self._suits_python(lock):
            raise RefusedError(
                f"The lock has {wording(lock.request.pypi) or 'packages'} "
                f"for Python {lock.pypi.python}, "
                f"and the toolchain has {self._python()}. Run: doit pin"
            )
        folder = self.folder(lock, mount)
        root = folder / "root"

        def fill(new: Path, work: Path) -> None:
            self._ecosystems(work, workspace).fill(lock, new, mount, sandbox, say)

        self._make_sure(folder, fill, wording(lock.versions(self.platform)), repair)
        path = tuple(f"{mount}/{name}" for name in layout.PROGRAMS if (root / name).is_dir())
        python_path = f"{mount}/{layout.PYPI_SITE}" if lock.pypi else None
        return Kit(root, Mount(root, mount), path, lock.digest(self.platform), python_path)

    def linking(self, lock: KitLock, *, repair: bool = False) -> Kit | None:
        """The kit that links a scenario's project to /workspace, if it asks for one."""
        if not (lock.request.python or lock.request.node):
            return None
        files = linking.linking_files(lock)
        key = keys.digest(files)
        folder = self.cache / "kits" / key[:32]
        self._make_sure(folder, lambda root, _: linking.write(files, root), "the project", repair)
        root, mount = folder / "root", linking.MOUNT
        site = f"{mount}/{linking.SITE}" if lock.request.python else None
        return Kit(root, Mount(root, mount), (f"{mount}/{linking.BIN}",), key, site)

    def folder(self, lock: KitLock, mount: str) -> Path:
        """Where a kit is, or would be, in the cache."""
        key = [layout.VERSION, self.platform, lock.packages_digest(self.platform)]
        if lock.conda or lock.node:
            key.append(mount)  # Only these write the mount point into files.
        if lock.request.weights:
            key.append(str(bool(lock.request.weights.hub)))  # Only the hub's files are copied in.
        if lock.node:
            key.append(keys.digest(layout.NODE_WRITTEN))
        if lock.request.git and lock.request.git.build:
            key.append(self._toolchain_lock().digest(self.platform))
        return self.cache / "kits" / keys.digest(key)[:32]

    def _make_sure(
        self, folder: Path, fill: Callable[[Path, Path], None], name: str, repair: bool
    ) -> None:
        """Check a kit, or have `fill` make its root, with a folder to work in."""
        if folder in self._checked and not repair:
            return
        root, record = folder / "root", folder / "manifest.json"
        with self._reporting("install a kit"), FileLock(f"{folder}.lock"):
            if folder in self._checked and not repair:
                return  # Another thread had the lock first.
            self._leases[folder] = Lease(folder)
            self._checked.discard(folder)
            damage = manifest.damage(root, record) if folder.exists() else []
            if damage and not repair:
                raise _refusal(name, root, damage)
            if damage or not folder.exists():
                with scratch(self.cache) as work:
                    new = work / "kit"
                    (new / "root").mkdir(parents=True)
                    fill(new / "root", work)
                    manifest.seal(new / "root", new / record.name)
                    if damage:
                        folder.rename(work / "damaged")
                    new.rename(folder)
            self._checked.add(folder)

    def _ecosystems(self, work: Path, workspace: Path | None) -> "Ecosystems":
        from pinbench.pinning.ecosystems import Ecosystems

        return Ecosystems(
            self.platform, self.cache, work, workspace, self._python, self._host_prefix
        )

    def _toolchain_lock(self) -> KitLock:
        if self._toolchain is None:
            raise ValueError("npm, PyPI and git need a toolchain: use Kits.with_toolchain")
        return self._toolchain

    def _version(self, package: str) -> str:
        versions = self._toolchain_lock().native_versions(self.platform)
        if package not in versions:
            raise RefusedError(f"The toolchain has no {package} for {self.platform}. Run: doit pin")
        return versions[package]

    def _python(self) -> str:
        return ".".join(self._version("python").split(".")[:2])

    def _suits_python(self, lock: KitLock) -> bool:
        return not lock.pypi or not self._toolchain or lock.pypi.python == self._python()

    def _host_prefix(self) -> Path:
        if host_platform() == self.platform:
            return self.install(self._toolchain_lock(), TOOLCHAIN).root
        host = Kits(self.cache, host_platform())
        wanted = {"nodejs": f"=={self._version('nodejs')}", "python": self._python()}
        return host.install(host.resolve(KitRequest(conda=wanted)), TOOLCHAIN, repair=True).root

    @contextlib.contextmanager
    def _reporting(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise failure(f"{doing} in {self.cache}", str(error)) from error


def _refusal(name: str, root: Path, damage: list[str]) -> RefusedError:
    if len(damage) > _MOST_NAMED:
        damage = [*damage[:_MOST_NAMED], f"and {len(damage) - _MOST_NAMED} more"]
    heading = f"The kit of {name} in {root} has changed:"
    return RefusedError(listing(heading, damage, "To install it again: doit pin"))


def _less_labels(request: KitRequest) -> KitRequest:
    """A request, with no more of the project's own packages than resolving it reads."""
    if not (python := request.python):
        return request
    own = [OwnPackage(name=package.name, version="0") for package in python.own]
    return request.model_copy(update={"python": python.model_copy(update={"own": own})})
