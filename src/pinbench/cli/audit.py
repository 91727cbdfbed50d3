"""The `audit` command."""

from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.common import Json, argument, option, print_result, say
from pinbench.errors import PinbenchError
from pinbench.spec.folder import printable

_LOGS = "Read every session under this folder. By default the repository's, from your home folder."
_RULES = "The checks to apply. By default those proposed from your instruction files."
_PAGE = "Where to write the HTML page. By default in your cache folder."


def audit(
    context: typer.Context,
    repository: Annotated[
        Path, argument("[REPO]", "The repository, which is only read. By default this one.")
    ] = Path(),
    logs: Annotated[Path | None, option("DIR", _LOGS)] = None,
    rules: Annotated[Path | None, option("FILE", _RULES)] = None,
    out: Annotated[Path | None, option("FILE", _PAGE, "-o", "--out")] = None,
    as_json: Json = False,
) -> None:
    """Show which rules your agent broke, and what your harness cost, from its logs.

    It reads the logs of Claude Code, Codex, Copilot CLI, Gemini CLI, OpenCode and Qwen Code.
    It is free, and nothing leaves this machine.

    Example: pinbench audit ~/shop
    """
    from pinbench.audit import auditing
    from pinbench.audit.page import page_path, write_page
    from pinbench.audit.text import for_terminal
    from pinbench.harness.rules import rules_of
    from pinbench.harness.work_tree import top_of
    from pinbench.spec.rules_file import read_rules

    here = context.obj
    top = top_of(here / repository)
    page = page_path(top, out and here / out)
    rules, logs = rules and here / rules, logs and here / logs
    checks, file = (read_rules(rules), rules) if rules else rules_of(top)
    found = auditing.audit(top, checks, logs)
    steps = auditing.next_steps(found, top, rules, logs)
    found = found.model_copy(update={"next_steps": steps, "rules_file": printable(str(file))})
    try:
        if page:
            write_page(found, page)
            found = found.model_copy(update={"page": printable(str(page))})
        else:
            say("No page is written, as your cache folder is in the repository. Name one with -o.")
    except OSError as error:
        if out:
            raise
        say(f"No page is written: {PinbenchError.from_system(error)} Name another place with -o.")
    print_result(found, for_terminal(found), as_json=as_json)
