"""Building a campaign from the flags of `pinbench run`, and writing it as a workspace."""

import math
import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from pinbench import places
from pinbench.agents.registry import agent_for
from pinbench.drafts.draft import Collection, File, Shelf, as_yaml, files_of, read_valid, write_file
from pinbench.drafts.written import Written, files_at, fingerprint
from pinbench.errors import RefusedError, listing
from pinbench.relay.prices import Prices
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import AgentSpec, CampaignSpec, is_scripted
from pinbench.spec.folder import is_folder, read_folder
from pinbench.spec.problems import Problems, shown, suggest
from pinbench.spec.workspace import campaign_file, choose_campaign, has_campaign
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.outputs import Outputs
from pinbench.store.records import remove_tree, write_atomically
from pinbench.suites.local_manifest import read_json
from pinbench.suites.registry import SUITES, Source, choose_suite, load_suite
from pinbench.suites.run_options import (
    BenchConfig,
    agent_of,
    campaign_keys,
    parse_cells,
    parse_prices,
)

_BARE = "bare"
"""The only arm when models are ranked. It adds nothing to a task, not even an instruction file."""

_ABOUT_MODELS = ("models", "labels", "provider", "providers", "prices", "model_access", "network")

_MARK = ".pinbench-run"
_OURS = ("pins", "scenarios", "arms", "agents", "outputs", "latest")
_HEADING = "# Written by `pinbench run`, which writes it anew each time.\n"


@dataclass(frozen=True)
class Flags:
    """The options of `pinbench run`. Each field is the flag of that name."""

    out: Path
    suite: str | None = None
    source: Source = field(default_factory=Source)
    cell: Sequence[str] = ()
    models: Path | None = None
    repeats: int | None = None
    limit: int | None = None
    agent: str | None = None
    agent_command: str | None = None
    agent_files: Path | None = None
    arms: Sequence[str] = ()
    price: Sequence[str] = ()
    cost_cap: float = 5
    budget: float | None = None
    toolchain: Sequence[str] = ()
    network: Literal["none", "open"] | None = None
    workers: int | None = None
    spend: bool = False
    fresh: bool = False


@dataclass(frozen=True)
class Implied:
    """The campaign, tasks and files that the flags of `pinbench run` stand for."""

    name: str
    spec: CampaignSpec
    collection: Collection
    files: Mapping[str, File]
    """The files of the arms and of the agent, by their paths in the workspace."""
    workers: int


def placed(workspace: Path, path: Path) -> Path:
    """Locate a path from a flag: a relative one in the workspace, or else the current folder."""
    path = Path(os.path.expanduser(path))
    is_here = os.path.exists(path) and not os.path.exists(workspace / path)
    return path if is_here or workspace == Path.cwd() else workspace / path


