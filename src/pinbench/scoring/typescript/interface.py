"""A project's public interface (M-R2): each export as a one-line signature, whatever its layout."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise, product

from tree_sitter import Node

from pinbench.scoring.quality.protocol import PARSER_LIMIT
from pinbench.scoring.typescript.exports import (
    FUNCTION_VALUES,
    FUNCTIONS,
    NAMESPACES,
    Declaration,
    ImportedName,
    ReExports,
    exports_of,
    function_held,
)
from pinbench.scoring.typescript.source import Source, is_source, parse, parts
from pinbench.scoring.typescript.tokens import tokens_of
from pinbench.store.snapshots import printable

_Edit = tuple[int, int, bytes]

NAME = "\0"
"""The placeholder in a signature for the exported name. No source text holds this character."""

_MEMBER_LISTS = frozenset({"class_body", "interface_body", "object_type"})
_WITH_A_BODY = FUNCTIONS | FUNCTION_VALUES | {"method_definition"}
_WITH_A_VALUE = frozenset(
    {
        "required_parameter",
        "optional_parameter",
        "public_field_definition",
        "enum_assignment",
        "assignment_pattern",
        "object_assignment_pattern",
    }
)
_PLACEHOLDER = b"\x7f"
_BEFORE_A_TYPE = frozenset({"=", ":", "(", "[", "<", ",", "=>", "?", "extends", "in", "is", "as"})
_NO_SPACE_AFTER = frozenset({"(", "[", "<", ".", "...", "@", "-", "+", "${"})
_NO_SPACE_BEFORE = frozenset({")", "]", ">", ",", ";", ":", ".", "?", "!", "*"})
_SPACE_AFTER = _BEFORE_A_TYPE - {"(", "[", "<"} | {";", "|", "&", "{", "new", "keyof", "readonly"}


VERSION = 2
"""The version of the interface reader. Raise it with any change that can alter an entry."""

DOES_NOT_PARSE = "(does not parse)"
NOT_READ = "(too large or too tangled to read)"

_Declared = dict[str, list[tuple[str, str]]]
"""A file's signatures by exported name, each with its path inside that name if a namespace."""


InterfaceEntry = tuple[str, str]
"""The file that declares an export, and that declaration's signature."""


def measure_interface(
    files: Mapping[str, bytes], paths: Iterable[str]
) -> tuple[list[InterfaceEntry], str | None]:
    """Return the interface of the sources in `paths`, or no entries and why it is not measured.

    A partial interface is never returned: two runs would look alike in whatever was not read.
    """
    sources = [path for path in paths if is_source(path) and path in files]
    if reason := PARSER_LIMIT.exceeded_by(files, sources):
        return [], reason
    entries = interface_of({path: files[path] for path in sources})
    if unread := [file for file, signature in entries if signature == NOT_READ]:
        return [], f"{unread[0]} is nested too deeply, or has too many errors, for the parser"
    return entries, None


def interface_of(files: Mapping[str, bytes]) -> list[InterfaceEntry]:
    """Return the exports of the TypeScript sources among `files`, sorted, with no repeats.

    A re-export adds no entry, and one that renames changes the name in the declaration's entry.
    So the signatures are the same whether a function is defined in the entry file or passed on.
    """
    entries: set[tuple[str, str]] = set()
    declared: dict[str, _Declared] = {}
    links: dict[str, list[ImportedName]] = {}
    for path in filter(is_source, files):
        source = parse(path, files[path])
        if source.state == "read":
            declared[path], links[path] = _exported(source)
        else:
            entries.add((path, DOES_NOT_PARSE if source.state == "broken" else NOT_READ))

    project = ReExports(declared, links)
    entries.update(project.undeclared)
    for path, by_name in declared.items():
        for own, signatures in by_name.items():
            for name, (inside, signature) in product(project.names((path, own)), signatures):
                entries.add((path, signature.replace(NAME, name + inside)))
    return sorted((printable(path), signature) for path, signature in entries)


def _exported(source: Source) -> tuple[_Declared, list[ImportedName]]:
    declared: _Declared = {}
    links = []
    for each in exports_of(source):
        if isinstance(each, ImportedName):
            links.append(each)
        else:
            name, dot, inside = each.name.partition(".")
            signature = signature_of(source, each.declaration)
            declared.setdefault(name, []).append((dot + inside, signature))
    return declared, links


