"""What each language of the polyglot benchmark needs, and how its tests are switched on."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from pinbench.errors import RefusedError
from pinbench.sources.draft import File
from pinbench.sources.suites.polyglot.exercise import Exercise, UnusableError
from pinbench.sources.suites.polyglot.libraries import crates_for, jars_for
from pinbench.spec.json_text import parse_json
from pinbench.spec.kit import KitRequest

Files = dict[str, File]


@dataclass(frozen=True)
class Plan:
    """An exercise, made ready to run with no network."""

    seed: Files
    reference: Files
    kit: KitRequest
    command: str
    """How the agent can run the tests."""
    sources: str = ""
    """Matches the paths of a snapshot that are graded. They never replace a test or a setting."""
    prepare: Files = field(default_factory=dict)
    """run.sh and its inputs: the part of grading that is the same for every exercise."""


def _python(exercise: Exercise) -> Plan:
    kit = KitRequest(pypi={"pytest": "9.*"})
    return Plan(dict(exercise.files), _by_suffix(exercise), kit, "pytest")


def _javascript(exercise: Exercise) -> Plan:
    seed = _edited(
        exercise.files,
        r".*\.spec\.js",
        {r"\bx(test|it|describe)(?=\s*[(.])": r"\1", r"\b(test|it|describe)\.skip\b": r"\1"},
    )
    try:
        manifest = parse_json(exercise.text("package.json"), last_wins=True)
        wanted = manifest.get("devDependencies", {}) | manifest.get("dependencies", {})
        needed = {name: wanted[name] for name in wanted if not re.search("eslint|^@types/", name)}
        kit = KitRequest(npm=needed)
    except (ValueError, TypeError, AttributeError):
        raise RefusedError(
            f"{exercise.folder / 'package.json'} is not JSON that lists packages of the npm "
            "registry. Restore the checkout with git."
        ) from None
    settings = r"(.*/)?(node_modules|__mocks__|__tests__)/|.*\b(spec|test|config)\.|(.*/)?\."
    return Plan(seed, _by_suffix(exercise), kit, "npm test", rf"(?!{settings}).*\.[cm]?js")


_GO_PREPARE = """\
export GOCACHE=/opt/prepared/cache GOTOOLCHAIN=local CGO_ENABLED=0
go telemetry off
go build testing testing/internal/testdeps container/heap container/list crypto/rand log maps \\
    math/big math/rand regexp slices
"""


def _go(exercise: Exercise) -> Plan:
    seed = _edited(exercise.files, r".*_test\.go", {r"(?m)^//(go:build| \+build) bonus\r?\n": ""})
    kit = KitRequest(conda={"go-nocgo": "1.25"})
    sources = r"(?!.*_test\.go|vendor/).*\.go"
    prepare = {"run.sh": File(_GO_PREPARE.encode())}
    return Plan(seed, _by_suffix(exercise), kit, "go test ./...", sources, prepare)


def _rust(exercise: Exercise) -> Plan:
    seed = _edited(exercise.files, r"tests/.*\.rs", {r"(?m)^[ \t]*#\[ignore\b.*\n": ""})
    reference = _by_suffix(exercise)
    example = ".meta/Cargo-example.toml"
    own = _cargo(exercise, "Cargo.toml")
    if features := [name for name in own.get("features", {}) if name != "default"]:
        default = rf"\g<0>\ndefault = {json.dumps(features)}"
        seed = _edited(seed, r"Cargo\.toml", {r"(?m)^default *=.*\n": "", r"\[features]": default})
    wanted = dict(own.get("dependencies", {}))
    if example in exercise.meta:
        more = _cargo(exercise, example).get("dependencies", {})
        if added := {name: more[name] for name in more if name not in wanted}:
            wanted |= added
            seed = _with_dependencies(seed, added)
    seed |= crates_for(exercise, wanted)
    kit = KitRequest(conda={"rust": "1.90", "gcc": "14"})
    return Plan(seed, reference, kit, "cargo test --offline", r"src/.*\.rs")


def _cargo(exercise: Exercise, path: str) -> dict[str, dict[str, object]]:
    try:
        return tomllib.loads(exercise.text(path))
    except tomllib.TOMLDecodeError as error:
        raise RefusedError(f"{exercise.folder / path} is not TOML: {error}.") from None


def _with_dependencies(seed: Files, added: Mapping[str, object]) -> Files:
    """The agent cannot fetch a crate, so it is given those that the example uses."""
    if not all(isinstance(version, str) for version in added.values()):
        raise UnusableError("its example needs a crate that is not named by a plain version")
    tables = (f'\n[dependencies.{name}]\nversion = "{added[name]}"\n' for name in added)
    return seed | {"Cargo.toml": File(seed["Cargo.toml"].content + "".join(tables).encode())}


_CPP_PREPARE = "g++ -std=c++17 -c /opt/oracle/prepare/tests-main.cpp -o /opt/prepared/main.o\n"


def _cpp(exercise: Exercise) -> Plan:
    # CMakeLists.txt takes the names of the files from its folder's, which here is /workspace.
    named = f"set(exercise {exercise.name})\nset(EXERCISM_RUN_ALL_TESTS 1)"
    seed = _edited(
        exercise.files, r"CMakeLists\.txt", {r"get_filename_component\(exercise .*\)": named}
    )
    kit = KitRequest(conda={"gxx": "14", "cmake": "*", "make": "*", "libboost-devel": "*"})
    prepare = {"run.sh": File(_CPP_PREPARE.encode())} | {
        name: File(exercise.text(f"test/{name}").encode())
        for name in ("catch.hpp", "tests-main.cpp")
    }
    command = "cmake -B build && cmake --build build"
    return Plan(seed, _by_suffix(exercise), kit, command, r"[^/]+\.(cpp|h|hpp)", prepare)


_JUNIT = "junit=/opt/dependencies/libexec/junit5/junit-platform-console-standalone.jar\n"
_JAVA_TESTS = f"""\
set -e
{_JUNIT}rm -rf build
javac -cp "$junit:lib/*" -d build $(find src -name '*.java')
java -cp "$junit:lib/*:build" org.junit.platform.console.ConsoleLauncher execute \\
    --scan-class-path build --disable-banner
