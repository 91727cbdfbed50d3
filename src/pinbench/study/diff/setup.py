"""`pinbench init .pinbench --from-repo .`: writing the settings folder that a team commits."""

import math
from collections.abc import Callable
from pathlib import Path

from pinbench.drafts.draft import as_yaml, read_valid, with_keys
from pinbench.drafts.repository import SETTINGS_FOLDER, Repository
from pinbench.errors import PinbenchError, RefusedError, count
from pinbench.harness.items import Pricing
from pinbench.harness.rules import data_folder
from pinbench.mining.fairness import Outcome
from pinbench.mining.mine import mine_commits
from pinbench.mining.validation import KnownTask
from pinbench.spec.campaign import AgentSpec, Caps
from pinbench.spec.read_scenario import BOOK
from pinbench.spec.rules_file import RULES, rules_text
from pinbench.spec.scenario import ScenarioSpec
from pinbench.store.records import write_atomically
from pinbench.store.usage import Part
from pinbench.study.diff.changes import Side
from pinbench.study.diff.comparing import opened
from pinbench.study.diff.remote import START_RECORD
from pinbench.study.diff.settings import (
    PINS,
    SETTINGS,
    TASKS_IN_A_DIFF,
    TESTS,
    DiffSettings,
    MinedTests,
    SettingsFolder,
)
from pinbench.study.diff.workspace import KNOWN_KITS, HarnessArm, tools_for
from pinbench.study.from_repo import Wishes, agents_of, budget_of
from pinbench.study.rules import ask_for_commits

_TASKS_TO_CHOOSE_FROM = 20
_FEWEST_TASKS = 8
_DIFFS_IN_30_DAYS = 5
_HIGHEST_CAP_USD = 5
_LARGEST_RUN = 1 / 8
"""The share of a comparison's budget that one run may take."""

_HEADING = """\
# The settings of `pinbench diff`. A pull request is checked with those of its base.
# `budget` is for one comparison, and `ceiling_30_days` for all that share a remote.
"""


class SettingsWritten(Part):
    """The result of making the settings folder."""

    folder: str
    settings: DiffSettings
    next_steps: list[str]


