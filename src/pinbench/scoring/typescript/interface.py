"""A project's public interface (M-R2), read from its syntax."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple

from pinbench.scoring.checks.view import bounded
from pinbench.scoring.quality.limits import PARSER_LIMIT
from pinbench.scoring.typescript.exports import Link, exports_of
from pinbench.scoring.typescript.reexports import ReExports
from pinbench.scoring.typescript.signatures import NAME, signature_of
from pinbench.scoring.typescript.source import Source, is_source, parse
from pinbench.store.snapshots import printable

VERSION = 2
"""Raise it with any change that can alter an entry, so that interfaces are read again."""

DOES_NOT_PARSE = "(does not parse)"
NOT_READ = "(too large or too tangled to read)"

_Declared = dict[str, list[tuple[str, str]]]
"""By exported name: each signature, with its path inside that name if that is a namespace."""


class InterfaceEntry(NamedTuple):
    """One exported declaration, in the file that declares it."""

    file: str
    signature: str


def measure_interface(
    files: Mapping[str, bytes], paths: Iterable[str]
) -> tuple[list[InterfaceEntry], str | None]:
    """The interface of the sources among `paths`, or no entries and why it is not measured.

    A part of an interface is no measure: two runs would be alike in what neither was read for.
    """
    sources = [path for path in paths if is_source(path) and path in files]
    if reason := PARSER_LIMIT.exceeded_by(files, sources):
        return [], reason
    entries = interface_of({path: files[path] for path in sources})
    if unread := [entry.file for entry in entries if entry.signature == NOT_READ]:
        return [], f"{unread[0]} is nested too deeply, or has too many errors, for the parser"
    return entries, None


def interface_of(files: Mapping[str, bytes]) -> list[InterfaceEntry]:
    """The exports of the TypeScript sources among `files`, sorted, with no repeats.

    A re-export adds no entry, and one that renames changes the name in the declaration's entry.
    So the signatures are the same whether a function is defined in the entry file or passed on.
    """
    entries: set[tuple[str, str]] = set()
    declared: dict[str, _Declared] = {}
    links: dict[str, list[Link]] = {}
    for path in filter(is_source, files):
        content = bounded(files, path)
        source = None if content is None else parse(path, content)
        if source and source.state == "read":
            declared[path], links[path] = _exported(source)
        else:
            entries.add((path, DOES_NOT_PARSE if source and source.state == "broken" else NOT_READ))

    project = ReExports(declared, links)
    entries.update(project.undeclared)
    for path, by_name in declared.items():
        for own, signatures in by_name.items():
            for name, (inside, signature) in product(project.names((path, own)), signatures):
                entries.add((path, signature.replace(NAME, name + inside)))
    return sorted(InterfaceEntry(printable(path), signature) for path, signature in entries)


def _exported(source: Source) -> tuple[_Declared, list[Link]]:
    declared: _Declared = {}
    links = []
    for each in exports_of(source):
        if isinstance(each, Link):
            links.append(each)
        else:
            name, dot, inside = each.name.partition(".")
            signature = signature_of(source, each.declaration)
            declared.setdefault(name, []).append((dot + inside, signature))
    return declared, links
