"""The results of `verify`, and the text that reports them."""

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
    """Everything that `verify` found. Only `differences` make it fail. Threads may share one."""

    differences: list[tuple[str, str]] = field(default_factory=list)
    """The failures: each is a file, and what is wrong with it."""
    varying: list[str] = field(default_factory=list)
    """Results that vary by chance: unstable tests, set-ups that vary, and coverage."""
    unchecked: list[str] = field(default_factory=list)
    other_release: str | None = None
    """The release that made the report, if it is not the one running now."""
    reworded: list[tuple[str, str]] = field(default_factory=list)
    """Differences in values that the change of release may explain."""
    rewritten: set[str] = field(default_factory=set)
    """Pages and other files that differ, where the change of release may explain it."""
    files: int = 0

    @property
    def is_partial(self) -> bool:
        return bool(self.reworded or self.rewritten)

    def differs(self, place: str, what: str) -> None:
        self.differences.append((place, what))

    def differs_in_this_release(self, place: str, what: str) -> None:
        """Record a difference that is a failure only if this release made the report."""
        (self.reworded if self.other_release else self.differences).append((place, what))

    def apart(self) -> list[str]:
        """Return the paragraphs about findings that do not make `verify` fail."""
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
            "These differ when recomputed, as they do after a change to a scorer or a page:",
            lines,
            "To confirm them, verify with that release. To write the report again with this one "
            "(no agent is started): pinbench report",
        )

    def failure(self, name: str) -> str:
        lines = _lines(self.differences)
        return listing(
            f"{name} does not verify: {count(len(lines), 'difference')}.",
            lines,
            "Nothing was changed. Restore a run's damaged files from a backup. If the report is "
            "only out of date: doit report",
        )


def changed_fields(stored: object, found: object) -> str:
    """Describe where two JSON values differ. The text is empty if they are equal."""
    changes = ["{} is {}, and should be {}".format(*each) for each in _changes(stored, found, "")]
    return "; ".join(first_few(changes, _MOST_FIELDS))


def changes_since(stored: object, found: object) -> str:
    """Describe what a later release changed: top-level fields by value, nested ones by name."""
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
