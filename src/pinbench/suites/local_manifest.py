"""The format of bench.local.json, and choosing which of a task's files to restore for grading.

The format is that of WrongStack's bench, whose JSON files people bring unchanged.
"""

import difflib
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from pinbench.harness.trees import within
from pinbench.mining.languages.node import scripts_of
from pinbench.spec.fields import matcher
from pinbench.spec.folder import Folder
from pinbench.spec.problems import MistakeError, Problems, shown
from pinbench.spec.scenario import DEFAULT_EXCLUSIONS, Marker, TraceEval
from pinbench.spec.text import decoded, in_words, parse_json, read_text
from pinbench.suites.transcripts import source_fault


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Give it a value.")
    if "\0" in text:
        raise ValueError("holds a NUL. Take it out.")
    return text


def _with_slashes(path: str) -> str:
    # JSON reads the \t of "src\test" as a tab.
    if re.search(r"[\x00-\x1f]", path):
        raise ValueError(f"{shown(path)} has a control character. Separate folders with /.")
    return path.replace("\\", "/")


Text = Annotated[str, AfterValidator(_not_blank)]
PathText = Annotated[Text, AfterValidator(_with_slashes)]
"""A path with / between folders, even if it was written on Windows."""
Positive = Annotated[float, Field(ge=1, le=2**40)]


