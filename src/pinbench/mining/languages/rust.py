"""Mining Rust projects: their crates, tests inside and beside the source, items and checks."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator

from pinbench.drafts.draft import File
from pinbench.harness.trees import Tree
from pinbench.mining.languages.protocol import (
    Dependencies,
    Files,
    Language,
    OptionalSet,
    Plan,
    Signature,
    folders_above,
    text_in,
    top_is_anothers,
)
from pinbench.scoring.runners.compiled import rust_tests
from pinbench.scoring.runners.compiled.outline import Item, listed, rust_code, rust_items
from pinbench.spec.checks import Check, CommandCheck
from pinbench.spec.kit import CompiledProject, KitRequest
from pinbench.spec.scenario import ProjectTests

_OLDEST_MINOR = 80
"""The oldest Rust that is installed. It still builds what an older one did."""

_IGNORED = r"(?!(?:.*/)?(?:vendor|target|node_modules|fixtures?|testdata)/)"
_MANIFEST = re.compile(rf"{_IGNORED}(?:.*/)?Cargo\.toml")
_SETTINGS = ("Cargo.lock", ".cargo/config.toml", ".cargo/config")
_HAS_TESTS = re.compile(r"#\[[\w:]*test|\w*test!")
_CHOOSES = ("--workspace", "--all", "--all-targets", "--tests", "--lib", "--bins", "--no-fail-fast")

_SYSTEM = {
    "alsa-sys": "alsa-lib pkg-config",
    "clang-sys": "libclang",
    "cmake": "cmake make gxx",
    "coin_cbc_sys": "coin-or-cbc",
    "link-cplusplus": "gxx",
    "libdbus-sys": "dbus pkg-config",
    "libudev-sys": "libudev pkg-config",
    "openssl-src": "make perl",
    "openssl-sys": "openssl pkg-config",
    "pq-sys": "libpq pkg-config",
    "prost-build": "libprotobuf",
    "tikv-jemalloc-sys": "make",
}
"""The conda-forge packages without which these crates do not build or link."""


class Rust(Language):
    """Cargo's packages and workspaces, whose tests `cargo test` runs."""

    name = "Rust"
    suffixes = (".rs",)
    test_names = r"(?:\w+_)?tests\.rs|test\.rs|test_(?:utils?|helpers?|support)\.rs"
    frameworks = ("cargo test",)
    definition = r"(?:pub(?:\([\w ]+\))? )?(?:async )?(?:fn|struct|enum|trait|static) +(\w+)"
    import_line = r"(?:pub\S* )?(?:use [\w:]+[:;]|mod \w+;)"
    comment = "//"
    fence = "rust"
    is_compiled = True
    split = staticmethod(rust_tests.split)

    def is_test(self, tree: Tree, path: str) -> bool:
        is_placed = re.search(r"(?:^|/)tests/|(?:^|/|_)tests?\.rs$", path)
        return bool(is_placed and _HAS_TESTS.search(text_in(tree, path)))

    def manifests(self, paths: Collection[str]) -> list[str]:
        """Return the manifests of the topmost workspace or package, its own first."""
        found = [path for path in paths if path.endswith(".toml") and _MANIFEST.fullmatch(path)]
        if not found:
            return []
        found.sort(key=lambda path: (path.count("/"), path))
        root = folders_above(found[0])[0]
        settings = (root + name for name in _SETTINGS if root + name in paths)
        return [*(path for path in found if path.startswith(root)), *settings]

    def is_a_side_part(self, paths: Collection[str]) -> bool:
        return top_is_anothers(paths, "Cargo.toml")

    def dependencies(self, files: Files, day: str, also: Collection[OptionalSet]) -> Dependencies:
        if not (paths := self.manifests(files.paths)):
            return Dependencies()
        root, warnings = folders_above(paths[0])[0], list[str]()
        for path in filter(_MANIFEST.fullmatch, paths[:1]):
            files.toml(path)
        locked = files.text(f"{root}Cargo.lock")
        if locked is None:
            warnings.append("It has no Cargo.lock, so its crates get today's versions.")
        conda = {"rust": _version(files, root, warnings), "gcc": "14"}
        for crate in re.findall(r'(?m)^name = "(.*)"', locked or ""):
            conda |= dict.fromkeys(_SYSTEM.get(crate, "").split(), "*")
        project = CompiledProject(files=files.hashes(paths))
        return Dependencies(KitRequest(conda=conda, cargo=project), warnings=warnings)

    def runner_of(self, tree: Tree, path: str, wanted: str | None) -> tuple[str, str] | None:
        root = next((folders_above(first)[0] for first in self.manifests(tree)), None)
        is_inside = root is not None and path.removeprefix(rust_tests.TESTS).startswith(root)
        return ("cargo test", root or "") if is_inside else None

    def plan(
        self, tree: Tree, framework: str, folder: str, files: list[str], options: list[str]
    ) -> Plan:
        options = options[: options.index("--")] if "--" in options else options
        tests = ProjectTests(
            framework="cargo-test",
            files=sorted({path.removeprefix(rust_tests.TESTS) for path in files}),
            under=folder.rstrip("/") or ".",
            options=[option for option in options if option not in _CHOOSES],
        )
        sources = (p.removeprefix(rust_tests.TESTS) for p in tree if p.startswith(rust_tests.TESTS))
        settings = {
            "manifests": {path: text_in(tree, path) for path in self.manifests(tree)},
            "build_scripts": [path for path in tree if posixpath.basename(path) == "build.rs"],
            "imports": {
                p: list(rust_tests.imports_in(rust_code(text_in(tree, p)))) for p in sources
            },
        }
        text = json.dumps(settings, indent=1, sort_keys=True)
        return Plan(tests, files={rust_tests.SETTINGS: File(text.encode())})

    def signatures(self, path: str, text: str) -> Iterator[Signature]:
        code = rust_code(text)
        return _Items(code, rust_code(text, keep_strings=True)).within(0, len(code), "", 0)

    def checks(self, tree: Tree) -> Iterator[Check]:
        if "Cargo.toml" not in tree:
            return
        calls = {"cargo-fmt": "cargo fmt --all --check"}
        recipes = (
            path for path in tree if re.match(r"\.github/workflows/|(?i:make|just)file$", path)
        )
        if any("cargo clippy" in text_in(tree, path) for path in recipes):
            calls["clippy"] = "cargo clippy --workspace --message-format=short -- -D warnings"
        for name, call in calls.items():
            yield CommandCheck(name=name, kind="command", run=call.split(), files=["*.rs"])


