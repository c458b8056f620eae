"""A scripted model server on loopback. It refuses conversations that break its API's documented rules.

It speaks the Messages API, also as the clouds do, and through `dialects` OpenAI's two.
"""

import hashlib
import json
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

from tests.support import dialects
from tests.support.pictures import picture_from


@dataclass
class Turn:
    """What the scripted model does with one request."""

    calls: list = field(default_factory=list)
    text: str = ""
    stop: str | None = None
    status: int = 200
    error: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    breaks: str | None = None  # "error" (which `error` describes), "silence" or "hangup", before the stream's end
    pace: float = 0  # seconds between events
    hold: threading.Event | None = None  # the stream's end waits for it


def seal(tools, system, messages):
    """Cache markers may move or change their lifetime. The stored runs' signatures depend on this text."""
    fixed, said = (json.dumps(part, sort_keys=True) for part in ([tools, system], messages))
    said = re.sub(r'"cache_control": \{.*?\}, ', "", said)
    return hashlib.sha256(f"{fixed[:-1]}, {said}]".replace('"ttl": "1h", ', "").encode()).hexdigest()


def _parts_of(blocks):
    """The blocks, with each result's own in its place."""
    for block in blocks:
        if block["type"] != "tool_result":
            yield block
        elif isinstance(block["content"], list):
            yield from block["content"]
        else:
            yield {"type": "text", "text": block["content"]}


def _text_of(result):
    return "\n".join(part["text"] for part in _parts_of([result]) if part["type"] == "text")


class Seen:
    """One request."""

    def __init__(self, body):
        self.body = body
        self.time = time.perf_counter()
        self.messages = body["messages"]
        self.tools = [tool["name"] for tool in body.get("tools", [])]
        self.blocks = [b for m in self.messages if isinstance(m["content"], list) for b in m["content"]]
        self.sources = [part["source"] for part in _parts_of(self.blocks) if part["type"] == "image"]
        self.pictures = [picture_from(source["data"]) for source in self.sources]
        size = len(json.dumps([body.get("tools"), body.get("system"), self.messages], separators=(",", ":")))
        size -= sum(len(source["data"]) for source in self.sources)
        self.tokens = size // 4 + sum(picture.width * picture.height // 750 for picture in self.pictures)

    @property
    def words(self):
        """All the text of the user's turns, captions included."""
        parts = _parts_of([block for m in self.messages if m["role"] == "user" for block in m["content"]])
        return "\n".join(part["text"] for part in parts if part["type"] == "text")

    @property
    def system(self):
        return "".join(block["text"] for block in self.body["system"])

    @property
    def opening(self):
        return self.blocks[0]["text"]

    @property
    def last_words(self):
        return self.blocks[-1].get("text", "")

    @property
    def asks_for_summary(self):
        return "context is nearly full" in self.last_words

    @property
    def results(self):
        """(call, succeeded, text) for each call so far."""
        calls = {b["id"]: (b["name"], b["input"]) for b in self.blocks if b["type"] == "tool_use"}
        answers = (b for b in self.blocks if b["type"] == "tool_result")
        return [(calls[b["tool_use_id"]], not b.get("is_error"), _text_of(b)) for b in answers]

    def signature(self, upto=None):
        return seal(self.body.get("tools"), self.body.get("system"), self.messages[:upto])

    def faults(self):
        roles = [message["role"] for message in self.messages]
        if roles[0] != "user" or roles[-1] != "user" or any(a == b for a, b in pairwise(roles)):
            yield "roles must alternate, from user to user"
        if {"temperature", "top_p", "top_k"} & self.body.keys() or "tool_choice" in self.body:
            yield "a field that recent models refuse"
        ids = [block["id"] for block in self.blocks if block["type"] == "tool_use"]
        if len(set(ids)) < len(ids):
            yield "a tool_use id is repeated"
        if len(self.pictures) > 100:
            yield "too many pictures"
        for source, picture in zip(self.sources, self.pictures, strict=True):
            if source["media_type"] != picture.get_format_mimetype():
                yield "a picture does not match its media type"
            if max(picture.size) > 2000 or len(source["data"]) > 5_000_000:
                yield "a picture is too large"
        if any(block.get("is_error") and not isinstance(block["content"], str) for block in self.blocks):
            yield "a result with is_error may hold only text"
        owed = []
        for index, message in enumerate(self.messages):
            content = message["content"] if isinstance(message["content"], list) else [{"type": "text", "text": "x"}]
            if not content or any(not str(b.get("text", b.get("content", "x"))).strip() for b in content):
                yield f"message {index} has empty content"
            if [b.get("tool_use_id") for b in content[: len(owed)]] != owed:
                yield f"message {index} must start with the results of the calls before it"
            if any(b["type"] == "tool_result" for b in content[len(owed) :]):
                yield f"message {index} has a result that answers nothing"
            if any(b["type"] == "thinking" and b["signature"] != self.signature(index) for b in content):
                yield f"message {index} has thinking from another conversation"
            owed = [b["id"] for b in content if b["type"] == "tool_use"]


