"""The free campaign that makes a folder of mined tasks a workspace."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pinbench.sources.shelf import as_yaml
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import AgentSpec, Budget, CampaignSpec, Caps
from pinbench.spec.home import Home
from pinbench.spec.problems import Problems
from pinbench.store.files import write_atomically

CAMPAIGN = "mined"

_ARM = "plain"
_WHERE_IT_RUNS = {"sandbox", "image", "cpus", "memory_mb"}


def campaign_files(workspace: Path) -> list[Path]:
    """The workspace's own, with the free one first."""
    return sorted(workspace.glob("pins/*.yaml"), key=lambda path: (path.stem != CAMPAIGN, path))


def campaign_of(workspace: Path, scenarios: str) -> CampaignSpec | None:
    """The first campaign that has scenarios whose names start so."""
    home = Home(workspace.resolve(), "", Problems())
    for path in campaign_files(workspace):
        spec: CampaignSpec | None = home.document(f"pins/{path.name}", CampaignSpec).value
        if spec and any(name.startswith(scenarios) for name in spec.scenarios):
            return spec
    return None


def campaign_text(
    scenarios: Sequence[str], toolchain: Mapping[str, str], like: CampaignSpec | None = None
) -> str:
    """`like` lends its sandbox."""
    spec = CampaignSpec(
        format=1,
        agent=AgentSpec(kind="reference", version="1"),
        models=["scripted"],
        scenarios=list(scenarios),
        arms=[_ARM],
        toolchain=dict(toolchain),
        caps=Caps(run_cost_usd=1),
        budget=Budget(ceiling=len(scenarios)),
        **(like.model_dump(include=_WHERE_IT_RUNS) if like else {}),
    )
    return f"# Free: the `reference` agent replays each real commit.\n{as_yaml(spec)}"


def write_campaign(
    workspace: Path,
    scenarios: Sequence[str],
    toolchain: Mapping[str, str],
    like: CampaignSpec | None = None,
) -> str:
    """Gives the text that it wrote."""
    text = campaign_text(scenarios, toolchain, like)
    if not (arm := workspace / "arms" / _ARM / "arm.yaml").exists():
        write_atomically(arm, as_yaml(ArmSpec(format=1, role="baseline")).encode(), durable=False)
    write_atomically(workspace / "pins" / f"{CAMPAIGN}.yaml", text.encode(), durable=False)
    return text
