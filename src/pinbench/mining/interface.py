"""The part of a prompt that states what the hidden tests need and no agent could guess."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from textwrap import indent

from pinbench.mining.change import BUILT, Change, is_for_tests, words_in
from pinbench.mining.demands import Demand
from pinbench.mining.languages import language_of
from pinbench.mining.languages.protocol import Language, Signature, text_in
from pinbench.mining.prompts import code_set_aside

_LONGEST_SIGNATURE, _LONGEST_DOC = 2000, 400
_TYPE = re.compile(r"(?:^|\s)(?:type|struct|enum|trait) \w")
_FOR_USERS = [
    re.compile(rf"(?i){pattern}\.(?:mdx?|rst|txt)")
    for pattern in (r"(?:.*/)?(?:\.changeset/.*|change(?:log|s)|news)", "readme", "docs?/.*")
]
_NEW_ENOUGH = 0.4
"""The share of a paragraph's pairs of words that must be new. With fewer, it was only edited."""
_FRONT_MATTER = re.compile(r"(?s)\A---\n.*?\n---\n")
_FOR_DEVELOPERS = re.compile(r"(?i)plan|design|spec|\badrs?\b|todo|architect|internal|backlog")
_NUMBERED = re.compile(
    r" *\(?(?:\[#\d+\]\(\S+?\)|(?<![\w&])#\d+|https?://\S+/(?:pull|issues)/\d+)\)?"
)
"""A pull request's number, which would lead an agent with a network to the answer."""


def signatures_for(
    change: Change, files: Collection[str], mocked: set[str]
) -> dict[str, list[Signature]]:
    """Return the new and changed declarations that these test files need, by source file."""
    used, around = set(mocked), set[str]()
    for source in map(change.source, files):
        used |= source.names_in(change.test_lines[source.path])
        around |= source.names_in(range(len(source.code)))
    compiled = _to_compile(change, around)
    candidates: list[tuple[str, Signature, bool, bool]] = []
    for path in change.sources:
        is_copy = BUILT.search(path) and not all(map(BUILT.search, change.sources))
        if not (language := language_of(path)) or path not in change.after or is_copy:
            continue
        old = set(language.signatures(path, text_in(change.before, path)))
        for each in dict.fromkeys(language.signatures(path, text_in(change.after, path))):
            if each not in old and (each in compiled or not language.is_compiled):
                was = [line for name, owner, line in old if (name, owner) == each[:2]]
                # A call that spans lines may gain an argument on a line of its own.
                gained = words_in(each[2]) - words_in(" ".join(was)) if was else set()
                is_used = _is_used(each, used, language) or (
                    bool(gained & used) and _is_used(each, around, language)
                )
                candidates.append((path, each, is_used, not was and not each[1]))
    types = words_in(" ".join(each[2] for _, each, is_used, _ in candidates if is_used))
    found: dict[str, list[Signature]] = {}
    for path, each, is_used, is_new in candidates:
        if is_used or each in compiled or (is_new and each[0][:1].isupper() and each[0] in types):
            found.setdefault(path, []).append(each)
    return found


def _to_compile(change: Change, names: set[str]) -> set[Signature]:
    """Return the declarations that a compiler reads for these names, and the types in those.

    A member of a new type counts only if the tests can get hold of that type.
    """
    old, declared = set[Signature](), set[Signature]()
    for path in change.sources:
        if (language := language_of(path)) and language.is_compiled:
            old.update(language.signatures(path, text_in(change.before, path)))
            declared.update(language.signatures(path, text_in(change.after, path)))
    types = {each for each in declared if _TYPE.search(each[2])}
    unreached = {each[0] for each in types} - {each[0] for each in old} - names
    found, named = set[Signature](), set(names)
    while more := {
        each
        for each in declared - found
        if each[0] in (named if each in types else names) and unreached.isdisjoint(_holders(each))
    }:
        found |= more
        named |= words_in(" ".join(line for *_, line in more))
        unreached -= named
    return found


def _holders(signature: Signature) -> set[str]:
    """Return the words that name the type of which a declaration is a member, as in a receiver."""
    _, owner, line = signature
    head = re.sub(r"(?:impl.* for )|<.*>|\[.*\]", "", owner)
    return words_in(head or "".join(re.findall(r"^func \([^)]*\)", line)))


