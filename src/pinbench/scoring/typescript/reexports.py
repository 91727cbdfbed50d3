"""Following re-exports from module to module."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from pinbench.scoring.typescript.exports import MOST_ALIASES, Link

Place = tuple[str, str]
"""A file, and a name that it exports."""

_MOST_VISITS = 1000


class ReExports:
    """A project's modules: for each file, the names that it declares and those it passes on."""

    def __init__(
        self, declared: Mapping[str, Collection[str]], links: Mapping[str, Sequence[Link]]
    ) -> None:
        self._declared = declared
        self._stars: dict[str, dict[str, None]] = {path: {} for path in declared}
        self._leads_to: dict[Place, Place] = {}
        self._aliases: dict[Place, set[str]] = {}
        self.undeclared: list[tuple[str, str]] = []
        """Each file's exports whose declarations are not among the files, as text."""

        named = []
        for path, link in ((file, link) for file in links for link in links[file]):
            target = self._resolve(path, link.module)
            if target and link.name == "*":
                self._stars[path][target] = None
            elif target and link.original != "*":
                self._leads_to[path, link.name] = target, link.original
                named.append((path, link))
            else:
                module = f' from "{link.module}"' if link.module and not target else ""
                self.undeclared.append((path, _clause(link) + module))
        for path, link in named:
            if (origin := self._origin((path, link.name))) is None:
                self.undeclared.append((path, _clause(link)))
            elif link.name != origin[1]:
                self._aliases.setdefault(origin, set()).add(link.name)

        passing = {path for path, _ in self._leads_to} | {p for p in declared if self._stars[p]}
        self._passed_on = {path for path, _ in self._leads_to.values()}.union(*self._stars.values())
        self._outermost = passing - self._passed_on

    def names(self, place: Place) -> list[str]:
        """What a declaration is called by the modules that no other passes on."""
        path, own = place
        if place not in self._aliases:
            return [own]
        every = [own, *sorted(self._aliases[place])[:MOST_ALIASES]]
        outermost = self._outermost | ({path} - self._passed_on)
        seen = (n for n in every if any(self._origin((each, n)) == place for each in outermost))
        return list(seen) or every

    def _origin(self, start: Place) -> Place | None:
        places, seen = [start], {start}
        for place in islice(places, _MOST_VISITS):  # It grows while it is read.
            if place[1] in self._declared[place[0]]:
                return place
            places += (each for each in self._next(place) if each not in seen)
            seen.update(self._next(place))
        return None

    def _next(self, place: Place) -> Iterator[Place]:
        path, name = place
        if place in self._leads_to:
            yield self._leads_to[place]
        elif name != "default":
            yield from ((target, name) for target in self._stars[path])

    def _resolve(self, path: str, specifier: str) -> str | None:
        if not specifier.startswith("."):
            return None
        base = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
        typed = re.sub(r"\.([cm]?)js(x?)\Z", r".\1ts\2", base)
        endings = (".ts", ".tsx", "/index.ts", "/index.tsx")
        tried = [typed, f"{typed}x", *(posixpath.normpath(base + ending) for ending in endings)]
        return next((each for each in tried if each in self._declared), None)


def _clause(link: Link) -> str:
    name = link.name if link.name == link.original else f"{link.original} as {link.name}"
    return name if link.original == "*" else f"{{ {name} }}"
