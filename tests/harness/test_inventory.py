import json
import tomllib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench import places
from pinbench.drafts.repository import Repository
from pinbench.errors import PinbenchError, RefusedError
from pinbench.harness import settings as servers
from pinbench.harness.arms import overlay_of
from pinbench.harness.detect import for_agents
from pinbench.harness.inventory_file import Seeding, refuse_unapplied
from pinbench.harness.survey import survey
from pinbench.harness.trees import within
from pinbench.spec.agent_text import part_tokens
from pinbench.spec.arm import split_sections
from pinbench.spec.workspace import load_campaign
from support.real_git import Link, commit_all, contents, git, lay
from support.stocktaking import CLAUDE_CODE, CODEX, Shop, hooks, skill, tree_of

MANUAL = "# Shop\n\n## Style\n\nBe brief. See [money](notes/money.md).\n\n## Releases\n\nTag it.\n"
FILES = {
    "AGENTS.md": MANUAL,
    "CLAUDE.md": "@AGENTS.md\n",
    "notes/money.md": "Whole cents.\n",
    "wiki/tips.md": "A tip.\n",
    "src/AGENTS.md": "No globals.\n",
    "src/CLAUDE.md": Link("AGENTS.md"),
    ".agents/skills/ship/SKILL.md": skill("ship"),
    ".claude/skills/ship": Link("../../.agents/skills/ship"),
    ".claude/rules/tone.md": "Be kind.\n",
    ".claude/rules/sql.md": "---\npaths: ['*.sql']\n---\nNo stars.\n",
    ".claude/commands/git/tidy.md": "Tidy up.\n",
    ".claude/agents/critic.md": skill("critic"),
    ".claude/settings.json": hooks(Stop=["afplay done.aiff", "jq . | tee log"]),
    "lib/__init__.py": "",
    "lib/.agents/skills/use/SKILL.md": skill("use"),
}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, FILES)


def test_each_part_is_sorted_by_how_claude_code_loads_it(shop):
    assert shop.loading == {
        "style": "always",
        "releases": "always",
        "rule-tone": "always",
        "rule-sql": "on-demand",
        "skill-ship": "on-demand",
        "command-git-tidy": "on-demand",
        "subagent-critic": "on-demand",
        "manual-src": "on-demand",
        "doc-money": "on-demand",
        "hook-stop": "left-out",
        "hook-stop-2": "always",
        "shipped-lib-agents": "product",
    }
    assert shop.arm.skills == ["ship"]
    assert shop.stock.toolchain == {"jq": "*"}


@pytest.mark.parametrize(
    ("pattern", "added"),
    [
        ("{above}/shop/.claude/rules/old.md", ["/workspace/.claude/rules/old.md"]),
        ("**/shop/.claude/*/old.md", ["/workspace/.claude/*/old.md"]),
        ("{above}/**/old.md", ["/workspace/**/old.md"]),
        ("**/old.md", []),
    ],
)
def test_what_is_excluded_in_the_users_folder_is_excluded_in_runs(tmp_path, pattern, added):
    excludes = [pattern.format(above=tmp_path), f"{tmp_path}/other/CLAUDE.md"]
    written = json.dumps({"claudeMdExcludes": excludes}).encode()
    own = {"settings.json": written, "rules/old.md": b"Old."}
    git(folder := lay(tmp_path / "shop", {"CLAUDE.md": b"New.", ".claude": own}), "init")
    commit = commit_all(folder, "Start")
    found = survey(Repository(folder).tree(commit), CLAUDE_CODE)
    assert list(found.loading.always) == ["CLAUDE.md"]
    laid = overlay_of(found, found.items).files[".claude/settings.json"]
    assert json.loads(laid.content) == {"claudeMdExcludes": excludes + added}


