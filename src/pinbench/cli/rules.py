"""The commands `rules` and `rules draft`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from pinbench.cli.asking import Agent, Asking, Model, Rates, Spend, Url
from pinbench.cli.common import Json, argument, option, print_result, say, switch
from pinbench.errors import RefusedError, count
from pinbench.graph.usage import program_for
from pinbench.spec.problems import shown, suggest
from pinbench.spec.rules_file import RULES, read_rules
from pinbench.spec.workspace import has_campaign

if TYPE_CHECKING:
    from pinbench.audit.confirming import RulesListing

Repo = Annotated[
    Path | None, argument("[REPO]", "The repository, which is only read. By default this one.")
]
File = Annotated[
    Path | None,
    option("FILE", "The rules file. By default the workspace's, or else the repository's."),
]
_LOGS = "Read every session under this folder. By default the repository's, from your home folder."
_ANSWERS = {"c": "confirm", "r": "reject", "s": "skip", "q": "quit"}


class _Place(NamedTuple):
    """The rules file that a command works on."""

    path: Path
    top: Path | None
    """The repository whose logs to read. A workspace does not know its own."""
    is_pinned: bool
    command: str
    """The command line for the same file, with {} after `rules`."""


def _place(here: Path, repository: Path | None, file: Path | None) -> _Place:
    from pinbench.harness.inventory_file import LEDGER
    from pinbench.harness.rules import rules_of
    from pinbench.harness.work_tree import top_of

    in_workspace = (here / RULES).exists() and ((here / LEDGER).exists() or has_campaign(here))
    top = None if in_workspace and repository is None else top_of(here / (repository or "."))
    words = [*([repository] if repository else []), *(["--rules", file] if file else [])]
    parts = program_for(here), shlex.join(map(str, words))
    command = " rules{} ".join(p.replace("{", "{{").replace("}", "}}") for p in parts).strip()
    path = here / (file or RULES) if file or in_workspace else rules_of(top or here)[1]
    return _Place(path, top, in_workspace and not file, command)


def rules(
    context: typer.Context,
    repository: Repo = None,
    logs: Annotated[Path | None, option("DIR", _LOGS)] = None,
    rules: File = None,
    confirm: Annotated[
        list[str] | None, option("NAME", "Confirm this check, and ask nothing. Repeat it for more.")
    ] = None,
    reject: Annotated[
        list[str] | None, option("NAME", "Reject this check, and ask nothing. Repeat it for more.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Confirm or reject the checks that are proposed for your rules.

    It shows each beside what it matches in your logs. With no terminal, it only lists them.

    \b
    Examples:
      pinbench rules ~/shop
      pinbench -C work rules --confirm never-pip-install
    """
    from pinbench.audit.confirming import listing_of

    here, is_scripted = context.obj, bool(confirm or reject)
    place = _place(here, repository, rules)
    before = read_rules(place.path)
    if is_scripted:
        _decide(place.path, confirm or [], reject or [])
    top = place.top or (here if logs else None)
    reads_logs = as_json or (not is_scripted and any(c.is_proposed for c in before.checks))
    file = str(place.path)
    found = listing_of(
        read_rules(place.path), file, top if reads_logs else None, logs and here / logs
    )
    if as_json:
        return print_result(found, as_json=True)
    lines, pending = list[str](), found.pending
    if reads_logs and not found.sessions:
        cure = "name their folder with --logs DIR" if top else "name your repository"
        say(f"No logged session was read. To see what the checks match in your logs, {cure}.")
    if not is_scripted and pending and sys.stdin and sys.stdin.isatty():
        _ask_about_each(place.path, found)
        found = listing_of(read_rules(place.path), file, None, None)
    elif not is_scripted:
        lines += [line for each in pending for line in (*each.lines(found.sessions), "")]
        lines += [*found.unchecked_lines(), ""] if found.not_checked else []
        lines += (
            ["Answer at a terminal, or with --confirm NAME and --reject NAME."] if pending else []
        )
    lines += found.summary(place.command)
    if place.is_pinned and read_rules(place.path) != before:
        lines.append(_accept(here))
    return print_result(found, "\n".join(lines), as_json=False)


def _accept(workspace: Path) -> str:
    return f"To accept the change, which starts no agent: {program_for(workspace)} pin"


def _decide(path: Path, confirm: list[str], reject: list[str]) -> None:
    """Confirm and reject checks by name: all of them or, after a mistake, none."""
    from pinbench.instructions.editing import editing

    with editing(path) as opened:
        known = {check.name: check for check in opened.rules.checks}
        for name in dict.fromkeys([*confirm, *reject]):
            if name not in known:
                raise RefusedError(f"{path} has no check {shown(name)}. {suggest(name, known)}")
            if name in confirm and name in reject:
                raise RefusedError(f"{name} is both confirmed and rejected. Choose one.")
            (opened.confirm if name in confirm else opened.reject)(known[name])


def _ask_about_each(path: Path, found: "RulesListing") -> None:
    from pinbench.instructions.editing import editing

    pending = found.pending
    for number, each in enumerate(pending, 1):
        say(f"[{number}/{len(pending)}] " + "\n".join(each.lines(found.sessions)))
        answer = _answer()
        if answer == "quit":
            return
        if answer != "skip":
            with editing(path) as opened:
                (opened.confirm if answer == "confirm" else opened.reject)(each.check)
        say("")


def _answer() -> str:
    while True:
        question = "Does the check say what the rule means? [c]onfirm, [r]eject, [S]kip, [q]uit: "
        print(question, end="", file=sys.stderr, flush=True)
        said = (sys.stdin.readline() or "q").strip().lower() or "s"
        if answer := (_ANSWERS.get(said) or (said if said in _ANSWERS.values() else None)):
            return answer


def draft(
    context: typer.Context,
    repository: Repo = None,
    rules: File = None,
    model: Model = None,
    agent: Agent = None,
    url: Url = None,
    price: Rates = None,
    again: Annotated[
        bool, switch("--again", "Ask once more about the rules whose drafts were dropped.")
    ] = False,
    spend: Spend = False,
    as_json: Json = False,
) -> None:
    """Have your model or agent write the checks that no pattern gives.

    It shows the most that this can cost, and asks. It sends the rules' texts, and nothing of your
    logs or your code.

    \b
    Examples:
      pinbench rules draft --agent claude-code
      pinbench rules draft --url http://localhost:11434 --model qwen3
    """
    from pinbench.instructions.drafting import draft_checks

    place = _place(context.obj, repository, rules)
    with Asking(model, agent, url, price, spend) as asking:

        def approve(rules: int, calls: int, most: float) -> None:
            asking.approve(count(rules, "rule"), calls, most)

        result = draft_checks(place.path, asking.drafter, approve, say, again=again)
    lines = list(result.lines())
    if result.proposed:
        lines.append(f"To confirm or reject them: {place.command.format('')}")
        lines += [_accept(context.obj)] if place.is_pinned else []
    print_result(result, "\n".join(lines), as_json=as_json)
