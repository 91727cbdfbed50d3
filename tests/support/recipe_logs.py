"""Made-up logs of Gemini CLI, Qwen Code, Copilot CLI and OpenCode, in their real forms.

Each request has 1,000 tokens of input, 400 of them cached, and 100 of output, 20 of them thinking.
"""

import json
import sqlite3
from datetime import datetime
from hashlib import sha256

from support.logs import ROOT, at, save, unique

DIFF = "Index: a.py\n===\n--- a.py\n+++ a.py\n@@ -3,1 +3,1 @@\n-b\n+B\n"


def gemini_start(root=ROOT):
    digest = sha256(root.encode()).hexdigest()
    return {"sessionId": unique(0), "projectHash": digest, "startTime": at(0), "kind": "main"}


def gemini_call(second, name, args, output="", status="success", **fields):
    """Return the three versions of the message that holds a call."""
    tokens = {"input": 1000, "output": 80, "cached": 400, "thoughts": 20, "tool": 0, "total": 1100}
    reply = {"id": unique(second), "timestamp": at(second), "type": "gemini", "model": "m"}
    call = {"id": "call_1", "name": name, "args": args, "status": "scheduled", **fields}
    response = {"output" if status == "success" else "error": output}
    ended = call | {"status": status, "result": [{"functionResponse": {"response": response}}]}
    counted = reply | {"tokens": tokens}
    return [reply, counted | {"toolCalls": [call]}, counted | {"toolCalls": [ended]}]


def gemini_sample(root):
    def shell(second, command, *result):
        return gemini_call(second, "run_shell_command", {"command": command}, *result)

    return [
        gemini_start(root),
        *shell(1, "pytest", "Output: no\nExit Code: 1\nProcess Group PGID: 7"),
        {"$set": {"lastUpdated": at(1)}},
        *shell(2, "ruff", "Output: a\nExit Code: 1\nis quoted\nProcess Group PGID: 7"),
        *shell(3, "serve", "Command moved to background (PID: 9)."),
        *shell(4, "git push", "[Operation Cancelled] Reason: User denied execution.", "cancelled"),
        *gemini_call(5, "read_file", {"file_path": f"{ROOT}/a.py"}),
        *gemini_call(
            6,
            "write_file",
            {"file_path": "a.py", "content": "a\nB\n"},
            resultDisplay={"fileDiff": DIFF, "isNewFile": False},
        ),
        *gemini_call(7, "write_file", {"file_path": "new.py", "content": "1\n"}),
        *gemini_call(8, "activate_skill", {"name": "tidy"}),
        *gemini_call(9, "mcp_my_db_ask", {}, displayName="ask (my_db MCP Server)"),
    ]


def qwen(kind, second, **fields):
    place = {"uuid": f"{kind}{unique(second)}", "sessionId": "s", "timestamp": at(second)}
    return {**place, "type": kind, "cwd": ROOT, **fields}


def qwen_call(second, name, args, output="", **outcome):
    """Return the records of a request, of its reply with a call, and of the call's result."""
    event = {"event.name": "qwen-code.api_response", "model": "m", "total_token_count": 1100}
    event |= {"input_token_count": 1000, "output_token_count": 100, "thoughts_token_count": 20}
    event |= {"cached_content_token_count": 400}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 20}
    usage |= {"cachedContentTokenCount": 400, "totalTokenCount": 1100}
    call = {"functionCall": {"id": "call_1", "name": name, "args": args}}
    answer = {"functionResponse": {"id": "call_1", "name": name, "response": {"output": output}}}
    return [
        qwen("system", second, subtype="ui_telemetry", systemPayload={"uiEvent": event}),
        qwen("assistant", second, model="m", message={"parts": [call]}, usageMetadata=usage),
        qwen("tool_result", second, message={"parts": [answer]}, toolCallResult=outcome),
    ]


def qwen_sample(root):
    def shell(second, command, *output, **outcome):
        return qwen_call(second, "run_shell_command", {"command": command}, *output, **outcome)

    lines = [
        qwen("user", 0, message={"role": "user", "parts": [{"text": "Go."}]}),
        *shell(1, "pytest", "Output: no\nExit Code: 1\nSignal: (none)\nProcess Group PGID: 7"),
        *shell(2, "ruff", status="success", resultDisplay={"exitCode": 0}),
        *shell(3, "serve", "Background shell started."),
        *shell(4, "git push", "Ask first.", status="error", executionStatus="not_started"),
        *qwen_call(5, "read_file", {"file_path": f"{root}/a.py"}),
        *qwen_call(6, "edit", {"file_path": "a.py", "old_string": "b", "new_string": "B"}),
        *qwen_call(7, "write_file", {"file_path": "new.py", "content": "1\n"}),
        *qwen_call(8, "skill", {"skill": "tidy"}),
        *qwen_call(9, "mcp__my_db__ask", {}),
    ]
    return [line | {"cwd": root} for line in lines]


def copilot(kind, second, **data):
    return {"type": kind, "data": data, "id": unique(second), "timestamp": at(second)}


def copilot_start(root=ROOT):
    return copilot("session.start", 0, sessionId="s", context={"cwd": root})


