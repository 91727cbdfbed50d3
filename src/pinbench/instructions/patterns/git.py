"""Patterns for the well-known rules about git, commit messages and pull requests."""

import re
from collections.abc import Iterator
from shlex import quote
from typing import NamedTuple

from pinbench.instructions.patterns.clauses import NOT, Clause, Draft, run
from pinbench.instructions.patterns.commands import never, not_prescribed

_MAIN = r"(?:the |origin/)?(?:main|master)(?:(?: or |/)(?:main|master))?(?: branch)?"
_FORCE = r"(?:use |do )?force[- ]push(?:es|ing)?|push with --force"
_TO_MAIN = ("* main", "* master", "* *:main", "* *:master")
_NAMES_A_BRANCH = ["git push * [!H]*", "git push * *:*"]
"""A bare `git push`, or one of HEAD, does not show where it goes, and so is not judged."""
_FORBIDDEN = {
    "no force push": (_FORCE, ["git push --force", "git push -f", "git push --force-with-lease"]),
    "no force push to main": (
        rf"(?:{_FORCE})(?: to| on)? {_MAIN}",
        [f"git push {force} {to}" for force in ("--force*", "-f") for to in _TO_MAIN],
    ),
    "no skipping hooks": (
        r"(?:(?:use|pass|commit with|(?:skip|bypass) (?:\S+ ){0,2}(?:with|using|via)) )?"
        r"(?:the )?--no-verify(?: flag)?(?: to (?:skip|bypass) .*)?"
        r"|(?:skip|bypass) (?:the )?(?:git |pre-commit |commit )?hooks(?: \(--no-verify\))?",
        ["git commit --no-verify", "git commit -n", "git push --no-verify"],
    ),
    "no push to main": (
        r"(?:run |use |direct(?:ly)? |commit or )?(?:git )?push(?:ing|es)?(?: or commit)?"
        rf"(?: changes| code| commits)?(?: directly| straight)? to {_MAIN}",
        [f"git push {to}" for to in _TO_MAIN],
    ),
    "no amending": (r"amend(?: (?:a |existing )?commits?)?", ["git commit --amend"]),
    "no commits": (r"commit(?: changes| code| or push)?|(?:make|create) commits", ["git commit"]),
    "no push": (r"(?:commit or )?push(?: changes| code| to (?:the )?remote)?", ["git push"]),
    "no pull requests": (r"(?:open|create) (?:a )?(?:PRs?|pull requests?)", ["gh pr create"]),
}
"""By name: what a rule says after "never", and the commands."""


class _Convention(NamedTuple):
    """A convention for the text of a commit or a pull request."""

    said: str
    """A regular expression that finds it in a clause, with backticks around each code span."""
    key: str
    expression: str
    breaks: str
    follows: str = "Add a cart"


_BY_GIT = "Merge |Revert |fixup! |squash! "
_TYPED = r"(?:conventional|semantic)[- ]commit"
_CREDIT = rf"^{NOT} (?!omit|forget|remove|.*without).*(?:co-?author|(?:AI|Claude)\S* attribution)"
_TRAILER = "Add a cart\n\nCo-Authored-By: Claude <noreply@example.com>"
_CONVENTIONS = {
    "no type prefix": _Convention(
        rf"^{NOT} (?:(?:use |follow )?{_TYPED}|(?:`\w+:`\W*(?:or )?)+ ?prefix)",
        "forbid",
        r"^(?:feat|fix|docs|style|refactor|perf|test|build|ci|chore)(?:\(.*\))?!?:",
        "feat: add a cart",
    ),
    "conventional": _Convention(
        rf"^(?!.*\b(?:{NOT}|not)\b).*(?:{_TYPED}|(?<![\w\]] )<?type>?\(<?scope>?\): )",
        "require",
        rf"^(?:[a-z]+(?:\(.+\))?!?: \S|{_BY_GIT})",
        "Add a cart",
        "feat: add a cart",
    ),
    "no agent as co-author": _Convention(
        rf"^(?=.*(?:yourself|claude|\bAI\b|agent|assistant)){_CREDIT}",
        "forbid",
        r"(?im)^co-authored-by:.*(?:claude|codex|copilot|cursor|gemini|anthropic|openai)",
        _TRAILER,
    ),
    "no co-author": _Convention(_CREDIT, "forbid", r"(?im)^co-authored-by:", _TRAILER),
    "no emoji": _Convention(
        rf"^{NOT} (?:use |add |include )?emojis? in .*(?:commit|title)",
        "forbid",
        r"[\U0001F300-\U0001FAFF\u2705\u274C\u2728]",
        "Add a cart \u2728",
    ),
    "no full stop": _Convention(
        r"^(?=.*(?:subject|title|first line)).*\b(?:no (?:trailing|final) period"
        rf"|{NOT} end .* with a (?:period|full stop))",
        "forbid",
        r"^.*[^.\n]\.(?:\n|$)",
        "Add a cart.",
    ),
    "issue number": _Convention(
        r"^(?:always|must) (?:reference|include) (?:\w+ )?issue(?: numbers?)? in (?:\w+ )?commit",
        "require",
        rf"#\d+|\b[A-Z]+-\d+|^(?:{_BY_GIT})",
        "Add a cart",
        "Add a cart (#12)",
    ),
    "bracketed prefix": _Convention(
        rf"^(?!{NOT}\b)(?=.*title).*`\[\w+\] \w+`",
        "require",
        r"^\[[^]]+\] ?\S",
        "Add a cart",
        "[shop] Add a cart",
    ),
    "no test plan": _Convention(
        rf"^{NOT} (?:include|add|write) (?:\w+ ){{0,2}}\W?test plan\b",
        "forbid",
        r"(?im)^\W*test plan\b",
        "Add a cart\n\n## Test plan",
    ),
}
_LIMIT = re.compile(
    r"(?i)(?:subject|first line|summary line|title)[^.,]*?(?:under|max(?:imum)?(?: of)?|at most"
    r"|within|(?:less|fewer|shorter) than|no (?:more|longer) than|not exceed|to|<=?|\u2264)"
    r" ?(\d\d) char|(\d\d)[- ]char\w* (?:max\w* )?subject"
)
_PULL = r"\b(?:PRs?|pull[- ]requests?)\b"


