"""The commands that run the build graph, and `study`, `trim`, `doctor` and `prune`."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinbench.cli.common import (
    CampaignName,
    Json,
    Rehearsal,
    argument,
    campaign_of,
    option,
    print_result,
    say,
    switch,
    workers_option,
)
from pinbench.errors import RefusedError, StoppedError
from pinbench.graph import usage
from pinbench.graph.usage import GOALS, check_words, program_for, respelled
from pinbench.spec.workspace import choose_campaign, load_campaign
from pinbench.store.outputs import Outputs

if TYPE_CHECKING:
    from pinbench.study.design import NextStage

Workers = Annotated[int | None, workers_option(f"{usage.WORKERS} {usage.WORKERS_BY_DEFAULT}")]


def goal(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument()] = None,
    workers: Workers = None,
) -> None:
    words, options = words or [], _workers_option(context, workers)
    if context.info_name == "report" and "--rehearsal" in words:
        return _report_rehearsal(context.obj, [word for word in words if word != "--rehearsal"])
    if context.info_name == "report" and any("=" not in w and w not in GOALS for w in words):
        _report_folder(context.obj, words, options)
    check_words(words)
    raise typer.Exit(_build(context.obj, [*options, str(context.info_name), *words]))


def _workers_option(context: typer.Context, workers: int | None) -> list[str]:
    """Return -n as doit takes it. The user may give it before or after the command."""
    workers = workers or context.meta["workers"]
    return ["-n", str(workers)] if workers else []


def _build(workspace: Path, arguments: Sequence[str]) -> int:
    from pinbench.graph.main import driver_for

    return driver_for(workspace).run(arguments)


def _report_folder(workspace: Path, words: Sequence[str], options: Sequence[str]) -> None:
    """Handle `report DIR` and exit. If the words name no folder, just return."""
    if len(words) != 1 or not any(os.path.isdir(at / words[0]) for at in (workspace, Path())):
        return
    from pinbench.graph.implied import report_again
    from pinbench.report.stored import execution_at

    if (stored := execution_at(workspace, words[0])) is None:
        raise RefusedError(
            f"{words[0]} holds no results. Name the --out of `pinbench run`, or an execution."
        )
    raise typer.Exit(report_again(stored, options))


def _report_rehearsal(workspace: Path, words: Sequence[str]) -> None:
    from pinbench.report.results import REPORT, SITE
    from pinbench.report.text import comparison
    from pinbench.study.rehearsal import last_rehearsal

    if words[1:] or any(not word.startswith("pins=") for word in words):
        raise RefusedError("`report --rehearsal` takes only pins=NAME. It shows what is stored.")
    stored = last_rehearsal(workspace, campaign_of(words[0] if words else None))
    folder, summary = stored.execution.folder, stored.summary
    lines = [comparison(summary, stored.rows), summary.notice]
    lines += [f"Report: {folder / REPORT}", f"As a page: {folder / SITE}"]
    say("\n".join(filter(None, lines)), sys.stdout)


def study(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        argument("[NAME=VALUE ...]", "The variables of `campaign`, except fresh=yes."),
    ] = None,
    workers: Workers = None,
    rehearse: Annotated[
        bool, switch("--rehearse", "Try every stage for free, with the scripted model.")
    ] = False,
    tasks: Annotated[
        int | None, option("N", "Extend the study to this many tasks in all.", min=1)
    ] = None,
    budget: Annotated[
        float | None, option("AMOUNT", "Set what all its runs may cost, the earlier ones included.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Take the workspace of `init --from-repo` through its paid stages.

    A pilot measures the cost, the comparison runs with the harness and without, the ablation leaves
    out parts, and the last stage tests the harness without the parts that can be cut. All share the
    budget. It asks before each stage, unless you add spend=yes. It stops after a pilot in which no
    run worked. Stop it yourself at any time: the same command goes on from there.

    Example: pinbench -C work study spend=yes -n 4
    """
    from pinbench.graph.extending import grown, set_budget
    from pinbench.report.stored import Stored
    from pinbench.study.design import study_of

    words, workspace = words or [], context.obj
    if strays := [word for word in words if "=" not in word]:
        raise RefusedError(f"{strays[0]} is not NAME=VALUE. Try: pins={strays[0]}")
    options = usage.read_options(dict(word.split("=", 1) for word in words), workspace)
    if options.fresh or options.update:
        raise RefusedError(
            "A study keeps its pins and its runs, so it takes neither fresh=yes nor update=yes. "
            "For a new study, copy the campaign file under another name."
        )
    name = choose_campaign(workspace, options.pins)
    study_of(load_campaign(workspace, name))
    given = _workers_option(context, workers)
    if rehearse and (tasks or budget is not None):
        raise RefusedError("--tasks and --budget change the real study. Leave out --rehearse.")
    if budget is not None:
        set_budget(workspace, name, budget)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        if rehearse:
            workspace, code = _rehearse(workspace, name, given, words)
        else:
            with grown(workspace, name, tasks) if tasks else nullcontext():
                code = _stages(workspace, name, given, words)
    if code == StoppedError.exit_code:
        say("The same command goes on from there, and pays for no finished run again.")
    if as_json and code in (0, 1):
        # A study that stopped at its ceiling has a report. One that failed may have none.
        with suppress(RefusedError):
            print_result(Stored(Outputs.of(workspace, name).current()).summary, as_json=True)
    raise typer.Exit(code)