def copilot_call(second, name, arguments, output="", ended=(), **begun):
    """Return the events of a request, of its reply, and of a call's start and end."""
    usage = {"model": "m", "inputTokens": 1000, "outputTokens": 100, "cacheReadTokens": 400}
    call = {"toolCallId": unique(second)}
    result = call | {"success": True, "result": {"content": output}} | dict(ended)
    return [
        copilot("session.usage_record", second, usage=usage | {"reasoningTokens": 20}),
        copilot("assistant.message", second, messageId=f"m{second}"),
        copilot(
            "tool.execution_start", second, **call, toolName=name, arguments=arguments, **begun
        ),
        copilot("tool.execution_complete", second, **result),
    ]


def copilot_sample(root):
    def shell(second, command, *result):
        return copilot_call(second, "bash", {"command": command}, *result)

    totals = {"m": {"requests": {"count": 9}, "usage": {"inputTokens": 9000, "outputTokens": 900}}}
    return [
        copilot_start(root),
        *shell(1, "pytest", "no\n<shellId: 0 completed with exit code 1>"),
        *shell(2, "ruff", "", {"shellExecution": {"exitCode": 0}}),
        *shell(3, "serve", "<command started in background with shellId: 2>"),
        *shell(4, "git push", "", {"success": False, "error": {"code": "rejected"}}),
        *copilot_call(5, "view", {"path": f"{root}/a.py"}),
        *copilot_call(6, "edit", {"path": "a.py", "old_str": "b", "new_str": "B"}),
        *copilot_call(7, "create", {"path": "new.py", "file_text": "1\n"}),
        *copilot_call(8, "skill", {"skill": "tidy"}),
        copilot("skill.invoked", 8, name="tidy", trigger="agent-invoked"),
        *copilot_call(9, "my_db-ask", {}, mcpServerName="my_db"),
        copilot("session.shutdown", 10, modelMetrics=totals),
    ]


def created(second):
    return {"created": int(datetime.fromisoformat(at(second)).timestamp() * 1000)}


def opencode_call(second, tool, given, tokens=None, **state):
    """Return a message with one call, as an export has it."""
    counts = {"total": 1100, "input": 600, "output": 80, "reasoning": 20, "cache": {"read": 400}}
    state = {"status": "completed", "input": given, "output": "", **state}
    info = {"role": "assistant", "modelID": "m", "time": created(second)}
    parts = [
        {"type": "step-start"},
        {"type": "tool", "tool": tool, "callID": "call_1", "state": state},
        {"type": "step-finish", "tokens": tokens or counts},
    ]
    return {"info": info | {"tokens": tokens or counts}, "parts": parts}


def exported(identity, *messages, second=0, directory=ROOT, **info):
    info = {"id": identity, "directory": directory, "time": created(second), **info}
    return {"info": info, "messages": list(messages)}


def opencode_sample(root):
    refusal = "The user rejected permission to use this specific tool call."
    messages = [
        opencode_call(1, "bash", {"command": "pytest"}, metadata={"exit": 1}),
        opencode_call(2, "bash", {"command": "ruff"}, metadata={"exit": 0}),
        opencode_call(3, "bash", {"command": "serve"}, metadata={"exit": None}),
        opencode_call(4, "bash", {"command": "git push"}, status="error", error=refusal),
        opencode_call(5, "read", {"filePath": f"{root}/a.py"}),
        opencode_call(6, "edit", {"filePath": "a.py", "oldString": "b", "newString": "B"}),
        opencode_call(7, "write", {"filePath": "new.py", "content": "1\n"}),
        opencode_call(8, "skill", {"name": "tidy"}),
        opencode_call(9, "my_db_ask", {}),
    ]
    return [exported("ses_1", *messages, directory=root)]


def database(file, *sessions):
    """Write exported sessions as OpenCode stores them, and return the open connection."""
    file.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(file)
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
        "CREATE TABLE session (id text, directory text, parent_id text, time_created integer);"
        "CREATE TABLE message (id text, session_id text, time_created integer, data text);"
        "CREATE TABLE part (id text, message_id text, data text);"
    )
    with connection:
        for each in sessions:
            info = each["info"]
            row = info["id"], info["directory"], info.get("parentID"), info["time"]["created"]
            connection.execute("INSERT INTO session VALUES (?, ?, ?, ?)", row)
            for number, message in enumerate(each["messages"]):
                identity = f"msg_{info['id']}_{number}"
                row = identity, info["id"], number, json.dumps(message["info"])
                connection.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
                rows = [(n, identity, json.dumps(part)) for n, part in enumerate(message["parts"])]
                connection.executemany("INSERT INTO part VALUES (?, ?, ?)", rows)
    return connection


SAMPLES = {
    "gemini": gemini_sample,
    "qwen": qwen_sample,
    "copilot": copilot_sample,
    "opencode": opencode_sample,
}
"""The same nine calls in each agent's records, given the project's folder."""


def write_sample(kind, file, root=ROOT):
    if kind == "opencode":
        database(file, *opencode_sample(root)).close()
    else:
        save(file, *SAMPLES[kind](root))
