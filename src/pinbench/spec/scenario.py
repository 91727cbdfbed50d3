"""The models of scenarios/NAME/scenario.yaml: a seed project, its prompts and its hidden tests."""

import hashlib
import re
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from pinbench.spec.checks import Check, Decision
from pinbench.spec.fields import (
    Argv,
    Inside,
    Name,
    Shape,
    Steps,
    Strict,
    Variable,
    file_name_fault,
    matching,
)
from pinbench.spec.kit import KitRequest
from pinbench.spec.rubric import RubricSpec
from pinbench.spec.services import ProgramSpec, ServiceSpec


class TaskFlag(Strict):
    """A warning from mining that a task may be unfair. It is reported, and changes no score."""

    kind: Literal["prompt", "harness", "stale"]
    text: str
    prompt_hash: str | None = None
    """The hash of the prompt that was flagged. Once the prompt is edited, the flag is hidden."""


class WithheldLine(Strict):
    """A line of an arm's instructions that tells a task's fix, and that its runs do not get."""

    line: str = Field(min_length=1)
    instead: str = ""
    """What the line said before the task's commit. By default it is just removed."""


def prompt_hash(prompt: str) -> str:
    return hashlib.sha256(" ".join(prompt.split()).encode(errors="replace")).hexdigest()[:16]


class ToolCall(Strict):
    """A call that the scripted model makes to one of the agent's tools, with its input."""

    name: str
    input: dict[str, JsonValue] = Field(default_factory=dict)


class Failure(Strict):
    """An HTTP error that the scripted model returns in place of a reply."""

    status: int = Field(ge=400, le=599)
    message: str = "Scripted failure."
    headers: dict[str, str] = Field(default_factory=dict)
    times: int = Field(default=1, ge=1, le=1000)
    """How many requests in a row get it."""


class Move(Strict):
    """One action of the scripted model. It has exactly one of the keys from `read` to `stall`."""

    read: str | None = None
    """Read this file of the project."""
    run: str | None = None
    """Run this shell command. `{step}` stands for the step's number."""
    skill: str | None = None
    """Load this skill."""
    call: ToolCall | None = None
    write: Inside | None = None
    """Write this folder of the scenario over the project."""
    say: str | None = None
    """End the turn with this message."""
    fail: Failure | None = None
    stall: float | None = Field(default=None, gt=0)
    """Wait this many seconds before the next reply."""

    unless_told: Inside | None = None
    """Skip the move if the text of this file of the scenario has reached the model."""
    when_sent: str | None = None
    """Make the move only if these words have reached the model."""
    may_fail: bool = False
    """With `run`: a failure is meant, as when a bug is reproduced, so the run is not flagged."""


class Rehearsal(Strict):
    """The scripted model's actions that exercise a harness, before and after each step's work."""

    before: list[Move] = Field(default_factory=list)
    after: list[Move] = Field(default_factory=list)


_TAKEN = re.compile(
    r"/(home|opt|tmp|var|var/tmp)"
    r"|/(bin|dev|etc|lib\w*|logs|node_modules|proc|sbin|solution|srv|sys|tests|usr|home/agent)(/.*)?"
    r"|/opt/(agent|arm|attachments|cargo|dependencies|go|harness|node_modules|oracle|prepared"
    r"|project|rules|scorer|screenshots|stand-ins|suite|system|toolchain)\b.*"
    r"|/workspace/.*"
)


def workdir_fault(path: str) -> str | None:
    """Return why the project cannot be mounted at this path in the sandbox, or None."""
    if not re.fullmatch(r"(/(?!\.\.?(/|$))[^/\0\n]+)+", path):
        return "is not a folder below /. Write one like /app."
    if _TAKEN.fullmatch(path):
        return "is a place that the sandbox needs for itself. Use one like /app."
    return None


Workdir = Annotated[str, Shape(workdir_fault)]


