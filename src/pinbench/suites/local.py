"""The `local` suite: a project's own tasks, from a bench.local.json in WrongStack's format."""

import json
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from pinbench.drafts.draft import Collection, Draft, File, files_of, imported_spec, scenario_name
from pinbench.errors import RefusedError
from pinbench.harness.trees import under, within
from pinbench.spec.folder import Folder, is_litter, read_folder
from pinbench.spec.problems import MistakeError, Problems, shown
from pinbench.spec.scenario import DEFAULT_EXCLUSIONS, SuiteSpec
from pinbench.suites.local_manifest import Manifest, Task, protection_of, read_json

_TOOLS = "pytest|nose2|tox|coverage|mypy|ruff|flake8|pylint|black"

_MISSING_LIBRARY = re.compile(
    r"(?:ModuleNotFound|Import)Error: No module named '(?P<python>\w+)[\w.]*'"
    r"|Cannot find (?:module|package) '(?P<node>(?:@\w[\w.-]*/)?\w[\w.-]*)(?:/[^']*)?'"
)

_SIGNS = (
    # What the line says, and how the command must have ended for that to be its cause.
    (r"The sandbox has no program \S+", ""),
    (r"\S*sh: (\S+ ){0,2}(\S*node_modules/\.bin/)?\w[\w.+-]*: (command )?not found", "127"),
    (r"\S*env: .\w[\w.+-]*.: No such file or directory", "127"),
    (r"The command \S*node_modules/\.bin/\S+ could not be started.*", ""),
    (rf"\S+: No module named '?({_TOOLS})'?", ""),
    (r"npm (error|ERR!) code (EAI_AGAIN|ENOTFOUND|ENETUNREACH)", ""),
    (r"(fatal|warning): [Nn]ot a git repository.*", "12[89]"),
)

MANIFEST = "bench.local.json"
GRADE = ["python3", "-I", "/opt/oracle/grade.py"]
_SPARE_SECONDS = 30
"""Extra time for the assertions, so that the grader's own limit is what ends its command."""


def load_local(
    manifest: Path,
    *,
    limit: int | None = None,
    seconds: float = 600,
    out: Path | None = None,
    name: str = "local",
) -> Collection:
    """Load a manifest's first `limit` tasks. A grader with no `timeoutMs` gets `seconds`.

    `out` is where the results will go, which no fixture may hold.
    """
    tasks = read_json(manifest, Manifest, "The manifest").tasks
    problems, drafts, taken = Problems(), [], dict[str, int]()
    for number, task in enumerate(tasks):
        try:
            scenario = scenario_name(f"{name}/{task.id}")
            if (first := taken.setdefault(scenario.casefold(), number)) != number:
                raise MistakeError(f"id: {shown(task.id)} is too like that of tasks[{first}].")
            if limit is None or number < limit:
                drafts.append(_draft(name, scenario, task, manifest.parent, seconds, out))
        except MistakeError as mistake:
            problems.add(str(manifest), 0, f"tasks[{number}].{mistake}")
    problems.refuse_if_any("The manifest")
    return Collection(drafts)


def _draft(
    collection: str, name: str, task: Task, home: Path, seconds: float, out: Path | None
) -> Draft:
    seed = _folder(home, "templateDir", task.template_dir, task, out)
    _check_slashes(task, seed)
    if task.grader and task.grader.timeout_ms:
        seconds = task.grader.timeout_ms / 1000
    solution = None
    if task.solution_dir:
        solution = _folder(home, "solutionDir", task.solution_dir, task, out)
        if solution.root.is_relative_to(seed.root):
            raise MistakeError("solutionDir: it lies in the fixture, where the agent would see it.")
    protected, scripts = protection_of(task, seed, solution)
    given = files_of(seed)
    if absent := [path for path in protected if not under(given, path)]:
        raise MistakeError(
            f"protect: the fixture has no {shown(absent[0])}. Name a path that it has."
        )
    files = {
        "prompt.md": File(task.prompt.encode()),
        "oracle/grade.py": File(Path(__file__).with_name("grader.py").read_bytes()),
        "oracle/task.json": File(_instructions(task, protected, scripts, seconds).encode()),
        **{f"seed/{path}": file for path, file in given.items()},
        **{f"oracle/protected/{p}": given[p] for path in protected for p in under(given, path)},
        **(files_of(solution, "reference/1") if solution else {}),
    }
    # A fixture may bring its own node_modules, which the grader then needs too.
    paths = [*seed.entries, *(each.path for each in task.assertions)]
    named = {part for path in paths for part in path.split("/")}
    suite = SuiteSpec(
        name="grader",
        runner="command",
        path="oracle",
        run=GRADE,
        after=[1],
        test_seconds=seconds + _SPARE_SECONDS,
    )
    spec = imported_spec(
        collection,
        f"{collection}/{task.id}",
        exclude=[each for each in DEFAULT_EXCLUSIONS if each not in named],
        suites=[suite],
        trace_eval=task.trace_eval.checked(home) if task.trace_eval else None,
    )
    return Draft(name, spec, files)


