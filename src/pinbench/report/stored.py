"""Finding an execution by name, and reading its stored results. Nothing is scored or started."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.pinning.lock import Lock, read_lock
from pinbench.store.execution import Execution
from pinbench.store.outputs import Outputs
from pinbench.store.records import DamagedError
from pinbench.store.runs import StoredRun

M = TypeVar("M", bound=BaseModel)

COMPARISON = "compare.md"
"""The file that `compare` writes into the second of two leaderboards. No result reads it."""


@dataclass(frozen=True)
class Stored:
    """An execution's rows, summary and lock, as the last `report` wrote them."""

    execution: Execution

    @property
    def name(self) -> str:
        """The execution's name as commands take it: CAMPAIGN/NUMBER."""
        folder = self.execution.folder
        return "/".join(folder.parts[-3:] if self.execution.is_rehearsal else folder.parts[-2:])

    @property
    def workspace(self) -> Path | None:
        """The workspace that holds the execution. None for a rehearsal, or a copy elsewhere."""
        parents = self.execution.folder.parents
        return parents[2] if len(parents) > 2 and parents[1].name == "outputs" else None

    @cached_property
    def rows(self) -> list[Row]:
        path = self.execution.folder / "results.jsonl"
        content = path.read_bytes() if path.is_file() else b""
        # A build under way may have written half of the last line.
        lines = content.split(b"\n")[:-1]
        return [self._parse(Row, line, f"{path}:{n}") for n, line in enumerate(lines, 1)]

    @cached_property
    def summary(self) -> Summary:
        path = self.execution.folder / "summary.json"
        if not path.is_file():
            raise RefusedError(f"{self.name} has no report yet. {self._how_to_fix}")
        return self._parse(Summary, path.read_bytes(), str(path))

    @cached_property
    def lock(self) -> Lock:
        if (lock := read_lock(self.execution.folder / "pins.lock.json")) is None:
            raise RefusedError(f"{self.name} has no pins.lock.json. {self._how_to_fix}")
        return lock

    @property
    def site(self) -> Path:
        """The landing page. In an evidence bundle that is the published site's."""
        bundle = (
            self.workspace if self.workspace and (self.workspace / "SHA256SUMS").exists() else None
        )
        for folder in filter(None, [self.execution.folder, bundle]):
            if (page := folder / "site/index.html").is_file():
                return page
        raise RefusedError(f"{self.name} has no site yet. {self._how_to_fix}")

    @property
    def platform(self) -> str:
        """The platform that the execution's runs were made on."""
        builds = self.execution.builds
        if not builds:
            raise DamagedError(self.execution.folder, "builds/1.json is missing")
        return builds[max(builds)].environment.platform

    @property
    def current_runs(self) -> list[StoredRun]:
        """The runs that have a row in results.jsonl."""
        scored = {row.run for row in self.rows}
        return [run for run in self.execution.runs.values() if run.record.id in scored]

    def row_of(self, run: str) -> Row | None:
        return next((row for row in self.rows if row.run == run), None)

    def is_superseded(self, run: str) -> bool:
        """Whether the summary lists a run as superseded. False if there is no readable summary."""
        try:
            fields = json.loads((self.execution.folder / "summary.json").read_bytes())
            return any(each["run"] == run for each in fields["superseded"])
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return False

    @property
    def _how_to_fix(self) -> str:
        command = "rehearse" if self.execution.is_rehearsal else "report"
        return f"To write it, which is free: pinbench {command} pins={self.name.split('/')[0]}"

    def _parse(self, model: type[M], content: bytes, place: str) -> M:
        try:
            return model.model_validate_json(content)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
            raise PinbenchError(f"{place} cannot be read: {cause}.\n{self._how_to_fix}") from None


def execution_at(workspace: Path, name: str) -> Stored | None:
    """Find an execution by NAME, NAME/N or path. A campaign's name means its newest one."""
    for place in (workspace / "outputs" / name, workspace / name, Path(name)) if name else ():
        if found := _execution_in(place):
            return Stored(found)
    return None


def run_at(workspace: Path, path: str) -> tuple[Execution, StoredRun] | None:
    """Find the run stored in the folder at `path`, with its execution, in any workspace."""
    for place in (workspace / path, Path(path)):
        if os.path.isfile(place / "run.json"):
            folder = place.resolve()
            execution = _execution_in(folder.parent.parent)
            if execution and (run := StoredRun.read(folder)):
                return execution, run
    return None


def find_execution(workspace: Path, name: str | None) -> Stored:
    """Find the named execution, or refuse and list the choices.

    With no name, take the newest execution of the only campaign that has one.
    """
    if found := execution_at(workspace, (name or "").removeprefix("pins=")):
        return found
    campaigns = _campaigns(workspace)
    if not campaigns:
        raise RefusedError(
            f"{workspace / 'outputs'} holds no execution{f' called {name!r}' if name else ''}. "
            "To make one: pinbench campaign"
        )
    if not name and len(campaigns) == 1:
        return Stored(campaigns[0].current())
    names = [Stored(each).name for outputs in campaigns for each in outputs.executions()]
    heading = f"No execution is called {name!r}." if name else "Several campaigns have results."
    raise RefusedError(listing(f"{heading} Name one of these, or give a path:", names))


def _campaigns(workspace: Path) -> list[Outputs]:
    found = map(Outputs, sorted((workspace / "outputs").glob("*/")))
    return [outputs for outputs in found if outputs.executions()]


def _execution_in(place: Path) -> Execution | None:
    if place.name == "latest" and Outputs(place.parent).executions():
        place = place.parent
    if not os.path.isdir(place):
        return None
    place = place.resolve()
    if place.name.isascii() and place.name.isdigit() and Execution(place).begun:
        return Execution(place)
    if begun := Outputs(place).executions():
        return begun[-1]
    # A copy of an execution, in a folder that is not named after its number.
    if (place / "summary.json").is_file() and Execution(place).begun:
        return Execution(place)
    # A workspace, such as an evidence bundle.
    campaigns = _campaigns(place)
    if len(campaigns) > 1 and (place / "latest").is_symlink():
        return _execution_in((place / "latest").resolve())
    return campaigns[0].current() if len(campaigns) == 1 else None
