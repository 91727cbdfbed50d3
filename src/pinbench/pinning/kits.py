"""Kits: tools resolved to exact versions, installed once by key, and mounted read-only.

One kit from several ecosystems: which tool does what, and where its files go.
"""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pinbench.errors import RefusedError, listing
from pinbench.pinning import cache as manifest
from pinbench.pinning import checkout as repository
from pinbench.pinning import npm, pypi, toolchain, tools, weights
from pinbench.pinning.cache import Lease, scratch
from pinbench.pinning.checkout import Checkout
from pinbench.pinning.lock import KitLock, PypiLock, conda_versions
from pinbench.pinning.project import install, node
from pinbench.pinning.project.python import PythonResolver, find
from pinbench.pinning.tools import (
    GIT_BIN,
    GIT_SOURCE,
    PYPI_BIN,
    PYPI_SITE,
    failure,
    host_platform,
    run_tool,
    wording,
)
from pinbench.sandbox.protocol import TOOLCHAIN, Mount, Sandbox
from pinbench.spec.kit import KitRequest, OwnPackage
from pinbench.store import records

_COMPILE = """import compileall, json, os, py_compile, sys
how = dict(force=True, quiet=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
"""
_ALL = "compileall.compile_dir(sys.argv[1], ddir=sys.argv[2], workers=0, **how)"
_SOME = """for name in json.load(open(sys.argv[2])):
    compileall.compile_file(os.path.join(sys.argv[1], name), ddir=os.path.dirname(name), **how)"""


