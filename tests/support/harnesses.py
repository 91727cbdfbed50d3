"""A workspace whose harness is a folder of files, and an agent that heeds one section of it."""

import json

from pinbench.spec.workspace import load_campaign
from support.bench import Lab, command_suite

SECTIONS = {
    "Layout": "Sources are in `src/`, and each has a test.",
    "Style": "Prefer short words.",
    "Finishing": "Write the word done.",
    "Tone": "Answer in plain sentences, with no lists and no headings.",
    "Releases": "Run `npm publish`.",
}
MANUAL = "# Project\n\n" + "".join(f"## {title}\n\n{text}\n\n" for title, text in SECTIONS.items())
PARTS = [{"name": title.lower(), "file": "CLAUDE.md", "section": title} for title in SECTIONS]
SKILL = "---\nname: ship\ndescription: Ships it.\n---\n\nFirst tag it, and then push the tag.\n"
SETTINGS = {
    "hooks": {
        "PostToolUse": [{"matcher": "Edit|Write", "hooks": []}, {"matcher": "Web.*", "hooks": []}],
        "Stop": [{"hooks": []}],
        "PreCompact": [{"hooks": []}],
    },
    "model": "kept",
}
MORE_PARTS = [
    {"name": "ship", "paths": ["/.claude/skills/ship/"], "loaded": "on-demand"},
    {"name": "guide", "paths": ["/docs/guide.md"], "loaded": "on-demand"},
    {"name": "search", "mcp": "search"},
    {"name": "format", "hook": "PostToolUse/1"},
]

AGENT = """
if grep -qs 'Write the word done' CLAUDE.md; then echo done; else echo over; fi > work
echo '{"cost_usd": 0.25, "input_tokens": 40, "output_tokens": 2, "turns": 3}'
"""


def harness_lab(root, tasks=8, *, everything=False, **settings):
    """Arms `plain` and `harness`. With `everything`, also a skill, a guide, a server and hooks."""
    names = [f"task-{n}" for n in range(tasks)]
    lab = Lab(root, **{"scenarios": names, "arms": ["plain", "harness"], **settings})
    arm = {"format": 1, "role": "harness", "files": "files", "parts": PARTS}
    files = {"AGENTS.md": MANUAL}
    if everything:
        arm |= {
            "parts": PARTS + MORE_PARTS,
            "skills": ["ship"],
            "mcp": {"search": {"run": ["search"]}},
            "rehearsal": {"before": [{"skill": "ship"}, {"read": "CLAUDE.md"}]},
        }
        files |= {
            ".claude/skills/ship/SKILL.md": SKILL,
            ".claude/settings.json": json.dumps(SETTINGS),
            ".mcp.json": json.dumps({"mcpServers": {"search": {}, "other": {}}}),
            "docs/guide.md": "A long guide.\n",
        }
    lab.write({f"arms/harness/files/{path}": text for path, text in files.items()})
    lab.write({"arms/harness/arm.yaml": arm, "agent/run.sh": AGENT})
    (lab.root / "arms/harness/files/CLAUDE.md").symlink_to("AGENTS.md")
    for name in names:
        task = {
            "scenario.yaml": {
                "format": 1,
                "version": "1",
                "steps": [{"prompt": "1.md"}],
                "suites": [command_suite("work", [1])],
            },
            "1.md": f"Do {name}.\n",
            "seed/README.md": "A project.\n",
            "oracle/work/check.sh": "grep -qx done work\n",
            "reference/1/work": "done\n",
        }
        lab.write({f"scenarios/{name}/{path}": content for path, content in task.items()})
    return lab


def loaded(lab, name="lab"):
    return load_campaign(lab.root, name)
