import sys
from pathlib import Path

import pytest

from pinbench.agents.protocol import Agent
from pinbench.agents.registry import BUILT_IN, agent_kinds, find_agent
from pinbench.errors import RefusedError
from support.agent_rig import session_of

WORKING = """
from pinbench.agents.command import CommandAgent

class Mine(CommandAgent):
    manual_name = "MINE.md"
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution that offers one agent on sys.path."""

    def put(source, package="my_agent", kind="mine"):
        record = tmp_path / package / f"{package}-1.0.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (record / "entry_points.txt").write_text(f"[pinbench.agents]\n{kind} = {package}:Mine\n")
        (record.parent / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(record.parent)

    yield put
    sys.modules.pop("my_agent", None)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_a_built_in_agent_has_the_whole_protocol(kind):
    agent = find_agent(kind)
    assert [name for name in vars(Agent) if name[0] != "_" and not hasattr(agent, name)] == []


def test_a_package_adds_an_agent(install):
    install(WORKING)
    assert find_agent("mine").manual_name == "MINE.md"
    assert "mine" in agent_kinds()


def test_the_example_in_the_docs_works(install, tmp_path):
    page = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    install(page.split("```python")[1].split("```")[0] + "\nMine = MyAgent")
    agent, session = find_agent("mine"), session_of("mine", tmp_path / "home")
    assert agent.kit(session.spec).npm == {"my-agent-cli": "1"}
    assert agent.launch(session).argv == ["my-agent", "--model", "m"]


def test_a_package_cannot_replace_a_built_in_agent(install):
    install(WORKING, kind="codex")
    assert find_agent("codex").manual_name == "AGENTS.md"


def test_an_unknown_name_lists_the_choices(install):
    install("raise ImportError")
    with pytest.raises(RefusedError) as refusal:
        find_agent("claude")
    assert str(refusal.value).split("\n")[:-1] == [
        "There is no agent claude. There are:",
        *(f"  {kind}" for kind in sorted([*BUILT_IN, "mine"])),
    ]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("", "has no attribute 'Mine'"),
        ("Mine = 3", "not callable"),
        ("class Mine: ...", "it has no `launch`"),
    ],
)
def test_a_broken_package_is_named_with_the_cause(install, source, cause):
    install(source)
    with pytest.raises(RefusedError, match=r"from my_agent 1\.0 \(my_agent:Mine\)") as refusal:
        find_agent("mine")
    assert cause in str(refusal.value)


def test_two_packages_with_one_name_are_refused(install):
    install(WORKING)
    install(WORKING, package="other_agent")
    with pytest.raises(RefusedError, match=r"(?s)Several.*my_agent.*other_agent"):
        find_agent("mine")
