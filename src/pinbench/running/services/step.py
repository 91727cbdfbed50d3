"""A step's services: new copies of their files, their programs, and what changed in them."""

import json
import time
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from pinbench.errors import PinbenchError
from pinbench.running.bench import Bench
from pinbench.running.patterns import matcher
from pinbench.running.services.files import State, changed_since, states_of
from pinbench.sandbox.protocol import TOOLCHAIN, Command, Mount
from pinbench.spec.loaded import Scenario
from pinbench.spec.walk import printable

MOST_CHANGES = 1000
"""For each service."""

_GATE = "/opt/services-ready"
_SPARE_SECONDS = 30


class ServiceError(PinbenchError):
    """A service did not come up, so the agent was not started."""


class Services:
    """Those of one attempt. The files last for all its sessions, and the programs for one."""

    def __init__(self, bench: Bench, scenario: Scenario, folder: Path) -> None:
        self.started_at: float | None = None
        """When this session's agent was let start, if it had to wait for a program."""
        self._specs = scenario.spec.services
        self._programs = [spec for spec in self._specs if spec.run]
        self._copies = {spec.name: folder / "srv" / spec.name for spec in self._specs}
        self._gate = folder / "gate"
        self._before: dict[str, dict[str, State]] = {}
        self._changed: dict[str, set[str]] = {name: set() for name in self._copies}
        self._status = bytearray()
        for name, copy in self._copies.items():
            bench.frozen(scenario.services[name]).copy_to(copy)

    @property
    def changes(self) -> list[str]:
        """What differed after a session from how the agent had found it."""
        return [
            printable(f"{spec.mount}/{path}")[:1000]
            for spec in self._specs
            for is_own in [matcher(spec.own_files)]
            for path in sorted(p for p in self._changed[spec.name] if not is_own(p))[:MOST_CHANGES]
        ]

    def around(self, agent: Command) -> Command:
        """The command of a new session. Its standard error must go through `sift`."""
        copies = [Mount(self._copies[spec.name], spec.mount, writable=True) for spec in self._specs]
        self.started_at, self._before, self._status = None, {}, bytearray()
        if not self._programs:
            self._remember()
            return replace(agent, mounts=[*agent.mounts, *copies])
        self._gate.mkdir(parents=True, exist_ok=True)
        (self._gate / "open").unlink(missing_ok=True)
        orders = [
            {"name": s.name, "folder": s.mount, "run": s.run, "ready": s.ready}
            | {"seconds": s.ready_seconds}
            for s in self._programs
        ]
        source = (files("pinbench.running.services") / "starter.py").read_text("utf-8")
        starter = [f"{TOOLCHAIN}/bin/python3", "-I", "-c", source, json.dumps(orders), _GATE]
        waiting = _SPARE_SECONDS + sum(spec.ready_seconds for spec in self._programs)
        return replace(
            agent,
            argv=[*starter, *agent.argv],
            mounts=[*agent.mounts, *copies, Mount(self._gate, _GATE)],
            timeout_seconds=agent.timeout_seconds and agent.timeout_seconds + waiting,
        )

    def sift(self, chunk: bytes) -> bytes:
        """The agent's part of standard error. Lets it start once the starter says all is ready."""
        if not self._programs or self.started_at is not None:
            return chunk
        self._status += chunk
        if self._status == b'""\n':
            # Only now, so that what a service writes while it starts is not the agent's doing.
            self._remember()
            (self._gate / "open").touch()
            self.started_at = time.monotonic()
        return b""

    def check_started(self) -> None:
        """Raises ServiceError if the session that has just ended never got to its agent."""
        if self._programs and self.started_at is None:
            said = self._status.decode(errors="replace").strip()
            try:
                fault = str(json.loads(said))
            except ValueError:
                fault = f"The services could not be started: {said[-1500:] or 'no output'}"
            raise ServiceError(fault)

    def note_changes(self) -> None:
        """Call it after each session, when nothing that could write is alive."""
        for name, before in self._before.items():
            self._changed[name] |= changed_since(before, self._copies[name])

    def _remember(self) -> None:
        self._before = {name: states_of(copy) for name, copy in self._copies.items()}
