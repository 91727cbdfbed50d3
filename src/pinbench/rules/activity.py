"""What an agent did, read from its traces.

This covers each tool call with its result, the files that a shell command reads and writes as far
as its words show, and the totals that test runners print.
"""

import hashlib
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from pinbench.agents.stream import CUT
from pinbench.rules.shell import SHELLS, Command, names, program_of, read_script
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.store.records import DamagedError
from pinbench.store.runs import StoredRun
from pinbench.store.trace import TraceEvent

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
NO_RUN = frozenset({"--help", "--version", "--collect-only", "--list", "--listTests"})
_REFUSED = re.compile(
    r"<tool_use_error>|The user doesn't want|PreToolUse:|Permission (to use|for this)"
    r"|Command blocked by PreToolUse|exec_command failed for|failed to parse function arguments"
    r"|.{0,200}\b(rejected by user|aborted by user|requires? approval|haven't granted it)"
)
_MISSING = re.compile(r"([^\s'\u2018]+)['\u2019]?(?: for reading)?: No such file")


@dataclass
class Act:
    """One tool call of the agent with its result, or the agent's closing message."""

    step: int
    event: TraceEvent
    result: TraceEvent | None = None
    commands: list[Command] = field(default_factory=list)
    is_whole: bool = True
    line: int = 0
    """The event's number in its step's trace, from 1."""

    @property
    def was_refused(self) -> bool:
        """Whether the user, a hook or a permission rule stopped the call before it began."""
        return self.failed and bool(_REFUSED.match(self.output))

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.failed

    @property
    def output(self) -> str:
        return _COLOUR.sub("", self.result.text) if self.result else ""

    @property
    def only_looks(self) -> bool:
        if self.event.action == "shell":
            return only_looks(self.commands)
        return self.event.action in ("read", "web", "skill")

    def reads(self, path: str) -> bool:
        if self.event.action == "read" and not self.failed:
            searched = "pattern" in self.event.details
            named = self.event.details.get("path") if searched else self.event.text
            return isinstance(named, str) and _leads_to(named, path)
        if not (readers := [each for each in self.commands if reads(each, path)]):
            return False
        # `cat` fails for one missing file, and still prints the others.
        if missing := _MISSING.findall(self.output):
            return not any(_leads_to(each, path) for each in missing)
        return any(each.succeeded is not False for each in readers)

    def writes(self, path: str) -> bool:
        if self.event.action == "edit":
            return not self.failed and _leads_to(self.event.text, path)
        return any(writes(each, path) for each in self.commands)

    def passed(self, command: Command, among: Sequence[Command] = ()) -> bool | None:
        """Whether a command passed, by its exit status or, if a pipe hid that, its test totals.

        `among` are all the commands of this call that may have printed one.
        """
        if command.succeeded is not None:
            return command.succeeded
        if len({*self._results}) < 2:
            return self.summary
        if len(among) == len(self._results) and len({each.words[:2] for each in among}) == 1:
            return next(r for each, r in zip(among, self._results, strict=True) if each is command)
        others = (each for each in self.commands if each is not command)
        return False if only_looks(others) else None

    @property
    def summary(self) -> bool | None:
        """Whether all tests passed, if a test runner's summary is in the output."""
        return all(self._results) if self._results else None

    @property
    def ends_in_failure(self) -> bool:
        """Whether the last run of tests in the output failed."""
        return self._results[-1:] == [False]

    def runs(self, command: Command, patterns: Sequence[str]) -> bool:
        """Whether this command of the call matches a pattern, and really ran something."""
        if NO_RUN.intersection(command.words) or not names(patterns, command.spellings):
            return False
        if self._results:
            return True
        never_began = _NOT_STARTED.search(self.output) and not command.succeeded
        return not (never_began or _NO_TESTS.search(self.output))

    @cached_property
    def _results(self) -> list[bool]:
        return results_in(self.output, self.event.text)


@dataclass(frozen=True)
class Activity:
    """Everything that the agent did in a run's finished steps, as the traces show it."""

    acts: Sequence[Act]
    has_tools: bool
    """Whether the agent reports its tool calls. If not, a missing call proves nothing."""

    @property
    def is_whole(self) -> bool:
        return self.has_tools and all(act.is_whole for act in self.acts)


