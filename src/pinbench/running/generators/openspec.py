"""For OpenSpec: the context and rules of openspec/config.yaml, then the specifications."""

from collections.abc import Mapping

from pinbench.running.generators.markdown import bullets, document, heading, nested
from pinbench.running.generators.settings import as_list, as_mapping, as_text, read_yaml

CONFIG = "openspec/config.yaml"


def write(files: Mapping[str, str]) -> str:
    """The schema's name and the file's comments are the tool's mechanics, and are left out."""
    config = read_yaml(CONFIG, files.get(CONFIG, ""))
    blocks = [nested(as_text(config.get("context")), 1)]
    for artifact, items in sorted(as_mapping(config.get("rules")).items()):
        if listed := bullets(map(as_text, as_list(items))):
            blocks += [heading(2, f"Rules for writing: {artifact}"), listed]
    for path, text in sorted(files.items()):
        if path != CONFIG and text.strip():
            name = path.removeprefix("openspec/specs/").removesuffix("/spec.md")
            blocks += [heading(2, f"Specification: {name}"), nested(text, 2)]
    return document(blocks)
