"""Whether a session touched the files that make an agent load a nested or scoped instruction."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property

from pinbench.agents.logs import LoggedSession, Place
from pinbench.rules.shell import in_project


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
