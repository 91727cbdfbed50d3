"""The models of pins/NAME.yaml, the campaign file: every setting that can change a result."""

import hashlib
import re
from typing import Annotated, Literal

from pydantic import Field

from pinbench.spec.checks import ProjectRule
from pinbench.spec.fields import (
    Argv,
    Inside,
    Name,
    Shape,
    Strict,
    Variable,
    matching,
    project_file_fault,
    provider_url_fault,
)
from pinbench.spec.kit import (
    CondaName,
    GgufFile,
    HubRepository,
    KitRequest,
    Revision,
    Version,
    Weights,
)
from pinbench.spec.recipe import Api as Api
from pinbench.spec.recipe import Recipe

Stage = Literal["pilot", "comparison", "ablation", "trim"]

PILOT_TASKS = 2
"""The number of scenarios in a pilot: too few for a verdict, so it only shows the cost."""


class StudySpec(Strict):
    """The stage and scenarios of a campaign that `pinbench study` enlarges step by step."""

    stage: Stage
    tasks: list[Name] = Field(min_length=1)
    """All the scenarios that the study may use, in the order that they are added."""


class AblationSpec(Strict):
    """The settings that decide which parts of a harness `ablate` leaves out."""

    leave_out: list[Name] = Field(default_factory=list)
    """The parts or groups to leave out, one arm each. By default, all parts are tested at once."""
    skip: list[Name] = Field(default_factory=list)
    """Parts that every run of the mirror design keeps."""
    run_cost_usd: float | None = Field(default=None, gt=0)
    """A run's expected cost. With it, a mirror design that the budget cannot pay for is refused."""


class Choice(Strict):
    """The parts of a harness that each ablation arm leaves out. It is saved in the lock file."""

    arm: str
    units: dict[str, list[str]]
    """The parts that are left out together, by the name of the part or the group."""
    why: str
    halves: dict[str, str] = Field(default_factory=dict)
    """In the mirror design, by scenario: a digit for each unit, 1 if the pair's first run has it.

    Without it, each unit has an arm that leaves it out of the whole.
    """
    seed: int = 0
    """The campaign's `order_seed` when the halves were first dealt."""

    def arm_without(self, unit: str) -> str:
        """Return the name of the arm that leaves out this part or group."""
        return f"{self.arm}-without-{unit}"

    def arms_of(self, scenario: str) -> dict[str, list[str]]:
        """Return the arms that ablation adds to a scenario, each with the parts that it lacks."""
        if not self.halves:
            return {self.arm_without(unit): parts for unit, parts in self.units.items()}
        first, arms = self.halves[scenario], {}
        for half in first, first.translate(str.maketrans("01", "10")):
            units = zip(half, self.units.values(), strict=True)
            arms[f"{self.arm}-half-{half}"] = [p for has, own in units if has == "0" for p in own]
        return arms

    def all_arms(self, scenarios: list[str]) -> dict[str, list[str]]:
        """Return the arms that ablation adds to any of these scenarios, as `arms_of` does."""
        return {arm: parts for each in scenarios for arm, parts in self.arms_of(each).items()}


def is_half(arm: str) -> bool:
    """Whether an arm's name is that of a half in the mirror design."""
    return bool(re.search(r"-half-[01]+$", arm))


ON_AGENT = "::"
"""A model that is written AGENT::MODEL is run by that entry of the campaign's `agents`."""


def agent_in(model: str) -> str | None:
    """Return the name of the agent that is written before a model, if one is."""
    return model.partition(ON_AGENT)[0] if ON_AGENT in model else None


def without_agent(model: str) -> str:
    return model.split(ON_AGENT, 1)[-1]


LOCAL = "local:"
"""A model that is written local:NAME is the entry NAME of the campaign's `local`."""

_CONVERTER = {"gguf": "0.19.0"}


def is_local(model: str) -> bool:
    return without_agent(model).startswith(LOCAL)


