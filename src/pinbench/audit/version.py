"""One version of a harness: the parts and the rules that each agent gets from it, and when."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from pinbench.agents.loading import LoadedText, Loading, RepoConventions
from pinbench.agents.logs import LoggedSession, Place
from pinbench.agents.registry import repo_agents
from pinbench.harness.detect import MANUALS
from pinbench.harness.items import Item, Kind, named
from pinbench.harness.loading import TreeProject, loading_of
from pinbench.harness.settings import hook_names, settings_of
from pinbench.harness.trees import Layered, Tree, file_at, link_to, only_imports, text_of
from pinbench.instructions.split import split_rules
from pinbench.rules.shell import in_project
from pinbench.spec.agent_text import section_tokens, tokens_in
from pinbench.spec.arm import OPENING, split_sections
from pinbench.spec.text import as_object


class Presence(NamedTuple):
    """How an agent gets a part or a rule."""

    tokens: int | None = None
    """What it adds to each request, or None if no file shows that."""
    scope: tuple[str, ...] = ()
    """Patterns of files, one of which the agent must touch to get it. With none, it always does."""


@dataclass(frozen=True)
class LoadedPart:
    """One part of the harness, as one agent gets it."""

    item: Item
    known_as: tuple[str, ...]
    """What tells it from others of its kind: a title, a file, or the names that logs give it."""
    presence: Presence


class Version:
    """The harness in one tree of files."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.parts = cache(self._parts)
        self.loading = cache(self._loading)

    @cached_property
    def files(self) -> set[str]:
        """The real files that some agent loads."""
        found = map(self.loading, repo_agents())
        return {p for each in found for p in (*each.always, *each.scoped)}

    def find_text(self, agent: str, text: str) -> Presence | None:
        """Say how the agent gets a text, from whichever file. Markup and line breaks may differ."""
        loading = self.loading(agent)
        if any(_says(each.text, text) for each in loading.always.values()):
            return Presence()
        holders = [each for each in loading.scoped.values() if _says(each.text, text)]
        return Presence(None, sum(map(_scope, holders), ())) if holders else None

    def holds(self, file: str, text: str) -> bool:
        real = file_at(self.tree, file)
        return real is not None and _says(text_of(self.tree[real]), text)

    def find_part(self, agent: str, part: LoadedPart) -> Presence | None:
        """Say how the agent gets a part, which may have been in another file then."""
        kind, known_as = part.item.kind, part.known_as
        same = [p for p in self.parts(agent) if (p.item.kind, p.known_as) == (kind, known_as)]
        same.sort(key=lambda each: each.item.file != part.item.file)
        return same[0].presence if same else None

    def _loading(self, kind: str) -> Loading:
        agent = repo_agents()[kind]
        # A user's agent opens a personal file, such as CLAUDE.local.md, which runs get by a link.
        own = [p for p in self.tree if p.endswith(agent.instruction_files)]
        stand_ins = agent.stand_ins(TreeProject(self.tree), own)
        links = dict(link_to(self.tree, s.path, s.target) for s in stand_ins if s.target in own)
        return loading_of(Layered(links, self.tree) if links else self.tree, agent)

    def _parts(self, kind: str) -> list[LoadedPart]:
        """List the agent's parts under the inventory's names, with those that a run must lack."""
        agent, loading = repo_agents()[kind], self.loading(kind)
        found = [*self._texts(agent, loading), *self._offers(agent, loading), *self._tools(agent)]
        items = named(each.item for each in found)
        return [replace(each, item=item) for each, item in zip(found, items, strict=True)]

    def _texts(self, agent: RepoConventions, loading: Loading) -> Iterator[LoadedPart]:
        for path, loaded in (loading.always | loading.scoped).items():
            folder, name = posixpath.split(path)
            stem = posixpath.splitext(name)[0]
            if path in loading.always and (loaded.role == "manual" or name in MANUALS):
                text = text_of(self.tree[path])
                sizes = section_tokens(text, agent, loading.settings)
                for title, body in ((each.title, each.text) for each in split_sections(text)):
                    if not only_imports(re.sub(r"(?m)^#{1,6} .*", "", body)):
                        label = f"{stem} opening" if title == OPENING else title
                        yield _part(label, "section", path, (title,), sizes[title])
            elif not only_imports(loaded.text):
                kind: Kind = "import" if loaded.role == "style" else loaded.role
                label = f"manual {folder}" if kind == "manual" else f"{loaded.role} {stem}"
                yield _part(label, kind, path, (path,), tokens_in(loaded.text), _scope(loaded))

    def _offers(self, agent: RepoConventions, loading: Loading) -> Iterator[LoadedPart]:
        for offer in loading.offers:
            name = offer.reported_as or offer.name.replace("/", ":")
            if offer.kind == "subagent" and offer.file.endswith(".md"):
                name = agent.offered_name(offer.kind, offer.file, text_of(self.tree[offer.file]))
            # One that the model may use has some size, even if not every request lists it.
            size = tokens_in(offer.listed) if offer.listed or offer.problem else None
            yield _part(f"{offer.kind} {offer.name}", offer.kind, offer.file, (name,), size)

    def _tools(self, agent: RepoConventions) -> Iterator[LoadedPart]:
        if path := file_at(self.tree, agent.hooks):
            # A log names a hook by its command alone, so hooks with the same commands are one.
            keys: dict[tuple[str, ...], str] = {}
            for key, names in hook_names(settings_of(self.tree, agent)).items():
                keys.setdefault(tuple(dict.fromkeys(names)) or (key,), key.removesuffix("/1"))
            yield from (_part(f"hook {key}", "hook", path, runs) for runs, key in keys.items())
        if path := file_at(self.tree, agent.servers):
            with suppress(ValueError, RecursionError):
                for name in as_object(agent.read_servers(text_of(self.tree[path]))[0]):
                    yield _part(f"mcp {name}", "mcp", path, (name,))