"""
_JAVA_PREPARE = f"""\
set -e
{_JUNIT}cd /tmp
echo 'class WarmTest {{ @org.junit.jupiter.api.Test void starts() {{}} }}' > WarmTest.java
javac -J-XX:+UseSerialGC -J-XX:ArchiveClassesAtExit=/opt/prepared/javac.jsa -proc:none \\
    -cp $junit -d classes WarmTest.java
java -XX:+UseSerialGC -XX:ArchiveClassesAtExit=/opt/prepared/junit.jsa -jar $junit execute \\
    --class-path classes --select-class WarmTest --reports-dir reports
"""


def _java(exercise: Exercise) -> Plan:
    # Gradle would download itself and the libraries.
    files = {path: file for path, file in exercise.files.items() if "gradle" not in path}
    off = r'[ \t]*@Disabled\b(\(("(\\.|[^"\\])*"|[^)"])*\))?[ \t]*(\r?\n)?'
    seed = _edited(files, r"src/test/.*\.java", {off: ""}) | jars_for(exercise)
    seed["run-tests.sh"] = File(_JAVA_TESTS.encode())
    under = ".meta/src/reference/java/"
    reference = {
        f"src/main/java/{path.removeprefix(under)}": file
        for path, file in exercise.meta.items()
        if path.startswith(under)
    }
    kit = KitRequest(conda={"openjdk": "21", "junit5": "5.10"})
    prepare = {"run.sh": File(_JAVA_PREPARE.encode())}
    return Plan(seed, reference, kit, "sh run-tests.sh", r"src/main/java/.*\.java", prepare)


def _by_suffix(exercise: Exercise) -> Files:
    """Each example, at the path of the solution file of its kind."""

    def pairs() -> Iterator[tuple[str, File]]:
        for example in exercise.examples:
            suffix = PurePosixPath(example).suffix
            places = [path for path in exercise.solutions if path.endswith(suffix)]
            if len(places) != 1:
                raise UnusableError(f"no one solution file answers to its example {example}")
            yield places[0], exercise.meta[example]

    return dict(pairs())


def _edited(files: Mapping[str, File], paths: str, changes: Mapping[str, str]) -> Files:
    edited = dict(files)
    for path in filter(re.compile(paths).fullmatch, files):
        content = files[path].content
        for old, new in changes.items():
            content = re.sub(old.encode(), new.encode(), content)
        edited[path] = File(content, files[path].kind)
    return edited


LANGUAGES: Mapping[str, Callable[[Exercise], Plan]] = {
    "python": _python,
    "javascript": _javascript,
    "go": _go,
    "rust": _rust,
    "cpp": _cpp,
    "java": _java,
}
"""By their folders in the checkout."""
