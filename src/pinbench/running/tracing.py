"""Writing a step's trace, and counting what it shows."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pinbench.running.patterns import matcher
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.arm import ArmSpec
from pinbench.store.redaction import Redactor
from pinbench.store.trace import TraceEvent

_WORD = re.compile(r"[^\s;|&()<>'\"`=]+")


class Tracer:
    """Appends to trace.jsonl."""

    def __init__(self, path: Path, redactor: Redactor, arm: ArmSpec, programs: Sequence[str]):
        """`programs` are the harness's own."""
        self.web_calls = 0
        self.harness_uses: int | None = None
        """None until a tool call shows that the agent reports them."""
        self._path, self._redactor, self._arm = path, redactor, arm
        self._programs = set(programs)
        self._owns = matcher(arm.owns)

    def write(self, events: Iterable[TraceEvent]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            for event in events:
                file.write(
                    self._redactor.clean(event.model_dump_json(exclude_defaults=True)) + "\n"
                )
                if event.kind == "tool-call":
                    self.web_calls += event.action == "web"
                    self.harness_uses = (self.harness_uses or 0) + self._uses_harness(event)

    def _uses_harness(self, call: TraceEvent) -> bool:
        if self._arm.role != "harness":
            return False
        if call.action in ("skill", "mcp"):
            return True
        if call.action not in ("shell", "read", "edit"):
            return False
        words = _WORD.findall(call.text) if call.action == "shell" else [call.text]
        paths = (word.removeprefix(f"{WORKSPACE}/").removeprefix("./") for word in words)
        return any(path in self._programs or self._owns(path) for path in paths)
