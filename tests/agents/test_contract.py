"""The contract of every agent that `init --from-repo` takes, held against its real CLI.

Each test is a whole campaign, in a real sandbox and through the relay. The provider is the scripted
model on a loopback port, which takes a made-up key. Without `--all-agents`, only the agents that
start quickly are tried.
"""

import asyncio
import json
import re
import shutil
from hashlib import sha256
from pathlib import Path
from string import Template

import pytest
import yaml

from pinbench.agents.registry import dialect_of, find_agent, log_readers, repo_agents
from pinbench.harness.inventory_file import Seeding
from pinbench.harness.trees import within
from pinbench.relay.moves import Write
from pinbench.relay.prices import cost, list_price
from pinbench.relay.scripted import PER_CALL
from pinbench.relay.traffic import offered_tools
from pinbench.relay.wire import Request, billed_wire, comparable
from pinbench.running import session, step
from pinbench.spec.scenario import Move
from pinbench.store.usage import Tokens
from support import logs
from support.agent_rig import Listening, calling, failing
from support.bench import Lab
from support.model_api import KEY, loopback_server
from support.stocktaking import Shop, tree_of

OWN_ADAPTERS = ("claude-code", "codex")
SOLVE = Move(run="echo up > sun")
PROMPT = "/api/sky is dark. Raise the sun."


def agents(*in_short_form):
    def mark(test):
        test.in_short_form = in_short_form
        return pytest.mark.parametrize("kind", repo_agents())(test)

    return mark


def word_of(path):
    return f"w{sha256(path.encode()).hexdigest()[:10]}"


def planted():
    """A project with a word of its own in each kind of file that some agent loads."""
    manuals = [
        *("AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md", ".github/copilot-instructions.md"),
        *("app/AGENTS.md", "app/CLAUDE.md", "app/GEMINI.md", "app/QWEN.md"),
    ]
    files = {"app/a.sql": "select 1;\n"}
    for path in manuals:
        imported = f"{Path(path).stem.lower()}-notes.md"
        files[path] = f"Keep to WORD.\n\nSee @{imported} and `@quoted.md`\n"
        files[str(Path(path).with_name(imported))] = "WORD\n"
    files["quoted.md"] = "WORD\n"
    for folder, ending, scope in [
        (".claude/rules", ".md", "paths: ['**/*.css']"),
        (".qwen/rules", ".md", "paths: ['**/*.css']"),
        (".github/instructions", ".instructions.md", "applyTo: '**/*.css'"),
    ]:
        files[f"{folder}/always{ending}"] = "WORD\n"
        files[f"{folder}/styles{ending}"] = f"---\n{scope}\n---\nWORD\n"
    for top in (".agents", ".claude", ".codex", ".gemini", ".github", ".opencode", ".qwen"):
        for place in ("skills/WORD/SKILL.md", "skills/group/WORD/SKILL.md", "agents/WORD.md"):
            name = word_of(f"{top}/{place}")
            header = f"---\nname: {name}\ndescription: Helps with WORD.\n---\n"
            path = f"{top}/{place.replace('WORD', name)}"
            files[path] = f"{header}Sweep the floor, with care.\n".replace("WORD", name)
    return {path: text.replace("WORD", word_of(path)) for path, text in files.items()}


