"""Providing the tools that a harness's commands need, and checking that the sandbox has them.

The tools are added to each mined task's dependencies, which every arm gets. The check looks in the
real sandbox, before any run is paid for.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError

from pinbench.agents.loading import RepoConventions
from pinbench.agents.registry import repo_agents
from pinbench.drafts.draft import lazy_files
from pinbench.errors import PinbenchError, RefusedError, count, first_few, listing
from pinbench.harness.inventory_file import read_ledger
from pinbench.harness.loading import loading_of
from pinbench.harness.trees import Layered, Tree, text_of
from pinbench.instructions.prescribed import Prescription, prescriptions_in
from pinbench.mining.languages import dependencies_of
from pinbench.mining.languages.protocol import Dependencies, Files, OptionalSet
from pinbench.mining.languages.python.dependencies import optional_sets, packages_in
from pinbench.mining.prescribed import needs as tools
from pinbench.mining.prescribed.needs import Need, needs_of
from pinbench.pinning.lock import project_name
from pinbench.pinning.project.install import DEPENDENCIES
from pinbench.pinning.project.node import LOCKS
from pinbench.pinning.project.python import reading
from pinbench.pinning.provisioner import Provisioner, Tools
from pinbench.pinning.tools import NODE_TREE
from pinbench.running.context import Context
from pinbench.running.session import joined
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import TOOLCHAIN, WORKSPACE, Command, Sandbox
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.fields import matcher
from pinbench.spec.folder import printable
from pinbench.spec.kit import KitRequest, PythonProject
from pinbench.spec.loaded import Scenario

_VERSIONS = {"pnpm": "10", "yarn": "1"}
"""The releases of these package managers that need no install script and no download."""

_PROBE = """
import importlib.metadata, importlib.util, json, shutil, subprocess, sys
asked = ["bash", "-c", "compgen -b; compgen -k"]
built_in = subprocess.run(asked, capture_output=True, text=True).stdout.split()
def is_there(kind, name):
    if kind == "package":
        return any(importlib.metadata.distributions(name=name))
    if kind == "module":
        return importlib.util.find_spec(name) is not None
    if shutil.which(name, path=sys.argv[2]):
        return True
    return kind == "program" and (name in built_in or shutil.which(name) is not None)
print(json.dumps([is_there(*each) for each in json.loads(sys.argv[1])]))
"""
_NOUNS = {"module": "the Python module ", "package": "the Python package "}
_MOST_NAMED = 30


@dataclass(frozen=True)
class PackageChooser:
    """Chooses the packages that a harness's commands need, never guessing from a mere name."""

    prescriptions: Sequence[Prescription]
    not_needed: Sequence[str]
    harness: Tree
    today: Tree
    """The files of the harness's own commit. An older commit may not list its tools yet."""
    paid_for: Collection[str] = ()
    """The scenarios that have runs. They keep their dependencies, so that those runs stay valid."""
    downloads: bool = True
    """Whether to add a package that only a command names, as `uvx NAME` does. It may not exist."""

    def dependencies(
        self,
        tree: Tree,
        day: str,
        toolchain: Collection[str],
        tools_day: str,
        also: Sequence[OptionalSet] = (),
    ) -> tuple[Dependencies, list[str]]:
        """Return a commit's dependencies plus the harness's tools, and the added names.

        Where a lock file fixes the project's packages, Python tools are those of `tools_day`.
        """
        plain, files = dependencies_of(tree, day, also), Files(tree)
        needs = needs_of(self.prescriptions, Files(Layered(self.harness, tree)), self.not_needed)
        needs = [need for need in needs if need.name not in tools.FAILS_OFFLINE]
        if not self.downloads:
            needs = [replace(need, pypi=None, npm=None) for need in needs]
        own = plain.request or KitRequest()
        python = _PythonChoice(files, Files(self.today), plain)
        npm, conda = dict[str, str](), dict[str, str]()
        for need in needs:
            if python.takes(need) or need.kind not in ("program", "npx"):
                continue
            if need.kind == "program" and (found := _conda_package(need.name, files)):
                conda |= {} if found[0] in toolchain else dict([found])
            elif need.name not in own.npm:
                npm |= _npm_package(need, files, Files(self.today))
        if python.sets:
            plain = dependencies_of(tree, day, [*also, *python.sets])
        request = (plain.request or KitRequest()).model_copy(
            update={"npm": npm | own.npm, "conda": conda | own.conda}
        )
        added = [f"the {kind} {name}" for kind, name in python.sets]
        added += sorted({*python.requires, *python.stand_ins, *npm, *conda})
        if python.requires or python.stand_ins:
            project = request.python or PythonProject()
            changes = {
                "requires": [*project.requires, *python.requires],
                "as_of": project.as_of or (tools_day if python.requires else None),
                "stand_ins": sorted({*project.stand_ins, *python.stand_ins} - {"uv"}),
            }
            request = request.model_copy(update={"python": project.model_copy(update=changes)})
        return replace(plain, request=request) if added else plain, added


