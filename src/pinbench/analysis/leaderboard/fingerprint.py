"""The pins that every row of a leaderboard shares, as one hash and in words."""

import re
from collections.abc import Collection

from pinbench.analysis.leaderboard.model import Fingerprint
from pinbench.analysis.record import grouped
from pinbench.errors import count
from pinbench.pinning.differences import Lines
from pinbench.spec.workspace import QUALITY_SCORERS
from pinbench.store.keys import digest

TASKS = "task subset"

_SAID_OTHERWISE = ("agent.kind", "agent.version", "sandbox")
_ABOUT_THE_MODEL = ("model ", "provider.", "providers.")
_QUALITY = re.compile(rf"scoring/({'|'.join(sorted(QUALITY_SCORERS))})(:|$)")


def fingerprint_of(
    lines: Lines, *, agent: str, sandbox: str, tools: Collection[str]
) -> Fingerprint:
    """`tools` are those that the agent's sessions offered. Labels and repeats do not count."""
    read = {
        name: (value, reach)
        for name, (value, reach) in lines.items()
        if reach.nodes not in ("report", "new runs")
        and sandbox in reach.sandboxes
        and name not in _SAID_OTHERWISE
        and not name.startswith((*_ABOUT_THE_MODEL, "hold-out "))
        and not _QUALITY.match(name)
    }

    def hashed(names: Collection[str]) -> str:
        return digest({name: read[name][0] for name in names})[:12]

    by_task = grouped(read, lambda name: read[name][1].scenario)
    tasks = {task: hashed(by_task[task]) for task in sorted(filter(None, by_task))}
    parts = {
        "agent": agent,
        "tools": ", ".join(sorted(tools)) or "not reported by the agent",
        "permissions": f"no approval asked, inside {sandbox}",
        TASKS: f"{count(len(tasks), 'task')}, {digest(tasks)[:12]}",
        "arms": ", ".join(sorted(m[1] for n in lines if (m := re.fullmatch(r"arms/([^/:]+)", n)))),
    }
    for part, names in sorted(grouped(by_task.get(None, ()), _part_of).items()):
        value = read[names[0]][0]
        is_setting = names == [part] and not re.fullmatch(r"[0-9a-f]{64}", value)
        parts[part] = value if is_setting else hashed(names)
    return Fingerprint(hash=digest(parts)[:12], parts=parts, tasks=tasks)


def _part_of(pin: str) -> str:
    if arm := re.match(r"arms/[^/:]+", pin):
        return arm[0]
    owner, is_package, _ = pin.partition(": ")
    return f"{owner} packages" if is_package else pin