def imply(workspace: Path, flags: Flags, environ: Mapping[str, str]) -> Implied:
    """Build the campaign that the flags stand for, without writing anything.

    `workspace` supplies the arms, and the model if the flags name none.
    """
    name = choose_suite(flags.suite, flags.source)
    config = config_of(flags.models, name)
    agent, keys, files = _agent_and_models(workspace, flags, config, environ)
    keys["prices"] = keys.get("prices", {}) | parse_prices(
        flags.price, keys["models"], keys.get("labels", {})
    )
    _refuse_unpriced(agent, keys)
    is_unversioned = "@" not in (flags.agent or "") and (flags.agent or flags.cell or flags.models)
    if is_unversioned:
        agent = _at_earlier_version(agent, flags.out / f"pins/{name}.yaml")
    arms, arm_files = _arms(workspace, flags.arms)
    seconds, repeats = int(config.timeout_ms) / 1000, flags.repeats or int(config.repeats)
    collection = load_suite(name, flags.source, flags.limit, seconds, flags.out)
    if name == "local" and agent_for(agent).reads_solution:
        collection = _with_solutions(collection)
    if not collection.drafts:
        reasons = [f"{task}: {reason}" for task, reason in collection.skipped.items()]
        raise RefusedError(listing(f"No task of {name} can be run here.", reasons[:20]))
    runs = len(collection.drafts) * len(arms) * len(keys["models"]) * repeats
    packages = (each.partition("=") for each in flags.toolchain)
    # Each suite's campaign has its own copy, so that one suite's flags leave another's alone.
    own = {f"agents/{name}/{path}": file for path, file in files.items()}
    settings = {"max_turns": int(config.max_iterations), "files": f"agents/{name}" if own else None}
    fields = {
        "format": 1,
        "agent": agent.model_copy(update=settings),
        **keys,
        "compare": "models" if len(arms) == 1 else "arms",
        "suite": {"name": name, "notice": collection.notice, "skipped": dict(collection.skipped)},
        "scenarios": [draft.name for draft in collection.drafts],
        "arms": arms,
        "repetitions": repeats,
        "toolchain": {package: version or "*" for package, _, version in packages},
        "network": flags.network or keys.get("network", "none"),
        "caps": {"step_seconds": seconds, "run_cost_usd": flags.cost_cap},
        "budget": {"ceiling": _ceiling(flags, name, runs)},
    }
    try:
        spec = CampaignSpec.model_validate(fields)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
        raise RefusedError(listing("These flags do not make a valid campaign:", problems)) from None
    return Implied(name, spec, collection, own | arm_files, int(config.concurrency))


def _with_solutions(collection: Collection) -> Collection:
    """Skip the tasks with no solution, on which the `reference` agent would always fail."""
    solved = {d.name for d in collection.drafts for p in d.files if p.startswith("reference/")}
    reason = "it has no solutionDir for the reference agent to write"
    return replace(
        collection,
        drafts=[draft for draft in collection.drafts if draft.name in solved],
        skipped={d.name: reason for d in collection.drafts if d.name not in solved},
    )


def config_of(path: Path | None, suite: str) -> BenchConfig:
    if path:
        return read_json(path, BenchConfig, "The file of models")
    names = ("maxIterations", "concurrency", "timeoutMs")
    return BenchConfig.model_validate(dict(zip(names, SUITES[suite].limits, strict=True)))


def saved_campaign(workspace: Path) -> CampaignSpec | None:
    """Return the workspace's only campaign or its demo, or None if it has no campaign."""
    if not has_campaign(workspace):
        return None
    try:
        path = campaign_file(workspace, choose_campaign(workspace, None))
    except RefusedError:
        raise RefusedError(
            "This workspace has several campaigns, so the model is unclear. Name it with --cell."
        ) from None
    return _read_campaign(path)


def _read_campaign(path: Path) -> CampaignSpec:
    home, subject = path.parents[1], f"The campaign in {path.parents[1]}"
    spec: CampaignSpec = read_valid(home, f"pins/{path.name}", CampaignSpec, subject).value
    return spec


def _at_earlier_version(agent: AgentSpec, campaign: Path) -> AgentSpec:
    """Keep the agent version of the last `pinbench run`, so that no run is paid for again."""
    with suppress(RefusedError):
        if (then := _read_campaign(campaign).agent).kind == agent.kind:
            return agent.model_copy(update={"version": then.version})
    return agent


