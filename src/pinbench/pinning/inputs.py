"""Hashing a campaign's inputs, finding which have changed, and what each change affects."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from pinbench.pinning.lock import ArmPins, Hashes, Inputs, Lock, ScenarioPins
from pinbench.pinning.resolve import kind_of
from pinbench.spec.campaign import DISK_MB, LOCAL, Price, is_scripted
from pinbench.spec.checks import Check
from pinbench.spec.kit import KitRequest
from pinbench.spec.loaded import Arm, Campaign, Scenario
from pinbench.spec.recipe import Recipe
from pinbench.spec.rubric import criteria_of
from pinbench.store.records import digest


def pin_inputs(campaign: Campaign, prices: Mapping[str, Price | None]) -> Inputs:
    """Hash the campaign's settings and files. `prices` has an entry for each model."""
    return Inputs(
        settings=settings_of(campaign),
        models={
            model: _text(price) if price and not is_scripted(model) else "no price"
            for model, price in prices.items()
        },
        scenarios={name: _scenario(scenario) for name, scenario in campaign.scenarios.items()},
        arms={name: _arm(arm) for name, arm in campaign.arms.items()},
        scorers={name: scorer.files.digest for name, scorer in campaign.scorers.items()},
        ablation=campaign.ablation,
    )


def pin_holdouts(campaign: Campaign) -> Hashes:
    """Return one hash for each scenario's hold-out tests, so that no suite's name is revealed."""
    return {
        name: digest({suite: tests.digest for suite, tests in scenario.holdout.items()})
        for name, scenario in campaign.scenarios.items()
        if scenario.holdout
    }


def settings_of(campaign: Campaign) -> dict[str, str]:
    """Return the settings that every run depends on, as text. Unset ones are left out."""
    spec = campaign.spec
    settings: dict[str, object] = {
        **_of_the_agent(campaign),
        **{
            f"agents.{name}.{key.removeprefix('agent.')}": value
            for name in spec.agents
            for key, value in _of_the_agent(campaign.with_agent(name)).items()
        },
        "approver": spec.approver,
        "caps.step_seconds": spec.caps.step_seconds,
        "caps.step_tokens": spec.caps.step_tokens,
        "caps.disk_mb": None if spec.caps.disk_mb == DISK_MB else spec.caps.disk_mb,
        "caps.run_cost_usd": spec.caps.run_cost_usd,
        "sandbox": spec.sandbox,
        "image": spec.image,
        "cpus": spec.cpus,
        "memory_mb": spec.memory_mb,
        "network": spec.network,
        "model_access": spec.model_access,
        "provider.api": spec.provider.api,
        "provider.url": spec.provider.url,
        **{
            f"providers.{name}": provider.model_copy(update={"key_variable": None})
            for name, provider in spec.providers.items()
        },
        **{
            f"providers.{LOCAL}{name}": model.url or f"a context of {model.context}"
            for name, model in spec.local.items()
        },
    }
    return {name: _text(value) for name, value in settings.items() if value}


def _of_the_agent(campaign: Campaign) -> dict[str, object]:
    spec = campaign.spec
    return {
        "agent.kind": spec.agent.kind,
        "agent.version": spec.agent.version,
        "agent.files": campaign.agent_files and campaign.agent_files.digest,
        "agent.run": spec.agent.run,
        "agent.manual_name": spec.agent.manual_name,
        "agent.effort": spec.agent.effort,
        "agent.max_turns": spec.agent.max_turns,
        "agent.disallowed_tools": sorted(spec.agent.disallowed_tools),
        "agent.env": spec.agent.env,
        "agent.recipe": spec.agent.recipe and _recipe(spec.agent.recipe),
    }


def _recipe(recipe: Recipe) -> str:
    # Without the defaults, so that a key that recipes gain later changes no run's key.
    return digest([next(iter(recipe.apis)), recipe.model_dump(exclude_defaults=True)])


def settings_for(settings: Mapping[str, str], agent: str | None) -> dict[str, str]:
    """Return the settings of one agent's runs, as they would be if it were the only agent."""
    return {
        f"agent.{name.rpartition('.')[2]}" if owner else name: value
        for name, value in settings.items()
        if (owner := _agent_of(name)) in (None, agent or "")
    }


def _agent_of(setting: str) -> str | None:
    """Return the key of `agents` that a setting belongs to, or "" if it belongs to `agent`."""
    if setting.startswith("agents."):
        return setting.removeprefix("agents.").rpartition(".")[0]
    return "" if setting.startswith("agent.") else None


