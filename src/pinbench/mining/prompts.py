"""A mined task's request, from its commit's message or its issues, and the file of prompts."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from pinbench.drafts.draft import read_or_refuse
from pinbench.drafts.repository import Commit, Repository
from pinbench.drafts.written import Written
from pinbench.errors import RefusedError
from pinbench.spec.folder import is_litter
from pinbench.spec.problems import MistakeError, Problems
from pinbench.spec.read_scenario import BOOK, read_book, section, with_closing
from pinbench.spec.scenario import prompt_hash
from pinbench.spec.text import read_text
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.records import write_atomically

COMMIT = "When you are done, commit your work with git."

_PREFACE = """\
The agent is given the text below each `# task:` line, and nothing above the first.
Edit it freely, then run `pinbench pin`. Mining again only adds the tasks that are missing.
"""
_TRAILER = re.compile(
    r"(?im)^([a-z]+(-[a-z]+)*-(by|id|session)|cc|github-issue):\s.*$"
    r"|^.{0,4}Generated with \[.*$|^-{5,}$"
)
_MERGE = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag|commit) ")
_ISSUE = r"(?:(?:[\w.-]+/[\w.-]+)?#\d+|https?://(?=\S*/(?:issues|pull)/\d)[^\s,]++)"
_POINTER = re.compile(
    rf"(?im)^(?:refs?|see|close[sd]?|fix(?:e[sd])?|resolve[sd]?):?(?:[ ,]+{_ISSUE})+[ .]*$"
)
_MERGED = re.compile(r"(?m)^Merge pull request #\d+ from \S+ *$")
_KEY = re.compile(r"[0-9]+|[0-9a-f]{7,64}")
_LARGEST_EXPORT = 64 << 20
_CODE = re.compile(
    r"(?m)^ {0,3}(?P<fence>`{3,}|~{3,})[^`\n]*\n(?s:.*?)(?:^ {0,3}(?P=fence)[`~]* *$|\Z)"
    r"|(?<=\n\n)(?:(?: {4}|\t).*(?:\n(?= {4}|\t))?)+"
    r"|(?<!`)(?P<ticks>`++)(?:(?!\n\s*\n)(?s:.))+?(?<!`)(?P=ticks)(?!`)"
    r"|(?P<comment><!--(?s:.*?)-->)"
)
"""A fenced block, an indented block or a span of Markdown, or else a comment that hides them."""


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
    text, restore = code_set_aside("\n\n".join(parts))
    # The number would lead an agent with a network to the answer.
    text = re.sub(r"(?m) *\(#\d+\)$", "", _TRAILER.sub("", text))
    if not supplied:
        text = _MERGED.sub("", _POINTER.sub("", text))
    return restore(re.sub(r"\n\s*\n", "\n\n", text).strip())


def code_set_aside(markdown: str) -> tuple[str, Callable[[str], str]]:
    """Return Markdown with no comments and a mark for each piece of code, and the way back."""
    pieces: list[str] = []

    def mark(found: re.Match[str]) -> str:
        pieces.append(found[0])
        return "" if found["comment"] else f"\0{len(pieces) - 1}\0"

    def restore(text: str) -> str:
        return re.sub(r"\0(\d+)\0", lambda found: pieces[int(found[1])], text)

    return _CODE.sub(mark, markdown.replace("\0", "")), restore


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
        for name in prompts.keys() - present:
            Written(workspace, f"prompts/{name}").add(_fingerprint(prompts[name]))
        write_atomically(path.resolve(), text.encode(errors="replace"))


def is_as_mined(workspace: Path, task: str, prompt: str) -> bool:
    """Whether a prompt is one that mining wrote, and that nobody has edited."""
    return _fingerprint(prompt) in Written(workspace, f"prompts/{task}").fingerprints


def _fingerprint(prompt: str) -> str:
    return prompt_hash(prompt.replace(COMMIT, ""))


def ask_to_commit(workspace: Path, tasks: Collection[str]) -> None:
    """End these tasks' prompts in prompts.md with a request to commit."""
    if tasks:
        text = with_closing(read_or_refuse(path := workspace / BOOK), tasks, COMMIT)
        write_atomically(path.resolve(), text.encode(errors="replace"))
