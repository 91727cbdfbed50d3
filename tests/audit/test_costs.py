"""The uses of a harness's parts, and what carrying them cost."""

import json
from datetime import timedelta

import pytest

from pinbench.agents.logs import ModelCall, Use
from pinbench.agents.registry import repo_agents
from pinbench.harness.survey import survey
from pinbench.harness.work_tree import work_tree
from pinbench.store.usage import Tokens
from support.audits import MODEL, Project, audited, day, session

CALL = Tokens(input=1000, cache_write=1000, cache_read=8000, output=100)
PER_TOKEN = (0.1 * 3 + 0.1 * 3.75 + 0.8 * 0.3) / 1e6


def section(title, tokens):
    return f"## {title}\n".ljust(4 * tokens - 1, "x") + "\n"


def calls(on, *hours, model=MODEL):
    return [ModelCall(model, CALL, day(on) + timedelta(hours=hour), False) for hour in hours]


def by_name(found):
    return {part.name: part for part in found.parts}


@pytest.fixture
def shop(tmp_path):
    project = Project(tmp_path)
    hook = [{"hooks": [{"type": "command", "command": "make  lint"}]}]
    files = {
        "CLAUDE.md": section("Style", 100) + section("Layout", 10),
        "api/CLAUDE.md": section("API", 50),
        ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: Ship it\n---\nTag.\n",
        ".claude/commands/db/reset.md": "Reset it.\n",
        ".claude/agents/a.md": "---\nname: reviewer\ndescription: Reviews\n---\nReview.\n",
        ".claude/settings.json": json.dumps({"hooks": {"Stop": hook}}),
        ".mcp.json": json.dumps({"mcpServers": {"my.db": {"url": "https://example.invalid"}}}),
    }
    project.commit(1, files)
    return project


def test_a_section_costs_its_size_at_the_time_at_each_calls_own_rates(shop):
    shop.commit(10, {"CLAUDE.md": section("Style", 300) + section("Tests", 20)})
    found = audited(shop.top, [session(5, calls=calls(5, 1)), session(15, calls=calls(15, 1, 2))])
    style, tests = by_name(found)["style"], by_name(found)["tests"]
    assert (style.tokens, style.calls, tests.calls, tests.since) == (300, 3, 2, day(10))
    assert style.cost_usd == pytest.approx((100 + 2 * 300) * PER_TOKEN)
    assert tests.cost_usd == pytest.approx(2 * 20 * PER_TOKEN)
    assert found.usage[MODEL].tokens == CALL + CALL + CALL
    assert found.cost_usd == pytest.approx(3 * (10_000 * PER_TOKEN + 100 * 15 / 1e6))
    assert found.parts[0] == style


def test_a_nested_file_is_carried_from_when_the_agent_touches_its_folder(shop):
    sessions = [session(5, reads=["api/a.py"], calls=calls(5, 1, 3)), session(6, calls=calls(6, 3))]
    nested = by_name(audited(shop.top, sessions))["manual-api"]
    assert (nested.uses, nested.calls) == (1, 1)
    assert nested.cost_usd == pytest.approx(50 * PER_TOKEN)


def test_an_unknown_price_or_size_is_never_zero(shop):
    unpriced = session(5, calls=calls(5, 1, model="home-made"))
    found = audited(shop.top, [unpriced])
    assert (found.cost_usd, by_name(found)["style"].cost_usd) == (None, None)
    found = audited(shop.top, [unpriced, session(6, calls=calls(6, 1))])
    parts = by_name(found)
    assert (parts["style"].uncounted_calls, found.usage["home-made"].cost_usd) == (1, None)
    assert (parts["hook-stop"].cost_usd, parts["mcp-my-db"].cost_usd) == (None, None)


def test_the_cost_of_a_text_that_git_lacks_is_unknown_before_its_file_changed(shop):
    shop.write(10, {"CLAUDE.md": section("Tests", 20) + section("Layout", 10)})
    earlier, later = (session(on, calls=calls(on, 1)) for on in (5, 15))
    assert by_name(audited(shop.top, [earlier]))["tests"].cost_usd is None
    tests = by_name(audited(shop.top, [earlier, later]))["tests"]
    assert (tests.uncounted_calls, tests.cost_usd) == (1, pytest.approx(20 * PER_TOKEN))


def test_uses_and_failures_go_to_the_parts_under_the_inventorys_names(shop):
    uses = [
        Use("skill", "release", False, None),
        Use("command", "release", True, None),
        Use("skill", "db:reset", False, None),
        Use("subagent", "reviewer", False, None),
        Use("hook", "make  lint", True, None),
        Use("mcp", "my_db", False, None),
        Use("skill", "personal", False, None),
    ]
    found = audited(shop.top, [session(5, uses=uses)])
    assert {part.name: (part.uses, part.failures) for part in found.parts if part.uses} == {
        "skill-release": (2, 1),
        "command-db-reset": (1, 0),
        "subagent-a": (1, 0),
        "hook-stop": (1, 1),
        "mcp-my-db": (1, 0),
        "personal": (1, 0),
    }
    inventory = survey(work_tree(shop.top), repo_agents()["claude-code"]).items
    assert {part.name for part in found.parts if part.file} == {item.name for item in inventory}
