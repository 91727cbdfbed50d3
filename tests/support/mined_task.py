"""One task, mined from a small repository, and its hidden tests and sandbox for any snapshot."""

import shutil
from itertools import count
from textwrap import dedent

from pinbench.mining.mine import keep_campaign, mine_commits
from pinbench.mining.trials import Trials
from pinbench.places import bundle
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount
from pinbench.scoring.runners.project import ProjectRunner
from pinbench.scoring.runners.protocol import SuiteJob
from pinbench.spec.workspace import load_campaign
from support.commits import History


class MinedTask:
    def __init__(self, root, before, message, changes):
        history = History(root / "project")
        history.commit("Start", before)
        history.commit(message, changes)
        self.workspace, self._root, self._numbers = root / "out", root, count()
        mined = mine_commits(history.path, self.workspace, repeats=1, say=lambda _: None)
        self.outcome = mined.commits[0]
        assert self.outcome.scenario, (self.outcome.reason, self.outcome.detail)
        keep_campaign(self.workspace, mined)
        campaign = load_campaign(self.workspace, "mined")
        self.spec = campaign.scenarios[self.outcome.scenario].spec
        self.folder = self.workspace / "scenarios" / self.outcome.scenario
        self.prompt = (self.workspace / "prompts.md").read_text()
        provisioner = Trials(self.workspace, None).provisioner(campaign)
        self.lock = provisioner.lock.kits[f"scenario/{self.outcome.scenario}"]
        self._tools = provisioner.tools(f"scenario/{self.outcome.scenario}")
        self._sandbox = provisioner.any_sandbox()

    def _snapshot(self, edits):
        project = self._root / f"snapshot-{next(self._numbers)}"
        shutil.copytree(self.folder / "seed", project, copy_function=shutil.copyfile)
        for path, text in edits.items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_text(dedent(text))
        return project

    def passed(self, edits, compiler_cache=None):
        """Return the names of the hidden tests that pass on the seed with these files written."""
        project = self._snapshot(edits)
        job = SuiteJob(
            suite=self.spec.suites[0],
            sandbox=self._sandbox,
            workspace=project,
            oracle=self.folder / "oracle",
            scratch=project.with_suffix(".scratch"),
            scorer=bundle() / "scoring/project",
            mounts=self._tools.mounts,
            path=self._tools.path,
            python_path=self._tools.python_path,
            stop=lambda: False,
            compiler_cache=compiler_cache,
        )
        seen = ProjectRunner().run(job)
        print(seen.log, seen.faults)
        return {test.partition("::")[2] for test, v in seen.verdicts.items() if v == "passed"}

    def shell(self, script):
        """Run a script on the seed, with what an agent's sandbox has."""
        mounts = [Mount(self._snapshot({}), WORKSPACE, writable=True), *self._tools.mounts]
        command = Command(["bash", "-ec", script], mounts, self._tools.env, self._tools.path)
        return capture(self._sandbox, command)
