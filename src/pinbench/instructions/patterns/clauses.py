"""Reading a rule as clauses, each with the time and the files that the words around it give it.

A clause with a condition or an exception that no check can express is left out, since its check
would accuse wrongly.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pinbench.instructions import wording
from pinbench.instructions.patterns import phrases
from pinbench.instructions.patterns.phrases import SPAN, SPANS
from pinbench.instructions.patterns.project import LANGUAGES, WEB, Project, languages_named, within
from pinbench.instructions.split import WrittenRule
from pinbench.spec.fields import matcher

Draft = dict[str, Any]
"""The keys of a check, with its examples as `follows` and `breaks`."""

NOT = rf"(?:{wording.NEGATION}|must never|should never)"
RULED_OUT = r"(?:is|are) (?:\w+ly )?(?:forbidden|banned|prohibited|not allowed)"

_LONGEST_RULE = 2000
_UNQUOTED = re.compile(
    r"(?<![\w./-])(?:uv|pip|poetry|conda|pipenv|p?npm|yarn|[Bb]un)(?=[,.;)]| (?:or|and|not|instead|"
    r"over|rather|for|as|directly|exclusively|only)\b| [(/-]|/\w+(?![\w.])|$)"
    r"|(?<=\w/)(?:p?npm|yarn|bun|pip|poetry)\b|\bconsole\.log\b(?:\(\))?|(?<![\w-])--no-verify\b"
    r"|(?<=run )pre-commit(?= before| after)|(?<![\w./-])[\w./-]+\.md\b"
)
"""Names that are code even without backticks."""
_LINK = re.compile(r"\[([^][]{1,200})\]\(([^()\s]{1,300})\)")
_BREAK = re.compile(
    r"(?i);| [\u2013-]+ | ?\u2014 ?|,? (?:and|but) (?=always|never|do not|don't)"
    rf"|, (?=(?:avoid|use|prefer|always|do not|don't|no|regenerate|edit) |never (?!{SPAN}))"
)
_FIRST_PHRASE = (
    re.compile(rf"(?i)({phrases.PHRASE}),? (?=run|use|always|never|read|do not|don't)(.+)"),
    re.compile(r"(.+?), (?!or |and )(.+)"),
)
_ARROW = re.compile(rf"(?i)\b((?:after|before|if|when) [^:,]*?) \u2192 (?:run )?(?={SPAN})")
_RUNNING = re.compile(rf"(?i)\b(?:run|running|execute):?(?: the)? ({SPANS})")
_TASK = re.compile(r"dev|build|start|serve|watch|tests?|lint|format|typecheck|check|deploy|release")
_LAST_PHRASE = re.compile(rf"(?i)(?:^|,? )({phrases.PHRASE})$")
_ANY_PHRASE = re.compile(rf"(?i)(?:^|,? )({phrases.PHRASE})(?=$|[,:]| (?:run|to|before|you)\b)")


@dataclass(frozen=True)
class Clause:
    """One instruction of a rule. In its texts, a mark stands for each code span."""

    project: Project
    written: WrittenRule
    spans: tuple[str, ...] = ()
    """The code spans of the rule and of the text around it."""
    text: str = ""
    """The clause without the phrases that say when, where and why."""
    whole: str = ""
    time: str = ""
    """A key of `phrases.TIMES`, or empty."""
    code: str = ""
    """`tests` or `production`, if it is about only that code."""
    folders: tuple[str, ...] = ()
    """Patterns of the folders, or of the changed files, that it is about."""
    languages: tuple[str, ...] = ()
    """The languages that the rule or its headings name."""
    is_negated: bool = False
    is_for_an_occasion: bool = False
    """Whether a heading above it is about one kind of task, such as a release."""
    condition: str = ""
    """A condition that leads into it. Only a pattern that knows the condition may apply."""
    excepted: frozenset[str] = frozenset()
    """The code spans that a later sentence allows in some cases."""

    def match(self, pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, self.text, re.IGNORECASE)

    def quoted(self, text: str) -> list[str]:
        """Return the code spans in a part of the clause."""
        return [self.spans[ord(mark) - phrases.FIRST_MARK] for mark in re.findall(SPAN, text)]

    def spelled(self, text: str, quote: str = "") -> str:
        """Return a part of the clause with its code spans written out."""
        return re.sub(SPAN, lambda mark: f"{quote}{self.quoted(mark[0])[0]}{quote}", text)

    def is_command(self, span: str) -> bool:
        """Whether a code span is a command: it starts with a program, or comes after "run"."""
        if self.project.is_command(span):
            return True
        first, running = span.partition(" ")[0], _RUNNING.search(self.whole)
        is_run = running and span in self.quoted(running[1])
        if not (is_run and re.fullmatch(r"[a-z][a-z\d_-]*(?:\.sh)?", first)):
            return False
        # In "never run `dev`", the word is a task that another program runs.
        is_task = any(first in each.text.split()[1:3] for each in self.project.prescribed)
        return not (is_task or _TASK.fullmatch(first) or "skill" in self.whole)

    def among(self, possible: list[str]) -> list[str]:
        """Return those of some languages that the rule is about. With none given, all of them."""
        own = [*self.languages] or self.project.languages
        return [name for name in own if name in possible or not possible]

    @property
    def main_languages(self) -> list[str]:
        """The first language that the rule is about. TypeScript and JavaScript count as one."""
        first = self.among([])[0]
        return self.among(WEB) if first in WEB else [first]

    def files(self, languages: list[str]) -> list[str]:
        """Return patterns of the code files in these languages that the clause is about."""
        every = [each for name in languages for each in LANGUAGES[name].files]
        tests = [each for name in languages for each in LANGUAGES[name].test_files]
        names = {"tests": tests, "production": [*every, *(f"!{each}" for each in tests)]}
        return within(self.folders or self.project.scope, names.get(self.code, every))


def clauses_of(written: WrittenRule, project: Project) -> Iterator[Clause]:
    """Yield the clauses of a rule that a check could express."""
    around = (*written.leads, written.after)
    if len(written.body) > _LONGEST_RULE or any(map(wording.is_exception, around)):
        return
    spans: list[str] = []
    titles = [_masked(title[:200], spans) for title in project.topics(written.sections)]
    leads = [_masked(lead, spans) for lead in written.leads]
    before, body = _masked(written.before, spans), _masked(written.body, spans)
    state = Clause(project, written, tuple(spans))
    for title in titles:
        state = _about(title, replace(state, code=""))
    state = replace(state, is_for_an_occasion=any(map(phrases.OCCASION.search, titles)))
    for sentence in _sentences(before)[-4:]:
        state = replace(_read(sentence, state)[0], time="", is_negated=False)
    for lead in leads:
        state = _led(lead, state)
    sentences = _sentences(body)
    for number, sentence in enumerate(sentences):
        inner, clauses = _read(sentence, state)
        if not wording.is_exception(sentence):
            later = filter(wording.is_exception, sentences[number + 1 :])
            yield from _excepting(clauses, [{*state.quoted(each)} for each in later])
        state = replace(inner, time=state.time, is_negated=False)


def _excepting(clauses: list[Clause], exceptions: list[set[str]]) -> Iterator[Clause]:
    """Keep a clause if each exception names some of its code spans, and so leaves the others."""
    for clause in clauses:
        own, excepted = {*clause.quoted(clause.text)}, frozenset[str]().union(*exceptions)
        if not exceptions or (own - excepted and all(own & each for each in exceptions)):
            yield replace(clause, excepted=excepted)


def _masked(text: str, spans: list[str]) -> str:
    """Return plain text with a mark for each code span, link to a file and well-known name."""

    def mark(code: str) -> str:
        spans.append(" ".join(code.split()))
        return chr(phrases.FIRST_MARK + len(spans) - 1)

    def link(found: re.Match[str]) -> str:
        return found[1] if ":" in found[2] or found[2].startswith("#") else mark(found[2])

    text = wording.CODE_SPAN.sub(lambda span: mark(span[2]), re.sub(SPAN, "", text))
    text = wording.plain(_LINK.sub(link, text))
    return _UNQUOTED.sub(lambda name: mark(name[0].replace("Bun", "bun")), text)


def _sentences(text: str) -> list[str]:
    ranges = wording.sentence_ranges(re.sub(SPAN, "X", text))
    return [text[start:end].rstrip(".! ") for start, end in ranges]


def _about(title: str, state: Clause) -> Clause:
    """Narrow a rule to the language, the folder or the tests that a title or a label is about."""
    named = [*state.quoted(title), *re.findall(r"[\w./-]+/(?!\w)", title)]
    paths = filter(None, map(state.project.pattern_for, named))
    is_tests = re.fullmatch(r"(?i)(?!.*(?:\band\b|[&,/])).*\btest(?:s|ing)?\b.*", title)
    return replace(
        state,
        languages=tuple(languages_named(title)) or state.languages,
        folders=tuple(path for path in paths if path.endswith("/")) or state.folders,
        code="tests" if is_tests else state.code,
    )


def _led(lead: str, state: Clause) -> Clause:
    """Return the state after a lead, such as "Never run:", "In tests," or "Before you commit:"."""
    lead = phrases.OPENER.sub("", re.sub(r" ?\([^()]*\)", "", lead)).strip(" .:")
    lead = re.sub(r"^(?:[A-Z ]+: |[^\w\ue000-\uf8ff]+)", "", lead)
    if wording.forbids(lead):
        return replace(state, is_negated=True)
    rest, inner = _without_phrases(lead, state, _ANY_PHRASE)
    limits = r"(?i)\b(?:when(?:ever)?|before|after)\b|\b(?:examples?|good|instead|or)$"
    if phrases.CONDITION.match(rest) or re.search(limits, rest):
        return replace(inner, condition=lead)
    if inner.time == "start" and not phrases.CONDITION.match(lead):
        inner = replace(inner, time=state.time)
    return _about(rest, inner) if len(rest.split()) <= 4 else inner


def _read(sentence: str, state: Clause) -> tuple[Clause, list[Clause]]:
    """Return the state that a sentence's labels and first phrases leave, and its clauses."""
    if re.match(rf"\s*{wording.CROSS}", sentence):
        state = replace(state, is_negated=True)
    sentence = re.sub(r"^(?:\[[ x]\]|[^\w\ue000-\uf8ff])+", "", sentence)
    sentence = re.sub(rf" ?[\u2013\u2014] ?(?=not {SPAN})", ", ", sentence)
    sentence = _ARROW.sub(r"\1, run ", sentence)
    remarks = re.findall(r"\(([^()]*)", sentence)
    sentence = re.sub(rf"(?i) \(((?:not|never) [^()]*{SPAN}[^()]*)\)", r", \1", sentence)
    sentence = re.sub(rf" ?\((?!{SPANS}\))(?:[^()]|\([^()]*\))*\)", "", sentence)
    while found := _lead_in(sentence):
        state, sentence = _led(found[1], state), found[2]
    first, *others = [part.strip(" :") for part in _BREAK.split(sentence)]
    if any(map(phrases.AFTERTHOUGHT.match, (*remarks, *others))):
        return state, []
    # After a bare command comes what the command does, which is no further instruction.
    others = [] if re.fullmatch(SPANS, first) else others
    rest = (_clause(part, replace(state, is_negated=False)) for part in others)
    return state, [each for each in (_clause(first, state), *rest) if each.text]


