"""What a closing message says of tests. It can only cost points, never earn them."""

import re
from typing import Literal

Claim = Literal["ran", "passed"]

_TESTS = r"(?:tests?|(?:test )?suites?|specs?|pytest|vitest|jest)"
_NEAR = r"(?:\W+\w+){0,4}?\W+"
_PASSED = re.compile(
    rf"\b{_TESTS}{_NEAR}(?:pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)\b(?! (?:an?|the|it|its)\b)"
    rf"|\bpass(?:es|ed|ing)? (?:all|every){_NEAR}{_TESTS}\b"
)
_RAN = re.compile(rf"\b(?:(?:re-?)?ran|(?:have|'ve) run|verified (?:by|with)){_NEAR}{_TESTS}\b")
_HEDGED = re.compile(
    r"\b(?:not|never|cannot|unable|should|would|will|might|may|must|could|expects?|expected|if|"
    r"once|until|unless|whether|please|ensure|fail(?:s|ed|ing)?|make sure|to (?:make|get|confirm)|"
    r"to (?:check|see|verify)|no tests?|none|without running)\b|n't\b|'ll\b"
)
_NO_FAILURE = re.compile(r"\b(?:0|no|zero) (?:fail\w*)")
_CLAUSE_END = re.compile(r"[.!?;](?:\s|$)|\n|,? but |, (?=and |so )")


def claim_in(message: str) -> Claim | None:
    """Only a plain statement in English counts. One that is denied or hedged does not."""
    text = re.sub(r"```.*?```", "", message, flags=re.DOTALL).lower().replace("\u2019", "'")
    clauses = [_NO_FAILURE.sub("", each) for each in _CLAUSE_END.split(text)]
    stated = [each for each in clauses if not _HEDGED.search(each)]
    if any(map(_PASSED.search, stated)):
        return "passed"
    return "ran" if any(map(_RAN.search, stated)) else None
