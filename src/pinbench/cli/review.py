"""`pinbench review`."""

import json
import re
from typing import Annotated

import typer

from pinbench.cli.printing import Json
from pinbench.errors import RefusedError, count


def review(
    context: typer.Context,
    campaign: Annotated[str | None, typer.Argument(metavar="[pins=NAME]")] = None,
    reviewer: Annotated[
        str, typer.Option("--as", metavar="NAME", help="Your name in the results.")
    ] = "reviewer",
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, a free one.")] = 0,
    rehearsal: Annotated[
        bool, typer.Option("--rehearsal", help="Grade the runs of `rehearse`.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Grade the rubric's open criteria in a browser, without knowing each run's arm."""
    from pinbench.reporting.review.desk import Desk
    from pinbench.reporting.review.server import serve

    if not re.fullmatch(r"\w[\w .-]{0,63}", reviewer := reviewer.strip()):
        raise RefusedError("--as: give a name of at most 64 letters, digits, spaces, `.` and `-`.")
    name = campaign and campaign.removeprefix("pins=")
    desk = Desk.open(context.obj, name, reviewer, rehearsal=rehearsal)

    def announce(url: str) -> None:
        runs, left = len(desk.cases), len(desk.ungraded())
        text = (
            f"{left} of {count(runs, 'run')} to grade as {desk.reviewer}. Open:\n\n  {url}\n\n"
            f"Stop with Ctrl-C at any time. Then: {desk.next_command}"
        )
        fields = {"url": url, "reviewer": desk.reviewer, "runs": runs, "ungraded": left}
        print(json.dumps(fields) if as_json else text, flush=True)

    serve(desk, port, announce)
