# ruff: noqa: E501
"""Patterns for rules about commands: never run one, run one in place of another, or at some time."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from pinbench.rules import wording
from pinbench.rules.patterns.clauses import NOT, SPAN, SPANS, Clause, Draft
from pinbench.rules.patterns.examples import edit_of, run
from pinbench.rules.patterns.languages import LANGUAGES, PROGRAMS, TASK_RUNNERS, languages_using
from pinbench.rules.shell import Words, program_of, read_script

INSTEAD = r"(?:,? (?:instead of|rather than|over)|,? (?:and )?(?:not|never))(?: \w+ing| use| run)?"
BARE = r"(?: (?:the|a|an|any|bare|raw|plain|direct|new))*"

_MANAGERS = {"npm", "pnpm", "yarn", "bun"}, {"uv", "pip", "poetry", "conda", "pipenv", "pdm"}
_PLACEHOLDER = re.compile(r"<[^<>]*>|\[[^][]*\]|\{[^{}]*\}|\.\.\.(?<!/\.\.\.)|\u2026")
_NEEDS_A_TASK = {*TASK_RUNNERS, *_MANAGERS[0], "cargo", "go", "git", "uv", "turbo", "nx", "python"}
_NEEDS_A_TASK |= {"gradlew", "gradle", "mvn", "mvnw", "node", "docker", "dotnet", "bash", "sh"}
_CHECKER = re.compile(r"lint|fmt|format|prett|check|clippy|test|rubocop|ruff|mypy|pyright|vet|tsc")
_RUN = r"(?:(?:always|must|should|make sure to|be sure to|remember to|ensure you) )*(?:re-?)?(?:run|execute)"
_DEADLINES = {"commit": "git commit", "push": "git push", "pull-request": "gh pr create"}
_SAME_AS_ALL = re.compile(
    r"(?i)shortcut|all (?:of )?the (?:\w+ ){0,2}above|combined|equivalent|alternatively|all at once"
    r"|in one (?:command|go|step)|or (?:simply|just)"
)


def never_ran(clause: Clause) -> Iterator[Draft]:
    """Propose for "Never run `git stash`"."""
    verb = r"(?: (?:use|using|run|running|execute|call|invoke|do))?(?: or \w+)?:?"
    found = clause.match(rf"{NOT}{verb}{BARE} ({SPANS})(?: commands?| syntax)?(?:: .*)?")
    found = found or clause.match(
        rf"({SPANS}) (?:is|are) (?:\w+ly )?(?:forbidden|banned|prohibited|not allowed)"
    )
    if not found or clause.time or clause.folders or clause.is_for_an_occasion:
        return
    if commands := _forbidden(clause, found[1]):
        yield never(commands)


def never(commands: list[str], name: str = "") -> Draft:
    """Return a check that none of these commands ran."""
    breaks = commands[0].replace("** ", "").replace("*", "")
    harmless = breaks.partition(" -")[0] if " -" in breaks else "git status"
    return {
        "name": name or f"never {commands[0]}",
        "kind": "never-ran",
        "command": commands,
        "follows": [run(harmless)],
        "breaks": [run(breaks)],
    }


def instead(clause: Clause) -> Iterator[Draft]:
    """Propose for "Use `pnpm`, not `npm`" and for "Use `uv` for all dependencies"."""
    use = r"(?:(?:always|only|must) )*(?:use|prefer|run)(?: only)?"
    purpose = r"(?: (?:for|as|to manage) (?:\w+ ){0,3}(?:packages?|dependenc\w+|everything)[\w ]*?)"
    if clause.time or clause.folders or clause.is_for_an_occasion:
        return
    if found := clause.match(rf"(?:{use} )?({SPANS}){purpose}?{INSTEAD}{BARE} ({SPANS}){purpose}?"):
        right = [
            shlex.join(words) for each in clause.quoted(found[1]) for words in _parsed(each)[:1]
        ]
        if right and (wrong := _forbidden(clause, found[2], right)):
            yield _in_place_of(right, wrong)
    elif found := clause.match(rf"{use} ({SPAN}){purpose}") or clause.match(
        rf"(?:always|only) use ({SPAN})"
    ):
        name = clause.spelled(found[1])
        others = next((sorted(group - {name, "conda"}) for group in _MANAGERS if name in group), [])
        if wrong := allowed_nowhere(
            clause, [f"{m} {verb}" for m in others for verb in ("install", "add")]
        ):
            yield _in_place_of([name], wrong)


def with_option(clause: Clause) -> Iterator[Draft]:
    """Propose for "Always use `cargo update --precise`" and "Always pass `--frozen`"."""
    target = rf"(?: (?:to|with|when (?:running|using|calling)) ({SPAN}|tests))?"
    found = clause.match(
        rf"always (?:use|pass|include|add)(?: the)? ({SPAN})(?: flag| option)?{target}"
    )
    if not found or clause.time or clause.is_for_an_occasion:
        return
    given = clause.spelled(found[1])
    if not given.startswith("-"):
        candidates = [] if found[2] else [given]
    elif found[2] == "tests":
        runner = LANGUAGES[clause.among([])[0]].test_commands.split()[0].replace("+", " ")
        candidates = [] if "*" in runner else [f"{runner} {given}"]
    elif found[2]:
        candidates = [f"{clause.spelled(found[2])} {given}"]
    else:
        candidates = [span for span in clause.spans if f" {given}" in span]
    for words in (each for text in candidates[:1] for each in _parsed(text)[:1]):
        base = [*takewhile(lambda word: not word.startswith("-"), words)]
        options = [word for word in words if word.startswith("-")]
        if len(options) == 1 and (given.startswith("-") or base[0] != "git"):
            wrong = allowed_nowhere(clause, [shlex.join(base)], but=[shlex.join([*base, *options])])
            if wrong:
                draft = _in_place_of([shlex.join([*base, *options])], wrong)
                yield draft | {"name": f"{wrong[0]} with {options[0]}"}


def ran(clause: Clause) -> Iterator[Draft]:
    """Propose for "Run `make lint` before you commit", also where a heading gives the time."""
    what = r"(?:(?:(?!if|when|for|on|in)[\w,'-]+ ){0,8}?[\w-]+(?::| with| via| using)? )??"
    found = clause.match(
        rf"{_RUN}:? {what}\(?({SPANS})\)?(?: and (?:fix|make sure|ensure|verify|resolve|address) .*)?"
    )
    if clause.time and not found:
        passes = r"(?: (?:must |should )?(?:pass(?:es)?|succeeds?))"
        found = clause.match(rf"(?:(?:ensure|make sure|verify)(?: that)? )?({SPANS}){passes}?")
        found = found or clause.match(
            rf"(?:format|lint|test|check|verify|type-?check){what[:-2]}? ?({SPANS})"
        )
    if not found or clause.time == "start" or clause.is_for_an_occasion:
        return
    scripts = [_required(each) for each in clause.quoted(found[1])]
    if not clause.time:
        is_firm = re.match(r"(?i)always|must", clause.text) and not clause.written.before
        is_style = re.search(
            r"(?i)style|convention|standards", "".join(clause.written.sections[-1:])
        )
        if (
            not (is_firm or is_style)
            or clause.text != clause.whole
            or not all(_CHECKER.search(" ".join(s)) for s in scripts)
        ):
            return
    commands = [command for script in scripts for command in script]
    is_choice = re.search(r" or |/", found[1])
    for group in [commands] if is_choice and commands else [[each] for each in commands]:
        yield from required(clause, [*group, *_shortcuts(clause, group)], group[0])


def ran_tests(clause: Clause) -> Iterator[Draft]:
    """Propose for "Run the tests after you change code", which names no command."""
    tests = r"(?: (?:the|all|relevant|affected|unit|full))* (?:tests|test suite)(?: and \w+)?"
    if (
        clause.match(_RUN + tests)
        and clause.time not in ("", "start")
        and not clause.is_for_an_occasion
    ):
        known = " ".join(LANGUAGES[name].test_commands for name in clause.among([])).split()
        given = (
            each
            for p in clause.project.prescribed
            if "test" in p.text
            for each in _required(p.text)
        )
        own = [each for each in given if "test" in each]
        runners = [f"{runner} ** *test*" for runner in TASK_RUNNERS[:3]]
        commands = [*(each.replace("+", " ") for each in known), *own, *runners]
        yield from required(clause, list(dict.fromkeys(commands)), "tests")


def required(clause: Clause, commands: list[str], name: str) -> Iterator[Draft]:
    """Yield a check that one of these commands ran after the last edit of code, and in time."""
    program = program_of(tuple(shlex.split(commands[0])))
    languages = clause.among(languages_using(program) if name != "tests" else [])
    when = replace(clause, code="").files(languages)
    if not (edit := edit_of(when)):
        return
    example = run(commands[0].replace("** ", "").replace("*", ""))
    deadline = _DEADLINES.get(clause.time)
    then = [run(deadline)] if deadline else []
    yield {
        "name": f"{name} before {clause.time}" if deadline else f"{name} after changes",
        "kind": "ran",
        "command": commands,
        "when": when,
        "before": deadline,
        "after_last_edit": bool(clause.time),
        "follows": [edit, example, *then],
        "breaks": [edit, *then],
    }


def _in_place_of(right: list[str], wrong: list[str]) -> Draft:
    return {
        "name": f"{right[0]} not {wrong[0]}",
        "kind": "instead",
        "command": right,
        "instead_of": wrong,
        "follows": [run(right[0])],
        "breaks": [run(wrong[0])],
    }


def is_command(span: str) -> bool:
    """Whether a code span starts with a well-known program, or with the path of a script."""
    first = re.sub(r"^(?:\$ |\w+=\S* )+", "", span).partition(" ")[0]
    is_script = re.fullmatch(
        r"(?:\./|(?:\./)?(?:bin|scripts?|tools|hack|vendor/bin)/)[\w./-]*\w", first
    )
    return bool(is_script) or (program_of((first,)) in PROGRAMS and "/" not in first)


def _parsed(span: str) -> list[Words]:
    """Return the commands in a code span as they are written, up to any placeholder."""
    if not is_command(span):
        return []
    script = read_script(_PLACEHOLDER.split(span.removeprefix("$ "))[0])
    return [each.layers[0] for each in script.commands if each.words and script.is_whole]


def _forbidden(clause: Clause, listed: str, but: Sequence[str] = ()) -> list[str]:
    """Return the commands of a list, but for those that the file asks for elsewhere."""
    spans = [span for span in clause.quoted(listed) if not re.search(r"[|<>&;$]|^\w+=", span)]
    commands = [shlex.join(words) for span in spans for words in _parsed(span)]
    return allowed_nowhere(clause, commands, but)


def allowed_nowhere(clause: Clause, commands: list[str], but: Sequence[str] = ()) -> list[str]:
    """Drop each command that the file prescribes in another place, unless it is run as `but`."""
    written = clause.written
    own = range(
        written.rule.line,
        written.rule.line + written.document.count("\n", written.start, written.end) + 1,
    )
    return [each for each in commands if not clause.project.prescribes(each, but, own)]


def _required(span: str) -> list[str]:
    """Return the commands of a span without wrappers, options and paths, which an agent may vary."""
    if not is_command(span) or "|" in span:
        return []
    found = []
    for command in read_script(_PLACEHOLDER.sub("", span.removeprefix("$ "))).commands:
        if not command.words or command.program in ("cd", "source"):
            continue
        program, *rest = command.words
        tasks = [*takewhile(lambda word: re.fullmatch(r"[\w:][\w:-]*", word), rest)]
        if posixpath.basename(program) in _NEEDS_A_TASK and tasks in ([], ["run"]):
            tasks = rest
        found.append(shlex.join([program, *tasks]))
    return found


def _shortcuts(clause: Clause, commands: list[str]) -> list[str]:
    """Return the commands that the rule's section offers in place of all its others."""
    section = clause.project.sections.get("".join(clause.written.sections[-1:]))
    lines = section.text.splitlines() if section else []
    spans = (
        span[2]
        for line in lines
        if _SAME_AS_ALL.search(line)
        for span in wording.CODE_SPAN.finditer(line)
    )
    offered = [script[0] for script in map(_required, spans) if len(script) == 1]
    return [each for each in offered if each not in commands]
