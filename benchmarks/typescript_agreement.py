"""Compare the ast findings and the interface with the TypeScript compiler's, on published code.

    .venv/bin/python benchmarks/typescript_agreement.py [PACKAGE ...]

Prints the counts and every disagreement, and exits 1 if there is one.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any, get_args

from pinbench import places
from pinbench.pinning.kits import Kits
from pinbench.pinning.resolve import bundled_kits
from pinbench.pinning.tools import host_platform, toolchain_request
from pinbench.sandbox.protocol import TOOLCHAIN
from pinbench.scoring.checks.files import StepView
from pinbench.scoring.checks.kinds import run_check
from pinbench.scoring.typescript.interface import DOES_NOT_PARSE, NOT_READ, interface_of
from pinbench.scoring.typescript.source import is_source, parse
from pinbench.spec.checks import AstCheck, AstRule
from pinbench.spec.kit import KitRequest

COMPILER = {"typescript": "5.9.3"}
PACKAGES = {
    "@noble/hashes": "1.8.0",
    "@tanstack/query-core": "5.90.2",
    "@tanstack/react-router": "1.132.0",
    "@trpc/server": "11.6.0",
    "effect": "3.18.4",
    "immer": "10.1.3",
    "rxjs": "7.8.2",
    "zod": "4.1.12",
}
CHECK = AstCheck(name="all", kind="ast", rules=list(get_args(AstRule)), steps=[1])
UNDECLARED = re.compile(r"[{*] ")
"""How an entry starts whose declaration is not in the package, so that the compiler has none."""


def install() -> tuple[Path, Path]:
    """Node, and the folder of packages."""
    kits = Kits(places.cache(), host_platform())
    toolchain = kits.resolve(toolchain_request({}), known=bundled_kits())
    kits = kits.with_toolchain(toolchain)
    corpus = kits.install(kits.resolve(KitRequest(npm=COMPILER | PACKAGES)), "/opt/corpus")
    return kits.install(toolchain, TOOLCHAIN).root / "bin/node", corpus.root / "node_modules"


def compiler_reading(node: Path, modules: Path, folder: Path, paths: list[str]) -> Any:
    command = [node, Path(__file__).with_suffix(".mjs"), modules, folder]
    given = json.dumps(paths).encode()
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, env={}, check=True)
    return json.loads(done.stdout)


def comparable(signature: str) -> str:
    return re.sub(r"""[\s,;"'\\]""", "", signature)


def compare_findings(files: dict[str, bytes], theirs: Any, counts: Counter[str]) -> list[str]:
    view = StepView({}, {}, {}, files, [], lambda _: False)
    ours = Counter((f.file, f.line, f.rule) for f in run_check(CHECK, view, "v2").findings)
    wanted = Counter(
        (path, line, rule) for path in files for rule, line in theirs["files"][path]["findings"]
    )
    counts.update(f"findings agreed: {rule}" for _, _, rule in (ours & wanted).elements())
    return [
        f"{path}:{line}: {rule}, found only by {side}"
        for side, extra in (("us", ours - wanted), ("the compiler", wanted - ours))
        for path, line, rule in extra.elements()
    ]


def compare_interface(files: dict[str, bytes], theirs: Any, counts: Counter[str]) -> list[str]:
    """Each declaration needs an entry under a name that it is exported by, and the reverse."""
    entries = interface_of(files)
    ours = {(path, comparable(text)): text for path, text in entries if not UNDECLARED.match(text)}
    counts["re-exports of whole modules or other packages, not compared"] += len(entries) - len(
        ours
    )
    allowed, faults = set(), []
    for path, signatures in theirs["declarations"]:
        options = {(path, comparable(each)) for each in signatures}
        allowed |= options
        if options & ours.keys():
            counts["signatures agreed"] += 1
        else:
            faults.append(f"{path}: only the compiler has {signatures[0]}")
    return faults + [f"{key[0]}: only we have {ours[key]}" for key in sorted(ours.keys() - allowed)]


def compare_validity(files: dict[str, bytes], theirs: Any, counts: Counter[str]) -> list[str]:
    faults = []
    for path, content in files.items():
        reading, source = theirs["files"][path], parse(path, content)
        counts["valid files with an error left in the tree"] += bool(source.tokens)
        if reading["valid"] != (source.state == "read"):
            faults.append(f"{path}: we take it for {source.state}, and the compiler does not")
        if damaged := reading["damaged"]:
            counts["files broken by deleting a token"] += 1
            entries = {signature for _, signature in interface_of({path: damaged.encode()})}
            counts["files broken by deleting a token, recognised"] += bool(
                entries & {DOES_NOT_PARSE, NOT_READ}
            )
    return faults


def main() -> int:
    node, modules = install()
    counts: Counter[str] = Counter()
    for package in sys.argv[1:] or PACKAGES:
        folder = modules / package / "src"
        found = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*"))
        files = {path: (folder / path).read_bytes() for path in found if is_source(path)}
        theirs = compiler_reading(node, modules, folder, list(files))
        print(f"{package} {PACKAGES[package]}: {len(files)} files", flush=True)
        counts.update(files=len(files), lines=sum(each.count(b"\n") for each in files.values()))
        for compare in (compare_findings, compare_interface, compare_validity):
            for fault in compare(files, theirs, counts):
                counts["disagreements"] += 1
                print(f"  {fault}")
    disagreements = counts.pop("disagreements", 0)
    for label, number in [*sorted(counts.items()), ("disagreements", disagreements)]:
        print(f"{number:>9,}  {label}")
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main())
