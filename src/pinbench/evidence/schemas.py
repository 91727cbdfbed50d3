"""Generating the published JSON Schemas, and checking a stored file against its schema."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import TypeAdapter

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.pinning.lock import Lock
from pinbench.relay.ledger import LedgerLine
from pinbench.report.results import SEAL, Seal, is_as_written
from pinbench.running.controls import ControlRecord
from pinbench.scoring.calibration import TreeRecord
from pinbench.scoring.checking import CheckRecord
from pinbench.scoring.funnel import FunnelRecord
from pinbench.scoring.rubric.marking import ConductRecord
from pinbench.scoring.scores import SuiteScore
from pinbench.scoring.static_quality import Outline, QualityRecord
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.rules_file import RulesFile
from pinbench.spec.scenario import ScenarioSpec
from pinbench.store.execution import OutsideGrade, Review
from pinbench.store.observations import (
    AttemptEnd,
    AttemptStart,
    BuildRecord,
    PaidSetup,
    RunRecord,
    StepRecord,
)
from pinbench.store.records import Record, digest
from pinbench.store.trace import TraceEvent

WRITTEN: dict[str, Any] = {
    "campaign": CampaignSpec,
    "scenario": ScenarioSpec,
    "arm": ArmSpec,
    "rules": RulesFile,
}

STORED: dict[str, tuple[str, Any]] = {
    "lock": ("pins.lock.json", Lock),
    "build": ("builds/*.json", BuildRecord),
    "paid-setup": ("setups/*.json", PaidSetup),
    "grade": ("grades/*.json", OutsideGrade),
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
"""The file pattern and model of each kind of stored record. A .jsonl file has one a line."""


def schema_files(**more: Any) -> dict[str, str]:
    """Return the text of each JSON Schema, by file name. `more` are the models of higher layers."""
    models = WRITTEN | {name: model for name, (_, model) in STORED.items()} | more
    return {f"{name}.schema.json": _schema(model) for name, model in models.items()}


def _schema(model: Any) -> str:
    schema = TypeAdapter(model).json_schema()
    if isinstance(model, type) and issubclass(model, Record):
        schema["properties"]["checksum"] = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
        schema["required"] = ["format", *schema.get("required", []), "checksum"]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1) + "\n"


def damage_of(path: Path, kind: str) -> str | None:
    """Say how a stored .json file was altered, or return None. `kind` is a key of STORED."""
    content, model = path.read_bytes(), STORED[kind][1]
    try:
        fields = json.loads(content)
        if not isinstance(fields, dict):
            return "it is not a JSON object"
        if issubclass(model, Record) and fields.pop("checksum", None) != digest(fields):
            return "its checksum does not match"
        # pydantic spells the summary, and the seal has its hash.
        if kind != "summary" and not is_as_written(content):
            return "its white space or spelling has changed"
    except (ValueError, RecursionError):
        return "it is not JSON"
    return None


def misfit_of(path: Path, kind: str) -> str | None:
    """Describe the first way in which a stored file fails its schema, or return None."""
    if path.suffix != ".jsonl":
        return _misfit(path.read_bytes(), kind)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            # A build that was killed may have left half a line. The file's hash covers that too.
            if line.endswith(b"\n") and (misfit := _misfit(line, kind)):
                return f"line {number}: {misfit}"
    return None


def _misfit(content: bytes, kind: str) -> str | None:
    try:
        error = best_match(_validator(kind).iter_errors(json.loads(content)))
    except (ValueError, RecursionError):
        return "it is not JSON"
    return error and f"{error.json_path} fails {kind}.schema.json: {error.message[:200]}"


@cache
def _validator(kind: str) -> Draft202012Validator:
    return Draft202012Validator(json.loads(_schema(STORED[kind][1])))