def _is_used(signature: Signature, used: set[str], language: Language) -> bool:
    name, owner, _ = signature
    if name == language.constructor:
        return any(each in used for each in re.findall(r"class ([\w$]+)", owner))
    return name in used


def docs_in(change: Change, path: str) -> dict[str, str]:
    """Return the docstring or comment of each name that the commit newly declared in a file."""
    source, old = change.source(path), words_in(text_in(change.before, path))
    new = (each for each in source.statements if each.name and each.name not in old)
    docs = {each.name: source.doc_of(each) for each in reversed(list(new))}
    return {name: shortened(doc, _LONGEST_DOC) for name, doc in docs.items() if doc}


def new_documentation(change: Change) -> Iterator[str]:
    """Yield the paragraphs that a commit wrote for users: in a changelog, README or manual."""
    for pattern in _FOR_USERS:
        for path in filter(pattern.fullmatch, change.paths):
            if _FOR_DEVELOPERS.search(path) or is_for_tests(path):
                continue
            old = _phrases(text_in(change.before, path))
            prose, restore = code_set_aside(_FRONT_MATTER.sub("", text_in(change.after, path)))
            for paragraph in map(restore, re.split(r"\n\s*\n|\n(?=[-*] )", prose)):
                if len((own := _phrases(paragraph)) - old) > _NEW_ENOUGH * len(own):
                    yield _NUMBERED.sub("", paragraph).strip()


def _phrases(text: str) -> set[tuple[str, str]]:
    return set(pairwise(re.findall(r"\w+", text)))


def shortened(text: str, most: int) -> str:
    """Return as many whole sentences as fit, which may be none."""
    return text if len(text) <= most else text[: text.rfind(". ", 0, most) + 1]


def code_block(path: str, signatures: Sequence[Signature], docs: dict[str, str]) -> str:
    language = language_of(path)
    assert language
    lines, last = [], ""
    for name, owner, line in signatures:
        if owner and owner != last:
            lines.append(owner)
        margin = "    " if owner else ""
        if docs.get(name):
            lines.append(f"{margin}{language.comment} {docs[name]}")
        is_long = len(line) > _LONGEST_SIGNATURE
        lines.append(margin + (f"{line[:_LONGEST_SIGNATURE]} ..." if is_long else line))
        last = owner or line
    return "\n".join([f"```{language.fence}", f"{language.comment} {path}", *lines, "```"])


def interface_text(
    blocks: Sequence[str],
    files: Sequence[str],
    demands: Iterable[Demand],
    tests: Sequence[str],
    documentation: str = "",
    assertions: Sequence[str] = (),
) -> str:
    """Join documentation, signatures, files, demands, tests and assertions. Any may be empty."""
    shown = words_in("\n".join(blocks))
    wanted = sorted({each for each in demands if each.value not in shown})
    texts = [each.value for each in wanted if each.kind == "text"]
    names = [each.value for each in wanted if each.kind in ("name", "number")]
    names = [name for name in names if name not in texts]
    quoted = [json.dumps(text, ensure_ascii=False) for text in texts]
    paragraphs = []
    if documentation:
        paragraphs += [
            "From the documentation of this change:",
            indent(documentation, "> ", lambda _: True),
        ]
    if blocks:
        paragraphs += ["Tests will use these, which are new or changed:", *blocks]
    if files:
        paragraphs.append(f"Tests will load these new files: {_spans(files)}.")
    if names:
        paragraphs.append(f"Tests will use these new fields, keys and values: {_spans(names)}.")
    if texts:
        has_holes = any(re.search(r"\{.*\}|%[a-z]", text) for text in texts)
        holes = ", with any placeholders filled in" if has_holes else ""
        paragraphs += [f"Tests will expect these exact texts{holes}:", _listed(quoted)]
    if tests:
        paragraphs += ["These new or changed tests will check your work:", _listed(tests)]
    if assertions:
        paragraphs += ["Among other things, they assert:", indent("\n".join(assertions), "    ")]
    return "\n\n".join(paragraphs)


def _spans(texts: Iterable[str]) -> str:
    return ", ".join(f"`{text}`" for text in texts)


def _listed(texts: Iterable[str]) -> str:
    return "\n".join(f"- {text}" for text in texts)
