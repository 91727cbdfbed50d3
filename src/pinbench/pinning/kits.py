"""Kits: tools resolved to exact versions, installed once by key, and mounted read-only."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pinbench.errors import RefusedError, listing
from pinbench.pinning import manifest, npm
from pinbench.pinning.locked import KitLock, conda_versions
from pinbench.pinning.scratch import scratch
from pinbench.pinning.toolchain import host_platform
from pinbench.pinning.tools import failure, wording
from pinbench.sandbox.protocol import TOOLCHAIN, Mount, Sandbox
from pinbench.spec.kit import KitRequest
from pinbench.store import keys

_LAYOUT = 1
"""Raise it when the same lock should give other files. No run's key depends on it."""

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


class Kits:
    """The cache of kits for one platform. Threads and processes may share it."""

    def __init__(self, cache: Path, platform: str) -> None:
        self.cache = cache.absolute()
        self.platform = platform
        self._toolchain: KitLock | None = None
        self._checked: set[str] = set()

    def with_toolchain(self, lock: KitLock) -> "Kits":
        """The same cache, able to handle npm, PyPI and git with this toolchain's versions."""
        kits = Kits(self.cache, self.platform)
        kits._toolchain, kits._checked = lock, self._checked
        return kits

    def resolve(
        self, request: KitRequest, *, known: Iterable[KitLock] = (), workspace: Path | None = None
    ) -> KitLock:
        """Exact versions for a request. What a known lock has settled for it stays settled."""
        old = next((lock for lock in known if lock.request == request), None)
        if old and old.covers(self.platform):
            return old
        npm.check_request(request.npm)
        files, packages = (dict(old.conda), old.npm) if old else ({}, {})
        with self._reporting("resolve a kit"), scratch(self.cache) as work:
            if request.conda and self.platform not in files:
                from pinbench.pinning import conda

                files[self.platform] = conda.resolve(request.conda, self.platform, self.cache)
            if request.npm and not packages:
                packages = self._npm().resolve(request.npm, work)
        return KitLock(request=request, conda=dict(sorted(files.items())), npm=packages)

    def is_installed(self, lock: KitLock, mount: str) -> bool:
        """Whether an install has finished. It is `install` that checks the files."""
        return lock.covers(self.platform) and self._folder(lock, mount).exists()

    def install(
        self,
        lock: KitLock,
        mount: str,
        *,
        repair: bool = False,
        sandbox: Callable[[], Sandbox] | None = None,
        workspace: Path | None = None,
    ) -> Kit:
        """The kit, installed if need be. A damaged one is refused, or with `repair` replaced."""
        folder = self._folder(lock, mount)
        root, record = folder / "root", folder / "manifest.json"
        if repair or folder.name not in self._checked:
            self._checked.discard(folder.name)
            with self._reporting("install a kit"), FileLock(f"{folder}.lock"):
                damage = manifest.damage(root, record) if folder.exists() else []
                if damage and not repair:
                    raise self._refusal(lock, root, damage)
                if damage or not folder.exists():
                    with scratch(self.cache) as work:
                        new = work / "kit"
                        (new / "root").mkdir(parents=True)
                        self._fill(lock, mount, new / "root", work)
                        manifest.seal(new / "root", new / record.name)
                        if damage:
                            folder.rename(work / "damaged")
                        new.rename(folder)
            self._checked.add(folder.name)
        programs = [("node_modules/.bin", lock.npm), ("bin", lock.conda)]
        path = tuple(f"{mount}/{name}" for name, used in programs if used)
        return Kit(root, Mount(root, mount), path, lock.digest(self.platform))

    def _folder(self, lock: KitLock, mount: str) -> Path:
        # Only conda writes the mount point into files.
        key = [_LAYOUT, self.platform, lock.digest(self.platform), mount if lock.conda else None]
        return self.cache / "kits" / keys.digest(key)[:32]

    def _fill(self, lock: KitLock, mount: str, root: Path, work: Path) -> None:
        if files := lock.conda.get(self.platform):
            from pinbench.pinning import conda

            conda.install(files, self.platform, root, mount=mount, cache=self.cache, work=work)
        if packages := lock.npm_packages(self.platform):
            self._npm().install(packages, root, work)

    def _npm(self) -> npm.Npm:
        if self._toolchain is None:
            raise ValueError("npm needs a toolchain: use Kits.with_toolchain")
        if host_platform() == self.platform:
            prefix = self.install(self._toolchain, TOOLCHAIN).root
        else:
            version = conda_versions(self._toolchain.conda[self.platform])["nodejs"]
            host = Kits(self.cache, host_platform())
            lock = host.resolve(KitRequest(conda={"nodejs": f"=={version}"}))
            prefix = host.install(lock, TOOLCHAIN, repair=True).root
        return npm.Npm(prefix, self.platform, self.cache)

    def _refusal(self, lock: KitLock, root: Path, damage: list[str]) -> RefusedError:
        if len(damage) > _MOST_NAMED:
            damage = [*damage[:_MOST_NAMED], f"and {len(damage) - _MOST_NAMED} more"]
        heading = f"The kit of {wording(lock.versions(self.platform))} in {root} has changed:"
        return RefusedError(listing(heading, damage, "To install it again: doit pin"))

    @contextlib.contextmanager
    def _reporting(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise failure(f"{doing} in {self.cache}", str(error)) from error
