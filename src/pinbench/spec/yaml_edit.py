"""Changing single values and list entries in a YAML text, while the rest keeps its bytes."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

Fields = Mapping[str, Any]


class _Dumper(yaml.SafeDumper):
    """Writes lists of words on one line, and indents all other lists."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_list(self, data: Any) -> SequenceNode:
        is_flat = all(isinstance(item, str | int) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_flat)

    def represent_str(self, data: str) -> ScalarNode:
        is_odd = not data.isprintable() or re.search("^[\u2018-\u201e]", data)
        would_double = "'" in data and ": " in data and not re.search(r'["\\]', data)
        style = '"' if is_odd or would_double else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)


def dumped(value: object, indent: int = 0) -> str:
    """Return a mapping or a list as lines of YAML for people to edit."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=94 - indent)
    return "".join(f"{' ' * indent}{line}\n" for line in text.removesuffix("\n").split("\n"))


class Editor:
    """Collects edits to a text whose root is a mapping. The comments in replaced text are kept.

    An edit of an anchor also changes its aliases, so the caller must check the result.
    """

    def __init__(self, text: str, root: Node) -> None:
        self._text, self._root = text, root
        self._edits: list[tuple[int, int, str]] = []

    def result(self) -> str:
        parts, at = [], 0
        for start, end, new in sorted(self._edits, key=lambda edit: edit[:2]):
            parts += [self._text[at:start], new]
            at = max(at, end)
        return "".join([*parts, self._text[at:]])

    def comments(self, start: int = 0, end: int | None = None, indent: int = 0) -> str:
        """Return the comments in a range of the text, each on a line of its own."""
        found = (text for at, text in self._comments if start <= at < (end or len(self._text)))
        return "".join(f"{' ' * indent}{text}\n" for text in found)

    def set_list(
        self, key: str, old: Sequence[Fields], new: Sequence[Fields | None], gap: str = ""
    ) -> None:
        """Change a top-level list: `new` has each old entry or None, and then further entries."""
        name, node = self._pairs(self._root).get(key, (None, None))
        kept, added = [each for each in new if each is not None], new[len(old) :]
        if list(old) == kept:
            return
        if not (kept and isinstance(node, SequenceNode) and not node.flow_style):
            entries = gap.join(dumped([each], 2) for each in kept)
            block = f"{key}:\n{entries}" if kept else f"{key}: []\n"
            if name is None or node is None:
                self._insert(self._line_end(len(self._text)), f"\n{block}")
            else:
                self._replace(name.start_mark.index, self._end(node), block)
            return
        indent = node.start_mark.column
        for item, before, after in zip(node.value, old, new, strict=False):
            if after is not None and not item.flow_style:
                self._set_keys(item, before, after)
            elif after != before:
                dashes = re.finditer(rf"(?m)^ {{{indent}}}-", self._text[: item.start_mark.index])
                start, end = [*dashes][-1].start(), self._end(item)
                if after is None and self._text[end + 1 : end + 2] == "\n":
                    end += 1
                self._replace(start, end, dumped([after], indent) if after else "")
        more = "".join(gap + dumped([each], indent) for each in added if each is not None)
        self._insert(self._line_end(self._end(node)), more)

    def _set_keys(self, node: Node, old: Fields, new: Fields) -> None:
        pairs, indent = self._pairs(node), node.start_mark.column
        changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        for key in (key for key in changed if key in pairs):
            name, value = pairs[key]
            start, end = name.start_mark.index, self._end(value)
            if key not in new:
                self._replace(start, end, "")
            elif isinstance(value, MappingNode) and not value.flow_style:
                self._set_keys(value, old[key], new[key])
            else:
                text = dumped({key: new[key]}, indent).strip()
                self._edits.append((start, end, text))
                self._insert(self._line_end(end), self.comments(start, end, indent))
        if added := {key: new[key] for key in changed if key in new and key not in pairs}:
            self._insert(self._line_end(self._end(node)), dumped(added, indent))

    def _replace(self, start: int, end: int, text: str) -> None:
        """Replace the whole lines that a range touches."""
        start, end = self._text.rfind("\n", 0, start) + 1, self._line_end(end)
        indent = len(self._text[start:end]) - len(self._text[start:end].lstrip(" "))
        self._edits.append((start, end, self.comments(start, end, indent) + text))

    def _insert(self, at: int, text: str) -> None:
        self._edits.append((at, at, text))

    def _line_end(self, at: int) -> int:
        return self._text.find("\n", at) + 1 or len(self._text)

    def _end(self, node: Node) -> int:
        """Return where a node's last character ends. PyYAML's mark may lie lines later."""
        if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
            start = node.start_mark.index
            return int(start + len(self._text[start : node.end_mark.index].rstrip()))
        last = node.value[-1]
        return self._end(last[1] if isinstance(node, MappingNode) else last)

    @staticmethod
    def _pairs(node: Node) -> dict[str, tuple[Node, Node]]:
        return {key.value: (key, value) for key, value in node.value}

    @cached_property
    def _comments(self) -> list[tuple[int, str]]:
        tokens = (t for t in yaml.scan(self._text) if isinstance(t, yaml.ScalarToken))
        bounds = [mark.index for token in tokens for mark in (token.start_mark, token.end_mark)]
        found: list[tuple[int, str]] = []
        for at in (each.start() for each in re.finditer("#", self._text)):
            is_in_last = found and at < found[-1][0] + len(found[-1][1])
            if bisect_right(bounds, at) % 2 == 0 and not is_in_last:
                found.append((at, self._text[at : self._line_end(at)].rstrip()))
        return found
