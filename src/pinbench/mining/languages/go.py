"""Mining Go projects: their modules, tests, declarations and checks."""

import posixpath
import re
from collections.abc import Collection, Iterator

from pinbench.harness.trees import Tree
from pinbench.mining.languages.protocol import (
    Dependencies,
    Files,
    Language,
    OptionalSet,
    Plan,
    Signature,
    first_with,
    folders_above,
    not_installed,
    text_in,
    top_is_anothers,
)
from pinbench.pinning.project.go import VENDOR_LIST, directives, least_version
from pinbench.pinning.project.python import inside
from pinbench.scoring.runners.compiled.outline import Item, go_code, go_items
from pinbench.spec.checks import Check, CommandCheck
from pinbench.spec.kit import CompiledProject, KitRequest
from pinbench.spec.scenario import ProjectTests

_OLDEST_MINOR = 25
"""The oldest Go that is installed. It builds an older project by the rules of that one's go.mod."""

_IGNORED = r"(?!(?:.*/)?(?:vendor|testdata|node_modules|[_.][^/]*)/)"
_MANIFEST = re.compile(rf"{_IGNORED}(?:.*/)?go\.(?:mod|sum|work|work\.sum)")
_RECIPES = r"(?i:makefile|justfile|taskfile\.ya?ml)|\.github/workflows/[^/]+"
_NEEDS_C = re.compile(r"\s-race\b|CGO_ENABLED\W+1|/go-sqlite3 v\S+\n|/go-tree-sitter v")
_PATTERN = re.compile(r"\.|\./.*|.*\.\.\.|work|all")
_LITERAL = re.compile(r'"[^"]{0,80}"|[\w.\s*+<()-]{1,40}')


class Go(Language):
    """Go modules, whose tests `go test` runs."""

    name = "Go"
    suffixes = (".go",)
    test_names = r"mock_\w+\.go|\w+_(?:mock|moq)\.go"
    test_paths = rf"{_IGNORED}(?:.*/)?(?:mocks?|test(?:utils?|helpers?))/[^/]+\.go"
    frameworks = ("go test",)
    command_settings = ("go.mod", "go.sum")
    definition = r"(?:func(?: \([^)]*\))?|type) +(\w+)"
    import_line = r'package \w+$|(?:\w+ )?"[\w./-]+"$'
    comment = "//"
    fence = "go"
    is_compiled = True

    def is_test(self, tree: Tree, path: str) -> bool:
        return bool(re.fullmatch(rf"{_IGNORED}.*_test\.go", path))

    def manifests(self, paths: Collection[str]) -> list[str]:
        found = [path for path in paths if "go." in path and _MANIFEST.fullmatch(path)]
        if not found:
            return []
        vendors = tuple({f"{folders_above(path)[0]}vendor/" for path in found})
        return sorted([*found, *(path for path in paths if path.startswith(vendors))])

    def is_a_side_part(self, paths: Collection[str]) -> bool:
        return top_is_anothers(paths, "go.mod", "go.work")

    def dependencies(self, files: Files, day: str, also: Collection[OptionalSet]) -> Dependencies:
        own = self.manifests(files.paths)
        tests = files.matching(rf"{_IGNORED}.*_test\.go")
        modules = {folders_above(path)[0] for path in own if _MANIFEST.fullmatch(path)}
        # A module with no test, such as one of tools or examples, may be far larger than the rest.
        used = {"", *(next((f for f in folders_above(test) if f in modules), "") for test in tests)}
        names = ("go.sum", "go.work.sum", VENDOR_LIST)
        paths = [p for p in own if _MANIFEST.fullmatch(p) and not p.endswith(".sum")]
        if not paths:
            return Dependencies()
        texts = {path: files.text(path) or "" for path in paths}
        paths += [
            folder + name for folder in used for name in names if folder + name in files.paths
        ]
        outside = {
            words[0]: "a `replace` takes it from outside the repository"
            for path, text in texts.items()
            for words in directives(text, "replace")
            if words[-1].startswith((".", "/")) and not inside(posixpath.dirname(path), words[-1])
        }
        minor = max(least_version(texts.values())[1], _OLDEST_MINOR)
        conda = {"go-nocgo": f"<1.{minor + 1}"}
        recipes = [*texts.values(), *filter(None, map(files.text, files.matching(_RECIPES)))]
        if files.matching(rf"{_IGNORED}.*\.[ch]") or any(map(_NEEDS_C.search, recipes)):
            conda["gcc"] = "14"
        project = CompiledProject(files=files.hashes(sorted(paths)))
        return Dependencies(KitRequest(conda=conda, go=project), warnings=not_installed(outside))

    def runner_of(self, tree: Tree, path: str, wanted: str | None) -> tuple[str, str] | None:
        folder = first_with(tree, folders_above(path), "go.mod")
        return ("go test", folder) if f"{folder}go.mod" in tree else None

    def plan(
        self, tree: Tree, framework: str, folder: str, files: list[str], options: list[str]
    ) -> Plan:
        tests = ProjectTests(
            framework="go-test",
            files=files,
            under=folder.rstrip("/") or ".",
            options=[option for option in options if not _PATTERN.fullmatch(option)],
        )
        return Plan(tests, files={path: tree[path] for path in self.manifests(tree)})

    def signatures(self, path: str, text: str) -> Iterator[Signature]:
        code, plain = go_code(text), go_code(text, keep_strings=True)
        for item in go_items(code):
            if item.kind == "func":
                has_body = item.body and code[item.end - 1] == "}"
                line = _line(
                    plain[item.head : item.body[0] - 1 if item.body and has_body else item.end]
                )
                if named := re.match(r"func ?(?:\([^)]*\) ?)?(\w+)", line):
                    yield named[1], "", line
            elif item.kind in ("type", "const", "var"):
                start = item.head + len(item.kind)
                is_group = item.body and code[start:].lstrip().startswith("(")
                span = item.body if item.body and is_group else (start, item.end)
                specs = list(go_items(code, *span))
                if item.kind == "type":
                    yield from (each for spec in specs for each in _type(code, plain, spec))
                else:
                    yield from _values(item.kind, [_line(plain[s.head : s.end]) for s in specs])

    def checks(self, tree: Tree) -> Iterator[Check]:
        if "go.mod" in tree and text_in(tree, "go.mod"):
            for name, call in (("gofmt", "gofmt -w {files}"), ("go-vet", "go vet ./...")):
                yield CommandCheck(name=name, kind="command", run=call.split(), files=["*.go"])


