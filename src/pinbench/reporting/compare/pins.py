"""The pins that two things do not share."""

from collections.abc import Iterator, Mapping, Sequence

from pinbench.errors import count
from pinbench.reporting.tables import Table
from pinbench.reporting.terminal import columns
from pinbench.reporting.words import short_pin
from pinbench.store.usage import Part


class PinChange(Part):
    """None on the side that lacks the input."""

    input: str
    a: str | None
    b: str | None


def changed_pins(a: Mapping[str, str], b: Mapping[str, str]) -> list[PinChange]:
    return [
        PinChange(input=name, a=a.get(name), b=b.get(name))
        for name in {**a, **b}
        if a.get(name) != b.get(name)
    ]


def pin_lines(changes: Sequence[PinChange]) -> Iterator[str]:
    yield ""
    yield f"They differ in {count(len(changes), 'pin')}:" if changes else "Their pins are the same."
    body = [[c.input, *(short_pin(side or "absent") for side in (c.a, c.b))] for c in changes]
    yield from columns(Table(["", "A", "B"], body))