class _PythonChoice:
    """Chooses Python tools, preferring the project's own groups and extras and their versions."""

    def __init__(self, files: Files, today: Files, plain: Dependencies) -> None:
        self.project = plain.request.python if plain.request else None
        self.sets, self.requires, self.stand_ins = list[OptionalSet](), list[str](), set[str]()
        self._offered: dict[OptionalSet, set[str]] = {}
        self._installed, self._listed_today = set[str](), set[str]()
        with suppress(RefusedError), reading("the project's manifests"):
            if self.project:
                self._installed = packages_in(files, self.project, plain.toolchain)
                self._offered = optional_sets(files, plain.toolchain)
            self._listed_today = set().union(*optional_sets(today, plain.toolchain).values())

    def takes(self, need: Need) -> bool:
        """Provide for a need if Python packages can meet it, and return whether they can."""
        if need.kind in ("group", "extra"):
            for kind, name in self._offered:
                if kind == need.kind and project_name(need.name) == project_name(name):
                    self._add((kind, name))
        elif need.name in tools.STAND_INS or (need.name in ("uv", "uvx") and not self.project):
            self.stand_ins.add(need.name.removesuffix("x"))
        elif need.kind == "npx" or need.name in ("uv", "uvx", "pip"):
            return False
        else:
            return self._find(need)
        return True

    def _find(self, need: Need) -> bool:
        known = {**tools.PYPI, **tools.ONLY_IF_DECLARED}.get(need.name, need.name)
        requirement = re.sub(r"@latest$", "", need.pypi or known).replace("@", "==")
        package = project_name(re.split(r"[^\w.-]", requirement)[0])
        own = self.project.own if self.project else []
        programs = {name for each in own for group in each.entry_points.values() for name in group}
        if package in self._installed or need.name in programs:
            return True
        if holders := [key for key, packages in self._offered.items() if package in packages]:
            self._add(min(holders, key=lambda key: len(self._offered[key])))
        elif need.pypi or need.name in tools.PYPI or package in self._listed_today:
            with suppress(ValidationError):
                self.requires += PythonProject(requires=[requirement]).requires
                self._installed.add(package)
        else:
            return False
        return True

    def _add(self, key: OptionalSet) -> None:
        if not self._offered[key] <= self._installed:
            self.sets.append(key)
            self._installed |= self._offered[key]


def _conda_package(program: str, files: Files) -> tuple[str, str] | None:
    """Return the conda-forge package and version for a program, if known."""
    if program == "task" and files.matching(tools.TASKFILE):
        return "go-task", "*"
    if program == "golangci-lint":
        # Each major version refuses the other's settings.
        settings = [files.text(path) or "" for path in files.matching(r"\.golangci\.\w+")]
        is_old = settings and not re.search(r'(?m)^ {0,4}"?version\W+2', settings[0])
        return program, "1" if is_old else "2"
    return (tools.CONDA[program], "*") if program in tools.CONDA else None


def _npm_package(need: Need, files: Files, today: Files) -> dict[str, str]:
    """Return the npm package and version for a program that the project lacks, if known."""
    spec = need.npm or need.name
    name, _, version = spec[1:].partition("@")
    name = spec[0] + name
    package = tools.NPM.get(name, name)
    is_declared = re.compile(rf'"{re.escape(package)}"\s*:\s*"(?:[~^<>=*\d]|catalog:|latest)')
    if package in ("npm", "npx", "node") or any(map(is_declared.search, _manifests(files))):
        return {}
    # `npx changeset` means the program of @changesets/cli, and not a package of that name.
    texts = [*_manifests(files), *filter(None, map(files.text, LOCKS))]
    is_downloaded = need.npm and (name != need.name or not any(name in text for text in texts))
    is_listed_today = any(map(is_declared.search, _manifests(today)))
    if is_downloaded or need.name in tools.NPM or is_listed_today:
        with suppress(ValidationError):
            return KitRequest(npm={package: version or _VERSIONS.get(package, "latest")}).npm
    return {}


