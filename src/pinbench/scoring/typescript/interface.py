"""A project's public interface (M-R2), read from its syntax."""

import posixpath
import re
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from pinbench.scoring.checks.view import bounded
from pinbench.scoring.typescript.exports import Declaration, Export, Link, exports_of
from pinbench.scoring.typescript.signatures import NAME, signature_of
from pinbench.scoring.typescript.source import is_source, parse
from pinbench.store.snapshots import printable

VERSION = 1
"""Raise it with any change that can alter an entry, so that interfaces are read again."""

DOES_NOT_PARSE = "(does not parse)"
NOT_READ = "(too large or too tangled to read)"

_MOST_VISITS = 1000
_Place = tuple[str, str]
"""A file, and a name that it exports."""


class InterfaceEntry(NamedTuple):
    """One exported declaration, in the file that declares it."""

    file: str
    signature: str


class _Module(NamedTuple):
    declared: dict[str, list[tuple[str, str]]]
    """By exported name: each signature, with the path inside that name if it is a namespace."""
    links: dict[str, Link]
    """By exported name."""
    stars: list[str]
    """The modules that it passes on whole."""


def interface_of(files: Mapping[str, bytes]) -> list[InterfaceEntry]:
    """The exports of the TypeScript sources among `files`, sorted, with no repeats.

    A re-export adds no entry, and one that renames changes the name in the declaration's entry.
    So the signatures are the same whether a function is defined in the entry file or passed on.
    """
    entries, modules = set(), {}
    for path in filter(is_source, files):
        module = _read(path, bounded(files, path))
        if isinstance(module, str):
            entries.add((path, module))
        else:
            modules[path] = module

    names = {(path, name): {name} for path, module in modules.items() for name in module.declared}
    renamed: set[tuple[_Place, str]] = set()
    kept: set[tuple[_Place, str]] = set()
    starred = set()
    for path, module in modules.items():
        for star in module.stars:
            if target := _resolve(modules, path, star):
                starred.add(target)
            else:
                entries.add((path, f'* from "{star}"'))
        for link in module.links.values():
            target = _resolve(modules, path, link.module)
            if target and (origin := _origin(modules, (target, link.original))):
                names[origin].add(link.name)
                (kept if link.name == link.original else renamed).add((origin, link.original))
            else:
                entries.add((path, _foreign(link, is_inside=target is not None)))

    for (path, own), known_as in names.items():
        if path in starred and own != "default":
            kept.add(((path, own), own))
        uses = {((path, own), name) for name in known_as}
        for _, name in {use for use in uses if use in kept or use not in renamed} or uses:
            for inside, signature in modules[path].declared[own]:
                entries.add((path, signature.replace(NAME, name + inside)))
    return sorted(InterfaceEntry(printable(path), signature) for path, signature in entries)


def _read(path: str, content: bytes | None) -> _Module | str:
    """A file's exports, or the one entry that stands for them."""
    source = parse(path, content) if content is not None else None
    if source is None or source.state != "read":
        return DOES_NOT_PARSE if source and source.state == "broken" else NOT_READ
    module = _Module({}, {}, [])
    signatures: dict[Declaration, str] = {}
    for each in exports_of(source):
        if isinstance(each, Export):
            if each.declaration not in signatures:
                signatures[each.declaration] = signature_of(source, each.declaration)
            name, dot, inside = each.name.partition(".")
            module.declared.setdefault(name, []).append(
                (dot + inside, signatures[each.declaration])
            )
        elif each.name == "*":
            module.stars.append(each.module)
        else:
            module.links[each.name] = each
    return module


def _resolve(modules: Mapping[str, _Module], path: str, specifier: str) -> str | None:
    if not specifier.startswith("."):
        return None
    base = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
    typed = re.sub(r"\.([cm]?)js(x?)\Z", r".\1ts\2", base)
    endings = (".ts", ".tsx", "/index.ts", "/index.tsx")
    tried = [typed, f"{typed}x", *(posixpath.normpath(base + ending) for ending in endings)]
    return next((each for each in tried if each in modules), None)


def _origin(modules: Mapping[str, _Module], start: _Place) -> _Place | None:
    """Where an exported name is declared."""
    places, seen = [start], {start}
    for path, name in islice(places, _MOST_VISITS):  # It grows while it is read.
        module = modules[path]
        if name in module.declared:
            return path, name
        if link := module.links.get(name):
            leads = [(link.module, link.original)]
        else:
            leads = [(star, name) for star in module.stars if name not in ("default", "*")]
        for specifier, original in leads:
            target = _resolve(modules, path, specifier)
            if target and (target, original) not in seen:
                seen.add((target, original))
                places.append((target, original))
    return None


def _foreign(link: Link, is_inside: bool) -> str:
    """An export whose declaration is not among the files."""
    name = link.name if link.name == link.original else f"{link.original} as {link.name}"
    clause = name if link.original == "*" else f"{{ {name} }}"
    return clause if is_inside or not link.module else f'{clause} from "{link.module}"'
