"""Go: the package's test binary, built on a cache that already holds the standard library."""

import os
import re
import shutil

from .common import PREPARED, SCRATCH, Case, assemble, build, report, run

# In this mode the testing package marks its own lines, so a printed "--- PASS" is no verdict.
_VERDICT = re.compile(r"\x16--- (PASS|FAIL|SKIP): ([^/\s]+) ")


def main() -> None:
    assemble()
    cache, binary = SCRATCH / "cache", SCRATCH / "tests"
    shutil.copytree(PREPARED / "cache", cache, copy_function=os.symlink)
    os.environ.update(GOCACHE=str(cache), GOTOOLCHAIN="local", GOPROXY="off", CGO_ENABLED="0")
    run(["go", "telemetry", "off"])
    build(["go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", binary, "."])
    output = run([binary, "-test.v=test2json", "-test.paniconexit0"]).stdout
    cases, start = [], 0
    for match in _VERDICT.finditer(output):
        lines = output[start : match.start()].split("\n")
        said = "\n".join(line for line in lines if not line.startswith("\x16"))
        cases.append(Case(match[2], match[1] == "PASS", said))
        start = match.end()
    report(cases)


if __name__ == "__main__":
    main()
