"""The project's place in a sandbox, and the tools and variables that an agent has there."""

from collections.abc import Mapping
from pathlib import Path

from pinbench.agents.protocol import AGENT, Launch
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.system import program_paths
from pinbench.sandbox.protocol import HOME, WORKSPACE, Command, Mount


def project_mounts(project: Path, workdir: str | None) -> list[Mount]:
    """One folder under both names, so that a prompt's own paths need no rewriting."""
    targets = dict.fromkeys([WORKSPACE, workdir or WORKSPACE])
    return [Mount(project, target, writable=True) for target in targets]


def joined(*variables: Mapping[str, str]) -> dict[str, str]:
    """A later value wins, but each PYTHONPATH is searched in turn."""
    merged = {name: value for each in variables for name, value in each.items()}
    if paths := [each["PYTHONPATH"] for each in variables if each.get("PYTHONPATH")]:
        merged["PYTHONPATH"] = ":".join(paths)
    return merged


def agent_command(bench: Bench, cell: Cell, launch: Launch, project: Path, home: Path) -> Command:
    """A command with the agent's mounts, variables and network. It has no limits and no model."""
    campaign, scenario = bench.campaign, bench.campaign.scenarios[cell.scenario]
    tools = bench.equipment.tools(f"scenario/{cell.scenario}", f"arm/{cell.arm}", "agent")
    mounts = [*project_mounts(project, scenario.spec.workdir), Mount(home, HOME, writable=True)]
    if campaign.agent_files:
        mounts.append(Mount(bench.frozen(campaign.agent_files).root, AGENT))
    return Command(
        argv=launch.argv,
        mounts=[*mounts, *tools.mounts],
        env={
            **joined(scenario.spec.env, bench.equipment.tools(f"scenario/{cell.scenario}").env),
            **program_paths(bench.sandbox(), scenario),
            **campaign.arms[cell.arm].spec.env,
            **campaign.spec.agent.env,
            **launch.env,
        },
        path=tools.path,
        stdin=launch.stdin,
        network=campaign.spec.network == "open",
    )
