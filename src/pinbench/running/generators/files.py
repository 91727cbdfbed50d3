"""For any harness: each file's whole text, under its name."""

from collections import Counter
from collections.abc import Mapping
from posixpath import basename

from pinbench.running.generators.markdown import document, fenced, heading, nested


def write(files: Mapping[str, str]) -> str:
    texts = {path: text for path, text in files.items() if text.strip() and "\0" not in text}
    uses = Counter(map(basename, texts))
    blocks = []
    for path, text in sorted(texts.items()):
        name = basename(path)
        # The top folder is the harness's own, which the control does not have.
        title = name if uses[name] == 1 else path.split("/", 1)[-1]
        is_prose = name.lower().endswith((".md", ".mdc", ".markdown", ".txt")) or "." not in name
        blocks += [heading(2, title), nested(text, 2) if is_prose else fenced(text)]
    return document(blocks)
