"""Proving that an arm's settings load and its hooks start, before its runs are paid for."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from pinbench.agents.hooks import project_text
from pinbench.agents.inspection import (
    START_SECONDS,
    Inspectable,
    Trial,
    dead_hooks,
    relies_on,
    source_of,
)
from pinbench.agents.protocol import Launch, ModelAccess, Output, Report, Session
from pinbench.errors import RefusedError, listing
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.keys import run_pins
from pinbench.running.patterns import matcher
from pinbench.running.place import agent_command
from pinbench.running.plan import plan_runs
from pinbench.running.setup import lay_out, run_setup, stripped
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.store.files import write_atomically
from pinbench.store.keys import digest
from pinbench.store.runs import Attempt

_VERSION = 1
"""Raise it when the inspection finds more, so that arms which passed are inspected again."""

_INSTALLED = ("node_modules", ".venv", "venv")


def inspections(bench: Bench, *, everything: bool) -> Iterator[tuple[str, Callable[[], None]]]:
    """The work for each scenario and arm that has not passed yet. It refuses a broken arm.

    Without `everything`, those with no run left to make are skipped.
    """
    agent, campaign = bench.agent, bench.campaign
    if not isinstance(agent, Inspectable):
        return
    runs = plan_runs(bench, generate=False)
    cells = {(r.cell.scenario, r.cell.arm): r.cell for r in runs if everything or not r.finished}
    reported: set[str] = set()
    for cell in cells.values():
        arm = campaign.arms[cell.arm]
        if arm.spec.setup:
            # With a network, a set-up may pay for a model. Its runs are inspected after it.
            is_wanted = campaign.spec.network == "none"
        else:
            seed = stripped(campaign.scenarios[cell.scenario].seed, arm)
            entries = {**seed.entries, **(arm.overlay.entries if arm.overlay else {})}
            links = (path for path, entry in entries.items() if entry.kind == "link")
            is_wanted = bool(_own_settings(bench, cell, entries)) or any(map(_is_hidden, links))
        if is_wanted and not _passed(bench, cell).exists():
            yield f"harness:{cell.scenario}/{cell.arm}", partial(_inspect, bench, cell, reported)


def faults_after_setup(bench: Bench, cell: Cell, project: Path) -> list[str]:
    """What the agent would go without in a run's project, which an arm's set-up has written to."""
    if not (isinstance(bench.agent, Inspectable) and bench.campaign.arms[cell.arm].spec.setup):
        return []
    own, passed = _own_settings(bench, cell, _paths(project), project), _passed(bench, cell)
    if not own or (passed.exists() and passed.read_text() == _fingerprint(project, own)):
        return []
    with bench.scratch(made=False) as copy:
        shutil.copytree(project, copy, symlinks=True, ignore=_special_files)
        return _faults(bench, bench.agent, cell, copy, own)


def with_dead_hooks(bench: Bench, cell: Cell, attempt: Attempt, report: Report) -> Report:
    """Add to `not_loaded` each hook that lacked a program which the agent did not take away."""
    agent = bench.agent
    if not (report.missing_for_hooks and isinstance(agent, Inspectable)):
        return report
    run = next(run for run in list(bench.execution.runs.values()) if attempt in run.attempts)
    with bench.scratch() as project:
        bench.execution.snapshots.restore(run.snapshots[0].tree, project)
        paths = _paths(project)
        own = _own_settings(bench, cell, paths, project)
        sources = [source_of(project, hook) for hook in agent.hooks(project) if hook.file in own]
        present = {PurePosixPath(part).stem for path in paths for part in path.split("/")}
        with _trial(bench, cell, project, paths) as trial:
            dead = [
                f"a hook could not start ({line})"
                for program, line in report.missing_for_hooks.items()
                if any(relies_on(source, program) for source in sources)
                and PurePosixPath(program).stem not in present
                and not set(program.split("/")) & set(_INSTALLED)
                and trial.run(Launch(["sh", "-c", 'command -v "$0"', program], {}, b"")).exit_code
            ]
    return replace(report, not_loaded=[*report.not_loaded, *dead])


def _inspect(bench: Bench, cell: Cell, reported: set[str]) -> None:
    agent, campaign = bench.agent, bench.campaign
    scenario, arm = campaign.scenarios[cell.scenario], campaign.arms[cell.arm]
    assert isinstance(agent, Inspectable)
    with bench.scratch() as project:
        lay_out(bench, scenario, arm, project)
        if arm.spec.setup:
            end = run_setup(bench, bench.scoring_sandbox(), scenario, arm, project).end
            bench.check_stop()
            if end.outcome != "completed":
                raise RefusedError(f"{end.detail}\nMend arms/{arm.name}, then: doit pin")
        own = _own_settings(bench, cell, _paths(project), project)
        fingerprint = _fingerprint(project, own)
        faults = _faults(bench, agent, cell, project, own) if own else []
    bench.check_stop()
    if not faults:
        _passed(bench, cell).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(_passed(bench, cell), fingerprint.encode(), durable=False)
        return
    # An arm's fault is in every scenario, and in each ablation of the arm. It is named once.
    with bench.exclusively("harness faults"):
        faults = [fault for fault in faults if fault not in reported]
        reported.update(faults)
    if faults:
        heading = f"On {cell.scenario}, the arm {cell.arm} would run without a part of its harness:"
        cure = f"Nothing was run. Mend arms/{arm.copy_of or arm.name}, then: doit pin"
        raise RefusedError(listing(heading, faults, cure))


def _faults(
    bench: Bench, agent: Inspectable, cell: Cell, project: Path, own: Sequence[str]
) -> list[str]:
    hooks = [hook for hook in agent.hooks(project) if hook.file in own]
    with _trial(bench, cell, project, _paths(project)) as trial:
        found = [*agent.dropped(trial), *dead_hooks(trial, hooks)]
    return list(dict.fromkeys(str(fault) for fault in found if fault.file in own))


@contextmanager
def _trial(bench: Bench, cell: Cell, project: Path, paths: Sequence[str]) -> Iterator[Trial]:
    spec = bench.campaign.spec
    with bench.scratch() as home, bench.scratch() as streams:

        def run(launch: Launch, seconds: float = START_SECONDS) -> Output:
            command = agent_command(bench, cell, launch, project, home)
            command = replace(command, timeout_seconds=seconds, grace_seconds=0.5)
            ended = capture(bench.scoring_sandbox(), command, bench.stop.is_set)
            output = Output(streams / "stdout", streams / "stderr", ended.exit.code)
            output.stdout.write_bytes(ended.stdout.encode())
            output.stderr.write_bytes(ended.stderr.encode())
            return output

        # Without a key, an agent loads the project and then stops, before it calls anything.
        access = ModelAccess(bench.agent.api or "anthropic", MODEL_URL, "", "")
        model, network = bench.agent.scripted_as, spec.network == "open"
        session = Session(spec.agent, model, 1, "Hello.", home, access, 1, network=network)
        yield Trial(session, project, paths, run)


def _own_settings(
    bench: Bench, cell: Cell, paths: Iterable[str], project: Path | None = None
) -> list[str]:
    """The agent's settings among these files, less those of the seed that every arm has alike."""
    assert isinstance(bench.agent, Inspectable)
    campaign, is_settings = bench.campaign, matcher(bench.agent.settings_files)
    seed = campaign.scenarios[cell.scenario].seed
    strips = [matcher(campaign.arms[name].spec.strips) for name in campaign.spec.arms]

    def is_shared(path: str) -> bool:
        if not (seed.root / path).exists() or any(strip(path) for strip in strips):
            return False
        return project is None or project_text(project, path) == project_text(seed.root, path)

    found = (path for path in paths if _is_hidden(path) and is_settings(path))
    return sorted(path for path in found if not is_shared(path))


