"""What several adapters make of the same settings."""

import json
import re
from collections.abc import Iterable, Mapping

from pinbench.agents.home import OURS, put
from pinbench.agents.protocol import ModelAccess, Session
from pinbench.relay.provider import Provider
from pinbench.spec.campaign import AgentSpec

SUBSCRIPTION_VARIABLES = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")
"""These hold bearer tokens, which the API refuses when they are sent as a key."""

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FLOATING = re.compile(r"(^|[-:@/])latest$")


class UntilExit:
    """The watch for an agent that is finished only when its program ends."""

    finished = False

    def feed(self, chunk: bytes) -> None:
        pass


def unused(spec: AgentSpec, *fields: str) -> list[str]:
    """A problem for each of these settings that is given: the agent would ignore it."""
    return [
        f"agent.{field} has no effect on the {spec.kind} agent. Remove it."
        for field in fields
        if getattr(spec, field)
    ]


def adjustable(spec: AgentSpec, variable: str, default: str) -> dict[str, str]:
    """A variable that `agent.env` may set. An adapter's other variables win over it."""
    return {variable: spec.env.get(variable, default)}


def floating(models: Iterable[str], example: str, aliases: Iterable[str] = ()) -> list[str]:
    """A problem for each name that may stand for another model tomorrow."""
    return [
        f"The model {model} is an alias, and what it stands for changes. "
        f"Name one model, such as {example}."
        for model in dict.fromkeys(models)
        if (name := model.lower().partition("[")[0]) in aliases or _FLOATING.search(name)
    ]


def versioned_url(access: ModelAccess) -> str | None:
    """The address with its /v1, or with the version that a compatible server has chosen."""
    if access.url is None:
        return None
    return Provider(access.api, access.url, access.key, access.key_variable).address("/v1")


def access_variables(access: ModelAccess | None) -> dict[str, str]:
    """The address and the key, in the variables that the API's own SDK reads."""
    if access is None:
        return {}
    if access.api == "openai":
        url = versioned_url(access)
        return {"OPENAI_API_KEY": access.key} | ({"OPENAI_BASE_URL": url} if url else {})
    bearer = access.key_variable in SUBSCRIPTION_VARIABLES
    variables = {access.key_variable if bearer else "ANTHROPIC_API_KEY": access.key}
    return variables | ({"ANTHROPIC_BASE_URL": access.url} if access.url else {})


def open_access_variables(access: ModelAccess | None) -> Mapping[str, str]:
    """For an agent that may use any provider: also the key under the user's own name for it."""
    return access_variables(access) | ({access.key_variable: access.key} if access else {})


def put_mcp_file(session: Session) -> str:
    """Write the arm's servers in the form of .mcp.json. Returns its path in the sandbox."""
    servers = {
        name: {"type": "stdio", "command": server.run[0], "args": server.run[1:], "env": server.env}
        for name, server in session.mcp.items()
    }
    return put(session.home, f"{OURS}/mcp.json", json.dumps({"mcpServers": servers}, indent=2))


def as_uuid(value: object) -> str | None:
    """A session's id, only if it is safe to hand back on a command line."""
    return value if isinstance(value, str) and _UUID.fullmatch(value) else None


def session_to_resume(session: Session) -> str | None:
    """The session that the step's earlier starts began, if any of them got that far."""
    return next((start.session_id for start in reversed(session.earlier) if start.session_id), None)
