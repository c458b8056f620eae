"""The connection for the Messages API, at Anthropic, in the clouds and elsewhere."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anthropic
import httpx2

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.llm.connection import NO_KEY, TIMEOUT, Connection
from l2mac_tui.llm.model_protocol import Json


async def _pass_through(request: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """Change nothing. Given any middleware at all, the SDK turns Bedrock's binary frames into ordinary events."""
    return await call_next(request)


class AnthropicConnection(Connection):
    sdk = anthropic

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.client = self._make_client()
        # The first use of this attribute imports more of the SDK. Here that happens off the event loop.
        self._messages = self.client.messages

    def _make_client(self) -> Any:
        endpoint = self.endpoint
        options: dict[str, Any] = {
            "base_url": endpoint.address or None,
            "max_retries": 0,
            "timeout": TIMEOUT,
            "http_client": self.http_client(),
        }
        may_use_anthropic_credentials = endpoint.provider == "anthropic" and not endpoint.is_unencrypted
        if not may_use_anthropic_credentials:
            options["default_headers"] = self.cancel_custom_headers("ANTHROPIC_CUSTOM_HEADERS")

        if endpoint.provider == "bedrock":
            if endpoint.has_entered_key:
                options["api_key"] = endpoint.key
            return anthropic.AsyncAnthropicBedrock(middleware=[_pass_through], **options)
        if endpoint.provider == "vertex":
            return anthropic.AsyncAnthropicVertex(access_token=endpoint.key or None, **options)
        if endpoint.provider == "foundry":
            return anthropic.AsyncAnthropicFoundry(api_key=endpoint.key, **options)
        if may_use_anthropic_credentials and endpoint.has_credentials and not endpoint.has_entered_key:
            # The SDK finds the credentials itself, since it also knows profiles.
            client = anthropic.AsyncAnthropic(**options)
            if client.api_key:
                client.api_key = client.api_key.strip()
            return client
        return anthropic.AsyncAnthropic(api_key=endpoint.key or NO_KEY, **options)

    async def send(self, body: Json) -> httpx2.Response:
        stream = await self._messages.create(**body)
        response: httpx2.Response = stream.response
        return response

    def events(self, response: httpx2.Response) -> AsyncIterator[Any]:
        return anthropic.AsyncStream.raw_events(response)
