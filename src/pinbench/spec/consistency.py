"""Checks across the keys of one file. Each passes over what could not be read."""

import re
from collections.abc import Iterable
from itertools import product

from pinbench.spec.campaign import SCRIPTED, SHARES, is_scripted
from pinbench.spec.harbor import check_harbor
from pinbench.spec.kit import VERSION
from pinbench.spec.local import LOCAL, is_local
from pinbench.spec.part import Part
from pinbench.spec.problems import shown, suggest
from pinbench.spec.project_tests import check_project
from pinbench.spec.reading.rubric import check_rubric
from pinbench.spec.script import Move

_ACTIONS = [name for name in Move.model_fields if name not in ("unless_told", "may_fail")]


def check_campaign(campaign: Part) -> None:
    """Record what a campaign file says against itself."""
    for key in ("models", "scenarios", "arms"):
        _check_distinct(campaign[key])
    _check_agent(campaign["agent"])
    _check_repetitions(campaign["repetitions"], campaign["scenarios"])
    _check_slices(campaign)
    _check_ranking(campaign)
    _check_budget(campaign["budget"])
    for margin in campaign["margins"].readable():
        if margin.keys[-1] in SHARES and margin.value >= 1:
            margin.complain("is a share, so it must be less than 1. For 5 points, write 0.05.")

    if campaign["sandbox"].ok and campaign["sandbox"].value != "docker":
        for key in ("image", "cpus", "memory_mb"):
            if campaign[key].given:
                campaign[key].complain("needs Docker. Set `sandbox: docker`, or remove it.")

    models = [*campaign["models"], *(each["model"] for each in campaign["slices"])]
    for model in models:
        if model.ok and not is_scripted(model.value) and is_scripted(model.value.lower()):
            model.complain(f"would count as a paid model. {suggest(model.value, [SCRIPTED])}")
    _check_local(campaign["local"], [model for model in models if model.ok])
    if (access := campaign["model_access"]).value == "direct":
        if campaign["network"].value == "none":
            access.complain("`direct` needs a way to the provider. Set `network: open`.")
        if any(model.ok and is_scripted(model.value) for model in models):
            access.complain(f"only the relay serves `{SCRIPTED}`. Use `relay`, or a real model.")
        if any(model.ok and is_local(model.value) for model in models):
            access.complain("only the relay serves a local model. Use `relay`.")


def check_scenario(scenario: Part) -> None:
    """Record what a scenario file says against itself."""
    suites, checks = scenario["suites"], scenario["checks"]
    _check_distinct(suite["name"] for suite in suites)
    if suites.value == [] and scenario["origin"].value != "imported":
        suites.complain("is empty. Add a suite of hidden tests.")
    _check_distinct(check["name"] for check in checks)
    check_kit(scenario["dependencies"])
    for step in scenario["steps"]:
        _check_moves(step["script"])

    last = len(scenario["steps"].parts)
    for numbers in [*(suite["after"] for suite in suites), *(check["steps"] for check in checks)]:
        _check_distinct(numbers)
        for number in numbers.readable():
            if 0 < last < number.value:
                number.complain(f"there is no step {number.value}. The last step is {last}.")
    for check in checks:
        _check_distinct(check["rules"])
        for region in check["regions"]:
            _check_span(region["lines"])
    _check_decisions(scenario["decisions"], checks)
    check_rubric(scenario)
    for suite in suites:
        check_kit(suite["kit"])
        check_project(suite)
        check_harbor(suite)
        runner, run = suite["runner"].value, suite["run"]
        if runner in ("command", "junit") and not run.given:
            run.complain(f"the `{runner}` runner needs it, like [sh, /opt/oracle/check.sh].")
        if runner in ("node-test", "pytest") and run.given:
            run.complain(f"`{runner}` runs the suite's test files itself. Remove it.")


def check_arm(arm: Part) -> None:
    """Record what an arm file says against itself."""
    check_kit(arm["harness"])
    role, controls = arm["role"], arm["controls"]
    if role.value == "control" and not controls.given:
        role.complain("a control gets a harness's information. Name that arm in `controls`.")
    if role.ok and role.value != "control" and controls.given:
        controls.complain("only a control has this. Set `role: control`, or remove it.")
    for moves in arm["rehearsal"]:
        _check_moves(moves)
        for move, key in product(moves, ("write", "unless_told")):
            if move[key].given:
                move[key].complain("names a scenario's file, so an arm cannot use it. Remove it.")


def check_kit(kit: Part) -> None:
    """Record a request for nothing, or for one package under two spellings."""
    if kit.ok and kit.given and not any(source.value for source in kit):
        kit.complain("asks for no package. List some under npm, pypi, conda or git, or remove it.")
    if kit["weights"].given:
        kit["weights"].complain("a model belongs under the campaign's `local`. Remove it.")
    seen: dict[str, str] = {}
    for name, version in kit["pypi"].parts.items():
        same = str(name).lower().replace("_", "-").replace(".", "-")
        if (first := seen.setdefault(same, str(name))) != name:
            version.complain(f"is the same package as {shown(first)}. Keep one.")


def _check_distinct(items: Iterable[Part]) -> None:
    seen: dict[str, Part] = {}
    for item in (item for item in items if item.ok):
        first = seen.setdefault(str(item.value).casefold(), item)
        if first is not item:
            case = "" if first.value == item.value else ", in other letter case"
            item.complain(
                f"{shown(str(item.value))} is on line {first.line} already{case}. "
                "Remove or rename one."
            )


