"""Preflight checks, which find what would waste a run before it is paid for.

They check that the campaign suits its agent, that this machine has the keys, prices and sandbox,
and that each arm's settings load and its hooks start. A rehearsal is the last such check.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from pinbench.agents.inspection import (
    START_SECONDS,
    Inspectable,
    Trial,
    dead_hooks,
    project_text,
    relies_on,
    source_of,
)
from pinbench.agents.protocol import (
    Agent,
    Launch,
    ModelAccess,
    Output,
    Report,
    Session,
    holds_turn_cap,
    reads_traffic,
    speaks,
)
from pinbench.agents.registry import agent_for
from pinbench.errors import RefusedError, listing
from pinbench.relay.prices import pinned_price
from pinbench.running.access import Models, api_of
from pinbench.running.context import Cell, Context
from pinbench.running.leaks import leaks
from pinbench.running.plan import plan_runs, run_pins
from pinbench.running.session import agent_command
from pinbench.running.setup import lay_out, overwrites, run_setup, stripped
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.campaign import (
    PILOT_TASKS,
    SCRIPTED,
    CampaignSpec,
    Price,
    ProviderSpec,
    is_free,
    is_local,
    without_agent,
)
from pinbench.spec.fields import matcher
from pinbench.spec.loaded import Campaign
from pinbench.spec.workspace import locate
from pinbench.store.records import digest, write_atomically
from pinbench.store.runs import Attempt


def models_of(spec: CampaignSpec) -> list[str]:
    """List every model of a campaign, including those of its slices."""
    return list(dict.fromkeys([*spec.models, *(part.model for part in spec.slices)]))


def keys_of_agent(further: str | None) -> tuple[str, ...]:
    """Return where a campaign's file has a further agent, or else the first."""
    return ("agents", further) if further else ("agent",)


def campaign_problems(
    campaign: Campaign, agent: Agent, further: str | None = None
) -> Iterator[str]:
    """Yield each reason why an agent cannot run its models, with the place and the fix."""
    spec, keys = campaign.spec, keys_of_agent(further)
    at = partial(locate, campaign.workspace, campaign.name)
    models = [model for model in models_of(spec) if spec.further_agent(model) == further]
    for problem in agent.problems(spec.agent, list(map(spec.id_of, models))):
        yield f"{at('models') if problem.startswith('The model') else at(*keys)}: {problem}"
    for name, provider in spec.providers.items():
        is_used = not spec.agents or name in map(spec.provider_name, models)
        if is_used and provider.api and not speaks(agent, provider.api):
            yield (
                f"{at('providers', name)}: {name} has the "
                f"{provider.api} API, which {spec.agent.kind} cannot use. Choose another agent, "
                "such as mini-swe-agent."
            )
    api = spec.provider.api if None in map(spec.provider_name, models) else None
    if api and reads_traffic(agent) and not speaks(agent, api):
        cure = "Choose another API, or another agent."
        if spec.agents:
            model = next(model for model in models if not spec.provider_name(model))
            cure = _own_provider(spec, model, agent.api)
        yield f"{at('provider', 'api')}: {spec.agent.kind} cannot use the {api} API. {cure}"
    if spec.model_access == "direct" and reads_traffic(agent):
        yield (
            f"{at('model_access')}: only the relay can count what {spec.agent.kind} spends. "
            "Use `model_access: relay`."
        )
    is_unheld = spec.model_access == "direct" and agent.api and not holds_turn_cap(agent)
    if spec.agent.max_turns and is_unheld:
        yield (
            f"{at(*keys, 'max_turns')}: only the relay "
            f"can hold {spec.agent.kind} to it. Remove it, or use `model_access: relay`."
        )
    for name in spec.arms:
        if campaign.arms[name].spec.mcp and not agent.speaks_mcp:
            yield (
                f"arms/{name}/arm.yaml: it has MCP servers, which {spec.agent.kind} cannot use. "
                "Leave the arm out, or choose another agent."
            )
    yield from overwrites(campaign, spec.agent.manual_name or agent.manual_name)
    if not further:
        yield from leaks(campaign)


