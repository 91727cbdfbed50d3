"""Harbor's rewards: reading them, and joining those of several steps as Harbor does."""

import json
import math
import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

Rewards = Mapping[str, float]

MAIN = "reward"
_MOST_BYTES = 64 * 2**10


class NoRewardError(Exception):
    """The tests gave no reward, which is not a reward of 0."""


def read_rewards(folder: Path) -> dict[str, float]:
    """reward.json, or else reward.txt. A bad JSON file is not made up for by the text file."""
    name = next((n for n in ("reward.json", "reward.txt") if os.path.lexists(folder / n)), None)
    if name is None:
        raise NoRewardError("test.sh wrote neither reward.json nor reward.txt")
    status = (folder / name).lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
        raise NoRewardError(f"{name} is not a plain file of at most {_MOST_BYTES >> 10} KiB")
    try:
        text = (folder / name).read_bytes().decode()
        found = json.loads(text) if name == "reward.json" else {MAIN: float(text)}
        values = found.values() if isinstance(found, dict) else ()
        if values and all(isinstance(v, int | float) and math.isfinite(v) for v in values):
            return {key.encode().decode(): float(found[key]) for key in sorted(found)}
    except (ValueError, OverflowError, RecursionError, PermissionError):
        pass
    shape = "finite numbers by name" if name == "reward.json" else "one finite number"
    raise NoRewardError(f"{name} does not hold {shape}")


def is_full(rewards: Rewards) -> bool:
    """Whether the task is resolved. `reward` decides where there is one, and otherwise all do."""
    return min([rewards[MAIN]] if MAIN in rewards else rewards.values()) >= 1


def joined_rewards(
    steps: Sequence[tuple[Rewards | None, Rewards]], strategy: str
) -> dict[str, float] | None:
    """Each step has its rewards, and the least that lets the next one count.

    Harbor would take the mean without a step that has none, which can only flatter a run.
    """
    counted: list[Rewards] = []
    for rewards, least in steps:
        if rewards is None:
            return None
        counted.append(rewards)
        if any(rewards.get(name, -math.inf) < value for name, value in least.items()):
            break
    counted = counted[-1:] if strategy == "final" else counted
    names = sorted({name for rewards in counted for name in rewards})
    return {name: sum(each.get(name, 0) for each in counted) / len(counted) for name in names}


def rewards_text(rewards: Rewards) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in rewards.items())
