"""One kit from several ecosystems: which tool does what, and where its files go."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.pinning import conda, npm, pypi, repository, weights
from pinbench.pinning.checkout import Checkout
from pinbench.pinning.layout import GIT_BIN, GIT_SOURCE, PYPI_BIN, PYPI_SITE
from pinbench.pinning.locked import KitLock, PypiLock, conda_versions
from pinbench.pinning.project import bytecode, modules, node
from pinbench.pinning.project.files import find
from pinbench.pinning.project.python import PythonResolver
from pinbench.pinning.toolchain import host_platform
from pinbench.pinning.tools import run_tool
from pinbench.sandbox.protocol import Sandbox
from pinbench.spec.kit import KitRequest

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
            conda.install(files, self.platform, root, mount=mount, cache=self.cache, work=self.work)
            if "python" in conda_versions(files) and self.platform == host_platform():
                self._compile(root, root / "lib", root)
        if packages := lock.npm_packages(self.platform):
            self._npm().install(packages, root, self.work)
        if lock.node:
            modules.install(lock.node.on(self.platform), self._npm, root, mount, self.work)
        if wheels := lock.wheels(self.platform):
            uv = pypi.Uv(self.python(), self.platform, self.cache)
            uv.install(wheels, root / PYPI_SITE, root / PYPI_BIN, self.work)
            left = bytecode.borrow(self.cache, root, uv.python) if lock.request.python else None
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
                return conda.resolve(same, self.platform, self.cache)
        return conda.resolve(wanted, self.platform, self.cache)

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
