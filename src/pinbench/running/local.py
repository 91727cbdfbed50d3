"""Servers for local models, which start when a run needs one and end with the build."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.relay.provider import KEY_VARIABLES, Provider, find_provider
from pinbench.running.context import Context
from pinbench.spec.campaign import Api, ProviderSpec

_HOST = "127.0.0.1"
_LOADING_SECONDS = 900
_LOG_BYTES = 4000

# The shell becomes the server, and leaves a watcher that kills their process group when standard
# input closes. The kernel closes it however pinbench ends, SIGKILL included.
_WITH_LIFELINE = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-'


class LlamaServer:
    """A running llama.cpp server on a free loopback port, protected by a random key."""

    def __init__(self, program: Path, weights: Path, name: str, context: int) -> None:
        self.key = secrets.token_urlsafe(32)
        with socket.create_server((_HOST, 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"http://{_HOST}:{self._port}"
        self._weights = weights
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (`stop` closes it)
        # Its threads wait for each other at every layer. With one for each CPU, any other work,
        # such as an agent's tests, slows all of them.
        threads = str(max(1, len(os.sched_getaffinity(0)) // 2))
        argv = [
            *(str(program), "--model", str(weights), "--alias", name, "--ctx-size", str(context)),
            *("--host", _HOST, "--port", str(self._port), "--offline", "--no-webui", "--metrics"),
            # One request at a time, and no prompts kept but the last: memory stays as it starts.
            *("--parallel", "1", "--cache-ram", "0", "--threads", threads),
        ]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WITH_LIFELINE, "sh", *argv],
            # No variable of the user's may change the settings, since no pin would show it.
            env={"LLAMA_API_KEY": self.key, "OMP_NUM_THREADS": threads},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self, check_stop: Callable[[], None]) -> None:
        deadline = time.monotonic() + _LOADING_SECONDS
        while not self._answers():
            check_stop()
            if not self.is_running or time.monotonic() > deadline:
                self._log.seek(max(0, self._log.seek(0, 2) - _LOG_BYTES))
                lines = self._log.read().decode(errors="replace").splitlines()[-8:]
                fix = "The model may need more memory, a smaller `context` or a newer `llama_cpp`."
                raise PinbenchError(listing(f"llama.cpp did not load {self._weights}:", lines, fix))
            time.sleep(0.05)

    def stop(self) -> None:
        with self._process, self._log:  # Leaving closes the lifeline, and waits for the end.
            self._process.kill()

    def _answers(self) -> bool:
        connection = HTTPConnection(_HOST, self._port, timeout=5)
        try:
            connection.request("GET", "/props", headers={"Authorization": f"Bearer {self.key}"})
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


class LocalServers:
    """Starts and keeps the servers of one build's local models. Thread-safe."""

    def __init__(self, context: Context, resources: ExitStack) -> None:
        self.say: Callable[[str], None] = lambda _: None
        self._context = context
        self._resources = resources
        self._servers: dict[str, LlamaServer] = {}
        self._starting = threading.Lock()

    def provider(self, model: str, api: Api) -> Provider:
        """Return the provider of a local model. Its server is installed and started if need be."""
        name, variable = self._context.campaign.spec.id_of(model), KEY_VARIABLES[api][0]
        if url := self._context.campaign.spec.local[name].url:
            # A made-up key: none of the user's may be billed for a model that counts as free.
            spec = ProviderSpec(url=url, key_variable=variable)
            found = find_provider(api, spec, {variable: secrets.token_urlsafe(32)}, model)
            return replace(found, uses_proxy=not found.is_on_this_machine)
        if api == "gemini":
            raise RefusedError(
                f"The server of {model} does not speak Gemini's API, and the agent no other. "
                f"Choose another agent, or set `local.{name}.url` to a server that does."
            )
        server = self._running(name)
        return Provider(api, server.url, server.key, variable, uses_proxy=False)

    def _report(self, progress: str) -> None:
        self._context.check_stop()  # So that Ctrl-C ends a long download.
        self.say(progress)

    def _running(self, name: str) -> LlamaServer:
        with self._starting:
            if name not in self._servers or not self._servers[name].is_running:
                self._servers[name] = self._start(name)
            return self._servers[name]

    def _start(self, name: str) -> LlamaServer:
        context = self._context
        if sys.platform != "linux":
            raise RefusedError(
                f"pinbench starts a model server only on Linux. Serve {name} yourself, with Ollama "
                "for example, and give its `url` under `local`."
            )
        program = (
            context.provisioner.kit(f"server/{name}", say=self._report).root / "bin/llama-server"
        )
        weights = context.provisioner.weights(f"model/{name}", self._report)
        self._report(f"Starting llama.cpp with {name}")
        server = LlamaServer(program, weights, name, context.campaign.spec.local[name].context)
        self._resources.callback(server.stop)
        server.wait_until_ready(context.check_stop)
        return server
