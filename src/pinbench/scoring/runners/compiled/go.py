"""Runs the Go tests of some files, with the suite's go.mod and no test file of the agent's.

A printed verdict counts only if the test itself has also noted in a file that it ran to its end.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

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
from .outline import go_code, go_items, offset_of, replaced, without

_ENDED = SCRATCH / "ended"
_STARTED = "TestPinbenchStarted"
_WATCH = f"""\
package %s

import (
	pinbenchOS "os"
	pinbenchTesting "testing"
)

func pinbenchWatch(t pinbenchTesting.TB) {{
	t.Cleanup(func() {{
		file, err := pinbenchOS.OpenFile("{_ENDED}", pinbenchOS.O_APPEND|pinbenchOS.O_WRONLY, 0)
		if err == nil && !t.Failed() {{
			file.WriteString(t.Name() + "\\n")
		}}
		file.Close()
	}})
}}

func {_STARTED}(t *pinbenchTesting.T) {{ pinbenchWatch(t) }}
"""
_TEST = re.compile(
    r"(?m)^func ((?:Test|Fuzz)(?![a-z])\w*)\(\s*(\w*?)\s*\*((?:\w+\.)?[TF]),?\s*\)\s*\{"
)
_EXAMPLE = re.compile(r"(?m)^func (Example\w*)\(\)")
_ERROR = re.compile(r"(?m)^(\S[^:\n]*_test\.go):(\d+)(?::\d+)?: (.*)")
# In this mode the testing package marks its own lines.
_LINE = re.compile(r"\x16\s*(?:--- (PASS|FAIL|SKIP): |=== \w+ +)(\S*)[^\n]*\n")
_VERDICTS = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_TIMEOUT = "-test.timeout=5m"


def main() -> None:
    job, module = Job(), Path.cwd()
    _remove_what_steers(module)
    variables = {"GOWORK": _workspace_file(module)}
    if CACHE.is_dir():
        variables["GOCACHE"] = str(CACHE / "go")
    packages = defaultdict[Path, list[Path]](list)
    for file in job.files or (p for p in everything(module) if _is_found(p)):
        packages[file.parent].append(file)
    for folder, files in packages.items():
        tests = _watch(folder, files)
        if tests and (binary := _build(job, folder, files, variables)):
            short = ["-test.short"] if "-short" in job.options else []
            _run_tests(job, [binary, *short], folder, tests, variables)
    job.report()


def _is_found(path: Path) -> bool:
    return path.name.endswith("_test.go") and {"vendor", "testdata"}.isdisjoint(path.parts)


def _remove_what_steers(module: Path) -> None:
    """Remove the agent's test files, and whatever could make Go take other code for a package."""
    has_manifest = is_the_suites(module / "go.mod")
    for path in everything():
        parts = path.relative_to(WORKSPACE).parts
        above = [Path(*parts[:n]) for n, part in enumerate(parts) if part == "vendor"]
        is_vendored = any((ORACLE / folder / "go.mod").exists() for folder in above)
        steers = has_manifest and (is_vendored or path.name in ("go.mod", "go.work"))
        if (steers or path.name.endswith("_test.go")) and not is_the_suites(path):
            remove(path)


def _workspace_file(module: Path) -> str:
    """Return GOWORK. A module that requires another of the project gets that one's source."""
    if any((folder / "go.work").is_file() for folder in (module, *module.parents)):
        return ""
    text, needed = read(module / "go.mod"), []
    for other in (path for path in everything() if path.name == "go.mod" and _is_module(path)):
        names = re.findall(r'(?m)^module\s+"?([^\s"]+)', read(other))
        name = re.escape(names[0]) if names else "$^"
        if re.search(rf"\s{name} v", text) and not re.search(rf"\s{name}( v\S+)? =>", text):
            needed.append(other.parent)
    (folder := SCRATCH / "work").mkdir()
    is_made = needed and run(["go", "work", "init", module, *needed], folder)[0]
    return str(folder / "go.work") if is_made else "off"


def _is_module(manifest: Path) -> bool:
    return manifest.is_file() and {"vendor", "testdata"}.isdisjoint(manifest.parts)


