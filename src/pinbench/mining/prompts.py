"""What the hidden tests need and no agent could guess: new signatures, options and exact texts.

A task's prompt, from the words of its commit or of its pull request and issues.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from pinbench.drafts.repository import Commit, Repository
from pinbench.errors import RefusedError
from pinbench.mining.change import BUILT, CODE, Change, Fix, text_in, words_in
from pinbench.spec.folder import is_litter, printable
from pinbench.spec.problems import MistakeError, Problems
from pinbench.spec.read_scenario import BOOK, read_book, section
from pinbench.spec.text import read_text
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.records import write_atomically

_PREFACE = """\
The agent is given the text below each `# task:` line, and nothing above the first.
Edit it freely, then run `pinbench pin`. Mining again only adds the tasks that are missing.
"""
_TRAILER = re.compile(
    r"(?im)^([a-z]+(-[a-z]+)*-(by|id|session)|cc):\s.*$|^.{0,4}Generated with \[.*$|^-{5,}$"
)
_MERGE = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag|commit) ")
_ISSUE = r"(?:(?:[\w.-]+/[\w.-]+)?#\d+|https?://(?=\S*/(?:issues|pull)/\d)[^\s,]++)"
_POINTER = re.compile(
    rf"(?im)^(?:refs?|see|close[sd]?|fix(?:e[sd])?|resolve[sd]?):?(?:[ ,]+{_ISSUE})+[ .]*$"
)
_MERGED = re.compile(r"(?m)^Merge pull request #\d+ from \S+ *$")
_KEY = re.compile(r"[0-9]+|[0-9a-f]{7,64}")
_LARGEST_EXPORT = 64 << 20


def read_texts(folder: Path) -> dict[str, str]:
    """Supplied texts, by the number of a pull request or an issue, or by a commit's id."""
    if not folder.is_dir():
        raise RefusedError(f"{folder} is not a folder. Give one with files like 123.md.")
    texts, problems = dict[str, str](), Problems()
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if is_litter(path.name):
            continue
        try:
            if path.suffix.lower() == ".json":
                texts |= dict(_exported(read_text(path, _LARGEST_EXPORT)))
            elif _KEY.fullmatch(key := path.stem.lower().lstrip("#")):
                texts[key] = read_text(path)
            else:
                raise MistakeError("is named after no number and no commit. Name it like 123.md.")
        except MistakeError as mistake:
            problems.add(str(path), mistake.line, str(mistake))
    problems.refuse_if_any("The folder of texts")
    return texts


def _exported(text: str) -> Iterator[tuple[str, str]]:
    try:
        for each in json.loads(text):
            whole = f"{each['title']}\n\n{each.get('body') or ''}".replace("\r\n", "\n")
            yield str(each["number"]), whole
            if merged := each.get("mergeCommit"):
                yield str(merged["oid"]), whole
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise MistakeError(
            "is not a list of pull requests or issues. "
            "Write it with `gh pr list --state merged --json number,title,body,mergeCommit`."
        ) from None


def request_of(repository: Repository, commit: Commit, texts: Mapping[str, str]) -> str:
    """What was asked for. Supplied texts take the place of the commit's message."""
    own = [text for key, text in texts.items() if len(key) >= 7 and commit.id.startswith(key)]
    numbers = re.findall(r"(?<![\w/])#(\d+)", "\n".join([commit.message, *own]))
    supplied = [*own, *(texts[number] for number in numbers if number in texts)]
    closed = re.findall(r"(?i)\b(?:close|fixe?|resolve)[sd]?:? #(\d+)", "\n".join(supplied))
    supplied += [texts[number] for number in closed if number in texts]
    parts = list(dict.fromkeys(supplied)) or [commit.message]
    if not supplied and _MERGE.match(commit.subject):
        merged = (each.message for each in repository.brought_in(commit))
        body = commit.message.strip().partition("\n")[2].strip()
        parts = [body] if body else [text for text in merged if not _MERGE.match(text)]
    text = re.sub(r"(?s)<!--.*?-->|\0", "", "\n\n".join(parts))
    # The number would lead an agent with a network to the answer.
    text = re.sub(r"(?m) *\(#\d+\)$", "", _TRAILER.sub("", text))
    if not supplied:
        text = _MERGED.sub("", _POINTER.sub("", text))
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


def points_to_an_issue(commit: Commit) -> bool:
    return bool(_POINTER.search(commit.message))


def prompt_of(request: str, interface: str) -> str:
    return (
        "\n\n".join(filter(None, ["Make this change to the project.", request, interface])) + "\n"
    )


def prompts_in(workspace: Path) -> Mapping[str, str]:
    home = WorkspaceFiles(workspace.resolve(), "", Problems())
    prompts = read_book(home)
    home.problems.refuse_if_any("The file of prompts")
    return prompts


def add_prompts(workspace: Path, prompts: Mapping[str, str]) -> None:
    """Append those that the file lacks. What it holds stays as it is."""
    present, path = prompts_in(workspace), workspace / BOOK
    if missing := [section(name, text) for name, text in prompts.items() if name not in present]:
        try:
            old = read_text(path) if path.exists() else _PREFACE
        except MistakeError as mistake:
            raise RefusedError(printable(f"{path} {mistake}")) from None
        text = "\n".join([old if old.endswith("\n") else f"{old}\n", *missing])
        write_atomically(path.resolve(), text.encode(errors="replace"))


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
    from pinbench.scoring.typescript.exports import ImportedName, exports_of
    from pinbench.scoring.typescript.interface import NAME, signature_of
    from pinbench.scoring.typescript.source import parse

    source = parse(path, text.encode())
    for export in exports_of(source):
        if isinstance(export, ImportedName):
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
