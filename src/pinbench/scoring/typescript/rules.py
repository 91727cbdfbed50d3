"""The rules of the `ast` check: `wall-clock`, `randomness`, `throw` and `undocumented-export`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from tree_sitter import Node

from pinbench.scoring.typescript.exports import (
    FUNCTIONS,
    Declaration,
    Export,
    exports_of,
    function_held,
    imports_of,
    name_of,
    unwrapped,
)
from pinbench.scoring.typescript.source import Source, descendants, parts
from pinbench.scoring.typescript.tokens import CLOSERS, OPENERS, Token

_Path = tuple[str, ...]
"""A chain of names, like `Date.now`. It starts with `crypto` for that module as for the global."""

_GLOBALS = frozenset({"globalThis", "global", "window", "self"})
_CRYPTO_MODULES = frozenset({"crypto", "node:crypto"})
_CRYPTO_RANDOM = frozenset(
    {"getRandomValues", "randomBytes", "randomFill", "randomFillSync", "randomInt", "randomUUID"}
)
_LOADS_CRYPTO = re.compile(rb"""(?:require|import)\s*\(\s*["'`](?:node:)?crypto["'`]\s*\)""")
_LONGEST_PATH = 5


class Violation(NamedTuple):
    offset: int
    rule: str
    message: str


def violations(source: Source) -> list[Violation]:
    """Return a file's violations of all the rules, sorted by position."""
    nodes = list(descendants(source.statements))
    names = _imported_names(source, nodes)
    found = list(_in_tree(source, nodes, names))
    # Where the parser met an error it may have skipped code, so the tokens are read as well.
    code = [token for token in source.tokens if token.kind != "comment"]
    offsets = {each.offset for each in found}
    found += (each for each in _in_tokens(code, names) if each.offset not in offsets)
    for offset, name in _undocumented(source, nodes):
        found.append(Violation(offset, "undocumented-export", f"`{name}` has no `/** */` comment"))
    return sorted(found)


def _judge(path: _Path, offset: int, *, is_new: bool, is_bare: bool) -> Iterator[Violation]:
    path = path[1:] if path and path[0] in _GLOBALS else path
    if is_new:
        if path == ("Date",) and is_bare:
            yield Violation(offset, "wall-clock", "`new Date()` reads the clock")
    elif path == ("Date", "now"):
        yield Violation(offset, "wall-clock", "`Date.now()` reads the clock")
    elif path == ("Math", "random") or (
        path[:1] == ("crypto",)
        and path[-1] in _CRYPTO_RANDOM
        and {"default", "webcrypto"}.issuperset(path[1:-1])
    ):
        yield Violation(offset, "randomness", f"`{path[0]}.{path[-1]}()` is random")


def _thrown(offset: int) -> Violation:
    return Violation(offset, "throw", "an error is thrown")


def _in_tree(source: Source, nodes: list[Node], names: Mapping[str, _Path]) -> Iterator[Violation]:
    for node in nodes:
        if node.type == "throw_statement":
            yield _thrown(node.start_byte)
        elif node.type == "call_expression":
            path, offset = _path(source, node.child_by_field_name("function"), names)
            yield from _judge(path, offset, is_new=False, is_bare=False)
        elif node.type == "new_expression":
            path, offset = _path(source, node.child_by_field_name("constructor"), names)
            is_bare = not parts(node.child_by_field_name("arguments"))
            yield from _judge(path, offset, is_new=True, is_bare=is_bare)


def _path(source: Source, node: Node | None, names: Mapping[str, _Path]) -> tuple[_Path, int]:
    """Return an expression's dotted name, such as ("Date", "now"), and its last part's offset."""
    chain: list[Node] = []
    while (node := unwrapped(node)) and len(chain) <= _LONGEST_PATH:
        key = node.child_by_field_name("property") or node.child_by_field_name("index")
        if node.type in ("await_expression", "unary_expression") and parts(node):
            # Also because the parser reads `await f<T>()` as a call of `await f`.
            node = parts(node)[-1]
        elif key and (node.type == "member_expression" or key.type == "string"):
            chain.insert(0, key)
            node = node.child_by_field_name("object")
        else:
            rest, last = tuple(name_of(source, each) for each in chain), [node, *chain][-1]
            if _LOADS_CRYPTO.fullmatch(source.text, node.start_byte, node.end_byte):
                return ("crypto", *rest), last.start_byte
            if node.type == "identifier":
                return names.get(name := source.of(node), (name,)) + rest, last.start_byte
            break
    return (), 0


def _imported_names(source: Source, nodes: list[Node]) -> dict[str, _Path]:
    """Map each name bound by `import`, `import()` or `require()` to what it stands for."""
    names: dict[str, _Path] = {}
    for name, link in imports_of(source).items():
        member = () if link.original == "*" else (link.original,)
        names[name] = ("crypto", *member) if link.module in _CRYPTO_MODULES else ("(imported)",)
    for node in (node for node in nodes if node.type == "variable_declarator"):
        target, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        # An alias of the global is no import.
        path, _ = _path(source, value, {"crypto": ("(global)",)})
        if target is None or path[:1] != ("crypto",):
            continue
        if target.type == "identifier":
            names[source.of(target)] = path
        for part in parts(target) if target.type == "object_pattern" else ():
            key, local = part.child_by_field_name("key"), part.child_by_field_name("value")
            names[source.of(local or part)] = (*path, name_of(source, key or part))
    return names


def _in_tokens(tokens: Sequence[Token], names: Mapping[str, _Path]) -> Iterator[Violation]:
    words = [token.text for token in tokens if token.text != b"?"] + [b""] * 3
    starts = [token.start for token in tokens if token.text != b"?"]
    closed_at = _closers(words)
    for index, word in enumerate(words[:-3]):
        if words[index - 1] == b".":
            continue
        if word == b"throw":
            after = words[closed_at.get(index + 1, index) + 1]
            is_a_name = after in (b":", b"{") if words[index + 1] == b"(" else after in b":,;=}<"
            if not is_a_name:
                yield _thrown(starts[index])
            continue
        name, last = word.decode(errors="replace"), index
        path = names.get(name, (name,))
        while words[last + 1] == b"." and words[last + 2] not in (b"(", b""):
            last += 2
            path = (*path[:_LONGEST_PATH], words[last].decode(errors="replace"))
        call = last + 1 + (words[last + 1] == b".")
        is_new, is_call = words[index - 1] == b"new", words[call] == b"("
        if is_new or is_call:
            is_bare = not is_call or words[call + 1] == b")"
            yield from _judge(path, starts[last], is_new=is_new, is_bare=is_bare)


def _closers(words: Sequence[bytes]) -> dict[int, int]:
    """Map the index of each `(` to the index of the bracket that closes it."""
    closed_at, opened = {}, []
    for index, word in enumerate(words):
        if word in OPENERS:
            opened.append(index)
        elif word in CLOSERS and opened and words[start := opened.pop()] == b"(":
            closed_at[start] = index
    return closed_at


def _undocumented(source: Source, nodes: list[Node]) -> Iterator[tuple[int, str]]:
    """Yield the offset and name of each exported function that has no `/** */` comment."""
    comments = {node.end_byte: node.start_byte for node in nodes if node.type == "comment"}
    comments |= {token.end: token.start for token in source.tokens if token.kind == "comment"}
    overloads: dict[str, list[Declaration]] = {}
    for export in (each for each in exports_of(source) if isinstance(each, Export)):
        if export.declaration.node.type in FUNCTIONS or function_held(export.declaration):
            overloads.setdefault(export.name, []).append(export.declaration)
    has_doc = cache(partial(_has_doc, source.text, comments=comments))
    reported = set()
    for name, group in overloads.items():
        offset = (group[0].name or group[0].statement).start_byte
        starts = (node.start_byte for each in group for node in (each.statement, each.node))
        if offset not in reported and not any(map(has_doc, starts)):
            yield offset, name
        reported.add(offset)


def _has_doc(text: bytes, start: int, comments: Mapping[int, int]) -> bool:
    """Whether a `/** */` comes before an offset, with only comments and spaces between."""
    position, found = start, False
    while True:
        end = position
        # A line comment may end in spaces.
        while position and position not in comments and text[position - 1 : position].isspace():
            position -= 1
        if found and (not position or b"\n" in text[position:end]):
            return True
        if position not in comments:
            return False
        end, position = position, comments[position]
        if text.startswith(b"/**", position) and not text.startswith(b"/**/", position):
            # One that follows code on its line is about that code, unless both are on this line.
            if text.find(b"\n", end, start) < 0:
                return True
            found = True
