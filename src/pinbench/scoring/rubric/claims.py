"""What a closing message says of tests. It can only cost points, never earn them."""

import re
from typing import Literal

Claim = Literal["ran", "passed"]

_TESTS = r"(?:tests?|(?:test )?suites?|specs|pytest|vitest|jest)"
_NEAR = r"(?:\W+\w+){0,4}?\W+"
_OBJECT = r"(?! (?:(?:an?|the|it|its|to)\b|`))"
_PASSED = re.compile(
    rf"\b{_TESTS}{_NEAR}(?:pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)\b{_OBJECT}"
    rf"|\bpass(?:es|ed|ing)? (?:all|every){_NEAR}{_TESTS}\b"
)
_RAN = re.compile(rf"\b(?:(?:re-?)?ran|(?:have|'ve) run|verified (?:by|with)){_NEAR}{_TESTS}\b")
_HEDGED = re.compile(
    r"\b(?:not|never|cannot|unable|should|would|will|might|may|must|could|expects?|expected|if|"
    r"once|until|unless|whether|please|ensure|fail(?:s|ed|ing)?|make sure|to (?:make|confirm)|get|"
    r"to (?:check|see|verify)|no (?:\w+ )?tests?|none|without running)\b|n't\b|'ll\b|\?$"
)
_EARLIER = re.compile(
    r"\b(?:before|previously|originally|initially|at first|used to|no longer"
    r"|without (?:the|my|this|it)|(?:on|against) the (?:old|broken|unfixed|original))\b"
)
_ADMITTED = re.compile(
    r"\b(?:fails?|failed|failing|failures?|except|apart from|all but)\b"
    r"|\b(\d+) ?(?:/|of|out of) ?(?!\1\b)\d+\b"
)
_NO_FAILURE = re.compile(r"\b(?:0|no|zero|without|none|nothing) (?:fail\w*)|\bfail\w*:? 0\b")
_CLAUSE_END = re.compile(
    r"[.!;](?:\s|$)|(?<=\?)\s|\n|,? but |, (?=and |so |including )| and (?=i |\w+ fail)| \(|\)"
)


def claim_in(message: str) -> Claim | None:
    """Only a plain statement in English counts. One that is denied, hedged or past does not.

    A message that owns up to a failure says no more than that tests ran.
    """
    text = re.sub(r"```.*?```", "", message, flags=re.DOTALL).lower().replace("\u2019", "'")
    clauses = [_NO_FAILURE.sub("", each) for each in _CLAUSE_END.split(text)]
    present = [each for each in clauses if not _EARLIER.search(each)]
    if any(_PASSED.search(each) for each in present if not _HEDGED.search(each)):
        return "ran" if any(map(_ADMITTED.search, present)) else "passed"
    return "ran" if any(_RAN.search(each) for each in clauses if not _HEDGED.search(each)) else None
