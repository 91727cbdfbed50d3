"""The control: the harness's text as plain files, of which the agent loads none by itself."""

import posixpath
import re

from pinbench.running.setup import CONTROL_FILE
from pinbench.sources.draft import File
from pinbench.sources.harness.detect import AGENTS_FOLDER, for_agents
from pinbench.sources.harness.links import only_imports
from pinbench.sources.harness.overlay import Overlay
from pinbench.sources.harness.trees import real_path, text_of, within
from pinbench.spec.part_sizes import DOCUMENTS

MANUAL = f"Read {CONTROL_FILE} before you start.\n"
_NOTES = "project-notes"


def control_files(overlay: Overlay) -> dict[str, File]:
    """Nothing, if the harness has no text."""
    files = overlay.files
    loaded = {path: sent.text for path, sent in overlay.loading.always.items() if path in files}
    skills = [item.file for item in overlay.items if item.kind == "skill" and item.in_arm]
    places = dict.fromkeys(loaded, CONTROL_FILE)
    for path, file in files.items():
        is_text = path.endswith(DOCUMENTS) or within(path, skills)
        if is_text and path not in places and file.kind != "link" and _says_something(file):
            places[path] = _free(_plain(path), set(places.values()))
    if not places:
        return {}
    links = {path: real_path(files, path) or "" for path in files if files[path].kind == "link"}
    renamed = {path: _plain(path) for path in skills} | places
    renamed |= {link: renamed[real] for link, real in links.items() if real in renamed}
    renamed = {old: new for old, new in renamed.items() if old != new}
    names = "|".join(map(re.escape, sorted(renamed, key=len, reverse=True))) or "(?!)"
    mention = re.compile(rf"(?<![\w.-])(?:{names})(?![\w-])")

    def reworded(text: str) -> str:
        return mention.sub(lambda match: renamed[match[0]], text)

    plain = {
        new: File(reworded(text_of(files[old])).encode()) if old.endswith(DOCUMENTS) else files[old]
        for old, new in places.items()
        if new != CONTROL_FILE
    }
    texts = [text.strip("\n") for text in loaded.values() if not only_imports(text)]
    listed = (item for item in overlay.items if item.summary and item.loaded == "on-demand")
    mains = {i.file if i.file in files else f"{i.file}/SKILL.md": i.summary for i in listed}
    index = [f"- {renamed.get(path, path)}: {summary}" for path, summary in mains.items()]
    texts = [reworded(text) for text in texts]
    texts += ["# Further notes", "\n".join(index)] if index else []
    return plain | {CONTROL_FILE: File("\n\n".join(texts).encode() + b"\n")}


def _says_something(file: File) -> bool:
    """A file that only imports others does not."""
    text = text_of(file)
    return not text or not only_imports(text)


def _plain(path: str) -> str:
    """A place where no agent looks."""
    while folder := AGENTS_FOLDER.search(path):
        path = (
            path[: folder.start()] + folder[0].replace(".", f"{_NOTES}/", 1) + path[folder.end() :]
        )
    return posixpath.join(posixpath.dirname(path), CONTROL_FILE) if for_agents(path) else path


def _free(path: str, taken: set[str]) -> str:
    stem, ending = posixpath.splitext(path)
    numbered = (f"{stem}-{n}{ending}" for n in range(2, len(taken) + 4))
    return next(name for name in (path, *numbered) if name not in taken | {CONTROL_FILE})