def _version(files: Files, root: str, warnings: list[str]) -> str:
    """Return the versions of Rust that may be installed. `rust-version` gives only the oldest."""
    names = (
        folder + name for folder in (root, "") for name in ("rust-toolchain", "rust-toolchain.toml")
    )
    written = next(filter(None, map(files.text, names)), "stable").strip()
    channel = next(iter(re.findall(r"""(?m)^\s*channel\s*=\s*["'](.*?)["']""", written)), written)
    if pinned := re.match(r"1\.(\d+)", channel):
        return f"1.{max(int(pinned[1]), _OLDEST_MINOR)}"
    if channel.startswith(("nightly", "beta")):
        warnings.append(f"The project asks for Rust {channel}. It gets the newest stable one.")
    manifest = files.text(f"{root}Cargo.toml") or ""
    least = re.findall(r"""(?m)^rust-version\s*=\s*["']1\.(\d+)""", manifest)
    return f">=1.{max([_OLDEST_MINOR, *map(int, least)])}"


class _Items:
    """Writes out a file's declarations, with no function's body and no constant's value."""

    def __init__(self, code: str, plain: str) -> None:
        self._code, self._plain = code, plain

    def within(self, start: int, end: int, owner: str, depth: int) -> Iterator[Signature]:
        for item in rust_items(self._code, start, end) if depth < 8 else ():
            head = self._line(item.head, item.body[0] - 1 if item.body else item.end - 1)
            if item.kind in ("struct", "enum", "union"):
                yield item.name, owner, self._with_attributes(item, head)
                yield from self._members(item, head)
            elif item.kind in ("impl", "trait", "mod") and item.body:
                implemented = re.search(r" for &?(?:'\w+ |mut )*(?:\w+::)*(\w+)", head)
                if item.kind != "impl" or implemented:
                    yield implemented[1] if implemented else item.name, owner, head
                inner = f"{owner} {{ {head}" if owner else head
                yield from self.within(*item.body, inner, depth + 1)
            elif item.kind == "use" and head.startswith("pub"):
                for path, name in rust_tests.imports_in(self._code, item.start, item.end):
                    alias = "" if path.rpartition("::")[2] == name else f" as {name}"
                    yield name, owner, f"{head.partition(' use ')[0]} use {path}{alias};"
            elif item.kind in ("const", "static"):
                yield item.name, owner, head.partition(" = ")[0]
            elif item.kind in ("fn", "type", "mod", "macro_rules"):
                yield item.name, owner, self._with_attributes(item, head)
            elif item.kind == "lazy_static" and item.body:
                for name, kind in re.findall(
                    r"static ref (\w+): ([^=]+) =", self._line(*item.body)
                ):
                    yield name, owner, f"static ref {name}: {kind}"

    def _members(self, item: Item, owner: str) -> Iterator[Signature]:
        for start, end in listed(self._code, *item.body) if item.body else ():
            bare = re.sub(r"#\[(?:[^][]|\[[^]]*\])*\]", "", self._code[start:end])
            if named := re.match(r"\s*(?:pub\b(?:\([^)]*\))?\s*)?(?:r#)?(\w+)", bare):
                yield named[1], owner, self._line(start, end)

    def _with_attributes(self, item: Item, head: str) -> str:
        """Put before a declaration the attributes that decide what a test can do with it."""
        given = self._line(item.start, item.head)
        kept = re.findall(r"#\[(?:derive|serde|cfg|macro_export)\b[^]]*\]", given)
        return " ".join([*kept, head])

    def _line(self, start: int, end: int) -> str:
        text = " ".join(self._plain[start:end].split())
        return re.sub(r"(?<=[(<]) |,? (?=\))|,(?= [}>]|$)", "", text)
