"""Where paid calls go, and the key that pays for them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pinbench.errors import RefusedError, listing
from pinbench.spec.campaign import Api, ProviderSpec

USED_UP = (
    r"usage limit|credit balance|out of credits|insufficient.quota|credits are depleted"
    # Gemini speaks of the plan for its limits a minute too.
    r"|spending cap|PerDay|limit: 0,|plan and billing(?![\s\S]*(PerMinute|retry in))"
)
"""Matches a provider's error when the credit or the subscription is used up."""

LIMITED = (429, 503, 529)
"""The HTTP statuses of a rate limit or an overloaded provider. Both are waited out."""
OVERLOADED = (
    r"overloaded_error|server_is_overloaded|rate_limit_(error|exceeded)|slow_down"
    r'|RESOURCE_EXHAUSTED|"status": "UNAVAILABLE"'
)
"""Matches a rate limit or an overload, as an error's type or code inside a stream."""

REFUSED = r"content_filter|content_policy|invalid_prompt|(cyber|bio)_policy|input was flagged"
"""Matches a provider's error when the model refuses the task. A refusal counts as a result."""

MISNAMED = (
    r"\bmodel\b.{0,100}\bnot (exist|found)|(invalid|unknown|not a valid|no such)[ _]model"
    r"|api[ _]key (is )?(not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key"
)
"""Matches the text of an HTTP 400 that says that the model's name or the key is wrong."""

_OWN_URL = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
_URL_VARIABLE = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "openai": "OPENAI_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
}
KEY_VARIABLES: Mapping[Api, tuple[str, ...]] = {
    "anthropic": ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"),
    "openai": ("OPENAI_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
_VERSION = re.compile(r"/v\d+[a-z0-9]*(/|$)")


@dataclass(frozen=True)
class Provider:
    """A real model API: its address, and the key that pays for calls."""

    api: Api
    url: str
    """The API's base address, without /v1."""
    key: str = field(repr=False)
    key_variable: str
    """The user's variable that the key came from."""
    uses_proxy: bool = True
    """False for a local model's server on this machine, which no proxy could reach."""

    @property
    def is_subscription(self) -> bool:
        return self.api == "anthropic" and (
            self.key_variable == "CLAUDE_CODE_OAUTH_TOKEN" or self.key.startswith("sk-ant-oat")
        )

    @property
    def is_on_this_machine(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        return host in ("localhost", "::1", "0.0.0.0") or bool(re.fullmatch(r"127[.\d]+", host))

    def credentials(self) -> dict[str, str]:
        """Return the HTTP header that carries the key."""
        if self.api == "gemini":
            return {"x-goog-api-key": self.key}
        bearer = self.is_subscription or self.key_variable == "ANTHROPIC_AUTH_TOKEN"
        if self.api == "anthropic" and not bearer:
            return {"x-api-key": self.key}
        return {"Authorization": f"Bearer {self.key}"}

    def address(self, path: str) -> str:
        """Return the provider's full address for a path such as /v1/messages."""
        versioned = _ends_in_v1(self.url) or _has_own_version(self.api, self.url)
        return self.url + (path.removeprefix("/v1") if versioned else path)


def find_provider(
    api: Api, spec: ProviderSpec, environ: Mapping[str, str], name: str | None = None
) -> Provider:
    """Return the provider that the campaign and environment name. Refuses if it has no key."""
    problems = []

    source = "provider.url" if spec.url else _URL_VARIABLE[api]
    url = (spec.url or environ.get(source, "")).strip().rstrip("/") or _OWN_URL[api]
    if not _is_plain_address(url):
        # Not quoted, since it may hold a password.
        problems.append(
            f"{source} must be an http:// or https:// address with no user name, query or space."
        )
    elif api == "gemini":
        url = re.sub(r"(?<=[^/])/v1(beta|alpha)?$", "", url)
    elif _ends_in_v1(url) and not _has_own_version(api, url.removesuffix("/v1")):
        url = url.removesuffix("/v1")

    variables = (spec.key_variable,) if spec.key_variable else KEY_VARIABLES[api]
    keys = {name: "".join(environ.get(name, "").split()) for name in variables}
    variable = next((name for name, key in keys.items() if key), "")
    if not variable:
        anything = "" if url == _OWN_URL[api] else " If your server needs none, any value will do."
        problems.append(f"No key was found. Set {' or '.join(variables)}.{anything}")
    elif not (keys[variable].isascii() and keys[variable].isprintable()):
        problems.append(f"{variable} holds a character that no key has. Paste the key again.")

    if problems:
        raise RefusedError(listing(f"The {name or api} API cannot be used:", problems))
    return Provider(api, url, keys[variable], variable)


def _ends_in_v1(url: str) -> bool:
    return urlsplit(url).path.endswith("/v1")


def _has_own_version(api: Api, url: str) -> bool:
    # OpenAI's clients add no version, so compatible servers choose theirs: /v1beta/openai, /v4.
    return api == "openai" and bool(_VERSION.search(urlsplit(url).path))


def _is_plain_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return valid and "@" not in parts.netloc and not re.search(r"[\s?#]", url)
