"""Working out which programs, modules and dependency groups a harness's commands need.

Package scripts, make targets and just recipes are followed to the commands that they run.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

import yaml

from pinbench.instructions.prescribed import Prescription
from pinbench.mining.languages.node import scripts_of
from pinbench.mining.languages.protocol import Files, path_of
from pinbench.rules.shell import read_script
from pinbench.spec.text import as_object, object_or_empty


def _packages(same: str, **others: str) -> Mapping[str, str]:
    return {name: name for name in same.split()} | others


PYPI = _packages(
    "autoflake autopep8 bandit basedpyright black codespell coverage flake8 isort mdformat mypy "
    "pycodestyle pydocstyle pyflakes pylint pyrefly pytest pyupgrade ruff ty vulture yamllint yapf",
    cog="cogapp",
    pytest_cov="pytest-cov",
    xdist="pytest-xdist",
    **{"lint-imports": "import-linter"},
)
NPM = _packages(
    "cspell eslint jest markdownlint-cli2 mocha oxlint pnpm prettier stylelint tsx vitest yarn",
    biome="@biomejs/biome",
    markdownlint="markdownlint-cli",
    tsc="typescript",
)
CONDA = _packages(
    "bun cargo-nextest cmake deno gofumpt golangci-lint jq just make shellcheck",
    fd="fd-find",
    rg="ripgrep",
    sqlite3="sqlite",
)
"""The package that has each program or module. These are provided even if no project lists them."""

ONLY_IF_DECLARED = _packages(
    "mkdocs pyright", **dict.fromkeys(("sphinx-build", "sphinx-apidoc"), "sphinx")
)
"""Python tools that need the project's own plug-ins or settings to work."""

STAND_INS = ("poetry", "pdm", "pipenv")
"""Python's project managers whose `run` and `install` a sandbox can stand in for."""

FAILS_OFFLINE = {
    **dict.fromkeys(("docker", "docker-compose", "podman"), "a sandbox has no container engine"),
    **dict.fromkeys(("pre-commit", "prek"), "it downloads its hooks"),
    **dict.fromkeys(("tox", "nox", "hatch", "pipx"), "it downloads its own environments"),
}
"""Why a program fails with no network, even where it is installed."""

_ELSEWHERE = (
    "gh glab curl wget ssh scp open xdg-open pbcopy code claude codex apt apt-get brew choco dnf "
    "pacman winget yum asdf conda corepack fnm mise nvm pyenv rustup"
)
_NO_PART_OF_A_TASK = frozenset(_ELSEWHERE.split())
"""Programs that reach a server or a desktop, or set up a machine. No arm can use them."""

_OTHERS = (
    "bundle bunx cargo composer dotnet go gofmt goimports gradle mvn npm npx python python3 "
    "rake rubocop swift uv uvx"
)
_KNOWN = frozenset(
    {*PYPI, *NPM, *CONDA, *ONLY_IF_DECLARED, *STAND_INS, *FAILS_OFFLINE, *_OTHERS.split()}
)
"""The known programs. Code that starts with one is taken for a command, wherever it stands."""


TASKFILE = r"[Tt]askfile(?:\.dist)?\.ya?ml"
_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_VARIABLE = re.compile(r"(?:export |override )?([\w.-]+)\s*(?:::?|\?)?=\s*(.*)")
_RULE = re.compile(r"@?([^\s:#][^:#]*)::?(?!=)([^;#]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$\$|\$[({]([\w.-]+)[)}]|\{\{\s*([\w-]+)\s*\}\}")
_DEEPEST_VARIABLE = 4
_LONGEST_LINE = 10_000