def _agent_and_models(
    workspace: Path, flags: Flags, config: BenchConfig, environ: Mapping[str, str]
) -> tuple[AgentSpec, dict[str, Any], dict[str, File]]:
    agent, files = agent_of(
        flags.agent, flags.agent_command, flags.agent_files, lambda path: placed(workspace, path)
    )
    adapter = agent_for(agent)
    if cells := parse_cells(flags.cell) or config.cells:
        return agent, campaign_keys(cells, environ, api=adapter.api), files
    if flags.models:
        raise RefusedError(f"{flags.models} has no `cells`. List some, or add --cell.")
    if adapter.reads_solution or (saved := saved_campaign(workspace)) is None:
        if adapter.api:
            raise RefusedError(
                "No model is named, and this folder has no campaign to take one from. Add "
                "--cell provider/model or --models bench.config.json. `--cell scripted` is free."
            )
        return agent, {"models": ["none"]}, files
    keys = {key: getattr(saved, key) for key in _ABOUT_MODELS}
    if flags.agent or flags.agent_command:
        api = saved.provider.api or agent_for(saved.agent).api
        return agent, keys | {"provider": saved.provider.model_copy(update={"api": api})}, files
    if saved.agent.files:
        files = files_of(read_folder(workspace / saved.agent.files))
    return saved.agent, keys, files


def _refuse_unpriced(agent: AgentSpec, keys: Mapping[str, Any]) -> None:
    adapter, prices = agent_for(agent), Prices(keys["prices"])
    unpriced = [m for m in keys["models"] if not is_scripted(m) and prices.of(m) is None]
    if unpriced and adapter.api:
        raise RefusedError(
            listing(
                "pinbench has no price for these models, so it cannot hold a run to its cost cap:",
                unpriced,
                "If the name is right, give USD per million tokens: "
                f"--price {unpriced[0]}=INPUT,OUTPUT,CACHE_READ\nNothing was run.",
            )
        )


def _arms(workspace: Path, given: Sequence[str]) -> tuple[list[str], dict[str, File]]:
    """Return the arms' names, with a baseline added if missing, and the unbundled arms' files."""
    names = list(dict.fromkeys(n.strip() for each in given for n in each.split(",") if n.strip()))
    if not names:
        return [_BARE], {f"arms/{_BARE}/arm.yaml": File(b"format: 1\nrole: baseline\n")}
    files: dict[str, File] = {}
    shelves = [workspace / "arms", places.bundle() / "arms"]
    # By folder, so that an arm with a misnamed file is not taken for the bundled one of its name.
    known = {folder.name: folder for s in reversed(shelves) for folder in s.glob("[!.]*/")}

    def read(name: str) -> ArmSpec:
        if name not in known:
            raise RefusedError(f"--arms: there is no arms/{name}/. {suggest(name, sorted(known))}")
        problems = Problems()
        home = WorkspaceFiles(known[name].resolve(), f"arms/{name}/", problems)
        spec: ArmSpec = home.document("arm.yaml", ArmSpec).value
        problems.refuse_if_any(f"The arm {shown(name)}")
        if known[name].parent != shelves[1]:
            files.update(files_of(read_folder(known[name]), f"arms/{name}"))
        return spec

    specs = [read(name) for name in names]
    if all(spec.role != "baseline" for spec in specs):
        read("baseline")
        names.insert(0, "baseline")
    for spec in specs:
        if spec.controls:
            read(spec.controls)
    return names, files


def _ceiling(flags: Flags, name: str, runs: int) -> float:
    """Return --budget, or else a ceiling that covers past spending and every run at its cap.

    It rises in steps, so that it seldom changes.
    """
    if flags.budget is not None:
        return flags.budget
    worst = runs * flags.cost_cap
    if not 0 < worst < math.inf:
        raise RefusedError("--cost-cap must be an amount of USD above 0.")
    spent = Outputs.of(flags.out, name).current().spent.usd
    return worst * (1 + max(1, math.ceil(spent / worst - 1e-9)))


@dataclass(frozen=True)
class Replaced:
    """A backup of what `write_workspace` overwrote, kept until the campaign really starts."""

    out: Path
    outputs: Outputs
    folder: Path
    paths: list[str]
    edits: list[Path]
    """The lasting copies of the files and folders that may have been edited by hand."""

    def put_back(self) -> None:
        """Restore the overwritten files, so that they match the earlier results again."""
        with self.outputs.locked():
            for path in self.paths if (self.folder / "pins").is_dir() else ():
                if (self.out / path).is_dir():
                    remove_tree(self.out / path)
                if (self.folder / path).exists():
                    (self.folder / path).replace(self.out / path)

    def drop(self) -> None:
        remove_tree(self.folder)