def missing_requirements(context: Context, models: Models, wanted: Sequence[str]) -> list[str]:
    """List the prices, API keys and sandbox that these models' runs need and this machine lacks."""
    missing = list(_price_problems(context, models, wanted))
    for model in wanted:
        try:
            models.provider(model)
        except RefusedError as error:
            missing.append(str(error))
    missing += _shared_key(context, models, wanted)
    try:
        environment = context.environment
        if environment.platform != context.provisioner.platform:
            missing.append(
                f"This execution's runs were made on {environment.platform}. Finish it on such "
                "a machine, or start another with fresh=yes."
            )
        elif context.preferred_sandbox not in (None, environment.sandbox):
            missing.append(
                f"This execution's runs are made in {environment.sandbox}. To run them all again "
                f"in {context.preferred_sandbox}, use `sandbox: auto` and add fresh=yes."
            )
        else:
            context.sandbox()
    except RefusedError as error:
        missing.append(str(error))
    return list(dict.fromkeys(missing))


def _shared_key(context: Context, models: Models, wanted: Sequence[str]) -> Iterator[str]:
    """Yield a problem if the agents would send `provider.key_variable` to different servers."""
    campaign, spec = context.campaign, context.campaign.spec
    # Finished models count too: the key is probably that of their provider.
    sharing = [m for m in models_of(spec) if not spec.provider_name(m) and not is_free(m)]
    if not spec.provider.key_variable or set(sharing).isdisjoint(wanted):
        return
    servers: dict[str, str] = {}
    for model in sharing:
        with suppress(RefusedError):
            if provider := models.provider(model):
                servers.setdefault(urlsplit(provider.url).netloc, model)
    if len(servers) > 1:
        model = list(servers.values())[-1]
        yield (
            f"{locate(campaign.workspace, campaign.name, 'provider', 'key_variable')}: the key in "
            f"{spec.provider.key_variable} would be sent to {' and '.join(servers)}. "
            f"{_own_provider(spec, model, api_of(spec, context.for_model(model).agent, model))}"
        )


def _own_provider(spec: CampaignSpec, model: str, api: str | None) -> str:
    """Say how to give one agent's model another provider than the other agents have."""
    prefix = model.removesuffix(without_agent(model))
    return (
        f"To give {model} a provider of its own, add `providers: {{NAME: {{api: {api}}}}}` and "
        f"write it as {prefix}NAME/{spec.id_of(model)}."
    )


def _price_problems(context: Context, models: Models, wanted: Sequence[str]) -> Iterator[str]:
    """Yield each model's missing or changed price, without which the cost cap cannot be held."""
    campaign, spec = context.campaign, context.campaign.spec
    for model in wanted:
        if is_free(model):
            continue
        price, pinned = pinned_price(spec, model), context.provisioner.lock.inputs.models[model]
        # With direct access, a `command` agent states its own cost and holds its own cap.
        agent = context.for_model(model).agent
        counts_tokens = agent.api and not agent.holds_cost_cap
        if price is None and (models.is_relayed(model) or counts_tokens):
            yield (
                f"{locate(campaign.workspace, campaign.name, 'models')}: {model} has no price, so "
                "nothing could hold a run to the cost cap. Add its rates, in USD per million "
                f"tokens: `prices: {{{without_agent(model)}: {{input: ..., output: ..., "
                "cache_read: ..., cache_write: ...}}`."
            )
        elif price != (Price(**json.loads(pinned)) if pinned.startswith("{") else None):
            yield (
                f"The list price of {model} is no longer the one in the lock. No stored run "
                f"changes with it. To accept it: doit pin pins={campaign.name}"
            )


def as_rehearsal(campaign: Campaign, agent: Agent) -> Campaign:
    """Turn a campaign into a free one: each scenario once in each arm, with the scripted model.

    Of a study, only the pilot's scenarios are kept.
    """
    spec = campaign.spec
    names = spec.scenarios[:PILOT_TASKS] if spec.study else spec.scenarios
    is_own_api = is_local(spec.models[0]) and not spec.agents
    api = api_of(spec, agent, spec.models[0]) if is_own_api else spec.provider.api
    prefixes = (model.removesuffix(without_agent(model)) for model in models_of(spec))
    agents = [agent, *(agent_for(each) for each in spec.agents.values())]
    changes = {
        "models": [prefix + SCRIPTED for prefix in dict.fromkeys(prefixes)],
        "scenarios": names,
        "slices": [],
        "repetitions": 1,
        "model_access": "relay",
        "provider": ProviderSpec(api=api),
        # A program of the user's own might reach a paid model by means that we know nothing of.
        "network": spec.network if all(each.api for each in agents) else "none",
        "budget": spec.budget.model_copy(update={"warn": None}),
    }
    scenarios = {name: campaign.scenarios[name] for name in names}
    return replace(campaign, spec=spec.model_copy(update=changes), scenarios=scenarios)