def _watch(folder: Path, files: Sequence[Path]) -> dict[str, Path]:
    """Have each test of these files note its end. Return the file of each, by its name."""
    tests, packages = dict[str, Path](), set[str]()
    for file in filter(Path.is_file, files):
        code, edits = go_code(text := read(file)), []
        for found in _TEST.finditer(code):
            name, argument, kind = found.groups()
            argument = argument if argument.strip("_") else "pinbenchT"
            head = f"func {name}({argument} *{kind}) {{ pinbenchWatch({argument});"
            edits.append((*found.span(), head))
            tests[name] = file
        tests |= dict.fromkeys(_EXAMPLE.findall(code), file)
        packages.update(re.findall(r"(?m)^package (\w+)", code))
        write(file, replaced(text, edits))
    for package in packages:
        write(folder / f"pinbench_{package}_watch_test.go", _WATCH % package)
    return tests


def _build(job: Job, folder: Path, files: Sequence[Path], variables: dict[str, str]) -> Path | None:
    """Build a package's tests, less those that do not compile. The others can then still pass."""
    binary = SCRATCH / f"{folder.name}.test"
    argv = ["go", "test", "-c", "-vet=off", "-gcflags=-e", "-ldflags=-s -w", *job.options]
    for _ in range(MOST_BUILDS):
        is_built, printed = run([*argv, "-o", str(binary), "."], folder, variables)
        if is_built:
            return binary if binary.exists() else None
        errors = [
            (folder / Path(path).name, int(n), why) for path, n, why in _ERROR.findall(printed)
        ]
        if clashes := {why.split()[0] for *_, why in errors if " redeclared in this block" in why}:
            _rename(folder, clashes)
            continue
        broken = {file for file, *_ in errors if file.is_file()}
        for file in broken:
            job.did_not_compile(file, printed)
            text = read(file)
            lines = [line for path, line, _ in errors if path == file]
            write(file, without(text, _declarations_on(text, lines)))
        if not broken:
            break
    for file in files:
        job.did_not_compile(file, printed)
    return None


def _rename(folder: Path, names: set[str]) -> None:
    """Rename the tests' helpers whose names the agent has happened to use too."""
    pattern = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, names))})\b(?!:[^=])")
    for file in folder.glob("*_test.go"):
        uses = pattern.finditer(go_code(text := read(file)))
        write(file, replaced(text, ((*use.span(), f"{use[0]}OfTests") for use in uses)))


def _declarations_on(text: str, lines: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield the span of each declaration, or single import, that one of these lines is part of."""
    code = go_code(text)
    spans = [(offset_of(text, line), offset_of(text, line + 1)) for line in lines]
    for item in go_items(code):
        parts = go_items(code, *item.body) if item.kind == "import" and item.body else [item]
        for part in parts if item.kind != "package" else ():
            if any(start < part.end and part.head < end for start, end in spans):
                yield part.head, part.end


def _run_tests(
    job: Job,
    command: Sequence[str | Path],
    folder: Path,
    tests: dict[str, Path],
    variables: dict[str, str],
) -> None:
    """Run the tests. If one ends the process, it fails, and a new process runs the rest."""
    waiting, at_once = list(tests), len(tests)
    while chosen := waiting[:at_once]:
        write(_ENDED, "")
        only = f"-test.run=^({'|'.join([_STARTED, *chosen])})$"
        flags = ["-test.v=test2json", "-test.paniconexit0", _TIMEOUT, only]
        printed = run([*command, *flags], folder, variables)[1]
        ended, (verdicts, said) = set(read(_ENDED).split("\n")), _read_output(printed)
        settled = [name for name in chosen if name in verdicts]
        for name, verdict in verdicts.items():
            if (top := name.partition("/")[0]) in settled:
                witness = _STARTED if top.startswith("Example") else top
                is_sound = witness in ended or verdicts[top] == "failed"
                job.settle(tests[top], name, verdict if is_sound else "failed", said[name])
        started = [name for name in chosen if name in said and name not in settled]
        if len(started) == 1 and not any(verdicts[name] == "failed" for name in settled):
            job.settle(tests[started[0]], started[0], "failed", printed)
            settled += started
        if "\npanic: test timed out" in printed or not (started or settled or at_once == 1):
            return
        # With several running at once, there is no telling which one ended the process.
        at_once = at_once if settled else 1
        waiting = [name for name in waiting if name not in (settled or chosen * (len(chosen) == 1))]


def _read_output(printed: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the verdicts in a test program's output, and what each test printed."""
    verdicts, said = dict[str, str](), defaultdict[str, str](str)
    parts = _LINE.split(printed)
    for word, name, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        said[name] += text
        if word and verdicts.get(name, "passed") == "passed":
            verdicts[name] = _VERDICTS[word]
    return verdicts, said


if __name__ == "__main__":
    main()
