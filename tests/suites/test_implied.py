from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.errors import RefusedError
from pinbench.spec.campaign import Price
from pinbench.spec.workspace import load_campaign
from pinbench.suites.implied import Flags, imply, write_workspace
from pinbench.suites.registry import Source
from pinbench.suites.run_options import agent_of, campaign_keys, parse_cells, parse_prices
from support.suite_runs import write


def implied(folder, **flags):
    return imply(folder, Flags(out=folder / "out", suite="smoke", **flags), {})


def test_a_cell_is_split_at_its_first_slash():
    cells = parse_cells(["q = openrouter/qwen/qwen3:free, OpenAI/gpt-5.4", "again=openai/gpt-5.4"])
    keys = campaign_keys(cells, {}, api="openai")
    assert keys["models"] == ["openrouter/qwen/qwen3:free", "openai/gpt-5.4", "openai-2/gpt-5.4"]
    assert keys["providers"]["openrouter"].key_variable == "OPENROUTER_API_KEY"
    assert keys["providers"]["openai-2"] == keys["providers"]["openai"]


@given(st.text("ab1/=, \n.-é\ud800", max_size=12))
def test_any_cell_is_read_or_refused(text):
    with suppress(RefusedError):
        cells = parse_cells([text])
        assert len(campaign_keys(cells, {}, api=None)["models"]) == len(cells) > 0


def test_every_number_of_the_config_takes_effect_and_a_flag_wins(tmp_path):
    cells = [{"provider": "openai", "model": "scripted", "label": "1.10"}]
    numbers = {"maxIterations": 7.9, "concurrency": 3, "timeoutMs": 1500, "repeats": 5}
    write(tmp_path, {"m.json": {"cells": cells, **numbers}})
    found = implied(tmp_path, models=tmp_path / "m.json")
    write_workspace(tmp_path / "out", found)
    spec = load_campaign(tmp_path / "out", "smoke").spec
    assert (spec.agent.max_turns, found.workers, spec.caps.step_seconds) == (7, 3, 1.5)
    assert (spec.repetitions, spec.labels) == (5, {"openai/scripted": "1.10"})
    assert implied(tmp_path, models=tmp_path / "m.json", repeats=2).spec.repetitions == 2


def test_what_was_edited_in_out_is_copied_before_it_is_rewritten(tmp_path):
    def copies(**flags):
        return write_workspace(out, implied(tmp_path, cell=["scripted"], **flags)).edits

    out = tmp_path / "out"
    assert copies() == copies(repeats=2) == []
    prompt = min(out.glob("scenarios/*/prompt.md"))
    for path in prompt, out / "pins/smoke.yaml":
        path.write_text(path.read_text() + "# Mine.\n")
    scenario, campaign = copies()
    assert (scenario / "prompt.md").read_text().endswith("# Mine.\n")
    assert campaign.read_text().endswith("# Mine.\n")
    assert copies() == []


def test_the_reference_agent_skips_a_task_with_no_solution(tmp_path):
    exists = [{"type": "file_exists", "path": "note"}]
    task = {"id": "a", "prompt": "Do it.", "templateDir": "seed", "assertions": exists}
    tasks = [task, task | {"id": "b", "solutionDir": "solved"}]
    write(tmp_path, {"m.json": {"tasks": tasks}, "seed/x": "", "solved/note": ""})
    flags = Flags(tmp_path / "out", source=Source(manifest=tmp_path / "m.json"), agent="reference")
    spec = imply(tmp_path, flags, {}).spec
    assert (spec.scenarios, list(spec.suite.skipped)) == (["local-b"], ["local-a"])


def test_an_agents_version_stays_until_another_is_named(tmp_path):
    write_workspace(tmp_path / "out", implied(tmp_path, cell=["scripted"], agent="codex@0.1.0"))
    assert implied(tmp_path, cell=["scripted"], agent="codex").spec.agent.version == "0.1.0"
    assert implied(tmp_path, cell=["scripted"], agent="codex@0.2").spec.agent.version == "0.2"


def test_with_no_cell_the_workspace_gives_the_model_and_its_api(tmp_path):
    campaign = {
        "format": 1,
        "agent": {"kind": "codex", "version": "0.1.0"},
        "models": ["gpt-5.5"],
        "scenarios": ["any"],
        "arms": ["baseline"],
        "caps": {"run_cost_usd": 1},
        "budget": {"ceiling": 9},
    }
    write(tmp_path, {"pins/mine.yaml": campaign})
    spec = implied(tmp_path).spec
    assert (spec.models, spec.agent.kind, spec.agent.version) == (["gpt-5.5"], "codex", "0.1.0")
    assert implied(tmp_path, agent="mini-swe-agent").spec.provider.api == "openai"


@pytest.mark.parametrize(
    ("command", "run", "files"),
    [
        ("./bin/a.py --quick", ["/opt/agent/a.py", "--quick"], ["a.py"]),
        ("/my/venv/python3.11 -u bin/a.py", ["python3", "-u", "/opt/agent/a.py"], ["a.py"]),
        ("touch bin/a.py", ["touch", "bin/a.py"], []),
        ("sh -c 'cat > out'", ["sh", "-c", "cat > out"], []),
        ("cat > out", ["sh", "-c", "cat > out"], []),
    ],
)
def test_a_command_brings_its_script_and_no_file_of_the_task(tmp_path, command, run, files):
    write(tmp_path, {"bin/a.py": "print()"})
    spec, copied = agent_of(None, command, None, lambda path: Path(tmp_path, path))
    assert (spec.kind, spec.run, list(copied)) == ("command", run, files)


def test_a_yml_file_is_named_and_never_gives_way_to_a_bundled_one(tmp_path):
    write(tmp_path, {"arms/baseline/arm.yml": "format: 1\nrole: baseline\n", "pins/a.yml": ""})
    with pytest.raises(RefusedError, match=r"is spelled `arm\.yml`"):
        implied(tmp_path, cell=["scripted"], arms=["baseline"])
    with pytest.raises(RefusedError, match=r"is spelled `pins/a\.yml`"):
        implied(tmp_path)


def test_a_price_may_name_further_keys_and_a_model_that_only_answers():
    given = ["m1=3,15,max_output_tokens=8000", "m1:priority=6,30", "vendor/other=1,2,0.1"]
    assert parse_prices(given, ["lab/m1"], {}) == {
        "lab/m1": Price(input=3, output=15, max_output_tokens=8000),
        "m1:priority": Price(input=6, output=30),
        "vendor/other": Price(input=1, output=2, cache_read=0.1),
    }
    with pytest.raises(RefusedError, match="no cell is called"):
        parse_prices(["smolm2=0,0"], ["lab/smollm2"], {})