@dataclass(frozen=True)
class Ecosystems:
    """The package managers, for one resolution or one install."""

    platform: str
    cache: Path
    work: Path
    workspace: Path | None
    python: Callable[[], str]
    """The toolchain's version of Python, such as "3.12"."""
    host_prefix: Callable[[], Path]
    """A conda prefix with the toolchain's node and Python, for this machine."""

    def resolve(self, request: KitRequest, old: KitLock | None) -> KitLock:
        """Resolve the parts of a request that an earlier lock of it does not settle."""
        npm.check_request(request.npm)
        pypi.requirements(request.pypi)
        if request.git:
            repository.check_source(request.git)
        files, packages = (dict(old.conda), old.npm) if old else ({}, {})
        wheels, commit = (old.pypi, old.commit) if old else (None, None)
        if request.conda and self.platform not in files:
            files[self.platform] = self._conda_files(request.conda, old)
        if request.npm and not packages:
            packages = self._npm().resolve(request.npm, self.work)
        if request.pypi or request.python:
            uv = pypi.Uv(self.python(), self.platform, self.cache)
            if not wheels or wheels.python != uv.python or self.platform not in wheels.wheels:
                wheels = self._wheels(request, wheels, uv)
        tree = old.node if old else None
        if request.node and not tree:
            texts = find(request.node.files, self.workspace)
            tree = node.resolve(request.node, texts, self._npm, self.work).locked()
        if (git := request.git) and not commit:
            commit = repository.fetch(git.url, git.revision, self.workspace, self.work)
        model = old.weights if old else None
        if request.weights and not model:
            model = weights.resolve(request.weights, self.workspace)
        return KitLock(
            request=request,
            conda=dict(sorted(files.items())),
            npm=packages,
            pypi=wheels,
            commit=commit,
            node=tree,
            weights=model,
        )

    def fill(
        self,
        lock: KitLock,
        root: Path,
        mount: str,
        sandbox: Callable[[], Sandbox] | None,
        say: Callable[[str], None],
    ) -> None:
        """Install all that a lock holds in an empty folder."""
        if files := lock.conda.get(self.platform):
            toolchain.install(
                files, self.platform, root, mount=mount, cache=self.cache, work=self.work
            )
            if "python" in conda_versions(files) and self.platform == host_platform():
                self._compile(root, root / "lib", root)
        if packages := lock.npm_packages(self.platform):
            self._npm().install(packages, root, self.work)
        if lock.node:
            install.install(lock.node.on(self.platform), self._npm, root, mount, self.work)
        if wheels := lock.wheels(self.platform):
            uv = pypi.Uv(self.python(), self.platform, self.cache)
            uv.install(wheels, root / PYPI_SITE, root / PYPI_BIN, self.work)
            left = install.borrow(self.cache, root, uv.python) if lock.request.python else None
            self._compile(self.host_prefix(), root / PYPI_SITE, root, left)
        if (git := lock.request.git) and lock.commit:
            repository.check_source(git)
            repository.fetch(git.url, lock.commit, self.workspace, self.work)
            repository.check_out(lock.commit, root / GIT_SOURCE, self.work)
            checkout = Checkout(root / GIT_SOURCE, f"{git.url} at {lock.commit[:12]}")
            checkout.install_dependencies(self._npm)
            if git.build:
                if sandbox is None:
                    raise ValueError("a git source with a build needs a sandbox")
                checkout.build(git.build, sandbox())
            checkout.link_programs(root / GIT_BIN)
        if lock.request.weights and lock.weights:
            if sandbox is None:
                raise ValueError("a model's weights need a sandbox")
            weights.install(lock.request.weights, lock.weights, root, self.work, sandbox, say)

    def _wheels(self, request: KitRequest, old: PypiLock | None, uv: pypi.Uv) -> PypiLock:
        if not (project := request.python):
            return uv.resolve(request.pypi, old, self.work)
        texts, more = find(project.files, self.workspace), pypi.requirements(request.pypi)
        return PythonResolver(project, texts, more, uv).resolve(old, self.work)

    def _conda_files(self, wanted: Mapping[str, str], old: KitLock | None) -> dict[str, str]:
        # A new platform gets the versions that another already has, where they were built for it.
        if old and old.conda:
            versions = conda_versions(next(iter(old.conda.values())))
            same = {name: f"=={versions[name.lower()]}" for name in wanted}
            with contextlib.suppress(RefusedError):
                return toolchain.resolve_conda(same, self.platform, self.cache)
        return toolchain.resolve_conda(wanted, self.platform, self.cache)

    def _npm(self) -> npm.Npm:
        return npm.Npm(self.host_prefix(), self.platform, self.cache)

    def _compile(
        self, prefix: Path, folder: Path, root: Path, only: list[str] | None = None
    ) -> None:
        """Write bytecode, which Python could not keep in a read-only mount.

        It is tied to no mtime, so Python never finds it stale. Packages do ship files that are
        not valid Python, so the result of `compile_dir` is passed over.
        """
        if not (python := prefix / "bin/python3").exists():
            return
        where = [str(folder), str(folder.relative_to(root))]
        if only is not None:
            (self.work / "sources.json").write_text(json.dumps(only))
            where = [str(root), str(self.work / "sources.json")]
        program = _COMPILE + (_ALL if only is None else _SOME)
        # -S keeps the packages' .pth files from running on the host.
        argv = [str(python), "-I", "-S", "-B", "-c", program, *where]
        run_tool(argv, "compile bytecode", cwd=self.work, env={})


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
            return toolchain.is_present(entry)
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
            root, closure = toolchain.root_of(entry), tuple(map(Path, entry.closure))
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
        path = tuple(f"{mount}/{name}" for name in tools.PROGRAMS if (root / name).is_dir())
        python_path = f"{mount}/{tools.PYPI_SITE}" if lock.pypi else None
        return Kit(root, Mount(root, mount), path, lock.digest(self.platform), python_path)

    def linking(self, lock: KitLock, *, repair: bool = False) -> Kit | None:
        """The kit that links a scenario's project to /workspace, if it asks for one."""
        if not (lock.request.python or lock.request.node):
            return None
        files = install.linking_files(lock)
        key = records.digest(files)
        folder = self.cache / "kits" / key[:32]
        self._make_sure(folder, lambda root, _: install.write(files, root), "the project", repair)
        root, mount = folder / "root", install.MOUNT
        site = f"{mount}/{install.SITE}" if lock.request.python else None
        return Kit(root, Mount(root, mount), (f"{mount}/{install.BIN}",), key, site)

    def folder(self, lock: KitLock, mount: str) -> Path:
        """Where a kit is, or would be, in the cache."""
        key = [tools.VERSION, self.platform, lock.packages_digest(self.platform)]
        if lock.conda or lock.node:
            key.append(mount)  # Only these write the mount point into files.
        if lock.request.weights:
            key.append(str(bool(lock.request.weights.hub)))  # Only the hub's files are copied in.
        if lock.node:
            key.append(records.digest(tools.NODE_WRITTEN))
        if lock.request.git and lock.request.git.build:
            key.append(self._toolchain_lock().digest(self.platform))
        return self.cache / "kits" / records.digest(key)[:32]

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
