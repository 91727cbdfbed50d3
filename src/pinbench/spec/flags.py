"""What mining found doubtful about a task. The report shows it, and no score reads it."""

import hashlib
from typing import Literal

from pinbench.spec.fields import Strict


class TaskFlag(Strict):
    """A reason to read a task before trusting its result."""

    kind: Literal["prompt", "harness", "stale"]
    text: str
    prompt_hash: str | None = None
    """Of the prompt that it is about. Once that is edited, the flag no longer shows."""


def prompt_hash(prompt: str) -> str:
    return hashlib.sha256(" ".join(prompt.split()).encode(errors="replace")).hexdigest()[:16]
