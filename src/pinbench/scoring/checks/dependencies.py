"""The dependencies check: no runtime dependency was added since the seed."""

from collections.abc import Iterator

from pinbench.scoring.checks.manifests import MANIFESTS
from pinbench.scoring.checks.result import CheckResult, counted, finding, unreadable
from pinbench.scoring.checks.view import Files, StepView, bounded, identities
from pinbench.spec.text import decoded

_INSTALLED = frozenset({"node_modules", "site-packages"})


def check_dependencies(view: StepView) -> CheckResult:
    """One violation for each new package, however many manifests list it.

    Reads `seed`, `after` and `setup`, since what the set-up added is not the agent's doing.
    """
    known = {
        package
        for files in (view.seed, view.setup)
        for path in _manifests(files)
        for package, _ in _declared(path, bounded(files, path) or b"")
    }
    old, new = identities(view.setup, view.after)
    findings = []
    for path in _manifests(view.after):
        if old.get(path) == new[path]:
            continue
        if (content := bounded(view.after, path)) is None:
            findings.append(unreadable(path))
        for package, line in _declared(path, content or b""):
            if package not in known:
                known.add(package)
                message = f"`{package[1]}` is a new runtime dependency"
                findings.append(finding(path, line, "new-dependency", message))
    return counted(findings)


def _manifests(files: Files) -> list[str]:
    named = (path for path in files if path.rpartition("/")[2] in MANIFESTS)
    return sorted(path for path in named if _INSTALLED.isdisjoint(path.split("/")))


def _declared(path: str, content: bytes) -> Iterator[tuple[tuple[str, str], int]]:
    """Each package, as its registry and its name, with its line."""
    registry, read = MANIFESTS[path.rpartition("/")[2]]
    for name, line in read(decoded(content)):
        yield (registry, name), line
