"""Reading and checking a scenario's folder: its seed, prompts, hidden tests and solutions.

Two things lie outside that folder. The workspace's prompts.md holds the prompts of all mined tasks,
so that they can be edited in one file. Hold-out suites are private tests that are kept outside the
workspace, in DIR/SCENARIO/SUITE/.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pinbench.errors import RefusedError
from pinbench.spec.consistency import check_distinct, check_rubric_paths
from pinbench.spec.fields import NAME_PATTERN
from pinbench.spec.folder import Folder, printable
from pinbench.spec.loaded import Scenario
from pinbench.spec.problems import Located, Problems, nearest, shown, suggest
from pinbench.spec.scenario import DEFAULT_EXCLUSIONS, SuiteSpec
from pinbench.spec.services import SERVICES
from pinbench.spec.text import lines_of, match_groups, text_of
from pinbench.spec.workspace_files import WorkspaceFiles, check_command, check_script

_TEST_FILES = {
    "node-test": (("*.test.*",), "words.test.ts"),
    "pytest": (("test_*.py", "*_test.py"), "test_words.py"),
    "harbor": (("test.sh",), "test.sh"),
}


def read_scenario(name: str, home: WorkspaceFiles, spec: Located) -> Scenario | None:
    """Read the files that a scenario names. If a problem is recorded, the result is incomplete."""
    # A mined or imported task is a copy of someone's repository, where every file may matter.
    home = replace(home, skip_litter=spec["origin"].value not in ("mined", "imported"))
    exclude = spec["exclude"].value if spec["exclude"].ok else DEFAULT_EXCLUSIONS
    moves = [move for step in spec["steps"] for move in step["script"]]

    seed = home.optional_folder("seed", exclude)
    shared = _shared_prompt(name, home, spec)
    prompts = [
        _prompt(home, step["prompt"]) if shared is None else shared for step in spec["steps"]
    ]
    rules = _rules(home)
    oracles = {s["name"].value: tests for s in spec["suites"] if (tests := _oracle(home, s))}
    reference = _reference(home, spec, exclude)
    written = [move["write"] for move in moves if move["write"].value]
    folders = {path.value: found for path in written if (found := home.folder(path.value, path))}
    told = [move["unless_told"] for move in moves if move["unless_told"].value]
    texts = {path.value: _text(home, path) for path in told}
    wrong = _wrong(home, exclude)
    attachments, services = _read_attachments(home, spec), _read_services(home, spec)
    notice = home.text("NOTICE.md") if "NOTICE.md" in home.names() else None
    for check in spec["checks"]:
        _check_prompts(check, prompts)
        for region in check["regions"]:
            if seed and region["file"].ok:
                _check_region(region, seed)
    check_rubric_paths(spec, seed)
    if not spec.ok or seed is None:
        return None
    return Scenario(
        name=name,
        spec=spec.value,
        seed=seed,
        prompts=tuple(prompts),
        rules=rules,
        oracles=oracles,
        reference=tuple(reference),
        script_folders=folders,
        script_texts=texts,
        wrong=wrong,
        notice=notice,
        attachments=attachments,
        services=services,
    )


def _lacks_tests(runner: str, folder: Folder) -> str | None:
    """Return an error message if the runner would find no test file in this folder, or None."""
    if runner not in _TEST_FILES:
        return None
    patterns, example = _TEST_FILES[runner]
    files = (path for path, entry in folder.entries.items() if entry.kind != "empty-folder")
    if any(fnmatchcase(file.rpartition("/")[2], each) for file in files for each in patterns):
        return None
    return (
        f"has no test. Name its test files {' or '.join(patterns)}, in lower case, like {example}."
    )


def _text(home: WorkspaceFiles, path: Located) -> str:
    text = home.text(path.value, path)
    if text is not None and not text.strip():
        path.complain(f"{home.prefix}{path.value} is empty. Write its text.")
    return text or ""


def _prompt(home: WorkspaceFiles, path: Located) -> str:
    if not path.ok:
        return ""
    _check_hidden(home, path.value, path)
    return _text(home, path)


def _rules(home: WorkspaceFiles) -> dict[str, str]:
    folder = home.optional_folder("rules")
    if folder is None or not folder.entries:
        return {}
    _check_hidden(home, "rules", among=("seed",))
    files = [path for path, entry in folder.entries.items() if entry.kind != "empty-folder"]
    return {path: home.text(f"rules/{path}") or "" for path in files}


def _oracle(home: WorkspaceFiles, suite: Located) -> Folder | None:
    path = suite["path"]
    if not path.ok:
        return None
    _check_hidden(home, path.value, path)
    folder = home.folder(path.value, path)
    if folder is None:
        return None
    if suite["runner"].value in ("command", "junit"):
        check_command(suite["run"], "/opt/oracle", home, path.value)
    elif suite["runner"].value == "harbor" and "test.sh" in folder.entries:
        check_script(home, f"{path.value}/test.sh", path)
    check_command(suite["prepare"], "/opt/oracle", home, path.value)
    if problem := _lacks_tests(suite["runner"].value, folder):
        path.complain(f"{home.prefix}{path.value} {problem}")
    return folder


def _reference(home: WorkspaceFiles, spec: Located, exclude: Collection[str]) -> list[Folder]:
    removed = [step["removes"].value or () for step in spec["steps"]]
    if not home.has("reference") and (spec["origin"].value == "imported" or any(removed)):
        folders = [Folder(home.root, {}) for _ in removed]
        for suite in () if any(removed) else spec["suites"]:
            if suite.ok and suite["runner"].value != "command" and not suite["tests"].given:
                suite["tests"].complain(
                    "is required with no reference solution. List the test ids."
                )
    else:
        folders = _solutions(home, len(removed), exclude)
    return [folder.removing(paths) for folder, paths in zip(folders, removed, strict=False)]


def _solutions(home: WorkspaceFiles, steps: int, exclude: Collection[str]) -> list[Folder]:
    if not home.has("reference"):
        home.complain(
            "reference",
            "does not exist. Put the files that a right solution writes in step N in reference/N/.",
        )
        return []
    # With no steps that could be read, every folder would look misplaced.
    if (root := home.find("reference", "folder")) is None or not steps:
        return []
    numbers = [str(number + 1) for number in range(steps)]
    names = home.names("reference")
    has_steps = any(name in numbers for name in names)
    for name in (name for name in names if name not in numbers):
        if os.path.isdir(root / name) or not (has_steps or name.startswith("README")):
            home.complain(
                f"reference/{name}",
                f"is no step's number. Keep the solution in reference/N/, N from 1 to {steps}.",
            )
    for number in set(numbers).intersection(names):
        _check_hidden(home, f"reference/{number}")
    return [each for n in numbers if (each := home.optional_folder(f"reference/{n}", exclude))]


def _wrong(home: WorkspaceFiles, exclude: Collection[str]) -> dict[str, Folder]:
    if not home.has("wrong") or (root := home.find("wrong", "folder")) is None:
        return {}
    found = {}
    for name in home.names("wrong"):
        path = f"wrong/{name}"
        if name.startswith("README") and not os.path.isdir(root / name):
            continue
        if not re.fullmatch(NAME_PATTERN, name):
            home.complain(path, "is not a name. Use letters, digits, `.`, `_` and `-`.")
            continue
        _check_hidden(home, path)
        if (folder := home.folder(path, skip=exclude)) and folder.entries:
            found[name] = folder
        elif folder:
            home.complain(path, "is empty. Put the files there that differ from the reference.")
    return found


def _check_hidden(
    home: WorkspaceFiles,
    path: str,
    named: Located | None = None,
    among: tuple[str, ...] = ("seed", "rules"),
) -> None:
    real = Path(os.path.realpath(home.root / path))
    for folder in among:
        if real.is_relative_to(os.path.realpath(home.root / folder)):
            problem = f"lies inside {folder}/, so the agent would see it. Move it out."
            home.complain(path, problem, named=named)


BOOK = "prompts.md"

_HEADING = re.compile(r"(?im)^#[^\S\n]*task:[^\S\n]*(\S+)[^\S\n]*$")


def section(name: str, prompt: str) -> str:
    """Format one task's section of prompts.md, indenting prompt lines that look like headings."""
    text = _HEADING.sub(lambda found: f" {found[0]}", prompt.strip("\n"))
    return f"# task: {name}\n\n{text}\n"


