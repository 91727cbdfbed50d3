"""Gives an agent one prompt over the Agent Client Protocol, and says what happens in JSON lines.

Its arguments are the agent's command. This file is handed to the toolchain's Python in the
sandbox, so it imports nothing of pinbench.
"""

import asyncio
import json
import os
import signal
import site
import sys
from importlib import import_module
from typing import Any

Json = dict[str, Any]

_LONGEST_LINE = 64 * 2**20
_LONGEST_TEXT = 100_000
_EXIT_SECONDS = 2
"""How long the agent has to save its session, and then again to obey SIGTERM."""


def emit(kind: str, **fields: object) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)


def shortened(value: object) -> object:
    """Cut the middle out of long texts, such as a whole file in an edit's diff."""
    if isinstance(value, dict):
        return {key: shortened(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(shortened, value))
    if isinstance(value, str) and len(value) > 2 * _LONGEST_TEXT:
        return value[:_LONGEST_TEXT] + value[-_LONGEST_TEXT:]
    return value


class Client:
    """The editor's side of the protocol. It allows everything, and offers no files or terminal."""

    def __init__(self, settings: Json) -> None:
        site.addsitedir(settings["packages"])
        self.acp, self.settings = import_module("acp"), settings
        self.has_prompted = False

    async def answer(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission":
            for kind in ("allow_once", "allow_always"):
                for option in params["options"]:
                    if option["kind"] == kind:
                        return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
            return {"outcome": {"outcome": "cancelled"}}
        if is_notification:
            return None
        raise self.acp.RequestError.method_not_found(method)

    def observe(self, event: Any) -> None:
        """Pass on each update as it arrives, but not the history that a loaded session replays."""
        if self.has_prompted and event.message.get("method") == "session/update":
            update = dict(event.message["params"]["update"])
            if update.get("status") == "in_progress":
                # A running command's whole output may come again with each new line.
                update.pop("content", None)
                update.pop("rawOutput", None)
            emit("update", update=shortened(update))
        elif event.message.get("method") == "session/request_permission":
            # This may be all that is told of a call before it ends.
            call = event.message["params"]["toolCall"] | {"sessionUpdate": "tool_call_update"}
            emit("update", update=shortened(call))

    async def converse(self, connection: Any) -> Json:
        hello = {
            "protocolVersion": self.acp.PROTOCOL_VERSION,
            "clientCapabilities": {},
            "clientInfo": {"name": "pinbench", "version": "1"},
        }
        await connection.send_request("initialize", hello)
        place = {"cwd": os.getcwd(), "mcpServers": self.settings["servers"]}
        if session := self.settings["session"]:
            await connection.send_request("session/load", {**place, "sessionId": session})
        else:
            session = (await connection.send_request("session/new", place))["sessionId"]
        emit("session", id=session)
        self.has_prompted = True
        prompt = [{"type": "text", "text": self.settings["message"]}]
        ended: Json = await connection.send_request(
            "session/prompt", {"sessionId": session, "prompt": prompt}
        )
        return ended

    async def run(self, command: list[str]) -> int:
        task = asyncio.current_task()
        assert task is not None
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, task.cancel)
        spawning = import_module("acp.stdio").spawn_stdio_connection(
            self.answer,
            *command,
            env=os.environ,
            observers=[self.observe],
            limit=_LONGEST_LINE,
            shutdown_timeout=_EXIT_SECONDS,
        )
        async with spawning as (connection, process):
            try:
                emit("end", reason=(await self.converse(connection)).get("stopReason"))
                return 0
            except self.acp.RequestError as error:
                emit("end", error=f"{error} {json.dumps(error.data) if error.data else ''}")
                return 1
            except ConnectionError:
                pass
        return abs(process.returncode or 1)


if __name__ == "__main__":
    try:
        code = asyncio.run(Client(json.load(sys.stdin)).run(sys.argv[1:]))
    except asyncio.CancelledError:
        code = 130
    except OSError as error:
        print(f"{sys.argv[1]} cannot be started: {error}", file=sys.stderr, flush=True)
        code = 127
    os._exit(code)  # asyncio would complain of the pipes that the agent's children still hold.
