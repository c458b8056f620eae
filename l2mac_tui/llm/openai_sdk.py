"""The connection for Chat Completions and Responses, at OpenAI and elsewhere."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2
import openai

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.llm.connection import NO_KEY, TIMEOUT, Connection
from l2mac_tui.llm.model_protocol import Json


class OpenAIConnection(Connection):
    sdk = openai

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.client = openai.AsyncOpenAI(
            api_key=endpoint.key or NO_KEY,  # given no key, the SDK would send OpenAI's to any provider
            base_url=endpoint.address,
            default_headers=self._default_headers(),
            max_retries=0,
            timeout=TIMEOUT,
            http_client=self.http_client(),
        )
        if endpoint.api == "chat":
            self._route = self.client.chat.completions
        else:
            self._route = self.client.responses

    def _default_headers(self) -> dict[str, Any]:
        """Return headers that keep the details of the user's OpenAI account from everyone else."""
        endpoint = self.endpoint
        is_openai = endpoint.provider.startswith("openai") and not endpoint.own
        if is_openai and not endpoint.is_unencrypted:
            return {}
        headers = self.cancel_custom_headers("OPENAI_CUSTOM_HEADERS")
        headers["OpenAI-Organization"] = openai.Omit()
        headers["OpenAI-Project"] = openai.Omit()
        return headers

    async def send(self, body: Json) -> httpx2.Response:
        required_arguments: Json = {"model": body["model"], "stream": True}
        if self.endpoint.api == "chat":
            required_arguments["messages"] = []
        # An extra body goes out as it is, with the fields that only other servers know.
        stream = await self._route.create(extra_body=body, **required_arguments)
        response: httpx2.Response = stream.response
        return response

    def events(self, response: httpx2.Response) -> AsyncIterator[Any]:
        response.headers["content-type"] = "text/event-stream"  # some servers call it plain text
        return aiter(httpx2.EventSource(response, max_event_size=None))
