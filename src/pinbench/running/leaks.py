"""The leak scan: no prompt may name a harness, and nothing an agent sees may quote a hidden test.

It finds the quoted strings of each hidden test, picks those that chance would not repeat, and
searches the agent's files for them. One rough scanner serves every language, in linear time. What
it misreads is a leak that goes unseen, so it gives a string a role only where the syntax leaves
little doubt.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from pinbench.spec.folder import Folder, printable
from pinbench.spec.kit import KitRequest
from pinbench.spec.loaded import Arm, Campaign, Scenario
from pinbench.spec.withheld import file_without_lines

Role = Literal["test", "group", "expected", "other"]

# A closing mark is optional, so that no failed match is tried again from each later quote.
_STRING = (
    r'"""(?s:.*?)(?:"""|\Z)|"(?:[^"\\\n]|\\.)*+"?'
    r"|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\(?s:.))*+`?"
)
_REST = rf"(?P<string>{_STRING})|[\w$.]+!?(?!=)|[=!:]?=+|[][(){{}},:]"
_SLASH_TOKENS = re.compile(rf"(?P<comment>//.*|/\*(?s:.*?)(?:\*/|\Z))|{_REST}|[\w$.]+")
_HASH_TOKENS = re.compile(rf"(?P<comment>(?<!\S)#.*)|{_REST}|[\w$.]+")
_HASH_LANGUAGES = (".py", ".rb", ".sh", ".bash", ".bats", ".yaml", ".yml", ".toml")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}

_TEST = re.compile(r"(?:t\.)?(?:test|it)(?:\.(?:only|skip|todo|concurrent))?|t\.Run")
_GROUP = re.compile(r"(?:describe|suite|context)(?:\.\w+)?")
_COMPARISON = re.compile(r"equal|assert_?(?:eq|same)|\.to(?:Be|Contain|Match|Throw)", re.IGNORECASE)
_EXPECTATION = re.compile(r"[\"']?(?:expect|want)", re.IGNORECASE)


class Quoted(NamedTuple):
    """A string literal of a test file, without quotes or escapes, with its role and position."""

    text: str
    role: Role
    offset: int


@dataclass
class _Call:
    name: str
    argument: int = 0


def _quoted_in(path: str, source: str) -> Iterator[Quoted]:
    """Yield each string literal of a source file that is not inside a comment."""
    has_hashes = path.endswith(_HASH_LANGUAGES) or source.startswith("#!/bin/")
    brackets = [("", _Call(""))]
    before = last = ""
    for match in (_HASH_TOKENS if has_hashes else _SLASH_TOKENS).finditer(source):
        token, (bracket, call) = match[0], brackets[-1]
        if match.lastgroup == "comment":
            continue
        if match.lastgroup == "string":
            text = _ESCAPE.sub(lambda m: _ESCAPED.get(m[1], m[1]), token.strip(token[0]))
            yield Quoted(text, _role(call, before, last), match.start())
        elif token in ("(", "[", "{"):
            brackets.append((token, _Call(last[-80:]) if token == "(" else call))
        elif token in (")", "]", "}") and bracket:
            brackets.pop()
        elif token == "," and bracket == "(":
            call.argument += 1
        before, last = last, token


def _role(call: _Call, before: str, last: str) -> Role:
    if last == "(" and _TEST.fullmatch(call.name):
        return "test"
    if last == "(" and _GROUP.fullmatch(call.name):
        return "group"
    # A third argument is the message of a failure.
    is_compared = call.argument < 2 and _COMPARISON.search(call.name)
    is_named = last in (":", "=", ":=") and _EXPECTATION.match(before)
    return "expected" if is_compared or is_named or last in ("==", "===", "!=", "!==") else "other"


Kind = Literal["name", "value", "message"]
"""The kind of a hidden text. A message is a value that a correct solution may have to contain."""

SOURCE = re.compile(r"\.(?:[cm]?[jt]sx?|py|go|rs|java|kt|rb|php|cs|swift|c|cc|cpp|h|hpp)$")
LONGEST = 500

_NOT_TESTS = re.compile(
    r"(?:^|/)(?:readme|notice|licen[cs]e|package\.json$|tsconfig|go\.(?:mod|sum)$)[^/]*$"
    r"|[.-]lock(?:\.\w+)?$",
    re.IGNORECASE,
)
_ANSWERS = re.compile(r"(?:^|/)expected[^/]*(?<!\.json)$|\.(?:golden|out|expected)$")
_TEST_FUNCTION = re.compile(
    r"\b(?:def|func|fn|void) (test(?:_[a-z0-9]+){3,}|[Tt]est(?:_?[A-Z][a-z0-9]+){3,})\b"
    r"|#\[test\]\s{1,80}fn ([a-z0-9]+(?:_[a-z0-9]+){2,})\b"
)
_SHELL_COMPARISON = re.compile(
    r"""(?:\bgrep(?: -\w+){0,8}|[ \t]==?) (?:"([^"$\n]*)"|'([^'\n]*)'|(\w[\w-]*+)(?!\S))"""
)
_CODE = re.compile(
    r"(?<![\w-])(?>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?=[a-f]*+\d)(?=\d*+[a-f])[0-9a-f]{16,}+"
    r"|(?:[A-Z]{2,12}+-?\d{3,}+|[A-Za-z]{2,12}+[-_](?:0\d\d|\d{4})\d*+)(?:-[A-Z\d]++)*+"
    r")(?![\w-]|\.[A-Za-z])"
)
_STANDARD = re.compile(
    r"(?:rfc|iso|iec|ieee|ecma|es|pep|cve|cwe|sha|aes|rsa|ed|fips|pkcs|cp|windows|epsg|ts|http"
    r"|err|error|status)[-_]?\d|0123456789",
    re.IGNORECASE,
)
_IDENTIFIER_OR_PATH = re.compile(r"[\w$.]+|(?:[A-Z]+ )?\S*[/:@]\S*|\S+\.\w{1,5}|-\S+")
_WORD = re.compile(r"[^\W_]+")


