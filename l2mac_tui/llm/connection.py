"""Talks to one endpoint through its provider's SDK. The subclasses import the SDKs, which takes seconds."""

import json
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import httpx2

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.llm import apis, failures
from l2mac_tui.llm.model_protocol import Delta, Json, ModelError, Reply, sdk_message
from l2mac_tui.llm.reply_builder import ReplyBuilder
from l2mac_tui.text import one_line

# A small local model can take many minutes to read its first prompt.
TIMEOUT = httpx2.Timeout(1200, connect=15)
NO_KEY = "none"  # sent where there is no key, since the SDKs want one
_LOOKUP_SECONDS = 20
_KEY_HEADERS = ("x-api-key", "api-key", "x-amz-security-token")


class Connection:
    sdk: ModuleType  # both SDKs name their errors alike
    client: Any

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        if not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise ModelError("key", f"{endpoint.key_variable} holds characters that no key has. Set it again.")

    @property
    def _address(self) -> str:
        return str(self.client.base_url).rstrip("/")

    def http_client(self) -> Any:
        """Make the HTTP client for the SDK's client to use."""
        mounts: dict[str, None] = {}
        if self.endpoint.is_this_machine:
            # A proxy from the environment would send what is meant for this machine, and its key, to another one.
            mounts = {"all://": None, "http://": None}
        hooks = {"request": [self._keep_key_from_other_hosts]}
        return self.sdk.DefaultAsyncHttpxClient(mounts=mounts, event_hooks=hooks)

    async def _keep_key_from_other_hosts(self, request: httpx2.Request) -> None:
        """Drop the key from a request that was redirected. The client itself drops only the Authorization header."""
        base_url = httpx2.URL(str(self.client.base_url))
        is_same_origin = request.url.scheme == base_url.scheme and request.url.netloc == base_url.netloc
        is_https_on_same_host = request.url.scheme == "https" and request.url.host == base_url.host
        if is_same_origin or is_https_on_same_host:
            return
        for name in _KEY_HEADERS:
            request.headers.pop(name, None)

    def cancel_custom_headers(self, variable: str) -> dict[str, Any]:
        """Return headers that cancel those in an environment variable such as OPENAI_CUSTOM_HEADERS.

        An SDK adds those to every client's requests, though they are meant for its own provider.
        """
        headers = {}
        for line in os.environ.get(variable, "").split("\n"):
            if ":" not in line:
                continue
            name = line.partition(":")[0].strip()
            if name.lower() == "authorization":
                headers[name] = f"Bearer {self.endpoint.key or NO_KEY}"
            else:
                headers[name] = self.sdk.Omit()
        return headers

    async def send(self, body: Json) -> httpx2.Response:
        """Send a request and return its response unread. The SDKs' typed events are slow, and hide cut-off calls."""
        raise NotImplementedError

    def events(self, response: httpx2.Response) -> AsyncIterator[Any]:
        """Return the response's raw server-sent events."""
        raise NotImplementedError

    async def look_up(self, path: str, body: Json | None = None, seconds: float = _LOOKUP_SECONDS) -> Json:
        """Fetch a JSON object from the server. Return an empty one if the server does not offer it."""
        url = self._url_of(path)
        options = {"timeout": seconds}
        try:
            with self._translating_errors(sent={}):
                if body:
                    response = await self.client.post(url, body=body, cast_to=httpx2.Response, options=options)
                else:
                    response = await self.client.get(url, cast_to=httpx2.Response, options=options)
        except ModelError as error:
            if error.kind == "transient":
                raise
            return {}  # a key may be allowed to use a model and not to list it
        answer = _json_or_text(response.text)
        if not isinstance(answer, dict):
            return {}
        return answer

    def _url_of(self, path: str) -> str:
        """Join a path to the API's address or, if it has a leading slash, to the server's root."""
        if path.startswith("/"):
            return self._address.removesuffix("/v1") + path
        if self.endpoint.api == "messages":
            return f"{self._address}/v1/{path}"
        return f"{self._address}/{path}"

    async def stream(self, body: Json, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        """Send a request, and fill in `reply` as the answer arrives."""
        reader = apis.READERS[self.endpoint.api](reply, on_delta)
        try:
            with self._translating_errors(sent=body):
                response = await self.send(body)
                try:
                    await self._check_is_stream(response, body)
                    await self._read_events(response, reader, body)
                finally:
                    await response.aclose()
        finally:
            reader.finish()
        if not reply.stop_reason:
            raise ModelError("transient", "The reply broke off before its end.")

    async def _check_is_stream(self, response: httpx2.Response, sent: Json) -> None:
        """Raise an error if the server answered with JSON or a web page."""
        content_type = response.headers.get("content-type", "")
        if "/json" not in content_type and "html" not in content_type:
            return
        data = await response.aread()
        answer = _json_or_text(data.decode(errors="replace"))
        if isinstance(answer, str):  # a web page means that the API is not at this address
            raise failures.failure(404, answer, {}, self.endpoint, sent)
        if isinstance(answer, dict) and not failures.error_in(answer):
            answer = "it did not stream its reply, which is needed"
        raise failures.failure(200, answer, {}, self.endpoint, sent)

    async def _read_events(self, response: httpx2.Response, reader: ReplyBuilder, sent: Json) -> None:
        reply = reader.reply
        async for raw_event in self.events(response):
            reply.heard_at = time.monotonic()
            if not raw_event.data.startswith("{"):
                continue
            event = json.loads(raw_event.data)
            error = failures.error_in(event)
            if not error or _reports_usage(event):  # a failed reply is paid for too
                reply.has_begun = True
                reader.take(event)
            if error:
                raise failures.failure(200, error, {}, self.endpoint, sent)

    @contextmanager
    def _translating_errors(self, sent: Json) -> Iterator[None]:
        """Turn the errors of the SDK, the network and a malformed answer into a `ModelError`."""
        address = self._address
        try:
            yield
        except self.sdk.APIStatusError as error:
            headers = error.response.headers
            raise failures.failure(error.status_code, error.body, headers, self.endpoint, sent) from error
        except (self.sdk.APIConnectionError, httpx2.HTTPError) as error:
            raise ModelError("transient", f"The connection to {address} failed: {_cause_of(error)}.") from error
        except ModelError:
            raise
        except Exception as error:
            library = type(error).__module__.partition(".")[0]
            if library in (self.sdk.__name__, "botocore", "google") or isinstance(error, RuntimeError):
                raise ModelError("permanent", sdk_message(self.endpoint.provider, error)) from error
            if isinstance(error, ValueError | LookupError | TypeError | AttributeError):
                api = apis.NAMES[self.endpoint.api]
                raise ModelError("transient", f"{address} answered with something that is not {api}.") from error
            raise

    async def close(self) -> None:
        await self.client.close()


def _reports_usage(event: Json) -> bool:
    response = event.get("response") or {}
    return bool(response.get("usage"))


def _cause_of(error: BaseException) -> str:
    cause = error.__cause__ or error
    return one_line(redact(str(cause))) or type(error).__name__


def _json_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
