"""A scripted ACP agent, with no model. It speaks both protocols by hand, since their SDKs take seconds to import.

Its argument is a JSON file with a list of steps for each session, in the order in which they start. A step is the
name of a method of `Agent` and its arguments, or else a call of a tool. What it hears goes to a log beside that file.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

SCRIPT = Path(sys.argv[1])


class Cancelled(Exception):
    pass


def log(**entry):
    with open(f"{SCRIPT}.log", "a") as file:
        print(json.dumps(entry), file=file)


def send(stream, **message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=stream, flush=True)


class Agent:
    def __init__(self):
        self.inbox = queue.Queue()
        self.ids = iter(range(100, 10_000))
        self.requests = 0  # in this turn
        self.dollars = 0
        self.price = None  # of a request
        self.obeys_cancel = True
        self.listen(sys.stdin)

    def listen(self, stream):
        def read():
            for line in stream:
                self.inbox.put(json.loads(line))
            if stream is sys.stdin:
                os._exit(0)

        threading.Thread(target=read, daemon=True).start()

    def wait_for(self, number):
        while True:
            message = self.inbox.get()
            if message.get("method") == "session/cancel" and self.obeys_cancel:
                raise Cancelled
            if message.get("id") == number and "method" not in message:
                return message.get("result") or message["error"]

    def ask(self, stream, method, **params):
        send(stream, id=(number := next(self.ids)), method=method, params=params)
        return self.wait_for(number)

    def update(self, what, **fields):
        send(
            sys.stdout, method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": what, **fields}}
        )

    def serve(self):
        while True:
            message = self.inbox.get()
            if "id" in message and "method" in message:
                answer = getattr(self, message["method"].replace("/", "_"))(**message["params"])
                send(sys.stdout, id=message["id"], **answer)

    def initialize(self, **_):
        return {"result": {"protocolVersion": 1}}

    def session_new(self, cwd, mcpServers, **_):
        number = 0
        while True:  # a folder is made by only one of the sessions that start together
            try:
                os.mkdir(f"{SCRIPT}.{number}")
                break
            except FileExistsError:
                number += 1
        self.steps = json.loads(SCRIPT.read_text())[number]
        (server,) = mcpServers
        bridge = subprocess.Popen([server["command"], *server["args"]], stdin=-1, stdout=-1, text=True)
        self.tools = bridge.stdin
        self.listen(bridge.stdout)
        us = {"name": "scripted", "version": "1"}
        self.ask(self.tools, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=us)
        send(self.tools, method="notifications/initialized")
        log(tools=[tool["name"] for tool in self.ask(self.tools, "tools/list")["tools"]], folder=os.listdir(cwd))
        modes = [{"id": name, "name": name} for name in ("auto", "default")]
        return {"result": {"sessionId": "s", "modes": {"currentModeId": "auto", "availableModes": modes}}}

    def session_set_mode(self, modeId, **_):
        log(mode=modeId)
        return {"result": {}}

    def session_prompt(self, prompt, **_):
        log(prompt="\n".join(block["text"] for block in prompt))
        self.requests = 0
        reason = "end_turn"
        try:
            while self.steps:
                name, *arguments = self.steps.pop(0)
                if name == "end":
                    break
                if name == "error":
                    return {"error": arguments[0]}
                getattr(self, name)(*arguments) if hasattr(self, name) else self.call(name, *arguments)
        except Cancelled:
            reason = "cancelled"
            log(cancelled=True)
        if self.price:
            self.dollars += self.price * self.requests
            self.update("usage_update", used=1000, size=100_000, cost={"amount": self.dollars, "currency": "USD"})
        usage = {"totalTokens": 1050, "outputTokens": 50, "cachedReadTokens": 400}
        return {"result": {"stopReason": reason, "usage": {key: n * self.requests for key, n in usage.items()}}}

    def call(self, name, arguments):
        self.requests += 1
        if self.is_allowed(name=f"mcp__l2mac__{name}", kind="other"):
            result = self.ask(self.tools, "tools/call", name=name, arguments=arguments)
            log(result=[block.get("text", block["type"]) for block in result["content"]], failed=result.get("isError"))

    def is_allowed(self, **call):
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        call["toolCallId"] = str(next(self.ids))
        answer = self.ask(sys.stdout, "session/request_permission", sessionId="s", toolCall=call, options=options)
        return answer["outcome"].get("optionId") == "allow_once"

    # Steps

    def say(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": os.path.expandvars(text)})

    def asks_for(self, call):
        log(allowed=self.is_allowed(**call))

    def runs_unasked(self, command):
        log(status=(code := subprocess.run(command, shell=True, capture_output=True).returncode))
        status = "failed" if code else "completed"
        self.update("tool_call", toolCallId="own", title="A command", kind="execute", status=status)

    def costs(self, dollars):
        self.price = dollars

    def ignores_cancel(self):
        self.obeys_cancel = False

    def hangs(self):
        log(hangs=True)
        self.wait_for(-1)

    def dies(self):
        print("Out of luck.", file=sys.stderr, flush=True)
        os._exit(7)


if __name__ == "__main__":
    Agent().serve()
