"""Finding a campaign in a workspace, and reading it with all that it names."""

from pathlib import Path

import yaml

from pinbench import places
from pinbench.errors import RefusedError
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.folder import read_folder
from pinbench.spec.kit import KitRequest
from pinbench.spec.loaded import Arm, Campaign, Scenario, Scorer
from pinbench.spec.scenario import ScenarioSpec


def choose_campaign(workspace: Path, name: str | None) -> str:
    """The campaign that was named, else the only one, else the demo."""
    if name:
        return name.removeprefix("pins/").removesuffix(".yaml")
    names = sorted(path.stem for path in workspace.glob("pins/*.yaml"))
    if len(names) == 1:
        return names[0]
    if "demo" in names:
        return "demo"
    raise RefusedError(f"Name a campaign with pins=NAME. There are: {', '.join(names)}.")


def campaign_file(workspace: Path, name: str) -> Path:
    """The campaign's file: the workspace's own, or else the bundled one."""
    return _find(workspace, f"pins/{name}.yaml")


def locate(workspace: Path, name: str, *keys: str | int) -> str:
    """Where a key is in a campaign's file, as "pins/NAME.yaml:LINE"."""
    node = yaml.compose(_text(campaign_file(workspace, name)))
    lines = [key.start_mark.line for key, _ in (node.value if node else ()) if key.value in keys]
    return f"pins/{name}.yaml:{lines[0] + 1 if lines else 1}"


def load_campaign(workspace: Path, name: str) -> Campaign:
    """Read a campaign and all that it names."""
    spec = CampaignSpec.model_validate(yaml.safe_load(_text(campaign_file(workspace, name))))
    scenarios = {each: _scenario(_find(workspace, f"scenarios/{each}")) for each in spec.scenarios}
    arms = {each: _arm(_find(workspace, f"arms/{each}")) for each in spec.arms}
    for harness in [arm.spec.controls for arm in arms.values() if arm.spec.controls]:
        arms[harness] = _arm(_find(workspace, f"arms/{harness}"))
    runners = {suite.runner for scenario in scenarios.values() for suite in scenario.spec.suites}
    folders = [_find(workspace, f"scoring/{runner}") for runner in sorted(runners)]
    scorers = {folder.name: _scorer(folder) for folder in folders if folder.is_dir()}
    files = read_folder(workspace / spec.agent.files) if spec.agent.files else None
    return Campaign(name, workspace, spec, files, scenarios, arms, scorers)


def _find(workspace: Path, path: str) -> Path:
    return workspace / path if (workspace / path).exists() else places.bundle() / path


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def _scenario(root: Path) -> Scenario:
    spec = ScenarioSpec.model_validate(yaml.safe_load(_text(root / "scenario.yaml")))
    moves = [move for step in spec.steps for move in step.script or ()]
    return Scenario(
        root.name,
        spec,
        read_folder(root / "seed", spec.exclude),
        tuple(_text(root / step.prompt) for step in spec.steps),
        {path: _text(root / "rules" / path) for path in read_folder(root / "rules").entries},
        {suite.name: read_folder(root / suite.path) for suite in spec.suites},
        tuple(read_folder(root / f"reference/{n + 1}") for n in range(len(spec.steps))),
        {move.write: read_folder(root / move.write) for move in moves if move.write},
        {move.unless_told: _text(root / move.unless_told) for move in moves if move.unless_told},
    )


def _arm(root: Path) -> Arm:
    spec = ArmSpec.model_validate(yaml.safe_load(_text(root / "arm.yaml")))
    manual = _text(root / spec.manual) if spec.manual else None
    return Arm(root.name, spec, manual, read_folder(root).without("arm.yaml"))


def _scorer(root: Path) -> Scorer:
    file = root / "tools.yaml"
    tools = KitRequest.model_validate(yaml.safe_load(_text(file))) if file.exists() else None
    return Scorer(root.name, read_folder(root).without("tools.yaml"), tools)