def write_workspace(out: Path, implied: Implied) -> Replaced:
    """Write the campaign into `out`, and return a backup of what it replaced.

    Stored runs are never touched, and nor is a folder that holds someone's own files.
    """
    _claim(out)
    spec, outputs = implied.spec, Outputs.of(out, implied.name)
    own = f"agents/{implied.name}"
    arms = {*spec.arms, *(p.split("/")[1] for p in implied.files if p.startswith("arms/"))}
    pins = [f"pins/{implied.name}.{ending}" for ending in ("yaml", "lock.json")]
    folders = [own, *(f"arms/{a}" for a in arms), *(f"scenarios/{s}" for s in spec.scenarios)]
    campaign = (_HEADING + as_yaml(spec)).encode()
    with outputs.locked():
        remove_tree(kept := outputs.scratch.with_name("replaced"))
        edits = _copy_edits(out, folders, implied, pins[0], campaign)
        replaced = Replaced(out, outputs, kept / secrets.token_hex(8), [*folders, *pins], edits)
        for path in (path for path in replaced.paths if (out / path).exists()):
            (replaced.folder / path).parent.mkdir(parents=True, exist_ok=True)
            if path in pins:
                (replaced.folder / path).write_bytes((out / path).read_bytes())
            else:
                (out / path).rename(replaced.folder / path)
        shelf = Shelf(out)
        for draft in implied.collection.drafts:
            shelf.write(draft)
        for path, file in implied.files.items():
            write_file(out, path, file)
        write_atomically(out / pins[0], campaign)
    return replaced


def _copy_edits(
    out: Path, folders: Sequence[str], implied: Implied, campaign_path: str, campaign: bytes
) -> list[Path]:
    """Record what is about to be written, and copy to OUT/edited/ what else is in its place."""
    drafts = {f"scenarios/{draft.name}": draft for draft in implied.collection.drafts}

    def wanted(path: str) -> Mapping[str, File]:
        if path in drafts:
            return drafts[path].all_files()
        if path == campaign_path:
            return {"": File(campaign)}
        inside = (each for each in implied.files if each.startswith(f"{path}/"))
        return {each.removeprefix(f"{path}/"): implied.files[each] for each in inside}

    copies = []
    for path in [*folders, campaign_path]:
        written, place = Written(out, path), out / path
        written.add(fingerprint(wanted(path).items()))
        if place.exists() and (found := fingerprint(files_at(place))) not in written.fingerprints:
            copies.append(copy := out / "edited" / found[:8] / path)
            if not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                partial = copy.with_name(f".{secrets.token_hex(8)}.partial")
                if is_folder(place):
                    shutil.copytree(place, partial, symlinks=True)
                else:
                    shutil.copy2(place, partial, follow_symlinks=False)
                partial.rename(copy)
    return copies


def point_latest(out: Path, name: str) -> None:
    """Make OUT/latest lead to the results that were just written."""
    link = out / "latest"
    if link.is_symlink():
        link.unlink()
    if not link.exists():
        link.symlink_to(Outputs.of(Path(), name).latest)


def _claim(out: Path) -> None:
    if (out / _MARK).is_file():
        return
    if os.path.lexists(out) and not out.is_dir():
        raise RefusedError(f"--out: {out} is not a folder. Name a new one.")
    if taken := [name for name in _OURS if os.path.lexists(out / name)]:
        raise RefusedError(
            f"--out: {out} has a {taken[0]}/ that `pinbench run` did not make, and might be "
            "overwritten. Name a new folder."
        )
    write_atomically(out / _MARK, b"`pinbench run` rewrites all here but outputs/.\n")
