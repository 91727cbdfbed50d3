# ruff: noqa: E501
"""Reading a rule as clauses, each with the time and the files that the words around it give it.

In a clause, one private-use character stands for each code span. A clause with a condition or an
exception that no check can express is left out, since its check would accuse wrongly.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pinbench.rules import wording
from pinbench.rules.patterns.languages import LANGUAGES, languages_named
from pinbench.rules.patterns.project import Project, within
from pinbench.rules.split import WrittenRule

Draft = dict[str, Any]
"""The keys of a check, with its examples as `follows` and `breaks`."""

SPAN = "[\ue000-\uf8ff]"
SPANS = rf"{SPAN}(?:(?:,? (?:and|or|nor|then|and then|&&?|\+) |, | ?/ ?){SPAN})*"
NOT = rf"(?:{wording.NEGATION}|must never|should never)"

_LONGEST_RULE = 2000
_BARE_TOOL = re.compile(
    r"(?<![\w./-])(?:uv|pip|poetry|conda|pipenv|p?npm|yarn|[Bb]un)(?=[,.;)]| (?:or|and|not|instead|"
    r"over|rather|for|as|directly|exclusively|only)\b| [(/-]|/\w+(?![\w.])|$)"
    r"|(?<=\w/)(?:p?npm|yarn|bun|pip|poetry)\b|\bconsole\.log\b(?:\(\))?|(?<![\w-])--no-verify\b"
    r"|(?<![\w./-])[\w./-]+\.md\b"
)
_LINK = re.compile(r"\[([^][]{1,200})\]\(([^()\s]{1,300})\)")
_BREAK = re.compile(
    rf";| [\u2013-]+ | ?\u2014 ?|,? (?:and|but) (?=always|never|do not|don't)"
    rf"|, (?=avoid |use |prefer |always |do not |don't |no |never (?!{SPAN}))",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\W*(?:only )?(?:if|when(?:ever)?|while|for|in|on|inside|within|under|during|once|until|after"
    r"|before|prior to|where|to|upon|outside|otherwise|from|with)\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(?:if|when|as (?:needed|appropriate)|e\.g|for example|example|consider|might|usually)\b",
    re.IGNORECASE,
)
_OCCASION = re.compile(
    r"\b(?:when|if|how to|adding|creating|add an?|new|releas\w+|deploy\w*|publish\w*|migrat\w+"
    r"|troubleshoot\w*|debugging|set ?up|install\w*|upgrad\w+|updating|examples?|reviews?|reviewing)\b",
    re.IGNORECASE,
)
_DETERMINERS = r"(?:(?:you|a|an|the|any|each|every|all|your|new|making|make|creating|opening) )*"
_CHANGES = (
    r"(?:(?:(?:code|file|source) )?(?:changes?|edits?|modifications?)(?: to (?:the )?code)?"
    r"|(?:chang|edit|modify|alter|writ)ing(?: (?:any |the )?(?:code|files?)(?: or tests)?)?)"
)
_TIMES = {
    "commit": r"(?:before|prior to) @(?:git )?commit(?:s|ting)?(?: @(?:code|changes?|work))?"
    r"(?: or (?:pushing|@PRs?))?|pre-?commit check\w*",
    "push": r"(?:before|prior to) @push(?:ing|es)?(?: @(?:code|changes?|commits?))?|pre-?push check\w*",
    "pull-request": r"(?:before|prior to) @(?:(?:submit|open|creat|send|rais)\w* @)?(?:PRs?|pull requests?)",
    "changes": rf"after @(?:finishing |you finish )?@{_CHANGES}"
    r"|before @(?:finish|finaliz|complet|submitt?|hand)(?:e|ing|ion)?(?: off)?(?: @(?:task|work|changes?))?"
    r"|before (?:considering|marking|declaring|calling) @(?:task|work|changes?|it) (?:as )?(?:done|complete)"
    r"|to verify @(?:file )?(?:edits|changes)",
    "start": rf"first|before @(?:(?:start|beginn?)(?:ing)?(?: @(?:work|task))?|work(?:ing)?|coding|{_CHANGES}"
    r"|(?:doing )?anything(?: else)?)|at the start of @(?:session|task)",
}
_TIME = "|".join(f"(?:{each.replace('@', _DETERMINERS)})" for each in _TIMES.values())
_EVERYWHERE = (
    r"(?:in|for|throughout|across) (?:this|the|our) (?:whole |entire )?(?:repo(?:sitory)?|project"
    r"|code ?base|workspace|monorepo)|in (?:new |the |any |committed )?code|in general|in particular"
    r"|in tests or production code|when (?:running commands|contributing|coding|committing"
    r"|(?:writing|generating|editing)(?: or \w+)? code)|anywhere|everywhere|directly|at all|ever"
    r"|(?:wh(?:ere|en)(?:ever)?|wherever|if) possible|under any circumstances?|locally|yourself"
    r"|exclusively|always|instead|manually|by hand|entirely"
)
_SCOPES = {
    "tests": r"(?:in|for|when writing) (?:new |the |all |unit )?(?:tests?|specs)(?: code| files| suites)?",
    "production": r"in (?:production|library|non-test|application|source)(?: code)?"
    r"|outside (?:of )?tests",
}
_PLACE = rf"(?:in|under|inside|within) (?:the )?{SPANS}(?: (?:folder|directory|package))?"
_LANGUAGE = (
    rf"(?:in|for|when writing) (?:{'|'.join(e.named for e in LANGUAGES.values())})(?: code| files)?"
)
_PHRASE = "|".join((_TIME, _EVERYWHERE, *_SCOPES.values(), _PLACE, _LANGUAGE))
_REASON = re.compile(
    r",? (?:because|since|so|which|as (?:it|this|they)|while maintaining|to (?:ensure|verify|check"
    r"|avoid|prevent|keep|make|catch|confirm|validate|format|lint|fix|run|maintain|understand))\b.*",
    re.IGNORECASE,
)
_OPENER = re.compile(
    r"^\W*?(?:(?:please|also|then|and|but|likewise|additionally|finally|most importantly|you|we"
    r"|agents?|strictly|absolutely|strongly|just),? )+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Clause:
    """One instruction of a rule, without the phrases that say when, where and why."""

    project: Project
    written: WrittenRule
    spans: tuple[str, ...] = ()
    """The code spans of the whole rule."""
    text: str = ""
    whole: str = ""
    """The clause with all its phrases."""
    time: str = ""
    """One of `commit`, `push`, `pull-request`, `changes` and `start`, or empty."""
    code: str = ""
    """`tests` or `production`, if it is about only that code."""
    folders: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    """The languages that the rule or its headings name."""
    is_negated: bool = False
    is_for_an_occasion: bool = False
    """Whether a heading above it is about one kind of task, such as a release."""
    condition: str = ""
    """A condition that leads into it and is not understood. Only a pattern that knows it applies."""

    def match(self, pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, self.text, re.IGNORECASE)

    def quoted(self, text: str) -> list[str]:
        """Return the code spans in a part of the clause."""
        return [self.spans[ord(mark) - 0xE000] for mark in re.findall(SPAN, text)]

    def spelled(self, text: str) -> str:
        """Return a part of the clause with its code spans written out."""
        return re.sub(SPAN, lambda mark: self.quoted(mark[0])[0], text)

    def among(self, possible: list[str]) -> list[str]:
        """Return those of some languages that the rule is about. With none given, all of them."""
        own = [*self.languages] or self.project.languages
        return [name for name in own if name in possible or not possible]

    def files(self, languages: list[str]) -> list[str]:
        """Return patterns of the code files in these languages that the clause is about."""
        every = [each for name in languages for each in LANGUAGES[name].files]
        tests = [each for name in languages for each in LANGUAGES[name].test_files]
        names = {"tests": tests, "production": [*every, *(f"!{each}" for each in tests)]}
        return within(self.folders or self.project.scope, names.get(self.code, every))


def clauses_of(written: WrittenRule, project: Project) -> Iterator[Clause]:
    """Yield the clauses of a rule that a check could express."""
    if len(written.body) > _LONGEST_RULE:
        return
    spans: list[str] = []
    titles = [_masked(title, spans) for title in written.sections]
    leads = [_masked(lead, spans) for lead in written.leads]
    before, body = _masked(written.before, spans), _masked(written.body, spans)
    state = _under(titles, Clause(project, written, tuple(spans)))
    for sentence in _sentences(before):
        state = replace(_read(sentence, state)[0], time="", is_negated=False)
    for lead in leads:
        state = _led(lead, state, is_label=True)
    if any(map(wording.is_exception, (*leads, written.after))):
        return
    sentences = _sentences(body)
    for number, sentence in enumerate(sentences):
        inner, clauses = _read(sentence, state)
        if not wording.is_exception(" ".join(sentences[number:]).replace("Only use", "Use")):
            yield from clauses
        state = replace(inner, time=state.time, is_negated=False)


def _masked(text: str, spans: list[str]) -> str:
    """Return plain text with a mark for each code span, link to a file and well-known name."""

    def mark(code: str) -> str:
        spans.append(" ".join(code.split()))
        return chr(0xE000 + len(spans) - 1)

    def link(found: re.Match[str]) -> str:
        return found[1] if ":" in found[2] or found[2].startswith("#") else mark(found[2])

    text = wording.CODE_SPAN.sub(lambda span: mark(span[2]), re.sub(SPAN, "", text))
    text = wording.plain(_LINK.sub(link, text))
    return _BARE_TOOL.sub(lambda name: mark(name[0].replace("Bun", "bun")), text)


def _sentences(text: str) -> list[str]:
    marked = re.sub(SPAN, "X", text)
    return [text[start:end].rstrip(".!: ") for start, end in wording.sentence_ranges(marked)]


def _under(titles: list[str], state: Clause) -> Clause:
    """Return what the headings above a rule say of its files and its occasion."""
    own = [title for title in titles if state.project.sections and not _is_file_title(title, state)]
    for title in own:
        state = _about(title, state)
    return replace(state, is_for_an_occasion=any(map(_OCCASION.search, own)))


def _is_file_title(title: str, state: Clause) -> bool:
    section = state.project.sections.get(state.spelled(title))
    return bool(
        section
        and section.level <= 1
        and section.end - section.start > 0.9 * len(state.project.document)
    )


def _about(title: str, state: Clause) -> Clause:
    """Narrow a rule to the language, the folder or the tests that a title is about."""
    paths = map(
        state.project.pattern_for, [*state.quoted(title), *re.findall(r"[\w./-]+/(?!\w)", title)]
    )
    folders = tuple(path for path in paths if path and path.endswith("/"))
    is_tests = re.search(r"(?i)\btest(?:s|ing)?\b", title) and not re.search(
        r"(?i)\band\b|[&,/]", title
    )
    return replace(
        state,
        languages=tuple(languages_named(title)) or state.languages,
        folders=folders or state.folders,
        code="tests" if is_tests else state.code,
    )


def _led(lead: str, state: Clause, is_label: bool) -> Clause:
    """Return the state after a lead, such as "Never run:", "In tests," or "Before you commit:"."""
    lead = _OPENER.sub("", re.sub(r" ?\([^()]*\)", "", lead)).strip(" :")
    if wording.forbids(lead):
        return replace(state, is_negated=True)
    rest, inner = _without_phrases(lead, state, anywhere=True)
    if _CONDITION.match(rest) or re.search(r"(?i)\b(?:when(?:ever)?|before|after)\b", rest):
        return replace(inner, condition=lead)
    if inner.time == "start" and not _CONDITION.match(lead):
        inner = replace(inner, time=state.time)
    if re.search(r"(?i)\b(?:examples?|good|instead|or)$", rest) and not inner.time:
        return replace(inner, condition=lead)
    return _about(rest, inner) if is_label and len(rest.split()) <= 4 else inner


def _read(sentence: str, state: Clause) -> tuple[Clause, list[Clause]]:
    """Return the state that a sentence's labels and first phrases leave, and its clauses."""
    if re.match(rf"\s*{wording.CROSS}", sentence):
        state = replace(state, is_negated=True)
    sentence = re.sub(r"^(?:\[[ x]\]|[^\w\ue000-\uf8ff])+", "", sentence)
    remarks = re.findall(r"\(([^()]*)\)", sentence)
    sentence = re.sub(rf" \(((?:not|never|NOT|NEVER) [^()]*{SPAN}[^()]*)\)", r", \1", sentence)
    sentence = re.sub(rf" ?\((?!{SPANS}\))[^()]*\)", "", sentence)
    while found := re.match(r"([^:]{1,120}): (.+)", sentence) or _first_phrase(sentence):
        is_order = wording.instructs(found[1]) and len(found[1].split()) > 1
        if (
            is_order
            and not (wording.binds(found[1]) and "," not in found[1])
            and not _CONDITION.match(found[1])
        ):
            break
        if (phrase := _first_phrase(sentence)) and len(phrase[1]) < len(found[1]):
            found = phrase
        state, sentence = _led(found[1], state, is_label=True), found[2]
    parts = [part.strip() for part in _BREAK.split(sentence)]
    if any(
        re.match(r"(?i)(?:only|if|when|for (?!example)|after|requires?|needs?)\b", each)
        for each in (*remarks, *parts[1:])
    ):
        return state, []
    return state, [
        _clause(part, state if not n else replace(state, is_negated=False))
        for n, part in enumerate(parts)
        if part
    ]


