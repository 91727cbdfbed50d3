"""What the patterns know of a rule's surroundings: its file, the repository and its languages."""

import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any, NamedTuple

from pinbench.instructions.prescribed import Prescription, prescriptions_in
from pinbench.rules.shell import Words, names, program_of, read_script
from pinbench.spec.arm import FRONT_MATTER, TextSection, named_sections
from pinbench.spec.fields import matcher, pattern_fault


class Language(NamedTuple):
    """One entry of languages.toml."""

    named: str
    """A regular expression for its name in prose."""
    extensions: list[str]
    tests: list[str]
    """Patterns of test files outside a folder of tests. `@` stands for an extension."""
    programs: str
    """The programs that are run only for this language, with spaces between."""
    test_commands: list[str]

    @property
    def files(self) -> list[str]:
        return [f"*.{extension}" for extension in self.extensions]

    @property
    def test_files(self) -> list[str]:
        forms = ("**/tests/**/*.@", "**/test/**/*.@", *self.tests)
        return [form.replace("@", each) for form in forms for each in self.extensions]


def table(name: str) -> dict[str, Any]:
    """Read one of this package's TOML files."""
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


LANGUAGES = {name: Language(**keys) for name, keys in table("languages").items()}
WEB = ["typescript", "javascript"]
INLINE_TESTS = ("rust", "zig")
"""These keep tests in the files of their code, so a path does not tell the two apart."""

TASK_RUNNERS = ("make", "just", "task", "mise", "bazel")
_OTHER_PROGRAMS = """git gh glab jj docker docker-compose podman kubectl helm terraform tofu pulumi
aws gcloud az rm sudo curl wget grep rg fd sed awk kill pkill killall chmod ssh apt apt-get brew nix
bash sh pre-commit prek lefthook shellcheck buf pixi prisma playwright vercel wrangler"""
PROGRAMS = frozenset(
    {*TASK_RUNNERS, *_OTHER_PROGRAMS.split()}
    | {program for each in LANGUAGES.values() for program in each.programs.split()}
)

_BY_EXTENSION = {ext: name for name, each in LANGUAGES.items() for ext in each.extensions}


def languages_of(paths: Iterable[str]) -> list[str]:
    """Return the languages that each have a twentieth of these code files, commonest first."""
    counts = Counter(_BY_EXTENSION.get(path.rpartition(".")[2], "") for path in paths)
    del counts[""]
    return [name for name, count in counts.most_common() if count * 20 >= counts.total()]


def languages_named(text: str) -> list[str]:
    """Return the languages that a text names."""
    return [n for n, each in LANGUAGES.items() if re.search(rf"\b(?:{each.named})(?![\w+])", text)]


def languages_using(program: str) -> list[str]:
    return [name for name, each in LANGUAGES.items() if program in each.programs.split()]


_AGENT_FOLDER = re.compile(r"(?:^|/)\.[^/]+(?:/.*)?$")
_SCRIPT = re.compile(r"(?:\./|(?:bin|scripts?|tools|hack|vendor/bin)/)[\w./-]*\w")
_SHELL_WORDS = {"cd", "echo", "export", "source", "for", "if", "while", "import", "from", "set"}
_GLOBS = re.compile(r"(?m)^(?:paths|globs|applyTo):(.*(?:\n[ \t]*-[ \t].*)*)")


