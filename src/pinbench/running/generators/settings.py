"""Reading a harness's YAML, in which any value may be missing or of another shape."""

import yaml

from pinbench.errors import RefusedError


def read_yaml(path: str, text: str) -> dict[str, object]:
    """The file's mapping. Every scalar stays as it was typed, so that 1.10 is not 1.1."""
    try:
        return as_mapping(yaml.load(text, Loader=yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise RefusedError(
            f"The set-up left {path} unreadable: {error}\nMend the arm's set-up, or the seed."
        ) from None


def as_mapping(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[object]:
    """A lone value is a list of one."""
    return value if isinstance(value, list) else [value]


def as_text(value: object) -> str:
    return value if isinstance(value, str) and value not in ("null", "~") else ""
