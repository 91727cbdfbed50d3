"""Makes the project that an agent starts from: the seed, the arm's files and the arm's set-up."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pinbench.agents.command import read_usage_line
from pinbench.running.context import Context
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount, Sandbox
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.fields import matcher
from pinbench.spec.folder import Entry, Folder
from pinbench.spec.loaded import Arm, Campaign, Scenario
from pinbench.spec.withheld import file_without_lines
from pinbench.store.disk_space import limited
from pinbench.store.history import start_repository
from pinbench.store.observations import AttemptEnd, Cost
from pinbench.store.redaction import Redactor

CONTROL_FILE = "PROJECT_RULES.md"
SETUP_SECONDS = 1800


def stripped(seed: Folder, arm: Arm) -> Folder:
    """Return the seed without the files that the arm's `strips` removes."""
    if not arm.spec.strips:
        return seed
    strips = matcher(arm.spec.strips)
    kept = {path: entry for path, entry in seed.entries.items() if not strips(path)}
    return replace(seed, entries=kept)


def overwrites(campaign: Campaign, manual_name: str) -> Iterator[str]:
    """Yield a message for each file of a seed, or of its own, that an arm would overwrite."""
    for arm in (arm for arm in campaign.arms.values() if not arm.copy_of):
        texts = {manual_name: arm.manual is not None, CONTROL_FILE: bool(arm.spec.generated_from)}
        written = {path: Entry("file", "") for path, writes in texts.items() if writes}
        laid = arm.overlay.entries if arm.overlay else {}
        for path in _in_the_way(laid, written):
            yield (
                f"arms/{arm.name}/arm.yaml: its manual would overwrite {arm.spec.files}/{path}. "
                "Remove that file, or `manual`."
            )
        found: dict[str, str] = {}
        for scenario in campaign.scenarios.values() if written or laid else ():
            for path in _in_the_way(stripped(scenario.seed, arm).entries, {**laid, **written}):
                found.setdefault(path, scenario.name)
        for path, name in found.items():
            yield (
                f"arms/{arm.name}/arm.yaml: it would overwrite scenarios/{name}/seed/{path}. "
                f"To replace that file, add `strips: [/{path}]`."
            )


def _in_the_way(below: Mapping[str, Entry], above: Mapping[str, Entry]) -> list[str]:
    """List the paths that two sets of files both have, unless both have a folder there."""
    (files, folders), (new_files, new_folders) = _places(below), _places(above)
    return sorted(files & (new_files | new_folders) | folders & new_files)


def _places(entries: Mapping[str, Entry]) -> tuple[set[str], set[str]]:
    files = {path for path, entry in entries.items() if entry.kind != "empty-folder"}
    holders = map(PurePosixPath, {path.rpartition("/")[0] for path in entries})
    above = {str(each) for holder in holders for each in (holder, *holder.parents)}
    return files, above | (entries.keys() - files)


def lay_out(
    context: Context, scenario: Scenario, arm: Arm, project: Path, control: str | None = None
) -> str:
    """Write the seed and the arm's files into a new git repository, and return its commit."""
    write_files(context, scenario, arm, project, control)
    snapshots = context.execution.snapshots
    tree = snapshots.take(project, scenario.spec.exclude).tree
    is_mined = scenario.spec.origin == "mined"
    return start_repository(snapshots, tree, project, arm.spec.git_identity, as_clone=is_mined)


def write_files(
    context: Context, scenario: Scenario, arm: Arm, project: Path, control: str | None
) -> None:
    """Write the seed and the arm's files, with no repository."""
    stripped(context.archived(scenario.seed), arm).copy_to(project)
    if arm.overlay:
        context.frozen(arm.overlay).copy_to(project)
    for path in arm.rewritten:
        (project / path).write_bytes(arm.rewritten_bytes(path))
    texts = {context.manual_name: arm.manual, CONTROL_FILE: control}
    _write(project, {path: text for path, text in texts.items() if text is not None})
    if withheld := scenario.spec.withheld:
        laid = arm.overlay.entries.items() if arm.overlay else ()
        documents = [path for path, e in laid if e.kind == "file" and path.endswith(DOCUMENTS)]
        for path in [*documents, *(path for path in texts if texts[path] is not None)]:
            content = file_without_lines((project / path).read_bytes(), withheld)
            (project / path).write_bytes(content)


def run_setup(
    context: Context, sandbox: Sandbox, scenario: Scenario, arm: Arm, project: Path
) -> tuple[AttemptEnd, str]:
    """Run the arm's set-up after `lay_out`. Return how it ended, and what it printed."""
    tools = context.provisioner.tools(f"arm/{arm.name}", f"scenario/{scenario.name}")
    with (
        context.scratch() as scratch,
        limited([project], context.campaign.spec.caps.disk_mb) as disk,
    ):
        (rules := scratch / "rules").mkdir()
        _write(rules, scenario.rules)
        command = Command(
            argv=arm.spec.setup or (),
            mounts=[
                Mount(project, WORKSPACE, writable=True),
                Mount(context.frozen(arm.files).root, "/opt/arm"),
                Mount(rules, "/opt/rules"),
                *tools.mounts,
            ],
            env={
                **context.provisioner.tools(f"scenario/{scenario.name}").env,
                **arm.spec.env,
                "PINBENCH_AGENT": context.campaign.spec.agent.kind,
                "PINBENCH_MANUAL": context.manual_name,
            },
            path=tools.path,
            network=context.campaign.spec.network == "open",
            timeout_seconds=SETUP_SECONDS,
            disk=disk,
        )
        captured = capture(sandbox, command, stop=context.stop.is_set)
        (printed := scratch / "stdout").write_text(captured.stdout, errors="replace")
        usage = read_usage_line(printed, "set-up")
    models = dict(usage.models or usage.seen)
    costs = [used.cost_usd for used in models.values()]
    # A set-up with no usage line ran no model. One with a line but no cost has an unknown cost.
    cap = context.campaign.spec.caps.run_cost_usd
    unknown = None in costs
    end = AttemptEnd(
        outcome="completed",
        cost=Cost(usd=cap, is_bound=True) if unknown else Cost.exactly(sum(filter(None, costs))),
        cost_source="cap" if unknown else "agent",
        models=models,
        seconds=captured.exit.seconds,
        turns=usage.turns,
    )
    if captured.exit.ended_by == "stop":
        end = end.model_copy(update={"outcome": "interrupted"})
    elif not captured.exit.succeeded:
        how = f"exited with {captured.exit.code}"
        if captured.exit.ended_by != "itself":
            how = f"was ended by its {captured.exit.ended_by.replace('-', ' ')}"
        said = Redactor([]).clean(captured.stderr.strip() or captured.stdout.strip())[-2000:]
        detail = f"The set-up of {arm.name} {how}{f': {said}' if said else '.'}"
        end = end.model_copy(update={"outcome": "setup-failed", "detail": detail})
    return end, captured.stdout + captured.stderr


def _write(root: Path, texts: Mapping[str, str]) -> None:
    for path, text in texts.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with (root / path).open("xb") as file:
            file.write(text.encode())
        (root / path).chmod(0o644)
