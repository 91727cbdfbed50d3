"""The English of instruction files: where a sentence ends, and whether it instructs."""

import re
from itertools import pairwise

CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.{1,500}?)(?<!`)\1(?!`)", re.DOTALL)
NEGATION = r"(?:never|do not|don'?t|(?:must|should|shall)(?: not|n't)|avoid|no)(?: ever)?"
CROSS = "[\u274c\U0001f6ab\u2717\u2718\u26d4]"

_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\beg)(?<!\betc)(?<!\bvs)(?<!\.\.)(?<!^\d)[.!?][*_\"')]{0,3}\s+"
    r"(?=[^a-z\s])|[\u3002\uff01\uff1f]\s*(?=\S)|\n(?=\s*(?:\*\*[A-Z][^*\n]{0,40}(?::\*\*|\*\*:)))"
    r"|(?<=:\*\*)\n"
)
_VERBS = (
    "add|adhere|aim|annotate|apply|ask|assume|avoid|be|begin|break|build|bump|call|catch|check"
    "|choose|clean|comment|commit|confirm|conform|consider|consult|cover|create|declare|define"
    "|delete|describe|do|document|edit|end|ensure|execute|explain|export|extend|extract|favou?r"
    "|find|fix|focus|follow|format|generate|give|group|handle|implement|import|include|inline"
    "|install|keep|leave|let|limit|link|lint|load|locate|log|look|maintain|make|mark|match|mention"
    "|minimi[sz]e|mirror|mock|move|name|omit|open|organi[sz]e|pass|pick|place|prefer|prefix"
    "|preserve|prioriti[sz]e|provide|push|put|raise|read|rebase|record|refactor|reference"
    "|regenerate|register|rely|remember|remove|rename|replace|report|respect|return|reuse|review"
    "|run|search|set|sign|skip|sort|split|stage|start|state|stay|stick|stop|store|suggest|tell"
    "|test|think|throw|track|treat|try|update|use|validate|verify|wait|watch|work|wrap|write"
)
_IMPERATIVE = re.compile(
    rf"(?:^\W*|[.;:,] +)(?:(?:please|also|then|first|only|just|and) )*(?:{_VERBS}) (?!is\b|are\b)",
    re.IGNORECASE,
)
_DEMAND = re.compile(
    r"\b(?:must|should|shall|never|always|do not|don't|(?<!to )avoid|prefer|forbidden|prohibited"
    r"|banned|not allowed|mandatory|required|needs?|ha(?:ve|s) to|instead of|rather than|make sure)"
    rf"\b|(?:^\W*|[:;] )(?:no|only|before|after) |{CROSS}",
    re.IGNORECASE,
)
_FORBIDDING = re.compile(
    rf"\W*(?:(?:you|agents?) )?(?:must |should )?(?:{NEGATION}|don'ts|must never|bad|wrong)"
    r"(?: (?:do|use|run|execute))?(?: (?:any of )?(?:this|these|the following)(?: \w+)?)?\W*"
    r"|\W*(?:strictly )?(?:forbidden|prohibited|banned|disallowed)(?: \w+){0,2}\W*"
    r"|\W*(?:\w+ ){1,2}(?:not to (?:do|run|use)|to avoid)\W*",
    re.IGNORECASE,
)
_TIMED = re.compile(
    r"\b(?:before|after|prior to)\b.{0,30}\b(?:commit|push|chang|edit|modif|submit|finish|complet"
    r"|done|PR|pull request)|\bpre-?(?:commit|push|PR) check|\b(?:always|must) run\b",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(
    r"\b(?:unless|except|exceptions?(?=:| (?:is|are|for|to)\b)|exempt|other than|apart from"
    r"|only (?:when|if|for|where|as|in|with|after|on)|(?:used|allowed) only"
    r"|only (?:use|run) (?:\S+ ){1,3}(?:when|if|for)|last resort|unavoidable|optional(?:ly)?"
    r"|(?:is|are|it's) (?:also |still |only )?(?:fine|ok|okay|allowed|acceptable|permitted)"
    r"|(?:if|when|where) (?:you (?:must|have to|need)|(?:\w+ly )?(?:needed|necessary|required))"
    r"|without (?:\w+ ){0,2}(?:ask|approv|permi|confirm|consent|being|explicit|justif|reason)\w*"
    r"|ask (?:\w+ ){0,2}first|(?:can|may) (?:be )?skip\w*|fall ?back)\b",
    re.IGNORECASE,
)
_ENTRY = re.compile(r"\W*(?:`[^`]*`|\[[^]]*\]\(\S*\)|[\w.-]*/\S*)\W*(?:$|[:(\u2013\u2014-])")
_STATEMENT = re.compile(
    r"\b(?:is|are|has|have|lives?|contains?|provides|uses|runs|holds|handles|defines|supports)\b"
    r"|: *`[^`]*`\W*$"
)
_RULES_TITLE = re.compile(
    r"rule|convention|style|guideline|standard|practice|principle|requirement|quality|polic|naming"
    r"|constraint|instruction|checklist|preference|boundar|commit (?:mess|format)|pull request",
    re.IGNORECASE,
)


def plain(text: str) -> str:
    """Return Markdown text without its emphasis, and with straight apostrophes."""
    return re.sub(r"\*+|(?<!\w)_+|_+(?!\w)", "", text.replace("\u2019", "'"))


def sentence_ranges(text: str) -> list[tuple[int, int]]:
    """Return where each sentence starts and ends. A full stop in a code span ends none."""
    masked = CODE_SPAN.sub(lambda span: "X" * len(span[0]), text)
    cuts = [0, *(end.end() for end in _SENTENCE_END.finditer(masked)), len(text)]
    return [(start, start + len(text[start:end].rstrip())) for start, end in pairwise(cuts)]


def is_english(text: str) -> bool:
    prose = CODE_SPAN.sub("", text[:20_000])
    common = re.findall(r"(?i)\b(?:the|and|to|of|is|for|with|use|not|this)\b", prose)
    return len(common) * 400 >= len(prose)


def demands(text: str) -> bool:
    """Whether a text has a word of obligation, such as "must" or "never"."""
    return bool(_DEMAND.search(_prose(text)))


def instructs(text: str) -> bool:
    """Whether a text has a word of obligation, or a verb in the imperative."""
    prose = _prose(text)
    # In "`make test`: run the tests", the verb says what the command does.
    return demands(text) or bool(not _ENTRY.match(text) and _IMPERATIVE.search(prose))


def forbids(lead: str) -> bool:
    """Whether a heading or a lead forbids all that is listed under it."""
    return len(lead) < 100 and bool(_FORBIDDING.fullmatch(_prose(lead)))


def binds(lead: str) -> bool:
    """Whether a heading or a lead makes a rule of each thing that is listed under it."""
    return forbids(lead) or bool(_TIMED.search(_prose(lead)))


def is_exception(text: str) -> bool:
    """Whether a text lets the agent off in some cases."""
    return bool(_EXCEPTION.search(_prose(text)))


def describes(item: str, title: str) -> bool:
    """Whether a list item that does not instruct is plainly a description."""
    is_listed_as_rule = _RULES_TITLE.search(title) or demands(title)
    return bool(_ENTRY.match(item) or _STATEMENT.search(item) or not is_listed_as_rule)


def _prose(text: str) -> str:
    return plain(CODE_SPAN.sub("X", text))
