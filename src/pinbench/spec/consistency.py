"""Checks that the keys of one hand-written file agree with each other.

Each check skips values that are already known to be invalid.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import product

from pathspec import GitIgnoreSpec

from pinbench.spec.campaign import (
    LOCAL,
    ON_AGENT,
    SCRIPTED,
    SHARES,
    agent_in,
    is_local,
    is_scripted,
    without_agent,
)
from pinbench.spec.folder import Folder
from pinbench.spec.kit import VERSION
from pinbench.spec.problems import Located, shown, suggest
from pinbench.spec.rubric import DEFAULTS, DIMENSIONS, criteria_of, is_of_service
from pinbench.spec.scenario import Move
from pinbench.spec.services import ATTACHMENTS, SERVICES

_ACTIONS = [key for key in Move.model_fields if key not in ("unless_told", "when_sent", "may_fail")]


def check_campaign(campaign: Located) -> None:
    """Record a problem for each contradiction between the keys of a campaign file."""
    for key in ("models", "scenarios", "arms"):
        check_distinct(campaign[key])
    for agent in campaign["agent"], *campaign["agents"].parts.values():
        _check_agent(agent)
    check_rules(campaign["checks"])
    _check_repetitions(campaign["repetitions"], campaign["scenarios"])
    _check_slices(campaign)
    _check_ranking(campaign)
    check_budget(campaign["budget"])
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
    _check_further_agents(campaign, [model for model in models if model.ok])
    if (access := campaign["model_access"]).value == "direct":
        if campaign["network"].value == "none":
            access.complain(
                "`direct` needs the network to reach the provider. Set `network: open`."
            )
        if any(model.ok and is_scripted(model.value) for model in models):
            access.complain(f"only the relay serves `{SCRIPTED}`. Use `relay`, or a real model.")
        if any(model.ok and is_local(model.value) for model in models):
            access.complain("only the relay serves a local model. Use `relay`.")


def check_scenario(scenario: Located) -> None:
    """Record a problem for each contradiction between the keys of a scenario file."""
    suites, checks = scenario["suites"], scenario["checks"]
    check_distinct(suite["name"] for suite in suites)
    if suites.value == [] and scenario["origin"].value != "imported":
        suites.complain("is empty. Add a suite of hidden tests.")
    if scenario["must_change"].value and scenario["graded"].value is not False:
        scenario["must_change"].complain(
            "is read only with `graded: false`. Set that, or remove it."
        )
    check_distinct(check["name"] for check in checks)
    check_rules(checks)
    check_kit(scenario["dependencies"])
    for step in scenario["steps"]:
        _check_moves(step["script"])

    last = len(scenario["steps"].parts)
    for numbers in [*(suite["after"] for suite in suites), *(check["steps"] for check in checks)]:
        check_distinct(numbers)
        for number in numbers.readable():
            if 0 < last < number.value:
                number.complain(f"there is no step {number.value}. The last step is {last}.")
    for check in checks:
        check_distinct(check["rules"])
        for region in check["regions"]:
            _check_span(region["lines"])
    _check_decisions(scenario["decisions"], checks)
    _check_rubric(scenario)
    for suite in suites:
        _check_suite(suite)


def check_rules(checks: Located) -> None:
    """Record a problem for each contradiction between the keys of one of these checks."""
    for check in checks.readable():
        if check["kind"].value == "message" and not (
            check["require"].given or check["forbid"].given
        ):
            check.complain("has nothing to look for. Add `require` or `forbid`.")
        if check["within"].value and not check["unless"].given:
            check["within"].complain("says where `unless` may match. Add `unless`, or remove it.")
        if check["proposal"].given and not check["rule"].given:
            check["proposal"].complain("needs the `rule` that it is for. Add that, or remove it.")
        for key in ("before", "after_last_edit") if check["before_first_edit"].value else ():
            if check[key].value:
                check[key].complain("cannot go with `before_first_edit`. Make it a second check.")


def check_arm(arm: Located) -> None:
    """Record a problem for each contradiction between the keys of an arm file."""
    check_kit(arm["harness"])
    role, controls = arm["role"], arm["controls"]
    if role.value == "control" and not controls.given:
        role.complain("a control needs `controls`. Set it to the harness arm that it mirrors.")
    if role.ok and role.value != "control" and controls.given:
        controls.complain("only a control has this. Set `role: control`, or remove it.")
    for moves in arm["rehearsal"]:
        _check_moves(moves)
        for move, key in product(moves, ("write", "unless_told")):
            if move[key].given:
                move[key].complain("names a scenario's file, so an arm cannot use it. Remove it.")


def check_kit(kit: Located) -> None:
    """Record a problem if a kit request is empty, has `weights`, or names one package twice."""
    if kit.ok and kit.given and not any(source.value for source in kit):
        kit.complain("asks for no package. List some under npm, pypi, conda or git, or remove it.")
    if kit["weights"].given:
        kit["weights"].complain("a model belongs under the campaign's `local`. Remove it.")
    seen: dict[str, str] = {}
    for name, version in kit["pypi"].parts.items():
        same = str(name).lower().replace("_", "-").replace(".", "-")
        if (first := seen.setdefault(same, str(name))) != name:
            version.complain(f"is the same package as {shown(first)}. Keep one.")


def check_distinct(items: Iterable[Located]) -> None:
    """Record a problem for each value that repeats an earlier one, in any letter case."""
    seen: dict[str, Located] = {}
    for item in (item for item in items if item.ok):
        first = seen.setdefault(str(item.value).casefold(), item)
        if first is not item:
            case = "" if first.value == item.value else ", in other letter case"
            item.complain(
                f"{shown(str(item.value))} is on line {first.line} already{case}. "
                "Remove or rename one."
            )


def _check_suite(suite: Located) -> None:
    """Record a problem for each key that a suite's runner needs but lacks, or would ignore."""
    check_kit(suite["kit"])
    runner, run = suite["runner"], suite["run"]
    for key in ("project", "harbor"):
        if runner.ok and runner.value != key and suite[key].given:
            suite[key].complain(f"is read only by `runner: {key}`. Set that, or remove it.")
    if runner.value == "project" and suite["project"]["framework"].given == run.given:
        runner.complain("`project` needs either `project: {framework: ...}` or `run`, not both.")
    if runner.value == "harbor" and run.given:
        run.complain("`harbor` runs the folder's test.sh itself. Remove it.")
    if runner.value in ("command", "junit") and not run.given:
        run.complain(f"the `{runner.value}` runner needs it, like [sh, /opt/oracle/check.sh].")
    if runner.value in ("node-test", "pytest") and run.given:
        run.complain(f"`{runner.value}` runs the suite's test files itself. Remove it.")


