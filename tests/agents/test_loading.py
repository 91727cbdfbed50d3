"""The inventory against the requests of the real Claude Code and Codex.

Each file of a project carries a word of its own. The agent starts in the harness arm that `init`
wrote, and the words that reach the model must be those that the inventory names.
"""

import shutil
from hashlib import sha256

import pytest

from pinbench.harness.inventory_file import Seeding
from pinbench.harness.loading import loading_of
from pinbench.harness.trees import Layered, within
from pinbench.spec.scenario import Move
from support.real_git import Link
from support.stocktaking import CLAUDE_CODE, CODEX, Shop, tree_of

WORD = "WORD"
"""Stands for the file's own word."""

# Each is a Markdown context for an import of FILE.
IMPORTS = [
    *("@FILE", "**@FILE**", "_see @FILE_", "**a**@FILE", "## @FILE", "> @FILE", "- [ ] @FILE"),
    *("See @FILE.", "(or @FILE)", "@FILE#top", "@./FILE", "@/workspace/FILE", "[@FILE](a)"),
    *("a <b>@FILE</b>", "\\*@FILE", "a\n    @FILE", "- a\n\n    @FILE", "<!-- a --> @FILE"),
    *("1. `cat @FILE now`", "- a <!-- @FILE -->", "| a |\n|---|\n| @FILE |"),
]
NOT_IMPORTS = [
    *("    @FILE", "```\n@FILE\n```", "~~~\n@FILE\n~~~", "a ` @FILE `", "a `b\n@FILE c`"),
    *("- a\n\n      @FILE", "- a\n  ```\n  @FILE\n  ```", "- > ` @FILE `", "![ @FILE ](a.png)"),
    *("<!-- @FILE -->", "a <!-- @FILE -->", "<important>\n@FILE\n</important>", "\\@FILE"),
    *("(@FILE)", '"@FILE"', "a@FILE", "&#64;FILE", "~~@FILE~~", "@FILE:12", "|a|\n|-|\n|@FILE|"),
]


def header(fields="", body="Body."):
    return f"---\n{fields}\n---\n{body}\n"


def skills(folder, **fields):
    return {
        f"{folder}/{name}/SKILL.md": header(f"name: {name}\ndescription: {WORD}\n{more}")
        for name, more in fields.items()
    }


def in_contexts(folder, contexts):
    paths = [f"{folder}/{number}.md" for number in range(len(contexts))]
    blocks = (context.replace("FILE", path) for context, path in zip(contexts, paths, strict=True))
    return dict.fromkeys(paths, WORD), "".join(f"{block}\n\n***\n\n" for block in blocks)


def claude_project():
    imported, importing = in_contexts("yes", IMPORTS)
    passed_over, mentioning = in_contexts("no", NOT_IMPORTS)
    named = [
        *("a b.md", "notes.TXT", "RULES", "data.yaml", "page.mdx", "cursor.mdc", "__init__.md"),
        *("secret/key.md", "README.md", "excluded.md"),
    ]
    names = "\n\n".join("@" + name.replace(" ", "\\ ") for name in named)
    scopes = ["", "paths: ['*.sql']", "paths: **/*.sql", "paths: a.x, *.sql", "paths: '**'"]
    scopes += ["paths: []", "paths: null", "globs: '*.sql'", "paths:\n  - **/*.sql"]
    rules = {f".claude/rules/{n}.md": header(scope, WORD) for n, scope in enumerate(scopes)}
    return {
        "CLAUDE.md": f"{WORD}\n\n{importing}{mentioning}{names}\n\n"
        "@hop/1.md @hop/4.md @linked/a.md @scoped.md @hidden.md",
        **imported,
        **passed_over,
        **dict.fromkeys(named, WORD),
        **{f"hop/{n}.md": f"{WORD} @{n + 1}.md" for n in range(1, 6)},
        "linked/a.md": Link("../real/a.md"),
        "real/a.md": f"{WORD} @b.md",
        **dict.fromkeys(["real/b.md", "linked/b.md", "of-rule.md", "real/rule.txt"], WORD),
        "scoped.md": header("paths: '*.sql'", WORD),
        "hidden.md": header(f"note: {WORD}", f"<!-- {WORD} -->"),
        **dict.fromkeys([".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"], WORD),
        **rules,
        ".claude/rules/imports.md": header("paths: '*.sql'", f"{WORD} @../../of-rule.md"),
        ".claude/rules/link.md": Link("../../real/rule.txt"),
        **{f".claude/rules/{name}": WORD for name in ("a/b/deep.md", "a.mdc", "old/a.md")},
        **{f".claude/rules/{name}.md": WORD for name in ("braces", "relative")},
        **{f"app/{name}": WORD for name in ("CLAUDE.md", ".claude/rules/a.md", "AGENTS.md")},
        "app/a.sql": "",
        **skills("app/.claude/skills", nested=""),
        **skills(".claude/skills", denied="", off="", brief="", manual="", plain="", synced=""),
        **skills(
            ".claude/skills",
            personal="disable-model-invocation: yes",
            silent="user-invocable: no",
            sql="paths: '*.sql'",
            loose="argument-hint: [a] [b]",
            broken="a: [\n: :",
        ),
        **skills(".claude/skills/group", deep=""),
        **skills(".agents/skills", codex="", shared=""),
        ".claude/skills/alias": Link("../../.agents/skills/shared"),
        ".claude/skills/bare/SKILL.md": f"# {WORD}",
        **{f".claude/commands/{name}.md": WORD for name in ("a", "git/b", "git/off", "plain")},
        ".claude/agents/team/a.md": header(f"name: critic\ndescription: Use when: {WORD}"),
        ".claude/agents/lead.md": header("name: lead\ndescription: Leads.", WORD),
        ".claude/agents/denied.md": header(f"name: spy\ndescription: {WORD}"),
        ".claude/agents/nameless.md": header(f"description: {WORD}"),
        ".claude/output-styles/a.md": header("name: Terse", WORD),
        ".claude/output-styles/b.md": WORD,
        ".claude/settings.json": {
            "outputStyle": "Terse",
            "agent": "lead",
            "claudeMdExcludes": [
                *("**/rules/old/**", "**/{braces,b0}.md", "/workspace/excluded.md"),
                ".claude/rules/relative.md",
            ],
            "skillOverrides": {
                "off": "off",
                "git:off": "off",
                "brief": "name-only",
                "manual": "user-invocable-only",
            },
            "permissions": {"deny": ["Read(./secret/**)", "Skill(denied)", "Agent(spy)"]},
        },
    }


