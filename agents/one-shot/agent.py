"""An agent for models too small to call tools. It asks for one code block, and saves it.

The model is given the project's AGENTS.md, the task, and the file that the task names first in
backticks. The code block replaces that file. This is a `command` agent (see docs/agents.md).
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

ROLE = "You are a programmer. Answer with one code block and nothing else."
FENCE = "```"


def messages_for(task: str, target: Path) -> list[dict[str, str]]:
    manual = Path("AGENTS.md")
    rules = manual.read_text("utf-8-sig", "replace") if manual.is_file() else ""
    parts = [task]
    if target.is_file() and (content := target.read_text(errors="replace").strip()):
        parts.insert(0, f"This is {target}. Give all of it back.\n{FENCE}\n{content}\n{FENCE}")
    return [
        {"role": "system", "content": ROLE},
        {"role": "user", "content": "\n\n".join([*parts, rules]).strip()},
    ]


def ask(messages: list[dict[str, str]]) -> dict[str, Any]:
    body = {
        "model": os.environ["PINBENCH_MODEL"],
        "messages": messages,
        "temperature": float(os.environ.get("TEMPERATURE", "0.2")),
        "max_tokens": int(os.environ.get("MAX_TOKENS", "2048")),
        # This matches a closing fence, so that no time goes into an explanation after it.
        "stop": [f"\n{FENCE}\n\n"],
    }
    headers = {
        "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
        "Content-Type": "application/json",
    }
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    try:
        with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
            return json.load(response)
    except HTTPError as error:
        sys.exit(f"The model answered {error.code}: {error.read().decode(errors='replace')}")


def code_in(answer: str) -> str | None:
    """The first code block, which the stop sequence may have left open."""
    block = re.search(rf"{FENCE}[^\n]*\n(.*?)(?:\n{FENCE}|\Z)", answer, re.DOTALL)
    return block[1].rstrip() + "\n" if block else None


def main() -> None:
    task = sys.stdin.read().strip()
    if not (named := re.search(r"`(\w[\w./-]*\.\w+)`", task)):
        sys.exit("The task must name the file to write, like `src/slug.py`.")
    target = Path(named[1])
    reply = ask(messages_for(task, target))
    answer = reply["choices"][0]["message"].get("content") or ""
    if code := code_in(answer):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(code, encoding="utf-8")
    print(answer)
    print(f"\nWrote {target}." if code else "\nThe answer has no code block. Nothing was written.")
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    counts = {
        "input_tokens": usage.get("prompt_tokens", 0) - cached,
        "cache_read_tokens": cached,
        "output_tokens": usage.get("completion_tokens", 0),
    }
    print(json.dumps({**counts, "turns": 1}))


if __name__ == "__main__":
    main()
