"""Java: javac and JUnit's console, each started from an archive of the classes that it loads."""

import os
from pathlib import Path

from .common import PREPARED, SCRATCH, assemble, build, run

_JUNIT = "/opt/dependencies/libexec/junit5/junit-platform-console-standalone.jar"
_OPTIONS = "execute --disable-banner --disable-ansi-colors --include-engine junit-jupiter"


def main() -> None:
    assemble()
    jars, classes = sorted(map(str, Path("lib").glob("*.jar"))), str(SCRATCH / "classes")
    quick = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    javac = [f"-J{flag}" for flag in (*quick, f"-XX:SharedArchiveFile={PREPARED}/javac.jsa")]
    javac += ["-proc:none", "-encoding", "UTF-8", "-cp", ":".join([_JUNIT, *jars]), "-d", classes]
    build(["javac", *javac, *sorted(Path("src").rglob("*.java"))])

    tests = Path("src/test/java")
    names = (".".join(p.relative_to(tests).with_suffix("").parts) for p in tests.rglob("*.java"))
    junit = [*_OPTIONS.split(), *(f"--select-class={name}" for name in sorted(names))]
    junit += ["--class-path", ":".join([*jars, classes])]
    junit += ["--reports-dir", os.environ["PINBENCH_JUNIT_DIR"]]
    run(["java", quick[0], f"-XX:SharedArchiveFile={PREPARED}/junit.jsa", "-jar", _JUNIT, *junit])


if __name__ == "__main__":
    main()
