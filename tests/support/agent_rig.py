"""Starting an adapter's agent as a run would, and handing an adapter a stream to read."""

import json
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinbench.agents.protocol import ModelAccess, Output, Report, Session
from pinbench.agents.registry import agent_for, dialect_of, find_agent, known_dialect
from pinbench.relay.policy import read_body
from pinbench.relay.prices import Prices
from pinbench.relay.provider import KEY_VARIABLES
from pinbench.relay.scripted import Scripted
from pinbench.relay.traffic import Traffic
from pinbench.relay.wire import whole_reply
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import HOME, MODEL_URL, WORKSPACE, Command, Exit, Mount
from pinbench.spec.campaign import AgentSpec
from pinbench.spec.scenario import Failure, Move, ToolCall
from pinbench.store.trace import TraceEvent

THREAD = "01a2acf0-019f-7c10-b6b7-cd313b456423"


def session_of(kind, home, *, spec=None, **fields):
    home.mkdir(exist_ok=True)
    defaults = {"model": "m", "step": 1, "message": "Do it.", "access": None, "cost_cap_usd": 1.0}
    agent = AgentSpec(**{"kind": kind, "version": "1", **(spec or {})})
    return Session(agent, home=home, **defaults | fields)


def calling(name, arguments):
    return Move(call=ToolCall(name=name, input=arguments))


def failing(status, **more):
    return Move(fail=Failure(status=status, **more))


def as_bytes(lines):
    return b"".join(
        line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n" for line in lines
    )


class Listening(Scripted):
    """The scripted model, which also keeps each request's body. `edit` rewrites its replies."""

    def __init__(self, moves, api, edit=None, dialect=None):
        super().__init__(lambda heard: iter(moves), api, dialect or known_dialect())
        self.requests, self._edit = [], edit

    @asynccontextmanager
    async def answer(self, request):
        self.requests.append(read_body(request))
        async with super().answer(request) as reply:
            if self._edit:
                text = b"".join([piece async for piece in reply.body]).decode()
                reply = whole_reply(reply.status, reply.headers, [self._edit(text).encode()])
            yield reply


@dataclass
class Start:
    """What an adapter made of one start."""

    report: Report
    trace: list[TraceEvent]
    finished: bool
    exit: Exit | None = None
    model: Scripted | None = None

    @property
    def tokens(self):
        return {name: used.tokens for name, used in self.report.models.items()}

    @property
    def cost(self):
        return sum(used.cost_usd for used in self.report.models.values())

    @property
    def calls(self):
        return [(event.action, event.text) for event in self.of("tool-call")]

    def of(self, kind):
        return [event for event in self.trace if event.kind == kind]


def digest(session, folder, stdout, stderr, exit_code):
    agent = agent_for(session.spec)
    output = Output(folder / "stdout", folder / "stderr", exit_code)
    output.stdout.write_bytes(stdout)
    output.stderr.write_bytes(stderr)
    watch = agent.watch()
    watch.feed(stdout)
    trace = list(agent.trace(session, output))
    for event in trace:
        assert TraceEvent.model_validate_json(event.model_dump_json()) == event
    report = agent.report(session, output)
    report.message.encode()
    return Start(report, trace, watch.finished)


def read(kind, folder, *lines, exit_code=0, stderr=b"", **fields):
    """Read a stream made of JSON values, each on its line, and of raw bytes."""
    session = session_of(kind, folder / "home", **fields)
    return digest(session, folder, as_bytes(lines), stderr, exit_code)


@dataclass
class Rig:
    """One step of an agent, in a real sandbox, with the scripted model behind the relay."""

    kind: str
    folder: Path
    sandbox: object
    relay: object = None
    mounts: tuple = ()
    path: tuple = ()
    earlier: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    traffic: Traffic = field(default_factory=Traffic)

    def __post_init__(self):
        self.agent = find_agent(self.kind)
        self.home, self.project = self.folder / "home", self.folder / "project"
        self.project.mkdir(parents=True)
        self.home.mkdir()

    def write(self, name, text):
        (self.project / name).parent.mkdir(parents=True, exist_ok=True)
        (self.project / name).write_text(text)

    def output(self, launch, seconds):
        """Run any command in the agent's sandbox, with no model."""
        command = replace(self._command(launch), timeout_seconds=seconds, grace_seconds=0.1)
        ended = capture(self.sandbox, command)
        output = Output(self.folder / "stdout", self.folder / "stderr", ended.exit.code)
        output.stdout.write_text(ended.stdout)
        output.stderr.write_text(ended.stderr)
        return output

    def _command(self, launch):
        mounts = [Mount(self.project, WORKSPACE, True), Mount(self.home, HOME, True), *self.mounts]
        return Command(launch.argv, mounts, env=launch.env, path=self.path, stdin=launch.stdin)

    def run(self, session, socket=None, stop=lambda: False):
        launch = self.agent.launch(session)
        stdout, stderr = bytearray(), bytearray()
        command = replace(
            self._command(launch),
            env={**launch.env, **session.spec.env},
            model_socket=socket,
            timeout_seconds=240,
        )
        ended = self.sandbox.run(command, stdout.extend, stderr.extend, stop)
        start = digest(session, self.folder, bytes(stdout), bytes(stderr), ended.code)
        start.exit = ended
        self.earlier.append(start.report)
        self.sent.append(session.message)
        return start

    def alone(self, **fields):
        """Start an agent that has no model."""
        return self.run(session_of(self.kind, self.home, earlier=tuple(self.earlier), **fields))

    def start(
        self,
        *moves,
        api=None,
        key_variable=None,
        url=MODEL_URL,
        relay_cap=None,
        until=None,
        edit=None,
        **fields,
    ):
        """Start or resume it. It is interrupted once the project has the file `until`."""
        if not (self.project / ".git").exists():
            subprocess.run(["git", "init", "-q", self.project], check=True, env={})
        api = api or self.agent.api
        model = Listening(moves, api, edit, dialect_of(self.agent))
        ledger = self.folder / f"ledger-{len(self.earlier)}"
        with self.relay.line(model, prices=Prices({}), ledger=ledger, cap_usd=relay_cap) as line:
            access = ModelAccess(api, url, line.token, key_variable or KEY_VARIABLES[api][0])
            given = {"model": self.agent.scripted_as, "earlier": tuple(self.earlier), **fields}
            line.traffic = self.traffic
            given |= {"sent": tuple(self.sent), "project": self.project, "traffic": self.traffic}
            session = session_of(self.kind, self.home, access=access, **given)
            start = self.run(
                session, line.socket, lambda: bool(until) and (self.project / until).exists()
            )
        start.model = model
        return start
