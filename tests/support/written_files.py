"""A small workspace for the reader's tests, and ways to spoil it."""

import os
from pathlib import Path

import pytest

from pinbench.errors import RefusedError
from pinbench.spec.workspace import load_campaign

CAMPAIGN = "pins/trial.yaml"
SCENARIO = "scenarios/greet/scenario.yaml"
PLAIN = "arms/plain/arm.yaml"
NOTES = "arms/notes/arm.yaml"
CONTROL = "arms/notes-docs/arm.yaml"

FILES = {
    CAMPAIGN: """\
format: 1
agent:
  kind: command
  version: first
  files: agents/echo    # an ordinary comment
  run: [sh, /opt/agent/main.sh]
models: [none]
scenarios: [greet]
arms: [plain, notes, notes-docs]
repetitions: 2
caps: {run_cost_usd: 0.5}
budget: {ceiling: 10}
""",
    "agents/echo/main.sh": "cat > heard.txt\necho done\n",
    SCENARIO: """\
format: 1
version: first
steps:
  - prompt: prompts/hello.md
  - prompt: prompts/bye.md
suites:
  - name: hello
    runner: command
    path: oracle/hello
    run: [sh, /opt/oracle/verify]
    after: [1, 2]
  - {name: bye, runner: node-test, path: oracle/bye, after: [2]}
""",
    "scenarios/greet/seed/README.md": "Greetings.\n",
    "scenarios/greet/prompts/hello.md": "Greet the café.\nBe brief.\n",
    "scenarios/greet/prompts/bye.md": "Take leave.\n",
    "scenarios/greet/rules/tone.md": "Never shout.\n",
    "scenarios/greet/oracle/hello/verify": "cd /workspace\ntest -s hello.txt\n",
    "scenarios/greet/oracle/bye/bye.test.js": "// Hidden.\n",
    "scenarios/greet/reference/1/hello.txt": "Hello.\n",
    PLAIN: "format: 1\nrole: baseline\n",
    NOTES: """\
format: 1
role: harness
manual: manual.md
setup: [sh, /opt/arm/install.sh]
information: [notes/*.md]
""",
    "arms/notes/manual.md": "Keep notes.\n",
    "arms/notes/install.sh": "set -e\ncp -r /opt/rules notes\n",
    CONTROL: "format: 1\nrole: control\ncontrols: notes\n",
}


class Written:
    """A workspace in which the campaign `trial` loads."""

    def __init__(self, root):
        self.root, self.touched = root, set()
        for path, content in FILES.items():
            self.write(path, content)

    def write(self, path, content):
        self.touched.add(path)
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def change(self, path, old, new):
        """Replace a piece of a file. With no `old`, add a line at its end."""
        text = (self.root / path).read_text()
        assert not old or text.count(old) == 1
        return self.write(path, text.replace(old, new) if old else f"{text}{new}\n")

    def link(self, path, target):
        """Move what is at a path to a target, and leave a relative link to it."""
        source, target = self.root / path, Path(os.path.normpath(self.root / target))
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        source.symlink_to(os.path.relpath(target, source.parent))
        return self

    def load(self):
        return load_campaign(self.root, "trial")

    def problems(self):
        with pytest.raises(RefusedError) as refusal:
            self.load()
        return [line.strip() for line in str(refusal.value).splitlines()[1:-1]]

    def problem(self):
        """The one problem that there must be."""
        (only,) = self.problems()
        return only
