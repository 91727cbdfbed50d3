"""Rust: each program of tests/. The agent's own unit tests and documentation tests do not count."""

import json
import re
from collections.abc import Iterator

from .common import SCRATCH, Case, assemble, build, report, run

_BUILD = "cargo test --offline --no-run --test * --message-format=json-render-diagnostics"
_PROFILE = ("--config", "profile.dev.debug=false", "--config", "profile.dev.incremental=false")


def main() -> None:
    assemble()
    lines = build([*_BUILD.split(), *_PROFILE]).splitlines()
    built = [json.loads(line) for line in lines if line.startswith('{"reason":"compiler-artifact"')]
    programs = {
        each["target"]["name"]: each["executable"]
        for each in built
        if each["target"]["kind"] == ["test"]
    }
    report(case for name in sorted(programs) for case in _cases(name, programs[name]))


def _cases(name: str, program: str) -> Iterator[Case]:
    # A file, since the code under test can print whatever the harness does.
    (log := SCRATCH / f"{name}.log").write_text("")
    output = run([program, "--include-ignored", "--test-threads=1", "--logfile", log]).stdout
    for line in log.read_text(errors="replace").splitlines():
        test = line.rpartition(" ")[2]
        said = re.search(rf"(?s)---- {re.escape(test)} stdout ----\n(.*?)\n\n", output)
        yield Case(f"{name}::{test}", line.startswith("ok "), said[1] if said else line)


if __name__ == "__main__":
    main()
