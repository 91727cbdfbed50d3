"""What the hidden tests need and no agent could guess: new signatures, options and exact texts."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping

from pinbench.sources.mining.change import CODE, Change, text_in
from pinbench.sources.mining.fix import BUILT, Fix, words_in

Signature = tuple[str, str, str]
"""The name that a test would use, the head of the class that has it, and its own line."""

_LITERAL = re.compile(r"""(["'`])((?:(?!\1)[^\\\n]){4,160})\1""")
_MOST_SIGNATURES, _MOST_TEXTS, _LONGEST = 40, 20, 2000


def interface_of(change: Change, fix: Fix) -> str:
    """Paragraphs for a prompt, with no function's body. Empty if the tests need nothing new."""
    tests = "\n".join(change.added_text(path) for path in change.tests if path.endswith(CODE))
    used, blocks = words_in(tests) | {"__init__", "constructor"}, []
    for path in change.sources:
        is_copy = BUILT.search(path) and not all(map(BUILT.search, change.sources))
        if path.endswith(CODE) and path in change.after and not is_copy:
            old, new = (_signatures(path, text_in(t, path)) for t in (change.before, change.after))
            needed = [each for each in new if each not in old and _is_used(each, used)]
            if needed:
                blocks.append(_block(path, needed[:_MOST_SIGNATURES]))
    paragraphs = ["Tests will use these, which are new or changed:", *blocks] if blocks else []
    if texts := [text for text in _texts(tests, fix) if text not in words_in("".join(blocks))]:
        listed = "\n".join(f'- "{text}"' for text in texts[:_MOST_TEXTS])
        paragraphs += ["Tests will expect these exact texts:", listed]
    return "\n\n".join(paragraphs)


def _is_used(signature: Signature, used: set[str]) -> bool:
    name, owner, _ = signature
    if name in ("__init__", "constructor"):
        return any(each in used for each in re.findall(r"class ([\w$]+)", owner))
    return name in used


def _texts(tests: str, fix: Fix) -> list[str]:
    """Messages, keys and options that both the tests and the fix spell out, and the seed lacks."""
    code = re.sub(r"(?m)^\s*(#|//|/\*|\*).*", "", fix.new_text)
    strings = "\n".join(found[2] for found in _LITERAL.finditer(code))
    wanted = (found[2].strip() for found in _LITERAL.finditer(tests))
    whole = (
        text
        for text in wanted
        if re.search(r"[A-Za-z]{3}", text) and text in strings and text not in fix.old_text
    )
    return list(dict.fromkeys(whole))


def _block(path: str, signatures: list[Signature]) -> str:
    lines, last = [], ""
    for _, owner, line in signatures:
        if owner and owner != last:
            lines.append(owner)
        shown = line if len(line) <= _LONGEST else f"{line[:_LONGEST]} ..."
        lines.append(f"    {shown}" if owner else shown)
        last = owner or line
    language, comment = ("python", "#") if path.endswith(".py") else ("ts", "//")
    return "\n".join([f"```{language}", f"{comment} {path}", *lines, "```"])


def _signatures(path: str, text: str) -> Mapping[Signature, None]:
    if not path.endswith(".py"):
        return dict.fromkeys(_of_typescript(path, text))
    try:
        with warnings.catch_warnings(action="ignore"):
            return dict.fromkeys(_of_python(ast.parse(text).body, "", path.endswith("__init__.py")))
    except (SyntaxError, ValueError, RecursionError):
        # A newer Python than ours wrote it.
        heads = re.finditer(r"(?m)^ *((?:async )?(?:def|class) (\w+)(?s:.*?):) *(?:#.*)?$", text)
        return dict.fromkeys((head[2], "", " ".join(head[1].split())) for head in heads)


def _of_python(body: list[ast.stmt], owner: str, is_package: bool) -> Iterator[Signature]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = (ast.unparse(mark) for mark in node.decorator_list)
            kinds = [f"@{m} " for m in marks if m in ("property", "classmethod", "staticmethod")]
            head = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}def {node.name}"
            result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            yield node.name, owner, f"{''.join(kinds)}{head}({ast.unparse(node.args)}){result}"
            for part in ast.walk(node) if node.name == "__init__" else ():
                if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store):
                    yield part.attr, owner, ast.unparse(part)
        elif isinstance(node, ast.ClassDef):
            bases = ", ".join(map(ast.unparse, node.bases))
            head = f"class {node.name}({bases}):" if bases else f"class {node.name}:"
            yield node.name, owner, head
            yield from _of_python(node.body, head, False)
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, owner, f"{node.target.id}: {ast.unparse(node.annotation)}"
        elif isinstance(node, ast.Assign):
            names = (target.id for target in node.targets if isinstance(target, ast.Name))
            yield from ((name, owner, f"{name} = ...") for name in names)
        elif isinstance(node, ast.ImportFrom) and is_package and node.level:
            source = "." * node.level + (node.module or "")
            for alias in node.names:
                yield alias.asname or alias.name, "", f"from {source} import {ast.unparse(alias)}"
        elif isinstance(node, ast.If | ast.Try):
            yield from _of_python([*node.body, *node.orelse], owner, is_package)


def _of_typescript(path: str, text: str) -> Iterator[Signature]:
    from pinbench.scoring.typescript.exports import Link, exports_of
    from pinbench.scoring.typescript.signatures import NAME, signature_of
    from pinbench.scoring.typescript.source import parse

    source = parse(path, text.encode())
    for export in exports_of(source):
        if isinstance(export, Link):
            named = export.original + f" as {export.name}" * (export.name != export.original)
            listed = named if export.original == "*" else f"{{ {named} }}"
            yield export.name, "", f'export {listed} from "{export.module}"'
            continue
        line = f"export {signature_of(source, export.declaration).replace(NAME, export.name)}"
        name = export.name.rpartition(".")[2]
        body = export.declaration.node.child_by_field_name("body")
        if body and body.type in ("class_body", "interface_body"):
            line, members = _members(line)
            for member in members:
                own = re.search(r"([\w$]+)\"?[?!]?(?:[(<:]|$)", member)
                yield (own[1] if own else ""), line, member
        yield name, "", line
    for name in re.findall(r"(?m)^(?:module\.)?exports\.([\w$]+) *=", text):
        yield name, "", f"exports.{name}"
    if re.search(r"(?m)^module\.exports *=", text):
        for head in re.finditer(r"(?m)^((?:async )?function ([\w$]+)\([^)]*\))", text):
            yield head[2], "", head[1]


def _members(signature: str) -> tuple[str, list[str]]:
    """The head and the members of a class or an interface, which is written as one line."""
    depth, end, members = 0, len(signature) - 1, []
    for index in range(end, -1, -1):
        depth += (signature[index] == "}") - (signature[index] == "{")
        if depth == 0 or (depth == 1 and signature[index] == ";"):
            members.append(signature[index + 1 : end].strip())
            end = index
        if depth == 0:
            break
    return signature[:end].strip(), [member for member in reversed(members) if member]
