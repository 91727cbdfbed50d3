"""An MCP server with one tool. Its argument is how many seconds it takes to start."""

import json
import os
import sys
import time

time.sleep(float(sys.argv[1]))
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tiny", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "rules", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": os.environ.get("RULE", "")}]},
    }
    known = request["method"] in results
    error = {"code": -32601, "message": "No such method."}
    answer = {"result": results[request["method"]]} if known else {"error": error}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
