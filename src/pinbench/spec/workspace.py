"""Finding and loading a workspace's campaigns, and creating a workspace for `pinbench init`."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from pinbench import places
from pinbench.errors import RefusedError, listing
from pinbench.spec.ablation import ablations, pinned_choice, trimmed
from pinbench.spec.agent_text import Conventions
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.consistency import check_campaign, check_kit, check_scenario
from pinbench.spec.fields import NAME_PATTERN
from pinbench.spec.folder import Folder, printable, read_folder
from pinbench.spec.kit import KitRequest
from pinbench.spec.loaded import Campaign, Scenario, Scorer
from pinbench.spec.problems import Located, Problems, shown, suggest
from pinbench.spec.read_arms import check_parts_named, read_arms, second_baseline
from pinbench.spec.read_scenario import read_scenario, with_rules
from pinbench.spec.rules_file import MAX_RULES_BYTES, parse_rules
from pinbench.spec.scenario import ScenarioSpec
from pinbench.spec.workspace_files import WorkspaceFiles, check_command

QUALITY_SCORERS = frozenset({"lint", "duplication", "coverage"})

# Loose on purpose: a misnamed file is then chosen, and reading it says how to rename it.
_ENDING = re.compile(r"\.ya?ml\Z", re.IGNORECASE)


def choose_campaign(workspace: Path, name: str | None) -> str:
    """Return the name of the campaign to use: `name`, or else the only one, or else `demo`."""
    search = _SearchPath(workspace)
    if name:
        name = _ENDING.sub("", name.removeprefix("./").removeprefix("pins/"))
    else:
        names = _campaigns(search.own)
        if not names:
            raise RefusedError(
                f"{printable(str(workspace))} has no campaign: there is no pins/NAME.yaml. "
                "Start a workspace with `pinbench init DIR`, or go to one with `pinbench -C DIR`."
            )
        if len(names) > 1 and "demo" not in names:
            choices = [printable(f"pins={each}") for each in names]
            raise RefusedError(listing("This workspace has several campaigns. Name one:", choices))
        name = "demo" if "demo" in names else names[0]
    search.of_campaign(name)
    return name


def has_campaign(workspace: Path) -> bool:
    """Whether the workspace has a campaign file of its own, even one with a misspelt file name."""
    return bool(_campaigns(_SearchPath(workspace).own))


def campaign_file(workspace: Path, name: str) -> Path:
    """Return a campaign file's path: in the workspace, unless only the bundle has that campaign."""
    search, path = _SearchPath(workspace), f"pins/{name}.yaml"
    return (places.bundle() if search.holding(path) is search.bundled else workspace) / path


def locate(workspace: Path, name: str, *keys: str | int) -> str:
    """Return where a campaign's key is written, as "pins/NAME.yaml:LINE", or else its parent is."""
    search, path = _SearchPath(workspace), f"pins/{name}.yaml"
    whole = (search.holding(path) or search.own).document(path, CampaignSpec)
    return f"{path}:{functools.reduce(Located.__getitem__, keys, whole).line}"


def load_campaign(
    workspace: Path,
    name: str,
    *,
    regroup: bool = False,
    conventions_of: Callable[[str], Conventions] = lambda _: Conventions(),
) -> Campaign:
    """Read a campaign and all that it names. One refusal lists every problem in every file.

    What `ablate` leaves out is taken from the lock, unless `regroup` asks for a new choice.
    Only a new choice needs `conventions_of`, which gives an agent's rules for sizing parts.
    """
    search = _SearchPath(workspace)
    source = search.of_campaign(name)
    spec = source.document(f"pins/{name}.yaml", CampaignSpec, wanted=("scenarios", "arms"))
    check_campaign(spec)
    lists = [spec["checks"], *_checks_from(spec["checks_from"], search.own, source)]

    scenarios: dict[str, Scenario] = {}
    runners: set[str] = set()
    hidden: list[Path] = []
    for listed in spec["scenarios"].readable():
        if home := search.enter("scenarios", listed):
            described = home.document("scenario.yaml", ScenarioSpec)
            check_scenario(described)
            if scenario := read_scenario(listed.value, home, described):
                scenarios[scenario.name] = functools.reduce(with_rules, lists, scenario)
            runners |= {each["runner"].value for each in described["suites"] if each["runner"].ok}
            hidden.append(home.root)
    compared = spec["compare"].value != "models"
    arms = read_arms(spec["arms"], functools.partial(search.enter, "arms"), compared=compared)
    for checks in lists:
        check_parts_named(checks, arms, spec["arms"])
    again = second_baseline(spec["second_baseline"], spec["arms"], arms)
    is_written = any(each.spec.origin == "written" for each in scenarios.values())
    # The last report keeps a copy of the lock, so that a lost one does not buy other runs.
    copy = workspace / "outputs" / name / "latest" / "pins.lock.json"
    pinned = pinned_choice(workspace / "pins" / f"{name}.lock.json", copy)
    choice, ablated = ablations(spec, arms | again, pinned, regroup, conventions_of)
    added = again | ablated | trimmed(spec, arms)
    in_use = sorted(runners | QUALITY_SCORERS if is_written or not scenarios else runners)
    scorers = {each: scorer for each in in_use if (scorer := _scorer(search, each))}
    agent_files = _agent_files(spec["agent"], search.own, source, hidden)
    further = {
        str(key): files
        for key, agent in spec["agents"].parts.items()
        if (files := _agent_files(agent, search.own, source, hidden))
    }

    search.problems.refuse_if_any(f"The campaign {shown(name)}")
    whole = spec.value.model_copy(update={"arms": [*spec.value.arms, *added]})
    return Campaign(
        name,
        workspace.absolute(),
        whole,
        agent_files,
        scenarios,
        arms | added,
        scorers,
        choice,
        further,
    )


