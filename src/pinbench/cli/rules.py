"""The commands `rules` and `rules draft`."""

import math
import os
import shlex
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from pinbench.cli.common import Json, argument, option, print_result, say, switch
from pinbench.errors import RefusedError, count
from pinbench.graph.usage import program_for
from pinbench.spec.campaign import Price
from pinbench.spec.fields import provider_url_fault
from pinbench.spec.problems import shown, suggest
from pinbench.spec.rules_file import RULES, read_rules
from pinbench.spec.workspace import has_campaign

if TYPE_CHECKING:
    from pinbench.audit.confirming import RulesListing
    from pinbench.instructions.drafters import Drafter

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


_MODEL = "The model, as PROVIDER/MODEL. By default one that suits your key or your agent."
_AGENT = "Ask your own claude-code or codex, with its login. By default, if you have no key."
_URL = "Your own server with OpenAI's API. It counts as free, and is sent no key of yours."
_PRICE = "The model's USD per million tokens. By default its list price."


def draft(
    context: typer.Context,
    repository: Repo = None,
    rules: File = None,
    model: Annotated[str | None, option("NAME", _MODEL)] = None,
    agent: Annotated[str | None, option("KIND", _AGENT)] = None,
    url: Annotated[str | None, option("URL", _URL)] = None,
    price: Annotated[str | None, option("INPUT,OUTPUT", _PRICE)] = None,
    again: Annotated[
        bool, switch("--again", "Ask once more about the rules whose drafts were dropped.")
    ] = False,
    spend: Annotated[
        bool, switch("--spend", "Start paid calls without asking. Needed with no terminal.")
    ] = False,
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
    from pinbench.report.screen import Screen

    place, chosen = _place(context.obj, repository, rules), list[_Choice]()

    def approve(rules: int, calls: int, most: float) -> None:
        say(f"{count(rules, 'rule')} would go to {chosen[0].title}, in {count(calls, 'call')}.")
        say(chosen[0].cost.format(f"{math.ceil(most * 100) / 100:.2f}"))
        agreed = spend or chosen[0].is_free or Screen().confirm("Go ahead?")
        if agreed is None:
            raise RefusedError(
                "This may cost money, and there is no terminal to ask at. Add --spend."
            )
        if not agreed:
            raise RefusedError("Nothing was sent.")

    with tempfile.TemporaryDirectory(prefix="pinbench-draft-") as folder:

        def drafter() -> "Drafter":
            chosen.append(_choose(model, agent, url, price, Path(folder)))
            return chosen[0].drafter

        result = draft_checks(place.path, drafter, approve, say, again=again)
    lines = list(result.lines())
    if result.proposed:
        lines.append(f"To confirm or reject them: {place.command.format('')}")
        lines += [_accept(context.obj)] if place.is_pinned else []
    print_result(result, "\n".join(lines), as_json=as_json)


class _Choice(NamedTuple):
    """Who drafts, and a sentence on the cost with {} for its bound."""

    drafter: "Drafter"
    title: str
    cost: str = "That costs at most {} USD."
    is_free: bool = False


def _choose(
    model: str | None, agent: str | None, url: str | None, price: str | None, folder: Path
) -> _Choice:
    from pinbench.agents.registry import askers, find_agent, repo_agents
    from pinbench.instructions.drafters import AgentDrafter, ApiDrafter
    from pinbench.relay.provider import Provider, find_provider
    from pinbench.suites.run_options import provider_named

    if url is not None:
        if fault := provider_url_fault(url):
            raise RefusedError(f"--url {fault}")
        if agent or price or not model:
            raise RefusedError(
                "--url needs --model NAME, and goes with neither --agent nor --price."
            )
        server = Provider("openai", url.rstrip("/"), "none", "")
        server = replace(server, uses_proxy=not server.is_on_this_machine)
        drafter = ApiDrafter(model, server, Price(input=0, output=0), True, folder)
        return _Choice(drafter, f"{model} at {url}", "Your own server counts as free.", True)
    known, conventions = askers(), repo_agents()
    if agent is None and model is None:
        apis = {kind: find_agent(kind).api for kind in known}
        keyed = (k for k, api in apis.items() if os.environ.get(f"{api}_API_KEY".upper()))
        if kind := next(keyed, None):
            model = f"{apis[kind]}/{conventions[kind].model}"
        elif not (agent := next((k for k in known if shutil.which(known[k].program)), None)):
            raise RefusedError(
                "There is no model to ask. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, install Claude "
                "Code or Codex, or name your own server with --url and --model."
            )
    if agent is not None:
        if agent not in known:
            raise RefusedError(f"--agent: {shown(agent)} cannot draft. {suggest(agent, known)}")
        name = (model or conventions[agent].model).rpartition("/")[2]
        title, asker = f"{name}, through your {conventions[agent].title}", known[agent]
        if asker.added_tokens is None:
            cost = "That draws on your plan's limits. No API key is used."
            return _Choice(AgentDrafter(name, asker, None, folder), title, cost)
        cost = "On an API key that costs at most {} USD. On a subscription it draws on your limits."
        return _Choice(AgentDrafter(name, asker, _price(name, None, price), folder), title, cost)
    assert model is not None
    host, slash, name = model.partition("/")
    if not slash:
        host, name = "anthropic" if model.startswith("claude") else "openai", model
    spec = provider_named(host.lower(), os.environ, needs_api=True)
    provider = find_provider(spec.api or "openai", spec, os.environ, host)
    if provider.is_subscription:
        raise RefusedError("A subscription works only through its agent. Add --agent claude-code.")
    rates = _price(name, provider.url, price)
    drafter = ApiDrafter(name, provider, rates, spec.url is not None, folder)
    return _Choice(drafter, f"{name} at {provider.url}")


def _price(model: str, url: str | None, given: str | None) -> Price:
    from pinbench.relay.prices import list_price

    if given is None:
        if listed := list_price(model, None, url):
            return listed
        raise RefusedError(
            f"No price is known for {shown(model)}. Give its USD per million tokens of input and "
            "output, like --price 3,15."
        )
    try:
        rates = dict(zip(("input", "output"), map(float, given.split(",")), strict=True))
        return Price.model_validate(rates)
    except ValueError:
        raise RefusedError(
            f"--price {shown(given)} is not two prices. Write it like 3,15."
        ) from None