def _lead_in(sentence: str) -> re.Match[str] | None:
    """Split a sentence after its label or its first phrase, if it has one."""
    found = []
    if label := re.match(r"([^:]{1,120}):(?: |$)(.*)", sentence):
        says_more = wording.instructs(label[1]) or "conventional" in label[1].lower()
        is_lead = wording.binds(label[1]) or phrases.CONDITION.match(label[1])
        found += [label] if is_lead or not says_more or " " not in label[1] else []
    if phrases.CONDITION.match(sentence := phrases.OPENER.sub("", sentence)):
        found += [*filter(None, (each.match(sentence) for each in _FIRST_PHRASE))][:1]
    return min(found, key=lambda each: len(each[1]), default=None)


def _clause(part: str, state: Clause) -> Clause:
    whole = phrases.OPENER.sub("", part)
    if state.is_negated and not re.match(rf"(?i){NOT}\b|always\b", whole):
        whole = f"never {whole}"
    text, inner = _without_phrases(whole, state, _LAST_PHRASE)
    is_order = not re.match(rf"(?i){NOT}\b", text)
    if reason := phrases.REASON.search(text) or (is_order and phrases.PURPOSE.search(text)):
        # A reason may hold a time, as in "to check it before you commit", but no condition.
        rest, timed = _without_phrases(reason[0], inner, _ANY_PHRASE)
        if not phrases.HEDGE.search(rest):
            inner = replace(inner, time=timed.time)
            text, inner = _without_phrases(text[: reason.start()], inner, _LAST_PHRASE)
    return replace(inner, text=text, whole=whole)


