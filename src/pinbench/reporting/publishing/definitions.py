"""The files that a campaign pins, and no others, laid out as a workspace."""

import os
from collections.abc import Iterator
from pathlib import Path

from pinbench import places
from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.inputs import pin_inputs
from pinbench.pinning.lock import Lock, lock_path, write_lock
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.workspace import campaign_file, load_campaign


def copy_definitions(campaign: Campaign, lock: Lock, target: Path, holdout: Path | None) -> None:
    """Refuses unless the copy, read as a workspace, has the pins of the original."""
    for place, folder in _folders(campaign):
        _refuse_holdout_inside(place, folder, holdout)
        folder.copy_to(target / place)
    for place, content in _files(campaign):
        if not os.path.lexists(path := target / place):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    write_lock(lock_path(target, campaign.name), lock)
    copy = load_campaign(target, campaign.name)
    if copy.spec != campaign.spec or pin_inputs(copy, {}) != pin_inputs(campaign, {}):
        raise PinbenchError(
            f"A file of {campaign.name} changed while it was being copied. Publish again."
        )


def _folders(campaign: Campaign) -> Iterator[tuple[str, Folder]]:
    if campaign.agent_files and campaign.spec.agent.files:
        yield campaign.spec.agent.files, campaign.agent_files
    for name, scenario in campaign.scenarios.items():
        folders = {
            "seed": scenario.seed,
            **{suite.path: scenario.oracles[suite.name] for suite in scenario.spec.suites},
            **{f"reference/{n}": folder for n, folder in enumerate(scenario.reference, 1)},
            **{f"wrong/{wrong}": folder for wrong, folder in scenario.wrong.items()},
            **scenario.script_folders,
            **{each.path: scenario.services[each.name] for each in scenario.spec.services},
        }
        yield from ((f"scenarios/{name}/{path}", folder) for path, folder in folders.items())
    # Without a set-up nothing reads an arm's folder, so only its manual and `files` are pinned.
    yield from ((f"arms/{n}", arm.files) for n, arm in _arms(campaign).items() if arm.spec.setup)
    for name, arm in _arms(campaign).items():
        if arm.overlay:
            yield f"arms/{name}/{arm.spec.files}", arm.overlay
    yield from ((f"scoring/{name}", scorer.files) for name, scorer in campaign.scorers.items())


def _files(campaign: Campaign) -> Iterator[tuple[str, bytes]]:
    def described(folder: str, name: str) -> tuple[str, bytes]:
        shelf = campaign.workspace if (campaign.workspace / folder).exists() else places.bundle()
        return f"{folder}/{name}", (shelf / folder / name).read_bytes()

    own_file = campaign_file(campaign.workspace, campaign.name)
    yield f"pins/{campaign.name}.yaml", own_file.read_bytes()
    for name, scenario in campaign.scenarios.items():
        yield described(f"scenarios/{name}", "scenario.yaml")
        for path, content in scenario.attachments.items():
            yield f"scenarios/{name}/{path}", content
        prompts = (step.prompt for step in scenario.spec.steps)
        texts = {
            **dict(zip(prompts, scenario.prompts, strict=True)),
            **{f"rules/{path}": text for path, text in scenario.rules.items()},
            **scenario.script_texts,
            # No pin covers it, but the site shows it, and licences ask that it go with a copy.
            **({"NOTICE.md": scenario.notice} if scenario.notice else {}),
        }
        yield from ((f"scenarios/{name}/{path}", text.encode()) for path, text in texts.items())
    for name, arm in _arms(campaign).items():
        yield described(f"arms/{name}", "arm.yaml")
        if arm.manual is not None:
            yield f"arms/{name}/{arm.spec.manual}", arm.manual.encode()
    for name, scorer in campaign.scorers.items():
        if scorer.tools is not None:
            yield described(f"scoring/{name}", "tools.yaml")


def _arms(campaign: Campaign) -> dict[str, Arm]:
    """Those with a folder, which a second baseline and an ablation have not."""
    return {name: arm for name, arm in campaign.arms.items() if arm.copy_of is None}


def _refuse_holdout_inside(place: str, folder: Folder, holdout: Path | None) -> None:
    private = holdout and holdout.resolve()
    if private and private.is_relative_to(folder.root):
        raise RefusedError(
            f"The hold-out {holdout} lies in {place}/, which is published. "
            "Move it out of the workspace, then: doit pin"
        )
