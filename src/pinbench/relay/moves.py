"""The moves of the scripted model, as calls of an agent's own tools and in each API's format."""

import base64
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from pinbench.relay.policy import Dialect
from pinbench.relay.wire import Json, Reply, Wire, json_reply, whole_reply
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.scenario import Move, ToolCall
from pinbench.spec.text import as_object
from pinbench.store.usage import Tokens


@dataclass(frozen=True)
class Write:
    """The scripted move that writes exactly these bytes to a file of the project."""

    path: str
    content: bytes
    executable: bool = False


Heard = Callable[[str], bool]
"""Whether a text has been in a request so far, apart from spacing and line numbers."""

Script = Callable[[Heard], Iterator[Move | Write]]
"""One step's moves, each drawn when a request needs it. A `write` comes as its files' `Write`s."""

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
"""mini-swe-agent ends when a command prints this line. The rest is its final message."""

_PIECE = 48_000
"""The most bytes of a file that one command writes, since Linux limits an argument to 128 KiB."""
_CODEX_WAIT_MS = 30_000
_SCHEMAS = ("input_schema", "parameters", "parametersJsonSchema")

# Editing tools trim the ends of lines, and have their own ideas about control characters.
_ALTERED = re.compile(r"[^\S\n]$|[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]", re.MULTILINE)
_PLAIN_PATH = re.compile(r"[\w./@+-]+", re.ASCII)


@dataclass(frozen=True)
class ToolUse:
    """One tool call in a reply of the scripted model."""

    name: str
    input: Json | str
    """The arguments, or plain text for a tool that takes no JSON, such as Codex's apply_patch."""
    purpose: str
    """How to describe the call if it fails. Empty if it may fail."""
    namespace: str | None = None


Turn = str | list[ToolUse]
"""One reply: a final message, or tool calls."""


class NoToolError(Exception):
    """The agent offers no tool that could make a move."""


@dataclass(frozen=True)
class Toolbox:
    """The tools that one request offers, with which scripted moves are turned into tool calls."""

    tools: Mapping[str, Json]
    submits: bool
    """Whether a final message has to be submitted by a command."""
    dialect: Dialect

    def turns(self, move: Move | Write) -> list[Turn]:
        """Return the replies that carry out a move. Only a large file takes more than one."""
        match move:
            case Move(say=str(text)) if self.submits and self._shell:
                return [[self._run(f"echo {SUBMIT}; printf %s {shlex.quote(text)}", "submit")]]
            case Move(say=str(text)):
                return [text]
            case Move(run=str(command), may_fail=may_fail):
                return [[self._run(command, "" if may_fail else f"run {command}")]]
            case Move(read=str(path)) if tool := self._first(self.dialect.read_tools):
                return [[ToolUse(tool[0], {tool[1]: _absolute(path)}, f"read {path}")]]
            case Move(read=str(path)):
                return [[self._run(f"cat {shlex.quote(_absolute(path))}", f"read {path}")]]
            case Move(skill=str(name)) if tool := self._first(self.dialect.skill_tools):
                return [[ToolUse(tool[0], {tool[1]: name}, f"skill {name}")]]
            case Move(skill=str(name)):
                folders = self.dialect.skill_folders
                files = [_absolute(f"{folder}/{name}/SKILL.md") for folder in folders]
                command = " 2>/dev/null || ".join(f"cat {shlex.quote(file)}" for file in files)
                return [[self._run(command, f"skill {name}")]]
            case Move(call=ToolCall() as call):
                return [[self._call(call)]]
            case Write():
                return list(self._write(move))
        return []  # A stall or a failure needs no tool.

    def wait(self, session: int, purpose: str) -> Turn:
        """Return the tool call that waits longer for a command that Codex left running."""
        arguments = {"session_id": session, "chars": "", "yield_time_ms": _CODEX_WAIT_MS}
        return [ToolUse("write_stdin", arguments, purpose)]

    @property
    def _shell(self) -> tuple[str, str] | None:
        return self._first(self.dialect.shell_tools)

    def _first(self, known: tuple[tuple[str, str], ...]) -> tuple[str, str] | None:
        return next((tool for tool in known if tool[0] in self.tools), None)

    def _run(self, command: str, purpose: str) -> ToolUse:
        if self._shell is None:
            raise NoToolError(purpose or f"run {command}")
        name, argument = self._shell
        waiting = {"yield_time_ms": _CODEX_WAIT_MS} if name == "exec_command" else {}
        # Some agents want a description of each command too.
        schemas = (as_object(self.tools[name].get(key)) for key in _SCHEMAS)
        wanted = any("description" in (schema.get("required") or ()) for schema in schemas)
        described = {"description": "A scripted command"} if wanted else {}
        return ToolUse(name, {argument: command, **waiting, **described}, purpose)

    def _call(self, move: ToolCall) -> ToolUse:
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
    """Return the file's content as text, if an editing tool would write it unchanged."""
    if move.executable or len(move.content) > _PIECE or not _PLAIN_PATH.fullmatch(move.path):
        return None
    try:
        text = move.content.decode()
    except UnicodeDecodeError:
        return None
    return None if _ALTERED.search(text) else text


Content = str | Mapping[str, ToolUse]
"""A final message, or tool calls by their ids."""

