"""Runs mini-swe-agent's own loop and prompts in the sandbox, and says what happens in JSON lines.

Its `mini` command prints for people, reads no manual and cannot go on with a conversation.
This file is handed to the toolchain's Python, so it imports nothing of pinbench.
"""

import json
import logging
import os
import site
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

Message = dict[str, Any]

_MANUAL = (
    "{% if manual %}\n\nThe project's instructions, from {{manual_name}}:\n\n{{manual}}{% endif %}"
)
_NO_OUTPUT = {"output": "", "returncode": 0, "exception_info": ""}
_CUT_SHORT = {"output": "", "returncode": -1, "exception_info": "The command was interrupted."}


class Reporter:
    """Stands between the loop and its model and shell."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.asking = False
        self.said = ""

    def emit(self, kind: str, **fields: object) -> None:
        print(json.dumps({"type": kind, **fields}, default=str), file=self.stream, flush=True)

    def follow(self, model: Any, shell: Any) -> None:
        query, execute = model.query, shell.execute

        def reported_query(messages: list[Message]) -> Message:
            self.asking = True
            try:
                reply: Message = query(messages)
            except Exception as error:
                self.asking = False
                # A reply with no proper tool call is raised as an error, and is billed as well.
                for message in getattr(error, "messages", ())[:1]:
                    self.reply(message["extra"])
                raise
            self.reply(reply["extra"])
            self.asking = False
            return reply

        def reported_execute(action: Message) -> Message:
            call = action.get("tool_call_id")
            self.emit("command", id=call, command=action.get("command"))
            done: Message = execute(action)
            output = done["output"] + done["exception_info"]
            self.emit("output", id=call, output=output[:100_000], code=done["returncode"])
            return done

        def reported_retry(record: logging.LogRecord) -> bool:
            if record.getMessage().startswith("Retrying"):
                self.emit("retry", text=record.getMessage())
            return True

        model.query, shell.execute = reported_query, reported_execute
        logging.getLogger("litellm_model").addFilter(reported_retry)

    def reply(self, extra: Message) -> None:
        response = extra["response"]
        usage = response.get("usage") or {}
        cached = usage.get("prompt_tokens_details") or {}
        choice = response["choices"][0]
        message = choice["message"]
        refusal = (message.get("provider_specific_fields") or {}).get("refusal")
        self.said = message.get("content") or refusal or ""
        self.emit(
            "reply",
            text=self.said,
            refused=bool(refusal) or choice.get("finish_reason") == "content_filter",
            model=response.get("model"),
            cost=extra.get("cost"),
            input=usage.get("prompt_tokens"),
            output=usage.get("completion_tokens"),
            cache_read=cached.get("cached_tokens"),
            cache_write=usage.get("cache_creation_input_tokens"),
        )


def build(settings: Message) -> Any:
    """The default agent with the packaged mini.yaml, as `mini` would set it up."""
    import yaml

    package = import_module("minisweagent")
    # It prices calls with this module but does not import it, and nor does litellm 1.114.
    import_module("litellm.cost_calculator")
    merge = import_module("minisweagent.utils.serialize").recursive_merge
    config = merge(
        yaml.safe_load((package.package_dir / "config/mini.yaml").read_text()),
        yaml.safe_load(os.environ.get("PINBENCH_MINI_CONFIG", "")) or {},
        settings["config"],
    )
    config["agent"]["system_template"] += _MANUAL
    return import_module("minisweagent.agents").get_agent(
        import_module("minisweagent.models").get_model(config=config["model"]),
        import_module("minisweagent.environments").get_environment(
            config["environment"], default_type="local"
        ),
        config["agent"],
        default_type="default",
    )


def carry_on(agent: Any, trajectory: Message, reply: str) -> None:
    """Have the loop open with the conversation so far and the reply, in place of a new task."""
    history = [message for message in trajectory["messages"] if message.get("role") != "exit"]
    # The command that submits gets no result, and no API accepts a call without one.
    if actions := history[-1].get("extra", {}).get("actions"):
        submitted = trajectory["info"]["exit_status"] == "Submitted"
        outputs = [_NO_OUTPUT if submitted else _CUT_SHORT] * len(actions)
        history += agent.model.format_observation_messages(history[-1], outputs)
    history.append(agent.model.format_message(role="user", content=reply))
    add = agent.add_messages
    agent.add_messages = lambda *messages: add(*(messages if agent.messages else history))


def main() -> None:
    # litellm prints advice on standard output.
    reporter = Reporter(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    settings = json.load(sys.stdin)
    # Not PYTHONPATH, which the agent's own commands would inherit.
    sys.path.insert(0, settings["packages"])
    site.addsitedir(settings["packages"])
    agent = build(settings)
    reporter.follow(agent.model, agent.env)
    manual_file, saved = Path(settings["manual"]), agent.config.output_path
    manual = manual_file.read_text(errors="replace") if manual_file.is_file() else ""
    if settings["resume"] and saved.is_file():
        carry_on(agent, json.loads(saved.read_text()), settings["message"])
    reporter.emit("start", manual=settings["manual"] if manual else None)
    try:
        end = agent.run(settings["message"], manual=manual, manual_name=settings["manual"])
    except (Exception, KeyboardInterrupt) as error:
        reporter.emit(
            "end",
            status=type(error).__name__,
            text=str(error),
            http_status=getattr(error, "status_code", None),
            call_was_cut=reporter.asking,
        )
        raise SystemExit(1) from None
    words = (reporter.said.strip(), end["submission"].strip())
    reporter.emit("end", status=end["exit_status"], text="\n\n".join(filter(None, words)))


if __name__ == "__main__":
    main()
