"""A model provider on loopback that keeps its own books, and the audit of a campaign by them.

Nothing here imports pinbench. Its files are read as plain JSON, and its snapshots with git.
"""

import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import workspaces
from workspaces import read

PRICES = {"input": 3, "output": 15}
CALLS_PER_STEP = 2
_PAUSE_SECONDS = 0.1
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Call:
    """It is billed in full as it arrives, whether or not the answer gets through."""

    key: str
    """Each start of pinbench has its own."""
    visit: dict[str, Any]
    usd: float


class Witness(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls: list[Call] = []


class _Handler(BaseHTTPRequestHandler):
    server: Witness

    def do_POST(self) -> None:
        with suppress(ConnectionError, json.JSONDecodeError):
            self._answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))

    def _answer(self, request: dict[str, Any]) -> None:
        visit = json.loads(request["messages"][0]["content"])
        # No two attempts are likely to cost the same, so a cost under the wrong one shows.
        sent, answered = 50 + visit["step"], 1 + int(visit["nonce"], 16) % request["max_tokens"]
        usd = (sent * PRICES["input"] + answered * PRICES["output"]) / 1e6
        self.server.calls.append(Call(self.headers["x-api-key"], visit, usd))
        usage = {"input_tokens": sent, "output_tokens": answered}
        message = {"type": "message", "model": "witness", "content": [], "usage": usage}
        kind, parts = "application/json", [json.dumps(message)]
        if request["stream"]:
            opening = message | {"usage": usage | {"output_tokens": 1}}
            events: list[dict[str, Any]] = [
                {"type": "message_start", "message": opening},
                {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
                {"type": "message_stop"},
            ]
            kind = "text/event-stream"
            parts = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        for part in parts:
            time.sleep(_PAUSE_SECONDS)
            self.wfile.write(part.encode())

    def log_message(self, *_: object) -> None:
        pass


class Audit:
    """Follows one campaign through its kills."""

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, workspaces.execution(root)
        self._records: dict[Path, bytes] = {}
        self._keys: dict[Path, str] = {}
        """For each attempt, the key of the start of pinbench that began it."""
        self.figures: defaultdict[str, float] = defaultdict(float)

    def after_exit(self, key: str) -> Iterator[str]:
        """A record, once seen, must stay as it is."""
        for path, content in self._records.items():
            if not path.exists() or path.read_bytes() != content:
                yield f"{path.relative_to(self._folder)} was lost or changed"
        paths = self._folder.glob("runs/**/[!.]*.json")
        self._records = {path: path.read_bytes() for path in paths}
        for path in self._records:
            if path.name == "start.json":
                self._keys.setdefault(path.parent, key)

    def at_end(self, calls: list[Call]) -> Iterator[str]:
        summary, rows = read(self._folder / "summary.json"), workspaces.rows(self._root)
        bills = defaultdict(list)
        for call in calls:
            visit = call.visit
            bills[call.key, visit["scenario"], visit["arm"], visit["step"]].append(call)
        listed = defaultdict(list)
        for mishap in summary["mishaps"]:
            listed[mishap["run"], mishap["attempt"]].append(mishap["cost"])
        for row in rows:
            for step in [row["setup"] | {"step": 0}, *row["steps"]]:
                record = read(self._folder / f"runs/{row['run']}/steps/{step['step']}.json")
                cost = {"usd": step["cost_usd"], "is_bound": step["cost_is_bound"]}
                if record["attempt"]:
                    listed[row["run"], record["attempt"]].append(cost)
        total = sum(cost["usd"] for costs in listed.values() for cost in costs)
        for row in rows:
            yield from (f"{row['run']}: {text}" for text in self._run(row, bills, listed))
        yield from (f"the witness billed {place}, which has no attempt" for place in bills)
        yield from (f"{attempt} is listed, and was never started" for attempt in listed)
        yield from self._totals(summary["spending"], total, sum(call.usd for call in calls))

    def _run(self, row: Any, bills: Any, listed: Any) -> Iterator[str]:
        """Takes this run's entries out of `bills` and `listed`."""
        folder = self._folder / "runs" / row["run"]
        finished: dict[int, list[Call]] = {}
        attempts = (path for path in self._keys if path.parent.parent == folder)
        for attempt in sorted(attempts, key=lambda path: int(path.name)):
            step, name = read(attempt / "start.json")["step"], f"attempt {attempt.name}"
            calls = bills.pop((self._keys[attempt], row["scenario"], row["arm"], step), [])
            costs = listed.pop((row["run"], int(attempt.name)), [])
            billed = sum(call.usd for call in calls)
            if len(costs) != 1:
                yield f"{name} is listed {len(costs)} times"
            elif not _covers(costs[0], billed):
                yield f"{name} is listed at {costs[0]}, and was billed {billed:.6f}"
            if step in finished or len(calls) > CALLS_PER_STEP:
                yield f"step {step} ran twice"
            nonces = [finished[n][0].visit["nonce"] for n in range(1, step) if finished.get(n)]
            if any((c.visit["earlier"], c.visit["commits"]) != (nonces, step) for c in calls):
                yield f"{name} did not start from the files and commits of step {step - 1}"
            end = attempt / "end.json"
            outcome = read(end)["outcome"] if end.exists() else "left open"
            if outcome == "completed":
                finished[step] = calls
            elif outcome != "killed":
                yield f"{name} ended as {outcome}"
            self.figures["attempts"] += 1
            self.figures["killed attempts"] += outcome == "killed"
            self.figures["killed attempts that were billed"] += outcome == "killed" and bool(calls)
            self.figures["attempts at a bound"] += any(cost["is_bound"] for cost in costs)
        nonces = []
        for step in row["steps"]:
            nonces += [call.visit["nonce"] for call in finished.get(step["step"], [])[:1]]
            if len(nonces) != step["step"] or self._file(step["tree"], "nonces").split() != nonces:
                yield f"the snapshot of step {step['step']} is not the work that was paid for"
            self.figures["finished steps"] += 1
        if abs(row["cost_usd"] - sum(c.usd for cs in finished.values() for c in cs)) > _ROUNDING:
            yield "its cost is not that of its steps"

    def _totals(self, spending: Any, listed: float, billed: float) -> Iterator[str]:
        total = spending["total"]
        parts = sum(part["usd"] for name, part in spending.items() if name != "total")
        if max(abs(total["usd"] - parts), abs(total["usd"] - listed)) > _ROUNDING:
            yield f"the total is {total['usd']}, its parts {parts} and the attempts {listed}"
        if not _covers(total, billed):
            yield f"the total is {total}, and the witness billed {billed:.6f}"
        self.figures["USD, at least"] += total["at_least_usd"]
        self.figures["USD, billed by the witness"] += billed
        self.figures["USD, at most"] += total["usd"]

    def _file(self, tree: str, path: str) -> str:
        store = self._folder / "snapshots.git"
        command = ["git", f"--git-dir={store}", "cat-file", "blob", f"{tree}:{path}"]
        return subprocess.run(command, capture_output=True, text=True).stdout


def _covers(cost: Any, billed: float) -> bool:
    least = cost.get("at_least_usd", 0) if cost["is_bound"] else cost["usd"]
    return bool(least - _ROUNDING <= billed <= cost["usd"] + _ROUNDING)
