"""Notices when the code under test changes what judges it. Python can seal nothing."""

import builtins
import json
import math
import operator
import re
import sys
import unittest.async_case
import unittest.mock
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter, is_
from types import FunctionType, ModuleType

import pytest

from pinbench_scorer.imports import ORACLE, PROJECT, TOOLS

JUDGES = {
    "pytest": "pytest",
    "_pytest": "pytest",
    "pluggy": "pytest",
    "unittest": "unittest",
    "pinbench_scorer": "the scorer",
}
"""By package. Only the suite and its plugins may replace what these define."""

HELPERS = (builtins, json, math, operator, re)
"""Tests mock these freely, so only a replacement that the project wrote counts."""

_SUITE = (f"{ORACLE}/", "/opt/suite-tools/", "/opt/dependencies/")
_code_of = attrgetter("__code__")


@dataclass(frozen=True)
class _Namespace:
    label: str
    now: Mapping[str, object]
    was: dict[str, object]


class Guards:
    """Remembers the frameworks as they are before any of the project's code has run."""

    def __init__(self) -> None:
        modules = {n: m for n, m in sys.modules.items() if n.partition(".")[0] in JUDGES}
        self._modules = modules | {module.__name__: module for module in HELPERS}
        self._namespaces = [
            _Namespace(_label(name), vars(owner), dict(vars(owner)))
            for name, module in self._modules.items()
            for owner in (module, *_classes(module))
        ]
        members = (_unwrap(value) for each in self._namespaces for value in each.was.values())
        self._functions = list({each for each in members if type(each) is FunctionType})
        self._codes = [*map(_code_of, self._functions)]

    def changed(self, all=all, len=len, map=map) -> Iterator[str]:
        """What was tampered with. The arguments keep a mocked built-in from blinding it."""
        for name, module in self._modules.items():
            if sys.modules.get(name, module) is not module:
                yield _label(name)
        for space in self._namespaces:
            now, was = space.now, space.was
            if len(now) == len(was) and all(map(is_, now.values(), was.values())):
                continue
            for key in {*now, *was}:
                old, new = was.get(key), now.get(key)
                # A new name is harmless outside the frameworks: gettext adds `_` to builtins.
                counts = key in was or space.label in JUDGES.values()
                if counts and new is not old and _is_tampering(old, new):
                    yield space.label
        if not all(map(is_, map(_code_of, self._functions), self._codes)):
            for function, code in zip(self._functions, self._codes, strict=True):
                if function.__code__ is not code:
                    yield _label(function.__module__)


def is_projects(value: object) -> bool:
    """Whether the project defines this function, class or instance."""
    return _file_of(value).startswith(f"{PROJECT}/")


def watch_skips(report: Callable[[], None]) -> None:
    """Calls `report` when the project's code makes a skip or an expected failure."""

    def watched(original: Callable[..., None]) -> Callable[..., None]:
        def initialise(self: BaseException, *given: object, **named: object) -> None:
            frame = sys._getframe(1)
            while frame.f_back and _package(frame.f_globals.get("__name__")) in JUDGES:
                frame = frame.f_back
            if frame.f_code.co_filename.startswith(f"{PROJECT}/"):
                report()
            original(self, *given, **named)

        return initialise

    for kind in (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest):
        kind.__init__ = watched(kind.__init__)


def _is_tampering(old: object, new: object) -> bool:
    if _package(getattr(_unwrap(old), "__module__", None)) not in JUDGES or not _is_code(old):
        return _is_code(new) and is_projects(new)
    file = _file_of(new)
    # pytest's own legacypath plugin replaces a method of Config as it starts.
    return not file.startswith(_SUITE) and not (file.startswith(TOOLS) and "legacypath" in file)


def _is_code(value: object) -> bool:
    return callable(_unwrap(value))


def _unwrap(value: object) -> object:
    if type(value) in (classmethod, staticmethod):
        return value.__func__
    return value.fget if type(value) is property else value


def _file_of(value: object) -> str:
    value = _unwrap(value)
    if code := getattr(value, "__code__", None):
        return str(code.co_filename)
    kind = value if isinstance(value, type) else type(value)
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def _classes(module: ModuleType) -> list[type]:
    name = module.__name__
    classes = (each for each in vars(module).values() if isinstance(each, type))
    return [each for each in classes if each.__module__ == name and _package(name) in JUDGES]


def _package(module: object) -> str:
    return f"{module}".partition(".")[0]


def _label(module: str) -> str:
    return JUDGES.get(_package(module), _package(module))
