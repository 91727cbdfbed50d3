"""Runs the Rust tests of some files, with the suite's manifests and none of the agent's tests.

Each file is given a marker: an empty test whose name no agent can know. It shows which module the
file became, and that the tests in that module are the suite's.
"""

import json
import re
import secrets
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import rust_tests
from .job import (
    CACHE,
    MOST_BUILDS,
    ORACLE,
    SCRATCH,
    WORKSPACE,
    Job,
    everything,
    is_the_suites,
    read,
    remove,
    run,
    write,
)
from .outline import offset_of, rust_code, rust_items

_LOG = SCRATCH / "verdicts"
_VERDICTS = {"ok": "passed", "failed": "failed", "ignored": "skipped"}
_HARMLESS = {"version", "features", "default-features", "workspace"}
"""The keys of a dependency that cannot bring in other code than the pinned crates."""


@dataclass(frozen=True)
class _Marked:
    """A file whose tests are to run."""

    path: Path
    marker: str
    names: tuple[str, ...] | None
    """The names of the tests and modules that were laid into it. None if it is all tests."""


def main() -> None:
    job, root = Job(), Path.cwd()
    path = ORACLE / rust_tests.SETTINGS
    settings = json.loads(path.read_bytes()) if path.exists() else {}
    remove(WORKSPACE / rust_tests.FOLDER)
    if settings:
        _lay_manifests(settings["manifests"], settings["build_scripts"])
    is_read, printed = run(
        ["cargo", "metadata", "--no-deps", "--format-version=1"], root, is_logged=False
    )
    if is_read:
        metadata = json.loads(next(filter(re.compile("{").match, printed.split("\n"))))
        packages = metadata["packages"]
        if CACHE.is_dir():
            _use_cache(root, Path(metadata["target_directory"]))
        is_modern = all(package["edition"] != "2015" for package in packages)
        laid, marked = _lay_tests(job, settings.get("imports", {}), is_modern)
        for package in packages:
            files = [each for each in marked if _package_of(each.path, packages) is package]
            _Package(job, root, package, laid).test(files)
    else:
        job.did_not_compile(root / "Cargo.toml", printed)
    job.report()


def _use_cache(root: Path, target: Path) -> None:
    """Keep rustc's incremental files only. Cargo judges its own by their times, not by content."""
    # The first such call makes the target folder, from the kit's.
    run(["cargo", "version"], root, is_logged=False)
    (kept := CACHE / "rustc").mkdir(exist_ok=True)
    remove(link := target / "debug/incremental")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(kept)


def _lay_manifests(manifests: Mapping[str, str], build_scripts: Sequence[str]) -> None:
    """Put the commit's manifests and settings in place of the agent's."""
    for path in everything():
        name = str(path.relative_to(WORKSPACE))
        is_script = str(Path(name).with_name("Cargo.toml")) in manifests and path.name == "build.rs"
        steers = path.name in (".cargo", "Cargo.lock") or (is_script and name not in build_scripts)
        if steers and not is_the_suites(path):
            remove(path)
    for name, text in manifests.items():
        path = WORKSPACE / name
        is_edited = path.name == "Cargo.toml" and path.is_file() and read(path) != text
        write(path, with_dependencies(text, read(path)) if is_edited else text)


