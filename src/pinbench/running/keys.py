"""A run's key: all that the agent could have been affected by, and nothing else."""

from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.spec.campaign import is_scripted
from pinbench.spec.local import LOCAL, is_local
from pinbench.store.keys import digest

PROTOCOL = 1
"""Raise it only when runs made before and after cannot be compared: all will be paid again."""


def run_pins(bench: Bench, cell: Cell, control: str | None) -> dict[str, str]:
    """The inputs of a run, each under a name that a plan can give as its reason."""
    equipment, environment = bench.equipment, bench.environment
    inputs = equipment.lock.inputs
    scenario, arm = inputs.scenarios[cell.scenario], inputs.arms[cell.arm]

    def kit(role: str) -> str | None:
        return equipment.digest(role, environment.platform)

    in_docker = environment.sandbox == "docker"
    follows_solution = is_scripted(cell.model) or bench.agent.reads_solution
    has_rules = bench.campaign.arms[cell.arm].spec.setup and scenario.rules
    local = cell.model.removeprefix(LOCAL) if is_local(cell.model) else None
    own = f"providers.{cell.model if local else bench.campaign.spec.provider_name(cell.model)}"
    pins: dict[str, str | None] = {
        **{n: v for n, v in inputs.settings.items() if n == own or not n.startswith("providers.")},
        "protocol": str(PROTOCOL),
        "sandbox": environment.sandbox,
        "image": (equipment.lock.image or kit(f"system/{environment.platform}"))
        if in_docker
        else None,
        "toolchain": kit(equipment.toolchain_role),
        # Where there is a package, its content counts and the way it was asked for does not.
        "agent.version": kit("agent") or inputs.settings["agent.version"],
        "model weights": local and kit(f"model/{local}"),
        "model server": local and kit(f"server/{local}"),
        "seed and prompts": digest(scenario.seen),
        "dependencies": kit(f"scenario/{cell.scenario}"),
        "rules": digest(scenario.rules) if has_rules else None,
        "arm": digest(arm.seen),
        "harness": kit(f"arm/{cell.arm}"),
        "control": None if control is None else digest(control),
        "script": digest([scenario.solution, arm.rehearsal]) if follows_solution else None,
    }
    return {name: value for name, value in sorted(pins.items()) if value is not None}


def run_key(cell: Cell, pins: dict[str, str]) -> str:
    return digest([cell.scenario, cell.arm, cell.model, cell.repetition, pins])