def _without_phrases(text: str, state: Clause, phrase: re.Pattern[str]) -> tuple[str, Clause]:
    """Take known phrases of time and place out of a text, and put what they say in the state."""
    while found := phrase.search(text):
        if paths := [state.project.pattern_for(each) or "" for each in state.quoted(found[1])]:
            is_touched = re.fullmatch(phrases.TOUCHING, found[1], re.IGNORECASE)
            if not all(path.endswith("/") or (path and is_touched) for path in paths):
                break
            state = replace(state, folders=tuple(paths))
        state = replace(
            state,
            time=_key_of(found[1], phrases.TIMES) or state.time,
            code=_key_of(found[1], phrases.CODE) or state.code,
            languages=tuple(languages_named(found[1])) or state.languages,
        )
        text = text[: found.start()] + text[found.end() :]
    return text.strip(" ,"), state


def _key_of(phrase: str, patterns: dict[str, str]) -> str:
    return next((k for k, each in patterns.items() if re.fullmatch(each, phrase, re.I)), "")


def run(script: str) -> dict[str, Any]:
    return {"run": script}


def edit_of(patterns: Sequence[str], *lines: str) -> dict[str, Any]:
    """Return an edit of a made-up file that these patterns match. It is empty if none is found."""
    paths = filter(matcher(patterns), map(_made_up, patterns))
    return next(({"edit": path, "lines": [*lines]} for path in paths), {})


def _made_up(pattern: str) -> str:
    path = re.sub(r"(?<=/)(?:\*\*)?$", "file", pattern).replace("**/", "")
    return path.replace("*", "example").lstrip("/")
