"""Gemini's API: its paths, and its requests and replies in the shape of a chat completion.

The relay checks and counts that shape, while the provider and the agent get the original bytes.
"""

import re
from typing import Any

from pydantic.alias_generators import to_camel

from pinbench.spec.text import as_object, as_objects, as_text

CALL = re.compile(
    r"/v1(?:beta|alpha)?/models/(?P<model>[A-Za-z0-9][\w.@-]*)"
    r":(?P<method>generateContent|streamGenerateContent|countTokens)",
    re.ASCII,
)
LISTING = re.compile(r"/v1(?:beta|alpha)?/models(?:/[A-Za-z0-9][\w.@-]*)?", re.ASCII)

_OFFLINE_TOOLS = ("functionDeclarations", "codeExecution", "computerUse", "fileSearch")
"""The tools that do not reach the web. New ones keep appearing, so any other is taken to."""
_STANDARD_TIERS = ("", "unspecified", "standard")

Json = dict[str, Any]


def _fields(value: object) -> Json:
    """Read an object whose keys may be in snake_case too, as the API allows."""
    return {to_camel(name): each for name, each in as_object(value).items()}


def _each(value: object) -> list[Json]:
    """Read a list of objects. The API takes a lone object for a list of one."""
    return [_fields(each) for each in ([value] if isinstance(value, dict) else as_objects(value))]


def request_as_chat(path: str, body: Json) -> Json:
    """Return what a request asks for: its model, limits, tools and messages."""
    if not (body and (call := CALL.fullmatch(path))):
        return {}
    request = _fields(body)
    settings = _fields(request.get("generationConfig"))
    level = as_text(_fields(settings.get("thinkingConfig")).get("thinkingLevel")).lower()
    tools: list[Json] = []
    for tool in _each(request.get("tools")):
        tools += [{"function": each} for each in _each(tool.pop("functionDeclarations", None))]
        tools += [{"type": name if name in _OFFLINE_TOOLS else "web_search"} for name in tool]
    return {
        "model": call["model"],
        "stream": call["method"] == "streamGenerateContent",
        # The limit covers thinking too.
        "max_tokens": settings.get("maxOutputTokens"),
        "n": settings.get("candidateCount"),
        "reasoning_effort": level if not level.endswith("unspecified") else None,
        "service_tier": _tier(request),
        "conversation": request.get("cachedContent"),
        "tools": tools,
        "system": _blocks(_fields(request.get("systemInstruction"))),
        "messages": [
            {"role": "assistant" if each.get("role") == "model" else "user"}
            | {"content": _blocks(each)}
            for each in _each(request.get("contents"))
        ],
    }


def _blocks(content: Json) -> list[Json]:
    blocks: list[Json] = []
    for part in _each(content.get("parts")):
        if "text" in part:
            blocks.append({"type": "text", "text": part["text"]})
        if "inlineData" in part or "fileData" in part:
            kind = as_text(_fields(part.get("inlineData")).get("mimeType"))
            blocks.append({"type": "image" if kind.startswith("image/") else "file"})
        if call := _fields(part.get("functionCall")):
            named = {"id": call.get("id"), "name": call.get("name"), "input": call.get("args")}
            blocks.append({"type": "tool_use", **named})
        if result := _fields(part.get("functionResponse")):
            said = as_object(result.get("response"))
            text = "\n".join(each for each in said.values() if isinstance(each, str))
            block = {"type": "tool_result", "tool_use_id": result.get("id"), "content": text}
            blocks += [block | {"is_error": "error" in said}, *_blocks(result)]
    return blocks


def _tier(part: Json) -> str | None:
    tier = as_text(part.get("serviceTier")).lower().removeprefix("service_tier_")
    return None if tier in _STANDARD_TIERS else tier


def without_web(body: Json) -> Json:
    """Remove from a request the tools by which the provider would reach the web for the agent."""
    given = body.get("tools")
    tools = [given] if isinstance(given, dict) else as_objects(given)
    kept = [{n: v for n, v in tool.items() if to_camel(n) in _OFFLINE_TOOLS} for tool in tools]
    if kept == tools:
        return body
    if any(kept):
        return body | {"tools": list(filter(None, kept))}
    return {name: v for name, v in body.items() if to_camel(name) not in ("tools", "toolConfig")}


class Replies:
    """Reads the pieces of one reply, streamed or not, as the chunks of a chat completion."""

    def __init__(self) -> None:
        self.paid_tools: list[str] = []
        """The tools that were used and have a fee of their own, besides web search."""
        self._queries: set[str] = set()
        self._has_stopped = False

    def searches(self, model: str) -> int:
        """Count the web searches that are billed: each query, but once a reply before Gemini 3."""
        is_flat = re.search(r"gemini-[12]\.", model)
        return min(1, len(self._queries)) if is_flat else len(self._queries)

    def as_chat(self, piece: Json) -> Json:
        candidates = as_objects(piece.get("candidates"))
        for grounding in (as_object(each.get("groundingMetadata")) for each in candidates):
            queries = grounding.get("webSearchQueries")
            self._queries.update(map(str, queries) if isinstance(queries, list) else ())
            if any("maps" in each for each in as_objects(grounding.get("groundingChunks"))):
                self.paid_tools = ["googleMaps"]
        is_blocked = as_object(piece.get("promptFeedback")).get("blockReason")
        self._has_stopped |= bool(is_blocked or any(c.get("finishReason") for c in candidates))
        chunk: Json = {"model": piece.get("modelVersion"), "error": piece.get("error")}
        usage = as_object(piece.get("usageMetadata"))
        if "serviceTier" in usage:
            chunk["service_tier"] = _tier(usage)
        # Earlier pieces do not yet say how much of the prompt was cached.
        if self._has_stopped:
            chunk["choices"] = [{"finish_reason": "stop"}]
            chunk["usage"] = _usage(usage) if "promptTokenCount" in usage else None
        return chunk


def _usage(usage: Json) -> Json:
    def tokens(*names: str) -> int:
        # A count of zero is left out.
        return sum(each for name in names if type(each := usage.get(f"{name}TokenCount")) is int)

    kinds = (as_objects(usage.get(f"{side}TokensDetails")) for side in ("prompt", "candidates"))
    audio = any(each.get("modality") == "AUDIO" for side in kinds for each in side)
    return {
        "prompt_tokens": tokens("prompt", "toolUsePrompt"),
        "completion_tokens": tokens("candidates", "thoughts"),
        "total_tokens": tokens("total"),
        "prompt_tokens_details": {
            "cached_tokens": tokens("cachedContent"),
            "audio_tokens": int(audio),
        },
    }