def codex_skills(*places, more=""):
    return {f"{p}/SKILL.md": header(f"name: {WORD}\ndescription: Helps.\n{more}") for p in places}


CODEX_PROJECT = {
    "TEAM.md": f"{WORD} @notes.md\n",
    **dict.fromkeys(["notes.md", "OTHER.md", "CLAUDE.md", "app/AGENTS.md"], WORD),
    ".codex/config.toml": f'developer_instructions = "{WORD}"\n'
    'project_doc_fallback_filenames = ["NONE.md", "TEAM.md", "OTHER.md"]\n'
    'model_instructions_file = "../prompt.md"\n',
    "prompt.md": WORD,
    **codex_skills(".codex/skills/a", ".claude/skills/b", "app/.agents/skills/c", "kit/d"),
    **codex_skills(
        *(f".agents/skills/{place}" for place in ("e", "e/inner", ".hidden", "quiet", "other")),
        *(f".agents/skills/{place}" for place in ("1/2/3/4/5/6", "1/2/3/4/5/x/7")),
    ),
    **codex_skills(".agents/skills/loose", more="argument-hint: [a] [b]"),
    **codex_skills(".agents/skills/broken", more="a: [\n: :"),
    ".agents/skills/linked": Link("../../kit/d"),
    ".agents/skills/file/SKILL.md": Link("../../../kit/file.md"),
    "kit/file.md": header(f"name: {WORD}\ndescription: Helps."),
    ".agents/skills/bom/SKILL.md": "\ufeff" + header(f"name: {WORD}\ndescription: Helps."),
    ".agents/skills/terse/SKILL.md": header(f"name: {WORD}"),
    ".agents/skills/quiet/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n",
    ".agents/skills/other/agents/openai.yaml": "policy: {products: [chatgpt]}\n",
    ".agents/skills/group/deep/SKILL.md": header("name: deep\ndescription: Helps."),
    ".agents/skills/top/SKILL.md": header("name: top\ndescription: Helps."),
    ".agents/skills/plug/SKILL.md": header("name: plug\ndescription: Helps."),
    ".agents/skills/plug/.codex-plugin/plugin.json": {"name": "acme"},
}


def word_of(path):
    return f"w{sha256(path.encode()).hexdigest()[:10]}"


class Trial:
    """A project, its inventory, and the real agent in its harness arm."""

    def __init__(self, real, folder, agent, files, edits=()):
        self.marked = [path for path, text in files.items() if WORD in text]
        files = files | {path: files[path].replace(WORD, word_of(path)) for path in self.marked}
        self.shop, self.rig = Shop(folder / "shop", files, agent), real(agent.kind)
        for name, loaded in edits:
            self.shop.edit(name, loaded=loaded)
        if edits:
            self.shop.take()
        self.seed = files.keys() - Seeding(self.shop.root).harness_paths(tree_of(files))
        for path in self.seed:
            self.rig.write(path, files[path])
        arm = self.shop.root / "arms/with-harness/files"
        shutil.copytree(arm, self.rig.project, symlinks=True, dirs_exist_ok=True)
        seed = tree_of({path: files[path] for path in self.seed})
        self.loading = loading_of(Layered(self.shop.stock.files, seed), agent)
        self.first = self.start()

    def start(self, *moves):
        start = self.rig.start(*moves, Move(say="Done."), model=self.shop.agent.model)
        assert (start.report.ending, start.model.failed_calls) == ("done", []), start.report.message
        return start

    def heard(self, start):
        return {path for path in self.marked if start.model.heard(word_of(path))}

    def parts_of(self, path):
        """The parts that hold a file most closely."""
        places = [(part.where.partition(": ")[0], part) for part in self.shop.parts.values()]
        holders = [(place, part) for place, part in places if within(path, [place])]
        closest = max((place for place, _ in holders), key=len, default=None)
        return [part for place, part in holders if place == closest]

    def said_to_be_always_loaded(self):
        def is_always(part):
            return part.tokens if part.loaded == "always" else part.tokens_always

        return {path for path in self.marked if any(map(is_always, self.parts_of(path)))}


