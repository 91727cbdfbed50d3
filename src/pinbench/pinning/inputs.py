"""The hashes of a campaign's files, grouped by what reads them."""

import hashlib
import json
from collections.abc import Mapping

from pydantic import BaseModel

from pinbench.pinning.lock import ArmPins, Hashes, Inputs, ScenarioPins
from pinbench.spec.campaign import DISK_MB, Price, is_scripted
from pinbench.spec.criteria import criteria_of
from pinbench.spec.loaded import Arm, Campaign, Scenario
from pinbench.spec.local import LOCAL
from pinbench.store.keys import digest


def pin_inputs(campaign: Campaign, prices: Mapping[str, Price | None]) -> Inputs:
    """Pin all that needs no registry. `prices` has an entry for each model."""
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
    """One hash for each scenario's hold-out. Not even a suite's name enters the lock."""
    return {
        name: digest({suite: tests.digest for suite, tests in scenario.holdout.items()})
        for name, scenario in campaign.scenarios.items()
        if scenario.holdout
    }


def settings_of(campaign: Campaign) -> dict[str, str]:
    """The settings that every run depends on, as readable text. Unset ones are left out."""
    spec = campaign.spec
    settings: dict[str, object] = {
        "agent.kind": spec.agent.kind,
        "agent.version": spec.agent.version,
        "agent.files": campaign.agent_files and campaign.agent_files.digest,
        "agent.run": spec.agent.run,
        "agent.manual_name": spec.agent.manual_name,
        "agent.effort": spec.agent.effort,
        "agent.max_turns": spec.agent.max_turns,
        "agent.disallowed_tools": sorted(spec.agent.disallowed_tools),
        "agent.env": spec.agent.env,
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


def _text(value: object) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _scenario(scenario: Scenario) -> ScenarioPins:
    spec = scenario.spec
    scripts = {
        str(n): step.script for n, step in enumerate(spec.steps, 1) if step.script is not None
    }
    return ScenarioPins(
        seen={
            "seed": scenario.seed.digest,
            **{f"prompt {n}": digest(text) for n, text in enumerate(scenario.prompts, 1)},
            **{
                f"attachment {path}": hashlib.sha256(content).hexdigest()
                for path, content in scenario.attachments.items()
            },
            **{
                f"attachments {n}": digest(step.attachments)
                for n, step in enumerate(spec.steps, 1)
                if step.attachments
            },
            **{f"service {name}": folder.digest for name, folder in scenario.services.items()},
            **{f"program {each.variable}": digest(each.candidates) for each in spec.programs},
            **{f"seconds {n}": digest(s.seconds) for n, s in enumerate(spec.steps, 1) if s.seconds},
            **_fields(spec, "workdir", "env", "exclude", "services"),
        },
        rules={f"rules/{path}": digest(text) for path, text in scenario.rules.items()},
        solution={
            **{f"reference/{n}": folder.digest for n, folder in enumerate(scenario.reference, 1)},
            **{f"script {n}": digest(script) for n, script in scripts.items()},
            **{f"script's {path}": item.digest for path, item in scenario.script_folders.items()},
            **{f"script's {path}": digest(text) for path, text in scenario.script_texts.items()},
        },
        oracle={
            **{suite.path: scenario.oracles[suite.name].digest for suite in spec.suites},
            **{
                f"suite {suite.name}": digest(suite.model_copy(update={"kit": None}))
                for suite in spec.suites
            },
            **{f"check {check.name}": digest(check) for check in spec.checks},
            **_fields(spec, "reward", "decisions", "origin", "trace_eval", "prediction"),
            **_rubric(scenario),
        },
        labels={
            **_fields(spec, "version", "title", "rationale", "category", "collection", "needs"),
            **{f"wrong/{name}": folder.digest for name, folder in scenario.wrong.items()},
        },
    )


def _rubric(scenario: Scenario) -> Hashes:
    """The default criteria count too: a release that rewords one changes the rubric."""
    if (rubric := scenario.spec.rubric) is None:
        return {}
    given = rubric.model_dump(mode="json", exclude_defaults=True)
    return {"`rubric`": digest([given, [vars(each) for each in criteria_of(rubric)]])}


def _arm(arm: Arm) -> ArmPins:
    spec = arm.spec
    # Only a set-up can read the arm's folder. The manual is pinned as text, whatever its encoding.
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