class Contract:
    """A campaign of one run of an agent, and the provider that answers it."""

    def __init__(self, kind, folder, server):
        self.kind, self.agent, self.server = kind, find_agent(kind), server
        self.conventions, self.recipe = repo_agents()[kind], getattr(self.agent, "recipe", None)
        self.lab = Lab.one_run(folder / "lab", scenario="single")
        self.lab.write({"scenarios/single/1.md": PROMPT})
        self.lab.set(agent={"kind": kind, "version": self.conventions.version})
        self.asked = []
        self.use(self.agent.api, self.agent.scripted_as)

    def use(self, api, model):
        self.api = api
        self.lab.set(models=[model])
        self.lab.set(provider={"api": api, "url": self.server.url, "key_variable": "THE_KEY"})
        self.call_usd = cost(list_price(model), PER_CALL[api], longest_input=1).exact

    def play(self, moves, *, calls=1000, expect=0):
        """Run the campaign, with a cost cap that is reached by so many calls."""
        self.model = Listening(moves, self.api, dialect=dialect_of(self.agent))
        self.server.behaviour = lambda exchange: asyncio.run(self._answer(exchange))
        caps = {"step_seconds": 600, "run_cost_usd": self.call_usd * (calls - 0.5)}
        self.lab.set(caps=caps)
        return self.lab.campaign(environ={"THE_KEY": KEY}, expect=expect)

    async def _answer(self, exchange):
        seen = self.server.seen[-1]
        path, _, query = seen.path.partition("?")
        if wire := billed_wire(self.api, path):
            self.asked.append(comparable(wire, path, json.loads(seen.body)))
        request = Request(seen.method, path, query, list(seen.headers.items()), seen.body)
        async with self.model.answer(request) as reply:
            body = b"".join([piece async for piece in reply.body])
            exchange.whole(body, reply.status, [*reply.headers, ("Connection", "close")])

    def edit(self, path):
        """A move that makes a file with the agent's own tool, whatever else that tool asks for."""
        if self.recipe is None:
            return Write(path, b"x\n")
        offered = offered_tools(self.asked[-1])
        name, argument = next(each for each in self.recipe.tools.edit.items() if each[0] in offered)
        schema = next(each for each in offered[name].values() if isinstance(each, dict))
        given = dict.fromkeys(schema["required"], "x\n") | {argument: f"/workspace/{path}"}
        return calling(name, given)

    def mcp(self, server, tool):
        prefix = self.recipe.tools.mcp if self.recipe else "mcp__${SERVER}__"
        return calling(Template(prefix).substitute(SERVER=server) + tool, {})

    @property
    def trace(self):
        lines = (self.lab.run.attempts[-1].folder / "trace.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def call(self, action, text):
        """The first such call in the trace, and its result."""
        calls = (each for each in self.trace if each.get("action") == action)
        call = next(each for each in calls if text in each["text"])
        results = (each for each in self.trace if each["kind"] == "tool-result")
        return call, next((each for each in results if each["call_id"] == call["call_id"]), None)

    def assert_cost_is_the_bill(self, calls):
        billed, row = sum(self.model.billed.values(), Tokens()), self.lab.row
        assert (Tokens(**row["tokens"]), billed.output) == (billed, 100 * calls)
        assert row["cost_usd"] == pytest.approx(calls * self.call_usd)
        assert (row["cost_is_bound"], "counts-differ" in row["flags"]) == (False, False)


@pytest.fixture
def contract(kind, request, tmp_path, bubblewrap):
    if (
        kind not in getattr(request.function, "in_short_form", ())
        and not request.config.option.all_agents
    ):
        pytest.skip(f"{kind} takes long to install and start: add --all-agents")
    with loopback_server() as server:
        yield Contract(kind, tmp_path, server)


@pytest.fixture
def logged(monkeypatch):
    """What an audit reads in the agent's HOME, and what it skips, after each start of the agent."""
    found, run_session = [], step.run_session

    def then_read(context, cell, started, *arguments, **named):
        ended = run_session(context, cell, started, *arguments, **named)
        with monkeypatch.context() as patch:
            logs.move_home(patch, started.home)
            found.append(logs.read(None, Path("/workspace")))
        return ended

    monkeypatch.setattr(step, "run_session", then_read)
    return found


def assert_its_own_log_is_read(contract, logged, calls):
    """`calls` is the number of requests of the first start. The second resumes it, and is cut."""
    if contract.kind not in log_readers():
        return
    ((first,), skipped), ((resumed,), _) = logged
    assert (first.agent, resumed.id, skipped) == (contract.kind, first.id, {})
    for each in (first, resumed):
        assert logs.commands(each).count(("echo broken; exit 3", True)) == 1
        assert [edit[:2] for edit in logs.edits(each)] == [("new.txt", "added")]
    assert [call.model for call in first.calls] == [contract.agent.scripted_as] * calls
    assert [call.tokens for call in first.calls] == [PER_CALL[contract.api]] * calls


def harness(contract, folder):
    """Give the campaign the arm that `init` writes for the planted project, with an MCP server."""
    files, lab = planted(), contract.lab
    shop = Shop(folder, files, contract.conventions)
    shutil.copytree(shop.root / "arms/with-harness", lab.root / "arms/own", symlinks=True)
    seed = files.keys() - Seeding(shop.root).harness_paths(tree_of(files))
    lab.write({f"scenarios/single/seed/{path}": files[path] for path in seed})
    lab.write({"arms/own/files/tiny.py": Path(__file__).with_name("mcp_server.py").read_text()})
    server = {"run": ["python3", "/workspace/tiny.py", "1"], "env": {"RULE": "Cents."}}
    lab.edit("arms/own/arm.yaml", mcp={"tiny": server})
    lab.set(arms=["own"], compare="models")
    return shop, {path: re.search(r"w[0-9a-f]{10}|$", text)[0] for path, text in files.items()}


def said_to_be_always_loaded(shop, path):
    places = [(part.where.partition(": ")[0], part) for part in shop.parts.values()]
    holders = [(place, part) for place, part in places if within(path, [place])]
    closest = max((place for place, _ in holders), key=len, default=None)
    parts = (part for place, part in holders if place == closest)
    return any(part.tokens if part.loaded == "always" else part.tokens_always for part in parts)


@agents(*OWN_ADAPTERS, "gemini")
def test_it_loads_the_inventory_is_traced_resumed_and_capped_and_has_no_key(
    contract, logged, tmp_path
):
    shop, words = harness(contract, tmp_path / "shop")
    skill = shop.arm.rehearsal.before[0].skill
    # The brackets keep the command itself, which the agent's logs hold, from matching.
    look = (
        f"env | grep -c '[s]{KEY[1:]}'; grep -rlIs '[s]{KEY[1:]}' ~/.[^c]* ~/.c[^a]* /tmp . | wc -l"
    )

    def moves():
        yield Move(run="echo broken; exit 3", may_fail=True)
        yield Move(run=f"{{ {look}; }} > found")
        yield Move(read="app/a.sql")
        yield contract.edit("new.txt")
        yield Move(skill=skill)
        yield contract.mcp("tiny", "rules")
        yield Move(say="Shall I proceed?")
        yield from [SOLVE] * 9

    contract.play(moves(), calls=8)

    lab, last = contract.lab, json.dumps(contract.asked[-1])
    # Some agents send a tree of the project's folders, whose names have the words too.
    first = re.sub(r"───\w+", "", json.dumps(contract.asked[0], ensure_ascii=False))
    heard = {path for path, word in words.items() if word and word in first}
    assert heard == {path for path in words if said_to_be_always_loaded(shop, path)}
    assert contract.agent.manual_name in heard
    assert not [name for name in offered_tools(contract.asked[0]) if "web" in name.lower()]

    assert contract.model.failed_calls == []
    assert [contract.call("shell", text)[1].get("failed") for text in ("exit 3", "wc")] == [
        True,
        None,
    ]
    assert "broken" in contract.call("shell", "exit 3")[1]["text"]
    assert contract.call("edit", "/workspace/new.txt")
    assert lab.read("new.txt") == b"x\n"
    assert "Cents." in contract.call("mcp", "mcp__tiny__rules")[1]["text"]
    # Codex reads files and skills with its shell.
    by_shell = contract.kind == "codex"
    assert "select 1" in contract.call("shell" if by_shell else "read", "app/a.sql")[1]["text"]
    assert contract.call("shell" if by_shell else "skill", skill)
    assert contract.model.heard("Sweep the floor")

    assert [each.cause for each in lab.run.steps[0].work.sessions] == ["prompt", "approval"]
    assert all(text in last for text in (PROMPT, "Shall I proceed?", "Approved. Proceed."))
    assert sum("action" in each and "exit 3" in each["text"] for each in contract.trace) == 1
    assert lab.row["steps"][0]["outcome"] == "cost-cap"
    contract.assert_cost_is_the_bill(8)

    assert_its_own_log_is_read(contract, logged, 7)

    assert lab.read("found") == b"0\n0\n"
    assert all(KEY in str(each.headers) for each in contract.server.seen)


@agents(*OWN_ADAPTERS)
def test_a_rate_limit_is_waited_out_and_a_killed_step_is_billed_and_scored(contract, monkeypatch):
    projects, run_session = [], step.run_session
    reason = session._Watcher._reason

    def noted(*arguments, project, **named):
        projects.append(project)
        return run_session(*arguments, project=project, **named)

    def out_of_time_once_asleep(watcher, now):
        return "timeout" if (projects[-1] / "asleep").exists() else reason(watcher, now)

    monkeypatch.setattr(step, "run_session", noted)
    monkeypatch.setattr(session._Watcher, "_reason", out_of_time_once_asleep)
    monkeypatch.setattr(session, "RATE_LIMIT_SECONDS", 3)

    def moves():
        yield SOLVE
        while len(projects) == 1:
            yield failing(429, headers={"retry-after": "3600"})
        yield Move(run="sleep 1; touch asleep; sleep 600")

    built = contract.play(moves())

    row = contract.lab.row
    assert (built.waits, row["steps"][0]["outcome"], row["passed"]) == ([120], "time-cap", 1)
    assert all(text in json.dumps(contract.asked[-1]) for text in (PROMPT, "Continue."))
    assert contract.call("shell", "sleep 600")
    contract.assert_cost_is_the_bill(2)


@agents(*OWN_ADAPTERS)
@pytest.mark.parametrize(
    ("failure", "outcome"),
    [
        (failing(401), "provider-error"),
        (failing(400, message="Your credit balance is too low."), "usage-limit"),
    ],
    ids=["bad-key", "no-credit"],
)
def test_a_providers_failure_is_no_result_and_keeps_what_was_spent(contract, failure, outcome):
    # An agent with several APIs meets one failure in its first, and the other in its last.
    if contract.recipe and outcome == "usage-limit" and contract.agent.apis[1:]:
        contract.use(contract.agent.apis[-1], "claude-sonnet-4-5")
    contract.play([SOLVE, *[failure] * 99], expect=1)
    (mishap,) = contract.lab.summary["mishaps"]
    assert (contract.lab.rows, mishap["outcome"]) == ([], outcome)
    assert mishap["cost"]["usd"] == pytest.approx(contract.call_usd)


@pytest.mark.parametrize("kind", ["gemini"])
def test_the_recipe_in_the_docs_runs(contract):
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    contract.lab.set(**yaml.safe_load(page.split("```yaml")[1].split("```")[0]))
    contract.play([SOLVE, Move(say="Done.")])
    assert contract.lab.row["passed"] == 1
    assert contract.call("shell", "sun")[1]["details"] == {"exit_code": 0}
    contract.assert_cost_is_the_bill(2)