def activity_of(traces: Iterable[Sequence[TraceEvent]]) -> Activity:
    """Build a run's activity from the trace of each step, in order."""
    steps = list(traces)
    # The reference agent lists its writes, but has no session and gets no results.
    has_tools = all(any(e.kind in ("context", "tool-result") for e in each) for each in steps)
    acts = [act for step, trace in enumerate(steps, 1) for act in acts_of(step, trace)]
    return Activity(acts, has_tools and bool(steps))


def acts_of(step: int, trace: Iterable[TraceEvent], also: Sequence[str] = ("final",)) -> list[Act]:
    """Return a step's tool calls with their results, and its events of the kinds in `also`."""
    acts: list[Act] = []
    waiting: dict[str | None, list[Act]] = {}
    for line, event in enumerate(trace, 1):
        if event.kind == "tool-call" or event.kind in also:
            acts.append(Act(step, event, line=line))
        if event.kind == "tool-call":
            waiting.setdefault(event.call_id, []).append(acts[-1])
        elif event.kind == "tool-result":
            for act in waiting.pop(event.call_id, ()):
                act.result = event
        elif event.kind in ("approval", "final"):
            # Some agents number their calls anew in each session.
            waiting = {}
    for act in acts:
        if act.event.action == "shell":
            _read_commands(act)
    return acts


def traces_of(run: StoredRun) -> Iterator[list[TraceEvent]]:
    """Yield the trace of each finished step, after checking it against its stored hash."""
    for step in run.steps:
        path = run.folder / "attempts" / str(step.snapshot.attempt) / "trace.jsonl"
        content = path.read_bytes() if path.is_file() else b""
        if step.work.files.get(path.name) not in (None, hashlib.sha256(content).hexdigest()):
            raise DamagedError(path, "it is missing, or does not match its hash in end.json")
        lines = content.split(b"\n")[:-1] if path.name in step.work.files else []
        yield [TraceEvent.model_validate_json(line) for line in lines]


def moved_from(folder: str | None, trace: Sequence[TraceEvent]) -> Sequence[TraceEvent]:
    """Return the trace of a project that was mounted at `folder`, as if it were at /workspace."""
    if folder in (None, WORKSPACE):
        return trace
    named = re.compile(rf"(?<![\w./-]){re.escape(folder or '')}(?![\w.-])")
    return [event.model_copy(update={"text": named.sub(WORKSPACE, event.text)}) for event in trace]


def _read_commands(act: Act) -> None:
    text, details = act.event.text, act.event.details
    if isinstance(arguments := details.get("args"), list):
        text = f"{text} {shlex.join(map(str, arguments))}"
    is_open = details.get("run_in_background") or details.get("exit_unknown")
    has_ended = act.result is not None and not is_open
    folder = cwd if isinstance(cwd := details.get("cwd"), str) and cwd != WORKSPACE else ""
    script = read_script(text, not act.failed if has_ended else None, folder)
    act.commands, act.is_whole = script.commands, script.is_whole and not CUT.search(text)


_VIEWERS = frozenset({"cat", "head", "tail", "less", "more", "nl", "bat", "sed", "awk", "jq"})
_GREPS = frozenset({"grep", "egrep", "rg", "ag"})
_LOOKS = _VIEWERS | _GREPS | {"ls", "find", "fd", "tree", "wc", "stat", "file", "which", "diff"}
_GIT_LOOKS = frozenset({"status", "diff", "log", "show", "grep", "ls-files", "blame"})
_IDLE = SHELLS | {"cd", "echo", "printf", "pwd", "true", "sort", "uniq", "cut", "tr"}
_WRITE_ALL = frozenset({"rm", "tee", "truncate", "unlink"})
_WRITE_LAST = frozenset({"cp", "mv", "install", "ln", "rsync"})
_INTERPRETERS = frozenset({"python", "node", "perl", "ruby", "tsx", "deno", "bun", "ed"})
_WRITERS = _WRITE_ALL | _WRITE_LAST | _INTERPRETERS | {"patch", "apply_patch"}
_WRITING_CODE = re.compile(r"write(?:File|_text|_bytes)|appendFile|open\([^\n]*['\">][wa>]b?['\"]")
_WRITTEN = re.compile(
    r"""(?:write|append)File\w*\(\s*['"]([^'"]+)['"]\s*,|open\(['"]([^'"]+)['"],\s*['"][wa]"""
    r"""|Path\(['"]([^'"]+)['"]\)\.write_"""
)
_IMPORT = re.compile(r"""\b(?:import|from|require)[ (]*\\?['"][^'"]*['"]""")
_UNKNOWN = re.compile(r"\{\}$|\$\w+$|\$\{\w+\}$|\$\(.*\)$|`.*`$", re.DOTALL)
_BRACES = re.compile(r"(?<!\$)\{([^{}\s]*,[^{}\s]*)\}")
_NAMES_ONLY = re.compile(r"-[a-zA-Z]*[lLcq][a-zA-Z]*$|--(count|quiet|files-with.*)$")
_ROOT = re.compile(
    r"\$\((?:git rev-parse --show-toplevel|pwd)\)|\$\{?(?:PWD|CLAUDE_PROJECT_DIR)\b\}?"
)
_MOST_WORDS = 200
_REWRITING = frozenset({"--write", "--fix", "--in-place"})


