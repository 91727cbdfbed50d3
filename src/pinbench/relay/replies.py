"""The scripted model's replies, in each API's own format."""

import json
from collections.abc import Iterator, Mapping

from pinbench.relay.tools import ToolUse
from pinbench.relay.wire import Json, Reply, Wire, json_reply, whole_reply
from pinbench.store.usage import Tokens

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
    }[wire]
    whole = {"model": model, **build(identity, content, tokens)}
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