def test_codex_loads_other_things(tmp_path):
    shop = Shop(tmp_path, FILES, CODEX)
    assert [name for name, how in shop.loading.items() if how == "always"] == ["style", "releases"]
    assert [part.name for part in shop.arm.parts] == [
        *("style", "releases", "skill-ship", "manual-src", "doc-money")
    ]


@pytest.mark.parametrize(("agent", "campaign"), [(CLAUDE_CODE, "demo"), (CODEX, "demo-codex")])
def test_the_agent_are_those_of_the_bundled_version(agent, campaign):
    pins = yaml.safe_load((places.bundle() / "pins" / f"{campaign}.yaml").read_text())
    assert pins["agent"] == {"kind": agent.kind, "version": agent.version}


def test_a_price_is_one_cache_write_and_a_read_for_each_later_call(tmp_path):
    shop = Shop(
        tmp_path, {"CLAUDE.md": "x" * 4000 + "\n<!-- unseen -->", "a/CLAUDE.md": "y" * 8000}
    )
    manual, nested = shop.parts.values()
    assert (manual.tokens, manual.price) == (1001, round(1001 * (3.75 + 39 * 0.3) / 1e6, 5))
    assert (nested.price, nested.price_if_read) == (0, round(2000 * (3.75 + 19 * 0.3) / 1e6, 5))


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=lambda agent: agent.kind)
def test_the_inventory_and_the_report_give_a_part_the_same_tokens(tmp_path, agent):
    more = {
        "AGENTS.md": f"{MANUAL}\n<!-- {'unseen ' * 9}-->\n",
        ".agents/skills/ship/run.py": "pass\n" * 999,
        ".agents/skills/ship/steps.md": "Step.\n" * 10,
        ".agents/skills/mine/SKILL.md": skill("mine", "disable-model-invocation: true\n"),
        ".claude/skills/mine": Link("../../.agents/skills/mine"),
    }
    shop = Shop(tmp_path, FILES | more, agent)
    arm = load_campaign(tmp_path, "shop").arms["with-harness"]
    sizes = {part.name: part_tokens(arm, part, agent) for part in arm.spec.parts}
    for name, size in sizes.items():
        entry = shop.parts[name]
        always = entry.tokens if entry.loaded == "always" else entry.tokens_always
        assert (always, entry.tokens) == ((size.always, sum(size)) if size else (None, None)), name
    assert sizes["skill-ship"] == ((5, 24) if agent is CLAUDE_CODE else (8, 21))
    assert ("skill-mine" in sizes) == (agent is CODEX)


def test_a_skill_that_is_turned_off_is_not_expected_priced_ablated_or_offered(tmp_path):
    files = FILES | {".claude/settings.json": {"skillOverrides": {"ship": "off"}}}
    shop = Shop(tmp_path, files)
    assert (shop.arm.skills, shop.arm.rehearsal.before) == ([], [])
    assert shop.parts["skill-ship"].tokens_always == 0
    assert "skill-ship" not in [part.name for part in shop.arm.parts]
    assert "ship" not in shop.laid("plain-files")["PROJECT_RULES.md"]
    assert "SKILL.md, since skillOverrides in .claude/settings.json turns it off." in shop.notes
    assert "does not see" not in shop.notes
    assert shop.edit("settings", loaded="left-out").take().take().arm.skills == ["ship"]
    assert shop.edit("settings", loaded="always").take().arm.skills == []


def test_leaving_out_a_codex_skill_keeps_the_one_inside_it(tmp_path):
    files = {f".agents/skills/{p}/SKILL.md": skill(p[-1]) for p in ("a", "a/b")}
    shop = Shop(tmp_path, files, CODEX)
    assert (shop.arm.skills, "does not see" in shop.notes) == (["a", "b"], False)
    shop.edit("skill-a", loaded="left-out").take()
    assert (shop.arm.skills, list(shop.laid())) == (["b"], [".agents/skills/a/b/SKILL.md"])


