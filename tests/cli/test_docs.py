"""The manual's links and commands, held against the files and the command line."""

import re
import runpy
import shlex
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

from pinbench.cli.main import app
from pinbench.graph.usage import GOALS, VARIABLES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = ("pinbench", ".venv/bin/pinbench", "./doit")


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub names them."""
    found = tokens(page)
    titles = [found[n + 1].content for n, each in enumerate(found) if each.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def links(page):
    inline = [child for each in tokens(page) for child in each.children or ()]
    targets = [each.attrGet("href") or each.attrGet("src") for each in inline]
    return [target for target in targets if target and "://" not in target]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


def calls(script):
    """Each call of pinbench or ./doit, up to the shell's next operator."""
    for line in script.replace("\\\n", " ").splitlines():
        if not any(program in line for program in PROGRAMS):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        commands = [[]]
        for word in lexer:
            if word and set(word) <= set(lexer.punctuation_chars):
                commands.append([])
            elif commands[-1] or not re.match(r"\w+=", word):
                commands[-1].append(word)
        yield from (words for words in commands if words and words[0] in PROGRAMS)


def calls_in(page):
    blocks = [each for each in tokens(page) if each.type == "fence" and each.info == "sh"]
    return [call for block in blocks for call in calls(block.content)]


@cache
def command_line():
    return get_command(app)


@cache
def clone_tasks():
    names = runpy.run_path(str(ROOT / "dodo.py"))
    return {"list", *(name.removeprefix("task_") for name in names if name.startswith("task_"))}


def unknown_words(call):
    program, *words = call
    command, operands, unknown = command_line(), [], []
    if program == "./doit" and words[0] not in GOALS:
        return [] if words[0] in clone_tasks() else words[:1]
    while words:
        word = words.pop(0)
        if word.startswith("-"):
            option = next((each for each in command.params if word in each.opts), None)
            if option is None:
                unknown.append(word)
            elif not option.is_flag:
                words.pop(0)
        elif hasattr(command, "commands"):
            if words and f"{word} {words[0]}" in command.commands:
                word = f"{word} {words.pop(0)}"
            if word not in command.commands:
                return [*unknown, word]
            command = command.commands[word]
        else:
            operands.append(word)
    unknown += [word for word in operands if "=" in word and word.split("=")[0] not in VARIABLES]
    if command.name in GOALS and command.name != "report":  # `report DIR` takes a folder
        unknown += [word for word in operands if "=" not in word and word not in GOALS]
    return unknown


def test_every_link_leads_to_a_file_and_one_heading():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert len(found) > len(PAGES)
    assert [(page.name, link) for page, link in found if not resolves(page, link)] == []


def test_every_page_is_linked_from_the_readme_or_the_reference():
    indexes = [ROOT / "README.md", ROOT / "docs/reference.md"]
    linked = {(page.parent / link.partition("#")[0]) for page in indexes for link in links(page)}
    assert set(PAGES[1:]) - linked == set()


def test_every_command_has_real_names_flags_and_variables():
    found = [(page.name, call) for page in PAGES for call in calls_in(page)]
    assert ("README.md", ["./doit", "campaign"]) in found
    assert [(page, call, words) for page, call in found if (words := unknown_words(call))] == []


@pytest.mark.parametrize(
    ("script", "unknown"),
    [
        ("./doit campain", "campain"),
        ("./doit pin chekc", "chekc"),
        ("./doit campaign frsh=yes -n 2  # a remark", "frsh=yes"),
        ("tar xf a && KEY=x pinbench -C w verfy", "verfy"),
        ("pinbench mine commit REPO", "commit"),
        ("pinbench run --cell a=b/c \\\n  --repeat 3", "--repeat"),
    ],
)
def test_a_mistyped_command_would_be_noticed(script, unknown):
    assert [unknown_words(call) for call in calls(script)] == [[unknown]]


def test_every_page_that_the_source_names_exists():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("src/**/*.html"), *ROOT.glob("benchmarks/*.*")]
    files += [*ROOT.glob("arms/*/*.yaml"), *ROOT.glob("pins/*.yaml"), ROOT / "outputs/README.md"]
    named = {
        (file, link)
        for file in files
        for link in re.findall(r"\bdocs/[a-z-]+\.md(?:#[\w-]+)?", file.read_text())
    }
    assert named
    assert [(file, link) for file, link in named if not resolves(PAGES[0], link)] == []