def only_looks(commands: Iterable[Command]) -> bool:
    """Whether the commands change nothing, and run none of the project's code."""
    return all(
        (is_search(each) or each.program in _IDLE)
        and not _edits_in_place(each)
        and all(target.startswith("/dev/") for target in each.writes)
        for each in commands
    )


def is_search(command: Command) -> bool:
    if command.program == "git":
        return git_verb(command) in _GIT_LOOKS
    return command.program in _LOOKS and "-delete" not in command.words


def reads(command: Command, path: str) -> bool:
    """Whether the command prints from this file by name. Searching a folder does not count."""
    named = [*command.reads]
    if command.program in _VIEWERS and not _edits_in_place(command):
        named += operands(command)
    elif command.program in _GREPS and not any(map(_NAMES_ONLY.match, command.words[1:])):
        named += operands(command)[1:]
    elif command.program == "git" and git_verb(command) == "show":
        named += [word.partition(":")[2] for word in operands(command)]
    return any(_leads_to(word, path, command.folder) for word in named)


def folder_of(command: Command) -> str:
    """Return the absolute folder that a command runs in, as far as its `cd` or `git -C` shows."""
    words = command.words
    given = words[2] if command.program == "git" and words[1:2] == ("-C",) and words[2:] else ""
    folder = _ROOT.sub(".", posixpath.join(command.folder, given))
    return posixpath.normpath(posixpath.join(WORKSPACE, folder))


def is_in_project(command: Command) -> bool:
    """Whether a command is known to run in the project."""
    folder = folder_of(command)
    return f"{folder}/".startswith(f"{WORKSPACE}/") and not re.search(r"[$`~]", folder)


def may_write(command: Command) -> bool:
    """Whether `writes` can be true of this command for some path. It is much quicker."""
    program = program_of(command.words)
    if command.writes or program in _WRITERS or _edits_in_place(command):
        return True
    return git_verb(command) in ("apply", "am", "rm", "mv", "restore", "checkout")


def may_read(command: Command, path: str) -> bool:
    """Whether the command may read this file, through a variable, xargs or inline code."""
    if program_of(command.words) in _INTERPRETERS:
        code = _IMPORT.sub("", _code(command))
        return posixpath.basename(path) in code and bool(re.search(r"\bread|\bopen\(", code))
    is_viewer = command.program in _VIEWERS and not _edits_in_place(command)
    return is_viewer and _takes_unnamed_files(command)


def writes(command: Command, path: str) -> bool:
    """Whether the command could be what changed this file, which is known to have changed."""
    program, given = program_of(command.words), operands(command)
    named, verb = [*_expanded(command, command.writes)], git_verb(command)
    if _edits_in_place(command) and _takes_unnamed_files(command):
        return True
    if program in _WRITE_LAST and given:
        *sources, into = given
        if _leads_to(into, path, command.folder):
            return True
        named += [posixpath.join(into, posixpath.basename(each)) for each in sources]
        named += [into] if _may_become(into, sources) else []
        named += sources if program == "mv" else []
    elif program in _WRITE_ALL or _edits_in_place(command) or _git_writes(verb, command):
        named += given
    if any(_leads_to(word, path, command.folder, or_above=True) for word in named):
        return True
    code, name = _code(command), posixpath.basename(path)
    if program in ("patch", "apply_patch") or verb in ("apply", "am"):
        return name in code or not (command.given or program == "apply_patch")
    if program not in _INTERPRETERS or not (calls := _WRITING_CODE.findall(code)):
        return False
    if len(targets := _WRITTEN.findall(code)) >= len(calls):
        return any(_leads_to("".join(each), path, command.folder) for each in targets)
    return name in _IMPORT.sub("", code)