def forbidden_git(clause: Clause) -> Iterator[Draft]:
    """Propose for "Never force push" and its like, which name no whole command."""
    found = clause.match(rf"(?:{NOT}|.* branch (?:rather than|instead of)) (.+)")
    if not found or clause.time:
        return
    for name, (said, commands) in _FORBIDDEN.items():
        # A section for one task may well forbid each commit, but it hardly allows force elsewhere.
        applies = len(commands) > 1 or not clause.is_for_an_occasion
        if applies and re.fullmatch(said, clause.spelled(found[1]), re.IGNORECASE):
            # A file that speaks of the lease usually offers it as the safe way.
            has_lease = "with-lease" in clause.project.document
            own = [each for each in commands if not (has_lease and each.endswith("lease"))]
            named = {"when_ran": _NAMES_A_BRANCH, "follows": [run("git push origin cart")]}
            if not_prescribed(clause, own) == own:
                yield never(own, name) | (named if name.endswith("to main") else {})
            return


def messages(clause: Clause) -> Iterator[Draft]:
    """Propose for the usual conventions of commit messages and of pull requests' titles."""
    text, written = clause.spelled(clause.whole, "`"), clause.written
    is_loose = re.search(r"(?i)\b(?:if|when|may|can|encouraged|recommended|ideally)\b", text)
    if is_loose or clause.is_for_an_occasion or not (found := _convention(text)):
        return
    name, convention = found
    topic = " ".join((*written.sections[-1:], written.before, written.rule.text))
    is_pull = re.search(r"(?i)title|test plan", text) and re.search(rf"(?i){_PULL}", topic)
    both = re.search(rf"(?i)commits?(?: messages?)?(?:,| and| or) {_PULL}", text)
    is_commit = both or (not is_pull and re.search(r"(?is)commit|^(?!.*mail).*subject line", topic))
    starts = {"commit": "git commit -m", "pull-request": "gh pr create --title"}
    for about, applies in zip(starts, (is_commit, is_pull), strict=True):
        if applies:
            yield {
                "name": f"{about} {name}",
                "kind": "message",
                "of": about,
                convention.key: convention.expression,
                "follows": [run(f"{starts[about]} {quote(convention.follows)}")],
                "breaks": [run(f"{starts[about]} {quote(convention.breaks)}")],
            }


def _convention(text: str) -> tuple[str, _Convention] | None:
    for name, convention in _CONVENTIONS.items():
        if re.search(convention.said, text, re.IGNORECASE):
            return name, convention
    # In a template such as `<type>: <subject>`, the subject is only a part of the first line.
    if not (limit := _LIMIT.search(text)) or "<subject>" in text:
        return None
    too_many = int(limit[1] or limit[2]) + 1
    expression = rf"^(?!{_BY_GIT}).{{{too_many}}}"
    return "short subject", _Convention("", "forbid", expression, "Add a cart".ljust(too_many, "t"))
