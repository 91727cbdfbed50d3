"""Finding each part of a harness in the arm's files."""

import posixpath
from collections.abc import Iterator

from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Arm
from pinbench.spec.part import Part
from pinbench.spec.parts import SETTINGS, HarnessPart, named_hooks, named_sections
from pinbench.spec.problems import MistakeError, shown, suggest
from pinbench.spec.text import decoded
from pinbench.spec.walk import MAX_LINK_HOPS

_KINDS = ("section", "paths", "mcp", "hook")


def real_path(folder: Folder, path: str) -> str:
    """Where a path leads, with the folder's links followed."""
    path = posixpath.normpath(path)
    for _ in range(MAX_LINK_HOPS):
        names = path.split("/")
        leading = ("/".join(names[:n]) for n in range(1, len(names) + 1))
        links = (p for p in leading if p in folder.entries and folder.entries[p].kind == "link")
        if (link := next(links, None)) is None:
            break
        target = posixpath.join(posixpath.dirname(link), decoded(folder.read(link)))
        path = posixpath.normpath(target + path[len(link) :])
    return path


def file_of(arm: Arm, part: HarnessPart) -> str | None:
    """The real file that holds a section or a hook. None is the manual."""
    path = part.file or (SETTINGS if part.hook else None)
    return real_path(arm.overlay, path) if path and arm.overlay else path


def source_of(arm: Arm, part: HarnessPart) -> str | None:
    """The text that holds a section or a hook, if there is one."""
    if (path := file_of(arm, part)) is None:
        return arm.manual
    if arm.overlay is None or path not in arm.overlay.entries:
        return None
    content = arm.overlay.read(path)
    try:
        # As it is, line ends and all, so that leaving a part out changes nothing else.
        return content.decode()
    except UnicodeDecodeError:
        return decoded(content)


def paths_of(arm: Arm, part: HarnessPart) -> list[str]:
    """The arm's files that a part's patterns name."""
    from pathspec import GitIgnoreSpec

    named = GitIgnoreSpec.from_lines(part.paths)
    return [path for path in (arm.overlay.entries if arm.overlay else ()) if named.match_file(path)]


def check_parts(arm: Arm, written: Part) -> None:
    """Record each part that is not in the arm, since leaving it out would change nothing."""
    names: dict[str, int] = {}
    for place, part in zip(written, arm.spec.parts, strict=True):
        if part.name.casefold() in names:
            line = names[part.name.casefold()]
            place["name"].complain(f"{shown(part.name)} is on line {line} already. Rename one.")
        names.setdefault(part.name.casefold(), place.line)
        kinds = [kind for kind in _KINDS if getattr(part, kind)]
        if len(kinds) != 1:
            has = " and ".join(kinds) or "nothing to leave out"
            place.complain(f"this part has {has}. Give it one of: {', '.join(_KINDS)}.")
            continue
        for key, fault in _faults(arm, part):
            place[key].complain(fault)
    for place, part in zip(written, arm.spec.parts, strict=True):
        namesakes = (p for p in arm.spec.parts if p.name == part.group and p.group != part.group)
        if other := next(namesakes, None):
            place["group"].complain(f"{shown(other.name)} is a part outside it. Rename the group.")


def _faults(arm: Arm, part: HarnessPart) -> Iterator[tuple[str, str]]:
    if part.file and not (part.section or part.hook):
        yield "file", "goes only with a `section` or a `hook`. For whole files, use `paths`."
    elif part.mcp and part.mcp not in arm.spec.mcp:
        cure = suggest(part.mcp, arm.spec.mcp) or "Add it there, or remove this part."
        yield "mcp", f"{shown(part.mcp)} is not in the arm's `mcp`. {cure}"
    elif part.paths and not paths_of(arm, part):
        yield "paths", "names none of the arm's `files`. Mend it, or remove this part."
    elif wanted := part.section or part.hook:
        key, path = "section" if part.section else "hook", file_of(arm, part)
        if (text := source_of(arm, part)) is None:
            lacks = (
                f"{shown(path)} is not among the arm's `files`" if path else "there is no manual"
            )
            yield "file", f"{lacks}. Give the path in the project of the file with this {key}."
            return
        try:
            choices = list(named_sections(text) if part.section else named_hooks(text))
        except MistakeError as mistake:
            yield key, mistake.at(path)
            return
        if wanted not in choices:
            cure = suggest(wanted, choices) or "Remove this part."
            yield key, f"{path or 'the manual'} has no {key} {shown(wanted)}. {cure}"
