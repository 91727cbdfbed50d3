"""Writing a mined task's prompt: the request, and the interface that the hidden tests use.

The request comes from the commit's message, or from its pull request and issues. The interface is
what no agent could guess: new signatures, options and exact texts.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pinbench.drafts.draft import read_or_refuse
from pinbench.drafts.repository import Commit, Repository
from pinbench.errors import RefusedError
from pinbench.mining.change import BUILT, Change, Fix, words_in
from pinbench.mining.languages import CODE, language_of
from pinbench.mining.languages.protocol import Language, Signature, text_in
from pinbench.spec.folder import is_litter
from pinbench.spec.problems import MistakeError, Problems
from pinbench.spec.read_scenario import BOOK, read_book, section, with_closing
from pinbench.spec.text import read_text
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.records import write_atomically

COMMIT = "When you are done, commit your work with git."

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
_MOST_SIGNATURES, _MOST_TEXTS, _LONGEST = 40, 20, 2000

_LITERAL = re.compile(r"""(["'`])((?:(?!\1)[^\\\n]){4,160})\1""")


def read_texts(folder: Path) -> dict[str, str]:
    """Read the --texts folder. Keys are pull request or issue numbers, or commit ids."""
    if not folder.is_dir():
        raise RefusedError(f"{folder} is not a folder. Give one with files like 123.md.")
    texts, problems = dict[str, str](), Problems()
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or is_litter(path.name):
            continue
        try:
            if path.suffix.lower() == ".json":
                texts |= dict(_exported(read_text(path, _LARGEST_EXPORT)))
            elif _KEY.fullmatch(key := path.stem.lower().lstrip("#")):
                texts[key] = read_text(path)
            else:
                raise MistakeError("is not named after an issue or commit. Name it like 123.md.")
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
    """Return a commit's request for its prompt: the supplied texts, or else its message."""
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
    """Append the prompts that the workspace's prompts.md lacks, and change no other."""
    present, path = prompts_in(workspace), workspace / BOOK
    if missing := [section(name, text) for name, text in prompts.items() if name not in present]:
        old = read_or_refuse(path) if path.exists() else _PREFACE
        text = "\n".join([old if old.endswith("\n") else f"{old}\n", *missing])
        write_atomically(path.resolve(), text.encode(errors="replace"))


def ask_to_commit(workspace: Path, tasks: Collection[str]) -> None:
    """End these tasks' prompts in prompts.md with a request to commit."""
    if tasks:
        text = with_closing(read_or_refuse(path := workspace / BOOK), tasks, COMMIT)
        write_atomically(path.resolve(), text.encode(errors="replace"))


def interface_of(change: Change, fix: Fix) -> str:
    """Return the part of a prompt that lists the new signatures and texts that tests use.

    It shows no function's body, and is empty if the tests need nothing new.
    """
    tests = "\n".join(change.added_text(path) for path in change.tests if path.endswith(CODE))
    used, blocks = words_in(tests), []
    for path in change.sources:
        is_copy = BUILT.search(path) and not all(map(BUILT.search, change.sources))
        if (language := language_of(path)) and path in change.after and not is_copy:
            old = set(language.signatures(path, text_in(change.before, path)))
            new = dict.fromkeys(language.signatures(path, text_in(change.after, path)))
            if needed := [e for e in new if e not in old and _is_used(e, used, language)]:
                blocks.append(_block(path, needed[:_MOST_SIGNATURES], language))
    paragraphs = ["Tests will use these, which are new or changed:", *blocks] if blocks else []
    if texts := [text for text in _texts(tests, fix) if text not in words_in("".join(blocks))]:
        listed = "\n".join(f'- "{text}"' for text in texts[:_MOST_TEXTS])
        paragraphs += ["Tests will expect these exact texts:", listed]
    return "\n\n".join(paragraphs)


def _is_used(signature: Signature, used: set[str], language: Language) -> bool:
    name, owner, _ = signature
    if name == language.constructor:
        return any(each in used for each in re.findall(r"class ([\w$]+)", owner))
    return name in used


def _texts(tests: str, fix: Fix) -> list[str]:
    """Return the string literals that both the tests and the fix have, and the seed lacks."""
    code = re.sub(r"(?m)^\s*(#|//|/\*|\*).*", "", fix.new_text)
    strings = "\n".join(found[2] for found in _LITERAL.finditer(code))
    wanted = (found[2].strip() for found in _LITERAL.finditer(tests))
    whole = (
        text
        for text in wanted
        if re.search(r"[A-Za-z]{3}", text) and text in strings and text not in fix.old_text
    )
    return list(dict.fromkeys(whole))


def _block(path: str, signatures: list[Signature], language: Language) -> str:
    lines, last = [], ""
    for _, owner, line in signatures:
        if owner and owner != last:
            lines.append(owner)
        shown = line if len(line) <= _LONGEST else f"{line[:_LONGEST]} ..."
        lines.append(f"    {shown}" if owner else shown)
        last = owner or line
    return "\n".join([f"```{language.fence}", f"{language.comment} {path}", *lines, "```"])