def with_dependencies(manifest: str, agents: str) -> str:
    """Return the commit's manifest, with the crates and features that the agent's asks for too."""
    try:
        ours, theirs = tomllib.loads(manifest), tomllib.loads(agents)
        for name, need in theirs.get("dependencies", {}).items():
            need = {"version": need} if isinstance(need, str) else need
            if need.keys() <= _HARMLESS:
                old = ours.setdefault("dependencies", {}).get(name, need)
                old = {"version": old} if isinstance(old, str) else old
                features = sorted({*old.get("features", ()), *need.get("features", ())})
                ours["dependencies"][name] = old | {"features": features}
    except (ValueError, TypeError, AttributeError):
        return manifest
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in ours.items())


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(key)} = {_toml(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _lay_tests(
    job: Job, imports: Mapping[str, Sequence[rust_tests.Import]], is_modern: bool
) -> tuple[dict[Path, str], list[_Marked]]:
    """Swap the agent's tests for the suite's. Return each file's new text, and the chosen ones."""
    guarded = rust_tests.with_real_assertions if is_modern else str
    laid, marked, token = dict[Path, str](), list[_Marked](), secrets.token_hex(8)
    for path in (path for path in everything() if path.suffix == ".rs" and path.is_file()):
        name, old = str(path.relative_to(WORKSPACE)), read(path)
        hidden, is_whole = ORACLE / rust_tests.TESTS / name, is_the_suites(path)
        is_chosen = path in job.files if job.files else is_whole or hidden.is_file()
        marker = f"pinbench_{token}_{len(marked)}"
        first = f"#[test] fn {marker}() {{}}" if is_chosen else ""
        if is_whole:
            # A file with no test may be a fixture, which must stay as it is.
            has_tests = rust_tests.split(old)[1] or is_chosen
            text, names = f"{guarded(old)}\n{first}\n" if has_tests else old, None
        else:
            text, tests = rust_tests.split(old)[0], read(hidden) if hidden.is_file() else ""
            names = tuple(item.name for item in rust_items(rust_code(tests)))
            if tests:
                text = rust_tests.with_tests(text, guarded(tests), imports.get(name, ()), first)
        if text != old:
            write(path, text)
        if is_whole or names:
            laid[path] = text
        if is_chosen:
            marked.append(_Marked(path, marker, names))
    for path in set(job.files).difference(each.path for each in marked):
        job.did_not_compile(path, "The file is missing.")
    return laid, marked


def _package_of(path: Path, packages: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    folders = {Path(package["manifest_path"]).parent: package for package in packages}
    return next((folders[folder] for folder in path.parents if folder in folders), None)


class _Package:
    """Builds and runs the test programs of one package."""

    def __init__(
        self, job: Job, root: Path, package: Mapping[str, Any], laid: dict[Path, str]
    ) -> None:
        self._job, self._root, self._package, self._laid = job, root, package, laid
        self._folder = Path(package["manifest_path"]).parent
        self._errors = "No target of the package has this file."
        self._variables = {
            "CARGO": "cargo",
            "CARGO_MANIFEST_DIR": str(self._folder),
            "CARGO_PKG_NAME": package["name"],
            "CARGO_PKG_VERSION": package["version"],
        }

    def test(self, files: Sequence[_Marked]) -> None:
        """Run these files' tests, building only as many targets as it takes to find them all."""
        waiting, tried = list(files), set[tuple[str, ...]]()
        for file in files:
            for target in self._targets_for(file.path):
                if file in waiting and target not in tried:
                    tried.add(target)
                    program = self._build(target)
                    found = self._run(program, waiting) if program else []
                    waiting = [each for each in waiting if each not in found]
            if file in waiting:
                self._job.did_not_compile(file.path, self._errors)

    def _targets_for(self, path: Path) -> list[tuple[str, ...]]:
        """Return Cargo's options for the targets that may hold a file, the likeliest first."""
        ranked = []
        for target in self._package["targets"]:
            kind, source = target["kind"][0], Path(target["src_path"])
            is_library = kind not in ("bin", "test", "example", "bench", "custom-build")
            options = ("--lib",) if is_library else (f"--{kind}", target["name"])
            if source == path and kind != "custom-build":
                return [options]
            if path.is_relative_to(source.parent) and (is_library or kind in ("bin", "test")):
                ranked.append((-len(source.parts), not is_library, options))
        return [options for *_, options in sorted(ranked)]

    def _build(self, target: Sequence[str]) -> Path | None:
        """Build a target's tests, less those that do not compile. The others can still pass."""
        chosen = ["--package", self._package["id"], *target, *self._job.options]
        argv = ["cargo", "test", "--no-run", "--message-format=json", *chosen]
        incremental = {"CARGO_INCREMENTAL": str(int(CACHE.is_dir()))}
        for _ in range(MOST_BUILDS):
            is_built, printed = run(argv, self._root, incremental, is_logged=False)
            lines = printed.split("\n")
            messages = [json.loads(line) for line in lines if line.startswith('{"reason":')]
            if any(not path.is_file() or read(path) != text for path, text in self._laid.items()):
                self._errors = "The build changed the tests."
                return None
            if is_built:
                return self._program(messages)
            said = (each["message"] for each in messages if each["reason"] == "compiler-message")
            errors = [each for each in said if each["level"] == "error"]
            others = (f"{line}\n" for line in lines if not line.startswith('{"reason":'))
            self._errors = "".join([*(each["rendered"] for each in errors), *others])
            print(self._errors[:8000], flush=True)
            if not self._remove_broken(errors):
                break
        return None

    def _program(self, messages: Sequence[Mapping[str, Any]]) -> Path | None:
        programs = [each for each in messages if each.get("executable")]
        for each in (each for each in programs if not each["profile"]["test"]):
            self._variables[f"CARGO_BIN_EXE_{each['target']['name']}"] = each["executable"]
        return next((Path(e["executable"]) for e in programs if e["profile"]["test"]), None)

    def _remove_broken(self, errors: Sequence[Mapping[str, Any]]) -> bool:
        """Remove the tests that these errors are in, and return whether there were any."""
        places, is_changed = defaultdict[Path, list[int]](list), False
        for span in (span for error in errors for span in _outermost_spans(error)):
            path = (self._root / span["file_name"]).resolve()
            if path.is_relative_to(WORKSPACE) and path.is_file():
                places[path].append(offset_of(read(path), span["line_start"], span["column_start"]))
        for path, offsets in places.items():
            old = read(path)
            new = rust_tests.without_broken(old, offsets, is_all_tests=is_the_suites(path))
            if new != old:
                self._job.did_not_compile(path, self._errors)
                write(path, new)
                self._laid[path], is_changed = new, True
        return is_changed

    def _run(self, program: Path, files: Sequence[_Marked]) -> list[_Marked]:
        """Run the tests that a program has of these files, and return the files that it has."""
        listing = run([program, "--list"], self._folder, self._variables, is_logged=False)[1]
        names = re.findall(r"(?m)^(\S+): test$", listing)
        modules = {
            name.removesuffix(file.marker): file
            for file in files
            for name in names
            if name.rpartition("::")[2] == file.marker
        }
        tests = {}
        for module, file in sorted(modules.items()):
            for name in (name for name in names if name.startswith(module)):
                inner = name.removeprefix(module)
                is_ours = file.names is None or inner.partition("::")[0] in file.names
                if is_ours and not re.search(r"pinbench_\w{16}_\d+$", name):
                    tests[name] = file.path, inner
        for name, verdict, said in self._verdicts(program, sorted(tests)):
            self._job.settle(*tests[name], verdict, said)
        return list(modules.values())

    def _verdicts(self, program: Path, waiting: list[str]) -> Iterator[tuple[str, str, str]]:
        """Run tests in turn. If one ends the process, it fails, and a new process runs the rest."""
        while waiting:
            # A file, since the code under test can print whatever the harness does.
            write(_LOG, "")
            flags = ["--exact", "--test-threads=1", "--logfile", str(_LOG)]
            printed = run([program, *flags, *waiting], self._folder, self._variables)[1]
            logged = re.findall(r"(?m)^(ok|failed|ignored)(?: |: (?s:.*?) )(\S+)$", read(_LOG))
            verdicts = {name: _VERDICTS[word] for word, name in logged if name in waiting}
            for name, verdict in verdicts.items():
                said = re.search(
                    rf"(?s)---- {re.escape(name)} stdout ----\n(.*?)\n\n(--|fa)", printed
                )
                yield name, verdict, said[1] if said else ""
            waiting = [name for name in waiting if name not in verdicts]
            if waiting:
                yield waiting.pop(0), "failed", printed


def _outermost_spans(error: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the places of an error. For one inside a macro, that is where the macro was called."""
    for span in (span for span in error["spans"] if span["is_primary"]):
        while span["expansion"]:
            span = span["expansion"]["span"]
        yield span


if __name__ == "__main__":
    main()
