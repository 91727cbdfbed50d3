"""Mining JavaScript and TypeScript projects: their tests, frameworks, exports and lint scripts."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import permutations
from typing import Any, NamedTuple, cast

from pinbench.drafts.draft import File
from pinbench.harness.trees import Tree
from pinbench.mining.languages.node.dependencies import node_dependencies
from pinbench.mining.languages.node.runners import MOCHA_CONFIGS, bun_plan, mocha_plan
from pinbench.mining.languages.protocol import (
    Language,
    Plan,
    Signature,
    first_with,
    folders_above,
    path_of,
    text_in,
)
from pinbench.spec.checks import Check, CommandCheck
from pinbench.spec.scenario import Framework, ProjectTests, steers_tests
from pinbench.spec.text import as_object, names_at, object_or_empty, value_at

_DECLARES_TESTS = re.compile(r"(?m)^\s*(await )?(test|it|describe|suite)(\.\w+)*\(")
_ENDINGS = ("ts", "mts", "cts", "js", "mjs", "cjs", "json")
_CONFIGS = {
    "vitest": [f"{tool}.config.{end}" for tool in ("vitest", "vite") for end in _ENDINGS],
    "jest": [f"jest.config.{end}" for end in _ENDINGS],
    "mocha": MOCHA_CONFIGS,
}
_SIGN = re.compile(
    r"(?<![\w-])(?:(vitest)|(jest)|(node:test|--test)|((?:ts-|_)?mocha)|(bun[: ]test))(?![\w-])"
)
_SIGNED = ("vitest", "jest", "node-test", "mocha", "bun test")
"""The framework for each group of `_SIGN`."""
_NODE_OPTION = re.compile(
    r"(?:^|\s)(?:(--import|--loader|--require|--conditions|-r|-C)[ =]['\"]?([^\s'\"]+)"
    r"|(--experimental-(?!test-coverage)[\w-]+))"
)
_SETUP_FILES = re.compile(
    r"""(?:setupFiles\w*|global(?:Setup|Teardown))["']?\s*:\s*(\[[^\]]*\]|[^\n]*)"""
)
_JEST_SETTINGS = "pinbench-jest.json"

_SCRIPTS = {
    "lint": ("lint:check", "check:lint", "lint", "eslint"),
    "format": ("format:check", "check:format", "fmt:check", "prettier:check", "format", "fmt"),
    "types": ("typecheck", "type-check", "check:types", "types:check", "check-types", "tsc"),
}
"""For each purpose, the names that package.json may give its script, the best first."""
_LAUNCHER = re.compile(r"(?:cross-env |\w+=\S* |npx |bunx |(?:p?npm|yarn) exec )*")
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_IN_OTHER_PACKAGES = re.compile(r" (-[rFC]|--(recursive|filter|workspaces?|dir|prefix|cwd))\b")
_FILE_OPTION = re.compile(r"^--[\w-]+=(?=.*[./])")
_RUN_SEVERAL = ("run-s", "run-p", "npm-run-all")
_BIOME = {"check": ("lint", "format", "assist"), "ci": ("lint", "format", "assist")}


