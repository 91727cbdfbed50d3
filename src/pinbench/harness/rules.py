"""The rules file of a repository, which is kept in the user's data folder."""

import posixpath
from collections.abc import Iterable
from pathlib import Path

from pinbench import places
from pinbench.agents.loading import Loading
from pinbench.agents.registry import repo_agents
from pinbench.drafts.draft import scenario_name
from pinbench.errors import RefusedError
from pinbench.harness.detect import MANUALS, shipped
from pinbench.harness.loading import loading_of
from pinbench.harness.trees import Layered, Tree, file_at, text_of
from pinbench.harness.work_tree import shared_git_folder, top_of, work_tree
from pinbench.instructions.editing import editing
from pinbench.instructions.merging import merge, written_rules
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.folder import printable
from pinbench.spec.rules_file import RULES, RulesFile
from pinbench.store.records import digest


def data_folder(repository: Path) -> Path:
    """Return the folder that pinbench keeps for a repository, the same for all its work trees."""
    git = shared_git_folder(top_of(repository))
    home = git.parent if git.name == ".git" else git
    name = scenario_name(printable(home.name)[:40])
    return places.data() / "repositories" / f"{name}-{digest(str(home))[:8]}"


def rules_of(repository: Path) -> tuple[RulesFile, Path]:
    """Bring a repository's rules file up to date with its work tree. Return it, and its path."""
    top, path = top_of(repository), data_folder(repository) / RULES
    if path.resolve().is_relative_to(top):
        raise RefusedError(
            printable(f"{top} is only read, but holds your data folder, {places.data()}. ")
            + "Name a repository, or set XDG_DATA_HOME to a folder outside this one."
        )
    tree = Layered({}, work_tree(top))
    loadings = [loading_of(tree, agent) for agent in repo_agents().values()]
    # A user's agent also opens personal files, such as CLAUDE.local.md.
    others = (file_at(tree, p) for p in tree if posixpath.basename(p) in MANUALS)
    written = written_rules(instruction_texts(tree, loadings, filter(None, others)))
    with editing(path) as opened:
        merge(opened, written, tree, lambda file: text_at(tree, file))
    return opened.rules, path


def instruction_texts(
    tree: Tree, loadings: Iterable[Loading], others: Iterable[str] = ()
) -> dict[str, str]:
    """Return the text of each instruction file by its real path, first those always loaded."""
    loadings = list(loadings)
    always = [path for each in loadings for path in each.always]
    scoped = [*(path for each in loadings for path in each.scoped), *others]
    paths = [*always, *sorted(path for path in scoped if not shipped(tree, path))]
    return {p: text_of(tree[p]) for p in paths if p.endswith(DOCUMENTS) and _can_be_written(p)}


def text_at(tree: Tree, path: str) -> str:
    """Return the text of the file that a path leads to, or "" if there is none."""
    real = file_at(tree, path)
    return text_of(tree[real]) if real else ""


def _can_be_written(path: str) -> bool:
    return path.isprintable() and "\\" not in path
