import re
from pathlib import Path

import pytest

from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.scenario import ScenarioSpec

PAGE = Path(__file__).parents[2] / "docs/files.md"


@pytest.mark.parametrize("model", [CampaignSpec, ScenarioSpec, ArmSpec])
def test_the_page_names_every_key(model):
    schema = model.model_json_schema()
    keys = {
        key for each in [schema, *schema["$defs"].values()] for key in each.get("properties", ())
    }
    assert keys - set(re.findall(r"`(\w+)`", PAGE.read_text())) == set()


def test_the_pages_examples_load(written):
    examples = re.findall(r"```yaml\n# (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert len(examples) == 4
    for path, text in examples:
        written.write(path, text)
    campaign = written.load()
    assert campaign.spec.budget.currency == "EUR"
    assert campaign.scenarios["greet"].spec.version == "1.0"
    assert campaign.arms["notes"].spec.owns == ["notes/"]
