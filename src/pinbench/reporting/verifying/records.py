"""One stored file against its published schema, its checksum and its exact spelling."""

import json
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from pinbench.reporting.schemas import STORED, schema_files
from pinbench.reporting.seal import is_as_written
from pinbench.store.keys import digest
from pinbench.store.records import Record


def damage_of(path: Path, kind: str) -> str | None:
    """Why a .json file is not as it was written. `kind` is a name in STORED."""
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
    """The first way in which a file, or a line of a .jsonl file, fails its schema."""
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
        error = best_match(_validators()[kind].iter_errors(json.loads(content)))
    except (ValueError, RecursionError):
        return "it is not JSON"
    return error and f"{error.json_path} fails {kind}.schema.json: {error.message[:200]}"


@cache
def _validators() -> dict[str, Draft202012Validator]:
    texts = schema_files()
    return {kind: Draft202012Validator(json.loads(texts[f"{kind}.schema.json"])) for kind in STORED}
