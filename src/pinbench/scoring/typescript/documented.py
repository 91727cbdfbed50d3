"""Exported functions that have no documentation block."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

from tree_sitter import Node

from pinbench.scoring.typescript.exports import (
    FUNCTIONS,
    Declaration,
    Export,
    exports_of,
    function_held,
)
from pinbench.scoring.typescript.source import Source


def undocumented(source: Source, nodes: list[Node]) -> Iterator[tuple[int, str]]:
    """Where each is, and its name. `nodes` are all the nodes of the source."""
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
