"""Sorting the files of a harness into parts, by how one agent loads them."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pinbench.agents.loading import Loading, Offer, RepoConventions
from pinbench.drafts import repository
from pinbench.drafts.draft import File
from pinbench.errors import RefusedError, some
from pinbench.harness.detect import AGENTS_FOLDER, MANUALS, for_agents, harness_paths, leads_to
from pinbench.harness.items import Item, Kind, Loaded, named
from pinbench.harness.loading import TreeProject, loading_of
from pinbench.harness.settings import Server, read_servers, setting_items, settings_of
from pinbench.harness.trees import (
    Layered,
    Tree,
    file_at,
    is_link,
    link_to,
    only_imports,
    real_path,
    text_of,
    under,
    within,
)
from pinbench.spec.agent_text import DOCUMENTS, section_tokens, tokens_in, tokens_on_demand
from pinbench.spec.arm import OPENING, split_sections
from pinbench.spec.fields import matcher
from pinbench.spec.folder import ALWAYS_SKIPPED
from pinbench.spec.text import UTF16_MARKS


@dataclass(frozen=True)
class Survey:
    """The files and parts of a repository's harness at one commit, as one agent loads them."""

    tree: Tree
    agent: RepoConventions
    loading: Loading
    files: dict[str, File]
    """The files that the harness arm gets, unless the user edits the inventory."""
    paths: set[str]
    """The path of every file in the tree that belongs to the harness, broken links too."""
    items: list[Item]
    servers: dict[str, Server]
    notes: list[str]


def survey(
    tree: Tree,
    agent: RepoConventions,
    also: Sequence[str] = (),
    *,
    with_settings: bool = True,
    further: Sequence[RepoConventions] = (),
) -> Survey:
    """Find a tree's harness and sort it into parts. `also` has patterns of further files of it.

    The project's settings decide what the agent loads, unless the arm is to go without them. The
    `further` agents get the same files, and must load the same instructions.
    """
    paths = harness_paths(tree) | set(filter(matcher(also), tree) if also else ())
    files = {p: tree[p] for p in sorted(paths) if ALWAYS_SKIPPED.isdisjoint(p.split("/"))}
    notes = []
    for path in [path for path, file in files.items() if file.kind in ("link", "empty-folder")]:
        real = real_path(tree, path)
        if files[path].kind == "empty-folder":
            notes.append(
                f"{path} is a submodule, and is left out: its files are not in the commit."
            )
            del files[path]
        elif real is None or not under(tree, real):
            notes.append(f"{path} is a link that leads to nothing in the commit, and is left out.")
            del files[path]
    added = _stand_ins(tree, agent, files, notes) | _moved_settings(tree, agent, files, notes)
    files |= added
    tree = Layered(added, tree)
    for other in further:
        added = _stand_ins(tree, other, files, notes)
        files |= added
        tree = Layered(added, tree)
    loading = loading_of(tree, agent, with_settings=with_settings)
    sorter = _Sorter(tree, agent, files, loading)
    servers = read_servers(tree, agent, files, notes)
    items = [*sorter.always(), *sorter.on_demand(), *setting_items(tree, agent, files, notes)]
    items += [server.item for server in servers.values()]
    sorter.claimed |= {file_at(tree, path) or path for path in (agent.hooks, agent.servers)}
    items += [*sorter.documents(), *sorter.product(paths)]
    for other in further:
        theirs = loading_of(tree, other)
        notes += _differences(agent, loading, other, theirs)
        # A run has no result if it lacks a skill that the arm requires, so all must load it.
        shared = {offer.reported_as for offer in theirs.offers}
        items = [i if i.loads_as in shared else replace(i, loads_as=None) for i in items]
    notes += [*sorter.notes, *_unloaded(loading, agent, files)]
    return Survey(tree, agent, loading, files, paths, named(items), servers, notes)