class Node(Language):
    """JavaScript and TypeScript projects."""

    name = "Node"
    suffixes = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
    test_names = r".+\.(test|spec)(-d)?\.[\w.]+"
    test_paths = r"test\.[cm]?[jt]s"
    frameworks = ("node:test", "vitest", "jest", "mocha", "bun test")
    launchers = ("npx", "bunx", "pnpm(?: exec)?", "yarn")
    command_settings = ("package.json",)
    built_folders = ("esm", "cjs", "node_modules")
    definition = r"(?:export )?(?:async )?(?:class|function|const)\*? +([\w$]+)"
    import_line = r"import |export .* from "
    comment = "//"
    fence = "ts"
    constructor = "constructor"
    literal = (
        r"""'(?:[^'\\\n]|\\(?s:.))*+'|"(?:[^"\\\n]|\\(?s:.))*+"|`(?:[^`\\]|\\(?s:.))*+`"""
        r"|(?<=[(,=:\[!&|?])\s*+/(?![/*])(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/"
    )
    dependencies = staticmethod(node_dependencies)

    def is_test(self, tree: Tree, path: str) -> bool:
        if re.fullmatch(r".*[._-](test|spec)\.[cm]?[jt]sx?", path):
            return True
        in_folder = re.search(r"(^|/)(tests?|__tests__)/|^spec/|^test\.\w+$", path)
        return bool(in_folder and _DECLARES_TESTS.search(text_in(tree, path)))

    def runner_of(self, tree: Tree, path: str, wanted: str | None) -> tuple[str, str] | None:
        if not (framework := _framework(tree, path, wanted)):
            return None
        folders = folders_above(path)
        configured = [folder for folder in folders if _settings(tree, framework, folder)]
        for folder in reversed(folders):
            settings = text_in(tree, _settings(tree, framework, folder) or "")
            listed = any(f"{folder}{framework}.workspace.{end}" in tree for end in _ENDINGS)
            # vitest 4 ignores a workspace file, so a package's own settings come first.
            is_top = listed and not any(len(each) > len(folder) for each in configured)
            if is_top or re.search(r"""\b(projects|workspace)["']?\s*:""", settings):
                return framework, folder
        return framework, configured[0] if configured else first_with(tree, folders, "package.json")

    def plan(
        self, tree: Tree, framework: str, folder: str, files: list[str], options: list[str]
    ) -> Plan:
        if framework == "bun test":
            return bun_plan(tree, folder, files, options)
        if framework == "mocha":
            scripts = scripts_of(text_in(tree, f"{folder}package.json"))
            plan = mocha_plan(tree, folder, files, options, scripts)
            variables = dict(_variables(scripts.get("test", "")))
            return replace(plan, tests=plan.tests.model_copy(update={"env": variables}))
        settings, manifest, extra = _settings(tree, framework, folder), _manifest(tree, folder), {}
        # package.json also describes the product, so the agent's must stay where it is.
        if settings == f"{folder}package.json":
            settings = folder + _JEST_SETTINGS
            extra[settings] = File(json.dumps(manifest["jest"], indent=1).encode())
        script = _test_script(manifest)
        env = dict(_variables(script))
        if framework == "jest" and "--experimental-vm-modules" in script:
            env["NODE_OPTIONS"] = "--experimental-vm-modules"
        tests = ProjectTests(
            framework=cast(Framework, framework),
            files=files,
            under=folder.rstrip("/") or ".",
            settings=settings,
            options=[*(_node_options(script) if framework == "node-test" else ()), *options],
            env=env,
        )
        return Plan(tests, files=extra)

    def setup_files(self, tree: Tree, tests: Tree) -> Iterator[str]:
        endings = ("", *self.suffixes)
        for settings in tests:
            if steers_tests(settings) or settings.endswith(_JEST_SETTINGS):
                for listed in _SETUP_FILES.findall(text_in(tests, settings)):
                    for named in re.findall(r"""["'`](?:<rootDir>/)?([^"'`]+)["'`]""", listed):
                        path = path_of(posixpath.dirname(settings), named)
                        yield from filter(tree.__contains__, (path + end for end in endings))

    def signatures(self, path: str, text: str) -> Iterator[Signature]:
        from pinbench.scoring.typescript.exports import ImportedName, exports_of
        from pinbench.scoring.typescript.interface import NAME, signature_of
        from pinbench.scoring.typescript.source import parse

        source = parse(path, text.encode())
        for export in exports_of(source):
            if isinstance(export, ImportedName):
                named = export.name
                if export.original != export.name:
                    named = f"{export.original} as {export.name}"
                listed = named if export.original == "*" else f"{{ {named} }}"
                yield export.name, "", f'export {listed} from "{export.module}"'
                continue
            line = f"export {signature_of(source, export.declaration).replace(NAME, export.name)}"
            name = export.name.rpartition(".")[2]
            body = export.declaration.node.child_by_field_name("body")
            if body and body.type in ("class_body", "interface_body"):
                line, members = _members(line)
                for member in members:
                    own = re.search(r"([\w$]+)\"?[?!]?(?:[(<:]|$)", member)
                    yield (own[1] if own else ""), line, member
            yield name, "", line
        for name in re.findall(r"(?m)^(?:module\.)?exports\.([\w$]+) *=", text):
            yield name, "", f"exports.{name}"
        if re.search(r"(?m)^module\.exports *=", text):
            for head in re.finditer(r"(?m)^((?:async )?function ([\w$]+)\([^)]*\))", text):
                yield head[2], "", head[1]

    def checks(self, tree: Tree) -> Iterator[Check]:
        """Yield the lint, format and type scripts, less any that another one includes.

        An included script would have its problems counted twice.
        """
        scripts = scripts_of(text_in(tree, "package.json"))
        chosen = {
            purpose: name
            for purpose, names in _SCRIPTS.items()
            if (name := next(filter(scripts.__contains__, names), None))
        }
        jobs = {purpose: _jobs_of(name, scripts) for purpose, name in chosen.items()}
        serves = {purpose: {purpose} for purpose in chosen}
        for wide, narrow in permutations(chosen, 2):
            if {wide, narrow} <= serves.keys() and _covers(jobs[wide], jobs[narrow]):
                serves[wide] |= serves.pop(narrow)
        for purpose, served in serves.items():
            yield CommandCheck(
                name="-and-".join(each for each in _SCRIPTS if each in served),
                kind="command",
                run=["npm", "run", "--silent", chosen[purpose]],
                files=[f"*{suffix}" for suffix in self.suffixes],
            )