@dataclass(frozen=True)
class Project:
    """An instruction file in its repository."""

    file: str
    document: str
    paths: frozenset[str]
    """The repository's files. It is empty if they are not known."""

    @cached_property
    def folder(self) -> str:
        """The folder that the file is about: its own, or the one above `.claude/` or its like."""
        return _AGENT_FOLDER.sub("", posixpath.dirname(self.file))

    @cached_property
    def scope(self) -> list[str]:
        """Patterns of the files that the instructions apply to, or none if they apply to all."""
        front = FRONT_MATTER.match(self.document.removeprefix("\ufeff").replace("\r\n", "\n"))
        listed = _GLOBS.search(front[0]) if front else None
        globs = re.findall(r"(?:\{[^{}]*\}|[^\s,\"'\[\]])+", listed[1]) if listed else []
        own = [each for glob in globs if glob != "-" for each in _expanded(glob)]
        inside = [posixpath.join(self.folder, each) for each in own if not pattern_fault(each)]
        return inside or ([f"/{self.folder}/**"] if self.folder else [])

    @cached_property
    def languages(self) -> list[str]:
        """The main languages of the files in scope, or else those that the file itself shows."""
        inside = filter(matcher(self.scope), self.paths) if self.scope else self.paths
        if found := languages_of(inside):
            return found
        programs = (posixpath.basename(each.text.partition(" ")[0]) for each in self.prescribed)
        counts = Counter(name for program in programs for name in languages_using(program))
        counts.update(languages_named(self.document))
        return [name for name, _ in counts.most_common()] or list(LANGUAGES)

    @cached_property
    def prescribed(self) -> list[Prescription]:
        """The commands that the file tells the agent to run."""
        return list(prescriptions_in(self.file, self.document))

    @cached_property
    def programs(self) -> frozenset[str]:
        """The well-known programs, and those that the file shows with a subcommand in a shell."""
        shown = (each.text for each in self.prescribed if each.is_surely_shell)
        found = (re.match(r"([a-z][\w-]+) [a-z]", text) for text in shown)
        return PROGRAMS | ({each[1] for each in found if each} - _SHELL_WORDS)

    def is_command(self, span: str) -> bool:
        """Whether a code span starts with a program, or with the path of a script."""
        first, _, rest = re.sub(r"^(?:\$ |\w+=\S* )+", "", span).partition(" ")
        if "/" in first:
            return bool(_SCRIPT.fullmatch(first))
        return program_of((first,)) in (self.programs if rest else PROGRAMS)

    @cached_property
    def _commands(self) -> list[tuple[int, list[Words]]]:
        scripts = ((p.line, read_script(re.sub(r"<[^<>]*>", "X", p.text))) for p in self.prescribed)
        return [(line, each.layers) for line, script in scripts for each in script.commands]

    def prescribes(self, command: str, unless: Sequence[str], outside: range) -> bool:
        """Whether the file asks for a command outside some lines, and not as one of `unless`."""
        return any(
            line not in outside and names([command], layers) and not names(unless, layers)
            for line, layers in self._commands
        )

    @cached_property
    def sections(self) -> dict[str, TextSection]:
        return named_sections(self.document)

    def topics(self, titles: Sequence[str]) -> list[str]:
        """Return section titles without the file's own title, which is about no one thing."""
        sizes = ((title, self.sections[title]) for title in titles)
        return [t for t, s in sizes if s.level > 1 or s.end - s.start < 0.9 * len(self.document)]

    def has(self, path: str) -> bool:
        """Whether the repository has a file or a folder at this path."""
        return not self._entries.isdisjoint((path, f"{path}/"))

    @cached_property
    def _entries(self) -> frozenset[str]:
        folders = {p[: m.end()] for p in self.paths for m in re.finditer("/", p)}
        return self.paths | folders

    def pattern_for(self, written: str) -> str | None:
        """Return a pattern for a path as a rule writes it, or None if that is no path."""
        path = re.sub(r"<[\w-]+>", "*", written).removeprefix("./").removeprefix("/")
        path = re.sub(r"/\*+$", "/", path)
        if not re.fullmatch(r"[\w.*/@+-]+", path) or ".." in path or not re.search(r"\w", path):
            return None
        for whole in (posixpath.join(self.folder, path), path):
            for entry in (whole, f"{whole}/"):
                if entry in self._entries:
                    return f"/{entry}"
        if not re.search(r"/|\.[\w*]+$", path):
            return None
        return f"**/{path}" if "/" in path.rstrip("/") and not path.startswith("**") else path

    def file_for(self, written: str) -> str | None:
        """Return the path of the one file that a rule names, unless the repository lacks it."""
        path = written.removeprefix("@").partition("#")[0]
        own = posixpath.normpath(posixpath.join(self.folder, path)), path.lstrip("/")
        valid = (each for each in own if re.fullmatch(r"(?!/|.*\.\.)[\w./-]*\.\w+", each))
        return next((each for each in valid if each in self.paths or not self.paths), None)


def within(scope: Sequence[str], anywhere: Sequence[str]) -> list[str]:
    """Narrow patterns that match at any depth, such as `*.py`, to the folders of a scope."""
    if not scope:
        return list(anywhere)
    narrowed = []
    for glob in scope:
        folder, _, last = glob.rstrip("/").rpartition("/")
        if "." not in last[1:]:
            folder, last = re.sub(r"/?\*+$", "", glob.rstrip("/")), ""
        for name in anywhere:
            sign, rest = ("!", name[1:]) if name.startswith("!") else ("", name)
            if last and rest == f"*{posixpath.splitext(last)[1]}":
                narrowed.append(f"{sign}{glob}")
            elif not last or rest.endswith(posixpath.splitext(last)[1]):
                under = posixpath.join(folder.removesuffix("**"), "**", rest.removeprefix("**/"))
                narrowed.append(f"{sign}{under}")
    return narrowed


def _expanded(glob: str) -> list[str]:
    """Write out a glob's first braces, which .gitignore patterns lack: `*.{ts,tsx}`."""
    if braces := re.fullmatch(r"(.*?)\{([^{}]*)\}(.*)", glob):
        return [f"{braces[1]}{each.strip()}{braces[3]}" for each in braces[2].split(",")]
    return [glob]