def with_closing(book: str, tasks: Collection[str], paragraph: str) -> str:
    """Return the text of prompts.md with a paragraph added to the end of some tasks' prompts."""
    end = len(book)
    for heading in reversed(list(_HEADING.finditer(book))):
        if heading[1] in tasks:
            at = len(book[:end].rstrip("\n"))
            book = f"{book[:at]}\n\n{paragraph}{book[at:]}"
        end = heading.start()
    return book


def with_prompt(book: str, task: str, prompt: str) -> str:
    """Return the text of prompts.md with another prompt for one task."""
    end = len(book)
    for heading in reversed(list(_HEADING.finditer(book))):
        if heading[1] == task:
            gap = "\n" if book[end:] else ""
            return f"{book[: heading.start()]}{section(task, prompt)}{gap}{book[end:]}"
        end = heading.start()
    return book


def read_book(workspace: WorkspaceFiles) -> Mapping[str, str]:
    """Return the prompts in prompts.md by task name. Text before the first heading is ignored."""
    text = (workspace.text(BOOK) if workspace.has(BOOK) else None) or ""
    headings = list(_HEADING.finditer(text))
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    prompts: dict[str, str] = {}
    line, counted = 1, 0
    for heading, end in zip(headings, ends, strict=False):
        name, prompt = heading[1], text[heading.end() : end].strip("\n")
        line, counted = line + text.count("\n", counted, heading.start()), heading.start()
        if name in prompts:
            workspace.complain(BOOK, f"{shown(name)} has a prompt already. Keep one.", line)
        elif not prompt.strip():
            workspace.complain(BOOK, f"the prompt of {shown(name)} is empty. Write its text.", line)
        prompts.setdefault(name, f"{prompt}\n")
    return prompts


