"""The suites of mocha and `bun test`: their settings, options and set-up files."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from pinbench.drafts.draft import File
from pinbench.harness.trees import Tree
from pinbench.mining.languages.protocol import Plan, path_of, text_in
from pinbench.spec.scenario import ProjectTests
from pinbench.spec.text import object_or_empty

MOCHA_CONFIGS = [f".mocharc.{end}" for end in ("cjs", "js", "mjs", "yaml", "yml", "jsonc", "json")]
"""In mocha's own order."""

_CALL = re.compile(r"(?:^|[\s/])(ts-mocha|_?mocha)(?:\.js)?(?=\s|$)([^&|;]*)")
_WITH_VALUE = re.compile(
    r"-[runt]|--(require|import|loader|experimental-loader|ui|timeout|file|node-option|config"
    r"|compilers|opts|conditions|globals?|retries)"
)
_SWITCH = re.compile(r"--(experimental-|harmony|no-experimental-)[\w=-]*|--(expose-gc|delay)")
_SET_UP = re.compile(r"test/_?(setup|bootstrap|init|hooks|globals?|helpers?|common)\.[cm]?js")
_BUN = 'exec bun test --reporter=junit --reporter-outfile="$PINBENCH_JUNIT_FILE" "$@"'


def mocha_plan(
    tree: Tree, folder: str, files: list[str], options: list[str], scripts: Mapping[str, str]
) -> Plan:
    """Return a suite with the options of the first script that calls mocha, `test` before all."""
    calls = map(_CALL.search, [scripts.get("test", ""), *scripts.values()])
    call, extra = next(filter(None, calls), None), {}
    given = [*(_kept(call[2]) if call else ()), *options]
    settings = next((folder + name for name in MOCHA_CONFIGS if folder + name in tree), None)
    if "--config" in given[:-1]:
        at = given.index("--config")
        settings, given = path_of(folder, given[at + 1]), given[:at] + given[at + 2 :]
    manifest = object_or_empty(text_in(tree, f"{folder}package.json"))
    if settings and settings in tree:
        extra[settings] = tree[settings]
    elif "mocha" in manifest:
        # package.json also describes the product, so the agent's must stay where it is.
        settings = f"{folder}pinbench-mocha.json"
        extra[settings] = File(json.dumps(manifest["mocha"], indent=1).encode())
    else:
        settings = None
    named = [*given, *re.findall(r"[\w./-]+", text_in(extra, settings or ""))]
    if call and call[1] == "ts-mocha":
        given = ["--require", "ts-mocha", *given]
    # mocha would load these with the rest of test/, and is given only some files.
    for path in tree:
        inner = path.removeprefix(folder)
        is_named = any(posixpath.splitext(inner)[0] in word for word in named)
        if path.startswith(folder) and _SET_UP.fullmatch(inner) and not is_named:
            given += ["--file", inner]
    under = folder.rstrip("/") or "."
    tests = ProjectTests(
        framework="mocha", files=files, under=under, settings=settings, options=given
    )
    return Plan(tests, files=extra | _set_up_files(tree, folder, named))


def bun_plan(tree: Tree, folder: str, files: list[str], options: list[str]) -> Plan:
    """Return a suite with the commit's bunfig.toml, or an empty one, so the agent's is not read."""
    settings = text_in(tree, f"{folder}bunfig.toml")
    preloaded = " ".join(re.findall(r"preload\s*=\s*(\[[^\]]*\]|.*)", settings))
    extra = _set_up_files(tree, folder, re.findall(r"[\w./-]+", preloaded))
    extra[f"{folder}bunfig.toml"] = File(settings.encode())
    tests = ProjectTests(files=files, under=folder.rstrip("/") or ".", options=options)
    return Plan(tests, ["sh", "-c", _BUN, "sh"], extra)


def _kept(arguments: str) -> Iterator[str]:
    """Yield the options that say how tests are loaded, and not which, or how they are shown."""
    with suppress(ValueError):
        words = iter(shlex.split(arguments))
        for word in words:
            name, _, value = word.partition("=")
            if _WITH_VALUE.fullmatch(name):
                yield from (name, value or next(words, ""))
            elif _SWITCH.fullmatch(word):
                yield word


def _set_up_files(tree: Tree, folder: str, words: Iterable[str]) -> dict[str, File]:
    """Return the project's scripts that these words of its settings name."""
    paths = (path_of(folder, word) + end for word in words for end in ("", ".js", ".cjs", ".ts"))
    return {
        path: tree[path]
        for path in paths
        if path in tree
        and re.search(r"(?i)(setup|register|hook|preload|mocha)[^/]*\.[cm]?[jt]s$", path)
    }
