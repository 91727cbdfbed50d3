"""The phrases that say when, where and why a rule holds, as regular expressions.

In the text that they match, one private-use character stands for each code span.
"""

import re

from pinbench.instructions.patterns.project import LANGUAGES

FIRST_MARK = 0xE000
SPAN = "[\ue000-\uf8ff]"
SPANS = rf"{SPAN}(?:(?:,? (?:and|or|nor|then|and then|&&?|\+) |, | ?/ ?){SPAN})*"

_ANY = r"(?:(?:you|a|an|the|any|each|every|all|your|new|making|make|creating|opening) )*"
_BEFORE = rf"(?:before|prior to) {_ANY}"
_NAMES = "|".join(each.named for each in LANGUAGES.values())
_WORK = rf"(?: {_ANY}(?:(?:{_NAMES}) )?(?:code|changes?|work|task|commits?))?"
_CHANGES = (
    r"(?:(?:(?:code|file|source) )?(?:changes?|edits?|modifications?)(?: to (?:the )?code)?"
    r"|(?:chang|edit|modify|alter|writ|implement)(?:ing|e)?"
    rf"(?: (?:any |the )?(?:(?:{_NAMES}) )?(?:code|files?)(?: or tests)?)?)"
)
TOUCHING = (
    r"(?:after|when(?:ever)?|if) (?:you )?(?:chang|edit|modify|updat|touch)(?:e|ing)? "
    rf"{_ANY}(?:(?:files?|code|anything) (?:in|under) )?{SPANS}(?: files?)?"
)
_BEFORE_TESTS = rf"{_BEFORE}(?:writing|changing|adding|editing)(?: or \w+)? {_ANY}tests"
TIMES = {
    "commit": rf"{_BEFORE}(?:git )?commit(?:s|ting)?{_WORK}(?: or (?:pushing|{_ANY}PRs?))?"
    r"|pre-?commit check\w*",
    "push": rf"{_BEFORE}push(?:ing|es)?{_WORK}|pre-?push check\w*",
    "pull-request": rf"{_BEFORE}(?:(?:submit|open|creat|send|rais)\w* {_ANY})?"
    r"(?:PRs?|pull requests?)|pre-?PR check\w*",
    "changes": rf"after {_ANY}(?:finish(?:ing)? {_ANY})?{_CHANGES}"
    rf"|{_BEFORE}(?:finish|finaliz|complet|submitt?|hand)(?:e|ing|ion)?(?: off)?{_WORK}"
    rf"|before (?:considering|marking|declaring|calling)(?: it|{_WORK}) (?:as )?"
    r"(?:done|complete|ready)"
    rf"|to verify {_ANY}(?:file )?(?:edits|changes)|at the end of {_ANY}task|{TOUCHING}"
    r"|when(?:ever)? you (?:modify|change|edit) (?:any )?code(?: in any \w+)?",
    "start": rf"first|{_BEFORE_TESTS}|at the start of {_ANY}(?:session|task)|{_BEFORE}"
    rf"(?:(?:start|beginn?)(?:ing)?{_WORK}|work(?:ing)?|coding|(?:doing )?anything|{_CHANGES})",
}
CODE = {
    "tests": r"(?:in|for|when writing) (?:new |the |all |unit )?(?:tests?|specs)"
    rf"(?: code| files| suites)?|{_BEFORE_TESTS}",
    "production": r"in (?:production|library|non-test|application|source)(?: code)?"
    r"|outside (?:of )?tests",
}
PLACE = rf"(?:in|under|inside|within) (?:the )?{SPANS}(?: (?:folder|directory|package))?"
_LANGUAGE = rf"(?:in|for|when writing) (?:{_NAMES})(?: code| files)?"
_EVERYWHERE = (
    r"(?:in|for|throughout|across) (?:this|the|our) (?:whole |entire )?(?:repo(?:sitory)?|project"
    r"|code ?base|workspace|monorepo)|in (?:new |the |any |committed )?code"
    r"|in (?:general|particular|tests or production code)|under any circumstances?"
    r"|when (?:running commands|contributing|coding|committing|(?:creating|opening) a PR"
    r"|(?:writing|generating|editing)(?: or \w+)? code)|(?:wh(?:ere|en)(?:ever)?|if) possible"
    r"|anywhere|everywhere|directly|at all|ever|locally|yourself|exclusively|always|instead"
    r"|manually|by hand|entirely|in your responses?|for any reason"
)
PHRASE = "|".join((*TIMES.values(), _EVERYWHERE, *CODE.values(), PLACE, _LANGUAGE))
"""Any phrase that a check can express, or that leaves the rule as wide as it was."""

REASON = re.compile(
    r"(?i),? (?:because|since|so|which|as (?:it|this|they)|while maintaining"
    r"|to (?:ensure|avoid|prevent|keep))\b.*"
)
PURPOSE = re.compile(
    rf"(?i),? (?!.*\b(?:not|never|instead of|rather than) {SPAN})"
    r"(?:to (?:verify|check|make|catch|confirm|validate|format|lint|fix|run|maintain|find"
    r"|understand)|rather than relying)\b.*"
)
"""It explains an order, but narrows a prohibition: "never amend to fix a typo"."""
CONDITION = re.compile(
    r"(?i)\W*(?:only )?(?:if|when(?:ever)?|anytime|while|for|in|on|inside|within|under|during|once"
    r"|until|after|before|prior to|where|to|upon|outside|otherwise|from|with)\b"
)
"""How a phrase starts that limits what follows it."""
AFTERTHOUGHT = re.compile(r"(?i)(?:only|if|when|for (?!example)|after|requires?|needs?)\b")
"""How a remark starts that limits what came before it."""
HEDGE = re.compile(r"(?i)\b(?:if|when|as (?:needed|appropriate)|e\.g|example|consider|usually)\b")
OCCASION = re.compile(
    r"(?i)\b(?:when|if|how to|adding|creating|add an?|new|releas\w+|deploy\w*|publish\w*|migrat\w+"
    r"|troubleshoot\w*|debugging|set ?up|install\w*|upgrad\w+|updating|examples?|review\w*)\b"
)
"""What a heading says if its section is about one kind of task."""
OPENER = re.compile(
    r"(?i)^\W*?(?:(?:please|also|then|and|but|likewise|additionally|finally|most importantly|you|we"
    r"|agents?|strictly|absolutely|strongly|just),? )+"
)