def _check_span(lines: Part) -> None:
    if lines.ok and len(lines.value) != 2:
        lines.complain("must be the first line and the last, like [10, 14], or [10, 10] for one.")
    elif lines.ok and lines.value[0] > lines.value[1]:
        lines.complain(f"ends before it starts. Write {sorted(lines.value)}.")


def _check_decisions(decisions: Part, checks: Part) -> None:
    _check_distinct(decision["id"] for decision in decisions)
    readable = checks.ok or (checks.parts and all(check["name"].ok for check in checks))
    content = [check["name"].value for check in checks if check["kind"].value == "content"]
    for named in (decision["revised_by"] for decision in decisions):
        if readable and named.value is not None and named.value not in content:
            cure = suggest(named.value, content) or "Add one that looks for the revision's record."
            named.complain(f"{shown(named.value)} is not a check of kind `content`. {cure}")


def _check_listed(name: str, place: Part, listed: Part) -> None:
    if listed.ok and name not in listed.value:
        place.complain(f"{shown(name)} is not in `{listed.keys[0]}`. {suggest(name, listed.value)}")


def _check_agent(agent: Part) -> None:
    version = agent["version"]
    if agent["kind"].value == "command":
        if not agent["run"].given:
            agent["run"].complain("the `command` agent needs it, like [sh, /opt/agent/agent.sh].")
    elif agent["kind"].ok and version.ok and (fault := VERSION.fault(version.value)):
        version.complain(fault)


def _check_local(local: Part, models: list[Part]) -> None:
    entries = {f"{LOCAL}{name}": entry for name, entry in local.parts.items()}
    named = {model.value for model in models}
    for model in models:
        if model.value in entries:
            continue
        if is_local(model.value):
            cure = suggest(model.value, list(entries)) or "Add one with `hub`, `file` or `url`."
            model.complain(f"has no entry under `local`. {cure}")
            return
        meant = LOCAL + re.sub(r"(?i)^local[:/]", "", model.value)
        if meant in entries and meant not in named:
            model.complain(f"would count as a paid model. Write {meant}.")
            return
    for name, entry in entries.items():
        if name not in named:
            entry.complain(f"is not used. Write {name} under `models`, or remove it.")
        if entry["url"].given:
            for key in ("hub", "revision", "file", "context", "llama_cpp"):
                if entry[key].given:
                    entry[key].complain("has no effect on your own server at `url`. Remove one.")
        elif entry.ok and not (entry["hub"].given or entry["file"].given):
            entry.complain("names no model. Give it `hub`, `file` or `url`.")
        elif entry["revision"].given and not entry["hub"].given:
            entry["revision"].complain("goes only with `hub`. Remove it.")


def _check_repetitions(repetitions: Part, scenarios: Part) -> None:
    if repetitions.parts or repetitions.value == {}:
        for name, number in repetitions.parts.items():
            _check_listed(str(name), number, scenarios)
        for scenario in scenarios.readable():
            if scenario.value not in repetitions.parts:
                repetitions.complain(f"has no number for {shown(scenario.value)}. Add one.")


def _check_ranking(campaign: Part) -> None:
    _check_distinct(campaign["labels"])
    for model, label in campaign["labels"].parts.items():
        _check_listed(str(model), label, campaign["models"])
    if campaign["compare"].value != "models":
        return
    if len(campaign["arms"].parts) > 1:
        campaign["arms"].complain("a campaign varies one thing. With `compare: models`, list one.")
    for key in ("slices", "second_baseline"):
        if campaign[key].value:
            campaign[key].complain("has no place in a ranking of models. Remove it.")


def _check_slices(campaign: Part) -> None:
    main = {model.value.casefold() for model in campaign["models"].readable()}
    taken: dict[str, list[Part]] = {}
    for each in campaign["slices"]:
        for key in ("scenarios", "arms"):
            _check_distinct(each[key])
            for name in each[key].readable():
                _check_listed(name.value, name, campaign[key])
        if not (model := each["model"]).ok:
            continue
        if model.value.casefold() in main:
            model.complain(f"{shown(model.value)} is in `models` already. Name another model.")
        for other in taken.setdefault(model.value.casefold(), []):
            if other["model"].value != model.value or _overlap(each, other):
                each.complain(f"repeats the model of the slice on line {other.line}. Join the two.")
                break
        taken[model.value.casefold()].append(each)


def _overlap(one: Part, other: Part) -> bool:
    return all(
        set(one[key].value or ()) & set(other[key].value or ()) for key in ("scenarios", "arms")
    )


def _check_budget(budget: Part) -> None:
    currency, rate = budget["currency"], budget["per_usd"]
    if currency.value == "USD" and rate.ok and rate.value != 1:
        rate.complain("must be 1 when the currency is USD. Remove it, or set `currency`.")
    if currency.ok and currency.value != "USD" and not rate.given:
        rate.complain(f"is required. Say how many {currency.value} one USD buys.")
    warn, ceiling = budget["warn"], budget["ceiling"]
    if warn.value is not None and ceiling.ok and warn.value > ceiling.value:
        warn.complain(f"is above the ceiling of {ceiling.value:g}, so it never warns. Lower it.")


def _check_moves(moves: Part) -> None:
    for move in (move for move in moves if move.parts):
        actions = [name for name in _ACTIONS if move[name].given]
        if not actions:
            move.complain(f"this move does nothing. Give it one of: {', '.join(_ACTIONS)}.")
        elif len(actions) > 1:
            move.complain(f"this move has {' and '.join(actions)}. Start each with its own `- `.")
        elif move["may_fail"].value and actions != ["run"]:
            move["may_fail"].complain("goes only with `run`. Remove it.")
