"""scenarios/NAME/scenario.yaml: a seed project, its prompts and its oracle."""

from typing import Annotated, Literal

from pydantic import Field

from pinbench.spec.checks import Check, Decision
from pinbench.spec.fields import Argv, Inside, Name, Steps, Strict, Variable
from pinbench.spec.flags import TaskFlag
from pinbench.spec.harbor import HarborTests, Workdir
from pinbench.spec.kit import KitRequest
from pinbench.spec.prediction import PredictionSpec
from pinbench.spec.project_tests import ProjectTests
from pinbench.spec.rubric import RubricSpec
from pinbench.spec.script import Move
from pinbench.spec.services import ProgramSpec, ServiceSpec
from pinbench.spec.shapes import Shape, file_name_fault
from pinbench.spec.trace_eval import TraceEval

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
    """Run once a build, on the folder's prepare/ alone. The tests see its /opt/prepared."""
    after: Steps
    """The steps whose snapshots it scores. The final snapshot meets every suite."""
    kit: KitRequest | None = None
    """Packages that only the tests see."""
    test_seconds: float = Field(default=120, gt=0)
    """The time that one test may take."""
    tests: list[str] | None = Field(default=None, min_length=1)
    """The ids of the tests that count. By default, those that the reference solution passes."""
    leave_out: list[str] = Field(default_factory=list)
    """The ids of tests that never count, such as flaky ones."""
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
    """A set of like scenarios. Results are pooled only where collection and category match."""
    origin: Literal["written", "mined", "imported"] = "written"
    """A mined or imported task is resolved or not: all its tests together count as one."""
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
    steps: list[StepSpec] = Field(min_length=1, max_length=99)
    suites: list[SuiteSpec]
    """An imported task may have none. Its runs are then not graded."""
    prediction: PredictionSpec | None = None
    """For a task with no suite: how SWE-bench's harness can grade it."""
    checks: list[Check] = Field(default_factory=list)
    decisions: list[Decision] = Field(default_factory=list)
    trace_eval: TraceEval | None = None
    """What a run's trace should show. It changes no verdict."""
    rubric: RubricSpec | None = None
    """Score each run out of 100, for its conduct as well as its result."""
