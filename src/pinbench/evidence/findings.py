"""What a verification has found."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pinbench.errors import count, first_few, listing
from pinbench.store.snapshots import printable

_MOST_FIELDS = 8
_ABSENT = object()


@dataclass
class Findings:
    """Only `differences` fail it. Several workers may share one."""

    differences: list[tuple[str, str]] = field(default_factory=list)
    """A place, and what is wrong there."""
    varying: list[str] = field(default_factory=list)
    """Unstable tests, set-ups that vary, and coverage."""
    unchecked: list[str] = field(default_factory=list)
    other_release: str | None = None
    """What made the report, if that is not what runs now."""
    reworded: list[tuple[str, str]] = field(default_factory=list)
    """Differences that another release accounts for."""
    rewritten: set[str] = field(default_factory=set)
    """Pages and other files that come out otherwise, where another release accounts for it."""
    files: int = 0

    @property
    def is_partial(self) -> bool:
        return bool(self.reworded or self.rewritten)

    def differs(self, place: str, what: str) -> None:
        self.differences.append((place, what))

    def differs_in_this_release(self, place: str, what: str) -> None:
        """For what a release is free to change."""
        (self.reworded if self.other_release else self.differences).append((place, what))

    def apart(self) -> list[str]:
        """The paragraphs on all that is no failure."""
        sections = {
            "These vary between computations, and the stored values were used:": self.varying,
            "Not checked:": self.unchecked,
        }
        found = [listing(title, sorted(set(lines))) for title, lines in sections.items() if lines]
        return [*found, self._not_confirmed()] if self.is_partial else found

    def _not_confirmed(self) -> str:
        places: dict[str, list[str]] = {}
        for place, what in sorted(set(self.reworded)):
            places.setdefault(what, []).append(place)
        lines = _lines([(", ".join(first_few(same, 1)), what) for what, same in places.items()])
        folders = Counter(name.partition("/")[0] for name in self.rewritten)
        for name, number in sorted(folders.items()):
            is_file = name in self.rewritten
            lines.append(name if is_file else f"{name}/: {count(number, 'file')}")
        return listing(
            f"NOT CONFIRMED. The report was made {self.other_release}. "
            "These come out otherwise now, as they do after a change to a scorer or a page:",
            lines,
            "To confirm them, verify with what made them. For today's results, which start no "
            "agent: pinbench report",
        )

    def failure(self, name: str) -> str:
        lines = _lines(self.differences)
        return listing(
            f"{name} does not verify: {count(len(lines), 'difference')}.",
            lines,
            "Nothing was changed. Restore a damaged observation from a backup. If the report is "
            "only out of date: doit report",
        )


def changed_fields(stored: object, found: object) -> str:
    """Where two JSON values differ, in words. Empty if they do not."""
    changes = ["{} is {}, and should be {}".format(*each) for each in _changes(stored, found, "")]
    return "; ".join(first_few(changes, _MOST_FIELDS))


def changes_since(stored: object, found: object) -> str:
    """What a later release changed, in short: each plain field's values, and the others' names."""
    changes = list(_changes(stored, found, ""))
    parts = ["{} was {}, and is now {}".format(*each) for each in changes if "." not in each[0]]
    if nested := dict.fromkeys(path.partition(".")[0] for path, _, _ in changes if "." in path):
        parts.append(f"changes in {', '.join(nested)}")
    return "; ".join(parts)


def _changes(stored: object, found: object, path: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        stored, found = dict(enumerate(stored)), dict(enumerate(found))
    if isinstance(stored, dict) and isinstance(found, dict):
        for name in {**stored, **found}:
            if path or name != "checksum":
                sides = stored.get(name, _ABSENT), found.get(name, _ABSENT)
                yield from _changes(*sides, f"{path}.{name}" if path else str(name))
    elif stored != found:
        yield path or "it", _shown(stored), _shown(found)


def _shown(value: object) -> str:
    text = "absent" if value is _ABSENT else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _lines(found: list[tuple[str, str]]) -> list[str]:
    return sorted({f"{printable(place)}: {what}" for place, what in found})
