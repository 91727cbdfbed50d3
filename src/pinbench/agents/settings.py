"""Helpers that adapters share for checking settings and passing them to an agent."""

import json
import re
from collections.abc import Iterable, Mapping

from pinbench.agents.home import OURS, put
from pinbench.agents.protocol import ModelAccess, Session
from pinbench.relay.provider import Provider
from pinbench.spec.campaign import AgentSpec

_SUBSCRIPTION_VARIABLES = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")
"""The variables that hold bearer tokens, which the API refuses when they are sent as a key."""

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FLOATING = re.compile(r"(^|[-:@/])latest$")


class UntilExit:
    """A `Watch` for an agent that is finished only when its program exits."""

    finished = False

    def feed(self, chunk: bytes) -> None:
        pass


def unused(spec: AgentSpec, *fields: str) -> list[str]:
    """Return an error message for each of these settings that is set and has no effect."""
    return [
        f"agent.{field} has no effect on the {spec.kind} agent. Remove it."
        for field in fields
        if getattr(spec, field)
    ]


def adjustable(spec: AgentSpec, variable: str, default: str) -> dict[str, str]:
    """Return a variable with its value from `agent.env`, or else the default.

    `agent.env` cannot override the other variables that an adapter sets.
    """
    return {variable: spec.env.get(variable, default)}


def floating(models: Iterable[str], example: str, aliases: Iterable[str] = ()) -> list[str]:
    """Return an error message for each model alias, which may mean another model tomorrow."""
    return [
        f"The model {model} is an alias, and what it stands for changes. "
        f"Name one model, such as {example}."
        for model in dict.fromkeys(models)
        if (name := model.lower().partition("[")[0]) in aliases or _FLOATING.search(name)
    ]


def versioned_url(access: ModelAccess) -> str | None:
    """Return the API's address with /v1, or with the version that a compatible server has."""
    if access.url is None:
        return None
    provider = Provider(access.api, access.url, access.key, access.key_variable)
    return provider.address("/v1beta" if access.api == "gemini" else "/v1")


def access_variables(access: ModelAccess | None) -> dict[str, str]:
    """Return the API's address and key, in the environment variables that its SDK reads."""
    if access is None:
        return {}
    if access.api == "gemini":
        address = {"GOOGLE_GEMINI_BASE_URL": access.url} if access.url else {}
        return {"GEMINI_API_KEY": access.key} | address
    if access.api == "openai":
        url = versioned_url(access)
        return {"OPENAI_API_KEY": access.key} | ({"OPENAI_BASE_URL": url} if url else {})
    bearer = access.key_variable in _SUBSCRIPTION_VARIABLES
    variables = {access.key_variable if bearer else "ANTHROPIC_API_KEY": access.key}
    return variables | ({"ANTHROPIC_BASE_URL": access.url} if access.url else {})


def open_access_variables(access: ModelAccess | None) -> Mapping[str, str]:
    """Return `access_variables`, plus the key under the user's own name, for any provider."""
    return access_variables(access) | ({access.key_variable: access.key} if access else {})


def put_mcp_file(session: Session) -> str:
    """Write the arm's servers in the form of .mcp.json. Returns its path in the sandbox."""
    servers = {
        name: {"type": "stdio", "command": server.run[0], "args": server.run[1:], "env": server.env}
        for name, server in session.mcp.items()
    }
    return put(session.home, f"{OURS}/mcp.json", json.dumps({"mcpServers": servers}, indent=2))


def as_uuid(value: object) -> str | None:
    """Return the value if it is a UUID, and so safe to put on a command line as a session's id."""
    return value if isinstance(value, str) and _UUID.fullmatch(value) else None


def session_to_resume(session: Session) -> str | None:
    """Return the id of the session that the step's earlier starts began, if there is one."""
    return next((start.session_id for start in reversed(session.earlier) if start.session_id), None)
