"""Chat Completions and Responses, at OpenAI and elsewhere."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2
import openai

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.llm.connection import TIMEOUT, Connection
from l2mac_tui.llm.protocol import Json


class OpenAIConnection(Connection):
    sdk = openai

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        headers = {}
        if not endpoint.provider.startswith("openai") or endpoint.own or endpoint.is_in_the_clear:
            headers = self.without_headers_of("OPENAI_CUSTOM_HEADERS")
            headers |= {"OpenAI-Organization": openai.Omit(), "OpenAI-Project": openai.Omit()}
        self.client = openai.AsyncOpenAI(
            api_key=endpoint.key or "none",  # with none given, the SDK would take OpenAI's for any provider
            base_url=endpoint.address,
            default_headers=headers,
            max_retries=0,
            timeout=TIMEOUT,
            http_client=self.http_client(),
        )
        self._route = self.client.chat.completions if endpoint.api == "chat" else self.client.responses

    async def send(self, body: Json) -> httpx2.Response:
        # As an extra body it goes out as it is, with the fields that only other servers know.
        needed: Json = {"messages": []} if self.endpoint.api == "chat" else {}
        stream = await self._route.create(model=body["model"], stream=True, extra_body=body, **needed)
        response: httpx2.Response = stream.response
        return response

    def events(self, response: httpx2.Response) -> AsyncIterator[Any]:
        response.headers["content-type"] = "text/event-stream"  # some servers call it plain text
        return aiter(httpx2.EventSource(response, max_event_size=None))
