"""Runs suites and quality scorers with the real tools, sandbox and kits."""

import tempfile
from pathlib import Path
from textwrap import dedent

import yaml
from pydantic import TypeAdapter

from pinbench import places
from pinbench.pinning.lock import KitLock
from pinbench.sandbox.protocol import Mount
from pinbench.scoring.quality.protocol import QualityJob, is_measured
from pinbench.scoring.quality.tools import QUALITY
from pinbench.scoring.runners.protocol import SCORER_TOOLS, SuiteJob
from pinbench.scoring.scores import RUNNERS
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import SuiteSpec
from support.locks import known_locks

SCORERS = places.bundle() / "scoring"
PRELUDE = """
import assert from "node:assert/strict";
import { after, before, beforeEach, describe, it, test } from "node:test";
const load = () => import("/workspace/index.ts");
"""

FRAMEWORK_LOCKS = Path(__file__).with_name("framework_locks.json")
"""Resolved kits of Jest and Vitest. A request that is not among them asks the registry."""

_locks = TypeAdapter(list[KitLock]).validate_json(FRAMEWORK_LOCKS.read_bytes())


class SuiteBench:
    def __init__(self, sandbox, kits, folder):
        self.sandbox, self.kits, self.folder = sandbox, kits, folder
        self._installed = {}

    def tools(self, scorer):
        request = KitRequest(**yaml.safe_load((SCORERS / scorer / "tools.yaml").read_text()))
        return self.kit(request, SCORER_TOOLS)

    def kit(self, request, mount):
        # Resolving asks the registry, so each request is resolved once for all modules.
        key = request.model_dump_json(), mount
        if key not in self._installed:
            _locks.append(self.kits.resolve(request, known=[*_locks, *known_locks()]))
            self._installed[key] = self.kits.install(_locks[-1], mount)
        return self._installed[key]

    def write(self, files):
        root = Path(tempfile.mkdtemp(dir=self.folder))
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return root

    def run(self, suite, oracle, workspace, *, packages=None, **changes):
        """`packages` is the suite's node_modules folder."""
        scorer = SCORERS / suite.runner
        tools = [self.tools(suite.runner)] if scorer.exists() else []
        kit = [Mount(packages, "/opt/node_modules")] if packages else []
        job = {
            "suite": suite,
            "sandbox": self.sandbox,
            "workspace": workspace,
            "oracle": oracle,
            "scratch": self.write({}),
            "scorer": scorer if tools else None,
            "mounts": [*(each.mount for each in tools), *kit],
            "path": (),
            "python_path": [each.python_path for each in tools if each.python_path],
            "stop": lambda: False,
        }
        return RUNNERS[suite.runner].run(SuiteJob(**job | changes))

    def node(self, tests, project=None, *, seconds=120, **changes):
        """Text stands for a.test.ts, after the usual imports, or for the project's index.ts."""
        tests = {"a.test.ts": PRELUDE + tests} if isinstance(tests, str) else tests
        project = {"index.ts": project} if isinstance(project, str) else project or {}
        suite = SuiteSpec(name="s", runner="node-test", path=".", after=[1], test_seconds=seconds)
        return self.run(suite, self.write(tests), self.write(project), **changes)

    def python(self, tests, project=None, *, seconds=120, **changes):
        """Text stands for test_a.py, or for the project's app.py."""
        tests = {"test_a.py": dedent(tests)} if isinstance(tests, str) else tests
        project = {"app.py": dedent(project)} if isinstance(project, str) else project or {}
        root = project if isinstance(project, Path) else self.write(project)
        suite = SuiteSpec(name="s", runner="pytest", path=".", after=[1], test_seconds=seconds)
        return self.run(suite, self.write(tests), root, **changes)

    def quality(self, name, project, *, extra=(), **changes):
        """Measures every source file of a project, which is a folder or its files' texts."""
        root = project if isinstance(project, Path) else self.write(project)
        paths = (path.relative_to(root).as_posix() for path in root.rglob("*"))
        tools = self.tools(name)
        job = {
            "sandbox": self.sandbox,
            "workspace": root,
            "files": list(filter(is_measured, paths)),
            "scratch": self.write({}),
            "scorer": SCORERS / name,
            "mounts": [tools.mount, *extra],
            "path": tools.path,
            "stop": lambda: False,
        }
        result, log = QUALITY[name].run(QualityJob(**job | changes))
        print(log.encode(errors="replace").decode())
        assert result.model_validate_json(result.model_dump_json()) == result
        return result


def by_name(values):
    """Verdicts or details of a suite's only file, without the file's name."""
    return {test.partition("::")[2]: value for test, value in values.items()}
