"""The `pinbench` command in this process, and providers that play a script."""

import asyncio
import io
import json
import os
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from unittest import mock

from pinbench.agents.registry import known_dialect
from pinbench.cli.main import main
from pinbench.relay.scripted import Scripted
from pinbench.relay.wire import Request
from support.model_api import loopback_server


@dataclass
class Said:
    code: int
    out: str
    err: str


def pinbench(folder, *words, env=None):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        chdir(folder),
        mock.patch.dict(os.environ, env or {}),
        mock.patch.object(sys, "argv", ["pinbench", *map(str, words)]),
        mock.patch.object(sys, "stdin", io.StringIO()),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit:
            code = exit.code or 0
    assert "Traceback" not in err.getvalue(), err.getvalue()
    return Said(code, out.getvalue(), err.getvalue())


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def rows_of(out):
    return [json.loads(line) for line in (out / "latest/results.jsonl").read_text().splitlines()]


def summary_of(out):
    return json.loads((out / "latest/summary.json").read_text())


def runs_in(out):
    return {path.name for path in out.glob("outputs/*/[0-9]*/runs/*")}


@contextmanager
def scripted_provider(api, scripts):
    """It plays each model's moves once. Any other model is not found."""
    models = {
        name: Scripted(lambda _, moves=moves: iter(moves), api, known_dialect())
        for name, moves in scripts.items()
    }

    async def reply_to(model, request):
        async with model.answer(request) as reply:
            return b"".join([chunk async for chunk in reply.body]), reply.status, reply.headers

    def answer(exchange):
        seen = exchange.server.seen[-1]
        name = json.loads(seen.body)["model"]
        with suppress(KeyError):
            request = Request("POST", seen.path.partition("?")[0], "", [], seen.body)
            return exchange.whole(*asyncio.run(reply_to(models[name], request)))
        error = {"type": "not_found_error", "message": f"The model {name} does not exist."}
        return exchange.whole(json.dumps({"type": "error", "error": error}).encode(), 404)

    with loopback_server() as server:
        server.behaviour = answer
        yield server
