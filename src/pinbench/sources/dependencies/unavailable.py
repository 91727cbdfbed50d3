"""The commands that a harness prescribes and that need a server, which no run has."""

import re

from pinbench.sources.prescribed.reading import prescriptions_in

_REASONS = {
    r"gh": "it needs GitHub",
    r"glab": "it needs GitLab",
    r"git (?:push|pull|fetch|clone)": "the project has no remote",
    r"curl|wget": "it needs the network",
    r"uv (?:add|remove|lock|build|publish|python|tool install)": "the dependencies are fixed",
    r"p?npm (?:add|update|publish|audit)": "it needs the registry",
}
_BEFORE = re.compile(r"^(?:\$ |sudo |\w+=\S* |uvx |uv run (?:--\S+ )*)*")


def unavailable_tools(text: str) -> list[str]:
    """Each such command in a Markdown text's code, with the reason: "gh (it needs GitHub)"."""
    code, found = [each.text for each in prescriptions_in("", text)], set()
    for part in re.split(r"\n|&&|[|;]|\$\(", "\n".join(code)):
        command = _BEFORE.sub("", " ".join(part.split()))
        for pattern, reason in _REASONS.items():
            if match := re.match(rf"({pattern})( |$)", command):
                found.add(f"{match[1]} ({reason})")
    return sorted(found)