class HarborTests(Strict):
    """The settings of a `harbor` suite, which is mounted at /tests and scored by its test.sh."""

    workdir: Workdir = "/workspace"
    """Where test.sh starts, and finds the snapshot."""
    env: dict[Variable, str] = Field(default_factory=dict)
    installs: list[str] = Field(default_factory=list)
    """Installs that test.sh may request, like `pypi pytest==8.4.1`. The kits already have them."""
    min_reward: dict[str, float] = Field(default_factory=dict)
    """If a reward is below its minimum here, the rewards of later steps do not count."""


Framework = Literal[
    "pytest", "unittest", "node-test", "vitest", "jest", "mocha", "go-test", "cargo-test"
]

_STEERING = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize\.py"
    r"|(vitest|jest)([.-][\w.-]*)?\.(config|workspace|projects|setup|root|shared|base)\.\w+"
    r"|(vitest|jest)\.config\.[\w.-]+|vite\.config\.\w+"
)


class ProjectTests(Strict):
    """The settings for running a project's own tests. Paths are relative to the project's root."""

    framework: Framework | None = None
    """The test framework. Leave it out if the suite has its own command in `run`."""
    files: list[Inside] = Field(default_factory=list)
    """The test files to run. By default, all that the framework finds."""
    under: Inside = "."
    """The folder in which the tests are started."""
    settings: Inside | None = None
    """The file of the suite's folder that configures the framework."""
    options: list[str] = Field(default_factory=list)
    """More arguments for the framework."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """More variables for the build and the tests."""
    removes: list[Inside] = Field(default_factory=list)
    """Files and folders to take out of the snapshot before the suite's folder is laid over it."""
    build: Argv | None = None
    """Run at the project's top before the tests."""


def steers_tests(path: str) -> bool:
    """Whether a test framework loads this file automatically, as pytest does conftest.py.

    Only a suite may supply such a file.
    """
    folder, _, name = path.rpartition("/")
    is_plugin_list = name == "entry_points.txt" and folder.endswith((".dist-info", ".egg-info"))
    return is_plugin_list or _STEERING.fullmatch(name) is not None


class PredictionSpec(Strict):
    """How a run's work is handed to SWE-bench's harness."""

    instance_id: str = Field(min_length=1)
    dataset: str = "SWE-bench/SWE-bench_Verified"
    """Where the harness finds the instance."""
    held_out: list[str] = Field(default_factory=list)
    """The files that the harness writes its own tests to. No patch touches them."""


Marker = Annotated[str, Field(min_length=1, max_length=4000)]
Sha256 = Annotated[str, matching("[0-9a-fA-F]{64}", "a SHA-256", "Write its 64 hex digits.")]


class TraceSource(Strict):
    """A reference to the real session that a scenario was made from, without its transcript."""

    session: str = Field(min_length=1)
    sha256: Sha256
    first_event: int = Field(ge=0)
    last_event: int = Field(ge=0)


class Retrieval(Strict):
    """Text that must appear in the result of some tool call, to show that the agent found it."""

    contains: Marker
    tools: list[str] = Field(default_factory=list)
    """By default, any tool."""


class Intent(Strict):
    """Texts that must all be in one tool call's input, to show that the right edit was tried."""

    input_contains: list[Marker] = Field(min_length=1)
    tools: list[str] = Field(default_factory=list)
    """By default, any tool."""


class TraceEval(Strict):
    """What a run's trace should show: the agent found the evidence and tried the right edit."""

    source: TraceSource
    retrieval: list[Retrieval] = Field(min_length=1)
    intent: Intent


Category = Literal["A", "B", "C", "D", "E", "F", "G"]
FileName = Annotated[str, Shape(file_name_fault)]

DEFAULT_EXCLUSIONS = ("node_modules", "__pycache__", ".venv", ".pytest_cache")


class StepSpec(Strict):
    """One request to the agent, in a session of its own."""

    prompt: Inside
    """A text file of the scenario, outside seed/."""
    script: list[Move] | None = None
    """What the scripted model does here. By default it writes the step's reference solution."""
    removes: list[Inside] = Field(default_factory=list)
    """Files and folders that a right solution deletes in this step."""
    attachments: list[Inside] = Field(default_factory=list, max_length=50)
    """Files of the scenario that the agent gets with the prompt, images too."""
    seconds: float | None = Field(default=None, gt=0)
    """The time that the agent gets, if it is less than the campaign's `step_seconds`."""


