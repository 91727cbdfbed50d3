"""Looking in the real sandbox for what each arm prescribes, before a run is paid for."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from pinbench.errors import PinbenchError, count, listing
from pinbench.pinning.equipment import Equipment, Tools
from pinbench.pinning.layout import NODE_TREE
from pinbench.pinning.project.linking import DEPENDENCIES
from pinbench.running.bench import Bench
from pinbench.running.patterns import matcher
from pinbench.running.place import joined
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import TOOLCHAIN, WORKSPACE, Command, Sandbox
from pinbench.sources.dependencies.found import Files
from pinbench.sources.draft import File
from pinbench.sources.harness.agents import CLAUDE_CODE, CODEX, Habits
from pinbench.sources.harness.ledger import read_ledger
from pinbench.sources.harness.loading import loading_of
from pinbench.sources.harness.trees import Layered, Tree, text_of
from pinbench.sources.prescribed import tools
from pinbench.sources.prescribed.needs import Need, needs_of
from pinbench.sources.prescribed.reading import Prescription, prescriptions_in
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Scenario
from pinbench.spec.part_sizes import DOCUMENTS
from pinbench.spec.walk import printable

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


class FolderTree(Mapping[str, File]):
    """A folder as a tree whose files are read when they are asked for."""

    def __init__(self, folder: Folder | None) -> None:
        self._folder, self._entries = folder, folder.entries if folder else {}

    def __getitem__(self, path: str) -> File:
        kind = self._entries[path].kind
        assert self._folder is not None
        assert kind != "removed"
        return File(b"" if kind == "empty-folder" else self._folder.read(path), kind)

    def __contains__(self, path: object) -> bool:
        return path in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class Prescriber:
    """An arm, and the commands in its text."""

    def __init__(
        self,
        name: str,
        spec: ArmSpec,
        files: Tree,
        manual: str | None = None,
        *,
        written_for: Habits | None,
    ) -> None:
        """If `init` wrote the arm, `written_for` is its agent, and only what that loads is read."""
        self.name, self.spec, self.files, self._habits = name, spec, files, written_for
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
        """With those in its settings, and in the project's own documents that it imports."""
        tree = Layered(self.files, project)
        always = loading_of(tree, self._habits).always if self._habits else {}
        more = (
            # A README also shows how to install and use the product, so only known tools count.
            each if path in self.files else replace(each, is_surely_shell=False)
            for path, loaded in always.items()
            if path not in self._read and (loaded.role != "import" or path.endswith(DOCUMENTS))
            for each in prescriptions_in(path, loaded.text)
        )
        return [*self._own, *more]


def missing_for_runs(bench: Bench, cells: Iterable[tuple[str, str]]) -> list[str]:
    """The refusal, if an arm prescribes what its sandbox lacks. A cell is a scenario and an arm."""
    campaign, scenarios = bench.campaign, defaultdict[str, dict[str, Scenario]](dict)
    from_init = read_ledger(campaign.workspace).arms
    for scenario, listed in () if bench.agent.reads_solution else cells:
        arm = campaign.arms[listed]
        # An ablation has no text of its own, and nor has the control that `init` wrote.
        name = (arm.spec.controls if arm.name in from_init else arm.copy_of) or arm.name
        scenarios[name][scenario] = campaign.scenarios[scenario]
    agent = CODEX if campaign.spec.agent.kind == CODEX.kind else CLAUDE_CODE
    search = Search(campaign.spec, bench.equipment, bench.sandbox())
    for name, wanted in scenarios.items():
        if name in campaign.arms:
            arm, habits = campaign.arms[name], agent if name in from_init else None
            files = FolderTree(arm.overlay)
            search.look(
                Prescriber(name, arm.spec, files, arm.manual, written_for=habits), wanted.values()
            )
    return [search.refusal(campaign.name)] if search.missing else []


class Search:
    """Gathers what is missing. Scenarios with the same kits and needs share one sandbox."""

    def __init__(self, spec: CampaignSpec, equipment: Equipment, sandbox: Sandbox) -> None:
        self._spec, self._equipment, self._sandbox = spec, equipment, sandbox
        self._answers: dict[tuple[Tools, str, str], list[bool]] = {}
        self.missing: defaultdict[tuple[str, Need], list[str]] = defaultdict(list)
        """The scenarios that lack it, by the arm and the need."""

    def look(self, arm: Prescriber, scenarios: Iterable[Scenario]) -> None:
        for scenario in scenarios:
            seed = FolderTree(scenario.seed)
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
            fault = f"cannot work: {why}" if (why := self._fault(need)) else "is not installed"
            where = scenarios[0] if len(scenarios) == 1 else count(len(scenarios), "task")
            lines.append(
                printable(f"{source.file}:{source.line} of {arm}: `{command}`: ")
                + f"{_NOUNS.get(need.kind, '')}{need.name} {fault} ({where})"
            )
        if (more := len(lines) - _MOST_NAMED) > 0:
            lines[_MOST_NAMED:] = [f"and {more} more"]
        return listing(
            "An arm tells the agent to run what its sandbox lacks, and would pay for trying:",
            lines,
            "To give every arm a program, add its package to each scenario's `dependencies`, or "
            f"its conda-forge package to `toolchain` in pins/{campaign}.yaml.\nIf no task needs "
            f"these commands, add this line there:\n  commands_not_needed: "
            + json.dumps([*self._spec.commands_not_needed, *names]),
        )

    def _fault(self, need: Need) -> str | None:
        name = need.name.replace("_", "-")
        return tools.OFFLINE_FAULTS.get(name) if self._spec.network != "open" else None

    def _unmet(
        self, arm: Prescriber, scenario: Scenario, project: Files, needs: list[Need]
    ) -> Iterator[Need]:
        equipment, role = self._equipment, f"scenario/{scenario.name}"
        env = {**scenario.spec.env, **arm.spec.env, **self._spec.agent.env}
        yield from filter(self._fault, needs)
        asked = [
            need
            for need in needs
            if need.kind not in ("group", "extra")
            and not (self._fault(need) or (need.kind == "npx" and self._spec.network == "open"))
            and not _is_the_projects(need, project, scenario, has_path="PATH" in env)
        ]
        if not asked:
            return
        kits = equipment.tools(role, f"arm/{arm.name}", "agent")
        found = self._probe(kits, joined(env, equipment.tools(role).env), asked)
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
                fault = said.stderr.strip()[-500:] or "it timed out"
                raise PinbenchError(f"Could not look for the prescribed commands: {fault}")
            self._answers[key] = json.loads(said.stdout.splitlines()[-1])
        return self._answers[key]


def _is_the_projects(need: Need, project: Files, scenario: Scenario, *, has_path: bool) -> bool:
    """Whether the project has the module or the program itself, or a solution writes it."""
    if need.kind != "module" and not (need.kind == "program" and has_path):
        return False
    names = {need.name, f"{need.name}.py"}
    paths = [*project.paths, *(path for step in scenario.reference for path in step.entries)]
    return any(not names.isdisjoint(path.split("/")[:3]) for path in paths)