def _rehearse(workspace: Path, name: str, options: list[str], words: list[str]) -> tuple[Path, int]:
    """Rehearse a study. Return the rehearsal's own workspace, and the exit code."""
    from pinbench.graph.goals import refuse_failed_rehearsal
    from pinbench.graph.pinned import Pinning
    from pinbench.report.stored import Stored
    from pinbench.study import rehearsal
    from pinbench.study.questions import prospects

    pinning, outputs = Pinning.read(workspace, name), Outputs.of(workspace, name)
    with outputs.rehearsal.locked():
        copy = rehearsal.lay_out(pinning.campaign, pinning.agent)
        # The real lock's versions are kept, and its inputs are replaced by the rehearsal's.
        Pinning.read(copy, name).pin(lambda _: None, update=False)
        code = _stages(copy, name, options, words, rehearsal.advance)
        refuse_failed_rehearsal(Stored(Outputs.of(copy, name).current()).rows if not code else [])
    if not code:
        lines = ["", *prospects(pinning.campaign, outputs.current()), "", *rehearsal.ending(name)]
        say(_for_workspace("\n".join(lines), workspace), sys.stdout)
    return copy, code


def _stages(
    workspace: Path,
    name: str,
    options: list[str],
    words: list[str],
    advance: "Callable[[Path, str], NextStage] | None" = None,
) -> int:
    from pinbench.graph.pinned import commands_of_stage
    from pinbench.study import design

    while True:
        commands = commands_of_stage(workspace, name)
        if code := _build(workspace, [*options, *commands, *words]):
            return code
        try:
            step = (advance or design.advance)(workspace, name)
        except design.NothingWorkedError as error:
            say(_for_workspace(f"\n{error}", workspace))
            return error.exit_code
        if step.lines:
            say(_for_workspace("\n".join(["", *step.lines]), workspace), sys.stdout)
        if not step.changes:
            return 0


def _for_workspace(text: str, workspace: Path) -> str:
    return text.replace(": pinbench ", f": {program_for(workspace)} ")


def trim(
    context: typer.Context,
    campaign: CampaignName = None,
    output: Annotated[
        Path | None,
        option("FILE", "The patch's file. By default outputs/NAME/trim.patch.", "-o", "--output"),
    ] = None,
    repo: Annotated[
        Path | None, option("REPO", "Your repository. By default the one that `init` read.")
    ] = None,
    rehearsal: Rehearsal = False,
    as_json: Json = False,
) -> None:
    """Write a patch that removes the harness's cut parts.

    It also prints a paragraph for the pull request. It starts no agent, and never applies the
    patch. If the trimmed harness did worse than the whole, it says so and writes none.

    Example: pinbench -C work trim -o trim.patch
    """
    from pinbench.study.rehearsal import rehearsed_in
    from pinbench.study.trimming import write_trim

    name = choose_campaign(context.obj, campaign_of(campaign))
    workspace = rehearsed_in(context.obj, name) if rehearsal else context.obj
    result = write_trim(workspace, name, output, repo)
    if rehearsal:
        wrote = (
            [f"Wrote {result.patch}, to show its form. Do not apply it."] if result.patch else []
        )
        real = f"For a result that counts: pinbench study pins={name}"
        result = result.model_copy(update={"next_steps": [*wrote, real]})
    steps = _for_workspace("\n".join(result.next_steps), context.obj)
    print_result(result, f"{result.paragraph}\n\n{steps}", as_json=as_json)


def doctor(context: typer.Context, campaign: CampaignName = None, as_json: Json = False) -> None:
    """Name every requirement that this machine or the campaign lacks.

    It installs the campaign's kits and tries each sandbox. It does not try your key. It exits with
    1 if anything is missing.
    """
    from pinbench.graph.upkeep import examine, findings_text

    findings = examine(context.obj, campaign_of(campaign))
    is_ready = all(finding.state != "missing" for finding in findings)
    data = {"ready": is_ready, "findings": [vars(each) for each in findings]}
    text = respelled(findings_text(findings), program_for(context.obj))
    print_result(data, text, as_json=as_json)
    raise typer.Exit(0 if is_ready else 1)


def prune(
    context: typer.Context,
    dry_run: Annotated[bool, switch("--dry-run", "Only list what would be removed.")] = False,
    days: Annotated[
        int, option("N", "Keep the kits and images used in this many days.", min=0, max=36_500)
    ] = 30,
    as_json: Json = False,
) -> None:
    """Remove unused kits, images and scores. It never removes a run.

    Example: pinbench prune --dry-run --days 7
    """
    from pinbench.graph import upkeep

    pruned = upkeep.prune(context.obj, days=days, dry_run=dry_run)
    text = respelled(str(pruned), program_for(context.obj))
    print_result(asdict(pruned) | {"bytes": pruned.bytes}, text, as_json=as_json)
