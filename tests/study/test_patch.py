"""The patch of `pinbench trim`, applied by real git to the repository that `init` read."""

import json

import pytest

from pinbench.errors import RefusedError
from pinbench.harness.inventory_file import LEDGER, read_ledger
from pinbench.spec.workspace import load_campaign
from pinbench.store.records import write_record
from pinbench.study.patch import patch_for
from support.real_git import Executable, Link, commit_all, git, lay
from support.stocktaking import CLAUDE_CODE, CODEX, Shop, skill

ONE, TWO, THREE = "## One\n\nBe brief.\n\n", "## Two\n\nBe brief.\n\n", "## Three\n\nCafé."
MANUAL = f"# Shop\n\n{ONE}{TWO}{THREE}"


class Project:
    """A committed repository, and the workspace that was made from it."""

    def __init__(self, root, files, agent=CLAUDE_CODE):
        files = {p: c.encode() if type(c) is str else c for p, c in files.items()}
        self.folder = root / "shop"
        lay(self.folder, files)
        git(self.folder, "init", "-q")
        self.commit, self.shop = (
            commit_all(self.folder, "Start"),
            Shop(root / "bench", files, agent),
        )

    def patch(self, *names, repo=None, **recorded):
        root, fields = self.shop.root, {"revision": self.commit, "repository": "../shop"}
        write_record(root / LEDGER, read_ledger(root).model_copy(update=fields | recorded))
        campaign = load_campaign(root, "shop")
        arm = campaign.arms["with-harness"]
        assert {*names} <= {part.name for part in arm.spec.parts}
        return patch_for(campaign, arm, names, repo)

    def trim(self, *names):
        """Apply the patch, and give git's list of what changed."""
        self.made = self.patch(*names)
        assert git(self.folder, "status", "--porcelain") == ""
        git(self.folder, "apply", "--index", stdin=b"A paragraph.\n\n" + self.made.content)
        return git(self.folder, "diff", "--cached", "--name-status").replace("\t", " ").split("\n")

    def read(self, path):
        return (self.folder / path).read_bytes()


