"""How each arm differs from the baseline when the agent starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from pinbench.analysis.model import ArmDifference
from pinbench.analysis.record import grouped
from pinbench.spec.arm import ArmSpec
from pinbench.spec.loaded import Campaign
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import printable

TreeDifferences = Callable[[str, str], Mapping[str, tuple[object, object]]]
"""For two trees, what each changed path was and is. None where it is absent."""


def arm_differences_of(
    campaign: Campaign, baseline: str, runs: Sequence[StoredRun], between: TreeDifferences
) -> Iterator[ArmDifference]:
    """From each arm's first run of each scenario."""
    set_up = sorted((run for run in runs if run.snapshots), key=lambda run: run.record.repetition)
    groups = grouped(set_up, lambda run: (run.record.scenario, run.record.arm))
    for scenario in campaign.spec.scenarios:
        for arm in sorted(set(campaign.spec.arms) - {baseline}):
            if (scenario, arm) not in groups or (scenario, baseline) not in groups:
                continue
            mine, theirs = groups[scenario, arm][0], groups[scenario, baseline][0]
            paths = between(theirs.snapshots[0].tree, mine.snapshots[0].tree).items()
            yield ArmDifference(
                scenario=scenario,
                arm=arm,
                against=baseline,
                run=mine.record.id,
                against_run=theirs.record.id,
                added=[printable(path) for path, (old, _) in paths if old is None],
                changed=[printable(path) for path, sides in paths if None not in sides],
                removed=[printable(path) for path, (_, new) in paths if new is None],
                settings=_settings(campaign.arms[arm].spec, campaign.arms[baseline].spec),
            )


def _settings(arm: ArmSpec, baseline: ArmSpec) -> list[str]:
    mine, theirs = _outside_files(arm), _outside_files(baseline)
    return [
        name if name not in theirs else f"another {name}" if name in mine else f"no {name}"
        for name in mine | theirs
        if mine.get(name) != theirs.get(name)
    ]


def _outside_files(arm: ArmSpec) -> dict[str, object]:
    kit = arm.harness.model_dump(exclude_defaults=True) if arm.harness else {}
    return {
        **{f"package {name} ({source})": v for source, ps in kit.items() for name, v in ps.items()},
        **{f"MCP server {name}": server for name, server in arm.mcp.items()},
        **{f"variable {name}": value for name, value in arm.env.items()},
        **({"git identity": arm.git_identity} if arm.git_identity else {}),
    }
