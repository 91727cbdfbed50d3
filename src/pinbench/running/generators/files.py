"""For any harness: each file's whole text, under its name."""

from collections.abc import Mapping

from pinbench.running.generators.markdown import document, nested


def write(files: Mapping[str, str]) -> str:
    return document(section(path, text) for path, text in sorted(files.items()))


def section(path: str, text: str) -> str:
    """One file. Anything but prose goes in a fence, where `#` is not a heading."""
    if not text.strip() or "\0" in text:
        return ""
    name = path.rpartition("/")[2]
    if name.lower().endswith((".md", ".mdc", ".markdown", ".txt")) or "." not in name:
        return f"## {name}\n\n{nested(text, 2)}"
    fence = "```"
    while fence in text:
        fence += "`"
    return f"## {name}\n\n{fence}\n{text.rstrip()}\n{fence}"
