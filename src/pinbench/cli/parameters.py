"""The arguments and options that several commands take, so that each has one spelling."""

from typing import Annotated, Any

import typer

_MOST_WORKERS = 1024


def option(metavar: str, help: str, *names: str, panel: str | None = None, **limits: Any) -> Any:
    """With no `names`, it is called after its parameter. `panel` is its heading in the help."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **limits)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def workers_option(help: str, *more_names: str, panel: str | None = None) -> Any:
    return option("N", help, "-n", "--workers", *more_names, panel=panel, min=1, max=_MOST_WORKERS)


def campaign_of(word: str | None) -> str | None:
    """`pins=` may be left out where nothing else could be meant."""
    return word and word.removeprefix("pins=")


Json = Annotated[bool, switch("--json", "Print the result as JSON.")]
RunName = Annotated[
    str, argument("RUN", "An id from the report, or a start or end that only one id has.")
]
CampaignName = Annotated[
    str | None,
    argument("[pins=NAME]", "The campaign in pins/NAME.yaml. By default the only one, or demo."),
]
