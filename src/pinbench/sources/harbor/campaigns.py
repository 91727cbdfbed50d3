"""The free campaigns that make imported tasks a workspace: one, and one more for each image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from pinbench.sources.harbor.drafting import COLLECTION
from pinbench.sources.shelf import as_yaml
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import AgentSpec, Budget, CampaignSpec, Caps, StandardSuite
from pinbench.spec.text import decoded
from pinbench.store.files import write_atomically
from pinbench.store.keys import digest

_ARM = "plain"
_STEP_SECONDS = 12 * 3600
"""Above the tasks' own limits, and fixed: a cap that followed them would be in every run's key."""
_NOTICE = (
    "Imported from Harbor, and run in pinbench's sandbox: not comparable with Harbor's scores."
)


def campaign_name(image: str | None) -> str:
    return f"{COLLECTION}-{digest(image)[:8]}" if image else COLLECTION


def campaign_spec(
    image: str | None,
    scenarios: Sequence[str],
    arms: Sequence[str] = (),
    skipped: Mapping[str, str] | None = None,
) -> CampaignSpec:
    all_arms = list(dict.fromkeys([_ARM, *arms]))
    return CampaignSpec(
        format=1,
        agent=AgentSpec(kind="reference", version="1"),
        models=["scripted"],
        suite=StandardSuite(name=COLLECTION, notice=_NOTICE, skipped=dict(skipped or {})),
        scenarios=list(scenarios),
        arms=all_arms,
        sandbox="docker" if image else "auto",
        image=image,
        caps=Caps(run_cost_usd=5, step_seconds=_STEP_SECONDS),
        budget=Budget(ceiling=5 * len(scenarios) * len(all_arms)),
    )


def write_campaign(workspace: Path, spec: CampaignSpec) -> None:
    if not (arm := workspace / "arms" / _ARM / "arm.yaml").exists():
        write_atomically(arm, as_yaml(ArmSpec(format=1, role="baseline")).encode(), durable=False)
    body = as_yaml(spec)
    write_atomically(_path(workspace, spec.image), (_heading(body) + body).encode(), durable=False)


def keep_campaign(workspace: Path, spec: CampaignSpec, refused: Sequence[str]) -> str | None:
    """Add to what earlier imports wrote. A campaign that was edited gets advice instead."""
    if (path := _path(workspace, spec.image)).exists():
        heading, _, body = decoded(path.read_bytes()).partition("\n")
        if f"{heading}\n" != _heading(body):
            return (
                f"pins/{path.name} was edited, so it is left as it is. "
                f"Its `scenarios` can have: [{', '.join(spec.scenarios)}]"
            )
        old = CampaignSpec.model_validate(yaml.safe_load(body))
        there = (n for n in old.scenarios if (workspace / "scenarios" / n).is_dir())
        names = sorted({*spec.scenarios, *there} - {*refused})
        skipped = {
            k: v for each in (old, spec) if each.suite for k, v in each.suite.skipped.items()
        }
        skipped = {name: why for name, why in skipped.items() if name not in names}
        spec = campaign_spec(spec.image, names, [*old.arms, *spec.arms], skipped)
    write_campaign(workspace, spec)
    return None


def _path(workspace: Path, image: str | None) -> Path:
    return workspace / "pins" / f"{campaign_name(image)}.yaml"


def _heading(body: str) -> str:
    mark = digest(body)[:8]
    return f"# Free: its agent writes the solutions. Imports add to it until it is edited. {mark}\n"