def _shared_prompt(name: str, home: WorkspaceFiles, spec: Located) -> str | None:
    """Return a one-step mined task's prompt from prompts.md, or None if it has its own file.

    Having both is an error, because an edit to one of them would be ignored.
    """
    path = spec["steps"][0]["prompt"]
    if spec["origin"].value != "mined" or len(spec["steps"].parts) != 1 or not path.ok:
        return None
    prompt = read_book(WorkspaceFiles(home.root.parent.parent, "", home.problems)).get(name)
    if prompt is None and not home.has(path.value):
        path.complain(
            f"{BOOK} has no line `# task: {name}`, and there is no {home.prefix}{path.value}. "
            "Put the line back, or mine again to have the prompt written anew."
        )
        return ""
    if prompt is not None and home.has(path.value):
        path.complain(f"both {BOOK} and {home.prefix}{path.value} hold this prompt. Keep one.")
    return prompt


MAX_ATTACHMENT_BYTES = 16 * 2**20


def _read_attachments(home: WorkspaceFiles, spec: Located) -> dict[str, bytes]:
    """Return the content of each step's attachments, by the path that the steps give."""
    found = {}
    for step in spec["steps"]:
        names = set()
        for path in step["attachments"].readable():
            if (name := PurePosixPath(path.value).name).casefold() in names:
                path.complain(f"the step has another attachment named {name}. Rename one.")
            names.add(name.casefold())
            if (content := _attachment(home, path, spec)) is not None:
                found[path.value] = content
    return found


def _read_services(home: WorkspaceFiles, spec: Located) -> dict[str, Folder]:
    """Return the folder of each of a scenario's services, by the service's name."""
    found = {}
    check_distinct(service["name"] for service in spec["services"])
    for service in spec["services"]:
        name, path = service["name"], service["path"]
        if service["run"].given and not service["ready"].given:
            service["run"].complain("needs `ready`: a command that exits with 0 once it is up.")
        if service["ready"].given and not service["run"].given:
            service["ready"].complain("has nothing to wait for. Add `run`, or remove it.")
        if not (name.ok and path.ok):
            continue
        if _is_safe_to_show(home, path, spec) and (folder := home.folder(path.value, path)):
            found[name.value] = folder
            for command in (service["run"], service["ready"]):
                check_command(command, f"{SERVICES}/{name.value}", home, path.value)
    return found


def _attachment(home: WorkspaceFiles, path: Located, spec: Located) -> bytes | None:
    real = home.find(path.value, "file", path)
    if real is None or not _is_safe_to_show(home, path, spec):
        return None
    try:
        with real.open("rb") as file:
            content = file.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        problem = f"cannot be read ({error.strerror}). Make it readable."
    else:
        if len(content) <= MAX_ATTACHMENT_BYTES:
            return content
        problem = (
            f"is larger than {MAX_ATTACHMENT_BYTES // 2**20} MiB. Put it in a service's folder."
        )
    path.complain(f"{home.prefix}{path.value} {problem}")
    return None


def _is_safe_to_show(home: WorkspaceFiles, path: Located, spec: Located) -> bool:
    real = Path(os.path.realpath(home.root / path.value))
    for name in _hidden_paths(spec):
        hidden = Path(os.path.realpath(home.root / name))
        if real.is_relative_to(hidden) or hidden.is_relative_to(real):
            path.complain(
                f"{home.prefix}{path.value} overlaps {name}, which the agent must not get "
                "this way. Move it out."
            )
            return False
    return True


def _hidden_paths(spec: Located) -> Iterator[str]:
    yield from ("reference", "wrong", "rules", "scenario.yaml")
    yield from (suite["path"].value for suite in spec["suites"] if suite["path"].ok)
    yield from (step["prompt"].value for step in spec["steps"] if step["prompt"].ok)


