"""Carrying the user's edits from one inventory to the next, and writing it."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import yaml

from pinbench.sources.harness.entries import EDITABLE, INVENTORY, Entry, Inventory
from pinbench.sources.harness.item import Item
from pinbench.sources.harness.ledger import Ledger
from pinbench.sources.harness.prices import Pricing
from pinbench.spec.part import Part
from pinbench.spec.problems import shown, suggest
from pinbench.spec.walk import printable

_HOW = """\
You may change a part's `loaded` and `group`, an MCP server's `version`, and `also`. Then run the
same `pinbench init` again. It keeps those edits, but no comment of yours.
  always     the harness arm has it in every request
  on-demand  the harness arm has it, and the agent may read it
  product    it stays in the seed, so every arm has it as that commit had it
  left-out   no arm has it
Parts of one group are tested together when the budget cannot test each.
`also` takes patterns of further files that are harness, such as [wiki/agents/]."""


def entry_of(item: Item, pricing: Pricing) -> Entry:
    has_text = item.kind not in ("hook", "mcp", "settings") or item.tokens > 0
    may_be_read = has_text and item.loaded == "on-demand"
    return Entry(
        loaded=item.loaded,
        group=item.group,
        version=item.version,
        kind=item.kind,
        where=_where(item),
        tokens=item.tokens if has_text else None,
        tokens_always=item.always_tokens if may_be_read or item.imported else None,
        price=pricing.carried(item.always_tokens) if has_text else None,
        price_if_read=pricing.if_read(item.tokens) if may_be_read else None,
        note=item.note and _tidy(item.note),
    )


def with_edits(
    items: Sequence[Item], document: Part | None, ledger: Ledger, notes: list[str]
) -> list[Item]:
    """The parts as the user wants them. An edit that could have no effect is refused."""
    if document is None:
        return list(items)
    parts, by_name = document["parts"], {item.name: item for item in items}
    before = ledger.written.parts if ledger.written else {}
    for name in (name for name in before if name in by_name and name not in parts.value):
        parts.complain(
            f"{shown(name)} is missing. To do without it, write `{name}: {{loaded: left-out}}` "
            f"here. To start afresh, delete {INVENTORY}."
        )
    for name, entry in parts.value.items():
        item = by_name.get(name)
        found = ledger.found.get(name, item)
        if found is None:
            parts[name].complain(f"there is no such part. {suggest(name, by_name)}")
            continue
        edits = {k: getattr(entry, k) for k in EDITABLE if getattr(entry, k) != getattr(found, k)}
        if entry.version is None:
            edits.pop("version", None)
        _check_figures(parts[name], before.get(name))
        if item is None and edits:
            notes.append(f"Your edit of {name} is dropped: the harness has no such part any more.")
        elif item:
            new = [k for k in edits if name not in before or edits[k] != getattr(before[name], k)]
            by_name[name] = _edited(item, edits, new, parts[name])
            if edits and isinstance(found, Entry) and (now := _moved(item, found)):
                notes.append(f"Your edit of {name} now applies to {now}. Check that it should.")
    _check_groups(by_name, parts)
    document.problems.refuse_if_any("The inventory")
    return list(by_name.values())


def inventory_text(inventory: Inventory, heading: Iterable[str], closing: Iterable[str]) -> str:
    fields = inventory.model_dump(mode="json", exclude_none=True)
    parts = fields.pop("parts")
    above = [line for text in heading for line in textwrap.wrap(text, 98, break_on_hyphens=False)]
    lines = [*_comment([*above, "", *_HOW.splitlines()]), _dump(fields).rstrip(), "parts:"]
    lines += [textwrap.indent(_dump({name: entry}), "  ") for name, entry in parts.items()]
    return "\n".join([*lines, *_comment(closing)]).rstrip() + "\n"


def _edited(item: Item, edits: dict[str, Any], new: list[str], place: Part) -> Item:
    choices = (item.loaded, *item.others)
    if edits.get("loaded", item.loaded) not in choices:
        why = f" {item.note}" if item.note and not item.others else ""
        place["loaded"].complain(f"this {item.kind} can only be {' or '.join(choices)}.{why}")
        return item
    edited = replace(item, **edits)
    if "version" in new and not (item.version and edited.version and edited.in_arm):
        place["version"].complain("goes with a package's MCP server in the arm. Put it back.")
    if "group" in new and edited.group and (item.kind == "settings" or not edited.in_arm):
        place["group"].complain("is for parts that the harness arm can do without. Remove it.")
    return edited


def _where(item: Item) -> str:
    return _tidy(f"{item.file}: {item.key}" if item.key else item.file)


def _moved(item: Item, found: Entry) -> str | None:
    """What a name stands for now, if that has changed. A hook is known only by its number."""
    if item.kind == "hook" and _tidy(item.note or "") != found.note:
        return f"{_where(item)} ({item.note})"
    return _where(item) if _where(item) != found.where else None


def _check_figures(place: Part, written: Entry | None) -> None:
    for key in Entry.model_fields if written else ():
        if key not in EDITABLE and place[key].given and place[key].value != getattr(written, key):
            place[key].complain("is worked out, so a change would do nothing. Remove the line.")


def _check_groups(items: Mapping[str, Item], parts: Part) -> None:
    for item in items.values():
        if (namesake := items.get(item.group or "")) and namesake.group != item.group:
            parts[item.name]["group"].complain("is the name of a part outside it. Choose another.")


def _tidy(text: str) -> str:
    return printable(" ".join(text.split()))


def _comment(lines: Iterable[str]) -> list[str]:
    return [f"# {printable(line)}".rstrip() for line in lines]


class _Dumper(yaml.SafeDumper):
    pass


def _dump(fields: Mapping[str, Any]) -> str:
    # YAML would write a small price as 1.0e-05.
    def plainly(dumper: yaml.SafeDumper, value: float) -> yaml.ScalarNode:
        digits = f"{value:.5f}".rstrip("0")
        return dumper.represent_scalar(
            "tag:yaml.org,2002:float", digits + "0" * (digits[-1] == ".")
        )

    _Dumper.add_representer(float, plainly)
    return yaml.dump(dict(fields), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)
