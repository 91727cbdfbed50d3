"""Reading a campaign's arms, checking them against each other, and finding their parts' files."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from pathspec import GitIgnoreSpec

from pinbench.spec.arm import SETTINGS, ArmSpec, HarnessPart, named_hooks, named_sections
from pinbench.spec.consistency import check_arm, check_distinct
from pinbench.spec.folder import MAX_LINK_HOPS, Folder
from pinbench.spec.loaded import Arm
from pinbench.spec.outline import outline_of
from pinbench.spec.problems import Located, MistakeError, shown, suggest
from pinbench.spec.text import decoded
from pinbench.spec.workspace_files import WorkspaceFiles, check_command, check_script

_KINDS = ("section", "paths", "mcp", "hook")


def read_arms(
    listed: Located, folder_of: Callable[[Located], WorkspaceFiles | None], *, compared: bool = True
) -> dict[str, Arm]:
    """Read the listed arms and the harnesses of their controls, and record their problems."""
    arms: dict[str, Arm] = {}
    documents: dict[str, Located] = {}

    def read(name: Located) -> Located:
        if name.value not in documents and (home := folder_of(name)):
            documents[name.value] = home.document("arm.yaml", ArmSpec)
            if arm := _read_arm(name.value, home, documents[name.value]):
                arms[name.value] = arm
        return documents.setdefault(name.value, Located(name.problems, name.file))

    specs = {name.value: read(name) for name in listed.readable()}
    baselines = [name for name, spec in specs.items() if spec["role"].value == "baseline"]
    if len(baselines) > 1:
        listed.complain(f"{' and '.join(baselines)} each have `role: baseline`. List only one.")
    elif compared and not baselines and listed.ok and all(s["role"].ok for s in specs.values()):
        listed.complain("no arm has `role: baseline`. List one to compare the others with.")

    for spec in specs.values():
        if spec["role"].value == "control" and spec["controls"].value:
            _check_controlled(spec, read(spec["controls"]))
    return arms


def second_baseline(wanted: Located, listed: Located, arms: dict[str, Arm]) -> dict[str, Arm]:
    """Return a copy of the baseline arm under a new name, if the campaign asks for one."""
    first = next((arm for arm in arms.values() if arm.spec.role == "baseline"), None)
    if not wanted.value or first is None:
        return {}
    name = f"{first.name[:58]}-again"
    if name.casefold() in map(str.casefold, [*arms, *(each.value for each in listed.readable())]):
        wanted.complain(
            f"would add the arm {shown(name)}, but that name is taken. Rename that arm."
        )
    return {name: replace(first, name=name, copy_of=first.name)}


def _read_arm(name: str, home: WorkspaceFiles, spec: Located) -> Arm | None:
    check_arm(spec)
    manual = spec["manual"].value and home.text(spec["manual"].value, spec["manual"])
    files = home.folder(".")
    check_command(spec["setup"], "/opt/arm", home, ".")
    overlay = _overlay(spec["files"], home) if spec["files"].value and files else None
    if not spec.ok or files is None or (spec["files"].value and overlay is None):
        return None
    arm = Arm(name, spec.value, manual, files.without("arm.yaml"), overlay=overlay)
    _check_parts(arm, spec["parts"])
    return arm


def _overlay(named: Located, home: WorkspaceFiles) -> Folder | None:
    overlay = home.folder(named.value, named)
    if overlay and overlay.root == home.root:
        named.complain("would show the agent arm.yaml. Use a folder inside the arm's, like files.")
        return None
    if overlay:
        for path in _named_by_hooks(overlay):
            check_script(home, f"{named.value}/{path}", named)
    return overlay


def _named_by_hooks(overlay: Folder) -> list[str]:
    """Return the arm's files that its hooks mention, so that they can be checked as scripts.

    An agent carries on when a hook fails, so a broken script would look like a useless harness.
    """
    if (path := real_path(overlay, SETTINGS)) not in overlay.entries:
        return []
    try:
        hooks = str(named_hooks(decoded(overlay.read(path))))
    except MistakeError:
        return []
    words = {f"/{word}" for word in re.findall(r"[\w./-]+", hooks)}
    files = (
        path for path, entry in overlay.entries.items() if entry.kind in ("file", "executable")
    )
    return [path for path in files if any(word.endswith(f"/{path}") for word in words)]


def _check_controlled(control: Located, harness: Located) -> None:
    controls = control["controls"]
    name, role = shown(controls.value), harness["role"]
    if role.ok and role.value != "harness":
        controls.complain(f"{name} is a {role.value}. Name an arm that has `role: harness`.")
    elif role.ok and harness["information"].value == [] and not control["files"].given:
        controls.complain(
            f"{name} has no `information`, so this control would get nothing. "
            f"Add patterns for its files to {harness.file}."
        )


def check_parts_named(checks: Located, arms: Mapping[str, Arm], listed: Located) -> None:
    """Record a problem for each check whose `part` is in none of a campaign's arms."""
    if not listed.ok or not arms.keys() >= set(listed.value):
        return
    known = [part.name for arm in arms.values() for part in arm.spec.parts]
    for part in (check["part"] for check in checks.readable()):
        if part.value and part.value not in known:
            add = (
                f"Add it to an arm.yaml, as in parts: [{{name: {part.value}, section: A heading}}]"
            )
            fix = suggest(part.value, known) if known else add
            part.complain(f"no arm has a part {shown(part.value)}. {fix}")


