"""Kits: sets of tools resolved to exact versions, installed once, and mounted read-only.

A kit may mix packages from conda-forge, npm, PyPI and git, a project's dependencies, and weights.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock

from pinbench.errors import RefusedError, first_few, listing
from pinbench.pinning import checkout, npm, pypi, toolchain, tools, weights
from pinbench.pinning.cache import Lease, damage, scratch, seal
from pinbench.pinning.lock import KitLock, conda_versions
from pinbench.pinning.project import cargo, go, install, node
from pinbench.pinning.project.compiled import Workshop, seed_with
from pinbench.pinning.project.python import PythonResolver, find
from pinbench.pinning.tools import PYPI_SITE, failure, host_platform, run_tool, wording
from pinbench.sandbox.protocol import TOOLCHAIN, Mount, Sandbox
from pinbench.spec.kit import KitRequest, OwnPackage
from pinbench.store import records

_COMPILE = """import compileall, py_compile, sys
how = dict(force=True, quiet=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
compileall.compile_dir(sys.argv[1], ddir=sys.argv[2], workers=0, **how)"""

_MOST_NAMED = 10


@dataclass(frozen=True)
class Kit:
    """An installed kit. `root` is on the host; `path` and `python_path` are in the sandbox."""

    root: Path
    mount: Mount
    path: tuple[str, ...]
    """The folders that hold the kit's programs, to put on PATH."""
    digest: str
    python_path: str | None = None
    """The PYTHONPATH with which to import its PyPI packages."""
    closure: tuple[Path, ...] = ()
    """The Nix store paths that a toolchain from Nix needs, each mounted at its own path."""


class Kits:
    """The cache of kits for one platform. Threads and processes may share it."""

    def __init__(self, cache: Path, platform: str) -> None:
        self.cache = cache.absolute()
        self.platform = platform
        self._toolchain: KitLock | None = None
        self._checked: set[Path] = set()
        self._leases: dict[Path, Lease] = {}

    def with_toolchain(self, lock: KitLock) -> "Kits":
        """Return a view of this cache that runs npm, uv and git with the given toolchain."""
        kits = Kits(self.cache, self.platform)
        kits._toolchain, kits._checked, kits._leases = lock, self._checked, self._leases
        return kits

    def resolve(
        self, request: KitRequest, *, known: Iterable[KitLock] = (), workspace: Path | None = None
    ) -> KitLock:
        """Resolve a request to exact versions, reusing a matching lock from `known`."""
        alike, known = _without_own_versions(request), list(known)
        old = next(
            (k for k in known if _without_own_versions(k.request) == alike and not k.nix), None
        )
        if request.weights and not request.weights.hub:
            old = None  # A file on this machine may have been replaced.
        if old and old.request != request:
            old = old.model_copy(update={"request": request})
        if old and old.covers(self.platform) and self._suits_python(old):
            return old
        if not old and (request.go or request.cargo):
            # All commits get the same compiler, which is large, whenever they are resolved.
            bare = KitRequest(conda=request.conda)
            same = (k for k in known if k.request.conda == request.conda and not k.nix)
            old = next((KitLock(request=bare, conda=k.conda) for k in same), None)
        with self._reporting("resolve a kit"), scratch(self.cache) as work:
            return self._resolve(request, old, workspace, work)

    def is_installed(self, lock: KitLock, mount: str) -> bool:
        """Whether the kit has been installed. Unlike `install`, this checks none of its files."""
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
        """Install the kit if need be. A damaged one is refused, or replaced with `repair`.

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
        fill = partial(self._fill, lock, mount=mount, workspace=workspace, sandbox=sandbox, say=say)
        self._ensure(folder, fill, wording(lock.versions(self.platform)), repair)
        path = tuple(f"{mount}/{name}" for name in tools.PROGRAMS if (root / name).is_dir())
        python_path = f"{mount}/{PYPI_SITE}" if lock.pypi else None
        return Kit(root, Mount(root, mount), path, lock.digest(self.platform), python_path)

    def linking(self, lock: KitLock, *, repair: bool = False) -> Kit | None:
        """Install the kit that makes /workspace importable. None if the lock has no project."""
        if not (lock.request.python or lock.request.node):
            return None
        files = install.linking_files(lock)
        key = records.digest(files)
        folder = self.cache / "kits" / key[:32]
        self._ensure(folder, lambda root, _: install.write(files, root), "the project", repair)
        root, mount = folder / "root", install.MOUNT
        site = f"{mount}/{install.SITE}" if lock.request.python else None
        return Kit(root, Mount(root, mount), (f"{mount}/{install.BIN}",), key, site)

    def compiled(
        self,
        lock: KitLock,
        *,
        repair: bool = False,
        sandbox: Callable[[], Sandbox],
        workspace: Path | None,
        say: Callable[[str], None] = lambda _: None,
    ) -> list[Kit]:
        """Install the kits of a project's Go modules and crates, beside their compiler's."""

        def fill(mount: str, root: Path, work: Path) -> None:
            project = lock.request.go if mount == go.MOUNT else lock.request.cargo
            assert project
            compiler = self.folder(lock, install.DEPENDENCIES) / "root"
            host = compiler if host_platform() == self.platform else self._host_tools(lock)
            seed = seed_with(project.files, workspace)
            shop = Workshop(
                root, mount, work, seed, compiler, host, self.cache, self.platform, sandbox
            )
            say("Compiling the project's dependencies")
            if mount == go.MOUNT and lock.go:
                go.install(project, lock.go, self._later_go(lock), shop)
            elif lock.cargo:
                cargo.install(project, lock.cargo, shop)

        kits = []
        for mount, folder in self.compiled_folders(lock).items():
            self._ensure(folder, partial(fill, mount), "the project's dependencies", repair)
            root = folder / "root"
            kits.append(Kit(root, Mount(root, mount), (f"{mount}/{install.BIN}",), folder.name))
        return kits

    def compiled_folders(self, lock: KitLock) -> dict[str, Path]:
        """Return the cache's folders for a project's Go modules and crates, by mount point."""
        parts: dict[str, object] = {}
        if lock.go and lock.request.go:
            vendored = [path for path in lock.request.go.files if path.endswith(go.VENDOR_LIST)]
            parts[go.MOUNT] = [lock.go.modules, self._later_go(lock), vendored]
        if lock.cargo:
            parts[cargo.MOUNT] = lock.cargo.crates
        compiler = [tools.VERSION, self.platform, lock.conda.get(self.platform)]
        keys = {mount: records.digest([*compiler, mount, part]) for mount, part in parts.items()}
        return {mount: self.cache / "kits" / key[:32] for mount, key in keys.items()}

    def _later_go(self, lock: KitLock) -> str | None:
        return go.later_release(lock.go, lock.native_versions(self.platform)) if lock.go else None

    def _host_tools(self, lock: KitLock) -> Path:
        """Return a conda prefix with a lock's Go or Rust, built for this machine."""
        bare = KitLock(request=KitRequest(conda=lock.request.conda), conda=lock.conda)
        if host_platform() == self.platform:
            return self.install(bare, install.DEPENDENCIES, repair=True).root
        versions = lock.native_versions(self.platform)
        wanted = {name: f"=={versions[name]}" for name in ("go", "rust") if name in versions}
        host = Kits(self.cache, host_platform())
        return host.install(host.resolve(KitRequest(conda=wanted)), TOOLCHAIN, repair=True).root

    def folder(self, lock: KitLock, mount: str) -> Path:
        """Return the kit's folder in the cache, whether or not it is installed."""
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

    def _ensure(
        self, folder: Path, fill: Callable[[Path, Path], None], name: str, repair: bool
    ) -> None:
        """Check the kit in `folder`, or create it by calling `fill(root, scratch_folder)`."""
        root, record = folder / "root", folder / "manifest.json"
        with self._reporting("install a kit"), FileLock(f"{folder}.lock"):
            if folder in self._checked:
                return  # Many scenarios may share a kit. One check or repair does for all of them.
            self._leases[folder] = Lease(folder)
            changed = damage(root, record) if folder.exists() else []
            if changed and not repair:
                heading = f"The kit of {name} in {root} has changed:"
                fix = "To install it again: doit pin"
                raise RefusedError(listing(heading, first_few(changed, _MOST_NAMED), fix))
            if changed or not folder.exists():
                with scratch(self.cache) as work:
                    new = work / "kit"
                    (new / "root").mkdir(parents=True)
                    fill(new / "root", work)
                    seal(new / "root", new / record.name)
                    if changed:
                        folder.rename(work / "damaged")
                    new.rename(folder)
            self._checked.add(folder)

    def _resolve(
        self, request: KitRequest, old: KitLock | None, workspace: Path | None, work: Path
    ) -> KitLock:
        """Resolve the parts of a request that `old`, its earlier lock, does not cover."""
        npm.check_request(request.npm)
        pypi.requirements(request.pypi)
        if request.git:
            checkout.check_source(request.git)
        files, packages = (dict(old.conda), old.npm) if old else ({}, {})
        wheels, commit = (old.pypi, old.commit) if old else (None, None)
        if request.conda and self.platform not in files:
            files[self.platform] = self._conda_files(request.conda, old)
        if request.npm and not packages:
            packages = self._npm().resolve(request.npm, work)
        if request.pypi or request.python:
            uv = pypi.Uv(self._python(), self.platform, self.cache)
            if not wheels or wheels.python != uv.python or self.platform not in wheels.wheels:
                texts = find(request.python.files, workspace) if request.python else {}
                wheels = PythonResolver(request, texts, uv).resolve(wheels, work)
        tree = old.node if old else None
        if request.node and not tree:
            texts = find(request.node.files, workspace)
            tree = node.resolve(request.node, texts, self._npm, work).locked()
        if (git := request.git) and not commit:
            commit = checkout.fetch(git.url, git.revision, workspace, work)
        model = old.weights if old else None
        if request.weights and not model:
            model = weights.resolve(request.weights, workspace)
        modules, crates = (old.go, old.cargo) if old else (None, None)
        if request.go and not modules:
            modules = go.resolve(request.go, seed_with(request.go.files, workspace))
        if request.cargo and not crates:
            seed = seed_with(request.cargo.files, workspace)
            host = self._host_tools(KitLock(request=KitRequest(conda=request.conda), conda=files))
            crates = cargo.resolve(request.cargo, seed, host, work)
        return KitLock(
            request=request,
            conda=dict(sorted(files.items())),
            npm=packages,
            pypi=wheels,
            commit=commit,
            node=tree,
            go=modules,
            cargo=crates,
            weights=model,
        )

    def _fill(
        self,
        lock: KitLock,
        root: Path,
        work: Path,
        *,
        mount: str,
        workspace: Path | None,
        sandbox: Callable[[], Sandbox] | None,
        say: Callable[[str], None],
    ) -> None:
        """Install all of a lock's packages into `root`, an empty folder."""
        names = ", ".join(map(" ".join, lock.versions(self.platform).items()))
        say(f"Installing {'the toolchain' if mount == TOOLCHAIN else names}")
        if files := lock.conda.get(self.platform):
            toolchain.install(files, self.platform, root, mount=mount, cache=self.cache, work=work)
            if "python" in conda_versions(files) and self.platform == host_platform():
                _compile(root, root / "lib", root, work)
        if packages := lock.npm_packages(self.platform):
            self._npm().install(packages, root, work)
        if lock.node:
            install.install(lock.node.on(self.platform), self._npm, root, mount, work)
        if wheels := lock.wheels(self.platform):
            uv = pypi.Uv(self._python(), self.platform, self.cache)
            uv.install(wheels, root / PYPI_SITE, root / tools.PYPI_BIN, work)
            _compile(self._host_prefix(), root / PYPI_SITE, root, work)
        if (git := lock.request.git) and lock.commit:
            checkout.check_source(git)
            checkout.fetch(git.url, lock.commit, workspace, work)
            checkout.check_out(lock.commit, root / tools.GIT_SOURCE, work)
            source = checkout.Checkout(root / tools.GIT_SOURCE, f"{git.url} at {lock.commit[:12]}")
            source.install_dependencies(self._npm)
            if git.build:
                if sandbox is None:
                    raise ValueError("a git source with a build needs a sandbox")
                source.build(git.build, sandbox())
            source.link_programs(root / tools.GIT_BIN)
        if lock.request.weights and lock.weights:
            if sandbox is None:
                raise ValueError("a model's weights need a sandbox")
            weights.install(lock.request.weights, lock.weights, root, work, sandbox, say)

    def _conda_files(self, wanted: Mapping[str, str], old: KitLock | None) -> dict[str, str]:
        # A new platform gets the versions that another already has, where they were built for it.
        if old and old.conda:
            versions = conda_versions(next(iter(old.conda.values())))
            same = {name: f"=={versions[name.lower()]}" for name in wanted}
            with contextlib.suppress(RefusedError):
                return toolchain.resolve_conda(same, self.platform, self.cache)
        return toolchain.resolve_conda(wanted, self.platform, self.cache)

    def _npm(self) -> npm.Npm:
        return npm.Npm(self._host_prefix(), self.platform, self.cache)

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
        """Return a conda prefix with the toolchain's Node and Python, built for this machine."""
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


def _compile(prefix: Path, folder: Path, root: Path, work: Path) -> None:
    """Write bytecode, which Python could not keep in a read-only mount.

    It is tied to no mtime, so Python never finds it stale. Packages do ship files that are
    not valid Python, so the result of `compile_dir` is ignored.
    """
    if not (python := prefix / "bin/python3").exists():
        return
    where = [str(folder), str(folder.relative_to(root))]
    # -S keeps the packages' .pth files from running on the host.
    argv = [str(python), "-I", "-S", "-B", "-c", _COMPILE, *where]
    run_tool(argv, "compile bytecode", cwd=work, env={})


def _without_own_versions(request: KitRequest) -> KitRequest:
    """Reduce the project's own packages in a request to their names, all that resolving reads."""
    if not (python := request.python):
        return request
    own = [OwnPackage(name=package.name, version="0") for package in python.own]
    return request.model_copy(update={"python": python.model_copy(update={"own": own})})
