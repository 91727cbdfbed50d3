"""Each move, in the tools that the asking agent offers."""

import base64
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pinbench.relay.moves import Call, Read, Run, Say, Skill, Write
from pinbench.relay.wire import Json, as_object
from pinbench.sandbox.protocol import WORKSPACE

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
"""mini-swe-agent ends when a command prints this line. The rest is its final message."""

_SHELLS = {"Bash": "command", "exec_command": "cmd", "bash": "command"}
_SKILL_FOLDERS = (".agents/skills", ".codex/skills", ".claude/skills")
_PIECE = 48_000
"""Bytes of a file in one command, since Linux limits an argument to 128 KiB."""
_CODEX_WAIT_MS = 30_000

# Editing tools trim the ends of lines, and have their own ideas about control characters.
_ALTERED = re.compile(r"[^\S\n]$|[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]", re.MULTILINE)
_PLAIN_PATH = re.compile(r"[\w./@+-]+", re.ASCII)


@dataclass(frozen=True)
class ToolUse:
    """One tool call."""

    name: str
    input: Json | str
    """Text for a tool that takes no JSON, as Codex's apply_patch."""
    purpose: str
    """What to call it if it fails."""
    namespace: str | None = None


Turn = str | list[ToolUse]
"""One reply: a final message, or tool calls."""


class NoToolError(Exception):
    """The agent offers no tool that could make a move."""


@dataclass(frozen=True)
class Toolbox:
    """What one request offers."""

    tools: Mapping[str, Json]
    submits: bool
    """Whether a final message has to be submitted by a command."""

    def turns(self, move: Read | Write | Run | Skill | Call | Say) -> list[Turn]:
        """The replies that make a move. Only a large file takes more than one."""
        match move:
            case Say(text) if self.submits and self._shell:
                return [[self._run(f"echo {SUBMIT}; printf %s {shlex.quote(text)}", "submit")]]
            case Say(text):
                return [text]
            case Run(command, may_fail):
                return [[self._run(command, "" if may_fail else f"run {command}")]]
            case Read(path) if "Read" in self.tools:
                return [[ToolUse("Read", {"file_path": _absolute(path)}, f"read {path}")]]
            case Read(path):
                return [[self._run(f"cat {shlex.quote(_absolute(path))}", f"read {path}")]]
            case Skill(name) if "Skill" in self.tools:
                return [[ToolUse("Skill", {"skill": name}, f"skill {name}")]]
            case Skill(name):
                files = [_absolute(f"{folder}/{name}/SKILL.md") for folder in _SKILL_FOLDERS]
                command = " 2>/dev/null || ".join(f"cat {shlex.quote(file)}" for file in files)
                return [[self._run(command, f"skill {name}")]]
            case Call():
                return [[self._call(move)]]
            case Write():
                return list(self._write(move))

    def wait(self, session: int, purpose: str) -> Turn:
        """Go on waiting for a command that Codex left running."""
        arguments = {"session_id": session, "chars": "", "yield_time_ms": _CODEX_WAIT_MS}
        return [ToolUse("write_stdin", arguments, purpose)]

    @property
    def _shell(self) -> str | None:
        return next((name for name in _SHELLS if name in self.tools), None)

    def _run(self, command: str, purpose: str) -> ToolUse:
        if self._shell is None:
            raise NoToolError(purpose or f"run {command}")
        waiting = {"yield_time_ms": _CODEX_WAIT_MS} if self._shell == "exec_command" else {}
        return ToolUse(self._shell, {_SHELLS[self._shell]: command, **waiting}, purpose)

    def _call(self, move: Call) -> ToolUse:
        purpose, arguments = f"call {move.name}", dict(move.input)
        namespace, _, name = move.name.rpartition("__")
        if move.name not in self.tools and namespace and "exec_command" in self.tools:
            return ToolUse(name, arguments, purpose, namespace)
        # Claude Code has tools that it does not list. mini-swe-agent drops a call that it lacks.
        if move.name not in self.tools and (self.submits or not self.tools):
            raise NoToolError(purpose)
        if "format" in as_object(self.tools.get(move.name)):
            return ToolUse(move.name, str(arguments.get("input", "")), purpose)
        return ToolUse(move.name, arguments, purpose)

    def _write(self, move: Write) -> Iterator[Turn]:
        path, purpose = _absolute(move.path), f"write {move.path}"
        quoted, text = shlex.quote(path), _plain_text(move)
        if text and "Write" in self.tools:
            # Write refuses a file that was not read first, and keeps an old file's mode.
            if self._shell:
                first = self._run(f"rm -f {quoted}", purpose)
            else:
                first = ToolUse("Read", {"file_path": path}, "")
            yield [first, ToolUse("Write", {"file_path": path, "content": text}, purpose)]
        elif text and text.endswith("\n") and "apply_patch" in self.tools:
            added = "".join(f"+{line}\n" for line in text[:-1].split("\n"))
            patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
            # Codex allows no `rm -f`, and a patch replaces a file but keeps its mode.
            mode = self._run(f"test ! -x {quoted} || chmod 644 {quoted}", purpose)
            yield [mode, ToolUse("apply_patch", patch, purpose)]
        else:
            folder, bits = shlex.quote(posixpath.dirname(path)), 755 if move.executable else 644
            for offset in range(0, len(move.content) or 1, _PIECE):
                piece = base64.b64encode(move.content[offset : offset + _PIECE]).decode()
                decode = f"printf %s '{piece}' | base64 -d"
                create = f"mkdir -p {folder} && {decode} > {quoted} && chmod {bits} {quoted}"
                yield [self._run(f"{decode} >> {quoted}" if offset else create, purpose)]


def _absolute(path: str) -> str:
    # Claude Code's shell stays where the last command left it.
    return posixpath.join(WORKSPACE, path)


def _plain_text(move: Write) -> str | None:
    """The content, if an editing tool can be trusted to write it unchanged."""
    if move.executable or len(move.content) > _PIECE or not _PLAIN_PATH.fullmatch(move.path):
        return None
    try:
        text = move.content.decode()
    except UnicodeDecodeError:
        return None
    return None if _ALTERED.search(text) else text