def real_path(folder: Folder, path: str) -> str:
    """Resolve a path within a hashed folder, following the folder's own links."""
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
    """Return the path of the file with a part's section or hook. None is the instruction file."""
    path = part.file or (SETTINGS if part.hook else None)
    return real_path(arm.overlay, path) if path and arm.overlay else path


def source_of(arm: Arm, part: HarnessPart) -> str | None:
    """Return the text of the file with a part's section or hook, or None if it is missing."""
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
    """Return the paths of the arm's files that match a part's `paths` patterns."""
    named = GitIgnoreSpec.from_lines(part.paths)
    return [path for path in (arm.overlay.entries if arm.overlay else ()) if named.match_file(path)]


def _check_parts(arm: Arm, written: Located) -> None:
    """Record a problem for each declared part that is malformed or is not found in the arm."""
    check_distinct(place["name"] for place in written)
    for place, part in zip(written, arm.spec.parts, strict=True):
        kinds = [kind for kind in _KINDS if getattr(part, kind)]
        if len(kinds) != 1:
            has = " and ".join(kinds) or "nothing to leave out"
            place.complain(f"this part has {has}. Give it one of: {', '.join(_KINDS)}.")
            continue
        names = [each.name for each in arm.spec.parts]
        for name in (name for name in place["needs"] if name.value not in names):
            name.complain(f"there is no part {shown(name.value)}. {suggest(name.value, names)}")
        for key, problem in _part_problems(arm, part):
            place[key].complain(problem)
    for place, part in zip(written, arm.spec.parts, strict=True):
        namesakes = (p for p in arm.spec.parts if p.name == part.group and p.group != part.group)
        if other := next(namesakes, None):
            place["group"].complain(
                f"the group is named after {shown(other.name)}, a part outside it. Rename it."
            )


def _part_problems(arm: Arm, part: HarnessPart) -> Iterator[tuple[str, str]]:
    if part.file and not (part.section or part.hook):
        yield "file", "goes only with a `section` or a `hook`. For whole files, use `paths`."
    elif not part.section and (part.items or not part.subsections):
        yield "items" if part.items else "subsections", "goes only with a `section`. Remove it."
    elif part.mcp and part.mcp not in arm.spec.mcp:
        fix = suggest(part.mcp, arm.spec.mcp) or "Add it there, or remove this part."
        yield "mcp", f"{shown(part.mcp)} is not in the arm's `mcp`. {fix}"
    elif part.paths and not paths_of(arm, part):
        yield "paths", "names none of the arm's `files`. Fix the patterns, or remove this part."
    elif wanted := part.section or part.hook:
        key, path = "section" if part.section else "hook", file_of(arm, part)
        if (text := source_of(arm, part)) is None:
            lacks = (
                f"{shown(path)} is not among the arm's `files`"
                if path
                else "the arm has no `manual`"
            )
            yield "file", f"{lacks}. Give the path in the project of the file with this {key}."
            return
        try:
            choices = list(named_sections(text) if part.section else named_hooks(text))
        except MistakeError as mistake:
            yield key, mistake.at(path)
            return
        if wanted not in choices:
            fix = suggest(wanted, choices) or "Remove this part."
            yield key, f"{path or 'the instruction file'} has no {key} {shown(wanted)}. {fix}"
        elif part.section and not part.is_whole_section:
            try:
                if not outline_of(text).blocks_of(part):
                    yield "subsections", f"{shown(wanted)} has no text of its own. Remove this key."
            except MistakeError as mistake:
                yield "items", str(mistake)