def with_rules(scenario: Scenario, rules: Located) -> Scenario:
    """Return the scenario with the campaign's checks added. By default they judge the last step."""
    checks, last = list(scenario.spec.checks), len(scenario.spec.steps)
    for rule in rules.readable():
        if rule.value.name.casefold() in (check.name.casefold() for check in checks):
            rule["name"].complain("another check has this name. Rename one.")
        elif max(rule.value.steps, default=0) > last:
            rule["steps"].complain(
                f"scenarios/{scenario.name} ends at step {last}. Remove later steps."
            )
        else:
            checks.append(rule.value)
    checks = [check.model_copy(update={"steps": check.steps or [last]}) for check in checks]
    return replace(scenario, spec=scenario.spec.model_copy(update={"checks": checks}))


def _check_prompts(check: Located, prompts: list[str]) -> None:
    """Record a problem if a content check would pass on a copy of the prompt."""
    groups, by_step = check["groups"], dict(enumerate(prompts, 1))
    for step in check["steps"].readable() if groups.ok else ():
        lines = enumerate(lines_of(by_step.get(step.value, "")), 1)
        # Whole words on one line are substrings too, so this covers both rules versions.
        if matches := match_groups(groups.value, lines, whole_words=False):
            found = " and ".join(shown(match.phrase) for match in matches)
            groups.complain(
                f"the prompt of step {step.value} holds {found} (perhaps inside a longer word), "
                "so an agent could pass by copying it. Reword the prompt or the groups."
            )


def _check_region(region: Located, seed: Folder) -> None:
    file, span = region["file"], region["lines"]
    path = str(PurePosixPath(file.value))
    entry = seed.entries.get(path)
    if entry is None or entry.kind not in ("file", "executable"):
        near = nearest(path, set(seed.entries) - {path})
        fix = f"Did you mean {shown(near)}?" if near else "Name one by its path inside seed/."
        file.complain(f"{shown(path)} is not a regular file of the seed. {fix}")
    elif (text := text_of(seed.read(path))) is None:
        file.complain(f"{shown(path)} is not text, so it has no lines. Name a text file.")
    elif span.ok and len(span.value) == 2 and span.value[0] <= span.value[1]:
        (first, last), lines = span.value, lines_of(text)
        if last > len(lines):
            span.complain(f"there is no line {last} in {shown(path)}. Its last is {len(lines)}.")
        elif not "".join(lines[first - 1 : last]).strip():
            span.complain(f"these lines of {shown(path)} are blank. Name lines that hold text.")


def load_holdout(folder: Path, scenario: Scenario) -> Mapping[str, Folder]:
    """Read a scenario's private hold-out tests, by the name of the public suite each mirrors."""
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK | os.X_OK):
        raise RefusedError(
            f"The hold-out {printable(str(folder))} is not a folder that can be read. "
            "Name the one that holds SCENARIO/SUITE/."
        )
    problems = Problems()
    root = WorkspaceFiles(Path(os.path.realpath(folder)), f"{folder}/", problems)
    home = root.enter(scenario.name) if root.has(scenario.name) else None
    found = _holdout_suites(home, scenario) if home else {}
    problems.refuse_if_any(f"The hold-out of {shown(scenario.name)}")
    return found


def _holdout_suites(home: WorkspaceFiles, scenario: Scenario) -> dict[str, Folder]:
    if not os.access(home.root, os.R_OK | os.X_OK):
        home.complain(".", "cannot be listed. Make it readable.")
    public = {suite.name: suite for suite in scenario.spec.suites}
    found = {}
    for name in home.names():
        if name not in public:
            # A file beside the suites, such as an answer key, is its owner's business.
            if os.path.isdir(home.root / name):
                home.complain(name, f"is named after no public suite. {suggest(name, public)}")
        elif tests := home.folder(name):
            if problem := _lacks_tests(public[name].runner, tests):
                home.complain(name, problem)
            command = _command(public[name], home)
            check_command(command, "/opt/oracle", home, name)
            if public[name].runner == "harbor" and "test.sh" in tests.entries:
                check_script(home, f"{name}/test.sh", command)
            found[name] = tests
    return found


def _command(suite: SuiteSpec, home: WorkspaceFiles) -> Located:
    """Return a public suite's command in a form that can be checked against hold-out files."""
    command = Located(home.problems, home.prefix + suite.name, keys=("run",))
    for index, word in enumerate(suite.run or ()):
        part = command.add(index, 0)
        part.ok, part.value = True, word
    return command