_VERSION = 1
"""The inspection's version. Raise it when it finds more, so that arms are inspected again."""

_INSTALLED = ("node_modules", ".venv", "venv")


def inspections(context: Context, *, everything: bool) -> Iterator[tuple[str, Callable[[], None]]]:
    """Yield a named check for each scenario and arm, which refuses settings or hooks that fail.

    Those that have passed before are skipped. Without `everything`, so are those with no run left
    to make.
    """
    campaign = context.campaign
    if not any(isinstance(each.agent, Inspectable) for each in context.of_each_agent):
        return
    left = (r.cell for r in plan_runs(context, generate=False) if everything or not r.finished)
    cells = {(c.scenario, c.arm, campaign.spec.further_agent(c.model)): c for c in left}
    reported: set[str] = set()
    for place, cell in cells.items():
        own = context.for_model(cell.model)
        if not isinstance(own.agent, Inspectable):
            continue
        arm = campaign.arms[cell.arm]
        if arm.spec.setup:
            # With a network, a set-up may pay for a model. Its runs are inspected after it.
            is_wanted = campaign.spec.network == "none"
        else:
            seed = stripped(campaign.scenarios[cell.scenario].seed, arm)
            entries = {**seed.entries, **(arm.overlay.entries if arm.overlay else {})}
            links = (path for path, entry in entries.items() if entry.kind == "link")
            is_wanted = bool(_own_settings(own, cell, entries)) or any(map(_is_hidden, links))
        if is_wanted and not _passed(context, cell).exists():
            yield f"harness:{'/'.join(filter(None, place))}", partial(_inspect, own, cell, reported)


def problems_after_setup(context: Context, cell: Cell, project: Path) -> list[str]:
    """List the settings and hooks from an arm's set-up that the agent would fail to load."""
    if not (isinstance(context.agent, Inspectable) and context.campaign.arms[cell.arm].spec.setup):
        return []
    own, passed = _own_settings(context, cell, _paths(project), project), _passed(context, cell)
    if not own or (passed.exists() and passed.read_text() == _fingerprint(project, own)):
        return []
    with context.scratch(made=False) as copy:
        shutil.copytree(project, copy, symlinks=True, ignore=_special_files)
        return _problems(context, context.agent, cell, copy, own)


def with_dead_hooks(context: Context, cell: Cell, attempt: Attempt, report: Report) -> Report:
    """Add to a report the hooks that failed for a missing program, unless the agent removed it."""
    agent = context.agent
    if not (report.missing_for_hooks and isinstance(agent, Inspectable)):
        return report
    run = next(run for run in list(context.execution.runs.values()) if attempt in run.attempts)
    with context.scratch() as project:
        context.execution.snapshots.restore(run.snapshots[0].tree, project)
        paths = _paths(project)
        own = _own_settings(context, cell, paths, project)
        sources = [source_of(project, hook) for hook in agent.hooks(project) if hook.file in own]
        present = {PurePosixPath(part).stem for path in paths for part in path.split("/")}
        with _trial(context, cell, project, paths) as trial:
            dead = [
                f"a hook could not start ({line})"
                for program, line in report.missing_for_hooks.items()
                if any(relies_on(source, program) for source in sources)
                and PurePosixPath(program).stem not in present
                and not set(program.split("/")) & set(_INSTALLED)
                and trial.run(Launch(["sh", "-c", 'command -v "$0"', program], {}, b"")).exit_code
            ]
    return replace(report, not_loaded=[*report.not_loaded, *dead])


