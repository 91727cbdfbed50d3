"""pins/NAME.yaml: everything that can change a result.

Models that run on the user's own hardware, and so cost nothing.

The keys with which a campaign fits itself to its budget: `study` and `ablation`.
"""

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

Stage = Literal["pilot", "comparison", "ablation"]

PILOT_TASKS = 2
"""Two scenarios never give a verdict, so a pilot can show nothing but its price."""


class StudySpec(Strict):
    """A campaign that `pinbench study` grows in stages."""

    stage: Stage
    tasks: list[Name] = Field(min_length=1)
    """All the scenarios that it may grow to, in the order that they are taken."""


class AblationSpec(Strict):
    """Which parts `ablate` leaves out."""

    leave_out: list[Name] = Field(default_factory=list)
    """A part or a group for each derived arm. By default, as many as the budget can tell apart."""
    skip: list[Name] = Field(default_factory=list)
    """Parts that the budget's choice passes over."""
    run_cost_usd: float | None = Field(default=None, gt=0)
    """What a run is expected to cost, for that choice. By default, the cap."""


class Choice(Strict):
    """What each derived arm leaves out. The lock keeps it, so that it cannot shift."""

    arm: str
    units: dict[str, list[str]]
    """The parts that go together, under the name of the part or the group."""
    why: str

    def arm_without(self, unit: str) -> str:
        """The derived arm's name."""
        return f"{self.arm}-without-{unit}"


LOCAL = "local:"
"""A model that is written local:NAME is the entry NAME of the campaign's `local`."""

_CONVERTER = {"gguf": "0.19.0"}


def is_local(model: str) -> bool:
    return model.startswith(LOCAL)


class LocalModel(Strict):
    """Weights that pinbench serves with llama.cpp, or the address of your own server."""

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
        """The kits of the server and of the weights, by role. Your own server needs none."""
        if self.url:
            return {}
        weights = Weights(hub=self.hub, revision=self.revision, file=self.file)
        return {
            f"server/{name}": KitRequest(conda={"llama.cpp": self.llama_cpp}),
            f"model/{name}": KitRequest(weights=weights, pypi={} if self.file else _CONVERTER),
        }


SCRIPTED = "scripted"
"""The one model that is known to cost nothing."""

Api = Literal["anthropic", "openai"]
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
    """Behind a provider's name too, which then only chooses the API that it speaks."""
    return model.rpartition("/")[2] == SCRIPTED


def is_free(model: str) -> bool:
    """Whether nobody can be billed for this model's runs."""
    return is_scripted(model) or is_local(model)


class AgentSpec(Strict):
    """The agent, which is the same in every arm."""

    kind: Name
    """`claude-code`, `command`, or another agent that pinbench or a plugin offers."""
    version: str = Field(min_length=1)
    """The package's version. For `command`, a label of your choice."""
    files: Inside | None = None
    """A folder of the workspace, mounted read-only at /opt/agent. For `command`."""
    run: Argv | None = None
    """What to start in /workspace. For `command`."""
    manual_name: ProjectFile | None = None
    """Where the arm's manual is written. By default, the file that the agent reads first."""
    effort: str | None = None
    """The reasoning effort, in the agent's own words."""
    max_turns: int | None = Field(default=None, ge=1)
    """The replies of the model that one step may take."""
    disallowed_tools: list[str] = Field(default_factory=list)
    """Tools that the agent may not use, by its own names for them."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """More variables for the agent, such as inference settings. They are stored: no secrets."""


class ProviderSpec(Strict):
    """Where model traffic goes. The defaults follow from the agent."""

    api: Api | None = None
    url: ProviderUrl | None = None
    """An http(s) address, with no credentials, query or fragment."""
    key_variable: Variable | None = None
    """The variable of your environment that holds the key."""


class LongContext(Strict):
    """Dearer rates for the whole of a call with much input."""

    above: int = Field(gt=0)
    """Input tokens, cached ones included."""
    input_factor: float = Field(ge=1)
    """Applies to the cache's rates too."""
    output_factor: float = Field(ge=1)


class Price(Strict):
    """USD per million tokens."""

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
    """The spending that draws a warning. At most the ceiling."""
    ceiling: float = Field(gt=0)


class Slice(Strict):
    """A second model on some of the scenarios and arms."""

    model: Model
    scenarios: list[Name] = Field(min_length=1)
    arms: list[Name] = Field(min_length=1)
    repetitions: Repetitions = 1


class StandardSuite(Strict):
    """What a leaderboard says of the suite that its scenarios came from."""

    name: Name
    notice: str | None = None
    """What every reader of the results must be told."""
    skipped: dict[str, str] = Field(default_factory=dict)
    """Each task that could not be run here, with the reason."""


class CampaignSpec(Strict):
    """A campaign: one agent does the same scenarios in each arm."""

    format: Literal[1]
    agent: AgentSpec
    models: list[Model] = Field(min_length=1)
    """Each is its own comparison. Any but `scripted` and `local:NAME` may cost money."""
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
    """One number, or one for each scenario."""
    checks: list[ProjectRule] = Field(default_factory=list)
    """Rules of your project, which every scenario gets besides its own checks."""
    commands_not_needed: list[str] = Field(default_factory=list)
    """Commands that a harness prescribes and that no task needs, such as `fly deploy`."""
    order_seed: int = 0
    """Decides the order of the runs."""
    rules: Literal["v1", "v2"] = "v2"
    """The rules of scoring and analysis. Changing them starts no agent."""
    primary: ComparedMetric | None = None
    """The metric that decides. By default, the first of each scenario's category."""
    margins: dict[ComparedMetric, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """Arms this close are equivalent: 0.05 is 5 points of a share, or 5% of a cost."""
    wanted_effect: float = Field(default=WANTED_EFFECT, ge=0.001, lt=1)
    """The gain in the pass rate that `plan` works out a size and a cost for."""
    second_baseline: bool = False
    """Run the baseline again as an arm of its own, to show the campaign's noise."""
    ablate: Name | None = None
    """A harness among `arms`. Arms are added that each leave out one of its parts, or a group."""
    ablation: AblationSpec = AblationSpec()
    study: StudySpec | None = None
    approver: Literal["v1", "v2"] = "v2"
    """The fixed policy that answers an agent which stops to ask."""
    sandbox: Literal["auto", "bubblewrap", "docker"] = "auto"
    image: Image | None = None
    """A Docker image of your own. The lock holds its digest."""
    cpus: float | None = Field(default=None, gt=0)
    """Needs `sandbox: docker`."""
    memory_mb: int | None = Field(default=None, ge=64)
    """Needs `sandbox: docker`."""
    toolchain: dict[CondaName, Version] = Field(default_factory=dict)
    """conda-forge packages to add to the toolchain, or other versions of its own."""
    network: Literal["none", "open"] = "none"
    """All traffic but the model's."""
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

    def provider_name(self, model: str) -> str | None:
        """The entry of `providers` that serves a model. None if `provider` does."""
        name, _, rest = model.partition("/")
        return name if rest and name in self.providers else None

    def provider_for(self, model: str) -> ProviderSpec:
        name = self.provider_name(model)
        return self.providers[name] if name else self.provider

    def id_of(self, model: str) -> str:
        """The name that its provider knows it by."""
        if is_local(model):
            return model.removeprefix(LOCAL)
        return model.partition("/")[2] if self.provider_name(model) else model

    def repetitions_of(self, scenario: str) -> int:
        """How often each arm does this scenario."""
        return self.repetitions if isinstance(self.repetitions, int) else self.repetitions[scenario]
