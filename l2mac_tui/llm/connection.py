"""One endpoint, through its provider's SDK. The subclasses import the SDKs, which takes seconds."""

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
from l2mac_tui.llm.protocol import Delta, Json, ModelError, Reply
from l2mac_tui.text import one_line

# A small local model can take many minutes to read its first prompt.
TIMEOUT = httpx2.Timeout(1200, connect=15)
_LOOKUP_SECONDS = 20
_KEY_HEADERS = ("x-api-key", "api-key", "x-amz-security-token")
_API_NAMES = {"messages": "the Messages API", "chat": "Chat Completions", "responses": "the Responses API"}


class Connection:
    sdk: ModuleType  # both SDKs name their errors alike
    client: Any

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        if not (endpoint.key.isascii() and endpoint.key.isprintable()):
            raise ModelError("permanent", f"{endpoint.key_variable} holds characters that no key has. Set it again.")

    def http_client(self) -> Any:
        # A proxy from the environment would carry what is meant for this machine, and its key, to another one.
        unproxied = dict.fromkeys(("all://", "http://")) if self.endpoint.is_this_machine else {}
        hooks = {"request": [self._keep_key_from_other_hosts]}
        return self.sdk.DefaultAsyncHttpxClient(mounts=unproxied, event_hooks=hooks)

    async def _keep_key_from_other_hosts(self, request: httpx2.Request) -> None:
        """At a redirect, the client drops only the Authorization header by itself."""
        given = httpx2.URL(str(self.client.base_url))
        is_upgrade = request.url.scheme == "https" and request.url.host == given.host
        if (request.url.scheme, request.url.netloc) != (given.scheme, given.netloc) and not is_upgrade:
            for name in _KEY_HEADERS:
                request.headers.pop(name, None)

    def without_headers_of(self, variable: str) -> dict[str, Any]:
        """An SDK adds these to every client's requests, though they are for its own provider."""
        names = {line.partition(":")[0].strip() for line in os.environ.get(variable, "").split("\n") if ":" in line}
        own = f"Bearer {self.endpoint.key or 'none'}"
        return {name: own if name.lower() == "authorization" else self.sdk.Omit() for name in names}

    async def send(self, body: Json) -> httpx2.Response:
        """With its body unread: the SDKs' typed events are slow, and hide calls that were cut off."""
        raise NotImplementedError

    def events(self, response: httpx2.Response) -> AsyncIterator[Any]:
        raise NotImplementedError

    async def look_up(self, path: str, body: Json | None = None, seconds: float = _LOOKUP_SECONDS) -> Json:
        """From the API's address or, with a leading slash, the server's root. Empty where it is not on offer."""
        address = str(self.client.base_url).rstrip("/")
        if path.startswith("/"):
            url = address.removesuffix("/v1") + path
        else:
            url = f"{address}/v1/{path}" if self.endpoint.api == "messages" else f"{address}/{path}"
        try:
            with self._translated({}):
                how = {"cast_to": httpx2.Response, "options": {"timeout": seconds}}
                response = await (self.client.post(url, body=body, **how) if body else self.client.get(url, **how))
        except ModelError as error:
            if error.kind == "transient":
                raise
            return {}  # a key may be allowed to use a model and not to list it
        found = _parsed(response.text)
        return found if isinstance(found, dict) else {}

    async def stream(self, body: Json, reply: Reply, on_delta: Callable[[Delta], None]) -> None:
        reader = apis.READERS[self.endpoint.api](reply, on_delta)
        try:
            with self._translated(body):
                response = await self.send(body)
                try:
                    await self._read(response, reader.take, reply, body)
                finally:
                    await response.aclose()
        finally:
            reader.finish()
        if not reply.stop_reason:
            raise ModelError("transient", "The reply broke off before its end.")

    async def _read(self, response: httpx2.Response, take: Callable[[Json], None], reply: Reply, body: Json) -> None:
        if any(kind in response.headers.get("content-type", "") for kind in ("/json", "html")):
            answer = _parsed((await response.aread()).decode(errors="replace"))
            is_error = not isinstance(answer, dict) or failures.error_in(answer)
            problem = answer if is_error else "it did not stream its reply, which is needed"
            raise failures.failure(404 if isinstance(answer, str) else 200, problem, {}, self.endpoint, body)
        async for event in self.events(response):
            reply.heard_at = time.monotonic()
            if event.data.startswith("{"):
                data = json.loads(event.data)
                error = failures.error_in(data)
                if not error or (data.get("response") or {}).get("usage"):  # a failed reply is paid for too
                    reply.has_begun = True
                    take(data)
                if error:
                    raise failures.failure(200, error, {}, self.endpoint, body)

    @contextmanager
    def _translated(self, sent: Json) -> Iterator[None]:
        server = str(self.client.base_url).rstrip("/")
        try:
            yield
        except self.sdk.APIStatusError as error:
            raise failures.failure(
                error.status_code, error.body, error.response.headers, self.endpoint, sent
            ) from error
        except (self.sdk.APIConnectionError, httpx2.HTTPError) as error:
            cause = one_line(redact(str(error.__cause__ or error))) or type(error).__name__
            raise ModelError("transient", f"The connection to {server} failed: {cause}.") from error
        except ModelError:
            raise
        except Exception as error:
            library = type(error).__module__.partition(".")[0]
            if library in (self.sdk.__name__, "botocore", "google") or isinstance(error, RuntimeError):
                raise ModelError(
                    "permanent", f"{self.endpoint.provider}: {one_line(redact(str(error)), 400)}"
                ) from error
            if not isinstance(error, ValueError | LookupError | TypeError | AttributeError):
                raise
            api = _API_NAMES[self.endpoint.api]
            raise ModelError("transient", f"{server} answered with something that is not {api}.") from error

    async def close(self) -> None:
        await self.client.close()


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
