"""Finding the sessions that agents have logged for a repository, and reading them in turn."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pinbench.agents.log_files import UNREADABLE, is_earlier_copy, records
from pinbench.agents.log_paths import absolute, with_hash, work_tree_of
from pinbench.agents.logs import EARLIEST, Draft, Head, LoggedSession, LogReader
from pinbench.agents.registry import log_readers

NOT_A_LOG = "files that hold no session of a known agent"

_SUFFIXES = (".jsonl", ".jsonl.zst")
_FIRST_LINES = 1000


class _Log(NamedTuple):
    """A file that holds a session, a copy of one, or one of its subagents."""

    agent: str
    file: Path
    size: int
    head: Head


def read_sessions(
    roots: Sequence[Path], logs: Path | None, skipped: Counter[str]
) -> Iterator[LoggedSession]:
    """Yield the sessions of a repository whose work trees are `roots`, the oldest first.

    With `logs`, they are all the sessions under that folder. Otherwise they are this user's that
    started in a work tree. `skipped` counts what was left out and is part of no session.
    """
    readers = log_readers()
    if logs is None:
        found = _own_logs(readers, skipped)
    else:
        found = _logs_among(_files(logs, skipped), readers, skipped)
    earlier: set[int] = set()
    for identity, group in _by_session(_placed(log, roots) for log in found):
        main = group[0]
        if logs is None and not work_tree_of(absolute(main.head.cwd), roots):
            continue
        session = LoggedSession(main.agent, identity, main.file, "", main.head.started)
        draft = Draft(session, earlier)
        draft.folder(main.head.cwd)
        for log in _without_copies(group):
            readers[log.agent].read(log.file, log.head, draft)
        draft.finish(roots)
        if session.events or session.calls or not (draft.repeats or main.head.may_be_blank):
            yield session
        else:
            skipped.update(session.skipped)


def _placed(log: _Log, roots: Sequence[Path]) -> _Log:
    """Name the work tree of a log that gives only a hash of its folder."""
    if log.head.cwd or not log.head.cwd_hash:
        return log
    folders = (each for root in roots for each in (str(root), os.path.realpath(root)))
    return log._replace(head=log.head._replace(cwd=with_hash(log.head.cwd_hash, folders)))


def _own_logs(readers: Mapping[str, LogReader], skipped: Counter[str]) -> Iterator[_Log]:
    for agent, reader in readers.items():
        named = (
            file
            for place in filter(os.path.exists, reader.folders())
            for file in _files(place, skipped)
            if file == place or file.name.endswith(reader.suffixes)
        )
        others: Counter[str] = Counter()
        yield from _logs_among(named, {agent: reader}, others)
        # A file with no session in it belongs to no project, but an unreadable one may be ours.
        del others[NOT_A_LOG]
        skipped.update(others)


def _files(top: Path, skipped: Counter[str]) -> Iterator[Path]:
    if os.path.isfile(top):
        yield top
        return
    for folder, folders, names in os.walk(top, onerror=lambda _: skipped.update([UNREADABLE])):
        folders[:] = sorted(set(folders) - {".git"})
        yield from (Path(folder, name) for name in sorted(names))


def _logs_among(
    files: Iterable[Path], readers: Mapping[str, LogReader], skipped: Counter[str]
) -> Iterator[_Log]:
    suffixes = tuple(suffix for reader in readers.values() for suffix in reader.suffixes)
    for file in files:
        problems: Counter[str] = Counter()
        try:
            # Opening a named pipe would wait for ever.
            if not file.is_file():
                problems[UNREADABLE] += 1
            elif found := _recognised(file, readers, problems):
                yield from found
                continue
        except OSError:
            problems[UNREADABLE] += 1
        if problems[UNREADABLE]:
            skipped.update([UNREADABLE] if file.name.endswith(suffixes) else [])
        elif file.name.endswith(_SUFFIXES):
            skipped[NOT_A_LOG] += 1


def _recognised(file: Path, readers: Mapping[str, LogReader], problems: Counter[str]) -> list[_Log]:
    for agent, reader in readers.items():
        first = (record for _, record in records(file, problems, most=_FIRST_LINES))
        if heads := reader.heads(file, first):
            size = file.stat().st_size
            return [_Log(agent, file, size, head) for head in heads]
    return []


def _by_session(found: Iterable[_Log]) -> list[tuple[str, list[_Log]]]:
    """Return each session's id and files, oldest session first. Its own longest file leads."""
    logs = sorted(found, key=lambda log: (bool(log.head.parent), -log.size))
    parents = {log.head.id: log.head.parent for log in logs if log.head.parent}
    groups: dict[tuple[str, str], list[_Log]] = {}
    for log in logs:
        line = [log.head.id]
        while (parent := parents.get(line[-1])) and parent not in line:
            line.append(parent)
        groups.setdefault((log.agent, line[-1]), []).append(log)

    def age(group: list[_Log]) -> tuple[datetime, datetime, int]:
        # A resumed session starts with its original's first record, and so at the same time.
        return group[0].head.started or EARLIEST, group[0].head.ended or EARLIEST, group[0].size

    return [(key[1], groups[key]) for key in sorted(groups, key=lambda key: age(groups[key]))]


def _without_copies(group: Sequence[_Log]) -> Iterator[_Log]:
    """Leave out each file that a longer one begins with. The draft drops other repeats."""
    longest: dict[Head, Path] = {}
    for log in group:
        first = longest.setdefault(log.head._replace(ended=None), log.file)
        if first == log.file or not is_earlier_copy(log.file, first):
            yield log