def test_a_skill_of_the_product_that_the_harness_links_to_costs_its_description(tmp_path):
    files = {
        "README.md": "We ship skills/ship/SKILL.md.",
        "skills/ship/SKILL.md": skill("ship"),
        ".claude/skills/ship": Link("../../skills/ship"),
    }
    shop = Shop(tmp_path, files)
    assert (shop.loading, shop.stock.result.tokens_always) == ({"skill-ship": "product"}, 5)


def test_the_control_has_no_text_that_claude_code_drops(tmp_path):
    manual = "---\nowner: me\n---\nSaid.\n\n<!-- Unsaid. -->\n\n```\n<!-- Code. -->\n```\n"
    rules = Shop(tmp_path, {"CLAUDE.md": manual}).laid("plain-files")["PROJECT_RULES.md"]
    assert rules.split() == ["Said.", "```", "<!--", "Code.", "-->", "```"]


def test_imports_are_followed_for_four_hops(tmp_path):
    chain = {f"{n}.md": f"Step. @{n + 1}.md" for n in range(1, 6)}
    shop = Shop(tmp_path, {"CLAUDE.md": "@1.md @README.md", "README.md": "Read.", **chain})
    assert shop.loading == {
        **{f"import-{n}": "always" for n in range(1, 5)},
        "import-readme-md": "product",
        "doc-5": "on-demand",
    }
    assert shop.parts["import-readme-md"].tokens_always == 2


def test_a_manual_that_the_agent_would_miss_is_linked_or_reported(tmp_path):
    assert Shop(tmp_path / "a", {"AGENTS.md": MANUAL}).loading["style"] == "always"
    both = Shop(tmp_path / "b", {"AGENTS.md": MANUAL, "CLAUDE.md": "Hello."})
    assert "does not load AGENTS.md, since it finds CLAUDE.md" in both.notes
    codex = Shop(tmp_path / "c", {"CLAUDE.md": MANUAL}, CODEX)
    assert (codex.laid()["AGENTS.md"], codex.loading["style"]) == (MANUAL, "always")


def test_the_control_has_all_the_text_where_no_agent_loads_it(shop):
    plain = shop.laid("plain-files")
    assert not any(map(for_agents, plain))
    for said in ("Tag it", "Be kind", "No stars", "How to ship", "Tidy up", "No globals", "cents"):
        assert any(said in text for text in plain.values()), said
    assert plain["PROJECT_RULES.md"].startswith(MANUAL + "\nBe kind.\n")
    assert "- project-notes/agents/skills/ship/SKILL.md: For ship." in plain["PROJECT_RULES.md"]
    assert "How to ship" not in plain["PROJECT_RULES.md"]
    assert (plain["notes/money.md"], plain["src/PROJECT_RULES.md"]) == (
        "Whole cents.\n",
        "No globals.\n",
    )


def test_settings_lose_only_what_would_break_a_run(tmp_path):
    written = hooks(Stop=["~/bin/ding", "sh .claude/gone.sh", "echo ok"]) | {
        "env": {"ANTHROPIC_BASE_URL": "far", "CLAUDE_CODE_EFFORT_LEVEL": "max", "COLOUR": "no"},
        "permissions": {"deny": ["Read(.env)"], "disableBypassPermissionsMode": "disable"},
    }
    shop = Shop(tmp_path, {".claude/settings.json": written})
    assert json.loads(shop.laid()[".claude/settings.json"]) == hooks(Stop=["echo ok"]) | {
        "env": {"COLOUR": "no"},
        "permissions": {"deny": ["Read(.env)"]},
    }
    assert [(part.name, part.hook) for part in shop.arm.parts] == [("hook-stop-3", "Stop/1")]
    assert "~/bin/ding" in shop.parts["hook-stop"].note
    assert "env.ANTHROPIC_BASE_URL is left out" in shop.notes
    assert shop.stock.result.arms == ["without-harness", "with-harness"]


