"""The folder .pinbench/, which a team commits: settings, prompts, confirmed rules and pins."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from pinbench.agents.loading import RepoConventions
from pinbench.agents.registry import repo_agents
from pinbench.drafts.repository import SETTINGS_FOLDER, Repository
from pinbench.errors import RefusedError
from pinbench.mining.validation import KnownTask
from pinbench.spec.campaign import (
    AgentSpec,
    Budget,
    Caps,
    LocalModel,
    Model,
    Price,
    ProviderSpec,
    Repetitions,
)
from pinbench.spec.consistency import check_budget, check_distinct
from pinbench.spec.fields import Strict, matching
from pinbench.spec.kit import CondaName, Version
from pinbench.spec.problems import Located, MistakeError, Problems
from pinbench.spec.read_scenario import BOOK
from pinbench.spec.rules_file import RULES
from pinbench.spec.text import decoded
from pinbench.spec.workspace_files import parse_document

SETTINGS, PINS, TESTS = "settings.yaml", "pins.lock.json", "tests.json"
FILES = (SETTINGS, BOOK, RULES, PINS, TESTS)

TASKS_IN_A_DIFF = 12
"""A rule that goes from always followed to never in so many tasks has p = 0.0005."""

SET_UP = f"pinbench init {SETTINGS_FOLDER} --from-repo . --budget 40"

Task = Annotated[
    str,
    matching(
        r"[A-Za-z0-9][A-Za-z0-9._-]{0,50}-[0-9a-f]{9}",
        "a task",
        "Write a name and nine digits of a commit, like shop-661934c0f.",
    ),
]


class DiffSettings(Strict):
    """The content of .pinbench/settings.yaml. Keys that a campaign has too mean the same."""

    format: Literal[1]
    agent: AgentSpec
    model: Model
    budget: Budget
    """What one comparison of two harnesses may cost."""
    ceiling_30_days: float = Field(gt=0)
    """What all comparisons that share a remote may cost in any 30 days, in the same currency."""
    caps: Caps
    tasks: list[Task] = Field(min_length=1)
    """The tasks to choose from, the preferred ones first."""
    tasks_in_a_diff: int = Field(default=TASKS_IN_A_DIFF, ge=1)
    repetitions: Repetitions = 1
    recent_days: float = Field(default=7, gt=0, le=365)
    """How long a stored run may stand in for a new one."""
    mined_at: str | None = None
    """The commit whose packages a task gets if those of its own day cannot be had."""
    test: str | None = None
    """The command that runs the tests. By default it is detected."""
    toolchain: dict[CondaName, Version] = Field(default_factory=dict)
    commands_not_needed: list[str] = Field(default_factory=list)
    sandbox: Literal["auto", "bubblewrap", "docker"] = "auto"
    provider: ProviderSpec = ProviderSpec()
    prices: dict[Model, Price] = Field(default_factory=dict)
    local: dict[Model, LocalModel] = Field(default_factory=dict)


class MinedTests(BaseModel):
    """.pinbench/tests.json: which tests count in each task, so that every clone has the same."""

    test: str | None
    """The test command that they were mined with."""
    tasks: dict[str, KnownTask]


@dataclass(frozen=True)
class SettingsFolder:
    """The files of .pinbench/, from the work tree or from a commit. There may be none."""

    texts: Mapping[str, str]
    settings: DiffSettings | None

    @classmethod
    def read(cls, repository: Repository, commit: str | None) -> "SettingsFolder":
        """Read the folder of a commit, or with None that of the work tree. Refuse a mistake."""
        problems, texts = Problems(), {}
        for name, content in files_in(repository, commit).items():
            try:
                texts[name] = decoded(content)
            except MistakeError as mistake:
                problems.add(f"{SETTINGS_FOLDER}/{name}", mistake.line, str(mistake))
        settings = None
        if SETTINGS in texts:
            place = Located(problems, f"{SETTINGS_FOLDER}/{SETTINGS}", line=1)
            settings = _checked(parse_document(texts[SETTINGS], DiffSettings, place))
        problems.refuse_if_any(f"The folder {SETTINGS_FOLDER}")
        return cls(texts, settings)

    @property
    def agent(self) -> RepoConventions:
        """How the agent loads a harness. A `command` agent is taken to do it like Claude Code."""
        known = repo_agents()
        return known.get(self.settings.agent.kind if self.settings else "", known["claude-code"])

    @property
    def known_tasks(self) -> Mapping[str, KnownTask]:
        """What `init` found of each task's tests, unless the test command has changed since."""
        if not (self.settings and TESTS in self.texts):
            return {}
        try:
            found = MinedTests.model_validate_json(self.texts[TESTS])
        except ValidationError:
            fix = f"Delete it, or write it again: pinbench init {SETTINGS_FOLDER} --from-repo ."
            raise RefusedError(f"{SETTINGS_FOLDER}/{TESTS} is damaged. {fix}") from None
        return found.tasks if found.test == self.settings.test else {}


def files_in(repository: Repository, commit: str | None) -> dict[str, bytes]:
    """Return the content of the folder's files in a commit, or with None in the work tree."""
    if commit is None and repository.work_tree:
        paths = (Path(repository.work_tree, SETTINGS_FOLDER, name) for name in FILES)
        return {path.name: path.read_bytes() for path in paths if path.is_file()}
    tree = repository.tree(commit or repository.head, with_settings=True)
    files = {name: tree.get(f"{SETTINGS_FOLDER}/{name}") for name in FILES}
    return {name: file.content for name, file in files.items() if file}


def _checked(whole: Located) -> DiffSettings | None:
    check_distinct(whole["tasks"])
    check_budget(whole["budget"])
    settings: DiffSettings | None = whole.value if whole.ok else None
    if settings is None:
        return None
    if len({task.rpartition("-")[0] for task in settings.tasks}) > 1:
        whole["tasks"].complain("must all start with the same name. Keep those of one `init`.")
    if settings.agent.files:
        fix = "Give the whole program under `run`, as in [sh, -c, SCRIPT]."
        whole["agent"]["files"].complain(f"does not reach a comparison. {fix}")
    if settings.ceiling_30_days < settings.budget.ceiling:
        whole["ceiling_30_days"].complain("is below `budget.ceiling`, so nothing fits. Raise it.")
    if 2 * settings.caps.run_cost_usd * settings.budget.per_usd > settings.budget.ceiling:
        whole["caps"]["run_cost_usd"].complain("lets no pair of runs fit the budget. Lower it.")
    return settings
