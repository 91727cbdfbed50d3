"""The steps of the GitHub Action in action.yml: `compare`, `save` and `report`.

It never checks out a pull request: both revisions are read as git objects. The settings come from
the base, and only a pull request from a branch of the repository itself can start runs.
"""

import base64
import json
import os
import secrets
import sys
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from pinbench.errors import PinbenchError, RefusedError

MARK = "<!-- pinbench diff -->"
_PAGE, _API_SECONDS = 100, 60


@dataclass(frozen=True)
class Job:
    """The pull request that a job is for, and the folder that its steps share."""

    event: str
    repository: str
    pull: Any
    folder: Path
    token: str
    key: str

    @classmethod
    def from_environment(cls) -> "Job":
        """Read the job, and take its secrets out of what other programs would inherit."""
        env = os.environ
        pull = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
        if not pull:
            raise RefusedError("The action checks a pull request. Use it with `on: pull_request`.")
        folder = Path(env["RUNNER_TEMP"], "pinbench")
        env["XDG_DATA_HOME"] = str(folder / "data")
        token, key = env.pop("PINBENCH_TOKEN", ""), env.pop("PINBENCH_KEY", "")
        return cls(env["GITHUB_EVENT_NAME"], env["GITHUB_REPOSITORY"], pull, folder, token, key)

    @property
    def clone(self) -> Path:
        return self.folder / "repository.git"

    @property
    def result(self) -> Path:
        return self.folder / "diff.json"

    @property
    def address(self) -> str:
        return f"{os.environ['GITHUB_SERVER_URL']}/{self.repository}"

    @property
    def why_no_runs(self) -> str | None:
        if (self.pull["head"]["repo"] or {}).get("full_name") != self.repository:
            return "A pull request from a fork gets no key. To measure it, push it to a branch."
        if self.event != "pull_request":
            return f"The event `{self.event}` gets no key. Runs need `on: pull_request`."
        return None


def _sign_in(job: Job) -> None:
    from pinbench.study.diff.remote import ONLY_FOR_GIT

    secret = base64.b64encode(f"x-access-token:{job.token}".encode()).decode()
    ONLY_FOR_GIT.update(
        GIT_CONFIG_COUNT="1",
        GIT_CONFIG_KEY_0=f"http.{job.address}.extraHeader",
        GIT_CONFIG_VALUE_0=f"Authorization: Basic {secret}",
    )


def compare(job: Job) -> int:
    from pinbench.cli.common import say
    from pinbench.cli.diff import builder
    from pinbench.relay.provider import KEY_VARIABLES
    from pinbench.spec.campaign import is_free
    from pinbench.study.diff.comparing import Comparing, Request
    from pinbench.study.diff.remote import git
    from pinbench.study.diff.text import as_markdown, as_text

    _sign_in(job)
    base, head = job.pull["base"]["sha"], job.pull["head"]["sha"]
    job.clone.mkdir(parents=True, exist_ok=True)
    git(job.clone, "init", "--quiet", "--bare", "--template=", "--initial-branch=base")
    wanted = [f"+{base}:refs/heads/base", f"+{head}:refs/heads/new"]
    git(job.clone, "fetch", "--quiet", "--no-tags", "--", job.address, *wanted)
    # What has reached the base since the branch left it is no part of the pull request.
    old = git(job.clone, "merge-base", base, head)
    comparing = Comparing(Request(job.clone, old, head, settings_from=base, remote=job.address))
    settings, why = comparing.folder.settings, job.why_no_runs
    if settings and not (why or job.key or is_free(settings.model)):
        why = "The job has no key. Give the action one as `api-key`."
    if why:
        result = comparing.unmeasured(why)
    else:
        own = settings.provider.key_variable if settings else None
        names = [own] if own else [usual for usual, *_ in KEY_VARIABLES.values()]
        environ = {**os.environ, **dict.fromkeys(names, job.key)}
        workers = os.environ.get("PINBENCH_WORKERS", "1")
        if not (workers.isdecimal() and int(workers)):
            raise RefusedError("The action's `workers` must be a whole number above 0.")
        result = comparing.measure(builder(spend=True, workers=int(workers), environ=environ), say)
    job.result.write_text(result.model_dump_json(), "utf-8")
    job.result.with_suffix(".md").write_text(as_markdown(result), "utf-8")
    say(as_text(result), sys.stdout)
    site = Path(result.measured.site).parent if result.measured else ""
    _append("GITHUB_OUTPUT", f"result={job.result}\nsite={site}\n")
    return 0


def save(job: Job) -> int:
    """Store the runs of a `compare` that was cancelled or killed, and settle its reservation."""
    if any(job.folder.glob("data/*/*/*/*/reserved.json")):
        from pinbench.drafts.repository import Repository
        from pinbench.study.diff.comparing import opened

        _sign_in(job)
        with opened(Repository(job.clone), job.address):
            print("Stored the runs so far, and recorded their cost.")
    return 0


def report(job: Job) -> int:
    result = json.loads(job.result.read_bytes())
    text = job.result.with_suffix(".md").read_text("utf-8")
    _append("GITHUB_STEP_SUMMARY", text)
    try:
        _comment(
            job, f"{MARK}\n{text}", is_news=bool(result["changed_files"] or result["failures"])
        )
    except OSError as error:
        # A fork's token may not write, and the verdict must not depend on that.
        print(f"No comment was written ({error}). The job's summary has the result.")
    return 1 if result["failures"] else 0


def _comment(job: Job, body: str, *, is_news: bool) -> None:
    """Update the action's comment. A pull request that leaves the harness alone gets no new one."""
    own = next((each for each in _comments(job) if _is_ours(each)), None)
    if own and own["body"] != body:
        _call(job, "PATCH", f"issues/comments/{own['id']}", {"body": body})
    elif is_news and not own:
        _call(job, "POST", f"issues/{job.pull['number']}/comments", {"body": body})


def _is_ours(comment: Any) -> bool:
    """Whether a comment is the action's. Anyone can copy its mark, but not post as a bot."""
    is_bot = (comment.get("user") or {}).get("type") == "Bot"
    return is_bot and str(comment.get("body")).startswith(MARK)


def _comments(job: Job) -> Iterator[Any]:
    for page in count(1):
        path = f"issues/{job.pull['number']}/comments?per_page={_PAGE}&page={page}"
        yield from (found := _call(job, "GET", path))
        if len(found) < _PAGE:
            return


def _call(job: Job, method: str, path: str, body: object = None) -> Any:
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{job.repository}/{path}",
        data=None if body is None else json.dumps(body).encode(),
        headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
        method=method,
    )
    request.add_unredirected_header("Authorization", f"Bearer {job.token}")
    with urllib.request.urlopen(request, timeout=_API_SECONDS) as reply:
        return json.load(reply)


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main(step: str) -> int:
    # A pull request's text is printed, and must not be read as a command to the runner.
    end = secrets.token_hex(16)
    print(f"::stop-commands::{end}", flush=True)
    try:
        return {"compare": compare, "save": save, "report": report}[step](Job.from_environment())
    except PinbenchError as error:
        print(error, flush=True)
        return error.exit_code
    finally:
        print(f"::{end}::", flush=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
