"""prompts.md: the prompts of all of a workspace's mined tasks, in one file to review and edit."""

import re
from collections.abc import Mapping

from pinbench.spec.home import Home
from pinbench.spec.part import Part
from pinbench.spec.problems import shown

BOOK = "prompts.md"

_HEADING = re.compile(r"(?im)^#[^\S\n]*task:[^\S\n]*(\S+)[^\S\n]*$")


def section(name: str, prompt: str) -> str:
    """A task's part of the file. A line of the prompt that looks like a heading is moved aside."""
    text = _HEADING.sub(lambda found: f" {found[0]}", prompt.strip("\n"))
    return f"# task: {name}\n\n{text}\n"


def read_book(workspace: Home) -> Mapping[str, str]:
    """Each task's prompt. What stands before the first heading is for the reader alone."""
    text = (workspace.text(BOOK) if workspace.has(BOOK) else None) or ""
    headings = list(_HEADING.finditer(text))
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    prompts: dict[str, str] = {}
    line, counted = 1, 0
    for heading, end in zip(headings, ends, strict=False):
        name, prompt = heading[1], text[heading.end() : end].strip("\n")
        line, counted = line + text.count("\n", counted, heading.start()), heading.start()
        if name in prompts:
            workspace.complain(BOOK, f"{shown(name)} has a prompt already. Keep one.", line)
        elif not prompt.strip():
            workspace.complain(BOOK, f"the prompt of {shown(name)} is empty. Write its text.", line)
        prompts.setdefault(name, f"{prompt}\n")
    return prompts


def booked_prompt(name: str, home: Home, spec: Part) -> str | None:
    """The prompt of a mined task of one step, unless that has a file of its own.

    A prompt lives in one place only, so that no edit can go unread.
    """
    path = spec["steps"][0]["prompt"]
    if spec["origin"].value != "mined" or len(spec["steps"].parts) != 1 or not path.ok:
        return None
    prompt = read_book(Home(home.root.parent.parent, "", home.problems)).get(name)
    if prompt is None and not home.has(path.value):
        path.complain(
            f"{BOOK} has no line `# task: {name}`, and there is no {home.prefix}{path.value}. "
            "Put the line back, or mine again to have the prompt written anew."
        )
        return ""
    if prompt is not None and home.has(path.value):
        path.complain(f"both {BOOK} and {home.prefix}{path.value} hold this prompt. Keep one.")
    return prompt