def _stand_ins(
    tree: Tree, agent: RepoConventions, files: Tree, notes: list[str]
) -> dict[str, File]:
    """Return the files to add to the arm so that the agent misses no instructions meant for it."""
    added = {}
    for path, file in files.items():
        if path.endswith(DOCUMENTS) and file.content.startswith(UTF16_MARKS):
            added[path] = File(text_of(file).encode())
            notes.append(f"{path} is UTF-16, which {agent.title} garbles. The arm has it as UTF-8.")
    for path, target, note in agent.stand_ins(TreeProject(tree), files):
        link, added[link] = link_to(tree, path, target)
        notes.append(note.replace("{link}", link))
    return added


def _moved_settings(
    tree: Tree, agent: RepoConventions, files: Tree, notes: list[str]
) -> dict[str, File]:
    """Return the arm's settings file, adapted to the sandbox, if it names the user's own folder."""
    folder = tree.work_tree if isinstance(tree, repository.Tree) else None
    path = file_at(tree, agent.hooks)
    if folder is None or path is None or path not in files:
        return {}
    settings = settings_of(tree, agent)
    if not (change := agent.relocate(settings, folder.as_posix())):
        return {}
    notes.append(f"{path}: {change}.")
    return {path: File(f"{json.dumps(settings, indent=2)}\n".encode())}


def _differences(
    agent: RepoConventions, loading: Loading, other: RepoConventions, theirs: Loading
) -> list[str]:
    """Say which texts only one of two agents always loads. Refuse if they share no main file."""
    main = max(loading.always, key=lambda path: len(loading.always[path].text), default=None)
    if main and main not in theirs.always:
        if shared := [path for path in theirs.always if path in loading.always]:
            raise RefusedError(
                f"{agent.title} reads {main}, and {other.title} does not. To study "
                f"{some(shared)}, which both read, name {other.title} first in --agent."
            )
        name = next(iter(theirs.manuals), other.instruction_files[0])
        raise RefusedError(
            f"{agent.title} reads {main}, and {other.title} does not, so no part can be tested on "
            f"both. Commit {name} as a symbolic link to it, or study each agent in its own folder."
        )
    sides = ((agent, loading, other, theirs), (other, theirs, agent, loading))
    return [
        f"{one.title} always loads {some(only)}, and {two.title} does not."
        for one, own, two, rest in sides
        if (only := [path for path in own.always if path not in rest.always])
    ]


def _unloaded(loading: Loading, agent: RepoConventions, files: Tree) -> Iterator[str]:
    """Yield a sentence for each reason why the agent does not load some files."""
    problems = {offer.file: offer.problem for offer in loading.offers if offer.problem}
    by_reason: dict[str, list[str]] = {}
    for path, why in (loading.skipped | problems).items():
        if path in files or not for_agents(path):
            by_reason.setdefault(why, []).append(path)
    for why, paths in by_reason.items():
        yield f"{agent.title} does not load {some(paths)}, since {why}."