def init_settings(
    folder: Path, path: Path, wishes: Wishes, say: Callable[[str], None]
) -> SettingsWritten:
    """Mine the tasks and write the folder. Called again, it keeps all settings but the tasks."""
    repository = Repository(path)
    if repository.work_tree is None or folder.resolve() != repository.work_tree / SETTINGS_FOLDER:
        raise RefusedError(f"{SETTINGS_FOLDER} belongs in the top folder of {path}. Name it there.")
    if wishes.revision or wishes.tasks == 0:
        raise RefusedError(f"{SETTINGS_FOLDER} takes neither --revision nor --tasks 0. Remove it.")
    if wishes.fill not in (0, Wishes.fill):
        raise RefusedError(f"{SETTINGS_FOLDER} takes only tasks with hidden tests. Remove --fill.")
    if (agents := agents_of(wishes))[1:]:
        raise RefusedError(f"{SETTINGS_FOLDER} is for one agent. Name one with --agent.")
    if wishes.image or wishes.dockerfile:
        raise RefusedError(f"{SETTINGS_FOLDER} takes neither --image nor --dockerfile. Remove it.")
    present = SettingsFolder.read(repository, None)
    if kept := present.settings:
        if wishes != Wishes(last=wishes.last, tasks=wishes.tasks, texts=wishes.texts):
            raise RefusedError(
                f"{SETTINGS_FOLDER}/{SETTINGS} exists, so change the settings there. To mine new "
                "tasks, give no options but --last, --tasks and --texts."
            )
        agent, model, budget, test = present.agent, kept.model, kept.budget, kept.test
        repository.name = kept.tasks[0].rpartition("-")[0]
    else:
        (agent, model), budget, test = agents[0], budget_of(wishes), wishes.test
    today = Side.of(repository, repository.head, agent)
    personal = data_folder(repository.work_tree) / RULES
    decided = present.texts.get(RULES) or (rules_text(personal) if personal.exists() else None)
    rules, arm = today.rules(decided), HarnessArm.of(today, Pricing(model, budget))
    commits = ask_for_commits(today.written, rules.rules.checks)
    with opened(repository, None) as (workspace, _):
        for name, place in ((BOOK, BOOK), (PINS, KNOWN_KITS)):
            if name in present.texts:
                write_atomically(workspace / place, present.texts[name].encode())
        mined = mine_commits(
            repository,
            workspace,
            last=wishes.last,
            test=test,
            most=wishes.tasks or _TASKS_TO_CHOOSE_FROM,
            say=say,
            texts=wishes.texts,
            programs={**arm.programs, **(kept.toolchain if kept else {})},
            provider=tools_for([arm], kept.commands_not_needed if kept else []),
            ends_with_commit=lambda _: commits,
        )
        for line in [*mined.lines(), ""]:
            say(line)
        if not mined.scenarios:
            raise PinbenchError(
                f"No commit became a task, so nothing was written. {mined.why_none()}"
            )
        files = {BOOK: workspace / BOOK, PINS: workspace / KNOWN_KITS}
        texts = {name: file.read_text("utf-8") for name, file in files.items()}
        texts[BOOK] = texts[BOOK].replace(", then run `pinbench pin`", "", 1)
        tasks = {o.scenario: _known(workspace, o) for o in mined.commits if o.scenario}
    tests = MinedTests(test=test, tasks=tasks)
    texts[TESTS] = f"{tests.model_dump_json(indent=1, exclude_defaults=True)}\n"
    doubtful = {o.scenario for o in mined.commits if any(f.kind != "stale" for f in o.flags)}
    found = {
        "tasks": sorted(mined.scenarios, key=doubtful.__contains__),
        "mined_at": repository.head,
        "toolchain": mined.toolchain,
    }
    cap = math.floor(100 * _LARGEST_RUN * budget.ceiling / budget.per_usd) / 100
    settings = kept or DiffSettings(
        format=1,
        agent=AgentSpec(kind=agent.kind, version=agent.version),
        model=model,
        budget=budget,
        ceiling_30_days=_DIFFS_IN_30_DAYS * budget.ceiling,
        caps=Caps(step_seconds=1800, run_cost_usd=max(0.01, min(_HIGHEST_CAP_USD, cap))),
        tasks=mined.scenarios,
        test=test,
    )
    text = with_keys(present.texts.get(SETTINGS) or _HEADING + as_yaml(settings), found)
    for name, content in {**texts, RULES: rules.text(), SETTINGS: text}.items():
        write_atomically(folder / name, content.encode())
    settings = settings.model_copy(update=found)
    for line in (steps := _next_steps(settings)):
        say(line)
    return SettingsWritten(folder=str(folder), settings=settings, next_steps=steps)


def _known(workspace: Path, outcome: Outcome) -> KnownTask:
    path = f"scenarios/{outcome.scenario}/scenario.yaml"
    suites = read_valid(workspace, path, ScenarioSpec, path).value.suites
    return KnownTask(suites, outcome.interface)


def _next_steps(settings: DiffSettings) -> list[str]:
    budget, tasks = settings.budget, min(len(settings.tasks), settings.tasks_in_a_diff)
    runs, cap = 2 * tasks * settings.repetitions, settings.caps.run_cost_usd * budget.per_usd
    # The last pair starts only if it fits with both runs at their cap.
    each = min(cap, (budget.ceiling - 2 * cap) / max(1, runs - 2))
    lines = [
        f"Wrote {SETTINGS_FOLDER}/ with {count(len(settings.tasks), 'task')}. Read its {BOOK}, "
        "and commit the folder.",
        f"A comparison makes up to {count(runs, 'run')}. Its {budget.ceiling:,.2f} "
        f"{budget.currency} pay for all of them if a run costs up to {each:,.2f}.",
    ]
    if tasks < TASKS_IN_A_DIFF:
        finds = "may get no verdict" if tasks < _FEWEST_TASKS else "must change in nearly all"
        lines.append(f"With so few tasks, a rule {finds}. To find more, raise --last or --tasks.")
    return [
        *lines,
        f"  pinbench rules --rules {SETTINGS_FOLDER}/{RULES}   # confirm the proposed checks",
        "  pinbench diff   # after an edit of the harness. It asks before it spends.",
        f"  {START_RECORD}   # once, for the check of pull requests",
    ]
