"""Reading a Harbor task's folder, and refusing tasks that a snapshot of one folder cannot grade."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from pinbench.errors import RefusedError
from pinbench.scoring.runners.harbor import MAIN
from pinbench.spec.fields import Variable, matcher
from pinbench.spec.folder import Folder, read_folder
from pinbench.spec.problems import MistakeError
from pinbench.spec.text import MAX_TEXT_BYTES, check_spelling, decoded, in_words, read_text
from pinbench.spec.workspace_files import first_line, script_mistake

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_SETTINGS_BYTES = 256 * 2**10
COMPOSE = "environment/docker-compose.yaml"

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class UnfitError(RefusedError):
    """A Harbor task cannot be imported. The message says why."""


class _Table(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _spelt_right(cls, given: object) -> object:
        check_spelling(given, cls.model_fields)
        return given


class _Agent(_Table):
    timeout_sec: Seconds | None = None


class _Verifier(_Table):
    timeout_sec: Seconds | None = None
    env: dict[Variable, str] = {}
    environment_mode: str | None = None
    environment: object = None
    collect: object = None


class _Environment(_Table):
    docker_image: str | None = None
    workdir: str | None = None
    env: dict[Variable, str] = {}
    os: str = "linux"
    gpus: int | None = None
    tpu: object = None
    mcp_servers: object = None
    skills_dir: object = None
    healthcheck: object = None
    build_timeout_sec: Seconds = 600


class _Solution(_Table):
    env: dict[Variable, str] = {}


class _Step(_Table):
    name: str = Field(pattern=r"^[^/\\.][^/\\]*$")
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    min_reward: float | dict[str, float] | None = None
    healthcheck: object = None


class _Package(_Table):
    name: str | None = None
    version: str | None = None


class Settings(_Table):
    """The content of task.toml. As in Harbor, other keys (such as resource sizes) are ignored."""

    task: _Package = _Package()
    agent: _Agent = _Agent()
    verifier: _Verifier = _Verifier()
    environment: _Environment = _Environment()
    solution: _Solution = _Solution()
    steps: list[_Step] = Field(default=[], max_length=99)
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"


@dataclass(frozen=True)
class Step:
    """One step of a Harbor task: its prompt, tests and solution. Most tasks have only one."""

    prompt: str
    tests: tuple[Folder, ...]
    """The folders of tests, each to be copied over the one before."""
    solution: Folder | None
    agent_seconds: float | None
    test_seconds: float
    test_env: Mapping[str, str]
    min_reward: Mapping[str, float]


@dataclass(frozen=True)
class Task:
    """A Harbor task's settings and steps. Its environment is read separately."""

    folder: Path
    settings: Settings
    steps: tuple[Step, ...]


def read_task(folder: Path) -> Task:
    try:
        settings = Settings.model_validate(tomllib.loads(text_at(folder, "task.toml")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UnfitError(f"task.toml is not TOML: {error}") from None
    except ValidationError as error:
        raise UnfitError(f"task.toml: {in_words(error.errors()[0])}") from None
    if causes := list(dict.fromkeys(_obstacles(folder, settings))):
        raise UnfitError(f"it needs {', and '.join(causes)}")
    steps = [_step(folder, settings, each) for each in settings.steps]
    steps = steps or [_step(folder, settings, None)]
    if any(step.solution is None for step in steps):
        steps = [replace(step, solution=None) for step in steps]
    return Task(folder, settings, tuple(steps))


def without_canary(text: str) -> str:
    """Remove a prompt's leading canary comments, which only keep it out of training data."""
    lines = text.split("\n")
    marked = next((n for n, each in enumerate(lines) if not _CANARY.fullmatch(each.strip())), None)
    return re.sub(r"\A\s*\n", "", "" if marked is None else "\n".join(lines[marked:]))


def resolved(variables: Mapping[str, str]) -> dict[str, str]:
    """Replace each `${NAME:-default}` by its default. This machine's variables are never read."""
    found = dict(variables)
    for name, value in variables.items():
        if match := _FROM_HOST.fullmatch(value):
            if match[2] is None:
                raise UnfitError(f"it needs your machine's variable {match[1]}")
            found[name] = match[2]
    return found


def inside(folder: Path, path: str) -> Path:
    """Return a path in a task's folder, refusing a link that leads out to this machine's files."""
    if not Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder)):
        raise UnfitError(f"{path} leads out of the task's folder")
    return folder / path