def test_hooks_that_the_settings_turn_off_are_no_parts(tmp_path):
    shop = Shop(
        tmp_path, {".claude/settings.json": hooks(Stop=["true"]) | {"disableAllHooks": True}}
    )
    assert (shop.loading["hook-stop"], shop.arm.parts) == ("left-out", [])


def test_a_link_to_nothing_is_reported_and_empty_settings_are_none(tmp_path):
    files = {".claude/settings.json": "\n", ".mcp.json": "", "CLAUDE.md": Link("../out.md")}
    assert "leads to nothing" in Shop(tmp_path, files).notes


@pytest.mark.parametrize(
    ("agent", "path", "text", "said"),
    [
        (CLAUDE_CODE, ".claude/settings.json", '{"a": 1,\n}', "line [12] column"),
        (CLAUDE_CODE, ".mcp.json", "[]", "no JSON object"),
        (CODEX, ".codex/config.toml", "a = " + "[" * 2000, "recursion"),
    ],
    ids=["settings", "servers", "config"],
)
def test_settings_that_the_agent_cannot_read_are_refused(tmp_path, agent, path, text, said):
    with pytest.raises(RefusedError, match=f"{path} is not valid .*{said}"):
        Shop(tmp_path, {"AGENTS.md": MANUAL, path: text}, agent)
    assert not contents(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manual_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    saved = Shop(tmp_path / "a", {"CLAUDE.md": MANUAL.replace("\n", "\r\n").encode(encoding)})
    assert saved.parts == Shop(tmp_path / "b", {"CLAUDE.md": MANUAL}).parts
    assert saved.laid()["CLAUDE.md"].endswith(MANUAL)


@pytest.fixture
def asked(monkeypatch):
    packages = []

    def resolve(package):
        packages.append(package)
        if package.name == "private":
            raise PinbenchError("Not found.")
        return package.version.replace("latest", "2.0.0"), "serve"

    monkeypatch.setattr(servers, "resolve", resolve)
    return packages


def mcp(**commands):
    listed = {name: line.split() for name, line in commands.items()}
    return {name: {"command": words[0], "args": words[1:]} for name, words in listed.items()}


def test_mcp_servers_are_pinned_once_or_left_out_with_the_reason(tmp_path, asked):
    listed = mcp(
        think="npx -y @acme/think@latest --root ${PWD}",
        clock="uvx --from clock==1.0 tick",
        own="node .claude/own.js",
        browser="npx -y chrome-devtools-mcp@latest",
        private="npx private",
        boxed="docker run thing",
    )
    listed["far"] = {"type": "http", "url": "https://example.invalid"}
    listed["paid"] = mcp(x="npx paid")["x"] | {"env": {"PAID_TOKEN": "hush-hush"}}
    shop = Shop(tmp_path, {".mcp.json": {"mcpServers": listed}, ".claude/own.js": ""}).take()
    assert {name: server.run for name, server in shop.arm.mcp.items()} == {
        "think": ["serve", "--root", "/workspace"],
        "clock": ["tick"],
        "own": ["node", ".claude/own.js"],
    }
    kit = shop.arm.harness
    assert (kit.npm, kit.pypi) == ({"@acme/think": "2.0.0"}, {"clock": "1.0"})
    assert [package.name for package in asked].count("@acme/think") == 1
    reasons = {"browser": "browser", "private": "Not found", "boxed": "docker", "far": "remote"}
    for name, reason in (reasons | {"paid": "PAID_TOKEN"}).items():
        assert shop.parts[f"mcp-{name}"].loaded == "left-out"
        assert reason in shop.parts[f"mcp-{name}"].note
    assert "hush-hush" not in str(contents(tmp_path))

    shop.edit("mcp-browser", loaded="always").edit("mcp-think", version="1.10").take().take()
    assert shop.arm.harness.npm == {"@acme/think": "1.10", "chrome-devtools-mcp": "2.0.0"}
    assert "browser" not in shop.edit("mcp-browser", loaded="left-out").take().arm.mcp


def test_codex_keeps_its_settings_without_the_unpinned_servers(tmp_path, asked):
    config = "[mcp_servers.a]\ncommand = 'npx'\nargs = ['a']\n[tools]\nlist = [{x = 1}, true]\n"
    shop = Shop(tmp_path, {".codex/config.toml": f"service_tier = 'fast'\n{config}"}, CODEX)
    assert "service_tier is left out of the harness arm" in shop.notes
    assert tomllib.loads(shop.laid()[".codex/config.toml"]) == {"tools": {"list": [{"x": 1}, True]}}
    assert shop.arm.mcp["a"].run == ["serve"]


def test_taking_stock_again_changes_no_byte(shop):
    before = contents(shop.root)
    assert contents(shop.take().root) | {".inventory.json": 0} == before | {".inventory.json": 0}


def test_edits_rewrite_the_arms_and_outlast_a_change_of_the_harness(shop):
    shop.edit("releases", loaded="on-demand").edit("style", group="words")
    shop.edit("skill-ship", loaded="left-out").edit("doc-money", loaded="always").take()
    shop.files["AGENTS.md"] += "\n## Tests\n\nRun them.\n"
    laid = shop.take().laid()
    assert "Tag it" not in laid["AGENTS.md"]
    assert "(agent-notes/releases.md).\n\n## Tests" in laid["AGENTS.md"]
    assert laid["agent-notes/releases.md"] == "## Releases\n\nTag it.\n\n"
    assert laid[".claude/rules/doc-money.md"] == "Whole cents.\n"
    assert "ship" not in str(laid) + str(shop.laid("plain-files")) + str(shop.arm)
    assert "Whole cents" in shop.laid("plain-files")["PROJECT_RULES.md"]
    assert (shop.arm.parts[0].name, shop.arm.parts[0].group) == ("style", "words")


@settings(max_examples=10)
@given(st.data())
def test_whatever_is_chosen_the_harness_arm_keeps_exactly_the_chosen_sections(
    tmp_path_factory, data
):
    heads = data.draw(st.lists(st.sampled_from(["# A", "## A", "## B"]), min_size=2, max_size=4))
    manual = "".join(f"{head}\n\nword{n}\n\n" for n, head in enumerate(heads))
    shop = Shop(tmp_path_factory.mktemp("shop"), {"CLAUDE.md": f"first\n\n{manual}"})
    texts = [section.text for section in split_sections(shop.files["CLAUDE.md"])]
    chosen = [data.draw(st.sampled_from(["always", "on-demand", "left-out"])) for _ in texts]
    for name, loaded in zip(shop.parts, chosen, strict=True):
        shop.edit(name, loaded=loaded)
    laid = shop.take().laid()
    for text, loaded in zip(texts, chosen, strict=True):
        holders = [path == "CLAUDE.md" for path in laid if text in laid[path]]
        assert holders == {"always": [True], "on-demand": [False], "left-out": []}[loaded]


_ODD = st.recursive(
    st.sampled_from(
        [None, True, -1, 7, "", "off", "**", "[", "{a,b", "!", "\\", "Read([)", "Skill"]
    ),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(st.sampled_from(["deny", "ship"]), values, max_size=2)
    ),
    max_leaves=3,
)
_KEYS = ["claudeMdExcludes", "skillOverrides", "permissions", "env", "agent", "outputStyle"]
_HEADER = [
    "name: ",
    "description: ",
    "paths: ",
    "tools: ",
    "\n",
    "- ",
    "[",
    "{a: b}",
    "*",
    "ship",
    "\t",
]


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(_KEYS), _ODD), st.lists(st.sampled_from(_HEADER)))
def test_any_settings_and_headers_can_be_surveyed(written, pieces):
    text = f"---\n{''.join(pieces)}\n---\nBody."
    places = [".agents/skills/ship/SKILL.md", ".claude/agents/a.md", ".claude/rules/sql.md"]
    tree = tree_of(FILES | dict.fromkeys(places, text) | {".claude/settings.json": written})
    for agent in (CLAUDE_CODE, CODEX):
        items = survey(tree, agent).items
        assert all(any(within(path, item.paths) for item in items) for path in places)