@pytest.mark.parametrize(
    ("encoding", "end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("latin-1", "\n")],
)
def test_a_manual_keeps_its_encoding_its_line_ends_and_its_link(tmp_path, encoding, end):
    def written(text):
        return text.replace("\n", end).encode(encoding)

    project = Project(tmp_path, {"AGENTS.md": written(MANUAL), "CLAUDE.md": Link("AGENTS.md")})
    assert project.trim("two") == ["M AGENTS.md"]
    assert project.read("AGENTS.md") == written(f"# Shop\n\n{ONE}{THREE}")


def test_sections_that_the_inventory_moved_or_left_out_are_found_in_the_repository(tmp_path):
    project = Project(tmp_path, {"CLAUDE.md": MANUAL.replace("\n", "\r\n")})
    project.shop.edit("two", loaded="left-out").edit("three", loaded="on-demand").take()
    assert project.trim("one", "three") == ["M CLAUDE.md"]
    assert project.read("CLAUDE.md").decode() == f"# Shop\n\n{TWO}".replace("\n", "\r\n")


def test_a_skill_goes_with_its_scripts_pictures_and_links(tmp_path):
    home = ".agents/skills/ship it"
    files = {
        f"{home}/SKILL.md": skill("ship"),
        f"{home}/go.sh": Executable(b"#!/bin/sh\ntrue"),
        f"{home}/empty": b"",
        f"{home}/schéma.png": b"\x89PNG\0\xff",
        ".claude/skills/ship": Link(f"../../{home}"),
    }
    kept = {"CLAUDE.md": f"Run `{home}/go.sh`.\n", ".claude/skills/add/SKILL.md": skill("add")}
    project = Project(tmp_path, files | kept)
    (name,) = (name for name in project.shop.parts if name.startswith("skill-ship"))
    assert [line[0] for line in project.trim(name)] == ["D"] * 5
    assert git(project.folder, "ls-files").split("\n") == sorted(kept)
    assert project.made.notes == [f"CLAUDE.md still names {home}/go.sh, which the patch deletes."]


def entry(command):
    return json.dumps({"hooks": [{"type": "command", "command": command}]})


def test_hooks_and_servers_leave_every_other_byte_of_their_files(tmp_path):
    # The arm has neither the model nor the first hook, so it numbers the second as the first.
    outside, first, last = entry("curl -s localhost"), entry("echo one"), entry("echo ],}")
    settings = '{\r\n\t"model": "é",\r\n\t"hooks": {\r\n\t\t%s\r\n\t}\r\n}'
    stop, start = f'"Stop": [{outside},  {first}, {last}]', f'"SessionStart": [{first}]'
    server = '{"command": "node", "args": [".claude/tiny.cjs"]}'
    servers = '{"mcpServers": {\n    "far": {"url": "x"}%s\n}}\n'
    files = {
        "CLAUDE.md": MANUAL,
        ".claude/settings.json": settings % f"{stop},\r\n\t\t{start}",
        ".mcp.json": servers % f',\n    "tiny": {server}',
        ".claude/tiny.cjs": "",
    }
    project = Project(tmp_path, files)
    changed = project.trim("hook-stop-2", "hook-sessionstart", "mcp-tiny")
    assert changed == ["M .claude/settings.json", "M .mcp.json"]
    left = f'"Stop": [{outside},  {last}]'
    assert project.read(".claude/settings.json").decode() == settings % left
    assert project.read(".mcp.json").decode() == servers % ""


def test_codex_loses_a_servers_tables_and_gains_no_link_that_init_added(tmp_path):
    tiny = '[mcp_servers.tiny]\ncommand = "node"\nargs = [\n  ".codex/tiny.cjs",\n]\n\n'
    tiny += '[mcp_servers.tiny.env]\nA = "b"\n\n'
    head, tail = 'model = "mine"\n\n', '# Remote.\n[mcp_servers.tiny2]\nurl = "x"\n'
    files = {"CLAUDE.md": MANUAL, ".codex/config.toml": head + tiny + tail, ".codex/tiny.cjs": ""}
    project = Project(tmp_path, files, CODEX)
    assert project.trim("three", "mcp-tiny") == ["M .codex/config.toml", "M CLAUDE.md"]
    assert project.read(".codex/config.toml").decode() == head + tail
    assert project.read("CLAUDE.md").decode() == f"# Shop\n\n{ONE}{TWO}"


def test_the_patch_is_for_the_harnesss_commit_in_a_repository_that_may_have_moved(tmp_path):
    project = Project(tmp_path, {"CLAUDE.md": MANUAL})
    before = project.patch("one")
    lay(project.folder, {"CLAUDE.md": b"All new.\n"})
    later = commit_all(project.folder, "Start again")
    with pytest.raises(RefusedError, match="Name it with --repo"):
        project.patch("one", repository="../gone")
    assert project.patch("one", repository=None, repo=project.folder) == before
    with pytest.raises(RefusedError, match="lacks"):
        project.patch("one", revision="c" * 40)
    with pytest.raises(RefusedError, match=r"CLAUDE\.md in the commit \w+ does not hold"):
        project.patch("one", revision=later)


@pytest.mark.parametrize(
    ("items", "left"),
    [
        (["Be brief"], "Money is in cents. Do this:\n- Be kind.\n"),
        (["Be brief", "Be kind"], "Money is in cents.\n"),
    ],
)
def test_list_items_go_as_they_went_from_the_candidate(tmp_path, items, left):
    def manual(text):
        return f"## One\n\n{text}\n{THREE}".replace("\n", "\r\n")

    whole = manual("Money is in cents. Do this:\n- Be brief.\n- Be kind.\n")
    project = Project(tmp_path, {"CLAUDE.md": whole})
    part = {"name": "few", "file": "CLAUDE.md", "section": "One", "items": items}
    arm = {"format": 1, "role": "harness", "files": "files", "parts": [part]}
    (project.shop.root / "arms/with-harness/arm.yaml").write_text(json.dumps(arm))
    assert project.trim("few") == ["M CLAUDE.md"]
    assert project.read("CLAUDE.md").decode() == manual(left)