def text_at(folder: Path, path: str) -> str:
    if not inside(folder, path).is_file():
        raise UnfitError(f"it has no {path}")
    try:
        return read_text(folder / path, MAX_TEXT_BYTES if path.endswith(".md") else _SETTINGS_BYTES)
    except MistakeError as mistake:
        raise UnfitError(mistake.at(path)) from None


def _obstacles(folder: Path, settings: Settings) -> Iterator[str]:
    environment = settings.environment
    verifiers = [settings.verifier, *(step.verifier for step in settings.steps)]
    needs = {
        "Windows": environment.os.lower() != "linux",
        "a GPU or TPU": environment.gpus or environment.tpu,
        "an MCP server": environment.mcp_servers,
        "skills of its own": environment.skills_dir,
        "a running service (`healthcheck`)": any(
            [environment.healthcheck, *(each.healthcheck for each in settings.steps)]
        ),
        "a separate container for its tests": any(
            each.environment is not None or each.environment_mode == "separate"
            for each in verifiers
        ),
        "state collected from a running container": any(each.collect for each in verifiers),
        "an earlier conversation (trajectory.json)": (folder / "trajectory.json").exists(),
        "files added between its steps (workdir/)": any(
            (folder / "steps" / step.name / "workdir").exists() for step in settings.steps[1:]
        ),
    }
    yield from (cause for cause, holds in needs.items() if holds)
    if (folder / COMPOSE).exists():
        try:
            services = yaml.safe_load(text_at(folder, COMPOSE))["services"]
            others = sorted(map(str, services.keys() - {"main"}))
            keys = sorted(map(str, (services.get("main") or {}).keys() - {"network_mode"}))
        except (yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError):
            raise UnfitError(f"{COMPOSE} is not YAML with `services`") from None
        if others:
            yield f"several services ({', '.join(others)})"
        elif keys:
            yield f"Compose's settings for its container ({', '.join(keys)})"


def _step(folder: Path, settings: Settings, step: _Step | None) -> Step:
    own = f"steps/{step.name}/" if step else ""
    if not (prompt := without_canary(text_at(folder, f"{own}instruction.md"))).strip():
        raise UnfitError(f"{own}instruction.md is empty")
    tests = tuple(_uploaded(folder, path) for path in dict.fromkeys(["tests", f"{own}tests"]))
    if not any("test.sh" in each.entries for each in tests):
        raise UnfitError(f"it has no {own}tests/test.sh")
    solutions = (_uploaded(folder, path) for path in (f"{own}solution", "solution"))
    solution = next((each for each in solutions if "solve.sh" in each.entries), None)
    _check_script(folder, [each for each in tests if "test.sh" in each.entries][-1], "test.sh")
    if solution:
        _check_script(folder, solution, "solve.sh")
    step = step or _Step(name="only")
    least = {} if step.min_reward is None else step.min_reward
    # In Harbor a step's verifier has a default of its own, which hides the task's setting.
    return Step(
        prompt=prompt,
        tests=tests,
        solution=solution,
        agent_seconds=step.agent.timeout_sec or settings.agent.timeout_sec,
        test_seconds=(step if own else settings).verifier.timeout_sec or 600,
        test_env=resolved(settings.verifier.env | step.verifier.env),
        min_reward=least if isinstance(least, dict) else {MAIN: least},
    )


def _check_script(task: Path, folder: Folder, name: str) -> None:
    if mistake := script_mistake(first_line(folder.read(name))):
        raise UnfitError(mistake.at((folder.root / name).relative_to(task)))


def _uploaded(folder: Path, path: str) -> Folder:
    """Return the files of a folder that Harbor would copy: all that no .harborignore names."""
    found = read_folder(inside(folder, path))
    kept = dict(found.entries)
    for file in (each for each in found.entries if each.rpartition("/")[2] == ".harborignore"):
        under = file.removesuffix(".harborignore")
        ignores = matcher([".harborignore", *decoded(found.read(file)).splitlines()])
        kept = {
            p: e for p, e in kept.items() if not (p.startswith(under) and ignores(p[len(under) :]))
        }
    return Folder(found.root, kept)