def test_edits_decide_what_leaves_a_seed(shop):
    older = tree_of({"notes/money.md": "", "wiki/tips.md": "", "src/AGENTS.md": "", "a.py": ""})
    assert Seeding(shop.root).harness_paths(older) == {"notes/money.md", "src/AGENTS.md"}
    before = Seeding(shop.root).exceptions(older)
    shop.edit("manual-src", loaded="product").edit(also=["wiki/"])
    shop.edit("shipped-lib-agents", loaded="on-demand").take()
    assert Seeding(shop.root).harness_paths(older) == {"notes/money.md", "wiki/tips.md"}
    assert Seeding(shop.root).exceptions(older) != before
    assert {"wiki/tips.md", "lib/.agents/skills/use/SKILL.md"} <= shop.laid().keys()
    assert not {"src/AGENTS.md", "src/CLAUDE.md"} & shop.laid().keys()


@pytest.mark.parametrize(
    ("name", "changes", "said"),
    [
        ("style", {"loaded": "product"}, "can only be always or on-demand or left-out"),
        ("style", {"loaded": "never"}, "parts.style.loaded"),
        ("style", {"tokens": 1}, "would do nothing"),
        ("style", {"version": "1"}, "MCP server"),
        ("style", {"group": "releases"}, "a part outside it"),
        ("hook-stop", {"group": "mine"}, "ablation can leave out"),
        ("stile", {"loaded": "left-out"}, "Did you mean `style`"),
        (None, {"also": ["gone/"]}, "names no file"),
        (None, {"parts": {}}, "`style` is missing"),
    ],
)
def test_an_edit_that_would_do_nothing_is_refused(shop, name, changes, said):
    before = contents(shop.edit(name, **changes).root)
    with pytest.raises(RefusedError, match=rf"inventory.yaml:\d+: .*{said}"):
        shop.take()
    assert contents(shop.root) == before