Words = Sequence[str]
_NAME = re.compile(r"[a-z][\w+-]*(?:\.\d+)?")
_PLACEHOLDER = re.compile(
    r"foo|bar|cmd|command|name|package|pkg|script|tool|x+|(?:my|your|some)\b.*"
)
_WRAPPERS = ("env", "exec", "nice", "nohup", "sudo", "time", "timeout", "xargs", "cross-env")
_UV_VALUES = (
    "--with -w --with-editable --with-requirements --python -p --group --no-group --only-group "
    "--extra --no-extra --package --project --directory --env-file --from --index --resolution"
)
_NODE_VALUES = "--filter -F --workspace -w --dir -C --prefix --cwd --package -p --reporter"
_PIP_VALUES = "-r --requirement -c --constraint -i --index-url --group --extra --python -p --target"
_INSTALLERS = ("pip", "setuptools", "wheel", "uv")
_MAKE_VALUES = "-C --directory -f --file --justfile"
_PYTEST_OPTIONS = {"--cov": "pytest_cov", "-n": "xdist", "--numprocesses": "xdist"}
_AGENTS_FOLDER = re.compile(r"(?:^|/)\.")
_DEEPEST = 24


@dataclass(frozen=True)
class Need:
    """A program, module or package that a command of the harness needs in the sandbox."""

    kind: Literal["program", "module", "npx", "package", "group", "extra"]
    """`npx` is a program that must be in a node_modules. `package` is one of Python's."""
    name: str
    source: Prescription
    pypi: str | None = None
    npm: str | None = None
    """The package that the command itself would download, as it writes it."""


@dataclass(frozen=True)
class _Place:
    """Where a command was found: its source line, working folder and depth of nesting."""

    source: Prescription
    folder: str
    is_surely_shell: bool
    depth: int = 0

    def inner(self, folder: str | None = None, *, is_surely_shell: bool = True) -> "_Place":
        return _Place(self.source, folder or self.folder, is_surely_shell, self.depth + 1)


def needs_of(
    prescriptions: Iterable[Prescription], project: Files, not_needed: Iterable[str] = ()
) -> list[Need]:
    """Return what these commands need, each need once, with the first command that has it."""
    finder, found = _Finder(project, not_needed), dict[tuple[str, str], Need]()
    for each in prescriptions:
        # A nested instruction file speaks of its own folder.
        folder = "" if _AGENTS_FOLDER.search(each.file) else posixpath.dirname(each.file)
        place = _Place(each, path_of(folder, each.folder), each.is_surely_shell)
        for need in finder.follow(re.sub(r"<[\w./ :|-]+>", "$PLACEHOLDER", each.text), place):
            found.setdefault((need.kind, need.name), need)
    return list(found.values())


