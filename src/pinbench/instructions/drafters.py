"""Asking the user's own model or agent one question at a time, at a price that is known before."""

import asyncio
import fcntl
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pinbench.agents.protocol import Answer, Asker, Launch
from pinbench.errors import PinbenchError, RefusedError
from pinbench.relay.billing import BilledCall, size_of
from pinbench.relay.ledger import Ledger
from pinbench.relay.prices import dearest_cost
from pinbench.relay.provider import Provider
from pinbench.relay.upstream import Upstream
from pinbench.relay.wire import BODY_LIMIT, BrokenError, Decoder, Request, Wire
from pinbench.spec.campaign import Price
from pinbench.spec.text import as_object, as_objects, as_text, object_or_empty

REPLY_TOKENS = 8000
_OWN_SERVERS_REPLY_TOKENS = 4000
"""A small model's context must hold the question too."""
_SECONDS = 1800


class Drafter(Protocol):
    """A model that answers questions."""

    @property
    def model(self) -> str: ...

    def most_usd(self, question: str) -> float:
        """Return the most that asking a question can cost."""

    def ask(self, question: str) -> Answer: ...


class Purse:
    """Asks questions within the bound on all of them, which the user sees first."""

    def __init__(self, drafter: Drafter, questions: Iterable[str]) -> None:
        self.drafter = drafter
        self.most_usd = sum(map(drafter.most_usd, questions))
        self.spent_usd = 0.0
        """A call whose cost is not known counts with its bound."""

    def ask(self, question: str, saved: str) -> str:
        """Return the reply. If there is none, the error says that the `saved` answers are kept."""
        most = self.drafter.most_usd(question)
        cause = "A call cost more than the provider's prices allow for."
        if self.spent_usd + most <= self.most_usd + 1e-9:
            answer = self.drafter.ask(question)
            self.spent_usd += most if answer.cost_usd is None else answer.cost_usd
            if answer.problem is None:
                return answer.text
            cause = f"{self.drafter.model} did not answer: {answer.problem[:500]}"
        raise PinbenchError(
            f"{cause}\nDrafting stopped at a cost of at most {self.spent_usd:.4f} USD. {saved} "
            "are saved, and the same command asks about the rest."
        )


@contextmanager
def only_one(folder: Path, command: str) -> Iterator[None]:
    """Refuse while another command saves answers in a folder, since both might pay for one."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RefusedError(f"Another `{command}` is running. Let it end first.") from None
        yield


def inert_json(value: object) -> str:
    """Return JSON in which no agent attaches the file `@PATH`, or loads the skill `$NAME`."""
    return json.dumps(value, ensure_ascii=False).replace("@", r"\u0040").replace("$", r"\u0024")


@dataclass(frozen=True)
class ApiDrafter:
    """A model behind an API. A call is never repeated, since a failed one may have been billed."""

    model: str
    provider: Provider
    price: Price
    is_compatible: bool
    """Whether the server only imitates OpenAI's API, and so may know only its older keys."""
    folder: Path

    def most_usd(self, question: str) -> float:
        body = self._request(question).body
        size = size_of(json.loads(body), len(body))
        return dearest_cost(self.price, size.input_tokens or 0, size.output_tokens or 0)

    def ask(self, question: str) -> Answer:
        request, ledger = self._request(question), Ledger(self.folder / os.urandom(8).hex())
        wire: Wire = "messages" if self.provider.api == "anthropic" else "chat"
        call = BilledCall(ledger, lambda *_: self.price, wire, request)
        status, body, problem = 0, b"", None
        try:
            status, body = asyncio.run(asyncio.wait_for(self._send(request, call), _SECONDS))
        except (BrokenError, TimeoutError) as error:
            call.close(unbilled=not getattr(error, "maybe_billed", True), broken=True)
            problem = str(error) or f"no answer came in {_SECONDS} s"
        reply = object_or_empty(body)
        if not (problem or (status < 300 and reply.keys() & {"content", "choices"})):
            said = as_text(as_object(reply.get("error")).get("message"))
            problem = f"HTTP {status}: {said or body[:300].decode(errors='replace')}"
        texts = [as_text(block.get("text")) for block in as_objects(reply.get("content"))]
        for choice in as_objects(reply.get("choices"))[:1]:
            texts = [as_text(as_object(choice.get("message")).get("content"))]
        return Answer("".join(texts), ledger.tally().at_most_usd, problem)

    async def _send(self, request: Request, call: BilledCall) -> tuple[int, bytes]:
        # No header of ours holds a step's token, so any text that none has will do for it.
        async with Upstream(self.provider, token="\n").answer(request) as reply:
            call.answered(reply)
            body, decoder = b"", Decoder(reply.headers)
            async for chunk in reply.body:
                call.feed(chunk)
                if len(body := body + decoder.feed(chunk)) > BODY_LIMIT:
                    raise BrokenError("the provider's reply is too long")
            call.finish()
            return reply.status, body

    def _request(self, question: str) -> Request:
        headers, path = [("Content-Type", "application/json")], "/v1/chat/completions"
        limit = "max_tokens" if self.is_compatible else "max_completion_tokens"
        if self.provider.api == "anthropic":
            headers, path = [*headers, ("anthropic-version", "2023-06-01")], "/v1/messages"
            limit = "max_tokens"
        tokens = _OWN_SERVERS_REPLY_TOKENS if self.price.is_free else REPLY_TOKENS
        messages = [{"role": "user", "content": question}]
        body = json.dumps({"model": self.model, limit: tokens, "messages": messages})
        return Request("POST", path, "", headers, body.encode())


class AgentDrafter:
    """The user's own agent, which is started in an empty folder outside the repository."""

    def __init__(self, model: str, asker: Asker, price: Price | None, folder: Path) -> None:
        self.model, self._asker, self._price, self._folder = model, asker, price, folder
        if (program := shutil.which(asker.program)) is None:
            raise RefusedError(f"`{asker.program}` is not on your PATH. Install it, and log in.")
        self._program = os.path.abspath(program)
        self._launch: Launch = asker.launch(model, REPLY_TOKENS, folder, self._query)

    def most_usd(self, question: str) -> float:
        if self._price is None:
            return 0
        tokens = len(question.encode()) + (self._asker.added_tokens or 0)
        return dearest_cost(self._price, tokens, REPLY_TOKENS)

    def ask(self, question: str) -> Answer:
        try:
            ended = self._run(self._launch.argv, self._launch.env, question)
        except subprocess.TimeoutExpired:
            return Answer("", None, f"no answer came in {_SECONDS} s")
        answer = self._asker.answer(map(object_or_empty, ended.stdout.split("\n")))
        if answer.problem != "":
            return answer
        return answer._replace(problem=ended.stderr.strip()[-500:] or "it gave no text")

    def _query(self, arguments: Sequence[str]) -> str:
        ended = self._run(arguments, {}, "")
        return f"{ended.stdout}\n{ended.stderr}"

    def _run(
        self, arguments: Sequence[str], env: Mapping[str, str], stdin: str
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self._program, *arguments],
            input=stdin,
            env={**os.environ, **env, "PWD": str(self._folder)},
            cwd=self._folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
