"""Sorting the files of a harness into parts, by how one agent meets them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pinbench.running.patterns import matcher
from pinbench.sources.draft import File
from pinbench.sources.harness.agents import (
    Habits,
    always_loaded,
    front_matter,
    root_manuals,
    rules_of,
    stem,
)
from pinbench.sources.harness.detect import (
    AGENTS_FOLDER,
    MANUALS,
    for_agents,
    harness_paths,
    leads_to,
)
from pinbench.sources.harness.item import Item, Kind, Loaded, named
from pinbench.sources.harness.links import imports_in
from pinbench.sources.harness.servers import Server, read_servers
from pinbench.sources.harness.settings import setting_items
from pinbench.sources.harness.trees import (
    Layered,
    Tree,
    file_at,
    is_link,
    real_path,
    seen_under,
    text_of,
    under,
)
from pinbench.spec.part_sizes import (
    DOCUMENTS,
    section_tokens,
    tokens_in,
    tokens_on_demand,
    without_comments,
)
from pinbench.spec.parts import OPENING, split_sections
from pinbench.spec.walk import ALWAYS_SKIPPED


@dataclass(frozen=True)
class Survey:
    """A harness at one revision."""

    tree: Tree
    habits: Habits
    files: dict[str, File]
    """The harness, as the harness arm gets it unless the user says otherwise."""
    paths: set[str]
    """All that is harness in the tree, broken links too."""
    items: list[Item]
    servers: dict[str, Server]
    notes: list[str]


def survey(tree: Tree, habits: Habits, also: Sequence[str] = ()) -> Survey:
    """`also` has patterns of further files that are harness."""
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
    if not root_manuals(tree, habits) and file_at(tree, "CLAUDE.md") and "AGENTS.md" not in tree:
        files["AGENTS.md"] = File(b"CLAUDE.md", "link")
        notes.append(
            f"{habits.title} does not read CLAUDE.md, so its arm gets AGENTS.md as a link."
        )
        tree = Layered({"AGENTS.md": files["AGENTS.md"]}, tree)
    sorter = _Sorter(tree, habits, files)
    servers = read_servers(tree, habits, files, notes)
    items = [*sorter.always(), *sorter.on_demand(), *setting_items(tree, habits, files, notes)]
    items += [server.item for server in servers.values()]
    sorter.claimed |= {file_at(tree, path) or path for path in (habits.hooks, habits.servers)}
    items += [*sorter.documents(), *sorter.product(paths)]
    return Survey(tree, habits, files, paths, named(items), servers, notes + sorter.notes)


class _Sorter:
    """Each real file goes to the first part that claims it."""

    def __init__(self, tree: Tree, habits: Habits, files: Tree) -> None:
        self.claimed: set[str] = set()
        self.notes: list[str] = []
        self._tree, self._habits, self._files = tree, habits, files
        self._links = {p: real_path(tree, p) for p in files if is_link(files, p)}
        self._rules = rules_of(tree, habits)
        self._roots = root_manuals(tree, habits)
        self._may_be_always: tuple[Loaded, ...] = ("always",) if habits.rules else ()

    def always(self) -> Iterator[Item]:
        roots = {file_at(self._tree, path) for path in self._roots}
        for path in always_loaded(self._tree, self._habits):
            text = text_of(self._tree[path])
            if (most := self._habits.most_bytes) and len(text.encode()) > most:
                self.notes.append(f"{self._habits.title} reads only {most:,} bytes of {path}.")
            if path not in self._files:
                note = "Every arm has it. The harness arm's manual also loads it, always."
                item = self._whole(f"import {path}", "import", path, "product", note=note)
                yield replace(item, others=(), imported=True)
            elif path in roots or posixpath.basename(path) in MANUALS:
                self.claimed.add(path)
                yield from self._sections(path, text)
            elif path in self._rules:
                yield self._whole(f"rule {stem(path)}", "rule", path, "always")
            else:
                yield self._whole(f"import {stem(path)}", "import", path, "always")

    def on_demand(self) -> Iterator[Item]:
        habits = self._habits
        for path, patterns in self._rules.items():
            if self._free(path):
                summary = f"Rules for {', '.join(patterns)}"
                yield self._whole(f"rule {stem(path)}", "rule", path, "on-demand", summary=summary)
        for folder in habits.skills:
            for path, real in seen_under(self._tree, folder).items():
                name, _, rest = path[len(folder) + 1 :].partition("/")
                if rest == "SKILL.md" and self._free(real):
                    yield self._listed("skill", name, real)
        places: dict[Kind, str | None] = {"command": habits.commands, "subagent": habits.subagents}
        for kind, place in places.items():
            for path, real in seen_under(self._tree, place).items() if place else ():
                if path.endswith(".md") and self._free(real):
                    yield self._listed(kind, path[len(place or "") + 1 : -3], real)
        yield from self._nested_manuals()

    def documents(self) -> Iterator[Item]:
        """What is left: linked documents, and what this agent never loads by itself."""
        places: dict[str, None] = {}
        for path in [path for path in self._files if self._free(path)]:
            if path.endswith(DOCUMENTS) and not for_agents(path):
                yield self._whole(f"doc {stem(path)}", "document", path, "on-demand")
            else:
                places[self._place_of(path)] = None
        habits = self._habits
        settings = [file_at(self._tree, path) for path in (habits.hooks, habits.servers)]
        scripts = {script for path in settings if path for script in leads_to(self._tree, path)}
        for place in places:
            note = f"{habits.title} does not load it by itself."
            if scripts.intersection(under(self._tree, place)):
                note = "A hook or an MCP server runs it."
            elif any(f"/{folder}/" in f"{place}/" for folder in habits.skills):
                note = f"It is for one folder, and {habits.title} does not load it at its start."
            yield self._whole(place, "other", place, "on-demand", note=note)

    def product(self, harness: set[str]) -> Iterator[Item]:
        """What looks like harness, or what the harness links to, and stays in every seed."""
        shipped = (p for p in self._tree if for_agents(p) and p not in harness | self.claimed)
        places = {_agents_folder(path) or path for path in shipped if path not in self._files}
        for place in sorted(places):
            yield self._whole(f"shipped {place}", "other", place, "product", note="It is shipped.")
        linked = {target for path in self._files for target in leads_to(self._tree, path)}
        for path in sorted(linked - harness - self.claimed):
            if path.endswith(DOCUMENTS):
                yield self._whole(f"doc {stem(path)}", "document", path, "product")

    def _sections(self, path: str, text: str) -> Iterator[Item]:
        for section in split_sections(text):
            said = without_comments(section.text) if self._habits.import_hops else section.text
            # A bare title, or a list of imports, says nothing that could be tested.
            words = re.sub(r"(?m)^#{1,6} .*", "", said).split()
            if all(imports_in(word) for word in words):
                continue
            name = f"{stem(path)} opening" if section.title == OPENING else section.title
            others: tuple[Loaded, ...] = ("on-demand", "left-out")
            size = section_tokens(section.text, self._habits.kind)
            yield Item(name, "section", path, "always", others, section.title, tokens=size)

    def _nested_manuals(self) -> Iterator[Item]:
        names = {posixpath.basename(path) for path in self._roots} or {self._habits.manuals[-1][0]}
        # With no CLAUDE.md at the root, Claude Code takes either name further down.
        for path in self._files:
            folder, name = posixpath.split(path)
            if folder and name in {*names, self._habits.manuals[0][0]}:
                real = file_at(self._tree, path) or path
                targets = leads_to(self._tree, real) if self._habits.import_hops else []
                beside = [p for p in targets if p == f"{folder}/AGENTS.md" and self._free(p)]
                if self._free(real):
                    main = beside[0] if beside else real
                    summary = f"Rules for work in {folder}/"
                    item = self._whole(f"manual {folder}", "manual", main, "on-demand", summary)
                    self.claimed.add(real)
                    yield replace(item, paths=tuple(dict.fromkeys([*item.paths, real])))

    def _listed(self, kind: Kind, name: str, path: str) -> Item:
        """Something that the agent is told of in a line, and may then ask for."""
        fields, body = front_matter(text_of(self._tree[path]))
        summary = " ".join(
            str(fields.get("description") or body.strip().partition("\n")[0]).split()
        )
        place = posixpath.dirname(path) if kind == "skill" else path
        texts = {p: text_of(self._tree[p]) for p in self._unclaimed(place)}
        size = tokens_on_demand(texts, self._habits.kind)
        item = self._whole(f"{kind} {name}", kind, place, "on-demand", summary)
        item = replace(item, tokens=sum(size), listed_tokens=size.always)
        if str(fields.get("disable-model-invocation")).lower() == "true" and self._habits.commands:
            return replace(item, note="Only a person can start it, so no run will.")
        plain = fields.get("name") == name and "description" in fields
        hidden = str(fields.get("user-invocable")).lower() == "false" or "paths" in fields
        return replace(item, loads_as=name if kind == "skill" and plain and not hidden else None)

    def _whole(
        self,
        name: str,
        kind: Kind,
        place: str,
        loaded: Loaded,
        summary: str = "",
        note: str | None = None,
    ) -> Item:
        files = self._unclaimed(place)
        self.claimed.update(files)
        # A folder's scripts are run, not read.
        texts = (text_of(self._tree[p]) for p in files if p == place or p.endswith(DOCUMENTS))
        links = [link for link, real in self._links.items() if real == place]
        others: tuple[Loaded, ...] = ("product", "left-out")
        if loaded == "product":
            others = ("on-demand", "left-out")
        elif loaded == "on-demand" and kind in ("document", "manual"):
            others = (*self._may_be_always, *others)
        paths, size = (place, *links), sum(map(tokens_in, texts))
        return Item(name, kind, place, loaded, others, None, paths, size, 0, summary, note=note)

    def _unclaimed(self, place: str) -> list[str]:
        return [path for path in under(self._tree, place) if path not in self.claimed]

    def _free(self, path: str) -> bool:
        return path in self._files and path not in self.claimed and path not in self._links

    def _place_of(self, path: str) -> str:
        """The largest folder of a few levels that holds nothing but unclaimed harness."""
        folder = _agents_folder(path)
        names = path[len(folder) + 1 :].split("/")
        for depth in (2, 1) if folder and names[0] == "skills" else (1,) if folder else ():
            place = "/".join([folder, *names[:depth]])
            if all(p in self._files and p not in self.claimed for p in under(self._tree, place)):
                return place
        return path


def _agents_folder(path: str) -> str:
    match = AGENTS_FOLDER.search(path)
    return path[: match.end() - 1] if match and match[0].endswith("/") else ""