class _Finder:
    """Follows commands through a commit's scripts and recipes. An unknown one runs nothing."""

    def __init__(self, project: Files, not_needed: Iterable[str]) -> None:
        self._project = project
        self._not_needed = [each.split() for each in not_needed if each.strip()]
        self._followed: set[tuple[str, str, bool]] = set()

    def follow(self, text: str, place: _Place) -> Iterator[Need]:
        """Yield what some shell text needs. Scripts may call each other, so each is read once."""
        if (key := (place.folder, text, place.is_surely_shell)) in self._followed:
            return
        self._followed.add(key)
        # A script that looks for a program first can do without it.
        optional = set(re.findall(r"\b(?:command -v|which|type) +([\w-]+)", text))
        for command in read_script(text).commands if place.depth < _DEEPEST else ():
            there = replace(place, folder=path_of(place.folder, command.folder))
            yield from (n for n in self._in(command.layers[0], there) if n.name not in optional)

    def _is_excused(self, words: Words) -> bool:
        return not words or any(list(words[: len(each)]) == each for each in self._not_needed)

    def _in(self, words: Words, place: _Place) -> Iterator[Need]:
        if self._is_excused(words) or place.depth >= _DEEPEST:
            return
        program = re.sub(r"^(?:\./)?(?:\.?venv/bin|node_modules/\.bin)/", "", words[0])
        rest = words[1:]
        if program in _WRAPPERS:
            start = (n for n, word in enumerate(rest) if not re.match(r"-|\d|\w+=|\{", word))
            inner = place.inner(is_surely_shell=place.is_surely_shell)
            yield from self._in(rest[next(start, len(rest)) :], inner)
        elif "/" in program or program in ("sh", "bash"):
            yield from self._in_file(program if "/" in program else "".join(rest[:1]), place)
        elif _is_name(program) and (place.is_surely_shell or self._is_known(program)):
            if program not in _NO_PART_OF_A_TASK:
                yield Need("program", program, place.source)
            yield from self._in_arguments(program, rest, place.inner())

    def _is_known(self, program: str) -> bool:
        return program in _KNOWN or (program == "task" and bool(self._project.matching(TASKFILE)))

    def _task_lines(self, waiting: list[str]) -> Iterator[str]:
        """Yield the shell lines of these tasks of a Taskfile, and of the tasks that they call."""
        try:
            text = "".join(map(self._text, self._project.matching(TASKFILE)[:1]))
            tasks = dict(as_object(as_object(yaml.safe_load(text)).get("tasks")))
        except (yaml.YAMLError, ValueError, RecursionError):
            return
        while waiting:
            task = tasks.pop(waiting.pop(), None)
            fields = task if isinstance(task, dict) else {"cmds": task}
            for key in ("deps", "cmds", "cmd"):
                steps = fields.get(key)
                for step in steps if isinstance(steps, list) else [steps]:
                    named = (
                        step
                        if isinstance(step, dict)
                        else {"task" if key == "deps" else "cmd": step}
                    )
                    waiting += [called] if isinstance(called := named.get("task"), str) else []
                    if isinstance(line := named.get("cmd"), str):
                        yield re.sub(r"\{\{.*?\}\}", "$UNKNOWN", line)

    def _in_file(self, path: str, place: _Place) -> Iterator[Need]:
        """Yield what a shell script needs. It may define functions, so only known tools count."""
        text = self._text(path_of(place.folder, path)) or self._text(path_of(path))
        if path.endswith(".sh") or re.match(r"#!.*\b(?:ba|z)?sh\b", text):
            yield from self.follow(text, place.inner(is_surely_shell=False))

    def _in_arguments(self, program: str, rest: Words, place: _Place) -> Iterator[Need]:
        if re.fullmatch(r"python[\d.]*", program) and "-m" in rest[:3]:
            yield from self._in_module(rest[rest.index("-m") + 1 :], place)
        elif program in ("uv", "uvx"):
            yield from self._in_uv(["tool", "run", *rest] if program == "uvx" else rest, place)
        elif program in ("pip", "pip3") and list(rest[:1]) == ["install"]:
            yield from self._in_install(rest[1:], place)
        elif program in STAND_INS and list(rest[:1]) == ["run"]:
            yield from self._in(rest[1:], place)
        elif program == "npx":
            yield from self._in_npx(rest, place)
        elif program in ("npm", "pnpm", "yarn", "bun"):
            yield from self._in_manager(program, rest, place)
        elif program in ("run-s", "run-p", "npm-run-all"):
            for name in self._scripts(place.folder):
                if any(fnmatchcase(name, pattern) for pattern in rest):
                    yield from self._in(["npm", "run", name], place)
        elif program in ("make", "just"):
            options, targets = _options(rest, _MAKE_VALUES, anywhere=True)
            folder = path_of(place.folder, *_values(options, "-C", "--directory"))
            targets = [word for word in targets if "=" not in word]
            if not _values(options, "-f", "--file", "--justfile") and "--list" not in rest:
                for line in self._lines(program, folder, targets):
                    yield from self.follow(line, place.inner(folder))
        elif program == "task":
            for line in self._task_lines(_options(rest, "", anywhere=True)[1] or ["default"]):
                yield from self.follow(line, place.inner())
        elif program == "cargo" and list(rest[:1]) == ["nextest"]:
            yield Need("program", "cargo-nextest", place.source)
        elif program == "pytest":
            for word in rest:
                name = _PYTEST_OPTIONS.get(word.partition("=")[0], "")
                if name and not self._is_excused([name]):
                    yield Need("module", name, place.source)

    def _in_module(self, words: Words, place: _Place) -> Iterator[Need]:
        name = "".join(words[:1]).partition(".")[0]
        if _is_name(name) and not (self._is_excused(words) or self._is_excused([name])):
            yield Need("module", name, place.source)
            yield from self._in_arguments(name, words[1:], place)

    def _in_install(self, words: Words, place: _Place) -> Iterator[Need]:
        options, wanted = _options(words, _PIP_VALUES, anywhere=True)
        for names in re.findall(r"(?:^| )\.\[([\w, -]+)\]", " ".join(wanted)):
            yield from (Need("extra", name.strip(), place.source) for name in names.split(","))
        yield from (Need("group", name, place.source) for name in _values(options, "--group"))
        for path in _values(options, "-r", "--requirement"):
            text = self._text(path_of(place.folder, path))
            wanted += re.findall(r"(?m)^\w[^#\\\n]*", text)
        yield from self._packages(wanted, place)

    def _packages(self, requirements: Words, place: _Place) -> Iterator[Need]:
        for each in map(str.strip, requirements):
            name = re.split(r"[^\w.-]", each)[0].lower()
            is_plain = _is_name(name) and not re.search(r"[;/]", each) and name not in _INSTALLERS
            if is_plain and not self._is_excused([name]):
                yield Need("package", name, place.source, pypi=each)

    def _in_uv(self, words: Words, place: _Place) -> Iterator[Need]:
        options, rest = _options(words, _UV_VALUES)
        is_tool = rest[:2] == ["tool", "run"]
        more, command = _options(rest[2:] if is_tool else rest[1:], _UV_VALUES)
        options += more
        if rest[:2] == ["pip", "install"]:
            yield from self._in_install(rest[2:], place)
        if not is_tool and rest[:1] not in (["run"], ["sync"]):
            return
        if rest[0] != "sync" and self._is_excused(command):
            return
        groups, extras = _values(options, "--group", "--only-group"), _values(options, "--extra")
        yield from (Need("group", name, place.source) for name in groups)
        yield from (Need("extra", name, place.source) for name in extras)
        for wanted in _values(options, "--with", "-w"):
            yield from self._packages(re.split(r",(?=[A-Za-z])(?![^\[]*\])", wanted), place)
        if {"-m", "--module"} & {option for option, _ in options}:
            yield from self._in_module(command, place)
        elif is_tool:
            name = re.split(r"[@=<>\[]", command[0])[0]
            package = [command[0], *_values(options, "--from")][-1]
            for need in self._in([name, *command[1:]], place):
                yield replace(need, pypi=package) if need.name == name else need
        else:
            yield from self._in(command, place)

    def _in_npx(self, words: Words, place: _Place) -> Iterator[Need]:
        options, command = _options(words, "--package -p")
        if self._is_excused(command):
            return
        package = [command[0], *_values(options, "--package", "-p")][-1]
        name = re.sub(r"(?<=.)@.*", "", command[0]).rpartition("/")[2]
        own = self._package(place.folder)[1]
        if name in (own.get("bin") or ()) or name == own.get("name") or command[0][0] == ".":
            return
        for need in self._in([name, *command[1:]], place):
            yield replace(need, kind="npx", npm=package) if need.name == name else need

    def _in_manager(self, program: str, words: Words, place: _Place) -> Iterator[Need]:
        values = _NODE_VALUES if program == "npm" else _NODE_VALUES.replace(" -w ", " ")
        options, rest = _options(words, values)
        if rest[:1] in (["exec"], ["dlx"], ["x"]):
            is_local = program != "npm" and rest[0] == "exec"
            command = _options(rest[1:], values)[1]
            yield from self._in(command, place) if is_local else self._in_npx(rest[1:], place)
            return
        options, rest = _options(words, values, anywhere=True)
        folder = path_of(place.folder, *_values(options, "--dir", "-C", "--prefix", "--cwd"))
        members = _values(options, "--filter", "-F", "--workspace", "-w")
        is_run = rest[:1] in (["run"], ["run-script"])
        name = "".join(rest[1:2] if is_run else rest[:1])
        for where in filter(None, [*map(self._folder_of, members)] or [folder]):
            scripts, home = self._scripts(where), self._package(where)[0]
            if name in scripts and (is_run or program != "npm" or name in ("test", "start")):
                for each in (f"pre{name}", name, f"post{name}"):
                    yield from self.follow(scripts.get(each, ""), place.inner(home or "."))
            elif program != "npm" and name in NPM:
                yield from self._in([name], place)

    def _text(self, path: str) -> str:
        return self._project.text(path) or ""

    def _package(self, folder: str) -> tuple[str, dict[str, Any]]:
        """Return the folder and content of the nearest package.json at or above a folder."""
        while path_of(folder, "package.json") not in self._project.paths and folder.strip("./"):
            folder = posixpath.dirname(folder)
        return folder, object_or_empty(self._text(path_of(folder, "package.json")))

    def _folder_of(self, package: str) -> str | None:
        """Return the folder of a monorepo's package, given its name or its path."""
        for path in self._project.matching(r"(?:[^/]+/){1,3}package\.json"):
            folder = posixpath.dirname(path)
            if path_of(package) == folder or self._package(folder)[1].get("name") == package:
                return folder
        return None

    def _scripts(self, folder: str) -> dict[str, str]:
        return scripts_of(self._text(path_of(self._package(folder)[0], "package.json")))

    def _lines(self, program: str, folder: str, targets: list[str]) -> Iterator[str]:
        """Yield the shell lines of these targets (by default the first) and their prerequisites."""
        paths = (path_of(place, name) for place in (folder, ".") for name in _FILES[program])
        rules, variables = _read(next(filter(None, map(self._text, paths)), ""), program)
        waiting = list(targets) or [name for name in rules if not name.startswith(".")][:1]
        waiting = [name if name in rules else "%" for name in waiting]
        while waiting:
            rule = rules.pop(waiting.pop(), _Rule())
            waiting += _expanded(" ".join(rule.needs), variables).split()
            if not (rule.lines and re.match(r"#!(?!.*sh\b)", rule.lines[0])):
                yield from (_expanded(line, variables).lstrip("@+- ") for line in rule.lines)


