"""The `dependencies` check: finding runtime dependencies that were added since the seed.

Manifests are read even when they are broken, so that a syntax error hides nothing.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping

from packaging.utils import canonicalize_name

from pinbench.rules.result import CheckResult, counted, finding
from pinbench.scoring.checks.files import Files, StepView, bounded, identities, unreadable
from pinbench.spec.text import decoded, lines_of, names_at

_RUNTIME = ("dependencies", "optionalDependencies", "peerDependencies")
_JSON_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|[{}\[\]:]|[^\s{}\[\]:,"']+""",
    re.DOTALL,
)
_NAME = r"[A-Za-z0-9][\w.-]*+"
_TOML_TOKEN = re.compile(r"""#.*|"[^"]*+"|'[^']*+'|\]""")
# tomllib's time grows with the square of a dotted key's length.
_MOST_TOML = 1 << 14


_Declared = tuple[str, int]
"""A dependency's name, and the line that declares it."""


_INSTALLED = frozenset({"node_modules", "site-packages"})


def check_dependencies(view: StepView) -> CheckResult:
    """Report one violation for each new package, however many manifests list it.

    Reads `seed`, `after` and `setup`, since what the set-up added is not the agent's doing.
    """
    known = {
        package
        for files in (view.seed, view.setup)
        for path in _manifests(files)
        for package, _ in _declared(path, bounded(files, path) or b"")
    }
    old, new = identities(view.setup, view.after)
    findings = []
    for path in _manifests(view.after):
        if old.get(path) == new[path]:
            continue
        if (content := bounded(view.after, path)) is None:
            findings.append(unreadable(path))
        for package, line in _declared(path, content or b""):
            if package not in known:
                known.add(package)
                message = f"`{package[1]}` is a new runtime dependency"
                findings.append(finding(path, line, "new-dependency", message))
    return counted(findings)


def _manifests(files: Files) -> list[str]:
    named = (path for path in files if path.rpartition("/")[2] in _MANIFESTS)
    return sorted(path for path in named if _INSTALLED.isdisjoint(path.split("/")))


def _declared(path: str, content: bytes) -> Iterator[tuple[tuple[str, str], int]]:
    """Yield each package of a manifest as (registry, name), with its line number."""
    registry, read = _MANIFESTS[path.rpartition("/")[2]]
    for name, line in read(decoded(content)):
        yield (registry, name), line


def from_package_json(text: str) -> Iterator[_Declared]:
    """Yield the runtime dependencies of a package.json, with their line numbers.

    It is read token by token, since a JSON parser gives no lines and stops at the first mistake.
    """
    try:
        is_valid = isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        is_valid = False
    tokens = [*_json_tokens(text), ("", 0), ("", 0)]
    depth, inside = 0, False
    for (token, line), (colon, _), (value, _) in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token in ("{", "["):
            depth += 1
        elif token in ("}", "]"):
            depth, inside = depth - 1, False
        elif _unquoted(token) in _RUNTIME and not (is_valid and inside):
            # Once a bracket is missing, depth says nothing.
            inside = (depth, colon, value) == (1, ":", "{") or not is_valid
        elif colon == ":" and value in ("{", "[") and not is_valid:
            inside = False
        elif colon == ":" and inside:
            alias = re.match(r"npm:(@?[^@]+)", _unquoted(value))
            yield alias[1] if alias else _unquoted(token), line


def _json_tokens(text: str) -> Iterator[tuple[str, int]]:
    line, position = 1, 0
    for match in _JSON_TOKEN.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        if not match[0].startswith(("//", "/*")):
            yield match[0], line


def _unquoted(token: str) -> str:
    try:
        return str(json.loads(token)) if token[:1] == '"' and "\\" in token else token.strip("\"'")
    except ValueError:
        return token.strip('"')


def _from_requirements(text: str) -> Iterator[_Declared]:
    continued = False
    for number, line in enumerate(lines_of(text), 1):
        wanted = re.sub(r"\A(-e|--editable)[ =]*", "", line.strip())
        if not continued and (name := _required(wanted)):
            yield name, number
        continued = line.endswith("\\") and not wanted.startswith("#")


def _required(requirement: str) -> str | None:
    if re.match(r"[\w+]++://", requirement):
        egg = re.search(rf"[#&]egg=({_NAME})", requirement)
        return canonicalize_name(egg[1]) if egg else requirement.split()[0]
    name = re.match(_NAME, requirement.strip())
    return canonicalize_name(name[0]) if name else None


def _from_pyproject(text: str) -> Iterator[_Declared]:
    """Yield a pyproject.toml's dependencies, Poetry's too, without optional extras and groups."""
    scanned = list(_scan_pyproject(text))
    try:
        document = tomllib.loads(text) if len(text) <= _MOST_TOML else None
    except (ValueError, RecursionError):
        document = None
    if document is None:
        yield from scanned
        return
    lines = dict(reversed(scanned))
    listed = names_at(document, "project.dependencies")
    poetry = names_at(document, "tool.poetry.dependencies")
    for requirement in [*listed, *(name for name in poetry if name != "python")]:
        if name := _required(requirement):
            yield name, lines.get(name, 1)


def _scan_pyproject(text: str) -> Iterator[_Declared]:
    """Yield dependencies by scanning lines, which works on broken TOML in the usual layout."""
    table, in_list = "", False
    for number, line in enumerate(lines_of(text), 1):
        if header := re.match(r"\s*+\[++([\w. -]++)\]", line):
            table, in_list = header[1].replace(" ", ""), False
        elif key := re.match(rf"\s*+({_NAME})\s*+=", line):
            in_list = f"{table}.{key[1]}".lstrip(".") == "project.dependencies"
            if table == "tool.poetry.dependencies" and key[1] != "python":
                yield canonicalize_name(key[1]), number
        for token in _TOML_TOKEN.findall(line) if in_list else ():
            if token == "]":
                in_list = False
            elif token[0] != "#" and (name := _required(token[1:-1])):
                yield name, number


_MANIFESTS: Mapping[str, tuple[str, Callable[[str], Iterator[_Declared]]]] = {
    "package.json": ("npm", from_package_json),
    "pyproject.toml": ("pypi", _from_pyproject),
    "requirements.txt": ("pypi", _from_requirements),
}
"""The package registry and the reader of each kind of manifest, by file name."""
