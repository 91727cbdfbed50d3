"""Steps made of a few texts, for the checks' tests."""

from pinbench.scoring.checks.files import StepView


def files(texts):
    return {path: t.encode() if isinstance(t, str) else t for path, t in texts.items()}


def step(after, *, seed=None, setup=None, before=None, messages=(), harness=()):
    """Each snapshot that is not given is the one before it."""
    seed = seed or {}
    setup = seed if setup is None else setup
    before = setup if before is None else before
    snapshots = map(files, (seed, setup, before, after))
    return StepView(*snapshots, messages, lambda path: path in harness)


def places(result):
    return [(finding.file, finding.line) for finding in result.findings]