def _is_hidden(path: str) -> bool:
    return path.startswith(".")


def _paths(project: Path, below: Path | None = None) -> list[str]:
    """The project's files, less git's and installed packages.

    A link such as .claude is entered if it stays in the project. Links behind it are not.
    """
    paths = []
    for folder, folders, files in os.walk(below or project):
        folders[:] = [name for name in folders if name not in (".git", *_INSTALLED)]
        prefix = f"{folder}/".removeprefix(f"{project}/")
        paths += [prefix + name for name in files]
        for name in () if below else folders:
            link = Path(folder, name)
            is_linked = _is_hidden(prefix + name) and link.is_symlink()
            if is_linked and link.resolve().is_relative_to(project.resolve()):
                paths += _paths(project, link)
    return paths


def _special_files(folder: str, names: list[str]) -> list[str]:
    paths = (Path(folder, name) for name in names)
    return [p.name for p in paths if not (p.is_symlink() or p.is_dir() or p.is_file())]


def _fingerprint(project: Path, settings: Sequence[str]) -> str:
    return digest({path: project_text(project, path) for path in settings})


def _passed(bench: Bench, cell: Cell) -> Path:
    """The note that this arm passed on this scenario, which holds its settings' fingerprint."""
    pins = run_pins(bench, cell, None)
    return bench.outputs.folder / ".work" / "inspected" / digest([_VERSION, cell.arm, pins])
