"""A Go project's modules: pinned by its go.sum, downloaded by `go`, and compiled in a sandbox."""

import contextlib
import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from pinbench.errors import PinbenchError
from pinbench.pinning.lock import GoLock
from pinbench.pinning.project.compiled import Workshop, put, sources_in
from pinbench.pinning.project.install import DEPENDENCIES
from pinbench.pinning.project.python import reading
from pinbench.pinning.tools import run_tool
from pinbench.sandbox.protocol import Mount
from pinbench.spec.kit import CompiledProject
from pinbench.spec.text import decoded
from pinbench.store.records import remove_tree

MOUNT = "/opt/go"
VENDOR_LIST = "vendor/modules.txt"

_ARCHITECTURES = {"linux-64": "amd64", "linux-aarch64": "arm64"}
_CACHE = "/tmp/go-cache"
_STAND_IN = "pinbench-imports"
_IMPORTS = re.compile(r'(?m)^import\s*(\([^)]*\)|[^\n]*")')
_LONG_AGO = (0, 0)

# Go needs a cache that it can write to, so it gets links to the kit's. It would delete those that
# look old, unless trim.txt says that it has just done so.
_GO = """\
export GOMODCACHE={mount}/modules GOPROXY=off GOSUMDB=off GOTOOLCHAIN=local
export GOCACHE=${{GOCACHE:-{cache}}} CGO_ENABLED=${{CGO_ENABLED:-{cgo}}} CC=${{CC:-gcc}}
if [ ! -e "$GOCACHE" ] && new=$(mktemp -d); then
    cp -rs {mount}/cache/. "$new" && date +%s > "$new/trim.txt"
    mv -T "$new" "$GOCACHE" 2> /dev/null || rm -rf "$new"
fi
exec {go} "$@"
"""

# Nothing here runs a package's code, so the cache that it fills can be shared by all kits.
_COMPILE = """
for module in {modules}; do (
    cd "$module/{stand_in}" || exit
    {{ echo 'package imports'; xargs go list -e -f {line} < list; }} > imports
    mv imports imports_test.go
    go test -c -o /dev/null .
    go vet .
) done
"""
_IMPORT_LINE = (
    '{{if not (or .Error .DepsErrors (eq .Name "main"))}}import _ "{{.ImportPath}}"{{end}}'
)


def directives(text: str, verb: str) -> Iterator[list[str]]:
    """Yield the words of each directive of one kind in a go.mod or go.work, blocks included."""
    text = re.sub(r"//.*", "", text)
    for block, line in re.findall(rf"(?m)^[ \t]*{verb}(?:[ \t]*\(([^)]*)\)|[ \t]+(.+))", text):
        yield from filter(
            None, (each.replace('"', "").split() for each in (block or line).split("\n"))
        )


def numbers(version: str) -> tuple[int, ...]:
    """Return a version of Go as three numbers. A release candidate counts as its release."""
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", version)
    return tuple(int(part or 0) for part in found.groups()) if found else (0, 0, 0)


def least_version(manifests: Iterable[str]) -> tuple[int, ...]:
    """Return the oldest Go that accepts all of these go.mod and go.work files."""
    asked = (numbers(words[0]) for text in manifests for words in directives(text, "go"))
    return max(asked, default=(1, 0, 0))


def _texts(project: CompiledProject, seed: Path, *names: str) -> dict[str, str]:
    paths = (path for path in project.files if posixpath.basename(path) in names)
    return {path: decoded((seed / path).read_bytes()) for path in paths}


def resolve(project: CompiledProject, seed: Path) -> GoLock:
    """Pin the modules of the project's go.sum files, except the code of its own releases."""
    manifests = _texts(project, seed, "go.mod", "go.work").values()
    own = {words[0] for text in manifests for words in directives(text, "module")}
    modules = {}
    with reading("go.sum"):
        for text in _texts(project, seed, "go.sum", "go.work.sum").values():
            for path, version, checksum in map(str.split, filter(str.strip, text.splitlines())):
                if path not in own or version.endswith("/go.mod"):
                    modules[f"{path}@{version}"] = checksum
        version = ".".join(map(str, least_version(manifests)))
        return GoLock(version=version, modules=dict(sorted(modules.items())))


def later_release(lock: GoLock, conda: Mapping[str, str]) -> str | None:
    """Return the release of Go that the project needs, if conda-forge's is too old for it."""
    return f"go{lock.version}" if numbers(lock.version) > numbers(conda.get("go", "")) else None


def install(project: CompiledProject, lock: GoLock, release: str | None, shop: Workshop) -> None:
    """Download the modules, and compile those of their packages that the project imports."""
    stand_in = shop.work / "project"
    for path in project.files:
        if path.endswith(VENDOR_LIST):
            vendor = posixpath.dirname(path)
            shutil.copytree(shop.seed / vendor, stand_in / vendor, symlinks=True)
        else:
            put(stand_in / path, (shop.seed / path).read_bytes())
    downloader, go = _Downloader(shop, release), f"{DEPENDENCIES}/bin/go"
    if release:
        go = f"{MOUNT}/{downloader.toolchain(release)}/bin/go"
    manifests = _texts(project, shop.seed, "go.mod")
    folders = [posixpath.dirname(path) or "." for path in manifests]
    if not all((stand_in / folder / VENDOR_LIST).exists() for folder in folders):
        downloader.modules(lock, manifests.values(), [stand_in / folder for folder in folders])
    downloader.finish()
    has_c = os.path.lexists(shop.compiler / "bin/gcc")
    shop.write_program("go", _GO.format(mount=MOUNT, cache=_CACHE, cgo=int(has_c), go=go))
    own = [words[0] for text in manifests.values() for words in directives(text, "module")]
    # A package that the task is the first to need is imported only by its solution.
    trees = [shop.seed, *shop.seed.parent.glob("reference/*")]
    for folder in folders:
        imported = _imported([tree / folder for tree in trees], own)
        put(stand_in / folder / _STAND_IN / "list", "\n".join(imported))
    modules, line = shlex.join(folders), shlex.quote(_IMPORT_LINE)
    _compile(shop, _COMPILE.format(modules=modules, stand_in=_STAND_IN, line=line), stand_in)


