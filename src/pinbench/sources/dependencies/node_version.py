"""The major version of Node that a project needs."""

import operator
import re

from pinbench.pinning.toolchain import toolchain_request
from pinbench.sources.dependencies.found import Files

_DEFAULT = int(toolchain_request({}).conda["nodejs"])
_MAJORS = (_DEFAULT, 22, 26, 20, 25, 18)
"""In the order of choice."""
_BOUND = re.compile(r"(>=|<=|>|<|)[\s=^~v]*(\d+)((?:\.[\dx*]+)*)")


def node_version(files: Files, engines: str, warnings: list[str]) -> str | None:
    """None where the toolchain's will do."""
    written = files.text(".nvmrc") or files.text(".node-version") or ""
    wish = [int(major) for major in re.findall(r"\Av?(\d+)", written.strip())]
    allowed = [major for major in _MAJORS if _allows(engines, major)]
    chosen = next((major for major in [*wish, *allowed] if major in allowed), _DEFAULT)
    if not allowed or wish not in ([], [chosen]):
        warnings.append(
            f"The project asks for Node {wish[0] if wish else engines}. It gets {chosen}."
        )
    return None if chosen == _DEFAULT else str(chosen)


def _allows(ranges: str, major: int) -> bool:
    """Whether the last release of a major version is likely to be in an npm range."""
    alternatives = (re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", each) for each in ranges.split("||"))
    return any(all(_within(major, *bound) for bound in _BOUND.findall(a)) for a in alternatives)


def _within(major: int, sign: str, bound: str, rest: str) -> bool:
    above = operator.ge if rest else operator.gt
    compare = {">=": operator.ge, ">": above, "<": operator.lt, "<=": operator.le, "": operator.eq}
    return bool(compare[sign](major, int(bound)))
