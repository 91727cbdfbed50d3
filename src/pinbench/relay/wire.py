"""What the model APIs have in common on the wire, and lenient reading of their JSON."""

import json
import re
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pinbench.relay import gemini
from pinbench.spec.campaign import Api

BODY_LIMIT = 64 * 2**20
"""The most bytes in a request, and in one event or unstreamed reply that is counted."""
HEADER_LIMIT = 64 * 2**10

Json = dict[str, Any]
Wire = Literal["messages", "responses", "chat", "gemini"]
Headers = Sequence[tuple[str, str]]

_BILLED: Mapping[Api, Mapping[str, Wire]] = {
    "anthropic": {"/v1/messages": "messages"},
    "openai": {
        "/v1/responses": "responses",
        "/v1/responses/compact": "responses",
        "/v1/chat/completions": "chat",
    },
}
_COUNT_TOKENS = "/v1/messages/count_tokens"
_MODELS = re.compile(r"/v1/models(/[A-Za-z0-9][\w.:@-]*)*", re.ASCII)

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_GOOGLE_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


@dataclass(frozen=True)
class Request:
    """An HTTP request from an agent to its model."""

    method: str
    path: str
    query: str
    headers: Headers
    body: bytes
    """The body as it was sent, compressed or not."""


@dataclass(frozen=True)
class Reply:
    """An HTTP reply whose body may still be arriving."""

    status: int
    headers: Headers
    body: AsyncIterator[bytes]


class BrokenError(Exception):
    """A call got no answer, or only part of one. The message may be shown to the agent."""

    def __init__(self, message: str, *, maybe_billed: bool = True) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed


class Decoder:
    """Decompresses an HTTP body piece by piece. `failed` says that it could not."""

    def __init__(self, headers: Headers) -> None:
        encoding = header(headers, "content-encoding").strip().lower()
        compressed = encoding in ("gzip", "x-gzip", "deflate")
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None
        self.failed = not compressed and encoding not in ("", "identity")

    def feed(self, chunk: bytes) -> bytes:
        if self._zlib and not self.failed:
            try:
                chunk = self._zlib.decompress(chunk, BODY_LIMIT)
                self.failed = bool(self._zlib.unconsumed_tail)
            except zlib.error:
                self.failed = True
        return b"" if self.failed else chunk


def is_forwarded(api: Api, method: str, path: str) -> bool:
    """Whether a call belongs to the model API, and not to files, batches or the account."""
    if method == "POST":
        return bool(billed_wire(api, path)) or counts_tokens(api, path)
    listing = gemini.LISTING if api == "gemini" else _MODELS
    return method == "GET" and bool(listing.fullmatch(path))


def billed_wire(api: Api, path: str) -> Wire | None:
    """Return the format of the calls to a path, if they are billed."""
    if api == "gemini":
        return api if gemini.CALL.fullmatch(path) and not counts_tokens(api, path) else None
    return _BILLED[api].get(path)


def counts_tokens(api: Api, path: str) -> bool:
    if api == "gemini":
        return bool(gemini.CALL.fullmatch(path)) and path.endswith(":countTokens")
    return (api, path) == ("anthropic", _COUNT_TOKENS)


def comparable(wire: Wire, path: str, body: Json) -> Json:
    """Return a request's body with the keys that the relay reads, whichever its API."""
    return gemini.request_as_chat(path, body) if wire == "gemini" else body


def header(headers: Headers, name: str) -> str:
    return ",".join(value for key, value in headers if key.lower() == name)


def whole_reply(status: int, headers: Headers, pieces: Sequence[bytes]) -> Reply:
    async def body() -> AsyncIterator[bytes]:
        for piece in pieces:
            yield piece

    return Reply(status, headers, body())


def json_reply(content: Json, status: int = 200, headers: Headers = ()) -> Reply:
    kind = ("Content-Type", "application/json")
    return whole_reply(status, [kind, *headers], [json.dumps(content).encode()])


def error_reply(api: Api, status: int, message: str, headers: Headers = ()) -> Reply:
    """Return an HTTP error reply in the API's own format."""
    if api == "gemini":
        code = _GOOGLE_CODES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        content = {"code": status, "message": message, "status": code}
        return json_reply({"error": content}, status, headers)
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    error = {"type": kind, "message": message}
    if api == "anthropic":
        return json_reply({"type": "error", "error": error}, status, headers)
    return json_reply({"error": {**error, "param": None, "code": None}}, status, headers)


def as_count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def as_name(value: object) -> str | None:
    """Return the value if it could be a model's name, and None if it could be prose."""
    return value if isinstance(value, str) and re.fullmatch(r"[!-~]{1,256}", value) else None
