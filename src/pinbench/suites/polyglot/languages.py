"""Reading an exercise of the polyglot benchmark, and preparing it in each of the six languages.

Each language gets its toolchain and has its skipped tests switched on. Jars and crates, which no
kit can bring, are taken from folders that the user has filled.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import TypeAdapter

from pinbench.drafts.draft import File, files_of, read_or_refuse
from pinbench.errors import RefusedError
from pinbench.spec.folder import read_folder
from pinbench.spec.kit import KitRequest
from pinbench.spec.text import parse_json, read_text

_HIDDEN = (".meta", ".approaches", ".articles", ".docs")
_LEFTOVERS = ("node_modules", "target", "build", ".gradle", ".pytest_cache")
_TEXTS = ("introduction.md", "instructions.md", "instructions.append.md")
_FIX = "Restore the checkout with git."

_COORDINATES = re.compile(r"""mplementation\W+([\w.-]+):([\w.-]+):([\w.-]+)["']""")
_BRINGS = {"io.reactivex.rxjava2:rxjava": "org.reactivestreams:reactive-streams:1.0.2"}
_OLDEST = {("mazy-mice", "assertj-core"): [3, 17]}
"""The oldest usable jar, by exercise. mazy-mice needs AssertJ's assertions for arrays of arrays."""
_OFFLINE = """\
[source.crates-io]
replace-with = "vendored"

[source.vendored]
directory = "vendor"
"""
Files = dict[str, File]


class UnusableError(Exception):
    """An exercise cannot be run here, and is skipped. The message says why."""


@dataclass(frozen=True)
class Exercise:
    """One Exercism exercise: its instructions and files. Paths are relative to its folder."""

    folder: Path
    instructions: str
    files: Mapping[str, File]
    """The files that a student gets: no example solution, and no write-up of one."""
    meta: Mapping[str, File]
    solutions: Sequence[str]
    examples: Sequence[str]
    authors: Sequence[str]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def track(self) -> Path:
        """The folder of the exercise's language in the checkout, such as java/."""
        return self.folder.parents[2]

    def text(self, path: str) -> str:
        """Return the text of one of the exercise's files, or refuse if it is missing."""
        file = self.files.get(path) or self.meta.get(path)
        if file is None:
            raise RefusedError(f"{self.folder / path} is missing. {_FIX}")
        return file.content.decode("utf-8-sig", "replace")


def read_exercise(folder: Path) -> Exercise:
    place = folder / ".meta/config.json"
    try:
        config = parse_json(read_or_refuse(place), last_wins=True)
        lists = config["files"]["solution"], config["files"]["example"], config.get("authors", [])
        solutions, examples, authors = map(TypeAdapter(list[str]).validate_python, lists)
    except (ValueError, LookupError, TypeError):
        raise RefusedError(
            f"{place} is not JSON with the lists files.solution and files.example. {_FIX}"
        ) from None
    files = files_of(read_folder(folder, _LEFTOVERS, skip_litter=True))
    if missing := [path for path in [*solutions, *examples] if path not in files]:
        raise RefusedError(f"{place} names {missing[0]}, which is missing. {_FIX}")
    docs = [folder / ".docs" / name for name in _TEXTS]
    texts = [read_or_refuse(path).strip() for path in docs if path.exists() or path == docs[1]]
    hidden = {path for path in files if path.partition("/")[0] in _HIDDEN or path in examples}
    return Exercise(
        folder,
        "\n\n".join(texts),
        {path: file for path, file in files.items() if path not in hidden},
        {path: files[path] for path in hidden},
        solutions,
        examples,
        authors,
    )


def _jars_for(exercise: Exercise) -> dict[str, File]:
    """Return the jars of java/lib/ that build.gradle names, in any version. The kit has JUnit."""
    wanted = [":".join(found) for found in _COORDINATES.findall(exercise.text("build.gradle"))]
    wanted += [more for name, more in _BRINGS.items() if any(w.startswith(name) for w in wanted)]
    held = sorted((exercise.track / "lib").glob("*.jar"))
    jars = {}
    for coordinates in (each for each in wanted if not each.startswith("org.junit")):
        _, artifact, version = coordinates.split(":")
        found = [jar for jar in held if re.fullmatch(rf"{re.escape(artifact)}(-\d.*)?", jar.stem)]
        if not found:
            raise UnusableError(f"java/lib/ has no jar of {coordinates}")
        jar = max(found, key=lambda jar: jar.stem == f"{artifact}-{version}")
        oldest = _OLDEST.get((exercise.name, artifact), [])
        if [] < list(map(int, re.findall(r"\d+", jar.stem))) < oldest:
            raise UnusableError(f"java/lib/{jar.name} is too old for it: it names {version}")
        jars[f"lib/{jar.name}"] = File(jar.read_bytes())
    return jars


