"""The leak scan: a prompt names no harness, and nothing that an agent sees quotes a hidden test."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from pinbench.running.leaks.hidden_text import SOURCE, Kind, hidden_in
from pinbench.running.leaks.phrases import Phrases, line_of
from pinbench.spec.folder import Folder
from pinbench.spec.kit import KitRequest
from pinbench.spec.loaded import Arm, Campaign, Scenario
from pinbench.spec.walk import printable

LARGEST_FILE = 1 << 20
MOST_REPORTED = 20
"""For each scenario."""

WELL_KNOWN = (
    *("WingFoil", "OpenSpec", "Spec Kit", "spec-kit", "SpecKit", "BMAD", "Kiro"),
    *("Agent OS", "agent-os", "Taskmaster"),
)
# A kit may bring these for its harness to run on, and a scope is often followed by one.
_NO_HARNESS = re.compile(
    r"python|node|nodejs|npm|uv|git|bash|jq|go|rust|typescript|tsx|yaml|pyyaml"
    r"|cli|core|sdk|mcp|server|client|tools?|kit|agent|harness|main|app"
)
_VISIBLE_TEST = re.compile(
    r"(?:^|/)(?:tests?|__tests__|spec|testdata)/.*(?<!\.md)$"
    r"|(?:^|/)test_[^/]*$|(?:[._](?:test|spec)|Tests?)\.(?!md$)\w+$"
)

_Files = Iterable[tuple[str, bytes]]


class _Secret(NamedTuple):
    kind: Kind
    place: str


def leaks(campaign: Campaign, *, written: bool = True) -> list[str]:
    """Each leak in the arms and the written scenarios, or else in the mined and imported ones."""
    harnesses = [arm for arm in campaign.arms.values() if arm.spec.role == "harness"]
    packages = {name for arm in harnesses for name in _package_names(arm.spec.harness)}
    found: list[str] = []
    for scenario in campaign.scenarios.values():
        if (scenario.spec.origin == "written") != written:
            continue
        found += _harness_names(scenario, packages)
        found += _scan(scenario, _seen(scenario, campaign.arms.values()))
    return list(dict.fromkeys(found))


def leaks_in(scenario: Scenario, texts: Mapping[str, str]) -> list[str]:
    """The same for files that a set-up wrote, by their paths."""
    if scenario.spec.origin != "written":
        return []
    return _scan(scenario, ((path, text.encode()) for path, text in texts.items()))


def _harness_names(scenario: Scenario, packages: set[str]) -> Iterator[str]:
    own = packages - _package_names(scenario.spec.dependencies)
    names = [*WELL_KNOWN, *sorted(own - {name.lower() for name in WELL_KNOWN})]
    for step, prompt in zip(scenario.spec.steps, scenario.prompts, strict=True):
        for name in names:
            line = name.split()[0].lower() in prompt.lower() and line_of(
                name, prompt, ignore_case=True
            )
            if line and not _is_shared(scenario, name):
                yield (
                    f"scenarios/{scenario.name}/{step.prompt}:{line}: names the harness {name}, "
                    f"though every arm gets this prompt. Reword it, or {_allow(scenario)}."
                )


def _package_names(kit: KitRequest | None) -> set[str]:
    if kit is None:
        return set()
    names = {*kit.npm, *kit.conda, *(name.partition("[")[0] for name in kit.pypi)}
    own = kit.node.own if kit.node else {}
    names |= {*own, *(name.rpartition("/")[2] for name in [*kit.npm, *own])}
    if kit.python:
        names |= {package.name for package in kit.python.own}
        names |= {re.split(r"[^\w.-]", line)[0] for line in kit.python.requires}
    if kit.git:
        names.add(re.split("[/:]", kit.git.url.removesuffix(".git").rstrip("/"))[-1])
    lowered = (name.lower() for name in names if re.search(r"\w", name))
    return {name for name in lowered if not _NO_HARNESS.fullmatch(name)}


def _seen(scenario: Scenario, arms: Iterable[Arm]) -> _Files:
    home = f"scenarios/{scenario.name}"
    for step, prompt in zip(scenario.spec.steps, scenario.prompts, strict=True):
        yield f"{home}/{step.prompt}", prompt.encode()
    for path, rule in scenario.rules.items():
        yield f"{home}/rules/{path}", rule.encode()
    for path, content in scenario.attachments.items():
        if len(content) <= LARGEST_FILE and b"\0" not in content:
            yield f"{home}/{path}", content
    for service in scenario.spec.services:
        for path, content in _texts(scenario.services[service.name]):
            yield f"{home}/{service.path}/{path}", content
    for path, content in _texts(scenario.seed, lambda path: not _VISIBLE_TEST.search(path)):
        yield f"{home}/seed/{path}", content
    for arm in arms:
        if arm.manual is not None:
            yield f"arms/{arm.name}/{arm.spec.manual}", arm.manual.encode()
        if arm.overlay and not arm.copy_of:
            for path, content in _texts(arm.overlay):
                yield f"arms/{arm.name}/{arm.spec.files}/{path}", content
        if arm.spec.setup:
            for path, content in _texts(arm.files.without(arm.spec.manual or "")):
                yield f"arms/{arm.name}/{path}", content


def _scan(scenario: Scenario, files: _Files) -> list[str]:
    secrets = _secrets(scenario)
    phrases = _phrases(secrets)
    hits = [
        (path, line, text)
        for path, content in (files if phrases else ())
        for line, text in sorted(phrases.found_in(content))
    ]
    suspects = {text: secrets[text] for _, _, text in hits if not _is_shared(scenario, text)}
    leaked = suspects.keys() - _public(scenario, suspects)
    hits = [hit for hit in hits if hit[2] in leaked]
    found = [
        f"{printable(path)}:{line}: holds {text[:80]!r}, "
        f"{'the name of' if secrets[text].kind == 'name' else 'a value in'} a hidden test "
        f"({secrets[text].place}). Change one of the two, or {_allow(scenario)}."
        for path, line, text in hits[:MOST_REPORTED]
    ]
    if len(hits) > MOST_REPORTED:
        found.append(f"scenarios/{scenario.name}: {len(hits) - MOST_REPORTED} more leaks.")
    return found


def _secrets(scenario: Scenario) -> dict[str, _Secret]:
    secrets: dict[str, _Secret] = {}
    for suite in scenario.spec.suites:
        for path, content in _texts(scenario.oracles[suite.name]):
            source, line, counted = content.decode(errors="replace"), 1, 0
            for text, kind, offset in sorted(hidden_in(path, source), key=lambda h: h.offset):
                line, counted = line + source.count("\n", counted, offset), offset
                place = printable(f"scenarios/{scenario.name}/{suite.path}/{path}:{line}")
                secrets.setdefault(text, _Secret(kind, place))
    return secrets


def _public(scenario: Scenario, suspects: Mapping[str, _Secret]) -> Iterator[str]:
    """What the visible tests show anyway, and the messages that the code has to spell out."""
    if phrases := _phrases(suspects):
        for path, content in _texts(scenario.seed, _may_hold_tests):
            # Rust keeps a module's tests at the end of its file.
            tests = content if _VISIBLE_TEST.search(path) else content.partition(b"#[cfg(test)]")[2]
            yield from (text for _, text in phrases.found_in(tests))
    if phrases := _phrases(
        {t: secret for t, secret in suspects.items() if secret.kind == "message"}
    ):
        for folder in (scenario.seed, *scenario.reference):
            for _, content in _texts(folder, _is_product_code):
                yield from (text for _, text in phrases.found_in(content))


def _may_hold_tests(path: str) -> bool:
    return path.endswith(".rs") or bool(_VISIBLE_TEST.search(path))


def _is_product_code(path: str) -> bool:
    return bool(SOURCE.search(path)) and not _VISIBLE_TEST.search(path)


def _phrases(secrets: Mapping[str, _Secret]) -> Phrases:
    return Phrases({text: secret.kind == "name" for text, secret in secrets.items()})


def _is_shared(scenario: Scenario, text: str) -> bool:
    return any(line_of(text, shared, ignore_case=True) for shared in scenario.spec.shared_text)


def _allow(scenario: Scenario) -> str:
    return f"if that is meant, add it to `shared_text` in scenarios/{scenario.name}/scenario.yaml"


def _texts(folder: Folder, wanted: Callable[[str], bool] = bool) -> _Files:
    for path, entry in folder.entries.items():
        if entry.kind in ("file", "executable") and wanted(path) and not _is_huge(folder, path):
            content = folder.read(path)
            if b"\0" not in content:
                yield path, content


def _is_huge(folder: Folder, path: str) -> bool:
    try:
        return (folder.root / path).lstat().st_size > LARGEST_FILE
    except OSError:
        return False  # Reading it gives the reason, in the user's terms.
