"""Turning a model's untrusted draft of a check into a proposal, or saying why it is dropped."""

import json
import re
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from pinbench.errors import RefusedError
from pinbench.rules.editing import can_be_stored
from pinbench.rules.judge import tells_examples_apart
from pinbench.spec.checks import ABOUT_THE_RULE, ProjectRule, RuleText
from pinbench.spec.fields import matcher
from pinbench.spec.rules_file import rules_in
from pinbench.spec.text import as_text

_CPU_SECONDS = 2
_LINE = 2000
_PATH = 200
_STRETCH = 40
"""So many repeats of one piece bring out an expression that takes exponential time."""
_PLAIN = ("a", " ", "1", "A", "ab ", "a.", "a/", "a_", "a-", "a, ", "a\n", "(", '"', "\t")
_LONGEST_DRAFT = 10_000


class DroppedError(Exception):
    """A draft cannot be used. The message completes "It was dropped, since ..."."""


def vetted(draft: Mapping[str, Any], rule: RuleText, model: str) -> ProjectRule:
    """Return a draft as an unconfirmed proposal for its rule, or raise DroppedError."""
    keys = {k: v for k, v in draft.items() if k not in ABOUT_THE_RULE and v is not None}
    examples = {name: keys.pop(name, None) for name in ("follows", "breaks")}
    if not all(examples.values()):
        raise DroppedError("it lacks an example")
    name = "-".join(re.findall(r"[a-z0-9]+", as_text(draft.get("name")).lower()))[:56]
    keys["name"] = name.rstrip("-") or f"rule-{rule.fingerprint[:6]}"
    text = json.dumps({**keys, "proposal": {"by": model, **examples}})
    if len(text) > _LONGEST_DRAFT:
        raise DroppedError("it is too long")
    own = json.dumps({name: getattr(rule, name) for name in RuleText.model_fields})
    with _time_limit():
        try:
            (check,) = rules_in(f'{{"format": 1, "checks": [{text[:-1]}, "rule": {own}}}]}}').checks
        except RefusedError as error:
            first = str(error).split("\n")[1].partition(": ")[2].removeprefix("checks.")
            raise DroppedError(f"it is no valid check ({first})") from None
        if check.kind == "command":
            raise DroppedError("it would run a command")
        if not tells_examples_apart(check):
            raise DroppedError("it does not tell its two examples apart")
        _try_on_plain_lines(check)
    if not can_be_stored(check):
        raise DroppedError("a rules file cannot hold its text")
    return check


@contextmanager
def _time_limit() -> Iterator[None]:
    """Limit the processor's time, which does not depend on how busy the machine is."""

    def give_up(*_: object) -> None:
        raise DroppedError("one of its patterns takes too long on plain lines")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _try_on_plain_lines(check: ProjectRule) -> None:
    """Search long, repetitive lines with each of a check's expressions and file patterns."""
    assert check.proposal
    given = check.model_dump()
    globs = [*check.when, *given.get("files", ()), *given.get("then", ())]
    matches = matcher([*globs, *(check.forbid if check.kind == "paths" else ())])
    for unit in ("a", "a/", "a."):
        matches(unit * (_PATH // len(unit)) + "!")
    actions = [*check.proposal.follows, *check.proposal.breaks]
    examples = [text[:_PATH] for each in actions for text in (*each.lines, each.run) if text]
    has_expressions = check.kind in ("pattern", "message")
    for key in ("forbid", "unless", "require") if has_expressions else ():
        if expression := given.get(key):
            own = list(dict.fromkeys(re.findall(r"\w", expression)))[:8]
            lines = [f"{unit * (_LINE // len(unit))}\0" for unit in (*_PLAIN, *own)]
            for line in (*lines, *islice(_stretched(examples), 4000)):
                re.search(expression, line)


def _stretched(examples: list[str]) -> Iterator[str]:
    """Yield the examples with one character repeated, which reaches what follows a fixed start."""
    for text in (re.sub(r"""^git commit .*?-\w*m ["']""", "", each) for each in examples):
        for index, character in enumerate(text):
            yield f"{text[:index]}{character * _STRETCH}\0"
