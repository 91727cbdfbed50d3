"""The published JSON Schemas, made from the models that read and write the files."""

import json
from typing import Any

from pydantic import TypeAdapter

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.pinning.lock import Lock
from pinbench.relay.ledger import LedgerLine
from pinbench.reporting.seal import SEAL, Seal
from pinbench.running.controls import ControlRecord
from pinbench.scoring.calibration import TreeRecord
from pinbench.scoring.checking import CheckRecord
from pinbench.scoring.funnel import FunnelRecord
from pinbench.scoring.outline import Outline
from pinbench.scoring.rubric.marking import ConductRecord
from pinbench.scoring.scores import SuiteScore
from pinbench.scoring.static_quality import QualityRecord
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.scenario import ScenarioSpec
from pinbench.store.grades import Grade
from pinbench.store.observations import (
    AttemptEnd,
    AttemptStart,
    BuildRecord,
    PaidSetup,
    RunRecord,
    StepRecord,
)
from pinbench.store.records import Record
from pinbench.store.reviews import Review
from pinbench.store.trace import TraceEvent

WRITTEN: dict[str, Any] = {"campaign": CampaignSpec, "scenario": ScenarioSpec, "arm": ArmSpec}

STORED: dict[str, tuple[str, Any]] = {
    "lock": ("pins.lock.json", Lock),
    "build": ("builds/*.json", BuildRecord),
    "paid-setup": ("setups/*.json", PaidSetup),
    "grade": ("grades/*.json", Grade),
    "run": ("runs/*/run.json", RunRecord),
    "attempt-start": ("runs/*/attempts/*/start.json", AttemptStart),
    "attempt-end": ("runs/*/attempts/*/end.json", AttemptEnd),
    "call": ("runs/*/attempts/*/calls.jsonl", LedgerLine),
    "trace-event": ("runs/*/attempts/*/trace.jsonl", TraceEvent),
    "step": ("runs/*/steps/*.json", StepRecord),
    "review": ("reviews/*.json", Review),
    "conduct": ("derived/conduct/*.json", ConductRecord),
    "control": ("derived/controls/*.json", ControlRecord),
    "tree": ("derived/trees/*.json", TreeRecord),
    "suite-score": ("derived/scores/*.json", SuiteScore),
    "check": ("derived/checks/*.json", CheckRecord),
    "funnel": ("derived/funnels/*.json", FunnelRecord),
    "outline": ("derived/outlines/*.json", Outline),
    "quality": ("derived/quality/*.json", QualityRecord),
    "result": ("results.jsonl", Row),
    "summary": ("summary.json", Summary),
    "seal": (SEAL, Seal),
}
"""Each with its files in an execution. A .jsonl file has one on each line."""


def schema_files() -> dict[str, str]:
    """The text of each schema, by its file's name."""
    models = WRITTEN | {name: model for name, (_, model) in STORED.items()}
    return {f"{name}.schema.json": _schema(model) for name, model in models.items()}


def _schema(model: Any) -> str:
    schema = TypeAdapter(model).json_schema()
    if isinstance(model, type) and issubclass(model, Record):
        schema["properties"]["checksum"] = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
        schema["required"] = ["format", *schema.get("required", []), "checksum"]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1) + "\n"