def _imported(folders: list[Path], own: list[str]) -> list[str]:
    """List the packages that the files in these folders import, apart from the project's own."""
    found = {"testing"}
    for path in (p for each in folders for p in sources_in(each, ".go", ("vendor", "testdata"))):
        for block in _IMPORTS.findall(decoded(path.read_bytes())):
            found.update(re.findall(r'"(\w[\w./~+-]*)"', block))
    ours = tuple(f"{name}/" for name in own)
    return sorted(name for name in found - {"C"} if not f"{name}/".startswith(ours))


def _compile(shop: Workshop, script: str, stand_in: Path) -> None:
    """Compile into the cache that all kits share, and copy the entries that were used.

    Go sets the time of each entry that it uses, which tells them from those of other projects.
    """
    (shared := shop.cache / "go/compiled").mkdir(parents=True, exist_ok=True)
    (shop.root / "cache").mkdir()
    with FileLock(f"{shared}.lock"):
        for entry in shared.glob("??/*"):
            os.utime(entry, _LONG_AGO)
        keep_all = f"date +%s > {_CACHE}/trim.txt\n"
        shop.compile(keep_all + script, stand_in, Mount(shared, _CACHE, writable=True))
        for entry in shared.glob("??/*"):
            if entry.is_file() and entry.stat().st_mtime:
                (folder := shop.root / "cache" / entry.parent.name).mkdir(exist_ok=True)
                shutil.copyfile(entry, folder / entry.name)


class _Downloader:
    """Runs `go` on this machine with the user's settings, to fill a kit's module cache."""

    def __init__(self, shop: Workshop, release: str | None) -> None:
        self._shop, self._modules = shop, shop.root / "modules"
        self._kept = shop.cache / "go/downloads"
        self._modules.mkdir()
        self._env = {name: value for name, value in os.environ.items() if name != "GOROOT"}
        self._env |= {"GOMODCACHE": str(self._modules), "GOFLAGS": "-modcacherw", "GOWORK": "off"}
        self._env |= {"GOTOOLCHAIN": "local", "GO111MODULE": "on", "GIT_TERMINAL_PROMPT": "0"}
        proxies = self._go(["env", "GOPROXY"], "read Go's settings", shop.work).strip()
        self._env |= {"GOPROXY": f"{self._kept.as_uri()},{proxies}"}
        self._env |= {"GOTOOLCHAIN": release or "local"}

    def toolchain(self, release: str) -> str:
        """Download a release of Go as `go` itself would, and return its folder in the kit."""
        name = f"golang.org/toolchain@v0.0.1-{release}.linux-{_ARCHITECTURES[self._shop.platform]}"
        self._go(["mod", "download", name], f"download {release}", self._shop.work)
        for pattern in ("bin/*", "pkg/tool/*/*"):
            for program in (self._modules / name).glob(pattern):
                program.chmod(0o755)
        return f"modules/{name}"

    def modules(self, lock: GoLock, manifests: Iterable[str], folders: Iterable[Path]) -> None:
        """Download the lock's modules. Only those that a go.mod requires must be available."""
        sums = (f"{name.replace('@', ' ')} {checksum}\n" for name, checksum in lock.modules.items())
        put((empty := self._shop.work / "empty") / "go.mod", "module empty.invalid\n")
        put(empty / "go.sum", "".join(sums))
        required = {"@".join(w[:2]) for text in manifests for w in directives(text, "require")}
        code = [name for name in lock.modules if not name.endswith("/go.mod")]
        doing = "download the project's Go modules"
        if needed := [name for name in code if name in required]:
            self._go(["mod", "download", *needed], doing, empty)
        # A go.sum also lists what only `go mod tidy` reads, and may list what is long gone.
        others = [name for name in code if name not in required]
        optional = [(["mod", "download", *others], empty)] if others else []
        for words, folder in [*optional, *((["mod", "graph"], folder) for folder in folders)]:
            with contextlib.suppress(PinbenchError):
                self._go(words, doing, folder)

    def finish(self) -> None:
        """Keep the downloads for later kits, and remove what names a server or is not needed."""
        downloads = self._modules / "cache/download"
        for folder in (self._modules / "cache/vcs", downloads / "sumdb"):
            remove_tree(folder)
        for path in (path for path in downloads.rglob("*") if path.is_file()):
            kept = self._kept / path.relative_to(downloads)
            if path.suffix in (".info", ".mod", ".zip") and not kept.exists():
                kept.parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.copyfile(path, self._shop.work / "download")).replace(kept)
        remove_tree(downloads / "golang.org/toolchain")

    def _go(self, words: list[str], doing: str, folder: Path) -> str:
        return run_tool([self._shop.host / "bin/go", *words], doing, cwd=folder, env=self._env)
