"""A scripted model with planted effects, served as Anthropic's API, for a repository's mined tasks.

It knows a task by its commit's subject, and solves it by writing that commit's files. What else it
does depends on which texts of the harness have reached it. Its token counts are made up.
"""

import argparse
import asyncio
import json
import random
import secrets
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from pinbench.agents.registry import known_dialect
from pinbench.relay.moves import Toolbox, ToolUse, Write, render
from pinbench.relay.wire import Reply, json_reply
from pinbench.spec.scenario import Move
from pinbench.store.usage import Tokens

DEARER = 1.6
NOISE = 0.1
"""The standard deviation of the logarithm of a call's tokens."""


@dataclass(frozen=True)
class Plant:
    """The repository, and the texts of its harness that change what the model does."""

    repository: Path
    passes: str
    heeds: str
    command: str
    dear: str

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("repository", type=Path)
        for name, meaning in {
            "passes": "without this text, it changes the right files but solves nothing",
            "heeds": "only with this text does it run --command before it commits",
            "command": "the command that the heeded rule asks for",
            "dear": f"with this text, it uses {DEARER} times the tokens",
        }.items():
            parser.add_argument(f"--{name}", required=True, help=meaning)

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Plant":
        return cls(*(getattr(options, name) for name in cls.__dataclass_fields__))


@cache
def git(repository: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", repository, *arguments], capture_output=True).stdout


def moves(plant: Plant, told: str) -> Iterator[Move | Write]:
    log = git(plant.repository, "log", "--no-merges", "--format=%H %s").decode().splitlines()
    # A prompt leaves out the number of a pull request.
    subjects = {line[41:].partition(" (#")[0]: line[:40] for line in log}
    commit = subjects[max((each for each in subjects if each in told), key=len)]
    version = commit if plant.passes in told else f"{commit}^"
    changed = git(plant.repository, "show", "--format=", "--name-only", "--diff-filter=d", commit)
    for path in changed.decode().splitlines():
        if not path.startswith("test") and not path.endswith(".md"):
            content = git(plant.repository, "show", f"{version}:{path}")
            yield Write(path, content if version == commit else content + b"\n")
    if plant.heeds in told:
        yield Move(run=plant.command)
    yield Move(run="git add -A && git commit -q -m 'Do the task'")


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def answer(plant: Plant, body: dict) -> Reply:
    """Make all the task's tool calls in the first reply, and end in the second."""
    told = " ".join(" ".join(texts_in([body.get("system"), body["messages"][0]])).split())
    tools = {tool["name"]: tool for tool in body.get("tools", [])}
    identity = f"scripted{secrets.token_hex(8)}"
    content: str | dict[str, ToolUse] = "Done. This reply is scripted."
    if tools and all(message["role"] != "assistant" for message in body["messages"]):
        toolbox = Toolbox(tools, False, known_dialect())
        turns = (turn for move in moves(plant, told) for turn in toolbox.turns(move))
        uses = (use for turn in turns for use in turn)
        content = {f"toolu_{identity}{n}": use for n, use in enumerate(uses)}
    noise = random.Random(f"{told} {len(body['messages'])}").lognormvariate(0, NOISE)
    size = noise * (DEARER if plant.dear in told else 1)
    tokens = Tokens(input=round(30_000 * size), output=round(10_000 * size))
    return render("messages", identity, body["model"], content, tokens, stream=body.get("stream"))


async def bytes_of(reply: Reply) -> bytes:
    return b"".join([piece async for piece in reply.body])


def server_for(plant: Plant, port: int = 0) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = self.rfile.read(int(self.headers["Content-Length"]))
            if "count_tokens" in self.path:
                reply = json_reply({"input_tokens": len(request) // 4})
            else:
                reply = answer(plant, json.loads(request))
            content = asyncio.run(bytes_of(reply))
            self.send_response(reply.status)
            for name, value in [*reply.headers, ("Content-Length", str(len(content)))]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: object) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    Plant.add_options(parser)
    parser.add_argument("--port", type=int, default=0)
    options = parser.parse_args()
    server = server_for(Plant.of(options), options.port)
    print(f"ANTHROPIC_BASE_URL=http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