def _crates_for(exercise: Exercise, wanted: Mapping[str, Any]) -> dict[str, File]:
    """Return the crates of rust/vendor/ that these dependencies need, and Cargo's setting."""
    if not wanted:
        return {}
    held = {p.parent: _manifest(p) for p in sorted(exercise.track.glob("vendor/*/Cargo.toml"))}
    chosen: set[Path] = set()
    waiting = [(name, need, True) for name, need in wanted.items()]
    while waiting:
        name, need, is_direct = waiting.pop(0)
        need = {"version": need} if isinstance(need, str) else need
        name, version = need.get("package", name), need.get("version", "*")
        found = [
            folder
            for folder, manifest in held.items()
            if manifest["package"]["name"] == name
            and _satisfies(manifest["package"]["version"], version)
        ]
        # `cargo vendor` has left out only what the features in use do not need.
        if is_direct and not found:
            raise UnusableError(f"rust/vendor/ has no crate {name} {version}")
        for folder in set(found) - chosen:
            chosen.add(folder)
            waiting += [(*each, False) for each in _dependencies(held[folder])]
    files = {".cargo/config.toml": File(_OFFLINE.encode())}
    for folder in sorted(chosen):
        files |= files_of(read_folder(folder), f"vendor/{folder.name}")
    return files


def _manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = tomllib.loads(read_text(path))
        if all(isinstance(manifest["package"][key], str) for key in ("name", "version")):
            return manifest
    except (ValueError, LookupError, TypeError):
        pass
    raise RefusedError(f"{path} gives no crate's name and version. Run `cargo vendor` again.")


def _dependencies(manifest: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for table in (manifest, *manifest.get("target", {}).values()):
        for kind in ("dependencies", "build-dependencies"):
            yield from table.get(kind, {}).items()


def _satisfies(version: str, requirement: str) -> bool:
    """Whether a version meets a caret requirement. Any other kind is left for Cargo to judge."""
    if not re.fullmatch(r"\^?\d+(\.\d+){0,2}", requirement):
        return True
    least, have = (
        [int(n) for n in re.findall(r"\d+", each)[:3]] for each in (requirement, version)
    )
    fixed = next((place + 1 for place, number in enumerate(least) if number), len(least))
    return have[:fixed] == least[:fixed] and have >= least


@dataclass(frozen=True)
class Plan:
    """An exercise's seed, reference solution and toolchain, made ready to run with no network."""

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
            f"registry. {_FIX}"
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
    seed |= _crates_for(exercise, wanted)
    kit = KitRequest(conda={"rust": "1.90", "gcc": "14"})
    return Plan(seed, reference, kit, "cargo test --offline", r"src/.*\.rs")


def _cargo(exercise: Exercise, path: str) -> dict[str, dict[str, object]]:
    try:
        return tomllib.loads(exercise.text(path))
    except tomllib.TOMLDecodeError as error:
        raise RefusedError(f"{exercise.folder / path} is not TOML: {error}.") from None


def _with_dependencies(seed: Files, added: Mapping[str, object]) -> Files:
    """Add the example solution's crates to Cargo.toml, since the agent cannot fetch any."""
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
    seed = _edited(files, r"src/test/.*\.java", {off: ""}) | _jars_for(exercise)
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
    """Return the example solution's files, each at the solution path with the same suffix."""
    found = {}
    for example in exercise.examples:
        places = [p for p in exercise.solutions if p.endswith(PurePosixPath(example).suffix)]
        if len(places) != 1:
            raise UnusableError(f"no one solution file answers to its example {example}")
        found[places[0]] = exercise.meta[example]
    return found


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
"""The function that prepares an exercise, by the name of its language's folder."""
