"""The variables that a task takes on the command line."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.graph.names import RUNNING_GOALS, SCORING_GOALS, VARIABLES
from pinbench.graph.usage import section, variables_of
from pinbench.pinning.equipment import KINDS
from pinbench.spec.campaign import SandboxKind
from pinbench.spec.problems import nearest


@dataclass(frozen=True)
class Options:
    """See VARIABLES."""

    pins: str | None = None
    spend: bool = False
    fresh: bool = False
    update: bool = False
    sandbox: SandboxKind | None = None
    holdout: Path | None = None
    repeats: int = 5
    strict: bool = False
    cluster: str | None = None


def misfits(options: Options, goals: Collection[str]) -> list[str]:
    """What does not go with these tasks."""
    asked, problems = set(goals), []
    if "rehearse" in asked and asked & (SCORING_GOALS - {"rehearse"} | {"plan"}):
        problems.append("A rehearsal is kept apart, so run `rehearse` by itself.")
    if "verify" in asked and len(asked) > 1:
        problems.append("`verify` must see the execution at rest, so run it alone.")
    if options.fresh and not asked & (RUNNING_GOALS | {"plan"}):
        problems.append("fresh=yes goes with `campaign`, `rehearse` or `plan`.")
    if options.cluster and not asked & (SCORING_GOALS | {"check"}):
        problems.append("cluster= goes with a task that runs or scores.")
    if options.strict and "verify" not in asked:
        problems.append("strict=yes goes with `verify`.")
    if options.repeats != Options.repeats and not asked & {"check", "verify"}:
        problems.append(
            "repeats= goes with `check` or `verify`. "
            "For more runs, raise `repetitions` in the campaign's file."
        )
    if options.update and "pin" not in asked:
        problems.append("update=yes goes with `pin`.")
    return problems


def read_options(given: Mapping[str, str]) -> Options:
    """A mistyped variable is refused, since ignoring `frsh=yes` would give the wrong results."""
    problems = [_unknown(name) for name in given if name not in VARIABLES]

    def yes(name: str) -> bool:
        value = given.get(name, "no").lower()
        if value not in ("yes", "no", "true", "false"):
            problems.append(f"{name}={given[name]} must be yes or no.")
        return value in ("yes", "true")

    sandbox = next((kind for kind in KINDS if kind == given.get("sandbox")), None)
    if "sandbox" in given and sandbox is None:
        problems.append(f"sandbox={given['sandbox']} must be {' or '.join(KINDS)}.")
    repeats = given.get("repeats", str(Options.repeats))
    if not re.fullmatch(r"[1-9][0-9]{0,2}", repeats):
        problems.append(f"repeats={repeats} must be a whole number from 1 to 999.")
    if given.get("holdout") == "":
        problems.append("holdout= needs a folder.")
    if given.get("cluster") == "":
        problems.append("cluster= needs a scheduler's address, like tls://scheduler:8786.")
    holdout = Path(given["holdout"]).expanduser() if given.get("holdout") else None
    spend, fresh, update, strict = map(yes, ("spend", "fresh", "update", "strict"))
    if problems:
        raise RefusedError("\n".join([*problems, section("The variables", variables_of())]))
    pins, cluster = given.get("pins"), given.get("cluster")
    return Options(pins, spend, fresh, update, sandbox, holdout, int(repeats), strict, cluster)


def _unknown(name: str) -> str:
    near = "-n N" if name in ("n", "workers") else (n := nearest(name, VARIABLES)) and f"{n}="
    return f"{name}= is not one of pinbench's variables." + f" Did you mean {near}?" * bool(near)
