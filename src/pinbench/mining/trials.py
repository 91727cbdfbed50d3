"""Drafting a scenario from a commit, and checking that it is a task before it is kept.

The commit's parent is the seed, and its tests are the hidden tests. Some test must always fail on
the seed and always pass on the fix, scored by the code and in the sandbox that a campaign uses.
That campaign, pins/mined.yaml, is free: its agent replays each commit.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench import places
from pinbench.agents.registry import agent_for
from pinbench.drafts.draft import (
    PLAIN_ARM,
    Draft,
    File,
    Shelf,
    as_yaml,
    removed_paths,
    write_campaign,
)
from pinbench.drafts.repository import Commit
from pinbench.errors import PinbenchError, RefusedError
from pinbench.mining.change import Change, folder_of_tests, is_for_tests
from pinbench.mining.languages import LANGUAGES, checks_of
from pinbench.mining.languages.protocol import Plan
from pinbench.mining.trees import whole
from pinbench.pinning.inputs import pin_inputs
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import CONDA_FORGE, NIX, Lock, lock_path, read_lock, write_lock
from pinbench.pinning.provisioner import Provisioner
from pinbench.pinning.resolve import kind_of, resolve_lock, wanted_kits
from pinbench.pinning.toolchain import Shell
from pinbench.pinning.tools import sandbox_platform
from pinbench.running.context import Context
from pinbench.sandbox.protocol import Mount, SandboxError
from pinbench.scoring.calibration import tree_of
from pinbench.scoring.derived import Derived
from pinbench.scoring.scores import Suite, SuiteScore
from pinbench.spec.campaign import AgentSpec, Budget, CampaignSpec, Caps
from pinbench.spec.folder import Folder
from pinbench.spec.kit import KitRequest
from pinbench.spec.loaded import Campaign, Scenario
from pinbench.spec.problems import Problems
from pinbench.spec.scenario import (
    DEFAULT_EXCLUSIONS,
    ScenarioSpec,
    StepSpec,
    SuiteSpec,
    steers_tests,
)
from pinbench.spec.workspace import load_campaign
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, remove_tree

CAMPAIGN = "mined"
RECORDS = "mined"

_WHERE_IT_RUNS = {"sandbox", "image", "cpus", "memory_mb"}

PROMPT = "prompt.md"
_ORACLE = "oracle"
_TEST_SECONDS = 600
_MOST_INSTALLS = 3
_MOST_COMPILED = 2**30
"""The bytes past which a worker's cache for the compiler is emptied."""


def campaign_files(workspace: Path) -> list[Path]:
    """Return the workspace's campaign files, with pins/mined.yaml first."""
    return sorted(workspace.glob("pins/*.yaml"), key=lambda path: (path.stem != CAMPAIGN, path))


def campaign_of(workspace: Path, scenarios: str) -> CampaignSpec | None:
    """Return the first campaign with a scenario whose name starts with `scenarios`."""
    home = WorkspaceFiles(workspace.resolve(), "", Problems())
    for path in campaign_files(workspace):
        spec: CampaignSpec | None = home.document(f"pins/{path.name}", CampaignSpec).value
        if spec and any(name.startswith(scenarios) for name in spec.scenarios):
            return spec
    return None


def campaign_text(
    scenarios: Sequence[str],
    toolchain: Mapping[str, str],
    like: CampaignSpec | None = None,
    image: str | None = None,
) -> str:
    """Return the text of pins/mined.yaml. Its sandbox is that of `like`, unless `image` is set."""
    where = like.model_dump(include=_WHERE_IT_RUNS) if like else {}
    spec = CampaignSpec(
        format=1,
        agent=AgentSpec(kind="reference", version="1"),
        models=["scripted"],
        scenarios=list(scenarios),
        arms=[PLAIN_ARM],
        toolchain=dict(toolchain),
        caps=Caps(run_cost_usd=1),
        budget=Budget(ceiling=len(scenarios)),
        **(where | {"sandbox": "docker", "image": image} if image else where),
    )
    return f"# Free: the `reference` agent replays each real commit.\n{as_yaml(spec)}"