def _line(text: str) -> str:
    """Put a declaration on one line."""
    return re.sub(r"(?<=\() |,? (?=\))", "", " ".join(text.split()))


def _type(code: str, plain: str, spec: Item) -> Iterator[Signature]:
    """Yield a type, and the fields or methods of a struct or an interface."""
    name, head = spec.kind, _line(plain[spec.head : spec.body[0] - 1 if spec.body else spec.end])
    if not (spec.body and head.endswith(("struct", "interface"))):
        yield name, "", f"type {_line(plain[spec.head : spec.end])}"
        return
    yield name, "", (owner := f"type {head}")
    for member in go_items(code, *spec.body):
        line = _line(
            plain[member.head : member.end].replace("\n", "; " * (code[member.end - 1] == "}"))
        )
        named = re.match(r"\*?(?:\w+\.)?(\w+(?:, \w+)*)", line)
        yield from ((each, owner, line) for each in (named[1].split(", ") if named else ()))


def _values(keyword: str, specs: list[str]) -> Iterator[Signature]:
    """Yield constants or variables, with as much of each value as it takes to tell its type."""
    inherited = ""
    for spec in specs:
        if not (found := re.match(r"(\w+(?:, \w+)*) ?([^=]*?)(?: ?= ?(.*))?$", spec)):
            continue
        names, kind, value = found.groups("")
        if value.startswith("func"):
            value = value.partition(" {")[0]
        elif value and not (keyword == "const" and _LITERAL.fullmatch(value)):
            value = re.sub(r'([({]).*|^".{80,}|^`.*', lambda cut: _CUT[cut[1]], value)
        kind = inherited = kind if kind or value else inherited
        line = " ".join(filter(None, [keyword, names, kind, value and f"= {value}"]))
        yield from ((name, "", line) for name in names.split(", "))


_CUT = {"(": "(...)", "{": "{...}", None: '"..."'}
