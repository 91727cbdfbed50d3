"""The agent of kills.py. It runs in the sandbox, and tells the witness all that it knows."""

import json
import os
import secrets
import subprocess
import sys
import urllib.request
from pathlib import Path

scenario, number = sys.stdin.read().split()
step, arm = int(number), Path("AGENTS.md").read_text().split()[0]
nonces = Path("nonces")
earlier = nonces.read_text().split() if nonces.exists() else []
visit = {
    "scenario": scenario,
    "arm": arm,
    "step": step,
    "nonce": secrets.token_hex(8),
    "earlier": earlier,
    "commits": int(subprocess.check_output(["git", "rev-list", "--count", "HEAD"])),
}


def call(*, stream: bool) -> None:
    message = {"role": "user", "content": json.dumps(visit)}
    body = {"model": "witness", "max_tokens": 1000, "stream": stream, "messages": [message]}
    request = urllib.request.Request(
        f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages",
        json.dumps(body).encode(),
        {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"},
    )
    urllib.request.urlopen(request).read()


# Only the sandbox's end can stop this one.
subprocess.Popen(["sleep", "600"], start_new_session=True)
call(stream=False)
# Half of the work lies between the calls, so that a step begun on a killed one's files shows.
nonces.write_text("\n".join([*earlier, visit["nonce"]]))
for part in range(40):
    Path(f"part-{step}-{part}").write_text(f"{visit['nonce']} {part}\n")
call(stream=True)
solved = step <= {"plain": 1, "told": 2, "guided": 3}[arm]
Path(f"work-{step}").write_text("done\n" if solved else "not yet\n")
subprocess.run("git add nonces && git commit -qm Work", shell=True, check=True)
print("Finished.")
