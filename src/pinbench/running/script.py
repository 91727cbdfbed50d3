"""What the scripted model does in a step: read, use the harness, and write the solution."""

import shlex
from collections.abc import Iterator, Sequence

from pinbench.relay import moves
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.setup import CONTROL_FILE
from pinbench.spec.folder import Folder
from pinbench.spec.script import Move


def script_of(bench: Bench, cell: Cell, step: int) -> moves.Script:
    """The script of one step of one run."""
    scenario, arm = bench.campaign.scenarios[cell.scenario], bench.campaign.arms[cell.arm]
    own = scenario.spec.steps[step - 1].script

    def play(written: Sequence[Move], heard: moves.Heard) -> Iterator[moves.Move]:
        for move in written:
            if move.unless_told and heard(scenario.script_texts[move.unless_told]):
                continue
            if move.write:
                yield from _writes(bench.frozen(scenario.script_folders[move.write]))
            else:
                yield from _plain(move, step)

    def script(heard: moves.Heard) -> Iterator[moves.Move]:
        if arm.manual is not None:
            yield moves.Read(bench.manual_name)
        if arm.spec.generated_from:
            yield moves.Read(CONTROL_FILE)
        yield from play(arm.spec.rehearsal.before, heard)
        if own is None:
            yield from _writes(bench.frozen(scenario.reference[step - 1]))
        else:
            yield from play(own, heard)
        yield from play(arm.spec.rehearsal.after, heard)
        yield moves.Say(f"Step {step} is done. This reply is scripted.")

    return script


def _plain(move: Move, step: int) -> Iterator[moves.Move]:
    if move.read is not None:
        yield moves.Read(move.read)
    elif move.run is not None:
        yield moves.Run(move.run.replace("{step}", str(step)), move.may_fail)
    elif move.skill is not None:
        yield moves.Skill(move.skill)
    elif move.call is not None:
        yield moves.Call(move.call.name, move.call.input)
    elif move.say is not None:
        yield moves.Say(move.say)
    elif move.stall is not None:
        yield moves.Stall(move.stall)
    elif failure := move.fail:
        yield from [moves.Fail(failure.status, failure.message, failure.headers)] * failure.times


def _writes(folder: Folder) -> Iterator[moves.Move]:
    for path, entry in folder.entries.items():
        if entry.kind == "empty-folder":
            yield moves.Run(shlex.join(["mkdir", "-p", "--", path]))
        elif entry.kind == "removed":
            yield moves.Run(shlex.join(["rm", "-rf", "--", path]))
        elif entry.kind == "link":
            parent = shlex.join(["mkdir", "-p", "--", path.rpartition("/")[0] or "."])
            link = shlex.join(["ln", "-sfn", "--", folder.read(path).decode(), path])
            yield moves.Run(f"{parent} && {link}")
        else:
            yield moves.Write(path, folder.read(path), executable=entry.kind == "executable")