_REASONING_TOKENS = 20


def render(
    wire: Wire, identity: str, model: str, content: Content, tokens: Tokens, *, stream: bool
) -> Reply:
    build, events = {
        "messages": (_message, _message_events),
        "responses": (_response, _response_events),
        "chat": (_completion, _completion_events),
        "gemini": (_generation, _generation_events),
    }[wire]
    whole = {
        "modelVersion" if wire == "gemini" else "model": model,
        **build(identity, content, tokens),
    }
    if not stream:
        return json_reply(whole)
    pieces = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events(whole)
    ]
    if wire == "chat":
        pieces.append("data: [DONE]\n\n")
    return whole_reply(200, [("Content-Type", "text/event-stream")], [p.encode() for p in pieces])


def _message(identity: str, content: Content, tokens: Tokens) -> Json:
    if isinstance(content, str):
        blocks: list[Json] = [{"type": "text", "text": content}]
    else:
        blocks = [
            {"type": "tool_use", "id": call, "name": use.name, "input": use.input}
            for call, use in content.items()
        ]
    return {
        "id": f"msg_{identity}",
        "type": "message",
        "role": "assistant",
        "content": blocks,
        "stop_reason": "end_turn" if isinstance(content, str) else "tool_use",
        "stop_sequence": None,
        "usage": {
            "input_tokens": tokens.input,
            "cache_creation_input_tokens": tokens.cache_write,
            "cache_read_input_tokens": tokens.cache_read,
            "output_tokens": tokens.output,
        },
    }


def _message_events(whole: Json) -> Iterator[Json]:
    usage = whole["usage"]
    opening: Json = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": whole | opening}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _response(identity: str, content: Content, tokens: Tokens) -> Json:
    if isinstance(content, str):
        text = {"type": "output_text", "text": content, "annotations": []}
        items: list[Json] = [
            {"id": f"msg_{identity}", "type": "message", "role": "assistant", "content": [text]}
        ]
    else:
        items = [_response_call(call, use) for call, use in content.items()]
    return {
        "id": f"resp_{identity}",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "output": [item | {"status": "completed"} for item in items],
        "usage": {
            "input_tokens": tokens.total - tokens.output,
            "input_tokens_details": {"cached_tokens": tokens.cache_read},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": _REASONING_TOKENS},
            "total_tokens": tokens.total,
        },
    }


def _response_call(call: str, use: ToolUse) -> Json:
    item = {"call_id": call, "name": use.name}
    if use.namespace:
        item["namespace"] = use.namespace
    if isinstance(use.input, str):
        return item | {"id": f"ctc_{call}", "type": "custom_tool_call", "input": use.input}
    return item | {"id": f"fc_{call}", "type": "function_call", "arguments": json.dumps(use.input)}


def _response_events(whole: Json) -> Iterator[Json]:
    opening: Json = whole | {"status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": opening}]
    for index, item in enumerate(whole["output"]):
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def _completion(identity: str, content: Content, tokens: Tokens) -> Json:
    message: Json = {"role": "assistant", "content": content if isinstance(content, str) else None}
    if not isinstance(content, str):
        message["tool_calls"] = [
            {
                "id": call,
                "type": "function",
                "function": {"name": use.name, "arguments": json.dumps(use.input)},
            }
            for call, use in content.items()
        ]
    reason = "stop" if isinstance(content, str) else "tool_calls"
    return {
        "id": f"chatcmpl-{identity}",
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": tokens.total - tokens.output,
            "prompt_tokens_details": {"cached_tokens": tokens.cache_read},
            "completion_tokens": tokens.output,
            "completion_tokens_details": {"reasoning_tokens": _REASONING_TOKENS},
            "total_tokens": tokens.total,
        },
    }


def _completion_events(whole: Json) -> Iterator[Json]:
    (choice,) = whole["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": n, **call} for n, call in enumerate(delta["tool_calls"])]
    chunk = whole | {"object": "chat.completion.chunk", "usage": None}
    yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield chunk | {"choices": [], "usage": whole["usage"]}


def _generation(identity: str, content: Content, tokens: Tokens) -> Json:
    if isinstance(content, str):
        parts: list[Json] = [{"text": content}]
    else:
        parts = [
            {"functionCall": {"id": call, "name": use.name, "args": use.input}}
            for call, use in content.items()
        ]
    return {
        "responseId": identity,
        "candidates": [
            {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
        ],
        "usageMetadata": {
            "promptTokenCount": tokens.total - tokens.output,
            "cachedContentTokenCount": tokens.cache_read,
            "candidatesTokenCount": tokens.output - _REASONING_TOKENS,
            "thoughtsTokenCount": _REASONING_TOKENS,
            "totalTokenCount": tokens.total,
        },
    }


def _generation_events(whole: Json) -> Iterator[Json]:
    (candidate,) = whole["candidates"]
    sent = whole["usageMetadata"]["promptTokenCount"]
    opening = {"content": candidate["content"], "index": 0}
    usage = {"promptTokenCount": sent, "totalTokenCount": sent}
    yield whole | {"candidates": [opening], "usageMetadata": usage}
    yield whole | {
        "candidates": [candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}]
    }
