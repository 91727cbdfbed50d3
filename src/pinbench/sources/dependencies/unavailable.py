"""The commands that a harness prescribes and that no sandbox can run."""

import re

_REASONS = {
    r"gh": "it needs GitHub",
    r"glab": "it needs GitLab",
    r"git (?:push|pull|fetch|clone)": "the project has no remote",
    r"docker(?:-compose)?|podman|kubectl": "a sandbox has no container engine",
    r"curl|wget": "it needs the network",
    r"pre-commit|prek": "it downloads its hooks",
    r"tox|nox|hatch|poetry|pdm|pipenv|pipx|yarn|bunx?|corepack|nvm": "it installs for itself",
    r"uv (?:add|remove|lock|build|publish|python|tool install)": "the dependencies are fixed",
    r"p?npm (?:add|update|publish|audit|dlx)": "it needs the registry",
    r"npx (?:-y |--yes )?\S+@latest": "it needs the registry",
}
_BLOCK = re.compile(r"(?ms)^[ \t]*(```|~~~)[^\n]*\n(.*?)(?:^[ \t]*\1|\Z)")
_BEFORE = re.compile(r"^(?:\$ |sudo |\w+=\S* |uvx |uv run (?:--\S+ )*)*")


def unavailable_tools(text: str) -> list[str]:
    """Each such command in a Markdown text's code, with the reason: "gh (it needs GitHub)"."""
    text = text.replace("\r\n", "\n")
    code = [block for _, block in _BLOCK.findall(text)]
    code += re.findall(r"`([^`\n]+)`", _BLOCK.sub("", text))
    found = set()
    for part in re.split(r"\n|&&|[|;]|\$\(", "\n".join(code)):
        command = _BEFORE.sub("", " ".join(part.split()))
        for pattern, reason in _REASONS.items():
            if match := re.match(rf"({pattern})( |$)", command):
                found.add(f"{match[1]} ({reason})")
    return sorted(found)
