# ruff: noqa: E501
"""Patterns for the well-known rules about git, commit messages and pull requests."""

import re
from collections.abc import Iterator
from shlex import quote

from pinbench.rules.patterns.clauses import NOT, SPAN, Clause, Draft
from pinbench.rules.patterns.commands import allowed_nowhere, never
from pinbench.rules.patterns.examples import run

_MAIN = r"(?:the )?(?:main|master)(?:(?: or |/)(?:main|master))?(?: branch)?"
_FORBIDDEN = {
    "no force push": (
        r"(?:use |do )?(?:force[- ]push(?:es|ing)?|push (?:with )?--force)",
        ["git push --force", "git push -f"],
    ),
    "no skipping hooks": (
        r"(?:(?:use|pass|commit with|(?:skip|bypass) (?:\S+ ){0,2}(?:with|using|via)) )?(?:the )?--no-verify"
        r"(?: flag)?(?: when committing| to (?:skip|bypass) .*)?"
        r"|(?:skip|bypass) (?:the )?(?:git |pre-commit |commit )?hooks(?: \(--no-verify\))?",
        ["git commit --no-verify", "git commit -n", "git push --no-verify"],
    ),
    "no amending": (r"amend(?: (?:a |existing )?commits?)?", ["git commit --amend"]),
    "no push to main": (
        rf"(?:commit (?:or|and) )?push(?:ing|es)?(?: or commit)?(?: directly)? to {_MAIN}",
        ["git push * main", "git push * master", "git push * *:main", "git push * *:master"],
    ),
    "no commits": (
        r"(?:commit(?: changes| code)?|(?:make|create) (?:git )?commits)(?: or push)?",
        ["git commit"],
    ),
    "no push": (r"(?:commit or )?push(?: changes| code| to (?:the )?remote)?", ["git push"]),
    "no pull requests": (r"(?:open|create) (?:a )?(?:PRs?|pull requests?)", ["gh pr create"]),
}
_TYPES = "feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert"
_BY_GIT = "Merge |Revert |fixup! |squash! "
EMOJI = r"[\U0001F300-\U0001FAFF\u2705\u274C\u2728\u26A0]"


def forbidden_git(clause: Clause) -> Iterator[Draft]:
    """Propose for "Never force push" and its like, which name no whole command."""
    found = clause.match(rf"{NOT} (.+)")
    for name, (said, commands) in _FORBIDDEN.items():
        if (
            not found
            or clause.time
            or not re.fullmatch(said, clause.spelled(found[1]), re.IGNORECASE)
        ):
            continue
        is_narrow = len(commands) > 1 or not clause.is_for_an_occasion
        if is_narrow and allowed_nowhere(clause, commands) == commands:
            example = {"breaks": [run("git push origin main")]} if "main" in name else {}
            yield never(commands, name) | example


def messages(clause: Clause) -> Iterator[Draft]:
    """Propose for the usual conventions of commit messages and of pull requests' titles."""
    text = clause.spelled(re.sub(rf"({SPAN})", r"`\1`", clause.whole))
    topic = " ".join(
        (*clause.written.sections[-1:], clause.written.before, clause.written.rule.text)
    )
    if clause.is_for_an_occasion or re.search(
        r"(?i)\b(?:if|when|may|can|encouraged|recommended)\b", text
    ):
        return
    pull = r"(?i)\b(?:PRs?|pull requests?)\b"
    is_title = re.search(rf"{pull}[- ]titles?", text) or (
        re.search(pull, topic) and re.search(r"(?i)\btitle", text)
    )
    about = "pull-request" if is_title else "commit"
    if not (is_title or re.search(r"(?i)commit", topic)):
        return
    is_negative = re.match(rf"(?i){NOT}\b", text)
    if re.search(r"(?i)conventional[- ]commit", text):
        if is_negative and re.match(rf"(?i){NOT} (?:use |follow )?conventional", text):
            yield _message(
                about,
                "no type prefix",
                "forbid",
                rf"^(?:{_TYPES})(?:\(.*\))?!?:",
                "Add a",
                "feat: a",
            )
        elif not re.search(rf"(?i)\b(?:{NOT}|not)\b", text):
            shape = rf"^(?:[a-z]+(?:\(.+\))?!?: \S|{_BY_GIT})"
            yield _message(about, "conventional", "require", shape, "feat: add a", "Add a")
    elif is_negative and re.match(rf"(?i){NOT} (?:`\w+:`\W*(?:or )?)+ ?prefix", text):
        yield _message(
            about, "no type prefix", "forbid", rf"^(?:{_TYPES})(?:\(.*\))?!?:", "Add a", "feat: a"
        )
    elif is_negative and re.search(
        r"(?i)co-?author|(?:AI|Claude)\S* attribution|generated with", text
    ):
        is_agent = re.search(r"(?i)yourself|claude|\bAI\b|agent|assistant", text)
        who = r".*(?:claude|codex|copilot|cursor|gemini|anthropic|openai)" if is_agent else ""
        trailer = "Add a\n\nCo-Authored-By: Claude <noreply@example.com>"
        yield _message(
            about, "no co-author", "forbid", rf"(?im)^co-authored-by:{who}", "Add a", trailer
        )
    elif re.match(rf"(?i){NOT} (?:use |add |include )?emojis?(?:$| in .*(?:commit|title))", text):
        if re.search(r"(?i)commit|title", f"{text} {''.join(clause.written.sections[-1:])}"):
            yield _message(about, "no emoji", "forbid", EMOJI, "Add a", "Add a \u2728")
    elif limit := _subject_limit(text):
        yield _message(
            about, "short subject", "forbid", rf"^.{{{limit + 1}}}", "Add a", "a" * (limit + 1)
        )
    elif re.match(
        r"(?i)(?:always|must) (?:reference|include|mention) (?:the |an )?issue(?: numbers?)? in (?:the |every )?commit",
        text,
    ):
        yield _message(
            about, "issue number", "require", r"#\d+|\b[A-Z]+-\d+", "Add a (#12)", "Add a"
        )
    elif is_title and re.search(r"`\[\w+\] \w+`", text) and not is_negative:
        yield _message(
            about, "bracketed prefix", "require", r"^\[[^]]+\] ?\S", "[core] Add a", "Add a"
        )


def _subject_limit(text: str) -> int | None:
    subject = r"subject|first line|summary line|title|header"
    bound = (
        r"under|max(?:imum)?(?: of)?|at most|within|less than|no (?:more|longer) than|<=?|\u2264"
    )
    found = re.search(rf"(?i)(?:{subject})[^.]*?(?:{bound}) ?(\d\d) char", text)
    return int(found[1]) if found else None


def _message(about: str, name: str, key: str, expression: str, follows: str, breaks: str) -> Draft:
    start = "git commit -m" if about == "commit" else "gh pr create --title"
    return {
        "name": f"{about} {name}",
        "kind": "message",
        "of": about,
        key: expression,
        "follows": [run(f"{start} {quote(follows)}")],
        "breaks": [run(f"{start} {quote(breaks)}")],
    }