def _check_span(lines: Located) -> None:
    if lines.ok and len(lines.value) != 2:
        lines.complain("must be the first line and the last, like [10, 14], or [10, 10] for one.")
    elif lines.ok and lines.value[0] > lines.value[1]:
        lines.complain(f"ends before it starts. Write {sorted(lines.value)}.")


def _check_decisions(decisions: Located, checks: Located) -> None:
    check_distinct(decision["id"] for decision in decisions)
    readable = checks.ok or (checks.parts and all(check["name"].ok for check in checks))
    content = [check["name"].value for check in checks if check["kind"].value == "content"]
    for named in (decision["revised_by"] for decision in decisions):
        if readable and named.value is not None and named.value not in content:
            fix = suggest(named.value, content) or "Add one that looks for the revision's record."
            named.complain(f"{shown(named.value)} is not a check of kind `content`. {fix}")


def _check_listed(name: str, place: Located, listed: Located) -> None:
    if listed.ok and name not in listed.value:
        place.complain(f"{shown(name)} is not in `{listed.keys[0]}`. {suggest(name, listed.value)}")


def _check_agent(agent: Located) -> None:
    version = agent["version"]
    if agent["kind"].value == "command":
        if not agent["run"].given:
            agent["run"].complain("the `command` agent needs it, like [sh, /opt/agent/agent.sh].")
    elif agent["kind"].ok and version.ok and (problem := VERSION.fault(version.value)):
        version.complain(problem)