def _inspect(context: Context, cell: Cell, reported: set[str]) -> None:
    agent, campaign = context.agent, context.campaign
    scenario, arm = campaign.scenarios[cell.scenario], campaign.arms[cell.arm]
    assert isinstance(agent, Inspectable)
    with context.scratch() as project:
        lay_out(context, scenario, arm, project)
        if arm.spec.setup:
            end, _ = run_setup(context, context.scoring_sandbox(), scenario, arm, project)
            context.check_stop()
            if end.outcome != "completed":
                raise RefusedError(f"{end.detail}\nFix arms/{arm.name}, then: doit pin")
        own = _own_settings(context, cell, _paths(project), project)
        fingerprint = _fingerprint(project, own)
        problems = _problems(context, agent, cell, project, own) if own else []
    context.check_stop()
    if not problems:
        (note := _passed(context, cell)).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(note, fingerprint.encode(), durable=False)
        return
    # An arm's problem is in every scenario, and in each ablation of the arm. It is named once.
    with context.exclusively("harness problems"):
        problems = [problem for problem in problems if problem not in reported]
        reported.update(problems)
    if problems:
        heading = f"On {cell.scenario}, the arm {cell.arm} would run without a part of its harness:"
        fix = f"Nothing was run. Fix arms/{arm.copy_of or arm.name}, then: doit pin"
        raise RefusedError(listing(heading, problems, fix))


def _problems(
    context: Context, agent: Inspectable, cell: Cell, project: Path, own: Sequence[str]
) -> list[str]:
    hooks = [hook for hook in agent.hooks(project) if hook.file in own]
    with _trial(context, cell, project, _paths(project)) as trial:
        found = [*agent.dropped(trial), *dead_hooks(trial, hooks)]
    return list(dict.fromkeys(str(problem) for problem in found if problem.file in own))


@contextmanager
def _trial(context: Context, cell: Cell, project: Path, paths: Sequence[str]) -> Iterator[Trial]:
    spec = context.campaign.spec
    with context.scratch() as home, context.scratch() as streams:

        def run(launch: Launch, seconds: float = START_SECONDS) -> Output:
            command = agent_command(context, cell, launch, project, home)
            command = replace(command, timeout_seconds=seconds, grace_seconds=0.5)
            ended = capture(context.scoring_sandbox(), command, context.stop.is_set)
            output = Output(streams / "stdout", streams / "stderr", ended.exit.code)
            output.stdout.write_bytes(ended.stdout.encode())
            output.stderr.write_bytes(ended.stderr.encode())
            return output

        # Without a key, an agent loads the project and then stops, before it calls anything.
        access = ModelAccess(context.agent.api or "anthropic", MODEL_URL, "", "")
        model, network = context.agent.scripted_as, spec.network == "open"
        session = Session(spec.agent, model, 1, "Hello.", home, access, 1, network=network)
        yield Trial(session, project, paths, run)


def _own_settings(
    context: Context, cell: Cell, paths: Iterable[str], project: Path | None = None
) -> list[str]:
    """List the agent's settings files among `paths`, except those that all arms share."""
    assert isinstance(context.agent, Inspectable)
    campaign, is_settings = context.campaign, matcher(context.agent.settings_files)
    seed = campaign.scenarios[cell.scenario].seed
    strips = [matcher(campaign.arms[name].spec.strips) for name in campaign.spec.arms]

    def is_shared(path: str) -> bool:
        if not (seed.root / path).exists() or any(strip(path) for strip in strips):
            return False
        return project is None or project_text(project, path) == project_text(seed.root, path)

    found = (path for path in paths if _is_hidden(path) and is_settings(path))
    return sorted(path for path in found if not is_shared(path))


def _is_hidden(path: str) -> bool:
    return path.startswith(".")


def _paths(project: Path, below: Path | None = None) -> list[str]:
    """List the project's files, except git's and those of installed packages.

    A link such as .claude is entered if it stays in the project. Links behind it are not.
    """
    paths = []
    for folder, folders, files in os.walk(below or project):
        folders[:] = [name for name in folders if name not in (".git", *_INSTALLED)]
        prefix = f"{folder}/".removeprefix(f"{project}/")
        paths += [prefix + name for name in files]
        for name in () if below else folders:
            link = Path(folder, name)
            is_linked = _is_hidden(prefix + name) and link.is_symlink()
            if is_linked and link.resolve().is_relative_to(project.resolve()):
                paths += _paths(project, link)
    return paths


def _special_files(folder: str, names: list[str]) -> list[str]:
    paths = (Path(folder, name) for name in names)
    return [p.name for p in paths if not (p.is_symlink() or p.is_dir() or p.is_file())]


def _fingerprint(project: Path, settings: Sequence[str]) -> str:
    return digest({path: project_text(project, path) for path in settings})


def _passed(context: Context, cell: Cell) -> Path:
    """Return the path of the note that an arm passed inspection, which holds its settings' hash."""
    pins = run_pins(context, cell, None)
    return context.outputs.folder / ".work" / "inspected" / digest([_VERSION, cell.arm, pins])