def draft_of(
    collection: str,
    commit: Commit,
    change: Change,
    plans: Sequence[Plan],
    dependencies: KitRequest | None,
) -> Draft:
    """Draft a scenario from a commit. Its prompt is left out, since that goes in prompts.md."""
    before, after = change.before, change.after
    extra = {path: file for plan in plans for path, file in plan.files.items()}
    tests = {path: after[path] for path in after if is_for_tests(path) or steers_tests(path)}
    setup = [path for each in LANGUAGES for path in each.setup_files(after, tests | extra)]
    tests |= {path: after[path] for path in setup} | extra
    # Whole folders, since a test may read every file that it finds in one.
    replaced = {folder_of_tests(path) or path for path in change.paths if is_for_tests(path)}
    replaced |= {folder for path in after if (folder := folder_of_tests(path))}
    removes = sorted(path for path in replaced if path not in after)
    before, after = whole(before), whole(after)
    written = [path for path, entry in after.entries.items() if entry != before.entries.get(path)]
    names = [plan.tests.framework or "tests" for plan in plans]
    suites = [
        SuiteSpec(
            name=names[n] if names.count(names[n]) == 1 else f"{names[n]}-{n + 1}",
            runner="project",
            path=_ORACLE,
            run=plan.run,
            project=plan.tests.model_copy(update={"removes": removes}),
            after=[1],
            test_seconds=_TEST_SECONDS,
        )
        for n, plan in enumerate(plans)
    ]
    committed = {part for path in [*before, *after] for part in path.split("/")}
    spec = ScenarioSpec(
        format=1,
        version=commit.id[:12],
        title=" ".join(commit.subject.split())[:200] or None,
        rationale=f"Mined from the commit {commit.id}.",
        collection=collection,
        origin="mined",
        dependencies=dependencies,
        exclude=[each for each in DEFAULT_EXCLUSIONS if each not in committed],
        steps=[StepSpec(prompt=PROMPT, removes=removed_paths(before, after))],
        suites=suites,
        checks=checks_of(before),
    )
    files = {
        **{f"seed/{path}": file for path, file in before.items()},
        **{f"reference/1/{path}": after[path] for path in written},
        **{f"{_ORACLE}/{path}": file for path, file in tests.items()},
    }
    return Draft(f"{collection}-{commit.id[:9]}", spec, files)


class UnresolvedError(PinbenchError):
    """No versions could be found for the packages that a draft needs."""


@dataclass(frozen=True)
class Trial:
    """One draft with its packages pinned, ready to be scored on its seed or on its fix."""

    derived: Derived
    scenario: Scenario

    def score(self, spec: SuiteSpec, *, fixed: bool, repeat: int = 0) -> SuiteScore:
        return self._suite(spec).score(self.derived, self._tree(fixed), repeat)

    def log(self, spec: SuiteSpec, *, fixed: bool) -> Path:
        return self.derived.log_path(self._suite(spec).key_on(self._tree(fixed)))

    def kits(self) -> dict[str, Path]:
        """Return the kit folders that the agent's sandbox will have, by their mount points."""
        provisioner = self.derived.context.provisioner
        roles = (provisioner.toolchain_role, f"scenario/{self.scenario.name}")
        kits = (kit for r in roles if r in provisioner.lock.kits for kit in provisioner.kits(r))
        return {kit.mount.target: kit.root for kit in kits}

    def _suite(self, spec: SuiteSpec) -> Suite:
        tests = self.scenario.oracles[spec.name]
        return Suite.of(self.derived, self.scenario.name, spec, tests, is_holdout=False)

    def _tree(self, fixed: bool) -> str:
        return tree_of(self.derived, self.scenario, self.scenario.reference if fixed else ())


class _StagedContext(Context):
    """The context of a draft's temporary workspace, whose folders no one edits."""

    def frozen(self, folder: Folder) -> Folder:
        is_staged = folder.root.is_relative_to(self.campaign.workspace.resolve())
        return folder if is_staged else super().frozen(folder)

    def kept_build(self, key: str) -> Path:
        return self.scratch_root / f"built-{key}"

    def compiler_cache(self, kits: Sequence[Mount]) -> Path:
        """Return this thread's cache for these kits. It keeps none for any others."""
        own = self.outputs.scratch / f"compiled-{threading.get_ident()}"
        cache = own / digest([str(kit.source) for kit in kits])
        if not cache.is_dir() or sum(p.lstat().st_size for p in own.rglob("*")) > _MOST_COMPILED:
            remove_tree(own)
        return cache


