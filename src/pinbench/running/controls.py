"""Generates and stores each control's PROJECT_RULES.md: a harness's information, as plain text."""

from collections.abc import Mapping
from itertools import product

from pinbench.errors import RefusedError, listing
from pinbench.running.context import Context
from pinbench.running.generators import GENERATORS, words
from pinbench.running.leaks import leaks_in
from pinbench.running.setup import CONTROL_FILE, lay_out, run_setup
from pinbench.spec.fields import matcher
from pinbench.spec.loaded import Arm, Campaign, Scenario
from pinbench.spec.text import encoding_of
from pinbench.store.observations import PaidSetup
from pinbench.store.records import Record, digest, read_derivation, write_record


class ControlRecord(Record):
    """The stored text that a control arm receives, in derived/controls/KEY.json."""

    scenario: str
    harness: str
    text: str


def controls_of(campaign: Campaign) -> list[tuple[str, str]]:
    """List the scenario and the harness of each control that a campaign needs."""
    harnesses = {campaign.arms[arm].spec.generated_from for arm in campaign.spec.arms}
    return list(product(campaign.scenarios, sorted(filter(None, harnesses))))


def control_key(context: Context, scenario: str, harness: str) -> str:
    """Return a control's key: a hash of all that the harness's set-up and the generator read."""
    inputs, platform = context.provisioner.lock.inputs, context.environment.platform
    roles = context.provisioner.toolchain_role, f"arm/{harness}", f"scenario/{scenario}"
    seen = inputs.scenarios[scenario].seen
    return digest(
        {
            "generator": GENERATORS[context.campaign.arms[harness].spec.generator].version,
            "arm": [inputs.arms[harness].seen, inputs.arms[harness].information],
            "agent": [context.campaign.spec.agent.kind, context.manual_name],
            "seed": {part: value for part, value in seen.items() if not part.startswith("prompt")},
            "rules": inputs.scenarios[scenario].rules,
            "kits": [context.provisioner.digest(role, platform) for role in roles],
        }
    )


def stored_control(context: Context, scenario: str, harness: str) -> str | None:
    """Return a control's text, or None if it has not been generated yet."""
    path = context.execution.derivation("controls", control_key(context, scenario, harness))
    record = read_derivation(path, ControlRecord)
    return record.text if record else None


def control_text(context: Context, scenario: str, harness: str) -> str:
    """Return a control's text, generating and storing it if need be."""
    key = control_key(context, scenario, harness)
    path = context.execution.derivation("controls", key)
    with context.exclusively(key):
        campaign = context.campaign
        if record := read_derivation(path, ControlRecord):
            # The hidden tests may have changed since it was generated.
            _refuse_leaks(campaign.scenarios[scenario], harness, {CONTROL_FILE: record.text})
            return record.text
        record = _as_received(context, key, scenario, harness) or generate(
            context, campaign.scenarios[scenario], campaign.arms[harness]
        )
        write_record(path, record)
        return record.text


def generate(context: Context, scenario: Scenario, harness: Arm) -> ControlRecord:
    """Run a harness's set-up on the seed, and turn the files that it leaves into a control."""
    snapshots = context.execution.snapshots
    with context.scratch() as project:
        lay_out(context, scenario, harness, project)
        if harness.spec.setup:
            end, _ = run_setup(context, context.scoring_sandbox(), scenario, harness, project)
            if end.cost.usd:
                paid = PaidSetup(scenario=scenario.name, arm=harness.name, cost=end.cost)
                context.execution.add_paid_setup(paid)
            context.check_stop()
            if end.outcome != "completed":
                raise RefusedError(f"{end.detail}\nFix arms/{harness.name}, then: doit pin")
        tree = snapshots.take(project, scenario.spec.exclude).tree
        snapshots.forget(project)
    named = matcher(harness.spec.information)
    files = {
        path: _text(snapshots.read(tree, path) or b"")
        for path, entry in sorted(snapshots.files(tree).items())
        if named(path) and entry.mode != 0o120000
    }
    _refuse_leaks(scenario, harness.name, files)
    text = GENERATORS[harness.spec.generator].write(files)
    _refuse_gaps(scenario, harness, text, found_files=bool(files))
    return ControlRecord(scenario=scenario.name, harness=harness.name, text=text)


def _as_received(context: Context, key: str, scenario: str, harness: str) -> ControlRecord | None:
    # A set-up that writes the time would give other bytes, and supersede the runs already paid.
    for run in context.execution.runs.values():
        if run.record.control_key == key and run.snapshots:
            text = context.execution.snapshots.read(run.snapshots[0].tree, CONTROL_FILE)
            if text is not None and digest(_text(text)) == run.record.pins.get("control"):
                return ControlRecord(scenario=scenario, harness=harness, text=_text(text))
    return None


def _text(content: bytes) -> str:
    return content.decode(encoding_of(content), errors="replace").replace("\r\n", "\n")


def _refuse_leaks(scenario: Scenario, harness: str, files: Mapping[str, str]) -> None:
    if leaked := leaks_in(scenario, files):
        heading = f"The set-up of {harness} on {scenario.name} gives away hidden tests:"
        raise RefusedError(listing(heading, leaked))


def _refuse_gaps(scenario: Scenario, harness: Arm, text: str, *, found_files: bool) -> None:
    passed_on = words(text)
    gaps = [
        f"scenarios/{scenario.name}/rules/{path}:{number}: {line.strip()[:80]}"
        for path, rule in (scenario.rules.items() if harness.spec.setup else ())
        for number, line in enumerate(rule.split("\n"), 1)
        if words(line) not in passed_on
    ]
    fix = f"Make the set-up store the rules, and `information` in arms/{harness.name} name them."
    if gaps:
        heading = f"The control of {harness.name} would lack rules that the harness is given:"
        raise RefusedError(listing(heading, gaps[:20], fix))
    if not found_files and scenario.rules:
        raise RefusedError(
            f"After the set-up of {harness.name} on {scenario.name}, no file matches its "
            f"`information`, so its control would be empty.\n{fix}"
        )
