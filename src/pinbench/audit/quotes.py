"""Making text from logs safe to show: no secrets, no control characters, and short."""

import os
import re
from functools import cache
from itertools import accumulate

from pinbench.evidence.secrets import keys_in
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.folder import printable
from pinbench.store.redaction import MARK, Redactor

_SECRET = (
    r"(?i:[\w.-]{0,40}(?:key|token|secret|pass(?:w|phrase|\b)|pwd|credential|cookie|dsn)\w{0,20})"
)
# A value whose closing quote was cut off runs to the end of the quoted text.
_VALUE = r"""(\\?"[^"`]*"?|'[^'`]*'?|[^\s"'`]+)"""
_ASSIGNMENTS = [
    re.compile(pattern)
    for pattern in (
        rf"""(?<![\w.-])({_SECRET}\\?["']?\]? ?(?:: ?\w{{1,12}} ?=|:=|=>|=(?!=)|:) ?){_VALUE}""",
        rf"(?<!\S)(--{_SECRET} )(?!-){_VALUE}",
        rf"""\b([A-Z][A-Z0-9_]+=)(?=["']|[^\s`]{{8}}){_VALUE}""",
        r"""((?i:authorization)\\?["']?: ?["']?(?:\w+ )?)([^\s"'`]+)""",
        r"""(?<!\S)((?:-u ?|--user[ =])["']?[^\s:`]{1,80}:)([^\s`]+)""",
        rf"(\b(?:config(?:ure)? set|setx?) [^\s`]{{0,200}}?{_SECRET} ){_VALUE}",
        r"\b(sshpass -p ?|mysql\b[^`]{0,200}? -p|(?:login|mongo\w*)\b[^`]{0,200}? -p ?)([^\s`]+)",
        rf"\b(redis-cli\b[^`]{{0,200}}? -a ){_VALUE}",
        rf"\b(secrets? [^`]{{0,200}}? (?:-b|--body|--value)[ =]){_VALUE}",
        r"(://)([^\s/:@`]{1,200})(?=@)",
        r"()\b(eyJ[\w-]{8,}\.[\w.-]{8,}|[sr]k_(?:live|test)_\w{8,}|(?:glpat-|hf_|pypi-)[\w-]{20,})",
    )
]
_ROOT = re.compile(rf"(?<![\w./-]){WORKSPACE}(?:(/(?=[\w.@]))|(?![\w.-]))")


def safe(text: str, longest: int = 300) -> str:
    """Return text as one short line, with secrets redacted and paths from the project's root."""
    line = _redactor(frozenset(keys_in(os.environ, None).values())).clean(" ".join(text.split()))
    for pattern in _ASSIGNMENTS:
        line = pattern.sub(rf"\1{MARK.decode()}", line)
    line = printable(_ROOT.sub(lambda root: "" if root[1] else ".", line))
    return line if len(line) <= longest else f"{line[: longest - 4].rstrip()} ..."


@cache
def _redactor(values: frozenset[str]) -> Redactor:
    # A finding is already cut between words, so it may end in a secret's first words.
    return Redactor(
        start for value in values for start in accumulate(value.split(), "{} {}".format)
    )