def _part(
    name: str,
    kind: Kind,
    file: str,
    known_as: tuple[str, ...],
    tokens: int | None = None,
    scope: tuple[str, ...] = (),
) -> LoadedPart:
    item = Item(name, kind, file, "on-demand" if scope else "always", ())
    return LoadedPart(item, known_as, Presence(tokens, scope))


def _scope(loaded: LoadedText) -> tuple[str, ...]:
    if not loaded.scope:
        return ()
    if loaded.role == "rule" and not loaded.scope.endswith("/"):
        return tuple(re.split(r",\s*(?![^{]*\})", loaded.scope))
    return (re.sub(r"[][*?{}!\\]", r"\\\g<0>", loaded.scope.rstrip("/")) + "/**",)


def _says(document: str, rule: str) -> bool:
    wanted, words = _words(rule), _words(document)
    if wanted in words:
        return True
    # A rule's text may join a list item to the heading or the sentence that leads into the list.
    return all(f" {word} " in words for word in wanted.split()) and wanted in _rules_in(document)


@lru_cache(maxsize=512)
def _rules_in(document: str) -> str:
    return "\n".join(_words(each.rule.text) for each in split_rules(document, "AGENTS.md"))


@lru_cache(maxsize=4096)
def _words(text: str) -> str:
    """Return a text's words between spaces, without punctuation or the numbers of a list."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<!\S)\d+[.)](?=\s)", "", text.casefold()))
    return f" {' '.join(words)} "


class Touched:
    """The files that one session read or edited, and the folder that it started in."""

    def __init__(self, session: LoggedSession) -> None:
        self._session = session

    def reaches(self, scope: tuple[str, ...]) -> bool:
        """Whether the agent got a text with this scope. An empty scope is the whole project."""
        return not scope or self.first(scope) is not None

    def first(self, scope: tuple[str, ...]) -> Place | None:
        """Return where the session first touched a file that one of these patterns matches."""
        matches = _matcher(scope)
        return next((place for path, place in self._places.items() if matches(path)), None)

    @cached_property
    def _places(self) -> dict[str, Place]:
        places: dict[str, Place] = {}
        for path, place in self._touches():
            places.setdefault(in_project(path), place)
        return places

    def _touches(self) -> Iterator[tuple[str, Place]]:
        session = self._session
        folders = (event.details.get("cwd") for event in session.events if event.action == "shell")
        if isinstance(folder := next(folders, None), str):
            yield f"{folder}/-", Place(session.file, 1, session.started)
        for event, place in zip(session.events, session.places, strict=True):
            if event.action in ("read", "edit") and "pattern" not in event.details:
                yield event.text, place
        yield from ((edit.path, session.places[edit.event - 1]) for edit in session.edits)


@cache
def _matcher(scope: tuple[str, ...]) -> Callable[[str], bool]:
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    patterns = [each.removeprefix("/").rstrip("/") + rest for each in scope for rest in ("", "/**")]
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.MATCHBASE | glob.FORCEUNIX
    try:
        return glob.compile(patterns, flags=flags).match
    except (PatternLimitException, re.error, RecursionError):
        return lambda _: False
