"""Scoring one suite on one snapshot, with the suite's `prepare` command and its screenshots."""

import os
import re
import stat
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from pinbench.errors import PinbenchError, listing
from pinbench.pinning.provisioner import Tools
from pinbench.running.context import Context
from pinbench.running.session import programs_of
from pinbench.sandbox.protocol import Command, Mount
from pinbench.scoring.derived import Derived
from pinbench.scoring.runners.harbor import HarborRunner
from pinbench.scoring.runners.junit import CommandRunner, JUnitRunner
from pinbench.scoring.runners.per_file import NODE_TEST, PYTEST
from pinbench.scoring.runners.project import ProjectRunner
from pinbench.scoring.runners.protocol import (
    ORACLE,
    SCREENSHOTS,
    SuiteJob,
    SuiteRun,
    SuiteRunner,
    Verdict,
    run_logged,
)
from pinbench.spec.folder import Folder, printable
from pinbench.spec.scenario import SuiteSpec
from pinbench.store.disk_space import watched
from pinbench.store.execution import NAME, keep_screenshots
from pinbench.store.git.folders import Cursor
from pinbench.store.records import Record, digest, remove_tree

RUNNERS: Mapping[str, SuiteRunner] = {
    "command": CommandRunner(),
    "harbor": HarborRunner(),
    "junit": JUnitRunner(),
    "node-test": NODE_TEST,
    "project": ProjectRunner(),
    "pytest": PYTEST,
}


_NOT_READ = {"path", "after", "kit", "tests", "leave_out", "varying"}
"""The fields of a suite that cannot change a verdict."""


class SuiteScore(Record):
    """derived/scores/KEY.json: a suite's verdicts on a snapshot. A hold-out's texts are hashed."""

    tree: str
    verdicts: dict[str, Verdict]
    faults: list[str] = Field(default_factory=list)
    flags: list[str] = Field(default_factory=list)
    rewards: dict[str, float] | None = None
    no_reward: str | None = None

    @property
    def passed(self) -> frozenset[str]:
        return frozenset(test for test, verdict in self.verdicts.items() if verdict == "passed")


@dataclass(frozen=True)
class Suite:
    """A suite's tests, public or held out, and how to run them."""

    scenario: str
    spec: SuiteSpec
    tests: Folder
    key: str
    is_holdout: bool

    @classmethod
    def of(
        cls, derived: Derived, scenario: str, spec: SuiteSpec, tests: Folder, *, is_holdout: bool
    ) -> "Suite":
        parts = [
            RUNNERS[spec.runner].version,
            derived.tools_key(spec.runner, *_roles(scenario, spec)),
            spec.model_dump(exclude=_NOT_READ, exclude_defaults=True),
            tests.digest,
            is_holdout,
        ]
        if programs := derived.context.campaign.scenarios[scenario].spec.programs:
            parts.append([each.model_dump(exclude={"install"}) for each in programs])
        return cls(scenario, spec, tests, digest(parts), is_holdout)

    def key_on(self, tree: str, repeat: int = 0) -> str:
        return digest([self.key, tree, repeat])

    def score(self, derived: Derived, tree: str, repeat: int = 0) -> SuiteScore:
        """Return the suite's score on a snapshot. Each `repeat` number is a separate scoring."""
        key = self.key_on(tree, repeat)

        def make() -> SuiteScore:
            seen, images = self._run(derived, tree)
            if not self.is_holdout:
                failures = [f"--- {test}\n{why}" for test, why in sorted(seen.details.items())]
                derived.keep_log(key, "\n".join([*failures, "--- output", seen.log]))
                if self.spec.screenshots:
                    keep_screenshots(derived.log_path(key), images)
            name = digest if self.is_holdout else str
            return SuiteScore(
                tree=tree,
                verdicts=dict(sorted((name(test), v) for test, v in seen.verdicts.items())),
                faults=sorted(map(name, set(seen.faults))),
                flags=sorted(map(name, seen.flags)),
                rewards=dict(seen.rewards) if seen.rewards and not self.is_holdout else None,
                no_reward=seen.no_reward and name(seen.no_reward),
            )

        return derived.get("scores", key, SuiteScore, make)

    def _run(self, derived: Derived, tree: str) -> tuple[SuiteRun, dict[str, bytes]]:
        context, runner = derived.context, self.spec.runner
        scorer = context.campaign.scorers.get(runner)
        tools = context.provisioner.tools(*_roles(self.scenario, self.spec), f"scorer/{runner}")
        programs = programs_of(context.scoring_sandbox(), context.campaign.scenarios[self.scenario])
        with (
            context.scratch() as project,
            context.scratch(made=False) as scratch,
            context.scratch(made=self.spec.screenshots) as shots,
            watched(project) as room,
        ):
            more = [Mount(shots, SCREENSHOTS, writable=True)] if self.spec.screenshots else []
            context.execution.snapshots.restore(tree, project)
            job = SuiteJob(
                suite=self.spec,
                sandbox=context.scoring_sandbox(),
                workspace=project,
                oracle=context.frozen(self.tests).root,
                scratch=scratch,
                scorer=context.frozen(scorer.files).root if scorer else None,
                mounts=[*tools.mounts, *more, *_prepared(context, self.spec, self.tests, tools)],
                path=tools.path,
                python_path=tools.python_path,
                env={name: program.path for name, program in programs.items()},
                stop=context.stop.is_set,
                kept_build=context.kept_build(self.key_on(tree)),
                compiler_cache=context.compiler_cache(tools.mounts),
            )
            seen = RUNNERS[runner].run(job)
            room.check("\n".join(seen.details.values()))
            images, skipped = collect_screenshots(shots) if self.spec.screenshots else ({}, [])
        notes = [*(f"{name} is {each.version}" for name, each in programs.items()), *skipped]
        return replace(seen, log="\n".join([*notes, seen.log])), images


