"""Handing a step's attachments to the agent, as files that its prompt names."""

from pathlib import Path, PurePosixPath

from pinbench.sandbox.protocol import Mount
from pinbench.spec.loaded import Scenario
from pinbench.spec.services import ATTACHMENTS


def prompt_of(scenario: Scenario, step: int) -> str:
    """The step's first message."""
    prompt = scenario.prompts[step - 1]
    if not (files := _files(scenario, step)):
        return prompt
    lines = "".join(f"- {ATTACHMENTS}/{name}\n" for name in files)
    return f"{prompt.rstrip()}\n\nAttached:\n{lines}"


def lay_out_attachments(scenario: Scenario, step: int, folder: Path) -> list[Mount]:
    """Write them into a new folder. No step sees another's."""
    if not (files := _files(scenario, step)):
        return []
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [Mount(folder, ATTACHMENTS)]


def _files(scenario: Scenario, step: int) -> dict[str, bytes]:
    paths = scenario.spec.steps[step - 1].attachments
    return {PurePosixPath(path).name: scenario.attachments[path] for path in paths}
