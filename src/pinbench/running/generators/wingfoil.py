"""For WingFoil: the project, the developer's rules, the approved decisions and the workflows.

The team, the paths, other roles' rules and unapproved records mean something only inside
WingFoil's own process, and the harness arm's manual sends the agent to none of them.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pinbench.running.generators.markdown import bullets, document, front_matter, heading, nested
from pinbench.running.generators.settings import as_list, as_mapping, as_text, read_yaml

DNA = ".wingfoil/dna.yaml"
ROLES = ".wingfoil/roles.yaml"

_DIRECTIVE = re.compile(r"\.wingfoil/directives/(built-in|custom)/[^/]+\.md")
_DECISION = re.compile(r"docs/memory/(adr|decision-log)/[^/]+\.md")
_WORKFLOW = re.compile(r"\.wingfoil/workflows/(built-in|custom)/[^/]+\.ya?ml")


class _Record(NamedTuple):
    id: str
    title: str
    status: str
    body: str


def write(files: Mapping[str, str]) -> str:
    sections = {"Project": _project, "Rules": _rules, "Decisions": _decisions, "Process": _process}
    blocks = []
    for title, section in sections.items():
        if content := list(filter(None, section(files))):
            blocks += [heading(2, title), *content]
    return document(blocks)


def _project(files: Mapping[str, str]) -> Iterator[str]:
    dna = read_yaml(DNA, files.get(DNA, ""))
    project, stacks = as_mapping(dna.get("project")), as_mapping(dna.get("stacks"))
    yield bullets(
        f"{key.capitalize()}: {text}"
        for key in ("name", "description", "methodology")
        if (text := as_text(project.get(key)))
    )
    lists = {
        "Technologies": stacks.get("technologies"),
        "Methodologies": stacks.get("methodologies"),
        "Modules": dna.get("modules"),
    }
    for title, entries in lists.items():
        if listed := bullets(map(_described, as_list(entries))):
            yield from (heading(3, title), listed)


def _rules(files: Mapping[str, str]) -> Iterator[str]:
    roles = read_yaml(ROLES, files.get(ROLES, ""))
    developers = as_mapping(roles.get("assignments")).get("developer")
    bound = {as_text(name) for name in (*as_list(developers), *as_list(roles.get("global")))}
    # custom/ sorts after built-in/, so its directive wins, as it does in WingFoil.
    directives = {record.id: record for record in _records(files, _DIRECTIVE)}
    for name in sorted(bound & directives.keys()):
        yield from _shown(directives[name])


def _decisions(files: Mapping[str, str]) -> Iterator[str]:
    for record in sorted(_records(files, _DECISION)):
        if record.status == "approved":
            yield from _shown(record)


def _process(files: Mapping[str, str]) -> Iterator[str]:
    read = (read_yaml(path, files[path]) for path in sorted(files) if _WORKFLOW.fullmatch(path))
    workflows = {as_text(workflow.get("name")): workflow for workflow in read}
    for name in sorted(filter(None, workflows)):
        yield heading(3, name)
        yield nested(as_text(workflows[name].get("description")), 3)
        yield bullets(map(_described, as_list(workflows[name].get("phases"))), numbered=True)


def _records(files: Mapping[str, str], place: re.Pattern[str]) -> Iterator[_Record]:
    for path in sorted(filter(place.fullmatch, files)):
        head, body = front_matter(files[path])
        fields = read_yaml(path, head)
        name = as_text(fields.get("id")) or path.rpartition("/")[2].removesuffix(".md")
        title = as_text(fields.get("title")) or name
        yield _Record(name, title, as_text(fields.get("status")), body)


def _shown(record: _Record) -> tuple[str, str]:
    return heading(3, record.title), nested(record.body, 3)


def _described(entry: object) -> str:
    """An entry is a name, or a mapping with one."""
    fields = as_mapping(entry) or {"name": entry}
    name, version, category, description, notes = (
        as_text(fields.get(key)) for key in ("name", "version", "category", "description", "notes")
    )
    label = " ".join(filter(None, [name, version, category and f"({category})"]))
    return ": ".join(filter(None, [label, description, notes]))