def _text(value: object) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _scenario(scenario: Scenario) -> ScenarioPins:
    spec = scenario.spec
    steps = list(enumerate(spec.steps, 1))
    return ScenarioPins(
        seen={
            "seed": scenario.seed.digest,
            **{f"prompt {n}": digest(text) for n, text in enumerate(scenario.prompts, 1)},
            **{
                f"attachment {path}": hashlib.sha256(content).hexdigest()
                for path, content in scenario.attachments.items()
            },
            **{f"attachments {n}": digest(s.attachments) for n, s in steps if s.attachments},
            **{f"service {name}": folder.digest for name, folder in scenario.services.items()},
            **{f"program {each.variable}": digest(each.candidates) for each in spec.programs},
            **{f"seconds {n}": digest(s.seconds) for n, s in steps if s.seconds},
            **_fields(spec, "workdir", "env", "exclude", "services", "withheld"),
        },
        rules={f"rules/{path}": digest(text) for path, text in scenario.rules.items()},
        solution={
            **{f"reference/{n}": folder.digest for n, folder in enumerate(scenario.reference, 1)},
            **{f"script {n}": digest(s.script) for n, s in steps if s.script is not None},
            **{f"script's {path}": item.digest for path, item in scenario.script_folders.items()},
            **{f"script's {path}": digest(text) for path, text in scenario.script_texts.items()},
        },
        oracle={
            **{suite.path: scenario.oracles[suite.name].digest for suite in spec.suites},
            **{
                f"suite {suite.name}": digest(suite.model_copy(update={"kit": None}))
                for suite in spec.suites
            },
            **{f"check {check.name}": _check(check) for check in spec.checks},
            **_fields(spec, "reward", "decisions", "origin", "trace_eval", "prediction"),
            **_rubric(scenario),
        },
        labels={
            **_fields(spec, "version", "title", "rationale", "category", "collection", "needs"),
            **{f"wrong/{name}": folder.digest for name, folder in scenario.wrong.items()},
        },
    )


def _check(check: Check) -> str:
    """Hash a check without its rule's place, which moves whenever a line is added above it."""
    place = {"rule": {"file", "line"}}
    return digest(check.model_dump(mode="json", exclude_defaults=True, exclude=place))


def _rubric(scenario: Scenario) -> Hashes:
    """Hash a scenario's rubric, with the default criteria, which a release may reword."""
    if (rubric := scenario.spec.rubric) is None:
        return {}
    given = rubric.model_dump(mode="json", exclude_defaults=True)
    return {"`rubric`": digest([given, [vars(each) for each in criteria_of(rubric)]])}


def _arm(arm: Arm) -> ArmPins:
    spec = arm.spec
    # Only a set-up can read the arm's folder. The instruction file is pinned as decoded text.
    readable = arm.files.entries if spec.setup else {}
    laid, edits = arm.overlay.entries if arm.overlay else {}, arm.rewritten.items()
    return ArmPins(
        seen={
            **{path: digest(entry) for path, entry in readable.items() if path != spec.manual},
            **({spec.manual: digest(arm.manual)} if spec.manual else {}),
            **{f"`files` {path}": digest(entry) for path, entry in laid.items()},
            **{f"`files` {path}": digest([laid[path].kind, text]) for path, text in edits},
            **_fields(spec, "manual", "setup", "env", "mcp", "git_identity", "strips"),
        },
        information=_fields(spec, "information", "generator", "controls"),
        rehearsal=_fields(spec, "rehearsal"),
        labels=_fields(spec, "role", "owns", "provides", "skills", "parts"),
    )


def _fields(spec: BaseModel, *names: str) -> Hashes:
    given = spec.model_dump(mode="json", include=set(names), exclude_defaults=True)
    return {f"`{name}`": digest(value) for name, value in given.items()}


@dataclass(frozen=True)
class Reach:
    """The work that a change to an input makes stale, in one scenario or arm or in all."""

    nodes: Literal[
        "runs", "set-ups", "control", "solution", "scores", "report", "prices", "new runs"
    ]
    scenario: str | None = None
    arm: str | None = None
    sandboxes: tuple[str, ...] = ("bubblewrap", "docker")
    """Only runs made in these sandboxes are affected."""
    provider: str | None = None
    """If set, only the models of this entry of `providers`, or this local model, are affected."""
    agent: str | None = None
    """If set, only this entry of `agents` is affected, or with "" only `agent`."""


Lines = dict[str, tuple[str, Reach]]
"""Each input's pinned value and the work that it affects, by the name that messages use."""


@dataclass(frozen=True)
class Difference:
    """An input that differs from the lock: its name, the change, and the work it affects."""

    input: str
    change: str
    reach: Reach


def requested(inputs: Inputs, requests: Mapping[str, KitRequest]) -> Lines:
    """Flatten the inputs and the kits' requested versions, without resolving any version."""
    lines = _input_lines(inputs)
    for role, request in requests.items():
        if kind_of(role) == "system":
            continue
        name, reach = _kit_line(role)
        for ecosystem, packages in request.model_dump(exclude_defaults=True).items():
            for package, version in packages.items():
                lines[f"{name}: {package} ({ecosystem})"] = str(version), reach
    return lines