class Trials:
    """Sets up a `Trial` for each draft. Threads may share one while its outputs are locked.

    The scores are stored in the next execution of pins/mined.yaml, which so starts calibrated.
    """

    def __init__(
        self, workspace: Path, like: CampaignSpec | None, image: str | None = None
    ) -> None:
        self.outputs = Outputs.of(workspace, CAMPAIGN)
        self.stop = threading.Event()
        self.say: Callable[[str], None] = lambda _: None
        self._workspace, self._like, self._image = workspace, like, image
        self._kit_record = workspace / RECORDS / "kits.json"
        self._execution = self.outputs.current(fresh=True)
        self._kits = Kits(places.cache(), sandbox_platform())
        self._shell = Shell.entered()
        self._guard = threading.Lock()
        self._resolving: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._failures: dict[str | None, list[str]] = {}
        self._toolchains: dict[str, dict[str, Path]] = {}

    def kits_known(self, toolchain: Mapping[str, str]) -> dict[str, Path]:
        """Return the toolchain's folder by its mount point, if an earlier trial has used it."""
        return self._toolchains.get(digest(toolchain), {})

    @contextmanager
    def of(self, draft: Draft, toolchain: Mapping[str, str]) -> Iterator[Trial]:
        """Write a draft into a temporary workspace, load it as a campaign would, and pin it."""
        stage = self.outputs.scratch / draft.name
        try:
            files = {**draft.files, PROMPT: File(b"None yet.\n")}
            Shelf(stage, self._workspace).write(replace(draft, files=files))
            text = campaign_text([draft.name], toolchain, self._like, self._image)
            write_campaign(stage, CAMPAIGN, text)
            campaign = load_campaign(stage, CAMPAIGN)
            provisioner = self.provisioner(campaign)
            agent, scratch = agent_for(campaign.spec.agent), stage / "scratch"
            context = _StagedContext(
                campaign, agent, provisioner, self.outputs, self._execution, scratch, stop=self.stop
            )
            try:
                context.scoring_sandbox()
            except RefusedError as error:
                # No commit is to blame, and none would fare better.
                raise SandboxError(str(error)) from None
            kit = provisioner.kit(provisioner.toolchain_role)
            self._toolchains[digest(toolchain)] = {kit.mount.target: kit.root}
            self._install(provisioner, f"scenario/{draft.name}")
            yield Trial(Derived(context), campaign.scenarios[draft.name])
        finally:
            remove_tree(stage)

    def _install(self, provisioner: Provisioner, role: str) -> None:
        """Install a draft's dependencies, unless that has failed too often for other commits."""
        failures = self._failures.setdefault(provisioner.digest(role), [])
        if len(failures) >= _MOST_INSTALLS:
            raise PinbenchError(failures[-1])
        if role in provisioner.lock.kits and not provisioner.is_installed(role):
            self.say(
                f"Installing the dependencies of {role.partition('/')[2]}, which can take minutes"
            )
        try:
            provisioner.tools(role)
        except PinbenchError as error:
            failures.append(str(error))
            raise

    def provisioner(self, campaign: Campaign) -> Provisioner:
        """Return a provisioner of the campaign's kits, at the versions that mining resolved."""
        try:
            lock = self._lock(campaign)
        except PinbenchError as error:
            raise UnresolvedError(str(error)) from None
        return Provisioner(campaign.spec, lock, self._kits, campaign.workspace, self.outputs.folder)

    def _lock(self, campaign: Campaign) -> Lock:
        provider = NIX if self._shell else CONDA_FORGE
        wanted = wanted_kits(campaign, None, self._kits.platform, provider)
        inputs = pin_inputs(campaign, {})
        with self._guard:
            resolving = self._resolving[digest(list(wanted.values()))]
        with resolving:
            paths = [self._kit_record, lock_path(self._workspace, CAMPAIGN)]
            locks = list(filter(None, map(read_lock, paths)))
            known = {role: kit for lock in locks for role, kit in lock.kits.items()}
            old = Lock(format=1, inputs=inputs, kits=known)
            lock = resolve_lock(
                inputs, wanted, self._kits, campaign.workspace, old, shell=self._shell
            )
            self._remember(lock)
        return lock.for_provider(provider)

    def _remember(self, lock: Lock) -> None:
        """Record a lock's kits, so that no later mining resolves the same request again."""
        with self._guard:
            old = read_lock(self._kit_record)
            kits = dict(old.kits) if old else {}
            for role, kit in lock.kits.items():
                if kind_of(role) in ("toolchain", "scenario"):
                    kits[f"known/{digest(kit.request)[:16]}"] = kit
            if old is None or kits != old.kits:
                write_lock(self._kit_record, lock.model_copy(update={"kits": kits}))
