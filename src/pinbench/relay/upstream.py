"""Forwarding a call to a real provider, with the user's key, proxy and certificates."""

import os
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from pinbench.errors import RefusedError
from pinbench.relay.provider import Provider
from pinbench.relay.wire import (
    HEADER_LIMIT,
    BrokenError,
    Decoder,
    Headers,
    Reply,
    Request,
    error_reply,
    header,
    whole_reply,
)

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def _proxy_for(url: URL) -> str | None:
    # Not aiohttp's trust_env, which would also send what ~/.netrc holds.
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise RefusedError(
            f"pinbench cannot use a proxy that is not HTTP. Set {url.scheme.upper()}_PROXY to "
            f"an HTTP proxy, or add {url.host} to NO_PROXY."
        )
    return proxy


def trust() -> ssl.SSLContext:
    context = ssl.create_default_context()
    for variable in _CA_VARIABLES:
        if path := os.environ.get(variable):
            try:
                context.load_verify_locations(
                    **{"capath" if os.path.isdir(path) else "cafile": path}
                )
            except OSError as error:
                raise RefusedError(
                    f"{variable} names {path}, where no certificate can be read. Fix or unset it."
                ) from error
    return context


_HOP_BY_HOP = {
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_REPLACED = {"accept-encoding", "authorization", "x-api-key", "x-goog-api-key"}
_OAUTH_BETA = "oauth-2025-04-20"
_ERROR_LIMIT = 2**20
_CONNECT_SECONDS = 30
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.InvalidURL,
)

# A local server's stand-in key, such as "x" or "password", is also found in honest text.
_SHORTEST_KEY_IN_ERROR = 8
_SHORTEST_KEY_IN_REPLY = 20


class Upstream:
    """Forwards one step's calls to a real provider, and keeps the key out of its replies."""

    def __init__(self, provider: Provider, token: str) -> None:
        self._provider, self._token = provider, token
        url = URL(provider.url)
        self._proxy = _proxy_for(url) if provider.uses_proxy else None
        self._tls = trust() if url.scheme == "https" else True

    @asynccontextmanager
    async def answer(self, request: Request) -> AsyncIterator[Reply]:
        """Send a request and yield the provider's reply. Leaving the block hangs up."""
        address = URL(self._provider.address(request.path))
        # A connection for each call: on a reused one that the provider has just closed, a call
        # fails in a way that cannot be told from one that was billed.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls),
            timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
            auto_decompress=False,
            max_field_size=HEADER_LIMIT,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        ) as session:
            try:
                response = await session.request(
                    request.method,
                    URL(f"{address}?{request.query}", encoded=True) if request.query else address,
                    headers=self._headers(request.headers),
                    data=request.body or None,
                    allow_redirects=False,
                    proxy=self._proxy,
                )
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise BrokenError(
                    f"the provider did not answer: {_describe(error)}",
                    maybe_billed=not isinstance(error, _NEVER_SENT),
                ) from error
            async with response:
                yield await self._reply(response)

    def _headers(self, given: Headers) -> Headers:
        headers = [
            (name, value)
            for name, value in _end_to_end(given)
            if name.lower() not in _REPLACED and self._token not in value
        ]
        # Only the encodings that the relay can count through.
        accepted = [
            each.strip()
            for each in header(given, "accept-encoding").split(",")
            if each.partition(";")[0].strip().lower() in ("gzip", "deflate")
        ]
        headers.append(("Accept-Encoding", ", ".join(accepted) or "identity"))
        betas = header(given, "anthropic-beta")
        if self._provider.is_subscription and _OAUTH_BETA not in betas:
            headers = [each for each in headers if each[0].lower() != "anthropic-beta"]
            headers.append(("anthropic-beta", ",".join(filter(None, [betas, _OAUTH_BETA]))))
        return [*headers, *self._provider.credentials().items()]

    async def _reply(self, response: aiohttp.ClientResponse) -> Reply:
        key = self._provider.key
        secret = key if len(key) >= _SHORTEST_KEY_IN_ERROR else None
        headers = [
            (name, value.replace(secret, "[redacted]") if secret else value)
            for name, value in _end_to_end(list(response.headers.items()))
        ]
        if response.status < 300:
            body = _chunks(response)
            if len(key) >= _SHORTEST_KEY_IN_REPLY:
                body = _until_secret(body, Decoder(headers), key.encode())
            return Reply(response.status, headers, body)

        decoder, raw, text = Decoder(headers), b"", b""
        try:
            async for chunk in _chunks(response):
                raw, text = raw + chunk, text + decoder.feed(chunk)
                if max(len(raw), len(text)) > _ERROR_LIMIT:
                    raise BrokenError("The error is too long.")
        except BrokenError:
            decoder.failed = True
        kept = [each for each in headers if each[0].lower() != "content-encoding"]
        if decoder.failed:
            kept = [each for each in kept if each[0].lower() != "content-type"]
            message = "pinbench: the provider's error could not be read."
            return error_reply(self._provider.api, response.status, message, kept)
        clean = text
        for form in (secret, secret.replace("/", "\\/")) if secret else ():
            clean = clean.replace(form.encode(), b"[redacted]")
        if clean != text:
            return whole_reply(response.status, kept, [clean])
        return whole_reply(response.status, headers, [raw])


async def _chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    try:
        async for chunk in response.content.iter_any():
            yield chunk
    except (aiohttp.ClientError, OSError) as error:
        raise BrokenError("the provider's reply broke off") from error


async def _until_secret(
    chunks: AsyncIterator[bytes], decoder: Decoder, secret: bytes
) -> AsyncIterator[bytes]:
    """Pass a reply's body on, but break it off where it quotes the key, as an error may."""
    held = tail = b""
    async for chunk in chunks:
        text = tail + decoder.feed(chunk)
        if secret in text:
            raise BrokenError("the provider's reply quoted the key")
        held, tail = held + chunk, text[-len(secret) :]
        if not any(tail.endswith(secret[:length]) for length in range(4, len(secret))):
            yield held
            held = b""
    if held:
        yield held


def _end_to_end(headers: Headers) -> Headers:
    named = {each.strip() for each in header(headers, "connection").lower().split(",")}
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP | named]


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"{error}. To trust your own authority, set SSL_CERT_FILE."
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}."
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"{error}."
    # The others may quote the request, or a proxy's address with its password.
    return f"{type(error).__name__}."
