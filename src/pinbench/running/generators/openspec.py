"""For OpenSpec: the context and rules of openspec/config.yaml, then the specifications."""

from collections.abc import Mapping

import yaml

from pinbench.errors import RefusedError
from pinbench.running.generators.markdown import document, nested

CONFIG = "openspec/config.yaml"


def write(files: Mapping[str, str]) -> str:
    """The schema's name and the file's comments are the tool's mechanics, and are left out."""
    try:
        config = yaml.load(files.get(CONFIG, ""), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise RefusedError(f"The set-up left {CONFIG} unreadable: {error}") from None
    config = config if isinstance(config, dict) else {}
    blocks = [nested(str(config.get("context", "")), 1)]
    rules = config.get("rules")
    for artifact, items in sorted(rules.items()) if isinstance(rules, dict) else ():
        listed = items if isinstance(items, list) else [items]
        blocks += [f"## Rules for writing: {artifact}", "\n".join(f"- {item}" for item in listed)]
    for path, text in sorted(files.items()):
        if path != CONFIG and text.strip():
            name = path.removeprefix("openspec/specs/").removesuffix("/spec.md")
            blocks += [f"## Specification: {name}", nested(text, 2)]
    return document(blocks)