def resolved(lock: Lock, platform: str) -> Lines:
    """Flatten a lock into named values, with each kit's exact versions."""
    lines = _input_lines(lock.inputs) | held_out(lock.holdouts)
    if lock.image:
        lines["image digest"] = lock.image, Reach("runs")
    for role, kit in lock.kits.items():
        if kit.covers(platform):
            name, reach = _kit_line(role)
            versions = {**kit.versions(platform), "all packages": kit.digest(platform)}
            for package, version in versions.items():
                lines[f"{name}: {package}"] = version, reach
        if entry := kit.nix.get(platform):
            lines |= from_nix(entry.path, entry.revision)
    return lines


def from_nix(path: str, revision: str) -> Lines:
    return {
        "toolchain: Nix store path": (path, Reach("runs")),
        "toolchain: nixpkgs revision": (revision, Reach("report")),
    }


def held_out(hashes: Mapping[str, str]) -> Lines:
    return {f"hold-out of {name}": (value, Reach("scores", name)) for name, value in hashes.items()}


def differences(old: Lines, new: Lines) -> list[Difference]:
    """List the inputs that differ. An added or removed scenario or arm counts as one."""
    found = []
    for name in {**old, **new}:
        before, after = (lines[name][0] if name in lines else None for lines in (old, new))
        if before != after:
            found.append(Difference(name, _change(before, after), (new | old)[name][1]))
    whole = [each.input for each in found if re.fullmatch(r"(arms|scenarios)/[^/:]+", each.input)]
    inside = tuple(f"{name}{mark}" for name in whole for mark in "/:")
    return [each for each in found if not each.input.startswith(inside)]


def _change(before: str | None, after: str | None) -> str:
    if before is None or after is None:
        return "added" if before is None else "removed"
    return "changed" if max(len(before), len(after)) > 40 else f"{before} -> {after}"


def _input_lines(inputs: Inputs) -> Lines:
    lines = {name: (value, _setting_reach(name, value)) for name, value in inputs.settings.items()}
    for model, price in inputs.models.items():
        lines[f"model {model}"] = price, Reach("prices")
    for name, value in inputs.scorers.items():
        lines[f"scoring/{name}"] = value, Reach("scores")
    for name, scenario in inputs.scenarios.items():
        lines |= _folder_lines(
            f"scenarios/{name}",
            (scenario.seen, Reach("runs", scenario=name)),
            (scenario.rules, Reach("set-ups", scenario=name)),
            (scenario.solution, Reach("solution", scenario=name)),
            (scenario.oracle, Reach("scores", scenario=name)),
            (scenario.labels, Reach("report")),
        )
    for name, arm in inputs.arms.items():
        lines |= _folder_lines(
            f"arms/{name}",
            (arm.seen, Reach("runs", arm=name)),
            (arm.information, Reach("control", arm=name)),
            (arm.rehearsal, Reach("solution", arm=name)),
            (arm.labels, Reach("report")),
        )
    return lines


def _setting_reach(name: str, value: str) -> Reach:
    if name.startswith("providers."):
        return Reach("runs", provider=name.removeprefix("providers.").partition("/")[0])
    if name == "sandbox":
        ruled_out = {"bubblewrap": ("docker",), "docker": ("bubblewrap",)}
        return Reach("runs", sandboxes=ruled_out.get(value, ()))
    return Reach("runs", agent=_agent_of(name))


def _folder_lines(folder: str, *groups: tuple[Mapping[str, str], Reach]) -> Lines:
    lines = {folder: ("listed", Reach("new runs"))}
    for hashes, reach in groups:
        for part, value in hashes.items():
            is_path = not re.search(r"[ `]", part)
            lines[f"{folder}{'/' if is_path else ': '}{part}"] = value, reach
    return lines


def _kit_line(role: str) -> tuple[str, Reach]:
    """Return a kit's name in messages, and the work that a change to the kit affects."""
    kind, _, name = role.partition("/")
    first, _, suite = name.partition("/")
    return {
        "agent": (f"agents.{name}" if name else kind, Reach("runs", agent=name)),
        "arm": (f"arms/{name}: harness", Reach("runs", arm=name)),
        "scenario": (f"scenarios/{name}: dependencies", Reach("runs", scenario=name)),
        "suite": (f"scenarios/{first}: kit of suite {suite}", Reach("scores", scenario=first)),
        "scorer": (f"scoring/{name}", Reach("scores")),
        "system": ("Docker image", Reach("runs", sandboxes=("docker",))),
        "server": (f"server of {LOCAL}{name}", Reach("runs", provider=LOCAL + first)),
        "model": (f"weights of {LOCAL}{name}", Reach("runs", provider=LOCAL + first)),
    }.get(kind, (kind, Reach("runs")))
