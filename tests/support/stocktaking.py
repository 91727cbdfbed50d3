"""A harness in memory, taken into a workspace with no repository and no mining."""

import json

import yaml

from pinbench.agents.registry import repo_agents
from pinbench.drafts.draft import File
from pinbench.harness.inventory import Revision, write_inventory
from pinbench.harness.items import Pricing
from pinbench.spec.campaign import Budget
from pinbench.spec.workspace import load_campaign
from support.real_git import Link

CLAUDE_CODE, CODEX = repo_agents()["claude-code"], repo_agents()["codex"]


def tree_of(files):
    """Text, bytes, a `Link`, or a dict to be written as JSON."""

    def file(content):
        if isinstance(content, Link):
            return File(content.encode(), "link")
        text = json.dumps(content, indent=1) if isinstance(content, dict) else content
        return File(text if isinstance(text, bytes) else text.encode())

    return {path: file(content) for path, content in files.items()}


def skill(name, more=""):
    return f"---\nname: {name}\ndescription: For {name}.\n{more}---\nHow to {name}.\n"


def hooks(**events):
    def entry(command):
        return {"hooks": [{"type": "command", "command": command}]}

    return {"hooks": {event: list(map(entry, commands)) for event, commands in events.items()}}


class Shop:
    """A workspace, and the tree that its harness comes from."""

    def __init__(self, root, files, agent=CLAUDE_CODE):
        self.root, self.files, self.agent = root, dict(files), agent
        self.take()

    def take(self):
        revision = Revision("shop", "c" * 40, tree_of(self.files))
        pricing = Pricing("claude-sonnet-4-5", Budget(ceiling=1))
        self.stock = write_inventory(self.root, revision, self.agent, pricing)
        self.parts, self.notes = self.stock.result.parts, "\n".join(self.stock.result.notes)
        self._load_arms()
        return self

    def edit(self, name=None, **changes):
        path = self.root / "inventory.yaml"
        inventory = yaml.safe_load(path.read_text())
        (inventory["parts"].setdefault(name, {}) if name else inventory).update(changes)
        path.write_text(yaml.safe_dump(inventory))
        return self

    @property
    def loading(self):
        return {name: part.loaded for name, part in self.parts.items()}

    def laid(self, arm="with-harness"):
        """The text of each file that an arm lays over the seed, through links."""
        top = self.root / "arms" / arm / "files"
        return {str(p.relative_to(top)): p.read_text() for p in top.rglob("*") if p.is_file()}

    def _load_arms(self):
        # As a campaign reads them, so every test also proves that its arms are valid.
        campaign = {
            "format": 1,
            "agent": {"kind": self.agent.kind, "version": "1"},
            "models": ["scripted"],
            "scenarios": ["task"],
            "arms": self.stock.result.arms,
            "caps": {"run_cost_usd": 1},
            "budget": {"ceiling": 1},
        }
        scenario = "{format: 1, version: 1, origin: imported, steps: [prompt: 1.md], suites: []}"
        texts = {
            "pins/shop.yaml": yaml.safe_dump(campaign),
            "scenarios/task/scenario.yaml": scenario,
            "scenarios/task/1.md": "Work.",
        }
        for path, text in texts.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)
        self.arm = load_campaign(self.root, "shop").arms["with-harness"].spec
