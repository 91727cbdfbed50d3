"""A stand-in for GitHub: a local git remote, the API for comments, and a runner for action.yml."""

import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import reduce
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml

from pinbench import places
from support.real_git import git

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
REPOSITORY, TOKEN, KEY = "team/project", "made-up-token", "made-up-key-0123456789"


def evaluate(expression, context):
    """Evaluate the operators, texts and context values that action.yml uses."""

    def translated(match):
        word = match[0]
        if word in (known := {"&&": "and", "||": "or", "always()": "True"}) or word[0] == "'":
            return known.get(word, word)
        return repr(reduce(lambda at, key: (at or {}).get(key, ""), word.split("."), context))

    return eval(re.sub(r"&&|\|\||always\(\)|'[^']*'|[a-z][\w.-]*", translated, expression))


def filled(text, context):
    return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: str(evaluate(match[1], context)), text)


class Comments(BaseHTTPRequestHandler):
    def serve(self):
        comments, address = self.server.comments, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = address.path.removeprefix(f"/repos/{REPOSITORY}/issues/").split("/")
        status, reply = 200, {}
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            status = 401
        elif self.command == "GET":
            size, page = (int(parse_qs(address.query)[key][0]) for key in ("per_page", "page"))
            reply = [each for each in comments if each["pull"] == path[0]][(page - 1) * size :]
            reply = reply[:size]
        elif self.server.is_read_only:
            status = 403
        elif self.command == "POST":
            comments.append({"id": len(comments), "pull": path[0], "user": {"type": "Bot"}, **body})
        else:
            comments[int(path[1])].update(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = serve  # noqa: N815

    def log_message(self, *_):
        pass


@dataclass
class Job:
    """A finished job: whether it passed, what it printed, and what its steps were given."""

    passed: bool
    log: str
    folder: Path
    variables: dict

    @property
    def result(self):
        return json.loads((self.folder / "pinbench/diff.json").read_text())

    @property
    def summary(self):
        return (self.folder / "summary.md").read_text()


class GitHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Comments)
        self.folder, self.comments, self.is_read_only, self.jobs = folder, [], False, 0
        self.remote = folder / "server" / REPOSITORY
        self.remote.mkdir(parents=True)
        git(self.remote, "init", "-q", "--bare")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def comments_on(self, pull):
        return [each["body"] for each in self.comments if each["pull"] == str(pull)]

    def check(self, pull, base, head, *, event="pull_request", source=REPOSITORY, watch=None):
        """Run the action's steps on a new machine. `watch` is given the process of `compare`."""
        self.jobs += 1
        (temp := self.folder / f"job-{self.jobs}").mkdir()
        # This environment stands for the one that the step `install` makes.
        (temp / "pinbench-venv").symlink_to(sys.prefix)
        sides = {"base": {"sha": base}, "head": {"sha": head, "repo": {"full_name": source}}}
        payload = {"pull_request": {"number": pull, **sides}}
        (temp / "event.json").write_text(json.dumps(payload))
        context = {
            "github": {"event_name": event, "event": payload, "repository": REPOSITORY},
            "runner": {"temp": str(temp), "environment": "self-hosted"},
            "inputs": {"api-key": KEY, "token": TOKEN, "workers": "2"},
            "steps": {"install": {"outcome": "success"}},
        }
        inherited = re.compile("PATH|HOME|_PROXY|SSL_|CONDA|UV_|PIP_|NPM", re.IGNORECASE)
        shared = {name: value for name, value in os.environ.items() if inherited.search(name)} | {
            "CI": "true",
            "PINBENCH_CACHE": str(places.cache()),
            "RUNNER_TEMP": str(temp),
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SERVER_URL": (self.folder / "server").as_uri(),
            "GITHUB_API_URL": f"http://127.0.0.1:{self.server_port}",
            "GITHUB_OUTPUT": str(temp / "outputs"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary.md"),
        }
        job = Job(True, "", temp, {})
        for step in (each for each in ACTION["runs"]["steps"] if each["id"] != "install"):
            condition = step.get("if", "'true'")
            if not ((job.passed or "always()" in condition) and evaluate(condition, context)):
                continue
            own = {name: filled(value, context) for name, value in step.get("env", {}).items()}
            job.variables[step["id"]] = own
            with (temp / "log").open("a") as log:
                process = subprocess.Popen(
                    ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                    cwd=filled(step["working-directory"], context),
                    env=shared | own,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            if watch and step["id"] == "compare":
                watch(process, temp)
            job.passed &= process.wait() == 0
        job.log = (temp / "log").read_text()
        return job
