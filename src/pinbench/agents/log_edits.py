"""Reading the change to a file that the arguments of an agent's editing tool describe."""

from pinbench.agents.logs import FileChange, Patch
from pinbench.agents.stream import Event
from pinbench.spec.text import as_objects, as_text

_OLD = ("old_string", "oldString", "old_str")
_WHOLE = ("content", "file_text")
_NEW = ("new_string", "newString", "new_str", *_WHOLE, "new_source")


def as_asked(path: str, given: Event) -> FileChange:
    """Return the change that a call asks for. A file that it writes whole is taken as new."""
    patches = [
        Patch(_marked("-", edit, _OLD) + _marked("+", edit, _NEW))
        for edit in as_objects(given.get("edits")) or [given]
    ]
    is_new = any(key in given for key in _WHOLE) or any(given.get(key) == "" for key in _OLD)
    return FileChange(path, "added" if is_new else "changed", patches)


def _marked(sign: str, edit: Event, keys: tuple[str, ...]) -> list[str]:
    text = next(filter(None, (as_text(edit.get(key)) for key in keys)), "")
    lines = text.removesuffix("\n").split("\n") if text else []
    return [sign + line.removesuffix("\r") for line in lines]