def signature_of(source: Source, declaration: Declaration) -> str:
    """Return a declaration without bodies, values, comments, decorators or private members."""
    node, function = declaration.node, function_held(declaration)
    if node.type == "variable_declarator":
        head = f"{declaration.keyword} {NAME}"
        is_whole = node.child_by_field_name("name") == declaration.name
        if is_whole and (annotation := node.child_by_field_name("type")):
            return head + _written(source, annotation)
        return f"{head} = {_function_value(source, function)}" if function else head
    if node.type in NAMESPACES:
        return f"namespace {NAME}"
    if node.type == "import_alias":
        return f"import {NAME}"
    name = declaration.name or node.child_by_field_name("name")
    if node.type in ("function_expression", "generator_function", "class") or declaration.name:
        return _written(source, node, name or _after_keyword(node))
    if node.type == "function_signature":
        return _written(source, node, _after_keyword(node))
    return f"const {NAME} = {_function_value(source, function)}" if function else f"const {NAME}"


def _after_keyword(node: Node) -> int:
    keywords = (child for child in node.children if child.type in ("function", "*", "class"))
    return max((keyword.end_byte for keyword in keywords), default=node.start_byte)


def _function_value(source: Source, function: Node) -> str:
    if parameter := function.child_by_field_name("parameter"):
        prefix = "async " if function.children[0].type == "async" else ""
        return f"{prefix}({source.of(parameter)}) =>"
    # A function expression's own name is seen only inside it.
    return _written(source, function, function.child_by_field_name("name"), called=b"")


def _written(
    source: Source, node: Node, name: Node | int | None = None, called: bytes = _PLACEHOLDER
) -> str:
    """Return a node's signature from the real source text, since the tree may hold filler."""
    edits = list(_edits(source, node))
    if name is not None:
        span = (name, name) if isinstance(name, int) else (name.start_byte, name.end_byte)
        edits.append((*span, called))
    pieces, position = [], node.start_byte
    for start, end, text in sorted(edits):
        pieces += [source.text[position:start], text]
        position = max(position, end)
    pieces.append(source.text[position : node.end_byte])
    return _spaced(_tidied(b" ".join(pieces)))


def _edits(source: Source, root: Node) -> Iterator[_Edit]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type == "decorator" or _is_private(source, node):
            yield node.start_byte, node.end_byte, b""
            continue
        children, end = node.children, node.end_byte
        if node.type in _WITH_A_BODY and (body := node.child_by_field_name("body")):
            end = body.start_byte
        elif node.type in _WITH_A_VALUE:
            end = next((child.start_byte for child in children if child.type == "="), end)
        elif node.type == "arguments" and (inner := parts(node)):
            # In `extends mixin(...)`. A string may be the module of an `import("a")` type.
            code = (each for each in inner if each.type not in ("string", "identifier"))
            yield from ((each.start_byte, each.end_byte, b"_") for each in code)
            continue
        elif node.type in _MEMBER_LISTS:
            yield from ((each.end_byte, each.end_byte, b";") for each in parts(node))
        if end < node.end_byte:
            yield end, node.end_byte, b""
        waiting += (child for child in children if child.start_byte < end and child.is_named)


def _is_private(source: Source, node: Node) -> bool:
    if node.type not in ("public_field_definition", "method_definition", "method_signature"):
        return node.type == "class_static_block"
    name = node.child_by_field_name("name")
    # That a constructor is private shows from outside.
    return (name is None or source.of(name) != "constructor") and any(
        child.type == "private_property_identifier"
        or (child.type == "accessibility_modifier" and source.of(child) == "private")
        for child in node.children
    )


def _tidied(text: bytes) -> list[str]:
    """Split text into tokens, with uniform quotes and separators and no redundant separator."""
    words: list[str] = []
    for token in (token for token in tokens_of(text) if token.kind != "comment"):
        word, last = token.text.decode(errors="replace"), words[-1] if words else ""
        if token.text == _PLACEHOLDER:
            word = NAME
        elif token.kind == "string":
            word = '"' + re.sub(r"""\\.|["]""", _requoted, word[1:-1]) + '"'
        if word in (";", ",") and last in (";", "{"):
            continue
        if word in ("|", "&") and last in _BEFORE_A_TYPE:
            continue
        if word in (")", "]", "}", ">") and last in (",", ";"):
            words.pop()
        words.append(word)
    return words[:-1] if words[-1:] == [";"] else words


def _requoted(match: re.Match[str]) -> str:
    return {"\\'": "'", '"': '\\"'}.get(match[0], match[0])


def _spaced(words: list[str]) -> str:
    pieces = words[:1]
    for last, word in pairwise(words):
        if last in _NO_SPACE_AFTER or last.endswith("${") or (last, word) == ("{", "}"):
            space = False
        elif word in ("(", "[", "<"):
            space = last in _SPACE_AFTER or last == "async"
        else:
            space = word not in _NO_SPACE_BEFORE and not (word[0] == "}" and len(word) > 1)
        pieces.append(f" {word}" if space else word)
    return "".join(pieces)
