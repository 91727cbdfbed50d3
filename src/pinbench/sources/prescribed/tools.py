"""What is known of common development tools, by the names of their programs."""

from collections.abc import Mapping


def _packages(same: str, **others: str) -> Mapping[str, str]:
    return {name: name for name in same.split()} | others


PYPI = _packages(
    "autoflake autopep8 bandit basedpyright black codespell coverage flake8 isort mdformat mypy "
    "pycodestyle pydocstyle pyflakes pylint pyrefly pytest pyupgrade ruff ty vulture yamllint yapf",
    cog="cogapp",
    pytest_cov="pytest-cov",
    xdist="pytest-xdist",
    **{"lint-imports": "import-linter"},
)
NPM = _packages(
    "cspell eslint jest markdownlint-cli2 mocha oxlint pnpm prettier stylelint tsx vitest yarn",
    biome="@biomejs/biome",
    markdownlint="markdownlint-cli",
    tsc="typescript",
)
CONDA = _packages("cmake jq just make shellcheck", fd="fd-find", rg="ripgrep", sqlite3="sqlite")
"""The package that has each program or module. These are provided even if no project lists them."""

ONLY_IF_DECLARED = _packages(
    "mkdocs pyright", **dict.fromkeys(("sphinx-build", "sphinx-apidoc"), "sphinx")
)
"""Python tools that need the project's own plug-ins or settings to work."""

STAND_INS = ("poetry", "pdm", "pipenv")
"""Python's project managers whose `run` and `install` a sandbox can stand in for."""

OFFLINE_FAULTS = {
    **dict.fromkeys(("docker", "docker-compose", "podman"), "a sandbox has no container engine"),
    **dict.fromkeys(("pre-commit", "prek"), "it downloads its hooks"),
    **dict.fromkeys(("tox", "nox", "hatch", "pipx"), "it downloads its own environments"),
}
"""Why a program fails with no network, even where it is installed."""

_ELSEWHERE = (
    "gh glab curl wget ssh scp open xdg-open pbcopy code claude codex apt apt-get brew choco dnf "
    "pacman winget yum asdf conda corepack fnm mise nvm pyenv rustup"
)
NO_PART_OF_A_TASK = frozenset(_ELSEWHERE.split())
"""They reach a server or a desktop, or set up a machine. No run has those, in any arm."""

_OTHERS = (
    "bun bundle bunx cargo composer deno dotnet go golangci-lint gradle mvn npm npx python python3 "
    "rake rubocop swift uv uvx"
)
KNOWN = frozenset(
    {*PYPI, *NPM, *CONDA, *ONLY_IF_DECLARED, *STAND_INS, *OFFLINE_FAULTS, *_OTHERS.split()}
)
"""Code that starts with one of these is a command, wherever it stands."""