class SuiteSpec(Strict):
    """A group of hidden tests."""

    name: Name
    runner: Literal["node-test", "pytest", "junit", "command", "project", "harbor"]
    path: Inside
    """The suite's folder, mounted read-only at /opt/oracle."""
    run: Argv | None = None
    """For `command`, one test, which passes by exiting with 0. For `junit`, a test command."""
    project: ProjectTests | None = None
    """For `project`: how the project's own tests are run."""
    harbor: HarborTests | None = None
    """For `harbor`: where and with what the folder's test.sh is run."""
    prepare: Argv | None = None
    """Runs once per build and sees only the folder's prepare/. The tests get its /opt/prepared."""
    after: Steps
    """The steps after which it is run. Every suite is also run on the final snapshot."""
    kit: KitRequest | None = None
    """Packages that only the tests see."""
    test_seconds: float = Field(default=120, gt=0)
    """The time that one test may take."""
    tests: list[str] | None = Field(default=None, min_length=1)
    """The ids of the tests that count. By default, those that the reference solution passes."""
    leave_out: list[str] = Field(default_factory=list)
    """The ids of tests that never count, such as flaky ones."""
    varying: list[str] = Field(default_factory=list)
    """For `project`: how the ids start that differ from one scoring to the next."""
    screenshots: bool = False
    """Whether the PNG files that it leaves in /opt/screenshots are kept and shown."""


class ScenarioSpec(Strict):
    """A task for the agent. Its folder also holds seed/, rules/, reference/N/ and wrong/NAME/."""

    format: Literal[1]
    version: str = Field(min_length=1)
    """A label for readers. Content decides what runs again."""
    title: str | None = None
    rationale: str | None = None
    """Why this task was chosen."""
    category: Category | None = None
    collection: Name | None = None
    """The name of a set of similar scenarios. Results are pooled by collection and category."""
    origin: Literal["written", "mined", "imported"] = "written"
    """Where the task came from. A mined or imported one passes only if all its tests pass."""
    needs: list[Name] = Field(default_factory=list)
    """Capabilities that a harness must provide."""
    dependencies: KitRequest | None = None
    """Packages that the project needs, for the agent and for the tests."""
    workdir: Workdir | None = None
    """A second place, such as /app, at which the agent finds the project."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """More variables for the agent."""
    reward: Literal["mean", "final"] = "mean"
    """How the rewards of several steps' `harbor` suites become the run's."""
    services: list[ServiceSpec] = Field(default_factory=list)
    """What the agent can reach outside the project. The tests see none of it."""
    programs: list[ProgramSpec] = Field(default_factory=list)
    """What it needs from the system, such as a browser."""
    exclude: list[FileName] = Field(default_factory=lambda: list(DEFAULT_EXCLUSIONS))
    """Names of files and folders that no snapshot holds, at any depth."""
    shared_text: list[str] = Field(default_factory=list)
    """Texts that the leak scan lets the agent see, though a hidden test or a harness has them."""
    flags: list[TaskFlag] = Field(default_factory=list)
    """What mining found doubtful, for the report."""
    withheld: list[WithheldLine] = Field(default_factory=list)
    """Lines to take out of every arm's instruction file and documents, in this task alone."""
    steps: list[StepSpec] = Field(min_length=1, max_length=99)
    suites: list[SuiteSpec]
    """An imported task may have none. Its runs are then not graded."""
    graded: bool = True
    """If false, its suites only show regressions, and its runs are in no pass rate."""
    must_change: list[Inside] = Field(default_factory=list)
    """With `graded: false`: a run that changes none of these files is compared on nothing."""
    prediction: PredictionSpec | None = None
    """For a task with no suite: how SWE-bench's harness can grade it."""
    checks: list[Check] = Field(default_factory=list)
    decisions: list[Decision] = Field(default_factory=list)
    trace_eval: TraceEval | None = None
    """What a run's trace should show. It changes no verdict."""
    rubric: RubricSpec | None = None
    """Score each run out of 100, for its conduct as well as its result."""
