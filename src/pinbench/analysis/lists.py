"""Lists in a sentence or a message."""

from collections.abc import Sequence


def listed(items: Sequence[str]) -> str:
    """With "and" before the last."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def first_few(items: Sequence[str], most: int) -> list[str]:
    """With a last item that counts the rest, if there is a rest."""
    return [*items[:most], *[f"and {len(items) - most} more"] * (len(items) > most)]
