"""`--help`, and the answers to a mistyped command."""

import re
import runpy
import shlex
import sys
from functools import cache
from pathlib import Path

import pytest
from typer.main import get_command

from pinbench.cli.main import app, main
from pinbench.graph import usage
from pinbench.graph.main import run_doit
from pinbench.graph.usage import GOALS, VARIABLES

ROOT = Path(__file__).parents[2]


@cache
def command_line():
    return get_command(app)


def commands(command=None, path=()):
    command = command or command_line()
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from commands(each, (*path, name))


@pytest.fixture
def pinbench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["pinbench", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.fixture
def doit(capsys):
    def call(*words):
        return run_doit(runpy.run_path(str(ROOT / "dodo.py")), words), *capsys.readouterr()

    return call


def helps():
    for path, command in commands():
        parent = command_line().make_context("pinbench", ["plan"]) if path else None
        context = command.context_class(command, parent, " ".join(path) or "pinbench")
        yield path, command, command.get_help(context)


def test_every_help_fits_a_terminal_and_explains_each_flag():
    for path, command, text in helps():
        assert max(map(len, text.splitlines())) <= usage.WIDTH, path
        if command.name not in GOALS:
            assert [each.name for each in command.params if not each.help] == [], path
            flags = [flag for each in command.params for flag in each.opts if flag[0] == "-"]
            assert [flag for flag in flags if flag not in text] == [], path
            assert " None" not in text, path


def test_every_example_parses():
    pattern = re.compile(r"^(?:  Example: | +)pinbench (.*)", re.MULTILINE)
    blocks = [text[text.find("Example") :] for _, _, text in helps()]
    examples = [shlex.split(line) for block in blocks for line in pattern.findall(block)]
    assert len(examples) > len(GOALS)
    for words in examples:
        command, words = command_line(), words[2:] if words[0] == "-C" else words
        while hasattr(command, "commands"):
            length = 2 if " ".join(words[:2]) in command.commands else 1
            command, words = command.commands[" ".join(words[:length])], words[length:]
        command.make_context(command.name, list(words))
        if command.name in GOALS:
            names = {word.partition("=")[0] for word in words if "=" in word}
            assert all(command.name in VARIABLES[name].goals for name in names)


@pytest.mark.parametrize("words", ["campaign --help", "campaign spend=yes -h", "help campaign"])
def test_a_tasks_help_is_the_same_everywhere_and_runs_nothing(pinbench, doit, words, tmp_path):
    code, out, err = pinbench(*words.split())
    assert (code, err, list(tmp_path.iterdir())) == (0, "", [])
    assert ("spend=yes " in out, "strict=" in out) == (True, False)
    assert doit(*words.split()) == (0, out.replace("pinbench campaign", "./doit campaign"), "")


def test_doit_lists_the_tasks_in_the_order_of_their_use(doit):
    names = [line.split()[0] for line in doit("list")[1].splitlines() if line[0] != " "]
    assert names == [*GOALS, "test", "quick", "schemas"]


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("campain", "Did you mean campaign?"),
        ("-n 2 pin chekc", "Did you mean check?"),
        ("campaign spend", "Did you mean spend=yes?"),
        ("campaign demo", "Try: pins=demo"),
        ("campaign --spend", "Write spend=yes"),
        ("plan --pins=demo", "Write pins=demo"),
        ("report --json", "summary.json"),
        ("plan frsh=yes", "Did you mean fresh=?"),
        ("plan workers=2", "Did you mean -n N?"),
    ],
)
def test_a_slip_is_refused_with_what_was_meant(pinbench, doit, words, cure):
    for program in (pinbench, doit):
        code, out, err = program(*words.split())
        assert (code, out, cure in err) == (2, "", True), err


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("mine comits", "Did you mean commits?"),
        ("pins=demo plan", "pinbench plan pins=demo"),
        ("plan -C work", "-C goes before the command"),
    ],
)
def test_a_word_out_of_place_is_told_where_to_go(pinbench, words, cure):
    code, _, err = pinbench(*words.split())
    assert (code, cure in err) == (2, True)


def test_the_next_command_in_a_message_names_the_workspace(pinbench, tmp_path):
    (tmp_path / "my work").mkdir()
    code, _, err = pinbench("-C", "my work", "export", "csv")
    assert (code, err.endswith("To make one: pinbench -C 'my work' campaign\n")) == (2, True)


def test_only_a_task_to_run_next_is_respelled():
    message = "`doit pin` and doit plan stay. Then: doit pin pins=a. Or: pinbench init w"
    assert usage.respelled(message, "p -C \\1") == message.replace(": doit", ": p -C \\1")
