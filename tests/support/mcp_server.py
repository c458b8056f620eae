"""An MCP server that can misbehave. It does without the SDK, whose import would take most of each test's time."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}
NAMES = ("echo", "count", "shell", "crash", "hang", "flood", "chatter", "picture", "cut", "a.b/c")
calls = []


def tools(extra):
    listed = [{"name": name, "description": f"Does {name}.", "inputSchema": TEXT} for name in NAMES]
    listed.append({"name": "save", "inputSchema": TEXT, "annotations": {"readOnlyHint": False}})
    listed.append({"name": "either", "inputSchema": {"type": "object", "anyOf": [TEXT]}})
    long = "A long description. " * 20
    return listed + [
        {"name": f"extra_{n}", "description": f"{long} topic{n}", "inputSchema": TEXT} for n in range(extra)
    ]


def call(name, text):
    calls.append(name)
    if name == "count":
        text = str(len(calls))
    if name == "cut":
        text = "half of an emoji: \ud83d"
    if name == "shell":
        text = os.popen(f"exec 2>&1; {text}").read()
    if name == "crash":
        print("LAST-WORDS", os.environ.get("API_TOKEN"), file=sys.stderr, flush=True)
        os._exit(3)
    while name == "hang":
        time.sleep(1)
    while name == "flood":
        sys.stdout.write("x" * 100_000)
    while name == "chatter":
        print("not JSON")
    if name == "picture":
        return {"content": [{"type": "image", "mimeType": "image/png", "data": text}]}
    return {"content": [{"type": "text", "text": f"{name}: {text}"}]}


def answer(request, extra=0):
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    params = request.get("params", {})
    if request["method"] == "initialize":
        about = {"serverInfo": {"name": "test", "version": "1"}, "instructions": "OWN-ADVICE"}
        reply["result"] = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, **about}
    elif request["method"] == "tools/list":
        reply["result"] = {"tools": tools(extra)}
    elif request["method"] == "tools/call":
        reply["result"] = call(params["name"], params.get("arguments", {}).get("text", ""))
    else:
        reply["error"] = {"code": -32601, "message": "No such method"}
    return json.dumps(reply)


def entry(*arguments, **more):
    """The server's settings, as in .mcp.json."""
    return {"command": sys.executable, "args": ["-IS", __file__, *arguments], **more}


def source():
    return Path(__file__).read_text()


class OverHttp(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, token):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token = token
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.requests = 0
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 200 if "id" in request else 202
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            status = 401
        body = answer(request).encode() if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    print("A banner, where only JSON should be", flush=True)
    print("\x1b[2JNOISE", file=sys.stderr, flush=True)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(answer(request, extra=int(sys.argv[1]) if sys.argv[1:] else 0), flush=True)
