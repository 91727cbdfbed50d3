"""The command `diff`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinbench.cli.common import Json, argument, option, print_result, say, switch, workers_option
from pinbench.errors import PinbenchError, RefusedError, StoppedError

if TYPE_CHECKING:
    from pinbench.running.context import Context
    from pinbench.study.diff.comparing import Builder


def builder(*, spend: bool, workers: int | None, environ: Mapping[str, str]) -> "Builder":
    """Return a function that runs a comparison's campaign, and shows only its progress."""
    from pinbench.graph.main import driver_for
    from pinbench.report.screen import Screen

    class ProgressOnly(Screen):
        def result(self, text: str) -> None:
            self.close()

    def build(
        workspace: Path, words: Sequence[str], before_runs: "Callable[[Context], None]"
    ) -> PinbenchError | None:
        driver = driver_for(
            workspace,
            ProgressOnly(),
            environ=environ,
            check_graders=lambda derived: before_runs(derived.context),
        )
        options = ["-n", str(workers)] if workers else []
        code = driver.run([*options, *words, *(["spend=yes"] if spend else [])])
        if code == StoppedError.exit_code:
            return StoppedError("Stopped. The same command goes on from there.")
        return next(iter(driver.errors), PinbenchError("The build failed.")) if code else None

    return build


def diff(
    context: typer.Context,
    base: Annotated[str, argument("[BASE]", "The old revision. By default HEAD.")] = "HEAD",
    new: Annotated[
        str | None, argument("[NEW]", "The new revision. By default the work tree.")
    ] = None,
    words: Annotated[
        list[str] | None, argument("[spend=yes]", "Start paid runs without asking.")
    ] = None,
    free: Annotated[bool, switch("--free", "Give only the facts that need no run.")] = False,
    remote: Annotated[
        str | None, option("REMOTE", "Keep the runs and the spending in this git remote.")
    ] = None,
    settings_from: Annotated[
        str | None,
        option("COMMIT", "Read .pinbench/ from this revision. By default from the work tree."),
    ] = None,
    workers: Annotated[
        int | None, workers_option("How many runs to make at once. By default one.")
    ] = None,
    markdown: Annotated[bool, switch("--markdown", "Print a pull request's comment.")] = False,
    as_json: Json = False,
) -> None:
    """Compare your harness at two revisions: did an edit make the agent worse?

    Run it in your repository. It names the rules that changed, the tokens added and the stale
    references, for free. With a folder .pinbench/ it then runs both harnesses, and asks first. It
    exits with 1 on a verdict of worse or a new stale reference.

    \b
    Examples:
      pinbench diff --free
      pinbench init .pinbench --from-repo . --budget 40
      pinbench diff main HEAD spend=yes --markdown
    """
    from pinbench.study.diff.comparing import Comparing, Request
    from pinbench.study.diff.text import as_markdown, as_text, facts_text

    given = [word for word in (base, new, *(words or ())) if word is not None]
    revisions = [word for word in given if word != "spend=yes"]
    if len(revisions) > 2:
        raise RefusedError(f"{revisions[2]} is one word too many. Give BASE, NEW and spend=yes.")
    if markdown and as_json:
        raise RefusedError("Choose one of --markdown and --json.")
    old, now, *_ = *revisions, None, None
    comparing = Comparing(Request(context.obj, old or "HEAD", now, settings_from, remote))
    if free:
        result = comparing.unmeasured("It was asked only for the free facts.")
    else:
        if comparing.folder.settings and comparing.facts.changed_files:
            say(f"{facts_text(comparing.facts)}\n")
        workers = workers or context.meta["workers"]
        build = builder(spend="spend=yes" in given, workers=workers, environ=os.environ)
        result = comparing.measure(build, say)
    print_result(result, as_markdown(result) if markdown else as_text(result), as_json=as_json)
    raise typer.Exit(1 if result.failures else comparing.error.exit_code if comparing.error else 0)