class LocalModel(Strict):
    """A local model: weights that pinbench serves with llama.cpp, or your own server's address."""

    hub: HubRepository | None = None
    """A repository on Hugging Face. Without `file`, its safetensors are converted."""
    revision: Revision = "main"
    """A commit, tag or branch of `hub`. The lock holds the commit."""
    file: GgufFile | None = None
    """A GGUF file in `hub`, or else on this machine. A relative path starts at the workspace."""
    context: int = Field(default=8192, ge=256)
    """The tokens that a request and its reply may have together."""
    llama_cpp: Version = "9222"
    """The version of conda-forge's llama.cpp."""
    url: Annotated[str, Shape(provider_url_fault)] | None = None
    """A server that you run yourself, such as Ollama or vLLM. It is sent no key of yours."""

    def kits(self, name: str) -> dict[str, KitRequest]:
        """Return the kits to install for the server and the weights. With `url` there are none."""
        if self.url:
            return {}
        weights = Weights(hub=self.hub, revision=self.revision, file=self.file)
        return {
            f"server/{name}": KitRequest(conda={"llama.cpp": self.llama_cpp}),
            f"model/{name}": KitRequest(weights=weights, pypi={} if self.file else _CONVERTER),
        }


SCRIPTED = "scripted"
"""The name of the built-in fake model, which follows a script and costs nothing."""

SandboxKind = Literal["bubblewrap", "docker"]
_MODEL_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]*$"
Model = Annotated[
    str,
    Field(pattern=_MODEL_PATTERN, max_length=128),
    matching(_MODEL_PATTERN, "a model", "Write the id that the provider's API takes."),
]
Currency = Annotated[str, matching("[A-Z]{3}", "a currency", "Write three capitals, like EUR.")]
Image = Annotated[str, matching(r"\w[\w.:/@-]*", "an image", "Write one like debian:13.")]
ProjectFile = Annotated[str, Field(min_length=1), Shape(project_file_fault)]
ProviderUrl = Annotated[str, Shape(provider_url_fault)]
ComparedMetric = Literal[
    "M-Q1", "M-Q1 hold-out", "M-E1", "M-F1", "M-D3", "M-K1", "M-K1 tokens", "M-K2", "rubric"
]
SHARES = ("M-Q1", "M-Q1 hold-out", "M-F1", "rubric")
WANTED_EFFECT = 0.05
DISK_MB = 10_240
Repetitions = Annotated[int, Field(ge=1, le=10_000)]


def is_scripted(model: str) -> bool:
    """Whether a model is the scripted one, with or without a `PROVIDER/` prefix to pick its API."""
    return without_agent(model).rpartition("/")[2] == SCRIPTED


def is_free(model: str) -> bool:
    """Whether a model costs nothing to run, because it is scripted or local."""
    return is_scripted(model) or is_local(model)


class AgentSpec(Strict):
    """The settings of the coding agent, which are the same in every arm."""

    kind: Name
    """`claude-code`, `command`, or another agent that pinbench or a plugin offers."""
    version: str = Field(min_length=1)
    """The package's version. For `command`, a label of your choice."""
    files: Inside | None = None
    """A folder of the workspace, mounted read-only at /opt/agent. For `command`."""
    run: Argv | None = None
    """The command that starts the agent in /workspace. For `command`."""
    manual_name: ProjectFile | None = None
    """The path for the arm's instruction file. By default, the agent's own, like CLAUDE.md."""
    effort: str | None = None
    """The reasoning effort, as a value that the agent itself accepts."""
    max_turns: int | None = Field(default=None, ge=1)
    """The most model replies that one step may take."""
    disallowed_tools: list[str] = Field(default_factory=list)
    """Tools that the agent may not use, by its own names for them."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """More variables for the agent, such as inference settings. They are stored: no secrets."""
    recipe: Recipe | None = None
    """How to run an agent of your choice that speaks the Agent Client Protocol."""


class ProviderSpec(Strict):
    """The model provider's API, address and key variable. The defaults depend on the agent."""

    api: Api | None = None
    url: ProviderUrl | None = None
    """An http(s) address, with no credentials, query or fragment."""
    key_variable: Variable | None = None
    """The variable of your environment that holds the key."""


