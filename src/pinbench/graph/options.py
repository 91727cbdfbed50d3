"""The variables that a task takes on the command line."""

from collections.abc import Mapping
from dataclasses import dataclass

from pinbench.errors import RefusedError, listing
from pinbench.graph.names import VARIABLES
from pinbench.pinning.equipment import KINDS
from pinbench.spec.campaign import SandboxKind


@dataclass(frozen=True)
class Options:
    """See VARIABLES."""

    pins: str | None = None
    spend: bool = False
    fresh: bool = False
    update: bool = False
    sandbox: SandboxKind | None = None


def read_options(given: Mapping[str, str]) -> Options:
    """A mistyped variable is refused, since ignoring `frsh=yes` would give the wrong results."""
    problems = [f"{name}= is not one of pinbench's variables." for name in given.keys() - VARIABLES]

    def yes(name: str) -> bool:
        value = given.get(name, "no").lower()
        if value not in ("yes", "no", "true", "false"):
            problems.append(f"{name}={given[name]} must be yes or no.")
        return value in ("yes", "true")

    sandbox = next((kind for kind in KINDS if kind == given.get("sandbox")), None)
    if "sandbox" in given and sandbox is None:
        problems.append(f"sandbox={given['sandbox']} must be {' or '.join(KINDS)}.")
    options = Options(given.get("pins"), yes("spend"), yes("fresh"), yes("update"), sandbox)
    if problems:
        raise RefusedError("\n".join([*problems, listing("The variables:", VARIABLES.values())]))
    return options