def _check_further_agents(campaign: Located, models: list[Located]) -> None:
    """Check that each model names an agent that exists, and that each agent has a model."""
    kind, further = campaign["agent"]["kind"], campaign["agents"].parts
    if not (kind.ok and (campaign["agents"].ok or further)):
        return
    known = [kind.value, *map(str, further)]
    for model in models:
        if (name := agent_in(model.value)) is not None and name not in known:
            fix = suggest(name, known) or "Add it there."
            model.complain(f"{shown(name)} is not in `agents`. {fix}")
            return
        if not without_agent(model.value):
            model.complain(f"names no model. Write {name}{ON_AGENT}MODEL.")
    named = {agent_in(model.value) for model in models}
    for key, entry in further.items():
        if key not in named:
            entry.complain(f"is not used. Write {key}{ON_AGENT}MODEL under `models`, or remove it.")
    if further and named <= further.keys():
        campaign["agent"].complain("runs no model. Give it one, or put one of `agents` here.")
    if further and campaign["compare"].value == "models":
        campaign["compare"].complain("ranks the models of one agent. Remove it, or `agents`.")


def _check_local(local: Located, models: list[Located]) -> None:
    entries = {f"{LOCAL}{name}": entry for name, entry in local.parts.items()}
    named = {without_agent(model.value) for model in models}
    for model in models:
        if without_agent(model.value) in entries:
            continue
        if is_local(model.value):
            fix = suggest(model.value, list(entries)) or "Add one with `hub`, `file` or `url`."
            model.complain(f"has no entry under `local`. {fix}")
            return
        meant = LOCAL + re.sub(r"(?i)^local[:/]", "", without_agent(model.value))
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


def _check_repetitions(repetitions: Located, scenarios: Located) -> None:
    if repetitions.parts or repetitions.value == {}:
        for name, number in repetitions.parts.items():
            _check_listed(str(name), number, scenarios)
        for scenario in scenarios.readable():
            if scenario.value not in repetitions.parts:
                repetitions.complain(f"has no number for {shown(scenario.value)}. Add one.")


def _check_ranking(campaign: Located) -> None:
    check_distinct(campaign["labels"])
    for model, label in campaign["labels"].parts.items():
        _check_listed(str(model), label, campaign["models"])
    if campaign["compare"].value != "models":
        return
    if len(campaign["arms"].parts) > 1:
        campaign["arms"].complain("`compare: models` allows only one arm. Remove the others.")
    for key in ("slices", "second_baseline"):
        if campaign[key].value:
            campaign[key].complain("cannot be used with `compare: models`. Remove it.")


def _check_slices(campaign: Located) -> None:
    main = {model.value.casefold() for model in campaign["models"].readable()}
    taken: dict[str, list[Located]] = {}
    for each in campaign["slices"]:
        for key in ("scenarios", "arms"):
            check_distinct(each[key])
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


def _overlap(one: Located, other: Located) -> bool:
    return all(
        set(one[key].value or ()) & set(other[key].value or ()) for key in ("scenarios", "arms")
    )


def check_budget(budget: Located) -> None:
    currency, rate = budget["currency"], budget["per_usd"]
    if currency.value == "USD" and rate.ok and rate.value != 1:
        rate.complain("must be 1 when the currency is USD. Remove it, or set `currency`.")
    if currency.ok and currency.value != "USD" and not rate.given:
        rate.complain(f"is required. Say how many {currency.value} one USD buys.")
    warn, ceiling = budget["warn"], budget["ceiling"]
    if warn.value is not None and ceiling.ok and warn.value > ceiling.value:
        warn.complain(f"is above the ceiling of {ceiling.value:g}, so it never warns. Lower it.")


