"""The errors that a user sees as a message with no traceback, and helpers for wording messages."""

import errno
from collections.abc import Iterable, Sequence
from decimal import Decimal

AFTER_FULL_DISK = "Every finished step is kept. Free some space, and run the same command again."


class PinbenchError(Exception):
    """The work could not be finished. The message names the cause and the fix."""

    exit_code = 1

    @staticmethod
    def from_system(error: OSError) -> "PinbenchError":
        """Turn an operating system error into one with a message for the user."""
        where = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return PinbenchError(f"The disk is full{where}.\n{AFTER_FULL_DISK}")
        return PinbenchError(f"{error.strerror or error}{where}.")


class RefusedError(PinbenchError):
    """The work was refused before anything ran."""

    exit_code = 2


class StoppedError(PinbenchError):
    """The user stopped the build."""

    exit_code = 130


def listing(heading: str, lines: Iterable[str], closing: str = "") -> str:
    """Format a message as a heading, an indented line for each item, and a closing line."""
    indented = ("  " + line.replace("\n", "\n  ") for line in lines)
    return "\n".join(filter(None, [heading, *indented, closing]))


def count(number: int, noun: str) -> str:
    """Return a number with its noun: "1 run", "2 runs"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def plain_digits(value: float, digits: int) -> str:
    """Round a number to so many significant digits, and write it with no exponent: 0.000074."""
    return f"{Decimal(f'{value + 0.0:.{digits}g}'):,f}"


def some(names: Sequence[str], most: int = 5) -> str:
    """Join the first `most` names and count the rest: "a, b and 3 more"."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def listed(items: Sequence[str]) -> str:
    """Join items as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def first_few(items: Sequence[str], most: int) -> list[str]:
    """Return the first `most` items, followed by "and N more" if any were left out."""
    return [*items[:most], f"and {len(items) - most} more"] if len(items) > most else list(items)
