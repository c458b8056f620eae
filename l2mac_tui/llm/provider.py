"""The Messages API through the official SDK. Importing this takes two seconds, so `llm.lazy` does it off the loop."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2

from l2mac_tui.config.credentials import NO_CREDENTIALS, redact
from l2mac_tui.config.settings import DEFAULT_MODEL
from l2mac_tui.llm.assembly import Assembly
from l2mac_tui.llm.protocol import Delta, Json, ModelError, ModelInfo, Reply
from l2mac_tui.text import brief_list, one_line

# A small local model can take many minutes to read its first prompt.
_TIMEOUT = httpx2.Timeout(1200, connect=15)
_LOOKUP_TIMEOUT = 20
_TRANSIENT_TYPES = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error", "server_error")
_OUT_OF_MONEY = re.compile(r"spend(ing)?[ _]limit|usage[ _]limit|credit balance|billing", re.IGNORECASE)
_TOO_LONG = re.compile(r"too long: \d+ tokens > (\d+)|exceed context limit: [\d +]+> (\d+)")


class AnthropicModel:
    def __init__(self, base_url: str | None) -> None:
        with _translated("the model server"):
            client = anthropic.AsyncAnthropic(base_url=base_url, max_retries=0, timeout=_TIMEOUT)
        if not (client.api_key or client.auth_token or client.credentials):
            if not base_url:
                raise ModelError("permanent", NO_CREDENTIALS)
            client = anthropic.AsyncAnthropic(base_url=base_url, api_key="none", max_retries=0, timeout=_TIMEOUT)
        if not (client.api_key or "").strip().isprintable() or not (client.api_key or "").isascii():
            raise ModelError("permanent", "ANTHROPIC_API_KEY holds characters that no key has. Set it again.")
        client.api_key = client.api_key and client.api_key.strip()
        self._client, self._messages, self._models = client, client.messages, client.models
        self._server = str(client.base_url).rstrip("/")

    async def describe(self, name: str | None) -> ModelInfo:
        wanted = name or DEFAULT_MODEL
        with _translated(self._server):
            if found := await _if_offered(self._models.with_raw_response.retrieve(wanted, timeout=_LOOKUP_TIMEOUT)):
                return _info(wanted, found)
            page = await _if_offered(self._models.with_raw_response.list(timeout=_LOOKUP_TIMEOUT))
            listed = {entry["id"]: entry for entry in page.get("data") or []}
        if name is None and len(listed) == 1:
            wanted = next(iter(listed))
        if listed and wanted not in listed:
            raise ModelError(
                "unknown_model", f"The server has no model {wanted}. Choose with --model: {brief_list(listed)}."
            )
        return _info(wanted, listed.get(wanted, {}))

    async def stream(self, body: Json, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        assembly = Assembly(reply, on_delta)
        try:
            with _translated(self._server):
                # Raw events: the SDK's typed ones cost more than the rest of a turn, and it hides a cut-off call.
                stream: Any = await self._messages.create(**body)
                async with stream:
                    async for event in anthropic.AsyncStream.raw_events(stream.response):
                        if event.event == "error":
                            raise _from_response(200, event.json(), None)
                        if event.data.startswith("{"):
                            assembly.take(event.json())
        finally:
            assembly.finish()
        if not reply.stop_reason:
            raise ModelError("transient", "The reply broke off before its end.")

    async def close(self) -> None:
        await self._client.close()


async def _if_offered(lookup: Awaitable[Any]) -> Json:
    """Empty where the server has no such model, or no such endpoint."""
    try:
        return dict(json.loads(await (await lookup).read()))
    except anthropic.APIStatusError as error:
        if error.status_code in (400, 404, 405, 501):
            return {}
        raise


def _info(name: str, entry: Json) -> ModelInfo:
    def at(*keys: str) -> Any:
        value: Any = entry
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    thinking = bool(at("capabilities", "thinking", "types", "adaptive", "supported"))
    return ModelInfo(name, at("max_input_tokens") or at("meta", "n_ctx"), at("max_tokens"), thinking)


@contextmanager
def _translated(server: str) -> Iterator[None]:
    try:
        yield
    except anthropic.APIStatusError as error:
        raise _from_response(error.status_code, error.body, error.response.headers.get("retry-after")) from error
    except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
        cause = one_line(redact(str(error.__cause__ or error))) or type(error).__name__
        raise ModelError("transient", f"The connection to {server} failed: {cause}.") from error
    except anthropic.AnthropicError as error:
        raise ModelError("permanent", one_line(redact(str(error)), 400)) from error
    except (ValueError, KeyError) as error:
        raise ModelError("transient", f"{server} answered with something that is not the Messages API.") from error


def _from_response(status: int, body: object, retry_after: str | None) -> ModelError:
    inner = body.get("error", body) if isinstance(body, dict) else body
    error: Json = inner if isinstance(inner, dict) else {"message": inner}
    message = one_line(redact(str(error.get("message") or "no reason given")), 400).rstrip(".")
    message = f"status {status}, with a web page for an answer" if message.startswith("<") else message
    too_long = _TOO_LONG.search(message)
    if too_long or status == 413 or error.get("type") == "exceed_context_size_error":
        return ModelError(
            "overflow", message, window=int(too_long[1] or too_long[2]) if too_long else error.get("n_ctx")
        )
    if _OUT_OF_MONEY.search(redact(json.dumps(error))):
        return ModelError("permanent", f"The account cannot spend more: {message}. Raise its limit, then resume.")
    if status in (401, 403):
        return ModelError("permanent", f"The server refused the API key ({message}). Check ANTHROPIC_API_KEY.")
    if status in (404, 405, 501):
        return ModelError("permanent", f"The server found nothing ({message}). Check --model and --base-url.")
    if status in (408, 409, 429) or status >= 500 or error.get("type") in _TRANSIENT_TYPES:
        wait = float(retry_after) if retry_after and retry_after.replace(".", "", 1).isdecimal() else None
        return ModelError("transient", f"The server is busy or failing: {message}.", retry_after=wait)
    if status == 400 and message.startswith("messages") and re.search("thinking|signature", message):
        return ModelError("stale", message)
    return ModelError("permanent", f"The server refused the request ({status}): {message}.")