class Server(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults = []
        self.keys = set()
        self.window = self.stated_window = 200_000
        self.overflows = 0
        self.refusals = 0  # that come of its habits
        self.ids = count(1)
        self.listing = None  # set it to answer as llama.cpp does: a list of models, and no lookup by name
        self.pages = {}  # more routes: for each path, a status and a body
        self.apis = {"messages", "bedrock", "vertex", "chat", "responses"}
        self.habits = set()  # see `dialects`
        self.refuses = lambda body: None  # returns an error for a body that this server would not take
        self.headers = []
        self.model = lambda _: Turn(status=400)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    plays_setup = False  # otherwise the setup agent only asks the user, and takes no turn of the script

    def plays(self, *turns):
        """In order, repeating the last. A turn is a call, a list of calls, a Turn, or a function of the request."""
        queue = list(turns)
        self.model = lambda _: queue.pop(0) if len(queue) > 1 else queue[0]

    def turn_for(self, seen):
        turn = self.model
        if "submit_setup" in seen.tools and not self.plays_setup:
            turn = "ask_user", {"question": "How are the tests run?"}
        while callable(turn):
            turn = turn(seen)
        return turn if isinstance(turn, Turn) else Turn(turn if isinstance(turn, list) else [turn])

    def stop(self):
        stopping = threading.Thread(target=self.shutdown)
        stopping.start()
        while stopping.is_alive():  # a connection wakes the loop, which otherwise looks only twice a second
            socket.create_connection(self.server_address).close()
            stopping.join(0.01)
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError, json.JSONDecodeError):  # clients are interrupted and killed on purpose
            super().handle()

    def answer(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def refuse(self, status, message, headers=(), **more):
        self.answer(status, {"type": "error", "error": {"type": "error", "message": message, **more}}, headers)

    def do_GET(self):
        server = self.server
        name = self.path.partition("?")[0].removeprefix("/v1/models").strip("/")
        server.headers.append(dict(self.headers))
        if self.path in server.pages:
            return self.answer(*server.pages[self.path])
        if server.listing is not None:
            return self.refuse(404, "not found") if name else self.answer(200, {"data": server.listing})
        thinking = {"thinking": {"types": {"adaptive": {"supported": True}}}}
        return self.answer(200, {"id": name, "max_input_tokens": server.stated_window, "capabilities": thinking})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.keys.add(self.headers.get("authorization") or self.headers.get("x-api-key"))
        server.headers.append(dict(self.headers))
        if self.path in server.pages:
            return self.answer(*server.pages[self.path])
        if (api := dialects.api_of(self.path)) not in server.apis:
            return self.answer(404, {"detail": "Not Found"})
        if error := server.refuses(body):
            return self.refuse(400, **error)
        neutral, faults = dialects.read(api, body, server.habits)
        if refusal := dialects.refusal(api, body, neutral, server.habits):
            server.refusals += 1
            return self.refuse(*refusal)
        seen = Seen(neutral)
        seen.sent = body
        seen.path = self.path
        seen.client_port = self.client_address[1]
        if faults := [*faults, *seen.faults()]:
            server.faults += faults
            return self.refuse(400, faults[0])
        if seen.tokens > server.window:
            server.overflows += 1
            return self.refuse(400, dialects.overflow(seen.tokens, server.window, server.habits))
        server.requests.append(seen)
        turn = server.turn_for(seen)
        if turn.status != 200:
            return self.refuse(turn.status, headers=turn.headers, **{"message": "scripted failure", **turn.error})
        if api in ("chat", "responses"):
            return self.stream(turn, api, *dialects.events(api, seen, turn, server))
        return self.stream(turn, api, *self.events(seen, turn))

    def events(self, seen, turn):
        blocks = [({"type": "thinking", "thinking": ""}, "signature_delta", "signature", seen.signature())]
        blocks += [({"type": "text", "text": ""}, "text_delta", "text", turn.text)] if turn.text else []
        for name, arguments in turn.calls:
            start = {"type": "tool_use", "id": f"toolu_{next(self.server.ids)}", "name": name, "input": {}}
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            blocks.append((start, "input_json_delta", "partial_json", text))
        cached = seen.tokens // 2 if len(seen.messages) > 1 and "cache_control" in seen.body else 0
        usage = {"input_tokens": seen.tokens - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
        body = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
        for index, (start, kind, key, text) in enumerate(blocks):
            body.append({"type": "content_block_start", "index": index, "content_block": start})
            pieces = (text[at : at + 80] for at in range(0, len(text), 80))
            body += [{"type": "content_block_delta", "index": index, "delta": {"type": kind, key: p}} for p in pieces]
            body.append({"type": "content_block_stop", "index": index})
        delta = {"stop_reason": turn.stop or ("tool_use" if turn.calls else "end_turn"), **turn.error}
        used = {"output_tokens": sum(len(text) + 80 for *_, text in blocks) // 4}
        ending = [{"type": "message_delta", "delta": delta, "usage": used}, {"type": "message_stop"}]
        failed = [{"type": "error", "error": turn.error or {"type": "overloaded_error", "message": "Overloaded"}}]
        return body, {None: ending, "error": failed}.get(turn.breaks, [])

    def stream(self, turn, api, body, ending):
        early, late = ([dialects.framed(api, event) for event in part] for part in (body, ending))
        self.send_response(200)
        self.send_header(
            "content-type", "application/vnd.amazon.eventstream" if api == "bedrock" else "text/event-stream"
        )
        self.send_header("content-length", sum(map(len, early + late)) + (turn.breaks == "hangup"))
        self.end_headers()
        for data in early if turn.pace else [b"".join(early)]:
            self.wfile.write(data)
            time.sleep(turn.pace)
        if turn.hold:
            turn.hold.wait(60)
        self.wfile.write(b"".join(late))
        self.close_connection = turn.breaks == "hangup"