class _Sorter:
    """Sorts a harness's files into parts. Each real file goes to the first part that claims it."""

    def __init__(self, tree: Tree, agent: RepoConventions, files: Tree, loading: Loading) -> None:
        self.claimed: set[str] = set()
        self.notes: list[str] = []
        self._tree, self._agent, self._files, self._loading = tree, agent, files, loading
        self._links = {p: real_path(tree, p) for p in files if is_link(files, p)}
        self._may_be_always: tuple[Loaded, ...] = ("always",) if agent.rules else ()

    def always(self) -> Iterator[Item]:
        for path, (role, text, _) in self._loading.always.items():
            if path not in self._files:
                note = "Every arm has it. In the harness arm, the instruction file always loads it."
                item = self._whole(f"import {path}", "import", path, "product", note=note)
                item = replace(item, others=(), imported=True)
            elif role == "settings":
                note = "The project's settings put it in every request."
                item = self._whole(f"prompt {_stem(path)}", "settings", path, "always", note=note)
                item = replace(item, others=())
            elif role == "manual" or posixpath.basename(path) in MANUALS:
                self.claimed.add(path)
                yield from self._sections(path)
                continue
            else:
                kind: Kind = "rule" if role == "rule" else "import"
                item = self._whole(f"{role} {_stem(path)}", kind, path, "always")
            yield replace(item, tokens=tokens_in(text))

    def on_demand(self) -> Iterator[Item]:
        for path, (role, _, scope) in self._loading.scoped.items():
            if role == "rule" and self._free(path):
                summary = f"Rules for {scope}"
                yield self._whole(f"rule {_stem(path)}", "rule", path, "on-demand", summary=summary)
        for offer in self._loading.offers:
            if offer.file not in self.claimed:
                yield from self._listed(offer)
        yield from self._nested_manuals()

    def documents(self) -> Iterator[Item]:
        """Yield the remaining parts: linked documents, and files that this agent never loads."""
        places: dict[str, None] = {}
        for path in [path for path in self._files if self._free(path)]:
            if path.endswith(DOCUMENTS) and not for_agents(path):
                note = self._why_skipped(path)
                item = self._whole(f"doc {_stem(path)}", "document", path, "on-demand", note=note)
                yield replace(item, others=("product", "left-out")) if note else item
            else:
                places[self._place_of(path)] = None
        agent = self._agent
        settings = [file_at(self._tree, path) for path in (agent.hooks, agent.servers)]
        scripts = {script for path in settings if path for script in leads_to(self._tree, path)}
        for place in places:
            note = f"{agent.title} does not load it by itself."
            if reason := self._why_skipped(place):
                note = reason
            elif place.endswith("settings.local.json"):
                note = "These are personal settings, which no run reads."
            elif scripts.intersection(under(self._tree, place)):
                note = "A hook or an MCP server runs it."
            elif any(f"/{folder}/" in f"{place}/" for folder in agent.skills):
                note = f"It is for one folder, and {agent.title} does not load it at its start."
            yield self._whole(place, "other", place, "on-demand", note=note)

    def product(self, harness: set[str]) -> Iterator[Item]:
        """Yield the product's files that look like harness, or that the harness links to."""
        shipped = (p for p in self._tree if for_agents(p) and p not in harness | self.claimed)
        places = {_agents_folder(path) or path for path in shipped if path not in self._files}
        for place in sorted(places):
            yield self._whole(f"shipped {place}", "other", place, "product", note="It is shipped.")
        linked = {target for path in self._files for target in leads_to(self._tree, path)}
        for path in sorted(linked - harness - self.claimed):
            if path.endswith(DOCUMENTS):
                yield self._whole(f"doc {_stem(path)}", "document", path, "product")

    def _sections(self, path: str) -> Iterator[Item]:
        agent, settings, text = self._agent, self._loading.settings, text_of(self._tree[path])
        sizes = section_tokens(text, agent, settings)
        if (limit := agent.instruction_limit(settings)) is not None and len(text.encode()) > limit:
            self.notes.append(f"{self._agent.title} reads only {limit:,} bytes of {path}.")
        for section in split_sections(text):
            # A bare title, or a list of imports, says nothing that could be tested.
            if only_imports(re.sub(r"(?m)^#{1,6} .*", "", agent.instruction_text(section.text))):
                continue
            name = f"{_stem(path)} opening" if section.title == OPENING else section.title
            others: tuple[Loaded, ...] = ("on-demand", "left-out")
            size = sizes[section.title]
            yield Item(name, "section", path, "always", others, section.title, tokens=size)

    def _nested_manuals(self) -> Iterator[Item]:
        """Yield a part for each subfolder's instruction file, with the AGENTS.md it imports."""
        by_folder: dict[str, list[str]] = {}
        for path, (role, _, folder) in self._loading.scoped.items():
            if role == "manual" and self._free(path):
                by_folder.setdefault(folder, []).append(path)
        for folder, paths in by_folder.items():
            name, summary = f"manual {folder}", f"Rules for work in {folder}/"
            each = [self._whole(name, "manual", p, "on-demand", summary=summary) for p in paths]
            paths = [path for item in reversed(each) for path in item.paths]
            yield replace(each[-1], paths=tuple(paths), tokens=sum(item.tokens for item in each))

    def _listed(self, offer: Offer) -> Iterator[Item]:
        """Yield the part for a skill, command or subagent, which the model may ask for by name."""
        place, name = _home_of(offer), f"{offer.kind} {offer.name}"
        # One skill's folder may hold another's.
        homes = (_home_of(other) for other in self._loading.offers)
        inner = [home for home in homes if home.startswith(f"{place}/")]
        files = [path for path in self._unclaimed(place) if not within(path, inner)]
        size = tokens_on_demand({path: text_of(self._tree[path]) for path in files}, offer.listed)
        links = self._links_to(place)
        item = Item(name, offer.kind, place, "on-demand", ("product", "left-out"))
        item = replace(item, tokens=sum(size), listed_tokens=size.always)
        if offer.file in self._files:
            item = replace(item, paths=(*(files if inner else [place]), *links))
        elif any(real and within(offer.file, [real]) for real in self._links.values()):
            note = "Every arm has its files, and the harness links to them."
            item = replace(item, loaded="product", others=(), imported=True, note=note)
        else:
            return
        self.claimed.update(files)
        if offer.problem:
            note = f"No run can use it, since {offer.problem}."
            yield replace(item, kind="other", note=note, imported=False)
        else:
            loads_as = offer.reported_as if item.in_arm else None
            yield replace(item, summary=offer.summary, loads_as=loads_as)

    def _whole(self, name: str, kind: Kind, place: str, loaded: Loaded, **more: Any) -> Item:
        """Claim a file or folder as one part. `more` are further fields of its `Item`."""
        files = self._unclaimed(place)
        self.claimed.update(files)
        # A folder's scripts are run, not read.
        texts = (text_of(self._tree[p]) for p in files if p == place or p.endswith(DOCUMENTS))
        others: tuple[Loaded, ...] = ("product", "left-out")
        if loaded == "product":
            others = ("on-demand", "left-out")
        elif loaded == "on-demand" and kind in ("document", "manual"):
            others = (*self._may_be_always, *others)
        paths, size = (place, *self._links_to(place)), sum(map(tokens_in, texts))
        return replace(Item(name, kind, place, loaded, others, paths=paths, tokens=size), **more)

    def _links_to(self, place: str) -> list[str]:
        return [link for link, real in self._links.items() if real == place]

    def _why_skipped(self, place: str) -> str | None:
        reasons = (why for path, why in self._loading.skipped.items() if within(path, [place]))
        return next(
            (f"{self._agent.title} does not load it, since {why}." for why in reasons), None
        )

    def _unclaimed(self, place: str) -> list[str]:
        return [path for path in under(self._tree, place) if path not in self.claimed]

    def _free(self, path: str) -> bool:
        return path in self._files and path not in self.claimed and path not in self._links

    def _place_of(self, path: str) -> str:
        """Return the folder to list a leftover file under: one with no file of another part.

        If there is none, the file is listed by its own path.
        """
        folder = _agents_folder(path)
        names = path[len(folder) + 1 :].split("/")
        for depth in (2, 1) if folder and names[0] == "skills" else (1,) if folder else ():
            place = "/".join([folder, *names[:depth]])
            if all(p in self._files and p not in self.claimed for p in under(self._tree, place)):
                return place
        return path


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _home_of(offer: Offer) -> str:
    """Return a skill's folder, or the one file of a command or subagent."""
    return offer.file.removesuffix("/SKILL.md")


def _agents_folder(path: str) -> str:
    match = AGENTS_FOLDER.search(path)
    return path[: match.end() - 1] if match and match[0].endswith("/") else ""
