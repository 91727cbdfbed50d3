"""Putting one question to the user's own Codex."""

import json
from collections.abc import Iterable
from pathlib import Path

from pinbench.agents.asking import Answer, Query
from pinbench.agents.protocol import Launch
from pinbench.agents.stream import Event
from pinbench.errors import RefusedError
from pinbench.spec.text import as_object, as_objects, as_text, object_or_empty

_FEATURES_OFF = (
    *("shell_tool", "unified_exec", "apps", "plugins", "hooks", "multi_agent", "image_generation"),
    *("view_image", "browser_use", "computer_use", "goals", "sleep_tool", "tool_suggest"),
    *("memories", "unbounded_connection_retries"),
)
_SETTINGS = (
    *("web_search=disabled", "agents.enabled=false", "project_doc_max_bytes=0"),
    "tools.experimental_request_user_input.enabled=false",
)
_NO_TOOLS: Event = {
    **dict.fromkeys(["apply_patch_tool_type", "tool_mode", "multi_agent_version"]),
    "supports_search_tool": False,
    "experimental_supported_tools": [],
}
"""A model's entry in Codex's catalogue gives it tools that no setting turns off."""


class CodexAsker:
    """Has Codex answer on a ChatGPT plan, without the user's configuration and with no tools."""

    program = "codex"
    added_tokens: int | None = None

    def launch(self, model: str, reply_tokens: int, folder: Path, query: Query) -> Launch:
        if "using ChatGPT" not in query(["login", "status"]):
            raise RefusedError(
                "Codex is not logged in with ChatGPT, and on an API key nothing can limit what it "
                f"spends. Run `codex login`, or set OPENAI_API_KEY and use --model openai/{model}."
            )
        listed = map(object_or_empty, query(["debug", "models", "--bundled"]).split("\n"))
        models = [each | _NO_TOOLS for line in listed for each in as_objects(line.get("models"))]
        (catalogue := folder / "models.json").write_text(json.dumps({"models": models}))
        # It refuses a feature that it does not know.
        known = {line.partition(" ")[0] for line in query(["features", "list"]).split("\n")}
        settings = [*_SETTINGS, f"model_catalog_json={json.dumps(str(catalogue))}"]
        settings += [f"features.{name}=false" for name in _FEATURES_OFF if name in known]
        argv = ["exec", "--json", "--skip-git-repo-check", "--ephemeral", "--ignore-user-config"]
        argv += ["--sandbox=read-only", f"--model={model}", *(f"--config={s}" for s in settings)]
        # Such a key would be used in place of the login.
        return Launch([*argv, "-"], {"CODEX_API_KEY": "", "OPENAI_API_KEY": ""}, b"")

    def answer(self, events: Iterable[Event]) -> Answer:
        text = problem = ""
        for event in events:
            item = as_object(event.get("item"))
            if event.get("type") == "item.completed" and item.get("type") == "agent_message":
                text = as_text(item.get("text"))
            problem = as_text(as_object(event.get("error")).get("message")) or problem
        return Answer(text, 0, None if text else problem)