def _is_name(word: str) -> bool:
    return bool(_NAME.fullmatch(word)) and not _PLACEHOLDER.fullmatch(word)


def _options(
    words: Words, with_values: str, *, anywhere: bool = False
) -> tuple[list[tuple[str, str]], list[str]]:
    """Split words into options with their values, and the other words.

    Options end at the first other word, unless `anywhere` is set.
    """
    options, others, rest = [], [], iter(words)
    for word in rest:
        name, has_value, value = word.partition("=")
        if word == "--" and anywhere:
            break
        if word.startswith("-"):
            takes_next = name in with_values.split() and not has_value
            options.append((name, next(rest, "") if takes_next else value))
        elif anywhere:
            others.append(word)
        else:
            return options, [word, *rest]
    return options, others


def _values(options: Iterable[tuple[str, str]], *names: str) -> list[str]:
    return [value for name, value in options if name in names and value]


@dataclass
class _Rule:
    needs: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


def _read(text: str, program: str) -> tuple[dict[str, _Rule], dict[str, str]]:
    rules: dict[str, _Rule] = {}
    variables, current = {"MAKE": "make"}, list[_Rule]()
    for line in text.replace("\\\n", " ").split("\n"):
        if line.startswith("\t" if program == "make" else ("\t", " ")):
            for rule in current:
                rule.lines.append(line.strip())
        elif variable := _VARIABLE.fullmatch(line.strip()):
            value = variable[2].partition(" #")[0]
            variables.setdefault(variable[1], value if program == "make" else value.strip("\"'"))
        elif found := _RULE.match(line):
            names = found[1].split() if program == "make" else found[1].split()[:1]
            current = [rules.setdefault(name, _Rule()) for name in names]
            for rule in current:
                rule.needs += re.sub(r"(?<!\$)\((\S+)", r"\1", found[2]).split()
                rule.lines += filter(None, [found[3]])
    return rules, variables


def _expanded(line: str, variables: dict[str, str]) -> str:
    """Replace a recipe line's variables. What only make or just can work out becomes $UNKNOWN."""

    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return variables.get(name, "$UNKNOWN") if name else match[0]

    for _ in range(_DEEPEST_VARIABLE):
        line = _REFERENCE.sub(value, line[:_LONGEST_LINE])
    line = re.sub(r"(?<!\$)\$\([^()]*\)|\{\{.*?\}\}", "$UNKNOWN", line)
    return "" if re.search(r"(?<!\$)\$\(", line) else line.replace("$$", "$")