def _roles(scenario: str, suite: SuiteSpec) -> list[str]:
    return [f"suite/{scenario}/{suite.name}", f"scenario/{scenario}"]


_PREPARED = "/opt/prepared"
_PREPARE_SECONDS = 1800
_PREPARE_LOG_BYTES = 4000


def _prepared(context: Context, suite: SuiteSpec, tests: Folder, tools: Tools) -> list[Mount]:
    """Run the suite's `prepare` command once a build, and return the mount of what it wrote.

    It does work that many scorings share, such as filling a compiler's cache. It sees no snapshot.
    """
    if not suite.prepare:
        return []
    own = {path: entry for path, entry in tests.entries.items() if path.startswith("prepare/")}
    inputs = Folder(context.frozen(tests).root, own)
    kits = [[str(mount.source), mount.target] for mount in tools.mounts]
    key = digest(["prepared", suite.prepare, inputs.digest, kits])
    folder = context.scratch_root / key
    with context.exclusively(key):
        if not folder.is_dir():
            unfinished = folder.with_suffix(".partial")
            remove_tree(unfinished)
            unfinished.mkdir()
            _prepare(context, suite, context.frozen(inputs).root, unfinished, tools)
            unfinished.rename(folder)
    return [Mount(folder, _PREPARED)]


def _prepare(context: Context, suite: SuiteSpec, inputs: Path, into: Path, tools: Tools) -> None:
    command = Command(
        argv=suite.prepare or [],
        mounts=[Mount(inputs, ORACLE), Mount(into, _PREPARED, writable=True), *tools.mounts],
        env=tools.env,
        path=tools.path,
        timeout_seconds=_PREPARE_SECONDS,
    )
    what = f"`prepare` of the suite {suite.name}"
    ended, log = run_logged(
        context.scoring_sandbox(), command, context.stop.is_set, f"the {what}", _PREPARE_LOG_BYTES
    )
    if not ended.succeeded:
        heading = f"The {what} failed, so nothing can be scored:"
        raise PinbenchError(listing(heading, [log.strip() or "It printed nothing."]))


_MOST_FILES = 8
MOST_BYTES = 2**20
_MOST_PIXELS = 4096
"""The largest width or height of a screenshot."""

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PICTURE = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_MOST_NOTES = 20


def collect_screenshots(folder: Path) -> tuple[dict[str, bytes], list[str]]:
    """Return the valid screenshots in a folder by name, and a note on each file left out.

    The project's code filled the folder, so no link is followed and no file can fail a scoring.
    """
    images, notes = dict[str, bytes](), list[str]()
    with Cursor(folder) as cursor:
        for name in sorted(cursor.names()):
            try:
                if len(images) == _MOST_FILES:
                    raise ValueError(f"only the first {_MOST_FILES} are")
                images[name.removesuffix(".png")] = _read_screenshot(cursor, name)
            except ValueError as error:
                notes.append(f"The screenshot {printable(name)} is not kept: {error}.")
    return images, notes[:_MOST_NOTES]


def picture_only(png: bytes) -> bytes:
    """Strip a PNG file of text, animation and trailing bytes. Raise ValueError if it is invalid."""
    if not png.startswith(_SIGNATURE + b"\0\0\0\rIHDR"):
        raise ValueError("it is no PNG file")
    kept, kinds, start = [_SIGNATURE], list[bytes](), len(_SIGNATURE)
    while kinds[-1:] != [b"IEND"]:
        end = start + 12 + int.from_bytes(png[start : start + 4])
        chunk = png[start:end]
        if end > len(png) or zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise ValueError("it is damaged")
        kinds.append(chunk[4:8])
        if kinds[-1] in _PICTURE:
            kept.append(chunk)
        start = end
    if b"IDAT" not in kinds:
        raise ValueError("it is damaged")
    if not all(0 < side <= _MOST_PIXELS for side in struct.unpack_from(">2I", png, 16)):
        raise ValueError(f"a side must have 1 to {_MOST_PIXELS} pixels")
    return b"".join(kept)


def _read_screenshot(cursor: Cursor, name: str) -> bytes:
    if not re.fullmatch(rf"{NAME}\.png", name):
        raise ValueError("name it with letters, digits, `-` and `_`, and end it in .png")
    status = os.lstat(name, dir_fd=cursor.descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a plain file")
    if status.st_size > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES // 2**20} MiB")
    with cursor.open(name) as file:
        return picture_only(file.read())
