"""`pinbench review`."""

import json
import re
from typing import Annotated

import typer

from pinbench.cli.parameters import CampaignName, Json, campaign_of, option, switch
from pinbench.errors import RefusedError, count
from pinbench.graph.usage import program_for, respelled


def review(
    context: typer.Context,
    campaign: CampaignName = None,
    reviewer: Annotated[str, option("NAME", "Your name in the results.", "--as")] = "reviewer",
    port: Annotated[
        int, option("N", "The port on this machine. By default a free one.", min=0, max=65535)
    ] = 0,
    rehearsal: Annotated[bool, switch("--rehearsal", "Grade the runs of `rehearse`.")] = False,
    as_json: Json = False,
) -> None:
    """Grade the rubric in a browser, without knowing each run's arm.

    It prints the address to open, and serves until Ctrl-C. Each grade is saved at once, and
    `report` takes it into the results.

    pinbench review --as first
    """
    from pinbench.reporting.review.desk import Desk
    from pinbench.reporting.review.server import serve

    if not re.fullmatch(r"\w[\w .-]{0,63}", reviewer := reviewer.strip()):
        raise RefusedError("--as: give a name of at most 64 letters, digits, spaces, `.` and `-`.")
    desk = Desk.open(context.obj, campaign_of(campaign), reviewer, rehearsal=rehearsal)

    def announce(url: str) -> None:
        runs, left = len(desk.cases), len(desk.ungraded())
        text = (
            f"{left} of {count(runs, 'run')} to grade as {desk.reviewer}. Open:\n\n  {url}\n\n"
            f"Stop with Ctrl-C at any time. Then: {desk.next_command}"
        )
        fields = {"url": url, "reviewer": desk.reviewer, "runs": runs, "ungraded": left}
        print(
            json.dumps(fields) if as_json else respelled(text, program_for(context.obj)), flush=True
        )

    serve(desk, port, announce)