class _SearchPath:
    """Looks for files in the workspace first, and then among those bundled with pinbench."""

    def __init__(self, workspace: Path) -> None:
        self.problems = Problems()
        self.own = WorkspaceFiles(Path(os.path.realpath(workspace)), "", self.problems)
        self.bundled = WorkspaceFiles(
            Path(os.path.realpath(places.bundle())), "(bundled) ", self.problems
        )

    def holding(self, path: str) -> WorkspaceFiles | None:
        return next((source for source in (self.own, self.bundled) if source.has(path)), None)

    def of_campaign(self, name: str) -> WorkspaceFiles:
        source = None if "/" in name else self.holding(f"pins/{name}.yaml")
        if source is None:
            fix = suggest(name, _campaigns(self.own) + _campaigns(self.bundled))
            fix = fix or "Start a workspace with `pinbench init DIR`."
            raise RefusedError(printable(f"There is no campaign {shown(name)} in pins/. {fix}"))
        if not re.fullmatch(NAME_PATTERN, name):
            raise RefusedError(
                printable(f"pins/{name}.yaml: rename it, using letters, digits, `.`, `_` and `-`.")
            )
        return source

    def enter(self, section: str, name: Located) -> WorkspaceFiles | None:
        path = f"{section}/{name.value}"
        source = self.holding(path)
        if source and name.value in source.names(section):
            return source.enter(path)
        if source and not source.names(section):
            return source.enter(path)  # The section's own folder is misspelled.
        choices = [
            each
            for source in ([source] if source else [self.own, self.bundled])
            for each in source.names(section)
            if os.path.isdir(source.root / section / each)
        ]
        name.complain(f"there is no {path}/. {suggest(name.value, choices) or 'Create it.'}")
        return None


def _campaigns(source: WorkspaceFiles) -> list[str]:
    folders = [name for name in source.names() if name.lower() == "pins"]
    files = [file for folder in folders for file in source.names(folder)]
    return sorted({_ENDING.sub("", file) for file in files if _ENDING.search(file)})


def _scorer(search: _SearchPath, runner: str) -> Scorer | None:
    source = search.holding(f"scoring/{runner}")
    if (home := source and source.enter(f"scoring/{runner}")) is None:
        return None
    tools = None
    if home.has("tools.yaml"):
        request = home.document("tools.yaml", KitRequest)
        check_kit(request)
        tools = request.value
    files = home.folder(".")
    return Scorer(runner, files.without("tools.yaml"), tools) if files else None


def _checks_from(path: Located, own: WorkspaceFiles, source: WorkspaceFiles) -> list[Located]:
    if not path.value:
        return []
    home = own if own.has(path.value) else source
    text = home.text(path.value, path, MAX_RULES_BYTES)
    file = home.prefix + path.value
    return [] if text is None else [parse_rules(text, file, home.problems)["checks"]]


def _agent_files(
    agent: Located, own: WorkspaceFiles, source: WorkspaceFiles, scenarios: list[Path]
) -> Folder | None:
    if not (path := agent["files"]).value:
        return None
    home = own if own.has(path.value) else source
    if (real := home.find(path.value, "folder", path)) is None:
        return None
    sections = [Path(os.path.realpath(home.root / name)) for name in ("scenarios", "outputs")]
    if any(real.is_relative_to(each) or each.is_relative_to(real) for each in sections + scenarios):
        path.complain(
            "would show the agent the scenarios or the outputs. "
            "Give it a folder of its own, like agents/NAME."
        )
        return None
    check_command(agent["run"], "/opt/agent", home, path.value)
    return home.folder(path.value, path)


_COPIED = ("pins", "agents", "arms", "scenarios")
_WRITTEN = {
    ".gitignore": "/outputs/\n__pycache__/\n",
    ".gitattributes": "# Pins hash bytes, so no checkout may convert line endings.\n* -text\n",
    "dodo.py": (
        '"""Lets `doit TASK` do here what `pinbench TASK` does."""\n\n'
        "from pathlib import Path\n\n"
        "from pinbench.graph.main import dodo\n\n"
        "globals().update(dodo(Path(__file__).absolute().parent))\n"
    ),
}


def make_workspace(target: Path) -> None:
    """Copy the bundled campaigns into `target`, which may exist. Nothing is overwritten."""
    if target.exists() and not target.is_dir():
        raise RefusedError(f"{target} is a file. Name a folder.")
    folders = {name: read_folder(places.bundle() / name) for name in _COPIED}
    wanted = {
        f"{name}/{path.partition('/')[0]}" for name in _COPIED for path in folders[name].entries
    }
    if taken := sorted(path for path in wanted if (target / path).exists()):
        raise RefusedError(
            listing(f"{target} already holds:", taken, "Nothing was written. Name another folder.")
        )
    for name, folder in folders.items():
        folder.copy_to(target / name)
    write_basics(target)


def write_basics(target: Path) -> None:
    """Write a workspace's .gitignore, .gitattributes and dodo.py, unless they exist."""
    for name, text in _WRITTEN.items():
        if not (target / name).exists():
            (target / name).write_text(text, encoding="utf-8")
