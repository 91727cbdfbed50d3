"""Asking an agent's adapter which files of a commit the agent loads."""

from dataclasses import dataclass

from pinbench.agents.loading import Loading, RepoConventions
from pinbench.harness import trees


@dataclass(frozen=True)
class TreeProject:
    """A commit's tree as the `Project` that an adapter reads."""

    paths: trees.Tree

    def content(self, real: str) -> bytes:
        return self.paths[real].content

    def text(self, real: str) -> str:
        return trees.text_of(self.paths[real])

    def real_path(self, path: str) -> str | None:
        return trees.real_path(self.paths, path)

    def file_at(self, path: str) -> str | None:
        return trees.file_at(self.paths, path)

    def files_in(self, folder: str, ending: str | tuple[str, ...]) -> list[tuple[str, str, str]]:
        seen = trees.seen_under(self.paths, folder).items()
        return [(p, p[len(folder) + 1 :], real) for p, real in seen if p.endswith(ending)]

    def imports(self, real: str) -> list[str]:
        names = trees.imports_in(self.text(real))
        return [path for name in names if (path := trees.import_path(real, name))]


def loading_of(tree: trees.Tree, agent: RepoConventions, *, with_settings: bool = True) -> Loading:
    """Work out which files of a tree the agent loads, when, and why it skips the others."""
    project = TreeProject(tree)
    settings = agent.settings_of(project) if with_settings else {}
    loading = agent.loader(project, agent, settings).load()
    used = {*loading.always, *loading.scoped, *(offer.file for offer in loading.offers)}
    loading.skipped = {path: why for path, why in loading.skipped.items() if path not in used}
    return loading
