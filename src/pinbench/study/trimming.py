"""`pinbench trim`: from a campaign's last report to a patch, a paragraph and what to do next."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from pinbench.analysis.trim import Trim
from pinbench.errors import RefusedError
from pinbench.pinning.inputs import pin_inputs
from pinbench.report.sections import trim_paragraph
from pinbench.report.stored import Stored
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import load_campaign
from pinbench.store.outputs import Outputs
from pinbench.store.records import write_atomically
from pinbench.study.patch import patch_for


class TrimResult(Trim):
    """What `pinbench trim` prints: the candidate and its test, with the patch that it wrote."""

    scripted: bool
    """Whether the model was scripted, which makes the result no evidence."""
    paragraph: str
    patch: str | None
    """The path of the patch. None if there is nothing to cut, or nothing is recommended."""
    files: list[str]
    """The files that the patch changes or deletes."""
    revision: str | None
    """The commit that the patch applies to, if it was made from a repository."""
    next_steps: list[str]


def write_trim(workspace: Path, name: str, output: Path | None, repo: Path | None) -> TrimResult:
    """Write the candidate's patch, if it has one. `output` and `repo` are the user's options."""
    campaign, outputs = load_campaign(workspace, name), Outputs.of(workspace, name)
    stored = Stored(outputs.current())
    trim, default = _reported(campaign, stored), outputs.folder / "trim.patch"
    paragraph, target = trim_paragraph(trim, stored.summary), (output or default).absolute()
    if target.is_dir():
        raise RefusedError(f"-o: {output} is a folder. Name a file, such as {target}/trim.patch.")
    # An earlier call may have written the patch of a candidate that has failed since.
    default.unlink(missing_ok=True)
    patch, steps = None, list(_next_steps(campaign, trim))
    if trim.has_patch:
        patch = patch_for(campaign, campaign.arms[trim.arm], trim.without, repo)
    if patch and patch.content:
        # `git apply` skips the text before the first file, so the warnings travel with the patch.
        write_atomically(target, f"{paragraph}\n\n".encode() + patch.content)
        at = f" at {patch.revision[:9]}" if patch.revision else ""
        command = f"git apply {shlex.quote(str(target))}"
        apply = f"To apply it, in your repository's top folder{at}: {command}"
        steps = [f"Wrote {target}, and applied nothing.", *patch.notes, *steps, apply]
    else:
        steps = ["No patch was written.", *(patch.notes if patch else ()), *steps]
    return TrimResult(
        **dict(trim),
        scripted=stored.summary.scripted,
        paragraph=paragraph,
        patch=str(target) if patch and patch.content else None,
        files=patch.files if patch else [],
        revision=patch.revision if patch else None,
        next_steps=steps,
    )


def _reported(campaign: Campaign, stored: Stored) -> Trim:
    """Return the last report's candidate. Refuse if it is not about the harness as it is now."""
    spec, pins = campaign.spec, f"pins={campaign.name}"
    if spec.ablate is None or not stored.execution.begun:
        add = "" if spec.ablate else f"Add `ablate: ARM` to pins/{campaign.name}.yaml. "
        fix = f"To run the study: pinbench study {pins}"
        fix = fix if spec.study else f"{add}To test them: pinbench pin campaign {pins}"
        raise RefusedError(f"The harness's parts have not been tested yet.\n{fix}")
    trim, arm = stored.summary.trim, spec.ablate
    is_same = pin_inputs(campaign, {}).arms[arm] == stored.lock.inputs.arms.get(arm)
    is_listed = trim and trim.arm == arm and {*(spec.trim or trim.without)} == {*trim.without}
    if trim is None or not (is_same and is_listed):
        raise RefusedError(
            "The last report is older than the campaign or its harness.\n"
            f"To write it again, which is free: pinbench pin report {pins}"
        )
    return trim


def _next_steps(campaign: Campaign, trim: Trim) -> Iterator[str]:
    spec, file = campaign.spec, f"pins/{campaign.name}.yaml"
    run = f"pinbench pin campaign pins={campaign.name}"
    if trim.status == "not recommended":
        yield f"Keep the harness. To test a smaller cut, shorten `trim` in {file}, then: {run}"
    elif trim.status == "nothing to cut":
        yield "The report says why each part stays, and what deciding an open one would cost."
    elif trim.runs_to_test and spec.study:
        yield f"To test it first: pinbench study pins={campaign.name}"
    elif trim.runs_to_test:
        key = f"trim: {json.dumps(trim.without)}"
        add = "" if spec.trim else f", add `{key}` to {file}, then"
        yield f"To test it first{add}: {run}"
    elif trim.status == "untested":
        yield f"To test it, add scenarios that the whole harness can pass, then: {run}"