def _manifests(files: Files) -> Iterator[str]:
    """Yield the text of each package.json up to two folders down, without its scripts."""
    for path in files.matching(r"(?:[^/]+/){0,2}package\.json"):
        yield re.sub(
            r'"scripts"\s*:\s*\{(?:"(?:\\.|[^"\\])*"|[^"}])*\}', "", files.text(path) or ""
        )


class Prescriber:
    """Finds the commands that an arm's files tell the agent to run."""

    def __init__(
        self,
        name: str,
        spec: ArmSpec,
        files: Tree,
        manual: str | None = None,
        *,
        written_for: RepoConventions | None,
    ) -> None:
        """For an arm from `init`, `written_for` is its agent: only what that loads is read."""
        self.name, self.spec, self.files, self._conventions = name, spec, files, written_for
        in_parts = matcher([path for part in spec.parts for path in part.paths])
        sectioned = {part.file for part in spec.parts}
        texts = {
            path: text_of(files[path])
            for path in sorted(files, key=lambda path: (path.count("/"), path))
            if path.endswith(DOCUMENTS) and (not written_for or path in sectioned or in_parts(path))
        }
        if manual and spec.manual:
            texts = {posixpath.basename(spec.manual): manual, **texts}
        self._read = texts.keys()
        self._own = [each for path, text in texts.items() for each in prescriptions_in(path, text)]

    def prescriptions(self, project: Tree) -> list[Prescription]:
        """Return the commands in the arm's text and settings, and in the documents it imports."""
        tree = Layered(self.files, project)
        always = loading_of(tree, self._conventions).always if self._conventions else {}
        more = (
            # A README also shows how to install and use the product, so only known tools count.
            each if path in self.files else replace(each, is_surely_shell=False)
            for path, loaded in always.items()
            if path not in self._read and (loaded.role != "import" or path.endswith(DOCUMENTS))
            for each in prescriptions_in(path, loaded.text)
        )
        return [*self._own, *more]


def missing_for_runs(context: Context, cells: Iterable[tuple[str, str]]) -> list[str]:
    """Return an error message if an arm tells the agent to run what its sandbox lacks.

    `cells` are the pairs of a scenario and an arm to check.
    """
    campaign, scenarios = context.campaign, defaultdict[str, dict[str, Scenario]](dict)
    from_init = read_ledger(campaign.workspace).arms
    for scenario, listed in () if context.agent.reads_solution else cells:
        arm = campaign.arms[listed]
        # An ablation has no text of its own, and nor has the control that `init` wrote.
        name = (arm.spec.controls if arm.name in from_init else arm.copy_of) or arm.name
        scenarios[name][scenario] = campaign.scenarios[scenario]
    known = repo_agents()
    agent = known.get(campaign.spec.agent.kind, known["claude-code"])
    search = Search(campaign.spec, context.provisioner, context.sandbox())
    for name, wanted in scenarios.items():
        if name in campaign.arms:
            arm, conventions = campaign.arms[name], agent if name in from_init else None
            files: Tree = lazy_files(arm.overlay) if arm.overlay else {}
            search.look(
                Prescriber(name, arm.spec, files, arm.manual, written_for=conventions),
                wanted.values(),
            )
    return [search.refusal(campaign.name)] if search.missing else []


