"""Keys: hashes of content, and of nothing else."""

import hashlib
import json

from pydantic import BaseModel


def digest(value: object) -> str:
    """The SHA-256 of a value's canonical JSON, in which the order of keys does not count."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: object) -> object:
    if not isinstance(value, BaseModel):
        raise TypeError(f"{type(value).__name__} has no canonical form")
    # Defaults are left out so that a release which adds an optional field changes no key.
    return value.model_dump(mode="json", exclude_defaults=True)
