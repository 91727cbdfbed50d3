"""Patterns for rules about commands: never run one, run one in place of another, or run one."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product, takewhile

from pinbench.instructions import wording
from pinbench.instructions.patterns.clauses import NOT, RULED_OUT, Clause, Draft, edit_of, run
from pinbench.instructions.patterns.phrases import OCCASION, SPAN, SPANS
from pinbench.instructions.patterns.project import LANGUAGES, TASK_RUNNERS, languages_using
from pinbench.rules.shell import Words, names, program_of, read_script

INSTEAD = r",? (?:instead of|rather than|over|(?:and )?(?:not|never))(?: \w+ing| use| run)?"
BARE = r"(?: (?:the|a|an|any|bare|raw|plain|direct|inline|new|old|legacy|deprecated))*"

_MANAGERS = {"npm", "pnpm", "yarn", "bun"}, {"uv", "pip", "poetry", "pipenv", "pdm"}
_NEEDS_A_TASK = {
    *(*TASK_RUNNERS, *_MANAGERS[0], "cargo", "go", "git", "uv", "turbo", "nx", "python", "node"),
    *("gradle", "gradlew", "mvn", "mvnw", "docker", "dotnet", "bash", "sh"),
}
_LAUNCHERS = {
    **dict.fromkeys(("uv run", "poetry run", "pdm run"), LANGUAGES["python"].programs.split()),
    **dict.fromkeys(("pnpm exec", "npx", "bunx"), ("tsc", "eslint", "jest", "vitest")),
    "bundle exec": LANGUAGES["ruby"].programs.split(),
}
_SAME_OPTIONS = {
    "git add": ("-A --all", "-f --force", "-u --update", "-p --patch", "-i --interactive"),
    "git commit": ("-n --no-verify", "-a --all", "-s --signoff", "-S --gpg-sign"),
    "git push": ("-f --force", "-d --delete", "-u --set-upstream"),
    "git rebase": ("-i --interactive",),
    **dict.fromkeys(("git clean", "git checkout", "git tag"), ("-f --force",)),
    "git branch": ("-d --delete", "-f --force"),
    "rm": ("-r -R --recursive", "-f --force"),
    "sed": ("-i --in-place",),
    "pip install": ("-U --upgrade", "-e --editable", "-r --requirement"),
    **dict.fromkeys(("npm install", "pnpm add"), ("-g --global", "-D --save-dev")),
    **dict.fromkeys(("docker compose down", "docker-compose down"), ("-v --volumes",)),
    **dict.fromkeys(("cargo build", "cargo test", "cargo run"), ("-r --release",)),
    **dict.fromkeys(("jest", "vitest"), ("-u --update --updateSnapshot",)),
}
"""By command: the spellings of each option that has several."""
_ONLY_LOOKS = {
    "git stash": ("list", "show"),
    "git tag": ("-l", "--list"),
    "git worktree": ("list",),
    "git config": ("--get*", "get", "-l", "--list", "list"),
}
"""By command: the forms that change nothing, and so stay allowed when it is forbidden."""
_PLACEHOLDER = re.compile(r"<[^<>]*>|\[[^][]*\]|\{[^{}]*\}|\.\.\.(?<!/\.\.\.)|\u2026")
_CHECKER = re.compile(r"lint|fmt|format|prett|check|clippy|test|rubocop|ruff|mypy|pyright|vet|tsc")
_FIRMLY = r"(?:(?:always|must|should|make sure to|be sure to|remember to|ensure you) )*"
_RUN = rf"{_FIRMLY}(?:re-?)?(?:run|execute)"
_ENSURE = rf"{_FIRMLY}(?:(?:ensure|make sure|verify)(?: that)? )?"
_PASSES = r"(?: (?:must |should )?(?:pass(?:es)?|succeeds?))"
_DEADLINES = {"commit": "git commit", "push": "git push", "pull-request": "gh pr create"}
_WHOLE_SUITE = re.compile(r"(?i)\b(?:all|entire|whole|full|bare|specific|single|without|watch)\b")
_SAME_AS_ALL = re.compile(
    r"(?i)shortcut|runs all\b|combined|equivalent|alternatively|all at once|or (?:simply|just)"
    r"|in one (?:command|go|step)"
)


def never_ran(clause: Clause) -> Iterator[Draft]:
    """Propose for "Never run `git stash`"."""
    verb = r"(?: (?:use|using|run|running|execute|call|invoke|do))?(?: or \w+)?:?"
    found = clause.match(rf"{NOT}{verb}{BARE} ({SPANS})(?: commands?| syntax)?(?:: .*)?")
    found = found or clause.match(rf"({SPANS}) {RULED_OUT}")
    commands = _forbidden(clause, found[1]) if found else []
    # Under a heading about releases, a ban on `npm publish` is still a ban on each use of it.
    if all(map(OCCASION.search, commands)):
        clause = replace(clause, is_for_an_occasion=False)
    if commands and _is_general(clause):
        yield never(commands, f"never {commands[0]}") | {"unless": _allowed(clause, commands)}


def never(commands: list[str], name: str) -> Draft:
    """Return a check that none of these commands ran."""
    task, has_option, _ = commands[0].partition(" -")
    return {
        "name": name,
        "kind": "never-ran",
        "command": commands,
        "follows": [run(task if has_option else "git status")],
        "breaks": [run(commands[0].replace(" *", " origin").replace("*", ""))],
    }


def instead(clause: Clause) -> Iterator[Draft]:
    """Propose for "Use `pnpm`, not `npm`" and for "Use `uv` for all dependencies"."""
    use = r"(?:(?:always|only|must) )*(?:use|prefer|run)(?: only)?"
    purpose = r"(?: (?:for|as|to \w+) (?:\w+ ){0,3}(?:packages?|dependenc\w+|everything)[\w ]*?)"
    aim = r"(?: (?:for|as|to)(?: (?!if\b|when\b|in\b|on\b|that\b)[\w/-]+){1,5}?)?"
    if not _is_general(clause):
        return
    if found := clause.match(rf"(?:{use} )?({SPANS}){aim}{INSTEAD}{BARE} ({SPANS}){aim}"):
        right = [
            shlex.join(own) for each in clause.quoted(found[1]) for own in _parsed(clause, each)[:1]
        ]
        if right and (wrong := _forbidden(clause, found[2], right)):
            more = (e for e in _allowed(clause, wrong) if not names(right, [tuple(e.split())]))
            yield _in_place_of([*_spellings(right), *more], wrong)
    elif found := clause.match(rf"(?:{use} (?=. )|(?:always|only) use )({SPAN}){purpose}?"):
        name = clause.spelled(found[1])
        others = next((sorted(group - {name}) for group in _MANAGERS if name in group), [])
        installs = [f"{other} {verb}" for other in others for verb in ("install", "add")]
        if wrong := not_prescribed(clause, installs):
            yield _in_place_of([name], wrong) | {"name": f"only {name}"}


def with_option(clause: Clause) -> Iterator[Draft]:
    """Propose for "Always use `cargo update --precise`" and "Always pass `--frozen`"."""
    target = rf"(?: (?:to|with|when (?:running|using|calling)) ({SPAN}|tests))?"
    found = clause.match(rf"always (?:use|pass|include|add)(?: the)? ({SPAN})(?: flag)?{target}")
    if not found or not _is_general(clause):
        return
    given = clause.spelled(found[1])
    if not given.startswith("-"):
        # "Always use `git push --force-with-lease`" is about forcing, not about each push.
        text = "" if found[2] or given.startswith("git ") else given
    elif found[2] == "tests":
        text = f"{LANGUAGES[clause.main_languages[0]].test_commands[0]} {given}"
    elif found[2]:
        text = f"{clause.spelled(found[2])} {given}"
    else:
        text = next((span for span in clause.spans if f" {given}" in span), "")
    for words in _parsed(clause, text)[:1] if "*" not in text else ():
        base = shlex.join(takewhile(lambda word: not word.startswith("-"), words))
        options = [word for word in words if word.startswith("-")]
        right = _spellings([f"{base} {shlex.join(options)}"])
        if len(options) == 1 and not_prescribed(clause, [base], right):
            yield _in_place_of(right, [base]) | {"name": f"{base} with {options[0]}"}


def signed_off(clause: Clause) -> Iterator[Draft]:
    """Propose for "Sign off each commit"."""
    how = rf"(?: (?:with|using) {SPAN}| \({SPAN}\))?"
    said = rf"{_FIRMLY}sign[- ]off (?:on )?(?:\w+ )?commits?|(?:all )?commits must be signed[- ]off"
    if clause.match(f"(?:{said}){how}") and _is_general(clause):
        draft = _in_place_of(_spellings(["git commit -s"]), ["git commit"])
        yield draft | {"name": "commit signed off"}


def ran(clause: Clause) -> Iterator[Draft]:
    """Propose for "Run `make lint` before you commit", also where a heading gives the time."""
    what = r"(?:(?!(?:if|when|for|on|in)\b)[\w,'-]+:? ){0,9}?"
    then = r"(?: and (?:fix|correct|make sure|ensure|verify|resolve|address) .*)?"
    found = clause.match(rf"{_RUN}:? {what}\(?({SPANS})\)?{then}")
    if clause.time and not found:
        found = clause.match(rf"{_ENSURE}({SPANS}){_PASSES}?")
        found = found or clause.match(rf"(?:format|lint|test|check|verify):? {what}({SPANS})")
        found = found or clause.match(rf"{_FIRMLY}use ({SPANS})")
    if not found or clause.time == "start" or clause.is_for_an_occasion:
        return
    commands = [each for span in clause.quoted(found[1]) for each in _essence(clause, span)]
    if not commands or not (clause.time or _is_standing_order(clause, commands)):
        return
    # In a section on one topic, "after changes" means changes to that, unless it is for a checker.
    if clause.time == "changes" and not clause.folders and not all(map(_CHECKER.search, commands)):
        commands = commands if len(clause.project.topics(clause.written.sections)) < 2 else []
    is_choice = re.search(r" or |/", found[1])
    for group in [commands] if is_choice and commands else [[each] for each in commands]:
        languages = clause.among(languages_using(program_of(tuple(shlex.split(group[0])))))
        yield from _required(clause, [*group, *_shortcuts(clause)], group[0], languages)


def ran_tests(clause: Clause) -> Iterator[Draft]:
    """Propose for "Run the tests after you change code", which names no command."""
    tests = r"(?:(?:the|all|relevant|affected|unit|full) )*(?:tests|test suite)(?: and \w+)?"
    found = clause.match(rf"{_RUN} {tests}|{_ENSURE}{tests}{_PASSES}")
    if not found or any(map(clause.project.is_command, clause.spans)):
        return
    if clause.time not in ("", "start") and not clause.is_for_an_occasion:
        known = [each for name in clause.main_languages for each in LANGUAGES[name].test_commands]
        given = (each for p in clause.project.prescribed for each in _essence(clause, p.text))
        own = [each for each in given if re.search(r"test|\bci\b|check$|verify", each)]
        runners = [f"{runner} ** *test*" for runner in TASK_RUNNERS]
        commands = [*known, *(each for each in own if each != "npm ci"), *runners]
        yield from _required(clause, commands, "tests", clause.main_languages)


def not_prescribed(clause: Clause, commands: list[str], but: Sequence[str] = ()) -> list[str]:
    """Drop each command that the file asks for in another place, unless it is run as `but`."""
    written, first = clause.written, clause.written.rule.line
    own = range(first, first + written.document.count("\n", written.start, written.end) + 1)
    return [each for each in commands if not clause.project.prescribes(each, but, own)]


def _allowed(clause: Clause, forbidden: list[str]) -> list[str]:
    """Return what stays allowed: `git stash list`, or `uv run python` if bare `python` is not."""
    found, written = _looks(forbidden), clause.written
    is_bare = re.search(r"(?i)\b(?:bare|raw|plain|directly|system|global)\b", clause.whole)
    for (launcher, programs), command in product(_LAUNCHERS.items(), forbidden):
        program, tool = program_of(tuple(command.split())), launcher.split()[0]
        # To start a package manager through another one is still to use it.
        if program not in programs or program in _MANAGERS[1]:
            continue
        rest = r"\b" if is_bare or program == "python" else rf"(?: \w+)?(?:`| {program}\b)"
        if re.search(rf"\b{tool}{rest}", written.document if is_bare else written.rule.text):
            found.append(f"{launcher} ** {re.sub(r'^python3?', 'python*', command)}")
    return list(dict.fromkeys(found))


def _looks(commands: list[str]) -> list[str]:
    return [f"{each} {form}" for each in commands for form in _ONLY_LOOKS.get(each, ())]


def _is_general(clause: Clause) -> bool:
    return not (clause.time or clause.folders or clause.is_for_an_occasion)


def _is_standing_order(clause: Clause, commands: list[str]) -> bool:
    """Whether a "Run `x`" that gives no time is an order for each change, and not a how-to."""
    is_firm = re.match(r"(?i)always|must", clause.text) and not clause.written.before
    title = "".join(clause.written.sections[-1:])
    is_style = re.search(r"(?i)style|convention|standards", title) and clause.code != "tests"
    is_how_to = " to " in clause.whole.removeprefix(clause.text)
    return bool(is_firm or is_style) and not is_how_to and all(map(_CHECKER.search, commands))


def _required(
    clause: Clause, commands: list[str], name: str, languages: list[str]
) -> Iterator[Draft]:
    """Yield a check that one of these commands ran after the last edit of code, and in time."""
    when, deadline = replace(clause, code="").files(languages), _DEADLINES.get(clause.time)
    if clause.folders and not all(each.endswith("/") for each in clause.folders):
        when = [*clause.folders]
    if edit := edit_of(when):
        example = run(commands[0].replace("** ", "").replace("[tT]", "t").replace("*", ""))
        then = [run(deadline)] if deadline else []
        yield {
            "name": f"{name} before {clause.time}" if deadline else f"{name} after changes",
            "kind": "ran",
            "command": list(dict.fromkeys(commands)),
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


def _parsed(clause: Clause, span: str) -> list[Words]:
    """Return the commands in a code span as they are written, up to any placeholder."""
    if not clause.is_command(span):
        return []
    script = read_script(_PLACEHOLDER.split(span.removeprefix("$ "))[0])
    return [each.layers[0] for each in script.commands if each.words and script.is_whole]


def _forbidden(clause: Clause, listed: str, but: Sequence[str] = ()) -> list[str]:
    """Return the commands of a list that are forbidden however they go on."""
    spans = [span for span in clause.quoted(listed) if not re.search(r"[|<>&;$]|^\w+=", span)]
    spans = [span for span in spans if span not in clause.excepted]
    commands = [shlex.join(words) for span in spans for words in _parsed(clause, span)]
    # A rule against running the whole suite allows the same command with a file's name after it.
    if _WHOLE_SUITE.search(f"{clause.written.body} {clause.written.after}"):
        commands = [each for each in commands if "test" not in each or but]
    harmless = [*but, *_looks(commands)]
    return not_prescribed(clause, _spellings(not_prescribed(clause, commands, harmless)), harmless)


def _spellings(commands: list[str]) -> list[str]:
    """Return commands, and then each with its options spelled in the other ways."""
    found = list(commands)
    for command in commands:
        task = next((each for each in _SAME_OPTIONS if command.startswith(f"{each} ")), "")
        groups = [each.split() for each in _SAME_OPTIONS.get(task, ())]
        words = [
            each
            for word in shlex.split(command)
            for each in (
                [f"-{c}" for c in word[1:]] if re.fullmatch(r"-[A-Za-z]+", word) else [word]
            )
        ]
        ways = product(*(next((g for g in groups if word in g), [word]) for word in words))
        found += (shlex.join(way) for way in islice(ways, 8) if [*way] != words)
    return list(dict.fromkeys(found))


def _essence(clause: Clause, span: str) -> list[str]:
    """Return a span's commands without the wrappers, options and paths that an agent may vary."""
    if not clause.is_command(span) or "|" in span:
        return []
    found = []
    for command in read_script(_PLACEHOLDER.sub("", span.removeprefix("$ "))).commands:
        if command.words and command.program != "cd":
            program, *rest = command.words
            tasks = [*takewhile(lambda word: re.fullmatch(r"[\w:][\w:-]*", word), rest)]
            is_too_short = posixpath.basename(program) in _NEEDS_A_TASK and tasks in ([], ["run"])
            found.append(shlex.join([program, *(rest if is_too_short else tasks)]))
    return found


def _shortcuts(clause: Clause) -> list[str]:
    """Return the commands that the rule's section offers in place of all its others."""
    section = clause.project.sections.get("".join(clause.written.sections[-1:]))
    lines = filter(_SAME_AS_ALL.search, section.text.splitlines() if section else [])
    scripts = (
        _essence(clause, span[2]) for line in lines for span in wording.CODE_SPAN.finditer(line)
    )
    return [script[0] for script in scripts if len(script) == 1]