class LongContext(Strict):
    """Higher prices that apply to a whole call once its input exceeds a number of tokens."""

    above: int = Field(gt=0)
    """The threshold in input tokens, cached ones included."""
    input_factor: float = Field(ge=1)
    """The multiplier for the input price, and for the cache prices too."""
    output_factor: float = Field(ge=1)


class Price(Strict):
    """A model's prices, in USD per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    cache_write_1h: float | None = Field(default=None, ge=0)
    cache_write_12h: float | None = Field(default=None, ge=0)
    web_search: float | None = Field(default=None, ge=0)
    """USD per thousand searches."""
    long_context: LongContext | None = None
    max_output_tokens: int | None = Field(default=None, gt=0)
    """The model's longest reply. It bounds the cost of a call that is cut off."""

    @property
    def is_free(self) -> bool:
        return not any(rate for _, rate in self if isinstance(rate, float))


class Caps(Strict):
    """Limits on one run."""

    step_seconds: float = Field(default=3600, gt=0)
    """The time that one step may take."""
    step_tokens: int = Field(default=20_000_000, gt=0)
    """The tokens that one step may use."""
    disk_mb: int = Field(default=DISK_MB, gt=0)
    """What one step may add to the project, HOME and /tmp. Past it, the run is a loss."""
    run_cost_usd: float = Field(gt=0)
    """What all the steps of a run may cost together."""


class Budget(Strict):
    """Limits on an execution's spending, in the campaign's currency."""

    currency: Currency = Field(default="USD", pattern=r"^[A-Z]{3}$")
    per_usd: float = Field(default=1, gt=0)
    """How much of the currency one USD buys. Required unless the currency is USD."""
    warn: float | None = Field(default=None, ge=0)
    """The amount spent at which pinbench warns. It may not exceed the ceiling."""
    ceiling: float = Field(gt=0)


class Slice(Strict):
    """An extra model that is run on only some of the campaign's scenarios and arms."""

    model: Model
    scenarios: list[Name] = Field(min_length=1)
    arms: list[Name] = Field(min_length=1)
    repetitions: Repetitions = 1


class StandardSuite(Strict):
    """The public benchmark that the scenarios came from, as the leaderboard describes it."""

    name: Name
    notice: str | None = None
    """A notice that is shown with the results."""
    skipped: dict[str, str] = Field(default_factory=dict)
    """Each task that could not be run here, with the reason."""


