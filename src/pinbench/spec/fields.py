"""The base class and the field types shared by the models of hand-written files."""

import ast
import inspect
import re
import shlex
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import urlsplit

from pathspec import GitIgnoreSpec
from pydantic import BaseModel, ConfigDict, Field

from pinbench.spec.problems import shown


def _describe(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Add each field's docstring to a model's JSON Schema, as its description.

    pydantic's `use_attribute_docstrings` does this on import, which slows every command's start.
    """
    for owner in model.__mro__[: model.__mro__.index(BaseModel)]:
        definition = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    field = schema.get("properties", {}).get(name, {})
                    field.setdefault("description", inspect.cleandoc(text))


EXACT = ConfigDict(
    extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, json_schema_extra=_describe
)


class Strict(BaseModel):
    """The base class for models of hand-written files. It refuses unknown keys."""

    model_config = EXACT


@dataclass(frozen=True)
class Shape:
    """An annotation that gives a text field a format check with its own error message.

    Only the YAML reader applies the check. A model that is built in code skips it.
    """

    fault: Callable[[str], str | None]
    """The check. It returns what is wrong with a value and the fix, or None if it is valid."""
    has_words: bool = False
    """Whether one value usually has several words, so that spaces do not separate values."""


@dataclass(frozen=True)
class CommandWords:
    """An annotation for a list that holds a command line, split into words as a shell would."""


def matching(pattern: str, noun: str, fix: str, *, may_be_secret: bool = False) -> Shape:
    """Return a check that text matches `pattern`. With `may_be_secret`, errors omit the text."""

    def fault(text: str) -> str | None:
        if re.fullmatch(pattern, text, re.ASCII):
            return None
        return f"{'this' if may_be_secret else shown(text)} is not {noun}. {fix}"

    return Shape(fault)


def _path_fault(text: str) -> str | None:
    """Return why `text` is not a relative path that stays inside its folder, or None."""
    if "\\" in text or re.search(r"[\x00-\x1f]", text):
        return f"{shown(text)} has a backslash or a control character. Separate folders with /."
    if re.match(r"/|~/|[A-Za-z]:/", text):
        return f"{shown(text)} is an absolute path. Write a relative one, inside the folder."
    if ".." in text.split("/"):
        return f"{shown(text)} has `..`, and a path may not leave its folder. Keep the file inside."
    return None


def project_file_fault(text: str) -> str | None:
    """Return why pinbench cannot write a project file at this path, or None."""
    parts = PurePosixPath(text.lower()).parts
    if not parts or text.endswith("/") or ".git" in parts:
        return f"{shown(text)} cannot be a file of the project. Name one like AGENTS.md."
    return _path_fault(text)


def file_name_fault(text: str) -> str | None:
    """Return why `text` is not a plain file name without slashes or wildcards, or None."""
    if text in ("", ".", "..") or re.search(r"[/\\*?]", text):
        return f"{shown(text)} is not a plain name. Write one like dist, with no slash or wildcard."
    return None


def phrase_fault(text: str) -> str | None:
    """Return why a content check cannot search for this phrase, or None."""
    return None if text.strip() else "a blank phrase would match any text. Write its words."


def expression_fault(text: str) -> str | None:
    """Return why `text` is not a regular expression that can pick out lines, or None."""
    try:
        matches_nothing = re.search(text, "") is not None
    except (re.error, OverflowError) as error:
        return f"{shown(text)} is not a regular expression ({error}). Put \\ before a plain ( or [."
    return f"{shown(text)} matches an empty line. Make it narrower." if matches_nothing else None


def command_fault(text: str) -> str | None:
    """Return why `text` is not one command that a check can look for, or None."""
    reader = shlex.shlex(text, posix=True, punctuation_chars=True)
    reader.whitespace_split, reader.commenters = True, ""
    try:
        words = list(reader)
    except ValueError:
        return f"{shown(text)} has a quote that is not closed. Close it."
    if not words or words[0].startswith("-") or "=" in words[0]:
        return f"{shown(text)} does not start with a program. Write one like: git commit --amend"
    if any(set(word) <= set("&|;<>()") for word in words):
        return f"{shown(text)} is more than a command. List each, with no `&&`, `|` or `>`."
    return None


def pattern_fault(text: str) -> str | None:
    """Return why `text` is not a .gitignore pattern that can match a file, or None."""
    # A leading slash only anchors a pattern, and a backslash may escape these few.
    if fault := _path_fault(re.sub(r"\\[][#! ]", "_", text).lstrip("/")):
        return fault
    try:
        if any(each.include is not None for each in GitIgnoreSpec.from_lines([text]).patterns):
            return None
    except (ValueError, re.error):
        pass
    return f"{shown(text)} can match nothing. Write a .gitignore pattern, like docs/**."


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a function that says whether a path matches any of these .gitignore patterns."""
    return GitIgnoreSpec.from_lines(patterns).match_file if patterns else lambda _: False


def provider_url_fault(text: str) -> str | None:
    """Return why `text` is not a valid API address, or None. The message never repeats it.

    The address may hold a key.
    """
    if re.search(r"[?#]|^[^/]*//[^/]*@", text):
        return (
            "may not hold credentials, a query or a fragment, as it is stored with the results. "
            "Keep the key in the variable that `key_variable` names."
        )
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\\]", text):
        return "is not an http(s) address. Write one like https://models.example.com."
    return None


def git_url_fault(text: str) -> str | None:
    """Return why `text` is not a usable git address, or None. The message never repeats it.

    The address may hold a key.
    """
    if re.match(r"https?://[^/]*@|\w+://[^/@]*:[^/]*@", text, re.IGNORECASE):
        return "may not hold credentials, as it is stored in the lock. Use git's own credentials."
    if not text or re.search(r"^-|^[\w+.-]+::|://-|[\\\x00-\x1f]", text):
        return "is not a repository. Write its address, or a path with / between folders."
    return None


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
_VARIABLE_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]*$"

Name = Annotated[
    str,
    Field(pattern=NAME_PATTERN, max_length=64),
    matching(NAME_PATTERN, "a name", "Use letters, digits and, after the first, `.`, `_` and `-`."),
]
"""An identifier that is safe to use as a folder name and inside a doit task's name."""

Inside = Annotated[str, Field(min_length=1), Shape(_path_fault)]
"""A relative path that stays inside the folder that it starts from."""

Pattern = Annotated[str, Shape(pattern_fault)]
"""A .gitignore-style pattern that selects files of the project."""

Argv = Annotated[list[str], Field(min_length=1), CommandWords()]
"""A program and its arguments, run without a shell."""

Variable = Annotated[
    str,
    Field(pattern=_VARIABLE_PATTERN),
    matching(
        _VARIABLE_PATTERN,
        "the name of a variable",
        "Write one like MY_SETTING, with no `$`.",
        may_be_secret=True,
    ),
]
StepNumber = Annotated[int, Field(ge=1, le=99)]
Steps = Annotated[list[StepNumber], Field(min_length=1)]
