"""Nothing here opens a line, so no address is ever contacted."""

import pytest

from pinbench.errors import RefusedError
from pinbench.relay.provider import find_provider
from pinbench.spec.campaign import ProviderSpec

KEYS = {"ANTHROPIC_API_KEY": "made-up", "OPENAI_API_KEY": "made-up"}
PATHS = {"anthropic": "/v1/messages", "openai": "/v1/responses"}


@pytest.mark.parametrize(
    ("api", "given", "address"),
    [
        ("anthropic", "", "https://api.anthropic.com/v1/messages"),
        ("openai", " ", "https://api.openai.com/v1/responses"),
        ("anthropic", "http://a.test:81/v1/\n", "http://a.test:81/v1/messages"),
        ("anthropic", "https://a.test/v1/me/claude", "https://a.test/v1/me/claude/v1/messages"),
        ("openai", "http://a.test", "http://a.test/v1/responses"),
        ("openai", "http://a.test/api/v1", "http://a.test/api/v1/responses"),
        ("openai", "http://a.test/v1beta/openai/", "http://a.test/v1beta/openai/responses"),
        ("openai", "http://a.test/v2/proxy/v1", "http://a.test/v2/proxy/v1/responses"),
        ("openai", "http://v1", "http://v1/v1/responses"),
    ],
)
def test_the_address_follows_from_the_users_variable(api, given, address):
    provider = find_provider(api, ProviderSpec(), KEYS | {f"{api.upper()}_BASE_URL": given})
    assert provider.address(PATHS[api]) == address


def test_the_campaign_wins_over_the_usual_variables():
    spec = ProviderSpec(url="http://own.test/v1", key_variable="MINE")
    environ = KEYS | {"OPENAI_BASE_URL": "http://other.test", "MINE": " pasted-\r\n  key\n"}
    provider = find_provider("openai", spec, environ)
    assert (provider.url, provider.key_variable) == ("http://own.test", "MINE")
    assert provider.credentials() == {"Authorization": "Bearer pasted-key"}
    assert "pasted" not in repr(provider)


def test_the_first_variable_that_holds_something_gives_the_key():
    environ = {
        "ANTHROPIC_API_KEY": "\n",
        "CLAUDE_CODE_OAUTH_TOKEN": "b",
        "ANTHROPIC_AUTH_TOKEN": "c",
    }
    provider = find_provider("anthropic", ProviderSpec(), environ)
    assert (provider.key, provider.key_variable) == ("b", "CLAUDE_CODE_OAUTH_TOKEN")


def test_a_named_variable_has_no_fallback():
    with pytest.raises(RefusedError, match=r"Set MINE\.$"):
        find_provider("openai", ProviderSpec(key_variable="MINE"), KEYS)


@pytest.mark.parametrize(
    "url",
    ["a.test", "ftp://a.test", "http://u:hunter2@a.test", "http://a.test?k=hunter2", "http://["],
)
def test_a_bad_address_and_a_missing_key_are_named_together(url):
    with pytest.raises(RefusedError) as refusal:
        find_provider("anthropic", ProviderSpec(), {"ANTHROPIC_BASE_URL": url})
    message = str(refusal.value)
    assert "ANTHROPIC_BASE_URL must be" in message
    assert "ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_AUTH_TOKEN" in message
    assert "hunter2" not in message


def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown():
    with pytest.raises(RefusedError, match="OPENAI_API_KEY holds") as refusal:
        find_provider("openai", ProviderSpec(), {"OPENAI_API_KEY": "hunter2…"})
    assert "hunter2" not in str(refusal.value)