class CampaignSpec(Strict):
    """A campaign: each agent and model does the same scenarios in each arm."""

    format: Literal[1]
    agent: AgentSpec
    agents: dict[Name, AgentSpec] = Field(default_factory=dict)
    """Further agents. Each runs the models that are written NAME::MODEL."""
    models: list[Model] = Field(min_length=1)
    """Arms are compared within each model. All but `scripted` and `local:NAME` may cost money."""
    compare: Literal["arms", "models"] = "arms"
    """What varies. With `models` there is one arm, and the models are ranked."""
    labels: dict[Model, Annotated[str, Field(min_length=1, max_length=128)]] = Field(
        default_factory=dict
    )
    """What a leaderboard calls each model."""
    suite: StandardSuite | None = None
    slices: list[Slice] = Field(default_factory=list)
    scenarios: list[Name] = Field(min_length=1)
    arms: list[Name] = Field(min_length=1)
    repetitions: Repetitions | dict[Name, Repetitions] = 1
    """How many times each arm runs a scenario: one number, or one for each scenario."""
    checks: list[ProjectRule] = Field(default_factory=list)
    """Rules of your project, which every scenario gets besides its own checks."""
    checks_from: Inside | None = None
    """A rules file in the workspace, such as rules.yaml, whose checks join those of `checks`."""
    commands_not_needed: list[str] = Field(default_factory=list)
    """Commands that a harness prescribes and that no task needs, such as `fly deploy`."""
    order_seed: int = 0
    """The random seed that decides the order of the runs."""
    rules: Literal["v1", "v2"] = "v2"
    """The rules of scoring and analysis. Changing them starts no agent."""
    primary: ComparedMetric | None = None
    """The metric that decides the verdict. By default, it follows from each scenario's category."""
    margins: dict[ComparedMetric, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """The difference below which arms count as equivalent: 0.05 is 5 points, or 5% of a cost."""
    wanted_effect: float = Field(default=WANTED_EFFECT, ge=0.001, lt=1)
    """The gain in pass rate to detect. `plan` works out the runs and the cost that this needs."""
    stop_early: bool = False
    """Look after half and three quarters of the runs, and stop if every question is decided."""
    second_baseline: bool = False
    """Run the baseline again as an arm of its own, to show the campaign's noise."""
    ablate: Name | None = None
    """A harness among `arms`. Runs are added that leave out some of its parts."""
    ablation: AblationSpec = AblationSpec()
    trim: list[Name] = Field(default_factory=list)
    """Parts of the harness in `ablate`. Two arms are added: without all of these, and the whole."""
    study: StudySpec | None = None
    approver: Literal["v1", "v2"] = "v2"
    """The fixed policy that answers an agent which stops to ask."""
    sandbox: Literal["auto", "bubblewrap", "docker"] = "auto"
    image: Image | None = None
    """A Docker image of your own. The lock holds its digest."""
    cpus: float | None = Field(default=None, gt=0)
    """The CPU limit of each sandbox. Needs `sandbox: docker`."""
    memory_mb: int | None = Field(default=None, ge=64)
    """The memory limit of each sandbox. Needs `sandbox: docker`."""
    toolchain: dict[CondaName, Version] = Field(default_factory=dict)
    """conda-forge packages to add to the toolchain, or other versions of its own."""
    network: Literal["none", "open"] = "none"
    """Whether the agent can reach the network, apart from its calls to the model."""
    model_access: Literal["relay", "direct"] = "relay"
    """`direct` hands the agent your key. It needs `network: open` and a real model."""
    provider: ProviderSpec = ProviderSpec()
    providers: dict[Name, ProviderSpec] = Field(default_factory=dict)
    """A model that is written NAME/ID goes to the provider NAME, and is asked for as ID."""
    local: dict[Model, LocalModel] = Field(default_factory=dict)
    """A model that is written local:NAME runs on your own hardware, and costs nothing."""
    prices: dict[Model, Price] = Field(default_factory=dict)
    caps: Caps
    budget: Budget

    @property
    def trim_arms(self) -> tuple[str, ...]:
        """The names of the candidate and of the whole harness that it runs against, if any.

        They depend on the parts, so that another candidate gets fresh runs of the whole too.
        """
        if not (self.ablate and self.trim):
            return ()
        mark = hashlib.sha256(" ".join(sorted(set(self.trim))).encode()).hexdigest()[:6]
        return f"{self.ablate}-trimmed-{mark}", f"{self.ablate}-whole-{mark}"

    def further_agent(self, model: str) -> str | None:
        """Return the key of `agents` that runs a model, or None if `agent` does."""
        return name if (name := agent_in(model)) in self.agents else None

    def agent_for(self, model: str) -> AgentSpec:
        return self.agents.get(agent_in(model) or "", self.agent)

    def provider_name(self, model: str) -> str | None:
        """Return the key of `providers` that serves a model, or None for the default provider."""
        name, _, rest = without_agent(model).partition("/")
        return name if rest and name in self.providers else None

    def provider_for(self, model: str) -> ProviderSpec:
        name = self.provider_name(model)
        return self.providers[name] if name else self.provider

    def id_of(self, model: str) -> str:
        """Return the model's id at its provider, without a `PROVIDER/` or `local:` prefix."""
        model = without_agent(model)
        if is_local(model):
            return model.removeprefix(LOCAL)
        return model.partition("/")[2] if self.provider_name(model) else model

    def repetitions_of(self, scenario: str) -> int:
        """Return how many times each arm runs this scenario."""
        return self.repetitions if isinstance(self.repetitions, int) else self.repetitions[scenario]