class Search:
    """Looks in the sandbox for the tools that arms need, and collects the missing ones.

    Scenarios with the same kits and needs share one sandbox.
    """

    def __init__(self, spec: CampaignSpec, provisioner: Provisioner, sandbox: Sandbox) -> None:
        self._spec, self._provisioner, self._sandbox = spec, provisioner, sandbox
        self._answers: dict[tuple[Tools, str, str], list[bool]] = {}
        self.missing: defaultdict[tuple[str, Need], list[str]] = defaultdict(list)
        """For each arm and unmet need, the scenarios whose sandbox lacks it."""

    def look(self, arm: Prescriber, scenarios: Iterable[Scenario]) -> None:
        for scenario in scenarios:
            seed = lazy_files(scenario.seed)
            if not (prescriptions := arm.prescriptions(seed)):
                continue
            project = Files(Layered(arm.files, seed))
            needs = needs_of(prescriptions, project, self._spec.commands_not_needed)
            for need in self._unmet(arm, scenario, project, needs):
                self.missing[arm.name, need].append(scenario.name)

    def refusal(self, campaign: str) -> str:
        lines, names = [], dict.fromkeys(need.name for _, need in self.missing)
        for (arm, need), scenarios in self.missing.items():
            source = need.source
            command = " ".join(source.text.partition(" #")[0].split())[:80]
            problem = (
                f"cannot work: {why}" if (why := self._offline_reason(need)) else "is not installed"
            )
            where = scenarios[0] if len(scenarios) == 1 else count(len(scenarios), "task")
            lines.append(
                printable(f"{source.file}:{source.line} of {arm}: `{command}`: ")
                + f"{_NOUNS.get(need.kind, '')}{need.name} {problem} ({where})"
            )
        return listing(
            "An arm tells the agent to run what its sandbox lacks, and would pay for trying:",
            first_few(lines, _MOST_NAMED),
            "To give every arm a program, add its package to each scenario's `dependencies`, or "
            f"its conda-forge package to `toolchain` in pins/{campaign}.yaml.\nIf no task needs "
            f"these commands, add this line there:\n  commands_not_needed: "
            + json.dumps([*self._spec.commands_not_needed, *names]),
        )

    def _offline_reason(self, need: Need) -> str | None:
        name = need.name.replace("_", "-")
        return tools.FAILS_OFFLINE.get(name) if self._spec.network != "open" else None

    def _unmet(
        self, arm: Prescriber, scenario: Scenario, project: Files, needs: list[Need]
    ) -> Iterator[Need]:
        provisioner, role = self._provisioner, f"scenario/{scenario.name}"
        env = {**scenario.spec.env, **arm.spec.env, **self._spec.agent.env}
        asked = []
        for need in needs:
            may_download = need.kind == "npx" and self._spec.network == "open"
            is_own = _is_the_projects(need, project, scenario, has_path="PATH" in env)
            if self._offline_reason(need):
                yield need
            elif need.kind not in ("group", "extra") and not (may_download or is_own):
                asked.append(need)
        if not asked:
            return
        kits = provisioner.tools(role, f"arm/{arm.name}", "agent")
        found = self._probe(kits, joined(env, provisioner.tools(role).env), asked)
        yield from (need for need, is_there in zip(asked, found, strict=True) if not is_there)

    def _probe(self, kits: Tools, env: Mapping[str, str], needs: Sequence[Need]) -> list[bool]:
        question = json.dumps([[need.kind, need.name] for need in needs])
        if (key := (kits, json.dumps(env), question)) not in self._answers:
            # Each node_modules of the project holds links into the kit, so it is looked at there.
            copied = [each.target.removeprefix(WORKSPACE) for each in kits.mounts if each.copied]
            modules = ["/node_modules", *(f"/{NODE_TREE}{folder}" for folder in copied)]
            node_path = ":".join(f"{DEPENDENCIES}{folder}/.bin" for folder in modules)
            command = Command(
                [f"{TOOLCHAIN}/bin/python3", "-c", _PROBE, question, node_path],
                [mount for mount in kits.mounts if not mount.copied],
                env,
                kits.path,
                cwd="/",
                timeout_seconds=120,
            )
            said = capture(self._sandbox, command)
            if not said.exit.succeeded:
                problem = said.stderr.strip()[-500:] or "it timed out"
                raise PinbenchError(f"Could not look for the prescribed commands: {problem}")
            self._answers[key] = json.loads(said.stdout.splitlines()[-1])
        return self._answers[key]


def _is_the_projects(need: Need, project: Files, scenario: Scenario, *, has_path: bool) -> bool:
    """Whether the needed module or program is in the project or its reference solution."""
    if need.kind == "program" and _builds(project, need.name):
        return True
    if need.kind != "module" and not (need.kind == "program" and has_path):
        return False
    names = {need.name, f"{need.name}.py"}
    paths = [*project.paths, *(path for step in scenario.reference for path in step.entries)]
    return any(not names.isdisjoint(path.split("/")[:3]) for path in paths)


def _builds(project: Files, program: str) -> bool:
    """Whether a Go or Rust project builds this program. Its manual shows it as the product."""
    name = re.escape(program)
    if project.matching(rf"(?:.*/)?(?:cmd/{name}/[^/]+\.go|src/bin/{name}(?:/main)?\.rs)"):
        return True
    declared = re.compile(rf'(?m)^(?:module \S*/{name}(?:/v\d+)?|name *= *"{name}")\s*$')
    manifests = project.matching(r"(?:[^/]+/){0,2}(?:go\.mod|Cargo\.toml)")
    return any(declared.search(project.text(path) or "") for path in manifests)