def edited_by(command: Command) -> list[str]:
    """Return the words that may be files which `sed -i`, `perl -i` or inline code rewrites."""
    if command.program in ("sed", "perl") and _edits_in_place(command):
        return operands(command)
    is_code = program_of(command.words) in _INTERPRETERS
    return ["".join(each) for each in _WRITTEN.findall(_code(command))] if is_code else []


def is_grep(command: Command) -> bool:
    return command.program in _GREPS


def sets_aside(command: Command, paths: Iterable[str]) -> bool:
    """Whether the command is a `git stash` that removes the changes to one of these files."""
    if not (words := _stash_words(command)):
        return False
    verb, *named = [*words[1:]] or ["push"]
    if "--" in command.words:
        named = [*command.words[command.words.index("--") + 1 :]]
    elif verb != "push":
        return verb == "save" or "-m" in command.words
    elif "-m" in command.words:
        named = named[1:]
    held = (
        _leads_to(word, path, command.folder, or_above=True) for path in paths for word in named
    )
    return not named or any(held)


def brings_back(command: Command) -> bool:
    return _stash_words(command)[1:2] in (["pop"], ["apply"])


def _leads_to(word: str, path: str, folder: str = "", *, or_above: bool = False) -> bool:
    """Whether a word of a command names a path, or a folder that holds it.

    A trace does not say where a shell stood, so a relative word may start in any folder.
    """
    if not word:
        return False
    word = posixpath.normpath(posixpath.join(folder, word))
    whole = posixpath.join(WORKSPACE, path)
    if not word.startswith("/"):
        word = re.sub(r"^(\.\.?(/|$))+", "", word)
        if not word:
            return or_above and not path.startswith("/")
    wanted, parts = word.split("/"), whole.split("/")
    ends = range(len(wanted), len(parts) + 1) if or_above else [len(parts)]
    return any(
        end >= len(wanted)
        and all(
            part == pattern or (part and fnmatchcase(part, pattern))
            for part, pattern in zip(parts[end - len(wanted) : end], wanted, strict=True)
        )
        for end in ends
    )


def git_verb(command: Command) -> str:
    """Return the subcommand of a git command, or "" for any other program."""
    if command.program != "git":
        return ""
    pairs = zip(command.words, command.words[1:], strict=False)
    return next((w for before, w in pairs if w[:1] != "-" and before not in ("-C", "-c")), "")


def operands(command: Command) -> list[str]:
    """Return a command's arguments that are not options, with braces and loops expanded."""
    return [*_expanded(command, (word for word in command.words[1:] if word[:1] != "-"))]


def _expanded(command: Command, words: Iterable[str]) -> Iterator[str]:
    """Expand braces and loop variables in a command's words, as a shell would."""
    for word in words:
        forms = [word]
        for name, values in command.loops.items():
            variable = re.compile(rf"\${re.escape(name)}\b|\$\{{{re.escape(name)}\}}")
            if variable.search(word) and values:
                forms = [v.join(variable.split(form)) for form in forms for v in values]
                del forms[_MOST_WORDS:]
        for form in forms:
            found = _BRACES.search(form)
            parts = found[1].split(",") if found else []
            yield from [form.replace(found[0], part, 1) for part in parts] if found else [form]


def _takes_unnamed_files(command: Command) -> bool:
    is_fed = any(program_of(layer) == "xargs" for layer in command.layers)
    return is_fed or any(map(_UNKNOWN.match, operands(command)))


def _may_become(into: str, sources: Iterable[str]) -> bool:
    """Whether `cp` or `mv` may create a folder named `into`, and not just put files into it."""
    is_there = into.endswith(("/", ".")) or into == WORKSPACE
    return not is_there and any("." not in posixpath.basename(each) for each in sources)


