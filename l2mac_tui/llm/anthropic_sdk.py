"""The Messages API, at Anthropic, in the clouds and elsewhere."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anthropic
import httpx2

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.llm.connection import TIMEOUT, Connection
from l2mac_tui.llm.protocol import Json


async def _pass_on(request: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    """With any middleware, the SDK turns Bedrock's binary frames into ordinary events."""
    return await call_next(request)


class AnthropicConnection(Connection):
    sdk = anthropic

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        key = endpoint.key
        options: dict[str, Any] = {"base_url": endpoint.address or None, "max_retries": 0, "timeout": TIMEOUT}
        options["http_client"] = self.http_client()
        if endpoint.provider != "anthropic" or endpoint.is_in_the_clear:
            options["default_headers"] = self.without_headers_of("ANTHROPIC_CUSTOM_HEADERS")
        match endpoint.provider:
            case "bedrock":
                self.client = anthropic.AsyncAnthropicBedrock(middleware=[_pass_on], **options)
            case "vertex":
                self.client = anthropic.AsyncAnthropicVertex(access_token=key or None, **options)
            case "foundry":
                self.client = anthropic.AsyncAnthropicFoundry(api_key=key, **options)
            case "anthropic" if (
                endpoint.has_credentials and not endpoint.is_in_the_clear
            ):  # the SDK also knows profiles
                self.client = anthropic.AsyncAnthropic(**options)
                self.client.api_key = self.client.api_key and self.client.api_key.strip()
            case _:
                self.client = anthropic.AsyncAnthropic(api_key=key or "none", **options)
        self._messages = self.client.messages  # imported now, off the event loop

    async def send(self, body: Json) -> httpx2.Response:
        response: httpx2.Response = (await self._messages.create(**body)).response
        return response

    def events(self, response: httpx2.Response) -> AsyncIterator[Any]:
        return anthropic.AsyncStream.raw_events(response)