def test_an_edit_whose_part_went_or_moved_is_reported(shop):
    shop.edit("releases", loaded="left-out").edit("hook-stop-2", loaded="left-out").take()
    shop.files["AGENTS.md"] = MANUAL.replace("Releases", "Shipping")
    shop.files[".claude/settings.json"] = hooks(Stop=["true", "false"])
    assert "Your edit of releases is dropped" in shop.take().notes
    assert "Your edit of hook-stop-2 now applies to" in shop.notes


def test_a_build_refuses_edits_until_the_seeds_have_followed(shop):
    refuse_unapplied(shop.root, ["with-harness"])
    shop.edit("style", loaded="left-out")
    refuse_unapplied(shop.root, ["unrelated"])
    with pytest.raises(RefusedError, match="has edits that the arms and seeds lack"):
        refuse_unapplied(shop.root, ["with-harness"])
    with pytest.raises(RefusedError, match="seeds have not been updated"):
        refuse_unapplied(shop.take().root, ["with-harness"])


def test_an_editors_backup_is_no_edit_of_an_arm(shop):
    (shop.root / "arms/with-harness/arm.yaml~").write_text("format: 1\n")
    assert "Be brief" not in shop.edit("style", loaded="left-out").take().laid()["AGENTS.md"]


def test_an_arm_edited_by_hand_is_never_overwritten(shop):
    manual = shop.root / "arms/with-harness/files/notes/money.md"
    manual.write_text("Mine.\n")
    assert shop.take().laid()["notes/money.md"] == "Mine.\n"
    with pytest.raises(RefusedError, match="you have edited them:\n  arms/with-harness/"):
        shop.edit("style", loaded="left-out").take()
    assert manual.read_text() == "Mine.\n"