def _folder(home: Path, key: str, path: str, task: Task, out: Path | None) -> Folder:
    if not (home / path).is_dir():
        raise MistakeError(
            f"{key}: {home / path} is not a folder. Give it relative to the manifest."
        )
    root = (home / path).resolve()
    inner = out.resolve().relative_to(root) if out and out.resolve().is_relative_to(root) else None
    if out and inner and not {*inner.parts} & {*task.template_exclude}:
        raise MistakeError(
            f"{key}: it holds {out}, where the results go. Choose another --out, or add "
            f"{shown(out.name)} to templateExclude."
        )
    # A task may be about just such files, as one that asks for backups to be cleared away.
    named = [*(task.protect or ()), *(each.path for each in task.assertions)]
    is_about_litter = any(is_litter(posixpath.basename(each)) for each in named)
    try:
        return read_folder(root, task.template_exclude, skip_litter=not is_about_litter)
    except RefusedError as error:
        raise MistakeError(f"{key}: {' '.join(str(error).split())}") from None


def _check_slashes(task: Task, seed: Folder) -> None:
    """Refuse a Windows path in the grader's command.

    A grader that cannot find its test fails every run, which would read as the agent's doing.
    """
    words = [*task.grader.command.split(), *task.grader.args] if task.grader else []
    for word in (word for word in words if re.search(r"[\w.]\\\w", word)):
        meant = word.replace("\\", "/")
        path = posixpath.normpath(meant.strip("\"'"))
        if any(within(each, [path]) for each in seed.entries):
            raise MistakeError(f"grader: {shown(word)} has a backslash. Write {shown(meant)}.")


def _instructions(task: Task, protected: list[str], scripts: dict[str, str], seconds: float) -> str:
    grader = task.grader and {
        **task.grader.model_dump(include={"command", "args", "shell", "env"}),
        "seconds": float(seconds),
        "most_bytes": int(task.grader.max_buffer_bytes),
    }
    assertions = [each.model_dump(exclude_none=True) for each in task.assertions]
    fields = {"protect": protected, "scripts": scripts, "grader": grader, "assertions": assertions}
    return json.dumps(fields, indent=1, sort_keys=True) + "\n"


def lack_in(log: str, prompt: str, paths: Iterable[str]) -> str | None:
    """Return the line of a grader's log that shows a missing program, library, network or git.

    No agent's work could pass such a grader. `paths` are the fixture's files and those that the
    task's assertions name.
    """
    for line, code in _SIGNS:
        found = re.search(rf"^{line}$", log, re.MULTILINE)
        if found and (not code or re.search(rf"^The command .* exited with {code}\.$", log, re.M)):
            return found[0][:200]
    names = {re.sub(r"\.\w+$", "", name) for path in paths for name in path.split("/")}
    for found in _MISSING_LIBRARY.finditer(log):
        module = found["python"] or found["node"]
        if module not in names and not _is_asked_for(module, prompt):
            return found[0][:200]
    return None


def _is_asked_for(module: str, prompt: str) -> bool:
    """Whether the prompt names the module as one to write. "Use numpy" does not."""
    name = rf"[`'\"]?{re.escape(module)}\b[`'\"]?"
    as_file = rf"(?<![\w-]){re.escape(module)}(\.py\b|/)"
    verb = r"\b(create|write|implement|add|build) ((an?|the|new|python) )*"
    as_module = rf"{verb}((module|package),? (called |named )?{name}|{name} (module|package))"
    return bool(re.search(f"{as_file}|{as_module}", prompt, re.IGNORECASE))