def scripts_of(manifest: str) -> dict[str, str]:
    """Return the scripts in the text of a package.json, by name. A broken file has none."""
    scripts = as_object(object_or_empty(manifest).get("scripts"))
    return {name: text for name, text in scripts.items() if isinstance(text, str)}


def _framework(tree: Tree, path: str, wanted: str | None) -> str | None:
    modules = r"""["'](node:test|bun:test|vitest|@jest/globals|mocha)["']"""
    imported = re.findall(modules, text_in(tree, path))
    manifests = [_manifest(tree, folder) for folder in folders_above(path)]
    keys = ("devDependencies", "dependencies")
    signs = [
        *imported,
        wanted or "",
        *(_test_script(each) for each in manifests),
        *(name for each in manifests for key in keys for name in names_at(each, key)),
    ]
    for sign in signs:
        if (found := _SIGN.search(sign)) and found.lastindex:
            return _SIGNED[found.lastindex - 1]
    return None


def _settings(tree: Tree, framework: str, folder: str) -> str | None:
    """Return the path of the file in a folder that configures the framework, if there is one."""
    paths = (folder + name for name in _CONFIGS.get(framework, []) if folder + name in tree)
    in_manifest = framework == "jest" and "jest" in _manifest(tree, folder)
    return next(paths, f"{folder}package.json" if in_manifest else None)


def _node_options(script: str) -> Iterator[str]:
    call = next((part for part in re.split(r"&&|;", script) if "--test" in part), "")
    if re.search(r"\btsx .*--test", call) and "--import" not in call:
        yield "--import=tsx"
    for option, value, switch in _NODE_OPTION.findall(call):
        yield from [switch] if switch else [option, value]


def _variables(script: str) -> Iterator[tuple[str, str]]:
    for name, value in re.findall(r"""(?:^|\s)([A-Z_]+)=("[^"$]*"|'[^']*'|[^\s"'$]+)\s""", script):
        yield name, value.strip("\"'")


def _manifest(tree: Tree, folder: str) -> Mapping[str, Any]:
    return object_or_empty(text_in(tree, f"{folder}package.json"))


def _test_script(manifest: Mapping[str, Any]) -> str:
    return str(value_at(manifest, "scripts.test") or "")


def _members(signature: str) -> tuple[str, list[str]]:
    """Split the one-line signature of a class or an interface into its head and its members."""
    depth, end, members = 0, len(signature) - 1, []
    for index in range(end, -1, -1):
        depth += (signature[index] == "}") - (signature[index] == "{")
        if depth == 0 or (depth == 1 and signature[index] == ";"):
            members.append(signature[index + 1 : end].strip())
            end = index
        if depth == 0:
            break
    return signature[:end].strip(), [member for member in reversed(members) if member]


class _Job(NamedTuple):
    """One tool run on some files. Options are ignored, since `--fix` finds the same problems."""

    tool: str
    operands: tuple[str, ...]


def _jobs_of(name: str, scripts: Mapping[str, str]) -> set[_Job]:
    """Return the tools that a package.json script runs, also through other scripts."""
    jobs, waiting, seen = set[_Job](), [name], {name}
    while waiting:
        for command in re.split(r"&&|;", scripts[waiting.pop()]):
            plain = _LAUNCHER.sub("", " ".join(command.split()), count=1)
            given = (_FILE_OPTION.sub("", word).strip("\"'") for word in plain.split())
            words = [word for word in given if not word.startswith("-")]
            if not _IN_OTHER_PACKAGES.search(plain) and (called := _called(words, scripts)):
                waiting += called - seen
                seen |= called
            elif words:
                jobs.update(_jobs(words, "--linter-enabled=false" not in plain))
    return jobs


def _covers(wide: set[_Job], narrow: set[_Job]) -> bool:
    """Whether the `wide` jobs include each `narrow` one, on its files or the whole project."""
    return bool(narrow) and all(job in wide or _Job(job.tool, (".",)) in wide for job in narrow)


def _called(words: list[str], scripts: Mapping[str, str]) -> set[str]:
    program, *rest = words or [""]
    if program in _RUN_SEVERAL:
        return {name for name in scripts for pattern in rest if fnmatchcase(name, pattern)}
    named = rest[1:2] if rest[:1] == ["run"] else rest[:1]
    return scripts.keys() & named if program in _MANAGERS else set()


def _jobs(words: list[str], lints: bool) -> Iterator[_Job]:
    program, *operands = words[1:] if words[0] in _MANAGERS and words[1:] else words
    if program != "biome" or not operands:
        yield _Job(program, tuple(operands))
        return
    for task in _BIOME.get(operands[0], operands[:1]):
        if lints or task != "lint":
            yield _Job(f"biome {task}", tuple(operands[1:]) or (".",))