def _code(command: Command) -> str:
    return " ".join([*command.words[1:], command.given])


def _stash_words(command: Command) -> list[str]:
    words = operands(command) if git_verb(command) == "stash" else []
    return words[words.index("stash") :] if words else []


def _git_writes(verb: str, command: Command) -> bool:
    if {"--staged", "--cached"} & {*command.words} and "--worktree" not in command.words:
        return False
    return verb in ("rm", "mv", "restore") or (verb == "checkout" and "--" in command.words)


def _edits_in_place(command: Command) -> bool:
    words, is_editor = command.words[1:], command.program in ("sed", "perl")
    if is_editor and any(re.match(r"-[a-z0-9E]*i", word) for word in words):
        return True
    return not _REWRITING.isdisjoint(words)


_COUNT = r"\d+ [a-z]+(?: [a-z]+)?"
_COUNTS = re.compile(
    r"[\s=]*((?:Tests|Test Files|Test Suites):?\s+|test result: \w+\. )?"
    rf"({_COUNT}(?:(?:[,;]| \|) {_COUNT})*)(?: \(.*\)|;? (?:finished )?(in) \d.*)?[\s=]*$"
)
_NODE = re.compile(r"[#\u2139] (tests|suites|pass|fail|cancelled|skipped|todo) (\d+)\s*$")
_BAD_COUNT = re.compile(r"\b[1-9]\d* (?:failed|failing|errors?|fail|cancelled)\b")
_GOOD_COUNT = re.compile(r"\b[1-9]\d* (?:passed|passing|pass)\b|^(?!.*\b0 pass\b).*\b0 fail\b")
_OK = re.compile(r"OK( \(.*\))?$|ok\s+\S+\s+[\d(]")
_FAILURE = re.compile(r"\s*not ok \d(?!.*# TODO)|(--- )?FAIL(ED)?\b|\u2716 failing tests")
_TYPE_ERROR = re.compile(r"error TS\d+")
_LONGEST_LINE = 300

# A program, a folder or a file of tests was not there.
_NOT_STARTED = re.compile(
    r"(command |\d: \S+: )not found|Missing script|No module named pytest|can't cd to"
    r"|cd: .*: No such file|Could not read package\.json|^Could not find '"
    r"|file or directory not found",
    re.MULTILINE,
)
_NO_TESTS = re.compile(
    r"^[#\u2139] tests 0$|^[\s=]*no tests ran|^Ran 0 tests|^No test(s| files) found", re.MULTILINE
)


def results_in(output: str, typed: str) -> list[bool]:
    """Return whether each run of tests in the output passed, ignoring lines echoed from `typed`.

    A runner's totals overrule the lines above them, where a test's name or log may say anything.
    """
    results: list[bool] = []
    has_failure = False
    for text, is_totals in _passages(output, typed):
        is_bad = bool(_BAD_COUNT.search(text))
        if is_totals and (is_bad or _GOOD_COUNT.search(text)):
            results.append(not is_bad)
            has_failure = False
        elif results[-1:] == [False]:
            # Node lists the failures again, below its totals.
            continue
        elif _TYPE_ERROR.search(text):
            results.append(False)
        elif _OK.match(text) and not results:
            results.append(True)
        else:
            has_failure |= bool(_FAILURE.match(text))
    return [*results, False] if has_failure else results


def _passages(output: str, typed: str) -> Iterator[tuple[str, bool]]:
    """Yield each output line and whether it is a test total. One run's totals are joined."""
    totals: dict[str, str] = {}
    for line in (each[:_LONGEST_LINE] for each in output.splitlines()):
        if line.strip() and line.strip() in typed:
            continue
        kind, counts = _counts(line)
        if totals and (not counts or kind in totals):
            yield ", ".join(totals.values()), True
            totals = {}
        if counts:
            totals[kind] = counts
        else:
            yield line, False
    if totals:
        yield ", ".join(totals.values()), True


def _counts(line: str) -> tuple[str, str]:
    """Return the kind of a line of test totals and its counts, or ("", "") for any other line."""
    if found := _NODE.match(line):
        return found[1], f"{found[2]} {found[1]}"
    if found := _COUNTS.match(line):
        return found[3] or found[1] or found[2].split()[1], found[2]
    return "", ""
