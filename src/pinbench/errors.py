"""Lists in a sentence or a message.

The errors that a user sees as a message, never as a traceback.
"""

import errno
from collections.abc import Iterable, Sequence

AFTER_FULL_DISK = "Every finished step is kept. Free some space, and run the same command again."


class PinbenchError(Exception):
    """The work could not be finished. The message names the cause and the cure."""

    exit_code = 1

    @staticmethod
    def from_system(error: OSError) -> "PinbenchError":
        """What the operating system refused, in words."""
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
    """Lay out a message that names every cause at once."""
    indented = ("  " + line.replace("\n", "\n  ") for line in lines)
    return "\n".join(filter(None, [heading, *indented, closing]))


def count(number: int, noun: str) -> str:
    """A number with its noun: "1 run", "2 runs"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few of a list that may be long: "a, b and 3 more"."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def listed(items: Sequence[str]) -> str:
    """With "and" before the last."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def first_few(items: Sequence[str], most: int) -> list[str]:
    """With a last item that counts the rest, if there is a rest."""
    return [*items[:most], f"and {len(items) - most} more"] if len(items) > most else list(items)
