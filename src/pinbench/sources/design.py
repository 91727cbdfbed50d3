"""A campaign that fits a budget: a pilot for the price, with against without, then ablation."""

import math
import shlex
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from pinbench.analysis.estimates import FEWEST
from pinbench.errors import RefusedError, count
from pinbench.sources.yaml_text import as_block
from pinbench.spec.campaign import AgentSpec, Budget
from pinbench.spec.stages import PILOT_TASKS
from pinbench.store.files import write_atomically
from pinbench.store.keys import digest

CAMPAIGN = "repo"

_FEWEST_TO_ABLATE = 8
"""With two deciding metrics or more, such as hidden tests and cost."""
_HIGHEST_CAP_USD = 5
_LARGEST_PILOT = 0.4
"""The share of the budget that a pilot takes with every run at its cap."""

_HEAD = """\
# `pinbench study` runs this campaign, and grows it in stages under the one ceiling. It rewrites
# only `scenarios`, `repetitions`, `primary`, `ablate`, `ablation` and `study`.
"""


def write_design(
    workspace: Path,
    *,
    scenarios: Iterable[str],
    arms: Iterable[str],
    agent: AgentSpec,
    model: str,
    budget: Budget,
    toolchain: Mapping[str, str] | None = None,
    doubtful: Collection[str] = (),
) -> list[str]:
    """Write the pilot as pins/repo.yaml, unless that file exists. Gives lines for the user.

    The `doubtful` scenarios come last, so that a tight budget is spent on the others.
    """
    path = workspace / "pins" / f"{CAMPAIGN}.yaml"
    # Drawn by lot: the newest or the first tasks may be unlike the rest.
    tasks = sorted(set(scenarios), key=lambda name: (name in doubtful, digest(name)))
    arms = list(arms)
    if not tasks:
        raise RefusedError("There is no task to make a campaign of. Mine more commits.")
    commands = [
        f"  pinbench -C {_quoted(workspace)} rehearse   # free: the pilot, with the scripted model",
        f"  pinbench -C {_quoted(workspace)} study      # paid: it asks before each stage",
    ]
    if path.exists():
        return [f"Kept pins/{path.name} as it is, since runs may depend on it.", *commands]
    pilot = tasks[:PILOT_TASKS]
    runs = len(pilot) * len(arms)
    share = _LARGEST_PILOT * budget.ceiling / budget.per_usd / runs
    cap = max(0.01, min(_HIGHEST_CAP_USD, math.floor(share * 100) / 100))
    fields: dict[str, Any] = {
        "format": 1,
        "agent": agent.model_dump(mode="json", exclude_defaults=True),
        "models": [model],
        **({"toolchain": dict(toolchain)} if toolchain else {}),
        "arms": arms,
        "caps": {"step_seconds": 1800, "run_cost_usd": cap},
        "budget": budget.model_dump(mode="json", exclude_defaults=True),
        "margins": {"M-Q1": 0.1, "M-K1": 0.1},
        "wanted_effect": 0.1,
        "scenarios": pilot,
        "study": {"stage": "pilot", "tasks": tasks},
    }
    write_atomically(path, (_HEAD + as_block(fields)).encode())
    worst = f"{runs * cap * budget.per_usd:,.2f} {budget.currency}"
    tight = (
        [f"The budget holds each run to {cap:g} USD, which may cut it short: see `caps`."]
        if cap < _HIGHEST_CAP_USD
        else []
    )
    return [
        f"Wrote pins/{path.name}. All its stages share a budget of {budget.ceiling:,.2f} "
        f"{budget.currency}:",
        f"  1. A pilot of {count(runs, 'run')} for the price, capped at {worst}. A model call "
        "that is under way at a cap is still paid for.",
        f"  2. With against without, on up to {count(len(tasks), 'task')}, as the rest allows. "
        "The pilot's runs count.",
        "  3. If money remains, the harness without each of its parts.",
        *_too_few(len(tasks)),
        *tight,
        *commands,
    ]


def _too_few(tasks: int) -> list[str]:
    """Said before any money is spent, since more commits can still be mined."""
    if tasks < FEWEST:
        lack = f"A verdict takes {FEWEST} tasks, so this study would end with its pilot."
    elif tasks < _FEWEST_TO_ABLATE:
        lack = f"With fewer than {_FEWEST_TO_ABLATE} tasks, stage 3 can test one part at most."
    else:
        return []
    return [f"{lack} To find more, raise --last or --tasks."]


def _quoted(workspace: Path) -> str:
    here = Path.cwd()
    return shlex.quote(
        str(workspace.relative_to(here) if workspace.is_relative_to(here) else workspace)
    )