@pytest.fixture
def trial(real, tmp_path):
    return lambda *args: Trial(real, tmp_path, *args)


def test_claude_code_loads_what_the_inventory_says(trial):
    project = trial(CLAUDE_CODE, claude_project())
    first, arm = project.first, project.shop.arm
    heard = project.heard(first)
    # These two are listed, but without the description that has their word.
    by_name_only = {f".claude/skills/{name}/SKILL.md" for name in ("brief", "broken")}
    assert project.said_to_be_always_loaded() == heard | by_name_only
    assert {f"yes/{n}.md" for n in range(len(IMPORTS))} <= heard
    assert heard & project.seed == {"README.md", "RULES", "data.yaml"}
    assert {f"no/{n}.md" for n in range(len(NOT_IMPORTS))} <= project.seed
    sent = [each.text.strip() for each in project.loading.always.values()]
    for text in sent + [offer.listed for offer in project.loading.offers]:
        assert first.model.heard(text), text
    assert arm.skills == ["brief", "plain"]
    assert set(arm.skills) <= set(first.report.skills)

    later = project.start(Move(read="app/a.sql"), Move(skill=arm.rehearsal.before[0].skill))
    kinds = ("rule", "manual", "skill")
    on_demand = {p for p in project.marked if any(q.kind in kinds for q in project.parts_of(p))}
    assert project.heard(later) - heard == on_demand - heard - by_name_only


def test_claude_code_falls_back_on_agents_md_and_follows_the_users_edits(trial):
    files = {
        "CLAUDE.md": "<!-- Nothing yet. -->",
        "AGENTS.md": f"## Kept\n\n{WORD}\n\n## Cut\n\nRead @style.md and @README.md\n",
        **dict.fromkeys([".claude/AGENTS.md", "AGENTS.override.md", "style.md", "README.md"], WORD),
        "app/AGENTS.md": f"{WORD} @more.md",
        "app/more.md": WORD,
        ".claude/rules/old.md": WORD,
        **skills(".claude/skills", off=""),
        ".claude/settings.json": {
            "claudeMdExcludes": ["**/old.md"],
            "skillOverrides": {"off": "off"},
        },
    }
    edits = [("cut", "left-out"), ("manual-app", "always"), ("settings", "left-out")]
    project = trial(CLAUDE_CODE, files, edits)
    heard = project.heard(project.first)
    assert heard == project.said_to_be_always_loaded()
    assert set(project.marked) - heard == {"AGENTS.override.md", "README.md"}


def test_codex_loads_what_the_inventory_says(trial):
    project = trial(CODEX, CODEX_PROJECT)
    heard, arm = project.heard(project.first), project.shop.arm
    assert heard == project.said_to_be_always_loaded()
    assert {"TEAM.md", "prompt.md", ".agents/skills/1/2/3/4/5/6/SKILL.md"} <= heard
    assert not heard & project.seed
    assert arm.skills == ["deep", "top"]
    assert set(arm.skills) <= set(project.first.report.skills)
    assert project.first.model.heard("- deep: (file: r2/group/deep/SKILL.md)")
    assert project.shop.parts["skill-group-deep"].tokens_always == 10
    project.start(Move(skill=arm.rehearsal.before[0].skill))


def test_codex_prefers_the_override_and_cuts_it_at_the_projects_limit(trial):
    files = {
        "AGENTS.override.md": f"## One\n\n{WORD}\n\n## Two\n\n{'é' * 50}\n\n## Three\n\nThe end.\n",
        "AGENTS.md": WORD,
        ".codex/config.toml": "project_doc_max_bytes = 69\nskills.include_instructions = false\n",
        **codex_skills(".agents/skills/a"),
    }
    project = trial(CODEX, files)
    heard, parts = project.first.model.heard, project.shop.parts
    assert project.heard(project.first) == {"AGENTS.override.md"}
    assert project.said_to_be_always_loaded() == {"AGENTS.override.md"}
    assert (heard("é" * 20), heard("é" * 21), heard("The end.")) == (True, False, False)
    assert [parts[name].tokens for name in ("one", "two", "three")] == [6, 12, 0]
    assert [part.name for part in project.shop.arm.parts] == ["one", "two"]
    assert "The end" not in project.shop.laid("plain-files")["PROJECT_RULES.md"]