class Hidden(NamedTuple):
    """A test name or expected value that an agent must not see, and its position in its file."""

    text: str
    kind: Kind
    offset: int


def hidden_in(path: str, source: str) -> Iterator[Hidden]:
    """Yield the test names and expected values in one file of hidden tests."""
    if _NOT_TESTS.search(path):
        return
    strings = list(_quoted_in(path, source))
    for match in _TEST_FUNCTION.finditer(source):
        yield Hidden(match[1] or match[2], "name", match.start())
    if SOURCE.search(path):
        for string in strings:
            yield from _codes(string.text, string.offset)
    else:
        yield from _codes(source, 0)
        strings += _unquoted_expectations(path, source)
    yield from _distinctive([string for string in strings if len(string.text) <= LONGEST])


def _codes(text: str, offset: int) -> Iterator[Hidden]:
    """Yield the made-up identifiers in a text, such as an order number."""
    for match in _CODE.finditer(text):
        code = match[0]
        is_filler = len(code) > 15 and len(set(code)) < 6
        if 7 <= len(code) <= LONGEST and not _STANDARD.match(code) and not is_filler:
            yield Hidden(code, "value", offset + match.start())


def _unquoted_expectations(path: str, source: str) -> Iterator[Quoted]:
    if _ANSWERS.search(path):
        for line in re.finditer(r"\S.*", source):
            yield Quoted(line[0].rstrip(), "expected", line.start())
    elif path.endswith((".sh", ".bash", ".bats")) or source.startswith("#!/bin/"):
        for match in _SHELL_COMPARISON.finditer(source):
            yield Quoted(match[1] or match[2] or match[3] or "", "expected", match.start())


