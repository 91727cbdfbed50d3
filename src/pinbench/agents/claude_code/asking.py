"""Putting one question to the user's own Claude Code."""

from collections.abc import Iterable
from pathlib import Path

from pinbench.agents.asking import Answer, Query
from pinbench.agents.protocol import Launch
from pinbench.agents.stream import Event
from pinbench.spec.text import as_amount, as_object, as_objects, as_text

_SYSTEM = "Answer in full. The budget that you are shown only limits you to one reply."


class ClaudeCodeAsker:
    """Has Claude Code make exactly one model call, without the user's settings, hooks or files."""

    program = "claude"
    added_tokens: int | None = 10_000

    def launch(self, model: str, reply_tokens: int, folder: Path, query: Query) -> Launch:
        argv = ["--print", "--verbose", "--output-format=stream-json", f"--model={model}"]
        argv += ["--tools=", "--strict-mcp-config", "--setting-sources=", "--max-turns=1"]
        argv += ["--disable-slash-commands", "--no-session-persistence", "--system-prompt", _SYSTEM]
        # It looks at its budget after each call. Without one, it goes on with a reply that was cut.
        argv += ["--max-budget-usd=0.000001"]
        env = {
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(reply_tokens),
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_EXTRA_BODY": "",
            "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
        }
        return Launch(argv, env, b"")

    def answer(self, events: Iterable[Event]) -> Answer:
        text, cost, problem = "", None, ""
        for event in events:
            if event.get("type") == "assistant":
                message = as_object(event.get("message"))
                said = "".join(as_text(b.get("text")) for b in as_objects(message.get("content")))
                if message.get("model") == "<synthetic>":
                    problem = said
                else:
                    text += said
            elif event.get("type") == "result":
                cost = as_amount(event.get("total_cost_usd"))
        return Answer(text, cost, None if text else problem)
