import json
from functools import cache

import pytest
import yaml
from jsonschema import Draft202012Validator

from pinbench import places
from pinbench.audit.result import Audit
from pinbench.evidence.schemas import STORED, schema_files
from pinbench.study.diff.result import Diff
from pinbench.study.diff.settings import DiffSettings
from support.bench import Lab

ROOT = places.bundle()


@cache
def validator(name):
    return Draft202012Validator(json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_text()))


def test_the_published_schemas_are_the_models():
    published = {path.name: path.read_text() for path in (ROOT / "docs/schemas").iterdir()}
    expected = schema_files(audit=Audit, diff=Diff, settings=DiffSettings)
    assert published == expected, "run: ./doit schemas"


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("campaign", "pins/*.yaml"),
        ("scenario", "scenarios/*/scenario.yaml"),
        ("arm", "arms/*/arm.yaml"),
    ],
)
def test_the_bundled_files_meet_their_schema_and_an_unknown_key_does_not(name, pattern):
    files = [yaml.safe_load(path.read_text()) for path in ROOT.glob(pattern)]
    assert files
    for content in files:
        validator(name).validate(content)
        assert not validator(name).is_valid(content | {"colour": "red"})


def test_all_that_a_real_build_stores_meets_its_schema(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"])
    lab.append("arms/guided/setup.sh", """echo '{"cost_usd": 0.01}'\n""")
    lab.campaign()
    covered = set()
    for name, (pattern, _) in STORED.items():
        for path in lab.latest.glob(pattern):
            covered.add(path)
            text = path.read_text()
            for record in text.splitlines() if path.suffix == ".jsonl" else [text]:
                validator(name).validate(json.loads(record))
    assert covered == set(lab.latest.glob("**/*.json*")) - {lab.latest / "site/pins.lock.json"}