def _distinctive(strings: Sequence[Quoted]) -> Iterator[Hidden]:
    expected = {string.text for string in strings if string.role == "expected"}
    inputs = {string.text for string in strings if string.role == "other"} - expected
    input_pairs = {pair for text in inputs for pair in pairwise(_words(text))}
    for text, role, offset in strings:
        words = _words(text)
        if role == "other" or "${" in text or _IDENTIFIER_OR_PATH.fullmatch(text):
            continue
        if role != "expected":
            length = sum(word not in ("a", "an", "the") for word in text.lower().split())
            # A group is named after a topic, which the prompt is bound to name too.
            if length >= (3 if role == "test" else 5) and len(text) >= 16:
                yield Hidden(text, "name", offset)
        elif len(text) < 12 or len(words) < 2:
            continue
        elif input_pairs.issuperset(pairwise(words)):
            yield Hidden(text, "value", offset)
        elif _is_unusual(text, words):
            yield Hidden(text, "message", offset)


def _is_unusual(text: str, words: Sequence[str]) -> bool:
    spaced = len(text.split())
    if spaced == 1:
        return len(words) >= 3 and len(text) >= 16 and min(map(len, words)) > 3
    return spaced >= 5 or (spaced >= 3 and any(word.isdigit() for word in words))


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


_FOLD = bytes(byte if byte < 128 and chr(byte).isalnum() else 32 for byte in range(256)).lower()


class Phrases:
    """Searches files for many phrases at once, as whole words with any spacing.

    The time that it takes grows with the files alone.
    """

    def __init__(self, ignore_case: Mapping[str, bool]) -> None:
        """Index the phrases, which are the keys of `ignore_case`."""
        self._ignore_case = ignore_case
        self._words = {phrase: frozenset(_ascii_words(phrase.encode())) for phrase in ignore_case}
        uses = Counter(word for words in self._words.values() for word in words)
        self._by_rarest: dict[bytes, list[str]] = defaultdict(list)
        for phrase, words in self._words.items():
            rarest = min(words, key=lambda word: (uses[word], -len(word)), default=b"")
            self._by_rarest[rarest].append(phrase)

    def __bool__(self) -> bool:
        return bool(self._by_rarest)

    def found_in(self, content: bytes) -> Iterator[tuple[int, str]]:
        """Yield each phrase that the content holds, as (number of its first line, phrase)."""
        # A phrase with no ASCII word is filed under the empty one, and always looked for.
        present = {b"", *_ascii_words(content)}
        candidates = [
            phrase
            for word in self._by_rarest.keys() & present
            for phrase in self._by_rarest[word]
            if self._words[phrase] <= present
        ]
        text = content.decode(errors="replace") if candidates else ""
        for phrase in candidates:
            if line := line_of(phrase, text, ignore_case=self._ignore_case[phrase]):
                yield line, phrase


def line_of(phrase: str, text: str, *, ignore_case: bool) -> int | None:
    """Return the first line number at which a text holds a phrase, as whole words, or None."""
    pattern = r"\s++".join(map(re.escape, phrase.split()))
    match = re.search(rf"(?<!\w){pattern}(?!\w)", text, re.IGNORECASE if ignore_case else 0)
    return text.count("\n", 0, match.start()) + 1 if match else None


def _ascii_words(content: bytes) -> list[bytes]:
    return content.translate(_FOLD).split()


LARGEST_FILE = 1 << 20
MOST_REPORTED = 20
"""The most leaks that are listed for one scenario."""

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
    """Describe each leak in the hand-written scenarios, or else in the mined and imported ones."""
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
    """Describe each hidden test that is quoted in these texts, which an arm's set-up wrote."""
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
    home, withheld = f"scenarios/{scenario.name}", scenario.spec.withheld
    for step, prompt in zip(scenario.spec.steps, scenario.prompts, strict=True):
        # Mining has the prompt state the tests' names and texts on purpose.
        if scenario.spec.origin != "mined":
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
                shown = file_without_lines(content, withheld) if withheld else content
                yield f"arms/{arm.name}/{arm.spec.files}/{path}", shown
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
    """Yield the suspects that are no leak: visible tests show them, or the code must print them."""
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