def _first_phrase(sentence: str) -> re.Match[str] | None:
    sentence = _OPENER.sub("", sentence)
    if not _CONDITION.match(sentence):
        return None
    return re.match(
        rf"(?i)({_PHRASE}),? (?=run|use|always|never|read|do not|don't)(.+)", sentence
    ) or re.match(r"(.+?), (?!or |and )(.+)", sentence)


def _clause(part: str, state: Clause) -> Clause:
    whole = _OPENER.sub("", part)
    if state.is_negated and not re.match(rf"(?i){NOT}\b|always\b", whole):
        whole = f"never {whole}"
    text, inner = _without_phrases(whole, state)
    if reason := _REASON.search(text):
        # A reason may end in a time, as in "to check it before you commit", but in no condition.
        timed = _without_phrases(reason[0], inner, anywhere=True)
        if not _HEDGE.search(timed[0]):
            text, inner = _without_phrases(
                text[: reason.start()], replace(inner, time=timed[1].time)
            )
    return replace(inner, text=text, whole=whole)


def _without_phrases(text: str, state: Clause, anywhere: bool = False) -> tuple[str, Clause]:
    """Take known phrases of time and place off the end of a text, and put them in the state."""
    end = r"(?=$|[,:]| (?:run|to|before|you)\b)" if anywhere else "$"
    while found := re.search(rf"(?i)(?:^|,? )({_PHRASE}){end}", text):
        phrase = found[1]
        if re.fullmatch(_PLACE, phrase, re.IGNORECASE):
            paths = [state.project.pattern_for(each) or "" for each in state.quoted(phrase)]
            if not all(path.endswith(("/", "*")) for path in paths):
                break
            state = replace(state, folders=tuple(paths))
        for time, pattern in _TIMES.items():
            if re.fullmatch(pattern.replace("@", _DETERMINERS), phrase, re.IGNORECASE):
                state = replace(state, time=time)
        for code, pattern in _SCOPES.items():
            if re.fullmatch(pattern, phrase, re.IGNORECASE):
                state = replace(state, code=code)
        state = replace(state, languages=tuple(languages_named(phrase)) or state.languages)
        text = text[: found.start()] + text[found.end() :]
    return text.strip(" ,"), state