def _check_moves(moves: Located) -> None:
    for move in (move for move in moves if move.parts):
        actions = [name for name in _ACTIONS if move[name].given]
        if not actions:
            move.complain(f"this move does nothing. Give it one of: {', '.join(_ACTIONS)}.")
        elif len(actions) > 1:
            move.complain(f"this move has {' and '.join(actions)}. Start each with its own `- `.")
        elif move["may_fail"].value and actions != ["run"]:
            move["may_fail"].complain("goes only with `run`. Remove it.")
        if (words := move["when_sent"].value) is not None and not words.strip():
            move["when_sent"].complain("is empty. Give the words that the model must be sent.")


def _check_rubric(scenario: Located) -> None:
    """Record a problem wherever a rubric contradicts itself or the rest of its scenario file."""
    rubric = scenario["rubric"]
    if rubric.value is None:
        return
    ids = [each.id for each in criteria_of(rubric.value)]
    for own in rubric["criteria"]:
        if ids.count(own.value.id) > 1:
            own["id"].complain(f"{shown(own.value.id)} is another criterion's id too. Rename it.")
        if own.value.suite and own.value.check:
            own.complain("has both `suite` and `check`. Keep one.")
        for key in ("suite", "check"):
            listed = scenario[f"{key}s"]
            names = [each["name"].value for each in listed]
            if listed.ok and (name := own[key].value) and name not in names:
                own[key].complain(f"{shown(name)} is not in `{key}s`. {suggest(name, names)}")
    for dimension in DIMENSIONS:
        shared = [own for own in rubric["criteria"] if own.value.dimension == dimension]
        given = sum(own.value.points for own in shared)
        free = sum(c.points for c in DEFAULTS if c.dimension == dimension and not c.automatic)
        if shared and given != free:
            shared[0]["points"].complain(
                f"the scenario's criteria in `{dimension}` add up to {given}. Make them {free}: "
                "the dimension's other points are automatic."
            )
    for name in rubric["disqualifying"]:
        if name.value not in ids:
            name.complain(f"{shown(name.value)} is not a criterion. {suggest(name.value, ids)}")


def check_rubric_paths(scenario: Located, seed: Folder | None) -> None:
    """Record a problem for each file pattern of a rubric that can never match anything."""
    rubric = scenario["rubric"]
    if rubric.value is None or seed is None or not scenario["services"].ok:
        return
    services = [each.name for each in scenario["services"].value]
    for key in ("protected", "context", "unrelated"):
        for pattern in (each for each in rubric[key] if not each.value.startswith("!")):
            if problem := _pattern_problem(key, pattern.value, seed, services):
                pattern.complain(f"{shown(pattern.value)} {problem}")


def _pattern_problem(key: str, pattern: str, seed: Folder, services: Sequence[str]) -> str | None:
    if is_of_service(pattern) and key != "unrelated":
        name = [*pattern.split("/"), ""][2] or "*"
        if any(fnmatchcase(each, name) for each in services):
            return None
        return f"is not in any service. {suggest(name, services) or 'Add it to `services`.'}"
    if pattern.startswith(ATTACHMENTS) or _matched(pattern, seed.entries):
        return None
    if found := re.match(r"\./|/workspace/", pattern):
        return f"can match nothing. Write {shown(pattern.replace(found[0], '/', 1))}."
    if any(f"{pattern}/".startswith(f"{SERVICES[1:]}/{name}/") for name in services):
        return f"would be in the project. For the service, write {shown(f'/{pattern}')}."
    if _matched(pattern.casefold(), (path.casefold() for path in seed.entries)):
        return "matches no file in seed/. Letter case counts: write it as it is there."
    # A protected file of the project may be one that the agent must not create.
    return None if key == "protected" else "matches no file in seed/. Name one."


def _matched(pattern: str, paths: Iterable[str]) -> bool:
    return any(GitIgnoreSpec.from_lines([pattern]).match_files(paths))
