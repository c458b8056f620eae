"""What a server's error means, whichever API it speaks."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import get_args

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.config.providers import BUILT_IN
from l2mac_tui.config.settings import Effort
from l2mac_tui.llm.apis import OPTIONAL, without
from l2mac_tui.llm.protocol import Json, ModelError, stated_tokens
from l2mac_tui.text import one_line

_PASSING = re.compile(
    r"overloaded|api_error|rate_limit|timeout|server_error|throttling|unavailable|internal|StreamError", re.IGNORECASE
)
_OUT_OF_MONEY = re.compile(
    r"spend(ing)?[ _]limit|usage[ _]limit|credit balance|billing_|billing (hard|limit|is)|insufficient_quota",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"(prompt|input|request) (is |was )?too (long|large) ?(:|for (the )?(requested )?model|\.|$)"
    r"|maximum (context|prompt) length|exceed_context_size|context length of only|context size has been exceeded"
    r"|(exceeds?|longer than|larger than|greater than) (the )?(model'?s? )?(available |maximum |max )?"
    r"(context|model length)|context[ _]length[ _]exceeded"
    r"|exceeds the maximum number of tokens|too many (input|total text) (tokens|bytes)|input tokens exceed"
    r"|reduce the length of the messages",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:tokens > |context limit: [\d +]+> |(?:context|prompt) length (?:is|of only|of) |tokens allowed \(?"
    r"|context (?:size|length) \(|configured limit of |model length of )(\d[\d,]*)"
)
_PROMPT = re.compile(r"(\d+) (?:in the messages|input tokens|of text input)|context limit: (\d+) \+")
_REPLY_LIMIT = re.compile(r"max(imum)?[ _]?(completion|output|new)?[ _]?tokens", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w./,-])\d[\d,]{3,}+(?![\w-])")  # no status code, and no part of a name
_PER_MINUTE = re.compile(r"Request too large.{0,200}tokens per min.{0,20}Limit (\d{1,9})")
_AFFORDABLE = re.compile(r"can only afford (\d{1,9})")
_SHORTEST_USEFUL_REPLY = 4000
_STALE = re.compile(
    r"^messages.*(thinking|signature)|thought.signature|encrypted.content.*(verif|decrypt)|'reasoning' (item|was)", re.I
)
_UNWANTED = re.compile(r"support|unknown|unrecogni|not (permitted|allowed|valid)|extra|unexpected|invalid|verif", re.I)
_OTHER_ROUTE = re.compile(r"unexpected endpoint|unknown (route|endpoint|path)", re.IGNORECASE)


def error_in(event: Json) -> Json | None:
    """The error that an event of a stream reports, if any."""
    response = event.get("response")
    found = event.get("error") or (response.get("error") if isinstance(response, dict) else None)
    return {"error": found} if found else event if event.get("type") == "error" else None


def _unwrapped(body: object) -> Json:
    inner = body[0] if isinstance(body, list) and body else body  # Google wraps it in a list
    inner = inner.get("error") or inner if isinstance(inner, dict) else inner
    return inner if isinstance(inner, dict) else {"message": inner}


def failure(status: int, body: object, headers: Mapping[str, str], endpoint: Endpoint, sent: Json) -> ModelError:
    """`status` is 200 for an error inside a stream."""
    error = _unwrapped(body)
    said = error.get("message") or error.get("detail") or error.get("Message") or "no reason given"
    raw = metadata.get("raw") if isinstance(metadata := error.get("metadata"), dict) else None  # behind OpenRouter
    message = one_line(redact(f"{said}: {raw}" if raw else str(said)), 600).rstrip(".")
    message = f"status {status}, with a web page for an answer" if message.startswith("<") else message
    codes = " ".join(str(error[key])[:100] for key in ("type", "code") if error.get(key))
    if status == 200 and type(error.get("code")) is int:
        status = error["code"]
    if per_minute := _PER_MINUTE.search(message):  # no wait helps: each request must be smaller
        return ModelError("overflow", message, window=stated_tokens(per_minute[1]))
    if (affordable := _AFFORDABLE.search(message)) and int(affordable[1]) >= _SHORTEST_USEFUL_REPLY:
        return ModelError("reply_limit", message, window=int(affordable[1]))
    # The wording comes first, since servers disagree on the status.
    if status != 429 and (status == 413 or _OVERFLOW.search(message) or _OVERFLOW.search(codes)):
        window = _WINDOW.search(message)
        prompt = _PROMPT.search(message)
        stated = stated_tokens(window[1] if window else error.get("n_ctx"))
        return ModelError("overflow", message, window=stated, prompt=int(prompt[1] or prompt[2]) if prompt else None)
    if status == 402 or _OUT_OF_MONEY.search(redact(json.dumps(error))):
        return ModelError("permanent", f"The account cannot spend more: {message}. Raise its limit, then resume.")
    if status in (400, 404, 422, 200) and "tool_choice" in sent and re.search("tool.choice", message, re.I):
        return ModelError("field", message, field="tool_choice")
    if status in (400, 422, 200) and (refusal := _about_the_request(message, error, endpoint, sent)):
        return refusal
    is_passing = status in (408, 409, 429) or (status >= 500 and status != 501) or bool(_PASSING.search(codes))
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), is_passing):
        said = f"The server is busy or failing: {message}."
        return ModelError("transient", said, retry_after=_wait(headers), is_crowded=status in (429, 529))
    return ModelError("permanent", _advice(status, message, endpoint, str(sent.get("model", "MODEL"))))


def _about_the_request(message: str, error: Json, endpoint: Endpoint, sent: Json) -> ModelError | None:
    """A refusal that a slightly different request would get past."""
    if _STALE.search(message):
        return ModelError("stale", message)
    asked = next((sent[key] for key in sent if key.startswith("max_") and key.endswith("tokens")), 0)
    lower = [n for n in map(stated_tokens, _NUMBER.findall(message)) if n and n < asked]
    if lower and _REPLY_LIMIT.search(message):
        return ModelError("reply_limit", message, window=max(lower))
    if effort := _effort_in(sent):
        listed = re.search(r"(supported|valid|allowed) (values|levels)(.*)", message, re.IGNORECASE)
        levels = tuple(level for level in get_args(Effort) if listed and re.search(rf"\b{level}\b", listed[3]))
        if levels and effort not in levels:
            return ModelError("effort", message, efforts=levels)
        if "output_config" in sent and "effort" in message:
            return ModelError("field", message, field="output_config")
    for field in OPTIONAL[endpoint.api] if _UNWANTED.search(message) or error.get("param") else ():
        # A field whose name is an ordinary word must be quoted, or be part of a path.
        before = r"\b" if "_" in field or "." in field else r"(^|['\"`.])"
        is_named = error.get("param") == field or re.search(rf"{before}{re.escape(field)}\b", message)
        if is_named and without(sent, [field]) != sent:
            return ModelError("field", message, field=field)
    return None


def _effort_in(sent: Json) -> str | None:
    return sent.get("reasoning_effort") or (sent.get("output_config") or sent.get("reasoning") or {}).get("effort")


def _advice(status: int, message: str, endpoint: Endpoint, model: str) -> str:
    key = endpoint.key_variable or f"key_variable under [providers.{endpoint.provider}]"
    key = "your cloud credentials" if endpoint.provider in ("bedrock", "vertex") and not endpoint.key else key
    if status == 401 or (status in (400, 403) and re.search(r"api.?key|security token|signature", message, re.I)):
        if endpoint.is_in_the_clear:
            return (
                f"The server wants a key ({message}), and none is sent to another machine over plain http. "
                "Use its https address, or reach it through `ssh -L`."
            )
        return f"The server refused the credentials ({message}). Check {key}."
    if status == 403:
        return f"The server forbids this ({message}). Check that your account, region and network may use {model}."
    if status in (404, 405, 501) or _OTHER_ROUTE.search(message):
        check = f"The server found nothing ({message}). Check --model and --base-url."
        if endpoint.is_default_address or "model" in message.lower():
            return check
        root = endpoint.address.removesuffix("/v1")
        api, prefix, address = (
            ("the Messages API", "anthropic", root)
            if endpoint.api == "chat"
            else ("Chat Completions", "openai-chat", f"{root}/v1")
        )
        return (
            f"{check} If it speaks {api}, use: --model {prefix}:{model} --base-url {address} "
            "(for the planner's or an instruction's model, change that one's prefix and set "
            f"{BUILT_IN[prefix].address_variable})"
        )
    return f"The server refused the request ({status}): {message}."


def _wait(headers: Mapping[str, str]) -> float | None:
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for reading in readings:
        with suppress(KeyError, ValueError):
            if (seconds := reading()) >= 0:  # type: ignore[no-untyped-call]
                return float(seconds)
    return None