class Lenient(BaseModel):
    """A base for WrongStack's JSON files: unknown keys are ignored unless they look misspelt."""

    model_config = ConfigDict(
        alias_generator=to_camel, frozen=True, strict=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = {each.alias or name for name, each in cls.model_fields.items()}
            absent = {key.lower(): key for key in known - given.keys()}
            for key in given.keys() - known:
                for near in difflib.get_close_matches(key[:100].lower(), absent, 1, cutoff=0.85):
                    raise ValueError(f"has {shown(key)}. Did you mean {shown(absent[near])}?")
        return given


L = TypeVar("L", bound=Lenient)


def read_json(path: Path, model: type[L], subject: str) -> L:
    """Read a JSON file into a model, or refuse it with a list of all its problems."""
    problems = Problems()
    try:
        if not path.is_file():
            raise MistakeError("is not a file. Check the path.")
        return model.model_validate(parse_json(read_text(path)))
    except MistakeError as mistake:
        problems.add(str(path), mistake.line, str(mistake))
    except ValidationError as error:
        for detail in error.errors():
            problems.add(str(path), 0, in_words(detail))
    problems.refuse_if_any(subject)
    raise AssertionError("a problem was recorded")


class _Source(Lenient):
    session: str = Field(alias="sessionId", min_length=1)
    transcript_path: PathText = Field(exclude=True)
    sha256: Annotated[str, AfterValidator(str.lower)]
    first_event: int = Field(alias="eventStart", ge=0)
    last_event: int = Field(alias="eventEnd", ge=0)


class _Retrieval(Lenient):
    contains: Marker
    tools: list[str] = Field(alias="toolNames", default_factory=list)


class _Recall(Lenient):
    input_contains: list[Marker] = Field(min_length=1)
    tools: list[str] = Field(alias="toolNames", default_factory=list)


class TraceCase(Lenient):
    """A task's `traceEval`: what the agent should read and edit, as `mine transcript` drafts it."""

    source: _Source
    retrieval: list[_Retrieval] = Field(min_length=1)
    intent: _Recall = Field(alias="recall")

    def checked(self, home: Path) -> TraceEval:
        """Check that the transcript is the one recorded, and return the case for a scenario."""
        case = TraceEval.model_validate(self.model_dump())
        if problem := source_fault(home / self.source.transcript_path, case.source):
            raise MistakeError(f"traceEval.source: {problem}")
        return case


def _inside(path: str) -> str:
    plain = posixpath.normpath(path)
    if re.match(r"/|[A-Za-z]:/|\.\.(/|$)", plain):
        raise ValueError(f"{shown(path)} leads out of the project. Write a path inside it.")
    return plain


ProjectPath = Annotated[PathText, AfterValidator(_inside)]


class Grader(Lenient):
    """A task's grading command. It runs on the agent's final files, and exit code 0 passes."""

    type: Literal["command"]
    command: Text
    args: list[str] = Field(default_factory=list)
    shell: bool = True
    timeout_ms: Positive | None = None
    max_buffer_bytes: Positive = 10 * 2**20
    env: dict[str, str] = Field(default_factory=dict)


class Assertion(Lenient):
    """A check of one file's presence or content, made after the grading command."""

    type: Literal["file_exists", "file_not_exists", "file_contains", "file_not_contains"]
    path: ProjectPath
    text: str | None = None

    @model_validator(mode="after")
    def _has_its_text(self) -> Self:
        if self.type.endswith("contains") and not self.text:
            raise ValueError(f"{self.type} needs the `text` to look for.")
        return self


class Task(Lenient):
    """One task of bench.local.json. Its folders are relative to that file."""

    id: Text
    prompt: Text
    template_dir: PathText
    template_exclude: list[str] = Field(default_factory=list)
    grader: Grader | None = None
    assertions: list[Assertion] = Field(default_factory=list)
    trace_eval: TraceCase | None = None
    protect: list[ProjectPath] | None = None
    """pinbench's own: the files and folders to put back before grading. By default, the tests."""
    solution_dir: PathText | None = None
    """pinbench's own: the files that a right solution writes."""

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if self.grader is None and not self.assertions:
            raise ValueError("nothing grades it. Give it a `grader`, or some `assertions`.")
        return self


class Manifest(Lenient):
    """The content of bench.local.json."""

    name: str | None = None
    tasks: list[Task] = Field(min_length=1)


_PACKAGE = "package.json"
_TESTS = (
    *("tests/", "/test/", "__tests__/", "__snapshots__/", "testdata/", "**/src/test/"),
    *("test.*", "tests.*", "test_*", "*_test.*", "*-test.*", "test-*.*js", "*.test.*"),
    *("*.spec.*", "*_spec.rb", "*Test.java", "conftest.py", "pytest.ini"),
    *("jest.config.*", "vitest.config.*", ".mocharc.*"),
)
_RUNNERS = re.compile(r"pytest|unittest|nose2|tox|jest|vitest|mocha|ava|rspec|bats|phpunit|ctest")
_TEST_ARGUMENT = re.compile(r"(--)?test(:\S+)?")
_INTERPRETERS = re.compile(r"(ba|z)?sh|node|python[\d.]*|tsx|ts-node|deno|bun|ruby|perl|php")
_CHECKER = re.compile(r"(?i)(^|[/_.-])(tests?|checks?|checker|verify|grader?)[/_.-]")
"""The names of grading scripts. Any other script may be the program that the agent is to fix."""


def protection_of(
    task: Task, seed: Folder, solution: Folder | None
) -> tuple[list[str], dict[str, str]]:
    """Choose what to restore before grading: the task's `protect`, or else the grader's tests.

    Return their paths, and by name the scripts of package.json that the grader runs.
    Tests that the task requires the agent to change are left out.
    """
    if task.protect is not None or task.grader is None:
        return task.protect or [], {}
    scripts: dict[str, str] = {}
    line = " ".join([task.grader.command, *task.grader.args])
    commands = list(_commands(line, _scripts(seed), scripts))
    files = {
        path
        for path in seed.entries
        if _is_file(seed, path) and set(path.split("/")).isdisjoint(DEFAULT_EXCLUSIONS)
    }
    is_test = matcher(_TESTS)
    started = {path for words in commands for path in _started(words) if path in files}
    paths = {path for path in started if is_test(path) or _CHECKER.search(path)}
    if paths or any(map(_runs_tests, commands)):
        paths.update(filter(is_test, files))

    if _asks_to_edit_tests(task.prompt):
        paths = {path for path in paths if not is_test(path)}
    demanded = list(_to_change(task, seed))
    paths = {p for p in paths if not within(p, demanded)}
    if _PACKAGE in demanded:
        scripts = {}
    if solution:
        paths -= {p for p in paths if _is_file(solution, p) and solution.read(p) != seed.read(p)}
        solved = _scripts(solution)
        scripts = {name: text for name, text in scripts.items() if solved.get(name, text) == text}
    return sorted(paths), scripts


def _commands(line: str, scripts: dict[str, str], used: dict[str, str]) -> Iterator[list[str]]:
    """Yield the words of each command in a shell line, following package scripts into `used`."""
    for command in re.split(r"[;&|()\n]+", line):
        words = re.findall(r"[^\s\"']+", re.sub(r"^\s*(\w+=\S*\s+)*", "", command))
        yield words
        if words and words[0] in ("npm", "pnpm", "yarn", "bun"):
            for name in (word for word in words[1:] if word in scripts and word not in used):
                used[name] = scripts[name]
                yield from _commands(scripts[name], scripts, used)


def _started(words: list[str]) -> Iterator[str]:
    """Yield the files that a command may run: its program, and what follows an interpreter."""
    is_interpreted = False
    for place, word in enumerate(words):
        if place == 0 or is_interpreted:
            yield posixpath.normpath(word.removeprefix("/workspace/"))
        is_interpreted = is_interpreted or bool(_INTERPRETERS.fullmatch(posixpath.basename(word)))


def _runs_tests(words: list[str]) -> bool:
    if words and words[0] in ("grep", "test", "[", "diff", "cmp", "cat", "ls", "echo"):
        return False
    is_runner = any(_RUNNERS.fullmatch(posixpath.basename(word)) for word in words)
    return is_runner or words == ["make", "check"] or any(map(_TEST_ARGUMENT.fullmatch, words[1:]))


def _asks_to_edit_tests(prompt: str) -> bool:
    """Whether a prompt says "update the tests" or the like. "Fix the tests" means the code."""
    return any(
        re.search(r"\b(update|rewrite|adjust|edit) ((the|its|their|all|existing) )*tests?\b", each)
        and not re.search(r"\b(not|never|no|without|avoid|cannot)\b|n['\u2019]t\b", each)
        for each in re.split(r"\.\s", " ".join(prompt.lower().split()))
    )


def _to_change(task: Task, seed: Folder) -> Iterator[str]:
    """Yield the fixture's paths that an assertion requires the agent to change or remove."""
    for assertion in task.assertions:
        if assertion.type == "file_not_exists":
            yield assertion.path
        elif assertion.text and _is_file(seed, assertion.path):
            is_there = assertion.text.encode() in seed.read(assertion.path)
            if is_there != (assertion.type == "file_contains"):
                yield assertion.path


def _is_file(folder: Folder, path: str) -> bool:
    return path in folder.entries and folder.entries[path].kind in ("file", "executable")


def _scripts(folder: Folder) -> dict[str, str]:
    return scripts_of(decoded(folder.read(_PACKAGE))) if _is_file(folder, _PACKAGE) else {}
